"""Runs a Sortformer on audio of any length, with the arrival-order speaker cache of Medennikov et al. (2025).

Each window starts with the frames that best represent each speaker so far. The network numbers speakers in order of
appearance, so they keep their numbers from window to window.
"""

import dataclasses
from collections.abc import Callable

import numpy as np

_MIN_PROBABILITY = 0.25  # a floor under the logarithms in a frame's score
_RECENCY_BONUS = 0.05
# Fractions of a speaker's quota of cached frames.
_MIN_CLEAN_FRACTION = 0.5  # A speaker with this many frames without overlap has no other frames cached.
_BONUSES_BY_FRACTION = {0.75: 2 * np.log(2), 1.5: np.log(2)}  # for each speaker's best frames, so that none is evicted


@dataclasses.dataclass(frozen=True)
class WindowConfig:
    """The parts of a window, in the network's 80 ms frames. The new frames lie between `recent` and `lookahead`.

    Attributes:
        total: The length of a window.
        cache: The capacity of the speaker cache.
        recent: The frames just before the new ones.
        lookahead: The frames just after the new ones, which the next window classifies.
    """

    total: int = 704
    cache: int = 264
    recent: int = 40
    lookahead: int = 40


class StreamingClassifier:
    """Computes the speaker probabilities of one channel's embeddings as they arrive, in constant memory.

    Args:
        classify: Maps a window's embeddings `[T, width]` to probabilities `[T, subframes, speakers]`.
        silence_embedding: `[width]`, which follows each speaker's frames in the cache.
        config: The parts of a window.
    """

    def __init__(
        self, classify: Callable[[np.ndarray], np.ndarray], silence_embedding: np.ndarray, config: WindowConfig
    ) -> None:
        self._classify = classify
        self._silence_embedding = silence_embedding
        self._config = config
        self._embeddings = np.zeros((0, len(silence_embedding)), np.float32)  # cached, then recent, then pending
        self._context_count = 0  # cached and recent frames
        self._cached_probabilities: np.ndarray | None = None  # None until frames have been evicted

    def push_embeddings(self, embeddings: np.ndarray) -> list[np.ndarray]:
        """Appends `embeddings`, `[T, width]`. Returns `[T', subframes, speakers]` for each window that is now full."""
        self._embeddings = np.concatenate([self._embeddings, embeddings])
        results = []
        while len(self._embeddings) > self._config.total:
            probabilities = self._classify(self._embeddings[: self._config.total])
            end = self._config.total - self._config.lookahead
            results.append(probabilities[self._context_count : end])
            self._update_cache(probabilities[: end - self._config.recent].mean(axis=1))
        return results

    def flush_embeddings(self) -> list[np.ndarray]:
        """Returns the probabilities of the remaining frames, as `push_embeddings` does. Call it once, at the end."""
        if len(self._embeddings) == self._context_count:
            return []
        return [self._classify(self._embeddings)[self._context_count :]]

    def _update_cache(self, probabilities: np.ndarray) -> None:
        """Reduces the first frames, whose `probabilities` are `[T, speakers]`, to the cache's capacity."""
        if self._cached_probabilities is not None:
            probabilities[: self._config.cache] = self._cached_probabilities
        candidates, later_embeddings = np.split(self._embeddings, [len(probabilities)])
        indices = select_cached_frames(probabilities, self._config.cache)
        self._cached_probabilities = np.pad(probabilities, ((0, 1), (0, 0)))[indices]
        cached_embeddings = np.vstack([candidates, self._silence_embedding])[indices]
        self._embeddings = np.concatenate([cached_embeddings, later_embeddings])
        self._context_count = self._config.cache + self._config.recent


def select_cached_frames(probabilities: np.ndarray, capacity: int) -> np.ndarray:
    """Chooses the frames that represent the speakers best.

    Args:
        probabilities: `[T, speakers]`, the cache's frames followed by newer ones.
        capacity: The number of frames to choose, which is less than `T`.

    Returns:
        `[capacity]` frame indices, by speaker and then by time. The index `T` stands for silence, which follows each
        speaker and fills the end.
    """
    frame_count, speaker_count = probabilities.shape
    quota = capacity // speaker_count - 1
    scores = _score_frames(probabilities, int(quota * _MIN_CLEAN_FRACTION)).T
    scores[:, capacity:] += _RECENCY_BONUS
    ranks = np.argsort(-scores, kind="stable").argsort()
    for fraction, bonus in _BONUSES_BY_FRACTION.items():
        scores[ranks < int(quota * fraction)] += bonus

    scores = np.pad(scores, ((0, 0), (0, 1)), constant_values=np.inf).ravel()
    best = np.argsort(-scores, kind="stable")[:capacity]
    indices = np.sort(best[scores[best] > -np.inf]) % (frame_count + 1)
    return np.pad(indices, (0, capacity - len(indices)), constant_values=frame_count)


def _score_frames(probabilities: np.ndarray, min_clean_count: int) -> np.ndarray:
    """Returns `[T, speakers]`: the log of twice the probability that only this speaker talks, or -inf to exclude."""
    log_active = np.log(np.maximum(probabilities, _MIN_PROBABILITY))
    log_inactive = np.log(np.maximum(1 - probabilities, _MIN_PROBABILITY))
    scores = log_active - log_inactive + log_inactive.sum(axis=1, keepdims=True) + np.log(2)
    is_active = probabilities > 0.5
    is_clean = is_active & (scores > 0)
    is_eligible = np.where(is_clean.sum(axis=0) >= min_clean_count, is_clean, is_active)
    return np.where(is_eligible, scores, -np.inf)
