"""Runs the shipped aligner: it times the phones of a transcript, and scores alternative phones against the audio."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.checkpoints import bundled
from vpjax.checkpoints.strict_importer import Variables
from vpjax.features.mel import compute_log_mel
from vpjax.models.aligner import ALIGNER_FRAME_RATE, ALIGNER_MEL_CONFIG, Aligner, AlignerConfig
from vpjax.ops.alignment import viterbi_align
from vpjax.runtime.bucketing import BatchItem, Buckets
from vpjax.runtime.mesh import InferenceRuntime

_MAX_TOKENS = 1024
_OUTSIDE_WINDOW_PENALTY = 5.0
_BUCKETS = Buckets(min_length=8 * SAMPLE_RATE, accelerator_batch_length=512 * SAMPLE_RATE)

_MAX_HYPOTHESES = 32  # in one batch item
_MAX_HYPOTHESIS_FRAMES = 4 * ALIGNER_FRAME_RATE
_MAX_HYPOTHESIS_TOKENS = 96
_MAX_PAUSE_FRAMES = ALIGNER_FRAME_RATE // 2
_RECEPTIVE_FIELD_TOKENS = 2  # on each side of a token


@dataclasses.dataclass(frozen=True, repr=False)
class VariantQuery:
    """An aligned transcript, with alternative pronunciations of some of its words.

    Attributes:
        waveform: `[samples]` at 16 kHz.
        word_phones: The phones of each word, as they were aligned.
        token_starts: The first frame of each token of that alignment.
        candidates: By word index, the phones of each alternative.
    """

    waveform: np.ndarray
    word_phones: Sequence[str]
    token_starts: np.ndarray
    candidates: dict[int, list[str]]


@dataclasses.dataclass(frozen=True, repr=False)
class _Hypothesis:
    """One candidate between its neighbouring words."""

    tokens: list[int]
    scored_tokens: range  # the indices in `tokens` that are aligned; the others only give context
    frames: range


def compute_token_spans(word_phones: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the index of each word's first token and of the token after its last, given each word's phones."""
    phone_counts = np.array([len(phones) for phones in word_phones], int)
    end_indices = np.cumsum(phone_counts + 1)
    return end_indices - phone_counts, end_indices


class PhoneAligner:
    """Aligns phones to 16 kHz waveforms, in frames of 25 ms.

    A transcript's tokens are a silence, each character of its phones with a space between words, and another silence.

    Args:
        runtime: The devices to run on.
    """

    def __init__(self, runtime: InferenceRuntime) -> None:
        config, variables = bundled.load_checkpoint(bundled.get_bundled_path("aligner"))
        self._config = AlignerConfig(**config)
        model = Aligner(self._config)

        def score_frames(
            variables: Variables, lengths: jax.Array, samples: jax.Array, tokens: jax.Array, token_counts: jax.Array
        ) -> tuple[jax.Array, jax.Array]:
            mel, mel_frame_counts = compute_log_mel(samples, lengths, ALIGNER_MEL_CONFIG)
            frame_counts = mel_frame_counts // 2
            return model.bind(variables)(mel, frame_counts, tokens, token_counts[:, 0]), frame_counts

        def align(variables: Variables, lengths: jax.Array, samples: jax.Array, *text: jax.Array) -> jax.Array:
            tokens, token_counts, earliest_seconds, latest_seconds = text
            scores, frame_counts = score_frames(variables, lengths, samples, tokens, token_counts)
            seconds = jnp.arange(scores.shape[1])[:, None] / ALIGNER_FRAME_RATE
            is_outside = (seconds < earliest_seconds[:, None]) | (seconds > latest_seconds[:, None])
            return viterbi_align(scores - _OUTSIDE_WINDOW_PENALTY * is_outside, frame_counts, token_counts[:, 0])

        def score(variables: Variables, lengths: jax.Array, samples: jax.Array, *text: jax.Array) -> jax.Array:
            tokens, token_counts, crops = text
            scores, _ = score_frames(variables, lengths, samples, tokens, token_counts)
            return jax.vmap(_score_crops)(scores, crops)

        variables = runtime.replicate_variables(variables)
        self._align = runtime.build_batched_function(align, variables, _BUCKETS, self._config)
        self._score = runtime.build_batched_function(score, variables, _BUCKETS, self._config)

    def align_phones(
        self, waveforms: Sequence[np.ndarray], phones: Sequence[str], windows: Sequence[np.ndarray] | None = None
    ) -> list[np.ndarray | None]:
        """Returns the first frame of each token, for each waveform; None if it has no phones, or more than fit.

        Args:
            waveforms: Mono waveforms, each `[samples]`.
            phones: Each waveform's phones, with a space between words.
            windows: For each waveform, `[2, tokens]` seconds: a token outside its interval is penalized.
        """
        items = {}
        for index, waveform in enumerate(waveforms):
            tokens = self._config.tokenize_phones(phones[index])
            if phones[index] and len(tokens) <= min(_MAX_TOKENS, len(waveform) * ALIGNER_FRAME_RATE // SAMPLE_RATE):
                limits = np.full((2, _MAX_TOKENS), [[-np.inf], [np.inf]], np.float32)
                if windows:
                    limits[:, : len(tokens)] = windows[index]
                items[index] = BatchItem((waveform,), (*_pad_tokens(tokens), *limits))

        token_starts: list[np.ndarray | None] = [None] * len(waveforms)
        for index, path in zip(items, self._align(list(items.values())), strict=True):
            token_starts[index] = np.searchsorted(path, np.arange(len(phones[index]) + 2))
        return token_starts

    def score_variants(self, queries: Sequence[VariantQuery]) -> list[dict[int, np.ndarray]]:
        """Returns for each of the `queries`, by word index, the log score of the best path through each candidate.

        Only the scores of one word are comparable. A candidate with more phones than frames gets -inf.
        """
        items = []
        hypothesis_counts = []
        for query in queries:
            tokens = self._config.tokenize_phones(" ".join(query.word_phones))
            groups = [self._list_hypotheses(query, tokens, word_index) for word_index in query.candidates]
            for hypotheses in _pack_groups(groups):
                items.append(_build_scoring_item(query.waveform, hypotheses))
                hypothesis_counts.append(len(hypotheses))

        padded_scores = zip(self._score(items), hypothesis_counts, strict=True)
        scores = itertools.chain.from_iterable(item_scores[:count] for item_scores, count in padded_scores)
        return [
            {index: np.fromiter(scores, float, len(candidates)) for index, candidates in query.candidates.items()}
            for query in queries
        ]

    def _list_hypotheses(self, query: VariantQuery, tokens: list[int], word_index: int) -> list[_Hypothesis]:
        """Puts each candidate between the neighbouring words, whose boundaries with it may then move."""
        boundaries = [*query.token_starts.tolist(), len(query.waveform) * ALIGNER_FRAME_RATE // SAMPLE_RATE]
        start_indices, end_indices = (indices.tolist() for indices in compute_token_spans(query.word_phones))
        word_start = start_indices[word_index]
        word_end = end_indices[word_index]
        first_token = start_indices[word_index - 1] if word_index else 0
        is_last_word = word_index == len(end_indices) - 1
        end_token = word_end + 1 if is_last_word else end_indices[word_index + 1]
        frames = range(boundaries[first_token], boundaries[end_token])

        candidates = [self._config.tokenize_phones(phones)[1:-1] for phones in query.candidates[word_index]]
        context_count = (word_start - first_token) + (end_token - word_end)
        if len(frames) > _MAX_HYPOTHESIS_FRAMES or context_count + max(map(len, candidates)) > _MAX_HYPOTHESIS_TOKENS:
            # Beside a long pause or word, only the spaces around the word are aligned.
            first_token = word_start - 1
            end_token = word_end + 1
            first_frame = max(boundaries[first_token], boundaries[word_start] - _MAX_PAUSE_FRAMES)
            frames = range(first_frame, boundaries[end_token])[:_MAX_HYPOTHESIS_FRAMES]

        context_start = max(first_token - _RECEPTIVE_FIELD_TOKENS, 0)
        prefix = tokens[context_start:word_start]
        suffix = tokens[word_end : end_token + _RECEPTIVE_FIELD_TOKENS]
        return [
            _Hypothesis(
                tokens=prefix + candidate + suffix,
                scored_tokens=range(first_token - context_start, len(prefix) + len(candidate) + end_token - word_end),
                frames=frames,
            )
            for candidate in candidates
        ]


def _pad_tokens(tokens: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Returns `tokens` padded to `[_MAX_TOKENS]`, and their count as `[1]`."""
    padded_tokens = np.zeros(_MAX_TOKENS, np.int32)
    padded_tokens[: len(tokens)] = tokens
    return padded_tokens, np.array([len(tokens)], np.int32)


def _pack_groups(groups: Sequence[list[_Hypothesis]]) -> Iterator[list[_Hypothesis]]:
    """Packs hypotheses into batch items. A group stays in one item, since scores are normalized over its tokens."""
    packed: list[_Hypothesis] = []
    for group in groups:
        token_count = sum(len(hypothesis.tokens) for hypothesis in packed + group)
        if len(packed + group) > _MAX_HYPOTHESES or token_count > _MAX_TOKENS:
            yield packed
            packed = []
        packed += group
    if packed:
        yield packed


def _build_scoring_item(waveform: np.ndarray, hypotheses: Sequence[_Hypothesis]) -> BatchItem:
    tokens: list[int] = []
    crops = np.ones((_MAX_HYPOTHESES, 4), np.int32)
    for index, hypothesis in enumerate(hypotheses):
        first_token = len(tokens) + hypothesis.scored_tokens.start
        crops[index] = hypothesis.frames.start, len(hypothesis.frames), first_token, len(hypothesis.scored_tokens)
        tokens += hypothesis.tokens
    return BatchItem((waveform,), (*_pad_tokens(tokens), crops))


def _score_crops(scores: jax.Array, crops: jax.Array) -> jax.Array:
    """Returns the best path's score `[H]` in each crop of `scores` `[T, N]`.

    Each row of `crops` `[H, 4]` holds a first frame, a frame count, a first token and a token count.
    """
    first_frames, frame_counts, first_tokens, token_counts = crops.T
    frame_offsets = jnp.arange(_MAX_HYPOTHESIS_FRAMES)
    frame_indices = first_frames[:, None, None] + frame_offsets[:, None]
    token_indices = first_tokens[:, None, None] + jnp.arange(_MAX_HYPOTHESIS_TOKENS)
    cropped_scores = scores.at[frame_indices, token_indices].get(mode="clip")
    paths = viterbi_align(cropped_scores, frame_counts, token_counts)
    path_scores = jnp.take_along_axis(cropped_scores, paths[..., None], axis=-1)[..., 0]
    totals = path_scores.sum(axis=1, where=frame_offsets < frame_counts[:, None])
    return jnp.where(token_counts <= frame_counts, totals, -jnp.inf)
