"""StyleTTS 2 with Kokoro's weights: padding, batching and supplied prosody."""

import jax
import numpy as np
import parselmouth
import pytest
from parity_checks import build_kokoro_inputs

import vpjax
from vpjax.model_inputs import load_vocabulary

pytestmark = pytest.mark.weights

PHONES = "wi ˈɔl nˈO."
TOKEN_COUNT = len(PHONES) + 2
PADDED_TOKEN_COUNT = 20
FRAME_COUNT = 56
F0_HZ = 171.0


@pytest.fixture(scope="module")
def synthesize():
    """A function from token lengths and padded sizes to samples and frame lengths, with fixed durations and F0."""
    model, variables = vpjax.load_model("kokoro")
    vocabulary = load_vocabulary("kokoro")
    tokens = np.full(PADDED_TOKEN_COUNT, 50)  # Nonzero padding shows whether it is masked.
    tokens[:TOKEN_COUNT] = [0, *map(vocabulary.index, PHONES), 0]
    durations = np.full(PADDED_TOKEN_COUNT, 9)
    durations[:TOKEN_COUNT] = [10, *[3] * len(PHONES), 13]
    _, (style, _) = build_kokoro_inputs(["we", "all", "know"])
    apply_model = jax.jit(model.apply, static_argnames="max_frames")

    def run_model(lengths, max_tokens, max_frames):
        repeats = (len(lengths), 1)
        return apply_model(
            variables,
            np.tile(tokens[:max_tokens], repeats),
            np.array(lengths),
            np.tile(style, repeats),
            max_frames=max_frames,
            durations=np.tile(durations[:max_tokens], repeats),
            f0=np.full((len(lengths), 2 * max_frames), F0_HZ, np.float32),
        )

    return run_model


@pytest.fixture(scope="module")
def unpadded_output(synthesize):
    return synthesize([TOKEN_COUNT], TOKEN_COUNT, FRAME_COUNT)


def test_output_follows_the_supplied_durations_and_f0(unpadded_output):
    [samples], frame_lengths = unpadded_output
    assert frame_lengths.tolist() == [FRAME_COUNT]
    f0_hz = parselmouth.Sound(np.asarray(samples, float), 24000).to_pitch().selected_array["frequency"]
    assert np.median(f0_hz[f0_hz > 0]) == pytest.approx(F0_HZ, abs=2)


def test_padding_and_batching_do_not_change_the_output(synthesize, unpadded_output):
    [expected], _ = unpadded_output
    samples, frame_lengths = synthesize([TOKEN_COUNT, 2, 0], PADDED_TOKEN_COUNT, FRAME_COUNT + 10)
    assert frame_lengths.tolist() == [FRAME_COUNT, 13, 0]
    assert np.isfinite(samples).all()
    assert not samples[0, len(expected) :].any()
    assert not samples[2].any()
    assert np.linalg.norm(samples[0, : len(expected)] - expected) < 1e-3 * np.linalg.norm(expected)
