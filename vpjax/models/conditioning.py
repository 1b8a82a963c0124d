"""The conditioning inputs (content, F0, speaker) and the output layer that the acoustic models share.

A content frame lasts 20 ms, and has two F0 values and two mel frames of 10 ms.
"""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from vpjax import ops
from vpjax.config.field_types import NonNegativeFloat, PositiveInt
from vpjax.features.stft import MEL_CONFIG, MEL_MEAN, MEL_STD, compute_harmonic_comb
from vpjax.models.f0 import MEL_FRAMES_PER_FRAME
from vpjax.models.layers import Dense, Standardize

# The sum `[B, C]` and the number `[B, 1]` of each utterance's voiced frames, or `None` to compute them from the input.
VoicedStatistics = tuple[Array, Array] | None

_PRIOR_FRAME_COUNT = 30  # The mean of this many voiced frames is subtracted with a weight of one half.


@dataclasses.dataclass(frozen=True)
class SpeakerProjectionConfig:
    """The projection of a speaker embedding.

    Attributes:
        size: The projection's size.
        noise: The standard deviation of the noise that training adds to the standardized embedding, so that the model
            cannot memorize a few hundred speakers.
    """

    size: PositiveInt = 64
    noise: NonNegativeFloat = 0.0


class SpeakerProjection(nn.Module):
    """Standardizes a speaker embedding and projects it."""

    config: SpeakerProjectionConfig

    @nn.compact
    def __call__(self, embeddings: Array, train: bool) -> Array:
        """Maps `embeddings` from `[B, D]` to `[B, size]`, adding noise if `train`."""
        x = Standardize(name="embeddings")(embeddings)
        if train:
            x = add_uniform_noise(self, x, self.config.noise)
        return Dense(self.config.size, name="embedding")(x)


def compute_voiced_statistics(content: Any, f0_hz: Any) -> tuple[Any, Any]:
    """Sums and counts the voiced frames, with JAX or NumPy arrays.

    Args:
        content: `[..., T, C]`.
        f0_hz: `[..., 2 * T]`, 0 where unvoiced.

    Returns:
        The sum `[..., C]` and the count `[..., 1]`.
    """
    is_voiced = (f0_hz[..., ::MEL_FRAMES_PER_FRAME] > 0)[..., None]
    return (content * is_voiced).sum(-2), is_voiced.sum(-2)


class ContentNormalizer(nn.Module):
    """Standardizes content features and subtracts the mean voiced frame, which identifies the speaker and the room."""

    @nn.compact
    def __call__(
        self, content: Array, f0_hz: Array, lengths: Array, voiced_statistics: VoicedStatistics = None
    ) -> Array:
        """Normalizes content features.

        Args:
            content: `[B, T, C]`.
            f0_hz: `[B, 2 * T]`, 0 where unvoiced.
            lengths: `[B]` valid frames of `content`.
            voiced_statistics: For a crop, the statistics of its whole utterance.

        Returns:
            `[B, T, C]`.
        """
        standardize = Standardize(name="scale")
        content = content.astype(jnp.float32)
        if voiced_statistics is None:
            mask = ops.make_length_mask(MEL_FRAMES_PER_FRAME * lengths, f0_hz.shape[1])[..., 0]
            voiced_statistics = compute_voiced_statistics(content, f0_hz * mask)
        voiced_sum, voiced_count = voiced_statistics
        # The mean of a word or two mostly reflects their phones, so it is shrunk towards zero.
        mean = standardize(voiced_sum / jnp.maximum(voiced_count, 1))
        shrunk_mean = mean * voiced_count / (voiced_count + _PRIOR_FRAME_COUNT)
        return standardize(content) - shrunk_mean[:, None]


def add_uniform_noise(module: nn.Module, x: Array, std: float) -> Array:
    """Adds uniform noise of standard deviation `std` to `x`, from the `dropout` stream of `module` unless it is 0."""
    if not std:
        return x
    return x + std * 3**0.5 * jax.random.uniform(module.make_rng("dropout"), x.shape, minval=-1)


def compute_f0_features(f0_hz: Array, lengths: Array) -> Array:
    """Computes voicing flags and mean-normalized log F0. The mean is removed so that only the speaker sets the timbre.

    Args:
        f0_hz: `[B, 2 * T]`, 0 where unvoiced.
        lengths: `[B]` valid content frames.

    Returns:
        `[B, T, 4]`: both features for each of a content frame's two mel frames.
    """
    is_voiced = (f0_hz > 0) & ops.make_length_mask(MEL_FRAMES_PER_FRAME * lengths, f0_hz.shape[1])[..., 0]
    log_f0 = jnp.log(jnp.where(is_voiced, f0_hz, 1))
    mean = log_f0.sum(1, keepdims=True) / jnp.maximum(is_voiced.sum(1, keepdims=True), 1)
    features = jnp.dstack([2.0 * is_voiced, is_voiced * jnp.tanh(2 * (log_f0 - mean)) * 3])
    return features.reshape(len(f0_hz), -1, 2 * MEL_FRAMES_PER_FRAME)


class MelHead(nn.Module):
    """Predicts a spectral envelope and each band's periodicity. The harmonics follow from F0, so they are sharp."""

    @nn.compact
    def __call__(self, x: Array, f0_hz: Array) -> Array:
        """Maps `x` (`[B, T, C]`) and `f0_hz` (`[B, 2 * T]`) to log-mel frames `[B, 2 * T, bands]`."""
        outputs = Dense(2 * MEL_FRAMES_PER_FRAME * MEL_CONFIG.bands, name="linear")(x).reshape(*f0_hz.shape, 2, -1)
        envelope = outputs[:, :, 0] * MEL_STD / 2 + MEL_MEAN
        periodicity = nn.sigmoid(2 + outputs[:, :, 1])
        return envelope + jnp.log(periodicity * compute_harmonic_comb(f0_hz) + 1 - periodicity + 1e-4)
