"""Tests of the papers' systems, end to end, with the shipped weights."""

import functools
import shutil
import warnings

import jax
import jiwer
import numpy as np
import pytest
import soundfile
from helpers import EXAMPLE_TEXT, compute_peak_correlation, read_samples

import vpjax
from vpjax import cli
from vpjax.asr.wav2vec2 import Wav2Vec2Model, decode_timed_words
from vpjax.checkpoints import bundled
from vpjax.config.system import HubWeights
from vpjax.evaluation.f0_extractor import extract_praat_f0
from vpjax.runtime.mesh import InferenceRuntime

pytestmark = pytest.mark.filterwarnings("ignore::vpjax.WeakSystem")

CONVERTERS = ["noise", "asr_embedding", "f0_regressor", "lookup", "pool"]


class SpyVocoder(vpjax.VocoderBackend):
    """Records the frames that it gets, and returns silence."""

    def __init__(self):
        self.utterances = []

    def render(self, utterances):
        self.utterances += utterances
        return [np.zeros(160 * len(frames.hz), np.float32) for frames in utterances]


@pytest.fixture(scope="module")
def get_anonymizer(key_file):
    """A function that returns the anonymizer of a config and its overrides. It keeps the last three loaded."""
    return functools.lru_cache(3)(
        lambda config, *overrides: vpjax.Anonymizer(config, key_file=key_file, overrides=overrides)
    )


@pytest.fixture(scope="module")
def wav2vec2():
    return Wav2Vec2Model(HubWeights.from_name("wav2vec2"), InferenceRuntime())


@pytest.fixture(scope="module")
def ecapa():
    return vpjax.SpeakerModel("ecapa")


@pytest.fixture(scope="module")
def user_pool(tmp_path_factory, example):
    """A pool of ten speakers of rising F0, beside the `corpus` directory from which it was built."""
    directory = tmp_path_factory.mktemp("user_pool")
    for index, speed in enumerate(np.linspace(0.7, 1.4, 10)):
        speaker_directory = directory / "corpus" / str(index)
        speaker_directory.mkdir(parents=True)
        soundfile.write(speaker_directory / "a.wav", example[8000:40000], int(16000 * speed))
    assert cli.run(["pool", "--corpus=folder", f"--source={directory}/corpus", f"--output={directory}/my.pool"]) == 0
    return directory / "my.pool"


@pytest.mark.parametrize("config", CONVERTERS)
def test_a_converter_warns_that_it_is_weak(config):
    with pytest.warns(vpjax.WeakSystem, match="only as a baseline"):
        vpjax.Anonymizer(config)


def test_the_ims_cascade_does_not_warn():
    with warnings.catch_warnings(action="always", record=True) as caught_warnings:
        vpjax.Anonymizer("ims")
    assert not caught_warnings


@pytest.mark.weights
@pytest.mark.parametrize("config", [*CONVERTERS, "ims"])
def test_the_output_has_the_words_but_not_the_voice_of_the_source(get_anonymizer, wav2vec2, ecapa, example, config):
    output = get_anonymizer(config)(example, 16000, name="a")
    assert jiwer.cer(EXAMPLE_TEXT, wav2vec2.transcribe([output])[0]) < 0.1
    assert compute_peak_correlation(output, example) < 0.3
    embeddings = ecapa.embed([example, example[:32000], output])
    [[excerpt_similarity, output_similarity]] = ecapa.cosine(embeddings[:1], embeddings[1:])
    assert excerpt_similarity - output_similarity > 0.2
    if config in CONVERTERS:
        assert len(output) == len(example)


@pytest.mark.weights
def test_the_ims_cascade_through_phones_keeps_timing_and_intonation(get_anonymizer, wav2vec2, example):
    output = get_anonymizer("ims", "through=phones", "keep=prosody")(example, 16000, name="a")
    assert len(output) == len(example)

    (source_letters, _), (output_letters, _) = wav2vec2.summarize_waveforms([example, output])
    source_words, source_frames = decode_timed_words(source_letters)
    output_words, output_frames = decode_timed_words(output_letters)
    assert jiwer.cer(" ".join(source_words), " ".join(output_words)) < 0.15
    onset_errors = np.abs(source_frames[:, :1] - output_frames[:, 0]).min(axis=1)
    assert np.median(onset_errors) <= 2

    contours = np.stack([extract_praat_f0(example), extract_praat_f0(output)])
    assert np.corrcoef(contours[:, contours.all(axis=0)])[0, 1] > 0.7


@pytest.mark.weights
def test_the_f0_regressor_runs_no_f0_extractor(key_file, example, monkeypatch):
    def extract_f0(waveforms):
        pytest.fail("The F0 extractor ran.")

    monkeypatch.setattr("vpjax.vc.converter.build_f0_extractor", lambda *_: extract_f0)
    output = vpjax.Anonymizer("f0_regressor", key_file=key_file)(example, 16000, name="a")
    assert (extract_praat_f0(output) > 0).mean() > 0.3


@pytest.mark.weights
def test_clips_without_speech_become_silence_and_leave_the_batch_unchanged(get_anonymizer, example):
    anonymizer = get_anonymizer("pool")
    speech = example[:32000]
    expected = anonymizer(speech, 16000, name="a")
    clips = [np.zeros(0), np.zeros(16000), np.full(16000, 0.5), example[9000:9080], np.sin(np.arange(16000) / 6)]
    with pytest.warns(vpjax.DoubtfulResult, match="too steady or too short"):
        *outputs, speech_output = anonymizer.arrays([*clips, speech], 16000, names=list("vwxyza"))
    np.testing.assert_array_equal(speech_output, expected)
    assert list(map(len, outputs)) == list(map(len, clips))
    assert not np.concatenate(outputs).any()


@pytest.mark.weights
def test_duplicate_channels_get_the_mono_output_and_a_silent_channel_stays_silent(get_anonymizer, example):
    anonymizer = get_anonymizer("pool")
    mono = anonymizer(example[:32000], 16000, name="a")
    output = anonymizer(np.outer(example[:32000], [1, -1, 0, 0.5]), 16000, name="a")
    np.testing.assert_allclose(output, np.outer(mono, [1, 1, 0, 1]), atol=1e-6)


@pytest.mark.weights
def test_nan_in_the_input_is_refused(get_anonymizer):
    with pytest.raises(vpjax.AudioError, match="Clip 0: it holds NaN"):
        get_anonymizer("pool")(np.full(16000, np.nan), 16000)


@pytest.mark.weights
def test_nan_from_the_converter_fails_only_its_file(get_anonymizer, example, tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    soundfile.write(tmp_path / "in" / "a.wav", example[:24000], 16000)
    soundfile.write(tmp_path / "in" / "b.wav", example[:32000], 16000)
    monkeypatch.setattr("vpjax.vc.converter.enhance_formants", lambda mel, _: mel * (np.nan if len(mel) == 150 else 1))
    report = get_anonymizer("pool").files(tmp_path / "in", tmp_path / "out")
    assert {row.name: row.status for row in report.rows} == {"a.wav": "failed", "b.wav": "ok"}


@pytest.mark.weights
@pytest.mark.parametrize("config", ["pool", "ims"])
def test_postfilters_false_disables_every_postfilter(key_file, example, config, monkeypatch):
    sharpening_values = []

    def record_sharpening(mel, sharpening):
        sharpening_values.append(sharpening)
        return mel

    monkeypatch.setattr("vpjax.vc.converter.enhance_formants", record_sharpening)
    monkeypatch.setattr("vpjax.tts.fastspeech2.enhance_formants", record_sharpening)
    monkeypatch.delattr("vpjax.vocoder.vocoder.smooth_voiced_frames")
    monkeypatch.delattr("vpjax.vocoder.vocoder.reduce_noise")
    anonymizer = vpjax.Anonymizer(config, key_file=key_file, overrides=["postfilters=false"])
    assert anonymizer(example, 16000, name="a").any()
    assert set(sharpening_values) == {0}


@pytest.mark.slow
def test_the_pool_command_writes_one_file_with_each_speakers_f0(user_pool):
    assert sorted(path.name for path in user_pool.parent.iterdir()) == ["corpus", "my.pool"]
    assert np.diff(np.median(vpjax.SpeakerPool(user_pool).pitch_hz, axis=1)).min() > 0


@pytest.mark.slow
def test_an_existing_pool_is_not_overwritten(user_pool):
    with pytest.raises(vpjax.UsageError, match="exists"):
        vpjax.build_pool("folder", user_pool.with_name("corpus"), user_pool)


@pytest.mark.weights
def test_a_users_checkpoint_makes_the_frames(key_file, example, tmp_path):
    header, variables = bundled.load_checkpoint(bundled.get_bundled_path("acoustic"))
    variables["params"] = jax.tree.map(lambda weights: 0.9 * weights, variables["params"])
    bundled.save_checkpoint(tmp_path / "checkpoint", header, variables)

    vocoder = SpyVocoder()
    for synthesizer in ("acoustic", tmp_path / "checkpoint"):
        overrides = [f"synthesizer={synthesizer}"]
        vpjax.Anonymizer("pool", key_file=key_file, overrides=overrides, vocoder=vocoder)(
            example[:32000], 16000, name="a"
        )

    shipped_frames, user_frames = vocoder.utterances
    np.testing.assert_array_equal(user_frames.hz, shipped_frames.hz)
    assert np.abs(user_frames.mel - shipped_frames.mel).mean() > 0.1


@pytest.mark.weights
def test_a_job_with_a_users_pool_and_checkpoint_does_not_resume_after_it_changes(key_file, user_pool, tmp_path):
    checkpoint = tmp_path / "checkpoint"
    shutil.copy(bundled.get_bundled_path("acoustic"), checkpoint)
    overrides = [f"speaker_pool={user_pool}", f"synthesizer={checkpoint}", "pool={proximity: far, gender: any}"]
    anonymizer = vpjax.Anonymizer("pool", key_file=key_file, overrides=overrides)
    input_directory = user_pool.with_name("corpus") / "0"

    assert anonymizer.files(input_directory, tmp_path / "out").counts == {"ok": 1}
    [output_path] = (tmp_path / "out").iterdir()
    assert len(read_samples(output_path)) == pytest.approx(32000 / 0.7, abs=5)
    assert (extract_praat_f0(read_samples(output_path)) > 0).mean() > 0.3

    bundled.save_checkpoint(checkpoint, *bundled.load_checkpoint(checkpoint))  # in another precision
    with pytest.raises(vpjax.UsageError, match="made with another shipped weights"):
        anonymizer.files(input_directory, tmp_path / "out")
