"""Whole evaluations of a few seconds of speech, with the real models. They share a workdir, and so its caches."""

import json
import re
import shutil

import challenge_fixtures
import numpy as np
import pytest
import soundfile
from helpers import read_directory_tree, read_samples

import vpjax
from vpjax import cli
from vpjax.asr.wav2vec2 import Wav2Vec2Model
from vpjax.audio.decode import AudioSource
from vpjax.evaluation import feature_cache
from vpjax.evaluation.embedders import load_embedder
from vpjax.evaluation.extractors import FeatureExtractors
from vpjax.evaluation.protocol import load_protocol
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.training import run as training_run

pytestmark = [pytest.mark.slow, pytest.mark.weights]
TINY_ATTACKER = """
base: xvector
network: {channels: [16, 16], sizes: [5, 3], dilations: [1, 2], embedding_size: 8}
data: {validation_speakers: 0}
augmentation: {speeds: [1.0], reverberation: 0, noise: 0, channel: 0}
optimizer: {kind: adamw, warmup_steps: 0}
batch_size: 12
crop_seconds: 0.5
"""
TINY_RECOGNIZER = """
base: conformer
network:
  encoder: {layers: 1, width: 16, heads: 2, feed_forward_width: 16, conv_size: 3}
  decoder: {feed_forward_width: 16}
data: {validation_speakers: 0}
augmentation: {speeds: [1.0]}
optimizer: {kind: adamw}
batch_seconds: 7
buckets: 1
steps: 1
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("evaluation")
    challenge_fixtures.write_data_directory(root / "data")
    (root / "tiny.yaml").write_text(TINY_ATTACKER)
    return root


def run_command(root, *flags):
    attacker_flag = f"--set=protocol.attackers.trained=[{root}/tiny.yaml]"
    return cli.run(["evaluate", f"--data={root}/data/libri_dev", f"--workdir={root}/work", attacker_flag, *flags])


@pytest.fixture(scope="module")
def results(root):
    assert run_command(root, "--config=mcadams") == 0
    return json.loads((root / "work" / "results.json").read_text())


def evaluate_without_retraining(root, data="libri_dev", overrides=(), **options):
    overrides = ["protocol.attackers.trained=[]", *overrides]
    return vpjax.evaluate(root / "data" / data, root / "work", overrides=overrides, **options)


def count_warnings(results, phrase):
    return sum(phrase in warning for warning in results["warnings"])


def test_headline_is_the_lowest_eer_of_all_scenarios_and_streams(results):
    split = results["splits"]["dev"]
    scenarios = {attack["scenario"] for attack in split["attacks"]}
    assert scenarios == {"original", "ignorant", "lazy_informed", "semi_informed"}
    assert len(split["streams"]) == 20
    eers = [attack["eer_percent"] for attack in split["attacks"] + split["streams"] if attack["scenario"] != "original"]
    assert split["headline"]["eer_percent"] == min(eers)


def test_retrained_attackers_scores_reproduce_its_metrics(root, results):
    attacks = {(attack["attacker"], attack["scoring"]): attack for attack in results["splits"]["dev"]["attacks"]}
    scores_directory = root / "work" / results["folder"] / "scores" / "semi_informed_retrained_tiny_cosine"
    for name, metrics in attacks["retrained tiny", "cosine"]["lists"].items():
        assert vpjax.score(root / "data" / name / "trials", scores_directory / name) == pytest.approx(metrics)
    assert len(results["weights"]["retrained tiny"]) == 64


def test_emotions_are_recognized_in_the_original_speech(results):
    expected = {"uar_percent": 100, "recall_percent": {"ang": 100, "sad": 100}}
    assert results["emotion"]["IEMOCAP_test"]["original"] == expected


def test_ranking_summary_has_the_headline_and_the_challenges_sections(root, results):
    summary = (root / "work" / results["folder"] / "result_for_rank").read_text()
    assert f"the lowest EER of any attacker is {results['splits']['dev']['headline']['eer_percent']:.3f}" in summary
    assert re.search(r"---- ASR results ----\n +dataset +split +asr +WER\n0 +libri +dev +original +\d", summary)


def test_anonymized_sets_have_the_challenges_layout(root, results):
    directory = root / "work" / results["system"]["folder"] / "anonymized" / "libri_dev_trials_f_anon"
    assert {"trials", "text", "utt2spk", "spk2utt"} <= {path.name for path in directory.iterdir()}
    assert (directory / "wav.scp").read_text().splitlines()[0] == f"ann-2 {directory}/wav/ann-2.wav"


def test_rerun_computes_nothing_and_changes_nothing(root, results, monkeypatch):
    def fail(*_, **__):
        raise AssertionError("this result should be cached")

    directory = root / "work" / results["folder"]
    expected_scores = read_directory_tree(directory / "scores")
    expected_results = (directory / "results.json").read_bytes()
    monkeypatch.setattr(feature_cache, "iter_waveform_batches", fail)
    monkeypatch.setattr(training_run, "train", fail)
    monkeypatch.setattr(vpjax.Anonymizer, "_system", fail)
    assert run_command(root, "--config=mcadams") == 0
    assert read_directory_tree(directory / "scores") == expected_scores
    assert (directory / "results.json").read_bytes() == expected_results


def test_outputs_give_the_same_metrics_as_precomputed_outputs(root, results):
    directory = root / "work" / results["system"]["folder"] / "anonymized"
    assert run_command(root, f"--anonymized={directory}") == 0
    precomputed_results = json.loads((root / "work" / "results.json").read_text())
    assert precomputed_results["splits"] == results["splits"]
    assert precomputed_results["emotion"] == results["emotion"]


@pytest.mark.usefixtures("results")
def test_attenuated_and_padded_copies_score_as_the_originals(root):
    for path in (root / "data").glob("libri_dev_*/wav/*.wav"):
        directory = root / "padded" / path.parents[1].name
        directory.mkdir(parents=True, exist_ok=True)
        soundfile.write(directory / path.name, np.pad(read_samples(path) / 256, 32000), 16000, "FLOAT")
    results = evaluate_without_retraining(root, anonymized=root / "padded")
    split = results["splits"]["dev"]
    assert all(attack["eer_percent"] == attack["original_eer_percent"] for attack in split["attacks"])
    assert split["utility"]["deid"] == pytest.approx(0, abs=1e-3)
    assert "There is no anonymized train, so no semi-informed attack." in results["warnings"]
    assert count_warnings(results, "8 of the 8 utterances checked are the originals") == 3


@pytest.mark.usefixtures("results")
def test_changed_audio_is_scored_again(root, report_images):
    shutil.copytree(root / "data", root / "copy", ignore=shutil.ignore_patterns("train"))
    results = evaluate_without_retraining(root, anonymized=root / "copy")
    assert results["splits"]["dev"]["utility"]["pitch_correlation"] == pytest.approx(1)
    assert count_warnings(results, "2 of the 2 utterances checked are the originals") == 2  # the emotion sets

    for path in (root / "copy").glob("*/wav/*.wav"):
        soundfile.write(path, np.zeros(16000), 16000)
    results = evaluate_without_retraining(root, anonymized=root / "copy")
    utility = results["splits"]["dev"]["utility"]
    assert (utility["pitch_correlation"], utility["wer_percent"]) == (0, 100)
    assert count_warnings(results, "lost all their words") == 3
    assert (root / "work" / "results_anon.txt").read_text().count("lost all their words") == 3


@pytest.mark.usefixtures("results")
def test_2022_runs_at_speaker_level_with_a_retrained_recognizer(root):
    challenge_fixtures.write_vctk(root / "data" / "vctk_dev")
    (root / "asr.yaml").write_text(TINY_RECOGNIZER)
    overrides = [f"protocol.recognizer.train={root}/asr.yaml", "protocol.attackers={pretrained: [ecapa], streams: no}"]
    results = evaluate_without_retraining(root, "vctk_dev", overrides, config="mcadams", protocol=2022)
    assert results["system"]["config"]["level"] == "speaker"
    assert len(results["splits"]["dev"]["headline"]["lists"]) == 4
    assert results["splits"]["dev"]["streams"] == []
    assert "recognizer" in results["weights"]
    job_paths = (root / "work" / results["system"]["folder"]).glob("jobs/*/job.json")
    levels = {path.parent.name: json.loads(path.read_text())["settings"]["level"] for path in job_paths}
    assert levels.pop("train_anon") == "utterance"
    assert list(levels.values()) == ["speaker"] * 3


@pytest.mark.usefixtures("results")
def test_corpus_without_lists_gets_generated_trials(root):
    results = evaluate_without_retraining(root, "libri_dev_enrolls", anonymized=root / "data" / "libri_dev_enrolls")
    differences = " ".join(results["differences_from_official"])
    assert "vpjax drew the trials." in differences
    assert "may cross genders" in differences
    assert results["splits"]["all"]["utility"]["pitch_correlation"] == pytest.approx(1)


@pytest.mark.usefixtures("results")
def test_pooled_model_on_cached_layer_means_matches_the_model(root):
    extractors = FeatureExtractors(root / "work" / "cache", load_protocol("2024"), None, progress=False)
    path = root / "data" / "train" / "wav" / "t2-3.wav"
    cached_embeddings = load_embedder("pooled_wav2vec2", extractors).embed([AudioSource(path)])
    assert vpjax.SpeakerModel.cosine(cached_embeddings, vpjax.SpeakerModel().embed([path])) > 0.99


def test_transcripts_are_of_the_untrimmed_files(root, results):
    paths = sorted((root / "work" / results["system"]["folder"]).glob("anonymized/*trials_*/wav/*.wav"))
    texts = Wav2Vec2Model(load_protocol("2024").wav2vec2, InferenceRuntime()).transcribe(
        [read_samples(path) for path in paths]
    )
    lines = (root / "work" / results["folder"] / "transcripts" / "libri_dev").read_text().splitlines()
    assert sorted(lines) == sorted(f"{path.stem} {text}".strip() for path, text in zip(paths, texts, strict=True))


def test_audio_with_nothing_to_trim_is_transcribed_once(tmp_path, fake_wav2vec2):
    audio = [AudioSource(tmp_path / "padded.wav"), AudioSource(tmp_path / "unpadded.wav")]
    soundfile.write(audio[0].path, np.pad(np.full(8000, 0.5), 800), 16000)
    soundfile.write(audio[1].path, np.full(8000, 0.5), 16000)
    wav2vec2 = FeatureExtractors(tmp_path, load_protocol("2024"), None, progress=False).wav2vec2
    fake_wav2vec2.text = "first pass"
    list(wav2vec2.extract_words(audio))
    fake_wav2vec2.text = "second pass"
    assert wav2vec2.transcribe_untrimmed(audio) == ["second pass", "first pass"]
