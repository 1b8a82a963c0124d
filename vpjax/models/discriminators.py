"""HiFi-GAN's multi-period and multi-scale discriminators (Kong et al. 2020)."""

import dataclasses
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from vpjax import ops
from vpjax.config.field_types import NonNegativeInt, PositiveInt
from vpjax.models.hifigan import make_weight_norm_kernel
from vpjax.models.validation import check_equal_lengths

_POWER_ITERATIONS = 8


@dataclasses.dataclass(frozen=True)
class DiscriminatorConfig:
    """The discriminators' architecture. The defaults are the paper's.

    Attributes:
        periods: The period of each period discriminator, in samples.
        period_channels: The output channels of each of its layers.
        scales: The number of scale discriminators. Each runs at half the sample rate of the one before.
        scale_channels: The output channels of each layer of a scale discriminator.
        scale_sizes: Each such layer's kernel size.
        scale_strides: Each such layer's stride.
        scale_groups: Each such layer's number of groups.
    """

    periods: tuple[PositiveInt, ...] = (2, 3, 5, 7, 11)
    period_channels: tuple[PositiveInt, ...] = (32, 128, 512, 1024, 1024)
    scales: NonNegativeInt = 3
    scale_channels: tuple[PositiveInt, ...] = (128, 128, 256, 512, 1024, 1024, 1024)
    scale_sizes: tuple[PositiveInt, ...] = (15, 41, 41, 41, 41, 41, 5)
    scale_strides: tuple[PositiveInt, ...] = (1, 2, 2, 4, 4, 1, 1)
    scale_groups: tuple[PositiveInt, ...] = (1, 4, 16, 16, 16, 16, 1)

    def __post_init__(self) -> None:
        check_equal_lengths(
            scale_channels=self.scale_channels,
            scale_sizes=self.scale_sizes,
            scale_strides=self.scale_strides,
            scale_groups=self.scale_groups,
        )
        in_channels = 1
        for i, (out_channels, groups) in enumerate(zip(self.scale_channels, self.scale_groups, strict=True)):
            if in_channels % groups or out_channels % groups:
                raise ValueError(
                    f"scale_groups[{i}] must divide its layer's {in_channels} input and {out_channels} output "
                    f"channels, got {groups}"
                )
            in_channels = out_channels
        if not self.periods and not self.scales:
            raise ValueError(f"scales must be at least 1 when periods is empty, got {self.scales}")


class _LayerShape(NamedTuple):
    features: int
    kernel_size: int
    stride: int
    groups: int


class DiscriminatorConv(nn.Module):
    """A zero-padded convolution with weight normalization or, if `spectral_norm`, spectral normalization."""

    features: int
    kernel_size: int
    stride: int
    groups: int
    spectral_norm: bool
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array) -> Array:
        """Maps `x` from `[B, T, C]` to `[B, ceil(T / stride), features]`."""
        kernel_shape = (self.kernel_size, x.shape[-1] // self.groups, self.features)
        padding = self.kernel_size // 2
        if self.spectral_norm:
            kernel = self.param("direction", nn.initializers.lecun_normal(), kernel_shape)
            kernel /= _estimate_spectral_norm(kernel.reshape(-1, self.features))
        else:
            kernel = make_weight_norm_kernel(self, kernel_shape)
        if self.groups == 1:
            padded = jnp.pad(x.astype(self.dtype), ((0, 0), (padding, padding), (0, 0)))
            y = ops.dense_conv1d(padded, kernel.reshape(-1, self.features).T, stride=self.stride, dtype=self.dtype)
        else:
            y = ops.conv1d(x, kernel, stride=self.stride, padding=padding, dtype=self.dtype)
        return y + self.param("bias", nn.initializers.zeros, self.features)


def _estimate_spectral_norm(matrix: Array) -> Array:
    """Runs power iteration from the row with the largest norm, which needs no state between training steps."""
    constant = lax.stop_gradient(matrix)
    vector = constant[jnp.square(constant).sum(1).argmax()]
    for _ in range(_POWER_ITERATIONS):
        vector = (constant @ vector) @ constant
        vector /= jnp.linalg.norm(vector)
    return jnp.linalg.norm(matrix @ vector)


class Discriminators(nn.Module):
    """All the period discriminators, followed by all the scale discriminators."""

    config: DiscriminatorConfig
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, samples: Array) -> list[list[Array]]:
        """Returns each discriminator's feature maps `[B, N]` for `samples` (`[B, S]`). The last map is its logits."""
        config = self.config
        batch_size = len(samples)

        def discriminate(x: Array, layers: list[_LayerShape], name: str, spectral_norm: bool = False) -> list[Array]:
            feature_maps = []
            for i, layer in enumerate(layers):
                x = DiscriminatorConv(*layer, spectral_norm, self.dtype, name=f"{name}_{i}")(x)
                x = nn.leaky_relu(x, 0.1)
                feature_maps.append(x)
            head = _LayerShape(features=1, kernel_size=3, stride=1, groups=1)
            feature_maps.append(DiscriminatorConv(*head, spectral_norm, self.dtype, name=f"{name}_verdict")(x))
            return [feature_map.reshape(batch_size, -1) for feature_map in feature_maps]

        outputs = []
        last_index = len(config.period_channels) - 1
        period_layers = [
            _LayerShape(features, kernel_size=5, stride=3 if i < last_index else 1, groups=1)
            for i, features in enumerate(config.period_channels)
        ]
        for period in config.periods:
            # The paper's k x 1 kernels on the folded signal equal 1-D kernels on each of its phases.
            padded = jnp.pad(samples, ((0, 0), (0, -samples.shape[1] % period)), "reflect")
            phases = padded.reshape(batch_size, -1, period).swapaxes(1, 2).reshape(batch_size * period, -1, 1)
            outputs.append(discriminate(phases, period_layers, f"period_{period}"))

        scale_layers = list(
            map(_LayerShape, config.scale_channels, config.scale_sizes, config.scale_strides, config.scale_groups)
        )
        x = samples[..., None]
        for scale in range(config.scales):
            outputs.append(discriminate(x, scale_layers, f"scale_{scale}", spectral_norm=scale == 0))
            windows = ops.extract_windows(jnp.pad(x, ((0, 0), (2, 2), (0, 0))), kernel_size=4, stride=2)
            x = windows.mean(-1, keepdims=True)
        return outputs
