"""The audio that passes between the commands of a piped `wav.scp` entry.

No command is run. Each one is translated into operations on a `PipeStream`, which accumulates them in an `AudioSource`.
"""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any

from vpjax.audio.decode import AudioSource, DecodeDiagnostics
from vpjax.errors import AudioError
from vpjax.utils import files


class UnsupportedPipeError(Exception):
    """A command can't be reproduced. The message gives the cause, without the location in `wav.scp`."""


@dataclasses.dataclass(frozen=True)
class AudioHeader:
    """The sample rate in Hz and the channel count of a file."""

    sample_rate: int
    channel_count: int


def read_header(audio: AudioSource) -> AudioHeader | None:
    """Reads the header of the file of `audio`. Returns None on an error, which decoding reports for that file alone."""
    whole_file = dataclasses.replace(audio, start=0.0, end=None, channel=None, downmix=False)
    try:
        with whole_file.open(DecodeDiagnostics()) as audio_stream:
            return AudioHeader(audio_stream.sample_rate, audio_stream.channel_count)
    except AudioError:
        return None


def is_reduced_to_mono(audio: AudioSource) -> bool:
    """Returns whether `audio` selects one channel or mixes all of them."""
    return audio.channel is not None or audio.downmix


@dataclasses.dataclass
class PipeStream:
    """The output of the commands that have been translated so far.

    Attributes:
        audio: The file, and the decoding options that reproduce the commands.
        is_decoded: False while the stream holds the file's own bytes, as after `cat`.
        is_resampled: Whether a command changed the sample rate. Resampling is not reproduced, since every consumer
            resamples to the rate that it needs.
        resampled_rate: The sample rate after resampling in Hz, if the command named it.
    """

    audio: AudioSource
    is_decoded: bool = False
    is_resampled: bool = False
    resampled_rate: int | None = None

    def update_audio(self, **changes: Any) -> None:
        """Replaces the fields of `audio` that `changes` names."""
        self.audio = dataclasses.replace(self.audio, **changes)

    def read_sample_rate(self) -> int | None:
        """Returns the stream's sample rate in Hz, or None if it is unknown."""
        if self.is_resampled:
            return self.resampled_rate
        header = read_header(self.audio)
        return header.sample_rate if header else None

    def read_channel_count(self) -> int | None:
        """Returns the stream's channel count, or None if the file can't be read."""
        if is_reduced_to_mono(self.audio):
            return 1
        header = read_header(self.audio)
        return header.channel_count if header else None

    def convert_to_seconds(self, sample_count: int) -> float:
        """Converts `sample_count` to seconds at the stream's sample rate."""
        sample_rate = self.read_sample_rate()
        if sample_rate is None:
            raise UnsupportedPipeError(f"a position is in samples, but the sample rate of {self.audio.path} is unknown")
        return sample_count / sample_rate

    def resample(self, sample_rate: int | None) -> None:
        """Records a conversion to `sample_rate` in Hz, or to an unknown rate if it is None."""
        self.is_resampled = True
        self.resampled_rate = sample_rate

    def select_channel(self, channel: int) -> None:
        """Keeps only the stream's channel with the 0-based index `channel`."""
        if not is_reduced_to_mono(self.audio):
            self.update_audio(channel=channel)
        elif channel > 0:
            raise UnsupportedPipeError(f"channel {channel + 1} (counting from 1) is selected from a mono stream")

    def mix_channels(self, channels: set[int]) -> None:
        """Mixes `channels`, given as 0-based indices, with equal weights. They must be one channel, or all of them."""
        if len(channels) == 1:
            self.select_channel(min(channels))
            return
        channel_count = self.read_channel_count()
        if channel_count is not None and channels != set(range(channel_count)):
            numbers = ", ".join(str(channel + 1) for channel in sorted(channels))
            raise UnsupportedPipeError(f"a mix of channels {numbers} out of {channel_count} is not supported")
        self.set_channel_count(1)

    def set_channel_count(self, channel_count: int) -> None:
        """Mixes the stream to mono if `channel_count` is 1. Copying a mono stream to more channels changes nothing."""
        if channel_count == 1:
            self.update_audio(downmix=self.audio.channel is None)
            return
        current_count = self.read_channel_count()
        if current_count not in (None, 1, channel_count):
            raise UnsupportedPipeError(f"remixing {current_count} channels to {channel_count} is not supported")

    def trim(self, start: float, end: float | None) -> None:
        """Keeps the stream from `start` to `end`, in seconds from its beginning. An `end` of None keeps the rest."""
        file_start = self.audio.start + start
        file_end = self.audio.end
        if end is not None:
            requested_end = self.audio.start + end
            file_end = requested_end if file_end is None else min(file_end, requested_end)
        if file_end is not None and file_end <= file_start:
            raise UnsupportedPipeError(f"the time range from {file_start:g} to {file_end:g} s is empty")
        self.update_audio(start=file_start, end=file_end)


def open_input(operand: str, upstream: PipeStream | None) -> PipeStream:
    """Returns the stream that a command reads.

    Args:
        operand: The command's input file, or `-` for standard input.
        upstream: The output of the previous command, or None for the first command.
    """
    if operand == "-":
        if upstream is None:
            raise UnsupportedPipeError("the first command names no input file")
        return upstream
    if upstream is not None:
        raise UnsupportedPipeError(f"a command reads {operand} and not the output of the command before it")
    if "$" in operand or "`" in operand:
        raise UnsupportedPipeError(f"the path {operand} needs expansion by a shell")
    return PipeStream(AudioSource(files.parse_local_path(operand)))


def read_option_value(option: str, arguments: Iterator[str]) -> str:
    """Consumes and returns the next of `arguments`, which is the value of `option`."""
    value = next(arguments, None)
    if value is None:
        raise UnsupportedPipeError(f"{option} has no value")
    return value


def parse_count(text: str, option: str) -> int:
    """Parses `text`, the value of `option`, as a positive integer."""
    if not (text.isdecimal() and len(text) < 10 and int(text) > 0):
        raise UnsupportedPipeError(f"{option} needs a positive integer, got {text!r}")
    return int(text)


def parse_sample_rate(text: str, option: str) -> int:
    """Parses `text`, the value of `option`, as a sample rate such as `8000` or `44.1k`, and returns it in Hz."""
    match = re.fullmatch(r"(\d{1,6}(?:\.\d*)?)([kK]?)", text)
    sample_rate = round(float(match[1]) * (1000 if match[2] else 1)) if match else 0
    if not sample_rate:
        raise UnsupportedPipeError(f"{option} needs a sample rate, got {text!r}")
    return sample_rate


def parse_time(text: str, option: str) -> float:
    """Parses `text`, the value of `option`, as `[[HH:]MM:]SS[.FRACTION]`, and returns it in seconds."""
    if not re.fullmatch(r"(\d{1,4}:){0,2}(\d{1,9}(\.\d*)?|\.\d+)", text):
        raise UnsupportedPipeError(f"{option} needs a time from the start of the audio, got {text!r}")
    seconds = 0.0
    for field in text.split(":"):
        seconds = 60 * seconds + float(field)
    return seconds
