"""Imports the dense and normalization layers of a safetensors checkpoint in the layout of `transformers`."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from jax.typing import DTypeLike

from vpjax.checkpoints.strict_importer import StrictImporter, Variables


class TransformersImporter(StrictImporter):
    """In each method, `target` is a path below `params`, and `source` is a tensor's name or a layer's.

    Args:
        path: The checkpoint's path, for error messages.
        tensor_names: The names of all its tensors.
        read_tensor: Reads a tensor by name.
        shapes: The module's variables, as `jax.eval_shape` gives them.
        dtype: The type of the dense layers' kernels.
    """

    def __init__(
        self,
        path: Path,
        tensor_names: Iterable[str],
        read_tensor: Callable[[str], np.ndarray],
        shapes: Variables,
        dtype: DTypeLike,
    ) -> None:
        super().__init__(path, tensor_names, read_tensor, shapes)
        self._dtype = dtype

    def import_tensor(self, target: str, source: str) -> None:
        """Imports the tensor `source` as `target`, in float32."""
        self.fill_variable(f"params/{target}", self.take_tensor(source).astype(np.float32))

    def import_dense(self, target: str, source: str, has_bias: bool = True) -> None:
        """Imports the linear layer `source` as the `Dense` layer `target`, with its bias if `has_bias`."""
        self.fill_variable(f"params/{target}/kernel", self.take_tensor(f"{source}.weight").astype(self._dtype))
        if has_bias:
            self.import_tensor(f"{target}/bias", f"{source}.bias")

    def import_norm(self, target: str, source: str) -> None:
        """Imports the layer normalization `source` as `target`."""
        self.import_tensor(f"{target}/scale", f"{source}.weight")
        self.import_tensor(f"{target}/bias", f"{source}.bias")
