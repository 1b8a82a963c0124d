"""Parity of the HiFi-GAN generator with other implementations. evaluate/parity/vocoder.py stored the reference."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from parity_checks import compute_relative_error, run_piper_generators

import vpjax

REFERENCE = Path(__file__).parent / "references" / "hifigan"


def test_transformers_checkpoint_gives_the_reference_samples():
    reference = np.load(REFERENCE / "outputs.npz")
    [samples] = vpjax.Vocoder(REFERENCE, precision="float32").render([reference["mel"]])
    assert compute_relative_error(samples, reference["samples"]) < 1e-5


def test_transformers_checkpoint_cannot_analyze_audio(example):
    vocoder = vpjax.Vocoder(REFERENCE, precision="float32")
    with pytest.raises(vpjax.UsageError, match="doesn't say how its mel frames are made"):
        vocoder.analyze([example])


@pytest.mark.weights
def test_trained_piper_generator_gives_the_reference_samples():
    actual, expected = run_piper_generators()
    assert np.abs(expected).max() > 0.05
    assert compute_relative_error(actual, expected) < 1e-4


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"upsample_initial_channel": 32}, "has shape"), ({"model_in_dim": None}, "is not a whole SpeechT5HifiGan")],
)
def test_config_that_does_not_match_the_weights_is_refused(tmp_path, change, cause):
    config_path = shutil.copytree(REFERENCE, tmp_path / "model") / "config.json"
    config_path.write_text(json.dumps(json.loads(config_path.read_text()) | change))
    with pytest.raises(vpjax.WeightsError, match=cause):
        vpjax.Vocoder(config_path.parent)
