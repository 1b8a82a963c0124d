"""American English pronunciations of single words: misaki's lexicon, and eSpeak NG for words outside it.

Phones are written in misaki's alphabet, on which Kokoro was trained: IPA, with `A`, `I`, `O`, `W` and `Y` for the
diphthongs and `T` for the flap.
"""

import functools
import gzip
import importlib.resources
import json
import re
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from phonemizer.backend import EspeakBackend

VOWELS = frozenset("AIOWYaiuæɑɐɔəɛɜɪʊʌᵊᵻ")
PRIMARY_STRESS = "ˈ"
SECONDARY_STRESS = "ˌ"
STRESS_MARKS = PRIMARY_STRESS + SECONDARY_STRESS
PHONES = VOWELS | frozenset("bdfhjklmnpstvwzðŋɡɹʃʒʤʧθT" + STRESS_MARKS)
CACHED_WORD_COUNT = 1 << 14  # the size of each cache of results by word

# Either the phones, or the phones for each part-of-speech tag and for "DEFAULT".
LexiconEntry = str | dict[str, str]

_ESPEAK_TO_MISAKI = {
    "a^ɪ": "I", "a^ʊ": "W", "e^ɪ": "A", "o^ʊ": "O", "ɔ^ɪ": "Y", "d^ʒ": "ʤ", "t^ʃ": "ʧ", "ə^l": "ᵊl", "n̩": "ᵊn",
    "ɜːɹ": "ɜɹ", "ɜː": "ɜɹ", "ɚɹ": "əɹ", "ɚ": "əɹ", "ɐ": "ə", "e": "A", "o": "ɔ", "a": "ɑ", "r": "ɹ", "x": "k",
    "ç": "k", "ɬ": "l",
}  # fmt: skip
_ESPEAK_SYMBOL = re.compile("|".join(map(re.escape, sorted(_ESPEAK_TO_MISAKI, key=len, reverse=True))))
_ESPEAK_LOCK = threading.Lock()  # The library keeps global state.
_MISAKI_TO_KOKORO = str.maketrans("ɾʔ", "Tt")


def look_up_word(word: str) -> LexiconEntry | None:
    """Returns the lexicon's entry for `word` or for its capitalized form, or None if it has neither."""
    for lexicon in load_lexicons():
        for spelling in (word, word.capitalize()):
            if spelling in lexicon:
                return lexicon[spelling]
    return None


def predict_phones(word: str) -> str:
    """Returns the phones of a lower-case `word` that the lexicon lacks."""
    stem_entry = look_up_word(word.removesuffix("'s")) if word.endswith("'s") else None
    if isinstance(stem_entry, str):
        return append_s_suffix(stem_entry)
    return _phonemize_with_espeak(word)


@functools.lru_cache(CACHED_WORD_COUNT)
def spell_out(letters: str) -> str:
    """Returns the phones of `letters`, from a to z, read as an initialism, with primary stress on the last."""
    names = [str(look_up_word(letter.upper())) for letter in letters]
    return "".join(names[:-1]).replace(PRIMARY_STRESS, SECONDARY_STRESS) + names[-1]


def append_s_suffix(stem_phones: str) -> str:
    """Returns `stem_phones` with the plural or possessive ending that its last phone requires."""
    if stem_phones[-1] in "ptkfθ":
        return stem_phones + "s"
    if stem_phones[-1] in "szʃʒʧʤ":
        return stem_phones + "ᵻz"
    return stem_phones + "z"


@functools.lru_cache(CACHED_WORD_COUNT)
def normalize_phones(phones: str) -> str:
    """Returns `phones` in `PHONES` alone. A word without sound, such as a lone symbol, becomes a schwa."""
    return "".join(phone for phone in phones.translate(_MISAKI_TO_KOKORO) if phone in PHONES) or "ə"


@functools.cache
def load_lexicons() -> list[dict[str, LexiconEntry]]:
    """Returns the curated and the generated lexicon, in that order, by spelling."""
    # These are the files of misaki 0.9.4, which itself installs only below Python 3.13.
    package = importlib.resources.files("vpjax.text")
    files = [package / "us_gold.json.gz", package / "us_silver.json.gz"]
    return [json.loads(gzip.decompress(file.read_bytes())) for file in files]


@functools.lru_cache(CACHED_WORD_COUNT)
def _phonemize_with_espeak(word: str) -> str:
    with _ESPEAK_LOCK:
        phones = "".join(_load_espeak_backend().phonemize([word], strip=True))
    return _ESPEAK_SYMBOL.sub(lambda match: _ESPEAK_TO_MISAKI[match[0]], phones)


@functools.cache
def _load_espeak_backend() -> "EspeakBackend":
    # These are slow to import, and most short recordings have no word outside the lexicon.
    import espeakng_loader
    from phonemizer.backend import EspeakBackend
    from phonemizer.backend.espeak.wrapper import EspeakWrapper

    EspeakWrapper.set_library(espeakng_loader.get_library_path())
    EspeakWrapper.set_data_path(espeakng_loader.get_data_path())
    return EspeakBackend("en-us", with_stress=True, tie="^", language_switch="remove-flags")
