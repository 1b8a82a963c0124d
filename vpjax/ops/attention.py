"""Multi-head dot-product attention over padded batches."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from vpjax.ops.dispatch import with_cpu_implementation
from vpjax.ops.einsum import mixed_precision_einsum
from vpjax.ops.masking import LOG_ZERO
from vpjax.ops.partitioning import is_partitioned_automatically, run_per_device

# The limits of cuDNN's flash attention.
_MIN_COMPUTE_CAPABILITY = 8.0
_MAX_HEAD_SIZE = 128
_HEAD_SIZE_MULTIPLE = 8


def dot_product_attention(
    query: Array,
    key: Array,
    value: Array,
    key_lengths: Array,
    bias: ArrayLike | None = None,
    *,
    scale: float | None = None,
    dtype: DTypeLike = jnp.float32,
    dropout: Callable[[Array], Array] | None = None,
) -> Array:
    """Computes `softmax((query @ key.T + bias) * scale) @ value` for each of `H` heads, ignoring padded keys.

    Args:
        query: `[B, Q, H, D]`.
        key: `[B, K, H, D]`.
        value: `[B, K, H, D]`.
        key_lengths: `[B]` valid keys. The result for a sequence without keys is finite.
        bias: Broadcasts to `[B, H, Q, K]`.
        scale: The logits' factor. `None` applies none, for a `query` that is already scaled.
        dtype: The operands' type in both products. The softmax is float32.
        dropout: A function to apply to the attention weights, `[B, H, Q, K]`.

    Returns:
        `[B, Q, H * D]` in float32.
    """
    if dropout is None:
        heads = _compute_attention(query, key, value, key_lengths, bias, scale=scale, dtype=dtype)
    else:
        # JAX's attention has no dropout.
        heads = _attend_by_einsum(query, key, value, key_lengths, bias, scale=scale, dtype=dtype, dropout=dropout)
    return heads.reshape(*heads.shape[:2], -1)


def _attend_by_einsum(
    query: Array,
    key: Array,
    value: Array,
    key_lengths: Array,
    bias: ArrayLike | None,
    *,
    scale: float | None,
    dtype: DTypeLike,
    dropout: Callable[[Array], Array] | None = None,
) -> Array:
    """Computes attention as two products with float32 results. It serves CPUs, which have no fused kernel."""
    logits = mixed_precision_einsum("bqhd,bkhd->bhqk", query, key, dtype)
    if bias is not None:
        logits += bias
    if scale is not None:
        logits *= scale
    weights = jax.nn.softmax(jnp.where(_make_key_mask(key_lengths, key.shape[1]), logits, LOG_ZERO))
    if dropout is not None:
        weights = dropout(weights)
    return mixed_precision_einsum("bhqk,bkhd->bqhd", weights, value, dtype)


@with_cpu_implementation(_attend_by_einsum)
def _compute_attention(
    query: Array,
    key: Array,
    value: Array,
    key_lengths: Array,
    bias: ArrayLike | None,
    *,
    scale: float | None,
    dtype: DTypeLike,
) -> Array:
    scale = 1.0 if scale is None else scale
    bias = None if bias is None else scale * jnp.asarray(bias)  # JAX adds the bias after scaling.
    query, key, value = (array.astype(dtype) for array in (query, key, value))
    if _can_use_flash_attention(query, bias):
        attend = run_per_device(_attend_with_cudnn, batched_count=4)
        return attend(query, key, value, key_lengths, bias, scale=scale).astype(jnp.float32)
    mask = _make_key_mask(key_lengths, key.shape[1])
    return jax.nn.dot_product_attention(query, key, value, bias, mask, scale=scale).astype(jnp.float32)


def _can_use_flash_attention(query: Array, bias: Array | None) -> bool:
    """Only training can: inference caches its programs with `jax.export`, which refuses cuDNN's custom calls."""
    head_size = query.shape[-1]
    return (
        is_partitioned_automatically()
        and query.dtype == jnp.bfloat16
        and head_size <= _MAX_HEAD_SIZE
        and head_size % _HEAD_SIZE_MULTIPLE == 0
        and (bias is None or bias.ndim < query.ndim)  # a bias for each row is as large as the logits
        and _has_flash_attention_kernel()
    )


def _has_flash_attention_kernel() -> bool:
    device = jax.local_devices()[0]
    return "cuda" in device.client.platform_version and float(device.compute_capability) >= _MIN_COMPUTE_CAPABILITY


def _attend_with_cudnn(
    query: Array, key: Array, value: Array, key_lengths: Array, bias: Array | None, *, scale: float
) -> Array:
    """Runs cuDNN's flash attention, which doesn't store the logits. `bias` is scaled, and has no batch axis."""
    _, query_count, head_count, _ = query.shape
    key_count = key.shape[1]

    def pad_to_even_length(array: Array, *axes: int) -> Array:
        return jnp.pad(array, [(0, size % 2 if axis in axes else 0) for axis, size in enumerate(array.shape)])

    if bias is not None and bias.ndim > 0:
        bias = jnp.broadcast_to(bias, (1, head_count, query_count, key_count)).astype(query.dtype)
        bias = pad_to_even_length(bias, 2, 3)  # the backward kernel needs even lengths
    else:
        bias = None  # a scalar doesn't change a softmax
    query, key, value = (pad_to_even_length(array, 1) for array in (query, key, value))
    key_lengths = jnp.clip(key_lengths, 1, key_count).astype(jnp.int32)
    heads = jax.nn.dot_product_attention(
        query, key, value, bias, scale=scale, key_value_seq_lengths=key_lengths, implementation="cudnn"
    )
    return heads[:, :query_count]


def _make_key_mask(key_lengths: Array, key_count: int) -> Array:
    """Returns a boolean mask `[B, 1, 1, key_count]` that is true at valid keys."""
    return jnp.arange(key_count) < key_lengths[:, None, None, None]
