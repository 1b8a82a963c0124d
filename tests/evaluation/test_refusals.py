"""An evaluation continues when the system refuses an utterance."""

import errno
import json
import os

import numpy as np
import pytest
import soundfile

from vpjax.data import kaldi
from vpjax.evaluation import reliability
from vpjax.evaluation.results import DatasetInfo

REFUSED_IDS = {"libri_dev_trials_f": "ann-2", "libri_dev_enrolls": "bob-0", "IEMOCAP_dev": "e1-0", "train": "t1-1"}


def get_anonymized_directory(workdir, results, set_name):
    return workdir / results["system"]["folder"] / "anonymized" / f"{set_name}_anon"


@pytest.mark.slow
def test_refusals_in_every_kind_of_set_are_counted_and_scored_as_errors(evaluate_with_fakes, fake_system, workdir):
    fake_system.refused_ids = set(REFUSED_IDS.values())
    results = evaluate_with_fakes()

    counts = {name: info["refused_utterances"] for name, info in results["data"]["sets"].items()}
    assert counts == dict.fromkeys(REFUSED_IDS, 1) | {"libri_dev_trials_m": 0, "IEMOCAP_test": 0}
    split = results["splits"]["dev"]
    assert split["sample_sizes"]["refused_utterances"] == 2
    assert split["utility"]["original_wer_percent"] == 0
    assert split["utility"]["wer_percent"] == pytest.approx(100 / 16)
    assert results["emotion"]["IEMOCAP_dev"]["anonymized"]["recall_percent"]["sad"] == 0
    assert any(attack["scenario"] == "semi_informed" for attack in split["attacks"])
    assert sum("the system refused 1 of the" in warning for warning in results["warnings"]) == 4
    private_details = json.loads((workdir / results["folder"] / "private.json").read_text())
    assert private_details["refused_utterances"]["train"] == {"t1-1": "it is gibberish"}


@pytest.mark.slow
def test_challenge_directories_stay_complete_with_silence(evaluate_with_fakes, fake_system, data_prefix, workdir):
    fake_system.refused_ids = set(REFUSED_IDS.values())
    results = evaluate_with_fakes()

    for set_name, refused_id in REFUSED_IDS.items():
        directory = get_anonymized_directory(workdir, results, set_name)
        original_directory = data_prefix.with_name(set_name)
        original = kaldi.read_directory(original_directory)
        anonymized = kaldi.read_directory(directory)
        expected_ids = [utterance.id for utterance in original.utterances]
        assert anonymized.lists == original.lists
        assert list(kaldi.read_values(directory / "utt2dur")) == expected_ids
        assert [utterance.audio.path for utterance in anonymized.utterances] == sorted(directory.glob("wav/*"))
        assert [utterance.id for utterance in anonymized.utterances] == expected_ids
        silence, _ = soundfile.read(directory / "wav" / f"{refused_id}.wav")
        original_samples, _ = soundfile.read(original_directory / "wav" / f"{refused_id}.wav")
        np.testing.assert_array_equal(silence, np.zeros_like(original_samples))


@pytest.mark.slow
def test_rerun_retries_only_the_refused_utterance(evaluate_with_fakes, fake_system):
    fake_system.refused_ids = {"ann-2"}
    first_results = evaluate_with_fakes()
    fake_system.recording_names.clear()
    assert evaluate_with_fakes() == first_results
    assert fake_system.recording_names == ["ann-2"]

    fake_system.refused_ids.clear()
    assert evaluate_with_fakes()["splits"]["dev"]["utility"]["wer_percent"] == 0


@pytest.mark.slow
def test_system_that_refuses_everything_gets_a_doubtful_result(evaluate_with_fakes, fake_system, data_prefix):
    fake_system.refused_ids = {path.stem for path in data_prefix.parent.glob("*/wav/*.wav")}
    results = evaluate_with_fakes()
    split = results["splits"]["dev"]
    assert split["is_doubtful"]
    assert split["utility"]["wer_percent"] == 100
    assert results["emotion"]["IEMOCAP_test"]["anonymized"]["uar_percent"] == 0
    assert "Too few training utterances were anonymized for a semi-informed attack." in results["warnings"]


@pytest.mark.slow
def test_smaller_training_sample_leaves_no_earlier_audio_without_hard_links(evaluate_with_fakes, workdir, monkeypatch):
    def refuse_link(*_, **__):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse_link)
    evaluate_with_fakes()
    results = evaluate_with_fakes(overrides=["protocol.training.seconds_a_speaker=3"])
    directory = get_anonymized_directory(workdir, results, "train")
    file_ids = sorted(path.stem for path in directory.glob("wav/*"))
    assert file_ids == list(kaldi.read_values(directory / "utt2spk"))
    assert len(file_ids) == 6


@pytest.mark.parametrize(
    ("role", "refused_count", "is_doubtful"),
    [("asv", 20, False), ("asv", 21, True), ("training", 500, False), ("training", 501, True), ("emotion", 999, False)],
)
def test_only_many_refusals_make_the_headline_doubtful(role, refused_count, is_doubtful):
    info = DatasetInfo(role=role, speakers=20, utterances=1000, refused_utterances=refused_count)
    [caveat] = reliability.check_refusals("set", info)
    assert caveat.is_doubtful == is_doubtful
