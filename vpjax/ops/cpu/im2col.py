"""The im2col transform, which turns a convolution into a matrix product with a far faster gradient."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from vpjax.ops.cpu.bitcast import apply_as_uint16
from vpjax.ops.framing import concatenate_windows


def im2col(x: Array, *, kernel_size: int, dilation: int = 1, stride: int = 1) -> Array:
    """Implements `ops.extract_windows`, from `[B, T, C]` to `[B, T', kernel_size * C]`."""
    if kernel_size == 1:
        return x[:, ::stride]
    length = x.shape[1]
    concatenate = functools.partial(concatenate_windows, kernel_size=kernel_size, dilation=dilation, stride=stride)

    def forward(x: Array) -> tuple[Array, None]:
        return apply_as_uint16(concatenate, x), None

    def backward(_: None, cotangent: Array) -> tuple[Array]:
        return (_col2im(cotangent, length, kernel_size, dilation, stride),)

    extract = jax.custom_vjp(functools.partial(apply_as_uint16, concatenate))
    extract.defvjp(forward, backward)
    return extract(x)


def _col2im(windows: Array, length: int, kernel_size: int, dilation: int, stride: int) -> Array:
    """Applies the transpose of `im2col`, from `[B, T', kernel_size * C]` to `[B, length, C]`.

    It pads once and adds slices. JAX's own rule pads each tap, which takes five times as long.
    """
    batch_size, window_count, window_size = windows.shape
    channels = window_size // kernel_size
    max_shift = dilation * (kernel_size - 1) // stride
    phase_length = -(-length // stride)

    def pad(windows: Array) -> Array:
        before = jnp.zeros((batch_size, max_shift, window_size), windows.dtype)
        after = jnp.zeros((batch_size, phase_length - window_count, window_size), windows.dtype)
        return jnp.concatenate([before, windows, after], axis=1)

    padded = apply_as_uint16(pad, windows)
    # Phase `p` holds the frames whose index is `p` modulo `stride`.
    phases = [jnp.zeros((batch_size, phase_length, channels))] * stride
    for tap in range(kernel_size):
        shift, phase = divmod(tap * dilation, stride)
        start = max_shift - shift
        phases[phase] += padded[:, start : start + phase_length, tap * channels : (tap + 1) * channels]
    interleaved = jnp.concatenate(phases, axis=-1).reshape(batch_size, -1, channels)
    return interleaved[:, :length].astype(windows.dtype)
