"""Recognizes the ID3, APE and Lyrics3 tags that taggers attach to audio files of any format."""

import re

from vpjax.audio.file_view import FileView

TAG_SIGNATURES = (b"ID3", b"TAG", b"APETAGEX", b"LYRICSBEGIN")
_ID3V1_BYTES = 128
_ID3V2_HEADER_BYTES = 10
_ID3V2_HAS_FOOTER = 0x10
_APE_HEADER_BYTES = 32
_APE_IS_HEADER = 0x20
_MAX_LYRICS_BYTES = 1_000_015  # its size field has six digits


def get_tag_size(view: FileView, offset: int) -> int:
    """Returns the size in bytes of the tag that starts at `offset` in `view`, or 0 if there is none."""
    header = view.read_at(offset, _APE_HEADER_BYTES)
    if header.startswith(b"TAG"):
        return _ID3V1_BYTES
    if header.startswith(b"APETAGEX") and len(header) == _APE_HEADER_BYTES:
        following_size = int.from_bytes(header[12:16], "little") if header[23] & _APE_IS_HEADER else 0
        return _APE_HEADER_BYTES + following_size
    if header.startswith((b"ID3\2\0", b"ID3\3\0", b"ID3\4\0")) and len(header) >= _ID3V2_HEADER_BYTES:
        body_size = 0
        for byte in header[6:10]:  # seven bits a byte
            body_size = body_size << 7 | byte & 0x7F
        footer_size = _ID3V2_HEADER_BYTES if header[5] & _ID3V2_HAS_FOOTER else 0
        return _ID3V2_HEADER_BYTES + body_size + footer_size
    if header.startswith(b"LYRICSBEGIN"):
        end_mark = re.search(rb"LYRICS(200|END)", view.read_at(offset, _MAX_LYRICS_BYTES))
        return end_mark.end() if end_mark else 0
    return 0


def get_tag_start(view: FileView, offset: int) -> int:
    """Returns the start of the tag whose signature is at `offset`. An APE tag may have one only in its footer."""
    footer = view.read_at(offset, _APE_HEADER_BYTES)
    if footer.startswith(b"APETAGEX") and len(footer) == _APE_HEADER_BYTES and not footer[23] & _APE_IS_HEADER:
        return min(offset + _APE_HEADER_BYTES - int.from_bytes(footer[12:16], "little"), offset)
    return offset
