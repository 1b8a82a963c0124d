"""Opens a container with FFmpeg, selects its audio track, and reads the times that its header declares."""

import contextlib
import dataclasses
import re
import struct
from typing import NamedTuple

import av
from av.container import InputContainer
from av.stream import Disposition, Stream

from vpjax.audio import avi_gaps, resynchronization
from vpjax.audio.damage import EDGE_TOLERANCE_SECONDS, NotAudioError
from vpjax.audio.file_view import FileView
from vpjax.errors import AudioError

# MP4 and Matroska times count from zero. A later start than this comes from the clock of a live stream.
_MAX_CONTAINER_START_SECONDS = 60
_TAIL_BYTES = 4096
# Formats that may declare no length, and that no muxer pads with zeros.
_STREAMED_DEMUXERS = frozenset({"flv", "matroska", "mpeg", "mpegts", "nut"})
_MATROSKA_SEGMENT_ID = bytes.fromhex("18538067")
_ASF_FILE_PROPERTIES_ID = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_ASF_IS_BROADCAST = 1


@dataclasses.dataclass(frozen=True)
class Section:
    """A part of a file that FFmpeg can decode independently. A healthy file is usually one section.

    Attributes:
        byte_ranges: The offsets in the file of the section's headers and data, and any bytes that replace some.
        start_time: The time of the section's first sample in the recording, in seconds.
        follows_hole: Whether the time between the previous section and this one was lost to damage.
        untimed_span: The true timestamps, in seconds, of the start and end of a first Ogg page. FFmpeg may label
            that page from 0, because a page stores only its end time.
        has_masked_holes: Whether damaged bytes are hidden from the demuxer, so that a gap in the timestamps is a loss.
        empty_chunk_offsets: The offsets of the AVI chunks that each delay the later audio by one tick.
    """

    byte_ranges: tuple[range | bytes, ...]
    start_time: float = 0.0
    follows_hole: bool = False
    untimed_span: tuple[float, float] | None = None
    has_masked_holes: bool = False
    empty_chunk_offsets: tuple[int, ...] = ()


@dataclasses.dataclass(frozen=True)
class StreamLayout:
    """The sections of a file and the duration that they should have.

    Attributes:
        sections: The decodable parts, in order.
        duration: The duration of the recording in seconds, including any part that is lost. It may be an estimate.
        is_duration_declared: Whether audio that ends before `duration` is truncated.
        is_cut_off: Whether the file is visibly truncated, with `duration` only a lower bound.
        last_packet_time: The time in seconds of the track's last packet according to the index, or 0 if unknown.
    """

    sections: tuple[Section, ...]
    duration: float
    is_duration_declared: bool = False
    is_cut_off: bool = False
    last_packet_time: float = 0.0


def open_container(view: FileView, demuxer: str | None = None) -> InputContainer:
    """Opens `view` with the FFmpeg `demuxer`, or by its content if that is None."""
    # No protocol is allowed, so a playlist can't make FFmpeg open other files or addresses.
    options = {"protocol_whitelist": "none"}
    if demuxer in ("mulaw", "alaw"):
        options["sample_rate"] = "8000"
    view.seek(0)
    return av.open(view, "r", format=demuxer, container_options=options)


def get_demuxer_name(container: InputContainer) -> str:
    """Returns the first name of the demuxer of `container`, such as "mov" for every kind of MP4."""
    return container.format.name.partition(",")[0]


def select_track(container: InputContainer, track: int | None) -> av.AudioStream:
    """Returns the audio stream of `container` with index `track`, or the default decodable one if that is None."""
    streams = container.streams.audio
    if not streams:
        raise NotAudioError("it has no audio track")
    if track is not None:
        validate_track(track, len(streams))
        if not _is_decodable(streams[track]):
            raise AudioError(f"audio track {track} has no decoder")
        return streams[track]

    decodable_streams = [stream for stream in streams if _is_decodable(stream)]
    if not decodable_streams:
        raise NotAudioError("not audio, or damaged (no audio track can be decoded)")
    default_streams = [stream for stream in decodable_streams if stream.disposition & Disposition.default]
    return (default_streams or decodable_streams)[0]


def validate_track(track: int, track_count: int) -> None:
    """Raises AudioError unless `track` is a 0-based index among `track_count` audio tracks."""
    if not 0 <= track < track_count:
        noun = "audio track" if track_count == 1 else "audio tracks"
        raise AudioError(f"audio track {track} (counting from 0) was requested, but it has {track_count} {noun}")


def describe_track(container: InputContainer, stream: av.AudioStream) -> str:
    """Returns the index, codec and language of `stream` for a report, or "" if `container` has no other audio."""
    indices = [audio_stream.index for audio_stream in container.streams.audio]
    if len(indices) == 1:
        return ""
    details = stream.cctx.codec.canonical_name
    if re.fullmatch(r"(?!und)[a-z]{2,3}", stream.language or ""):
        details += f", {stream.language}"
    return f"decoded audio track {indices.index(stream.index)} ({details}) of tracks 0 to {len(indices) - 1}"


def get_time_origin(container: InputContainer) -> float:
    """Returns the timestamp, in seconds, at which a player's clock shows zero for `container`."""
    start_time = (container.start_time or 0) / av.time_base
    if get_demuxer_name(container) in ("mov", "matroska") and start_time <= _MAX_CONTAINER_START_SECONDS:
        return 0.0
    return start_time


def has_other_tracks(container: InputContainer) -> bool:
    """Returns whether `container` has a second track that takes time, which cover art does not."""
    timed_streams = [
        stream
        for stream in container.streams
        if stream.type != "attachment" and not stream.disposition & Disposition.attached_pic
    ]
    return len(timed_streams) > 1


def get_container_duration(container: InputContainer) -> float:
    """Returns the duration in seconds of the longest track of `container`, or 0 if it is unknown."""
    duration = (container.duration or 0) / av.time_base
    if get_demuxer_name(container) == "matroska":  # its duration is the last timestamp
        return max(duration - get_time_origin(container), 0)
    return duration


def read_layout(view: FileView, container: InputContainer, stream: av.AudioStream) -> StreamLayout:
    """Returns `view`, which is open as `container`, as one section with the duration of its track `stream`."""
    demuxer = get_demuxer_name(container)
    section = Section((range(view.size),))
    if demuxer == "mov":
        return _read_mp4_layout(view, container, stream)
    if demuxer == "wv":
        section = Section(resynchronization.find_wavpack_runs(view))
    elif demuxer == "avi":
        section = Section(section.byte_ranges, empty_chunk_offsets=avi_gaps.find_empty_chunks(view, stream))

    declared_duration = _read_declared_duration(view, container, stream)
    if declared_duration:
        return StreamLayout((section,), declared_duration, is_duration_declared=True)
    if demuxer in _STREAMED_DEMUXERS and (full_duration := _estimate_unzeroed_duration(view, container, stream)):
        return StreamLayout((section,), full_duration, is_cut_off=True)
    return StreamLayout((section,), get_container_duration(container))


def _is_decodable(stream: av.AudioStream) -> bool:
    codec = stream.cctx
    return bool(codec and codec.rate and codec.channels)


def _read_declared_duration(view: FileView, container: InputContainer, stream: av.AudioStream) -> float | None:
    """Returns the end time that the header declares for `stream` itself, or None if it declares no reliable one."""
    match get_demuxer_name(container):
        case "matroska":
            return _read_matroska_duration(view, container, stream)
        case "asf":
            return _read_asf_duration(view, container)
        case "avi":
            # FFmpeg scales the duration of a truncated AVI down to the file's size, but not the frame count.
            # Some muxers count audio in the wrong unit, so the video's length is a limit.
            tracks = (stream, *container.streams.video[:1])
            return min(track.frames * float(track.time_base or 0) for track in tracks)
        case "flv":
            return (
                None if has_other_tracks(container) else get_container_duration(container) - get_time_origin(container)
            )
        case "flac" | "nistsphere" | "wv" | "tta" | "ape":
            return _get_stream_end(container, stream) if container.duration_estimation_method == "stream" else None
    return None


def _get_stream_end(container: InputContainer, stream: av.AudioStream) -> float:
    end_timestamp = (stream.start_time or 0) + (stream.duration or 0)
    return end_timestamp * float(stream.time_base or 0) - get_time_origin(container)


def _read_mp4_layout(view: FileView, container: InputContainer, stream: av.AudioStream) -> StreamLayout:
    scan = resynchronization.scan_fragments(view)
    if scan.holes:
        section = Section(scan.mask_holes(view), has_masked_holes=True)
        with contextlib.suppress(av.FFmpegError), open_container(view.select_parts(*section.byte_ranges)) as masked:
            last_entry = _find_last_entry(masked.streams[stream.index])
            if last_entry.end_offset > scan.holes[-1].stop:
                duration = get_container_duration(masked)
                last_packet_time = last_entry.time - get_time_origin(masked)
                return StreamLayout((section,), duration, is_cut_off=scan.is_cut_off, last_packet_time=last_packet_time)

    sections = (Section((range(view.size),)),)
    if scan.holes or scan.is_cut_off:
        return StreamLayout(sections, get_container_duration(container), is_cut_off=True)
    # An edit list can outlast the samples of a healthy file, or end before them, so the sample table limits it.
    last_entry = _find_last_entry(stream)
    stream_end = _get_stream_end(container, stream)
    if last_entry.end_offset > view.size and stream_end:
        return StreamLayout(sections, stream_end, is_duration_declared=True)
    last_packet_time = min(last_entry.time - get_time_origin(container), stream_end)
    return StreamLayout(sections, get_container_duration(container), last_packet_time=last_packet_time)


class _IndexEntry(NamedTuple):
    """A packet in a container's index: its timestamp in seconds, and the offset after its last byte."""

    time: float
    end_offset: int


def _find_last_entry(stream: Stream) -> _IndexEntry:
    """Returns the last packet in the index of `stream`, or zeros if the index is empty."""
    entries = stream.index_entries
    if not len(entries):
        return _IndexEntry(0.0, 0)
    entry = entries[len(entries) - 1]
    return _IndexEntry(entry.timestamp * float(stream.time_base or 0), entry.pos + entry.size)


def _estimate_unzeroed_duration(view: FileView, container: InputContainer, stream: av.AudioStream) -> float | None:
    """Returns the full duration in seconds of an unfinished download, or None if `view` does not end in zeros."""
    if stream.cctx.name.startswith("pcm_"):  # its zeros are silence
        return None
    zero_count = view.count_trailing_zeros()
    if not _TAIL_BYTES <= zero_count < view.size:
        return None
    duration = get_container_duration(container)
    if container.duration_estimation_method != "pts" or not duration:  # not measured up to the zeros
        return duration or EDGE_TOLERANCE_SECONDS
    full_duration = duration * view.size / (view.size - zero_count)
    return full_duration if full_duration - duration > EDGE_TOLERANCE_SECONDS else None


def _read_matroska_duration(view: FileView, container: InputContainer, stream: av.AudioStream) -> float | None:
    size_offset = next(view.find_all(_MATROSKA_SEGMENT_ID, 0), 0) + len(_MATROSKA_SEGMENT_ID)
    size_field = view.read_at(size_offset, 8).ljust(8)
    size_length = 9 - size_field[0].bit_length()  # the leading zeros of an EBML integer give its length
    unknown_size = (1 << 7 * size_length) - 1
    segment_size = int.from_bytes(size_field[:size_length], "big") & unknown_size
    if segment_size == unknown_size or container.duration_estimation_method == "bitrate":  # written as a live stream
        return None

    container_duration = get_container_duration(container)
    if tag := re.fullmatch(r"(\d{1,9}):(\d\d):(\d\d\.\d+)", stream.metadata.get("DURATION", "")):
        track_end = 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3])
        return min(track_end - get_time_origin(container), container_duration)
    is_truncated = size_offset + size_length + segment_size > view.size
    ends_in_zeros = view.count_trailing_zeros() >= _TAIL_BYTES  # an unfinished download
    return container_duration if is_truncated or ends_in_zeros or not has_other_tracks(container) else None


def _read_asf_duration(view: FileView, container: InputContainer) -> float | None:
    """Reads the File Properties object, whose duration FFmpeg discards if the file is truncated."""
    offset = next(view.find_all(_ASF_FILE_PROPERTIES_ID, 0), view.size)
    fields = view.read_at(offset + 40, 52)
    if len(fields) < 52:
        return None
    file_size, play_duration, preroll_milliseconds, flags = struct.unpack("<Q16xQ8xQI", fields)
    if flags & _ASF_IS_BROADCAST or file_size <= view.size:
        return None
    return play_duration / 1e7 - preroll_milliseconds / 1e3 - get_time_origin(container)
