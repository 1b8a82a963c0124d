"""F0 estimation by windowed autocorrelation and a Viterbi search (Boersma 1993), with Praat's standard costs."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from vpjax import ops
from vpjax.features.mel import compute_autocorrelation, frame_signal


@dataclasses.dataclass(frozen=True)
class PitchConfig:
    """The pitch tracker's settings.

    Attributes:
        sample_rate: The audio's sample rate, in Hz.
        hop_size: The spacing of the frames, in samples.
        floor_hz: The lowest F0. The window spans three of its periods.
        ceiling_hz: The highest F0.
        candidates: The number of voiced candidates per frame.
        silence_threshold: The amplitude, relative to the waveform's peak, below which a frame is probably silent.
        voicing_threshold: The strength of the unvoiced candidate.
        octave_cost: The penalty per octave below `ceiling_hz`.
        jump_cost: The penalty per octave of change between frames.
        voicing_cost: The penalty for a change between voiced and unvoiced.
    """

    sample_rate: int = 16000
    hop_size: int = 200
    floor_hz: float = 75.0
    ceiling_hz: float = 500.0
    candidates: int = 6
    silence_threshold: float = 0.03
    voicing_threshold: float = 0.45
    octave_cost: float = 0.01
    jump_cost: float = 0.35
    voicing_cost: float = 0.14


def track_pitch(samples: Array, lengths: Array, config: PitchConfig) -> Array:
    """Estimates an F0 contour.

    Args:
        samples: `[B, S]` at `config.sample_rate`.
        lengths: `[B]` valid samples.
        config: The tracker's settings.

    Returns:
        `[B, S // hop_size]` in Hz, 0 where unvoiced. Frame `t` is centred on sample `t * hop_size`.
    """
    samples = ops.mask_padding(samples[..., None], lengths)[..., 0]
    candidates_hz, strengths = _find_candidates(samples, config)
    mask = ops.make_length_mask(lengths // config.hop_size, candidates_hz.shape[1])
    strengths = jnp.where(mask | (candidates_hz == 0), strengths, -jnp.inf)
    cost_scale = 0.01 * config.sample_rate / config.hop_size  # Praat's costs are defined for frames of 10 ms.

    def forward(state: tuple[Array, Array], inputs: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
        path_scores, previous_hz = state
        current_hz, current_strengths = inputs
        source_hz = previous_hz[:, None, :]
        target_hz = current_hz[:, :, None]
        jump_costs = config.jump_cost * jnp.abs(jnp.log2(jnp.maximum(target_hz, 1) / jnp.maximum(source_hz, 1)))
        transition_costs = jnp.where((source_hz > 0) == (target_hz > 0), jump_costs, config.voicing_cost)
        transition_scores = path_scores[:, None, :] - cost_scale * transition_costs
        path_scores = transition_scores.max(-1) + current_strengths
        path_scores -= path_scores.max(-1, keepdims=True)
        return (path_scores, current_hz), transition_scores.argmax(-1)

    def backtrack(indices: Array, frame_backpointers: Array) -> tuple[Array, Array]:
        return frame_backpointers[jnp.arange(len(indices)), indices], indices

    zeros = jnp.zeros_like(candidates_hz[:, 0])
    time_major_inputs = (candidates_hz.swapaxes(0, 1), strengths.swapaxes(0, 1))
    (final_scores, _), backpointers = lax.scan(forward, (zeros, zeros), time_major_inputs)
    _, path = lax.scan(backtrack, final_scores.argmax(-1), backpointers, reverse=True)
    return jnp.take_along_axis(candidates_hz, path.T[..., None], axis=-1)[..., 0]


def _find_candidates(samples: Array, config: PitchConfig) -> tuple[Array, Array]:
    """Returns frequencies in Hz and strengths, each `[B, T, 1 + candidates]`. The first candidate is unvoiced."""
    window_size = 2 * round(1.5 * config.sample_rate / config.floor_hz)
    min_lag = int(config.sample_rate / config.ceiling_hz)
    max_lag = int(config.sample_rate / config.floor_hz)
    window = np.hanning(window_size + 2)[1:-1].astype(np.float32)

    def compute_normalized_autocorrelation(x: Array | np.ndarray) -> Array:
        autocorrelation = compute_autocorrelation(x, max_lag + 2)
        return autocorrelation / (autocorrelation[..., :1] + 1e-20)

    frames = frame_signal(samples, window_size, config.hop_size)
    frames = (frames - frames.mean(-1, keepdims=True)) * window
    correlation = compute_normalized_autocorrelation(frames) / compute_normalized_autocorrelation(window)
    correlation = correlation[..., min_lag - 1 :]

    # Refine each local maximum by parabolic interpolation.
    left = correlation[..., :-2]
    centre = correlation[..., 1:-1]
    right = correlation[..., 2:]
    is_peak = (centre > left) & (centre >= right)
    lag_offsets = jnp.where(is_peak, 0.5 * (right - left) / jnp.maximum(2 * centre - left - right, 1e-9), 0)
    peak_heights = centre + 0.25 * (right - left) * lag_offsets
    frequencies_hz = config.sample_rate / (np.arange(min_lag, max_lag + 1) + lag_offsets)
    strengths = jnp.minimum(peak_heights, 1) - config.octave_cost * jnp.log2(config.ceiling_hz / frequencies_hz)
    strengths, best_indices = lax.top_k(jnp.where(is_peak, strengths, -1), config.candidates)

    central_samples = frames[..., window_size // 2 - max_lag // 2 : window_size // 2 + max_lag // 2]
    relative_peak = jnp.abs(central_samples).max(-1) / (jnp.abs(samples).max(-1, keepdims=True) + 1e-20)
    silence_bonus = jnp.maximum(2 - relative_peak * (1 + config.voicing_threshold) / config.silence_threshold, 0)
    unvoiced_strength = config.voicing_threshold + silence_bonus
    candidates_hz = jnp.pad(jnp.take_along_axis(frequencies_hz, best_indices, axis=-1), ((0, 0), (0, 0), (1, 0)))
    return candidates_hz, jnp.concatenate([unvoiced_strength[..., None], strengths], axis=-1)
