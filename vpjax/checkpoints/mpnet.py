"""Imports MPNet checkpoints, in the layout of `transformers`, into `Mpnet`."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import safetensors
from jax.typing import DTypeLike

from vpjax.checkpoints.strict_importer import Variables
from vpjax.checkpoints.transformers_importer import TransformersImporter
from vpjax.errors import WeightsError
from vpjax.models.mpnet import Mpnet, MpnetConfig

_BLOCK_DENSE = {
    "attention/query": "attention.attn.q",
    "attention/key": "attention.attn.k",
    "attention/value": "attention.attn.v",
    "attention/out": "attention.attn.o",
    "widen": "intermediate.dense",
    "narrow": "output.dense",
}


def read_config(path: Path) -> MpnetConfig:
    """Reads the architecture from the `config.json` at `path`."""
    config = json.loads(path.read_bytes())
    if config.get("model_type") != "mpnet":
        raise WeightsError(f"{path} has model_type={config.get('model_type')!r}, but a text encoder must be mpnet.")
    return MpnetConfig(
        vocabulary_size=config["vocab_size"],
        positions=config["max_position_embeddings"],
        layers=config["num_hidden_layers"],
        width=config["hidden_size"],
        heads=config["num_attention_heads"],
        feed_forward_width=config["intermediate_size"],
        distance_buckets=config["relative_attention_num_buckets"],
        norm_epsilon=config["layer_norm_eps"],
    )


def read_vocabulary(path: Path) -> dict[str, int]:
    """Reads the id of each word piece from the `tokenizer.json` at `path`."""
    return json.loads(path.read_bytes())["model"]["vocab"]


def read_variables(path: Path, config: MpnetConfig, dtype: DTypeLike = jnp.float32) -> Variables:
    """Imports the safetensors file at `path` for `Mpnet(config)`, with the large kernels in `dtype`."""
    shapes = jax.eval_shape(Mpnet(config).init, jax.random.key(0), np.zeros((1, 1), int), np.ones(1, int))
    with safetensors.safe_open(path, "numpy") as file:
        importer = TransformersImporter(path, file.keys(), file.get_tensor, shapes, dtype)
        importer.import_tensor("embed/embedding", "embeddings.word_embeddings.weight")
        importer.import_tensor("positions", "embeddings.position_embeddings.weight")
        importer.import_tensor("distance_bias", "encoder.relative_attention_bias.weight")
        importer.import_norm("input_norm", "embeddings.LayerNorm")
        for index in range(config.layers):
            for target, source in _BLOCK_DENSE.items():
                importer.import_dense(f"block_{index}/{target}", f"encoder.layer.{index}.{source}")
            importer.import_norm(f"block_{index}/attention_norm", f"encoder.layer.{index}.attention.LayerNorm")
            importer.import_norm(f"block_{index}/final_norm", f"encoder.layer.{index}.output.LayerNorm")
    importer.ignore_tensors(r"pooler\..*|embeddings\.position_ids")
    return importer.collect_variables()
