"""Imports weights strictly: each source tensor is used or ignored by name, and each variable is filled once."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from flax import traverse_util

from vpjax.errors import WeightsError

Variables = dict[str, Any]


class StrictImporter:
    """Tracks the import of one checkpoint into a Flax module's variables. Any mismatch raises `WeightsError`.

    Args:
        path: The checkpoint's path, for error messages.
        tensor_names: The names of all its tensors.
        read_tensor: Reads a tensor by name.
        shapes: The module's variables, as `jax.eval_shape` gives them.
    """

    def __init__(
        self, path: Path, tensor_names: Iterable[str], read_tensor: Callable[[str], np.ndarray], shapes: Variables
    ) -> None:
        self._path = path
        self._read_tensor = read_tensor
        self._tensor_names = frozenset(tensor_names)
        self._unused_names = set(self._tensor_names)
        self._unfilled_shapes = traverse_util.flatten_dict(shapes, sep="/")
        self._variables: dict[str, Any] = {}

    def take_tensor(self, name: str) -> np.ndarray:
        """Reads the source tensor `name`, and marks it as used."""
        if name not in self._tensor_names:
            raise self._make_error(f"it has no tensor {name}")
        self._unused_names.discard(name)
        return self._read_tensor(name)

    def ignore_tensors(self, pattern: str) -> None:
        """Marks as used each source tensor whose whole name matches the regular expression `pattern`."""
        self._unused_names = {name for name in self._unused_names if not re.fullmatch(pattern, name)}

    def fill_variable(self, target: str, value: Any) -> None:
        """Sets the variable at the path `target`, such as `params/head/kernel`, to the array `value`."""
        if target in self._variables:
            raise self._make_error(f"{target} is filled twice")
        if target not in self._unfilled_shapes:
            raise self._make_error(f"{target} is not a variable of the network")
        expected_shape = self._unfilled_shapes.pop(target).shape
        if value.shape != expected_shape:
            raise self._make_error(f"{target} has shape {value.shape}, not {expected_shape}")
        self._variables[target] = value

    def collect_variables(self) -> Variables:
        """Returns the nested variables, after checking that no tensor is unused and no variable is unfilled."""
        if unused := self._unused_names:
            raise self._make_error(f"{len(unused)} tensors are left over, such as {min(unused)}")
        if unfilled := self._unfilled_shapes:
            raise self._make_error(f"{len(unfilled)} variables are not filled, such as {min(unfilled)}")
        return traverse_util.unflatten_dict(self._variables, sep="/")

    def _make_error(self, cause: str) -> WeightsError:
        return WeightsError(f"{self._path} doesn't fit the network: {cause}. Use the weights that the config names.")
