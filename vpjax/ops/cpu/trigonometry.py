"""Sines by a Taylor series, which vectorizes. XLA's own sine is scalar code on a CPU."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

_SERIES_ORDER = 11


def sin(x: Array) -> Array:
    """Implements `ops.sin`."""
    half_turns = x * (1 / np.pi)
    nearest_integer = jnp.round(half_turns)
    sign = 1 - 2 * nearest_integer + 4 * jnp.floor(nearest_integer / 2)  # -1 where `nearest_integer` is odd
    return _evaluate_series(half_turns - nearest_integer) * sign


def sin_squared(x: Array) -> Array:
    """Implements `ops.sin_squared`."""
    half_turns = x * (1 / np.pi)
    return jnp.square(_evaluate_series(half_turns - jnp.round(half_turns)))


def _evaluate_series(half_turns: Array) -> Array:
    """Returns `sin(pi * half_turns)` within 1e-7, for `half_turns` from -0.5 to 0.5."""
    series = jnp.zeros_like(half_turns)
    for order in range(_SERIES_ORDER, 0, -2):
        coefficient = (-1) ** (order // 2) * np.pi**order / math.factorial(order)
        series = series * jnp.square(half_turns) + coefficient
    return series * half_turns
