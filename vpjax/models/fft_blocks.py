"""FastSpeech's feed-forward Transformer (FFT) blocks, optionally conditioned on a speaker."""

import dataclasses
from typing import Annotated

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from vpjax import ops
from vpjax.config.field_types import Bounds, Fraction, NonNegativeInt, PositiveInt
from vpjax.models.layers import Attention, Dense, DenseConv
from vpjax.models.validation import check_multiple, check_odd


@dataclasses.dataclass(frozen=True)
class FFTBlockStackConfig:
    """The architecture of a stack of FFT blocks.

    Attributes:
        width: The number of channels between blocks.
        hidden: The number of output channels of each block's convolution.
        dilations: The dilation of each block's convolution. Their number sets the number of blocks.
        size: The convolutions' kernel size.
        heads: The number of attention heads. With 0, the blocks are purely convolutional.
        dropout: The dropout rate.
    """

    width: PositiveInt
    hidden: PositiveInt
    dilations: Annotated[tuple[PositiveInt, ...], Bounds(min_length=1)]
    size: PositiveInt = 3
    heads: NonNegativeInt = 0
    dropout: Fraction = 0.0

    def __post_init__(self) -> None:
        check_odd("size", self.size)
        if self.heads:
            check_multiple("width", self.width, "heads", self.heads)


class FFTBlockStack(nn.Module):
    """Pre-norm blocks of self-attention and a convolutional feed-forward layer."""

    config: FFTBlockStackConfig
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Array, lengths: Array, speaker: Array | None = None, train: bool = False) -> Array:
        """Applies the blocks.

        Args:
            x: `[B, T, C]`.
            lengths: `[B]` valid frames.
            speaker: `[B, D]`, which sets each normalization's gain and offset.
            train: Whether to apply dropout, which needs a `dropout` key.

        Returns:
            `[B, T, width]`.
        """
        config = self.config
        dropout = nn.Dropout(config.dropout, deterministic=not train)

        def normalize(x: Array, name: str) -> Array:
            if speaker is None:
                return nn.RMSNorm(name=name)(x)
            modulation = Dense(2 * config.width, name=name)(speaker)[:, None] / 4
            gain, offset = jnp.split(modulation, 2, axis=-1)
            return nn.RMSNorm(use_scale=False)(x) * (1 + gain) + offset

        if x.shape[-1] != config.width:
            x = Dense(config.width, self.dtype, name="enter")(x)
        for i, dilation in enumerate(config.dilations):
            if config.heads:
                y = normalize(x, f"attention_norm_{i}")
                attention = Attention(config.heads, self.dtype, name=f"attention_{i}")
                x += dropout(attention(y, y, lengths, _compute_alibi_bias(config.heads, x.shape[1])))
            y = normalize(x, f"norm_{i}").astype(self.dtype)
            y = ops.pad_same(y, lengths, config.size, dilation)
            y = nn.relu(DenseConv(config.hidden, config.size, dilation, dtype=self.dtype, name=f"widen_{i}")(y))
            x += dropout(Dense(config.width, self.dtype, name=f"narrow_{i}")(y))
        return normalize(x, "final_norm")


def _compute_alibi_bias(head_count: int, frame_count: int) -> Array:
    """Returns ALiBi's bias `[H, T, T]` (Press et al. 2022). A model trained with it on crops works at any length."""
    slopes = np.geomspace(1 / 4, 1 / 16, head_count, dtype=np.float32)[:, None, None]
    return jnp.abs(jnp.arange(frame_count)[:, None] - jnp.arange(frame_count)) * -slopes
