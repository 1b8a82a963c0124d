"""Finds the next intact unit after damage in a fragmented MP4 or a WavPack file, where FFmpeg stops reading."""

import dataclasses
import struct

from vpjax.audio.file_view import FileView, cache_per_file
from vpjax.audio.tags import get_tag_size

_MAX_HOLE_COUNT = 100  # each adds parts to a view, whose reads take time in proportion to them
_BOX_HEADER_BYTES = 8
_FRAGMENT_PREFIX_BYTES = 128  # enough for the boxes up to the first track's decode time
_WAVPACK_SIGNATURE = b"wvpk"
_WAVPACK_HEADER = struct.Struct("<4sIH14xI4x")
_WAVPACK_VERSIONS = range(0x402, 0x411)
_WAVPACK_STARTS_FRAME = 0x800


@dataclasses.dataclass(frozen=True)
class FragmentScan:
    """The damage to the top-level boxes of a fragmented MP4, which declares no total length.

    Attributes:
        holes: The byte ranges from each invalid box to the next intact fragment.
        is_cut_off: Whether no intact fragment follows the last invalid or incomplete box.
    """

    holes: tuple[range, ...] = ()
    is_cut_off: bool = False

    def mask_holes(self, view: FileView) -> tuple[range | bytes, ...]:
        """Returns the parts of `view` with each hole as a `free` box, so that absolute offsets stay valid."""
        parts: list[range | bytes] = []
        offset = 0
        for hole in self.holes:
            header = struct.pack(">I4sQ", 1, b"free", len(hole))
            parts += [range(offset, hole.start), header]
            offset = hole.start + len(header)
        return (*parts, range(offset, view.size))


@cache_per_file
def scan_fragments(view: FileView) -> FragmentScan:
    """Returns the damage to the boxes of the MP4 file `view`. A file without fragments has none."""
    holes: list[range] = []
    fragment_count = 0
    previous_offset = 0
    previous_type = b""
    offset = 0
    while len(header := view.read_at(offset, 16)) >= _BOX_HEADER_BYTES:
        box_type = header[4:8]
        size = int.from_bytes(header[:4], "big")
        if size == 1:  # the size has 64 bits
            size = int.from_bytes(header[8:], "big")
        elif size == 0:  # the box is the last
            size = view.size - offset
        if size >= _BOX_HEADER_BYTES and offset + size <= view.size and box_type.strip().isalnum():
            fragment_count += box_type == b"moof"
            previous_offset = offset
            previous_type = box_type
            offset += size
            continue

        is_trailer = previous_type == b"mfra" or get_tag_size(view, offset) > 0  # `mfra` is the closing index
        if not fragment_count or is_trailer:
            break
        next_offset = _find_fragment(view, offset + 16)
        if next_offset is None or len(holes) == _MAX_HOLE_COUNT:
            return FragmentScan(tuple(holes), is_cut_off=True)
        # The damage may start in the preceding `moof`. The first one stays, because it sets the start time.
        is_header_suspect = previous_type == b"moof" and fragment_count > 1
        holes.append(range(previous_offset if is_header_suspect else offset, next_offset))
        previous_type = b""
        offset = next_offset
    return FragmentScan(tuple(holes))


def _find_fragment(view: FileView, start: int) -> int | None:
    """Returns the offset of the first `moof` box from `start` on that stores its decode time."""
    for type_offset in view.find_all(b"moof", start + 4):
        prefix = view.read_at(type_offset - 4, _FRAGMENT_PREFIX_BYTES)
        if prefix[12:16] == b"mfhd" and b"tfdt" in prefix:
            return type_offset - 4
    return None


@cache_per_file
def find_wavpack_runs(view: FileView) -> tuple[range, ...]:
    """Returns the byte ranges of the WavPack file `view` without the unreadable data between its frames.

    Each block stores its sample index, so the frames after a hole keep their time.
    """
    runs: list[range] = []
    run_start = 0
    frame_start = 0
    offset = 0
    while offset != view.size and len(runs) < _MAX_HOLE_COUNT:
        if block := _read_wavpack_block(view, offset):
            frame_start = offset if block.starts_frame else frame_start
            offset += block.size
            continue
        next_offset = _find_wavpack_frame(view, frame_start + 1)
        if next_offset is None or get_tag_size(view, offset):
            break
        # The frame before the invalid header may be incomplete. The first one stays, because it sets the start time.
        runs.append(range(run_start, frame_start or min(offset, next_offset)))
        run_start = frame_start = offset = next_offset
    return (*runs, range(run_start, view.size))


@dataclasses.dataclass(frozen=True)
class _WavpackBlock:
    """A block holds one or two channels of a frame. `size` is in bytes, with the header."""

    size: int
    starts_frame: bool


def _find_wavpack_frame(view: FileView, start: int) -> int | None:
    for offset in view.find_all(_WAVPACK_SIGNATURE, start):
        block = _read_wavpack_block(view, offset)
        if block and block.starts_frame:
            return offset
    return None


def _read_wavpack_block(view: FileView, offset: int) -> _WavpackBlock | None:
    header = view.read_at(offset, _WAVPACK_HEADER.size)
    if len(header) < _WAVPACK_HEADER.size:
        return None
    signature, size, version, flags = _WAVPACK_HEADER.unpack(header)
    if signature != _WAVPACK_SIGNATURE or version not in _WAVPACK_VERSIONS:
        return None
    return _WavpackBlock(size + 8, bool(flags & _WAVPACK_STARTS_FRAME))
