"""Loads the rows of a batch into its arrays."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np


def stack_rows[Item](
    load_row: Callable[[Item], dict[str, Any]], items: Sequence[Item], thread_count: int = 1
) -> dict[str, np.ndarray]:
    """Returns the arrays of `load_row(item)` for all `items`, as [items, ...], loaded by up to `thread_count` threads.

    Each row is copied as soon as it is loaded, while it is still in the CPU's cache.

    Raises:
        ValueError: A row's array has another shape than the first row's.
    """
    first_row = {name: np.asarray(value) for name, value in load_row(items[0]).items()}
    arrays = {name: np.empty((len(items), *value.shape), value.dtype) for name, value in first_row.items()}
    other_dtype_values: list[tuple[str, int, np.ndarray]] = []

    def store_row(row_index: int, row: dict[str, Any]) -> None:
        for name, array in arrays.items():
            value = np.asarray(row[name])
            if value.shape != array.shape[1:]:
                raise ValueError(f"load_row must return one shape for {name}, got {array.shape[1:]} and {value.shape}.")
            if value.dtype == array.dtype:
                array[row_index] = value
            else:
                other_dtype_values.append((name, row_index, value))

    def load_rows(row_indices: range) -> None:
        for row_index in row_indices:
            store_row(row_index, load_row(items[row_index]))

    store_row(0, first_row)
    remaining_indices = range(1, len(items))
    thread_count = min(thread_count, len(remaining_indices))
    if thread_count > 1:
        with ThreadPoolExecutor(thread_count) as executor:
            list(executor.map(load_rows, [remaining_indices[start::thread_count] for start in range(thread_count)]))
    else:
        load_rows(remaining_indices)

    # As in `np.stack`, rows of several dtypes are promoted to a common one.
    for name, row_index, value in other_dtype_values:
        arrays[name] = arrays[name].astype(np.result_type(arrays[name], value), copy=False)
        arrays[name][row_index] = value
    return arrays
