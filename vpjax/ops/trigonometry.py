"""Elementwise sines, which a vocoder evaluates for every channel of every sample."""

import jax.numpy as jnp
from jax import Array

from vpjax.ops.cpu import trigonometry as cpu
from vpjax.ops.dispatch import with_cpu_implementation


@with_cpu_implementation(cpu.sin)
def sin(x: Array) -> Array:
    """Returns the sine of `x`, which is in radians."""
    return jnp.sin(x)


@with_cpu_implementation(cpu.sin_squared)
def sin_squared(x: Array) -> Array:
    """Returns the square of the sine of `x`, which is in radians."""
    return jnp.square(jnp.sin(x))
