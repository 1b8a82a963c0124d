"""A recording's words as normalized tokens, ordered turn by turn, which is the form that the rules read."""

import bisect
import dataclasses
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vpjax.asr.types import Word

_TURN_GAP_SECONDS = 1.0
_MAX_INTERRUPTION_WORDS = 8  # A speaker's sentence may continue after this many words of other speakers.
_CERTAIN_CONFIDENCE = 0.8
_TOKEN = re.compile(r"\d+(?:st|nd|rd|th)\b|\d+|[^\W\d_]+(?:'[^\W\d_]+)*")
_FINAL_PUNCTUATION = re.compile(r"[,.;:?!]\W*$")
_REPLACEMENTS = str.maketrans({"’": "'", "‘": "'", "ʼ": "'", "`": "'", "&": " and "})


@dataclasses.dataclass(frozen=True, slots=True, repr=False)
class Token:
    """A run of letters or of digits in a word.

    Attributes:
        text: The token, as `split_text` returns it.
        word: The word that holds it.
        word_index: The index of that word in the recording.
        speaker: Who said it.
        turn_index: The index of its turn.
    """

    text: str
    word: Word
    word_index: int
    speaker: int
    turn_index: int

    @property
    def is_uncertain(self) -> bool:
        """Whether the ASR model may have misrecognized the word."""
        return self.word.confidence < _CERTAIN_CONFIDENCE


class Finding(NamedTuple):
    """Tokens that a rule would remove.

    Attributes:
        indices: Their indices in the dialogue, in ascending order.
        kind: One of `KINDS`.
    """

    indices: Sequence[int]
    kind: str


def split_text(text: str) -> list[str]:
    """Returns the runs of letters and of digits in `text`, in lower case, without accents or a final "'s"."""
    decomposed = unicodedata.normalize("NFKD", text.translate(_REPLACEMENTS)).casefold()
    plain = "".join(character for character in decomposed if unicodedata.category(character) not in ("Mn", "Cf"))
    return [token.removesuffix("'s") for token in _TOKEN.findall(plain)]


class Dialogue:
    """The tokens of one recording. Overlapping turns follow each other, so that no sentence is interleaved.

    Args:
        words: The words, in order of time.
        speakers: Who said each.

    Attributes:
        tokens: The tokens.
        texts: The text of each.
    """

    def __init__(self, words: Sequence[Word], speakers: Sequence[int]) -> None:
        self.tokens = [
            Token(text, words[word_index], word_index, speakers[word_index], turn_index)
            for turn_index, word_indices in enumerate(_group_turns(words, speakers))
            for word_index in word_indices
            for text in split_text(words[word_index].text)
        ]
        self.texts = [token.text for token in self.tokens]
        self._joined_text = " ".join(self.texts)
        self._offsets = list(itertools.accumulate((len(text) + 1 for text in self.texts), initial=0))

    def get_text(self, index: int) -> str:
        """Returns the text of the token `index`, or "" if there is none."""
        return self.texts[index] if 0 <= index < len(self.texts) else ""

    def find_phrases(self, pattern: str) -> Iterator[range]:
        """Yields the token indices of each match of the regular expression `pattern`, in which spaces join tokens."""
        for match in re.finditer(rf"(?<!\S)(?:{pattern})(?!\S)", self._joined_text):
            yield range(bisect.bisect_left(self._offsets, match.start()), bisect.bisect(self._offsets, match.end()))

    def ends_turn(self, index: int) -> bool:
        """Returns whether the token `index` is the last of its turn."""
        return index + 1 >= len(self.tokens) or self.tokens[index + 1].turn_index != self.tokens[index].turn_index

    def ends_phrase(self, index: int) -> bool:
        """Returns whether the token `index` is the last of its turn, or is followed by punctuation."""
        if self.ends_turn(index):
            return True
        token = self.tokens[index]
        ends_word = self.tokens[index + 1].word_index != token.word_index
        return ends_word and bool(_FINAL_PUNCTUATION.search(token.word.text))

    def follow_speaker(self, index: int, step: int = 1) -> Iterator[int]:
        """Yields the indices of the same speaker's tokens after `index`, or before it if `step` is -1.

        It passes over short interruptions, and stops at a longer one.
        """
        last_index = index
        for other_index in range(index + step, len(self.tokens) if step > 0 else -1, step):
            if self.tokens[other_index].speaker == self.tokens[index].speaker:
                last_index = other_index
                yield other_index
            elif abs(other_index - last_index) > _MAX_INTERRUPTION_WORDS:
                return


def _group_turns(words: Sequence[Word], speakers: Sequence[int]) -> list[list[int]]:
    """Returns the word indices of each turn, in order of the turns' starts."""
    turns: list[list[int]] = []
    turns_by_speaker: dict[int, list[int]] = {}
    for index, (word, speaker) in enumerate(zip(words, speakers, strict=True)):
        turn = turns_by_speaker.get(speaker)
        if (
            turn is None
            or word.start - words[turn[-1]].end > _TURN_GAP_SECONDS
            or index - turn[-1] > _MAX_INTERRUPTION_WORDS + 1
        ):
            turn = turns_by_speaker[speaker] = []
            turns.append(turn)
        turn.append(index)
    return turns
