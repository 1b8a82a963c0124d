"""HiFi-GAN's generator (Kong et al. 2020) as published, whose only input is a mel spectrogram."""

import dataclasses
import math
from typing import Annotated, Literal

import chex
import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from vpjax import ops
from vpjax.config.field_types import Bounds, NonNegativeFloat, PositiveInt
from vpjax.models.layers import Standardize
from vpjax.models.validation import check_equal_lengths, check_odd

_Sizes = Annotated[tuple[PositiveInt, ...], Bounds(min_length=1)]


@dataclasses.dataclass(frozen=True)
class HifiganConfig:
    """The generator's architecture.

    Attributes:
        width: The number of channels before the first upsampling stage. Each stage halves it.
        upsampling: Each stage's upsampling factor.
        upsampling_sizes: The kernel size of each stage's transposed convolution.
        block_sizes: The kernel size of each of a stage's parallel residual blocks.
        block_dilations: The dilations within each of those blocks.
        block: The paper's block type. Type 1 has an undilated convolution after each dilated one, and type 2 has none.
        slope: The leaky ReLU's negative slope.
    """

    width: PositiveInt
    upsampling: _Sizes
    upsampling_sizes: _Sizes
    block_sizes: _Sizes
    block_dilations: tuple[_Sizes, ...]
    block: Literal[1, 2] = 1
    slope: NonNegativeFloat = 0.1

    def __post_init__(self) -> None:
        check_equal_lengths(upsampling=self.upsampling, upsampling_sizes=self.upsampling_sizes)
        check_equal_lengths(block_sizes=self.block_sizes, block_dilations=self.block_dilations)
        for i, (kernel_size, factor) in enumerate(zip(self.upsampling_sizes, self.upsampling, strict=True)):
            if kernel_size < factor:
                raise ValueError(f"upsampling_sizes[{i}] must be at least upsampling[{i}]={factor}, got {kernel_size}")
        check_odd("block_sizes", self.block_sizes)
        min_width = 2 ** len(self.upsampling)
        if self.width < min_width:
            raise ValueError(f"width must be at least {min_width}, since each stage halves it, got {self.width}")

    @property
    def hop_size(self) -> int:
        """The number of output samples per mel frame."""
        return math.prod(self.upsampling)


def make_weight_norm_kernel(module: nn.Module, shape: tuple[int, int, int], initial_norm: float = 1.0) -> Array:
    """Declares a weight-normalized kernel, whose filters' directions and norms are separate parameters.

    Args:
        module: The module that gets the parameters `direction` and `scale`.
        shape: `(K, C_in, C_out)`.
        initial_norm: Each filter's norm before training.

    Returns:
        The kernel, of that shape.
    """
    direction = module.param("direction", nn.initializers.lecun_normal(), shape)
    scale = module.param("scale", nn.initializers.constant(initial_norm), shape[-1])
    return direction * scale / jnp.sqrt(jnp.square(direction).sum((0, 1)) + 1e-24)


class WeightNormConv(nn.Module):
    """A weight-normalized convolution that keeps the length or, with `upsampling`, a transposed one."""

    features: int
    kernel_size: int
    dtype: DTypeLike
    dilation: int = 1
    upsampling: int | None = None

    @nn.compact
    def __call__(self, x: Array, lengths: Array) -> Array:
        """Maps `x`, `[B, T, C]` with `lengths` (`[B]`) valid frames, to `[B, T * (upsampling or 1), features]`."""
        x = ops.mask_padding(x, lengths)
        kernel = make_weight_norm_kernel(self, (self.kernel_size, x.shape[-1], self.features), initial_norm=0.5)
        if self.upsampling:
            y = ops.conv_transpose1d(x, kernel, stride=self.upsampling, dtype=self.dtype)
        else:
            padding = self.dilation * (self.kernel_size // 2)
            y = ops.conv1d(x, kernel, dilation=self.dilation, padding=padding, dtype=self.dtype)
        return y + self.param("bias", nn.initializers.zeros, self.features)


class Hifigan(nn.Module):
    """The HiFi-GAN vocoder."""

    config: HifiganConfig
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, mel: Array, f0_hz: Array, lengths: Array) -> Array:
        """Synthesizes a waveform.

        Args:
            mel: `[B, T, bands]` log-mel frames.
            f0_hz: Unused. It makes the signature match the source-filter vocoder's.
            lengths: `[B]` valid frames.

        Returns:
            `[B, T * hop_size]` samples from -1 to 1.
        """
        chex.assert_rank([mel, lengths], [3, 1])
        config = self.config
        x = Standardize(name="mel")(mel)
        x = WeightNormConv(config.width, 7, self.dtype, name="enter")(x, lengths)
        for stage, (factor, kernel_size) in enumerate(zip(config.upsampling, config.upsampling_sizes, strict=True)):
            upsample = WeightNormConv(x.shape[-1] // 2, kernel_size, self.dtype, upsampling=factor, name=f"up_{stage}")
            x = upsample(nn.leaky_relu(x, config.slope), lengths)
            lengths = lengths * factor
            block_outputs = [self._apply_block(x, lengths, stage, index) for index in range(len(config.block_sizes))]
            x = sum(block_outputs, jnp.zeros(())) / len(block_outputs)
        x = WeightNormConv(1, 7, jnp.float32, name="leave")(nn.leaky_relu(x, 0.01), lengths)
        return ops.mask_padding(jnp.tanh(x), lengths)[..., 0]

    def _apply_block(self, x: Array, lengths: Array, stage: int, index: int) -> Array:
        config = self.config
        channels = x.shape[-1]
        kernel_size = config.block_sizes[index]
        name = f"block_{stage}_{index}"
        for i, dilation in enumerate(config.block_dilations[index]):
            y = nn.leaky_relu(x, config.slope)
            y = WeightNormConv(channels, kernel_size, self.dtype, dilation, name=f"{name}_dilated_{i}")(y, lengths)
            if config.block == 1:
                y = nn.leaky_relu(y, config.slope)
                y = WeightNormConv(channels, kernel_size, self.dtype, name=f"{name}_plain_{i}")(y, lengths)
            x += y
        return x
