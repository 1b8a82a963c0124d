"""Joins consecutive digit groups into numbers, and tells which of them are amounts, times or counts."""

import dataclasses
import itertools
import re

from vpjax.redaction.dialogue import Dialogue
from vpjax.redaction.number_words import ZERO_HOMONYMS, DigitGroup, find_digit_groups
from vpjax.redaction.vocabulary import FILLERS, MONTHS, STOP_WORDS, is_common_word, split_words

# Words that an ASR model writes for a digit.
DIGIT_HOMOPHONES = split_words("to too for fore won ate tree free sex sick nein fine")

_SEPARATORS = FILLERS | split_words("dash hyphen slash space")
_MAX_SEPARATOR_COUNT = 3
_MAX_QUANTITY_GROUPS = 3  # as in "nine oh five p m"
_UNITS = split_words("""
    dollar dollars buck bucks cent cents pound pounds pence quid euro euros yen rupees grand percent per point am pm
    o'clock noon second seconds sec minute minutes moment hour hours day days week weeks month months year years time
    times digit digits people men women children feet foot inch inches mile miles meters metres kilometers kilometres
    kilos degrees more
""")
_TYPED_QUANTITY = re.compile(
    r"[$€£¥]|%|^\W*(\d{1,3}(,\d{3})+(\.\d+)?|\d+\.\d\d?|\d\d?:\d\d(:\d\d)?\w*|\d\d?/\d\d?/\d{2,4}|\d{4}-\d\d-\d\d)\W*$"
)


@dataclasses.dataclass(frozen=True, repr=False)
class DigitRun:
    """Digit groups that one speaker says in succession.

    Attributes:
        groups: The groups.
        is_quantity: Whether a unit, a counted noun or its punctuation shows it to be an amount, time, date or count.
    """

    groups: tuple[DigitGroup, ...]
    is_quantity: bool

    @property
    def indices(self) -> range:
        """The indices of its tokens, with the separators between the groups."""
        return range(self.groups[0].indices.start, self.groups[-1].indices.stop)

    @property
    def digits(self) -> str:
        """The digits of all groups."""
        return "".join(group.digits for group in self.groups)


def find_digit_runs(dialogue: Dialogue) -> list[DigitRun]:
    """Returns the runs of cardinal numbers in `dialogue`, in order."""
    runs: list[list[DigitGroup]] = []
    for group in _find_cardinals(dialogue):
        if runs and _continues_run(dialogue, runs[-1], group):
            runs[-1].append(group)
        else:
            runs.append([group])
    return [
        DigitRun(tuple(groups), _is_quantity(dialogue, groups))
        for groups in runs
        if not all(dialogue.texts[group.indices.start] in ZERO_HOMONYMS for group in groups)
    ]


def _find_cardinals(dialogue: Dialogue) -> list[DigitGroup]:
    """Reads each turn separately, so that "twenty" and another speaker's "one" are two numbers."""
    cardinals = []
    offset = 0
    for _, turn in itertools.groupby(dialogue.tokens, lambda token: token.turn_index):
        texts = [token.text for token in turn]
        for group in find_digit_groups(texts):
            # In "five twenty first street", the cardinal part of the ordinal may belong to the house number.
            indices = range(offset + group.indices.start, offset + group.indices.stop - group.is_ordinal)
            if indices:
                cardinals.append(DigitGroup(indices, group.digits))
        offset += len(texts)
    return cardinals


def _continues_run(dialogue: Dialogue, groups: list[DigitGroup], group: DigitGroup) -> bool:
    gap = range(groups[-1].indices.stop, group.indices.start)
    if len(gap) > _MAX_SEPARATOR_COUNT or any(dialogue.ends_turn(index) for index in (gap.start - 1, *gap)):
        return False
    # "Nine to five" and "nine thirty to five" are ranges, but "six nine to five" is a digit string.
    is_between_digits = len(groups[-1].digits) == len(group.digits) == 1
    return all(
        text in _SEPARATORS or len(text) == 1 or (is_between_digits and text in DIGIT_HOMOPHONES)
        for text in dialogue.texts[gap.start : gap.stop]
    ) and dialogue.texts[gap.start : gap.stop][:2] not in (["a", "m"], ["p", "m"])


def _is_quantity(dialogue: Dialogue, groups: list[DigitGroup]) -> bool:
    first_index = groups[0].indices.start
    last_index = groups[-1].indices[-1]
    if all(_TYPED_QUANTITY.search(dialogue.tokens[group.indices.start].word.text) for group in groups):
        return True
    if len(groups) > _MAX_QUANTITY_GROUPS or (len(groups) > 1 and sum(len(group.digits) for group in groups) > 6):
        return False
    previous_text = dialogue.get_text(first_index - 1)
    if previous_text == "point" or (previous_text in MONTHS and not dialogue.ends_phrase(first_index - 1)):
        return True
    if dialogue.ends_phrase(last_index):
        return False
    next_text = dialogue.texts[last_index + 1]
    if next_text in _UNITS or (next_text in ("a", "p") and dialogue.get_text(last_index + 2) == "m"):
        return True
    is_plural_noun = next_text.endswith("s") and next_text not in STOP_WORDS and is_common_word(next_text)
    return len(groups) == 1 and is_plural_noun
