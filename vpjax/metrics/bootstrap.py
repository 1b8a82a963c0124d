"""Bootstrap confidence intervals. Speakers are resampled, since one speaker's trials are correlated."""

import numpy as np

RESAMPLE_COUNT = 1000  # the number of bootstrap resamples
SEED = 0  # the same for every evaluation, so that any two of the same data draw the same speakers
_THRESHOLD_COUNT = 400
_MAX_TRIALS = 20_000  # for each class of trial; beyond this, the variance comes from the speakers alone


def resample_speaker_counts(speaker_count: int, seed: int = SEED) -> np.ndarray:
    """Resamples `speaker_count` speakers with replacement, from the random `seed`.

    Returns:
        How often each speaker occurs in each resample, float32 [speaker_count, DRAWS].
    """
    probabilities = np.full(speaker_count, 1 / speaker_count)
    counts = np.random.default_rng(seed).multinomial(speaker_count, probabilities, RESAMPLE_COUNT)
    return np.ascontiguousarray(counts.T, np.float32)


def compute_resampled_eers(
    scores: np.ndarray, is_target: np.ndarray, pairs: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Computes the EER of each resample.

    Args:
        scores: The score of each trial, [trials].
        is_target: Whether each trial is a target trial, [trials].
        pairs: The two speakers of each trial, as row indices of `counts`, [trials, 2].
        counts: How often each speaker occurs in each resample, [speakers, resamples].

    Returns:
        The EERs in percent, [resamples]. A resample without target trials or without non-target trials gets NaN.
    """
    thresholds = np.unique(np.quantile(scores, np.linspace(0, 1, _THRESHOLD_COUNT)))

    def compute_rejection_rates(trial_indices: np.ndarray, is_same_speaker: bool) -> np.ndarray:
        """Returns the weighted fraction of the trials at or below each threshold, [thresholds, resamples]."""
        trial_indices = np.random.default_rng(0).permutation(trial_indices)[:_MAX_TRIALS]
        trial_indices = trial_indices[np.argsort(scores[trial_indices])]
        weights = counts[pairs[trial_indices, 0]]
        if not is_same_speaker:
            weights = weights * counts[pairs[trial_indices, 1]]
        cumulative_weights = np.pad(weights.cumsum(0), ((1, 0), (0, 0)))
        rejected_weights = cumulative_weights[np.searchsorted(scores[trial_indices], thresholds, side="right")]
        total_weights = cumulative_weights[-1]
        return rejected_weights / np.where(total_weights > 0, total_weights, np.nan)

    miss_rates = compute_rejection_rates(np.flatnonzero(is_target), is_same_speaker=True)
    false_alarm_rates = 1 - compute_rejection_rates(np.flatnonzero(~is_target), is_same_speaker=False)
    threshold_indices = np.abs(miss_rates - false_alarm_rates).argmin(0)
    return 50 * (miss_rates + false_alarm_rates)[threshold_indices, np.arange(counts.shape[1])]


def compute_resampled_ratios(numerators: np.ndarray, denominators: np.ndarray, speakers: np.ndarray) -> np.ndarray:
    """Computes the ratio of two sums over utterances in each resample of the speakers, [resamples].

    Args:
        numerators: Each utterance's term of the upper sum, such as its word errors, [utterances].
        denominators: Its positive term of the lower sum, such as its words, [utterances].
        speakers: Its speaker's id, [utterances].
    """
    speaker_ids, speaker_indices = np.unique(speakers, return_inverse=True)
    counts = resample_speaker_counts(len(speaker_ids))
    return (np.bincount(speaker_indices, numerators) @ counts) / (np.bincount(speaker_indices, denominators) @ counts)


def compute_confidence_interval(estimate: float, resampled_values: np.ndarray) -> list[float]:
    """Returns the central 95% of the finite `resampled_values` as [low, high], widened to include `estimate`."""
    finite_values = resampled_values[np.isfinite(resampled_values)]
    low, high = np.percentile(finite_values, [2.5, 97.5]) if len(finite_values) else (0, 100)
    return [min(float(low), estimate), max(float(high), estimate)]
