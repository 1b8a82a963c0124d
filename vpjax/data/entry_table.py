"""The labels and lengths of a prepared split's records, in columns, which need no Python object for each record."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Self

import numpy as np

LABELS = ("id", "speaker", "sex", "session", "text")
_ENCODING_ERRORS = "surrogatepass"  # a file name that is not UTF-8 has lone surrogates


@dataclasses.dataclass(frozen=True, slots=True)
class IndexEntry:
    """A record without its audio, so that batches can be planned from the index alone.

    Attributes:
        id: The utterance id, followed by `#N` for each chunk of a long recording.
        speaker: The speaker's label.
        sex: "f", "m", or "" if it is unknown.
        session: The recording session, or "" if it is unknown.
        text: The transcript, or "" if there is none.
        samples: The number of samples at 16 kHz.
    """

    id: str
    speaker: str
    sex: str
    session: str
    text: str
    samples: int


@dataclasses.dataclass(frozen=True, eq=False)
class LabelColumn:
    """One string for each record, dictionary-encoded.

    Attributes:
        codes: The index of each record's string among the distinct strings: int32 [records].
        offsets: The start of each distinct string in `utf8`, and the end of the last: int64 [distinct strings + 1].
        utf8: The distinct strings, concatenated.
    """

    codes: np.ndarray
    offsets: np.ndarray
    utf8: bytes = dataclasses.field(repr=False)

    @classmethod
    def from_strings(cls, strings: Iterable[str]) -> Self:
        """Returns the column that holds `strings`."""
        codes_by_string: dict[str, int] = {}
        codes = np.fromiter((codes_by_string.setdefault(string, len(codes_by_string)) for string in strings), np.int32)
        encoded_strings = [string.encode(errors=_ENCODING_ERRORS) for string in codes_by_string]
        offsets = np.cumsum([0, *map(len, encoded_strings)], dtype=np.int64)
        return cls(codes, offsets, b"".join(encoded_strings))

    def get_string(self, record_index: int) -> str:
        """Returns the string of the record at `record_index`."""
        code = self.codes.item(record_index)
        return self.utf8[self.offsets.item(code) : self.offsets.item(code + 1)].decode(errors=_ENCODING_ERRORS)

    def iter_distinct_strings(self) -> Iterator[str]:
        """Yields the strings that `codes` refers to, in order."""
        for start, end in itertools.pairwise(self.offsets.data):
            yield self.utf8[start:end].decode(errors=_ENCODING_ERRORS)


@dataclasses.dataclass(frozen=True, eq=False)
class EntryTable:
    """The `IndexEntry` of each record, by record index. An entry is built when it is accessed.

    Attributes:
        labels: The column of each name in `LABELS`.
        sample_counts: The number of samples in each record: int32 [records].
    """

    labels: dict[str, LabelColumn]
    sample_counts: np.ndarray

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence]) -> Self:
        """Returns the table of `rows`, each of which holds the fields of an `IndexEntry` in order."""
        labels = {name: LabelColumn.from_strings(row[index] for row in rows) for index, name in enumerate(LABELS)}
        return cls(labels, np.fromiter((row[len(LABELS)] for row in rows), np.int32))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Returns the table whose `to_arrays` gave `arrays`."""
        labels = {
            name: LabelColumn(arrays[f"{name}_codes"], arrays[f"{name}_offsets"], arrays[f"{name}_utf8"].tobytes())
            for name in LABELS
        }
        return cls(labels, arrays["sample_counts"])

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Returns the columns as one-dimensional arrays, by their stored names."""
        arrays = {"sample_counts": self.sample_counts}
        for name, column in self.labels.items():
            arrays[f"{name}_codes"] = column.codes
            arrays[f"{name}_offsets"] = column.offsets
            arrays[f"{name}_utf8"] = np.frombuffer(column.utf8, np.uint8)
        return arrays

    def __len__(self) -> int:
        return len(self.sample_counts)

    def __getitem__(self, record_index: int) -> IndexEntry:
        labels = {name: column.get_string(record_index) for name, column in self.labels.items()}
        return IndexEntry(**labels, samples=self.sample_counts.item(record_index))

    def __iter__(self) -> Iterator[IndexEntry]:
        return map(self.__getitem__, range(len(self)))
