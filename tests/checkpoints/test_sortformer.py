"""Parity of a tiny random Sortformer with the outputs of `transformers`, which evaluate/parity/diarizer.py stored."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from diarizer_stages import (
    TINY_MODEL_NAME,
    TINY_WINDOWS,
    compute_streamed_probabilities,
    compute_window_stages,
    describe_tiny_weights,
)
from parity_checks import compute_relative_error

from vpjax.checkpoints.hub import ModelFiles
from vpjax.diarization.sortformer import SortformerRunner
from vpjax.diarization.speaker_cache import WindowConfig
from vpjax.errors import WeightsError
from vpjax.runtime.mesh import InferenceRuntime

REFERENCES = Path(__file__).with_name("references")
WEIGHTS = describe_tiny_weights(REFERENCES)


@pytest.fixture(scope="module")
def reference():
    return dict(np.load(REFERENCES / TINY_MODEL_NAME / "outputs.npz"))


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("vpjax.runtime.cache.get_cache_directory", lambda name: tmp_path / name)
    monkeypatch.setattr("vpjax.runtime.compilation.enable_compilation_cache", lambda: None)


def test_every_stage_matches_transformers_despite_padding(example, reference):
    stages = compute_window_stages(ModelFiles(WEIGHTS, REFERENCES), example)

    assert set(stages) == set(reference) - {"streamed"}
    for name, stage in stages.items():
        assert compute_relative_error(stage, reference[name]) < 1e-4, name


def test_windows_with_a_speaker_cache_match_transformers(example, reference):
    runner = SortformerRunner(WEIGHTS, InferenceRuntime("float32"), REFERENCES)

    probabilities = compute_streamed_probabilities(runner, example, TINY_WINDOWS)

    np.testing.assert_allclose(probabilities, reference["streamed"], atol=1e-3)


def test_int8_probabilities_are_close_to_those_of_transformers(example, reference):
    runner = SortformerRunner(WEIGHTS, InferenceRuntime("int8"), REFERENCES)

    probabilities = compute_streamed_probabilities(runner, example, WindowConfig())

    expected = 1 / (1 + np.exp(-reference["logits"][: len(probabilities)]))
    assert 1e-4 < compute_relative_error(probabilities, expected) < 0.05


def test_checkpoint_with_an_unknown_tensor_is_rejected(tmp_path):
    path = shutil.copytree(REFERENCES / TINY_MODEL_NAME, tmp_path / TINY_MODEL_NAME) / "model.safetensors"
    tensors = safetensors.numpy.load(path.read_bytes())
    safetensors.numpy.save_file(tensors | {"extra": np.zeros(1, np.float32)}, path)

    with pytest.raises(WeightsError, match="left over, such as extra"):
        SortformerRunner(describe_tiny_weights(tmp_path), InferenceRuntime("float32"), tmp_path)
