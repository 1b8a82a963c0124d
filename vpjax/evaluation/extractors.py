"""Bundles the feature extractors of one evaluation, which share a cache and the devices."""

from pathlib import Path

from absl import logging

from vpjax.evaluation import dnsmos
from vpjax.evaluation.f0_extractor import F0Extractor
from vpjax.evaluation.feature_cache import FeatureCache
from vpjax.evaluation.protocol import EvaluationProtocol
from vpjax.evaluation.quality_extractor import QualityExtractor
from vpjax.evaluation.results import Hardware
from vpjax.evaluation.sentence_extractor import SentenceExtractor
from vpjax.evaluation.wav2vec2_extractor import Wav2Vec2Extractor
from vpjax.runtime.mesh import InferenceRuntime

_DEVICE_GROUPS_PER_BATCH = 4


class FeatureExtractors:
    """Holds the extractors, and the settings that further models are loaded with.

    Args:
        cache_directory: The directory of the feature cache.
        protocol: Selects the precision and the models.
        weights_dir: A directory to read public weights from, instead of Hugging Face.
        progress: Whether to show progress bars.

    Attributes:
        quality: The quality predictor, or None if it is switched off or not installed.
        sentences: The sentence encoder, or None if its attacker is switched off.
    """

    def __init__(
        self, cache_directory: Path, protocol: EvaluationProtocol, weights_dir: Path | None, progress: bool
    ) -> None:
        devices = InferenceRuntime(protocol.precision)
        batch_seconds = _DEVICE_GROUPS_PER_BATCH * devices.prefetch_seconds
        self._protocol = protocol
        self.precision = protocol.precision
        self.weights_dir = weights_dir
        self.hardware = Hardware(platform=devices.platform, precision=devices.dtype.name)
        self.cache = FeatureCache(cache_directory / "features", batch_seconds, progress)
        self.wav2vec2 = Wav2Vec2Extractor(protocol.wav2vec2, self.cache, devices, weights_dir)
        self.f0 = F0Extractor(protocol.pitch_extractor, self.cache, devices)
        has_quality = protocol.quality.utterances != 0 and dnsmos.is_installed()
        self.quality = QualityExtractor(self.cache) if has_quality else None
        self.sentences: SentenceExtractor | None = None
        if protocol.attackers.streams and (text_weights := protocol.attackers.text_encoder):
            self.sentences = SentenceExtractor(
                text_weights, cache_directory / "sentences", devices, weights_dir, progress
            )

    @property
    def weights_digests(self) -> dict[str, str]:
        """The SHA-256 of each extractor's public weights, by name."""
        digests = {"wav2vec2": self._protocol.wav2vec2.sha256["model.safetensors"]}
        if self.quality:
            digests["dnsmos_p835"] = dnsmos.SHA256_BY_FILE[dnsmos.P835_FILE]
            digests["dnsmos_p808"] = dnsmos.SHA256_BY_FILE[dnsmos.P808_FILE]
        if self.sentences:
            digests["text_encoder"] = self.sentences.weights.sha256.get("model.safetensors", "")
        return digests

    def load_models(self, has_training_set: bool) -> None:
        """Loads or downloads the weights now rather than on first use. Stream attackers run if `has_training_set`."""
        self.wav2vec2.load_model()
        if self.sentences and has_training_set:
            self.sentences.load_model()
        if self.quality:
            self.quality.load_model()
        elif self._protocol.quality.utterances != 0:
            logging.info("Predicted quality (DNSMOS) is left out. To measure it, run `pip install 'vpjax[quality]'`.")
