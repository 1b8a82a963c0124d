"""The headline, its interval and its caveats, on synthetic scores."""

import dataclasses

import numpy as np
import pytest

from vpjax.data.corpus import Utterance
from vpjax.evaluation import pooling, reliability
from vpjax.evaluation.attacks import Attack, fuse_attacks
from vpjax.evaluation.privacy import PrivacyMetrics, select_condition
from vpjax.evaluation.protocol import load_protocol
from vpjax.evaluation.redaction import SpeakerIdRedactor
from vpjax.evaluation.sample_sizes import count_split
from vpjax.evaluation.scoring import score_trial_lists
from vpjax.evaluation.systems_under_test import AnonymizedSpeech
from vpjax.evaluation.trials import TrialList


def make_trial_list(speaker_count=12, utterances_per_speaker=12, name="list"):
    speakers = [f"{name}{index}" for index in range(speaker_count)]
    utterances = [
        Utterance(f"{speaker}-{part}", None, speaker) for speaker in speakers for part in range(utterances_per_speaker)
    ]
    trials = {(speaker, utterance.id): speaker == utterance.speaker for speaker in speakers for utterance in utterances}
    return TrialList("libri", "dev", "f", {speaker: [] for speaker in speakers}, utterances, trials, name)


TRIAL_LIST = make_trial_list()
PROTOCOL = load_protocol("2024")


def make_scores(separation, seed=0, trial_list=TRIAL_LIST):
    """Returns unit-variance scores whose target mean is `separation` above their non-target mean."""
    return {trial_list: np.random.default_rng(seed).normal(separation * trial_list.is_target)}


def summarize_attacks(*attacks, redactor=None):
    """Returns the headline of `attacks`, and their caveats as one string."""
    privacy = PrivacyMetrics([TRIAL_LIST], PROTOCOL, seed=0)
    results = {attack: privacy.summarize_attack(attack) for attack in attacks}
    headline = privacy.select_headline(results, redactor or SpeakerIdRedactor([]))
    caveats = reliability.check_attacks("dev", list(results.values()), headline)
    return headline, " ".join(caveat.message for caveat in caveats)


def test_headline_is_the_lowest_eer_on_anonymized_speech():
    headline, caveats = summarize_attacks(
        Attack("original", "a", "plda", make_scores(9), make_scores(9)),
        Attack("lazy_informed", "a", "plda", make_scores(0), make_scores(9)),
        Attack("semi_informed", "b", "plda", make_scores(1.35), make_scores(5)),
    )
    assert headline.attacker == "b"
    assert caveats == ""
    assert headline.eer_interval[0] < headline.eer_percent < headline.eer_interval[1] < 45


@pytest.mark.parametrize(("year", "expected"), [("2024", 20), ("2022", None)])
def test_condition_needs_the_protocols_pitch_correlation(year, expected):
    assert select_condition(eer_percent=26, pitch_correlation=0.2, protocol=load_protocol(year)) == expected


def test_broken_attackers_give_no_headline():
    headline, caveats = summarize_attacks(
        Attack("semi_informed", "b", "plda", make_scores(0), make_scores(0, seed=1)),
        Attack("semi_informed", "c", "plda", None, None, "its training diverged"),
    )
    assert headline is None
    assert all(cause in caveats for cause in ("fails on original speech", "diverged", "no attacker works"))


def test_headline_without_a_working_semi_informed_attacker_has_a_caveat():
    _, caveats = summarize_attacks(
        Attack("semi_informed", "b", "plda", make_scores(0), make_scores(0, seed=1)),
        Attack("lazy_informed", "a", "plda", make_scores(0, seed=2), make_scores(9)),
    )
    assert "no semi-informed attacker ran soundly" in caveats


def test_failure_on_one_list_is_not_averaged_away():
    male_list = dataclasses.replace(TRIAL_LIST, subset="m", name="male")
    scores = make_scores(0) | make_scores(1, trial_list=male_list)
    control_scores = make_scores(0.2) | make_scores(9, trial_list=male_list)
    privacy = PrivacyMetrics([TRIAL_LIST, male_list], PROTOCOL, seed=0)
    result = privacy.summarize_attack(Attack("semi_informed", "b", "plda", scores, control_scores))
    assert result.original_eer_percent < 25
    assert result.problem == "it fails on the original speech of list"
    assert result.zebra_worst_case == result.lists["male"].zebra_worst_case > result.lists["list"].zebra_worst_case


def test_attacker_that_works_only_on_anonymized_speech_counts():
    headline, caveats = summarize_attacks(Attack("semi_informed", "b", "plda", make_scores(4), make_scores(0)))
    assert headline.eer_percent < 5
    assert caveats == ""


def test_scores_worse_than_chance_have_a_caveat():
    _, caveats = summarize_attacks(Attack("semi_informed", "b", "plda", make_scores(-2), make_scores(9)))
    assert "reversing" in caveats


def test_one_exposed_speaker_is_listed_first_under_a_label():
    is_exposed = TRIAL_LIST.is_target & (TRIAL_LIST.speaker_indices == 7)
    exposing_scores = {TRIAL_LIST: make_scores(0)[TRIAL_LIST] + 9 * is_exposed}
    redactor = SpeakerIdRedactor([])
    headline, _ = summarize_attacks(
        Attack("ignorant", "b", "plda", exposing_scores, make_scores(9)),
        Attack("semi_informed", "words", "stream", make_scores(0.5, seed=1), None, is_stream=True),
        redactor=redactor,
    )
    worst, second_worst, *_ = headline.worst_speakers
    assert headline.attacker == "words"
    assert (worst.speaker, worst.eer_percent) == ("speaker #1", 0)
    assert redactor.speakers_by_label[worst.speaker]["speaker"] == "list7"
    assert second_worst.eer_percent > 15


def test_fusion_selects_its_members_whatever_their_display_names():
    plda_attack = Attack("semi_informed", "a", "any name", make_scores(1), make_scores(9), uses_plda=True)
    cosine_attack = Attack("semi_informed", "b", "not plda", make_scores(1), make_scores(9))
    assert fuse_attacks([plda_attack, cosine_attack]) == []
    assert len(fuse_attacks([plda_attack, plda_attack])) == 1


@pytest.mark.parametrize("speaker_count", [2, 4, 12])
@pytest.mark.parametrize("score_gap", [1, 0, -1])
def test_interval_is_never_a_point(speaker_count, score_gap):
    trial_list = make_trial_list(speaker_count, utterances_per_speaker=4)
    scores = {trial_list: float(score_gap) * trial_list.is_target}
    result = PrivacyMetrics([trial_list], PROTOCOL, seed=0).summarize_attack(Attack("ignorant", "a", "b", scores, None))
    lower_bound, upper_bound = result.eer_interval
    assert 0 <= lower_bound <= result.eer_percent <= upper_bound <= 100
    assert upper_bound - lower_bound > 7


def test_interval_without_errors_is_the_exact_binomial_one():
    trial_list = make_trial_list(speaker_count=4, utterances_per_speaker=4)
    attack = Attack("ignorant", "a", "plda", make_scores(99, trial_list=trial_list), None)
    result = PrivacyMetrics([trial_list], PROTOCOL, seed=0).summarize_attack(attack)
    assert result.eer_interval == pytest.approx((0, 20.59), abs=0.01)  # 0 errors in 16 trials


@pytest.mark.parametrize(
    ("list_shapes", "is_doubtful"),
    [
        ([(10, 10)], False),
        ([(9, 50)], True),
        ([(11, 9)], True),
        ([(6, 10), (6, 10)], False),
        ([(20, 10), (2, 50)], True),
    ],
)
def test_too_few_trials_or_speakers_are_doubtful(list_shapes, is_doubtful):
    trial_lists = [make_trial_list(*shape, name=f"list{index}_") for index, shape in enumerate(list_shapes)]
    sizes = count_split(trial_lists, AnonymizedSpeech({}), word_count=0)
    caveats = reliability.check_sample_sizes("dev", sizes, trial_lists)
    assert any(caveat.is_doubtful for caveat in caveats) == is_doubtful


@pytest.mark.parametrize(
    ("override", "is_doubtful"),
    [
        ("epochs=8", False),
        ("trained=[ecapa_challenge]", False),
        ("trained=[]", True),
        ("streams=no", True),
        ("pretrained=[ecapa]", True),
    ],
)
def test_disabled_attackers_are_doubtful(override, is_doubtful):
    caveats = reliability.check_enabled_attackers(load_protocol("2024", [f"attackers.{override}"]), [])
    assert any(caveat.is_doubtful for caveat in caveats) == is_doubtful


@pytest.mark.parametrize(("utterance_count", "expected_sizes"), [(1, [1]), (19, [19]), (25, [13, 12])])
def test_pools_partition_each_speakers_utterances(utterance_count, expected_sizes):
    trial_list = make_trial_list(3, utterance_count)
    [pooled_list] = pooling.pool_trial_lists([trial_list], pool_size=10, seed=0)
    assert [len(pool) for pool in pooled_list.pools] == expected_sizes * 3
    assert [utterance for pool in pooled_list.pools for utterance in pool] == trial_list.utterances
    assert all(len({utterance.speaker for utterance in pool}) == 1 for pool in pooled_list.pools)
    assert (pooled_list.is_target.sum(), len(pooled_list.trials)) == (3 * len(expected_sizes), 9 * len(expected_sizes))


@pytest.mark.parametrize(("separation", "min_eer", "max_eer"), [(0.8, 0, 15), (0, 35, 65)])
def test_pooling_reveals_a_weak_leak_and_invents_none(separation, min_eer, max_eer):
    trial_list = make_trial_list(speaker_count=20, utterances_per_speaker=40)
    trial_lists = [trial_list, *pooling.pool_trial_lists([trial_list], pool_size=20, seed=0)]
    is_same_speaker = np.arange(20)[:, None] == np.arange(800) // 40
    matrix = np.random.default_rng(0).normal(separation * is_same_speaker)
    columns = {utterance: index for index, utterance in enumerate(trial_list.utterances)}
    scores = score_trial_lists(lambda _, indices: matrix[:, indices], trial_lists, {}, columns)

    attack = Attack("semi_informed", "a", "plda", scores, None)
    pooled = pooling.measure_pooled_attacks(PrivacyMetrics(trial_lists[1:], PROTOCOL, seed=0), [attack])
    assert PrivacyMetrics([trial_list], PROTOCOL, seed=0).compute_eer(scores) > 30
    assert min_eer <= pooled.headline.eer_percent <= max_eer
    assert (pooled.utterances_per_pool, pooled.targets, pooled.non_targets) == (20, 40, 760)
