"""Read-only views that present parts of a file to a decoder as one file."""

import functools
import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import BinaryIO

_SEARCH_BLOCK_BYTES = 1 << 16
_REVERSE_SEARCH_BLOCK_BYTES = 1 << 13
_MIN_CACHED_BYTES = 1 << 20
_MAX_CACHED_FILES = 32


class FileView:
    """A seekable file object over a sequence of byte ranges and literal bytes.

    A view has no `name`, so neither FFmpeg nor libsndfile can guess the format from a file extension. Two views are
    equal if they select the same parts of the same version of a file.

    Attributes:
        size: The length of the view in bytes.
    """

    def __init__(self, file: "BinaryIO | FileView", parts: Sequence[range | bytes], file_key: Hashable) -> None:
        """Joins `parts`, whose ranges are offsets in `file`. `file_key` identifies the contents of `file`."""
        self._file = file
        self._parts = tuple(parts)
        self._key = (file_key, self._parts)
        self._position = 0
        self.size = sum(len(part) for part in parts)

    @classmethod
    def from_file(cls, file: BinaryIO) -> "FileView":
        """Returns a view of all of the open `file`."""
        status = os.fstat(file.fileno())
        file_key = (status.st_dev, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
        return cls(file, [range(status.st_size)], file_key)

    def select_parts(self, *parts: range | bytes) -> "FileView":
        """Returns a view that joins `parts`, whose ranges are offsets in this view."""
        return FileView(self, parts, self._key)

    def read_at(self, offset: int, size: int) -> bytes:
        """Returns `size` bytes from `offset`, or fewer at the end of the view."""
        content = b""
        for part in self._parts:
            selection = part[offset : offset + size - len(content)]
            if isinstance(selection, bytes):
                content += selection
            elif selection:
                self._file.seek(selection.start)
                content += self._file.read(len(selection))
            offset = max(offset - len(part), 0)
        return content

    def find_all(self, pattern: bytes, start: int) -> Iterator[int]:
        """Yields each offset from `start` on at which `pattern` occurs."""
        for block_start in range(start, self.size, _SEARCH_BLOCK_BYTES):
            block = self.read_at(block_start, _SEARCH_BLOCK_BYTES + len(pattern) - 1)
            index = -1
            while (index := block.find(pattern, index + 1)) >= 0:
                yield block_start + index

    def find_all_reversed(self, pattern: bytes) -> Iterator[int]:
        """Yields each offset at which `pattern` occurs, from the last to the first."""
        for block_stop in range(self.size, 0, -_REVERSE_SEARCH_BLOCK_BYTES):
            block_start = max(block_stop - _REVERSE_SEARCH_BLOCK_BYTES, 0)
            block = self.read_at(block_start, block_stop - block_start + len(pattern) - 1)
            index = len(block)
            while (index := block.rfind(pattern, 0, index + len(pattern) - 1)) >= 0:
                yield block_start + index

    def count_trailing_zeros(self) -> int:
        """Returns the number of zero bytes at the end of the view."""
        for block_stop in range(self.size, 0, -_REVERSE_SEARCH_BLOCK_BYTES):
            block_start = max(block_stop - _REVERSE_SEARCH_BLOCK_BYTES, 0)
            if content := self.read_at(block_start, block_stop - block_start).rstrip(b"\0"):
                return self.size - block_start - len(content)
        return self.size

    def read(self, size: int) -> bytes:
        """Returns up to `size` bytes from the current position, and advances it."""
        content = self.read_at(self._position, size)
        self._position += len(content)
        return content

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Moves to `offset` relative to `whence`, and returns the new position."""
        origin = (0, self._position, self.size)[whence]
        self._position = max(origin + offset, 0)
        return self._position

    def tell(self) -> int:
        """Returns the current position."""
        return self._position

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FileView) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


def cache_per_file[Result](scan: Callable[..., Result]) -> Callable[..., Result]:
    """Caches the results of `scan` for large files, so that a recording is not rescanned for each of its segments."""
    cached_scan = functools.lru_cache(_MAX_CACHED_FILES)(scan)

    @functools.wraps(scan)
    def scan_with_cache(view: FileView, *arguments: Hashable) -> Result:
        return cached_scan(view, *arguments) if view.size >= _MIN_CACHED_BYTES else scan(view, *arguments)

    return scan_with_cache
