"""Reads RTTM files, which list the speaker turns of recordings."""

import collections
import dataclasses
import re
from pathlib import Path

from vpjax.data.text_io import parse_seconds, read_lines
from vpjax.errors import UsageError

UNSPECIFIED_CHANNEL = -1  # Kaldi's diarization recipes write channel 0, although RTTM counts from 1

_OTHER_TYPES = frozenset(
    "SEGMENT NOSCORE NO_RT_METADATA LEXEME NON-LEX NON-SPEECH FILLER EDIT IP SU CB A/P SPKR-INFO".split()  # noqa: SIM905
)
_LABEL_INDEX = 7
_TRAILING_FIELD_COUNT = 2  # the confidence and the signal lookahead time, both optional
_NULL_OR_DECIMAL = re.compile(r"<NA>|N/?A|-|[-+]?(\d*\.\d+|\d+\.|\d(?=e))(e[-+]?\d+)?", re.IGNORECASE)
_UNPADDED_INTEGER = re.compile(r"0|[1-9]\d*")
_GENERIC_LABEL = re.compile(r"speaker|spkr?", re.IGNORECASE)


@dataclasses.dataclass(frozen=True, order=True)
class Turn:
    """A time span in which one speaker talks.

    Attributes:
        start: The start time in seconds.
        end: The end time in seconds.
        speaker: The speaker's label.
        channel: The 0-based index of the channel, or `UNSPECIFIED_CHANNEL`.
    """

    start: float
    end: float
    speaker: str
    channel: int = 0


@dataclasses.dataclass(frozen=True, slots=True)
class RttmKey:
    """One way in which an RTTM file may refer to the recording of an utterance.

    Attributes:
        name: The value of the RTTM file's second field.
        channel: The 0-based channel that holds the utterance, or None if it spans all channels.
        time_offset: The time in the audio file, in seconds, that the RTTM file calls 0.
        is_recording_id: Whether `name` is a Kaldi recording id, which may stand for a single side of a call.
    """

    name: str
    channel: int | None = None
    time_offset: float = 0.0
    is_recording_id: bool = False


def normalize_recording_name(name: str) -> str:
    """Replaces the whitespace in `name` with underscores, since an RTTM field can't hold any."""
    return "_".join(name.split())


def read_rttm(path: Path) -> dict[str, tuple[Turn, ...]]:
    """Reads the `SPEAKER` lines of the RTTM file at `path`.

    Returns:
        The turns of each recording, sorted by start time.

    Raises:
        UsageError: If a line is malformed or ambiguous, or there is no `SPEAKER` line.
    """
    turns = collections.defaultdict(set)
    integers_by_label: dict[str, list[str]] = {}
    for location, line in read_lines(path):
        fields = _split_fields(line)
        line_type = fields[0].upper()
        if line_type.startswith((";", "#")) or line_type in _OTHER_TYPES:
            continue
        label_words, integers = _split_label(fields[_LABEL_INDEX:])
        speaker = " ".join(label_words)
        if line_type != "SPEAKER" or not speaker or "<NA>" in speaker.upper():
            raise UsageError(
                f"{location} must read `SPEAKER <recording> <channel> <start> <duration> <NA> <NA> <speaker> <NA> "
                "<NA>`, with no spaces in the recording's name."
            )
        # Integers that vary after one label are either confidences, or all that tells two speakers apart.
        if integers and integers_by_label.setdefault(speaker, integers) != integers:
            raise UsageError(
                f"{location}: in `{speaker} {' '.join(integers)}`, the number could be part of the speaker's label or "
                "a confidence. Remove the space from the labels, or write the confidences with a decimal point."
            )
        recording, channel, start_text, duration_text = fields[1:5]
        start = parse_seconds(start_text, location)
        end = start + parse_seconds(duration_text, location)
        turns[normalize_recording_name(recording)].add(Turn(start, end, speaker, _parse_channel(channel)))
    if not turns:
        raise UsageError(f"{path} has no SPEAKER lines.")
    return {recording: _sort_turns(recording_turns) for recording, recording_turns in turns.items()}


def _split_fields(line: str) -> list[str]:
    """Splits `line` at tabs if they separate all fields up to the label, and otherwise at any whitespace."""
    fields = [field.strip() for field in line.split("\t") if field.strip()]
    if len(fields) > _LABEL_INDEX and "<NA>" not in fields[_LABEL_INDEX].upper():
        return fields
    return line.split()


def _split_label(fields: list[str]) -> tuple[list[str], list[str]]:
    """Separates the speaker's label, which may have spaces, from the optional fields at the end of `fields`.

    Returns:
        The words of the label, and the integers after it that were taken for optional fields.
    """
    words = list(fields)
    integers: list[str] = []
    for _ in range(min(_TRAILING_FIELD_COUNT, len(fields) - 1)):
        is_numbered_speaker = len(words) == 2 and _GENERIC_LABEL.fullmatch(words[0])  # such as `Speaker 1`
        if _NULL_OR_DECIMAL.fullmatch(words[-1]):
            words.pop()
        elif _UNPADDED_INTEGER.fullmatch(words[-1]) and not is_numbered_speaker:
            integers.insert(0, words.pop())
        else:
            break
    return words, integers


def _parse_channel(label: str) -> int:
    if re.fullmatch(r"\d{1,9}", label):
        return int(label) - 1
    return 1 if label.upper() == "B" else 0


def _sort_turns(turns: set[Turn]) -> tuple[Turn, ...]:
    """Sorts the `turns` of one recording. If channel 0 occurs beside others, the file counts channels from 0."""
    channels = {turn.channel for turn in turns}
    if UNSPECIFIED_CHANNEL in channels and len(channels) > 1:
        turns = {dataclasses.replace(turn, channel=turn.channel + 1) for turn in turns}
    return tuple(sorted(turns))
