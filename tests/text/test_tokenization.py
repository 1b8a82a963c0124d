"""Tests of turning transcripts into an ASR model's tokens."""

import pytest

from vpjax.text.tokenization import strip_unscored_symbols, tokenize_text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("DON'T GO", "don't go"),
        ("“Well—don’t,” he said... 'Why?!'", "well don't, he said. why?"),
        ("  a well-known café ;  ok", "a well known café; ok"),
        ("...", ""),
    ],
)
def test_characters_keep_one_punctuation_mark_per_word(text, expected):
    assert tokenize_text(text, "characters", punctuation=True) == expected


def test_phones_keep_punctuation_on_request():
    assert tokenize_text("Hello, world!", "phones", punctuation=True) == "həlˈO, wˈɜɹld!"
    assert tokenize_text("Hello, world!", "phones", punctuation=False) == "həlˈO wˈɜɹld"


def test_stress_spaces_and_punctuation_are_not_scored():
    assert strip_unscored_symbols("həlˈO, wˈɜɹld!", "phones") == "həlOwɜɹld"
