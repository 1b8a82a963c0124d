"""Masks and statistics for padded batches, in which `lengths` holds each sequence's number of valid frames."""

import jax.numpy as jnp
from jax import Array

LOG_ZERO = -1e30  # Replaces log(0). It is finite, so sums and a fully masked softmax stay finite.


def make_length_mask(lengths: Array, size: int) -> Array:
    """Returns a boolean mask `[B, size, 1]` that is true at the first `lengths` (`[B]`) frames of each sequence."""
    return (jnp.arange(size) < lengths[:, None])[..., None]


def mask_padding(x: Array, lengths: Array) -> Array:
    """Sets `x` (`[B, T, C]`) to zero past `lengths` (`[B]`), so that padding does not affect a later convolution."""
    return jnp.where(make_length_mask(lengths, x.shape[1]), x, 0)


def pad_same(x: Array, lengths: Array, kernel_size: int, dilation: int = 1) -> Array:
    """Masks and zero-pads a batch, so that an unpadded convolution of the result returns `T` frames.

    Args:
        x: `[B, T, C]`.
        lengths: `[B]` valid frames.
        kernel_size: The convolution's number of taps, which must be odd.
        dilation: The spacing of the taps, in frames.

    Returns:
        `[B, T + dilation * (kernel_size - 1), C]`.
    """
    padding = dilation * (kernel_size // 2)
    return jnp.pad(mask_padding(x, lengths), ((0, 0), (padding, padding), (0, 0)))


def masked_moments(x: Array, lengths: Array, ddof: int = 0) -> tuple[Array, Array]:
    """Computes the mean and variance over the valid frames of each sequence.

    Args:
        x: `[B, T, C]`.
        lengths: `[B]` valid frames.
        ddof: The variance's divisor is `lengths - ddof`.

    Returns:
        The mean and the variance, each `[B, 1, C]`. Both are zero for an empty sequence.
    """
    frame_counts = lengths[:, None, None]
    mean = mask_padding(x, lengths).sum(1, keepdims=True) / jnp.maximum(frame_counts, 1)
    sum_of_squares = jnp.square(mask_padding(x - mean, lengths)).sum(1, keepdims=True)
    return mean, sum_of_squares / jnp.maximum(frame_counts - ddof, 1)
