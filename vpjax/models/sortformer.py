"""Sortformer (Park et al. 2025), as in Nemotron 3 Diarization: a transformer that detects each speaker's activity."""

import dataclasses

import chex
import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from vpjax import ops
from vpjax.config.field_types import PositiveInt
from vpjax.models.layers import DERIVED_COLLECTION, Conv, Dense
from vpjax.models.validation import check_multiple


@dataclasses.dataclass(frozen=True)
class SortformerConfig:
    """A Sortformer's architecture. The defaults are Nemotron 3 Diarization's.

    Attributes:
        layers: The number of blocks.
        width: The number of channels between blocks.
        heads: The number of attention heads.
        feed_forward_width: The number of hidden channels in the feed-forward layers.
        rotary_base: The base of the rotary position encoding's frequencies.
        stacked_frames: The number of mel frames in each of the transformer's frames.
        head_width: The number of channels in the output head.
        max_speakers: The number of outputs per frame.
    """

    layers: PositiveInt = 31
    width: PositiveInt = 512
    heads: PositiveInt = 8
    feed_forward_width: PositiveInt = 2048
    rotary_base: float = 10000.0
    stacked_frames: PositiveInt = 8
    head_width: PositiveInt = 192
    max_speakers: PositiveInt = 8

    def __post_init__(self) -> None:
        check_multiple("width", self.width, "twice heads", 2 * self.heads)


def _make_layer_norm(name: str | None = None) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=1e-5, use_fast_variance=False, name=name)


def _rotate_by_position(x: Array, base: float) -> Array:
    """Applies the rotary position encoding to `x`, `[B, T, H, D]`. Channel `i` is paired with `i + D / 2`."""
    _, frame_count, _, head_size = x.shape
    angles = np.arange(frame_count)[:, None, None] * base ** (-np.arange(0, head_size, 2) / head_size)
    cosines = np.cos(angles).astype(np.float32)
    sines = np.sin(angles).astype(np.float32)
    real, imaginary = jnp.split(x, 2, axis=-1)
    return jnp.concatenate([real * cosines - imaginary * sines, imaginary * cosines + real * sines], axis=-1)


class SortformerBlock(nn.Module):
    """A pre-norm transformer block with rotary positions."""

    config: SortformerConfig
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array, lengths: Array) -> tuple[Array, None]:
        """Transforms `x`, `[B, T, width]` with `lengths` (`[B]`) valid frames. The result is a carry for `nn.scan`."""
        config = self.config
        normalized = _make_layer_norm("attention_norm")(x)
        projections = Dense(3 * config.width, self.dtype, use_bias=False, name="attention_in")(normalized)
        query, key, value = jnp.split(projections.reshape(*x.shape[:2], 3 * config.heads, -1), 3, axis=2)
        query = _rotate_by_position(query, config.rotary_base) * query.shape[-1] ** -0.5
        key = _rotate_by_position(key, config.rotary_base)
        context = ops.long_sequence_attention(query, key, value, lengths, dtype=self.dtype)
        x += Dense(config.width, self.dtype, name="attention_out")(context)

        normalized = _make_layer_norm("feed_forward_norm")(x)
        hidden = Dense(config.feed_forward_width, self.dtype, name="feed_forward_in")(normalized)
        hidden *= 0.5 * (1 + lax.erf(hidden * 0.5**0.5))  # `nn.gelu` uses erfc, which is slower on a CPU.
        x += Dense(config.width, self.dtype, name="feed_forward_out")(hidden)
        return x, None


class Sortformer(nn.Module):
    """Detects the activity of up to `max_speakers` speakers, which it orders by their first appearance.

    It sees one window of about a minute at most. For longer audio, a speaker cache precedes each window's embeddings,
    and the parameter `silence_embedding` fills that cache's unused frames.
    """

    config: SortformerConfig
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        """Creates the layers. The blocks' variables are stacked, so that one block is compiled for all."""
        config = self.config
        self.embedding = Dense(config.width, use_bias=False)
        self.silence_embedding = self.param("silence_embedding", nn.initializers.zeros, (config.width,))
        self.input_norm = _make_layer_norm()
        self.blocks = nn.scan(
            SortformerBlock,
            variable_axes={"params": 0, DERIVED_COLLECTION: 0, "intermediates": 0},
            split_rngs={"params": True},
            in_axes=nn.broadcast,
            length=config.layers,
        )(config, self.dtype)
        self.output_norm = _make_layer_norm()
        self.projection = Dense(config.head_width, self.dtype)
        self.upsampling = Conv(config.stacked_frames * config.head_width, 3, dtype=self.dtype)
        self.head_hidden = Dense(config.head_width, self.dtype)
        self.head_out = Dense(config.max_speakers, self.dtype)

    def __call__(self, features: Array, lengths: Array) -> Array:
        """Computes the logits of each speaker's activity in one window.

        Args:
            features: `[B, T, bands]` log-mel features, which are not standardized.
            lengths: `[B]` valid frames.

        Returns:
            `[B, T, max_speakers]`.
        """
        return self.classify_embeddings(*self.embed_features(features, lengths))[:, : features.shape[1]]

    def embed_features(self, features: Array, lengths: Array) -> tuple[Array, Array]:
        """Projects each group of `stacked_frames` frames of `features`, independently of the others.

        Args:
            features: `[B, T, bands]`.
            lengths: `[B]` valid frames.

        Returns:
            `[B, T', width]` and its `[B]` valid frames. `T'` is `T / stacked_frames`, rounded up.
        """
        chex.assert_rank([features, lengths], [3, 1])
        batch_size, frame_count, band_count = features.shape
        group_size = self.config.stacked_frames
        features = jnp.pad(ops.mask_padding(features, lengths), ((0, 0), (0, -frame_count % group_size), (0, 0)))
        return self.embedding(features.reshape(batch_size, -1, group_size * band_count)), -(-lengths // group_size)

    def classify_embeddings(self, embeddings: Array, lengths: Array) -> Array:
        """Maps `embeddings`, `[B, T', width]` with `lengths` valid frames, to `[B, T' * stacked_frames, speakers]`."""
        x, _ = self.blocks(self.input_norm(embeddings), lengths)
        x = self.projection(self.output_norm(x))
        x = self.upsampling(ops.mask_padding(x, lengths)).reshape(len(x), -1, self.config.head_width)
        return self.head_out(nn.relu(self.head_hidden(nn.relu(x))))
