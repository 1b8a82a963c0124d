"""Predicts the quality of each utterance, if the `quality` extra is installed."""

import functools
from collections.abc import Sequence

import numpy as np

from vpjax.audio.decode import AudioSource
from vpjax.evaluation import dnsmos
from vpjax.evaluation.feature_cache import FeatureCache
from vpjax.runtime.feature_store import Features


class QualityExtractor:
    """Extracts DNSMOS scores through `cache`."""

    def __init__(self, cache: FeatureCache) -> None:
        self._cache = cache
        self._get_model = functools.cache(dnsmos.Dnsmos)

    def load_model(self) -> None:
        """Loads and verifies the weights now rather than on first use."""
        self._get_model()

    def extract_scores(self, audio: Sequence[AudioSource]) -> np.ndarray:
        """Returns the P.835 overall score and the P.808 score of each item of `audio`, [utterances, 2]."""
        stored = self._cache.get_features("Predicting quality", dnsmos.SHA256_BY_FILE, audio, self._compute_features)
        return np.array([features["scores"] for features in stored])

    def _compute_features(self, waveforms: list[np.ndarray]) -> list[Features]:
        return [{"scores": self._get_model().predict_scores(waveform)} for waveform in waveforms]
