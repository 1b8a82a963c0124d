"""Winograd's convolution (Winograd 1980), in which a whole short kernel costs about as much as two taps.

A convolution is a product of polynomials, so it follows from the products of their values at a few points. A real point
costs one multiplication. A conjugate pair on the unit circle costs three, but magnifies rounding errors far less.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from vpjax.ops.cpu.bitcast import apply_as_uint16
from vpjax.ops.einsum import mixed_precision_einsum

# The numbers of real points and of conjugate pairs, by kernel size. More real points would run faster, but the
# relative error would exceed 1e-5.
_FLOAT32_POINT_COUNTS = {3: (8, 0), 5: (12, 0), 7: (12, 2), 9: (12, 5), 11: (12, 8), 13: (12, 10), 15: (12, 12)}
_BFLOAT16_POINT_COUNTS = (0, 16)


def is_winograd_faster(frame_count: int, kernel_shape: tuple[int, ...], dtype: DTypeLike) -> bool:
    """Returns whether `winograd_conv1d` supports a convolution and is faster at it than im2col.

    Args:
        frame_count: The number of input frames in the whole batch.
        kernel_shape: `(K, C_in, C_out)`.
        dtype: The operands' type.
    """
    kernel_size, in_channels, out_channels = kernel_shape
    if kernel_size not in _FLOAT32_POINT_COUNTS or in_channels < 16:
        return False
    if kernel_size >= 7:
        return True
    # A short kernel gains only where the products dominate: in float32, and on wide inputs larger than the kernel.
    is_wide = min(in_channels, out_channels) >= 32
    is_long = in_channels <= (kernel_size - 1) * frame_count
    return jnp.dtype(dtype) == jnp.float32 and is_wide and is_long


def winograd_conv1d(x: Array, kernel: Array, dilation: int, padding: int, dtype: DTypeLike) -> Array:
    """Computes a convolution of stride 1 by overlap-save, as three matrix products.

    Args:
        x: `[B, T, C_in]`.
        kernel: `[K, C_in, C_out]`, with `K` odd and from 3 to 15.
        dilation: The spacing of the taps, in frames.
        padding: The number of zero frames at each end.
        dtype: The operands' type.

    Returns:
        `[B, T + 2 * padding - dilation * (K - 1), C_out]` in float32.
    """
    batch_size, length, in_channels = x.shape
    kernel_size, _, out_channels = kernel.shape
    transforms = _build_transforms(kernel_size, jnp.dtype(dtype) == jnp.float32)
    hop_size = transforms.output.shape[1]
    output_length = length + 2 * padding - dilation * (kernel_size - 1)
    block_count = -(-output_length // (hop_size * dilation))

    def split_into_blocks(x: Array) -> Array:
        # A dilated convolution is `dilation` undilated ones over interleaved frames.
        padded_length = (block_count + 1) * hop_size * dilation
        x = jnp.pad(x, ((0, 0), (padding, padded_length - length - padding), (0, 0)))
        x = x.reshape(batch_size, block_count + 1, hop_size, dilation * in_channels).transpose(2, 0, 1, 3)
        blocks = jnp.concatenate([x[:, :, :-1], x[: kernel_size - 1, :, 1:]])
        return blocks.reshape(hop_size + kernel_size - 1, -1, in_channels)

    blocks = apply_as_uint16(split_into_blocks, x.astype(dtype))
    transformed_blocks = mixed_precision_einsum("fn,nbi->fbi", transforms.block, blocks, dtype)
    transformed_kernel = jnp.einsum("fk,kio->fio", transforms.kernel, kernel.astype(jnp.float32))
    products = mixed_precision_einsum("fbi,fio->fbo", transformed_blocks, transformed_kernel, dtype)
    y = mixed_precision_einsum("hf,fbo->hbo", transforms.output.T, products, dtype)
    y = y.reshape(hop_size, batch_size, block_count, dilation, out_channels).transpose(1, 2, 0, 3, 4)
    return y.reshape(batch_size, -1, out_channels)[:, :output_length]


class _Transforms(NamedTuple):
    """The correlation of a block `x` with a kernel `k` is `output.T @ ((block @ x) * (kernel @ k))`."""

    block: np.ndarray
    kernel: np.ndarray
    output: np.ndarray


@functools.cache
def _build_transforms(kernel_size: int, is_float32: bool) -> _Transforms:
    real_count, pair_count = _FLOAT32_POINT_COUNTS[kernel_size] if is_float32 else _BFLOAT16_POINT_COUNTS
    block_size = real_count + 2 * pair_count
    hop_size = block_size - kernel_size + 1
    # The pairs are evenly spaced on the unit circle, together with the real points 1 and -1 where there are any.
    if real_count:
        pair_angles = np.pi * (np.arange(1, pair_count + 1) / (pair_count + 1))
    else:
        pair_angles = np.pi * ((np.arange(pair_count) + 0.5) / pair_count)
    # The real points are the tangents of these angles, infinity included.
    real_angles = np.linspace(0, np.pi, real_count, endpoint=False)[:, None]

    def compute_powers(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        orders = np.arange(count)
        real = np.sin(real_angles) ** orders * np.cos(real_angles) ** orders[::-1]
        phases = np.outer(pair_angles, orders)
        return real / np.abs(real).max(1, keepdims=True), np.cos(phases), np.sin(phases)

    # Gauss's form of a complex product takes three real ones.
    real, cos, sin = compute_powers(kernel_size)
    kernel = np.concatenate([real, cos, cos + sin, sin - cos])
    real, cos, sin = compute_powers(hop_size)
    output = np.concatenate([real, cos + sin, -sin, cos])
    # Solve for the block transform with which output h multiplies tap k by sample k + h and by no other.
    sample_indices = np.add.outer(np.arange(kernel_size), np.arange(hop_size)).ravel()
    coefficients = np.einsum("mk,mh->khm", kernel, output).reshape(kernel_size * hop_size, -1)
    block = np.linalg.lstsq(coefficients, np.eye(block_size)[sample_indices])[0]
    return _Transforms(block.astype(np.float32), kernel.astype(np.float32), output.astype(np.float32))
