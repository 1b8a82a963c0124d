"""Decodes PCM, FLAC and plain Ogg files with libsndfile, which is faster than FFmpeg and seeks exactly."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Literal

import numpy as np
import soundfile

from vpjax.audio import ogg_pages
from vpjax.audio.damage import DamageLog
from vpjax.audio.data_chunks import AudioData
from vpjax.audio.ffmpeg_decoder import FfmpegDecoder
from vpjax.audio.file_view import FileView
from vpjax.audio.flac_frames import FLAC_SIGNATURE, count_flac_samples
from vpjax.audio.stream import BLOCK_SAMPLES
from vpjax.errors import AudioError

_UNKNOWN_SAMPLE_COUNT = 2**62  # libsndfile reports an unknown length as the largest 64-bit integer


@dataclasses.dataclass(frozen=True)
class RawFormat:
    """The encoding of a headerless audio file, as the options of sox describe it.

    Attributes:
        sample_rate: Samples per second and channel.
        channel_count: The number of interleaved channels.
        subtype: A libsndfile subtype, such as "PCM_16", "PCM_S8", "PCM_U8", "FLOAT", "ULAW" or "ALAW".
        endianness: The byte order of a sample, "little" or "big".
    """

    sample_rate: int
    channel_count: int = 1
    subtype: str = "PCM_16"
    endianness: Literal["little", "big"] = "little"


class LibsndfileDecoder:
    """A file that libsndfile has opened. It has the attributes and methods of `FfmpegDecoder`."""

    def __init__(self, reader: soundfile.SoundFile, data: AudioData) -> None:
        """Takes ownership of `reader`, which reads `data`."""
        self._reader = reader
        self._data = data
        self.sample_rate: int = reader.samplerate
        self.channel_count: int = reader.channels
        self.sample_count: int = reader.frames
        self.container_sample_count = 0
        self.track_description = ""

    def close(self) -> None:
        """Closes the reader."""
        self._reader.close()

    def read_blocks(self, span: range, damage_log: DamageLog) -> Generator[np.ndarray, None, int]:
        """Decodes the sample indices in `span`, as `FfmpegDecoder.read_blocks` does."""
        position = 0
        try:
            if span.start and self._reader.seekable():
                position = self._reader.seek(min(span.start, self.sample_count))
            while position < span.stop:
                block = self._reader.read(min(BLOCK_SAMPLES, span.stop - position), "float32", always_2d=True)
                if not len(block):
                    damage_log.add_truncation(position, round(self.sample_count * self._data.declared_ratio))
                    break
                if position + len(block) > span.start:
                    yield block[max(span.start - position, 0) :]
                position += len(block)
        except soundfile.LibsndfileError:
            # libsndfile stops at the first damaged FLAC frame. FFmpeg finds the next intact one.
            with contextlib.closing(FfmpegDecoder(self._data)) as decoder:
                if (decoder.sample_rate, decoder.channel_count) != (self.sample_rate, self.channel_count):
                    raise
                return (yield from decoder.read_blocks(range(max(position, span.start), span.stop), damage_log))
        return position


def open_decoder(data: AudioData, path: Path | None) -> LibsndfileDecoder | None:
    """Opens a file with libsndfile.

    Args:
        data: The file.
        path: The path of a file with exactly the contents of `data`, if there is one. It is faster to read.

    Returns:
        The decoder, or None where libsndfile fails or would lose audio without an error.
    """
    signature = data.view.read_at(0, 4)
    # Its MP3 decoder gives other samples in blocks than in one read.
    if signature.startswith((b"ID3", b"\xff")) or data.exceeds_size_field:
        return None
    if signature == ogg_pages.OGG_SIGNATURE and not ogg_pages.is_plain_ogg(data.view):
        return None
    try:
        reader = soundfile.SoundFile(_open_source(data.view, path))
    except soundfile.LibsndfileError:
        return None
    has_wrong_count = signature == FLAC_SIGNATURE and count_flac_samples(data.view) not in (None, reader.frames)
    if has_wrong_count or not 0 < reader.frames < _UNKNOWN_SAMPLE_COUNT or reader.subtype.startswith("MPEG"):
        reader.close()
        return None
    return LibsndfileDecoder(reader, data)


def open_raw_decoder(view: FileView, path: Path | None, raw_format: RawFormat) -> LibsndfileDecoder:
    """Opens the headerless file `view`, whose encoding is `raw_format`. `path` is as for `open_decoder`."""
    try:
        reader = soundfile.SoundFile(
            _open_source(view, path),
            samplerate=raw_format.sample_rate,
            channels=raw_format.channel_count,
            subtype=raw_format.subtype,
            endian=raw_format.endianness,
            format="RAW",
        )
    except (soundfile.LibsndfileError, ValueError, OverflowError):
        raise AudioError(
            f"it can't be read as raw {raw_format.subtype} with sample rate {raw_format.sample_rate} "
            f"and channel count {raw_format.channel_count}"
        ) from None
    return LibsndfileDecoder(reader, AudioData(view))


def _open_source(view: FileView, path: Path | None) -> int | FileView:
    """Returns what soundfile should read. Neither result has a name from which it could guess the format."""
    # A descriptor is read without the GIL, and libsndfile closes it even on failure. On Windows it is valid only
    # in the C runtime that opened it, which need not be the one that libsndfile uses.
    if path is not None and sys.platform != "win32":
        return os.open(path, os.O_RDONLY)
    view.seek(0)
    return view
