"""Reads and writes the blocks of a WebVTT file, whatever its cues say. The reader takes SubRip (SRT) too."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from vpjax.data.text_io import format_location, read_numbered_lines
from vpjax.errors import UsageError

MAX_CUE_CHARACTERS = 1 << 16
MAX_FILE_CHARACTERS = 1 << 26

_TIMESTAMP = r"(?:(\d{1,4}):)?([0-5]?\d):([0-5]?\d)(?:[.,](\d{1,9}))?"
_TIMING = re.compile(rf"{_TIMESTAMP}\s*-->\s*{_TIMESTAMP}(?:\s+\w+:\S+)*")
_DAMAGED_TIMING = re.compile(r"\d+:\d+(?::\d+)?[.,]\d{3}|\d+:\d+:\d+\W+\d+:\d|.*-->")
_METADATA_START = re.compile(r"NOTE(?:\s|$)|(?:STYLE|REGION)$")


@dataclasses.dataclass(frozen=True)
class CueBlock:
    """One cue as it is in the file.

    Attributes:
        start: Its start in seconds.
        end: Its end in seconds.
        lines: The 1-based number and the text of each line after the timing.
    """

    start: float
    end: float
    lines: list[tuple[int, str]] = dataclasses.field(default_factory=list, repr=False)


def format_webvtt(notes: Sequence[str], cues: Iterable[tuple[float, float, str]]) -> bytes:
    """Returns a file with a NOTE for each of `notes`, then `cues`: a start and end in seconds, and escaped text."""
    blocks = ["WEBVTT", *(f"NOTE {note}" for note in notes)]
    blocks += [f"{_format_timestamp(start)} --> {_format_timestamp(end)}\n{text}" for start, end, text in cues]
    return "".join(f"{block}\n\n" for block in blocks).encode(errors="replace")


def read_webvtt(path: Path) -> tuple[str, list[CueBlock]]:
    """Reads the WebVTT or SubRip file at `path`.

    Returns:
        The text of the header and the notes, and the cues in the file's order.

    Raises:
        UsageError: The file is unreadable or malformed. The message names the line, and quotes none of its text.
    """
    lines = _read_limited_lines(path)
    metadata = []
    cues: list[CueBlock] = []
    is_in_metadata = True
    for index, (line_number, line) in enumerate(lines):
        location = format_location(path, line_number)
        starts_block = index == 0 or lines[index - 1][0] < line_number - 1
        if timing := _TIMING.fullmatch(line):
            cues.append(_parse_timing(timing, location))
            is_in_metadata = False
        elif _DAMAGED_TIMING.match(line):
            raise UsageError(f"{location}: a cue's times must read like `00:01:02.500 --> 00:01:04.000`.")
        elif not cues or (_METADATA_START.match(line) if starts_block else is_in_metadata):
            metadata.append(line)
            is_in_metadata = True
        elif _is_identifier(lines, index, starts_block, len(cues)):
            continue
        elif starts_block and (cues[-1].lines or is_in_metadata):
            raise UsageError(f"{location}: this text is in no cue. Remove the empty line above it, or add its times.")
        else:
            cues[-1].lines.append((line_number, line))
    if not cues and not (lines and lines[0][1].upper().startswith("WEBVTT")):
        raise UsageError(f"{path} is not a WebVTT file: it has no `WEBVTT` line and no cue.")
    for cue in cues:
        if sum(len(line) for _, line in cue.lines) > MAX_CUE_CHARACTERS:
            location = format_location(path, cue.lines[0][0])
            raise UsageError(f"{location}: the cue has more than {MAX_CUE_CHARACTERS} characters. Split it.")
    return "\n".join(metadata), cues


def _read_limited_lines(path: Path) -> list[tuple[int, str]]:
    lines = []
    character_count = 0
    for line_number, line in read_numbered_lines(path):
        lines.append((line_number, line))
        character_count += len(line)
        if character_count > MAX_FILE_CHARACTERS:
            raise UsageError(f"{path} has more than {MAX_FILE_CHARACTERS} characters.")
    return lines


def _is_identifier(lines: list[tuple[int, str]], index: int, starts_block: bool, cue_count: int) -> bool:
    """Returns whether `lines[index]` numbers or names the cue that follows the first `cue_count`."""
    if index + 1 == len(lines) or not _TIMING.fullmatch(lines[index + 1][1]):
        return False
    line_number, line = lines[index]
    is_adjacent = lines[index + 1][0] == line_number + 1
    # An editor may have removed the empty lines, or put one after every line. Then only the next number counts.
    is_next_number = line == str(cue_count + 1) and not _TIMING.fullmatch(lines[index - 1][1])
    return (starts_block and is_adjacent) or (is_next_number and (starts_block or is_adjacent))


def _parse_timing(timing: re.Match[str], location: str) -> CueBlock:
    start = _parse_timestamp(*timing.groups("0")[:4])
    end = _parse_timestamp(*timing.groups("0")[4:])
    if end <= start:
        raise UsageError(f"{location}: the cue doesn't end after it starts ({start:g} to {end:g} s).")
    return CueBlock(start, end)


def _parse_timestamp(hours: str, minutes: str, seconds: str, fraction: str) -> float:
    return round(3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}"), 3)


def _format_timestamp(seconds: float) -> str:
    whole_seconds, milliseconds = divmod(round(1000 * seconds), 1000)
    return f"{whole_seconds // 3600:02}:{whole_seconds // 60 % 60:02}:{whole_seconds % 60:02}.{milliseconds:03}"
