"""Reads the digits that English number words stand for."""

import dataclasses
from collections.abc import Iterator, Sequence

CARDINALS = (
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve",
    "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen",
)  # fmt: skip
ORDINALS = (
    "zeroth", "first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth", "eleventh",
    "twelfth", "thirteenth", "fourteenth", "fifteenth", "sixteenth", "seventeenth", "eighteenth", "nineteenth",
)  # fmt: skip
TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
ZERO_HOMONYMS = ("oh", "o")
REPEAT_COUNTS = {"double": 2, "triple": 3, "treble": 3}

_ORDINAL_VALUES = {
    **{word: value for value, word in enumerate(ORDINALS)},
    **{f"{word[:-1]}ieth": 10 * value for value, word in enumerate(TENS, start=2)},
}
_VALUES = {
    **{word: value for value, word in enumerate(CARDINALS)},
    **{word: 10 * value for value, word in enumerate(TENS, start=2)},
    **dict.fromkeys([*ZERO_HOMONYMS, "nought", "naught"], 0),
    **_ORDINAL_VALUES,
}
_SCALES = (("billion", 10**9), ("million", 10**6), ("thousand", 1000), ("hundred", 100))


@dataclasses.dataclass(frozen=True, repr=False)
class DigitGroup:
    """Tokens that are read as one number, such as "five", "double five", "two hundred and six" or "206".

    Attributes:
        indices: The tokens' indices.
        digits: The number's digits.
        is_ordinal: Whether it is an ordinal.
    """

    indices: range
    digits: str
    is_ordinal: bool = False


def find_digit_groups(texts: Sequence[str]) -> Iterator[DigitGroup]:
    """Yields, in order, the digit groups in the tokens `texts`."""
    padded_texts = [*texts, "", ""]
    index = 0
    while index < len(texts):
        group = _read_group(padded_texts, index)
        if group:
            yield group
        index = group.indices.stop if group else index + 1


def is_number_word(text: str) -> bool:
    """Returns whether the token `text` is a number, in letters or in digits."""
    return any(find_digit_groups([text]))


def _read_group(texts: Sequence[str], index: int) -> DigitGroup | None:
    text = texts[index]
    if text[0].isdecimal():
        return DigitGroup(range(index, index + 1), text.rstrip("stndrh"), not text.isdecimal())
    if text in REPEAT_COUNTS and _VALUES.get(texts[index + 1], 10) < 10:
        return DigitGroup(range(index, index + 2), str(_VALUES[texts[index + 1]]) * REPEAT_COUNTS[text])
    value, end_index = _read_value(texts, index, _SCALES)
    if end_index == index:
        return None
    return DigitGroup(range(index, end_index), str(value), texts[end_index - 1] in _ORDINAL_VALUES)


def _read_value(texts: Sequence[str], index: int, scales: Sequence[tuple[str, int]]) -> tuple[int, int]:
    """Returns the value of the longest number at `index` that uses only `scales`, and the index after it."""
    if not scales:
        value = _VALUES.get(texts[index])
        if value is None:
            return 0, index
        if texts[index] in TENS and 0 < _VALUES.get(texts[index + 1], 0) < 10:
            return value + _VALUES[texts[index + 1]], index + 2
        return value, index + 1
    (scale_word, scale), *smaller_scales = scales
    value, end_index = _read_value(texts, index, smaller_scales)
    if texts[end_index] != scale_word:
        return value, end_index
    value = scale * max(value, 1)
    end_index += 1
    remainder_index = end_index + (texts[end_index] == "and")
    remainder, remainder_end_index = _read_value(texts, remainder_index, smaller_scales)
    return (value + remainder, remainder_end_index) if remainder else (value, end_index)
