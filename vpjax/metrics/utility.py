"""Utility metrics: word error rate, F0 correlation and emotion recall."""

import re
from collections.abc import Callable, Sequence
from typing import Literal

import jiwer
import numpy as np
import scipy.signal

from vpjax.errors import import_extra

PITCH_RANGE_HZ = (75, 500)
Normalization = Literal["challenge", "plain", "whisper"]


def build_text_normalizer(name: Normalization) -> Callable[[str], str]:
    """Returns the function that normalizes text before WER scoring.

    Args:
        name: "plain" drops all punctuation but apostrophes, "challenge" drops only `,!?.`, and "whisper" applies
            Whisper's English rules. On LibriSpeech, the first two agree.
    """
    if name == "whisper":
        whisper_normalizer = import_extra("whisper_normalizer.english", "whisper").EnglishTextNormalizer()
        return lambda text: whisper_normalizer(text.replace("’", "'"))
    punctuation = r"[,!?.]" if name == "challenge" else r"[^\w']|_"

    def normalize_text(text: str) -> str:
        words = re.sub(punctuation, " ", text.replace("’", "'")).upper().split()
        return " ".join(words)

    return normalize_text


def compute_wer(references: Sequence[str], hypotheses: Sequence[str], normalize: Callable[[str], str]) -> float:
    """Computes the WER of `hypotheses` in percent, pooled over all `references`, after applying `normalize` to both."""
    return 100 * float(jiwer.wer(list(map(normalize, references)), list(map(normalize, hypotheses))))


def count_word_errors(reference: str, hypothesis: str) -> int:
    """Counts the substitutions, deletions and insertions between the normalized `reference` and `hypothesis`."""
    alignment = jiwer.process_words(reference, hypothesis)
    return alignment.substitutions + alignment.deletions + alignment.insertions


def compute_pitch_correlations(original: np.ndarray, anonymized: np.ndarray) -> tuple[float, float]:
    """Computes two Pearson correlations between F0 contours, after stretching the shorter contour to the longer one.

    Args:
        original: The F0 of the original speech in Hz, with 0 where unvoiced, [frames].
        anonymized: The same for the anonymized speech. Its length may differ.

    Returns:
        The 2022 challenge's correlation, and the correlation over the frames that are voiced in both contours. The
        first includes the zeros and searches every lag, so matching voicing alone accounts for much of it.
    """
    original = np.asarray(original, float)
    anonymized = np.asarray(anonymized, float)
    frame_count = max(len(original), len(anonymized))

    original_f0 = _stretch_linearly(original, frame_count)
    anonymized_f0 = _stretch_linearly(anonymized, frame_count)
    lag = scipy.signal.correlate(original_f0, anonymized_f0).argmax() - (frame_count - 1)
    challenge_correlation = _compute_correlation(original_f0, np.roll(anonymized_f0, lag))

    original_f0 = _stretch_to_nearest_frame(original, frame_count)
    anonymized_f0 = _stretch_to_nearest_frame(anonymized, frame_count)
    is_voiced = (original_f0 != 0) & (anonymized_f0 != 0)
    return challenge_correlation, _compute_correlation(original_f0[is_voiced], anonymized_f0[is_voiced])


def compute_pitch_agreement(pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> dict[str, float]:
    """Scores predicted F0 contours against reference contours.

    Args:
        pairs: Each utterance's reference and predicted F0 in Hz, with 0 where unvoiced, both [frames].

    Returns:
        `correlation`, the mean over utterances, so that predicting a speaker's mean F0 doesn't raise it;
        `voicing_percent`, the accuracy of the voicing decisions; and `semitones`, the median absolute error, if any
        frame is voiced in both contours.
    """
    reference_f0 = np.concatenate([reference for reference, _ in pairs])
    predicted_f0 = np.concatenate([prediction for _, prediction in pairs])
    voiced_correlations = [compute_pitch_correlations(reference, prediction)[1] for reference, prediction in pairs]
    metrics = {
        "correlation": float(np.mean(voiced_correlations)),
        "voicing_percent": float(100 * np.mean((reference_f0 > 0) == (predicted_f0 > 0))),
    }
    is_voiced = (reference_f0 > 0) & (predicted_f0 > 0)
    if is_voiced.any():
        errors_in_semitones = np.abs(12 * np.log2(predicted_f0[is_voiced] / reference_f0[is_voiced]))
        metrics["semitones"] = float(np.median(errors_in_semitones))
    return metrics


def compute_recalls(
    labels: np.ndarray, predictions: np.ndarray, speakers: np.ndarray
) -> tuple[float, dict[str, float]]:
    """Computes the unweighted average recall (UAR) and the recall of each class, as means over speakers.

    Args:
        labels: The true class of each utterance, [utterances].
        predictions: The predicted class of each utterance, [utterances].
        speakers: The speaker of each utterance, [utterances].

    Returns:
        The UAR, and the recall by class name, in percent.
    """
    classes, class_indices = np.unique(labels, return_inverse=True)
    speaker_ids, speaker_indices = np.unique(speakers, return_inverse=True)
    total_counts = np.zeros((len(speaker_ids), len(classes)))
    correct_counts = np.zeros_like(total_counts)
    np.add.at(total_counts, (speaker_indices, class_indices), 1)
    np.add.at(correct_counts, (speaker_indices, class_indices), labels == predictions)
    recall_table = 100 * correct_counts / np.where(total_counts, total_counts, np.nan)
    uar = float(np.nanmean(recall_table, 1).mean())
    return uar, dict(zip(classes.tolist(), np.nanmean(recall_table, 0).tolist(), strict=True))


def _stretch_linearly(f0_hz: np.ndarray, frame_count: int) -> np.ndarray:
    """Interpolates `f0_hz` to `frame_count` frames, zeros included, and zeroes the values outside `PITCH_RANGE_HZ`."""
    positions = np.linspace(0, len(f0_hz) - 1, frame_count)
    stretched = np.interp(positions, np.arange(len(f0_hz)), f0_hz)
    min_hz, max_hz = PITCH_RANGE_HZ
    return stretched * ((stretched >= min_hz) & (stretched <= max_hz))


def _stretch_to_nearest_frame(f0_hz: np.ndarray, frame_count: int) -> np.ndarray:
    """Repeats frames of `f0_hz` to reach `frame_count`. Interpolation would invent an F0 at each voicing boundary."""
    positions = np.linspace(0, len(f0_hz) - 1, frame_count)
    return f0_hz[positions.round().astype(int)]


def _compute_correlation(x: np.ndarray, y: np.ndarray) -> float:
    """Computes the Pearson correlation of `x` and `y`, or returns 0 where it is undefined."""
    is_defined = len(x) > 1 and np.ptp(x) and np.ptp(y)
    return float(np.corrcoef(x, y)[0, 1]) if is_defined else 0.0
