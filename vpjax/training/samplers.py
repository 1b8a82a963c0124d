"""Samplers that choose each step's examples from the seed and the step alone, so a checkpoint needs no data state."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt


class BucketingSampler:
    """Batches examples of similar length, and visits each example once per epoch.

    Attributes:
        padded_lengths: The length that each bucket is padded to, in ascending order.
        members: The indices of each bucket's examples.
        batch_sizes: The number of rows in each bucket's batches.
    """

    def __init__(
        self, lengths: Sequence[int], max_buckets: int, frames_per_batch: int, length_multiple: int, seed: int = 0
    ) -> None:
        """Chooses the buckets.

        Args:
            lengths: Each example's length in frames.
            max_buckets: The maximum number of padded lengths.
            frames_per_batch: The limit on a batch's padded frames. A longer example is a batch by itself.
            length_multiple: Every padded length is a multiple of this.
            seed: Determines the order of each epoch.
        """
        rounded_lengths = np.ceil(np.maximum(lengths, 1) / length_multiple).astype(int) * length_multiple
        self.padded_lengths = _choose_padded_lengths(rounded_lengths, max_buckets)
        example_buckets = np.searchsorted(self.padded_lengths, rounded_lengths)
        self.members: list[np.ndarray] = []
        self.batch_sizes: list[int] = []
        self._batch_counts: list[int] = []
        for bucket, padded_length in enumerate(self.padded_lengths):
            members = np.flatnonzero(example_buckets == bucket)
            batch_size = min(max(frames_per_batch // padded_length, 1), len(members))
            self.members.append(members)
            self.batch_sizes.append(batch_size)
            self._batch_counts.append(math.ceil(len(members) / batch_size))
        self._seed = seed
        self._get_cached_epoch = functools.lru_cache(2)(self.sample_epoch)

    def sample_batch(self, batch_index: int) -> tuple[int, np.ndarray]:
        """Returns the bucket and the example indices of `batch_index`, which counts from 0 across epochs."""
        epoch, index_in_epoch = divmod(batch_index, sum(self._batch_counts))
        return self._get_cached_epoch(epoch)[index_in_epoch]

    def sample_epoch(self, epoch: int) -> list[tuple[int, np.ndarray]]:
        """Returns the bucket and the example indices of every batch in `epoch`, which counts from 0."""
        rng = np.random.default_rng([self._seed, epoch])
        batches = []
        for bucket, members in enumerate(self.members):
            for indices in np.array_split(rng.permutation(members), self._batch_counts[bucket]):
                batches.append((bucket, indices))
        return [batches[index] for index in rng.permutation(len(batches))]


def _choose_padded_lengths(lengths: np.ndarray, max_buckets: int) -> list[int]:
    """Returns the bucket lengths that minimize padding, by dynamic programming over the distinct lengths."""
    unique_lengths, counts = np.unique(lengths, return_counts=True)
    candidates = unique_lengths.tolist()
    cumulative_counts = np.cumsum(counts).tolist()
    # solutions[i] holds the fewest padded frames for the examples up to candidates[i], and the lengths that give them.
    solutions = [(count * length, [length]) for count, length in zip(cumulative_counts, candidates, strict=True)]
    for _ in range(max_buckets - 1):
        improved_solutions = []
        for index, length in enumerate(candidates):
            options = [solutions[index]]
            for previous_index, (frame_count, bucket_lengths) in enumerate(solutions[:index]):
                example_count = cumulative_counts[index] - cumulative_counts[previous_index]
                options.append((frame_count + example_count * length, [*bucket_lengths, length]))
            improved_solutions.append(min(options))
        solutions = improved_solutions
    _, padded_lengths = solutions[-1]
    return padded_lengths


class BalancedSampler:
    """Samples a group, such as a speaker, and then an example in that group, with replacement."""

    def __init__(self, groups: npt.ArrayLike, weights: npt.ArrayLike, power: float, seed: int) -> None:
        """Computes each example's probability.

        Args:
            groups: Each example's group.
            weights: Each example's weight within its group, such as its duration.
            power: A group's probability is proportional to its total weight raised to this power.
            seed: Determines the samples, together with the step.
        """
        # A corpus has millions of examples, so the arrays are updated in place, and `return_inverse` is avoided.
        weights = np.asarray(weights, np.float64)
        group_indices = np.searchsorted(np.unique(groups), groups)
        example_weights = (np.bincount(group_indices, weights) ** (power - 1))[group_indices]
        example_weights *= weights
        total_weight = example_weights.sum()
        self._cumulative_probabilities = np.cumsum(example_weights, out=example_weights)[:-1]
        self._cumulative_probabilities /= total_weight
        self._seed = seed

    def sample_indices(self, step: int, count: int) -> tuple[np.ndarray, np.random.Generator]:
        """Returns `count` example indices for `step`, and the step's random generator for any further choices."""
        rng = np.random.default_rng([self._seed, step])
        return np.searchsorted(self._cumulative_probabilities, rng.random(count)), rng
