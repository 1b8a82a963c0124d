"""Tests how a user's components are constructed, identified and warned about."""

import functools
import json
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from helpers import read_directory_tree, write_noise

import vpjax
from vpjax.config.system import load_config

pytestmark = pytest.mark.filterwarnings("ignore::vpjax.WeakSystem")

USER_MODULE = """
import functools
import vpjax

class Gain(vpjax.WaveformTransform):
    def __init__(self, gain=0.5):
        self.gain = gain

    def transform_waveform(self, waveform, rng):
        return self.gain * waveform

class Reverse(vpjax.WaveformTransform):
    def transform_waveform(self, waveform, rng):
        return waveform[::-1]

class Unfinished(vpjax.WaveformTransform):
    pass

class Unrelated:
    pass

quarter = functools.partial(Gain, gain=0.25)

def build_quarter():
    return Gain(0.25)

def build_nothing():
    Gain()

def anonymize(samples, sample_rate):
    return samples
"""
NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, 4000).astype(np.float32)


@pytest.fixture(autouse=True)
def user_module(user_directory):
    path = user_directory / "mine.py"
    path.write_text(USER_MODULE)
    write_noise(user_directory / "in" / "a.wav")
    return path


class Gain(vpjax.WaveformTransform):
    def __init__(self, gain, fingerprint=None):
        self.gain = gain
        self.fingerprint = fingerprint

    def transform_waveform(self, waveform, rng):
        return self.gain * waveform


@pytest.mark.parametrize("reference", ["mine:quarter", "mine:build_quarter"])
def test_reference_may_name_a_partial_or_a_factory(reference):
    np.testing.assert_allclose(vpjax.Anonymizer(reference)(NOISE, 16000), NOISE / 4)


@pytest.mark.parametrize(
    ("config", "overrides", "message"),
    [
        ("mine:Unfinished", [], "mine:Unfinished must implement transform_waveform"),
        ("mine:Unrelated", [], "lacks .*Subclass vpjax.WaveformTransform"),
        ("mine:build_nothing", [], "of type NoneType"),
        ("mine:anonymize", [], "'samples'.*subclass vpjax.WaveformTransform"),
        ("mine:Gain", ["options.system.gian=1"], "options.system.gian is unknown.*Did you mean `gain`"),
        ("mine:Reverse", ["options.system.gain=1"], "mine:Reverse takes no options"),
        ("mine:Gain", ["options.sytem.gain=1"], "Did you mean `system`"),
        ("mine:Gain", ["source_digests.system=abc"], "source_digests: unknown key"),
        ("ims", ["options.voice.size=1"], "voice does not name a package.module:Name"),
        ("ims", ["recognizer=custom_asr:PromptASR"], "'prompt'. Set it under options.recognizer"),
        ("ims", ["voice=mine:Gain"], "Subclass vpjax.PseudoSpeakerSampler and implement sample_speaker"),
        ("cascade", ["voice=custom_sampler:RandomMixSampler"], r"needs embedding_space=\('kokoro',\)"),
        ("ims", ["synthesizer=custom_tts:TextTTS", "keep=timing"], "keep=timing needs predict_durations"),
    ],
)
def test_invalid_reference_is_refused_with_the_cause(config, overrides, message):
    with pytest.raises(vpjax.UsageError, match=message):
        vpjax.Anonymizer(config, overrides=overrides)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"transform": Gain}, "`transform` must be an instance, not a class or a function"),
        ({"transform": lambda samples: samples}, "Subclass vpjax.WaveformTransform"),
        ({"asr": functools.partial(Gain, 1)}, "`asr` must be an instance"),
        ({"asr": "parakeet"}, "not the string 'parakeet'"),
        ({"transform": Gain(1), "config": "ims"}, "takes no config=ims"),
        ({"transform": Gain(1), "overrides": ["options.system.gain=2"]}, "`transform` is already constructed"),
        ({"transform": Gain(1, fingerprint=3)}, "fingerprint of Gain must be a string, not 3"),
        ({"vocoder": Gain(1)}, "The cascade system has no vocoder"),
    ],
)
def test_invalid_object_is_refused_with_the_cause(arguments, message):
    with pytest.raises(vpjax.UsageError, match=message):
        vpjax.Anonymizer(**arguments)


@pytest.mark.parametrize("module_name", ["__main__", "<run_path>", "01-script"])
def test_class_from_a_script_or_a_notebook_runs(monkeypatch, module_name):
    module = types.ModuleType(module_name)
    monkeypatch.setitem(sys.modules, module_name, module)
    exec(USER_MODULE, vars(module))

    report = vpjax.Anonymizer(transform=module.Gain()).files("in", "out")

    assert [row.status for row in report.rows] == ["ok"]


@pytest.mark.parametrize("fingerprints", [(None, None), ("0.5", "0.25")])
def test_object_with_other_arguments_does_not_resume_a_job(fingerprints):
    vpjax.Anonymizer(transform=Gain(0.5, fingerprints[0])).files("in", "out")
    outputs = read_directory_tree(Path("out"))

    with pytest.raises(vpjax.UsageError, match="Cannot resume"):
        vpjax.Anonymizer(transform=Gain(0.25, fingerprints[1])).files("in", "out")
    assert read_directory_tree(Path("out")) == outputs


def test_object_with_the_same_fingerprint_resumes_a_job():
    vpjax.Anonymizer(transform=Gain(0.5, "0.5")).files("in", "out")
    write_noise(Path("in/b.wav"), seed=1)

    vpjax.Anonymizer(transform=Gain(0.5, "0.5")).files("in", "out")

    assert len(list(Path("out").glob("*.wav"))) == 2


def test_object_without_a_fingerprint_warns_and_resumes_its_own_job(capsys):
    anonymizer = vpjax.Anonymizer(transform=Gain(0.5))
    anonymizer.files("in", "out")

    assert not anonymizer.files("in", "out", progress=True).failed
    assert "only this Anonymizer can resume" in capsys.readouterr().err


def test_reference_resumes_only_with_the_same_options():
    for _ in range(2):
        vpjax.Anonymizer("mine:Gain", overrides=["options.system.gain=0.1"]).files("in", "out")

    with pytest.raises(vpjax.UsageError, match="Cannot resume"):
        vpjax.Anonymizer("mine:Gain").files("in", "out")


def test_edit_of_a_factory_prevents_resuming(user_module):
    vpjax.Anonymizer("mine:quarter").files("in", "out")
    user_module.write_text(USER_MODULE.replace("0.25", "0.125"))

    with pytest.raises(vpjax.UsageError, match="Cannot resume"):
        vpjax.Anonymizer("mine:quarter").files("in", "out")


def test_reference_in_a_stored_job_is_not_imported():
    vpjax.Anonymizer("mine:Gain").files("in", "out", private_dir="private")
    [job_file] = Path("private").rglob("job.json")
    assert "mine:Gain" in json.dumps(json.loads(job_file.read_text()))
    del sys.modules["mine"]

    with pytest.raises(vpjax.UsageError, match="Cannot resume"):
        vpjax.Anonymizer("mcadams").files("in", "out", private_dir="private")
    assert "mine" not in sys.modules


@pytest.mark.parametrize(
    ("config", "key"),
    [("cascade", "voice"), ("cascade", "synthesizer"), ("ims", "voice"), ("ims", "synthesizer"), ("ims", "vocoder")],
)
def test_component_that_shapes_the_voice_has_a_privacy_warning(config, key):
    assert not load_config(config).privacy_warning
    assert "a system with mine:Part hides" in load_config(config, [f"{key}=mine:Part"]).privacy_warning


def test_sampler_object_warns():
    import custom_sampler

    with pytest.warns(vpjax.WeakSystem, match="custom_sampler:RandomMixSampler"):
        vpjax.Anonymizer("ims", sampler=custom_sampler.RandomMixSampler())


def test_transform_that_returns_its_input_warns(capsys):
    vpjax.Anonymizer(transform=Gain(1)).files("in", "out", progress=True)

    assert "returned its input" in capsys.readouterr().err
