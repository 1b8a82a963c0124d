"""Decodes any format that FFmpeg knows, on the container's timeline."""

import contextlib
import itertools
import math
from collections.abc import Generator, Iterator

import av
import numpy as np
from av.container import InputContainer

from vpjax.audio import containers, elementary_streams, ogg_pages, packet_scans
from vpjax.audio.containers import Section, StreamLayout
from vpjax.audio.damage import EDGE_TOLERANCE_SECONDS, DamageLog
from vpjax.audio.data_chunks import AudioData
from vpjax.audio.frame_headers import FRAME_SYNTAXES
from vpjax.audio.packets import DecodedFrame, decode_packets
from vpjax.audio.timeline import Continuity, Timeline
from vpjax.errors import AudioError

_PREROLL_SECONDS = 1.0  # a lossy decoder needs earlier packets to converge
_MAX_PRIMING_SAMPLES = 2200  # a Matroska duration includes the encoder delay, which the decoder drops
# Demuxers that read timestamps from the file. The others estimate them, so only their sample count is reliable.
_TIMESTAMPED_DEMUXERS = frozenset(
    {"asf", "avi", "flac", "flv", "matroska", "mov", "mpeg", "mpegts", "mxf", "nut", "ogg", "rm", "wtv", "wv"}
)


class FfmpegDecoder:
    """One audio track of a file, converted throughout to the format of its start.

    Attributes:
        sample_rate: The sample rate in Hz.
        channel_count: The number of channels.
        sample_count: The length that the file declares or suggests, or 0 if it is unknown.
        container_sample_count: The length of the longest track, such as a video, or 0 if there is no other track.
        track_description: The selected track for a report, or "" if there is only one.
    """

    def __init__(self, data: AudioData, track: int | None = None, demuxer: str | None = None) -> None:
        """Reads the header of `data`. `track` indexes its audio tracks, and `demuxer` names a headerless format."""
        self._data = data
        self._track = track
        self._container: InputContainer | None = containers.open_container(data.view, demuxer)
        with contextlib.ExitStack() as on_error:
            on_error.callback(self.close)
            container = self._container
            self._demuxer = containers.get_demuxer_name(container)
            stream = self._select_track(container)
            if self._demuxer == "wav" and stream.cctx.codec.canonical_name in ("mp2", "mp3"):
                self._demuxer = "mp3"  # the header adds nothing to the frames
            self._layout = self._read_layout(container, stream)
            self._channel_layout = stream.cctx.layout.name
            self._shared_duration = packet_scans.read_shared_duration(container)
            self.sample_rate = stream.cctx.rate
            self.channel_count = stream.cctx.channels
            self.sample_count = round(self._layout.duration * self.sample_rate)
            self.track_description = containers.describe_track(container, stream)
            is_multitrack = containers.has_other_tracks(container)
            container_duration = containers.get_container_duration(container) if is_multitrack else 0.0
            self.container_sample_count = round(container_duration * self.sample_rate)
            on_error.pop_all()

    def close(self) -> None:
        """Releases the demuxer."""
        if self._container:
            self._container.close()

    def read_blocks(self, span: range, damage_log: DamageLog) -> Generator[np.ndarray, None, int]:
        """Decodes the sample indices in `span`.

        Args:
            span: The samples to decode. It may extend past the end of the recording.
            damage_log: Receives the audio that is lost.

        Yields:
            Float32 blocks shaped [samples, channels].

        Returns:
            The sample index at which the audio ends, or any index past `span` if it goes on.
        """
        timeline = Timeline(span, self.sample_rate, self.channel_count, damage_log)
        converter = _FormatConverter(self.sample_rate, self.channel_count, self._channel_layout)
        start_time = span.start / self.sample_rate
        with contextlib.closing(self._decode_sections(start_time, timeline)) as decoded_frames:
            for decoded in decoded_frames:
                if decoded.time is not None and self._should_advance(decoded, timeline):
                    yield from timeline.advance_to(decoded.time, decoded.continuity)
                for block in converter.convert_frame(decoded.frame):
                    yield from timeline.append_block(block)
                if timeline.is_finished():
                    return timeline.position
        for block in converter.convert_frame(None):
            yield from timeline.append_block(block)

        self._log_truncation(timeline, damage_log)
        return timeline.position

    def _log_truncation(self, timeline: Timeline, damage_log: DamageLog) -> None:
        audio_end = timeline.position
        declared_end = timeline.shift_position(self.sample_count)
        priming_allowance = _MAX_PRIMING_SAMPLES if self._demuxer == "matroska" else 0
        if self._data.declared_ratio > 1:
            damage_log.add_truncation(audio_end, round(audio_end * self._data.declared_ratio))
        elif self._layout.is_cut_off:
            damage_log.add_open_truncation(audio_end, declared_end)
        elif self._layout.is_duration_declared:
            if declared_end - audio_end > priming_allowance:
                damage_log.add_truncation(audio_end, declared_end)
        else:
            is_short = packet_scans.do_all_tracks_end_early(
                self._data.view, self._shared_duration, audio_end / self.sample_rate
            )
            min_duration = self._shared_duration if is_short else self._layout.last_packet_time
            damage_log.add_truncation(audio_end, timeline.shift_position(round(min_duration * self.sample_rate)))

    def _should_advance(self, decoded: DecodedFrame, timeline: Timeline) -> bool:
        """Returns False for the end marker of a partial last packet, or of one that a truncation accounts for."""
        if decoded.frame is not None or decoded.time is None:
            return True
        lost_duration = decoded.time - timeline.position / self.sample_rate
        is_truncated = self._layout.is_duration_declared and (
            self._layout.duration - decoded.time > EDGE_TOLERANCE_SECONDS
        )
        return lost_duration > EDGE_TOLERANCE_SECONDS and not is_truncated

    def _select_track(self, container: InputContainer) -> av.AudioStream:
        if self._demuxer == "nistsphere" and b"law,embedded-shorten" in self._data.view.read_at(0, 1024):
            raise AudioError("it is μ-law compressed with shorten, which has no decoder; convert it with sph2pipe")
        return containers.select_track(container, self._track)

    def _read_layout(self, container: InputContainer, stream: av.AudioStream) -> StreamLayout:
        view = self._data.view
        layout = None
        if self._demuxer == "ogg":
            layout = ogg_pages.read_layout(view)
        elif self._demuxer in FRAME_SYNTAXES:
            layout = elementary_streams.read_layout(view, self._demuxer)
        return layout or containers.read_layout(view, container, stream)

    def _decode_sections(self, start_time: float, timeline: Timeline) -> Generator[DecodedFrame]:
        """Yields frames with their times in the recording, from shortly before `start_time` on."""
        sections = self._layout.sections
        seek_time = start_time - _PREROLL_SECONDS
        first_index = max(
            (index for index, section in enumerate(sections) if section.start_time < seek_time), default=0
        )
        for index, section in enumerate(sections[first_index:], first_index):
            if index == first_index and seek_time > section.start_time:
                with contextlib.closing(self._decode_section(section, seek_time)) as decoded_frames:
                    first = next(decoded_frames, None)
                    if first and first.time is not None and first.time <= start_time:
                        timeline.skip_to(first.time)
                        yield from itertools.chain([first], decoded_frames)
                        continue
                # The seek failed or went too far, so the section is decoded from its start.
                timeline.skip_to(section.start_time)
            yield from self._decode_section(section)

    def _decode_section(self, section: Section, seek_time: float | None = None) -> Generator[DecodedFrame]:
        """Yields the frames of `section`, from `seek_time` on if given. Yields nothing if that seek fails."""
        with self._open_section(section) as container:
            stream = containers.select_track(container, self._track)
            origin, min_timestamp = section.untimed_span or (containers.get_time_origin(container), -math.inf)
            time_offset = section.start_time - origin
            if seek_time is not None and not self._seek_stream(container, stream, seek_time - time_offset):
                return
            for index, decoded in enumerate(decode_packets(container, stream, section.empty_chunk_offsets)):
                is_section_start = index == 0 and seek_time is None
                continuity = Continuity.BROKEN if is_section_start and section.follows_hole else decoded.continuity
                if section.has_masked_holes:
                    continuity = max(continuity, Continuity.SUSPECT)
                uses_timestamp = self._demuxer in _TIMESTAMPED_DEMUXERS or continuity is Continuity.BROKEN or index == 0
                time = section.start_time if is_section_start else None
                if uses_timestamp and decoded.time is not None and decoded.time >= min_timestamp:
                    time = decoded.time + time_offset
                yield DecodedFrame(decoded.frame, time, continuity)

    def _open_section(self, section: Section) -> InputContainer:
        """Opens `section`. For the whole file, the first call reuses the container that read the header."""
        view = self._data.view
        if self._container and section.byte_ranges == (range(view.size),):
            container = self._container
            self._container = None
            return container
        return containers.open_container(view.select_parts(*section.byte_ranges), self._demuxer)

    def _seek_stream(self, container: InputContainer, stream: av.AudioStream, timestamp: float) -> bool:
        """Seeks to the last packet of `stream` before `timestamp`, in seconds, and returns whether that worked."""
        if stream.cctx.name == "shorten":  # its packets are arbitrary pieces of one bit stream
            return False
        try:
            if self._demuxer in ("mpeg", "mpegts") and packet_scans.has_timestamp_reset(self._data.view, stream.index):
                return False
            container.seek(int(timestamp / stream.time_base), stream=stream)
        except (av.FFmpegError, OverflowError):
            return False
        return True


class _FormatConverter:
    """Converts frames of any sample format, sample rate and channel layout to one float32 format."""

    def __init__(self, sample_rate: int, channel_count: int, channel_layout: str) -> None:
        self._sample_rate = sample_rate
        self._channel_count = channel_count
        self._channel_layout = channel_layout
        self._input_format: tuple[str, str, int] | None = None
        self._resampler: av.AudioResampler | None = None

    def convert_frame(self, frame: av.AudioFrame | None) -> Iterator[np.ndarray]:
        """Yields `frame` as blocks shaped [samples, channels]. None flushes the resampler."""
        input_format = None if frame is None else (frame.format.name, frame.layout.name, frame.rate)
        if input_format != self._input_format:
            yield from self._resample_frame(None)
            self._input_format = input_format
            self._resampler = None if frame is None else self._create_resampler(frame)
        if frame is not None:
            yield from self._resample_frame(frame)

    def _create_resampler(self, frame: av.AudioFrame) -> av.AudioResampler:
        needs_remix = frame.layout.nb_channels != self._channel_count
        return av.AudioResampler("flt", self._channel_layout if needs_remix else None, self._sample_rate)

    def _resample_frame(self, frame: av.AudioFrame | None) -> Iterator[np.ndarray]:
        if self._resampler:
            for converted in self._resampler.resample(frame):
                yield converted.to_ndarray().reshape(-1, self._channel_count)
