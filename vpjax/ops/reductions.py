"""Reductions along one axis."""

import jax
import jax.numpy as jnp
from jax import Array

from vpjax.ops.cpu import reductions as cpu
from vpjax.ops.dispatch import with_cpu_implementation
from vpjax.ops.masking import LOG_ZERO, make_length_mask, mask_padding


@with_cpu_implementation(cpu.softmax_moments)
def softmax_moments(x: Array, logits: Array, lengths: Array) -> tuple[Array, Array]:
    """Computes the mean and variance over time, weighted by a softmax over the valid frames.

    Args:
        x: `[B, T, C]`.
        logits: `[B, T, C]`, the unnormalized log weights.
        lengths: `[B]` valid frames.

    Returns:
        The mean and the variance, each `[B, 1, C]`. Both are zero for an empty sequence.
    """
    logits = jnp.where(make_length_mask(lengths, x.shape[1]), logits, LOG_ZERO)
    weights = mask_padding(jax.nn.softmax(logits, axis=1), lengths)
    mean = (weights * x).sum(1, keepdims=True)
    return mean, (weights * jnp.square(x - mean)).sum(1, keepdims=True)


@with_cpu_implementation(cpu.find_first_true)
def find_first_true(mask: Array) -> Array:
    """Returns the index `[...]` of the first true value in `mask` (`[..., N]`), or `N - 1` if there is none."""
    return jnp.where(mask.any(-1), mask.argmax(-1), mask.shape[-1] - 1)
