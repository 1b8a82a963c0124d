"""Compares the data size in a WAV, RF64, Wave64, AIFF, CAF, AU or SPHERE header with the size of the file.

Decoders trust a size that is too small and silently shorten one that is too large. Either way they lose audio.
"""

import dataclasses
import math
import re
import zlib
from typing import Literal

from vpjax.audio.file_view import FileView, cache_per_file
from vpjax.audio.tags import TAG_SIGNATURES, get_tag_size, get_tag_start

_MAX_CHUNK_COUNT = 1000
_MAX_IGNORED_BYTES = 1024
_PROBE_BYTES = 1 << 16
_MAX_TRAILER_BYTES = 1 << 24
_SPHERE_HEADER_BYTES = 1024
_METADATA_CHUNK_IDS = (b"LIST", b"id3 ", b"ID3 ", b"cue ", b"bext", b"iXML", b"_PMX", b"JUNK")
# What sox, arecord, GStreamer and FFmpeg write as the size when they cannot seek back to the header.
_PLACEHOLDER_SIZES = (
    range(0x7EFF_FF00, 0x7F00_0100),
    range(0x7FFE_FF00, 0x8000_0100),
    range(0xFFFE_FF00, 1 << 32),
    range(1 << 62, 1 << 64),
)

type _ByteOrder = Literal["little", "big"]


@dataclasses.dataclass(frozen=True)
class AudioData:
    """A file whose header agrees with its audio data.

    Attributes:
        view: The file, with a corrected header if the stored one was wrong.
        declared_ratio: The declared data size over the actual one. It is above 1 only for a truncated file.
        exceeds_size_field: Whether the data is too large for the header to express, as in a WAV above 4 GiB.
    """

    view: FileView
    declared_ratio: float = 1.0
    exceeds_size_field: bool = False


@dataclasses.dataclass(frozen=True)
class _ChunkFormat:
    """How a container lays out its chunks. Sizes are in bytes."""

    first_offset: int
    data_id: bytes
    byte_order: _ByteOrder
    id_size: int = 4
    size_field_size: int = 4
    alignment: int = 2
    size_includes_header: bool = False


_CHUNK_FORMATS = {
    b"RIFF": _ChunkFormat(12, b"data", "little"),
    b"RIFX": _ChunkFormat(12, b"data", "big"),
    b"RF64": _ChunkFormat(12, b"data", "little"),
    b"FORM": _ChunkFormat(12, b"SSND", "big"),
    b"caff": _ChunkFormat(8, b"data", "big", size_field_size=8, alignment=1),
    b"riff": _ChunkFormat(40, b"data", "little", id_size=16, size_field_size=8, alignment=8, size_includes_header=True),
}
_RF64_SIZE_FIELD = range(28, 36)


@dataclasses.dataclass(frozen=True)
class _DataChunk:
    """The location of the audio data. The size in `size_field` counts bytes from `start`."""

    start: int
    size_field: range
    byte_order: _ByteOrder
    chunk_format: _ChunkFormat | None = None

    def read_size(self, view: FileView) -> int:
        return int.from_bytes(view.read_at(self.size_field.start, len(self.size_field)), self.byte_order)


def locate_audio_data(view: FileView, is_embedded: bool = False) -> AudioData:
    """Finds where the audio data really ends.

    Args:
        view: A file of any format. Formats without a data size are returned as they are.
        is_embedded: Whether other files may follow this one, as in a Kaldi archive.

    Returns:
        The file with a header that matches its data, and how much data the stored header declared.
    """
    if view.read_at(0, 7) == b"NIST_1A":
        return _locate_sphere_data(view, is_embedded)
    chunk = _find_data_chunk(view)
    if chunk is None or chunk.start >= view.size:
        return AudioData(view)

    declared_size = chunk.read_size(view)
    declared_end = chunk.start + declared_size
    if declared_end <= view.size and is_embedded:
        return AudioData(view.select_parts(range(declared_end)))
    data_end = _find_data_end(view, range(chunk.start, declared_end), chunk.chunk_format)
    if data_end != declared_end:
        is_placeholder = any(declared_size in sizes for sizes in _PLACEHOLDER_SIZES)
        declared_ratio = 1.0 if is_placeholder else _compute_declared_ratio(declared_size, data_end - chunk.start)
        return _resize_data(view, chunk, data_end, declared_ratio)
    if chunk.chunk_format is _CHUNK_FORMATS[b"riff"]:  # libsndfile reads Wave64 to the end of the file
        return AudioData(_cut_view(view, data_end))
    return AudioData(view)


def _locate_sphere_data(view: FileView, is_embedded: bool) -> AudioData:
    header = view.read_at(0, _SPHERE_HEADER_BYTES)
    header_size = re.match(rb"NIST_1A\s+(\d{1,9})", header)
    factors = [
        re.search(rb"\n" + field + rb" -\w+ (\d{1,18})", header)
        for field in (b"sample_count", b"channel_count", b"sample_n_bytes")
    ]
    if not header_size or not all(factors) or b"embedded-" in header:  # compressed data has no predictable size
        return AudioData(view)
    data_start = int(header_size[1])
    declared_size = math.prod(int(factor[1]) for factor in factors if factor)
    declared_end = data_start + declared_size
    if is_embedded and declared_end <= view.size:
        return AudioData(_cut_view(view, declared_end))
    # libsndfile ignores the sample count, and reads to the end of the file.
    data_end = _find_data_end(view, range(data_start, declared_end), chunk_format=None)
    return AudioData(_cut_view(view, data_end), _compute_declared_ratio(declared_size, data_end - data_start))


def _cut_view(view: FileView, size: int) -> FileView:
    """Returns the first `size` bytes of `view`. If that is all of them, it is `view`, which can be read by path."""
    return view if size >= view.size else view.select_parts(range(size))


def _compute_declared_ratio(declared_size: int, actual_size: int) -> float:
    return max(declared_size / max(actual_size, 1), 1)


def _find_data_chunk(view: FileView) -> _DataChunk | None:
    header = view.read_at(0, 12)
    signature = header[:4]
    if signature == b".snd":
        return _DataChunk(int.from_bytes(header[4:8], "big"), range(8, 12), "big")
    chunk_format = _CHUNK_FORMATS.get(signature)
    if chunk_format is None or (signature == b"RIFF" and not header.endswith(b"WAVE")):
        return None

    offset = chunk_format.first_offset
    for _ in range(_MAX_CHUNK_COUNT):
        if offset >= view.size:
            break
        chunk = _get_chunk_at(offset, chunk_format)
        if view.read_at(offset, 4) == chunk_format.data_id:
            return dataclasses.replace(chunk, size_field=_RF64_SIZE_FIELD) if signature == b"RF64" else chunk
        offset = chunk.start + chunk.read_size(view)
        offset += -offset % chunk_format.alignment
    return None


def _get_chunk_at(offset: int, chunk_format: _ChunkFormat) -> _DataChunk:
    size_offset = offset + chunk_format.id_size
    size_field = range(size_offset, size_offset + chunk_format.size_field_size)
    start = offset if chunk_format.size_includes_header else size_field.stop
    return _DataChunk(start, size_field, chunk_format.byte_order, chunk_format)


def _get_metadata_end(view: FileView, offset: int, chunk_format: _ChunkFormat | None) -> int | None:
    """Returns the end of the tag or chunk that starts at `offset`, or None if the bytes there are neither."""
    chunk_id = view.read_at(offset, 4)
    if tag_size := get_tag_size(view, offset):
        return offset + tag_size
    # A file signature starts a second, concatenated file.
    if chunk_format is None or chunk_id in _CHUNK_FORMATS or not re.fullmatch(rb"[\w ]{4}", chunk_id):
        return None
    chunk = _get_chunk_at(offset, chunk_format)
    end = chunk.start + chunk.read_size(view)
    return end if offset < end <= view.size or chunk_id in _METADATA_CHUNK_IDS else None


def _find_data_end(view: FileView, declared_range: range, chunk_format: _ChunkFormat | None) -> int:
    """Returns the offset at which the audio data ends, given the `declared_range` of bytes from the header."""
    declared_end = declared_range.stop
    if declared_end <= view.size:
        if view.size - declared_end <= _MAX_IGNORED_BYTES:
            return declared_end
        padding = -declared_end % chunk_format.alignment if chunk_format else 0
        # Some writers omit the padding.
        if any(_get_metadata_end(view, offset, chunk_format) for offset in (declared_end, declared_end + padding)):
            return declared_end

    trailer_start = _find_trailer(view, declared_range.start, chunk_format)
    if trailer_start < declared_end or _is_followed_by_audio(_cut_view(view, trailer_start), declared_range):
        return trailer_start
    return declared_end


def _is_followed_by_audio(view: FileView, declared_range: range) -> bool:
    """Returns whether audio continues after `declared_range`, as in the file of a recorder that crashed."""
    excess = view.read_at(declared_range.stop, _PROBE_BYTES)
    if len(excess) <= _MAX_IGNORED_BYTES:
        return False
    if len(excess) < _PROBE_BYTES and not any(excess):  # zero padding to a whole sector or cluster
        return False
    # An image or an archive is incompressible, and PCM is not.
    declared_data = view.read_at(declared_range.start, min(len(declared_range), _PROBE_BYTES))
    return _is_compressible(excess) or not _is_compressible(declared_data)


def _is_compressible(content: bytes) -> bool:
    return len(zlib.compress(content, 1)) < 0.98 * len(content)


@cache_per_file
def _find_trailer(view: FileView, data_start: int, chunk_format: _ChunkFormat | None) -> int:
    """Returns the offset of the tags and chunks that end the file, or its size if it ends in audio."""
    search_start = max(view.size - _MAX_TRAILER_BYTES, data_start)
    signatures = (*TAG_SIGNATURES, *_METADATA_CHUNK_IDS)
    candidates = {offset for signature in signatures for offset in view.find_all(signature, search_start)}
    trailer_starts = {view.size}
    for offset in sorted(candidates, reverse=True):
        end = _get_metadata_end(view, offset, chunk_format)
        if end and (end in trailer_starts or end + 1 in trailer_starts):  # a chunk may be padded by one byte
            trailer_starts.add(max(get_tag_start(view, offset), data_start))
    return min(trailer_starts)


def _resize_data(view: FileView, chunk: _DataChunk, data_end: int, declared_ratio: float) -> AudioData:
    field = chunk.size_field
    size = data_end - chunk.start
    max_size = 256 ** len(field) - 1
    encoded_size = min(size, max_size).to_bytes(len(field), chunk.byte_order)
    corrected_view = view.select_parts(range(field.start), encoded_size, range(field.stop, data_end))
    return AudioData(corrected_view, declared_ratio, exceeds_size_field=size > max_size)
