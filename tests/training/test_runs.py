"""Training, resuming and fine-tuning in one process, mostly with a speaker model."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny_models

import vpjax
from vpjax import cli
from vpjax.checkpoints import bundled
from vpjax.training.tasks import load_config
from vpjax.training.tasks.speaker import SpeakerTask

pytestmark = pytest.mark.slow
ONE_SPEED = "augmentation.speeds=[1]"


@pytest.fixture(scope="module")
def trained_xvector(data_dir, tmp_path_factory):
    return tiny_models.train_model("xvector", data_dir, tmp_path_factory.mktemp("xvector"), 80, ONE_SPEED)


@pytest.fixture
def trained_workdir(trained_xvector):
    return trained_xvector.export.parent


def test_speaker_model_learns(trained_xvector, trained_workdir):
    losses = tiny_models.read_metric(trained_workdir)
    assert np.mean(losses[-10:]) < np.mean(losses[:10]) / 2
    assert trained_xvector.step == trained_xvector.metrics["step"] == 80
    assert trained_xvector.metrics["validation_eer_percent"] < 40


def test_exported_speaker_model_scores_targets_above_nontargets(trained_workdir, data_dir):
    model = vpjax.SpeakerModel(trained_workdir)
    target_embeddings = model.embed(sorted(data_dir.parent.glob("voices/speaker0/*.wav")))
    nontarget_embeddings = model.embed(sorted(data_dir.parent.glob("voices/speaker3/*.wav")))
    enrollment = target_embeddings[:3]
    for score in (model.cosine, model.plda.score):
        assert score(enrollment, target_embeddings[3:]).mean() > score(enrollment, nontarget_embeddings).mean()


def test_metrics_are_written_for_tensorboard(trained_workdir):
    tags = {value.tag for _, value in tiny_models.iter_tensorboard_values(trained_workdir)}
    names = ("loss", "learning_rate", "step_seconds", "input_wait_seconds", "audio_seconds_per_second")
    assert {"validation/eer_percent", *(f"training/{name}" for name in names)} <= tags


def test_audio_rate_counts_the_crops_of_a_step(trained_xvector):
    config = load_config("xvector", tiny_models.OVERRIDES["xvector"])
    audio_seconds = trained_xvector.metrics["audio_seconds_per_second"] * trained_xvector.metrics["step_seconds"]
    assert audio_seconds == pytest.approx(config.batch_size * config.crop_seconds)
    assert "peak_flops_fraction" not in trained_xvector.metrics  # a CPU's peak is unknown


def test_resumed_run_matches_uninterrupted_run(trained_workdir, data_dir, tmp_path, capsys):
    tiny_models.train_model("xvector", data_dir, tmp_path, 5, ONE_SPEED)
    with (tmp_path / "metrics.jsonl").open("a") as metrics_file:
        metrics_file.write('{"step": 6, "loss": 99}\n{"step": 7, "lo')  # as a killed run leaves it
    command = ["train", "--config=xvector", f"--data_dir={data_dir}", f"--workdir={tmp_path}", "--steps=9"]
    command += [f"--set={override}" for override in (*tiny_models.OVERRIDES["xvector"], ONE_SPEED)]
    command.append("--set=input={workers: 1, threads: 3, prefetch: 2}")  # these change no batch
    assert cli.run([*command, "--profile"]) == 0
    [trace] = tmp_path.glob("tensorboard/plugins/profile/*/*.xplane.pb")
    assert b"wait_for_input" in trace.read_bytes()
    assert "Resuming from step 5" in capsys.readouterr().err
    assert tiny_models.read_metric(tmp_path) == tiny_models.read_metric(trained_workdir)[:9]


def test_resume_refuses_changed_setting(trained_workdir, data_dir):
    with pytest.raises(vpjax.UsageError, match="holds a run with seed 0, not 1"):
        tiny_models.train_model("xvector", data_dir, trained_workdir, 90, ONE_SPEED, "seed=1")


def test_resume_refuses_changed_task(trained_workdir, data_dir):
    with pytest.raises(vpjax.UsageError, match="holds a run with task speaker, not recognizer"):
        tiny_models.train_model("conformer", data_dir, trained_workdir, 90)


def test_resume_refuses_changed_data(trained_workdir, data_dir, tmp_path):
    shutil.copytree(data_dir / "voices", tmp_path / "renamed")
    with pytest.raises(vpjax.UsageError, match="holds a run on other data"):
        tiny_models.train_model("xvector", tmp_path, trained_workdir, 90, ONE_SPEED)


def test_resume_refuses_changed_speaker_model(trained_xvector, data_dir, tmp_path):
    speaker_model = Path(shutil.copy(trained_xvector.export, tmp_path / "speaker.safetensors"))
    result = tiny_models.train_model("wgan_qc", data_dir, tmp_path / "gan", 2, f"speaker_models=[{speaker_model}]")
    assert vpjax.EmbeddingGenerator(result.export).sample(3).shape == (3, 8)
    shutil.copy(bundled.get_bundled_path("ecapa"), speaker_model)
    with pytest.raises(vpjax.UsageError, match=r"speaker\.safetensors has changed since the run"):
        tiny_models.train_model("wgan_qc", data_dir, tmp_path / "gan", 2, f"speaker_models=[{speaker_model}]")


def test_export_without_checkpoints_is_not_overwritten(trained_xvector, data_dir, tmp_path):
    shutil.copy(trained_xvector.export, tmp_path)
    with pytest.raises(vpjax.UsageError, match="would be lost"):
        tiny_models.train_model("xvector", data_dir, tmp_path, 1)


def test_non_finite_loss_keeps_last_finite_checkpoint(trained_workdir, data_dir, tmp_path, monkeypatch):
    get_batch = SpeakerTask.get_batch

    def get_batch_with_nan_at_step_6(task, step):
        batch = get_batch(task, step)

        def load_nan_row(crop):
            row = batch.load_row(crop)
            return row | {"inputs": row["inputs"] * np.nan}

        return dataclasses.replace(batch, load_row=load_nan_row) if step == 6 else batch

    arguments = ("xvector", data_dir, tmp_path, 8, ONE_SPEED, "checkpoint_every=2")
    with monkeypatch.context() as patch:
        patch.setattr(SpeakerTask, "get_batch", get_batch_with_nan_at_step_6)
        with pytest.raises(vpjax.TrainingDiverged, match=r"not finite at step 6.*checkpoint of step 4 is kept"):
            tiny_models.train_model(*arguments)
    assert not (tmp_path / "model.safetensors").exists()
    tiny_models.train_model(*arguments)
    assert tiny_models.read_metric(tmp_path) == tiny_models.read_metric(trained_workdir)[:8]


def test_fine_tuning_starts_from_export(trained_xvector, trained_workdir, data_dir, tmp_path):
    fine_tuned = tiny_models.train_model(
        "xvector", data_dir, tmp_path, 1, ONE_SPEED, f"init={trained_workdir}", "seed=3"
    )
    kernels = []
    for export in (trained_xvector.export, fine_tuned.export):
        _, variables = bundled.load_checkpoint(export)
        kernels.append(variables["params"]["layer_1"]["conv"]["kernel"])
    np.testing.assert_allclose(*kernels, atol=1e-3)


def test_fine_tuning_refuses_different_network(trained_workdir, data_dir, tmp_path):
    with pytest.raises(vpjax.UsageError, match=r"has network\.dilations \[1, 2\], and the config has \[1, 1\]"):
        tiny_models.train_model("xvector", data_dir, tmp_path, 1, f"init={trained_workdir}", "network.dilations=[1, 1]")


@pytest.mark.weights
def test_f0_regressor_learns(data_dir, tmp_path):
    optimizer = "optimizer={kind: adamw, rate: 0.02, warmup_steps: 0}"
    result = tiny_models.train_model("f0", data_dir, tmp_path, 120, optimizer, "steps=120")
    assert result.metrics["validation_voicing_percent"] > 80
    assert result.metrics["validation_semitones"] < 2
    [f0_hz] = vpjax.F0Predictor(tmp_path).predict([np.zeros(8000, np.float32)], np.ones((1, 512)))
    assert f0_hz.shape == (50,)
