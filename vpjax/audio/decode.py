"""Opens an audio file, or a part of one, with the decoder that suits its content."""

import contextlib
import dataclasses
from collections.abc import Generator, Iterator
from pathlib import Path

import av
import numpy as np
import soundfile

from vpjax.audio import libsndfile_decoder
from vpjax.audio.containers import validate_track
from vpjax.audio.damage import DamageLog, DecodeDiagnostics, NotAudioError
from vpjax.audio.data_chunks import AudioData, locate_audio_data
from vpjax.audio.ffmpeg_decoder import FfmpegDecoder
from vpjax.audio.file_view import FileView
from vpjax.audio.libsndfile_decoder import LibsndfileDecoder, RawFormat
from vpjax.audio.stream import AudioStream
from vpjax.errors import AudioError
from vpjax.utils import path_checks

# FFmpeg's demuxers for the telephony formats that only a file extension identifies.
HEADERLESS_DEMUXERS = {
    ".al": "alaw",
    ".alaw": "alaw",
    ".g722": "g722",
    ".gsm": "gsm",
    ".ul": "mulaw",
    ".ulaw": "mulaw",
}
_HEADER_SIGNATURES = (b"RIFF", b"RF64", b"FORM", b".snd", b"NIST_1A", b"caff", b"fLaC", b"OggS", b"ID3\3", b"ID3\4")
_BUFFER_BYTES = 8192
_MAX_SAMPLE_INDEX = 2**62

type _Decoder = LibsndfileDecoder | FfmpegDecoder


@dataclasses.dataclass(frozen=True)
class AudioSource:
    """An audio file, or the part of it between two times, with the options for decoding it.

    Attributes:
        path: The file.
        start: The start time in seconds.
        end: The end time in seconds, or None for the end of the recording.
        channel: The 0-based index of the only channel to yield, or None for all channels.
        track: The 0-based index among the container's audio tracks, or None for the default decodable track.
        byte_offset: The offset of a WAV that is embedded in a Kaldi archive, or 0 for an ordinary file.
        raw_format: The encoding of a headerless file.
        sample_rate_override: A sample rate in Hz that replaces the header's, without resampling.
        downmix: Whether to yield the mean of the channels.
    """

    path: Path
    start: float = 0.0
    end: float | None = None
    channel: int | None = None
    track: int | None = None
    byte_offset: int = 0
    raw_format: RawFormat | None = None
    sample_rate_override: int | None = None
    downmix: bool = False

    @contextlib.contextmanager
    def open(self, diagnostics: DecodeDiagnostics | None = None) -> Iterator[AudioStream]:
        """Opens the audio for one pass.

        Args:
            diagnostics: Receives the damage and the selected track. If None, damage raises AudioError when the
                blocks are exhausted, so that no caller can miss it.

        Yields:
            The audio on the container's timeline, with silence in its gaps and holes.

        Raises:
            AudioError: The file is unreadable, has no audio in the span, or lacks the channel or track.
        """
        with self._open_decoder() as decoder:
            if diagnostics is not None:
                diagnostics.track = decoder.track_description
            with contextlib.closing(self._read_blocks(decoder, diagnostics)) as blocks:
                yield self._select_channels(AudioStream(self._get_sample_rate(decoder), decoder.channel_count, blocks))

    def read_duration(self) -> float:
        """Returns the duration in seconds according to the file's header, which can be wrong or give none."""
        with self._open_decoder() as decoder:
            duration = decoder.sample_count / self._get_sample_rate(decoder)
        return max(min(duration, self.end or duration) - self.start, 0)

    def _get_sample_rate(self, decoder: _Decoder) -> int:
        return self.sample_rate_override or decoder.sample_rate

    @contextlib.contextmanager
    def _open_decoder(self) -> Iterator[_Decoder]:
        with contextlib.ExitStack() as resources:
            with _translate_errors():
                if not path_checks.is_file(self.path):
                    raise AudioError("no such file")
                file = resources.enter_context(self.path.open("rb", buffering=_BUFFER_BYTES))
                decoder = self._create_decoder(FileView.from_file(file))
                resources.callback(decoder.close)
            yield decoder

    def _create_decoder(self, file_view: FileView) -> _Decoder:
        view = file_view
        if self.byte_offset:
            if not 0 < self.byte_offset < view.size:
                raise AudioError(f"byte offset {self.byte_offset} is outside its {view.size} bytes")
            view = view.select_parts(range(self.byte_offset, view.size))

        if self.raw_format:
            validate_track(self.track or 0, track_count=1)
            return libsndfile_decoder.open_raw_decoder(view, self.path if view is file_view else None, self.raw_format)
        demuxer = HEADERLESS_DEMUXERS.get(self.path.suffix.lower())
        if demuxer and not view.read_at(0, 8).startswith(_HEADER_SIGNATURES):
            return FfmpegDecoder(AudioData(view), self.track, demuxer)

        data = locate_audio_data(view, is_embedded=self.byte_offset > 0)
        if self.track:  # libsndfile knows only track 0
            return FfmpegDecoder(data, self.track)
        decoder = libsndfile_decoder.open_decoder(data, self.path if data.view is file_view else None)
        return decoder or FfmpegDecoder(data, self.track)

    def _read_blocks(self, decoder: _Decoder, diagnostics: DecodeDiagnostics | None) -> Generator[np.ndarray]:
        sample_rate = self._get_sample_rate(decoder)
        span = range(_to_sample_index(self.start, sample_rate), _to_sample_index(self.end, sample_rate))
        damage_log = DamageLog(span, sample_rate)
        with _translate_errors():
            audio_end = yield from decoder.read_blocks(span, damage_log)

        if min(audio_end, span.stop) <= span.start:
            cause = f"it ends before {self.start} s" if self.start else "not audio, or damaged (no samples)"
            raise NotAudioError("; ".join(filter(None, [cause, damage_log.describe_damage()])))
        if self.end is not None:
            damage_log.check_overshoot(max(audio_end, decoder.container_sample_count))
        damage = damage_log.describe_damage()
        if diagnostics is not None:
            diagnostics.lost_seconds = damage_log.get_lost_seconds()
            diagnostics.damage = damage
        elif damage:
            raise AudioError(damage)

    def _select_channels(self, audio: AudioStream) -> AudioStream:
        if self.channel is not None:
            if not 0 <= self.channel < audio.channel_count:
                noun = "channel" if audio.channel_count == 1 else "channels"
                raise AudioError(
                    f"channel {self.channel + 1} (counting from 1) was requested, "
                    f"but it has {audio.channel_count} {noun}"
                )
            return AudioStream(audio.sample_rate, 1, (block[:, [self.channel]] for block in audio.blocks))
        if self.downmix:
            return AudioStream(audio.sample_rate, 1, (block.mean(axis=1, keepdims=True) for block in audio.blocks))
        return audio


def _to_sample_index(time: float | None, sample_rate: int) -> int:
    return _MAX_SAMPLE_INDEX if time is None else round(min(time * sample_rate, _MAX_SAMPLE_INDEX))


@contextlib.contextmanager
def _translate_errors() -> Iterator[None]:
    """Raises the errors of the decoders and of the file system as AudioError."""
    try:
        yield
    except soundfile.LibsndfileError as error:
        raise AudioError(f"damaged audio ({error.error_string})") from None
    except av.FFmpegError as error:
        raise NotAudioError(f"not audio, or damaged ({error.strerror})") from None
    except OSError as error:
        raise AudioError(f"can't be read ({error.strerror})") from None
