"""Whisper (Radford et al. 2022), for inference. The decoder keeps the keys and values of earlier tokens in a cache.

Keys and values are stored as `[B * heads, T, 1, head_size]`, so that decoding a token transposes none of them.
"""

import dataclasses
from typing import NamedTuple

import chex
import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from vpjax import ops
from vpjax.models.layers import Dense, DenseConv

ENCODER_STRIDE = 2  # feature frames per encoder frame


@dataclasses.dataclass(frozen=True)
class WhisperConfig:
    """Whisper's architecture. The defaults are the Base model's.

    Attributes:
        vocabulary_size: The number of tokens, including the special ones.
        bands: The number of mel bands.
        encoder_frames: The number of 20 ms frames in the encoder's window.
        max_tokens: The length of the longest sequence that the decoder takes.
        encoder_layers: The number of the encoder's Transformer blocks.
        decoder_layers: The number of the decoder's.
        width: The number of channels between the blocks.
        heads: The number of attention heads.
        feed_forward_width: The number of hidden channels in the feed-forward layers.
    """

    vocabulary_size: int = 51865
    bands: int = 80
    encoder_frames: int = 1500
    max_tokens: int = 448
    encoder_layers: int = 6
    decoder_layers: int = 6
    width: int = 512
    heads: int = 8
    feed_forward_width: int = 2048


class KeysAndValues(NamedTuple):
    """Holds what one attention layer attends to, each `[B * heads, T, 1, head_size]`."""

    keys: Array
    values: Array


def _make_layer_norm(name: str | None = None) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=1e-5, use_fast_variance=False, name=name)


def _gelu(x: Array) -> Array:
    return nn.gelu(x, approximate=False)


class WhisperAttention(nn.Module):
    """Multi-head attention whose keys and values are projected in a separate step, so that they can be cached."""

    config: WhisperConfig
    dtype: DTypeLike

    def setup(self) -> None:
        """Creates the projections."""
        self.query = Dense(self.config.width, self.dtype)
        self.key = Dense(self.config.width, self.dtype, use_bias=False)
        self.value = Dense(self.config.width, self.dtype)
        self.out = Dense(self.config.width, self.dtype)

    def project_memory(self, memory: Array) -> KeysAndValues:
        """Returns the keys and values of `memory`, `[B, T, width]`."""
        keys = self._split_heads(self.key(memory))
        values = self._split_heads(self.value(memory))
        return KeysAndValues(keys.astype(self.dtype), values.astype(self.dtype))

    def __call__(self, x: Array, memory: KeysAndValues, bias: ArrayLike | None = None) -> Array:
        """Attends from `x`, `[B, N, width]`, to the `T` frames of `memory`, adding `bias` (`[N, T]`) to the logits."""
        query = self._split_heads(self.query(x))
        query *= query.shape[-1] ** -0.5
        lengths = jnp.full(len(query), memory.keys.shape[1])
        head_bias = None if bias is None else jnp.asarray(bias)[None, None]
        context = ops.dot_product_attention(query, memory.keys, memory.values, lengths, head_bias, dtype=self.dtype)
        heads = context.reshape(len(x), self.config.heads, x.shape[1], -1)
        return self.out(heads.swapaxes(1, 2).reshape(x.shape))

    def _split_heads(self, x: Array) -> Array:
        batch_size, frame_count, _ = x.shape
        heads = x.reshape(batch_size, frame_count, self.config.heads, -1).swapaxes(1, 2)
        return heads.reshape(batch_size * self.config.heads, frame_count, 1, -1)


class FeedForward(nn.Module):
    """A pre-norm feed-forward layer with its residual connection."""

    config: WhisperConfig
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array) -> Array:
        """Transforms `x`, `[B, T, width]`, keeping its shape."""
        hidden = Dense(self.config.feed_forward_width, self.dtype, name="widen")(_make_layer_norm("norm")(x))
        return x + Dense(self.config.width, self.dtype, name="narrow")(_gelu(hidden))


class EncoderBlock(nn.Module):
    """A pre-norm Transformer block."""

    config: WhisperConfig
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array) -> Array:
        """Transforms `x`, `[B, T, width]`, keeping its shape."""
        attention = WhisperAttention(self.config, self.dtype, name="attention")
        normalized = _make_layer_norm("attention_norm")(x)
        x += attention(normalized, attention.project_memory(normalized))
        return FeedForward(self.config, self.dtype, name="feed_forward")(x)


class WhisperEncoder(nn.Module):
    """The audio encoder. It was trained on whole windows, so it attends to the silence that pads a short input."""

    config: WhisperConfig
    dtype: DTypeLike

    @nn.compact
    def __call__(self, features: Array) -> list[Array]:
        """Maps log-mel `features`, `[B, 2 * encoder_frames, bands]`, to the states of every layer.

        Returns:
            The first block's input and each block's output, all `[B, encoder_frames, width]`. The last is normalized,
            and is what the decoder attends to. Under `jax.jit`, the layers after the last used one are not computed.
        """
        config = self.config
        chex.assert_shape(features, (None, ENCODER_STRIDE * config.encoder_frames, config.bands))
        x = features
        for index, stride in enumerate((1, ENCODER_STRIDE)):
            convolution = DenseConv(config.width, 3, stride=stride, dtype=self.dtype, name=f"conv_{index}")
            x = _gelu(convolution(jnp.pad(x, ((0, 0), (1, 1), (0, 0)))))
        states = [x + self.param("positions", nn.initializers.normal(), (config.encoder_frames, config.width))]
        for index in range(config.encoder_layers):
            states.append(EncoderBlock(config, self.dtype, name=f"block_{index}")(states[-1]))
        return [*states[:-1], _make_layer_norm("final_norm")(states[-1])]


class DecoderBlock(nn.Module):
    """A pre-norm Transformer block with causal self-attention, and attention to the encoder's output."""

    config: WhisperConfig
    dtype: DTypeLike

    def setup(self) -> None:
        """Creates the layers."""
        self.attention_norm = _make_layer_norm()
        self.attention = WhisperAttention(self.config, self.dtype)
        self.cross_attention_norm = _make_layer_norm()
        self.cross_attention = WhisperAttention(self.config, self.dtype)
        self.feed_forward = FeedForward(self.config, self.dtype)

    def __call__(
        self, x: Array, position: ArrayLike, cache: KeysAndValues, memory: KeysAndValues
    ) -> tuple[Array, KeysAndValues]:
        """Transforms `x`, `[B, N, width]`, which follows the `position` tokens in `cache`, and attends to `memory`.

        Returns:
            The output, `[B, N, width]`, and the cache with the keys and values of `x` added.
        """
        normalized = self.attention_norm(x)
        keys, values = self.attention.project_memory(normalized)
        cache = KeysAndValues(
            lax.dynamic_update_slice_in_dim(cache.keys, keys, position, axis=1),
            lax.dynamic_update_slice_in_dim(cache.values, values, position, axis=1),
        )
        is_visible = jnp.arange(cache.keys.shape[1]) <= position + jnp.arange(x.shape[1])[:, None]
        x += self.attention(normalized, cache, jnp.where(is_visible, 0.0, ops.LOG_ZERO))
        x += self.cross_attention(self.cross_attention_norm(x), memory)
        return self.feed_forward(x), cache


class WhisperDecoder(nn.Module):
    """The text decoder, whose output layer shares the token embeddings."""

    config: WhisperConfig
    dtype: DTypeLike

    def setup(self) -> None:
        """Creates the layers."""
        config = self.config
        self.embedding = self.param("embedding", nn.initializers.normal(), (config.vocabulary_size, config.width))
        self.positions = self.param("positions", nn.initializers.normal(), (config.max_tokens, config.width))
        self.block = [DecoderBlock(config, self.dtype) for _ in range(config.decoder_layers)]
        self.final_norm = _make_layer_norm()

    def project_memory(self, encoded: Array) -> list[KeysAndValues]:
        """Returns each block's keys and values of the encoder's output `encoded`, `[B, T, width]`."""
        return [block.cross_attention.project_memory(encoded) for block in self.block]

    def create_cache(self, batch_size: int, token_count: int) -> list[KeysAndValues]:
        """Returns each block's empty cache, for `batch_size` sequences of up to `token_count` tokens."""
        config = self.config
        zeros = jnp.zeros((batch_size * config.heads, token_count, 1, config.width // config.heads), self.dtype)
        return [KeysAndValues(zeros, zeros)] * config.decoder_layers

    def __call__(
        self, tokens: Array, position: ArrayLike, caches: list[KeysAndValues], memories: list[KeysAndValues]
    ) -> tuple[Array, list[KeysAndValues]]:
        """Predicts the successor of each of some tokens.

        Args:
            tokens: `[B, N]`.
            position: The number of earlier tokens, a scalar.
            caches: The keys and values of the earlier tokens, from `create_cache` or from the previous call.
            memories: The result of `project_memory`.

        Returns:
            The logits, `[B, N, vocabulary_size]`, and the caches with `tokens` added.
        """
        x = jnp.take(self.embedding, tokens, axis=0).astype(jnp.float32)
        x += lax.dynamic_slice_in_dim(self.positions, position, tokens.shape[1])
        updated_caches = []
        for block, cache, memory in zip(self.block, caches, memories, strict=True):
            x, updated_cache = block(x, position, cache, memory)
            updated_caches.append(updated_cache)
        return ops.linear(self.final_norm(x), self.embedding, dtype=self.dtype), updated_caches


class Whisper(nn.Module):
    """Whisper, whose `encoder` and `decoder` can also be called apart."""

    config: WhisperConfig
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        """Creates the encoder and the decoder."""
        self.encoder = WhisperEncoder(self.config, self.dtype)
        self.decoder = WhisperDecoder(self.config, self.dtype)

    def __call__(self, features: Array, tokens: Array) -> Array:
        """Returns the logits, `[B, N, vocabulary_size]`, of the successor of each of `tokens` (`[B, N]`).

        Args:
            features: The log-mel features of one window, `[B, 2 * encoder_frames, bands]`.
            tokens: The prompt and the transcript.
        """
        memories = self.decoder.project_memory(self.encoder(features)[-1])
        logits, _ = self.decoder(tokens, 0, self.decoder.create_cache(*tokens.shape), memories)
        return logits
