"""Fits a TTS model's durations to the source's word onsets. Within a word, the rhythm stays the pseudo-speaker's."""

import numpy as np
import scipy

from vpjax.tts.phrasing import Phrase

_SMOOTHING_SECONDS = 0.1  # how far an onset may move so that its neighbours are compressed or stretched less
_MAX_STRETCH = 1.6  # Beyond this factor, the rest of a word's time becomes a pause.
_MIN_RELATIVE_DURATION = 0.9


def fit_durations(
    phrase: Phrase, predicted_durations: np.ndarray, end_seconds: float, frame_rate: float, lead_seconds: float
) -> tuple[np.ndarray, int]:
    """Returns the whole frames of each token, and the source's frame at which the first token starts.

    Args:
        phrase: The words, with their times in the source.
        predicted_durations: The TTS model's frames for each token, `[len(phrase.phones) + 2]`.
        end_seconds: The time by which the last word must end.
        frame_rate: The TTS model's frames per second.
        lead_seconds: How long before the frames of its token a phone sounds.
    """
    predicted = np.maximum(np.nan_to_num(predicted_durations), 1).astype(float)
    # A word's slot holds its phones, any punctuation mark, and a space. The last slot holds only the phones.
    slot_sizes = np.array([len(phones) + 1 for phones in phrase.word_phones])
    first_tokens = 1 + np.cumsum(slot_sizes) - slot_sizes
    phone_counts = np.array([len(phones.rstrip(",.")) for phones in phrase.word_phones])
    has_pause = slot_sizes - phone_counts > 1
    has_pause[-1] = False
    slot_sizes[-1] = phone_counts[-1]

    word_spans = zip(first_tokens, phone_counts, strict=True)
    predicted_word_frames = np.array([predicted[first : first + count].sum() for first, count in word_spans])
    predicted_slot_frames = np.add.reduceat(predicted, first_tokens)
    predicted_slot_frames[-1] = predicted_word_frames[-1]

    source_seconds = np.array([*(word.start for word in phrase.words), phrase.words[-1].end])
    boundaries = (source_seconds + lead_seconds) * frame_rate
    boundaries = _smooth_boundaries(boundaries, predicted_slot_frames, has_pause, frame_rate)
    boundaries = _round_boundaries(boundaries, slot_sizes, lead_seconds * frame_rate, end_seconds * frame_rate)

    durations = predicted.round().astype(int)
    for index, (word, slot_frames) in enumerate(zip(phrase.words, np.diff(boundaries), strict=True)):
        tokens = slice(first_tokens[index], first_tokens[index] + slot_sizes[index])
        weights = predicted[tokens].copy()
        if has_pause[index]:
            natural_frames = predicted_word_frames[index]
            word_frames = np.clip((word.end - word.start) * frame_rate, natural_frames, _MAX_STRETCH * natural_frames)
            weights *= word_frames / natural_frames
            weights[-2:] = np.maximum([slot_frames - word_frames - 2, 2], 1)  # the mark and the space
        elif slot_frames > _MAX_STRETCH * weights.sum() and index < len(phrase.words) - 1:
            weights[-1] += slot_frames / _MAX_STRETCH - weights.sum()
        durations[tokens] = _apportion_frames(slot_frames, weights)
    return durations, int(boundaries[0] - durations[0])


def _smooth_boundaries(
    boundaries: np.ndarray, natural_frames: np.ndarray, has_pause: np.ndarray, frame_rate: float
) -> np.ndarray:
    """Returns the least-squares compromise between `boundaries` and slots in their natural proportions."""
    relative_duration = np.diff(boundaries)[~has_pause].sum() / natural_frames[~has_pause].sum()
    stiffness = np.where(has_pause, 0, _SMOOTHING_SECONDS * frame_rate / natural_frames)
    tension = stiffness * natural_frames * max(relative_duration, _MIN_RELATIVE_DURATION)
    stiffness_before = np.pad(stiffness, (1, 0))
    stiffness_after = np.pad(stiffness, (0, 1))
    bands = np.stack([-stiffness_before, 1 + stiffness_before + stiffness_after])
    return scipy.linalg.solveh_banded(bands, boundaries + np.pad(tension, (1, 0)) - np.pad(tension, (0, 1)))


def _round_boundaries(boundaries: np.ndarray, min_gaps: np.ndarray, earliest: float, latest: float) -> np.ndarray:
    """Returns the nearest whole frames to `boundaries` that are `min_gaps` apart, from `earliest` to `latest`."""
    min_offsets = np.pad(np.cumsum(min_gaps), (1, 0))
    slack = np.minimum(scipy.optimize.isotonic_regression(boundaries - min_offsets).x, latest - min_offsets[-1])
    return np.maximum(slack, earliest).round().astype(int) + min_offsets


def _apportion_frames(frame_count: int, weights: np.ndarray) -> np.ndarray:
    """Returns positive integers that sum to `frame_count`, as close to the proportions of `weights` as possible."""
    extra_frames = np.maximum(weights * frame_count / weights.sum() - 1, 1e-6)
    edges = np.round(np.cumsum(extra_frames) * (frame_count - len(weights)) / extra_frames.sum()).astype(int)
    return 1 + np.diff(edges, prepend=0)
