"""The x-vector back end: centring, LDA, length normalization and two-covariance PLDA (Ioffe 2006), as in Kaldi.

`D` is the size of an embedding, and `L` its size after LDA.
"""

import dataclasses

import numpy as np
import scipy.linalg

_EM_ITERATIONS = 10


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Plda:
    """A PLDA model. Its field names are the tensor names in a stored model.

    Attributes:
        mean: `[D]`, subtracted before LDA.
        lda: `[D, L]`.
        centre: `[L]`, subtracted after length normalization.
        whitening: `[L, L]`, which makes the within-speaker covariance the identity.
        between: `[L]`, the between-speaker covariance after whitening, which is diagonal.
    """

    mean: np.ndarray
    lda: np.ndarray
    centre: np.ndarray
    whitening: np.ndarray
    between: np.ndarray

    @classmethod
    def fit(cls, embeddings: np.ndarray, speakers: np.ndarray, size: int, smoothing: float) -> "Plda":
        """Trains a model.

        Args:
            embeddings: `[N, D]`.
            speakers: `[N]` speaker labels.
            size: The maximum `L`. It is also limited by `D`, and to one less than the number of speakers.
            smoothing: The weight, from 0 to 1, with which each covariance is shrunk towards a multiple of the identity,
                since a few speakers do not span all directions.
        """
        embeddings = embeddings.astype(np.float64)
        mean = embeddings.mean(0)
        counts, speaker_means, scatter = _compute_speaker_statistics(embeddings - mean, speakers)
        size = min(size, len(counts) - 1, len(mean))
        within = _shrink_covariance(scatter / len(embeddings), smoothing)
        _, directions = _diagonalize_covariances(speaker_means.T @ speaker_means, within)
        lda = directions[:, :size]

        projected = _normalize_length((embeddings - mean) @ lda)
        counts, speaker_means, scatter = _compute_speaker_statistics(projected, speakers)
        centre = speaker_means.mean(0)
        within, between = estimate_covariances(counts, speaker_means - centre, scatter)
        within = _shrink_covariance(within, smoothing)
        between = _shrink_covariance(between, smoothing)
        variances, whitening = _diagonalize_covariances(between, within)
        return cls(mean, lda, centre, whitening, variances)

    def adapt_to_domain(self, embeddings: np.ndarray, speakers: np.ndarray, weight: float, smoothing: float) -> "Plda":
        """Returns a copy that is adapted to another domain (Garcia-Romero and McCree 2014).

        Args:
            embeddings: `[N, D]`, from the new domain.
            speakers: `[N]` speaker labels.
            weight: The weight, from 0 to 1, of the new domain's covariances.
            smoothing: As for `fit`, for the new within-speaker covariance.
        """
        recentred = dataclasses.replace(self, mean=embeddings.mean(0, np.float64))
        whitened = recentred.project(embeddings) @ self.whitening
        counts, speaker_means, scatter = _compute_speaker_statistics(whitened, speakers)
        whitened_mean = speaker_means.mean(0)
        within, between = estimate_covariances(counts, speaker_means - whitened_mean, scatter)
        within = weight * _shrink_covariance(within, smoothing) + (1 - weight) * np.eye(len(within))
        between = weight * between + (1 - weight) * np.diag(self.between)
        variances, whitening = _diagonalize_covariances(between, within)
        centre = np.linalg.solve(self.whitening.T, whitened_mean)
        return dataclasses.replace(recentred, centre=centre, whitening=self.whitening @ whitening, between=variances)

    def project(self, embeddings: np.ndarray) -> np.ndarray:
        """Applies centring, LDA and length normalization to `embeddings`, from `[N, D]` to `[N, L]`."""
        return _normalize_length((embeddings - self.mean) @ self.lda)

    def score(self, enrolled: np.ndarray, trials: np.ndarray, counts: np.ndarray | int = 1) -> np.ndarray:
        """Scores every pair of an enrollment and a trial.

        Args:
            enrolled: `[N, D]`, each speaker's mean enrollment embedding.
            trials: `[M, D]` trial embeddings.
            counts: The number of embeddings in each mean: `[N]`, or one number for all.

        Returns:
            `[N, M]` log-likelihood ratios of the same speaker to different speakers.
        """
        enrolled = (self.project(enrolled) - self.centre) @ self.whitening
        trials = (self.project(trials) - self.centre) @ self.whitening
        # A target trial is Gaussian with this mean and variance, and a nontarget one has mean zero.
        signal_to_noise = np.broadcast_to(counts, len(enrolled))[:, None] * self.between
        target_mean = signal_to_noise / (signal_to_noise + 1) * enrolled
        target_variance = 1 + self.between / (signal_to_noise + 1)
        nontarget_variance = 1 + self.between
        constant_terms = np.log(nontarget_variance / target_variance) - target_mean**2 / target_variance
        quadratic = (1 / nontarget_variance - 1 / target_variance) @ (trials**2).T
        linear = (target_mean / target_variance) @ trials.T
        return (constant_terms.sum(1, keepdims=True) + quadratic) / 2 + linear


def estimate_covariances(
    counts: np.ndarray, speaker_means: np.ndarray, scatter: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Estimates the two-covariance model by expectation-maximization.

    Args:
        counts: `[S]`, the number of embeddings of each of `S` speakers.
        speaker_means: `[S, L]`, centred.
        scatter: `[L, L]`, the scatter matrix of the embeddings about their speakers' means.

    Returns:
        The within-speaker and the between-speaker covariance, each `[L, L]`.
    """
    speaker_count = len(speaker_means)
    within = _shrink_covariance(scatter / counts.sum(), 0)
    between = _shrink_covariance(speaker_means.T @ speaker_means / speaker_count, 0)
    for _ in range(_EM_ITERATIONS):
        # With fewer embeddings than dimensions, `within` is singular.
        variances, whitening = _diagonalize_covariances(between, _shrink_covariance(within, 1e-6))
        unwhitening = np.linalg.inv(whitening)
        observed_means = speaker_means @ whitening
        posterior_variances = variances / (counts[:, None] * variances + 1)
        posterior_means = counts[:, None] * posterior_variances * observed_means
        residuals = observed_means - posterior_means
        between_scatter = posterior_means.T @ posterior_means + np.diag(posterior_variances.sum(0))
        residual_scatter = residuals.T * counts @ residuals + np.diag(counts @ posterior_variances)
        between = unwhitening.T @ between_scatter @ unwhitening / speaker_count
        within = (scatter + unwhitening.T @ residual_scatter @ unwhitening) / counts.sum()
    return within, between


def _compute_speaker_statistics(vectors: np.ndarray, speakers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each speaker's count and mean, and the scatter matrix about those means."""
    _, speaker_indices, counts = np.unique(speakers, return_inverse=True, return_counts=True)
    means = np.zeros((len(counts), vectors.shape[1]))
    np.add.at(means, speaker_indices, vectors / counts[speaker_indices, None])
    residuals = vectors - means[speaker_indices]
    return counts, means, residuals.T @ residuals


def _shrink_covariance(covariance: np.ndarray, weight: float) -> np.ndarray:
    mean_variance = np.trace(covariance) / len(covariance)
    return (1 - weight) * covariance + (weight * mean_variance + 1e-8) * np.eye(len(covariance))


def _diagonalize_covariances(between: np.ndarray, within: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the generalized eigenvalues and eigenvectors, with the most discriminative direction first."""
    variances, directions = scipy.linalg.eigh(between, within)
    return np.maximum(variances[::-1], 0), directions[:, ::-1]


def _normalize_length(vectors: np.ndarray) -> np.ndarray:
    # It calls no NumPy function, so that JAX can trace it.
    return vectors / ((vectors**2).mean(-1, keepdims=True) + 1e-12) ** 0.5
