"""A G2P of your own: a pronunciation dictionary in front of the English one. custom_components.yaml uses it."""

from collections.abc import Mapping, Sequence

import vpjax


class DictionaryG2P(vpjax.EnglishG2P):
    """Takes a lower-case word's phones from `pronunciations`, if it is listed there."""

    def __init__(self, pronunciations: Mapping[str, str]) -> None:
        self.pronunciations = pronunciations

    def phonemize_words(self, words: Sequence[str], fixed_phones: Sequence[str | None]) -> list[str]:
        """Returns the phones of each of the `words`, or its `fixed_phones` where those are not None."""
        listed_phones = [self.pronunciations.get(word.lower()) for word in words]
        pairs = zip(fixed_phones, listed_phones, strict=True)
        return super().phonemize_words(words, [fixed or listed for fixed, listed in pairs])

    def list_variants(self, words: Sequence[str]) -> dict[int, list[vpjax.Variant]]:
        """Returns the English heteronyms among `words`, except those whose pronunciation is listed."""
        variants_by_index = super().list_variants(words)
        return {
            index: variants
            for index, variants in variants_by_index.items()
            if words[index].lower() not in self.pronunciations
        }
