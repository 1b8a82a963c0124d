"""Convolutions. As in other deep-learning libraries, they are correlations: the kernel is not flipped.

`K` is the kernel size. The operations differ in the kernel layouts that checkpoints store, and all run as XLA's
convolution by default.
"""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from vpjax.ops.cpu import convolution as cpu
from vpjax.ops.cpu.im2col import im2col
from vpjax.ops.dispatch import with_cpu_implementation
from vpjax.ops.framing import concatenate_windows
from vpjax.ops.partitioning import run_per_device

_LAYOUTS = {3: ("NWC", "WIO", "NWC"), 4: ("NHWC", "HWIO", "NHWC")}  # by the rank of the input


@run_per_device  # XLA can't partition the gradient of a grouped convolution
@with_cpu_implementation(cpu.conv1d)
def conv1d(
    x: Array, kernel: Array, *, stride: int = 1, dilation: int = 1, padding: int = 0, dtype: DTypeLike = jnp.float32
) -> Array:
    """Applies a plain or grouped convolution.

    Args:
        x: `[B, T, C_in]`.
        kernel: `[K, C_in / groups, C_out]`. Its shape sets the number of groups.
        stride: The spacing of the output frames, in input frames.
        dilation: The spacing of the taps, in input frames.
        padding: The number of zero frames at each end.
        dtype: The operands' type.

    Returns:
        `[B, T', C_out]` in float32.
    """
    return _xla_conv(x, kernel, (padding, padding), dtype, stride=stride, dilation=dilation)


@with_cpu_implementation(cpu.dense_conv1d)
def dense_conv1d(
    x: Array, kernel: Array, *, stride: int = 1, dilation: int = 1, dtype: DTypeLike = jnp.float32
) -> Array:
    """Applies a convolution without padding, whose kernel is stored like a dense layer's.

    Args:
        x: `[B, T, C_in]`.
        kernel: `[C_out, K * C_in]`, in which the tap index varies slowest.
        stride: The spacing of the output frames, in input frames.
        dilation: The spacing of the taps, in input frames.
        dtype: The operands' type.

    Returns:
        `[B, T', C_out]` in float32.
    """
    return _xla_conv(x, _unflatten_kernel(kernel, x.shape[-1]), (0, 0), dtype, stride=stride, dilation=dilation)


@with_cpu_implementation(cpu.conv1d_bank)
def conv1d_bank(x: Array, kernels: Sequence[Array], *, dtype: DTypeLike = jnp.float32) -> list[Array]:
    """Applies convolutions of several sizes to one input, each after `K // 2` frames of zero padding.

    Args:
        x: `[B, T, C_in]`.
        kernels: Each is `[C_out, K * C_in]`, as for `dense_conv1d`. `K` may be even.
        dtype: The operands' type.

    Returns:
        `[B, T, C_out]` in float32 for each kernel.
    """
    kernels = [_unflatten_kernel(kernel, x.shape[-1]) for kernel in kernels]
    return [_xla_conv(x, kernel, _get_same_padding(len(kernel)), dtype) for kernel in kernels]


@run_per_device
@with_cpu_implementation(cpu.blocked_conv1d)
def blocked_conv1d(x: Array, kernel: Array, *, dtype: DTypeLike = jnp.float32) -> Array:
    """Applies a long grouped convolution whose `K = N * M` taps are stored as `N` blocks of `M`.

    Args:
        x: `[B, T, G * C]`, for `G` groups. `K // 2` frames of zero padding precede it.
        kernel: `[G, N * C, M * C]`. The second axis indexes the block and the output channel, and the third the tap
            within the block and the input channel.
        dtype: The operands' type.

    Returns:
        `[B, T, G * C]` in float32.
    """
    group_count, rows, columns = kernel.shape
    group_channels = x.shape[-1] // group_count
    kernel = kernel.reshape(group_count, rows // group_channels, group_channels, columns // group_channels, -1)
    kernel = jnp.einsum("gnomi->nmigo", kernel).reshape(-1, group_channels, x.shape[-1])
    return _xla_conv(x, kernel, _get_same_padding(len(kernel)), dtype)


@with_cpu_implementation(cpu.conv_transpose1d)
def conv_transpose1d(x: Array, kernel: Array, *, stride: int, dtype: DTypeLike = jnp.float32) -> Array:
    """Applies a transposed convolution, and crops `(K - stride) // 2` frames from the start of the result.

    Args:
        x: `[B, T, C_in]`.
        kernel: `[K, C_in, C_out]`, with `K` at least `stride`.
        stride: The upsampling factor.
        dtype: The operands' type.

    Returns:
        `[B, T * stride, C_out]` in float32.
    """
    crop = (len(kernel) - stride) // 2
    padding = (len(kernel) - 1 - crop, stride - 1 + crop)
    return _xla_conv(x, kernel[::-1], padding, dtype, input_dilation=stride)


@with_cpu_implementation(cpu.depthwise_conv1d)
def depthwise_conv1d(x: Array, kernel: Array, bias: Array) -> Array:
    """Filters each channel separately in float32, with zero padding that keeps the length.

    Args:
        x: `[B, T, C]`.
        kernel: `[K, C]`.
        bias: `[C]`.

    Returns:
        `[B, T, C]`.
    """
    padding = _get_same_padding(len(kernel))
    return _xla_conv(x, kernel[:, None], padding, jnp.float32, precision=lax.Precision.HIGHEST) + bias


@with_cpu_implementation(cpu.depthwise_conv2d)
def depthwise_conv2d(x: Array, kernel: Array, bias: Array, *, stride: int = 1) -> Array:
    """Filters each channel of an image separately in float32, with `K // 2` zeros of padding on each side.

    Args:
        x: `[B, H, W, C]`, or `[B, H, W, 1]` for one channel that feeds every filter.
        kernel: `[K, K, C]`, with `K` odd.
        bias: `[C]`.
        stride: The downsampling factor of both axes.

    Returns:
        `[B, ceil(H / stride), ceil(W / stride), C]`.
    """
    padding = _get_same_padding(len(kernel))
    return _xla_conv(x, kernel[:, :, None], padding, jnp.float32, stride=stride, precision=lax.Precision.HIGHEST) + bias


@with_cpu_implementation(cpu.dense_conv2d)
def dense_conv2d(x: Array, kernel: Array, *, kernel_size: int) -> Array:
    """Convolves an image in float32 with a kernel that is stored like a dense layer's, keeping the image's size.

    Args:
        x: `[B, H, W, C_in]`.
        kernel: `[C_out, K * K * C_in]`, with the taps in row-major order.
        kernel_size: `K`, which must be odd.

    Returns:
        `[B, H, W, C_out]`.
    """
    kernel = kernel.T.reshape(kernel_size, kernel_size, x.shape[-1], -1)
    return _xla_conv(x, kernel, _get_same_padding(kernel_size), jnp.float32)


@with_cpu_implementation(im2col)
def extract_windows(x: Array, *, kernel_size: int, dilation: int = 1, stride: int = 1) -> Array:
    """Returns the windows that a convolution without padding would read.

    Args:
        x: `[B, T, C]`.
        kernel_size: Taps per window.
        dilation: The spacing of the taps, in frames.
        stride: The spacing of the windows, in frames.

    Returns:
        `[B, T', kernel_size * C]`, in which the tap index varies slowest.
    """
    return concatenate_windows(x, kernel_size, dilation, stride)


def _xla_conv(
    x: Array,
    kernel: Array,
    padding: tuple[int, int],
    dtype: DTypeLike,
    *,
    stride: int = 1,
    dilation: int = 1,
    input_dilation: int = 1,
    precision: lax.Precision | None = None,
) -> Array:
    """Runs XLA's convolution with the same settings on each spatial axis of `x`."""
    spatial_rank = x.ndim - 2
    # `preferred_element_type` would avoid the final cast, but its gradient fails on operands of mixed types.
    y = lax.conv_general_dilated(
        x.astype(dtype),
        kernel.astype(dtype),
        window_strides=[stride] * spatial_rank,
        padding=[padding] * spatial_rank,
        lhs_dilation=[input_dilation] * spatial_rank,
        rhs_dilation=[dilation] * spatial_rank,
        dimension_numbers=_LAYOUTS[x.ndim],
        feature_group_count=x.shape[-1] // kernel.shape[-2],
        precision=precision,
    )
    return y.astype(jnp.float32)


def _unflatten_kernel(kernel: Array, in_channels: int) -> Array:
    """Rearranges `[C_out, K * C_in]` to `[K, C_in, C_out]`."""
    return kernel.T.reshape(-1, in_channels, len(kernel))


def _get_same_padding(kernel_size: int) -> tuple[int, int]:
    return kernel_size // 2, (kernel_size - 1) // 2
