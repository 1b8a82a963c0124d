"""ALBERT (Lan et al. 2020), which applies one Transformer layer many times. StyleTTS 2 encodes phones with it."""

import dataclasses

import flax.linen as nn
from jax import Array
from jax.typing import DTypeLike

from vpjax import ops
from vpjax.models.layers import DERIVED_COLLECTION, Dense, project_heads


@dataclasses.dataclass(frozen=True)
class AlbertConfig:
    """ALBERT's architecture, with Kokoro's values as defaults. The shared layer is applied `repeats` times."""

    max_tokens: int = 512
    embedding_width: int = 128
    width: int = 768
    heads: int = 12
    feed_forward_width: int = 2048
    repeats: int = 12


def _make_layer_norm(name: str) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=1e-12, use_fast_variance=False, name=name)


class AlbertLayer(nn.Module):
    """A post-norm Transformer layer, with the signature that `nn.scan` requires."""

    config: AlbertConfig
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array, lengths: Array) -> tuple[Array, None]:
        """Transforms `x`, `[B, N, width]` with `lengths` (`[B]`) valid tokens, and returns it as the scan's carry."""
        config = self.config
        query = project_heads(x, config.width, config.heads, self.dtype, "query")
        key = project_heads(x, config.width, config.heads, self.dtype, "key")
        value = project_heads(x, config.width, config.heads, self.dtype, "value")
        query *= query.shape[-1] ** -0.5
        context = ops.long_sequence_attention(query, key, value, lengths, dtype=self.dtype)
        x += Dense(config.width, self.dtype, name="out")(context)
        x = _make_layer_norm("attention_norm")(x)
        hidden = nn.gelu(Dense(config.feed_forward_width, self.dtype, name="expand")(x))
        x += Dense(config.width, self.dtype, name="reduce")(hidden)
        return _make_layer_norm("final_norm")(x), None


class Albert(nn.Module):
    """The ALBERT encoder."""

    config: AlbertConfig
    vocabulary_size: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, tokens: Array, lengths: Array) -> Array:
        """Encodes `tokens`, `[B, N]` with `lengths` (`[B]`) valid ones, as `[B, N, width]`."""
        config = self.config
        positions = self.param("positions", nn.initializers.normal(), (config.max_tokens, config.embedding_width))
        x = nn.Embed(self.vocabulary_size, config.embedding_width, name="embed")(tokens)
        x = _make_layer_norm("embed_norm")(x + positions[: tokens.shape[1]])
        x = Dense(config.width, name="project")(x)
        repeated_layer = nn.scan(
            AlbertLayer,
            variable_broadcast=("params", DERIVED_COLLECTION),
            split_rngs={"params": False},
            in_axes=nn.broadcast,
            length=config.repeats,
        )
        x, _ = repeated_layer(config, self.dtype, name="layer")(x, lengths)
        return x
