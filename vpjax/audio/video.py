"""Writes an MP4 that holds the picture of a video, a new soundtrack, and nothing else."""

import contextlib
import heapq
import itertools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer

from vpjax.audio import containers, video_copy, video_encode
from vpjax.audio.file_view import FileView
from vpjax.audio.stream import AudioStream
from vpjax.audio.video_source import find_video_stream, mask_damaged_fragments, open_video_track
from vpjax.errors import AudioError
from vpjax.utils import path_checks

VIDEO_SUFFIX = ".mp4"
# By channel count. None has an LFE channel, whose low-pass filter would remove that channel's speech.
_CHANNEL_LAYOUTS = ("mono", "stereo", "3.0", "4.0", "5.0", "hexagonal", "7.0", "octagonal")
_FALLBACK_SAMPLE_RATE = 48000
# FFmpeg's other coders, "nmr" and "twoloop", can loop forever on sound that follows digital silence.
_AAC_OPTIONS = {"aac_coder": "fast"}
_BITS_PER_SAMPLE = 3
_MAX_CHANNEL_BIT_RATE = 96000


def has_video(path: Path) -> bool:
    """Returns whether the file `path` has a video track, which cover art is not.

    Raises:
        AudioError: The file is missing or unreadable.
    """
    with _open_view(path) as view:
        try:
            with containers.open_container(view) as container:
                return find_video_stream(container) is not None
        except av.FFmpegError:  # such as headerless audio
            return False


def replace_soundtrack(source_path: Path, stream: AudioStream, output_path: Path, track: int | None = None) -> float:
    """Writes an MP4 with the picture of a video and new audio, as AAC.

    Only the picture's pixels, times, geometry and colour pass from the source. It is copied if its bitstream can be
    filtered, and re-encoded as H.264 otherwise. The tracks may differ in length, and neither is cut.

    Args:
        source_path: The video.
        stream: The new audio, on the timeline on which `AudioSource` decodes `source_path`.
        output_path: The file to create. Its name does not select the format. After an error it may be incomplete.
        track: The 0-based index of the audio track that `stream` replaces, or None for the default one. The picture
            follows that track where the source's clock is reset.

    Returns:
        The duration of `stream` in seconds.

    Raises:
        AudioError: The source is unreadable or has no decodable video, or an MP4 cannot hold the result.
        OSError: The file system refused the data, for example because the disk is full.
    """
    if stream.channel_count > len(_CHANNEL_LAYOUTS):
        raise AudioError(
            f"it has {stream.channel_count} channels, and MP4 output holds at most {len(_CHANNEL_LAYOUTS)}; "
            "write WAV instead"
        )
    with _open_view(source_path) as view:
        try:
            return _write_mp4(view, stream, output_path, track)
        except av.FFmpegError as error:
            raise AudioError(f"its video can't be converted to MP4 ({error.strerror})") from None


@contextlib.contextmanager
def _open_view(path: Path) -> Iterator[FileView]:
    try:
        if not path_checks.is_file(path):
            raise AudioError("no such file")
        file = path.open("rb")
    except OSError as error:
        raise AudioError(f"can't be read ({error.strerror})") from None
    with file:
        yield FileView.from_file(file)


def _write_mp4(view: FileView, audio: AudioStream, output_path: Path, audio_track: int | None) -> float:
    view = mask_damaged_fragments(view)
    with open_video_track(view) as video_track:
        copy_plan = video_copy.plan_copy(video_track)

    with (
        open_video_track(view) as video_track,
        output_path.open("wb") as file,
        av.open(file, "w", format="mp4", container_options={"fflags": "+bitexact"}) as output,
    ):
        if copy_plan:
            video_packets = video_copy.copy_track(video_track, copy_plan, output)
        else:
            video_packets = video_encode.encode_track(video_track, view, audio_track, output)
        encoder = _AacEncoder(audio, output)
        for packet in heapq.merge(video_packets, encoder.encode_packets(), key=_get_decoding_time):
            output.mux(packet)
    return encoder.get_duration()


def _get_decoding_time(packet: av.Packet) -> float:
    return (packet.dts or 0) * float(packet.time_base)


class _AacEncoder:
    """Encodes audio for an MP4. Its first packets have negative times, so an edit list hides the encoder's delay."""

    def __init__(self, audio: AudioStream, output: OutputContainer) -> None:
        is_rate_supported = audio.sample_rate in (av.Codec("aac", "w").audio_rates or ())
        self._audio = audio if is_rate_supported else audio.resample(_FALLBACK_SAMPLE_RATE)
        self._layout = _CHANNEL_LAYOUTS[audio.channel_count - 1]
        self._sample_count = 0
        sample_rate = self._audio.sample_rate
        bit_rate = audio.channel_count * min(_BITS_PER_SAMPLE * sample_rate, _MAX_CHANNEL_BIT_RATE)
        self._stream = output.add_stream("aac", sample_rate, _AAC_OPTIONS, layout=self._layout, bit_rate=bit_rate)

    def encode_packets(self) -> Iterator[av.Packet]:
        """Consumes the audio, clipped to full scale, and yields its packets."""
        frames = (self._create_frame(block) for block in self._audio.blocks if len(block))
        for frame in itertools.chain(frames, [None]):
            yield from self._stream.encode(frame)

    def get_duration(self) -> float:
        """Returns the duration in seconds of the audio that was consumed."""
        return self._sample_count / self._audio.sample_rate

    def _create_frame(self, block: np.ndarray) -> av.AudioFrame:
        samples = np.clip(block, -1, 1).astype(np.float32).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(samples, "flt", self._layout)
        frame.rate = self._audio.sample_rate
        frame.time_base = Fraction(1, self._audio.sample_rate)
        frame.pts = self._sample_count
        self._sample_count += len(block)
        return frame
