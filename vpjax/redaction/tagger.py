"""The PII tagger: the probability that each word of a text is each category of personal data."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from vpjax.checkpoints import privacy_filter
from vpjax.checkpoints.mapped_file import MappableModelFiles, MappedFile
from vpjax.checkpoints.strict_importer import Variables
from vpjax.config.system import HubWeights
from vpjax.errors import WeightsError
from vpjax.models.privacy_filter import PrivacyFilter, PrivacyFilterConfig
from vpjax.redaction.streamed_network import StreamedNetwork
from vpjax.redaction.vocabulary import STOP_WORDS, is_common_word
from vpjax.runtime.bucketing import BatchItem, Buckets
from vpjax.runtime.mesh import InferenceRuntime

_WINDOW_TOKENS = 1024
_CONTEXT_TOKENS = 64  # at each inner end of a window; their labels come from the neighbouring window
_BUCKETS = Buckets(min_length=32, accelerator_batch_length=32)

Network = Callable[[Sequence[BatchItem]], list[np.ndarray]]


class Tagger(Protocol):
    """Finds personal data in text."""

    def tag_words(self, words: Sequence[str]) -> Mapping[str, np.ndarray]:
        """Returns, for each category of Privacy Filter, such as `private_person`, `[len(words)]` probabilities."""


def build_network(file: MappedFile, config: PrivacyFilterConfig, runtime: InferenceRuntime) -> Network:
    """Returns a function from token ids to padded logits, for the checkpoint `file` of `config` on `runtime`."""
    # It has no int8 form. Its weights are stored in bfloat16, and widening them takes longer than the products.
    model = PrivacyFilter(config, jnp.bfloat16 if runtime.use_int8 else runtime.dtype)
    variables = privacy_filter.read_variables(file, config)
    if runtime.on_cpu:
        return StreamedNetwork(model, variables, file, _BUCKETS, runtime.jax_mesh.local_devices[0])

    def compute_logits(variables: Variables, lengths: jax.Array, token_ids: jax.Array) -> jax.Array:
        return model.bind(variables)(token_ids, lengths)

    device_variables = jax.block_until_ready(runtime.replicate_variables(variables))
    file.release_pages()
    return runtime.build_batched_function(compute_logits, device_variables, _BUCKETS, config)


def compute_windowed_logits(network: Network, sequences: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Returns the logits `[N, labels]` of each of the `sequences` of `N > 0` token ids, from overlapping windows."""
    hop = _WINDOW_TOKENS - 2 * _CONTEXT_TOKENS
    windows = [
        (sequence_index, start, token_ids[start : start + _WINDOW_TOKENS])
        for sequence_index, token_ids in enumerate(sequences)
        for start in range(0, max(1, len(token_ids) - 2 * _CONTEXT_TOKENS), hop)
    ]
    window_logits = network([BatchItem((token_ids,)) for _, _, token_ids in windows])
    logits = [np.empty((len(token_ids), window_logits[0].shape[1]), np.float32) for token_ids in sequences]
    for (sequence_index, start, token_ids), values in zip(windows, window_logits, strict=True):
        skipped_count = _CONTEXT_TOKENS if start else 0
        logits[sequence_index][start + skipped_count : start + len(token_ids)] = values[skipped_count : len(token_ids)]
    return logits


class PiiTagger(Tagger):
    """OpenAI's Privacy Filter, on texts of any length.

    Args:
        weights: The model on Hugging Face.
        runtime: The devices and the precision.
        weights_dir: A directory to read the weights from, instead of Hugging Face.
    """

    def __init__(self, weights: HubWeights, runtime: InferenceRuntime, weights_dir: Path | None = None) -> None:
        files = MappableModelFiles(weights, weights_dir)
        config = privacy_filter.read_config(files.get_verified_path("config.json"))
        self._label_categories = np.array([label.partition("-")[2] for label in config.labels])
        self._tokenizer = privacy_filter.load_tokenizer(files)
        self._network = build_network(files.map_file("model.safetensors"), config, runtime)

    def tag_words(self, words: Sequence[str]) -> Mapping[str, np.ndarray]:
        """Returns, by category, the `[len(words)]` probabilities of `words`: the greatest among each word's tokens.

        Lower-case text is also tagged with its likely proper nouns capitalized, and the greater probability counts.
        The model finds some names only in one form, and some only in the other.
        """
        categories = sorted(set(self._label_categories.tolist()) - {""})
        if not words:
            return {category: np.zeros(0, np.float32) for category in categories}
        texts = [list(words)]
        if all(word == word.lower() for word in words):
            cased_words = [word.capitalize() if self._is_usually_capitalized(word) else word for word in words]
            if cased_words != texts[0]:
                texts.append(cased_words)
        word_tokens = [[self._encode_word(word) for word in text] for text in texts]
        token_ids = [np.concatenate(tokens, dtype=np.int32) for tokens in word_tokens]
        is_in_category = self._label_categories[:, None] == np.array(categories)
        probabilities = np.zeros((len(words), len(categories)))
        for tokens, logits in zip(word_tokens, compute_windowed_logits(self._network, token_ids), strict=True):
            if not np.isfinite(logits).all():
                raise WeightsError("The PII tagger's output is not finite. Download its weights again.")
            word_starts = np.cumsum([0, *map(len, tokens[:-1])])
            token_probabilities = special.softmax(logits, axis=1) @ is_in_category
            probabilities = np.maximum(probabilities, np.maximum.reduceat(token_probabilities, word_starts))
        return dict(zip(categories, probabilities.T, strict=True))

    def _encode_word(self, word: str) -> list[int]:
        return self._tokenizer.encode_ordinary(f" {word}")

    def _is_usually_capitalized(self, word: str) -> bool:
        stem = word.removesuffix(".").removesuffix("'s")
        if stem in STOP_WORDS or len(stem) == 1 or not stem.isalpha():
            return False
        if not is_common_word(stem):
            return True
        # Byte-pair encoding numbers its tokens in order of frequency, and splits rare words.
        lower_ids = self._encode_word(stem)
        capitalized_ids = self._encode_word(stem.capitalize())
        return len(capitalized_ids) == 1 and (len(lower_ids) > 1 or capitalized_ids < lower_ids)
