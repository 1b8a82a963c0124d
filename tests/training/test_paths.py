"""An unsupported URL in a path setting is refused before anything is written."""

import re

import pytest

import vpjax
from vpjax.config import loader
from vpjax.training.tasks import load_config

URL = "s3://bucket/path"


@pytest.fixture(autouse=True)
def working_directory_stays_empty(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("config", "override"),
    [
        ("xvector", "data.cache_dir={}"),
        ("xvector", "weights_dir={}"),
        ("xvector", "init={}"),
        ("f0", "speaker_model={}"),
        ("acoustic", "speaker_models=[xvector, '{}']"),
        ("fastspeech2", "speaker_models=['{}']"),
        ("wgan_qc", "speaker_models=['{}']"),
        ("cbhg_ppg", "recognizer={}"),
        ("conformer", "pseudo_labels.teacher={}"),
    ],
)
def test_train_refuses_url_in_config(config, override):
    key = override.partition("=")[0]
    with pytest.raises(vpjax.UsageError, match=f"{re.escape(key)}.*{URL} is .*not a local path"):
        vpjax.train(config, "data", "workdir", overrides=[override.format(URL)])


@pytest.mark.parametrize("parameter", ["config", "data_dir", "workdir"])
def test_train_refuses_url_argument(parameter):
    arguments = {"config": "xvector", "data_dir": "data", "workdir": "workdir", parameter: URL}
    with pytest.raises(vpjax.UsageError, match=f"{URL} is .*not a local path"):
        vpjax.train(**arguments)


@pytest.mark.parametrize(
    "argument", [{"source": URL}, {"output": URL}, {"weights_dir": URL}, {"speaker_models": [URL]}]
)
def test_build_pool_refuses_url_argument(argument):
    arguments = {"source": "corpus", "output": "pools/pool.safetensors"} | argument
    with pytest.raises(vpjax.UsageError, match=f"{URL} is .*not a local path"):
        vpjax.build_pool("folder", **arguments)


def test_directory_settings_expand_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    config = load_config("xvector", ["weights_dir=~/weights", "data.cache_dir=~/cache"])
    assert (config.weights_dir, config.data.cache_dir) == (tmp_path / "weights", tmp_path / "cache")


@pytest.mark.parametrize("parameter", ["data_dir", "workdir"])
def test_train_refuses_missing_bucket(bucket, parameter):
    arguments = {"data_dir": f"{bucket}/data", "workdir": f"{bucket}/run", parameter: "gs://misspelled/path"}
    with pytest.raises(vpjax.UsageError, match="The bucket gs://misspelled does not exist"):
        vpjax.train("xvector", **arguments)


def test_cache_url_survives_serialization():
    config = load_config("xvector", ["data.cache_dir=gs://bucket/cache"])
    values = loader.to_json_dict(config)
    assert values["data"]["cache_dir"] == "gs://bucket/cache"
    assert loader.validate_config(type(config), values, "stored") == config
