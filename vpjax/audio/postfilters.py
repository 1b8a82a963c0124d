"""Postfilters for a predicted spectrogram, applied before the vocoder."""

import numpy as np
from scipy import fft, ndimage, special

# Standard deviations, in frames, of the Gaussians that smooth the overall level and each band over time.
_LEVEL_SMOOTHING_STD = 1.0
_BAND_SMOOTHING_STD = 0.8
_MAX_BAND_CHANGE = 0.5  # about 2 dB: a larger change is speech, not ripple
_FADE_FRAMES = 3
_TILT_COEFFICIENT_COUNT = 2


def smooth_voiced_frames(log_power: np.ndarray, is_voiced: np.ndarray) -> np.ndarray:
    """Removes the frame-to-frame ripple from voiced frames.

    A vocoder's pitch pulses add ripple too, and both together sound rough. In unvoiced frames a quick change is a
    consonant, and smoothing it loses words.

    Args:
        log_power: A spectrogram of natural log power, shaped [frames, bands].
        is_voiced: Booleans shaped [frames].

    Returns:
        The smoothed spectrogram as float32, in the same shape and unit.
    """
    level = _compute_frame_levels(log_power)
    level_change = _smooth_over_time(level, _LEVEL_SMOOTHING_STD) - level
    level_smoothed = log_power + level_change
    band_change = _smooth_over_time(level_smoothed, _BAND_SMOOTHING_STD) - level_smoothed
    change = level_change + np.clip(band_change, -_MAX_BAND_CHANGE, _MAX_BAND_CHANGE)
    voiced_interior = ndimage.minimum_filter1d(is_voiced.astype(float), _FADE_FRAMES)
    weights = ndimage.uniform_filter1d(voiced_interior, _FADE_FRAMES)
    return (log_power + weights[:, None] * change).astype(np.float32)


def enhance_formants(log_power: np.ndarray, amount: float) -> np.ndarray:
    """Scales each cepstral coefficient about its mean, and keeps each frame's loudness and spectral tilt.

    A predicted spectrum is an average of many, so its formants are too shallow.

    Args:
        log_power: A spectrogram of natural log power, shaped [frames, bands].
        amount: The relative increase of the deviations from the mean. 0 changes nothing.

    Returns:
        The enhanced spectrogram as float32, in the same shape and unit.
    """
    cepstral_deviations = fft.dct(log_power - log_power.mean(axis=0), norm="ortho")
    cepstral_deviations[:, :_TILT_COEFFICIENT_COUNT] = 0
    enhanced = log_power + amount * fft.idct(cepstral_deviations, norm="ortho")
    return (enhanced + _compute_frame_levels(log_power) - _compute_frame_levels(enhanced)).astype(np.float32)


def _compute_frame_levels(log_power: np.ndarray) -> np.ndarray:
    return special.logsumexp(log_power, axis=1, keepdims=True)


def _smooth_over_time(log_power: np.ndarray, std_frames: float) -> np.ndarray:
    peak = log_power.max()
    amplitude = np.exp((log_power - peak) / 2, dtype=float)
    smoothed_amplitude = ndimage.gaussian_filter1d(amplitude, std_frames, axis=0)
    return peak + 2 * np.log(smoothed_amplitude + 1e-300)
