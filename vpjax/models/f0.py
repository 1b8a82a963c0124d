"""Predicts F0 and voicing from bottleneck features and a speaker embedding (Gaznepoglu et al. 2022)."""

import dataclasses
from typing import Annotated

import chex
import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from vpjax import ops
from vpjax.config.field_types import Bounds, Fraction, PositiveInt
from vpjax.features.stft import REFERENCE_F0_HZ
from vpjax.models.layers import BatchNorm, Dense
from vpjax.models.tdnn import TdnnLayer
from vpjax.models.validation import check_equal_lengths, check_odd

MEL_FRAMES_PER_FRAME = 2  # 10 ms mel frames per 20 ms content frame

_LOG_F0_STD = 0.1  # approximate


@dataclasses.dataclass(frozen=True)
class F0Config:
    """The F0 regressor's architecture.

    Attributes:
        channels: Each layer's number of output channels.
        sizes: Each layer's kernel size.
        dilations: Each layer's dilation.
        dropout: The dropout rate.
        level_from_speaker: Whether the speaker embedding alone sets the mean F0, so that the source speaker's mean F0
            cannot leak through the bottleneck features.
    """

    channels: Annotated[tuple[PositiveInt, ...], Bounds(min_length=1)]
    sizes: tuple[PositiveInt, ...]
    dilations: tuple[PositiveInt, ...]
    dropout: Fraction = 0.0
    level_from_speaker: bool = True

    def __post_init__(self) -> None:
        check_equal_lengths(channels=self.channels, sizes=self.sizes, dilations=self.dilations)
        check_odd("sizes", self.sizes)


class F0Regressor(nn.Module):
    """A residual TDNN that predicts an F0 contour."""

    config: F0Config
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, content: Array, lengths: Array, speaker_embeddings: Array, train: bool = False
    ) -> tuple[Array, Array]:
        """Predicts F0 and voicing in 10 ms frames.

        Args:
            content: `[B, T, C]` bottleneck features, in 20 ms frames.
            lengths: `[B]` valid frames of `content`.
            speaker_embeddings: `[B, D]`.
            train: Whether to train, which needs a `dropout` key and `mutable=["batch_stats"]`.

        Returns:
            `log(F0 / REFERENCE_F0_HZ)` and the voicing logits, each `[B, 2 * T]`.
        """
        chex.assert_rank([content, lengths, speaker_embeddings], [3, 1, 2])
        config = self.config
        dropout = nn.Dropout(config.dropout, deterministic=not train)
        # The embedding is not length-normalized, so a mean of embeddings gives the mean of their F0 levels.
        speaker = dropout(speaker_embeddings)[:, None]
        x = BatchNorm(train, affine=False, name="input_norm")(content.astype(jnp.float32), lengths)
        # This equals concatenating the embedding to every input frame, but multiplies it only once.
        speaker_offset = Dense(config.channels[0], use_bias=False, name="speaker")(speaker)
        for i, channels in enumerate(config.channels):
            layer = TdnnLayer(channels, train, self.dtype, config.sizes[i], config.dilations[i], name=f"layer_{i}")
            y = dropout(layer(x, lengths, speaker_offset if i == 0 else 0.0))
            has_shortcut = i > 0 and x.shape == y.shape
            x = x + y if has_shortcut else y
        outputs = Dense(2 * MEL_FRAMES_PER_FRAME, name="head")(x).reshape(len(x), -1, 2)
        log_f0, voicing_logits = jnp.unstack(outputs, axis=-1)
        log_f0 *= _LOG_F0_STD
        if not config.level_from_speaker:
            return log_f0, voicing_logits

        mask = ops.make_length_mask(MEL_FRAMES_PER_FRAME * lengths, log_f0.shape[1])[..., 0]
        weights = mask * lax.stop_gradient(nn.sigmoid(voicing_logits))
        mean = (weights * log_f0).sum(1, keepdims=True) / (weights.sum(1, keepdims=True) + 1e-6)
        level = nn.Dense(1, kernel_init=nn.initializers.zeros, name="level_head")(0.1 * speaker[:, 0])
        return level + log_f0 - mean, voicing_logits


def decode_f0_hz(log_f0: Array, voicing_logits: Array) -> Array:
    """Converts `log_f0` and `voicing_logits`, as `F0Regressor` returns them, to F0 in Hz, with 0 where unvoiced."""
    return jnp.where(voicing_logits > 0, REFERENCE_F0_HZ * jnp.exp(log_f0), 0)
