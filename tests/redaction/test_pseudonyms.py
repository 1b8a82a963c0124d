"""Tests of the words that replace a removed span."""

import pytest

from vpjax.pseudo_speakers.key import Key
from vpjax.pseudo_speakers.types import KeyedRandom
from vpjax.redaction.pseudonyms import choose_pseudonym
from vpjax.redaction.types import KINDS

RNGS = [KeyedRandom(Key.from_seed(seed), ("recording",)) for seed in range(300)]


def test_name_word_has_one_replacement_however_it_is_written():
    first, last = choose_pseudonym("person", ["john", "smith"], RNGS[0])
    assert choose_pseudonym("person", ["John,"], RNGS[0]) == [first]
    assert choose_pseudonym("person", list("smith"), RNGS[0]) == [last]
    assert choose_pseudonym("person", ["uh", "Smith’s"], RNGS[0]) == [f"{last}'s"]


def test_number_has_one_replacement_in_digits_and_in_words():
    spoken = choose_pseudonym("account", ["double", "four", "oh", "twelve"], RNGS[0])
    assert choose_pseudonym("account", ["440-12"], RNGS[0]) == spoken


def test_replacement_is_never_the_original():
    for rng in RNGS:
        assert {"morgan", "taylor"}.isdisjoint(choose_pseudonym("person", ["morgan", "taylor"], rng))
        assert choose_pseudonym("phone", ["555", "0142"], rng)[-2:] != ["four", "two"]


@pytest.mark.parametrize("kind", KINDS)
def test_replacement_is_speakable_keyed_and_independent_of_the_length(kind):
    replacements = [choose_pseudonym(kind, ["17", "abc"], rng) for rng in RNGS[:20]]
    assert all(word.isalpha() and word.islower() for words in replacements for word in words)
    assert len(set(map(tuple, replacements))) > 10
    long_original = ["17", "abcdefghij", "23", "klm", "99"]
    assert len(choose_pseudonym(kind, long_original, RNGS[0])) == len(replacements[0])
