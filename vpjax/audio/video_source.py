"""Opens the video track of a file, and reads its packets."""

import contextlib
import dataclasses
from collections.abc import Iterator
from fractions import Fraction

import av
from av.container import InputContainer
from av.stream import Disposition

from vpjax.audio import containers
from vpjax.audio.file_view import FileView
from vpjax.audio.packets import demux_packets
from vpjax.errors import AudioError

# The time base of the output's video. Its ticks divide the frame durations of all broadcast rates but 24000/1001 Hz.
TIME_BASE = Fraction(1, 90000)
_DEFAULT_FRAME_RATE = 25
_STILL_IMAGE_DISPOSITIONS = Disposition.attached_pic | Disposition.timed_thumbnails | Disposition.still_image


def find_video_stream(container: InputContainer) -> av.VideoStream | None:
    """Returns the default decodable video track of `container`, else any other, or None. Cover art is not a track."""
    streams = [stream for stream in container.streams.video if not stream.disposition & _STILL_IMAGE_DISPOSITIONS]
    return min(
        streams, key=lambda stream: (not stream.cctx, not stream.disposition & Disposition.default), default=None
    )


@dataclasses.dataclass(frozen=True)
class VideoTrack:
    """A video track that is open for one pass.

    Attributes:
        container: The demuxer.
        stream: The track.
    """

    container: InputContainer
    stream: av.VideoStream

    @property
    def frame_rate(self) -> Fraction:
        """The nominal number of frames per second."""
        rate = self.stream.guessed_rate
        return Fraction(rate.numerator, rate.denominator) if rate else Fraction(_DEFAULT_FRAME_RATE)

    def convert_timestamp(self, timestamp: int) -> int:
        """Converts `timestamp` from the track's time base to ticks of `TIME_BASE` on the timeline of the audio."""
        time = timestamp * float(self.stream.time_base) - containers.get_time_origin(self.container)
        return round(time / TIME_BASE)

    def convert_duration(self, duration: int | None) -> int:
        """Converts `duration` from the track's time base to ticks of `TIME_BASE`. None and 0 give one frame's."""
        seconds = duration * float(self.stream.time_base) if duration and duration > 0 else 1 / self.frame_rate
        return max(round(seconds / TIME_BASE), 1)

    def read_packets(self) -> Iterator[av.Packet]:
        """Yields the track's non-empty packets in decoding order."""
        for packet in demux_packets(self.container):
            if packet is not None and packet.stream_index == self.stream.index:
                yield packet


def mask_damaged_fragments(view: FileView) -> FileView:
    """Returns `view` as the audio decoder reads it. FFmpeg alone would stop at the first hole in a fragmented MP4."""
    with containers.open_container(view) as container:
        if containers.get_demuxer_name(container) != "mov" or not container.streams.audio:
            return view
        layout = containers.read_layout(view, container, container.streams.audio[0])
    return view.select_parts(*layout.sections[0].byte_ranges)


@contextlib.contextmanager
def open_video_track(view: FileView) -> Iterator[VideoTrack]:
    """Opens the video track of `view` without moving the position of `view`, or raises `AudioError`."""
    with containers.open_container(view.select_parts(range(view.size))) as container:
        stream = find_video_stream(container)
        if stream is None:
            raise AudioError("it has no video track")
        if not stream.cctx:
            raise AudioError("its video track has no decoder")
        yield VideoTrack(container, stream)
