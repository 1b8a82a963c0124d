"""Starts a run from the variables of a trained model."""

import re
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from vpjax.checkpoints import exports
from vpjax.config import loader
from vpjax.errors import UsageError
from vpjax.training.optimization import Tree

# Settings that don't change the meaning of the weights.
_FINE_TUNING_MUTABLE_KEYS = re.compile(r"(.*[._])?(dropout|noise|rematerialize|beam|decoder_weight)")


def check_same_model(source: str, stored_metadata: Any, configured_metadata: Any) -> None:
    """Raises `UsageError` unless the model in `source` is the one that the config describes.

    Matching shapes are not enough: weights would load into a network with other features or dilations.

    Args:
        source: The name or path of the trained model, for the error message.
        stored_metadata: The dataclass that describes the trained model.
        configured_metadata: The same for the model to train.
    """
    differences = loader.diff_configs(loader.to_json_dict(stored_metadata), loader.to_json_dict(configured_metadata))
    for key, (stored_value, configured_value) in differences.items():
        if not _FINE_TUNING_MUTABLE_KEYS.fullmatch(key):
            raise UsageError(
                f"{source} has {key} {stored_value}, and the config has {configured_value}. "
                "To start from it, they must agree."
            )


def load_matching_variables(init: str | None, metadata: Any) -> Tree:
    """Returns the variables of the export `init`, which must match `metadata`, or `{}` if `init` is None."""
    if not init:
        return {}
    stored_metadata, variables = exports.load_export(init, type(metadata))
    check_same_model(init, stored_metadata, metadata)
    return variables


def merge_variables(variables: Tree, replacements: Tree, source: str | None) -> Tree:
    """Returns `variables` with some arrays replaced, each with its original dtype and sharding.

    Args:
        variables: The randomly initialized variables, on the devices.
        replacements: A subset of the same tree, on the host.
        source: The name or path that `replacements` came from, for error messages.
    """
    source = source or "The pretrained model"
    merged = traverse_util.flatten_dict(variables, sep="/")
    for name, replacement in traverse_util.flatten_dict(replacements, sep="/").items():
        if name not in merged:
            raise UsageError(f"{source} has the variable {name}, which the config's network lacks.")
        target = merged[name]
        if target.shape != replacement.shape:
            raise UsageError(
                f"{source} has shape {replacement.shape} for {name}, and the config's network has {target.shape}."
            )
        host_array = np.asarray(replacement, target.dtype)
        merged[name] = jax.make_array_from_callback(target.shape, target.sharding, host_array.__getitem__).copy()
    return traverse_util.unflatten_dict(merged, sep="/")
