import jax
import kaldi_native_fbank as kaldi
import librosa
import numpy as np
import pytest

from vpjax.features.filterbanks import FeatureConfig, compute_kaldi_fbank, compute_kaldi_mfcc, compute_speaker_features
from vpjax.features.yin import YinConfig, estimate_yin_f0


def make_padded_batch(samples):
    return np.pad(samples, (0, 1000), constant_values=1)[None], np.array([len(samples)])


def run_kaldi(extractor_class, options, samples, bands):
    options.frame_opts.dither = 0
    options.mel_opts.num_bins = bands
    extractor = extractor_class(options)
    extractor.accept_waveform(16000, (samples * 32768).tolist())
    return np.stack([extractor.get_frame(i) for i in range(extractor.num_frames_ready)])


@pytest.fixture(scope="module")
def speech(example):
    """The example with a noise floor, since the log of digital silence is rounding noise."""
    return example[:40000] + np.random.default_rng(0).normal(0, 1e-3, 40000).astype("f")


def test_fbank_matches_kaldi(speech):
    expected = run_kaldi(kaldi.OnlineFbank, kaldi.FbankOptions(), speech, bands=80)
    [features], [frame_count] = jax.jit(compute_kaldi_fbank, static_argnums=2)(*make_padded_batch(speech), 80)
    np.testing.assert_allclose(features[:frame_count], expected, atol=5e-3)


def test_mfcc_matches_kaldi(speech):
    options = kaldi.MfccOptions()
    options.num_ceps = 30
    expected = run_kaldi(kaldi.OnlineMfcc, options, speech, bands=30)
    [features], [frame_count] = jax.jit(compute_kaldi_mfcc, static_argnums=2)(*make_padded_batch(speech), 30)
    np.testing.assert_allclose(features[:frame_count], expected, atol=5e-3)


@pytest.mark.parametrize("kind", ["speechbrain", "kaldi_fbank", "kaldi_mfcc", "log_mel"])
def test_gain_and_padding_do_not_change_level_normalized_features(speech, kind):
    config = FeatureConfig(kind, bands=24, subtract="level")
    compute_features = jax.jit(compute_speaker_features, static_argnums=2)
    [expected], [frame_count] = compute_features(100 * speech[None], np.array([len(speech)]), config)
    [features], _ = compute_features(*make_padded_batch(400 * speech), config)
    np.testing.assert_allclose(features[:frame_count], expected[:frame_count], atol=0.02)
    assert not features[frame_count:].any()


def test_yin_matches_librosa(speech):
    [f0_hz], [aperiodicity] = jax.jit(estimate_yin_f0, static_argnums=2)(*make_padded_batch(speech), YinConfig())
    expected = librosa.yin(speech, fmin=60, fmax=500, sr=16000, frame_length=1024, hop_length=160)
    assert np.mean(np.abs(f0_hz[: len(expected)] / expected - 1) < 1e-3) > 0.99
    assert 0.3 < np.mean(aperiodicity < 0.2) < 0.9
