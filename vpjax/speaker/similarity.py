"""Similarity between speaker embeddings."""

import numpy as np


def compute_cosine_similarity(enrolled: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Computes the cosine similarity of every pair of an enrolment and a trial embedding.

    Args:
        enrolled: Embeddings, shape `[N, D]`.
        trials: Embeddings, shape `[M, D]`.

    Returns:
        Similarities from -1 to 1, shape `[N, M]`.
    """
    unit_enrolled = enrolled / np.linalg.norm(enrolled, axis=-1, keepdims=True)
    unit_trials = trials / np.linalg.norm(trials, axis=-1, keepdims=True)
    return unit_enrolled @ unit_trials.T
