"""Removes from a video bitstream every unit that neither codes the picture nor describes its colour or rotation.

That covers closed captions, timecodes and the user data in which cameras store dates, positions and serial numbers.
"""

import dataclasses
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_START_CODE = b"\0\0\1"
_LONG_START_CODE = b"\0\0\0\1"
_SEI_STOP_BYTE = b"\x80"
# The largest payload in bytes of each kept SEI message: recovery point, display orientation, mastering display colour
# volume, content light level and alternative transfer characteristics.
_MAX_SEI_PAYLOAD_BYTES = {6: 5, 47: 7, 137: 24, 144: 4, 147: 1}

_OBU_SEQUENCE_HEADER = 1
_OBU_METADATA = 5
_OBU_PICTURE_TYPES = frozenset({3, 4, 6})  # frame header, tile group and frame
_OBU_HDR_METADATA_TYPES = (b"\1", b"\2")  # content light level and mastering display colour volume
_OBU_HAS_EXTENSION = 4
_OBU_HAS_SIZE = 2
_MAX_LEB128_BYTES = 8


class BitstreamError(ValueError):
    """A bitstream is malformed, or has a feature that a filtered copy would break."""


class FilteredPacket(NamedTuple):
    """The kept units of a packet.

    Attributes:
        content: All kept units, in the bitstream's own framing.
        headers: Those of them that are parameter sets or sequence headers.
    """

    content: bytes
    headers: tuple[bytes, ...] = ()


@dataclasses.dataclass(frozen=True)
class _NalSyntax:
    """The NAL unit header of H.264 or HEVC.

    Attributes:
        header_size: The header's length in bytes.
        type_shift: The position of the lowest bit of the unit's type in the first byte.
        type_mask: The bits of the unit's type, after the shift.
        layer_mask: The bits of the layer's index in the header, as a big-endian integer.
        picture_types: The types of slices, and of the markers that end a sequence.
        parameter_set_types: The types of parameter sets.
        sei_type: The type of the SEI units that precede a picture.
    """

    header_size: int
    type_shift: int
    type_mask: int
    layer_mask: int
    picture_types: frozenset[int]
    parameter_set_types: frozenset[int]
    sei_type: int

    def filter_packet(self, content: bytes) -> FilteredPacket:
        """Filters `content`, which is in Annex B format."""
        units = []
        headers = []
        for padded_unit in content.split(_START_CODE)[1:]:
            unit = padded_unit.rstrip(b"\0")
            header = unit[: self.header_size]
            if len(header) < self.header_size or int.from_bytes(header) & self.layer_mask:
                raise BitstreamError(f"NAL unit header {header.hex()} is incomplete, or not of the base layer")
            unit_type = header[0] >> self.type_shift & self.type_mask
            if unit_type in self.parameter_set_types:
                headers.append(_LONG_START_CODE + unit)
            if unit_type in self.picture_types or unit_type in self.parameter_set_types:
                units.append(_LONG_START_CODE + unit)
            elif unit_type == self.sei_type and (payload := _filter_sei(unit[self.header_size :])):
                units.append(_LONG_START_CODE + header + payload)
        return FilteredPacket(b"".join(units), tuple(headers))


def _filter_sei(escaped_payload: bytes) -> bytes:
    """Returns the payload of an SEI unit with only the kept messages, or b"" if it has none."""
    payload = escaped_payload.replace(b"\0\0\3", b"\0\0")
    messages = []
    offset = 0
    while offset < len(payload) - len(_SEI_STOP_BYTE):
        message_start = offset
        message_type, offset = _read_sei_integer(payload, offset)
        size, offset = _read_sei_integer(payload, offset)
        offset += size
        if offset < len(payload) and size <= _MAX_SEI_PAYLOAD_BYTES.get(message_type, -1):
            messages.append(payload[message_start:offset])
    if not messages:
        return b""
    return re.sub(rb"\x00\x00(?=[\x00-\x03])", b"\0\0\3", b"".join(messages) + _SEI_STOP_BYTE)


def _read_sei_integer(payload: bytes, offset: int) -> tuple[int, int]:
    """Returns the sum of the bytes from `offset` to the first one under 255, and the offset after that byte."""
    value = 0
    while offset < len(payload):
        byte = payload[offset]
        value += byte
        offset += 1
        if byte < 255:
            break
    return value, offset


def _filter_av1_packet(content: bytes) -> FilteredPacket:
    units = []
    headers = []
    for obu_type, unit, payload in _split_obus(content):
        is_hdr_metadata = obu_type == _OBU_METADATA and payload.startswith(_OBU_HDR_METADATA_TYPES)
        if obu_type == _OBU_SEQUENCE_HEADER:
            headers.append(unit)
        if obu_type == _OBU_SEQUENCE_HEADER or obu_type in _OBU_PICTURE_TYPES or is_hdr_metadata:
            units.append(unit)
    return FilteredPacket(b"".join(units), tuple(headers))


def _split_obus(content: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Yields the type, all bytes and the payload of each open bitstream unit in the AV1 packet `content`."""
    start = 0
    while start < len(content):
        header = content[start]
        offset = start + (2 if header & _OBU_HAS_EXTENSION else 1)
        size = len(content) - offset
        if header & _OBU_HAS_SIZE:
            size, offset = _read_leb128(content, offset)
        end = offset + size
        if end > len(content):
            raise BitstreamError(f"an OBU ends at byte {end} of a packet of {len(content)} bytes")
        yield header >> 3 & 0xF, content[start:end], content[offset:end]
        start = end


def _read_leb128(content: bytes, offset: int) -> tuple[int, int]:
    """Returns the variable-length integer at `offset`, and the offset after it."""
    value = 0
    for index, byte in enumerate(content[offset : offset + _MAX_LEB128_BYTES]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, offset + index + 1
    raise BitstreamError(f"the OBU size at byte {offset} has no last byte")


_H264_SYNTAX = _NalSyntax(
    header_size=1,
    type_shift=0,
    type_mask=0x1F,
    layer_mask=0,
    picture_types=frozenset({1, 2, 3, 4, 5, 10, 11}),
    parameter_set_types=frozenset({7, 8}),
    sei_type=6,
)
_HEVC_SYNTAX = _NalSyntax(
    header_size=2,
    type_shift=1,
    type_mask=0x3F,
    layer_mask=0x01F8,
    picture_types=frozenset({*range(10), *range(16, 22), 36, 37}),
    parameter_set_types=frozenset({32, 33, 34}),
    sei_type=39,
)

# For each codec that can be copied, the function that filters one packet. H.264 and HEVC must be in Annex B format.
PACKET_FILTERS: dict[str, Callable[[bytes], FilteredPacket]] = {
    "h264": _H264_SYNTAX.filter_packet,
    "hevc": _HEVC_SYNTAX.filter_packet,
    "av1": _filter_av1_packet,
    "vp9": FilteredPacket,  # its syntax has no metadata
}
