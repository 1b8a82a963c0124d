"""The matrix multiplication of a dense layer."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from vpjax.ops.cpu import matmul as cpu
from vpjax.ops.cpu.quantization import int8_linear
from vpjax.ops.einsum import mixed_precision_einsum


def linear(x: Array, kernel: Array, *, dtype: DTypeLike = jnp.float32, kernel_scales: Array | None = None) -> Array:
    """Multiplies the last axis of `x` by a matrix.

    Args:
        x: `[..., C_in]`.
        kernel: `[C_out, C_in]`. On a CPU, this layout multiplies short inputs twice as fast as its transpose.
        dtype: The operands' type, in the forward and the backward pass. An int8 `kernel` ignores it.
        kernel_scales: `[C_out, 1]`, the quantization scales of an int8 `kernel`.

    Returns:
        `[..., C_out]` in float32.
    """
    if kernel.dtype != jnp.int8:
        return _float_linear(x, kernel, jnp.dtype(dtype))
    if kernel_scales is None:
        raise ValueError("An int8 kernel requires kernel_scales, got None")
    return int8_linear(x, kernel, kernel_scales)


# JAX's own backward rule would multiply in float32 whatever `dtype` is, at half the speed of bfloat16.
@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _float_linear(x: Array, kernel: Array, dtype: DTypeLike) -> Array:
    return mixed_precision_einsum("...i,oi->...o", x, kernel, dtype)


def _float_linear_forward(x: Array, kernel: Array, dtype: DTypeLike) -> tuple[Array, tuple[Array, ...]]:
    operands = (x.astype(dtype), kernel.astype(dtype))
    # Residuals must be arrays, so scalars record the types that the gradients must have.
    type_markers = (jnp.zeros((), x.dtype), jnp.zeros((), kernel.dtype))
    return _float_linear(*operands, dtype), (*operands, *type_markers)


def _float_linear_backward(dtype: DTypeLike, residuals: tuple[Array, ...], cotangent: Array) -> tuple[Array, Array]:
    x, kernel, x_marker, kernel_marker = residuals
    cotangent = cotangent.reshape(-1, len(kernel))
    inputs = x.reshape(len(cotangent), -1)
    stock_product = functools.partial(mixed_precision_einsum, "no,ni->oi", dtype=dtype)
    if dtype == jnp.bfloat16:
        kernel_gradient = lax.platform_dependent(
            cotangent, inputs, cpu=cpu.compute_bfloat16_kernel_gradient, default=stock_product
        )
    else:
        kernel_gradient = stock_product(cotangent, inputs)
    x_gradient = mixed_precision_einsum("no,oi->ni", cotangent, kernel, dtype).reshape(x.shape)
    return x_gradient.astype(x_marker.dtype), kernel_gradient.astype(kernel_marker.dtype)


_float_linear.defvjp(_float_linear_forward, _float_linear_backward)
