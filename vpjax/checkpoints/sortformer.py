"""Imports Nemotron 3 Diarization checkpoints, in the layout of `transformers`, into `Sortformer`."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import safetensors
from flax import traverse_util
from jax.typing import DTypeLike

from vpjax.checkpoints.quantization import quantize_layer
from vpjax.checkpoints.strict_importer import StrictImporter, Variables
from vpjax.features.mel import MelConfig
from vpjax.models.sortformer import Sortformer, SortformerConfig

_ENCODER = "model.audio_tower"
_DENSE = {"projection": "model.proj", "head_hidden": "classifier.dense", "head_out": "classifier.out_proj"}
_NORMS = {"input_norm": f"{_ENCODER}.input_layer_norm", "output_norm": f"{_ENCODER}.layer_norm"}
_BLOCK_DENSE = {"attention_out": "self_attn.o_proj", "feed_forward_in": "mlp.fc1", "feed_forward_out": "mlp.fc2"}
_BLOCK_NORMS = {"attention_norm": "layer_norm1", "feed_forward_norm": "layer_norm2"}


def read_config(path: Path) -> tuple[SortformerConfig, MelConfig]:
    """Reads the architecture and its input features from the `config.json` at `path`."""
    config = json.loads(path.read_bytes())
    encoder = config["audio_config"]
    network = SortformerConfig(
        layers=encoder["num_hidden_layers"],
        width=encoder["hidden_size"],
        heads=encoder["num_attention_heads"],
        feed_forward_width=encoder["intermediate_size"],
        rotary_base=encoder["rope_parameters"]["rope_theta"],
        stacked_frames=encoder["subsampling_factor"],
        head_width=config["head_config"]["hidden_size"],
        max_speakers=config["head_config"]["num_speakers"],
    )
    return network, MelConfig(bands=encoder["num_mel_bins"])


def read_variables(path: Path, config: SortformerConfig, mel: MelConfig, dtype: DTypeLike = jnp.float32) -> Variables:
    """Imports a checkpoint for `Sortformer`.

    Args:
        path: The safetensors file.
        config: The architecture.
        mel: The input features.
        dtype: The type of the blocks' kernels, which are nearly all of the model. With int8, they are quantized and
            their scales are added.
    """
    features = np.zeros((1, config.stacked_frames, mel.bands), np.float32)
    shapes = jax.eval_shape(Sortformer(config).init, jax.random.key(0), features, np.array([1]))
    with safetensors.safe_open(path, "numpy") as file:
        importer = StrictImporter(path, file.keys(), file.get_tensor, shapes)
        _import_embedding_and_head(importer)
        _import_blocks(importer, config.layers)
    variables = traverse_util.flatten_dict(importer.collect_variables(), sep="/")

    for name in ("attention_in", *_BLOCK_DENSE):
        if jnp.dtype(dtype) == jnp.int8:
            quantize_layer(variables, f"blocks/{name}")
        else:
            kernel_path = f"params/blocks/{name}/kernel"
            variables[kernel_path] = variables[kernel_path].astype(dtype, copy=False)
    return traverse_util.unflatten_dict(variables, sep="/")


def _import_embedding_and_head(importer: StrictImporter) -> None:
    def copy_tensor(target: str, source: str) -> None:
        importer.fill_variable(f"params/{target}", importer.take_tensor(source))

    copy_tensor("embedding/kernel", f"{_ENCODER}.embedder.projection.weight")
    copy_tensor("silence_embedding", "silence_embeds")
    for layers, weight_name in ((_DENSE, "kernel"), (_NORMS, "scale")):
        for target, source in layers.items():
            copy_tensor(f"{target}/{weight_name}", f"{source}.weight")
            copy_tensor(f"{target}/bias", f"{source}.bias")
    importer.fill_variable("params/upsampling/kernel", importer.take_tensor("model.upsampler.conv.weight").T)
    copy_tensor("upsampling/bias", "model.upsampler.conv.bias")


def _import_blocks(importer: StrictImporter, layer_count: int) -> None:
    def stack_tensors(name: str) -> np.ndarray:
        return np.stack([importer.take_tensor(f"{_ENCODER}.layers.{index}.{name}") for index in range(layer_count)])

    projections = [stack_tensors(f"self_attn.{name}.weight") for name in ("q_proj", "k_proj", "v_proj")]
    importer.fill_variable("params/blocks/attention_in/kernel", np.concatenate(projections, axis=1))
    for layers, weight_name in ((_BLOCK_DENSE, "kernel"), (_BLOCK_NORMS, "scale")):
        for target, source in layers.items():
            importer.fill_variable(f"params/blocks/{target}/{weight_name}", stack_tensors(f"{source}.weight"))
            importer.fill_variable(f"params/blocks/{target}/bias", stack_tensors(f"{source}.bias"))
