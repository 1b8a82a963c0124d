import librosa
import numpy as np
import pytest

from vpjax.features.mel import MelConfig, compute_log_mel
from vpjax.models.aligner import ALIGNER_MEL_CONFIG


@pytest.mark.parametrize("config", [MelConfig(), ALIGNER_MEL_CONFIG])
def test_log_mel_matches_librosa(example, config):
    [features], [frame_count] = compute_log_mel(example[None], np.array([len(example)]), config)
    energies = librosa.feature.melspectrogram(
        y=librosa.effects.preemphasis(example, coef=config.preemphasis, zi=0),
        sr=config.sample_rate,
        n_fft=config.fft_size,
        hop_length=config.hop_size,
        win_length=config.window_size,
        window=np.hanning(config.window_size),
        n_mels=config.bands,
    )
    np.testing.assert_allclose(features, np.log(energies + 2.0**-24).T[:frame_count], atol=2e-3)
