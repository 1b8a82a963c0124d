"""Mixes synthesized segments into a stream, buffering only the part that later segments can still overlap."""

from collections.abc import Iterable, Iterator

import numpy as np

from vpjax.audio.stream import AudioStream, generate_silence
from vpjax.pipeline.types import SynthesizedSegment

_LOOK_BACK_SECONDS = 4  # more than the silence with which a synthesized phrase can start


def mix_segments(segments: Iterable[SynthesizedSegment], channel_count: int, sample_rate: int) -> AudioStream:
    """Returns the sum of `segments` as a lazy stream of `channel_count` channels, at their `sample_rate` in Hz."""
    return AudioStream(sample_rate, channel_count, _iter_mixed_blocks(segments, channel_count, sample_rate))


def _iter_mixed_blocks(
    segments: Iterable[SynthesizedSegment], channel_count: int, sample_rate: int
) -> Iterator[np.ndarray]:
    buffer = np.zeros((0, channel_count), np.float32)
    buffer_start = 0  # in samples of the output
    for segment in segments:
        segment_start = round(segment.start_seconds * sample_rate)
        final_count = segment_start - _LOOK_BACK_SECONDS * sample_rate - buffer_start
        if final_count > 0:
            yield buffer[:final_count]
            yield from generate_silence(final_count - len(buffer), channel_count)
            buffer = buffer[final_count:]
            buffer_start += final_count

        waveform = segment.waveform[max(buffer_start - segment_start, 0) :]
        offset = max(segment_start - buffer_start, 0)
        end = offset + len(waveform)
        if end > len(buffer):
            buffer = np.concatenate([buffer, np.zeros((end - len(buffer), channel_count), np.float32)])
        for channel in segment.channels:
            buffer[offset:end, channel] += waveform
    yield buffer
