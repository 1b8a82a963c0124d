"""Chen et al.'s pseudo-speakers: the source's own embedding, plus noise of a fixed norm."""

from typing import Any

import jax
import numpy as np
from scipy import linalg

from vpjax.config.system import NoiseSamplerConfig
from vpjax.pseudo_speakers.pool import SpeakerPool
from vpjax.pseudo_speakers.pool_average import Affinity
from vpjax.pseudo_speakers.types import GetSource, KeyedRandom, PseudoSpeaker, PseudoSpeakerSampler
from vpjax.speaker.similarity import compute_cosine_similarity

_F0_NEIGHBOR_COUNT = 5  # the nearest pool speakers, whose F0 the pseudo-speaker gets
_GRADIENT_STEP_SIZE = 0.05  # as a fraction of the noise's norm

_Vector = Any  # a NumPy array, or a JAX tracer under `grad`


class NoiseSampler(PseudoSpeakerSampler):
    """Perturbs the source's embedding.

    The noise is Gaussian with the pool's covariance, since the synthesizers are trained to ignore white noise. The sum
    is rescaled to a typical distance from the pool's mean, since they cannot synthesize a voice far outside the pool.

    Args:
        config: The noise's norm and the number of gradient steps.
        pool: The speaker pool.
        embedding_space: The speaker models whose joined embeddings are perturbed.
        affinity: The differentiable score that the gradient steps lower; None without such steps.
    """

    def __init__(
        self, config: NoiseSamplerConfig, pool: SpeakerPool, embedding_space: tuple[str, ...], affinity: Affinity | None
    ) -> None:
        self._config = config
        self._pool = pool
        self.embedding_space = embedding_space
        embeddings = pool.join_embeddings(embedding_space)
        self._mean = embeddings.mean(axis=0)
        self._centered_embeddings = embeddings - self._mean
        # A component outside the pool's span would get no noise, so it is projected out.
        self._basis = linalg.orth(self._centered_embeddings.T)
        self._radius = float(np.median(np.linalg.norm(self._centered_embeddings, axis=1)))

        self._compute_gradient = None
        if affinity:

            def score_against_source(weights: _Vector, source: _Vector) -> _Vector:
                return affinity(self._perturb_embedding(weights, source)[None], source[None])[0, 0]

            self._compute_gradient = jax.jit(jax.grad(score_against_source))

    def sample_speaker(self, rng: KeyedRandom, get_source: GetSource) -> PseudoSpeaker:
        """Returns the source's embedding plus noise from `rng`, with the F0 of the nearest pool speakers."""
        source = get_source().embedding
        weights = rng.sample_normal(len(self._centered_embeddings), "noise")
        if self._compute_gradient:
            for _ in range(self._config.gradient_steps):
                with jax.default_matmul_precision("highest"):
                    gradient = np.asarray(self._compute_gradient(weights, source))
                weights = _rescale_vector(weights, 1) - _rescale_vector(gradient, _GRADIENT_STEP_SIZE)
        embedding = self._perturb_embedding(weights, source)
        [similarities] = compute_cosine_similarity((embedding - self._mean)[None], self._centered_embeddings)
        neighbors = np.argsort(similarities)[-_F0_NEIGHBOR_COUNT:]
        return PseudoSpeaker(embedding.astype(np.float32), self._pool.average_f0(neighbors))

    def _perturb_embedding(self, weights: _Vector, source: _Vector) -> _Vector:
        """Returns `source` plus the noise that mixes the centered pool embeddings by `weights`, `[speakers]`."""
        noise = _rescale_vector(weights @ self._centered_embeddings, self._config.size * self._radius)
        projected_source = (source - self._mean) @ self._basis @ self._basis.T
        return self._mean + _rescale_vector(projected_source + noise, self._radius)


def _rescale_vector(vector: _Vector, norm: float) -> _Vector:
    return vector * norm / ((vector**2).sum() + 1e-20) ** 0.5
