"""Computes privacy metrics from a trial list and a score list."""

import os

from vpjax.data.trials import read_scored_trials
from vpjax.metrics.privacy import compute_privacy_metrics
from vpjax.utils import files


def score(trials: str | os.PathLike[str], scores: str | os.PathLike[str]) -> dict[str, float | None]:
    """Computes the VoicePrivacy Challenge's privacy metrics for an attacker's scores, as `vpjax score` does.

    Args:
        trials: A file with lines of `<speaker> <utterance> <target|nontarget>` or `<1|0> <enrollment> <utterance>`.
        scores: A file with lines of `<speaker> <utterance> <score>`. A higher score means the same speaker.

    Returns:
        `eer_percent`, `tar_percent` (at 1% false accepts; None below 100 non-target trials), `rocch_eer_percent`,
        `cllr`, `min_cllr`, `linkability` (None below 20 target trials), `zebra_population_bits` and `zebra_worst_case`.

    Raises:
        UsageError: If a file is malformed, or a trial has no score.
    """
    target_scores, non_target_scores = read_scored_trials(
        files.parse_local_path(trials), files.parse_local_path(scores)
    )
    return compute_privacy_metrics(target_scores, non_target_scores)
