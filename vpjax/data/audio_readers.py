"""Reads the PCM samples of a prepared split's records, with one reader for each format version."""

import importlib
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from vpjax.data.shard_file import ShardFile
from vpjax.errors import UsageError
from vpjax.utils.object_store import StoragePath

PCM_DTYPE = np.dtype("<i2")
_SEGMENT_SAMPLES = 8192  # each segment has a checksum, so a read is rounded outward to whole segments
_SEGMENT_BYTES = _SEGMENT_SAMPLES * PCM_DTYPE.itemsize
_CHECKSUM_BYTES = 2
_TFDS_IMPORT_LOCK = threading.Lock()  # threads that import TFDS concurrently can deadlock in its lazy imports


def compute_checksums(pcm_bytes: bytes) -> bytes:
    """Returns the concatenated checksums of the segments of `pcm_bytes`. The last segment may be short."""
    content = memoryview(pcm_bytes)
    starts = range(0, len(content), _SEGMENT_BYTES)
    return b"".join([xxhash.xxh3_64_digest(content[at : at + _SEGMENT_BYTES])[:_CHECKSUM_BYTES] for at in starts])


class RangeReader:
    """Reads format 2. Any span of a record is one byte range of one shard, which the index locates."""

    def __init__(self, shard_paths: Sequence[StoragePath], arrays: Mapping[str, np.ndarray]) -> None:
        """Takes the split's `shard_paths`, which are opened on first use, and the `arrays` of its index."""
        self._shard_paths = shard_paths
        self._shards: dict[int, ShardFile] = {}
        self._sample_counts = arrays["sample_counts"]
        self._shard_indices = arrays["shard_indices"]
        self._audio_offsets = arrays["audio_offsets"]
        self._checksums = arrays["checksums"].tobytes()
        segment_counts = -(-self._sample_counts // _SEGMENT_SAMPLES)
        self._first_segments = np.cumsum(segment_counts, dtype=np.int64) - segment_counts

    def read_pcm(self, record_index: int, span: slice) -> np.ndarray:
        """Returns the samples in `span` of the record at `record_index`, as read-only int16 [samples]."""
        sample_count = self._sample_counts.item(record_index)
        start, end, _ = span.indices(sample_count)
        if start >= end:
            return np.zeros(0, PCM_DTYPE)
        start_segment = start // _SEGMENT_SAMPLES
        end_segment = -(-end // _SEGMENT_SAMPLES)

        shard_index = self._shard_indices.item(record_index)
        audio_offset = self._audio_offsets.item(record_index)
        start_offset = audio_offset + start_segment * _SEGMENT_BYTES
        end_offset = audio_offset + min(end_segment * _SEGMENT_SAMPLES, sample_count) * PCM_DTYPE.itemsize
        pcm_bytes = self._open_shard(shard_index).read_stream(start_offset, end_offset)

        checksum_start = (self._first_segments.item(record_index) + start_segment) * _CHECKSUM_BYTES
        checksum_end = checksum_start + (end_segment - start_segment) * _CHECKSUM_BYTES
        is_complete = len(pcm_bytes) == end_offset - start_offset
        if not is_complete or compute_checksums(pcm_bytes) != self._checksums[checksum_start:checksum_end]:
            path = self._shard_paths[shard_index]
            cause = "doesn't match its checksum" if is_complete else "is truncated"
            raise _make_damage_error(path.parent, f"record {record_index} in {path.name} {cause}")
        return np.frombuffer(pcm_bytes, PCM_DTYPE, end - start, start % _SEGMENT_SAMPLES * PCM_DTYPE.itemsize)

    def _open_shard(self, shard_index: int) -> ShardFile:
        if shard_index not in self._shards:
            path = self._shard_paths[shard_index]
            try:
                self._shards.setdefault(shard_index, ShardFile(path))
            except FileNotFoundError:
                raise _make_damage_error(path.parent, f"{path.name} is missing") from None
        return self._shards[shard_index]


class RecordReader:
    """Reads format 1, whose records are compressed, so that any span costs as much as the whole record."""

    def __init__(self, directory: Path) -> None:
        """Takes the split's `directory`, which is opened on first use."""
        # Importing TFDS replaces `builtins.__import__` for a while, so it must not happen in a loader's thread.
        importlib.import_module("tensorflow_datasets")
        self._directory = directory
        self._source: tuple[Any, Any] | None = None

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return type(self), (self._directory,)  # another process opens the files itself

    def read_pcm(self, record_index: int, span: slice) -> np.ndarray:
        """Returns the samples in `span` of the record at `record_index`, as read-only int16 [samples]."""
        try:
            with _TFDS_IMPORT_LOCK:
                self._source = self._source or self._open_source()
            records, parse_example = self._source
            # TFDS would decode every field, which takes twice as long as reading the record.
            example = parse_example(records[record_index])
            [pcm_bytes] = example.features.feature["audio"].bytes_list.value
        except (OSError, ImportError):
            raise
        except Exception as error:  # ArrayRecord, protobuf and TFDS each raise their own types
            cause = str(error).partition("\n")[0] or "a record is missing"
            raise _make_damage_error(self._directory, cause) from None
        return np.frombuffer(pcm_bytes, PCM_DTYPE)[span]

    def _open_source(self) -> tuple[Any, Any]:
        """Returns the serialized records, and the function that parses one."""
        import tensorflow_datasets as tfds  # slow, and not needed for later formats
        from tensorflow_datasets.proto import tf_example_pb2

        builder = tfds.builder_from_directory(self._directory)
        raw_bytes = tfds.decode.DeserializeMethod.RAW_BYTES
        records = builder.as_data_source(*builder.info.splits, deserialize_method=raw_bytes)
        return records, tf_example_pb2.Example.FromString


def _make_damage_error(directory: StoragePath, cause: str) -> UsageError:
    return UsageError(f"{directory} is damaged ({cause}). Delete it and prepare it again.")
