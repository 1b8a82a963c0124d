"""Spectral subtraction of stationary background noise."""

import numpy as np
from scipy import ndimage

_SMOOTHING_SHAPE = (5, 3)  # frames and bands; a gain that follows every fluctuation causes musical noise
_OVERSUBTRACTION = 2
# Relative to the power of loud speech. In a recording with no pause, the quietest frames are speech too.
_MAX_NOISE_FRACTION = 0.003


def reduce_noise(log_power: np.ndarray, decibels: float) -> np.ndarray:
    """Subtracts the mean spectrum of the quietest tenth of the frames.

    Args:
        log_power: A spectrogram of natural log power, shaped [frames, bands].
        decibels: The maximum attenuation of any bin, in dB.

    Returns:
        The denoised spectrogram, in the same shape and unit.
    """
    relative_power = np.exp(log_power - log_power.max(), dtype=float)
    power = ndimage.uniform_filter(relative_power, _SMOOTHING_SHAPE, mode="nearest")
    power = np.maximum(power, 1e-20)
    frame_levels = np.log(power).mean(axis=1)
    noise_power = power[frame_levels <= np.quantile(frame_levels, 0.1)].mean(axis=0)
    speech_power = np.quantile(power.sum(axis=1), 0.9)
    noise_power *= min(1, _MAX_NOISE_FRACTION * speech_power / noise_power.sum())
    min_gain = 10 ** (-decibels / 10)
    gain = np.maximum(1 - _OVERSUBTRACTION * noise_power / power, min_gain)
    return log_power + np.log(gain, dtype=np.float32)
