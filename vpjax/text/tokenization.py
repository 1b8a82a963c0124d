"""Turns transcripts into the strings that an ASR model learns to write, one character per token."""

import re
import unicodedata
from typing import Literal

from vpjax.text.english_g2p import phonemize_english
from vpjax.text.lexicon import STRESS_MARKS

Units = Literal["characters", "phones"]
PUNCTUATION = ",.?!;:"
_WORD_AND_MARK = re.compile(rf"([^\s{PUNCTUATION}]+)\s*([{PUNCTUATION}]?)")
_QUOTATION_MARK = re.compile(r"(?<!\w)'|'(?!\w)")
_WORD_CATEGORIES = "LMN"  # Unicode's letters, marks and numbers


def tokenize_text(text: str, units: Units, punctuation: bool) -> str:
    """Returns `text` as lower-case words, or their phones, separated by spaces.

    Args:
        text: A transcript.
        units: Whether to write "characters" or "phones".
        punctuation: Whether each word keeps the first punctuation mark that follows it.
    """
    text = unicodedata.normalize("NFKC", text).lower().replace("’", "'")
    text = "".join(character if _is_supported_character(character) else " " for character in text)
    matches = _WORD_AND_MARK.findall(_QUOTATION_MARK.sub("", text))
    words = [word for word, _ in matches]
    if units == "phones":
        words = phonemize_english(words)
    if punctuation:
        words = [word + mark for word, (_, mark) in zip(words, matches, strict=True)]
    return " ".join(words)


def strip_unscored_symbols(tokens: str, units: Units) -> str:
    """Returns the `tokens` that an error rate counts: no punctuation and, if `units` are phones, only phones."""
    unscored_symbols = f"{PUNCTUATION}{STRESS_MARKS} " if units == "phones" else PUNCTUATION
    return remove_symbols(tokens, unscored_symbols)


def remove_symbols(tokens: str, symbols: str) -> str:
    """Returns `tokens` without any of the characters in `symbols`."""
    return tokens.translate(dict.fromkeys(map(ord, symbols)))


def _is_supported_character(character: str) -> bool:
    return unicodedata.category(character)[0] in _WORD_CATEGORIES or character in f"'{PUNCTUATION}"
