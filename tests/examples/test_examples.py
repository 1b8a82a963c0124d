"""Runs the example components, by config through the command and as objects through the API."""

import importlib
import json
from pathlib import Path

import challenge_fixtures
import numpy as np
import pytest
import soundfile
from helpers import EXAMPLE_TEXT, build_words, read_samples, start_command

import vpjax
from vpjax import cli

pytestmark = pytest.mark.filterwarnings("ignore::vpjax.WeakSystem", "ignore::vpjax.DoubtfulResult")


def construct_component(reference, *arguments, **options):
    module_name, _, class_name = reference.partition(":")
    return getattr(importlib.import_module(module_name), class_name)(*arguments, **options)


def run_anonymize(key_file, *flags):
    """Anonymizes the example in a new process, and returns the waveform and the standard error."""
    process = start_command("--input=synthetic.flac", "--output=out.wav", f"--key_file={key_file}", "--scope=s", *flags)
    _, stderr = process.communicate()
    assert process.returncode == 0, stderr
    return read_samples("out.wav"), stderr


@pytest.mark.slow
def test_transform_runs_from_the_command_with_its_options_and_warns(key_file, example):
    options = "--set=options.system={min_semitones: 12, max_semitones: 12}"

    waveform, stderr = run_anonymize(key_file, "--config=custom_transform:SpeedChange", options)

    assert len(waveform) == pytest.approx(len(example) / 2, abs=1)
    assert "does not know whether a system with custom_transform:SpeedChange hides" in stderr


def test_transform_object_gives_the_output_of_its_reference(key_file, example):
    by_object = vpjax.Anonymizer(transform=construct_component("custom_transform:SpeedChange"), key_file=key_file)
    by_reference = vpjax.Anonymizer("custom_transform:SpeedChange", key_file=key_file)

    waveform = by_object(example, 16000, name="a")

    np.testing.assert_array_equal(waveform, by_reference(example, 16000, name="a"))
    assert len(waveform) != len(by_object(example, 16000, name="b"))


@pytest.mark.slow
def test_transform_is_evaluated_again_when_its_options_change(monkeypatch, tmp_path):
    monkeypatch.setattr("vpjax.evaluation.report._render_images", lambda *_: [])
    monkeypatch.setattr("vpjax.evaluation.wav2vec2_extractor.Wav2Vec2Model", ConstantWav2Vec2)
    data_prefix = challenge_fixtures.write_corpus(tmp_path / "libri_dev")
    arguments = [
        *("evaluate", f"--data={data_prefix}", "--workdir=work", "--config=custom_transform:SpeedChange"),
        "--set=protocol.attackers={pretrained: ['custom_attacker:MeanSpectrumAttacker'], trained: []}",
        "--set=protocol.pitch_extractor=praat",
        "--set=protocol.quality.utterances=0",
    ]

    for flags in ([], ["--set=options.system.max_semitones=6"]):
        assert cli.run([*arguments, *flags]) == 0

    assert len(list(Path("work/systems").iterdir())) == 2
    system_config = json.loads(Path("work/results.json").read_text())["system"]["config"]
    assert system_config["options"] == {"system": {"max_semitones": 6}}
    assert vpjax.load_results("work/results.json")


class ConstantWav2Vec2:
    """Replaces the downloaded model. It recognizes one word, and returns the spectrum as each layer."""

    def __init__(self, *_):
        pass

    def summarize_waveforms(self, waveforms):
        spectra = [challenge_fixtures.compute_log_spectrum(waveform, band_count=16) for waveform in waveforms]
        return [(np.array([ord("a")], np.uint16), np.tile(spectrum, (13, 2, 48))) for spectrum in spectra]

    def transcribe(self, waveforms):
        return ["a"] * len(waveforms)


@pytest.mark.slow
def test_components_give_the_same_audio_by_config_and_as_objects(key_file):
    expected_waveform, _ = run_anonymize(key_file, "--config=custom_components.yaml")
    anonymizer = vpjax.Anonymizer(
        "ims",
        key_file=key_file,
        overrides=["diarize=auto"],
        diarizer=construct_component("custom_diarizer:FixedTurnDiarizer", 3),
        asr=construct_component("custom_asr:PromptASR", EXAMPLE_TEXT),
        g2p=construct_component("custom_g2p:DictionaryG2P", {"nobody": "nˈObˌɑdi"}),
        sampler=construct_component("custom_sampler:RandomMixSampler", 4),
        vocoder=construct_component("custom_vocoder:NoiseVocoder"),
    )

    report = anonymizer.files("synthetic.flac", "objects.wav", scope="s")

    assert not report.failed
    assert 3 < soundfile.info("objects.wav").duration < 10
    assert expected_waveform.std() > 0.01
    np.testing.assert_allclose(read_samples("objects.wav"), expected_waveform, atol=1e-3)


@pytest.mark.slow
def test_tts_gives_the_same_audio_by_config_and_as_an_object(key_file):
    overrides = ["recognizer=custom_asr:PromptASR", "options.recognizer.prompt=hello world"]
    flags = [f"--set={override}" for override in [*overrides, "synthesizer=custom_tts:TextTTS"]]
    expected_waveform, _ = run_anonymize(key_file, "--config=ims", *flags)
    anonymizer = vpjax.Anonymizer(
        "ims", key_file=key_file, overrides=overrides, tts=construct_component("custom_tts:TextTTS")
    )

    anonymizer.files("synthetic.flac", "objects.wav", scope="s")

    assert expected_waveform.std() > 0.01
    np.testing.assert_allclose(read_samples("objects.wav"), expected_waveform, atol=1e-3)


@pytest.mark.slow
@pytest.mark.weights
def test_sampler_and_vocoder_run_in_a_voice_converter(key_file, example):
    sampler = construct_component("custom_sampler:RandomMixSampler", speaker_models=["xvector"])
    vocoder = construct_component("custom_vocoder:NoiseVocoder")

    waveform = vpjax.Anonymizer("pool", key_file=key_file, sampler=sampler, vocoder=vocoder)(example, 16000)

    assert len(waveform) == len(example)
    assert waveform.std() > 0.01


@pytest.mark.parametrize(
    ("text", "expected_ranges"),
    [("the Code is nine five", [(2, 4)]), ("code red", [(1, 2)]), ("the code", []), ("no keyword", [])],
)
def test_keyword_redactor_keeps_its_spans_within_the_words(text, expected_ranges):
    words = build_words(text)

    spans = construct_component("custom_redactor:KeywordRedactor", "code").find_spans(words, [0] * len(words))

    assert spans == [vpjax.Span(first_index, end_index, "term") for first_index, end_index in expected_ranges]


@pytest.mark.slow
def test_redactor_removes_words_from_the_captions_by_config():
    overrides = [
        *("recognizer=custom_asr:PromptASR", f"options.recognizer.prompt={EXAMPLE_TEXT}"),
        *("redact=auto", "redactor=custom_redactor:KeywordRedactor", "options.redactor.keyword=computer"),
    ]

    vpjax.Anonymizer("ims", overrides=overrides).files("synthetic.flac", "out.wav", captions=True)

    captions = Path("out.vtt").read_text("utf-8")
    assert "computer" in captions
    assert "made" not in captions
    assert "show" in captions


def test_dictionary_overrides_a_heteronym():
    g2p = construct_component("custom_g2p:DictionaryG2P", {"read": "ɹˈɛd"})

    assert g2p.phonemize_words(["to", "Read"], [None, None])[1] == "ɹˈɛd"
    assert 1 not in g2p.list_variants(["to", "Read"])
