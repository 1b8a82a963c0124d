"""Finds listed phrases in a dialogue, as written or as an ASR model may have written them."""

import dataclasses
import functools
import math
import re
from collections.abc import Iterable, Iterator, Sequence

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from vpjax.redaction.dialogue import Dialogue, split_text
from vpjax.redaction.number_words import ZERO_HOMONYMS, find_digit_groups
from vpjax.redaction.vocabulary import FILLERS, STOP_WORDS, is_common_word
from vpjax.text import lexicon
from vpjax.text.english_g2p import phonemize_english
from vpjax.utils.iterators import group_by

_MAX_NEAR_UNITS = 5
_MAX_PHONEMIZED_LETTERS = 40
_MIN_HOMOPHONE_PHONES = 3
# The numbers of letters or phones from which one edit, and two edits, are allowed.
_ONE_EDIT_LENGTH = 4
_TWO_EDIT_LENGTH = 7
_LONG_PHRASE_LETTERS = 9
_PHONE_CLASSES = str.maketrans("ᵊᵻʌɐɜɔæTz", "əəəəəɑɛts", lexicon.STRESS_MARKS)  # merges what sounds alike
_NON_DIGITS = re.compile(r"\D+")


@dataclasses.dataclass(frozen=True, slots=True, repr=False)
class _Unit:
    """A token, or the tokens of one number. `key` has a number as digits, and `words` has the tokens."""

    indices: Sequence[int]
    key: str
    words: Sequence[str]


class PhraseMatcher:
    """Matches phrases whatever their case, accents, possessives, spaces, hyphens, and numbers in digits or words.

    Args:
        phrases: The phrases.
    """

    def __init__(self, phrases: Iterable[str]) -> None:
        self._phrases = [units for phrase in phrases if (units := _split_units(split_text(phrase)))]
        self._keys = {_join_keys(units) for units in self._phrases}
        self._word_sequences = {_join_words(units) for units in self._phrases}
        self._prefixes = {key[:length] for key in self._keys for length in range(1, len(key))}

    def find_exact(self, dialogue: Dialogue) -> Iterator[list[int]]:
        """Yields the token indices of each phrase in `dialogue`, also if it has a plural's "s"."""
        for units in _split_speaker_units(dialogue) if self._keys else ():
            for first in range(len(units)):
                key = ""
                for last in range(first, len(units)):
                    key += units[last].key
                    if key in self._keys or (key.endswith("s") and key[:-1] in self._keys):
                        candidate = units[first : last + 1]
                        # "An a" is not "Anna", nor is "his" the plural of "Hi".
                        if not _has_only_stop_words(candidate) or _join_words(candidate) in self._word_sequences:
                            yield _list_indices(candidate)
                    if key not in self._prefixes:
                        break

    def find_near(self, dialogue: Dialogue) -> Iterator[list[int]]:
        """Yields the token indices in `dialogue` of each homophone of a phrase, and of each near spelling.

        A short near spelling counts only if it holds a proper noun, an unknown word or an uncertain word.
        """
        if not self._keys:
            return
        max_unit_count = min(max(map(len, self._phrases)) + 2, _MAX_NEAR_UNITS)
        count_edits = functools.cache(self._count_edits)

        def measure_distance(candidate: Sequence[_Unit]) -> float:
            if _has_only_stop_words(candidate):
                return math.inf
            return count_edits(_join_keys(candidate), _phonemize_units(candidate))

        for units in _split_speaker_units(dialogue):
            for first in range(len(units)):
                for end in range(first + 1, min(first + max_unit_count, len(units)) + 1):
                    candidate = units[first:end]
                    distance = measure_distance(candidate)
                    if distance == math.inf:
                        continue
                    # Otherwise a match would take in a short neighbour.
                    is_minimal = distance <= min(measure_distance(candidate[1:]), measure_distance(candidate[:-1]))
                    indices = _list_indices(candidate)
                    if distance == 0 or (is_minimal and _admits_edits(dialogue, indices, _join_keys(candidate))):
                        yield indices

    @functools.cached_property
    def _forms_by_digits(self) -> dict[str, tuple[list[str], list[str]]]:
        """The keys and the phones of the phrases, by the digits in them, which no edit may change."""
        forms: dict[str, tuple[list[str], list[str]]] = {}
        for units in self._phrases:
            key = _join_keys(units)
            keys, phones = forms.setdefault(_NON_DIGITS.sub("", key), ([], []))
            keys.append(key)
            phones.append(_phonemize_units(units))
        return forms

    def _count_edits(self, key: str, phones: str) -> float:
        """Returns the least edit distance to a phrase, in letters or in phones, or infinity if no phrase is near."""
        keys, phone_strings = self._forms_by_digits.get(_NON_DIGITS.sub("", key), ([], []))
        edit_counts = []
        for text, choices in ((key, keys), (phones, phone_strings)):
            if len(text) >= _MIN_HOMOPHONE_PHONES:
                cutoff = _get_edit_limit(len(text))
                match = process.extractOne(text, choices, scorer=Levenshtein.distance, score_cutoff=cutoff)
                if match and match[1] <= _get_edit_limit(len(match[0]) + 1):
                    edit_counts.append(int(match[1]))
        return min(edit_counts, default=math.inf)


def compute_phrase_key(phrase: str) -> str:
    """Returns the letters and digits of `phrase`, which are the same for all ways to write it that match exactly."""
    return _join_keys(_split_units(split_text(phrase)))


def _get_edit_limit(length: int) -> int:
    return (length >= _ONE_EDIT_LENGTH) + (length >= _TWO_EDIT_LENGTH)


def _admits_edits(dialogue: Dialogue, indices: Sequence[int], key: str) -> bool:
    tokens = [dialogue.tokens[index] for index in indices]
    if any(token.text in STOP_WORDS and not token.is_uncertain for token in (tokens[0], tokens[-1])):
        return False
    is_long_phrase = len(tokens) > 1 and len(key) >= _LONG_PHRASE_LETTERS
    return is_long_phrase or any(token.is_uncertain or not is_common_word(token.text) for token in tokens)


def _split_units(texts: Sequence[str]) -> list[_Unit]:
    groups = {group.indices.start: group for group in find_digit_groups(texts)}
    units: list[_Unit] = []
    index = 0
    while index < len(texts):
        group = groups.get(index)
        is_beside_number = index + 1 in groups or (bool(units) and units[-1].key.isdecimal())
        if group and (texts[index] not in ZERO_HOMONYMS or is_beside_number):
            indices = group.indices
            key = group.digits + "th" * group.is_ordinal
        else:
            indices = range(index, index + 1)
            key = texts[index].replace("'", "")
        units.append(_Unit(indices, key, texts[indices.start : indices.stop]))
        index = indices.stop
    return units


def _split_speaker_units(dialogue: Dialogue) -> Iterator[list[_Unit]]:
    """Yields each speaker's units without fillers, so that neither a filler nor an interruption splits a phrase."""
    indices_by_speaker = group_by(range(len(dialogue.tokens)), lambda index: str(dialogue.tokens[index].speaker))
    for all_indices in indices_by_speaker.values():
        indices = [index for index in all_indices if dialogue.texts[index] not in FILLERS]
        units = _split_units([dialogue.texts[index] for index in indices])
        yield [_Unit([indices[position] for position in unit.indices], unit.key, unit.words) for unit in units]


def _join_keys(units: Sequence[_Unit]) -> str:
    return "".join(unit.key for unit in units)


def _join_words(units: Sequence[_Unit]) -> str:
    return " ".join(unit.key for unit in units)


def _list_indices(units: Sequence[_Unit]) -> list[int]:
    return [index for unit in units for index in unit.indices]


def _has_only_stop_words(units: Sequence[_Unit]) -> bool:
    return all(word in STOP_WORDS for unit in units for word in unit.words)


def _phonemize_units(units: Sequence[_Unit]) -> str:
    return "".join(unit.key if unit.key[0].isdecimal() else _phonemize_word(unit.words[0]) for unit in units)


@functools.lru_cache(1 << 16)
def _phonemize_word(word: str) -> str:
    if len(word) > _MAX_PHONEMIZED_LETTERS or not word.isascii():
        return word
    return phonemize_english([word])[0].translate(_PHONE_CLASSES)
