"""Splits a speaker's words into phrases: strings of phones that fit the TTS model, with a comma at each pause."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from vpjax.asr.alignment import phonemize_phrase
from vpjax.asr.types import Word
from vpjax.text.types import G2P

_MAX_PHRASE_SECONDS = 34  # bounds the TTS model's memory when speech is slow


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Phrase:
    """Words that are synthesized in one request.

    Attributes:
        words: The words.
        word_phones: Each word's phones, with any punctuation mark that follows it.
        starts_turn: Whether the phrase is the first of a speaker's turn.
    """

    words: list[Word]
    word_phones: list[str]
    starts_turn: bool

    @property
    def phones(self) -> str:
        """The phones of all words, separated by spaces."""
        return " ".join(self.word_phones)

    @property
    def text(self) -> str:
        """The words, with the same punctuation as `phones`."""
        marks = (phones[len(phones.rstrip(",.")) :] for phones in self.word_phones)
        return " ".join(word.text + mark for word, mark in zip(self.words, marks, strict=True))


def split_into_phrases(
    words: Sequence[Word], turn_starts: Sequence[bool], g2p: G2P, comma_seconds: float, max_phones: int
) -> Iterator[Phrase]:
    """Yields phrases that together hold every word, in order.

    Args:
        words: One speaker's words.
        turn_starts: Whether each word starts a turn, and so a phrase.
        g2p: Gives the words' phones.
        comma_seconds: The shortest pause that becomes a comma.
        max_phones: The longest `Phrase.phones`.
    """
    boundaries = [0, *(index for index in range(1, len(words)) if turn_starts[index]), len(words)]
    for first_index, end_index in itertools.pairwise(boundaries):
        yield from _split_turn(
            list(words[first_index:end_index]), turn_starts[first_index], g2p, comma_seconds, max_phones
        )


def _split_turn(
    words: list[Word], starts_turn: bool, g2p: G2P, comma_seconds: float, max_phones: int
) -> Iterator[Phrase]:
    pause_seconds = np.array([next_word.start - word.end for word, next_word in itertools.pairwise(words)] + [np.inf])
    is_break = pause_seconds >= comma_seconds
    word_phones: list[str] = []
    for last_index in np.flatnonzero(is_break).tolist():
        word_phones += phonemize_phrase(g2p, words[len(word_phones) : last_index + 1])
        word_phones[-1] += ","
    word_phones[-1] = word_phones[-1].removesuffix(",") + "."

    # The space counted after a phrase's last word leaves room for a comma.
    phone_offsets = np.cumsum([0, *(len(phones) + 1 for phones in word_phones)])
    end_seconds = np.maximum.accumulate([word.end for word in words])
    first_index = 0
    while first_index < len(words):
        size_limit = np.searchsorted(phone_offsets, phone_offsets[first_index] + max_phones, side="right") - 1
        time_limit = np.searchsorted(end_seconds, words[first_index].start + _MAX_PHRASE_SECONDS)
        end_index = max(int(min(size_limit, time_limit)), first_index + 1)
        if end_index < len(words):
            # Prefer a phrase break, then a split in the second half, then the longest pause.
            midpoint = (first_index + end_index) / 2
            last_index = max(
                range(first_index, end_index),
                key=lambda index: (is_break[index], index >= midpoint, pause_seconds[index]),
            )
            word_phones[last_index] = word_phones[last_index].rstrip(",") + ","
            end_index = last_index + 1
        yield Phrase(words[first_index:end_index], word_phones[first_index:end_index], starts_turn and first_index == 0)
        first_index = end_index
