"""The interface of a redactor."""

import dataclasses
from abc import abstractmethod
from collections.abc import Sequence
from typing import Protocol

from vpjax.asr.types import Word

# What a span can be. "term" is an entry of the user's list.
KINDS = ("person", "address", "phone", "account", "email", "date_of_birth", "term")


@dataclasses.dataclass(frozen=True, order=True)
class Span:
    """Consecutive words that must not be spoken.

    Attributes:
        first_index: The index of the first word.
        end_index: The index after the last word.
        kind: One of `KINDS`.
    """

    first_index: int
    end_index: int
    kind: str


class Redactor(Protocol):
    """Finds the words that a cascade removes."""

    @abstractmethod
    def find_spans(self, words: Sequence[Word], speakers: Sequence[int]) -> list[Span]:
        """Returns the spans of `words` to remove.

        Args:
            words: All words of one recording, in order of time.
            speakers: For each word, the index of the person who said it.
        """
