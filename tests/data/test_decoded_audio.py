"""A short recording is decoded once."""

import contextlib
from unittest import mock

import numpy as np
import pytest

from vpjax.audio.stream import AudioStream
from vpjax.data.decoded_audio import cache_short_audio
from vpjax.errors import AudioError


def build_opener(samples):
    return mock.Mock(side_effect=lambda: contextlib.nullcontext(AudioStream.from_array(samples, 8000)))


@pytest.mark.parametrize(("sample_count", "expected_call_count"), [(0, 1), (100_000, 1), (3_000_000, 3)])
def test_every_pass_reads_all_samples_and_only_a_long_recording_is_reopened(sample_count, expected_call_count):
    samples = np.random.default_rng(0).random((sample_count, 2), np.float32)
    open_audio = build_opener(samples)
    open_cached = cache_short_audio(open_audio)
    for _ in range(3):
        with open_cached() as stream:
            assert stream.sample_rate == 8000
            np.testing.assert_array_equal(stream.to_array(), samples)
    assert open_audio.call_count == expected_call_count


def test_partial_pass_is_not_cached():
    open_cached = cache_short_audio(build_opener(np.ones((100_000, 1), np.float32)))
    with open_cached() as stream:
        next(iter(stream.blocks))
    with open_cached() as stream:
        assert len(stream.to_array()) == 100_000


def test_error_at_the_end_of_a_pass_is_raised_in_every_pass():
    @contextlib.contextmanager
    def open_truncated():
        yield AudioStream.from_array(np.ones((10, 1), np.float32), 8000)
        raise AudioError("it is truncated")

    open_cached = cache_short_audio(open_truncated)
    for _ in range(2):
        with pytest.raises(AudioError, match="truncated"), open_cached() as stream:
            stream.to_array()
