"""Speaker encoders: the x-vector network (Snyder et al. 2018) and ECAPA-TDNN (Desplanques et al. 2020).

With the default settings, their layers match SpeechBrain's.
"""

import dataclasses
from collections.abc import Callable
from typing import Literal

import chex
import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from vpjax import ops
from vpjax.config.field_types import PositiveInt
from vpjax.models.layers import BatchNorm, Dense, DenseConv
from vpjax.models.validation import check_equal_lengths, check_multiple, check_odd

_MIN_LAYER_COUNTS = {"xvector": 1, "ecapa": 3, "mean": 0}


@dataclasses.dataclass(frozen=True)
class TdnnConfig:
    """A speaker encoder's architecture.

    Attributes:
        architecture: `xvector`, `ecapa`, or `mean`, which only projects the mean of its input.
        channels: Each layer's number of output channels.
        sizes: Each layer's kernel size.
        dilations: Each layer's dilation.
        embedding_size: The size of the speaker embedding.
        attention_channels: The number of hidden channels in ECAPA's attentive pooling.
        excitation_channels: The number of hidden channels in ECAPA's squeeze-and-excitation layers.
        res2net_scale: The number of channel groups in ECAPA's Res2Net blocks.
        stride: The first layer's stride. A stride of 2 halves the cost.
        reflect: Whether to pad by reflection at each sequence's ends. Zero padding is faster.
        input_norm: Whether to batch-normalize the input features.
    """

    architecture: Literal["xvector", "ecapa", "mean"]
    channels: tuple[PositiveInt, ...]
    sizes: tuple[PositiveInt, ...]
    dilations: tuple[PositiveInt, ...]
    embedding_size: PositiveInt
    attention_channels: PositiveInt = 128
    excitation_channels: PositiveInt = 128
    res2net_scale: PositiveInt = 8
    stride: PositiveInt = 1
    reflect: bool = True
    input_norm: bool = False

    def __post_init__(self) -> None:
        check_equal_lengths(channels=self.channels, sizes=self.sizes, dilations=self.dilations)
        if self.architecture == "mean" and self.channels:
            raise ValueError(f"channels must be empty for architecture=mean, got {self.channels}")
        min_layer_count = _MIN_LAYER_COUNTS[self.architecture]
        if len(self.channels) < min_layer_count:
            raise ValueError(
                f"channels must have a length of at least {min_layer_count} for architecture={self.architecture}, "
                f"got {self.channels}"
            )
        check_odd("sizes", self.sizes)
        if self.architecture == "ecapa":
            for i in range(1, len(self.channels) - 1):
                check_multiple(f"channels[{i}]", self.channels[i], "res2net_scale", self.res2net_scale)


class TdnnLayer(nn.Module):
    """A convolution, an activation and a batch normalization. It pads by reflection if `reflect`, or with zeros."""

    features: int
    train: bool
    dtype: DTypeLike
    kernel_size: int = 1
    dilation: int = 1
    stride: int = 1
    reflect: bool = False
    activation: Callable[[Array], Array] = nn.relu

    @nn.compact
    def __call__(self, x: Array, lengths: Array, offset: Array | float = 0.0) -> Array:
        """Applies the layer.

        Args:
            x: `[B, T, C]`.
            lengths: `[B]` valid frames.
            offset: `[B, 1, features]`, added before the activation.

        Returns:
            `[B, ceil(T / stride), features]`.
        """
        padding = self.dilation * (self.kernel_size // 2)
        if padding and self.reflect:
            last_indices = jnp.maximum(lengths[:, None] - 1, 0)
            padded_indices = jnp.arange(-padding, x.shape[1] + padding)
            reflected_indices = last_indices - jnp.abs(last_indices - jnp.abs(padded_indices))
            x = jnp.take_along_axis(x, jnp.maximum(reflected_indices, 0)[..., None], axis=1)
        elif padding:
            x = ops.pad_same(x, lengths, self.kernel_size, self.dilation)
        x = DenseConv(self.features, self.kernel_size, self.dilation, self.stride, self.dtype, name="conv")(x)
        x = self.activation(x + offset)
        return BatchNorm(self.train, name="norm")(x, -(-lengths // self.stride))


class SeRes2Block(nn.Module):
    """ECAPA's Res2Net block with squeeze-and-excitation. `index` selects its entries in the config's lists."""

    config: TdnnConfig
    index: int
    train: bool
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array, lengths: Array) -> Array:
        """Maps `x`, `[B, T, C]` with `lengths` (`[B]`) valid frames, to `[B, T, channels[index]]`."""
        config = self.config
        channels = config.channels[self.index]
        shortcut = x if x.shape[-1] == channels else Dense(channels, self.dtype, name="shortcut")(x)
        x = TdnnLayer(channels, self.train, self.dtype, name="enter")(x, lengths)
        groups = jnp.split(x, config.res2net_scale, axis=-1)
        for i in range(1, len(groups)):
            layer = TdnnLayer(
                groups[i].shape[-1],
                self.train,
                self.dtype,
                kernel_size=config.sizes[self.index],
                dilation=config.dilations[self.index],
                reflect=config.reflect,
                name=f"scale_{i}",
            )
            groups[i] = layer(groups[i] + groups[i - 1] if i > 1 else groups[i], lengths)
        x = TdnnLayer(channels, self.train, self.dtype, name="leave")(jnp.concatenate(groups, axis=-1), lengths)
        mean, _ = ops.masked_moments(x, lengths)
        squeezed = nn.relu(Dense(config.excitation_channels, name="squeeze")(mean))
        return shortcut + x * nn.sigmoid(Dense(channels, name="excite")(squeezed))


def _concatenate_statistics(mean: Array, variance: Array) -> Array:
    """Concatenates the mean and the standard deviation, from two `[B, 1, C]` to `[B, 1, 2 * C]`."""
    return jnp.dstack([mean, jnp.sqrt(jnp.maximum(variance, 1e-12))])


class AttentivePooling(nn.Module):
    """ECAPA's channel- and context-dependent statistics pooling."""

    hidden_channels: int
    train: bool
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array, lengths: Array) -> Array:
        """Pools `x`, `[B, T, C]` with `lengths` valid frames, to a weighted mean and deviation, `[B, 1, 2 * C]`."""
        statistics = _concatenate_statistics(*ops.masked_moments(x, lengths))
        # The utterance's statistics are the same in every frame, so they are projected only once.
        context = Dense(self.hidden_channels, use_bias=False, name="context")(statistics)
        hidden = jnp.tanh(TdnnLayer(self.hidden_channels, self.train, self.dtype, name="hidden")(x, lengths, context))
        logits = Dense(x.shape[-1], self.dtype, name="scores")(hidden)
        return _concatenate_statistics(*ops.softmax_moments(x, logits, lengths))


class Tdnn(nn.Module):
    """A speaker encoder, whose architecture `config` selects."""

    config: TdnnConfig
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, features: Array, lengths: Array, train: bool = False) -> Array:
        """Computes speaker embeddings.

        Args:
            features: `[B, T, C]`.
            lengths: `[B]` valid frames. An empty sequence does not affect the batch statistics.
            train: Whether to train, which needs `mutable=["batch_stats"]`.

        Returns:
            `[B, embedding_size]`.
        """
        chex.assert_rank([features, lengths], [3, 1])
        config = self.config
        x = features.astype(jnp.float32)
        if config.input_norm:
            x = BatchNorm(train, affine=False, name="input_norm")(x, lengths)
        if config.architecture == "mean":
            mean, _ = ops.masked_moments(x, lengths)
            # The projection starts as a rotation, which loses no information.
            projection = nn.Dense(config.embedding_size, kernel_init=nn.initializers.orthogonal(), name="embedding")
            return projection(mean[:, 0])

        x = self._apply_layer(0, x, lengths, train)
        lengths = -(-lengths // config.stride)
        layer_count = len(config.channels)
        if config.architecture == "ecapa":
            block_outputs = []
            for i in range(1, layer_count - 1):
                x = SeRes2Block(config, i, train, self.dtype, name=f"block_{i}")(x, lengths)
                block_outputs.append(x)
            x = self._apply_layer(layer_count - 1, jnp.concatenate(block_outputs, axis=-1), lengths, train)
            pooled = AttentivePooling(config.attention_channels, train, self.dtype, name="pooling")(x, lengths)
            pooled = BatchNorm(train, name="pooling_norm")(pooled, jnp.minimum(lengths, 1))
        else:
            for i in range(1, layer_count):
                x = self._apply_layer(i, x, lengths, train)
            pooled = _concatenate_statistics(*ops.masked_moments(x, lengths, ddof=1))
        return Dense(config.embedding_size, name="embedding")(pooled[:, 0])

    def _apply_layer(self, index: int, x: Array, lengths: Array, train: bool) -> Array:
        config = self.config
        layer = TdnnLayer(
            config.channels[index],
            train,
            self.dtype,
            kernel_size=config.sizes[index],
            dilation=config.dilations[index],
            stride=config.stride if index == 0 else 1,
            reflect=config.reflect,
            activation=nn.relu if config.architecture == "ecapa" else nn.leaky_relu,
            name=f"layer_{index}",
        )
        return layer(x, lengths)
