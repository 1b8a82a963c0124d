"""Prepares a corpus for training. A split is complete once it has an index, and is never replaced by other data."""

import contextlib
import dataclasses
import hashlib
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

import tqdm
import xxhash

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.data.corpora import find_splits
from vpjax.data.corpus import Utterance, get_decoding_options
from vpjax.data.entry_table import LABELS
from vpjax.data.prepared_dataset import FORMAT_VERSION, INDEX_FILE, TFDS_VERSION, PreparedSplit
from vpjax.data.records import decode_records, write_records
from vpjax.errors import AudioError, UsageError
from vpjax.utils import files, messages, object_store, path_checks
from vpjax.utils.iterators import parallel_map
from vpjax.utils.object_store import StoragePath

_SECONDS_PER_HOUR = 3600
_INCOMPLETE_MARKER = ".incomplete"  # beside a split that is being written; it holds the fingerprint of the source files


@dataclasses.dataclass(frozen=True)
class PrepareResult:
    """The result of `prepare` for one split.

    Attributes:
        name: The split's name, as `NAME/SPLIT`.
        utterances: The number of records.
        speakers: The number of speakers.
        hours: The total duration in hours.
        transcribed: The number of records that have a transcript.
        failed: The path and the cause for each utterance that was left out.
    """

    name: str
    utterances: int
    speakers: int
    hours: float
    transcribed: int
    failed: list[str]


def prepare(
    corpus: str,
    source: str | os.PathLike[str],
    data_dir: str | os.PathLike[str],
    *,
    splits: Sequence[str] = (),
    name: str | None = None,
    progress: bool = False,
) -> list[PrepareResult]:
    """Decodes a corpus into records for training, as `vpjax prepare` does.

    Args:
        corpus: The layout: "librispeech", "libritts", "vctk", "voxceleb", "kaldi" or "folder".
        source: The directory of the corpus, or of one of its splits.
        data_dir: The directory or `gs://` URL for prepared data. It can hold several corpora.
        splits: The splits to prepare. By default, all of them.
        name: The name of the prepared corpus. By default, `corpus` or, for "kaldi" and "folder", the name of `source`.
        progress: Whether to show a progress bar, status messages and warnings on stderr.

    Returns:
        One result for each split. A file that can't be decoded raises no error, and is listed in `failed`.

    Raises:
        UsageError: If an argument or a list is invalid, or a split was already prepared from other files.
    """
    corpus = corpus.lower()
    source_directory = files.parse_local_path(source)
    data_directory = files.parse_storage_path(data_dir)
    object_store.check_access(data_directory)
    default_name = source_directory.resolve().name if corpus in ("kaldi", "folder") else corpus
    corpus_directory = data_directory / _to_tfds_name(name or default_name)
    with messages.show_log_messages(progress):
        return [
            _prepare_split(utterances, corpus_directory / split / TFDS_VERSION, progress)
            for split, utterances in _select_splits(corpus, source_directory, splits).items()
        ]


def _select_splits(corpus: str, source_directory: Path, splits: Sequence[str]) -> dict[str, list[Utterance]]:
    """Returns the utterances of `splits`, or of every split if it is empty, by TFDS name."""
    source_splits = find_splits(corpus, source_directory)
    split_names = ", ".join(source_splits)
    utterances_by_split = {_to_tfds_name(split): utterances for split, utterances in source_splits.items()}
    if len(utterances_by_split) < len(source_splits):
        raise UsageError(f"The splits of {source_directory} ({split_names}) differ only in case or punctuation.")
    for split in splits:
        if _to_tfds_name(split) not in utterances_by_split:
            raise UsageError(f"{source_directory} has no split {split}. It has {split_names}.")
    return {split: utterances_by_split[split] for split in map(_to_tfds_name, splits)} or utterances_by_split


def _to_tfds_name(name: str) -> str:
    """Converts `name` to the form that TFDS requires: lower-case words and digits, with a letter first."""
    name = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")
    return name if name[:1].isalpha() else f"set_{name}".rstrip("_")


def _prepare_split(utterances: list[Utterance], directory: StoragePath, progress: bool) -> PrepareResult:
    paths = list({utterance.audio.path for utterance in utterances})
    file_hashes = dict(zip(paths, parallel_map(_hash_file, paths), strict=True))
    directory.parent.mkdir(parents=True, exist_ok=True)
    with files.acquire_lock(directory.parent / ".lock", blocking=True):
        is_complete = path_checks.exists(directory / INDEX_FILE)
        if not is_complete or _has_repaired_file(PreparedSplit(directory), utterances, file_hashes):
            _write_split(utterances, directory, file_hashes, progress)
        return _summarize_split(PreparedSplit(directory), utterances)


def _write_split(
    utterances: list[Utterance], directory: StoragePath, file_hashes: dict[Path, str], progress: bool
) -> None:
    """Writes the split in place and its index last, since a bucket can't rename a directory. A rerun resumes."""
    split = PreparedSplit(directory)
    marker = directory.with_name(_INCOMPLETE_MARKER)
    _delete_stale_files(directory, marker, _compute_fingerprint(utterances, file_hashes).encode())
    with tqdm.tqdm(total=len(utterances), desc=split.name, unit=" files", disable=not progress) as progress_bar:
        shard_names, failures = write_records(utterances, split, progress_bar.update)
    written = [utterance for utterance in utterances if utterance.id not in failures]
    index = {
        "format": FORMAT_VERSION,
        "fingerprint": _compute_fingerprint(written, file_hashes),
        "shards": shard_names,
        "failed": failures,
    }
    files.write_atomically(directory / INDEX_FILE, json.dumps(index).encode())
    marker.unlink()


def _delete_stale_files(directory: StoragePath, marker: StoragePath, fingerprint: bytes) -> None:
    """Empties `directory`, unless `marker` shows that it holds an interrupted run on files with this `fingerprint`."""
    if not path_checks.exists(directory / INDEX_FILE):
        if path_checks.exists(marker):
            if files.read_file(marker) == fingerprint:
                return
        elif any(directory.glob("*")):
            raise UsageError(f"{directory} holds files but no {INDEX_FILE}. Delete it, or pass another --name.")
    files.write_atomically(marker, b"deleting")
    (directory / INDEX_FILE).unlink(missing_ok=True)
    for stale_directory in [directory, *directory.parent.glob(".partial-*")]:  # vpjax 0.1.0 staged a split there
        files.delete_directory(stale_directory)
    files.write_atomically(marker, fingerprint)


def _summarize_split(split: PreparedSplit, utterances: list[Utterance]) -> PrepareResult:
    entries = list(split.entries)
    failures = split.index["failed"]
    failed = [utterance for utterance in utterances if utterance.id in failures]
    return PrepareResult(
        name=split.name,
        utterances=len(entries),
        speakers=len({entry.speaker for entry in entries}),
        hours=sum(entry.samples for entry in entries) / SAMPLE_RATE / _SECONDS_PER_HOUR,
        transcribed=sum(bool(entry.text) for entry in entries),
        failed=[f"{utterance.audio.path}: {failures[utterance.id]}" for utterance in failed],
    )


def _has_repaired_file(split: PreparedSplit, utterances: list[Utterance], file_hashes: dict[Path, str]) -> bool:
    """Returns whether an utterance that failed now decodes. Any other change would lose stored data, so it raises."""
    failures = split.index["failed"]
    written = [utterance for utterance in utterances if utterance.id not in failures]
    if _compute_fingerprint(written, file_hashes) != split.index["fingerprint"]:
        raise UsageError(f"{split.directory.parent} was prepared from other files. Delete it, or pass another --name.")
    failed = [utterance for utterance in utterances if utterance.id in failures]
    return any(not isinstance(decode_records(utterance), AudioError) for utterance in failed)


def _hash_file(path: Path) -> str:
    """Returns the hash of the file at `path`, or "" if it can't be read. Decoding then reports the cause."""
    with contextlib.suppress(OSError):
        if path_checks.is_file(path):
            with path.open("rb") as file:
                return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()  # type: ignore[arg-type]
    return ""


def _compute_fingerprint(utterances: list[Utterance], file_hashes: dict[Path, str]) -> str:
    """Hashes the audio and the labels, but no path, so the corpus can move. Caches and checkpoints store the result."""
    digest = hashlib.sha256()
    for utterance in utterances:
        audio = utterance.audio
        fields: list[object] = [file_hashes[audio.path], audio.start, audio.end]
        fields += [getattr(utterance, label) for label in LABELS]
        if decoding_options := get_decoding_options(audio):
            fields.append(decoding_options)
        digest.update(json.dumps(fields).encode())
    return digest.hexdigest()[:32]
