"""The first two convolutions of a conformer's subsampling, whose intermediate result is the network's largest array."""

import jax
import jax.numpy as jnp
from jax import Array

from vpjax.ops.convolution import depthwise_conv2d
from vpjax.ops.cpu import subsampling as cpu
from vpjax.ops.dispatch import with_cpu_implementation
from vpjax.ops.masking import make_length_mask


@with_cpu_implementation(cpu.subsample_twice)
def subsample_twice(x: Array, lengths: Array, first: tuple[Array, Array], second: tuple[Array, Array]) -> Array:
    """Applies two `depthwise_conv2d` of stride 2, with a ReLU between them. Its gradient is slow on a CPU.

    Args:
        x: `[B, H, W, 1]`.
        lengths: `[B]` valid rows of the first convolution's output. The second one reads the other rows as zeros.
        first: The first convolution's kernel `[K, K, C]` and bias `[C]`.
        second: The second one's, of the same shapes.

    Returns:
        `[B, ceil(H / 4), ceil(W / 4), C]`.
    """
    x = depthwise_conv2d(x, *first, stride=2)
    x = jnp.where(make_length_mask(lengths, x.shape[1])[..., None], jax.nn.relu(x), 0)
    return depthwise_conv2d(x, *second, stride=2)
