import numpy as np
import pytest
from scipy import stats

from vpjax.speaker.plda import Plda, estimate_covariances

WITHIN = np.array([[1.0, 0.4], [0.4, 0.5]])
BETWEEN = np.array([[0.6, -0.3], [-0.3, 2.0]])


def test_em_recovers_both_covariances():
    rng = np.random.default_rng(0)
    speakers = rng.multivariate_normal([0, 0], BETWEEN, (8000, 1))
    embeddings = speakers + rng.multivariate_normal([0, 0], WITHIN, (8000, 3))
    residuals = (embeddings - embeddings.mean(1, keepdims=True)).reshape(-1, 2)
    within, between = estimate_covariances(np.full(8000, 3), embeddings.mean(1), residuals.T @ residuals)
    np.testing.assert_allclose([within, between], [WITHIN, BETWEEN], atol=0.06)


@pytest.mark.parametrize("enrollment_count", [1, 4])
def test_score_is_the_log_likelihood_ratio_of_two_gaussians(enrollment_count):
    rng = np.random.default_rng(1)
    embeddings = (2 * rng.normal(size=(30, 1, 8)) + rng.normal(size=(30, 5, 8))).reshape(-1, 8)
    plda = Plda.fit(embeddings, np.arange(30).repeat(5), size=5, smoothing=0.1)
    pair = (plda.project(embeddings[[0, 1]]) - plda.centre).ravel()
    unwhitening = np.linalg.inv(plda.whitening)
    within = unwhitening.T @ unwhitening
    between = unwhitening.T * plda.between @ unwhitening

    def compute_log_likelihood(cross_covariance):
        covariance = np.block(
            [[between + within / enrollment_count, cross_covariance], [cross_covariance, between + within]]
        )
        return stats.multivariate_normal(cov=covariance).logpdf(pair)

    [scores] = plda.score(embeddings[:1], embeddings, enrollment_count)
    assert scores[1] == pytest.approx(compute_log_likelihood(between) - compute_log_likelihood(0 * between))
    assert scores[1:5].mean() > scores[5:].mean() + 2
