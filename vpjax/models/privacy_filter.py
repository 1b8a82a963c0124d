"""OpenAI's Privacy Filter: a token classifier with banded bidirectional attention and a mixture of experts."""

import dataclasses
import functools
import math
from collections.abc import Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from vpjax import ops
from vpjax.models.layers import Dense, project_heads
from vpjax.ops.experts import map_chosen_experts

_SWIGLU_SLOPE = 1.702
_SWIGLU_LIMIT = 7.0


@dataclasses.dataclass(frozen=True)
class PrivacyFilterConfig:
    """The architecture.

    Attributes:
        labels: The classes: `O`, and `B-`, `I-`, `E-` and `S-` before each category.
        vocabulary_size: The number of token ids.
        layers: The number of blocks.
        width: The size of a token's vector.
        heads: The number of query heads.
        key_heads: The number of key and value heads.
        head_size: The size of each head.
        attention_radius: The greatest distance, in tokens, between a query and a key.
        experts: The number of experts in a block.
        experts_per_token: How many of them the router chooses.
        expert_width: An expert's hidden size.
        norm_epsilon: Added to the mean square in each normalization.
        rope_base: The base of the rotary wavelengths.
        yarn_factor: The factor by which YaRN stretches the long wavelengths.
        yarn_context: The context length before that stretch, in tokens.
        yarn_rotations: The rotations per context below which a wavelength is fully stretched, and above which it is
            unchanged.
    """

    labels: tuple[str, ...]
    vocabulary_size: int
    layers: int
    width: int
    heads: int
    key_heads: int
    head_size: int
    attention_radius: int
    experts: int
    experts_per_token: int
    expert_width: int
    norm_epsilon: float
    rope_base: float
    yarn_factor: float
    yarn_context: int
    yarn_rotations: tuple[float, float]


def apply_expert(expert: Mapping[str, Array], x: Array, dtype: DTypeLike) -> Array:
    """Applies the clamped SwiGLU network with the parameters `expert` to `x`, `[rows, C]`, with operands of `dtype`."""
    hidden = ops.mixed_precision_einsum("ni,io->no", x, expert["in_kernel"], dtype) + expert["in_bias"]
    gate, value = jnp.split(hidden, 2, axis=-1)
    gate = jnp.minimum(gate, _SWIGLU_LIMIT)
    value = jnp.clip(value, -_SWIGLU_LIMIT, _SWIGLU_LIMIT)
    hidden = (value + 1) * gate * jax.nn.sigmoid(_SWIGLU_SLOPE * gate)
    return ops.mixed_precision_einsum("ni,io->no", hidden, expert["out_kernel"], dtype) + expert["out_bias"]


def _compute_rotary_frequencies(config: PrivacyFilterConfig) -> np.ndarray:
    """Returns YaRN's `[head_size / 2]` frequencies, in radians per token."""
    pair_count = config.head_size // 2
    pair_indices = np.arange(pair_count)
    frequencies = config.rope_base ** (-pair_indices / pair_count)
    boundary_wavelengths = config.yarn_context / np.array(config.yarn_rotations)
    last_index, first_index = pair_count * np.log(boundary_wavelengths / math.tau) / math.log(config.rope_base)
    stretch = np.interp(pair_indices, [max(first_index, 0), min(last_index, config.head_size - 1)], [0, 1])
    return (frequencies * (1 - stretch + stretch / config.yarn_factor)).astype(np.float32)


def _rotate_heads(x: Array, config: PrivacyFilterConfig) -> Array:
    """Applies the rotary position encoding to adjacent pairs of channels of `x`, `[B, N, H, head_size]`."""
    angles = jnp.arange(x.shape[1])[:, None, None] * _compute_rotary_frequencies(config)
    cos = jnp.cos(angles)
    sin = jnp.sin(angles)
    even = x[..., ::2]
    odd = x[..., 1::2]
    gain = 1 + 0.1 * math.log(config.yarn_factor)
    # Queries and keys are reordered alike, so the pairs need not be interleaved again.
    return gain * jnp.concatenate([even * cos - odd * sin, odd * cos + even * sin], axis=-1)


class BandedAttention(nn.Module):
    """Grouped-query attention to nearby tokens, and to a sink that has a learned logit and no value."""

    config: PrivacyFilterConfig
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array, lengths: Array) -> Array:
        """Maps `x`, `[B, N, C]` with `lengths` `[B]`, to the same shape."""
        config = self.config

        def project(name: str, head_count: int) -> Array:
            return project_heads(x, head_count * config.head_size, head_count, self.dtype, name)

        # A long input is cut into blocks of queries, each of which sees only its own keys and its neighbours'.
        batch_size, length, _ = x.shape
        radius = config.attention_radius
        block_size, margin = (radius, radius) if length > 3 * radius else (length, 0)
        query_positions = np.arange(0, length, block_size)[:, None] + np.arange(block_size)
        key_positions = query_positions[:, :1] + np.arange(-margin, block_size + margin)

        def gather_blocks(heads: Array, positions: np.ndarray) -> Array:
            return lax.collapse(heads[:, positions.clip(0, length - 1)], 0, 2)

        def gather_keys(heads: Array) -> Array:
            with_sink = jnp.pad(gather_blocks(heads, key_positions), ((0, 0), (1, 0), (0, 0), (0, 0)))
            return with_sink.repeat(config.heads // config.key_heads, axis=2)

        query = _rotate_heads(project("query", config.heads), config) * config.head_size**-0.5
        key = gather_keys(_rotate_heads(project("key", config.key_heads), config))
        value = gather_keys(project("value", config.key_heads))

        is_valid = lax.collapse(jnp.logical_and(key_positions >= 0, key_positions < lengths[:, None, None]), 0, 2)
        is_near = jnp.abs(jnp.asarray(query_positions[0, :, None]) - key_positions[0]) <= radius
        key_bias = jnp.where(is_valid[:, None, None] & is_near, 0.0, ops.LOG_ZERO)
        sink_logits = self.param("sink_logits", nn.initializers.zeros, (config.heads,))
        sink_bias = jnp.pad(sink_logits[:, None, None], ((0, 0), (0, 0), (0, key_bias.shape[-1])))
        bias = sink_bias + jnp.pad(key_bias, ((0, 0), (0, 0), (0, 0), (1, 0)))

        key_counts = jnp.full(len(key), key.shape[1])
        query = gather_blocks(query, query_positions)
        heads = ops.dot_product_attention(query, key, value, key_counts, bias, dtype=self.dtype)
        return Dense(config.width, self.dtype, name="out")(heads.reshape(batch_size, -1, heads.shape[-1])[:, :length])


class Experts(nn.Module):
    """A block's experts. Kernels are `[E, C_in, C_out]` as in the public file, which can so be memory-mapped."""

    config: PrivacyFilterConfig
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array, expert_indices: Array) -> Array:
        """Returns `[N, K, C]`: the outputs of the experts `expert_indices`, `[N, K]`, for the tokens `x`, `[N, C]`."""
        count = self.config.experts
        width = self.config.width
        hidden_width = self.config.expert_width
        kernel_init = nn.initializers.lecun_normal(batch_axis=0)
        experts = {
            "in_kernel": self.param("in_kernel", kernel_init, (count, width, 2 * hidden_width)),
            "in_bias": self.param("in_bias", nn.initializers.zeros, (count, 2 * hidden_width)),
            "out_kernel": self.param("out_kernel", kernel_init, (count, hidden_width, width)),
            "out_bias": self.param("out_bias", nn.initializers.zeros, (count, width)),
        }
        return map_chosen_experts(functools.partial(apply_expert, dtype=self.dtype), experts, x, expert_indices)


class Block(nn.Module):
    """Attention and then a mixture of experts, each normalized first and added to its input."""

    config: PrivacyFilterConfig
    dtype: DTypeLike

    def setup(self) -> None:
        """Creates the layers."""
        self.attention_norm = nn.RMSNorm(self.config.norm_epsilon)
        self.attention = BandedAttention(self.config, self.dtype)
        self.expert_norm = nn.RMSNorm(self.config.norm_epsilon)
        self.router = Dense(self.config.experts)  # in float32, since rounding would change the choice
        self.experts = Experts(self.config, self.dtype)

    def route_tokens(self, x: Array, lengths: Array) -> tuple[Array, Array, Array, Array]:
        """Runs all that precedes the experts, on `x`, `[B, N, C]` with `lengths` `[B]`.

        Returns:
            The residual and the experts' input, each `[B, N, C]`; the indices of the chosen experts and their weights,
            each `[B, N, K]`.
        """
        x += self.attention(self.attention_norm(x), lengths)
        expert_input = self.expert_norm(x)
        logits, expert_indices = lax.top_k(self.router(expert_input), self.config.experts_per_token)
        return x, expert_input, expert_indices, jax.nn.softmax(logits)

    def __call__(self, x: Array, lengths: Array) -> Array:
        """Maps `x`, `[B, N, C]` with `lengths` `[B]`, to the same shape."""
        x, expert_input, expert_indices, weights = self.route_tokens(x, lengths)
        outputs = self.experts(lax.collapse(expert_input, 0, 2), lax.collapse(expert_indices, 0, 2))
        return x + (weights[..., None] * outputs.reshape(*weights.shape, -1)).sum(2)


class PrivacyFilter(nn.Module):
    """Labels each token of a text with a category of personal data, or with none."""

    config: PrivacyFilterConfig
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        """Creates the layers."""
        config = self.config
        self.embed = nn.Embed(config.vocabulary_size, config.width)
        self.block = [Block(config, self.dtype) for _ in range(config.layers)]
        self.final_norm = nn.RMSNorm(config.norm_epsilon)
        self.head = Dense(len(config.labels))

    def classify_tokens(self, x: Array) -> Array:
        """Maps the last block's output `x`, `[B, N, C]`, to logits `[B, N, labels]`."""
        return self.head(self.final_norm(x))

    def __call__(self, token_ids: Array, lengths: Array) -> Array:
        """Returns the logits `[B, N, labels]` of `token_ids`, `[B, N]` with `lengths` `[B]`."""
        x = self.embed(token_ids).astype(jnp.float32)
        for block in self.block:
            x = block(x, lengths)
        return self.classify_tokens(x)
