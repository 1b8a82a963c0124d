"""Ends a run: writes the report, the summary, the name map and the Kaldi lists, and audits the output directory."""

import dataclasses
import hashlib
from pathlib import Path

from vpjax.batch.destination import Destination, get_caption_paths
from vpjax.batch.journal import JournalEntry
from vpjax.batch.kaldi_lists import format_output_lists
from vpjax.batch.name_map import load_name_map, save_name_map
from vpjax.batch.naming import OutputFile
from vpjax.batch.report import SUMMARY_FILE, Report, ReportRow, describe_skipped_files
from vpjax.batch.state import UNTRACKED_CAUSE, JobState
from vpjax.batch.summary import format_summary
from vpjax.config.system import SystemConfig, serialize_config
from vpjax.data.corpus import Corpus
from vpjax.errors import UsageError
from vpjax.utils import files, path_checks


@dataclasses.dataclass(frozen=True)
class Finalizer:
    """Summarizes all that any shard has done so far. Its methods need `JobState.lock_shared_files`.

    Attributes:
        config: The system's config.
        corpus: The job's input.
        destination: The job's paths.
        state: The job's state.
        keep_names: Whether the output keeps the input's names.
        is_redacting: Whether the job removes words.
    """

    config: SystemConfig
    corpus: Corpus
    destination: Destination
    state: JobState
    keep_names: bool
    is_redacting: bool

    def check_lists_unedited(self) -> None:
        """Refuses, before any conversion, a job whose Kaldi lists the user has edited."""
        self.state.journal.reload()
        for name in self._format_lists({}):
            if name in self.state.journal.written and self.state.is_untracked(name):
                raise self._make_list_conflict_error(name)

    def finalize_run(self, output_files: list[OutputFile], shard_files: list[OutputFile]) -> Report:
        """Writes the report, the name map and the lists for all `output_files`, and resets the file times.

        Returns:
            The report, without the inputs that are not among this shard's `shard_files`.
        """
        present_paths = self.destination.list_files()  # Before the journals, since an entry precedes its file.
        self.state.journal.reload()
        other_shards_paths = {
            path for file in {*output_files} - {*shard_files} for path in (file.path, *get_caption_paths(file.path))
        }
        present_paths = self._remove_staging_files(present_paths, other_shards_paths)
        if self.destination.is_file:  # A file that only has a caption's name is the user's.
            present_paths = [path for path in present_paths if path in self.state.journal.written]

        input_rows = {}
        written_entries = {}
        for file in output_files:
            input_rows[file], written_entry = self._describe_input(file)
            if written_entry:
                written_entries[file] = written_entry
        lists = self._format_lists(written_entries)
        expected_paths = {file.path for file in output_files} | lists.keys()
        expected_paths |= {path for file in shard_files for path in self.state.list_written_captions(file.path)}
        expected_paths |= other_shards_paths & self.state.journal.written.keys()
        extra_rows = [self._describe_extra_file(path) for path in present_paths if path not in expected_paths]
        other_rows = [*describe_skipped_files(self.corpus), *extra_rows]

        self._update_name_map([*input_rows.values(), *extra_rows])
        unexpected_rows = list(filter(self._is_unexpected, extra_rows))
        report = Report(self.destination.output, self.state.directory, [*input_rows.values(), *other_rows])
        report.save()
        self._save_summary(report, written_entries, expected_paths)
        self._publish_lists(lists)
        self.destination.remove_empty_directories(self.state.journal.written, expected_paths)
        self._reset_timestamps()
        shard_rows = [input_rows[file] for file in shard_files]
        return dataclasses.replace(
            report,
            rows=shard_rows + other_rows,
            unexpected=unexpected_rows,
            summary=self.state.directory / SUMMARY_FILE,
        )

    def _save_summary(self, report: Report, entries: dict[OutputFile, JournalEntry], expected_paths: set[str]) -> None:
        text = format_summary(
            serialize_config(self.config),
            status_counts=report.counts,
            audio_seconds=sum(entry.seconds or 0.0 for entry in entries.values()),
            removed_span_count=sum(entry.redacted_spans or 0 for entry in entries.values()),
            is_reviewed=bool(entries) and all(entry.has_transcript for entry in entries.values()),
            has_captions=any(not expected_paths.isdisjoint(get_caption_paths(file.path)) for file in entries),
            keeps_names=self.keep_names,
            keeps_picture=self.destination.is_video,
        )
        files.write_private(self.state.directory / SUMMARY_FILE, text.encode())

    def _remove_staging_files(self, present_paths: list[str], active_outputs: set[str]) -> list[str]:
        """Deletes the incomplete copies that a crash left, and returns `present_paths` without any staging file."""
        outputs = {files.get_staging_path(Path(output)).as_posix(): output for output in self.state.journal.written}
        for path in outputs.keys() & set(present_paths):
            if outputs[path] not in active_outputs:
                (self.destination.directory / path).unlink(missing_ok=True)
        return [path for path in present_paths if path not in outputs]

    def _describe_input(self, file: OutputFile) -> tuple[ReportRow, JournalEntry | None]:
        """Returns the report row of `file`, and the entry of its audio if that is in the output."""
        row = ReportRow(file.utterance.id, str(file.utterance.audio.path.absolute()), "", "pending")
        entry = self.state.journal.latest.get(file.path)
        if entry is None:
            return row, None
        if not entry.output_digest:
            row = dataclasses.replace(row, status=entry.status, cause=entry.cause)
            if kept_entry := self.state.find_written_entry(file.path):
                cause = f"{entry.cause}; the earlier output {self.destination.directory / file.path} was kept"
                row = dataclasses.replace(row, output=file.path, cause=cause)
            return row, kept_entry
        if not path_checks.exists(self.destination.directory / file.path):
            return row, None
        measurements = (entry.seconds, entry.confidence, entry.muted_seconds)
        row = ReportRow(row.name, row.input, file.path, entry.status, *measurements, entry.cause, entry.redacted_spans)
        return row, entry

    def _describe_extra_file(self, output: str) -> ReportRow:
        if entry := self.state.find_written_entry(output):
            entry = self.state.journal.latest.get(entry.audio_output, entry)
            source = entry.source or str((self.corpus.directory / output).absolute())
            return ReportRow("", source, output, "earlier", cause=f"not an input of this run; was {entry.status}")
        path = str((self.destination.directory / output).absolute())
        return ReportRow("", path, output, "stray", cause="in the output, but not written by this job")

    def _is_unexpected(self, extra_row: ReportRow) -> bool:
        """Single files are added to one output directory a run at a time, so there only a deleted input counts."""
        is_other_single_file = self.corpus.layout == "file" and extra_row.status == "earlier"
        return not (is_other_single_file and path_checks.exists(Path(extra_row.input)))

    def _update_name_map(self, rows: list[ReportRow]) -> None:
        """Adds `rows` to the name map, which keeps the outputs whose inputs have since been removed."""
        names = load_name_map(self.state.directory)
        for row in rows:
            if row.output and row.status not in ("failed", "earlier", "stray"):
                names[row.output] = {"name": row.name, "input": row.input}
        # These are missing only if the map was damaged, or a run was killed before it wrote the map.
        for row in rows:
            if row.output and row.output not in names:
                entry = self.state.find_written_entry(row.output)
                if entry and entry.source:
                    names[row.output] = {"name": row.name or Path(entry.source).name, "input": entry.source}
        save_name_map(self.state.directory, names)

    def _format_lists(self, entries: dict[OutputFile, JournalEntry]) -> dict[str, bytes]:
        converted_ids = {Path(output).stem for output in self.state.journal.list_audio_outputs()}
        withdrawn_ids = converted_ids - {utterance.id for utterance in self.corpus.utterances}
        return format_output_lists(
            self.corpus, entries, self.destination.output, self.keep_names, withdrawn_ids, self.is_redacting
        )

    def _publish_lists(self, lists: dict[str, bytes]) -> None:
        for name, content in lists.items():
            if self.state.would_overwrite(name, hashlib.sha256(content).hexdigest()):
                raise self._make_list_conflict_error(name)
        for name, content in lists.items():
            self.state.publish_content(JournalEntry(name), content)

    def _make_list_conflict_error(self, name: str) -> UsageError:
        return UsageError(f"{self.destination.directory / name}: {UNTRACKED_CAUSE}. Move it, or choose another output.")

    def _reset_timestamps(self) -> None:
        """Runs last, since reading a file or a directory updates its access time."""
        outputs = [path for path in self.destination.list_files() if path in self.state.journal.written]
        self.destination.reset_timestamps(outputs)
