"""Int8 matrix products, for inference on CPUs that multiply 8-bit integers faster than any floating-point type."""

import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array

_INT8_MAX = 127
MAX_ROTATION_SIZE = 64


def quantize_int8(x: Array) -> tuple[Array, Array]:
    """Rotates each vector and quantizes it symmetrically to int8.

    A few channels are far larger than the rest, and would make the quantization coarse. The rotation spreads them over
    the other channels and preserves all dot products (Ashkboos et al. 2024, QuaRot).

    Args:
        x: `[..., C]`.

    Returns:
        The int8 values `[..., C]`, and each vector's scale `[..., 1]`. A NaN or an infinity propagates to the scale.
    """
    rotation_size = math.gcd(MAX_ROTATION_SIZE, x.shape[-1])
    rotated = (x.reshape(-1, rotation_size) @ _build_hadamard_matrix(rotation_size)).reshape(x.shape)
    scales = jnp.maximum(jnp.abs(rotated).max(-1, keepdims=True), 1e-20) / _INT8_MAX
    return jnp.round(rotated * (1 / scales)).astype(jnp.int8), scales


def int8_linear(x: Array, kernel: Array, kernel_scales: Array) -> Array:
    """Quantizes `x` and multiplies it by a quantized matrix. Each frame has its own scale, so padding has no effect.

    Args:
        x: `[..., C_in]`.
        kernel: `[C_out, C_in]` in int8.
        kernel_scales: `[C_out, 1]`.

    Returns:
        `[..., C_out]` in float32.
    """
    quantized, scales = quantize_int8(x)
    products = jnp.einsum("...i,oi->...o", quantized, kernel, preferred_element_type=jnp.int32)
    return products * scales * kernel_scales[:, 0]


@functools.cache  # With one shared constant, XLA rotates an input once for all the layers that read it.
def _build_hadamard_matrix(size: int) -> np.ndarray:
    """Returns the orthonormal Hadamard matrix `[size, size]`. `size` must be a power of two."""
    signs = (-1.0) ** np.bitwise_count(np.bitwise_and.outer(range(size), range(size)))
    return (signs / math.sqrt(size)).astype(np.float32)
