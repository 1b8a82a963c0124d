"""Phones as articulatory features, so that a synthesizer shares what it learns between similar sounds."""

import re
from typing import Any

import numpy as np

from vpjax.text import tokenization
from vpjax.text.lexicon import STRESS_MARKS

WORD_BREAK = " "
PAUSE = ","
SILENCE = "."

_SYMBOLS_BY_FEATURE = {
    "vowel": "AIOWYaiuæɑɐɔəɛɜɪʊʌᵊᵻ",
    "close": "iuɪʊᵻjw", "close-mid": "AOɪʊᵻ", "mid": "əᵊ", "open-mid": "ɛɜʌɔYɐæ", "open": "aæɑɐIW",
    "front": "iɪAɛæaIWj", "central": "əᵊɜɐᵻ", "back": "uʊOɔYɑʌw",
    "rounded": "uʊOɔYw", "tense": "iuAOɑɔɜ", "reduced": "əᵊᵻɐ", "syllabic": "ᵊ",
    "glides to the front": "AIY", "glides to the back": "OW",
    "plosive": "pbtdkɡʧʤ", "fricative": "fvθðszʃʒhʧʤ", "sibilant": "szʃʒʧʤ", "nasal": "mnŋ",
    "approximant": "lɹjw", "lateral": "l", "tap": "T",
    "bilabial": "pbmw", "labiodental": "fv", "dental": "θð", "alveolar": "tdsznlɹT", "postalveolar": "ʃʒʧʤɹ",
    "palatal": "j", "velar": "kɡŋw", "glottal": "h",
    "voiced": "AIOWYaiuæɑɐɔəɛɜɪʊʌᵊᵻbdɡʤvðzʒmnŋlɹjwT",
    "primary stress": "ˈ", "secondary stress": "ˌ",
    "break": WORD_BREAK + PAUSE + SILENCE, "pause": PAUSE + SILENCE, "silence": SILENCE,
}  # fmt: skip
SYMBOLS = frozenset("".join(_SYMBOLS_BY_FEATURE.values()))
FEATURE_COUNT = len(_SYMBOLS_BY_FEATURE) + 1  # The last feature marks a stress token.
_FEATURES_BY_SYMBOL = {symbol: [symbol in members for members in _SYMBOLS_BY_FEATURE.values()] for symbol in SYMBOLS}
# Patterns in written text, and the words that replace them.
_TEXT_NORMALIZATIONS: list[tuple[str, Any]] = [
    (r"(?<=\d),(?=\d{3}(?!\d))", ""),
    (r"\$(\d+)\.(\d\d)(?!\d)", r"\1 dollars \2"),
    (r"\$(\d+(?:\.\d+)?)", r"\1 dollars"),
    (r"(?<=\d)\.(\d+)", lambda match: " point " + " ".join(match[1])),
    (r"(?<=\d):(?=\d)", " "),
    (r"\b(mrs?|ms|dr|prof)\.", r"\1"),
    ("%", " percent "),
    ("&", " and "),
]


def convert_text_to_tokens(text: str) -> str:
    """Returns English `text` as one character per token: phones, stress marks and breaks, between two silences."""
    for pattern, replacement in _TEXT_NORMALIZATIONS:
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    phones = tokenization.tokenize_text(text, "phones", punctuation=True).rstrip(tokenization.PUNCTUATION)
    return SILENCE + re.sub(f"[{tokenization.PUNCTUATION}] ", PAUSE, phones) + SILENCE


def compute_articulatory_features(tokens: str) -> np.ndarray:
    """Returns the articulatory features of `tokens`, `[len(tokens), SIZE]`.

    A stress mark is the first part of its vowel, so each of the two has the features of both.
    """
    rows = [[*_FEATURES_BY_SYMBOL[token], token in STRESS_MARKS] for token in tokens]
    feature_matrix = np.array(rows, bool).reshape(-1, FEATURE_COUNT)
    stress_indices = np.flatnonzero(feature_matrix[:-1, -1])
    combined_features = feature_matrix[stress_indices, :-1] | feature_matrix[stress_indices + 1, :-1]
    feature_matrix[stress_indices, :-1] = combined_features
    feature_matrix[stress_indices + 1, :-1] = combined_features
    return feature_matrix.astype(np.float32)
