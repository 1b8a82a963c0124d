"""Data augmentation."""

import jax
import numpy as np
import soxr

from vpjax.training import augment
from vpjax.training.augment import AugmentConfig

KEY = jax.random.key(0)
apply_acoustic_augmentation = jax.jit(augment.apply_acoustic_augmentation, static_argnums=3)


def test_speed_perturbation_matches_soxr(example):
    speeds = (0.9, 1.0, 1.16)
    band_limited = soxr.resample(soxr.resample(example[:24000], 16000, 11000), 11000, 16000)
    perturb_speed = jax.jit(augment.perturb_speed, static_argnums=(3, 4))
    waveforms, lengths = perturb_speed(np.tile(band_limited, (3, 1)), np.full(3, 18000), np.arange(3), speeds, 19000)
    assert lengths.tolist() == [19000, 18000, 15517]
    for waveform, speed in zip(waveforms, speeds, strict=True):
        expected = soxr.resample(band_limited, 16000 * speed, 16000)
        np.testing.assert_allclose(waveform[:15000], expected[:15000], atol=2e-3)


def test_noise_has_configured_snr(example):
    waveforms = np.tile(example[8000:24000], (4, 1))
    noisy = apply_acoustic_augmentation(KEY, waveforms, np.full(4, 16000), AugmentConfig(noise=1, snr_db=(10, 10)))
    snr_db = 20 * np.log10(waveforms.std(1) / (noisy - waveforms).std(1))
    np.testing.assert_allclose(snr_db, 10, atol=0.7)


def test_reverberation_only_adds_decaying_tail():
    impulses = np.zeros((4, 16000), np.float32)
    impulses[:, 12000] = 1
    responses = apply_acoustic_augmentation(KEY, impulses, np.full(4, 16000), AugmentConfig(reverberation=1))
    np.testing.assert_allclose(responses[:, :12001], impulses[:, :12001], atol=1e-5)
    assert (responses[:, 12001:12500].std(1) > 3 * responses[:, 15000:].std(1)).all()


def test_spec_augment_masks_are_bounded_and_within_valid_frames():
    config = AugmentConfig(time_masks=1, time_mask_share=0.2, band_masks=1, band_mask_share=0.25)
    is_masked = np.asarray(augment.apply_spec_augment(KEY, np.ones((200, 100, 40)), np.full(200, 50), config)) == 0
    is_frame_masked = is_masked.all(2)
    is_band_masked = is_masked.all(1)
    assert is_frame_masked.sum(1).max() == 0.2 * 50
    assert is_band_masked.sum(1).max() == 0.25 * 40
    assert not is_frame_masked[:, 50:].any()
