"""Decodes utterances into a TFDS data set, which training can read in any order."""

import dataclasses
import io
import itertools
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordWriter

from vpjax.audio import chunking
from vpjax.data.audio_readers import PCM_DTYPE, compute_checksums
from vpjax.data.corpus import Utterance
from vpjax.data.entry_table import LABELS, EntryTable, IndexEntry
from vpjax.data.prepared_dataset import COLUMNS_FILE, FORMAT_VERSION, INT16_FULL_SCALE, TFDS_VERSION, PreparedSplit
from vpjax.data.shard_file import WRITER_OPTIONS, ShardFile
from vpjax.errors import AudioError, UsageError
from vpjax.utils import files, path_checks
from vpjax.utils.iterators import parallel_map
from vpjax.utils.object_store import StoragePath

_UTTERANCES_PER_SHARD = 256
_MAX_SHARDS = 64  # a reader keeps every shard open
_FEATURES = tfds.features.FeaturesDict(
    {label: tfds.features.Text() for label in LABELS}
    # Uncompressed PCM samples, so that a crop is a byte range.
    | {"audio": tfds.features.Tensor(shape=(None,), dtype=np.int16, encoding="bytes")}
)


def write_records(
    utterances: list[Utterance], split: PreparedSplit, report_progress: Callable[[int], Any]
) -> tuple[list[str], dict[str, str]]:
    """Writes a split's shards, TFDS metadata and `index.npz`. After an interruption, it skips the finished shards.

    Args:
        utterances: The utterances, in record order.
        split: The split to write. It is not complete until the caller has written its `index.json`.
        report_progress: Is called with each count of utterances done.

    Returns:
        The file name of each shard, and the cause of each failure, by utterance id.

    Raises:
        UsageError: If no utterance can be decoded.
    """
    directory = split.directory
    split_name = split.directory.parent.name
    template = tfds.core.ShardedFileTemplate(
        directory, dataset_name=split.corpus, split=split_name, filetype_suffix="array_record"
    )
    shard_count = min(math.ceil(len(utterances) / _UTTERANCES_PER_SHARD), _MAX_SHARDS)
    boundaries = [len(utterances) * index // shard_count for index in range(shard_count + 1)]
    shard_paths = [directory / path.name for path in template.sharded_filepaths(shard_count)]
    manifests = [
        _write_shard(utterances[start:end], path, report_progress)
        for path, (start, end) in zip(shard_paths, itertools.pairwise(boundaries), strict=True)
    ]
    failures = {utterance_id: cause for manifest in manifests for utterance_id, cause in manifest["failed"].items()}
    shard_lengths = [len(manifest["entries"]) for manifest in manifests]
    if not any(shard_lengths):
        files.delete_directory(directory)
        first = utterances[0]
        raise UsageError(f"No file of {split.name} could be read. {first.audio.path}: {failures[first.id]}.")

    version = tfds.core.Version(TFDS_VERSION)
    identity = tfds.core.DatasetIdentity(split.corpus, version, str(directory), "", config_name=split_name)
    info = tfds.core.DatasetInfo(builder=identity, features=_FEATURES, disable_shuffling=True)
    info.set_file_format("array_record")
    byte_count = sum(manifest["byte_count"] for manifest in manifests)
    info.set_splits(tfds.core.SplitDict([tfds.core.SplitInfo(split_name, shard_lengths, byte_count, template)]))
    with files.stage_uploads(directory) as local_directory:
        info.write_to_directory(local_directory)
    files.write_atomically(directory / COLUMNS_FILE, serialize_columns(manifests))
    for manifest_path in list(directory.glob(".*")):
        manifest_path.unlink()
    return [path.name for path in shard_paths], failures


def serialize_columns(manifests: list[dict[str, Any]]) -> bytes:
    """Returns the contents of `index.npz`.

    Args:
        manifests: For each shard, its records' `entries` (the fields of each `IndexEntry`), the stream offset of each
            record's samples in `audio_offsets`, and all their `checksums` as one hexadecimal string.
    """
    entries = EntryTable.from_rows([row for manifest in manifests for row in manifest["entries"]])
    shard_lengths = [len(manifest["entries"]) for manifest in manifests]
    audio_offsets = [offset for manifest in manifests for offset in manifest["audio_offsets"]]
    checksums = b"".join(bytes.fromhex(manifest["checksums"]) for manifest in manifests)
    arrays: dict[str, Any] = entries.to_arrays() | {
        "shard_indices": np.arange(len(manifests), dtype=np.int32).repeat(shard_lengths),
        "audio_offsets": np.array(audio_offsets, np.int64),
        "checksums": np.frombuffer(checksums, np.uint8),
    }
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **arrays)
    return content.getvalue()


def _write_shard(
    utterances: list[Utterance], path: StoragePath, report_progress: Callable[[int], Any]
) -> dict[str, Any]:
    """Writes one shard and returns its manifest, which is saved last and so marks the shard as complete."""
    manifest_path = path.with_name(f".{path.name}.format{FORMAT_VERSION}.json")
    if path_checks.exists(manifest_path):
        report_progress(len(utterances))
        return json.loads(files.read_file(manifest_path))
    with files.stage_uploads(path.parent) as local_directory:  # ArrayRecord writes only local files
        manifest = _write_shard_file(utterances, local_directory / path.name, report_progress)
    files.write_atomically(manifest_path, json.dumps(manifest).encode())
    return manifest


def _write_shard_file(utterances: list[Utterance], path: Path, report_progress: Callable[[int], Any]) -> dict[str, Any]:
    entries = []
    failures = {}
    record_sizes = []
    offsets_in_records = []
    checksums = bytearray()
    try:
        writer = ArrayRecordWriter(str(path), WRITER_OPTIONS)
        for utterance, records in zip(utterances, parallel_map(decode_records, utterances), strict=True):
            report_progress(1)
            if isinstance(records, AudioError):
                failures[utterance.id] = str(records)
                continue
            for entry, samples in records:
                labels = {label: getattr(entry, label).encode(errors="replace") for label in LABELS}
                record = _FEATURES.serialize_example(labels | {"audio": samples})
                writer.write(record)
                pcm_bytes = samples.astype(PCM_DTYPE).tobytes()
                entries.append(dataclasses.astuple(entry))
                record_sizes.append(len(record))
                offsets_in_records.append(record.index(pcm_bytes))
                checksums += compute_checksums(pcm_bytes)
        writer.close()
    except RuntimeError as error:  # ArrayRecord's error for a full disk
        raise OSError(f"{path} can't be written ({error})") from None
    files.sync_file(path)

    record_offsets = np.fromiter(ShardFile(path).locate_records(record_sizes), np.int64)
    audio_offsets = (record_offsets + offsets_in_records).tolist()
    return {
        "entries": entries,
        "failed": failures,
        "audio_offsets": audio_offsets,
        "checksums": checksums.hex(),
        "byte_count": path.stat().st_size,
    }


def decode_records(utterance: Utterance) -> list[tuple[IndexEntry, np.ndarray]] | AudioError:
    """Decodes `utterance` into one record or, if it is long, several.

    Returns:
        Each record's entry and its int16 [samples] at 16 kHz, or the error if the audio is damaged or unreadable.
        The chunks of a long recording have no text, since the transcript has no times at which to cut it.
    """
    try:
        chunks = [_convert_to_int16(chunk) for chunk in chunking.split_into_chunks(utterance.audio)]
    except AudioError as error:
        return error
    records = []
    for index, chunk in enumerate(chunks):
        record_id = utterance.id if len(chunks) == 1 else f"{utterance.id}#{index}"
        text = utterance.text if len(chunks) == 1 else ""
        records.append(
            (IndexEntry(record_id, utterance.speaker, utterance.sex, utterance.session, text, len(chunk)), chunk)
        )
    return records


def _convert_to_int16(samples: np.ndarray) -> np.ndarray:
    return np.rint(samples * INT16_FULL_SCALE).clip(-INT16_FULL_SCALE, INT16_FULL_SCALE - 1).astype(np.int16)
