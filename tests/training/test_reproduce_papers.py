"""The recipe in train/reproduce_papers.py."""

import json
import runpy
import shlex
import shutil
import subprocess
import sys

import challenge_fixtures
import numpy as np
import pytest
import tiny_models
from absl import app, flags
from absl.testing import flagsaver
from helpers import ROOT

import vpjax
from vpjax import cli
from vpjax.evaluation.protocol import load_protocol, split_overrides
from vpjax.training.tasks import load_config

# Each run's tiny form. Muon, augmentation and validation take most of the compilation time, and other tests cover them.
TINY_CONFIGS = {
    "xvector": "xvector",
    "ecapa": "ecapa",
    "phones": "conformer",
    "asr": "conformer",
    "hifigan": "hifigan",
    "acoustic": "acoustic",
    "acoustic_asr": "acoustic",
    "f0": "f0",
    "cbhg": "cbhg",
    "fastspeech2": "fastspeech2",
    "wgan_qc": "wgan_qc",
}
RECIPE_KEYS = ("speaker_models", "speaker_token", "augmentation")  # which the tiny forms must not set
SHORT_RUN = ["steps=1", "optimizer.kind=sgd", "data.validation_share=0"]
NO_AUGMENTATION = "augmentation={speeds: [1], reverberation: 0, noise: 0, channel: 0, time_masks: 0, band_masks: 0}"


def run_recipe(*arguments):
    with flagsaver.flagsaver():
        main = runpy.run_path(str(ROOT / "train" / "reproduce_papers.py"))["main"]
        flags.FLAGS(["reproduce_papers.py", *arguments])
        return main([])


def list_tiny_flags():
    for run_name, config_name in TINY_CONFIGS.items():
        excluded_keys = (*RECIPE_KEYS, "frozen") if run_name == "cbhg" else RECIPE_KEYS
        overrides = [value for value in tiny_models.OVERRIDES[config_name] if not value.startswith(excluded_keys)]
        if config_name in ("xvector", "ecapa", "conformer"):
            overrides.append(NO_AUGMENTATION)
        yield from (f"--set={run_name}:{override}" for override in overrides + SHORT_RUN)


def write_corpora(voices_directory, root):
    """Copies the tiny corpus into the layouts of VoxCeleb and LibriTTS."""
    sex_lines = set()
    for voice_index, voice_directory in enumerate(sorted(voices_directory.iterdir())):
        for audio_path in sorted(voice_directory.glob("[345].wav")):
            video_directory = root / "VoxCeleb" / "wav" / f"id9000{voice_index}" / f"video{audio_path.stem}"
            video_directory.mkdir(parents=True)
            shutil.copy(audio_path, video_directory)
            # A pool needs ten speakers, so each of its utterances has its own.
            speakers = {"train-clean-100": f"1{voice_index}", "train-other-500": f"{audio_path.stem}{voice_index}"}
            for split, speaker in speakers.items():
                stem = root / "LibriTTS" / split / speaker / "1" / f"{speaker}_1_00000{audio_path.stem}_000000"
                stem.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(audio_path, f"{stem}.wav")
                shutil.copy(audio_path.with_suffix(".txt"), f"{stem}.normalized.txt")
                sex_lines.add(f"{speaker} | {'MMFF'[voice_index]} | {split}")
    (root / "LibriTTS" / "SPEAKERS.txt").write_text("\n".join(sorted(sex_lines)))


def run_in_this_process(command):
    assert command[:3] == [sys.executable, "-m", "vpjax"]
    return cli.run(command[3:])


@pytest.fixture(scope="module")
def output_directory(data_dir, tmp_path_factory):
    """The result of every stage before the evaluation, at tiny size."""
    root = tmp_path_factory.mktemp("papers")
    write_corpora(data_dir.parent / "voices", root)
    arguments = [f"--voxceleb={root}/VoxCeleb", f"--libritts={root}/LibriTTS", f"--output_dir={root}/my output"]
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(subprocess, "call", run_in_this_process)
        assert run_recipe(*arguments, "--small", "--stages=prepare,train,pool,systems", *list_tiny_flags()) == 0
    for name in ("pool", "f0_regressor", "asr_embedding"):
        with (root / "my output" / "systems" / f"{name}.yaml").open("a") as file:
            file.write("pool: {gender: any}\n")  # the tiny pool has too few clusters of each sex
    return root / "my output"


@pytest.mark.weights
@pytest.mark.filterwarnings("ignore::vpjax.errors.WeakSystem", "ignore::vpjax.errors.DoubtfulResult")
@pytest.mark.parametrize("name", ["pool", "noise", "f0_regressor", "asr_embedding", "lookup", "ims"])
def test_system_runs_on_the_trained_models(name, output_directory, key_file, example):
    anonymizer = vpjax.Anonymizer(output_directory / "systems" / f"{name}.yaml", key_file=key_file)
    assert np.isfinite(anonymizer(example[:16000], 16000)).all()


@pytest.mark.weights
def test_evaluation_scores_a_system_with_the_trained_attacker(output_directory, tmp_path, monkeypatch):
    challenge_fixtures.write_corpus(tmp_path / "libri_test")
    # tests/evaluation covers the retraining of the attacker and of the ASR model.
    overrides = ["attackers={trained: [], streams: false, pooled_utterances: null}", "recognizer.train=null"]
    overrides += ["quality.utterances=0", "corpora=[libri]"]
    arguments = [f"--output_dir={output_directory}", f"--challenge={tmp_path}", "--stages=evaluate", "--systems=pool"]
    monkeypatch.setattr(subprocess, "call", run_in_this_process)
    assert run_recipe(*arguments, *(f"--set=protocol:{override}" for override in overrides)) == 0
    results = json.loads((output_directory / "eval" / "results.json").read_text())
    assert results["system"]["config"]["synthesizer"] == str(output_directory / "runs" / "acoustic")
    assert list(results["splits"]) == ["test"]


def test_full_size_commands_have_valid_configs(tmp_path, capsys):
    assert run_recipe(f"--output_dir={tmp_path}", "--stages=systems") == 0
    assert run_recipe(f"--output_dir={tmp_path}", "--dry_run", "--launcher=sbatch --wait train/slurm.sh") == 0
    commands = [shlex.split(line) for line in capsys.readouterr().out.splitlines()]

    def get_values(command, flag):
        return [argument.partition("=")[2] for argument in command if argument.startswith(f"--{flag}=")]

    training_commands = [command for command in commands if command[:2] == ["sbatch", "--wait"]]
    assert len(training_commands) == len(TINY_CONFIGS)
    for command in training_commands:
        [config_name] = get_values(command, "config")
        assert config_name.endswith("_paper")
        assert load_config(config_name, get_values(command, "set")).data.splits
    evaluation_commands = [command for command in commands if "--protocol=2022" in command]
    assert len(evaluation_commands) == 7  # six systems, and their comparison
    for command in evaluation_commands:
        protocol = load_protocol("2022", split_overrides(get_values(command, "set"))[0])
        assert protocol.attackers.trained == ("xvector_paper",)
        assert load_config(protocol.recognizer.train).units == "characters"


def test_failed_command_ends_the_recipe(tmp_path, capfd):
    assert run_recipe(f"--output_dir={tmp_path}", f"--voxceleb={tmp_path}/absent") == cli.ExitCode.USAGE_ERROR
    assert len(capfd.readouterr().out.splitlines()) == 1


def test_unknown_run_is_refused(tmp_path):
    with pytest.raises(app.UsageError, match=r"--set must name one of xvector, .*got 'xvectors'"):
        run_recipe(f"--output_dir={tmp_path}", "--set=xvectors:steps=1")
