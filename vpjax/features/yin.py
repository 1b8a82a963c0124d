"""The YIN F0 estimator (de Cheveigné and Kawahara 2002), as a JAX function."""

import dataclasses
import math

import jax.numpy as jnp
from jax import Array

from vpjax import ops
from vpjax.features.mel import compute_autocorrelation, frame_signal


@dataclasses.dataclass(frozen=True)
class YinConfig:
    """YIN's settings.

    Attributes:
        sample_rate: The audio's sample rate, in Hz.
        lowest_hz: The lowest F0.
        highest_hz: The highest F0.
        frame_size: Samples per frame.
        hop_size: The spacing of the frames, in samples.
        threshold: The period is the first local minimum of the normalized difference function that is below this.
    """

    sample_rate: int = 16000
    lowest_hz: float = 60.0
    highest_hz: float = 500.0
    frame_size: int = 1024
    hop_size: int = 160
    threshold: float = 0.1


def estimate_yin_f0(samples: Array, lengths: Array, config: YinConfig) -> tuple[Array, Array]:
    """Estimates F0 in every frame, voiced or not.

    Args:
        samples: `[B, S]` at `config.sample_rate`.
        lengths: `[B]` valid samples.
        config: The estimator's settings.

    Returns:
        F0 in Hz and the aperiodicity, each `[B, S // hop_size]`. The aperiodicity is low in voiced frames.
    """
    samples = ops.mask_padding(samples[..., None], lengths)[..., 0]
    frames = frame_signal(samples, config.frame_size, config.hop_size)
    min_lag = math.floor(config.sample_rate / config.highest_hz)
    max_lag = min(math.ceil(config.sample_rate / config.lowest_hz), config.frame_size - 1)
    correlation = compute_autocorrelation(frames, max_lag + 1)
    cumulative_energy = jnp.cumsum(jnp.square(frames[..., :max_lag]), -1)
    difference = 2 * (correlation[..., :1] - correlation[..., 1:]) - cumulative_energy
    cumulative_mean = jnp.cumsum(difference, -1) / jnp.arange(1, max_lag + 1)
    normalized = jnp.where(cumulative_mean > 0, difference / cumulative_mean, 1)[..., min_lag - 1 :]

    padded = jnp.pad(normalized, ((0, 0), (0, 0), (1, 1)), constant_values=jnp.inf)
    is_local_minimum = (normalized < padded[..., :-2]) & (normalized <= padded[..., 2:])
    is_below_threshold = is_local_minimum & (normalized < config.threshold)
    # The global minimum is the fallback. It is below the threshold if any minimum is, so it never wins wrongly.
    is_global_minimum = normalized == normalized.min(-1, keepdims=True)
    lag_indices = ops.find_first_true(is_below_threshold | is_global_minimum)

    # Refine the lag by parabolic interpolation.
    neighbourhood = jnp.take_along_axis(padded, lag_indices[..., None] + jnp.arange(3), -1)
    left, aperiodicity, right = jnp.unstack(neighbourhood, axis=-1)
    curvature = left + right - 2 * aperiodicity
    slope = (right - left) / 2
    lag_offsets = jnp.where(jnp.abs(slope) < jnp.abs(curvature), -slope / curvature, 0)
    return config.sample_rate / (min_lag + lag_indices + lag_offsets), aperiodicity
