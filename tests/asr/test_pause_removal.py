"""Tests of shortening long pauses before ASR."""

import numpy as np
import pytest

from vpjax.asr.pause_removal import remove_long_pauses
from vpjax.asr.types import Word


def make_bursts(rng, floor_amplitude):
    """Returns a waveform with noise bursts between long pauses, and the start of each burst in samples."""
    starts = np.cumsum(rng.integers(40000, 90000, 5))
    waveform = rng.normal(0, floor_amplitude, starts[-1] + rng.integers(8000, 50000))
    for start in starts:
        waveform[start : start + 8000] = rng.normal(0, 0.2, 8000)
    return waveform.astype(np.float32), starts


@pytest.mark.parametrize("floor_amplitude", [0, 2e-4])
@pytest.mark.parametrize("seed", range(5))
def test_all_sound_is_kept_and_its_times_are_restored(seed, floor_amplitude):
    waveform, starts = make_bursts(np.random.default_rng(seed), floor_amplitude)
    shortened = remove_long_pauses(waveform)
    assert len(shortened.waveform) < len(waveform) / 2
    for start in starts:
        [index] = np.flatnonzero(shortened.waveform == waveform[start])
        np.testing.assert_array_equal(shortened.waveform[index : index + 8000], waveform[start : start + 8000])
        [word] = shortened.restore_times([Word("burst", index / 16000, index / 16000 + 0.5)])
        assert (word.start, word.end) == pytest.approx((start / 16000, start / 16000 + 0.5))


def test_speech_with_ordinary_pauses_is_unchanged(example):
    assert remove_long_pauses(example).waveform is example


def test_quiet_speech_after_loud_speech_is_kept(example):
    quiet_speech = np.tile(example, 3) * 10 ** (-35 / 20)
    shortened = remove_long_pauses(np.concatenate([example, quiet_speech])).waveform.astype(float)
    kept_energy = np.square(shortened).sum() - np.square(example.astype(float)).sum()
    assert kept_energy == pytest.approx(np.square(quiet_speech).sum(), rel=1e-3)


def test_a_word_does_not_stretch_over_a_removed_pause():
    waveform, _ = make_bursts(np.random.default_rng(0), 0)
    shortened = remove_long_pauses(waveform)
    [word] = shortened.restore_times([Word("burst", shortened.starts[1] - 0.5, shortened.starts[1] + 0.1)])
    assert word.end - word.start == pytest.approx(0.5)
