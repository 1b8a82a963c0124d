"""`--protocol=quick` samples the data, marks its result as rough, and leaves a full evaluation's outputs alone."""

import shutil

import pytest
from helpers import read_directory_tree

import vpjax
from vpjax.evaluation.data import find_data
from vpjax.evaluation.datasets import group_by_speaker
from vpjax.evaluation.precomputed_outputs import PrecomputedOutputs
from vpjax.evaluation.protocol import load_protocol


def load_quick_data(data_prefix, *overrides):
    return find_data([data_prefix], None, load_protocol("quick", overrides), seed=0)


def test_every_evaluated_speaker_keeps_a_few_utterances(data_prefix):
    data = load_quick_data(data_prefix, "sampling={enrolment_utterances: 1, training_speakers: 2}")
    assert [len(dataset.utterances) for dataset in data.asv_sets] == [4, 6, 6]
    assert [(len(trial_list.trials), trial_list.is_target.sum()) for trial_list in data.trial_lists] == [(12, 6)] * 2
    assert len(group_by_speaker(data.training_set.utterances)) == 2
    assert data.emotion_sets == []


def test_sampled_sets_are_not_mistaken_for_another_tools_output_beside_them(data_prefix):
    for directory in list(data_prefix.parent.glob("libri_dev_*")):
        shutil.copytree(directory, f"{directory}_mine")
    assert PrecomputedOutputs(data_prefix.parent, None, load_quick_data(data_prefix).asv_sets).suffix == "_mine"


def test_sample_without_both_kinds_of_trial_is_refused(data_prefix):
    data_prefix.with_name("libri_dev_trials_f").joinpath("trials").write_text("ann ann-2 target\neve ann-5 nontarget\n")
    with pytest.raises(vpjax.UsageError, match="trial_utterances=3, libri_dev_trials_f lacks"):
        load_quick_data(data_prefix)


def test_result_is_marked_as_rough_and_full_outputs_stay(evaluate_with_fakes, workdir):
    full_results = evaluate_with_fakes(overrides=["protocol.attackers.streams=no"])
    sets_directory = workdir / full_results["system"]["folder"] / "anonymized"
    expected_sets = read_directory_tree(sets_directory)

    results = evaluate_with_fakes(protocol="quick", overrides=["protocol.attackers.working_eer=100"])
    split = results["splits"]["dev"]
    assert (split["is_rough"], split["is_doubtful"], split["condition"]) == (True, True, None)
    assert split["sample_sizes"]["utterances"] == 12
    assert not full_results["splits"]["dev"]["is_rough"]
    assert "dev (rough): lowest EER" in (workdir / "report.html").read_text()
    assert "This result is rough" in (workdir / "result_for_rank").read_text()
    assert not (workdir / results["folder"] / "submission").exists()
    assert read_directory_tree(sets_directory) == expected_sets
