"""Pads arrays to the fixed shapes that a compiled step needs."""

import numpy as np
import numpy.typing as npt


def pad_to_length(values: np.ndarray, length: int, dtype: npt.DTypeLike | None = None) -> np.ndarray:
    """Returns `values` [n, ...], where n <= `length`, zero-padded to [length, ...] and optionally cast to `dtype`."""
    padded = np.empty((length, *values.shape[1:]), values.dtype if dtype is None else dtype)
    padded[len(values) :] = 0
    padded[: len(values)] = values
    return padded
