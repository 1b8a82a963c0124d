"""Srivastava et al.'s pseudo-speakers: the mean of some pool speakers, chosen by distance, proximity and gender."""

import warnings
from collections.abc import Callable

import numpy as np

from vpjax.config.system import PoolSamplerConfig
from vpjax.errors import UsageError
from vpjax.pseudo_speakers.pool import SpeakerPool
from vpjax.pseudo_speakers.types import (
    GetSource,
    KeyedRandom,
    PseudoSpeaker,
    PseudoSpeakerSampler,
    select_lowest_ranked,
)

Affinity = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from [N, size] and [M, size] to [N, M] scores
_SEX_NEIGHBOR_COUNT = 7  # the nearest pool speakers, whose majority sex is taken for the source's


class PoolAverageSampler(PseudoSpeakerSampler):
    """Averages pool speakers.

    Args:
        config: How to choose them.
        pool: The speaker pool.
        embedding_space: The speaker models whose joined embeddings are averaged.
        affinity: Scores pairs of embeddings; higher means more similar.
    """

    def __init__(
        self, config: PoolSamplerConfig, pool: SpeakerPool, embedding_space: tuple[str, ...], affinity: Affinity
    ) -> None:
        self._config = config
        self._pool = pool
        self._affinity = affinity
        self.embedding_space = embedding_space
        self._embeddings = pool.join_embeddings(embedding_space)
        self._is_female = pool.compute_female_mask()

        self._clusters = {}
        candidate_is_female = self._is_female
        if config.proximity in ("dense", "sparse"):
            self._clusters = _find_clusters(affinity(self._embeddings, self._embeddings))
            if not self._clusters:
                raise UsageError(
                    f"The speakers of the pool {pool.name} form no clusters, which "
                    f"pool.proximity={config.proximity} needs. Choose another pool.proximity."
                )
            candidate_is_female = self._is_female[list(self._clusters)]
        if config.gender != "any" and np.bincount(candidate_is_female, minlength=2).min() < 2:
            unit = "clusters" if self._clusters else "speakers"
            raise UsageError(
                f"The pool {pool.name} has too few {unit} of one sex for pool.gender={config.gender}. "
                "Set pool.gender=any."
            )

    def sample_speaker(self, rng: KeyedRandom, get_source: GetSource) -> PseudoSpeaker:
        """Returns the mean of the pool speakers that `rng` ranks first among those that the source leaves."""
        config = self._config
        pool_size = len(self._embeddings)
        source = get_source()
        [affinities] = self._affinity(source.embedding[None], self._embeddings)
        candidates = self._select_gender(rng, source.sex, affinities)
        averaged_count = config.averaged * config.candidates * len(candidates)
        if self._clusters:
            candidates = self._select_cluster(candidates, affinities, rng.sample_uniform(pool_size, "cluster"))
            averaged_count = config.averaged * len(candidates)
        elif config.proximity != "random":
            ranks = affinities if config.proximity == "far" else -affinities
            candidates = select_lowest_ranked(candidates, config.candidates * len(candidates), ranks)
        members = select_lowest_ranked(candidates, averaged_count, rng.sample_uniform(pool_size, "members"))
        return PseudoSpeaker(self._embeddings[members].mean(axis=0), self._pool.average_f0(members))

    def _select_gender(self, rng: KeyedRandom, source_sex: str, affinities: np.ndarray) -> np.ndarray:
        """Returns the indices of the pool speakers of the target gender."""
        gender = self._config.gender
        if gender == "any":
            return np.arange(len(affinities))
        if gender == "random":
            target_is_female = rng.sample_uniform(1, "gender")[0] < 0.5
            return np.flatnonzero(self._is_female == target_is_female)
        if source_sex:
            source_is_female = source_sex == "f"
        else:
            neighbors = np.argsort(affinities)[-_SEX_NEIGHBOR_COUNT:]
            source_is_female = bool(self._is_female[neighbors].mean() > 0.5)
        target_is_female = source_is_female if gender == "same" else not source_is_female
        return np.flatnonzero(self._is_female == target_is_female)

    def _select_cluster(self, candidates: np.ndarray, affinities: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """Returns the members of one cluster whose exemplar is a candidate, but never of the source's nearest."""
        exemplars = np.intersect1d(candidates, list(self._clusters))
        if len(exemplars) > 1:
            exemplars = np.delete(exemplars, affinities[exemplars].argmax())
        sign = -1 if self._config.proximity == "dense" else 1
        ordered_exemplars = sorted(exemplars, key=lambda exemplar: sign * len(self._clusters[exemplar]))
        chosen_exemplar = min(ordered_exemplars[: self._config.clusters], key=lambda exemplar: ranks[exemplar])
        return self._clusters[chosen_exemplar]


def _find_clusters(affinities: np.ndarray) -> dict[int, np.ndarray]:
    """Returns each exemplar's members, by affinity propagation. A single speaker is not a cluster."""
    from sklearn import cluster, exceptions  # It is slow to import.

    try:
        with warnings.catch_warnings(action="error", category=exceptions.ConvergenceWarning):
            # The paper's damping of 0.5 can oscillate indefinitely.
            exemplars, labels = cluster.affinity_propagation(affinities, damping=0.7, max_iter=1000, random_state=0)
    except exceptions.ConvergenceWarning:
        return {}
    clusters = {int(exemplar): np.flatnonzero(labels == label) for label, exemplar in enumerate(exemplars)}
    return {exemplar: members for exemplar, members in clusters.items() if len(members) > 1}
