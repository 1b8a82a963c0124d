"""Two corrections to an ASR model that transcribes a whole window at once.

It misses speech that is much quieter than the rest of the window, and it makes a word or two out of clicks and buzzes.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from vpjax.asr.types import ASR, Word
from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.audio.windows import compute_block_levels
from vpjax.errors import UsageError

_WORD_MARGIN_SECONDS = 0.25  # CTC spikes lie inside a word's real boundaries.
_MIN_GAP_SECONDS = 0.7
_MIN_SPEECH_RANGE_DB = 12.0  # A gap with a steadier level is noise.
_MAX_HALLUCINATED_WORDS = 2


def transcribe_with_second_pass(asr: ASR, waveforms: Sequence[np.ndarray]) -> list[list[Word] | None]:
    """Returns the words of each 16 kHz waveform, or None where the network's output is not finite."""
    transcripts = _transcribe_words(asr, waveforms)
    gap_origins = []
    gap_waveforms = []
    for waveform, words in zip(waveforms, transcripts, strict=True):
        if words and _is_hallucination(words, asr.thresholds.noise):
            words.clear()
        if words:
            for start_seconds, gap_waveform in _find_gaps(waveform, words):
                gap_origins.append((words, start_seconds))
                gap_waveforms.append(gap_waveform)

    for (words, start_seconds), gap_words in zip(gap_origins, _transcribe_words(asr, gap_waveforms), strict=True):
        if gap_words and np.mean([word.confidence for word in gap_words]) >= asr.thresholds.certain:
            words.extend(word.shift_time(start_seconds) for word in gap_words)
            words.sort(key=lambda word: word.start)
    return transcripts


def _transcribe_words(asr: ASR, waveforms: Sequence[np.ndarray]) -> list[list[Word] | None]:
    transcripts = asr.transcribe_waveforms(waveforms) if waveforms else []
    if len(transcripts) != len(waveforms):
        raise UsageError(
            f"transcribe_waveforms returned {len(transcripts)} transcripts for {len(waveforms)} waveforms."
        )
    if any(transcript.text.strip() and not transcript.words for transcript in transcripts):
        raise UsageError("transcribe_waveforms returned text without words. Build it with Transcript.from_words.")
    return [None if np.isnan(transcript.confidence) else list(transcript.words) for transcript in transcripts]


def _is_hallucination(words: list[Word], noise_confidence: float) -> bool:
    return len(words) <= _MAX_HALLUCINATED_WORDS and max(word.confidence for word in words) < noise_confidence


def _find_gaps(waveform: np.ndarray, words: list[Word]) -> Iterator[tuple[float, np.ndarray]]:
    """Yields the start in seconds and the peak-normalized samples of each wordless gap that may hold speech."""
    duration_seconds = len(waveform) / SAMPLE_RATE
    starts = [0.0, *(word.end + _WORD_MARGIN_SECONDS for word in words)]
    ends = [*(min(word.start - _WORD_MARGIN_SECONDS, duration_seconds) for word in words), duration_seconds]
    for start, end in zip(starts, ends, strict=True):
        if end - start < _MIN_GAP_SECONDS:
            continue
        samples = waveform[int(start * SAMPLE_RATE) : int(end * SAMPLE_RATE)]
        low_db, high_db = np.percentile(compute_block_levels(samples[:, None]), [10, 95])
        if high_db - low_db >= _MIN_SPEECH_RANGE_DB:
            yield start, samples / np.abs(samples).max()
