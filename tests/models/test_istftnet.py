import jax.numpy as jnp
import librosa
import numpy as np

from vpjax.models.istftnet import IstftNetConfig, compute_polar_stft, generate_harmonics, invert_stft

CONFIG = IstftNetConfig()
SAMPLES = np.random.default_rng(0).normal(size=900).astype("f")
LENGTH = 600
SPECTRUM = librosa.stft(SAMPLES[:LENGTH], n_fft=20, hop_length=5, pad_mode="reflect").T


def test_harmonics_match_the_published_phase_interpolation():
    f0_hz = np.random.default_rng(0).uniform(-5, 400, 200).astype("f")
    cycles_per_sample = (f0_hz[:, None] * np.arange(1, 10, dtype="f") / np.float32(24000)).astype(float) % 1
    frame_centres = np.arange(200) * 300 + 149.5
    centre_cycles = 300 * np.cumsum(cycles_per_sample, axis=0)
    cycles = np.transpose([np.interp(np.arange(60000), frame_centres, harmonic) for harmonic in centre_cycles.T])
    [harmonics] = generate_harmonics(jnp.asarray(f0_hz[None]), CONFIG)
    np.testing.assert_allclose(harmonics, np.sin(2 * np.pi * cycles), atol=1e-3)


def test_polar_stft_of_a_padded_waveform_matches_librosa():
    [polar] = np.asarray(compute_polar_stft(SAMPLES[None], np.array([LENGTH]), CONFIG))
    magnitude, phase = np.split(polar[: len(SPECTRUM)], 2, axis=-1)
    np.testing.assert_allclose(magnitude * np.exp(1j * phase), SPECTRUM, atol=1e-4)


def test_invert_stft_restores_the_waveform():
    [restored] = invert_stft(np.concatenate([SPECTRUM.real, SPECTRUM.imag], axis=-1)[None], CONFIG)
    np.testing.assert_allclose(restored[10:-10], SAMPLES[10 : LENGTH - 10], atol=1e-4)
