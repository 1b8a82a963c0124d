"""Users evaluate their own functions, and attack with their own speaker models."""

import runpy
import sys

import challenge_fixtures
import numpy as np
import pytest
import soundfile
from helpers import ROOT

import vpjax


def count_copy_warnings(results):
    return sum("are the originals" in warning for warning in results["warnings"])


@pytest.mark.slow
def test_function_is_called_again_when_its_state_changes(evaluate_with_fakes):
    state = {"direction": 1}

    def anonymize(samples, sample_rate):
        assert (samples.dtype, samples.ndim, sample_rate) == (np.float32, 1, 16000)
        return samples[:: state["direction"]]

    unchanged_results = evaluate_with_fakes(config=anonymize)
    state["direction"] = -1
    reversed_results = evaluate_with_fakes(config=anonymize)
    assert unchanged_results["system"]["name"] == "anonymize"
    assert count_copy_warnings(unchanged_results) == 6
    assert count_copy_warnings(reversed_results) == 0
    assert reversed_results["splits"]["dev"]["utility"]["pitch_correlation"] < 0.9


@pytest.mark.slow
def test_function_refuses_by_audio_error_nan_or_empty_output(evaluate_with_fakes, workdir):
    calls = []

    def anonymize(samples, sample_rate):
        calls.append(samples)
        if len(calls) == 1:
            raise vpjax.AudioError("too noisy")
        return {2: samples * np.nan, 3: samples[:0]}.get(len(calls), 4 * samples[::-1])

    results = evaluate_with_fakes(config=anonymize)
    assert results["data"]["sets"]["libri_dev_enrolls"]["refused_utterances"] == 3
    path = workdir / results["system"]["folder"] / "anonymized" / "libri_dev_enrolls_anon" / "wav" / "bob-1.wav"
    unclipped_output = calls[3][::-1] / np.abs(calls[3]).max()
    np.testing.assert_allclose(soundfile.read(path)[0], unclipped_output, atol=1e-4)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda samples, sample_rate: 1 / 0, r"raised ZeroDivisionError on .*ann-0\.wav"),
        (lambda samples, sample_rate: None, "returned a NoneType"),
        (lambda samples, sample_rate: (samples, sample_rate), "returned a tuple"),
        (lambda samples, sample_rate: samples[None], r"shape \(1, 30000\)"),
    ],
)
def test_faulty_function_stops_the_evaluation_with_the_cause(evaluate_with_fakes, function, cause):
    with pytest.raises(vpjax.VpjaxError, match=cause):
        evaluate_with_fakes(config=function)


def test_function_takes_no_config_options(evaluate_with_fakes):
    with pytest.raises(vpjax.UsageError, match="With a function, there is no --level"):
        evaluate_with_fakes(config=lambda samples, sample_rate: samples, level="speaker")


@pytest.mark.slow
def test_attacker_object_scores_as_its_reference_does(evaluate_with_fakes):
    attacks = evaluate_with_fakes(attackers=[challenge_fixtures.SpectrumAttacker()])["splits"]["dev"]["attacks"]
    object_metrics = [attack["lists"] for attack in attacks if attack["attacker"] == "SpectrumAttacker"]
    reference_metrics = [
        attack["lists"] for attack in attacks if attack["attacker"] == "challenge_fixtures:SpectrumAttacker"
    ]
    assert len(object_metrics) == 7
    assert object_metrics == reference_metrics


class CallbackAttacker:
    def __init__(self, embed):
        self.embed = embed


@pytest.mark.parametrize(
    ("attacker", "cause"),
    [
        (object(), "must have a method embed"),
        ("challenge_fixtures:Missing", "defines no Missing"),
        (CallbackAttacker(lambda waveforms: np.zeros(3)), r"must return shape \[\d+, size\], got \(3,\)"),
        (CallbackAttacker(lambda waveforms: np.full((len(waveforms), 2), np.nan)), "returned NaN"),
        (CallbackAttacker(lambda waveforms: {}["key"]), "raised KeyError"),
    ],
)
def test_faulty_attacker_is_refused_before_anonymization(evaluate_with_fakes, fake_system, attacker, cause):
    with pytest.raises(vpjax.VpjaxError, match=cause):
        evaluate_with_fakes(attackers=[attacker])
    assert not fake_system.recording_names


@pytest.mark.slow
@pytest.mark.usefixtures("fake_wav2vec2")
@pytest.mark.parametrize(
    ("script", "expected_output"),
    [("evaluate_function.py", "dev: lowest EER "), ("custom_attacker.py", "dev, lazy_informed, cosine: EER ")],
)
def test_example_runs(tmp_path, monkeypatch, capsys, script, expected_output):
    data_prefix = challenge_fixtures.write_corpus(tmp_path / "libri_dev")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script, str(data_prefix), "work"])
    runpy.run_path(str(ROOT / "examples" / script), run_name="__main__")
    assert expected_output in capsys.readouterr().out


class IdentityTransform(vpjax.WaveformTransform):
    def transform_waveform(self, waveform, rng):
        return waveform


@pytest.mark.parametrize("config", [IdentityTransform(), IdentityTransform, {"system": "mcadams"}])
def test_object_as_config_is_refused_with_the_form_that_works(config, tmp_path):
    with pytest.raises(vpjax.UsageError, match=r'got .* (IdentityTransform|dict)\. .*config="package.module:Name"'):
        vpjax.evaluate(tmp_path / "data", tmp_path / "workdir", config=config)

    assert not (tmp_path / "workdir").exists()
