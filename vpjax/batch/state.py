"""A job's state in its private directory: starting, resuming and archiving it, and publishing its files."""

import contextlib
import dataclasses
import errno
import itertools
import json
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from absl import logging

from vpjax.batch import job_settings, private_directory
from vpjax.batch.destination import Destination, get_caption_paths
from vpjax.batch.journal import JOURNAL_PATTERN, Journal, JournalEntry
from vpjax.batch.name_map import NAME_MAP_FILE, load_name_map
from vpjax.batch.private_directory import JOB_FILE, KEY_FILE
from vpjax.batch.report import REPORT_FILE, SUMMARY_FILE
from vpjax.batch.shards import Shard
from vpjax.errors import AudioError, UsageError, check_format_version
from vpjax.pseudo_speakers.key import Key
from vpjax.utils import files, path_checks

FORMAT_VERSION = 1
UNTRACKED_CAUSE = "a file that this job didn't write, or that was edited since, is at its path and was left alone"

_JOB_LOCK_FILE = ".job.lock"
# Exists from a job's creation until its first audio file is in the output. The journal can't show that, since an
# entry precedes its file.
_NO_OUTPUT_MARKER = ".no-output-yet"
# The job file is last, so that after an interrupted archive no run mistakes the old files for a new job's.
_ARCHIVED_PATTERNS = ("names-damaged-*.json", REPORT_FILE, SUMMARY_FILE, NAME_MAP_FILE, JOURNAL_PATTERN, JOB_FILE)
# Errors that concern one path, and not the disk.
INVALID_PATH_ERRNOS = frozenset({errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ, errno.EEXIST, errno.ENOTDIR})


class JobState:
    """The stored state of the job that writes `destination`, as seen by one `shard`.

    Attributes:
        directory: The private directory.
        journal: The record of the job's outputs.
        is_resumed: Whether an earlier run or another shard created the job.
    """

    def __init__(self, destination: Destination, shard: Shard) -> None:
        self._destination = destination
        self._shard = shard
        self.directory = destination.private_directory
        self.journal = Journal(self.directory, str(shard))
        self.is_resumed = False

    @contextlib.contextmanager
    def open(self, settings: dict[str, Any], key: Key | None, accept_new_weights: bool) -> Iterator[Key]:
        """Creates or resumes the job, and holds this shard's lock for a `with` block.

        Args:
            settings: All that must stay the same for outputs to belong to one job.
            key: The user's key, or None for the one in the private directory.
            accept_new_weights: Whether to resume although a checkpoint has changed.

        Yields:
            The job's key.
        """
        self._create_directory()
        shard_lock = self._create_lock_file(f".shard-{self._shard}.lock")
        with files.claim_lock(shard_lock, f"Another process is already writing {self._destination.output}."):
            for staging_path in self.directory.glob(f".partial-{self._shard}-*"):  # A killed run leaves them.
                staging_path.unlink()
            with self.lock_shared_files():
                key = self._load_or_create_job(settings, key, accept_new_weights)
                self._destination.directory.mkdir(parents=True, exist_ok=True)
            if not self._destination.is_file:
                private_directory.register_output_directory(self._destination.output, self.directory)
            yield key

    def lock_shared_files(self) -> contextlib.AbstractContextManager[None]:
        """Returns the lock that guards the files that all shards read and write."""
        return files.acquire_lock(self._create_lock_file(_JOB_LOCK_FILE), blocking=True)

    def find_written_entry(self, output: str) -> JournalEntry | None:
        """Returns the entry of the file that is now at the relative path `output`, if this job wrote that file."""
        if output not in self.journal.written:
            return None
        path = self._destination.directory / output
        if not path_checks.is_file(path) or path.is_symlink():
            return None
        return self.journal.written[output].get(files.compute_sha256(path))

    def is_untracked(self, output: str) -> bool:
        """Returns whether something that this job didn't write is at the relative path `output`."""
        return os.path.lexists(self._destination.directory / output) and not self.find_written_entry(output)

    def would_overwrite(self, output: str, new_digest: str) -> bool:
        """Returns whether writing a file with `new_digest` to `output` would destroy an untracked file."""
        if not self.is_untracked(output):
            return False
        path = self._destination.directory / output
        return path.is_symlink() or not path_checks.is_file(path) or files.compute_sha256(path) != new_digest

    def publish(self, output: str, write_file: Callable[[Path], JournalEntry]) -> None:
        """Writes one file, which appears in the output whole or not at all. Several threads may call this at once.

        Args:
            output: The file's path relative to the output directory.
            write_file: Writes the contents to the path that it is given, and returns the file's journal entry.

        Raises:
            AudioError: An untracked file is at `output`, or the file system refuses that name.
        """
        path = self._destination.directory / output
        staging_path = self.directory / f".partial-{self._shard}-{threading.get_ident()}"
        try:
            entry = write_file(staging_path)
            files.sync_file(staging_path)
            digest = files.compute_sha256(staging_path)
            if self.would_overwrite(output, digest):
                raise AudioError(f"{path}: {UNTRACKED_CAUSE}")
            # The journal comes first, so that no crash leaves an output that looks untracked.
            self.journal.append(dataclasses.replace(entry, output_digest=digest))
            _move_into_output(staging_path, path)
        finally:
            staging_path.unlink(missing_ok=True)
        if entry.source:
            (self.directory / _NO_OUTPUT_MARKER).unlink(missing_ok=True)

    def publish_content(self, entry: JournalEntry, content: bytes) -> None:
        """Publishes `content` as the file that `entry` describes."""

        def write_file(path: Path) -> JournalEntry:
            path.write_bytes(content)
            return entry

        self.publish(entry.output, write_file)

    def list_written_captions(self, audio_output: str) -> list[str]:
        """Returns the caption files beside the relative path `audio_output` that are as this job wrote them."""
        return [path for path in get_caption_paths(audio_output) if self.find_written_entry(path)]

    def remove_captions(self, audio_output: str) -> None:
        """Deletes this job's captions of `audio_output`, which may hold words that its new audio omits."""
        for path in self.list_written_captions(audio_output):
            (self._destination.directory / path).unlink()

    def back_up_output(self, entry: JournalEntry) -> Path:
        """Copies the output of `entry` into the private directory, and returns the copy's path."""
        path = self.directory / "replaced" / f"{entry.output_digest}{Path(entry.output).suffix}"
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with files.atomic_replace(path) as staging_path:
            shutil.copyfile(self._destination.directory / entry.output, staging_path)
        return path

    def _create_lock_file(self, name: str) -> Path:
        path = self.directory / name
        path.touch(mode=0o600)
        return path

    def _create_directory(self) -> None:
        try:
            private_directory.create_private_directory(self.directory)
            names = {path.name for path in self.directory.iterdir()}
            has_other_files = any(name != KEY_FILE and not name.startswith(".") for name in names)
            if has_other_files and not names & {_JOB_LOCK_FILE, JOB_FILE}:
                raise UsageError(f"{self.directory} holds other files, so it can't be the private directory.")
            if not private_directory.restrict_to_owner(self.directory):
                logging.warning(
                    "Others can read the private directory %s, because its permissions can't be set. "
                    "Move it to another disk, and pass --private_dir.",
                    self.directory,
                )
        except OSError as error:
            raise UsageError(
                f"The private directory {self.directory} can't be used: {error.strerror}. Pass another --private_dir."
            ) from None

    def _load_or_create_job(self, settings: dict[str, Any], key: Key | None, accept_new_weights: bool) -> Key:
        job = self._read_job_file()
        self.journal.reload()
        if job and self._has_ended(job, settings, key):
            self._archive_job(include_key=key is None)
            job = None
        self.is_resumed = job is not None
        if job is None:
            self._check_output_is_empty(self._destination.list_files())
        elif key is None and not path_checks.exists(self.directory / KEY_FILE):
            raise UsageError(f"{self._destination.output} was made with a key file. Pass the same --key_file.")

        key = key or Key.from_file(self.directory / KEY_FILE)
        settings = _add_key_fingerprint(settings, key)
        if job is None:
            (self.directory / _NO_OUTPUT_MARKER).touch(mode=0o600)
        elif conflicts := job_settings.find_conflicts(job["settings"], settings, accept_new_weights):
            job_file = self.directory / JOB_FILE
            raise UsageError(job_settings.describe_conflicts(conflicts, self._destination.output, job_file))
        if job is None or job["settings"] != settings:
            self._write_job_file(settings)
        return key

    def _has_ended(self, job: dict[str, Any], settings: dict[str, Any], key: Key | None) -> bool:
        """Returns whether the stored `job`'s output was moved or deleted, which makes this run a new job.

        A job that has not published any audio yet, as after a crash or while a shard starts, keeps its key.
        """
        output = self._destination.output
        marker = self.directory / _NO_OUTPUT_MARKER
        # The marker is read before the listing, since a running shard removes it after a move.
        is_unpublished = path_checks.exists(marker)
        audio_outputs = {*self.journal.list_audio_outputs(), *load_name_map(self.directory)}
        if audio_outputs.intersection(self._destination.list_files()):
            marker.unlink(missing_ok=True)
            return False
        stored_output = (self.directory / job["output"]).resolve()
        if stored_output != output.resolve() and path_checks.exists(stored_output):
            raise UsageError(
                f"The private directory {self.directory} belongs to {stored_output}. Give each output its own."
            )
        if audio_outputs and not is_unpublished:
            return True
        if path_checks.exists(output):
            return False
        if key is None and path_checks.exists(self.directory / KEY_FILE):
            key = Key.from_file(self.directory / KEY_FILE)
        return key is None or job["settings"] != _add_key_fingerprint(settings, key)

    def _archive_job(self, include_key: bool) -> None:
        """Moves the job's files to `earlier-N`. Its name map must stay, since the output may have been handed over."""
        remaining_files = self._destination.list_files()
        lists_and_captions = set(filter(self.find_written_entry, remaining_files))
        self._check_output_is_empty([name for name in remaining_files if name not in lists_and_captions])

        archive_paths = (self.directory / f"earlier-{index}" for index in itertools.count(1))
        archive = next(path for path in archive_paths if not path_checks.exists(path))
        archive.mkdir(mode=0o700)
        for name in lists_and_captions:
            (archive / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(self._destination.directory / name, archive / name)
        self._destination.remove_empty_directories(self.journal.written)
        patterns = (KEY_FILE, *_ARCHIVED_PATTERNS) if include_key else _ARCHIVED_PATTERNS
        for pattern in patterns:
            for path in self.directory.glob(pattern):
                path.rename(archive / path.name)
        self.journal.reload()
        logging.info("Starting a new job. The earlier job's files are in %s.", archive)

    def _check_output_is_empty(self, file_names: list[str]) -> None:
        if not file_names or self._destination.is_file:
            return
        advice = "Choose an empty directory, so that originals and other jobs are not mixed in."
        if self._shard.count > 1:
            advice += " Shards that write to one directory need the same --private_dir."
        raise UsageError(
            f"The output {self._destination.output} already holds {file_names[0]}, "
            f"of which {self.directory} has no record. {advice}"
        )

    def _read_job_file(self) -> dict[str, Any] | None:
        path = self.directory / JOB_FILE
        if not path_checks.exists(path):
            return None
        try:
            job = json.loads(path.read_bytes())
        except (ValueError, RecursionError):
            job = None
        match job:
            case {"format": int(version)}:
                check_format_version(path, version, FORMAT_VERSION)
        match job:
            case {"format": int(), "output": str(), "settings": dict()}:
                return job
        raise UsageError(f"{path} is damaged, so the job can't resume. Restore it, or choose another output.")

    def _write_job_file(self, settings: dict[str, Any]) -> None:
        output = os.path.relpath(self._destination.output.resolve(), self.directory)
        job = {"format": FORMAT_VERSION, "output": output, "settings": settings}
        files.write_private(self.directory / JOB_FILE, json.dumps(job, indent=1).encode())


def _add_key_fingerprint(settings: dict[str, Any], key: Key) -> dict[str, Any]:
    return settings | {job_settings.FINGERPRINT_KEY: key.derive_token("fingerprint")}


def _move_into_output(staging_path: Path, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        files.move_file(staging_path, path)
    except OSError as error:
        if error.errno in INVALID_PATH_ERRNOS:
            raise AudioError(f"its output {path} can't be created ({error.strerror})") from None
        raise
