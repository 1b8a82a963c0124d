"""Imports SpeechBrain's x-vector and ECAPA-TDNN checkpoints into `Tdnn`.

Sizes are read from the tensors. A checkpoint doesn't hold its dilations or features, so those are the published
recipes': filter banks less each band's mean. The checkpoint's `hyperparams.yaml` must agree.
"""

import os
import re
from pathlib import Path

import jax
import numpy as np

from vpjax.checkpoints import bundled
from vpjax.checkpoints.speechbrain_hyperparams import check_hyperparams
from vpjax.checkpoints.strict_importer import StrictImporter, Variables
from vpjax.checkpoints.torch_checkpoint import read_tensors
from vpjax.errors import WeightsError
from vpjax.features.filterbanks import FeatureConfig
from vpjax.models.tdnn import Tdnn, TdnnConfig
from vpjax.utils import files, object_store, path_checks

FILE_NAME = "embedding_model.ckpt"
_XVECTOR_DILATIONS = (1, 2, 3, 1, 1)
_ECAPA_DILATIONS = (1, 2, 3, 4, 1)
_ECAPA_BLOCK_INDICES = (1, 2, 3)


def locate_checkpoint(name_or_path: str | os.PathLike[str]) -> Path | None:
    """Returns the SpeechBrain checkpoint at `name_or_path`, or None if there is none.

    In a training run's directory, it is the one in the last `CKPT+*` subdirectory, which may be below `save`.
    """
    if name_or_path in bundled.list_bundled_models() or object_store.is_url(name_or_path):
        return None
    path = files.parse_local_path(name_or_path)
    if path_checks.is_dir(path):
        trained_paths = [*path.glob(f"CKPT+*/{FILE_NAME}"), *path.glob(f"save/CKPT+*/{FILE_NAME}")]
        path /= FILE_NAME
        if trained_paths and not path_checks.is_file(path):
            path = max(trained_paths, key=_parse_checkpoint_numbers)
    return path if path.suffix == ".ckpt" and path_checks.is_file(path) else None


def read_checkpoint(path: Path) -> tuple[TdnnConfig, FeatureConfig, Variables]:
    """Imports the checkpoint at `path`, and returns the network's config, its input features and its variables."""
    tensors = read_tensors(path)
    if any(name.startswith("blocks_features.") for name in tensors):
        raise WeightsError(
            f"{path} is the 2026 challenge's attacker, ECAPA on WavLM-Large, which vpjax does not implement. "
            "Wrap it in a class with `embed(waveforms)`, and pass --attacker=package.module:Name."
        )
    is_ecapa = "mfa.conv.conv.weight" in tensors
    try:
        config = _infer_ecapa_config(tensors) if is_ecapa else _infer_xvector_config(tensors)
        first_kernel = tensors["blocks.0.conv.conv.weight" if is_ecapa else "blocks.0.conv.weight"]
        band_count = first_kernel.shape[1]
    except (KeyError, ValueError, IndexError) as error:
        raise WeightsError(f"{path} is not SpeechBrain's x-vector or ECAPA-TDNN of five layers ({error}).") from None
    check_hyperparams(path, config.dilations)
    features = np.zeros((1, 16, band_count), np.float32)
    shapes = jax.eval_shape(Tdnn(config).init, jax.random.key(0), features, np.array([16]))
    importer = _TdnnImporter(path, tensors, lambda name: tensors[name].astype(np.float32), shapes)
    if is_ecapa:
        importer.import_ecapa(config)
    else:
        importer.import_xvector(config)
    importer.ignore_tensors(r".*\.num_batches_tracked")
    return config, FeatureConfig("speechbrain", band_count, "bands"), importer.collect_variables()


def _parse_checkpoint_numbers(path: Path) -> list[int]:
    """Returns the numbers in the name of the directory of `path`: an epoch, or a date, a time and a counter."""
    return [int(digits) for digits in re.findall(r"\d+", path.parent.name)]


def _infer_xvector_config(tensors: dict[str, np.ndarray]) -> TdnnConfig:
    # Each layer is three blocks: a convolution with a kernel of [out, in, size], an activation and a normalization.
    kernel_shapes = [tensors[f"blocks.{3 * index}.conv.weight"].shape for index in range(len(_XVECTOR_DILATIONS))]
    return TdnnConfig(
        architecture="xvector",
        channels=tuple(shape[0] for shape in kernel_shapes),
        sizes=tuple(shape[2] for shape in kernel_shapes),
        dilations=_XVECTOR_DILATIONS,
        embedding_size=len(tensors["blocks.16.w.weight"]),
    )


def _infer_ecapa_config(tensors: dict[str, np.ndarray]) -> TdnnConfig:
    def count_output_channels(convolution: str) -> int:
        return tensors[f"{convolution}.conv.weight"].shape[0]

    def get_kernel_size(convolution: str) -> int:
        return tensors[f"{convolution}.conv.weight"].shape[-1]

    input_convolutions = [f"blocks.{index}.tdnn1.conv" for index in _ECAPA_BLOCK_INDICES]
    res2net_convolutions = [f"blocks.{index}.res2net_block.blocks.0.conv" for index in _ECAPA_BLOCK_INDICES]
    channels = tuple(map(count_output_channels, ["blocks.0.conv", *input_convolutions, "mfa.conv"]))
    return TdnnConfig(
        architecture="ecapa",
        channels=channels,
        sizes=tuple(map(get_kernel_size, ["blocks.0.conv", *res2net_convolutions, "mfa.conv"])),
        dilations=_ECAPA_DILATIONS,
        embedding_size=count_output_channels("fc"),
        attention_channels=count_output_channels("asp.tdnn.conv"),
        excitation_channels=count_output_channels("blocks.1.se_block.conv1"),
        res2net_scale=channels[1] // count_output_channels(res2net_convolutions[0]),
    )


class _TdnnImporter(StrictImporter):
    """In each method, `target` is a path in `Tdnn`'s variables and `source` a prefix of tensor names."""

    def import_xvector(self, config: TdnnConfig) -> None:
        for index in range(len(config.channels)):
            self._import_conv(f"layer_{index}/conv", f"blocks.{3 * index}")
            self._import_norm(f"layer_{index}/norm", f"blocks.{3 * index + 2}")
        self.fill_variable("params/embedding/kernel", self.take_tensor("blocks.16.w.weight"))
        self.fill_variable("params/embedding/bias", self.take_tensor("blocks.16.w.bias"))

    def import_ecapa(self, config: TdnnConfig) -> None:
        self._import_layer("layer_0", "blocks.0")
        for index in _ECAPA_BLOCK_INDICES:
            has_shortcut = config.channels[index] != config.channels[index - 1]
            self._import_res2net_block(f"block_{index}", f"blocks.{index}", config.res2net_scale, has_shortcut)
        self._import_layer("layer_4", "mfa")
        # The attention's input joins each frame with the utterance's mean and deviation. `Tdnn` projects them apart.
        attention_kernel = self.take_tensor("asp.tdnn.conv.conv.weight")[..., 0]
        frame_kernel, context_kernel = np.split(attention_kernel, [config.channels[-1]], axis=1)
        self.fill_variable("params/pooling/hidden/conv/kernel", frame_kernel)
        self.fill_variable("params/pooling/context/kernel", context_kernel)
        self.fill_variable("params/pooling/hidden/conv/bias", self.take_tensor("asp.tdnn.conv.conv.bias"))
        self._import_norm("pooling/hidden/norm", "asp.tdnn.norm")
        self._import_conv("pooling/scores", "asp.conv")
        self._import_norm("pooling_norm", "asp_bn")
        self._import_conv("embedding", "fc")

    def _import_res2net_block(self, target: str, source: str, scale: int, has_shortcut: bool) -> None:
        self._import_layer(f"{target}/enter", f"{source}.tdnn1")
        for index in range(1, scale):
            self._import_layer(f"{target}/scale_{index}", f"{source}.res2net_block.blocks.{index - 1}")
        self._import_layer(f"{target}/leave", f"{source}.tdnn2")
        self._import_conv(f"{target}/squeeze", f"{source}.se_block.conv1")
        self._import_conv(f"{target}/excite", f"{source}.se_block.conv2")
        if has_shortcut:
            self._import_conv(f"{target}/shortcut", f"{source}.shortcut")

    def _import_layer(self, target: str, source: str) -> None:
        self._import_conv(f"{target}/conv", f"{source}.conv")
        self._import_norm(f"{target}/norm", f"{source}.norm")

    def _import_conv(self, target: str, source: str) -> None:
        kernel = self.take_tensor(f"{source}.conv.weight")  # [out, in, size], which becomes [out, size * in]
        self.fill_variable(f"params/{target}/kernel", kernel.swapaxes(1, 2).reshape(len(kernel), -1))
        self.fill_variable(f"params/{target}/bias", self.take_tensor(f"{source}.conv.bias"))

    def _import_norm(self, target: str, source: str) -> None:
        self.fill_variable(f"params/{target}/scale", self.take_tensor(f"{source}.norm.weight"))
        self.fill_variable(f"params/{target}/bias", self.take_tensor(f"{source}.norm.bias"))
        self.fill_variable(f"batch_stats/{target}/mean", self.take_tensor(f"{source}.norm.running_mean"))
        self.fill_variable(f"batch_stats/{target}/var", self.take_tensor(f"{source}.norm.running_var"))
