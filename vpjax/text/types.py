"""The interface of grapheme-to-phoneme conversion (G2P)."""

import dataclasses
from abc import abstractmethod
from collections.abc import Sequence
from typing import Protocol

from vpjax.text.lexicon import PHONES


@dataclasses.dataclass(frozen=True)
class Variant:
    """One way to pronounce a word.

    Attributes:
        phones: The pronunciation.
        log_prior: Its log odds given the neighbouring words, in nats, up to a constant.
    """

    phones: str
    log_prior: float


class G2P(Protocol):
    """Turns the words of one language into phones. Subclass it to inherit the defaults.

    Attributes:
        language: The language's ISO 639-1 code.
        phone_inventory: Every phone that it writes, one character each. The aligner and the TTS model must know them.
    """

    language: str = "en"
    phone_inventory: frozenset[str] = PHONES

    @abstractmethod
    def phonemize_words(self, words: Sequence[str], fixed_phones: Sequence[str | None]) -> list[str]:
        """Returns a non-empty string of phones for each word of a phrase.

        Args:
            words: The words, without punctuation.
            fixed_phones: For each word, the phones that it must have, or None to choose them from the text.
        """

    def list_variants(self, words: Sequence[str]) -> dict[int, list[Variant]]:
        """Returns, by index in `words`, the pronunciations between which the source audio may choose.

        They must differ in meaning, never only by accent, or the speaker's accent passes into the output.
        """
        return {}
