"""The append-only record of a job's outputs, by which it resumes and tells its files from all others."""

import dataclasses
import json
import os
import time
from pathlib import Path

from absl import logging

JOURNAL_PATTERN = "journal-*.jsonl"


@dataclasses.dataclass(frozen=True)
class JournalEntry:
    """One line of a journal. The field names are a stored format.

    Attributes:
        output: The file's POSIX path relative to the output directory.
        status: `ok`, `silent`, `doubtful` or `failed`.
        source: The input's resolved path. Empty for a Kaldi list and for captions.
        input_digest: The SHA-256 of the input audio and of whatever else determines this one output.
        output_digest: The SHA-256 of the output. Empty if none was written.
        seconds: The input's duration.
        output_seconds: The output's duration.
        confidence: The mean ASR confidence, from 0 to 1.
        muted_seconds: The duration of loud sound that held no words.
        cause: The explanation of `status`.
        time_ns: Orders the entries of one output, also between journals.
        lost_seconds: The duration that could not be decoded, or None if the input is undamaged.
        precision: The precision of the networks that made the output; empty for a system without that setting.
        redacted_spans: How many spans of words were removed; None if the job removes none by its settings.
        has_transcript: Whether the output speaks a reviewed transcript.
        text_digest: The SHA-256 of the Kaldi `text` line that was redacted; empty if none was.
        text_spans: The first and the end index of each span of that line's words that must be removed.
        audio_output: For a caption file, the `output` that it describes.
    """

    output: str
    status: str = "ok"
    source: str = ""
    input_digest: str = ""
    output_digest: str = ""
    seconds: float | None = None
    output_seconds: float | None = None
    confidence: float | None = None
    muted_seconds: float | None = None
    cause: str = ""
    time_ns: int = 0
    lost_seconds: float | None = None
    precision: str = ""
    redacted_spans: int | None = None
    has_transcript: bool = False
    text_digest: str = ""
    text_spans: list[list[int]] = dataclasses.field(default_factory=list)
    audio_output: str = ""


class Journal:
    """The merged journals of all shards in `private_directory`. New entries go to that of `shard_name`.

    Attributes:
        latest: The most recent entry of each output, which may be a failure.
        written: For each output that was ever written, its entries by `output_digest`.
    """

    def __init__(self, private_directory: Path, shard_name: str = "") -> None:
        self._directory = private_directory
        self._path = private_directory / f"journal-{shard_name}.jsonl"
        self._damaged_paths: set[Path] = set()
        self.latest: dict[str, JournalEntry] = {}
        self.written: dict[str, dict[str, JournalEntry]] = {}

    def reload(self) -> None:
        """Reads every shard's journal, skipping unreadable lines."""
        entries = []
        for path in self._directory.glob(JOURNAL_PATTERN):
            for line_number, line in enumerate(path.read_bytes().splitlines(), 1):
                if entry := _parse_entry(line):
                    entries.append(entry)
                elif not _is_interrupted_write(line) and path not in self._damaged_paths:
                    self._damaged_paths.add(path)
                    logging.warning("%s is damaged at line %d. No output is overwritten for it.", path, line_number)
        self.latest.clear()
        self.written.clear()
        for entry in sorted(entries, key=lambda entry: entry.time_ns):
            self._index_entry(entry)

    def append(self, entry: JournalEntry) -> None:
        """Writes `entry` durably, as the latest of its output."""
        time_ns = time.time_ns()
        if previous := self.latest.get(entry.output):
            time_ns = max(time_ns, previous.time_ns + 1)  # The clocks of two hosts may differ.
        entry = dataclasses.replace(entry, time_ns=time_ns)
        with open(self._path, "a", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            # The leading newline ends a line that a crash left incomplete.
            file.write("\n" + json.dumps(vars(entry)))
            file.flush()
            os.fsync(file.fileno())
        self._index_entry(entry)

    def list_audio_outputs(self) -> list[str]:
        """Returns the relative path of every audio file that was ever written."""
        return [output for output, entries in self.written.items() if any(entry.source for entry in entries.values())]

    def _index_entry(self, entry: JournalEntry) -> None:
        self.latest[entry.output] = entry
        if entry.output_digest:
            self.written.setdefault(entry.output, {})[entry.output_digest] = entry


def _parse_entry(line: bytes) -> JournalEntry | None:
    try:
        entry = JournalEntry(**json.loads(line))
    except (ValueError, TypeError, RecursionError):
        return None
    texts = (entry.output, entry.status, entry.source, entry.input_digest, entry.output_digest, entry.cause)
    numbers = (entry.seconds, entry.output_seconds, entry.confidence, entry.muted_seconds, entry.lost_seconds)
    is_valid = (
        all(isinstance(text, str) for text in (*texts, entry.text_digest, entry.audio_output))
        and all(isinstance(number, int | float | None) for number in numbers)
        and isinstance(entry.time_ns, int)
        and isinstance(entry.redacted_spans, int | None)
        and isinstance(entry.text_spans, list)
        and all(map(_is_index_range, entry.text_spans))
    )
    return entry if is_valid else None


def _is_index_range(value: object) -> bool:
    match value:
        case [int(first_index), int(end_index)]:
            return 0 <= first_index <= end_index
    return False


def _is_interrupted_write(line: bytes) -> bool:
    """Returns whether `line` is the start of an entry, as a crash or a concurrent shard leaves it."""
    prefix = b'{"output": "'
    return prefix.startswith(line[: len(prefix)]) and not line.endswith(b"}")
