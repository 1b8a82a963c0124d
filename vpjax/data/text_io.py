"""Reads line-based text files, such as Kaldi lists and RTTM files."""

import codecs
import io
from collections.abc import Collection, Generator, Iterator, Set
from pathlib import Path

from absl import logging

from vpjax.errors import UsageError

MAX_LINE_CHARACTERS = 1 << 24
_MAX_SECONDS = 1e9
_MAX_LISTED_IDS = 10
_UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def read_lines(path: Path) -> Generator[tuple[str, str], None, None]:
    """Yields the lines of `read_numbered_lines(path)`, each after its location for error messages."""
    for line_number, text in read_numbered_lines(path):
        yield format_location(path, line_number), text


def format_location(path: Path, line_number: int) -> str:
    """Returns `FILE, line N`, as error messages name the 1-based `line_number` of `path`."""
    return f"{path}, line {line_number}"


def read_numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Reads a text file in UTF-8, or in UTF-16 with a byte order mark (BOM).

    Args:
        path: The file.

    Yields:
        For each line that is not blank, its 1-based number and its stripped text.
        BOMs are removed wherever they occur, since `cat` and `paste` leave them in the middle of a file.

    Raises:
        UsageError: If the file can't be read, has another encoding, or has a line of `MAX_LINE_CHARACTERS` or more.
    """
    encoding_message = f"{path} is not UTF-8 text. Save it as UTF-8."
    try:
        with path.open("rb") as binary_file:
            encoding = "utf-16" if binary_file.peek(2).startswith(_UTF16_BOMS) else "utf-8"
            with io.TextIOWrapper(binary_file, encoding) as file:
                lines = iter(lambda: file.readline(MAX_LINE_CHARACTERS), "")
                for line_number, line in enumerate(lines, start=1):
                    if len(line) == MAX_LINE_CHARACTERS:
                        location = format_location(path, line_number)
                        raise UsageError(f"{location} is longer than {MAX_LINE_CHARACTERS} characters.")
                    if "\0" in line:
                        raise UsageError(encoding_message)
                    if text := line.replace("\ufeff", "").strip():
                        yield line_number, text
    except UnicodeDecodeError:
        raise UsageError(encoding_message) from None
    except OSError as error:
        raise UsageError(f"{path} can't be read: {error.strerror}.") from None


def parse_seconds(text: str, location: str) -> float:
    """Parses `text` as a non-negative time in seconds, or raises a `UsageError` that names `location`."""
    message = f"{location}: {text!r} is not a time in seconds, such as 12.5."
    try:
        seconds = float(text)
    except ValueError:
        raise UsageError(message) from None
    if not 0 <= seconds < _MAX_SECONDS:
        raise UsageError(message)
    return seconds


def format_ids(ids: Collection[str]) -> str:
    """Formats the first few of `ids` in sorted order, and the count of the others, for a message."""
    listed = ", ".join(sorted(ids)[:_MAX_LISTED_IDS])
    omitted_count = len(ids) - _MAX_LISTED_IDS
    return f"{listed} and {omitted_count} more" if omitted_count > 0 else listed


def warn_of_id_differences(path: Path, listed_ids: Set[str], expected_ids: Set[str], id_source: str) -> None:
    """Logs the differences between the `listed_ids` in `path` and the `expected_ids`, which come from `id_source`."""
    if unknown_ids := listed_ids - expected_ids:
        logging.warning("%s lists ids that are not in %s: %s.", path, id_source, format_ids(unknown_ids))
    if missing_ids := expected_ids - listed_ids:
        logging.warning("%s has no line for these ids of %s: %s.", path, id_source, format_ids(missing_ids))
