"""Imports multilingual Whisper checkpoints, in the layout of `transformers`, into `Whisper`."""

import dataclasses
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import safetensors
from jax.typing import DTypeLike

from vpjax.checkpoints.byte_tokens import decode_vocabulary
from vpjax.checkpoints.strict_importer import Variables
from vpjax.checkpoints.transformers_importer import TransformersImporter
from vpjax.models.whisper import ENCODER_STRIDE, Whisper, WhisperConfig

_PROJECTIONS = {"query": "q_proj", "key": "k_proj", "value": "v_proj", "out": "out_proj"}


@dataclasses.dataclass(frozen=True)
class DecodingRules:
    """Holds the token ids that control decoding.

    Attributes:
        prompt: The tokens that ask for an English transcript without times.
        end_token: Ends the transcript. Each higher id is a special token.
        suppressed_tokens: The tokens of symbols that are not speech, which are never written.
        suppressed_first_tokens: The tokens that can't start a transcript.
    """

    prompt: tuple[int, ...]
    end_token: int
    suppressed_tokens: tuple[int, ...]
    suppressed_first_tokens: tuple[int, ...]


def read_config(path: Path) -> WhisperConfig:
    """Reads the architecture from the `config.json` at `path`."""
    config = json.loads(path.read_bytes())
    return WhisperConfig(
        vocabulary_size=config["vocab_size"],
        bands=config["num_mel_bins"],
        encoder_frames=config["max_source_positions"],
        max_tokens=config["max_target_positions"],
        encoder_layers=config["encoder_layers"],
        decoder_layers=config["decoder_layers"],
        width=config["d_model"],
        heads=config["encoder_attention_heads"],
        feed_forward_width=config["encoder_ffn_dim"],
    )


def read_decoding_rules(path: Path) -> DecodingRules:
    """Reads the rules for English transcription from the `generation_config.json` at `path`."""
    config = json.loads(path.read_bytes())
    return DecodingRules(
        prompt=(
            config["decoder_start_token_id"],
            config["lang_to_id"]["<|en|>"],
            config["task_to_id"]["transcribe"],
            config["no_timestamps_token_id"],
        ),
        end_token=config["eos_token_id"],
        suppressed_tokens=tuple(config["suppress_tokens"]),
        suppressed_first_tokens=tuple(config["begin_suppress_tokens"]),
    )


def read_tokens(path: Path) -> list[bytes]:
    """Reads each token's UTF-8 bytes, in id order, from the `tokenizer.json` at `path`."""
    return decode_vocabulary(json.loads(path.read_bytes())["model"]["vocab"])


def read_variables(path: Path, config: WhisperConfig, dtype: DTypeLike = jnp.float32) -> Variables:
    """Imports the safetensors file at `path` for `Whisper(config)`, with the large kernels in `dtype`."""
    features = np.zeros((1, ENCODER_STRIDE * config.encoder_frames, config.bands), np.float32)
    shapes = jax.eval_shape(Whisper(config).init, jax.random.key(0), features, np.zeros((1, 1), int))
    with safetensors.safe_open(path, "numpy") as file:
        importer = TransformersImporter(path, file.keys(), file.get_tensor, shapes, dtype)
        for index in range(2):
            source = f"model.encoder.conv{index + 1}"
            kernel = importer.take_tensor(f"{source}.weight").swapaxes(1, 2).reshape(config.width, -1)
            importer.fill_variable(f"params/encoder/conv_{index}/kernel", kernel.astype(dtype))
            importer.import_tensor(f"encoder/conv_{index}/bias", f"{source}.bias")
        embedding = importer.take_tensor("model.decoder.embed_tokens.weight")
        importer.fill_variable("params/decoder/embedding", embedding.astype(dtype))
        for part, layer_count in (("encoder", config.encoder_layers), ("decoder", config.decoder_layers)):
            importer.import_tensor(f"{part}/positions", f"model.{part}.embed_positions.weight")
            importer.import_norm(f"{part}/final_norm", f"model.{part}.layer_norm")
            for index in range(layer_count):
                _import_block(importer, f"{part}/block_{index}", f"model.{part}.layers.{index}", part == "decoder")
    return importer.collect_variables()


def _import_block(importer: TransformersImporter, target: str, source: str, is_decoder: bool) -> None:
    _import_attention(importer, f"{target}/attention", f"{source}.self_attn")
    if is_decoder:
        _import_attention(importer, f"{target}/cross_attention", f"{source}.encoder_attn")
    importer.import_norm(f"{target}/feed_forward/norm", f"{source}.final_layer_norm")
    importer.import_dense(f"{target}/feed_forward/widen", f"{source}.fc1")
    importer.import_dense(f"{target}/feed_forward/narrow", f"{source}.fc2")


def _import_attention(importer: TransformersImporter, target: str, source: str) -> None:
    importer.import_norm(f"{target}_norm", f"{source}_layer_norm")
    for name, source_name in _PROJECTIONS.items():
        importer.import_dense(f"{target}/{name}", f"{source}.{source_name}", has_bias=name != "key")
