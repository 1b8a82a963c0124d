"""Detects broken anonymized sets. A silent or unchanged enrolment set would otherwise read as perfect privacy."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from vpjax.audio.decode import AudioSource
from vpjax.data.corpus import Utterance
from vpjax.evaluation.datasets import AudioByUtterance
from vpjax.evaluation.extractors import FeatureExtractors
from vpjax.evaluation.feature_cache import FeatureCache
from vpjax.metrics.utility import compute_wer
from vpjax.runtime.feature_store import Features

_MAX_CHECKED_UTTERANCES = 3000  # per set
_PEAK_WINDOW_SAMPLES = 4096
_MIN_COPY_CORRELATION = 0.98
_MAX_WER_PERCENT = 75
_MIN_ORIGINAL_WORDS = 3


@dataclasses.dataclass(frozen=True)
class IntegrityFinding:
    """Describes a defect of an anonymized set.

    Attributes:
        message: The description, which names no utterance.
        utterances: The affected utterances.
    """

    message: str
    utterances: Sequence[Utterance] = ()


def find_integrity_errors(
    extractors: FeatureExtractors, name: str, anonymized_audio: AudioByUtterance, check_words: bool
) -> list[IntegrityFinding]:
    """Compares up to 3,000 anonymized utterances with their originals.

    Args:
        extractors: Computes the features to compare.
        name: What the messages call the set.
        anonymized_audio: The audio of the utterances that the system accepted.
        check_words: Whether to check that the words survive, in addition to checking for copies.
    """
    stride = 1 + len(anonymized_audio) // _MAX_CHECKED_UTTERANCES
    utterances = list(anonymized_audio)[::stride]
    originals = [utterance.audio for utterance in utterances]
    outputs = [anonymized_audio[utterance] for utterance in utterances]

    def report_matches(is_match: Sequence[bool], defect: str) -> list[IntegrityFinding]:
        matches = list(itertools.compress(utterances, is_match))
        message = f"{name}: {len(matches)} of the {len(utterances)} utterances checked {defect}."
        return [IntegrityFinding(message, matches)] if matches else []

    errors = report_matches(_detect_copies(extractors.cache, originals, outputs), "are the originals")
    if not check_words:
        return errors

    original_texts = [transcript.text for transcript in extractors.wav2vec2.extract_words(originals)]
    output_texts = [transcript.text for transcript in extractors.wav2vec2.extract_words(outputs)]
    has_lost_words = [
        len(original_text.split()) >= _MIN_ORIGINAL_WORDS and not output_text
        for original_text, output_text in zip(original_texts, output_texts, strict=True)
    ]
    errors += report_matches(has_lost_words, "have lost all their words")
    if any(original_texts) and not all(has_lost_words):
        wer_percent = compute_wer(original_texts, output_texts, str)
        if wer_percent > _MAX_WER_PERCENT:
            message = f"{name}: the recognized words differ from the originals' by {wer_percent:.0f}%."
            errors.append(IntegrityFinding(f"{message} Are the files mixed up?"))
    return errors


def _detect_copies(cache: FeatureCache, originals: Sequence[AudioSource], outputs: Sequence[AudioSource]) -> list[bool]:
    """Returns whether each of `outputs` is a copy of its item of `originals`, whatever its gain or padding."""
    window_pairs = zip(_get_peak_windows(cache, originals), _get_peak_windows(cache, outputs), strict=True)
    return [bool(abs(original @ output) > _MIN_COPY_CORRELATION) for original, output in window_pairs]


def _get_peak_windows(cache: FeatureCache, audio: Sequence[AudioSource]) -> Iterator[np.ndarray]:
    for features in cache.get_features("Checking for copies", "peak window", audio, _compute_peak_windows):
        yield features["samples"].astype(np.float32)


def _compute_peak_windows(waveforms: list[np.ndarray]) -> Iterator[Features]:
    """Yields the samples around the peak of each of `waveforms`, scaled to unit norm."""
    for waveform in waveforms:
        peak_index = np.abs(waveform).argmax()
        window = np.pad(waveform, _PEAK_WINDOW_SAMPLES // 2)[peak_index : peak_index + _PEAK_WINDOW_SAMPLES]
        yield {"samples": (window / (np.linalg.norm(window) + 1e-20)).astype(np.float16)}
