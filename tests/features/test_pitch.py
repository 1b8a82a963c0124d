import jax
import numpy as np
import parselmouth
from helpers import load_real_clips, needs_speech

from vpjax.features.pitch import PitchConfig, track_pitch


def estimate_f0(samples, padding=0):
    padded = np.pad(samples, (0, padding)).astype("f")[None]
    [f0_hz] = jax.jit(track_pitch, static_argnums=2)(padded, np.array([len(samples)]), PitchConfig())
    return np.asarray(f0_hz)


def test_tracker_follows_a_sweep_and_reports_silence_as_unvoiced():
    expected_hz = np.linspace(90, 320, 16000)
    phase = 2 * np.pi * np.cumsum(expected_hz) / 16000
    sweep = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 6))
    f0_hz = estimate_f0(np.pad(sweep, (0, 4000)), padding=3000)
    np.testing.assert_allclose(f0_hz[3:77], expected_hz[600:15400:200], rtol=0.01)
    assert not f0_hz[83:].any()


@needs_speech
def test_tracker_agrees_with_praat_on_speech():
    samples = np.concatenate([samples for samples, _ in load_real_clips(3)])
    praat = parselmouth.Sound(samples.astype(float), 16000).to_pitch_ac(0.0125, 75, pitch_ceiling=500)
    expected_hz = praat.selected_array["frequency"]
    f0_hz = estimate_f0(samples)[(praat.xs() * 80).round().astype(int)]
    both_voiced = (f0_hz > 0) & (expected_hz > 0)
    assert ((f0_hz > 0) == (expected_hz > 0)).mean() > 0.9
    assert (np.abs(f0_hz[both_voiced] / expected_hz[both_voiced] - 1) < 0.05).mean() > 0.95
