"""Tests that the diarizer and the transform share one decoding of a short recording."""

import contextlib
import dataclasses

import numpy as np
import pytest
from helpers import build_recording

from vpjax.audio.stream import AudioStream
from vpjax.data.rttm import Turn
from vpjax.diarization.types import Diarizer
from vpjax.errors import AudioError
from vpjax.pipeline.diarization import diarize_recordings


class CountingOpener:
    def __init__(self, samples):
        self.samples = samples
        self.call_count = 0

    def __call__(self):
        self.call_count += 1
        if self.samples is None:
            raise AudioError("damaged audio")
        return contextlib.nullcontext(AudioStream.from_array(self.samples.copy(), 16000))


class TwoPassDiarizer(Diarizer):
    """Gives a recording one turn, which ends at its sample count. Its first pass changes the blocks in place."""

    def diarize_recording(self, recording):
        with recording.open() as stream:
            for block in stream.blocks:
                block *= 2
        return [Turn(0.0, len(read_samples(recording)), "speaker1")]


def read_samples(recording):
    with recording.open() as stream:
        return stream.to_array()


def diarize_openers(openers):
    recordings = [dataclasses.replace(build_recording([0]), open=opener) for opener in openers]
    return list(diarize_recordings(recordings, TwoPassDiarizer()))


def test_a_short_recording_is_decoded_once_and_released_after_the_transform_reads_it():
    opener = CountingOpener(np.random.default_rng(0).normal(size=(100_000, 2)).astype(np.float32))
    [recording] = diarize_openers([opener])
    for expected_call_count in (1, 2):
        np.testing.assert_array_equal(read_samples(recording), opener.samples)
        assert opener.call_count == expected_call_count


def test_a_long_recording_is_read_whole_and_an_unreadable_one_fails_alone():
    sample_counts = [3_000_000, 100]
    long_opener, short_opener = (CountingOpener(np.ones((count, 1), np.float32)) for count in sample_counts)
    long, unreadable, short = diarize_openers([long_opener, CountingOpener(None), short_opener])
    assert [recording.turns[0].end for recording in (long, short)] == sample_counts
    assert [len(read_samples(recording)) for recording in (long, short)] == sample_counts
    with pytest.raises(AudioError, match="damaged audio"):
        read_samples(unreadable)
