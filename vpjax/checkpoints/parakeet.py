"""Imports Parakeet CTC checkpoints, in the layout of `transformers`, into `ConformerCTC`."""

import dataclasses
import json
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax.typing import DTypeLike

from vpjax.checkpoints.mapped_file import MappedFile
from vpjax.checkpoints.quantization import quantize_layer
from vpjax.checkpoints.strict_importer import StrictImporter, Variables
from vpjax.features.mel import MelConfig
from vpjax.models.conformer import ConformerConfig, ConformerCTC, encode_relative_positions
from vpjax.models.layers import DERIVED_COLLECTION

_TABLED_FRAMES = 401  # a window of 32 s; for a longer clip, the relative positions are projected at run time
_BLOCK_DENSE = {
    "first_in": "feed_forward1.linear1",
    "first_out": "feed_forward1.linear2",
    "second_in": "feed_forward2.linear1",
    "second_out": "feed_forward2.linear2",
    "conv_in": "conv.pointwise_conv1",
    "conv_out": "conv.pointwise_conv2",
    "attention/query": "self_attn.q_proj",
    "attention/key": "self_attn.k_proj",
    "attention/value": "self_attn.v_proj",
    "attention/out": "self_attn.o_proj",
}
_BLOCK_NORMS = {
    "first_norm": "norm_feed_forward1",
    "second_norm": "norm_feed_forward2",
    "attention_norm": "norm_self_att",
    "conv_norm": "norm_conv",
    "conv_batch_norm": "conv.norm",
    "final_norm": "norm_out",
}


def read_config(path: Path) -> tuple[ConformerConfig, MelConfig]:
    """Reads the architecture and its input features from the `config.json` at `path`."""
    config = json.loads(path.read_bytes())
    encoder = config["encoder_config"]
    network = ConformerConfig(
        vocabulary_size=config["vocab_size"],
        layers=encoder["num_hidden_layers"],
        width=encoder["hidden_size"],
        heads=encoder["num_attention_heads"],
        feed_forward_width=encoder["intermediate_size"],
        conv_size=encoder["conv_kernel_size"],
        subsampling_stages=encoder["subsampling_factor"].bit_length() - 1,
        subsampling_channels=encoder["subsampling_conv_channels"],
        scale_input=encoder["scale_input"],
        dropout=encoder["dropout"],
    )
    return network, MelConfig(bands=encoder["num_mel_bins"])


def read_tokens(path: Path) -> list[str]:
    """Reads the word pieces, in id order and without the blank, from the `tokenizer.json` at `path`."""
    ids_by_token = json.loads(path.read_bytes())["model"]["vocab"]
    return sorted(ids_by_token, key=ids_by_token.get)


def read_variables(path: Path, config: ConformerConfig, mel: MelConfig, dtype: DTypeLike = jnp.float32) -> Variables:
    """Imports a checkpoint for `ConformerCTC`.

    Args:
        path: The safetensors file.
        config: The architecture.
        mel: The input features.
        dtype: The type of the blocks' kernels, which are nearly all of the model.
    """
    return jax.tree.map(np.array, _import_views(MappedFile(path), config, mel, dtype))


def read_for_inference(path: Path, config: ConformerConfig, mel: MelConfig, dtype: DTypeLike) -> Variables:
    """Like `read_variables`, but also precomputes the projections of the relative positions.

    `dtype` may be int8, which quantizes the blocks' kernels and adds their scales.
    """
    use_int8 = jnp.dtype(dtype) == jnp.int8
    file = MappedFile(path)
    variables = traverse_util.flatten_dict(
        _import_views(file, config, mel, jnp.float32 if use_int8 else dtype), sep="/"
    )
    position_encodings = np.asarray(encode_relative_positions(_TABLED_FRAMES, config.width))
    for index in range(config.layers):
        block = f"encoder/block_{index}"
        position_kernel = variables[f"params/{block}/attention/position/kernel"].astype(np.float32)
        variables[f"{DERIVED_COLLECTION}/{block}/attention/projected_distances"] = (
            position_encodings @ position_kernel.T
        )
        if use_int8:
            for name in _BLOCK_DENSE:
                quantize_layer(variables, f"{block}/{name}")
        file.release_pages()
    return traverse_util.unflatten_dict(variables, sep="/")


def _import_views(file: MappedFile, config: ConformerConfig, mel: MelConfig, dtype: DTypeLike) -> Variables:
    """Returns the variables, as views of `file` wherever they need no conversion."""
    features = np.zeros((1, 16, mel.bands), np.float32)
    lengths = np.array([16])
    one_block_model = ConformerCTC(dataclasses.replace(config, layers=1))
    shapes = jax.eval_shape(one_block_model.init, jax.random.key(0), features, lengths)
    for collection in shapes.values():
        encoder = collection["encoder"]
        encoder |= {f"block_{index}": encoder["block_0"] for index in range(config.layers)}
    importer = StrictImporter(file.path, file.tensors, file.tensors.__getitem__, shapes)
    _import_subsampling_and_head(importer, config)
    for index in range(config.layers):
        _import_block(importer, index, dtype)
    importer.ignore_tensors(r".*\.num_batches_tracked")
    return importer.collect_variables()


def _convert_to_matrix(weight: np.ndarray) -> np.ndarray:
    """Converts a linear layer's or a 1 x 1 convolution's weight to [out, in]."""
    return weight.reshape(len(weight), -1)


def _move_channels_last(weight: np.ndarray) -> np.ndarray:
    """Converts a depthwise convolution's weight from [channels, 1, *sizes] to [*sizes, channels]."""
    return np.moveaxis(weight[:, 0], 0, -1)


def _import_subsampling_and_head(importer: StrictImporter, config: ConformerConfig) -> None:
    def import_layer(target: str, source: str, convert: Callable[[np.ndarray], np.ndarray]) -> None:
        importer.fill_variable(f"params/{target}/kernel", convert(importer.take_tensor(f"{source}.weight")))
        importer.fill_variable(f"params/{target}/bias", importer.take_tensor(f"{source}.bias"))

    target = "encoder/subsampling"
    source = "encoder.subsampling"
    import_layer(f"{target}/depthwise_0", f"{source}.layers.0", _move_channels_last)
    for stage in range(1, config.subsampling_stages):
        import_layer(f"{target}/depthwise_{stage}", f"{source}.layers.{3 * stage - 1}", _move_channels_last)
        import_layer(f"{target}/pointwise_{stage}", f"{source}.layers.{3 * stage}", _convert_to_matrix)
    import_layer(f"{target}/project", f"{source}.linear", _convert_to_matrix)
    import_layer("head", "ctc_head", _convert_to_matrix)


def _import_block(importer: StrictImporter, index: int, dtype: DTypeLike) -> None:
    def take_tensor(name: str) -> np.ndarray:
        return importer.take_tensor(f"encoder.layers.{index}.{name}")

    def fill_variable(name: str, value: np.ndarray, collection: str = "params") -> None:
        importer.fill_variable(f"{collection}/encoder/block_{index}/{name}", value)

    for target, source in _BLOCK_DENSE.items():
        fill_variable(f"{target}/kernel", _convert_to_matrix(take_tensor(f"{source}.weight")).astype(dtype, copy=False))
        fill_variable(f"{target}/bias", take_tensor(f"{source}.bias"))
    for target, source in _BLOCK_NORMS.items():
        fill_variable(f"{target}/scale", take_tensor(f"{source}.weight"))
        fill_variable(f"{target}/bias", take_tensor(f"{source}.bias"))
    fill_variable(
        "attention/position/kernel", take_tensor("self_attn.relative_k_proj.weight").astype(dtype, copy=False)
    )
    fill_variable("attention/content_bias", take_tensor("self_attn.bias_u"))
    fill_variable("attention/position_bias", take_tensor("self_attn.bias_v"))
    fill_variable("conv_depthwise/kernel", _move_channels_last(take_tensor("conv.depthwise_conv.weight")))
    fill_variable("conv_depthwise/bias", take_tensor("conv.depthwise_conv.bias"))
    fill_variable("conv_batch_norm/mean", take_tensor("conv.norm.running_mean"), "batch_stats")
    fill_variable("conv_batch_norm/var", take_tensor("conv.norm.running_var"), "batch_stats")
