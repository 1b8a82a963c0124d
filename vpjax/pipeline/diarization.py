"""Diarizes a sequence of recordings, and decodes each short one only once for the diarizer and the transform."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator

from vpjax.audio.stream import AudioStream
from vpjax.data.recording import AudioOpener, Recording
from vpjax.diarization.labeling import add_turns
from vpjax.diarization.types import Diarizer
from vpjax.errors import AudioError
from vpjax.utils.iterators import parallel_map

_MAX_BUFFERED_SAMPLES = 1 << 21  # of one recording, over all channels


class _BufferedOpener:
    """Decodes a recording with `open_source`, and opens it from memory. A long or unreadable one is not buffered."""

    def __init__(self, open_source: AudioOpener) -> None:
        self._open_source = open_source
        self._stream = _buffer_stream(open_source)
        self._is_last_use = False

    def __call__(self) -> contextlib.AbstractContextManager[AudioStream]:
        stream = self._stream
        if self._is_last_use:
            self._stream = None
        if stream is None:
            return self._open_source()
        # A reader may change its blocks in place.
        return contextlib.nullcontext(dataclasses.replace(stream, blocks=(block.copy() for block in stream.blocks)))

    def release_after_next_use(self) -> None:
        """Frees the samples once they are opened again, since a recording outlives its analysis."""
        self._is_last_use = True


def diarize_recordings(recordings: Iterable[Recording], diarizer: Diarizer | None) -> Iterator[Recording]:
    """Yields each of the `recordings` with the turns that `diarizer` finds. Threads decode the next ones meanwhile."""
    if diarizer is None:
        yield from recordings
        return
    for recording, opener in parallel_map(lambda recording: (recording, _BufferedOpener(recording.open)), recordings):
        diarized = add_turns(dataclasses.replace(recording, open=opener), diarizer)
        opener.release_after_next_use()
        yield diarized


def _buffer_stream(open_source: AudioOpener) -> AudioStream | None:
    """Returns a stream that can be read repeatedly, or None if the audio is too long or raises an `AudioError`."""
    blocks = []
    sample_count = 0
    try:
        with open_source() as stream:
            for block in stream.blocks:
                sample_count += block.size
                if sample_count > _MAX_BUFFERED_SAMPLES:
                    return None
                blocks.append(block)
    except AudioError:
        return None  # The next reader meets the error, and reports it in order.
    return dataclasses.replace(stream, blocks=blocks)
