"""The distilled generator's signal path, on a tiny network with random weights."""

import jax
import numpy as np
import pytest

from vpjax.models.distilled_generator import (
    SAMPLE_RATE,
    SAMPLES_PER_FRAME,
    DistilledGenerator,
    DistilledGeneratorConfig,
)

MODEL = DistilledGenerator(DistilledGeneratorConfig(width=8, hidden=8, blocks=2, context_size=4, bands=16))
FRAME_COUNT = 40
synthesize = jax.jit(MODEL.apply)


def make_inputs(seed, lengths=(FRAME_COUNT, 25)):
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((2, FRAME_COUNT, 6), np.float32)
    f0_hz = np.float32(rng.uniform(80, 300, (2, FRAME_COUNT)) * (rng.random((2, FRAME_COUNT)) < 0.8))
    return features, f0_hz, rng.standard_normal((2, 4), np.float32), np.array(lengths, np.int32)


@pytest.fixture(scope="module")
def initial_variables():
    return jax.jit(MODEL.init)(jax.random.key(0), *make_inputs(0))


@pytest.fixture(scope="module")
def variables(initial_variables):
    """The heads start at zero, which would hide the network."""
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda leaf: np.float32(leaf + rng.normal(0, 0.05, leaf.shape)), initial_variables)


@pytest.mark.parametrize("seed", range(3))
def test_output_depends_on_neither_padding_nor_the_other_row(variables, seed):
    features, f0_hz, style, lengths = make_inputs(seed)
    sample_count = lengths[1] * SAMPLES_PER_FRAME

    padded = synthesize(variables, features, f0_hz, style, lengths)[1]

    [alone] = synthesize(variables, features[1:, : lengths[1]], f0_hz[1:, : lengths[1]], style[1:], lengths[1:])
    np.testing.assert_allclose(padded[:sample_count], alone, atol=1e-3 * np.abs(alone).max())
    assert not padded[sample_count:].any()


@pytest.mark.parametrize("f0_hz", [80, 150, 400])
def test_harmonics_lie_at_multiples_of_f0(initial_variables, f0_hz):
    features, _, style, lengths = make_inputs(0)

    waveform = synthesize(initial_variables, features, np.full((2, FRAME_COUNT), f0_hz, np.float32), style, lengths)[0]

    power = np.abs(np.fft.rfft(waveform * np.hanning(len(waveform)))) ** 2
    frequencies_hz = np.fft.rfftfreq(len(waveform), 1 / SAMPLE_RATE)
    is_harmonic = np.abs(frequencies_hz - f0_hz * np.round(frequencies_hz / f0_hz)) < 5
    assert power[is_harmonic].sum() > 0.95 * power.sum()


@pytest.mark.parametrize("f0_hz", [-20, 0, 1e-3, 30, 5000, 20_000])
def test_any_f0_and_an_empty_row_give_finite_samples(variables, f0_hz):
    features, _, style, lengths = make_inputs(0, lengths=(FRAME_COUNT, 0))

    waveforms = synthesize(variables, features, np.full((2, FRAME_COUNT), f0_hz, np.float32), style, lengths)

    assert np.isfinite(waveforms).all()
    assert not waveforms[1].any()


def test_even_kernel_size_is_rejected():
    with pytest.raises(ValueError, match="kernel_size must be odd, got 4"):
        DistilledGeneratorConfig(kernel_size=4)
