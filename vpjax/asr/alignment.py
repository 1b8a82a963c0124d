"""Gives recognized words their pronunciation, their exact times, their level and, on request, their F0."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np

from vpjax.asr.phone_aligner import PhoneAligner, VariantQuery, compute_token_spans
from vpjax.asr.types import WORD_F0_RATE, Word
from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.errors import UsageError
from vpjax.features.pitch import PitchConfig, track_pitch
from vpjax.models.aligner import ALIGNER_FRAME_RATE, PHONE_ONSET_LEAD_SECONDS
from vpjax.runtime.bucketing import BatchItem, Buckets
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.text.types import G2P, Variant

_CTC_SLACK_SECONDS = 0.4  # how far a phone may lie outside its word's CTC spikes
_ACOUSTIC_SCALE = 1 / 8  # Neighbouring frames are far from independent, so a path's score overstates the evidence.
_VARIANT_PASSES = 2
_BUCKETS = Buckets(min_length=8 * SAMPLE_RATE, accelerator_batch_length=512 * SAMPLE_RATE)


@dataclasses.dataclass(repr=False)
class _Alignment:
    """A transcript while it is aligned to its waveform."""

    waveform: np.ndarray
    words: list[Word]
    word_phones: list[str]
    variants: dict[int, list[Variant]]  # by word index
    token_starts: np.ndarray | None = None  # frames; None if the transcript is longer than the aligner takes


def phonemize_phrase(g2p: G2P, words: Sequence[Word]) -> list[str]:
    """Returns the phones of each of the `words`: its `phones` if they are set, and otherwise those from `g2p`."""
    if all(word.phones for word in words):
        word_phones = [word.phones or "" for word in words]
    else:
        word_phones = g2p.phonemize_words([word.text for word in words], [word.phones for word in words])
    if len(word_phones) != len(words) or not all(word_phones):
        raise UsageError(f"phonemize_words must return one non-empty string for each of the {len(words)} words.")
    if unknown_phones := set("".join(word_phones)) - g2p.phone_inventory:
        raise UsageError(f"The phones {sorted(unknown_phones)} are not in the G2P's phone_inventory.")
    return list(word_phones)


class WordAligner:
    """Aligns recognized words to their waveforms.

    Args:
        g2p: Gives the words' phones and their variants.
        runtime: The devices to run on.
        with_f0: Whether to give each word its F0 contour.
    """

    def __init__(self, g2p: G2P, runtime: InferenceRuntime, with_f0: bool) -> None:
        def track_f0(_: None, lengths: jax.Array, samples: jax.Array) -> jax.Array:
            return track_pitch(samples, lengths, PitchConfig(SAMPLE_RATE, SAMPLE_RATE // WORD_F0_RATE))

        self._g2p = g2p
        self._aligner = PhoneAligner(runtime)
        self._track_f0 = runtime.build_batched_function(track_f0, None, _BUCKETS) if with_f0 else None

    def align_transcripts(
        self,
        waveforms: Sequence[np.ndarray],
        transcripts: Sequence[list[Word]],
        slack_seconds: float = _CTC_SLACK_SECONDS,
    ) -> list[list[Word]]:
        """Returns the `transcripts` of the 16 kHz mono `waveforms`, with each word annotated.

        A phone is penalized if it lies more than `slack_seconds` outside its word's given times.
        """
        alignments = [self._start_alignment(*pair) for pair in zip(waveforms, transcripts, strict=True)]
        self._align_words(alignments, slack_seconds)
        # A wrong variant misplaces its neighbours and so biases their scores. The second pass corrects those.
        pending = alignments
        for _ in range(_VARIANT_PASSES):
            pending = self._choose_variants(pending)
            self._align_words(pending, slack_seconds)

        f0_contours: Sequence[np.ndarray | None] = [None] * len(waveforms)
        if self._track_f0:
            f0_contours = self._track_f0([BatchItem((waveform,)) for waveform in waveforms])
        return list(map(_annotate_words, alignments, f0_contours))

    def _start_alignment(self, waveform: np.ndarray, words: list[Word]) -> _Alignment:
        has_phones = any(word.phones for word in words)
        variants = {} if has_phones else self._g2p.list_variants([word.text for word in words])
        return _Alignment(waveform, list(words), phonemize_phrase(self._g2p, words), variants)

    def _align_words(self, alignments: Sequence[_Alignment], slack_seconds: float) -> None:
        """Sets the `token_starts` of each of the `alignments`."""
        token_starts = self._aligner.align_phones(
            [alignment.waveform for alignment in alignments],
            [" ".join(alignment.word_phones) for alignment in alignments],
            [_compute_token_windows(alignment.words, alignment.word_phones, slack_seconds) for alignment in alignments],
        )
        for alignment, starts in zip(alignments, token_starts, strict=True):
            alignment.token_starts = starts

    def _choose_variants(self, alignments: Sequence[_Alignment]) -> list[_Alignment]:
        """Gives each ambiguous word its likeliest variant, and returns the alignments whose phones changed."""
        ambiguous = []
        queries = []
        for alignment in alignments:
            if alignment.variants and alignment.token_starts is not None:
                candidates = {
                    index: [variant.phones for variant in variants] for index, variants in alignment.variants.items()
                }
                queries.append(
                    VariantQuery(alignment.waveform, alignment.word_phones, alignment.token_starts, candidates)
                )
                ambiguous.append(alignment)

        changed = []
        for alignment, scores_by_word in zip(ambiguous, self._aligner.score_variants(queries), strict=True):
            has_other_phones = False
            for index, variants in alignment.variants.items():
                log_posteriors = _ACOUSTIC_SCALE * scores_by_word[index] + [variant.log_prior for variant in variants]
                phones = variants[log_posteriors.argmax()].phones
                alignment.words[index] = dataclasses.replace(alignment.words[index], phones=phones)
                has_other_phones |= phones != alignment.word_phones[index]
            if not has_other_phones:
                continue
            word_phones = phonemize_phrase(self._g2p, alignment.words)
            if word_phones != alignment.word_phones:
                alignment.word_phones = word_phones
                changed.append(alignment)
        return changed


def _compute_token_windows(words: list[Word], word_phones: list[str], slack_seconds: float) -> np.ndarray:
    """Returns the earliest and latest second of each token, `[2, tokens]`.

    A space is bounded by its two words too. Otherwise it could absorb a silence elsewhere, and drag words with it.
    """
    token_counts = [len(phones) + 1 for phones in word_phones]
    windows = np.full((2, sum(token_counts) + 1), [[-np.inf], [np.inf]], np.float32)
    windows[0, 1:] = np.repeat([word.start - slack_seconds for word in words], token_counts)
    windows[1, :-1] = np.repeat([word.end + slack_seconds for word in words], token_counts)
    return windows


def _annotate_words(alignment: _Alignment, f0_contour: np.ndarray | None) -> list[Word]:
    """Returns the words of `alignment` with their aligned times, their levels and their parts of `f0_contour`."""
    if alignment.token_starts is None:  # The ASR model's times stand.
        starts = [word.start for word in alignment.words]
        ends = [word.end for word in alignment.words]
    else:
        frames = alignment.token_starts[np.array(compute_token_spans(alignment.word_phones))]
        starts, ends = np.maximum(frames / ALIGNER_FRAME_RATE - PHONE_ONSET_LEAD_SECONDS, 0).tolist()
    # The last phone continues into the space after it.
    intervals = [(start, end + PHONE_ONSET_LEAD_SECONDS) for start, end in zip(starts, ends, strict=True)]
    f0_parts: list[np.ndarray | None] = [None] * len(intervals)
    if f0_contour is not None:
        f0_parts = [
            f0_contour[round(start * WORD_F0_RATE) : round(end * WORD_F0_RATE)].copy() for start, end in intervals
        ]
    levels_db = _measure_levels(alignment.waveform, intervals)
    return [
        dataclasses.replace(word, start=start, end=end, level_db=level_db, f0_hz=f0_hz)
        for word, start, end, level_db, f0_hz in zip(alignment.words, starts, ends, levels_db, f0_parts, strict=True)
    ]


def _measure_levels(waveform: np.ndarray, intervals: Sequence[tuple[float, float]]) -> list[float]:
    """Returns the level in dB of the 16 kHz `waveform` in each of the `intervals`, which are in seconds."""
    if not intervals:
        return []
    bounds = np.clip(np.multiply(intervals, SAMPLE_RATE), 0, len(waveform)).astype(int)
    sample_counts = bounds[:, 1] - bounds[:, 0]
    powers = np.zeros(len(waveform) + 1, np.float32)  # A bound may equal the length.
    np.square(waveform, out=powers[:-1])
    # One call for all words releases the GIL once. Every second sum is that of a gap between two intervals.
    energies = np.add.reduceat(powers, bounds.ravel())[::2] * (sample_counts > 0)
    return (10 * np.log10(energies / np.maximum(sample_counts, 1) + 1e-20)).tolist()
