"""Refuses data that is not English, which the evaluation's ASR and speaker models would score wrongly."""

import re
from collections.abc import Iterable
from pathlib import Path

from vpjax.errors import UsageError
from vpjax.text.lexicon import look_up_word

# `cn` is the challenge's code for Chinese.
_LANGUAGE_CODES = frozenset("ar cn cs de es fr ja ko nl pl pt ru sv tr zh it".split())  # noqa: SIM905
_LANGUAGE_NAMES = frozenset(
    "arabic chinese czech dutch french german italian japanese korean mandarin polish portuguese russian "  # noqa: SIM905
    "spanish swedish turkish".split()
)
_SET_NAME_TOKENS = frozenset({"dev", "test", "train", "enrolls", "trials", "mixed", "f", "m"})
_MULTILINGUAL_TOKEN = "track2"  # as in the 2026 challenge's emodata_track2_dev

# The lexicon holds about 97% of the words of English transcripts, and at most 30% of those in German, Spanish, French,
# Italian, Portuguese or Japanese.
_MIN_ENGLISH_FRACTION = 0.6
_MIN_WORD_COUNT = 10
# Japanese and Chinese have no spaces, so each of their characters counts as a word.
_WORD_PATTERN = re.compile(r"[\u3040-\u9fff]|[^\W\d_]+(?:'[^\W\d_]+)*")
_ANNOTATION_PATTERN = re.compile(r"<[^<>]*>|\[[^\[\]]*\]")  # such as <unk> and [noise]
_UNSUPPORTED = "The evaluation's models support only English."


def check_name(name: str, path: Path) -> None:
    """Raises a `UsageError` about `path` if the set name `name`, such as `de_dev`, declares another language."""
    tokens = [token for token in re.split(r"[\W_]+", name.lower()) if token and token not in _SET_NAME_TOKENS]
    if not tokens or {"en", "english"} & set(tokens):
        return
    markers = [token for token in tokens if token in _LANGUAGE_NAMES or token == _MULTILINGUAL_TOKEN]
    if tokens[-1] in _LANGUAGE_CODES:
        markers.append(tokens[-1])
    if markers:
        raise UsageError(
            f"{path} is not English, judging by {markers[0]!r} in its name. {_UNSUPPORTED} "
            "Pass only English sets; if this one is English, rename it."
        )


def check_transcripts(name: str, transcripts: Iterable[str]) -> None:
    """Raises a `UsageError` if too few words in the `transcripts` of the set `name` are English."""
    fraction = _compute_english_fraction(transcripts)
    if fraction is not None and fraction < _MIN_ENGLISH_FRACTION:
        raise UsageError(
            f"{name} is not English: only {fraction:.0%} of the words in its transcripts are in the English lexicon. "
            f"{_UNSUPPORTED}"
        )


def _compute_english_fraction(transcripts: Iterable[str]) -> float | None:
    """Returns the fraction of the words in `transcripts` that the English lexicon holds, or None for too few words."""
    word_count = 0
    english_count = 0
    for transcript in transcripts:
        text = _ANNOTATION_PATTERN.sub(" ", transcript).replace("’", "'").lower()
        words = _WORD_PATTERN.findall(text)
        word_count += len(words)
        english_count += sum(look_up_word(word) is not None for word in words)
    return english_count / word_count if word_count >= _MIN_WORD_COUNT else None
