"""Rules for words that are spelled letter by letter."""

import dataclasses
from collections.abc import Container, Iterator

from vpjax.redaction.dialogue import Dialogue
from vpjax.redaction.number_words import REPEAT_COUNTS
from vpjax.redaction.vocabulary import FILLERS, split_words
from vpjax.text import lexicon

_SPELLING_ALPHABET = split_words("""
    alpha alfa bravo charlie delta echo foxtrot golf hotel india juliet juliett kilo lima mike november oscar papa
    quebec romeo sierra tango uniform victor whiskey whisky xray yankee zulu
""")
# What an ASR model writes for a letter's name. These count only between letters.
_LETTERS_BY_HOMOPHONE = {
    "ay": "a", "be": "b", "bee": "b", "see": "c", "sea": "c", "dee": "d", "gee": "g", "eye": "i", "jay": "j",
    "kay": "k", "el": "l", "em": "m", "en": "n", "and": "n", "oh": "o", "pee": "p", "are": "r", "tea": "t", "tee": "t",
    "you": "u", "ex": "x", "why": "y", "zee": "z", "zed": "z",
}  # fmt: skip
_SEPARATORS = FILLERS | split_words("capital dash hyphen apostrophe space")
_CUES = r"spell|spells|spelled|spelt|spelling|initials?|(sur)?name"
_CUE_REACH = 12
_NAME_REACH = 4
_MAX_GAP = 2
_MIN_UNCUED_LETTERS = 4


@dataclasses.dataclass(frozen=True, repr=False)
class SpelledWord:
    """A word that was spelled.

    Attributes:
        indices: The indices of its tokens.
        letters: The word.
    """

    indices: list[int]
    letters: str


def find_spelled_words(dialogue: Dialogue, name_indices: Container[int]) -> Iterator[SpelledWord]:
    """Yields the spelled words of `dialogue`, except initialisms that follow no cue and none of `name_indices`."""
    cue_ends = {indices.stop for indices in dialogue.find_phrases(_CUES)}
    index = 0
    while index < len(dialogue.texts):
        word = _read_spelled_word(dialogue, index)
        letters = word.letters
        if len(letters) > 1 and not set(letters) <= set("aio"):
            is_initialism = lexicon.look_up_word(letters.upper()) is not None and len(letters) <= _MIN_UNCUED_LETTERS
            follows_cue = not cue_ends.isdisjoint(range(index - _CUE_REACH, index + 1))
            follows_name = any(other_index in name_indices for other_index in range(index - _NAME_REACH, index))
            is_long = len(letters) >= _MIN_UNCUED_LETTERS and not is_initialism
            if is_long or ((follows_cue or follows_name) and letters not in ("am", "pm", "id", "ok")):
                yield word
        index = word.indices[-1] + 1 if word.indices else index + 1


def _read_spelled_word(dialogue: Dialogue, first_index: int) -> SpelledWord:
    """Reads the letters from `first_index` on. The result is empty if that token is no letter."""
    indices: list[int] = []
    letters = ""
    gap_indices: list[int] = []
    gap_letters = ""
    end_index = first_index
    following_indices = dialogue.follow_speaker(first_index)
    index: int | None = first_index
    while index is not None:
        text = dialogue.texts[index]
        if index < end_index:
            indices.append(index)
        elif (letter := _read_letter(dialogue, index)) and not (gap_letters and _is_word(dialogue, index)):
            letters += gap_letters + letter[0]
            end_index = letter[1]
            indices += [*gap_indices, index]
            gap_indices = []
            gap_letters = ""
        elif letters and len(gap_indices) < _MAX_GAP and (text in _SEPARATORS or text in _LETTERS_BY_HOMOPHONE):
            gap_indices.append(index)
            gap_letters += _LETTERS_BY_HOMOPHONE.get(text, "")
        else:
            break
        index = next(following_indices, None)
    return SpelledWord(indices, letters)


def _is_word(dialogue: Dialogue, index: int) -> bool:
    """Returns whether the token `index` is the pronoun or the article, as in "and i need"."""
    return dialogue.texts[index] in ("i", "a") and len(dialogue.get_text(index + 1)) > 1


def _read_letter(dialogue: Dialogue, index: int) -> tuple[str, int] | None:
    """Returns the letters and the end index of "b", "double b", "bravo" or "b as in boy" at `index`, or None."""
    text, second, third, fourth = (dialogue.get_text(index + offset) for offset in range(4))
    if text in REPEAT_COUNTS and len(second) == 1 and second.isalpha():
        return second * REPEAT_COUNTS[text], index + 2
    if text in _SPELLING_ALPHABET:
        return text[0], index + 1
    if len(text) != 1 or not text.isalpha():
        return None
    if (second, third) in (("as", "in"), ("like", "in")) and fourth:
        return text, index + 4
    if second in ("for", "like") and third.startswith(text):
        return text, index + 3
    return text, index + 1
