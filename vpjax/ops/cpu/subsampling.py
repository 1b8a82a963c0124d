"""Two strided convolutions as one loop, which recomputes the first one's outputs instead of storing them."""

import itertools

import jax
import jax.numpy as jnp
from jax import Array, lax

from vpjax.ops.cpu.convolution import slice_taps_2d
from vpjax.ops.masking import make_length_mask


def subsample_twice(x: Array, lengths: Array, first: tuple[Array, Array], second: tuple[Array, Array]) -> Array:
    """Implements `ops.subsample_twice`. It masks and pads the first convolution's windows, which are small."""
    first_kernel, first_bias = first
    second_kernel, y = second
    kernel_size = len(first_kernel)
    # The bias multiplies a tap of ones, so that a masked window gives zero.
    taps = slice_taps_2d(x, kernel_size, stride=2)
    windows = jnp.concatenate([*taps, jnp.ones_like(taps[0])], axis=-1)
    weights = [*first_kernel.reshape(len(taps), -1), first_bias]
    _, height, width, _ = windows.shape
    windows = jnp.where(make_length_mask(lengths, height)[..., None], windows, 0)
    padding = (kernel_size // 2, kernel_size // 2)
    windows = lax.optimization_barrier(jnp.pad(windows, ((0, 0), padding, padding, (0, 0))))
    for row, column in itertools.product(range(kernel_size), repeat=2):
        shifted = windows[:, row : row + height : 2, column : column + width : 2]
        hidden = sum(shifted[..., tap, None] * weight for tap, weight in enumerate(weights))
        y += jax.nn.relu(hidden) * second_kernel[row, column]
    return y
