"""Transcribes paths and arrays with the default system's ASR model and aligner."""

import contextlib
import functools
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from vpjax.asr.alignment import WordAligner
from vpjax.asr.long_form import LongFormTranscriber, RecordingTranscript
from vpjax.asr.parakeet import ParakeetASR
from vpjax.asr.types import Transcript, Word
from vpjax.audio.chunking import SAMPLE_RATE, AudioInput
from vpjax.audio.stream import AudioStream
from vpjax.config.system import HubWeights
from vpjax.data.recording import Recording
from vpjax.runtime.chunked_inference import map_over_chunks
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.text.english_g2p import EnglishG2P


class ParakeetTranscriber:
    """Recognizes English words and their times, in recordings of any length.

    Args:
        runtime: The devices and the precision.
        weights_dir: A directory to read the weights from, instead of Hugging Face.
    """

    def __init__(self, runtime: InferenceRuntime, weights_dir: Path | None) -> None:
        asr = ParakeetASR(HubWeights.from_name("parakeet"), runtime, weights_dir)
        aligner = WordAligner(EnglishG2P(), runtime, with_f0=False)
        self._runtime = runtime
        self._transcriber = LongFormTranscriber(asr, aligner, runtime.prefetch_seconds)

    def transcribe_recordings(self, recordings: Iterable[AudioInput], sample_rate: int) -> list[Transcript]:
        """Returns a transcript for each of the `recordings`: paths, or arrays at `sample_rate` in Hz."""
        results = map_over_chunks(self._transcribe_chunks, recordings, sample_rate, self._runtime)
        return [_concatenate_chunks(chunks) for chunks, _ in results]

    def _transcribe_chunks(self, waveforms: list[np.ndarray]) -> list[RecordingTranscript]:
        recordings = [
            Recording(
                functools.partial(_open_chunk, waveform), scope="", name="", speaker=None, output_rate=SAMPLE_RATE
            )
            for waveform in waveforms
        ]
        return list(self._transcriber.transcribe_recordings(recordings))


def _open_chunk(waveform: np.ndarray) -> contextlib.AbstractContextManager[AudioStream]:
    return contextlib.nullcontext(AudioStream.from_array(waveform[:, None], SAMPLE_RATE))


def _concatenate_chunks(chunks: list[RecordingTranscript]) -> Transcript:
    words: list[Word] = []
    start_seconds = 0.0
    for chunk in chunks:
        if chunk.error:
            raise chunk.error
        words += [word.shift_time(start_seconds) for word in chunk.channel_words[0]]
        start_seconds += chunk.seconds
    return Transcript.from_words(words)
