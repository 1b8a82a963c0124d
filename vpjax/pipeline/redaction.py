"""Applies a redactor to a cascade's speaker tracks, and replaces the words that it marks."""

import dataclasses
import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from vpjax.asr.types import Word
from vpjax.diarization.types import SpeakerTrack
from vpjax.pseudo_speakers.types import KeyedRandom
from vpjax.redaction.pseudonyms import choose_pseudonym
from vpjax.redaction.types import Redactor

_MAX_PAUSE_SECONDS = 1.0  # A longer pause divides a span, so that no tone covers another person's turn.


class Passage(NamedTuple):
    """One person's words in one recording of a conversation.

    Attributes:
        words: The words, timed from the start of the recording.
        start_seconds: When that recording starts in the conversation.
        speaker: Equal for all passages of one person.
    """

    words: Sequence[Word]
    start_seconds: float
    speaker: Hashable


def mark_passages(passages: Sequence[Passage], redactors: Sequence[Redactor]) -> list[list[Word]]:
    """Returns the words of each of the `passages`, with `redaction` set where `redactors` find it in all together."""
    marked = [list(passage.words) for passage in passages]
    if not redactors or not any(marked):
        return marked
    timed_words = sorted(
        (
            (word.shift_time(passage.start_seconds), passage_index, word_index)
            for passage_index, passage in enumerate(passages)
            for word_index, word in enumerate(passage.words)
        ),
        key=lambda timed: (timed[0].start, str(passages[timed[1]].speaker)),
    )
    words = [word for word, _, _ in timed_words]
    speaker_indices: dict[Hashable, int] = {}
    speakers = [
        speaker_indices.setdefault(passages[index].speaker, len(speaker_indices)) for _, index, _ in timed_words
    ]
    for redactor in redactors:
        for span in redactor.find_spans(words, speakers):
            for _, passage_index, word_index in timed_words[span.first_index : span.end_index]:
                word = marked[passage_index][word_index]
                marked[passage_index][word_index] = dataclasses.replace(word, redaction=word.redaction or span.kind)
    return marked


def iter_runs(words: Sequence[Word]) -> Iterator[range]:
    """Yields the indices of each run of kept `words`, and of each removed span."""
    first_index = 0
    for index, (previous_word, word) in enumerate(itertools.pairwise(words), 1):
        is_divided = bool(word.redaction) and word.start - previous_word.end > _MAX_PAUSE_SECONDS
        if word.redaction != previous_word.redaction or is_divided:
            yield range(first_index, index)
            first_index = index
    if words:
        yield range(first_index, len(words))


def count_spans(tracks: Sequence[SpeakerTrack]) -> int:
    """Returns the number of removed spans in `tracks`."""
    return sum(bool(track.words[run.start].redaction) for track in tracks for run in iter_runs(track.words))


def replace_spans(words: Sequence[Word], pseudonym_rng: KeyedRandom | None) -> list[Word]:
    """Returns `words` without the text, phones or F0 of any removed span.

    A span becomes the words of a pseudonym drawn from `pseudonym_rng` or, without one, a single word with empty text.
    """
    replaced: list[Word] = []
    for run in iter_runs(words):
        run_words = words[run.start : run.stop]
        kind = run_words[0].redaction
        if not kind:
            replaced += run_words
            continue
        texts = choose_pseudonym(kind, [word.text for word in run_words], pseudonym_rng) if pseudonym_rng else [""]
        times = np.linspace(run_words[0].start, max(word.end for word in run_words), len(texts) + 1).tolist()
        replaced += [Word(text, times[index], times[index + 1], redaction=kind) for index, text in enumerate(texts)]
    return replaced
