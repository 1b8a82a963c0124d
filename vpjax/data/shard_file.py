"""Reads parts of the records in an uncompressed ArrayRecord file, whose own reader returns only whole records.

ArrayRecord files are Riegeli files: a stream of chunks, into which a block header is inserted every 64 KiB. A *stream
offset* counts the bytes of the chunks alone. The format is specified in
https://github.com/google/riegeli/blob/master/doc/riegeli_records_file_format.md.
"""

import os
import struct
import weakref
from collections.abc import Iterable, Iterator

from vpjax.utils import object_store
from vpjax.utils.object_store import StoragePath

WRITER_OPTIONS = "group_size:1,uncompressed"  # each record is the end of its own chunk, verbatim
_BLOCK_BYTES = 1 << 16
_BLOCK_HEADER_BYTES = 24
_BLOCK_PAYLOAD_BYTES = _BLOCK_BYTES - _BLOCK_HEADER_BYTES
_CHUNK_HEADER = struct.Struct("<8xQ8xc7xQ")  # the size of the data, the chunk type, and the size of the records
_RECORD_CHUNK_TYPE = b"r"


class ShardFile:
    """An open ArrayRecord file that was written with `WRITER_OPTIONS`. Several threads can read it at once."""

    def __init__(self, path: StoragePath) -> None:
        """Opens the file at `path`, which is closed when this object is deleted. In a bucket, a read is a request."""
        self._path = path
        self._descriptor = None
        if object_store.is_url(path):
            if object_store.read_metadata(path) is None:
                raise FileNotFoundError(os.fspath(path))
        else:
            self._descriptor = os.open(path, os.O_RDONLY)
            weakref.finalize(self, os.close, self._descriptor)

    def __reduce__(self) -> tuple[type, tuple[StoragePath]]:
        return type(self), (self._path,)  # a descriptor is not valid in another process

    def read_stream(self, start: int, end: int) -> bytes:
        """Returns the bytes between the stream offsets `start` and `end` with one read, or fewer if the file ends."""
        file_start = _to_file_offset(start)
        content = memoryview(self._read_range(file_start, _to_file_offset(end)))
        first_header_start = -file_start % _BLOCK_BYTES
        payloads = [content[:first_header_start]]
        for header_start in range(first_header_start, len(content), _BLOCK_BYTES):
            payloads.append(content[header_start + _BLOCK_HEADER_BYTES : header_start + _BLOCK_BYTES])
        return b"".join(payloads)

    def locate_records(self, record_sizes: Iterable[int]) -> Iterator[int]:
        """Yields the stream offset of each record, given the `record_sizes` in bytes that were written."""
        chunk_start = _CHUNK_HEADER.size  # after the file signature, which is a chunk without data
        for record_index, record_size in enumerate(record_sizes):
            data_start = chunk_start + _CHUNK_HEADER.size
            data_size, chunk_type, decoded_size = _CHUNK_HEADER.unpack(self.read_stream(chunk_start, data_start))
            if chunk_type != _RECORD_CHUNK_TYPE or decoded_size != record_size or data_size < record_size:
                raise OSError(f"{self._path} doesn't hold record {record_index} as one uncompressed chunk.")
            chunk_start = data_start + data_size
            yield chunk_start - record_size

    def _read_range(self, start: int, end: int) -> bytes:
        """Returns the bytes between the file offsets `start` and `end`."""
        if self._descriptor is None:
            return object_store.read_range(self._path, start, end)
        return os.pread(self._descriptor, end - start, start)


def _to_file_offset(stream_offset: int) -> int:
    return stream_offset + _BLOCK_HEADER_BYTES * (stream_offset // _BLOCK_PAYLOAD_BYTES + 1)
