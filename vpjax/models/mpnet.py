"""MPNet (Song et al. 2020) with mean pooling, as Sentence Transformers runs it to embed a text."""

import dataclasses

import chex
import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from vpjax import ops
from vpjax.models.layers import Attention, Dense

_FIRST_POSITION = 2  # the position table's earlier rows are reserved for padding
_MAX_BUCKETED_DISTANCE = 128


@dataclasses.dataclass(frozen=True)
class MpnetConfig:
    """MPNet's architecture. The defaults are the Base model's.

    Attributes:
        vocabulary_size: The number of tokens.
        positions: The number of rows in the table of absolute positions.
        layers: The number of Transformer blocks.
        width: The number of channels between them.
        heads: The number of attention heads.
        feed_forward_width: The number of hidden channels in the feed-forward layers.
        distance_buckets: The number of relative positions that have their own attention bias.
        norm_epsilon: The term that layer normalization adds to the variance.
    """

    vocabulary_size: int = 30527
    positions: int = 514
    layers: int = 12
    width: int = 768
    heads: int = 12
    feed_forward_width: int = 3072
    distance_buckets: int = 32
    norm_epsilon: float = 1e-5


def compute_distance_buckets(token_count: int, bucket_count: int) -> np.ndarray:
    """Returns the bucket of each key's position relative to each query's, `[token_count, token_count]`.

    Each direction has half of the `bucket_count` buckets. Half of those are exact distances, and the rest are spaced
    logarithmically.
    """
    offsets = np.arange(token_count) - np.arange(token_count)[:, None]
    distances = np.abs(offsets)
    direction_count = bucket_count // 2
    exact_count = direction_count // 2
    log_fractions = np.log2(np.maximum(distances, 1) / exact_count) / np.log2(_MAX_BUCKETED_DISTANCE / exact_count)
    log_buckets = exact_count + (log_fractions * (direction_count - exact_count)).astype(int)
    buckets = np.where(distances < exact_count, distances, np.minimum(log_buckets, direction_count - 1))
    return buckets + direction_count * (offsets > 0)


def _apply_layer_norm(config: MpnetConfig, name: str, x: Array) -> Array:
    return nn.LayerNorm(epsilon=config.norm_epsilon, use_fast_variance=False, name=name)(x)


class MpnetBlock(nn.Module):
    """A post-norm Transformer block whose attention has a bias."""

    config: MpnetConfig
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array, lengths: Array, bias: Array) -> Array:
        """Transforms `x`, `[B, N, width]` with `lengths` (`[B]`) valid tokens. `bias` is `[1, heads, N, N]`."""
        config = self.config
        x += Attention(config.heads, self.dtype, name="attention")(x, x, lengths, bias)
        x = _apply_layer_norm(config, "attention_norm", x)
        hidden = nn.gelu(Dense(config.feed_forward_width, self.dtype, name="widen")(x), approximate=False)
        return _apply_layer_norm(config, "final_norm", x + Dense(config.width, self.dtype, name="narrow")(hidden))


class Mpnet(nn.Module):
    """A sentence encoder."""

    config: MpnetConfig
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, tokens: Array, lengths: Array) -> Array:
        """Embeds `tokens`, `[B, N]` with `lengths` (`[B]`) valid ones, as vectors of unit length, `[B, width]`."""
        chex.assert_rank([tokens, lengths], [2, 1])
        config = self.config
        token_count = tokens.shape[1]
        x = nn.Embed(config.vocabulary_size, config.width, name="embed")(tokens)
        positions = self.param("positions", nn.initializers.normal(), (config.positions, config.width))
        x = _apply_layer_norm(config, "input_norm", x + positions[_FIRST_POSITION : _FIRST_POSITION + token_count])
        bias_table = self.param("distance_bias", nn.initializers.normal(), (config.distance_buckets, config.heads))
        bias = bias_table.T[None, :, compute_distance_buckets(token_count, config.distance_buckets)]
        for index in range(config.layers):
            x = MpnetBlock(config, self.dtype, name=f"block_{index}")(x, lengths, bias)
        sums = ops.mask_padding(x, lengths).sum(1)
        return sums / jnp.maximum(jnp.linalg.norm(sums, axis=-1, keepdims=True), 1e-12)
