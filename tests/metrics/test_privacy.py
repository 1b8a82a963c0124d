import json

import numpy as np
import pytest
from helpers import REFERENCE, SPEECH, needs_speech
from sklearn.metrics import roc_curve

from vpjax import cli
from vpjax.metrics import bootstrap
from vpjax.metrics.privacy import (
    compute_equal_error_rate,
    compute_kaldi_eer,
    compute_privacy_metrics,
    compute_true_accept_rate,
)


@needs_speech
@pytest.mark.parametrize("name", ["scores_f_original", "scores_f_lazy_informed"])
def test_metrics_match_the_challenge_code(name, capsys):
    assert cli.run(["score", f"--trials={SPEECH}/dev_trials_f/trials", f"--scores={REFERENCE / name}", "--json"]) == 0
    expected = json.loads((REFERENCE / "expected.json").read_text())[name]
    metrics = json.loads(capsys.readouterr().out)
    del metrics["tar_percent"]  # the challenge has no such metric
    assert metrics == pytest.approx(expected, abs=1e-4)


def test_score_command_prints_one_metric_per_line(tmp_path, capsys):
    (tmp_path / "trials").write_text("1 a b\n0 a c\n0 d b\n1 d c\n")
    (tmp_path / "scores").write_text("a b 0.9\na c 0.5\nd b -0.1\nd c 0.4\n")
    assert cli.run(["score", f"--trials={tmp_path}/trials", f"--scores={tmp_path}/scores"]) == 0
    metrics = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert (metrics["eer_percent"], metrics["linkability"]) == ("50.0000", "needs 20 targets")


def test_separable_scores_give_zero_error_and_full_disclosure():
    metrics = compute_privacy_metrics(np.arange(100.0, 130), np.arange(50.0))
    assert [metrics[name] for name in ("eer_percent", "rocch_eer_percent", "min_cllr")] == [0, 0, 0]
    assert metrics["zebra_population_bits"] == pytest.approx(0.5 / np.log(2))


@pytest.mark.parametrize("scores", [np.arange(40.0), np.zeros(40), 1 + np.arange(40) % 2 * 2e-16])
def test_identical_score_distributions_give_chance_values(scores):
    metrics = compute_privacy_metrics(scores, scores)
    names = ("eer_percent", "rocch_eer_percent", "min_cllr", "linkability", "zebra_population_bits")
    assert [metrics[name] for name in names] == pytest.approx([50, 50, 1, 0, 0])


@pytest.mark.parametrize("seed", range(3))
def test_calibrated_metrics_are_invariant_to_a_monotonic_transform(seed):
    rng = np.random.default_rng(seed)
    targets = rng.normal(1, 1, 200).round(1)
    non_targets = rng.normal(0, 1, 900).round(1)
    metrics = compute_privacy_metrics(targets, non_targets)
    transformed_metrics = compute_privacy_metrics(np.exp(targets), np.exp(non_targets))
    for name in metrics.keys() - {"cllr", "linkability"}:
        assert transformed_metrics[name] == pytest.approx(metrics[name])
    assert metrics["min_cllr"] < min(metrics["cllr"], 1)


@pytest.mark.parametrize("seed", range(5))
def test_kaldi_eer_matches_a_linear_search(seed):
    rng = np.random.default_rng(seed)
    targets = np.sort(rng.normal(seed - 2, 1, 31))
    non_targets = np.sort(rng.normal(0, 1, 87))
    miss_count = next((i for i in range(30) if non_targets[max(0, 86 - 87 * i // 31)] < targets[i]), 30)
    assert compute_kaldi_eer(targets, non_targets) == pytest.approx(100 * miss_count / 31)


@pytest.mark.parametrize("seed", range(5))
def test_true_accept_rate_is_the_highest_on_the_roc_within_one_percent_false_accepts(seed):
    rng = np.random.default_rng(seed)
    targets = rng.normal(seed, 1, 200).round(1)
    non_targets = rng.normal(0, 1, 100 + 170 * seed).round(1)
    labels = np.arange(len(targets) + len(non_targets)) < len(targets)
    false_rates, true_rates, _ = roc_curve(labels, np.r_[targets, non_targets], drop_intermediate=False)
    assert compute_true_accept_rate(targets, non_targets) == pytest.approx(100 * true_rates[false_rates <= 0.01].max())


@pytest.mark.parametrize(("non_target_count", "expected"), [(99, None), (100, 0)])
def test_true_accept_rate_needs_100_non_targets_and_accepts_no_ties(non_target_count, expected):
    assert compute_true_accept_rate(np.zeros(10), np.zeros(non_target_count)) == expected


def compute_interval_width(trials_per_pair, speaker_std):
    """Simulates 20 speakers, whose mean target scores have the standard deviation `speaker_std`."""
    rng = np.random.default_rng(0)
    target_means = rng.normal(1.5, speaker_std, 20)
    pairs = np.repeat(np.argwhere(np.ones((20, 20))), trials_per_pair, axis=0)
    is_target = pairs[:, 0] == pairs[:, 1]
    scores = rng.normal(np.where(is_target, target_means[pairs[:, 0]], 0))
    eers = bootstrap.compute_resampled_eers(scores, is_target, pairs, bootstrap.resample_speaker_counts(20, 0))
    estimate = compute_equal_error_rate(scores[is_target], scores[~is_target])
    assert np.median(eers) == pytest.approx(estimate, abs=1.5)
    return np.ptp(bootstrap.compute_confidence_interval(estimate, eers))


def test_more_trials_barely_narrow_the_interval_when_speakers_differ():
    assert compute_interval_width(100, speaker_std=1.5) > 0.7 * compute_interval_width(10, speaker_std=1.5)


def test_more_trials_narrow_the_interval_when_speakers_are_alike():
    assert compute_interval_width(100, speaker_std=0) < 0.5 * compute_interval_width(10, speaker_std=0)
