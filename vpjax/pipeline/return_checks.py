"""Checks the values that a user's component returns, so that an error names the method and not a later stage."""

from collections.abc import Sequence

import numpy as np

from vpjax.errors import UsageError


def validate_list[Item](values: object, item_type: type[Item], count: int | None, method: str) -> list[Item]:
    """Returns the `values` from `method` as a list of `item_type`, of length `count` unless that is None."""
    if isinstance(values, str) or not isinstance(values, Sequence | np.ndarray):
        raise UsageError(f"{method} must return a list, not {type(values).__name__}.")
    if count is not None and len(values) != count:
        raise UsageError(f"{method} must return one result for each of its {count} inputs, not {len(values)}.")
    for value in values:
        if not isinstance(value, item_type):
            raise UsageError(f"{method} must return a list of {item_type.__name__}, not of {type(value).__name__}.")
    return list(values)


def validate_float_vector(values: object, description: str) -> np.ndarray:
    """Returns `values` as a float32 `[size]` array. `description` names them in an error message."""
    if not hasattr(values, "__array__"):
        raise UsageError(f"{description} must be an array, not {type(values).__name__}.")
    array = np.asarray(values)
    if array.ndim != 1:
        raise UsageError(f"{description} must be one-dimensional, not of shape {array.shape}.")
    if array.dtype.kind != "f" and array.dtype.name != "bfloat16":
        raise UsageError(f"{description} must have a floating-point dtype, not {array.dtype}.")
    return array.astype(np.float32, copy=False)
