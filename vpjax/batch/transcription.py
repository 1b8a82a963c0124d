"""Writes a transcript for review of each recording that has none yet."""

import contextlib
import dataclasses
import functools
import itertools
from pathlib import Path

import tqdm

from vpjax.audio.decode import DecodeDiagnostics
from vpjax.batch import inputs
from vpjax.batch.conversations import Conversations
from vpjax.batch.destination import check_transcript_directory
from vpjax.batch.report import Report, ReportRow, describe_skipped_files, join_causes
from vpjax.batch.state import INVALID_PATH_ERRNOS
from vpjax.batch.transcript_directory import TranscriptDirectory
from vpjax.config.system import SystemConfig
from vpjax.data.corpus import Corpus, Utterance
from vpjax.data.cue_writer import format_transcript
from vpjax.data.recording import Recording
from vpjax.data.text_io import read_lines
from vpjax.data.transcript_notation import Header
from vpjax.data.transcript_reader import check_audio_digest
from vpjax.errors import AudioError, UsageError
from vpjax.pipeline.types import TranscribeRecordings, TranscriptionResult
from vpjax.utils import files

_MAX_HEADER_LINES = 20


@dataclasses.dataclass(frozen=True)
class _WorkItem:
    """One recording to transcribe, with the digest that its audio had before it was decoded."""

    utterance: Utterance
    audio_digest: str
    diagnostics: DecodeDiagnostics = dataclasses.field(default_factory=DecodeDiagnostics)


class TranscriptionJob:
    """One run of `vpjax transcribe`. The transcripts are its only state, and it never replaces one.

    Args:
        config: The system's config.
        corpus: The input.
        directory: Where to write the transcripts.

    Raises:
        UsageError: `directory` is a file, or would be handed over with a job's output.
    """

    def __init__(self, config: SystemConfig, corpus: Corpus, directory: Path) -> None:
        self._config = config
        self._corpus = corpus
        self._transcripts = TranscriptDirectory(directory, corpus)
        self._hasher = inputs.AudioHasher()
        is_redacting = getattr(config, "redact", "none") != "none"
        self._conversations = Conversations(corpus, config.level, is_redacting, self._hasher)
        parents = {self._transcripts.get_new_path(utterance, ".vtt").parent for utterance in corpus.utterances}
        for parent in sorted({directory, *parents}):
            check_transcript_directory(parent, corpus)

    def run(self, transcribe: TranscribeRecordings, show_progress: bool) -> Report:
        """Transcribes with `transcribe`, which is not called if there is nothing to do, and returns the report."""
        self._transcripts.warn_of_unmatched_files()
        rows = {}
        items = []
        for utterance in self._corpus.utterances:
            item = _WorkItem(utterance, self._hasher.compute_short_digest(utterance.audio))
            if row := self._describe_existing_transcript(item):
                rows[utterance.id] = row
            else:
                items.append(item)
        if items:
            self._create_directories(self._transcripts.directory)
            pairs = self._conversations.add_context((item.utterance, item) for item in items)
            ordered_items = [item for _, item in pairs if item]
            with contextlib.closing(transcribe(itertools.starmap(self._build_recording, pairs))) as results:
                progress = tqdm.tqdm(results, total=len(items), unit="file", disable=not show_progress)
                for item, result in zip(ordered_items, progress, strict=True):
                    rows[item.utterance.id] = self._write_result(item, result)
        ordered_rows = [rows[utterance.id] for utterance in self._corpus.utterances]
        directory = self._transcripts.directory
        return Report(directory, directory, ordered_rows + describe_skipped_files(self._corpus))

    def _describe_existing_transcript(self, item: _WorkItem) -> ReportRow | None:
        try:
            path = self._transcripts.find_transcript(item.utterance)
            if path is None:
                return None
            with contextlib.closing(read_lines(path)) as lines:
                notes = "\n".join(line for _, line in itertools.islice(lines, _MAX_HEADER_LINES))
            check_audio_digest(path, Header.parse(notes, path), item.audio_digest)
        except UsageError as error:
            return self._build_row(item, None, "failed", str(error))
        return self._build_row(item, path, "kept", "its transcript exists, and may have been edited")

    def _build_recording(self, utterance: Utterance, item: _WorkItem | None) -> Recording:
        """Returns the recording of `utterance`, which without an `item` is only context."""
        return Recording(
            open=functools.partial(utterance.audio.open, item.diagnostics if item else DecodeDiagnostics()),
            scope="",
            name=utterance.id,
            speaker=inputs.get_speaker(utterance, self._corpus),
            output_rate=self._config.sample_rate,
            turns=utterance.turns,
            mono=self._corpus.layout == "kaldi",
            has_one_speaker=inputs.has_one_speaker(utterance, self._corpus, self._config.level),
            part=self._conversations.build_part(utterance, is_context=item is None),
        )

    def _write_result(self, item: _WorkItem, result: TranscriptionResult | AudioError) -> ReportRow:
        diagnostics = item.diagnostics
        path = self._transcripts.get_new_path(item.utterance, ".vtt")
        try:
            if isinstance(result, AudioError):
                raise result
            contents = format_transcript(path.stem, result.cues, item.audio_digest)
            for suffix in (".rttm", ".vtt"):  # The WebVTT file is last, since it marks the recording as done.
                self._create_file(self._transcripts.get_new_path(item.utterance, suffix), contents[suffix])
        except AudioError as error:
            return self._build_row(item, None, "failed", join_causes(str(error), diagnostics.track))
        quality = result.quality
        status = "doubtful" if diagnostics.damage else quality.status
        return dataclasses.replace(
            self._build_row(item, path, status, join_causes(diagnostics.damage, quality.cause, diagnostics.track)),
            seconds=quality.seconds,
            confidence=quality.confidence,
            muted_seconds=quality.muted_seconds,
            redacted_spans=quality.redacted_spans,
        )

    def _create_file(self, path: Path, content: bytes) -> None:
        try:
            self._create_directories(path.parent)
            files.create_private(path, content)
        except OSError as error:
            if error.errno in INVALID_PATH_ERRNOS:
                raise AudioError(f"its transcript {path} can't be created ({error.strerror})") from None
            raise
        if not path.is_file() or path.read_bytes() != content:
            raise AudioError(f"another file is at {path}, and was left alone; move it to get a new transcript")

    def _create_directories(self, directory: Path) -> None:
        """Creates `directory`. From the transcripts' directory down, each new one is readable only by its owner."""
        if directory != self._transcripts.directory:
            self._create_directories(directory.parent)
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)

    def _build_row(self, item: _WorkItem, path: Path | None, status: str, cause: str) -> ReportRow:
        output = path.relative_to(self._transcripts.directory).as_posix() if path else ""
        return ReportRow(item.utterance.id, str(item.utterance.audio.path.absolute()), output, status, cause=cause)
