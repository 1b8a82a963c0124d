"""StyleTTS 2's style-conditioned normalization and residual block. Their statistics exclude padding."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from vpjax import ops
from vpjax.models.layers import Conv, Dense, DepthwiseConv


class StyleNorm(nn.Module):
    """Normalizes over time (AdaIN) or over channels, then applies a gain and a shift that the style sets."""

    over_time: bool = True

    @nn.compact
    def __call__(self, x: Array, style: Array, lengths: Array) -> Array:
        """Normalizes `x`, `[B, T, C]` with `lengths` (`[B]`) valid frames, conditioned on `style` (`[B, D]`)."""
        modulation = Dense(2 * x.shape[-1], name="style")(style)
        gain, shift = jnp.split(modulation[:, None], 2, axis=-1)
        if self.over_time:
            mean, variance = ops.masked_moments(x, lengths)
        else:
            mean = x.mean(-1)[..., None]
            variance = x.var(-1)[..., None]
        return (x - mean) * ((1 + gain) * lax.rsqrt(variance + 1e-5)) + shift


class StyleBlock(nn.Module):
    """A residual block of two AdaIN layers and two convolutions. With `upsample`, it doubles the frame rate."""

    features: int
    upsample: bool = False
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Array, style: Array, lengths: Array) -> Array:
        """Maps `x`, `[B, T, C]` with `lengths` valid frames, to `[B, T or 2 * T, features]`. `style` is `[B, D]`."""
        batch_size, _, channels = x.shape
        y = StyleNorm(name="norm1")(x, style, lengths)
        y = ops.mask_padding(nn.leaky_relu(y, 0.2), lengths)
        shortcut = x
        if channels != self.features:
            shortcut = Dense(self.features, self.dtype, use_bias=False, name="shortcut")(x)
        if self.upsample:
            shortcut = jnp.repeat(shortcut, 2, axis=1)
            lengths = 2 * lengths
            # A transposed depthwise convolution: insert a zero after each frame, then filter.
            y = jnp.stack([y, jnp.zeros_like(y)], axis=2).reshape(batch_size, -1, channels)
            y = ops.mask_padding(DepthwiseConv(3, name="interpolate")(y), lengths)
        y = Conv(self.features, 3, dtype=self.dtype, name="conv1")(y)
        y = StyleNorm(name="norm2")(y, style, lengths)
        y = ops.mask_padding(nn.leaky_relu(y, 0.2), lengths)
        y = Conv(self.features, 3, dtype=self.dtype, name="conv2")(y)
        return (shortcut + y) * 0.5**0.5
