"""Parity of the imported networks with reference outputs, which the scripts in evaluate/parity/ stored."""

import shutil
from pathlib import Path

import numpy as np
import parity_checks
import pytest
from parity_checks import compute_relative_error

import vpjax

REFERENCES = Path(__file__).with_name("references")


@pytest.mark.weights
@pytest.mark.parametrize(("use_int8", "tolerance"), [(False, 1e-3), (True, 0.03)], ids=["float32", "int8"])
def test_parakeet_matches_transformers(example, use_int8, tolerance):
    reference = np.load(Path(__file__).with_name("parakeet_reference.npz"))
    stages = parity_checks.compute_parakeet_stages(example, use_int8)
    assert set(stages) == set(reference)
    for name, stage in stages.items():
        assert compute_relative_error(parity_checks.subsample_parakeet_stage(stage), reference[name]) < tolerance, name


@pytest.mark.weights
def test_kokoro_matches_onnx_runtime():
    errors, distances = parity_checks.compare_kokoro(["hello", "again"])
    # The ONNX export accumulates phase in float32 and loses precision. test_istftnet.py checks that stage exactly.
    assert errors.pop("source") < 0.05
    assert len(errors) == 6
    assert max(errors.values()) < 1e-3, errors
    assert distances["vpjax"] < min(1.5, distances["ONNX Runtime, another timbre"] / 3)


@pytest.mark.weights
def test_wav2vec2_matches_transformers(example):
    reference = np.load(REFERENCES / "outputs.npz")
    for name, stage in parity_checks.compute_wav2vec2_stages(example).items():
        assert compute_relative_error(parity_checks.subsample_wav2vec2_stage(stage), reference[name]) < 1e-4, name


@pytest.mark.parametrize("name", ["xvector", "ecapa"])
def test_speechbrain_checkpoints_give_speechbrains_embeddings(example, tmp_path, name):
    shutil.copyfile(REFERENCES / f"{name}.ckpt", tmp_path / "embedding_model.ckpt")
    [embedding] = vpjax.SpeakerModel(tmp_path, precision="float32").embed([example])
    assert compute_relative_error(embedding, np.load(REFERENCES / "outputs.npz")[name]) < 1e-3
