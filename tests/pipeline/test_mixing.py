"""Tests of mixing segments into a stream."""

import numpy as np
import pytest

from vpjax.pipeline.mixing import mix_segments
from vpjax.pipeline.types import SynthesizedSegment

SAMPLE_RATE = 24000


def build_segment(start_seconds, seconds, channel):
    return SynthesizedSegment(np.ones(seconds * SAMPLE_RATE, np.float32), (channel,), start_seconds)


def test_a_long_silence_is_streamed_in_short_blocks_and_no_sample_is_lost():
    segments = [build_segment(1, 4, 0), build_segment(5.3, 2, 1), build_segment(5.3, 1, 0), build_segment(600, 1, 0)]
    blocks = list(mix_segments(segments, 2, SAMPLE_RATE).blocks)
    assert max(map(len, blocks)) < 10 * SAMPLE_RATE
    assert np.concatenate(blocks).sum(axis=0).tolist() == [6 * SAMPLE_RATE, 2 * SAMPLE_RATE]


@pytest.mark.parametrize("seed", range(5))
def test_segments_up_to_four_seconds_out_of_order_mix_as_in_memory(seed):
    rng = np.random.default_rng(seed)
    starts = np.cumsum(rng.integers(0, 900, 30)) + rng.integers(0, 400, 30)
    expected = np.zeros((starts.max() + 700, 2), np.float32)
    segments = []
    for start in starts:
        waveform = rng.standard_normal(700, np.float32)
        channel = rng.integers(2)
        expected[start : start + 700, channel] += waveform
        segments.append(SynthesizedSegment(waveform, (channel,), start / 100))
    np.testing.assert_array_equal(mix_segments(segments, 2, sample_rate=100).to_array(), expected)
