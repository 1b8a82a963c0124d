import librosa
import numpy as np
import pytest

from vpjax.features.excitation import fill_unvoiced_f0, generate_pulse_train
from vpjax.features.stft import (
    POWER_FLOOR,
    compute_harmonic_comb,
    compute_inverse_stft,
    compute_stft,
    convert_to_log_mel,
)


def test_mel_spectrogram_matches_librosa(example):
    options = {"sr": 16000, "n_fft": 512, "n_mels": 80}
    band_power = librosa.feature.melspectrogram(y=example, hop_length=160, **options).T
    window_energy = 3 * 512 / 8
    expected = np.log(band_power / librosa.filters.mel(**options).sum(1) / window_energy + POWER_FLOOR)
    [mel] = convert_to_log_mel(compute_stft(example[None]))
    np.testing.assert_allclose(mel, expected[: len(example) // 160], atol=5e-3)


def test_inverse_stft_restores_every_sample_of_a_padded_batch():
    samples = np.random.default_rng(0).normal(size=(2, 3200)).astype("f") * (np.arange(3200) < [[1120], [0]])
    np.testing.assert_allclose(compute_inverse_stft(compute_stft(samples), np.array([7, 0])), samples, atol=1e-4)


def test_pulse_train_equals_the_sum_of_harmonics_after_40_seconds():
    f0_hz = 123.456
    times = np.arange(640000 - 800, 640000) / 16000
    pulses = generate_pulse_train(np.full((1, 4000), f0_hz, "f"))[0, -800:]
    expected = np.cos(2 * np.pi * f0_hz * times[:, None] * np.arange(1, 8000 // f0_hz + 1)).sum(1)
    assert np.corrcoef(pulses, expected)[0, 1] > 0.98
    assert np.mean(np.square(pulses)) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("f0_hz", [71.0, 133.0, 410.0])
def test_harmonic_comb_equals_the_mel_power_of_a_pulse_train(f0_hz):
    contour = np.full((1, 200), f0_hz, "f")
    expected = np.exp(convert_to_log_mel(compute_stft(generate_pulse_train(contour))))[0, 5:-5].mean(0)
    np.testing.assert_allclose(compute_harmonic_comb(contour)[0, 0, :-1], expected[:-1], rtol=0.12, atol=0.05)


def test_unvoiced_frames_get_the_nearest_f0():
    filled = fill_unvoiced_f0(np.array([[0, 100, 0, 0, 200, 0], [0] * 6], "f"))
    assert filled.tolist() == [[100, 100, 100, 200, 200, 200], [150] * 6]
