"""Imports wav2vec 2.0 Base CTC checkpoints, in the layout of `transformers`, into `Wav2Vec2`."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import safetensors
from jax.typing import DTypeLike

from vpjax.checkpoints.strict_importer import StrictImporter, Variables
from vpjax.checkpoints.transformers_importer import TransformersImporter
from vpjax.errors import WeightsError
from vpjax.models.wav2vec2 import Wav2Vec2, Wav2Vec2Config

_BLOCK_DENSE = {
    "query": "attention.q_proj",
    "key": "attention.k_proj",
    "value": "attention.v_proj",
    "out": "attention.out_proj",
    "widen": "feed_forward.intermediate_dense",
    "narrow": "feed_forward.output_dense",
}


def read_config(path: Path) -> Wav2Vec2Config:
    """Reads the architecture from the `config.json` at `path`."""
    config = json.loads(path.read_bytes())
    if config["do_stable_layer_norm"] or config["feat_extract_norm"] != "group":
        raise WeightsError(f"{path} describes a wav2vec 2.0 that normalizes as Large does. Use a Base model.")
    return Wav2Vec2Config(
        vocabulary_size=config["vocab_size"],
        layers=config["num_hidden_layers"],
        width=config["hidden_size"],
        heads=config["num_attention_heads"],
        feed_forward_width=config["intermediate_size"],
        conv_channels=config["conv_dim"][0],
        conv_sizes=tuple(config["conv_kernel"]),
        conv_strides=tuple(config["conv_stride"]),
        position_size=config["num_conv_pos_embeddings"],
        position_groups=config["num_conv_pos_embedding_groups"],
    )


def read_tokens(path: Path) -> list[str]:
    """Reads each token's text, in id order, from the `vocab.json` at `path`. It is empty for special tokens."""
    ids_by_token = json.loads(path.read_bytes())
    tokens = sorted(ids_by_token, key=ids_by_token.get)
    return ["" if token.startswith("<") else token.replace("|", " ").lower() for token in tokens]


def read_variables(path: Path, config: Wav2Vec2Config, dtype: DTypeLike = jnp.float32) -> Variables:
    """Imports the safetensors file at `path` for `Wav2Vec2(config)`, with the large kernels in `dtype`."""
    samples = np.zeros((1, 4000), np.float32)
    shapes = jax.eval_shape(Wav2Vec2(config).init, jax.random.key(0), samples, np.array([4000]))
    with safetensors.safe_open(path, "numpy") as file:
        importer = TransformersImporter(path, file.keys(), file.get_tensor, shapes, dtype)
        for index in range(len(config.conv_sizes)):
            kernel = importer.take_tensor(f"wav2vec2.feature_extractor.conv_layers.{index}.conv.weight").swapaxes(1, 2)
            kernel = kernel.reshape(len(kernel), -1)
            importer.fill_variable(f"params/conv_{index}/kernel", kernel.T if index == 0 else kernel.astype(dtype))
        importer.import_norm("conv_0", "wav2vec2.feature_extractor.conv_layers.0.layer_norm")
        importer.import_norm("conv_norm", "wav2vec2.feature_projection.layer_norm")
        importer.import_dense("project", "wav2vec2.feature_projection.projection")
        _import_position(importer, config, shapes["params"]["position"]["kernel"].shape, dtype)
        importer.import_norm("input_norm", "wav2vec2.encoder.layer_norm")
        for index in range(config.layers):
            for target, source in _BLOCK_DENSE.items():
                importer.import_dense(f"block_{index}/{target}", f"wav2vec2.encoder.layers.{index}.{source}")
            importer.import_norm(f"block_{index}/attention_norm", f"wav2vec2.encoder.layers.{index}.layer_norm")
            importer.import_norm(f"block_{index}/final_norm", f"wav2vec2.encoder.layers.{index}.final_layer_norm")
        importer.import_dense("head", "lm_head")
    importer.ignore_tensors(r"wav2vec2\.masked_spec_embed")
    return importer.collect_variables()


def _import_position(
    importer: StrictImporter, config: Wav2Vec2Config, shape: tuple[int, ...], dtype: DTypeLike
) -> None:
    """Imports the positional convolution, with its weight norm folded in, as a kernel of the given `shape`."""
    source = "wav2vec2.encoder.pos_conv_embed.conv"
    gain = importer.take_tensor(f"{source}.weight_g")
    direction = importer.take_tensor(f"{source}.weight_v")
    kernel = gain * direction / np.sqrt(np.square(direction).sum((0, 1), np.float64), dtype=np.float32)
    channels = config.width // config.position_groups
    # From [group and out, in, tap] to [group, run of taps and out, tap in the run and in].
    kernel = kernel.reshape(config.position_groups, channels, channels, shape[1] // channels, -1)
    importer.fill_variable("params/position/kernel", kernel.transpose(0, 3, 1, 4, 2).reshape(shape).astype(dtype))
    importer.fill_variable("params/position/bias", importer.take_tensor(f"{source}.bias"))
