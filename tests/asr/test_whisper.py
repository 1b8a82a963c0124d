"""Tests Whisper against stored outputs of `transformers`, and its decoding and windows."""

import dataclasses

import jax
import numpy as np
import pytest
from helpers import EXAMPLE, ROOT, read_samples

from vpjax.asr.whisper import WhisperModel, compute_features, decode_greedily, split_into_windows
from vpjax.checkpoints import whisper
from vpjax.config.system import HubWeights
from vpjax.models.whisper import Whisper
from vpjax.runtime.mesh import InferenceRuntime

DIRECTORY = ROOT / "tests" / "checkpoints" / "references" / "whisper"
SAMPLES = np.pad(np.random.default_rng(0).normal(0, 0.1, 12000).astype(np.float32), (0, 4000))[None]
RULES = whisper.DecodingRules(prompt=(37, 38), end_token=36, suppressed_tokens=(1, 2), suppressed_first_tokens=(36,))


@pytest.fixture(scope="module")
def tiny_model():
    config = whisper.read_config(DIRECTORY / "config.json")
    return Whisper(config), whisper.read_variables(DIRECTORY / "model.safetensors", config)


@pytest.mark.slow
def test_encoder_layers_and_logits_match_transformers(tiny_model):
    module, variables = tiny_model
    reference = np.load(DIRECTORY / "outputs.npz")

    @jax.jit
    def run_model(samples, tokens):
        features = compute_features(samples, 80)
        return module.bind(variables).encoder(features), module.apply(variables, features, tokens)

    states, logits = run_model(SAMPLES, reference["token_ids"])
    np.testing.assert_allclose(np.concatenate(states), reference["states"], atol=1e-4)
    np.testing.assert_allclose(logits, reference["logits"], atol=1e-4)


@pytest.mark.slow
def test_cached_decoding_writes_the_best_allowed_token_up_to_each_limit(tiny_model):
    module, variables = tiny_model
    variables = jax.tree.map(lambda array: 5 * array if array.ndim == 2 else array, variables)  # for varied tokens
    rules = dataclasses.replace(RULES, suppressed_tokens=(1, 2, 36))  # so that only the limits end a sequence
    features = np.random.default_rng(0).normal(size=(3, 100, 80)).astype(np.float32)
    limits = np.array([99, 5, 0])
    tokens = np.asarray(jax.jit(lambda: decode_greedily(module, variables, features, rules, limits))())

    logits = np.array(jax.jit(module.apply)(variables, features, np.hstack([np.tile(rules.prompt, (3, 1)), tokens])))
    logits[..., [1, 2, 36, 37, 38, 39]] = -np.inf
    expected = np.where(np.arange(16) < limits[:, None], logits[:, 1:-1].argmax(-1), 36)
    np.testing.assert_array_equal(tokens, expected)
    assert len(set(tokens[0])) > 1


@pytest.mark.parametrize("seed", range(5))
def test_windows_fit_and_lose_no_sample(seed):
    rng = np.random.default_rng(seed)
    waveform = rng.normal(size=[1, 480_000, 480_001, 1_000_003, 2_500_000][seed]).astype(np.float32)
    windows = split_into_windows(waveform, 480_000)
    np.testing.assert_array_equal(np.concatenate(windows), waveform)
    assert max(map(len, windows)) <= 480_000
    assert (len(windows) == 1) == (len(waveform) <= 480_000)


def test_long_waveform_is_cut_in_its_pause():
    waveform = np.ones(35 * 16000, np.float32)
    waveform[200_000:205_000] = 0
    first_window, _ = split_into_windows(waveform, 480_000)
    assert 201_000 < len(first_window) < 204_000


@pytest.mark.slow
@pytest.mark.weights
def test_speech_beyond_30_seconds_is_transcribed_and_silence_is_not():
    speech = read_samples(EXAMPLE)
    model = WhisperModel(HubWeights.from_name("whisper_base"), InferenceRuntime())
    [text, silence_text] = model.transcribe(
        [np.concatenate([speech, np.zeros(400_000, np.float32), speech]), 0 * speech]
    )
    assert text.lower().count("nobody recorded this sentence") == 2
    assert silence_text == ""
