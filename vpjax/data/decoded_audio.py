"""Keeps a short recording's samples in memory, for a system that reads it in several passes."""

import contextlib
import dataclasses
from collections.abc import Iterator

import numpy as np

from vpjax.audio.stream import AudioStream
from vpjax.data.recording import AudioOpener

_MAX_CACHED_BYTES = 16 << 20  # over four minutes of one channel at 16 kHz


def cache_short_audio(open_audio: AudioOpener) -> AudioOpener:
    """Returns an opener that calls `open_audio` until one pass has read all of a recording of at most 16 MiB."""
    cached_stream: AudioStream | None = None

    @contextlib.contextmanager
    def open_cached() -> Iterator[AudioStream]:
        nonlocal cached_stream
        if cached_stream is not None:
            yield cached_stream
            return
        blocks: list[np.ndarray] = []
        is_complete = False

        def record_blocks(stream: AudioStream) -> Iterator[np.ndarray]:
            nonlocal is_complete
            byte_count = 0
            for block in stream.blocks:
                byte_count += block.nbytes
                if byte_count <= _MAX_CACHED_BYTES:
                    blocks.append(block)
                yield block
            is_complete = byte_count <= _MAX_CACHED_BYTES

        with open_audio() as stream:
            yield dataclasses.replace(stream, blocks=record_blocks(stream))
        if is_complete:
            cached_stream = dataclasses.replace(stream, blocks=blocks)

    return open_cached
