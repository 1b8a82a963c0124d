"""Joins the words of overlapping windows, so that none is lost or doubled."""

import numpy as np

from vpjax.asr.types import SAME_ONSET_SECONDS, Word

WINDOW_SECONDS = 32
OVERLAP_SECONDS = 4
_EDGE_SECONDS = 0.25  # This close to its edge, a window may hold only part of a word.


def merge_window(words: list[Word], next_words: list[Word], overlap_start: float) -> None:
    """Extends `words` with the `next_words` of the window that starts at `overlap_start` seconds."""
    first_index = len(words)
    while first_index and words[first_index - 1].end > overlap_start:
        first_index -= 1
    overlap_words = words[first_index:]
    overlap_center = overlap_start + OVERLAP_SECONDS / 2

    # The best point to join is a word that both windows recognized, near the overlap's center.
    matches = [
        (abs(next_word.start - overlap_center), index, next_index)
        for next_index, next_word in enumerate(next_words)
        for index, word in enumerate(overlap_words)
        if word.text == next_word.text and abs(word.start - next_word.start) < SAME_ONSET_SECONDS
    ]
    if matches:
        distance, index, next_index = min(matches)
        if distance < OVERLAP_SECONDS / 2 - 2 * _EDGE_SECONDS:
            words[first_index + index :] = next_words[next_index:]
            return
    words[first_index:] = _merge_at_gap(overlap_words, next_words, overlap_start)


def _merge_at_gap(words: list[Word], next_words: list[Word], overlap_start: float) -> list[Word]:
    """Joins two windows that agree on no word, at the time that is farthest from any word's center."""
    word_centers = np.array([(word.start + word.end) / 2 for word in words + next_words] + [np.inf])
    candidate_cuts = overlap_start + OVERLAP_SECONDS / 2 + np.linspace(-1, 1, 41)
    cut = candidate_cuts[np.abs(candidate_cuts[:, None] - word_centers).min(axis=1).argmax()]
    merged = [word for word in words if word.start + word.end < 2 * cut]
    merged += [word for word in next_words if word.start + word.end >= 2 * cut]

    # A whole word that only one window recognized is kept too, on either side of the cut.
    earliest_start = overlap_start + _EDGE_SECONDS
    latest_end = overlap_start + OVERLAP_SECONDS - _EDGE_SECONDS
    for word in words + next_words:
        is_whole = word.start > earliest_start and word.end < latest_end
        if is_whole and not any(other.start <= word.end and word.start <= other.end for other in merged):
            merged.append(word)
    return sorted(merged, key=lambda word: word.start)
