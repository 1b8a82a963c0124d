"""Loads the ASR model that the WER is measured with."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from vpjax.asr.transcriber import Transcriber
from vpjax.asr.whisper import WhisperModel
from vpjax.audio.decode import AudioSource
from vpjax.checkpoints import exports
from vpjax.checkpoints.metadata import RecognizerMetadata
from vpjax.config.system import HubWeights
from vpjax.errors import UsageError
from vpjax.evaluation.extractors import FeatureExtractors
from vpjax.evaluation.protocol import WHISPER_WEIGHTS
from vpjax.evaluation.wav2vec2_extractor import decode_text, encode_text
from vpjax.runtime.feature_store import Features
from vpjax.runtime.mesh import InferenceRuntime


@dataclasses.dataclass(frozen=True)
class ScoringAsr:
    """Transcribes utterances through the feature cache.

    Attributes:
        transcribe: Maps audio to one transcript for each item.
        weights_digest: The SHA-256 of the model, or empty for wav2vec 2.0.
    """

    transcribe: Callable[[Sequence[AudioSource]], list[str]]
    weights_digest: str = ""


def load_scoring_asr(model: str | Path | None, extractors: FeatureExtractors) -> ScoringAsr:
    """Loads `model`, a Whisper model's name or an export, or takes the wav2vec 2.0 of `extractors` if it is None."""
    if model is None:
        return ScoringAsr(extractors.wav2vec2.transcribe_untrimmed)
    if model in WHISPER_WEIGHTS:
        weights = HubWeights.from_name(WHISPER_WEIGHTS[str(model)])
        whisper = WhisperModel(weights, InferenceRuntime(extractors.precision), extractors.weights_dir)
        return _transcribe_through_cache(whisper.transcribe, weights.sha256["model.safetensors"], extractors)
    metadata, _ = exports.load_export(model, RecognizerMetadata)
    if metadata.units != "characters":
        raise UsageError(f"{model} writes phones, and the word error rate needs a recognizer of characters.")

    @functools.cache
    def load_transcriber() -> Transcriber:
        return Transcriber(model, precision=extractors.precision, weights_dir=extractors.weights_dir)

    def transcribe_waveforms(waveforms: list[np.ndarray]) -> list[str]:
        return [transcript.text for transcript in load_transcriber().transcribe(waveforms)]

    return _transcribe_through_cache(transcribe_waveforms, exports.compute_model_sha256(model), extractors)


def _transcribe_through_cache(
    transcribe_waveforms: Callable[[list[np.ndarray]], list[str]], weights_digest: str, extractors: FeatureExtractors
) -> ScoringAsr:
    def compute_texts(waveforms: list[np.ndarray]) -> list[Features]:
        return [encode_text(text) for text in transcribe_waveforms(waveforms)]

    def transcribe(audio: Sequence[AudioSource]) -> list[str]:
        key_fields = ("text", weights_digest, extractors.hardware)
        stored_texts = extractors.cache.get_features("Transcribing", key_fields, audio, compute_texts)
        return [decode_text(features) for features in stored_texts]

    return ScoringAsr(transcribe, weights_digest)
