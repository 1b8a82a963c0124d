"""A redactor of your own. This toy removes the words after a keyword, such as a dictated password, and nothing else.

In this directory:

vpjax anonymize --set=redactor=custom_redactor:KeywordRedactor --set=options.redactor.keyword=computer \
    --input=synthetic.flac --output=redacted.wav
"""

from collections.abc import Sequence

import vpjax


class KeywordRedactor(vpjax.Redactor):
    """Removes the `word_count` words that follow each `keyword`, in any letter case."""

    def __init__(self, keyword: str, word_count: int = 2) -> None:
        self.keyword = keyword.casefold()
        self.word_count = word_count

    def find_spans(self, words: Sequence[vpjax.Word], speakers: Sequence[int]) -> list[vpjax.Span]:
        """Returns the spans of `words` to remove, whichever of the `speakers` said them."""
        return [
            vpjax.Span(first_index, min(first_index + self.word_count, len(words)), kind="term")
            for first_index, previous_word in enumerate(words[:-1], start=1)
            if previous_word.text.casefold() == self.keyword
        ]
