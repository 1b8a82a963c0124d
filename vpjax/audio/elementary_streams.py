"""Splits an MP3, ADTS or AC-3 file at holes, tags and changes of sample rate.

These files are bare sequences of frames without timestamps. FFmpeg counts the frames that it finds, so a hole makes
all later audio early, and it takes the bytes of a tag between two concatenated files for damaged frames.
"""

import dataclasses
from collections.abc import Iterator

from vpjax.audio.containers import Section, StreamLayout
from vpjax.audio.damage import EDGE_TOLERANCE_SECONDS
from vpjax.audio.file_view import FileView, cache_per_file
from vpjax.audio.frame_headers import (
    FRAME_SYNTAXES,
    HEADER_BYTES,
    FrameHeader,
    FrameSyntax,
    InfoFrame,
    parse_info_frame,
)
from vpjax.audio.tags import get_tag_size

_SYNC_FRAME_COUNT = 4  # consecutive headers that tell audio from random bytes
_FRAME_PREFIX_BYTES = 192  # enough for an info frame's fields
# Junk before the first frame or after the last is padding, unless it exceeds both of these.
_MAX_PADDING_BYTES = 4096
_MAX_PADDING_SECONDS = 1.0
_TRAILING_TAG_MARKS = (b"APETAGEX", b"LYRICS200", b"LYRICSEND", b"ID3\3\0", b"ID3\4\0")


@dataclasses.dataclass
class _Run:
    """Consecutive frames at one sample rate.

    Attributes:
        start: The offset of the first frame.
        stop: The offset after the last frame.
        first_header: The header of the first frame.
        info: The info frame that starts the run, if any.
        junk_size: The bytes between the previous run and this one that are not a tag.
        sample_count: The samples in the run's audio frames.
    """

    start: int
    stop: int
    first_header: FrameHeader
    info: InfoFrame | None
    junk_size: int
    sample_count: int = 0

    @property
    def duration(self) -> float:
        return self.sample_count / self.first_header.sample_rate


@cache_per_file
def read_layout(view: FileView, demuxer: str) -> StreamLayout | None:
    """Returns the sections of `view`, whose format FFmpeg calls `demuxer`, or None if no frames are recognized."""
    runs = list(_iterate_runs(view, FRAME_SYNTAXES[demuxer]))
    total_duration = sum(run.duration for run in runs)
    if not total_duration:
        return None
    seconds_per_byte = total_duration / sum(run.stop - run.start for run in runs)
    ends_in_junk = _is_lost_audio(_measure_trailing_junk(view, runs[-1].stop), seconds_per_byte)
    ends_cleanly = runs[-1].stop == view.size or get_tag_size(view, runs[-1].stop) > 0

    sections = []
    time = 0.0
    follows_hole = False
    for file_runs in _group_by_file(runs):
        first_run = file_runs[0]
        info = first_run.info or InfoFrame()
        sample_rate = first_run.first_header.sample_rate
        hole_durations = [run.junk_size * seconds_per_byte for run in file_runs]
        if first_run.info or not _is_lost_audio(first_run.junk_size, seconds_per_byte):
            hole_durations[0] = 0.0

        # The declared frame count gives the exact loss, which the bit rate only estimates.
        declared_duration = info.frame_count * first_run.first_header.sample_count / sample_rate
        missing_duration = declared_duration - sum(run.duration for run in file_runs)
        is_complete = ends_cleanly or file_runs[-1] is not runs[-1]
        estimated_duration = sum(hole_durations)
        if info.frame_count and estimated_duration and missing_duration > -EDGE_TOLERANCE_SECONDS:
            scale = max(missing_duration, 0) / estimated_duration
            hole_durations = [duration * (scale if is_complete else min(scale, 1)) for duration in hole_durations]

        for run, hole_duration in zip(file_runs, hole_durations, strict=True):
            time += hole_duration
            if run.sample_count:
                sections.append(Section((range(run.start, run.stop),), time, follows_hole or hole_duration > 0))
                follows_hole = False
            time += run.duration
            if run is first_run:
                time -= info.delay_sample_count / sample_rate

        truncated_duration = max(missing_duration - sum(hole_durations), 0)
        follows_hole = truncated_duration > EDGE_TOLERANCE_SECONDS
        time += truncated_duration - info.padding_sample_count / sample_rate

    if ends_in_junk and not info.frame_count:
        time += _measure_trailing_junk(view, runs[-1].stop) * seconds_per_byte
        return StreamLayout(tuple(sections), time, is_cut_off=True)
    return StreamLayout(tuple(sections), time, is_duration_declared=True)


def _group_by_file(runs: list[_Run]) -> list[list[_Run]]:
    """Groups `runs` into the files that were concatenated, as far as their info frames show."""
    groups: list[list[_Run]] = []
    for run in runs:
        if run.info or not groups:
            groups.append([])
        groups[-1].append(run)
    return groups


def _is_lost_audio(junk_size: int, seconds_per_byte: float) -> bool:
    return junk_size > _MAX_PADDING_BYTES and junk_size * seconds_per_byte > _MAX_PADDING_SECONDS


def _measure_trailing_junk(view: FileView, offset: int) -> int:
    """Returns the number of bytes after `offset`, or 0 if they hold a tag that can be large."""
    has_tag = any(next(view.find_all(mark, offset), None) is not None for mark in _TRAILING_TAG_MARKS)
    return 0 if has_tag else view.size - offset


def _iterate_runs(view: FileView, syntax: FrameSyntax) -> Iterator[_Run]:
    offset = 0
    while True:
        while tag_size := get_tag_size(view, offset):
            offset += tag_size
        run = _find_run(view, syntax, offset)
        if run is None:
            return
        _extend_run(view, syntax, run)
        yield run
        offset = run.stop


def _find_run(view: FileView, syntax: FrameSyntax, offset: int) -> _Run | None:
    """Returns a run of the first frame from `offset` on that other frames confirm."""
    for start in view.find_all(syntax.signature, offset):
        header = _read_header(view, syntax, start)
        if header and _is_synchronized(view, syntax, start, header.sample_rate):
            info = parse_info_frame(view.read_at(start, min(header.size, _FRAME_PREFIX_BYTES)))
            return _Run(start, start + header.size, header, info, start - offset, 0 if info else header.sample_count)
    return None


def _extend_run(view: FileView, syntax: FrameSyntax, run: _Run) -> None:
    while header := _read_header(view, syntax, run.stop):
        if header.sample_rate != run.first_header.sample_rate:
            return
        prefix = view.read_at(run.stop, min(header.size, _FRAME_PREFIX_BYTES))
        if (b"Xing" in prefix or b"Info" in prefix or b"VBRI" in prefix) and parse_info_frame(prefix):
            return
        run.stop += header.size
        run.sample_count += header.sample_count


def _is_synchronized(view: FileView, syntax: FrameSyntax, offset: int, sample_rate: int) -> bool:
    for index in range(_SYNC_FRAME_COUNT):
        header = _read_header(view, syntax, offset)
        if header is None or header.sample_rate != sample_rate:
            return index > 1 and offset == view.size
        offset += header.size
    return True


def _read_header(view: FileView, syntax: FrameSyntax, offset: int) -> FrameHeader | None:
    """Returns the header of the complete frame at `offset`, or None if there is none."""
    content = view.read_at(offset, HEADER_BYTES)
    header = syntax.parse_header(content) if len(content) == HEADER_BYTES else None
    return header if header and offset + header.size <= view.size else None
