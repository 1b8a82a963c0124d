"""Formant enhancement and smoothing of predicted spectrograms."""

import numpy as np
import pytest
from scipy import special

from vpjax.audio.postfilters import enhance_formants, smooth_voiced_frames

BAND_INDICES = np.arange(80)


def generate_moving_formants(seed):
    rng = np.random.default_rng(seed)
    levels = rng.uniform(-12, -4, (60, 1))
    phases = rng.uniform(0, 6, (60, 1))
    return levels + np.cos(BAND_INDICES / 2 + phases)


def generate_two_phones(log_gain):
    spectrum = 2 * np.cos(BAND_INDICES / 4)
    return log_gain + np.repeat([spectrum, -spectrum], 30, axis=0)


@pytest.mark.parametrize("seed", range(5))
def test_enhancement_deepens_formants_at_the_same_loudness(seed):
    mel = generate_moving_formants(seed)

    enhanced = enhance_formants(mel, 0.5)

    np.testing.assert_allclose(special.logsumexp(enhanced, 1), special.logsumexp(mel, 1), atol=1e-5)
    assert enhanced.std(1).mean() / mel.std(1).mean() == pytest.approx(1.5, abs=0.03)


def test_enhancement_by_zero_changes_nothing():
    mel = generate_moving_formants(0)

    np.testing.assert_allclose(enhance_formants(mel, 0), mel, atol=1e-5)


@pytest.mark.parametrize("log_gain", [-20, 0, 500])
def test_smoothing_removes_ripple_and_keeps_a_phone_boundary(log_gain):
    mel = generate_two_phones(log_gain)
    band_ripple = np.random.default_rng(0).normal(0, 0.3, mel.shape)
    level_ripple = 0.3 * np.cos(np.pi * np.arange(60))[:, None]
    ripple = band_ripple + level_ripple

    error = smooth_voiced_frames(mel + ripple, np.ones(60, bool)) - mel

    assert error.std() < 0.5 * ripple.std()
    assert np.abs(error[29:31]).mean() < 0.6


@pytest.mark.parametrize("log_gain", [-20, 0, 500])
def test_smoothing_keeps_a_single_frame(log_gain):
    mel = generate_two_phones(log_gain)[:1]

    np.testing.assert_allclose(smooth_voiced_frames(mel, np.ones(1, bool)), mel, atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_smoothing_changes_only_voiced_frames(seed):
    mel = np.random.default_rng(seed).normal(-8, 2, (120, 80)).astype(np.float32)
    is_voiced = np.repeat(np.arange(12) % 2 == 0, 10)

    change = np.abs(smooth_voiced_frames(mel, is_voiced) - mel).max(1)

    assert change[~is_voiced].max() < 1e-6
    assert change[is_voiced].min() > 0.05
