"""Keeps video frames in sync with the decoded audio where a container's timestamps are missing, corrupt or reset."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator

import av
import numpy as np

from vpjax.audio import containers
from vpjax.audio.damage import DamageLog
from vpjax.audio.file_view import FileView
from vpjax.audio.packets import decode_packets
from vpjax.audio.timeline import Timeline
from vpjax.audio.video_source import TIME_BASE, VideoTrack

_MIN_AUDIO_JUMP_SECONDS = 0.1
# A jump of the video's clock is the same as one of the audio's if the tracks then differ by less than this.
_MAX_TRACK_OFFSET_TICKS = round(10 / TIME_BASE)
# A frame that lasts longer than this, and ends after the audio, has an absurd timestamp.
_MAX_FRAME_TICKS = round(3600 / TIME_BASE)


@dataclasses.dataclass(frozen=True)
class _AudioClock:
    """How the timeline moves the audio, in ticks of `TIME_BASE`.

    Attributes:
        shifts: Each amount that is added to the timestamps of some part of the audio.
        end_time: The time at which the audio ends.
    """

    shifts: tuple[int, ...]
    end_time: int


def retime_frames(
    frames: Iterable[av.VideoFrame], track: VideoTrack, view: FileView, audio_track: int | None
) -> Iterator[av.VideoFrame]:
    """Yields frames with increasing timestamps on the audio's timeline, in ticks of `TIME_BASE`.

    Args:
        frames: The decoded frames of `track`. One whose timestamp alone is out of order is dropped.
        track: The video track.
        view: The file. Its audio is decoded only if the video's clock jumps.
        audio_track: The 0-based index of the audio track that defines the timeline, or None for the default one.
    """
    get_audio_clock = functools.cache(lambda: _measure_audio_clock(view, audio_track))
    shift = 0
    previous_time = -1
    expected_time = 0
    for frame, next_frame in itertools.pairwise(itertools.chain(frames, [None])):
        assert frame is not None
        timestamp = _get_timestamp(frame, track)
        next_timestamp = _get_timestamp(next_frame, track)
        time = expected_time if timestamp is None else timestamp + shift
        if next_timestamp is not None and previous_time < next_timestamp + shift < time:
            continue
        is_isolated = next_timestamp is not None and time <= previous_time < next_timestamp + shift
        is_reset = previous_time >= 0 and time <= previous_time and not is_isolated
        is_absurd = time > previous_time + _MAX_FRAME_TICKS and time > get_audio_clock().end_time
        if timestamp is not None and (is_reset or is_absurd):
            shift = _select_shift(expected_time - timestamp, get_audio_clock().shifts)
            time = timestamp + shift
        if time > previous_time:
            frame.duration = track.convert_duration(frame.duration)
            frame.time_base = TIME_BASE
            frame.pts = time
            previous_time = time
            expected_time = time + frame.duration
            yield frame


def _get_timestamp(frame: av.VideoFrame | None, track: VideoTrack) -> int | None:
    if frame is None:
        return None
    # An AVI stores only decoding times, and FFmpeg's guesses of the others are out of order with B-frames.
    uses_dts = frame.pts is None or containers.get_demuxer_name(track.container) == "avi"
    timestamp = frame.dts if uses_dts else frame.pts
    return None if timestamp is None else track.convert_timestamp(timestamp)


def _select_shift(gapless_shift: int, audio_shifts: tuple[int, ...]) -> int:
    """Returns the one of `audio_shifts` that is near `gapless_shift`, with which the video follows on, or else that."""
    nearest_shift = min(audio_shifts, key=lambda shift: abs(shift - gapless_shift))
    return nearest_shift if abs(nearest_shift - gapless_shift) < _MAX_TRACK_OFFSET_TICKS else gapless_shift


def _measure_audio_clock(view: FileView, audio_track: int | None) -> _AudioClock:
    with containers.open_container(view.select_parts(range(view.size))) as container:
        stream = containers.select_track(container, audio_track)
        sample_rate = stream.cctx.rate
        origin = containers.get_time_origin(container)
        timeline = Timeline(range(0), sample_rate, 1, DamageLog(range(0), sample_rate))
        shifts = [0.0]
        for decoded in decode_packets(container, stream):
            if decoded.time is not None:
                collections.deque(timeline.advance_to(decoded.time - origin, decoded.continuity), maxlen=0)
                shift = timeline.position / sample_rate - (decoded.time - origin)
                if abs(shift - shifts[-1]) > _MIN_AUDIO_JUMP_SECONDS:
                    shifts.append(shift)
            if decoded.frame is not None:
                sample_count = round(decoded.frame.samples * sample_rate / decoded.frame.rate)
                collections.deque(timeline.append_block(np.empty((sample_count, 0))), maxlen=0)
    end_time = round(timeline.position / sample_rate / TIME_BASE)
    return _AudioClock(tuple(round(shift / TIME_BASE) for shift in shifts), end_time)
