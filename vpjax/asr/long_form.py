"""Streams recordings of any length through an ASR model, and keeps only their words and levels."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from vpjax.asr.alignment import WordAligner
from vpjax.asr.pause_removal import ShortenedWaveform, remove_long_pauses
from vpjax.asr.second_pass import transcribe_with_second_pass
from vpjax.asr.types import ASR, Word
from vpjax.asr.window_merging import OVERLAP_SECONDS, WINDOW_SECONDS, merge_window
from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.audio.loudness import MIN_AMPLITUDE
from vpjax.audio.windows import compute_block_levels, iter_windows
from vpjax.data.recording import AudioValidator, Recording
from vpjax.errors import AudioError
from vpjax.utils.iterators import parallel_map, prefetch_batches, prefetch_items

_MIN_SPEECH_SAMPLES = SAMPLE_RATE // 10
_DUPLICATE_CORRELATION = 0.999
_END_MARKER_SECONDS = 0.1  # bounds the number of empty recordings in a batch


@dataclasses.dataclass(eq=False)
class RecordingTranscript:
    """All that a cascade keeps of one recording.

    Attributes:
        recording: The recording.
        error: Why it could not be transcribed, if so.
        seconds: Its duration.
        channel_words: The words on each channel.
        window_levels_db: For each window, the `[blocks, channels]` levels of its part after the overlap.
    """

    recording: Recording
    error: AudioError | None = None
    seconds: float = 0.0
    channel_words: list[list[Word]] = dataclasses.field(default_factory=list)
    window_levels_db: list[np.ndarray] = dataclasses.field(default_factory=list)


class _ChannelSource(NamedTuple):
    waveform_index: int
    gain_db: float


@dataclasses.dataclass(frozen=True, repr=False)
class _Window:
    """The distinct, audible channels of one window. A window without `sources` marks the recording's end."""

    transcript: RecordingTranscript
    start_seconds: float
    seconds: float = _END_MARKER_SECONDS  # summed over the channels
    waveforms: Sequence[ShortenedWaveform] = ()
    sources: Sequence[_ChannelSource | None] = ()  # for each channel; None if it is silent


type _RecognizedWindow = tuple[_Window, list[list[Word] | None]]  # with the words of each of its waveforms


class LongFormTranscriber:
    """Transcribes each channel of each recording in overlapping windows, at constant memory.

    Args:
        asr: The ASR model.
        aligner: Refines the words' times and pronunciations.
        batch_seconds: How much audio to gather for one batch.
    """

    def __init__(self, asr: ASR, aligner: WordAligner, batch_seconds: float) -> None:
        self._asr = asr
        self.aligner = aligner
        self.batch_seconds = batch_seconds

    def transcribe_recordings(self, recordings: Iterable[Recording]) -> Iterator[RecordingTranscript]:
        """Yields one transcript for each of the `recordings`, in order."""
        # One core decodes Opus at about 200 times real time, so several threads each decode a first window.
        started_readers = parallel_map(_prefetch_first_window, map(_read_windows, recordings))
        windows = itertools.chain.from_iterable(started_readers)
        batches = prefetch_batches(windows, lambda window: window.seconds, self.batch_seconds)
        # ASR runs a batch ahead, so that the device is busy while the host works on the words.
        for batch in prefetch_items([self._recognize_windows(batch)] for batch in batches):
            self._align_windows(batch)
            yield from (window.transcript for window, _ in batch if not window.sources)

    def _recognize_windows(self, windows: Sequence[_Window]) -> list[_RecognizedWindow]:
        """Returns the `windows` with their words. Of a recording that has failed, only the end marker remains."""
        windows = [window for window in windows if not (window.sources and window.transcript.error)]
        waveforms = [item.waveform for window in windows for item in window.waveforms]
        recognized = iter(transcribe_with_second_pass(self._asr, waveforms))
        return [(window, list(itertools.islice(recognized, len(window.waveforms)))) for window in windows]

    def _align_windows(self, batch: Sequence[_RecognizedWindow]) -> None:
        """Aligns the words of each window of `batch`, and adds them to its transcript."""
        waveforms = [item.waveform for window, _ in batch for item in window.waveforms]
        transcripts = [words or [] for _, recognized in batch for words in recognized]
        aligned = iter(self.aligner.align_transcripts(waveforms, transcripts))
        for window, recognized in batch:
            if None in recognized:
                window.transcript.error = AudioError("the recognizer returned NaN")
            _add_words(window, [item.restore_times(next(aligned)) for item in window.waveforms])


def _add_words(window: _Window, waveform_words: Sequence[list[Word]]) -> None:
    """Adds the words of each waveform of `window` to the channels that carry it, at their level and time there."""
    offset = window.start_seconds
    for channel, source in enumerate(window.sources):
        if source is None:
            continue
        words = [
            dataclasses.replace(
                word, start=word.start + offset, end=word.end + offset, level_db=word.level_db - source.gain_db
            )
            for word in waveform_words[source.waveform_index]
        ]
        if offset:
            merge_window(window.transcript.channel_words[channel], words, offset)
        else:
            window.transcript.channel_words[channel].extend(words)


def _build_window(transcript: RecordingTranscript, start_seconds: float, samples: np.ndarray) -> _Window:
    """Returns the window of `samples`, `[samples, channels]`, each peak-normalized and without its long pauses."""
    waveforms: list[np.ndarray] = []
    sources: list[_ChannelSource | None] = []
    for channel in samples.T:
        centered = channel - channel.mean() if len(channel) >= _MIN_SPEECH_SAMPLES else np.zeros(1)
        peak = np.abs(centered).max()
        if peak < MIN_AMPLITUDE:
            sources.append(None)
            continue
        waveform = centered / peak
        duplicates = (index for index, other in enumerate(waveforms) if _is_copy(other, waveform))
        waveform_index = next(duplicates, len(waveforms))
        if waveform_index == len(waveforms):
            waveforms.append(waveform)
        sources.append(_ChannelSource(waveform_index, float(-20 * np.log10(peak))))
    shortened = list(map(remove_long_pauses, waveforms))
    return _Window(transcript, start_seconds, samples.size / SAMPLE_RATE, shortened, sources)


def _is_copy(first: np.ndarray, second: np.ndarray) -> bool:
    """Returns whether two waveforms differ only in gain and polarity."""
    return bool(abs(first @ second) > _DUPLICATE_CORRELATION * np.linalg.norm(first) * np.linalg.norm(second))


def _prefetch_first_window(windows: Iterator[_Window]) -> Iterator[_Window]:
    # The list's iterator releases the window once it is consumed, which the list itself would not.
    return itertools.chain(iter([next(windows)]), windows)


def _read_windows(recording: Recording) -> Iterator[_Window]:
    transcript = RecordingTranscript(recording)
    validator = AudioValidator()
    overlap = OVERLAP_SECONDS * SAMPLE_RATE
    try:
        with recording.open() as stream:
            stream = validator.validate_stream(stream).resample(SAMPLE_RATE)
            transcript.channel_words = [[] for _ in range(stream.channel_count)]
            for start_seconds, samples in iter_windows(stream, WINDOW_SECONDS * SAMPLE_RATE, overlap):
                new_samples = samples[overlap:] if start_seconds else samples
                transcript.window_levels_db.append(compute_block_levels(new_samples))
                yield _build_window(transcript, start_seconds, samples)
    except AudioError as error:
        transcript.error = error
    transcript.seconds = validator.seconds
    yield _Window(transcript, transcript.seconds)
