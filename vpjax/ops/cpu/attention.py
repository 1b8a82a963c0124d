"""Attention over long sequences, in the form that XLA's CPU backend runs fastest."""

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from vpjax.ops.einsum import mixed_precision_einsum
from vpjax.ops.masking import LOG_ZERO, make_length_mask


def long_sequence_attention(
    query: Array, key: Array, value: Array, key_lengths: Array, bias: Array | None, *, dtype: DTypeLike
) -> Array:
    """Implements `ops.long_sequence_attention` with the heads as a leading axis, and normalizes after the product."""
    query, key, value = (x.swapaxes(1, 2) for x in (query, key, value))
    padding_bias = jnp.where(make_length_mask(key_lengths, key.shape[2])[:, None, None, :, 0], 0, LOG_ZERO)
    logits = mixed_precision_einsum("bhqd,bhkd->bhqk", query, key, dtype)
    if bias is not None:
        logits += bias
    logits += padding_bias
    weights = jnp.exp(logits - logits.max(-1, keepdims=True))
    heads = mixed_precision_einsum("bhqk,bhkd->bhqd", weights, value, dtype) / weights.sum(-1, keepdims=True)
    return heads.swapaxes(1, 2).reshape(len(heads), heads.shape[2], -1)
