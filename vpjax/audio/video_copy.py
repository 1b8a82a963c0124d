"""Copies a video track into an MP4 without decoding it, where that loses nothing and passes on nothing hidden."""

import array
import dataclasses
import itertools
from collections.abc import Iterator

import av
import numpy as np
from av.bitstream import BitStreamFilterContext
from av.container import OutputContainer

from vpjax.audio.video_bitstream import PACKET_FILTERS, BitstreamError, FilteredPacket
from vpjax.audio.video_source import TIME_BASE, VideoTrack

_ANNEX_B_FILTERS = {"h264": "h264_mp4toannexb", "hevc": "hevc_mp4toannexb"}
_MAX_REORDER_DEPTH = 32  # 16 frames, each of two fields
_MAX_GAP_TICKS = round(3600 / TIME_BASE)


@dataclasses.dataclass(frozen=True)
class CopyPlan:
    """What a pass over a track found out, for copying it.

    Attributes:
        extradata: The track's parameter sets or sequence header.
        presentation_times: For each packet from the first keyframe on, its timestamp in ticks of `TIME_BASE`.
        decoding_times: The same for decoding, which Matroska does not store.
    """

    extradata: bytes
    presentation_times: np.ndarray
    decoding_times: np.ndarray


def plan_copy(track: VideoTrack) -> CopyPlan | None:
    """Reads all packets of `track`, and returns how to copy them, or None if the track must be re-encoded."""
    if not _is_format_copyable(track.stream.cctx):
        return None
    headers: tuple[bytes, ...] = ()
    timestamps = array.array("q")
    max_timestamp = -1
    try:
        for packet, filtered in _filter_packets(track):
            # A discarded packet holds a frame that an edit list hides, and a copy would still contain it.
            if packet.pts is None or packet.is_discard or packet.is_corrupt or not filtered.content:
                return None
            if not timestamps:
                headers = tuple(dict.fromkeys(filtered.headers))
            timestamp = track.convert_timestamp(packet.pts)
            is_clock_reset = packet.is_keyframe and timestamp <= max_timestamp
            if (
                is_clock_reset
                or timestamp > max_timestamp + _MAX_GAP_TICKS
                or not set(filtered.headers) <= set(headers)
            ):
                return None
            timestamps.append(timestamp)
            max_timestamp = max(max_timestamp, timestamp)
    except (BitstreamError, av.FFmpegError, OverflowError):
        return None

    if not timestamps or (not headers and _get_codec_name(track) != "vp9"):
        return None
    presentation_times = np.array(timestamps)
    if track.stream.cctx.has_b_frames and (np.diff(presentation_times) > 0).all():
        return None  # these are decoding times, which are all that an AVI stores
    decoding_times = _compute_decoding_times(presentation_times, track.convert_duration(None))
    return None if decoding_times is None else CopyPlan(b"".join(headers), presentation_times, decoding_times)


def copy_track(track: VideoTrack, plan: CopyPlan, output: OutputContainer) -> Iterator[av.Packet]:
    """Adds a stream like `track` to `output` at once, and returns its packets. `plan` is from an earlier pass."""
    stream = output.add_stream_from_template(track.stream, opaque=True)
    stream.metadata.clear()
    stream.time_base = TIME_BASE
    stream.cctx.extradata = plan.extradata or None
    if aspect_ratio := track.stream.sample_aspect_ratio:
        stream.cctx.sample_aspect_ratio = aspect_ratio
    if _get_codec_name(track) == "hevc":
        stream.cctx.codec_tag = "hvc1"  # Apple's players refuse the default tag

    def generate_packets() -> Iterator[av.Packet]:
        timestamps = zip(plan.presentation_times, plan.decoding_times, strict=True)
        for (source_packet, filtered), (pts, dts) in zip(_filter_packets(track), timestamps, strict=False):
            packet = av.Packet(filtered.content)  # a new packet has no side data
            packet.stream = stream
            packet.time_base = TIME_BASE
            packet.pts = int(pts)
            packet.dts = int(dts)
            packet.duration = track.convert_duration(source_packet.duration)
            packet.is_keyframe = source_packet.is_keyframe
            yield packet

    return generate_packets()


def _get_codec_name(track: VideoTrack) -> str:
    return track.stream.cctx.codec.canonical_name


def _is_format_copyable(codec: av.VideoCodecContext) -> bool:
    codec_name = codec.codec.canonical_name
    if codec_name not in PACKET_FILTERS or not codec.pix_fmt:
        return False
    # A decoder needs the version in x264's user data to work around a bug in its older 4:4:4 streams.
    needs_user_data = codec_name == "h264" and "4:4:4" in (codec.profile or "")
    has_hidden_pixels = "frame_cropping" in codec.coded_side_data
    return not needs_user_data and not has_hidden_pixels


def _filter_packets(track: VideoTrack) -> Iterator[tuple[av.Packet, FilteredPacket]]:
    """Yields each packet of `track` from its first keyframe on, with the units of it that are kept."""
    codec_name = _get_codec_name(track)
    converter = BitStreamFilterContext(_ANNEX_B_FILTERS.get(codec_name, "null"), track.stream)
    for packet in itertools.dropwhile(lambda packet: not packet.is_keyframe, track.read_packets()):
        for converted in converter.filter(packet):
            yield converted, PACKET_FILTERS[codec_name](bytes(converted))


def _compute_decoding_times(presentation_times: np.ndarray, frame_duration: int) -> np.ndarray | None:
    """Returns increasing times that no packet's presentation precedes, or None if the timestamps are implausible.

    All times are in ticks. Frames that are shown before the first keyframe may refer to a missing one.
    """
    order = np.argsort(presentation_times)
    sorted_times = presentation_times[order]
    reorder_depth = int(np.max(order - np.arange(len(order))))
    if order[0] != 0 or reorder_depth > _MAX_REORDER_DEPTH or not np.diff(sorted_times).all():
        return None
    initial_times = sorted_times[0] + frame_duration * np.arange(-reorder_depth, 0)
    return np.concatenate([initial_times, sorted_times])[: len(order)]
