"""A tensor contraction with low-precision operands and float32 accumulation."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike


def mixed_precision_einsum(subscripts: str, left: ArrayLike, right: ArrayLike, dtype: DTypeLike) -> Array:
    """Casts `left` and `right` to `dtype` and contracts them by `subscripts`, accumulating in float32."""
    left = jnp.asarray(left, dtype)
    right = jnp.asarray(right, dtype)
    return jnp.einsum(subscripts, left, right, preferred_element_type=jnp.float32)
