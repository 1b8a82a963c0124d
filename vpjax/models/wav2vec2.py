"""wav2vec 2.0 Base (Baevski et al. 2020) with a CTC head, for inference."""

import dataclasses
import math
from collections.abc import Sequence

import chex
import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from vpjax import ops
from vpjax.models.layers import STACKED_KERNEL_INIT, Dense, DenseConv, apply_blocks, project_heads

_MAX_TAPS_PER_BLOCK = 16  # in the layout of the positional convolution's kernel


@dataclasses.dataclass(frozen=True)
class Wav2Vec2Config:
    """wav2vec 2.0's architecture. The defaults are the Base model's.

    Attributes:
        vocabulary_size: The number of CTC tokens, including the blank.
        layers: The number of Transformer blocks.
        width: The number of channels between them.
        heads: The number of attention heads.
        feed_forward_width: The number of hidden channels in the feed-forward layers.
        conv_channels: The number of channels in the convolutional feature encoder.
        conv_sizes: The kernel size of each of its layers.
        conv_strides: The stride of each of its layers.
        position_size: The positional convolution's kernel size.
        position_groups: Its number of groups.
    """

    vocabulary_size: int = 32
    layers: int = 12
    width: int = 768
    heads: int = 12
    feed_forward_width: int = 3072
    conv_channels: int = 512
    conv_sizes: tuple[int, ...] = (10, 3, 3, 3, 3, 2, 2)
    conv_strides: tuple[int, ...] = (5, 2, 2, 2, 2, 2, 2)
    position_size: int = 128
    position_groups: int = 16


def _gelu(x: Array) -> Array:
    return x * 0.5 * (1 + lax.erf(x * 0.5**0.5))


def _apply_layer_norm(name: str, x: Array) -> Array:
    return nn.LayerNorm(epsilon=1e-5, use_fast_variance=False, name=name)(x)


class InstanceNormConv(nn.Module):
    """The first convolution, fused with the normalization of each channel over time that follows it.

    The statistics follow from the windows' small covariance matrix, which saves two passes over the largest array.
    """

    channels: int

    @nn.compact
    def __call__(self, windows: Array, lengths: Array) -> Array:
        """Maps `windows` of samples, `[B, T, K]` with `lengths` (`[B]`) valid ones, to `[B, T, channels]`."""
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (windows.shape[-1], self.channels))
        scale = self.param("scale", nn.initializers.ones, (self.channels,))
        bias = self.param("bias", nn.initializers.zeros, (self.channels,))
        mean, _ = ops.masked_moments(windows, lengths)
        centred = ops.mask_padding(windows - mean, lengths)
        precision = lax.Precision.HIGHEST
        scatter = jnp.einsum("bti,btj->bij", centred, centred, precision=precision)
        sum_of_squares = jnp.einsum("ic,bij,jc->bc", kernel, scatter, kernel, precision=precision)
        variance = jnp.maximum(sum_of_squares, 0) / jnp.maximum(lengths, 1)[:, None]
        gain = scale * lax.rsqrt(variance + 1e-5)
        return jnp.einsum("bti,bic->btc", centred, kernel * gain[:, None], precision=precision) + bias


class PositionConv(nn.Module):
    """The long grouped convolution that encodes position. Its kernel has the layout of `ops.blocked_conv1d`."""

    kernel_size: int
    groups: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array) -> Array:
        """Filters `x`, `[B, T, C]`, keeping its shape."""
        channels = x.shape[-1]
        group_channels = channels // self.groups
        block_size = math.gcd(_MAX_TAPS_PER_BLOCK, self.kernel_size)
        block_count = self.kernel_size // block_size
        kernel_shape = (self.groups, block_count * group_channels, block_size * group_channels)
        kernel = self.param("kernel", STACKED_KERNEL_INIT, kernel_shape)
        return ops.blocked_conv1d(x, kernel, dtype=self.dtype) + self.param("bias", nn.initializers.zeros, channels)


class TransformerBlock(nn.Module):
    """A post-norm Transformer block."""

    config: Wav2Vec2Config
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array, lengths: Array) -> Array:
        """Transforms `x`, `[B, T, width]` with `lengths` (`[B]`) valid frames, keeping its shape."""
        config = self.config
        query = project_heads(x, config.width, config.heads, self.dtype, "query")
        key = project_heads(x, config.width, config.heads, self.dtype, "key")
        value = project_heads(x, config.width, config.heads, self.dtype, "value")
        query *= query.shape[-1] ** -0.5
        context = ops.long_sequence_attention(query, key, value, lengths, dtype=self.dtype)
        x = _apply_layer_norm("attention_norm", x + Dense(config.width, self.dtype, name="out")(context))
        hidden = _gelu(Dense(config.feed_forward_width, self.dtype, name="widen")(x))
        return _apply_layer_norm("final_norm", x + Dense(config.width, self.dtype, name="narrow")(hidden))


class Wav2Vec2(nn.Module):
    """wav2vec 2.0, as an ASR model or a feature extractor. With the default config, a frame lasts 20 ms."""

    config: Wav2Vec2Config
    dtype: DTypeLike = jnp.float32

    def __call__(self, samples: Array, lengths: Array, layers: Sequence[int] | None = None) -> tuple[Array, Array]:
        """Computes CTC logits, or the hidden states of some layers.

        Args:
            samples: `[B, S]` at 16 kHz.
            lengths: `[B]` valid samples.
            layers: The layers whose outputs to return instead of the logits. Layer 0 is the first block's input.

        Returns:
            The logits `[B, T, vocabulary_size]` or the states `[B, T, len(layers), width]`, and `[B]` valid frames.
        """
        if layers is None:
            _, logits, frame_lengths = self.encode(samples, lengths)
            return logits, frame_lengths
        indices = [range(self.config.layers + 1)[layer] for layer in layers]  # A negative layer counts from the end.
        hidden_states, frame_lengths = self._compute_hidden_states(samples, lengths, max(indices))
        return jnp.stack([hidden_states[index] for index in indices], axis=2), frame_lengths

    def encode(self, samples: Array, lengths: Array) -> tuple[list[Array], Array, Array]:
        """Runs the whole model.

        Args:
            samples: `[B, S]` at 16 kHz.
            lengths: `[B]` valid samples.

        Returns:
            Each layer's hidden states `[B, T, width]`, the logits `[B, T, vocabulary_size]`, and `[B]` valid frames.
        """
        hidden_states, frame_lengths = self._compute_hidden_states(samples, lengths, self.config.layers)
        return hidden_states, self.compute_logits(hidden_states[-1]), frame_lengths

    @nn.compact
    def embed_samples(self, samples: Array, lengths: Array) -> tuple[Array, Array]:
        """Returns the first block's input `[B, T, width]` and its `[B]` valid frames, for the arguments of `encode`."""
        chex.assert_rank([samples, lengths], [2, 1])
        config = self.config
        mean, variance = ops.masked_moments(samples[..., None], lengths)
        x = (samples[..., None] - mean) * lax.rsqrt(variance + 1e-7)
        for i, (kernel_size, stride) in enumerate(zip(config.conv_sizes, config.conv_strides, strict=True)):
            name = f"conv_{i}"
            lengths = jnp.maximum((lengths - kernel_size) // stride + 1, 0)
            if i == 0:
                windows = ops.extract_windows(x, kernel_size=kernel_size, stride=stride)
                x = InstanceNormConv(config.conv_channels, name=name)(windows, lengths)
            else:
                x = DenseConv(
                    config.conv_channels, kernel_size, stride=stride, dtype=self.dtype, use_bias=False, name=name
                )(x)
            x = _gelu(x)
        x = Dense(config.width, self.dtype, name="project")(_apply_layer_norm("conv_norm", x))
        x = ops.mask_padding(x, lengths)
        x += _gelu(PositionConv(config.position_size, config.position_groups, self.dtype, name="position")(x))
        return _apply_layer_norm("input_norm", x), lengths

    @nn.compact
    def compute_logits(self, x: Array) -> Array:
        """Maps the last block's output, `x` of shape `[B, T, width]`, to `[B, T, vocabulary_size]`."""
        return Dense(self.config.vocabulary_size, self.dtype, name="head")(x)

    @nn.compact
    def _compute_hidden_states(self, samples: Array, lengths: Array, block_count: int) -> tuple[list[Array], Array]:
        x, frame_lengths = self.embed_samples(samples, lengths)
        block = TransformerBlock(self.config, self.dtype, parent=None)
        return [x, *apply_blocks(self, block, block_count, x, frame_lengths)], frame_lengths
