"""The bfloat16 backward pass of a dense layer."""

import jax.numpy as jnp
from jax import Array

from vpjax.ops.cpu.bitcast import apply_as_uint16
from vpjax.ops.einsum import mixed_precision_einsum

# A row stride that is a power of two thrashes the cache. Extra columns make the transposition three times as fast.
_EXTRA_COLUMNS = 8


def compute_bfloat16_kernel_gradient(cotangent: Array, inputs: Array) -> Array:
    """Returns `cotangent.T @ inputs`, `[C_out, C_in]`, for `cotangent` `[N, C_out]` and `inputs` `[N, C_in]`.

    The transposition is explicit because XLA widens a contraction over the leading axes to float32.
    """

    def transpose(matrix: Array) -> Array:
        return jnp.concatenate([matrix, matrix[:, :_EXTRA_COLUMNS]], axis=1).T

    transposed = apply_as_uint16(transpose, cotangent.astype(jnp.bfloat16))
    return mixed_precision_einsum("on,ni->oi", transposed, inputs, jnp.bfloat16)[: cotangent.shape[1]]
