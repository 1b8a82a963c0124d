"""Voice similarity matrices (Noé et al., 2020), and the two metrics that the challenge derives from them."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from vpjax.metrics.privacy import calibrate_scores

_MIN_DOMINANCE = 1e-9  # keeps G_VD finite when all voices are identical


def compute_similarity_matrices(
    score: Callable[[np.ndarray, np.ndarray], np.ndarray],
    original: np.ndarray,
    anonymized: np.ndarray,
    speakers: Sequence[str],
) -> dict[str, np.ndarray]:
    """Computes the similarity of every pair of speakers, within and between original and anonymized speech.

    Args:
        score: Maps two sets of embeddings, each [utterances, dimensions], to scores, [utterances, utterances].
        original: The embeddings of the original utterances, sorted by utterance id, [utterances, dimensions].
        anonymized: The embeddings of the same utterances after anonymization.
        speakers: The speaker of each utterance. Every speaker needs two or more utterances.

    Returns:
        Three matrices of [speakers, speakers] with values from 0 to 1, under "oo" (original with original), "oa" and
        "aa" (anonymized with anonymized).
    """
    speaker_ids, speaker_indices = np.unique(speakers, return_inverse=True)
    speaker_count = len(speaker_ids)
    first, second = np.triu_indices(len(speaker_indices), 1)
    is_target = speaker_indices[first] == speaker_indices[second]
    cell_indices = speaker_indices[first] * speaker_count + speaker_indices[second]
    # Calibration returns the target pairs first.
    cell_indices = np.concatenate([cell_indices[is_target], cell_indices[~is_target]])

    def sum_by_speaker_pair(values: np.ndarray | None) -> np.ndarray:
        sums = np.bincount(cell_indices, values, speaker_count**2).reshape(speaker_count, -1)
        return sums + sums.T

    def compute_matrix(enrollment_embeddings: np.ndarray, trial_embeddings: np.ndarray) -> np.ndarray:
        scores = score(enrollment_embeddings, trial_embeddings)[first, second]
        llrs = np.concatenate(calibrate_scores(scores[is_target], scores[~is_target], laplace=True))
        pair_counts = sum_by_speaker_pair(None)
        return special.expit(sum_by_speaker_pair(llrs) / pair_counts)

    return {
        "oo": compute_matrix(original, original),
        "oa": compute_matrix(original, anonymized),
        "aa": compute_matrix(anonymized, anonymized),
    }


def compute_distinctiveness(matrices: dict[str, np.ndarray]) -> dict[str, float]:
    """Computes G_VD and DeID from the three similarity `matrices`.

    Returns:
        `gvd_db`, which is 0 if the pseudo-speakers are as distinct as the original speakers, and `deid`, which is 1 if
        nothing links original to anonymized speech.
    """
    counts = np.ones((len(matrices["oo"]), 1))
    [gvd_db] = compute_resampled_gvd(matrices, counts)
    [dominance_ratio] = _compute_dominance(matrices["oa"], counts) / _compute_dominance(matrices["oo"], counts)
    return {"gvd_db": float(gvd_db), "deid": float(1 - dominance_ratio)}


def compute_resampled_gvd(matrices: dict[str, np.ndarray], counts: np.ndarray) -> np.ndarray:
    """Computes G_VD in dB, [resamples], from `matrices` and the speakers' `counts`, [speakers, resamples]."""
    return 10 * np.log10(_compute_dominance(matrices["aa"], counts) / _compute_dominance(matrices["oo"], counts))


def _compute_dominance(matrix: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Computes the distance between the means on and off the diagonal of `matrix`, for each column of `counts`."""
    off_diagonal_mask = 1 - np.eye(len(matrix))
    off_diagonal_sum = (counts * ((matrix * off_diagonal_mask) @ counts)).sum(0)
    off_diagonal_count = (counts * (off_diagonal_mask @ counts)).sum(0)
    diagonal_mean = np.diag(matrix) @ counts / counts.sum(0)
    return np.maximum(np.abs(diagonal_mean - off_diagonal_sum / off_diagonal_count), _MIN_DOMINANCE)
