"""Checks the pages of an Ogg file (RFC 3533), and splits it at chained streams and at holes.

libsndfile stops at the end of the first chained stream, and both libsndfile and FFmpeg skip bad pages silently.
"""

import contextlib
import dataclasses
import itertools
import struct
import zlib
from collections.abc import Iterator

import av
from av.container import InputContainer

from vpjax.audio import containers
from vpjax.audio.containers import Section, StreamLayout
from vpjax.audio.damage import EDGE_TOLERANCE_SECONDS
from vpjax.audio.file_view import FileView, cache_per_file

OGG_SIGNATURE = b"OggS"
_PAGE_HEADER = struct.Struct("<4sxBqIIIB")
_CHECKSUM_FIELD = slice(22, 26)
_MAX_SEGMENT_BYTES = 255
_MAX_PAGE_GRANULES = 255 * 8192  # 255 packets of the longest Vorbis block
_CONTINUES_PACKET = 1
_BEGINS_STREAM = 2
_ENDS_STREAM = 4
_BIT_REVERSAL_TABLE = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_OPUS_GRANULE_RATE = 48000
# Samples in a frame for each configuration number: SILK, hybrid, then CELT (RFC 6716, section 3.1).
_OPUS_FRAME_SAMPLES = (480, 960, 1920, 2880) * 3 + (480, 960) * 2 + (120, 240, 480, 960) * 4


@dataclasses.dataclass(frozen=True)
class _Page:
    byte_range: range
    flags: int
    granule_position: int
    serial_number: int
    sequence_number: int
    segment_sizes: bytes
    body: bytes


@dataclasses.dataclass
class _Link:
    """One of the streams that follow each other in a chained file.

    Attributes:
        header_range: The bytes of the pages before the first audio page.
        runs: The byte ranges of consecutive intact audio pages.
        sequence_numbers: The last page number of each multiplexed stream, by serial number.
        starts_with_hole: Whether the first audio pages are lost.
        has_end: Whether the last page marks the end of a stream.
        is_opus: Whether the first stream is Opus.
        pre_skip: The samples that an Opus decoder drops at the start.
        granule_position: The last granule position, which counts samples.
        gap_sample_count: The samples by which the Opus granule positions advance without any packet.
    """

    header_range: range
    runs: list[range] = dataclasses.field(default_factory=list)
    sequence_numbers: dict[int, int] = dataclasses.field(default_factory=dict)
    starts_with_hole: bool = False
    has_end: bool = False
    is_opus: bool = False
    pre_skip: int = 0
    granule_position: int = 0
    gap_sample_count: int = 0

    def add_page(self, page: _Page) -> None:
        expected_number = self.sequence_numbers.get(page.serial_number, page.sequence_number - 1) + 1
        # A capture of a live stream joins the headers to a later page, with no bytes missing in between.
        is_joined = not self.runs and page.byte_range.start == self.header_range.stop
        is_consecutive = page.sequence_number <= expected_number or is_joined
        if not self.runs and page.granule_position <= 0 and is_consecutive:
            self.header_range = range(self.header_range.start, page.byte_range.stop)
        elif self.runs and is_consecutive:
            self.runs[-1] = range(self.runs[-1].start, page.byte_range.stop)
            if self.is_opus:
                advance = page.granule_position - self.granule_position if page.granule_position > 0 else 0
                self.gap_sample_count += advance - _count_opus_samples(page)
        else:
            self.starts_with_hole |= not self.runs and not is_consecutive
            self.runs.append(page.byte_range)
        self.sequence_numbers[page.serial_number] = page.sequence_number
        self.granule_position = max(self.granule_position, page.granule_position)
        self.has_end = bool(page.flags & _ENDS_STREAM)

    def is_multiplexed(self) -> bool:
        return len(self.sequence_numbers) > 1

    def get_end_offset(self) -> int:
        return self.runs[-1].stop if self.runs else self.header_range.stop


def is_plain_ogg(view: FileView) -> bool:
    """Returns whether the Ogg file `view` is one intact stream without gaps, which libsndfile decodes correctly."""
    links = _scan_links(view)
    if len(links) != 1:
        return False
    link = links[0]
    return (
        len(link.runs) == 1
        and not link.is_multiplexed()
        and not link.starts_with_hole
        and not _is_cut_off(link, view.size)
        and link.gap_sample_count < EDGE_TOLERANCE_SECONDS * _OPUS_GRANULE_RATE
    )


@cache_per_file
def read_layout(view: FileView) -> StreamLayout | None:
    """Returns a section for each run of intact pages in the Ogg file `view`, or None if it has no such run."""
    all_links = _scan_links(view)
    links = [link for link in all_links if link.runs]
    if not links:
        return None
    sections = []
    end_time = 0.0
    for link in links:
        link_sections, end_time = _split_link(view, link, end_time)
        sections += link_sections
    next_offsets = [link.header_range.start for link in all_links[1:]] + [view.size]
    if any(map(_is_cut_off, all_links, next_offsets)):
        return StreamLayout(tuple(sections), end_time, is_cut_off=True)
    return StreamLayout(tuple(sections), end_time, is_duration_declared=not links[-1].is_multiplexed())


def _split_link(view: FileView, link: _Link, start_time: float) -> tuple[list[Section], float]:
    """Returns the sections of `link`, which starts at `start_time`, and its end time. Times are in seconds."""
    sections: list[Section] = []
    origin = 0.0 if link.starts_with_hole else None
    for run in link.runs:
        byte_ranges = (link.header_range, run)
        with containers.open_container(view.select_parts(*byte_ranges), "ogg") as container:
            stream = containers.select_track(container, None)
            seconds_per_granule = float(stream.time_base)
            container_duration = containers.get_container_duration(container)
            first_page = _read_page(view, run.start)
            if first_page and first_page.granule_position > 0 and not link.is_multiplexed():
                page_end = (first_page.granule_position - link.pre_skip) * seconds_per_granule
                first_timestamp = max(page_end - _measure_first_page(container, stream, first_page), 0)
                untimed_span = (first_timestamp, page_end)
            else:
                first_timestamp = containers.get_time_origin(container)
                untimed_span = None
        origin = first_timestamp if origin is None else origin
        follows_hole = bool(sections) or link.starts_with_hole
        sections.append(Section(byte_ranges, start_time + first_timestamp - origin, follows_hole, untimed_span))

    if link.is_multiplexed():  # each stream has its own granule rate
        return sections, start_time + container_duration
    end_granule = max(link.granule_position, _read_partial_granule(view, link))
    return sections, start_time + (end_granule - link.pre_skip) * seconds_per_granule - (origin or 0)


def _measure_first_page(container: InputContainer, stream: av.AudioStream, page: _Page) -> float:
    """Returns the seconds that the complete packets on `page`, the first audio page of `container`, decode to."""
    packet_count = sum(size < _MAX_SEGMENT_BYTES for size in page.segment_sizes)
    if page.flags & _CONTINUES_PACKET:
        packet_count -= 1
    duration = 0.0
    for packet in itertools.islice(container.demux(stream), max(packet_count, 0)):
        with contextlib.suppress(av.FFmpegError):
            duration += sum(frame.samples / frame.rate for frame in stream.decode(packet))
    return duration


def _is_cut_off(link: _Link, next_offset: int) -> bool:
    """Returns whether undecodable bytes lie between an unfinished `link` and `next_offset`.

    A missing end mark alone is no damage: many live recorders never write one.
    """
    return not link.has_end and link.get_end_offset() < next_offset


def _read_partial_granule(view: FileView, link: _Link) -> int:
    """Returns the granule position of the incomplete page that ends `link`, or 0 if there is none."""
    header = view.read_at(link.get_end_offset(), _PAGE_HEADER.size)
    if len(header) < _PAGE_HEADER.size:
        return 0
    signature, _, granule_position, serial_number, *_ = _PAGE_HEADER.unpack(header)
    is_plausible = granule_position - link.granule_position < _MAX_PAGE_GRANULES
    return (
        granule_position
        if signature == OGG_SIGNATURE and serial_number in link.sequence_numbers and is_plausible
        else 0
    )


@cache_per_file
def _scan_links(view: FileView) -> list[_Link]:
    links: list[_Link] = []
    previous_begins_stream = False
    for page in _iterate_pages(view):
        begins_stream = bool(page.flags & _BEGINS_STREAM)
        if begins_stream and not previous_begins_stream:  # multiplexed streams begin on adjacent pages
            is_opus = page.body.startswith(b"OpusHead")
            pre_skip = int.from_bytes(page.body[10:12], "little") if is_opus else 0
            links.append(_Link(page.byte_range, is_opus=is_opus, pre_skip=pre_skip))
        previous_begins_stream = begins_stream
        if links and (begins_stream or page.serial_number in links[-1].sequence_numbers):
            links[-1].add_page(page)
        elif links:  # the page belongs to a stream whose first page is lost, so it cannot be decoded
            links[-1].has_end = False
    return links


def _iterate_pages(view: FileView) -> Iterator[_Page]:
    """Yields the pages whose checksum is correct."""
    offset = 0
    while offset < view.size:
        page = _read_page(view, offset)
        if page is None:
            candidates = (_read_page(view, start) for start in view.find_all(OGG_SIGNATURE, offset + 1))
            page = next(filter(None, candidates), None)
        if page is None:
            return
        yield page
        offset = page.byte_range.stop


def _read_page(view: FileView, offset: int) -> _Page | None:
    prefix = view.read_at(offset, _PAGE_HEADER.size + _MAX_SEGMENT_BYTES)
    if len(prefix) < _PAGE_HEADER.size or not prefix.startswith(OGG_SIGNATURE):
        return None
    _, flags, granule_position, serial_number, sequence_number, checksum, segment_count = _PAGE_HEADER.unpack_from(
        prefix
    )
    header = bytearray(prefix[: _PAGE_HEADER.size + segment_count])
    segment_sizes = prefix[_PAGE_HEADER.size : len(header)]
    body = view.read_at(offset + len(header), sum(segment_sizes))
    header[_CHECKSUM_FIELD] = bytes(4)
    if _compute_checksum(bytes(header) + body) != checksum:
        return None
    byte_range = range(offset, offset + len(header) + len(body))
    return _Page(byte_range, flags, granule_position, serial_number, sequence_number, segment_sizes, body)


def _compute_checksum(content: bytes) -> int:
    """Ogg's CRC is zlib's with the bit order reversed and without the inversions."""
    reversed_checksum = zlib.crc32(content.translate(_BIT_REVERSAL_TABLE), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return int.from_bytes(reversed_checksum.to_bytes(4, "little").translate(_BIT_REVERSAL_TABLE), "big")


def _count_opus_samples(page: _Page) -> int:
    """Returns the samples at 48 kHz in the Opus packets that start on `page`."""
    sample_count = 0
    offset = 0
    starts_packet = not page.flags & _CONTINUES_PACKET
    for segment_size in page.segment_sizes:
        if starts_packet and segment_size:
            table_of_contents = page.body[offset]
            frame_count = (1, 2, 2, 0)[table_of_contents & 3]
            if not frame_count and segment_size > 1:
                frame_count = page.body[offset + 1] & 0x3F
            sample_count += frame_count * _OPUS_FRAME_SAMPLES[table_of_contents >> 3]
        starts_packet = segment_size < _MAX_SEGMENT_BYTES
        offset += segment_size
    return sample_count
