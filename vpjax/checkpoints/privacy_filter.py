"""Imports OpenAI's Privacy Filter, in the layout of `transformers`, into `PrivacyFilter`."""

import itertools
import json
from pathlib import Path

import jax
import numpy as np
import tiktoken

from vpjax.checkpoints.byte_tokens import decode_vocabulary
from vpjax.checkpoints.hub import ModelFiles
from vpjax.checkpoints.mapped_file import MappedFile
from vpjax.checkpoints.strict_importer import StrictImporter, Variables
from vpjax.models.privacy_filter import PrivacyFilter, PrivacyFilterConfig

_BLOCK_DENSE = {
    "attention/query": "self_attn.q_proj",
    "attention/key": "self_attn.k_proj",
    "attention/value": "self_attn.v_proj",
    "attention/out": "self_attn.o_proj",
    "router": "mlp.router",
}
_BLOCK_TENSORS = {
    **{f"{target}/kernel": f"{source}.weight" for target, source in _BLOCK_DENSE.items()},
    **{f"{target}/bias": f"{source}.bias" for target, source in _BLOCK_DENSE.items()},
    "attention/sink_logits": "self_attn.sinks",
    "attention_norm/scale": "input_layernorm.weight",
    "expert_norm/scale": "post_attention_layernorm.weight",
    "experts/in_kernel": "mlp.experts.gate_up_proj",
    "experts/in_bias": "mlp.experts.gate_up_proj_bias",
    "experts/out_kernel": "mlp.experts.down_proj",
    "experts/out_bias": "mlp.experts.down_proj_bias",
}
_OTHER_TENSORS = {
    "embed/embedding": "model.embed_tokens.weight",
    "final_norm/scale": "model.norm.weight",
    "head/kernel": "score.weight",
    "head/bias": "score.bias",
}


def read_config(path: Path) -> PrivacyFilterConfig:
    """Reads the architecture from the `config.json` at `path`."""
    config = json.loads(path.read_bytes())
    rope = config["rope_parameters"]
    return PrivacyFilterConfig(
        labels=tuple(config["id2label"][str(index)] for index in range(len(config["id2label"]))),
        vocabulary_size=config["vocab_size"],
        layers=config["num_hidden_layers"],
        width=config["hidden_size"],
        heads=config["num_attention_heads"],
        key_heads=config["num_key_value_heads"],
        head_size=config["head_dim"],
        attention_radius=config["sliding_window"],
        experts=config["num_local_experts"],
        experts_per_token=config["num_experts_per_tok"],
        expert_width=config["intermediate_size"],
        norm_epsilon=config["rms_norm_eps"],
        rope_base=rope["rope_theta"],
        yarn_factor=rope["factor"],
        yarn_context=rope["original_max_position_embeddings"],
        yarn_rotations=(rope["beta_slow"], rope["beta_fast"]),
    )


def read_variables(file: MappedFile, config: PrivacyFilterConfig) -> Variables:
    """Returns the variables of the architecture `config` as views of `file`, without reading their values."""
    shapes = jax.eval_shape(PrivacyFilter(config).init, jax.random.key(0), np.zeros((1, 1), int), np.ones(1, int))
    importer = StrictImporter(file.path, file.tensors, file.tensors.__getitem__, shapes)
    for target, source in _OTHER_TENSORS.items():
        importer.fill_variable(f"params/{target}", importer.take_tensor(source))
    for index in range(config.layers):
        for target, source in _BLOCK_TENSORS.items():
            tensor = importer.take_tensor(f"model.layers.{index}.{source}")
            importer.fill_variable(f"params/block_{index}/{target}", tensor)
    return importer.collect_variables()


def load_tokenizer(files: ModelFiles) -> tiktoken.Encoding:
    """Returns the byte-pair encoding in the `tokenizer.json` of `files`, without its special tokens."""
    arrays = files.load_variables("tokenizer.json", _read_tokenizer_arrays, "tokenizer")
    content = arrays["tokens"].tobytes()
    bounds = itertools.pairwise(arrays["offsets"].tolist())
    ids_by_token = {content[start:end]: token_id for token_id, (start, end) in enumerate(bounds)}
    pattern = arrays["pattern"].tobytes().decode()
    return tiktoken.Encoding(files.weights.repo, pat_str=pattern, mergeable_ranks=ids_by_token, special_tokens={})


def _read_tokenizer_arrays(path: Path) -> Variables:
    """Returns the tokens' concatenated bytes in id order, their offsets, and the pattern that splits a text."""
    tokenizer = json.loads(path.read_bytes())
    tokens = decode_vocabulary(tokenizer["model"]["vocab"])
    pattern = tokenizer["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"]
    return {
        "tokens": np.frombuffer(b"".join(tokens), np.uint8),
        "offsets": np.cumsum([0, *map(len, tokens)]),
        "pattern": np.frombuffer(pattern.encode(), np.uint8),
    }
