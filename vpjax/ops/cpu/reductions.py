"""Reductions in forms that XLA vectorizes on a CPU."""

import jax.numpy as jnp
from jax import Array, lax

from vpjax.ops.masking import LOG_ZERO, make_length_mask, mask_padding


def softmax_moments(x: Array, logits: Array, lengths: Array) -> tuple[Array, Array]:
    """Implements `ops.softmax_moments` with weights that are normalized after the sums."""
    logits = jnp.where(make_length_mask(lengths, x.shape[1]), logits, LOG_ZERO)
    weights = jnp.exp(logits - lax.stop_gradient(logits.max(1, keepdims=True)))

    def sum_over_time(values: Array) -> Array:
        # The mask also keeps XLA from fusing the softmax into the sum, which would take ten times as long.
        return mask_padding(values, lengths).sum(1, keepdims=True)

    total_weight = jnp.maximum(sum_over_time(weights), 1e-3)
    mean = sum_over_time(weights * x) / total_weight
    return mean, sum_over_time(weights * jnp.square(x - mean)) / total_weight


def find_first_true(mask: Array) -> Array:
    """Implements `ops.find_first_true` as a floating-point minimum, since `argmax` is scalar code."""
    size = mask.shape[-1]
    return jnp.where(mask, jnp.arange(size, dtype=float), size - 1).min(-1).astype(int)
