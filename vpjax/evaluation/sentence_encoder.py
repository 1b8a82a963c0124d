"""Embeds transcripts with a public sentence encoder."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

import jax
import numpy as np

from vpjax.checkpoints import mpnet
from vpjax.checkpoints.hub import ModelFiles
from vpjax.checkpoints.strict_importer import Variables
from vpjax.config.system import HubWeights
from vpjax.models.mpnet import Mpnet
from vpjax.runtime.bucketing import BatchItem, Buckets
from vpjax.runtime.mesh import InferenceRuntime

_MAX_TOKENS = 384  # as in Sentence Transformers, which drops the rest of a text
_MAX_WORD_CHARACTERS = 100
_BUCKETS = Buckets(min_length=32, accelerator_batch_length=4096)


def tokenize_text(text: str, vocabulary: Mapping[str, int]) -> np.ndarray:
    """Converts English `text` to up to 384 ids of the uncased WordPiece `vocabulary`, with the start and end tokens."""
    characters = unicodedata.normalize("NFD", text.lower())
    plain_text = "".join(character for character in characters if not unicodedata.combining(character))
    pieces = [piece for word in re.findall(r"[^\W_]+|\S", plain_text) for piece in _split_word(word, vocabulary)]
    return np.array([vocabulary[piece] for piece in ("<s>", *pieces[: _MAX_TOKENS - 2], "</s>")], np.int32)


def _split_word(word: str, vocabulary: Mapping[str, int]) -> list[str]:
    """Splits `word` from its start into the longest pieces that `vocabulary` has."""
    if len(word) > _MAX_WORD_CHARACTERS:
        return ["[UNK]"]
    pieces: list[str] = []
    while word:
        prefix = "##" if pieces else ""
        length = next((length for length in range(len(word), 0, -1) if prefix + word[:length] in vocabulary), 0)
        if not length:
            return ["[UNK]"]
        pieces.append(prefix + word[:length])
        word = word[length:]
    return pieces


class SentenceEncoder:
    """Runs an MPNet sentence encoder on lists of texts.

    Args:
        weights: The checkpoint.
        devices: The devices to run on.
        weights_dir: A directory to read the checkpoint from, instead of Hugging Face.
    """

    def __init__(self, weights: HubWeights, devices: InferenceRuntime, weights_dir: Path | None = None) -> None:
        files = ModelFiles(weights, weights_dir)
        config = mpnet.read_config(files.get_verified_path("config.json"))
        self._vocabulary = mpnet.read_vocabulary(files.get_verified_path("tokenizer.json"))
        variables = files.load_variables(
            "model.safetensors", lambda path: mpnet.read_variables(path, config, devices.dtype), devices.dtype.name
        )

        def embed_tokens(variables: Variables, lengths: jax.Array, tokens: jax.Array) -> jax.Array:
            return Mpnet(config, devices.dtype).bind(variables)(tokens, lengths)

        device_variables = devices.replicate_variables(variables)
        self._embed_tokens = devices.build_batched_function(embed_tokens, device_variables, _BUCKETS, config)

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Returns an embedding of unit length for each of `texts`, [texts, width]."""
        return np.array(self._embed_tokens([BatchItem((tokenize_text(text, self._vocabulary),)) for text in texts]))
