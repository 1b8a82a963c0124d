"""Selects the implementation of an operation by the platform that the program is lowered for."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
from jax import lax


def with_cpu_implementation[**P, R](cpu_function: Callable[..., R]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Returns a decorator that replaces a function with `cpu_function` in programs that are lowered for a CPU.

    Both implementations are traced and one is lowered, so `jax.export` for another platform gets the right one, and
    `grad` and `vmap` work on the result. The decorated function's positional parameters are arrays, and its
    keyword-only parameters are static. `inspect.unwrap` returns the stock implementation.

    Args:
        cpu_function: Takes the same parameters as the decorated function, and is passed all of them.
    """

    def decorate(stock_function: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(stock_function)
        static_names = [name for name, value in signature.parameters.items() if value.kind is value.KEYWORD_ONLY]

        @functools.wraps(stock_function)
        def dispatch(*args: Any, **kwargs: Any) -> R:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            return lax.platform_dependent(
                cpu=functools.partial(cpu_function, *bound.args, **bound.kwargs),
                default=functools.partial(stock_function, *bound.args, **bound.kwargs),
            )

        # With `jit`, layers of equal shapes are traced once.
        return jax.jit(dispatch, static_argnames=static_names)

    return decorate
