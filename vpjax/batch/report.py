"""The report of what happened to each input, and its CSV form."""

import collections
import csv
import dataclasses
import io
from pathlib import Path

from vpjax.data.corpus import Corpus
from vpjax.utils import files

REPORT_FILE = "report.csv"
SUMMARY_FILE = "summary.md"
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


@dataclasses.dataclass(frozen=True)
class ReportRow:
    """The outcome for one file. The field names are the columns of report.csv.

    Attributes:
        name: The input's Kaldi id, or its path relative to the input directory.
        input: The input's absolute path.
        output: The path relative to the output directory, or empty if there is no output. In a `failed` row it is
            an earlier run's output, which was kept.
        status: `ok`, `silent`, `doubtful`, `failed`, `skipped`, `pending`, `earlier` or `stray`. `transcribe` has
            `kept` for a recording that already has a transcript.
        seconds: The input's duration.
        confidence: The mean ASR confidence, from 0 to 1.
        muted_seconds: The duration of loud sound that held no words.
        cause: The explanation of `status`, and the audio track if the input has several.
        redacted_spans: How many spans of words were removed; None if the job removes none by its settings.
    """

    name: str
    input: str
    output: str
    status: str
    seconds: float | None = None
    confidence: float | None = None
    muted_seconds: float | None = None
    cause: str = ""
    redacted_spans: int | None = None


@dataclasses.dataclass(frozen=True)
class Report:
    """The result of a job.

    Attributes:
        output: The output file or directory.
        private_dir: The directory that holds the key, the name map, the job state and report.csv. For
            `transcribe`, it is the directory of the transcripts.
        rows: A row for each input, then one for each other file in the output.
        unexpected: The rows of the files that make the output unfit to hand over: untracked files, and outputs
            whose input was removed.
        summary: The job's summary, which is the one file in `private_dir` that may be shared. None for `transcribe`.
    """

    output: Path
    private_dir: Path
    rows: list[ReportRow]
    unexpected: list[ReportRow] = dataclasses.field(default_factory=list)
    summary: Path | None = None

    @property
    def counts(self) -> collections.Counter[str]:
        """The number of rows with each status."""
        return collections.Counter(row.status for row in self.rows)

    @property
    def failed(self) -> list[ReportRow]:
        """The rows of the inputs that could not be converted."""
        return [row for row in self.rows if row.status == "failed"]

    @property
    def redacted_span_count(self) -> int:
        """The number of spans of words that were removed from all outputs."""
        return sum(row.redacted_spans or 0 for row in self.rows)

    def save(self) -> None:
        """Writes report.csv in the private directory."""
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(field.name for field in dataclasses.fields(ReportRow))
        writer.writerows(map(_format_cell, dataclasses.astuple(row)) for row in self.rows)
        files.write_private(self.private_dir / REPORT_FILE, text.getvalue().encode(errors="backslashreplace"))


def describe_skipped_files(corpus: Corpus) -> list[ReportRow]:
    """Returns a row for each file in the directory of `corpus` that is not audio."""
    return [
        ReportRow(path.relative_to(corpus.directory).as_posix(), str(path.absolute()), "", "skipped", cause="not audio")
        for path in corpus.skipped
    ]


def join_causes(*causes: str) -> str:
    """Returns the `cause` of a row, which lists those of `causes` that are not empty."""
    return "; ".join(filter(None, causes))


def _format_cell(value: object) -> object:
    if isinstance(value, float):
        return round(value, 3)
    if isinstance(value, str) and value.startswith(_FORMULA_PREFIXES):
        return f"'{value}"  # A spreadsheet would otherwise run it as a formula.
    return value
