"""Convolutions as matrix products and shifted sums. XLA's own, grouped ones above all, are slow on a CPU."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from vpjax.ops.cpu.im2col import im2col
from vpjax.ops.cpu.winograd import is_winograd_faster, winograd_conv1d
from vpjax.ops.einsum import mixed_precision_einsum
from vpjax.ops.framing import overlap_add
from vpjax.ops.matmul import linear


def conv1d(x: Array, kernel: Array, *, stride: int, dilation: int, padding: int, dtype: DTypeLike) -> Array:
    """Implements `ops.conv1d` by Winograd's method where that is faster, and otherwise by im2col."""
    batch_size, length, channels = x.shape
    kernel_size, group_channels, out_channels = kernel.shape
    group_count = channels // group_channels
    if stride == 1 and group_count == 1 and is_winograd_faster(batch_size * length, kernel.shape, dtype):
        return winograd_conv1d(x, kernel, dilation, padding, dtype)
    window_size = kernel_size * group_channels
    padded = _pad_time(x, padding)
    if group_count == 1:
        windows = im2col(padded.astype(dtype), kernel_size=kernel_size, dilation=dilation, stride=stride)
        return mixed_precision_einsum("bti,io->bto", windows, kernel.reshape(window_size, -1), dtype)
    groups = _move_groups_to_batch(padded, group_count)
    windows = im2col(groups.astype(dtype), kernel_size=kernel_size, dilation=dilation, stride=stride)
    windows = windows.reshape(group_count, -1, window_size)
    y = mixed_precision_einsum("gni,igo->ngo", windows, kernel.reshape(window_size, group_count, -1), dtype)
    return y.reshape(batch_size, -1, out_channels)


def dense_conv1d(x: Array, kernel: Array, *, stride: int, dilation: int, dtype: DTypeLike) -> Array:
    """Implements `ops.dense_conv1d` by Winograd's method where that is faster, and otherwise by im2col."""
    batch_size, length, channels = x.shape
    kernel_size = kernel.shape[1] // channels
    kernel_shape = (kernel_size, channels, len(kernel))
    # In bfloat16, Winograd's method would lose the fast gradient of `linear`.
    is_float32 = jnp.dtype(dtype) == jnp.float32
    if stride == 1 and is_float32 and is_winograd_faster(batch_size * length, kernel_shape, dtype):
        return winograd_conv1d(x, kernel.T.reshape(kernel_shape), dilation, 0, dtype)
    if (kernel_size, stride, dilation) == (3, 2, 1) and is_float32 and channels <= batch_size * length:
        return _convolve_window_pairs(x, kernel)
    windows = im2col(x.astype(dtype), kernel_size=kernel_size, dilation=dilation, stride=stride)
    return linear(windows, kernel, dtype=dtype)


def conv1d_bank(x: Array, kernels: Sequence[Array], *, dtype: DTypeLike) -> list[Array]:
    """Implements `ops.conv1d_bank` with one im2col transform, of which each kernel reads a slice."""
    channels = x.shape[-1]
    kernel_sizes = [kernel.shape[1] // channels for kernel in kernels]
    padding = max(kernel_sizes) // 2
    windows = im2col(_pad_time(x.astype(dtype), padding), kernel_size=2 * padding + 1)
    outputs = []
    for kernel, kernel_size in zip(kernels, kernel_sizes, strict=True):
        first_tap = padding - kernel_size // 2
        taps = windows[..., first_tap * channels : (first_tap + kernel_size) * channels]
        outputs.append(linear(taps, kernel, dtype=dtype))
    return outputs


def blocked_conv1d(x: Array, kernel: Array, *, dtype: DTypeLike) -> Array:
    """Implements `ops.blocked_conv1d` with one product per group, over windows of only one block's taps."""
    batch_size, length, channels = x.shape
    group_count = len(kernel)
    group_channels = channels // group_count
    block_count = kernel.shape[1] // group_channels
    block_size = kernel.shape[2] // group_channels
    kernel_size = block_count * block_size
    window_count = length + kernel_size - block_size

    groups = _move_groups_to_batch(_pad_time(x.astype(dtype), kernel_size // 2), group_count)
    windows = im2col(groups, kernel_size=block_size)[:, :window_count]
    windows = windows.reshape(group_count, batch_size, window_count, -1)
    products = mixed_precision_einsum("gbti,goi->gbto", windows, kernel, dtype)
    products = products.reshape(group_count, batch_size, window_count, block_count, -1)
    shifted = [products[:, :, block * block_size : block * block_size + length, block] for block in range(block_count)]
    return jnp.stack(shifted).sum(0).transpose(1, 2, 0, 3).reshape(batch_size, length, channels)


def conv_transpose1d(x: Array, kernel: Array, *, stride: int, dtype: DTypeLike) -> Array:
    """Implements `ops.conv_transpose1d` as one product followed by overlap-add."""
    frames = mixed_precision_einsum("bti,kio->btko", x, kernel, dtype)
    start = (len(kernel) - stride) // 2
    return overlap_add(frames, stride)[:, start:][:, : x.shape[1] * stride]


def depthwise_conv1d(x: Array, kernel: Array, bias: Array) -> Array:
    """Implements `ops.depthwise_conv1d` as a sum of shifted copies."""
    length = x.shape[1]
    padded = _pad_time(x, len(kernel) // 2)
    return sum((padded[:, tap : tap + length] * kernel[tap] for tap in range(len(kernel))), bias)


def depthwise_conv2d(x: Array, kernel: Array, bias: Array, *, stride: int) -> Array:
    """Implements `ops.depthwise_conv2d` as a sum of shifted copies."""
    taps = slice_taps_2d(x, len(kernel), stride)
    kernel = kernel.reshape(len(taps), -1)
    if x.shape[-1] == 1:
        return jnp.concatenate(taps, axis=-1) @ kernel + bias  # A matrix product has a far faster gradient.
    return sum((tap * weights for tap, weights in zip(taps, kernel, strict=True)), bias)


def dense_conv2d(x: Array, kernel: Array, *, kernel_size: int) -> Array:
    """Implements `ops.dense_conv2d` as one product, whose second derivative is fast too."""
    return linear(jnp.concatenate(slice_taps_2d(x, kernel_size, stride=1), axis=-1), kernel)


def _convolve_window_pairs(x: Array, kernel: Array) -> Array:
    """Computes `dense_conv1d` for 3 taps and stride 2. Two overlapping windows take five products, not six."""
    batch_size, length, _ = x.shape
    window_count = (length - 1) // 2
    pair_count = -(-window_count // 2)
    x = jnp.pad(x, ((0, 0), (0, max(4 * pair_count + 1 - length, 0)), (0, 0)))
    frames = [x[:, offset::4][:, :pair_count] for offset in range(5)]
    first_tap, middle_tap, last_tap = jnp.split(kernel, 3, axis=1)
    shared = linear(frames[2], first_tap + last_tap)
    even = linear(frames[0] - frames[2], first_tap) + linear(frames[1], middle_tap) + shared
    odd = linear(frames[4] - frames[2], last_tap) + linear(frames[3], middle_tap) + shared
    return jnp.stack([even, odd], axis=2).reshape(batch_size, 2 * pair_count, len(kernel))[:, :window_count]


def _pad_time(x: Array, padding: int) -> Array:
    return jnp.pad(x, ((0, 0), (padding, padding), (0, 0)))


def _move_groups_to_batch(x: Array, group_count: int) -> Array:
    """Rearranges `[B, T, G * C]` to `[G * B, T, C]`."""
    batch_size, length, _ = x.shape
    groups = x.reshape(batch_size, length, group_count, -1).transpose(2, 0, 1, 3)
    return groups.reshape(group_count * batch_size, length, -1)


def slice_taps_2d(x: Array, kernel_size: int, stride: int) -> list[Array]:
    """Returns the zero-padded, shifted copy of `[B, H, W, C]` for each tap of a square kernel, in row-major order."""
    _, height, width, _ = x.shape
    padding = (kernel_size // 2, kernel_size // 2)
    padded = jnp.pad(x, ((0, 0), padding, padding, (0, 0)))
    return [
        padded[:, row : row + height : stride, column : column + width : stride]
        for row in range(kernel_size)
        for column in range(kernel_size)
    ]
