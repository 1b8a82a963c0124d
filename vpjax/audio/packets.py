"""Decodes the packets of one audio stream, and notes where data was lost."""

import bisect
import dataclasses
from collections.abc import Iterator, Sequence

import av
from av.container import InputContainer

from vpjax.audio import containers
from vpjax.audio.timeline import Continuity

# FFmpeg verifies these codecs' checksums only on request.
_CHECKSUMMED_CODECS = frozenset({"flac", "wavpack", "tta", "ac3", "eac3"})
# No valid packet of these codecs is all zeros, but some decode such a packet without an error.
_NONZERO_CODECS = frozenset({"aac", "alac", "opus"})
_MIN_ZEROED_BYTES = 8
# Demuxers that skip damaged bytes silently, and store packets with only a few bytes between them.
_DENSE_DEMUXERS = frozenset({"matroska", "flv", "nut"})
_MAX_PACKET_OVERHEAD_BYTES = 128
# Formats in which a recorder cannot pause. ASF timestamps jitter and MXF's follow the video; the others count samples.
_GAPLESS_DEMUXERS = {
    "asf": Continuity.SUSPECT,
    "mxf": Continuity.SUSPECT,
    "flac": Continuity.BROKEN,
    "wv": Continuity.BROKEN,
}
# The MPEG-TS demuxer gives up after a search of 64 KiB for a packet, so a file allows only so many retries.
_MIN_BYTES_PER_RETRY = 4096


@dataclasses.dataclass(frozen=True)
class DecodedFrame:
    """The outcome of decoding a packet.

    Attributes:
        frame: The audio, or None for the marker that ends a stream whose last packets are undecodable.
        time: The timestamp in seconds, or None if there is none.
        continuity: What is known about the data between the previous frame and this one.
    """

    frame: av.AudioFrame | None
    time: float | None
    continuity: Continuity


def decode_packets(
    container: InputContainer, stream: av.AudioStream, empty_chunk_offsets: Sequence[int] = ()
) -> Iterator[DecodedFrame]:
    """Yields the frames of `stream` from the current position of `container`, skipping undecodable packets.

    Each of the sorted `empty_chunk_offsets` delays the packets after it by one tick of the stream's time base.
    """
    demuxer = containers.get_demuxer_name(container)
    codec_name = stream.cctx.codec.canonical_name
    if codec_name in _CHECKSUMMED_CODECS:
        stream.cctx.options = {"err_detect": "crccheck+explode"}

    default_continuity = _GAPLESS_DEMUXERS.get(demuxer, Continuity.INTACT)
    continuity = default_continuity
    undecodable_end_time = None
    delay = 0
    for packet, follows_skipped_bytes in _demux_track(container, stream):
        if empty_chunk_offsets and packet.pts is not None:
            delay = delay if packet.pos is None else bisect.bisect(empty_chunk_offsets, packet.pos)
            packet.pts += delay
        if follows_skipped_bytes:
            continuity = max(continuity, Continuity.SUSPECT)
        frames = _decode_packet(stream, packet, codec_name)
        if frames is None:
            continuity = Continuity.BROKEN
            if packet.pts is not None:
                undecodable_end_time = float((packet.pts + (packet.duration or 0)) * stream.time_base)
            continue
        for frame in frames:
            yield DecodedFrame(frame, frame.time, continuity)
            continuity = default_continuity
            undecodable_end_time = None
    if undecodable_end_time is not None:
        yield DecodedFrame(None, undecodable_end_time, Continuity.BROKEN)


def demux_packets(container: InputContainer) -> Iterator[av.Packet | None]:
    """Yields the non-empty packets of all tracks of `container`, and None where it skips a run of damaged bytes."""
    for _ in range(max(container.size or 0, 0) // _MIN_BYTES_PER_RETRY + 1):
        try:
            yield from (packet for packet in container.demux() if packet.size)
        except av.error.BlockingIOError:
            yield None
            continue
        except (av.InvalidDataError, av.EOFError):
            pass  # the caller compares the decoded duration with the declared one
        return


def _demux_track(container: InputContainer, stream: av.AudioStream) -> Iterator[tuple[av.Packet, bool]]:
    """Yields each packet of `stream`, with whether the demuxer met damaged bytes since the one before."""
    is_dense = containers.get_demuxer_name(container) in _DENSE_DEMUXERS
    expected_offset = None
    follows_skipped_bytes = False
    for packet in demux_packets(container):
        if packet is None:
            follows_skipped_bytes = True
            continue
        if is_dense and packet.pos is not None:
            if expected_offset is not None and packet.pos > expected_offset + _MAX_PACKET_OVERHEAD_BYTES:
                follows_skipped_bytes = True
            # Laced packets have the same position.
            expected_offset = max(expected_offset or 0, packet.pos) + packet.size
        follows_skipped_bytes |= packet.is_corrupt
        if packet.stream_index == stream.index:
            yield packet, follows_skipped_bytes
            follows_skipped_bytes = packet.is_corrupt
    drain_packet = av.Packet()
    drain_packet.time_base = stream.time_base
    yield drain_packet, False


def _decode_packet(stream: av.AudioStream, packet: av.Packet, codec_name: str) -> list[av.AudioFrame] | None:
    """Returns the frames in `packet`, or None if it is undecodable."""
    if codec_name in _NONZERO_CODECS and packet.size >= _MIN_ZEROED_BYTES and not any(memoryview(packet)):
        return None
    try:
        return stream.decode(packet)
    except av.FFmpegError:  # decoders report bad data with many error codes
        return None
