"""Compares the sample count in a FLAC header with the positions of its first and last frames (RFC 9639).

libsndfile stops at the declared count without an error, even if more frames follow.
"""

from vpjax.audio.file_view import FileView, cache_per_file

FLAC_SIGNATURE = b"fLaC"
_MAX_BLOCK_SIZE_FIELD = slice(10, 12)
_STREAM_INFO_END = 26
_MAX_METADATA_BLOCK_COUNT = 1000
_IS_LAST_METADATA_BLOCK = 0x80
_MAX_FRAME_HEADER_BYTES = 16
_FIXED_BLOCK_SYNC = b"\xff\xf8"
_VARIABLE_BLOCK_SYNC = b"\xff\xf9"
# By block size code. Codes 6 and 7 store the size after the frame number.
_BLOCK_SIZES = (0, 192, 576, 1152, 2304, 4608, 0, 0, *(256 << shift for shift in range(8)))
_BLOCK_SIZE_FIELD_BYTES = {6: 1, 7: 2}
_SAMPLE_RATE_FIELD_BYTES = {12: 1, 13: 2, 14: 2}


@cache_per_file
def count_flac_samples(view: FileView) -> int | None:
    """Returns the samples from the first frame of the FLAC file `view` to its last, or None if either is invalid."""
    block_size = int.from_bytes(view.read_at(0, _STREAM_INFO_END)[_MAX_BLOCK_SIZE_FIELD], "big")
    first_header = view.read_at(_find_first_frame(view), _MAX_FRAME_HEADER_BYTES)
    first_span = _parse_frame_header(first_header, block_size)
    if first_span is None:
        return None
    for offset in view.find_all_reversed(first_header[:2]):
        header = view.read_at(offset, _MAX_FRAME_HEADER_BYTES)
        span = _parse_frame_header(header, block_size)
        # The sample rate and sample size are constant, which rules out most chance matches of the 8-bit checksum.
        if span and not (header[2] ^ first_header[2]) & 0x0F and not (header[3] ^ first_header[3]) & 0x0F:
            return span.stop - first_span.start
    return None


def _find_first_frame(view: FileView) -> int:
    offset = len(FLAC_SIGNATURE)
    for _ in range(_MAX_METADATA_BLOCK_COUNT):
        header = view.read_at(offset, 4)
        offset += 4 + int.from_bytes(header[1:], "big")
        if not header or header[0] & _IS_LAST_METADATA_BLOCK:
            break
    return offset


def _parse_frame_header(header: bytes, fixed_block_size: int) -> range | None:
    """Returns the sample indices of the frame that starts with `header`, or None if that is no valid header."""
    if len(header) < 6 or not header.startswith((_FIXED_BLOCK_SYNC, _VARIABLE_BLOCK_SYNC)):
        return None
    # The number is coded like UTF-8: the leading ones of its first byte give its length.
    leading_one_count = 8 - (header[4] ^ 0xFF).bit_length()
    number_end = 4 + max(leading_one_count, 1)
    number = header[4] & 0x7F >> leading_one_count
    for byte in header[5:number_end]:
        number = number << 6 | byte & 0x3F

    size_code, rate_code = divmod(header[2], 16)
    size_end = number_end + _BLOCK_SIZE_FIELD_BYTES.get(size_code, 0)
    checksum_offset = size_end + _SAMPLE_RATE_FIELD_BYTES.get(rate_code, 0)
    if checksum_offset >= len(header) or _compute_checksum(header[:checksum_offset]) != header[checksum_offset]:
        return None
    sample_count = _BLOCK_SIZES[size_code] or int.from_bytes(header[number_end:size_end], "big") + 1
    start = number * fixed_block_size if header.startswith(_FIXED_BLOCK_SYNC) else number
    return range(start, start + sample_count)


def _compute_checksum(content: bytes) -> int:
    """Returns the CRC-8 of `content` with the polynomial x^8 + x^2 + x + 1."""
    checksum = 0
    for byte in content:
        checksum ^= byte
        for _ in range(8):
            checksum = checksum << 1 ^ (0x107 if checksum & 0x80 else 0)
    return checksum
