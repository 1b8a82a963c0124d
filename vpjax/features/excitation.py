"""The excitation of a source-filter vocoder: harmonics of F0, and the phase that a vocal tract would give them."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from vpjax.features.stft import MAX_F0_HZ, MEL_CONFIG, MIN_F0_HZ, REFERENCE_F0_HZ, build_band_interpolation

_CEPSTRUM_SIZE = 32  # in samples: less than the shortest pitch period, so that harmonics do not affect the phase
_UNREACHABLE_INDEX = 1 << 24


def fill_unvoiced_f0(f0_hz: Array) -> Array:
    """Gives each unvoiced frame of `f0_hz` (`[B, T]`, 0 where unvoiced) the F0 of the nearest voiced frame.

    A contour without voiced frames becomes `REFERENCE_F0_HZ`. The result is clipped to the supported F0 range.
    """
    indices = jnp.arange(f0_hz.shape[1])
    previous_voiced = lax.cummax(jnp.where(f0_hz > 0, indices, -_UNREACHABLE_INDEX), axis=1)
    next_voiced = lax.cummin(jnp.where(f0_hz > 0, indices, _UNREACHABLE_INDEX), axis=1, reverse=True)
    nearest_voiced = jnp.where(indices - previous_voiced <= next_voiced - indices, previous_voiced, next_voiced)
    filled = jnp.take_along_axis(f0_hz, nearest_voiced, axis=1, mode="clip")
    return jnp.clip(jnp.where(filled > 0, filled, REFERENCE_F0_HZ), MIN_F0_HZ, MAX_F0_HZ)


def generate_pulse_train(f0_hz: Array) -> Array:
    """Returns `[B, T * hop_size]` samples of unit power with equal harmonics of `f0_hz` (`[B, T]`, all positive)."""
    hop_size = MEL_CONFIG.hop_size
    # Frequencies are in cycles per sample, and change linearly within a frame.
    start_frequency = f0_hz[..., None] / MEL_CONFIG.sample_rate
    slope = jnp.diff(start_frequency, axis=1, append=start_frequency[:, -1:]) / hop_size
    frame_cycles = (start_frequency + slope * hop_size / 2) * hop_size
    # Whole cycles wrap around in 32-bit integers, so a long utterance loses no precision.
    phase_increments = (frame_cycles % 1 * 2.0**24).astype(jnp.uint32) << 8
    start_cycles = (jnp.cumsum(phase_increments, axis=1) - phase_increments) * 2.0**-32
    offsets = np.arange(hop_size, dtype=np.float32)
    cycles = start_cycles + (start_frequency + slope * offsets / 2) * offsets
    return sum_harmonics(cycles, start_frequency + slope * offsets).reshape(len(f0_hz), -1)


def sum_harmonics(cycles: Array, frequency: Array) -> Array:
    """Returns a band-limited pulse train of unit power, from each sample's phase in `cycles` and cycles per sample."""
    half_angle = np.pi * (cycles - jnp.round(cycles))
    half_angle = jnp.where(jnp.abs(half_angle) < 1e-6, 1e-6, half_angle)
    # The Dirichlet kernel is the closed form of a sum of cosines.
    harmonic_count = jnp.floor(0.5 / frequency)
    cosine_sum = (jnp.sin((2 * harmonic_count + 1) * half_angle) / jnp.sin(half_angle) - 1) / 2
    return 2 * jnp.sqrt(frequency) * cosine_sum


def generate_noise(shape: tuple[int, ...], key: Array | None = None) -> Array:
    """Returns white noise of unit variance. Without a PRNG `key` it is fixed, and a longer noise extends a shorter."""
    key = jax.random.key(0, impl="threefry2x32") if key is None else key
    return jax.random.uniform(key, shape, minval=-(3**0.5), maxval=3**0.5)


def compute_minimum_phase(log_magnitudes: np.ndarray, cepstrum_size: int) -> np.ndarray:
    """Returns the minimum phase in radians of `log_magnitudes`, `[N, bins]`, smoothed to `cepstrum_size` samples."""
    cepstrum = np.fft.irfft(log_magnitudes)
    lifter = np.hanning(2 * cepstrum_size + 1)[cepstrum_size:-1] ** 0.5
    return np.fft.rfft(2 * cepstrum[:, :cepstrum_size] * lifter, cepstrum.shape[1]).imag.astype(np.float32)


@functools.cache
def build_minimum_phase_matrix() -> np.ndarray:
    """Returns the `[bands, bins]` matrix that maps a log-mel envelope to its minimum phase, in radians."""
    return compute_minimum_phase(build_band_interpolation() / 2, _CEPSTRUM_SIZE)
