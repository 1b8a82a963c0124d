"""Embeds each distinct transcript once, through a cache."""

import functools
import hashlib
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tqdm

from vpjax.config import loader
from vpjax.config.system import HubWeights
from vpjax.evaluation.sentence_encoder import SentenceEncoder
from vpjax.runtime import cache
from vpjax.runtime.feature_store import FeatureStore
from vpjax.runtime.mesh import InferenceRuntime

_TEXTS_PER_CHUNK = 256


class SentenceExtractor:
    """Extracts sentence embeddings. They are cached under the text, which most systems leave as it was.

    Args:
        weights: The encoder's public weights.
        cache_directory: The parent directory of the store.
        devices: Runs the encoder.
        weights_dir: A directory to read the weights from, instead of Hugging Face.
        progress: Whether to show progress bars.
    """

    def __init__(
        self,
        weights: HubWeights,
        cache_directory: Path,
        devices: InferenceRuntime,
        weights_dir: Path | None,
        progress: bool,
    ) -> None:
        self.weights = weights
        key_fields = (loader.to_json_dict(weights), devices.platform, devices.dtype.name)
        self._store_directory = cache_directory / cache.compute_fingerprint(key_fields)
        self._progress = progress
        self._get_encoder = functools.cache(lambda: SentenceEncoder(weights, devices, weights_dir))

    def load_model(self) -> None:
        """Loads the weights now rather than on first use, and downloads them if necessary."""
        self._get_encoder()

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Returns the embedding of each of `texts`, [texts, width]."""
        keys = {text: hashlib.sha256(text.encode()).hexdigest() for text in texts}
        missing_texts = [text for text, key in keys.items() if key not in self._store]
        is_hidden = not (self._progress and missing_texts)
        with tqdm.tqdm(total=len(missing_texts), desc="Embedding transcripts", unit=" texts", disable=is_hidden) as bar:
            for chunk in itertools.batched(missing_texts, _TEXTS_PER_CHUNK):
                embeddings = zip(chunk, self._get_encoder().embed_texts(chunk), strict=True)
                self._store.write_chunk({keys[text]: {"embedding": embedding} for text, embedding in embeddings})
                bar.update(len(chunk))
        return np.stack([self._store.read_features(keys[text])["embedding"] for text in texts])

    @functools.cached_property
    def _store(self) -> FeatureStore:
        self._store_directory.mkdir(parents=True, exist_ok=True)
        return FeatureStore(self._store_directory)
