"""Checks that a SpeechBrain model's `hyperparams.yaml` describes the front end and network that vpjax implements.

A checkpoint trained on other features has tensors of the same shapes, so it would load and give wrong embeddings.
The file's tags, such as `!new:`, are calls to Python. It is only parsed here, and no tag is interpreted.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from vpjax.errors import WeightsError
from vpjax.utils import path_checks, safe_yaml

FILE_NAME = "hyperparams.yaml"

_MAX_REFERENCE_HOPS = 16
_FBANK_TAG = "!new:speechbrain.lobes.features.Fbank"
_NORMALIZATION_TAG = "!new:speechbrain.processing.features.InputNormalization"
# The supported values of each argument that changes the features.
_FBANK_ARGUMENTS = {
    "deltas": ["false"],
    "context": ["false"],
    "requires_grad": ["false"],
    "sample_rate": ["16000"],
    "f_min": ["0"],
    "f_max": ["null", "8000"],
    "n_fft": ["400"],
    "filter_shape": ["triangular"],
    "win_length": ["25"],
    "hop_length": ["10"],
}
_NORMALIZATION_ARGUMENTS = {"mean_norm": ["true"], "std_norm": ["false"], "norm_type": ["sentence"]}
_NORMALIZATION_DEFAULTS = {"std_norm": "true", "norm_type": "global"}  # these defaults are not supported


def check_hyperparams(checkpoint_path: Path, dilations: Sequence[int]) -> None:
    """Raises `WeightsError` if the `hyperparams.yaml` of a checkpoint differs from the published recipes.

    Args:
        checkpoint_path: The path of `embedding_model.ckpt`. Without a `hyperparams.yaml`, nothing is checked.
        dilations: The dilation of each layer, with which the network will run.
    """
    path = _locate_hyperparams(checkpoint_path)
    if path is None:
        return
    hyperparams = _Hyperparams(path)
    hyperparams.check_module("compute_features", _FBANK_TAG, _FBANK_ARGUMENTS, {})
    hyperparams.check_module("mean_var_norm", _NORMALIZATION_TAG, _NORMALIZATION_ARGUMENTS, _NORMALIZATION_DEFAULTS)
    supported_dilations = [str(list(dilations))]
    hyperparams.check_arguments(
        "embedding_model", dict.fromkeys(["dilations", "tdnn_dilations"], supported_dilations), {}
    )


def _locate_hyperparams(checkpoint_path: Path) -> Path | None:
    """Looks beside the checkpoint, and then in the directory of the training run that wrote a `CKPT+*`."""
    checkpoint_directory = checkpoint_path.absolute().parent
    directories = [checkpoint_directory]
    if checkpoint_directory.name.startswith("CKPT+"):
        save_directory = checkpoint_directory.parent
        directories.append(save_directory.parent if save_directory.name == "save" else save_directory)
    paths = (directory / FILE_NAME for directory in directories)
    return next(filter(path_checks.is_file, paths), None)


class _Hyperparams:
    """The syntax tree of one `hyperparams.yaml`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._top_level = _list_entries(safe_yaml.compose_document(safe_yaml.read_limited(path), str(path)))
        # SpeechBrain runs what `modules` names, which usually refers to the top-level entry of the same name.
        self._modules = self._top_level | _list_entries(self._top_level.get("modules"))

    def check_module(
        self, name: str, tag: str, supported_values: Mapping[str, list[str]], defaults: Mapping[str, str]
    ) -> None:
        """Checks that the module `name` has the class in `tag`, and then checks its arguments."""
        module = self._resolve_reference(self._modules.get(name))
        if module is None:
            raise self._make_error(f"it has no {name}")
        if module.tag != tag:
            raise self._make_error(f"{name} is {module.tag}, not {tag}")
        if isinstance(module, yaml.SequenceNode):
            raise self._make_error(f"the arguments of {name} are not named")
        self.check_arguments(name, supported_values, defaults)

    def check_arguments(
        self, name: str, supported_values: Mapping[str, list[str]], defaults: Mapping[str, str]
    ) -> None:
        """Checks the arguments of the module `name`. An omitted argument is supported unless `defaults` lists it."""
        arguments = _list_entries(self._resolve_reference(self._modules.get(name)))
        for argument, values in supported_values.items():
            if argument in arguments:
                value = self._format_value(arguments[argument])
            else:
                value = defaults.get(argument, values[0])
            if value not in values:
                raise self._make_error(f"{name}.{argument} is {value[:80]}, not {values[0]}")

    def _resolve_reference(self, node: yaml.Node | None) -> yaml.Node | None:
        """Follows `!ref <key>`. An expression, such as `!ref <key> * 2`, is returned as it is."""
        for _ in range(_MAX_REFERENCE_HOPS):
            if not isinstance(node, yaml.ScalarNode) or node.tag != "!ref":
                break
            match = re.fullmatch(r"<(\w+)>", node.value)
            if not match or match[1] not in self._top_level:
                break
            node = self._top_level[match[1]]
        return node

    def _format_value(self, node: yaml.Node) -> str:
        """Spells a scalar, or a list of scalars, as the tables of supported values do."""
        resolved_node = self._resolve_reference(node)
        if isinstance(resolved_node, yaml.SequenceNode):
            items = [_format_scalar(self._resolve_reference(item)) for item in resolved_node.value]
            return f"[{', '.join(items)}]"
        return _format_scalar(resolved_node)

    def _make_error(self, cause: str) -> WeightsError:
        return WeightsError(
            f"{self._path} describes another front end or network than the published VoxCeleb recipes': {cause}. "
            "Its embeddings would be wrong. Use a model of those recipes."
        )


def _list_entries(node: yaml.Node | None) -> dict[str, yaml.Node]:
    if not isinstance(node, yaml.MappingNode):
        return {}
    return {key.value: value for key, value in node.value if isinstance(key, yaml.ScalarNode)}


def _format_scalar(node: yaml.Node | None) -> str:
    if not isinstance(node, yaml.ScalarNode):
        return "a nested value"
    if node.tag.endswith(":null"):
        return "null"
    return node.value[:80].lower().removesuffix(".0")
