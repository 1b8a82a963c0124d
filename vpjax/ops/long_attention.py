"""Attention without dropout, for sequences so long that it takes much of a network's time."""

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from vpjax.ops.attention import dot_product_attention
from vpjax.ops.cpu import attention as cpu
from vpjax.ops.dispatch import with_cpu_implementation


@with_cpu_implementation(cpu.long_sequence_attention)
def long_sequence_attention(
    query: Array,
    key: Array,
    value: Array,
    key_lengths: Array,
    bias: Array | None = None,
    *,
    dtype: DTypeLike = jnp.float32,
) -> Array:
    """Computes `softmax(query @ key.T + bias) @ value` for each of `H` heads, ignoring padded keys.

    Args:
        query: `[B, Q, H, D]`, already scaled.
        key: `[B, K, H, D]`.
        value: `[B, K, H, D]`.
        key_lengths: `[B]` valid keys. The result for a sequence without keys is finite.
        bias: `[B, H, Q, K]`.
        dtype: The operands' type in both products. The softmax is float32.

    Returns:
        `[B, Q, H * D]` in float32.
    """
    return dot_product_attention(query, key, value, key_lengths, bias, dtype=dtype)
