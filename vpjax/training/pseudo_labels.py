"""Model-labelled transcripts for the utterances that have none (Meyer et al. 2022)."""

import dataclasses

import numpy as np

from vpjax.asr.transcriber import Transcriber
from vpjax.checkpoints import exports
from vpjax.config.field_types import Fraction
from vpjax.errors import UsageError
from vpjax.text.tokenization import PUNCTUATION, Units, remove_symbols, tokenize_text
from vpjax.training.config_types import ModelNameOrPath
from vpjax.training.dataset import Example
from vpjax.training.feature_cache import FeatureCache, populate_caches
from vpjax.training.task import TrainConfig


@dataclasses.dataclass(frozen=True)
class PseudoLabelConfig:
    """The `pseudo_labels` section of a training config.

    Attributes:
        teacher: The name or path of the ASR model that transcribes the untranscribed utterances.
        min_confidence: The confidence below which a transcript is discarded.
    """

    teacher: ModelNameOrPath | None = None
    min_confidence: Fraction = 0.9

    def compute_model_digests(self) -> dict[str, str]:
        """Returns the teacher's SHA-256 by name, or `{}` without a teacher."""
        return {self.teacher: exports.compute_model_sha256(self.teacher)} if self.teacher else {}


def compute_pseudo_labels(
    examples: list[Example],
    config: PseudoLabelConfig,
    train_config: TrainConfig,
    *,
    units: Units,
    punctuation: bool,
    progress: bool,
) -> dict[Example, str]:
    """Transcribes the examples that have no transcript, and caches the results.

    Args:
        examples: The training examples, with or without transcripts.
        config: The teacher and its confidence threshold.
        train_config: Provides the precision and the directories.
        units: The units of the labels: `characters` or `phones`.
        punctuation: Whether the labels keep punctuation.
        progress: Whether to show a progress bar.

    Returns:
        The labels that reach `config.min_confidence`, or `{}` without a teacher.
    """
    if not config.teacher:
        return {}
    untranscribed = [example for example in examples if not example.text]
    if not untranscribed:
        raise UsageError(f"pseudo_labels.teacher is {config.teacher}, but every training utterance has a transcript.")
    teacher = Transcriber(config.teacher, precision=train_config.precision, weights_dir=train_config.weights_dir)
    teacher_units = teacher.metadata.units
    if teacher_units == "phones" and units == "characters":
        raise UsageError(f"pseudo_labels.teacher {config.teacher} outputs phones, but units is characters.")
    teacher_digest = exports.compute_model_sha256(config.teacher)
    text_cache = FeatureCache("text", teacher_digest, "uint8", train_config.data.cache_dir)
    confidence_cache = FeatureCache("confidence", teacher_digest, "float32", train_config.data.cache_dir)

    def transcribe_waveforms(waveforms: list[np.ndarray]) -> list[list[np.ndarray]]:
        return [
            [np.frombuffer(transcript.text.encode(), np.uint8)[:, None], np.array([[transcript.confidence]], "f4")]
            for transcript in teacher.transcribe(waveforms)
        ]

    populate_caches([text_cache, confidence_cache], untranscribed, transcribe_waveforms, progress)
    texts = {
        example: text_cache.read_frames(example).tobytes().decode()
        for example in untranscribed
        if confidence_cache.read_frames(example).item() >= config.min_confidence
    }
    if teacher_units == "characters":
        return {example: tokenize_text(text, units, punctuation) for example, text in texts.items()}
    if punctuation:
        return texts
    return {example: remove_symbols(text, PUNCTUATION) for example, text in texts.items()}
