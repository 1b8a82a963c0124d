"""Reads prepared data: one TFDS data set for each split, at `<data_dir>/<name>/<split>/1.0.0`, with an index."""

import contextlib
import functools
import json
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from vpjax.data.audio_readers import RangeReader, RecordReader
from vpjax.data.entry_table import EntryTable
from vpjax.errors import UsageError, check_format_version
from vpjax.utils import files, object_store
from vpjax.utils.object_store import StoragePath

FORMAT_VERSION = 2
TFDS_VERSION = "1.0.0"  # the same in every format, since TFDS reads the same records
INDEX_FILE = "index.json"
COLUMNS_FILE = "index.npz"
INT16_FULL_SCALE = 32768


class PreparedSplit:
    """One split of prepared data. Its index and its records are opened on first use.

    Attributes:
        directory: The directory `<data_dir>/<name>/<split>/1.0.0`.
        corpus: The `<name>` in that path.
        name: `<name>/<split>`.
    """

    def __init__(self, directory: StoragePath) -> None:
        self.directory = directory
        self.corpus = directory.parts[-3]
        self.name = "/".join(directory.parts[-3:-1])

    @functools.cached_property
    def index(self) -> dict[str, Any]:
        """The contents of `index.json`, which include `format`, `fingerprint` and `failed` (the cause for each id)."""
        path = self.directory / INDEX_FILE
        with self._translate_damage(path):
            index = json.loads(files.read_file(path))
            check_format_version(path, index["format"], FORMAT_VERSION)
            if index["format"] == 1:
                return index | {"entries": EntryTable.from_rows(index["entries"])}
            return index | {"shards": [self.directory / name for name in index["shards"]]}

    @functools.cached_property
    def entries(self) -> EntryTable:
        """The entry of each record, in record order."""
        return self._contents[0]

    @functools.cached_property
    def speaker_ids(self) -> list[str]:
        """`<name>/<speaker>` for each code of the `speaker` column. Two corpora may use one id for different people."""
        return [f"{self.corpus}/{speaker}" for speaker in self.entries.labels["speaker"].iter_distinct_strings()]

    def read_pcm(self, record_index: int, span: slice = slice(None)) -> np.ndarray:
        """Reads the consecutive samples in `span` of the record at `record_index`, as int16 [samples] at 16 kHz."""
        return self._contents[1].read_pcm(record_index, span)

    def read_audio(self, record_index: int, span: slice = slice(None)) -> np.ndarray:
        """Reads the consecutive samples in `span` of the record at `record_index`, as float32 [samples] at 16 kHz."""
        return self.read_pcm(record_index, span) * np.float32(1 / INT16_FULL_SCALE)

    @functools.cached_property
    def _contents(self) -> tuple[EntryTable, RangeReader | RecordReader]:
        """The entries and the audio reader, which come from one file so that they describe the same records."""
        if self.index["format"] == 1:
            if object_store.is_url(self.directory):
                raise UsageError(
                    f"{self.directory} has format 1, which can't be read from a bucket. "
                    "Copy it to a disk, or delete it and prepare it again."
                )
            return self.index["entries"], RecordReader(self.directory)
        path = self.directory / COLUMNS_FILE
        with self._translate_damage(path), files.open_file(path) as file, np.load(file, allow_pickle=False) as arrays:
            return EntryTable.from_arrays(arrays), RangeReader(self.index["shards"], arrays)

    @contextlib.contextmanager
    def _translate_damage(self, path: StoragePath) -> Iterator[None]:
        try:
            yield
        except UsageError:  # a subclass of ValueError
            raise
        except (ValueError, LookupError, TypeError, AttributeError, EOFError, FileNotFoundError, zipfile.BadZipFile):
            raise UsageError(f"{path} is damaged. Delete {self.directory} and prepare it again.") from None


def find_prepared_splits(data_dir: StoragePath) -> list[PreparedSplit]:
    """Returns the complete splits in `data_dir`, sorted by name, or raises a `UsageError` if there are none."""
    object_store.check_access(data_dir)
    splits = [PreparedSplit(path.parent) for path in sorted(data_dir.glob(f"*/*/{TFDS_VERSION}/{INDEX_FILE}"))]
    if not splits:
        raise UsageError(f"{data_dir} holds no prepared data. Run `vpjax prepare` with this --data_dir first.")
    return splits
