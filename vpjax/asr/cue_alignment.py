"""Times the words of an edited transcript against the source audio, in place of ASR."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from vpjax.asr.alignment import WordAligner
from vpjax.asr.pause_removal import remove_long_pauses
from vpjax.asr.types import Word
from vpjax.asr.window_merging import WINDOW_SECONDS
from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.audio.loudness import MIN_AMPLITUDE
from vpjax.audio.stream import AudioStream
from vpjax.data.cues import Cue
from vpjax.data.recording import AudioValidator, Recording
from vpjax.errors import AudioError
from vpjax.utils.iterators import prefetch_batches

_MARGIN_SECONDS = 0.2  # of audio on each side of a cue
_MAX_CUE_SECONDS = WINDOW_SECONDS - 2 * _MARGIN_SECONDS
_PLACEHOLDER_TEXT = "uh"  # stands for a redaction mark without words, which the aligner can't place


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class AlignedCues:
    """An edited transcript with word times.

    Attributes:
        seconds: The recording's duration.
        channel_count: Its number of channels.
        speaker_words: The words in order of time, for each speaker and channel that the cues name.
    """

    seconds: float
    channel_count: int
    speaker_words: dict[tuple[str, int | None], list[Word]]


def align_cues(recording: Recording, aligner: WordAligner, batch_seconds: float) -> AlignedCues:
    """Aligns the words of each of `recording.cues` within that cue's times, at constant memory.

    Args:
        recording: A recording with an edited transcript.
        aligner: Gives the words their times, pronunciations and F0.
        batch_seconds: How much audio to align at a time.

    Raises:
        AudioError: The audio can't be read, or a cue names a channel or a time that it doesn't have.
    """
    spoken_cues = (cue for cue in recording.cues or () if cue.words)
    cues = sorted(itertools.chain.from_iterable(map(_split_long_cue, spoken_cues)), key=lambda cue: cue.start)
    validator = AudioValidator()
    speaker_words: dict[tuple[str, int | None], list[Word]] = collections.defaultdict(list)
    with recording.open() as source:
        stream = validator.validate_stream(source).resample(SAMPLE_RATE)
        excerpts = zip(cues, _iter_excerpts(stream, cues), strict=True)
        for batch in prefetch_batches(excerpts, lambda pair: len(pair[1]) / SAMPLE_RATE, batch_seconds):
            for (cue, _), words in zip(batch, _align_batch(aligner, batch), strict=True):
                _append_in_order(speaker_words[cue.speaker, cue.channel], words)
    if cues and cues[-1].start >= validator.seconds:
        raise AudioError(
            f"its transcript has a cue at {cues[-1].start:.1f} s, but it ends at {validator.seconds:.1f} s"
        )
    return AlignedCues(validator.seconds, stream.channel_count, dict(speaker_words))


def _split_long_cue(cue: Cue) -> Iterator[Cue]:
    """Yields equal parts of `cue` that each fit the aligner, leaving out those without words."""
    part_count = max(math.ceil((cue.end - cue.start) / _MAX_CUE_SECONDS), 1)
    part_seconds = (cue.end - cue.start) / part_count
    parts = itertools.groupby(enumerate(cue.words), key=lambda pair: pair[0] * part_count // len(cue.words))
    for part_index, indexed_words in parts:
        start = cue.start + part_index * part_seconds
        words = tuple(word for _, word in indexed_words)
        yield dataclasses.replace(cue, start=start, end=start + part_seconds, words=words)


def _get_excerpt_start(cue: Cue) -> float:
    return max(cue.start - _MARGIN_SECONDS, 0)


def _iter_excerpts(stream: AudioStream, cues: Sequence[Cue]) -> Iterator[np.ndarray]:
    """Yields the samples of each of the sorted `cues`, from its channel or else the loudest, then reads the rest."""
    blocks = iter(stream.blocks)
    buffer = np.zeros((0, stream.channel_count), np.float32)
    buffer_start = 0
    for cue in cues:
        if cue.channel is not None and cue.channel >= stream.channel_count:
            raise AudioError(f"its transcript names channel {cue.channel + 1}, but it has {stream.channel_count}")
        first_sample = round(_get_excerpt_start(cue) * SAMPLE_RATE)
        end_sample = round((cue.end + _MARGIN_SECONDS) * SAMPLE_RATE)
        while buffer_start + len(buffer) < end_sample and (block := next(blocks, None)) is not None:
            dropped_count = min(first_sample - buffer_start, len(buffer))
            buffer = np.concatenate([buffer[dropped_count:], block])
            buffer_start += dropped_count
        samples = buffer[first_sample - buffer_start : end_sample - buffer_start]
        channel = np.square(samples).sum(axis=0).argmax() if cue.channel is None else cue.channel
        yield samples[:, channel].copy()
    collections.deque(blocks, maxlen=0)  # The recording's duration is known only at its end.


def _align_batch(aligner: WordAligner, batch: Sequence[tuple[Cue, np.ndarray]]) -> Iterator[list[Word]]:
    """Yields the words of each cue, timed within it."""
    shortened = [remove_long_pauses(_normalize_peak(waveform)) for _, waveform in batch]
    waveforms = [item.waveform for item in shortened]
    estimates = [
        _interpolate_word_times(cue, len(waveform)) for (cue, _), waveform in zip(batch, waveforms, strict=True)
    ]
    aligned = aligner.align_transcripts(waveforms, estimates, slack_seconds=np.inf)
    for (cue, _), item, words in zip(batch, shortened, aligned, strict=True):
        yield [word.shift_time(_get_excerpt_start(cue)) for word in item.restore_times(words)]


def _normalize_peak(waveform: np.ndarray) -> np.ndarray:
    waveform = np.pad(waveform, (0, max(round(_MARGIN_SECONDS * SAMPLE_RATE) - len(waveform), 0)))
    centered = waveform - waveform.mean()
    return centered / max(np.abs(centered).max(), MIN_AMPLITUDE)


def _interpolate_word_times(cue: Cue, sample_count: int) -> list[Word]:
    """Returns the words of `cue` with times in proportion to their lengths, which stand if they can't be aligned."""
    texts = [word.text or _PLACEHOLDER_TEXT for word in cue.words]
    offsets = np.cumsum([0, *(len(text) + 1 for text in texts)])
    times = (offsets / offsets[-1] * sample_count / SAMPLE_RATE).tolist()
    return [
        Word(text, times[index], times[index + 1], redaction=cue.words[index].redaction)
        for index, text in enumerate(texts)
    ]


def _append_in_order(words: list[Word], new_words: Iterable[Word]) -> None:
    """Appends `new_words`, delaying any that would start before an earlier cue's last word."""
    for word in new_words:
        start = max(word.start, words[-1].start) if words else word.start
        words.append(dataclasses.replace(word, start=start, end=max(word.end, start)))
