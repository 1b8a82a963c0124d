"""Reads the user's list of terms."""

import re
from pathlib import Path

from vpjax.data.text_io import read_lines
from vpjax.errors import UsageError
from vpjax.redaction.dialogue import split_text

MAX_TERM_COUNT = 20_000
MAX_TERM_CHARACTERS = 200

# A comma between digits, as in "10,000", separates thousands.
_SEPARATOR = re.compile(r"[;\t|()，；、]|(?<!\d),|,(?!\d{3}\b)|(?<=\d{4}),")
_LIST_MARKER = re.compile(r"^(?:[-*•]|\d{1,3}[.)])\s+")
_EXCEL_SEPARATOR_LINE = re.compile(r"sep=.?", re.IGNORECASE)
_COLUMN_HEADER = re.compile(r"((first|last|full|given|family)[ _]?)?(sur)?names?|terms?|words?|phrases?", re.IGNORECASE)
_MARKUP_PREFIXES = ("{\\rtf", "%PDF", "<?xml", "<!DOCTYPE", "<html")


def read_terms(path: Path) -> list[str]:
    """Reads a text file of terms, separated by line ends, commas, semicolons or tabs.

    Quotation marks, list markers, empty cells, and column headers such as `name` in the first line are dropped. Each
    part of "Smith, John" is a term, even in quotation marks, since it is not spoken in that order.

    Args:
        path: The file, in UTF-8, or in UTF-16 with a byte order mark.

    Returns:
        The distinct terms, in the file's order.

    Raises:
        UsageError: The file can't be read, is not plain text, holds no term, or has more than `MAX_TERM_COUNT` terms or
            one of more than `MAX_TERM_CHARACTERS` characters.
    """
    terms: dict[str, None] = {}
    for location, line in read_lines(path):
        if not terms and line.startswith(_MARKUP_PREFIXES):
            raise UsageError(f"{path} is not plain text. Save it as a .txt or .csv file in UTF-8.")
        if _EXCEL_SEPARATOR_LINE.fullmatch(line):
            continue
        cells = [cell for text in _SEPARATOR.split(_LIST_MARKER.sub("", line)) if (cell := _clean_cell(text))]
        if not terms and all(_COLUMN_HEADER.fullmatch(cell) for cell in cells):
            continue
        if any(len(cell) > MAX_TERM_CHARACTERS for cell in cells):
            raise UsageError(f"{location} has a term of over {MAX_TERM_CHARACTERS} characters. Put one on each line.")
        terms.update(dict.fromkeys(cell for cell in cells if split_text(cell)))
        if len(terms) > MAX_TERM_COUNT:
            raise UsageError(f"{path} has more than {MAX_TERM_COUNT} terms.")
    if not terms:
        raise UsageError(f"{path} holds no terms. Put one on each line.")
    return list(terms)


def _clean_cell(text: str) -> str:
    return " ".join(text.split()).strip("\"'“”‘’[] ")
