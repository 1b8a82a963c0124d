"""Grapheme-to-phoneme conversion (G2P) of English phrases."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from vpjax.text import lexicon
from vpjax.text.lexicon import STRESS_MARKS
from vpjax.text.types import G2P, Variant
from vpjax.text.variants import list_variants, may_have_variants

# The forms in running speech: before a consonant, and before a vowel.
_WEAK_FORMS = {"the": ("ðə", "ði"), "to": ("tə", "tʊ"), "a": ("ɐ", "ɐ"), "an": ("ɐn", "ɐn"), "i": ("ˌI", "ˌI")}

# A TTS model cannot hum, so each hum gets a vowel. "Yes" keeps its /h/, and "no" is spoken as "nuh-uh".
_HUMS = {
    **dict.fromkeys(["mm", "mmm"], "ˈʌm"),
    **dict.fromkeys(["hm", "hmm", "hmmm"], "hˈʌm"),
    **dict.fromkeys(["mhm", "mhmm", "mmhm", "mmhmm", "umhum"], "ʌmhˈʌm"),
    "uhhuh": "ʌhˈʌ",
    "uhuh": "nˈʌˌʌ",
}
_NEGATIVE_HUMS = {
    ("mm", "mm"),
    ("mmm", "mmm"),
    ("mm", "mmm"),
    ("hm", "mm"),
    ("hmm", "mm"),
    ("huh", "uh"),
    ("nuh", "uh"),
}
_NEGATIVE_HUM_PHONES = ("nˈʌ", "ˌʌ")

# The lexicon lists some words by part of speech, which the previous word mostly determines.
_TAG_BY_PREVIOUS_WORD = {
    word: tag
    for tag, words in {
        "VBN": "have has had having is was were been be he she",
        "VERB": "to i we you they who will would shall should can could may might must do did don't didn't not please",
        "NOUN": "the a an my your his her its our their no of any some",
    }.items()
    for word in words.split()
}


class _WordEntry(NamedTuple):
    """All that does not depend on a word's context."""

    phones: lexicon.LexiconEntry
    may_have_variants: bool


class EnglishG2P(G2P):
    """American English, from misaki's lexicon and eSpeak NG."""

    def phonemize_words(self, words: Sequence[str], fixed_phones: Sequence[str | None]) -> list[str]:
        """Returns the phones of each of the `words`, or its `fixed_phones` where those are not None."""
        return phonemize_english(words, fixed_phones)

    def list_variants(self, words: Sequence[str]) -> dict[int, list[Variant]]:
        """Returns, by index in `words`, the variants of each heteronym and of each possible letter or initialism."""
        words = _normalize_words(words)
        indices = [index for index, word in enumerate(words) if _look_up_entry(word).may_have_variants]
        variants = {index: list_variants(words, index, _look_up_phones(words, index)) for index in indices}
        return {index: options for index, options in variants.items() if options}


def phonemize_english(words: Sequence[str], fixed_phones: Sequence[str | None] | None = None) -> list[str]:
    """Returns one non-empty string of `PHONES` for each word of a phrase.

    Args:
        words: The words, in any letter case.
        fixed_phones: For each word, the phones that it must have, or None to choose them from the text.
    """
    words = _normalize_words(words)
    chosen_phones = list(fixed_phones or [None] * len(words))
    for index in _find_negative_hums(words):
        chosen_phones[index : index + 2] = _NEGATIVE_HUM_PHONES
    phrase: list[str] = []
    # The last word comes first, since a weak form depends on the phone after it.
    for index in reversed(range(len(words))):
        next_phones = phrase[-1] if phrase else ""
        phones = chosen_phones[index] or _choose_phones(words, index, next_phones)
        phrase.append(lexicon.normalize_phones(phones))
    return phrase[::-1]


def _normalize_words(words: Sequence[str]) -> list[str]:
    """Returns `words` as the lexicon writes them: in lower case, with ASCII apostrophes."""
    return [word.lower().replace("’", "'") for word in words]


@functools.lru_cache(lexicon.CACHED_WORD_COUNT)
def _look_up_entry(word: str) -> _WordEntry:
    phones = _HUMS.get(word) or lexicon.look_up_word(word) or lexicon.predict_phones(word)
    return _WordEntry(phones, may_have_variants(word))


def _look_up_phones(words: Sequence[str], index: int) -> str:
    """Returns the phones that the lexicon or eSpeak NG gives the lower-case `words[index]`, ignoring its variants."""
    entry = _look_up_entry(words[index]).phones
    if not isinstance(entry, str):
        entry = entry.get(_guess_tag(words, index, entry)) or entry["DEFAULT"]
    return lexicon.normalize_phones(entry)


def _find_negative_hums(words: Sequence[str]) -> list[int]:
    """Returns the index of the first word of each two-word hum that means "no"."""
    indices: list[int] = []
    for index, pair in enumerate(itertools.pairwise(words)):
        if pair not in _NEGATIVE_HUMS:
            continue
        overlaps_previous = bool(indices) and indices[-1] == index - 1
        # In "uh huh uh" and "mm hmm mm hmm", the middle pair spans two hums.
        continues_yes = index > 0 and words[index - 1] in ("uh", "mm", "um") and words[index].startswith("h")
        if not overlaps_previous and not continues_yes:
            indices.append(index)
    return indices


def _choose_phones(words: Sequence[str], index: int, next_phones: str) -> str:
    default_phones = _look_up_phones(words, index)
    if _look_up_entry(words[index]).may_have_variants and (variants := list_variants(words, index, default_phones)):
        return variants[0].phones
    if next_phones and words[index] in _WEAK_FORMS:
        is_before_vowel = next_phones.lstrip(STRESS_MARKS)[:1] in lexicon.VOWELS
        return _WEAK_FORMS[words[index]][is_before_vowel]
    return default_phones


def _guess_tag(words: Sequence[str], index: int, phones_by_tag: dict[str, str]) -> str:
    """Returns the lexicon's part-of-speech tag for `words[index]`."""
    is_last = index == len(words) - 1
    if is_last and "None" in phones_by_tag:
        return "None"  # The lexicon's tag for the stressed form at the end of a phrase.
    if words[index] == "used":
        return "VBD" if not is_last and words[index + 1] == "to" else "DEFAULT"
    previous_word = words[index - 1] if index else ""
    tag = _TAG_BY_PREVIOUS_WORD.get(previous_word, "DEFAULT")
    if tag == "VBN" and tag not in phones_by_tag and previous_word in ("he", "she"):
        return "VERB"
    return tag
