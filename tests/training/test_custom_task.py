"""Training tasks that are defined outside the package."""

import importlib
import json
import shutil
import sys

import pytest
import tiny_models
from helpers import ROOT

import vpjax
from vpjax import cli
from vpjax.training import api
from vpjax.training.dataset import select_examples
from vpjax.training.tasks import load_config

CONFIG = "custom_task.yaml"
REFERENCE = "custom_task:LinearPredictionTask"


@pytest.fixture(autouse=True)
def user_directory(tmp_path, monkeypatch):
    """Makes the working directory one that holds only the example."""
    for name in ("custom_task.py", CONFIG):
        shutil.copy(ROOT / "examples" / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("custom_task", None)


@pytest.fixture
def task_class(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    return importlib.import_module("custom_task").LinearPredictionTask


@pytest.mark.slow
def test_command_trains_and_exports_example_task(data_dir, tmp_path):
    assert cli.run(["train", f"--config={CONFIG}", f"--data_dir={data_dir}", "--workdir=run"]) == 0
    rows = [json.loads(line) for line in (tmp_path / "run" / "metrics.jsonl").read_text().splitlines()]
    assert rows[-1]["validation_loss"] < 0.5 < rows[0]["loss"]
    metadata, variables = api.load_export("run", sys.modules["custom_task"].LinearPredictorMetadata)
    assert metadata.order == 16
    assert variables["params"]["kernel"].shape == (16, 1, 1)


@pytest.mark.slow
def test_task_class_resumes_run_that_task_instance_started(data_dir, tmp_path, task_class):
    overrides = ["log_every=1", "data.validation_share=0", "task=null"]
    config = load_config(CONFIG, overrides, task_class)
    instance = task_class(config, select_examples(data_dir, config.data), api.TrainingMesh(config.precision), False)
    vpjax.train(CONFIG, data_dir, "resumed", steps=2, overrides=overrides, task=instance)
    vpjax.train(CONFIG, data_dir, "resumed", steps=4, overrides=overrides, task=task_class)
    vpjax.train(CONFIG, data_dir, "uninterrupted", steps=4, overrides=[*overrides, f"task={REFERENCE}"])
    assert tiny_models.read_metric(tmp_path / "resumed") == tiny_models.read_metric(tmp_path / "uninterrupted")


@pytest.mark.slow
def test_task_named_in_checkpoint_or_export_is_not_imported(data_dir):
    export = vpjax.train(CONFIG, data_dir, "run", steps=1, overrides=["data.validation_share=0"]).export
    del sys.modules["custom_task"]
    with pytest.raises(vpjax.UsageError, match=f"holds a run with task {REFERENCE}, not speaker"):
        tiny_models.train_model("xvector", data_dir, "run", 2)
    with pytest.raises(vpjax.UsageError, match="linear predictor"):
        vpjax.SpeakerModel(export)
    assert "custom_task" not in sys.modules


@pytest.mark.parametrize(
    ("override", "expected_message"),
    [
        ("task=speakr", "task must be one of .*got 'speakr'"),
        ("task=custom_task:Absent", "custom_task defines no Absent"),
        ("oder=3", "oder: unknown key"),
    ],
)
def test_invalid_custom_config_is_refused(data_dir, override, expected_message):
    with pytest.raises(vpjax.UsageError, match=expected_message):
        vpjax.train(CONFIG, data_dir, "run", overrides=[override])


def test_incomplete_task_is_refused_before_training(data_dir, task_class, monkeypatch):
    monkeypatch.delattr(task_class, "export_model")
    with pytest.raises(vpjax.UsageError, match=f"The task {REFERENCE} lacks export_model"):
        vpjax.train(CONFIG, data_dir, "run", task=task_class)
