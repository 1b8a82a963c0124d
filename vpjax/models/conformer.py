"""A conformer (Gulati et al. 2020) with FastConformer's subsampling and a CTC head, for inference and training."""

import dataclasses

import chex
import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from vpjax import ops
from vpjax.config.field_types import Fraction, NonNegativeInt, PositiveInt
from vpjax.models.layers import DERIVED_COLLECTION, BatchNorm, Dense, DepthwiseConv, apply_blocks, project_heads
from vpjax.models.validation import check_multiple, check_odd


@dataclasses.dataclass(frozen=True)
class ConformerEncoderConfig:
    """A conformer encoder's architecture. The defaults are Parakeet CTC 0.6B's.

    Attributes:
        layers: The number of blocks.
        width: The number of channels between blocks.
        heads: The number of attention heads.
        feed_forward_width: The number of hidden channels in the feed-forward layers.
        conv_size: The kernel size of the depthwise convolutions.
        subsampling_stages: The number of convolutions before the blocks. Each halves the frame rate.
        subsampling_channels: Their number of channels.
        scale_input: Whether to multiply the first block's input by the square root of `width`.
        dropout: The dropout rate.
        rematerialize: Whether to recompute each block in the backward pass, to save memory.
    """

    layers: PositiveInt = 24
    width: PositiveInt = 1024
    heads: PositiveInt = 8
    feed_forward_width: PositiveInt = 4096
    conv_size: PositiveInt = 9
    subsampling_stages: NonNegativeInt = 3
    subsampling_channels: PositiveInt = 256
    scale_input: bool = True
    dropout: Fraction = 0.1
    rematerialize: bool = False

    def __post_init__(self) -> None:
        if self.width % 2:
            raise ValueError(f"width must be even, got {self.width}")
        check_multiple("width", self.width, "heads", self.heads)
        check_odd("conv_size", self.conv_size)


@dataclasses.dataclass(frozen=True)
class ConformerConfig(ConformerEncoderConfig):
    """A conformer encoder and its CTC head. `vocabulary_size` includes the blank, which is the last token."""

    vocabulary_size: int = 1025


class DepthwiseDownsampling(nn.Module):
    """A 3 x 3 depthwise convolution of stride 2."""

    channels: int

    def setup(self) -> None:
        """Creates the parameters."""
        self.kernel = self.param("kernel", nn.initializers.lecun_normal(), (3, 3, self.channels))
        self.bias = self.param("bias", nn.initializers.zeros, (self.channels,))

    def __call__(self, x: Array) -> Array:
        """Maps `x` from `[B, T, bands, channels or 1]` to `[B, T / 2, bands / 2, channels]`, rounding up."""
        return ops.depthwise_conv2d(x, self.kernel, self.bias, stride=2)


class Subsampling(nn.Module):
    """FastConformer's front end of depthwise-separable convolutions. `train` selects the form with a fast gradient."""

    config: ConformerEncoderConfig
    dtype: DTypeLike
    train: bool

    @nn.compact
    def __call__(self, features: Array, lengths: Array) -> tuple[Array, Array]:
        """Maps `features`, `[B, T, bands]` with `lengths` valid frames, to `[B, T', width]` and its lengths."""
        channels = self.config.subsampling_channels
        x = ops.mask_padding(features, lengths)[..., None]
        stage_count = self.config.subsampling_stages
        convolutions = [DepthwiseDownsampling(channels, name=f"depthwise_{stage}") for stage in range(stage_count)]
        is_fused = stage_count >= 2 and not self.train  # Stage 1 then includes stage 0.
        for stage in range(1 if is_fused else 0, stage_count):
            if is_fused and stage == 1:
                lengths = (lengths + 1) // 2
                x = ops.subsample_twice(x, lengths, *((layer.kernel, layer.bias) for layer in convolutions[:2]))
            else:
                x = convolutions[stage](x)
            if stage > 0:
                x = Dense(channels, self.dtype, name=f"pointwise_{stage}")(x)
            lengths = (lengths + 1) // 2
            x = jnp.where(ops.make_length_mask(lengths, x.shape[1])[..., None], nn.relu(x), 0)
        x = x.swapaxes(2, 3).reshape(*x.shape[:2], -1)
        return Dense(self.config.width, self.dtype, name="project")(x), lengths


def encode_positions(positions: Array, width: int) -> Array:
    """Returns the sinusoidal encodings `[N, width]` of `positions` (`[N]`), with sines and cosines interleaved."""
    frequencies = (10000.0 ** (-np.arange(0, width, 2) / width)).astype(np.float32)
    angles = positions[:, None] * frequencies
    return jnp.stack([jnp.sin(angles), jnp.cos(angles)], axis=-1).reshape(-1, width)


def encode_relative_positions(frame_count: int, width: int) -> Array:
    """Encodes each offset between two of `frame_count` frames, in descending order: `[2 * frame_count - 1, width]`."""
    return encode_positions(jnp.arange(frame_count - 1, -frame_count, -1), width)


class RelativeAttention(nn.Module):
    """Self-attention with Transformer-XL's relative positions. `dropout` applies to the attention weights."""

    head_count: int
    dtype: DTypeLike
    dropout: nn.Dropout

    @nn.compact
    def __call__(self, x: Array, positions: Array, lengths: Array) -> Array:
        """Attends over the valid frames.

        Args:
            x: `[B, T, width]`.
            positions: `[2 * T - 1, width]`, the encodings of the relative positions.
            lengths: `[B]` valid frames.

        Returns:
            `[B, T, width]`.
        """
        width = x.shape[-1]
        head_size = width // self.head_count
        query = project_heads(x, width, self.head_count, self.dtype, "query")
        key = project_heads(x, width, self.head_count, self.dtype, "key")
        value = project_heads(x, width, self.head_count, self.dtype, "value")
        position_keys = self._project_positions(positions).reshape(-1, self.head_count, head_size)
        content_bias = self.param("content_bias", nn.initializers.zeros, (self.head_count, head_size))
        position_bias = self.param("position_bias", nn.initializers.zeros, (self.head_count, head_size))

        scale = head_size**-0.5
        position_query = ((query + position_bias) * scale).swapaxes(1, 2)
        offset_logits = ops.mixed_precision_einsum(
            "bhqd,hrd->bhqr", position_query, position_keys.swapaxes(0, 1), self.dtype
        )
        inputs = ((query + content_bias) * scale, key, value, lengths, _shift_relative_logits(offset_logits))
        if self.dropout.deterministic:
            context = ops.long_sequence_attention(*inputs, dtype=self.dtype)
        else:
            context = ops.dot_product_attention(*inputs, dtype=self.dtype, dropout=self.dropout)
        return Dense(width, self.dtype, name="out")(context)

    def _project_positions(self, positions: Array) -> Array:
        """Reads the projections from the middle of a precomputed table if that is long enough, or computes them."""
        table: Array | None = self.get_variable(DERIVED_COLLECTION, "projected_distances")
        if table is None or len(table) < len(positions):
            return Dense(positions.shape[-1], self.dtype, use_bias=False, name="position")(positions)
        start = (len(table) - len(positions)) // 2
        return table[start:][: len(positions)]


def _shift_relative_logits(logits: Array) -> Array:
    """Reindexes logits from relative positions, `[B, H, T, 2 * T - 1]`, to key positions, `[B, H, T, T]`."""
    batch_size, head_count, frame_count, position_count = logits.shape
    if frame_count == 1:
        return logits
    # Reading the rows one column narrower shifts each row by its index.
    narrowed = logits.reshape(batch_size, head_count, -1)[..., frame_count - 1 : -1]
    return narrowed.reshape(batch_size, head_count, frame_count, position_count - 1)[..., :frame_count]


class ConformerBlock(nn.Module):
    """Self-attention and a convolution module between two half-step feed-forward layers."""

    config: ConformerEncoderConfig
    dtype: DTypeLike
    train: bool

    @nn.compact
    def __call__(self, x: Array, lengths: Array) -> Array:
        """Transforms `x`, `[B, T, width]` with `lengths` (`[B]`) valid frames, keeping its shape."""
        config = self.config
        positions = encode_relative_positions(x.shape[1], config.width)
        dropout = nn.Dropout(config.dropout, deterministic=not self.train)

        def normalize(name: str, x: Array) -> Array:
            return nn.LayerNorm(epsilon=1e-5, use_fast_variance=False, name=f"{name}_norm")(x)

        def apply_feed_forward(name: str, x: Array) -> Array:
            hidden = Dense(config.feed_forward_width, self.dtype, name=f"{name}_in")(normalize(name, x))
            return Dense(config.width, self.dtype, name=f"{name}_out")(dropout(nn.silu(hidden)))

        def apply_convolution(x: Array) -> Array:
            x = nn.glu(Dense(2 * config.width, self.dtype, name="conv_in")(normalize("conv", x)))
            x = DepthwiseConv(config.conv_size, name="conv_depthwise")(ops.mask_padding(x, lengths))
            x = BatchNorm(self.train, name="conv_batch_norm")(x, lengths)
            return Dense(config.width, self.dtype, name="conv_out")(nn.silu(x))

        attention = RelativeAttention(config.heads, self.dtype, dropout, name="attention")
        x += 0.5 * dropout(apply_feed_forward("first", x))
        x += dropout(attention(normalize("attention", x), positions, lengths))
        x += dropout(apply_convolution(x))
        x += 0.5 * dropout(apply_feed_forward("second", x))
        return normalize("final", x)


class ConformerEncoder(nn.Module):
    """Subsampling, followed by conformer blocks."""

    config: ConformerEncoderConfig
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, features: Array, lengths: Array, train: bool = False) -> tuple[Array, Array]:
        """Encodes acoustic features.

        Args:
            features: `[B, T, bands]`.
            lengths: `[B]` valid frames.
            train: Whether to train, which needs a `dropout` key and `mutable=["batch_stats"]`.

        Returns:
            `[B, T', width]` and its `[B]` valid frames. `T'` is `T / 2 ** subsampling_stages`, rounded up.
        """
        config = self.config
        x, lengths = self.embed_features(features, lengths, train)
        block_class = nn.remat(ConformerBlock) if config.rematerialize else ConformerBlock
        *_, x = apply_blocks(self, block_class(config, self.dtype, train, parent=None), config.layers, x, lengths)
        return ops.mask_padding(x, lengths), lengths

    @nn.compact
    def embed_features(self, features: Array, lengths: Array, train: bool = False) -> tuple[Array, Array]:
        """Returns the first block's input, `[B, T', width]`, and its valid frames, for the arguments of `__call__`."""
        chex.assert_rank([features, lengths], [3, 1])
        config = self.config
        x, lengths = Subsampling(config, self.dtype, train, name="subsampling")(features, lengths)
        if config.scale_input:
            x *= config.width**0.5
        return nn.Dropout(config.dropout, deterministic=not train, name="input_dropout")(x), lengths


class ConformerCTC(nn.Module):
    """A conformer encoder with a linear CTC head."""

    config: ConformerConfig
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        """Creates the submodules."""
        self.encoder = ConformerEncoder(self.config, self.dtype)
        self.head = Dense(self.config.vocabulary_size, self.dtype)

    def __call__(self, features: Array, lengths: Array, train: bool = False) -> tuple[Array, Array]:
        """Computes CTC logits.

        Args:
            features: `[B, T, bands]` standardized log-mel features.
            lengths: `[B]` valid frames.
            train: Whether to train, which needs a `dropout` key and `mutable=["batch_stats"]`.

        Returns:
            The logits `[B, T', vocabulary_size]`, and their `[B]` valid frames.
        """
        x, lengths = self.encoder(features, lengths, train)
        return self.head(x), lengths
