"""Turns the typed text of a transcript into words, with the redactions that its square brackets mark."""

import re
import unicodedata
from pathlib import Path

from vpjax.data import transcript_notation as notation
from vpjax.data.cues import CueWord
from vpjax.data.text_io import format_location
from vpjax.errors import UsageError

_EXAMPLE = "`[person: ann lee]` or `[ann lee]`"
_KIND_LABEL = re.compile(r"\s*([^\W\d][\w -]{0,40}):(?!(?<=\d:)\d)")
# Up to three words before a colon, which is as long as the name of a kind can be.
_WORDS_BEFORE_COLON = re.compile(r"(?<![\w-])((?:[\w-]{1,20} ){0,2}[\w-]{1,20}) ?:")
_OTHER_BRACKETS = re.compile("[{}【】〔〕〖〗⟦⟧⁅⁆〈〉《》]|<[^\\s\\d]")
_SOUND_DESCRIPTION = re.compile(
    rf"{re.escape(notation.WORDLESS_TEXT)}|\((?:laugh|cough|sigh|pause|inaudible|unintelligible|crosstalk|music|noise)"
    r"(?:s|ing|ter)?\)",
    re.IGNORECASE,
)


class MarkParser:
    """Parses one speaker's passages in order of time. A mark may close in the next one, as after splitting a cue.

    Args:
        path: The transcript, for error messages. They never quote its text.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._kind = ""
        self._opening_line_number: int | None = None
        self._has_marked_words = False

    def parse_lines(self, lines: list[tuple[int, str]]) -> list[CueWord]:
        """Returns the words of one passage, given the 1-based number and the plain text of its `lines`.

        Raises:
            UsageError: A bracket is unbalanced, or the extent of a mark is otherwise in doubt.
        """
        texts = [unicodedata.normalize("NFKC", text) if re.search("[［］｛｝＜]", text) else text for _, text in lines]
        line_numbers = [number for (number, _), text in zip(lines, texts, strict=True) for _ in range(len(text) + 1)]
        text = " ".join(texts)
        if bracket := _OTHER_BRACKETS.search(text):
            raise self._make_error(line_numbers[bracket.start()], "only square brackets mark a redaction")
        if "]" not in text:
            self.check_closed()

        words = []
        position = 0
        # A possessive ending after a mark belongs to the name.
        for bracket in re.finditer(r"\[|\](?:['’]s\b)?", text):
            line_number = line_numbers[bracket.start()]
            words += self._parse_text(text[position : bracket.start()], line_numbers[position])
            if text[bracket.start() - 1 : bracket.start()].isalpha() and text[bracket.end() :][:1].isalpha():
                raise self._make_error(line_number, "a bracket is inside a word")
            position = bracket.end()
            if bracket[0] == "[":
                position = self._open_mark(text, position, line_number)
            else:
                self._close_mark(line_number)
        return words + self._parse_text(text[position:], line_numbers[position])

    def check_closed(self) -> None:
        """Raises a `UsageError` if a mark is still open."""
        if self._opening_line_number is not None:
            raise self._make_error(self._opening_line_number, "a `[` is not closed")

    def _open_mark(self, text: str, position: int, line_number: int) -> int:
        """Opens the mark whose content starts at `position` in `text`, and returns the position after its kind."""
        self.check_closed()
        self._opening_line_number = line_number
        self._has_marked_words = False
        self._kind = notation.DEFAULT_KIND
        if label := _KIND_LABEL.match(text, position):
            self._kind = notation.parse_kind(label[1])
            if not self._kind:
                raise self._make_error(line_number, f"a mark's kind must be one of {', '.join(notation.KINDS)}")
            return label.end()
        # In `[person] ann lee`, the name would be spoken.
        if notation.parse_kind(text[position : position + 40].partition("]")[0]) and "]" in text[position:]:
            raise self._make_error(line_number, "a mark holds only a kind, and no words")
        return position

    def _close_mark(self, line_number: int) -> None:
        if self._opening_line_number is None:
            raise self._make_error(line_number, "a `]` has no `[` before it")
        if not self._has_marked_words:
            raise self._make_error(line_number, "a mark holds no words")
        self._opening_line_number = None
        self._kind = ""

    def _parse_text(self, text: str, line_number: int) -> list[CueWord]:
        from vpjax.text.normalization import normalize_text  # It imports the G2P, which other jobs may not need.

        if not self._kind:
            for match in _WORDS_BEFORE_COLON.finditer(text):
                words = match[1].split()
                if any(notation.parse_kind(" ".join(words[index:])) for index in range(len(words))):
                    raise self._make_error(line_number, "a kind of redaction and a colon are outside square brackets")
            text = _SOUND_DESCRIPTION.sub(" ", text)
        words = normalize_text(text.replace(notation.UNCERTAIN_MARK, " "))
        self._has_marked_words |= bool(words)
        return [CueWord(word, redaction=self._kind) for word in words]

    def _make_error(self, line_number: int, cause: str) -> UsageError:
        return UsageError(f"{format_location(self._path, line_number)}: {cause}. A redaction reads {_EXAMPLE}.")
