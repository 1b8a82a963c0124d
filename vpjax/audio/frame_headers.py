"""Parses the frame headers of MPEG audio (MP2, MP3), ADTS (AAC) and AC-3 streams."""

import dataclasses
import functools
from collections.abc import Callable

HEADER_BYTES = 6

# Bit rates in kbit/s for the indices 1 to 14, by (is MPEG-1, layer).
_MPEG_BIT_RATES = {
    (True, 1): (32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448),
    (True, 2): (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    (True, 3): (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (False, 1): (32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256),
    (False, 2): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
    (False, 3): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}
# By the version field: MPEG-1, MPEG-2 and MPEG-2.5.
_MPEG_SAMPLE_RATES = {3: (44100, 48000, 32000), 2: (22050, 24000, 16000), 0: (11025, 12000, 8000)}
_ADTS_SAMPLE_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000, 7350)
_AC3_SAMPLE_RATES = (48000, 44100, 32000)
_AC3_BIT_RATES = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 448, 512, 576, 640)
_AC3_SIGNATURE = b"\x0b\x77"
_MPEG_DECODER_DELAY_SAMPLES = 529
_XING_FIELD_SIZES = (4, 4, 100, 4)  # frame count, byte count, seek table, quality


@dataclasses.dataclass(frozen=True)
class FrameHeader:
    """The size of a frame in bytes, and the samples that it decodes to."""

    size: int
    sample_count: int
    sample_rate: int


@dataclasses.dataclass(frozen=True)
class FrameSyntax:
    """The bytes that start every frame of a format, and the parser for its first `HEADER_BYTES` bytes."""

    signature: bytes
    parse_header: Callable[[bytes], FrameHeader | None]


@dataclasses.dataclass(frozen=True)
class InfoFrame:
    """The Xing, Info or VBRI frame with which an MP3 encoder starts a file.

    Attributes:
        frame_count: The number of audio frames that follow, or 0 if it is not stated.
        delay_sample_count: The samples that FFmpeg drops at the start.
        padding_sample_count: The samples that FFmpeg drops at the end.
    """

    frame_count: int = 0
    delay_sample_count: int = 0
    padding_sample_count: int = 0


def parse_info_frame(frame: bytes) -> InfoFrame | None:
    """Returns the contents of the MP3 frame `frame` if it is an info frame, and None if it holds audio."""
    if frame[36:40] == b"VBRI":
        return InfoFrame(int.from_bytes(frame[50:54], "big"))
    # The name follows the side information, whose size depends on the version and the channel count.
    offset = next((offset for offset in (13, 21, 36) if frame[offset : offset + 4] in (b"Xing", b"Info")), None)
    if offset is None:
        return None
    flags = int.from_bytes(frame[offset + 4 : offset + 8], "big")
    frame_count = int.from_bytes(frame[offset + 8 : offset + 12], "big") if flags & 1 else 0
    encoder_offset = offset + 8 + sum(size for bit, size in enumerate(_XING_FIELD_SIZES) if flags >> bit & 1)
    if not frame.startswith((b"LAME", b"Lavf", b"Lavc"), encoder_offset):
        return InfoFrame(frame_count)
    delay, padding = divmod(int.from_bytes(frame[encoder_offset + 21 : encoder_offset + 24], "big"), 1 << 12)
    return InfoFrame(frame_count, delay + _MPEG_DECODER_DELAY_SAMPLES, max(padding - _MPEG_DECODER_DELAY_SAMPLES, 0))


def _parse_mpeg_header(header: bytes) -> FrameHeader | None:
    return _parse_mpeg_fields(header[1], header[2]) if header[0] == 0xFF else None


@functools.lru_cache(1024)
def _parse_mpeg_fields(format_byte: int, rate_byte: int) -> FrameHeader | None:
    version = format_byte >> 3 & 3
    layer = 4 - (format_byte >> 1 & 3)
    bit_rate_index = rate_byte >> 4
    sample_rate_index = rate_byte >> 2 & 3
    if format_byte < 0xE0 or version == 1 or layer == 4 or bit_rate_index in (0, 15) or sample_rate_index == 3:
        return None
    is_mpeg1 = version == 3
    sample_rate = _MPEG_SAMPLE_RATES[version][sample_rate_index]
    bit_rate = 1000 * _MPEG_BIT_RATES[is_mpeg1, layer][bit_rate_index - 1]
    sample_count = {1: 384, 2: 1152, 3: 1152 if is_mpeg1 else 576}[layer]
    slot_size = 4 if layer == 1 else 1
    slot_count = sample_count * bit_rate // (8 * slot_size * sample_rate) + (rate_byte >> 1 & 1)
    return FrameHeader(slot_count * slot_size, sample_count, sample_rate)


def _parse_adts_header(header: bytes) -> FrameHeader | None:
    sample_rate_index = header[2] >> 2 & 15
    size = int.from_bytes(header[3:6], "big") >> 5 & 0x1FFF
    if header[0] != 0xFF or header[1] & 0xF6 != 0xF0 or sample_rate_index >= len(_ADTS_SAMPLE_RATES) or size < 7:
        return None
    return FrameHeader(size, 1024, _ADTS_SAMPLE_RATES[sample_rate_index])


def _parse_ac3_header(header: bytes) -> FrameHeader | None:
    sample_rate_index = header[4] >> 6
    if not header.startswith(_AC3_SIGNATURE) or sample_rate_index == 3:
        return None
    sample_rate = _AC3_SAMPLE_RATES[sample_rate_index]
    is_enhanced = header[5] >> 3 > 10
    if is_enhanced:
        word_count = (int.from_bytes(header[2:4], "big") & 0x7FF) + 1
        block_count = (1, 2, 3, 6)[header[4] >> 4 & 3]
        is_extra_substream = header[2] >> 6 == 1 or header[2] >> 3 & 7  # it adds channels or programs, not time
        return FrameHeader(2 * word_count, 0 if is_extra_substream else 256 * block_count, sample_rate)
    bit_rate_index, is_padded = divmod(header[4] & 0x3F, 2)
    if bit_rate_index >= len(_AC3_BIT_RATES):
        return None
    word_count = 96000 * _AC3_BIT_RATES[bit_rate_index] // sample_rate + (is_padded if sample_rate == 44100 else 0)
    return FrameHeader(2 * word_count, 1536, sample_rate)


# By the name of FFmpeg's demuxer.
FRAME_SYNTAXES = {
    "mp3": FrameSyntax(b"\xff", _parse_mpeg_header),
    "aac": FrameSyntax(b"\xff", _parse_adts_header),
    "ac3": FrameSyntax(_AC3_SIGNATURE, _parse_ac3_header),
    "eac3": FrameSyntax(_AC3_SIGNATURE, _parse_ac3_header),
}
