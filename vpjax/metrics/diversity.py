"""How diverse generated speaker embeddings are, and how close they come to real speakers."""

import numpy as np
from scipy.spatial import distance


def compute_diversity_metrics(generated: np.ndarray, real: np.ndarray, speakers: np.ndarray) -> dict[str, float]:
    """Compares generated embeddings with real ones.

    Args:
        generated: Generated embeddings, `[M, size]`.
        real: Real utterances' embeddings, `[N, size]`.
        speakers: The speaker of each real utterance, `[N]`.

    Returns:
        `spread`, the mean distance between generated embeddings, and `nearest_real`, their median distance to the
        nearest real one, each as a ratio to that between different real speakers; and `highest_cosine` to any real one.
    """
    real_distances = distance.cdist(real, real)
    nontarget_mask = speakers[:, None] != speakers
    nearest_nontarget_distances = np.where(nontarget_mask, real_distances, np.inf).min(axis=1)
    nearest_real_distances = distance.cdist(generated, real).min(axis=1)
    return {
        "spread": float(distance.pdist(generated).mean() / real_distances[nontarget_mask].mean()),
        "nearest_real": float(np.median(nearest_real_distances) / np.median(nearest_nontarget_distances)),
        "highest_cosine": float(1 - distance.cdist(generated, real, "cosine").min()),
    }
