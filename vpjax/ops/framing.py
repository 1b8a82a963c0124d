"""Conversions between a sequence and its overlapping windows."""

import functools

import jax.numpy as jnp
from jax import Array, lax


def concatenate_windows(x: Array, kernel_size: int, dilation: int, stride: int) -> Array:
    """Concatenates the taps of each complete window along the channel axis.

    Args:
        x: `[B, T, C]`.
        kernel_size: Taps per window.
        dilation: The spacing of the taps, in frames.
        stride: The spacing of the windows, in frames.

    Returns:
        `[B, T', kernel_size * C]`, in which the tap index varies slowest.
    """
    position_count = x.shape[1] - dilation * (kernel_size - 1)
    offsets = range(0, kernel_size * dilation, dilation)
    taps = [lax.slice_in_dim(x, offset, offset + position_count, stride, axis=1) for offset in offsets]
    return jnp.concatenate(taps, axis=-1)


def overlap_add(frames: Array, hop_size: int) -> Array:
    """Sums overlapping frames, of which frame `t` starts at output position `t * hop_size`.

    Args:
        frames: `[B, T, K, C]`, where `K` is the frame size.
        hop_size: The spacing of the frames.

    Returns:
        `[B, S, C]`, where `S` is `(T - 1) * hop_size + K` rounded up to a multiple of `hop_size`.
    """
    batch_size, _, frame_size, channels = frames.shape
    hop_count = -(-frame_size // hop_size)
    frames = jnp.pad(frames, ((0, 0), (0, 0), (0, hop_count * hop_size - frame_size), (0, 0)))
    shifted = [
        jnp.pad(part, ((0, 0), (shift, hop_count - 1 - shift), (0, 0), (0, 0)))
        for shift, part in enumerate(jnp.split(frames, hop_count, axis=2))
    ]
    return functools.reduce(jnp.add, shifted).reshape(batch_size, -1, channels)
