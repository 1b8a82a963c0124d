"""Moves bfloat16 data as 16-bit integers, since XLA's CPU backend widens bfloat16 to float32 to copy it."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def apply_as_uint16(rearrange: Callable[[Array], Array], x: Array) -> Array:
    """Returns `rearrange(x)`. The function `rearrange` may only copy values and insert zeros."""
    if x.dtype != jnp.bfloat16:
        return rearrange(x)
    bits = lax.bitcast_convert_type(x, jnp.uint16)
    return lax.bitcast_convert_type(rearrange(bits), x.dtype)


@apply_as_uint16.defjvp
def _apply_jvp(
    rearrange: Callable[[Array], Array], primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    return apply_as_uint16(rearrange, *primals), rearrange(*tangents)
