"""Speaker verification metrics, as the VoicePrivacy Challenge defines them.

Throughout, `targets` and `non_targets` are the 1-D scores of the same-speaker and the different-speaker trials. A
higher score means the same speaker.
"""

import numpy as np
from scipy import optimize, special

_TARGETS_PER_BIN = 10
_MAX_BINS = 100
_NON_TARGETS_PER_FALSE_ACCEPT = 100


def compute_privacy_metrics(
    targets: np.ndarray, non_targets: np.ndarray, kaldi: bool = False
) -> dict[str, float | None]:
    """Computes every privacy metric of one trial list.

    Args:
        targets: The scores of the target trials, [targets].
        non_targets: The scores of the non-target trials, [non_targets].
        kaldi: Whether `eer_percent` follows Kaldi's definition, as in the 2020 and 2022 challenges.

    Returns:
        The metrics by name. `linkability` is None below 20 targets, and `tar_percent` below 100 non-targets.
    """
    eer_function = compute_kaldi_eer if kaldi else compute_equal_error_rate
    target_llrs, non_target_llrs = calibrate_scores(targets, non_targets)
    expected_disclosure = _compute_disclosure(target_llrs).mean() + _compute_disclosure(-non_target_llrs).mean()
    finite_llrs = np.concatenate(calibrate_scores(targets, non_targets, laplace=True))
    return {
        "eer_percent": eer_function(targets, non_targets),
        "tar_percent": compute_true_accept_rate(targets, non_targets),
        "rocch_eer_percent": compute_convex_hull_eer(targets, non_targets),
        "cllr": compute_cllr(targets, non_targets),
        "min_cllr": compute_cllr(target_llrs, non_target_llrs),
        "linkability": compute_linkability(targets, non_targets),
        "zebra_population_bits": float(expected_disclosure / np.log(2)),
        "zebra_worst_case": float(np.abs(finite_llrs).max() / np.log(10)),
    }


def compute_equal_error_rate(targets: np.ndarray, non_targets: np.ndarray) -> float:
    """Computes the EER of `targets` and `non_targets` in percent, as the challenge does from 2024 on."""
    miss_rates, false_alarm_rates = compute_error_rates(targets, non_targets)
    index = np.abs(false_alarm_rates - miss_rates).argmin()
    return float(50 * (false_alarm_rates[index] + miss_rates[index]))


def compute_kaldi_eer(targets: np.ndarray, non_targets: np.ndarray) -> float:
    """Computes the EER of `targets` and `non_targets` in percent, as the challenge did in 2020 and 2022."""
    target_count = len(targets)
    # Pairs the i-th lowest target with the non-target that has the same fraction of its class above it.
    non_target_indices = len(non_targets) * np.arange(target_count) // target_count
    descending_non_targets = np.sort(non_targets)[::-1]
    is_past_crossing = descending_non_targets[non_target_indices] < np.sort(targets)
    miss_count = int(is_past_crossing.argmax()) if is_past_crossing.any() else target_count - 1
    return 100 * miss_count / target_count


def compute_true_accept_rate(targets: np.ndarray, non_targets: np.ndarray) -> float | None:
    """Computes the percentage of `targets` above the lowest threshold that at most 1% of `non_targets` exceed.

    Returns:
        The rate, which is 1 at chance, or None below 100 non-target trials.
    """
    false_accept_count = len(non_targets) // _NON_TARGETS_PER_FALSE_ACCEPT
    if not false_accept_count:
        return None
    threshold = np.sort(non_targets)[-1 - false_accept_count]
    return float(100 * np.mean(targets > threshold))


def compute_error_rates(targets: np.ndarray, non_targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Computes the miss rates of `targets` and the false alarm rates of `non_targets`, as fractions.

    Returns:
        Two arrays of [thresholds], for a threshold just above each distinct score, in ascending order.
    """
    thresholds = np.unique(np.concatenate([targets, non_targets]))
    miss_rates = np.searchsorted(np.sort(targets), thresholds, side="right") / len(targets)
    false_alarm_rates = 1 - np.searchsorted(np.sort(non_targets), thresholds, side="right") / len(non_targets)
    return miss_rates, false_alarm_rates


def _pool_tied_scores(targets: np.ndarray, non_targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Groups the trials by distinct score, in ascending order.

    The challenge's code ranks tied non-targets below tied targets, so a constant score looks perfectly separable there.

    Returns:
        The count of target trials in each group, the count of all trials in each group, and each trial's group index.
    """
    scores = np.concatenate([targets, non_targets])
    _, group_indices, trial_counts = np.unique(scores, return_inverse=True, return_counts=True)
    target_counts = np.bincount(group_indices[: len(targets)], minlength=len(trial_counts))
    return target_counts, trial_counts, group_indices


def calibrate_scores(
    targets: np.ndarray, non_targets: np.ndarray, laplace: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Maps scores to the optimal log-likelihood ratios (LLRs) that keep their order, by isotonic regression.

    Args:
        targets: The scores of the target trials, [targets].
        non_targets: The scores of the non-target trials, [non_targets].
        laplace: Whether to add one trial of each class at both ends, which makes every LLR finite.

    Returns:
        The natural-log LLRs of `targets` and of `non_targets`.
    """
    target_counts, trial_counts, group_indices = _pool_tied_scores(targets, non_targets)
    target_fractions = target_counts / trial_counts
    if laplace:
        target_fractions = np.r_[1, 0, target_fractions, 1, 0]
        trial_counts = np.r_[1, 1, trial_counts, 1, 1]
        group_indices = group_indices + 2
    posteriors = optimize.isotonic_regression(target_fractions, weights=trial_counts).x[group_indices]
    llrs = special.logit(posteriors) - np.log(len(targets) / len(non_targets))
    return llrs[: len(targets)], llrs[len(targets) :]


def compute_convex_hull_eer(targets: np.ndarray, non_targets: np.ndarray) -> float:
    """Computes the EER on the convex hull of the ROC of `targets` and `non_targets`, in percent. It is at most 50."""
    target_counts, trial_counts, _ = _pool_tied_scores(targets, non_targets)
    vertices = optimize.isotonic_regression(target_counts / trial_counts, weights=trial_counts).blocks
    miss_rates = np.r_[0, np.cumsum(target_counts)][vertices] / len(targets)
    false_alarm_rates = 1 - np.r_[0, np.cumsum(trial_counts - target_counts)][vertices] / len(non_targets)
    return float(100 * np.interp(0, miss_rates - false_alarm_rates, miss_rates))


def compute_cllr(targets: np.ndarray, non_targets: np.ndarray) -> float:
    """Computes Cllr in bits, reading `targets` and `non_targets` as natural-log likelihood ratios."""
    return float((np.logaddexp(0, -targets).mean() + np.logaddexp(0, non_targets).mean()) / (2 * np.log(2)))


def compute_linkability(targets: np.ndarray, non_targets: np.ndarray) -> float | None:
    """Computes D_sys (Gomez-Barrero et al., 2018) from histograms of `targets` and `non_targets`.

    Returns:
        A value from 0 to 1, which is about 0.1 at chance, or None below 20 target trials.
    """
    bin_count = min(len(targets) // _TARGETS_PER_BIN, _MAX_BINS)
    if bin_count < 2:
        return None
    edges = compute_bin_edges(np.concatenate([targets, non_targets]), bin_count)
    target_mass = np.histogram(targets, edges)[0] / len(targets)
    non_target_mass = np.histogram(non_targets, edges)[0] / len(non_targets)
    total_mass = np.where(target_mass > 0, target_mass + non_target_mass, 1)
    local_linkability = np.maximum(target_mass - non_target_mass, 0) / total_mass
    return float(np.trapezoid(local_linkability * target_mass))


def compute_bin_edges(scores: np.ndarray, bin_count: int) -> np.ndarray:
    """Returns the edges of `bin_count` equal bins over `scores`. Unlike NumPy, it accepts nearly constant scores."""
    low = scores.min()
    high = max(scores.max(), low + 1e-9 * (1 + abs(low)))
    return np.linspace(low, high, bin_count + 1)


def _compute_disclosure(llrs: np.ndarray) -> np.ndarray:
    """Computes ZEBRA's term (Nautsch et al., 2020) for each of the calibrated target `llrs`."""
    is_zero = np.abs(llrs) < 1e-6  # the formula is 0/0 there, and its limit is 0
    safe_llrs = np.where(is_zero, 1, np.minimum(llrs, 100))
    return np.where(is_zero, 0, 0.25 + (safe_llrs - np.expm1(safe_llrs)) / (2 * np.expm1(safe_llrs) ** 2))
