"""The residual generator and critic that Meyer et al. (2022) use for speaker embeddings.

Both are image networks: an embedding is projected from or to a small image.
"""

import dataclasses

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from vpjax import ops
from vpjax.config.field_types import PositiveInt
from vpjax.models.layers import DENSE_KERNEL_INIT, BatchNorm, Dense

_IMAGE_SIZE = 8
_IMAGE_CHANNELS = 3
_NEGATIVE_SLOPE = 0.2


@dataclasses.dataclass(frozen=True)
class WganConfig:
    """The WGAN's architecture.

    Attributes:
        noise_size: The size of the generator's input.
        channels: The number of channels at the full image size. There are twice as many at half that size.
    """

    noise_size: PositiveInt = 16
    channels: PositiveInt = 8


class Conv3x3(nn.Module):
    """A zero-padded 3 x 3 convolution whose kernel is `[features, 9 * C]`."""

    features: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        """Maps `x` from `[B, H, W, C]` to `[B, H, W, features]`."""
        kernel = self.param("kernel", DENSE_KERNEL_INIT, (self.features, 9 * x.shape[-1]))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return ops.dense_conv2d(x, kernel, kernel_size=3) + bias


def _apply_batch_norm(x: Array, train: bool, name: str) -> Array:
    flat = x.reshape(len(x), -1, x.shape[-1])
    lengths = jnp.full(len(x), flat.shape[1])
    return BatchNorm(train, name=name)(flat, lengths).reshape(x.shape)


class ResidualBlock(nn.Module):
    """Two convolutions and a shortcut. If `use_batch_norm`, `train` sets the mode of its batch normalizations."""

    features: int
    use_batch_norm: bool = False
    train: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        """Maps `x` from `[B, H, W, C]` to `[B, H, W, features]`."""

        def normalize(x: Array, name: str) -> Array:
            return _apply_batch_norm(x, self.train, name) if self.use_batch_norm else x

        hidden = Conv3x3(min(x.shape[-1], self.features), name="first")(x)
        hidden = nn.leaky_relu(normalize(hidden, "first_norm"), _NEGATIVE_SLOPE)
        residual = normalize(Conv3x3(self.features, name="second")(hidden), "second_norm")
        if x.shape[-1] != self.features:
            x = normalize(Dense(self.features, use_bias=False, name="shortcut")(x), "shortcut_norm")
        return nn.leaky_relu(x + 0.1 * residual, _NEGATIVE_SLOPE)


class WganGenerator(nn.Module):
    """Generates speaker embeddings from noise."""

    config: WganConfig
    embedding_size: int

    @nn.compact
    def __call__(self, noise: Array, train: bool = False) -> Array:
        """Maps standard normal `noise`, `[B, noise_size]`, to `[B, embedding_size]`. `train` updates `batch_stats`."""
        channels = self.config.channels
        half_size = _IMAGE_SIZE // 2
        x = Dense(half_size * half_size * 2 * channels, name="enter")(noise)
        x = nn.leaky_relu(_apply_batch_norm(x, train, "enter_norm"), _NEGATIVE_SLOPE)
        x = x.reshape(-1, half_size, half_size, 2 * channels)
        x = ResidualBlock(2 * channels, use_batch_norm=True, train=train, name="block_0")(x)
        x = x.repeat(2, axis=1).repeat(2, axis=2)
        x = ResidualBlock(channels, use_batch_norm=True, train=train, name="block_1")(x)
        x = ResidualBlock(channels, use_batch_norm=True, train=train, name="block_2")(x)
        image = Conv3x3(_IMAGE_CHANNELS, name="image")(x)
        return Dense(self.embedding_size, name="leave")(image.reshape(len(image), -1))


class WganCritic(nn.Module):
    """Scores speaker embeddings."""

    config: WganConfig

    @nn.compact
    def __call__(self, embeddings: Array) -> Array:
        """Maps `embeddings` from `[B, D]` to scores `[B]`."""
        channels = self.config.channels
        image = Dense(_IMAGE_SIZE * _IMAGE_SIZE * _IMAGE_CHANNELS, name="enter")(embeddings)
        image = image.reshape(-1, _IMAGE_SIZE, _IMAGE_SIZE, _IMAGE_CHANNELS)
        x = nn.leaky_relu(Conv3x3(channels, name="image")(image), _NEGATIVE_SLOPE)
        x = ResidualBlock(channels, name="block_0")(x)
        x = ResidualBlock(2 * channels, name="block_1")(x)
        x = nn.avg_pool(x, window_shape=(3, 3), strides=(2, 2), padding=((1, 1), (1, 1)))
        x = ResidualBlock(2 * channels, name="block_2")(x)
        return Dense(1, name="leave")(x.reshape(len(x), -1))[:, 0]
