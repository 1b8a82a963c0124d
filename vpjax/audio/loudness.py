"""Loudness normalization: all synthesized speech has the same level."""

import numpy as np

_TARGET_RMS = 0.07  # -23 dBFS
_MAX_PEAK = 0.9
_ACTIVE_POWER_RATIO = 1000  # 30 dB
MIN_AMPLITUDE = 1e-4  # three quantization steps of a 16-bit file; anything quieter is rounding error


def compute_normalization_gain(samples: np.ndarray, frame_size: int) -> float:
    """Returns the linear gain that brings speech to the target level without clipping.

    Args:
        samples: The waveform, shaped [samples].
        frame_size: Samples per frame. Only frames within 30 dB of the loudest count, so that pauses don't.
    """
    frame_count = len(samples) // frame_size
    frames = samples[: frame_count * frame_size].reshape(-1, frame_size)
    power = np.square(frames, dtype=float).mean(axis=1)
    is_active = power >= power.max() / _ACTIVE_POWER_RATIO
    rms = np.sqrt(power[is_active].mean())
    peak = np.abs(samples).max()
    return float(min(_TARGET_RMS / (rms + 1e-9), _MAX_PEAK / (peak + 1e-9)))


def limit_peak(samples: np.ndarray) -> np.ndarray:
    """Returns `samples`, attenuated if their peak is above 0.9 of full scale."""
    peak = np.abs(samples).max()
    return samples * (_MAX_PEAK / max(peak, _MAX_PEAK))
