"""Tests of the shipped speaker encoders, pool and embedding generator, on speakers outside their training data."""

import dataclasses

import numpy as np
import pytest
import soxr
from helpers import EXAMPLE, load_real_clips, needs_speech

import vpjax
from vpjax.checkpoints import exports
from vpjax.metrics.diversity import compute_diversity_metrics
from vpjax.model_loading import read_checkpoint

HELD_OUT_SPEAKERS = ("700", "1255", "1650", "3663")


@pytest.fixture(scope="module")
def ecapa():
    return vpjax.SpeakerModel("ecapa")


@pytest.fixture(scope="module")
def pool():
    return vpjax.SpeakerPool()


@needs_speech
@pytest.mark.slow
@pytest.mark.parametrize("name", ["xvector", "ecapa", pytest.param("pooled_wav2vec2", marks=pytest.mark.weights)])
def test_speaker_model_identifies_held_out_speakers(name):
    model = vpjax.SpeakerModel(name)
    embeddings = np.stack(
        [
            model.embed([waveform for waveform, _ in load_real_clips(4, speaker=speaker)])
            for speaker in HELD_OUT_SPEAKERS
        ]
    )
    enrolled = embeddings[:, :3].mean(1)
    trials = embeddings[:, 3]

    assert model.cosine(enrolled, trials).argmax(0).tolist() == [0, 1, 2, 3]
    assert model.plda.score(enrolled, trials, 3).argmax(0).tolist() == [0, 1, 2, 3]


@pytest.mark.slow
def test_embedding_is_invariant_to_format_level_and_length(ecapa, example):
    quiet_stereo = np.stack([example, -example], axis=1) / 10
    resampled_pcm = (soxr.resample(example, 16000, 44100) * 32767).astype(np.int16)

    embeddings = ecapa.embed([EXAMPLE, quiet_stereo, np.tile(example, 12)])

    assert ecapa.cosine(embeddings, ecapa.embed([resampled_pcm], 44100)).min() > 0.97


def test_empty_list_gives_empty_embedding_matrix(ecapa):
    assert ecapa.embed([]).shape == (0, 192)


def test_pool_has_one_embedding_per_speaker(pool):
    assert pool.embeddings("xvector").shape == (len(pool.speakers), 512)


@pytest.mark.parametrize(("sex", "min_hz", "max_hz"), [("f", 170, 230), ("m", 95, 140)])
def test_pool_median_f0_is_typical_of_each_sex(pool, sex, min_hz, max_hz):
    assert min_hz < np.median(pool.pitch_hz[np.array(pool.sexes) == sex]) < max_hz


def test_pool_rejects_another_speaker_model(pool):
    with pytest.raises(vpjax.UsageError, match="was not built with the speaker model"):
        pool.embeddings("pooled_wav2vec2")


@pytest.mark.slow
def test_generated_embeddings_have_the_spread_of_real_ones_and_copy_none(pool):
    real_embeddings = np.hstack([pool.embeddings("xvector"), pool.embeddings("ecapa")])
    generated_embeddings = vpjax.EmbeddingGenerator().sample(500, np.random.default_rng(0))

    metrics = compute_diversity_metrics(generated_embeddings, real_embeddings, np.array(pool.speakers))

    assert 0.9 < metrics["spread"] < 1.1
    assert metrics["highest_cosine"] < 0.9


@pytest.mark.parametrize(
    ("name", "speaker_models"),
    [
        ("wgan_qc", ["xvector", "ecapa"]),
        ("fastspeech2", ["xvector", "ecapa"]),
        ("acoustic", ["xvector"]),
        ("acoustic_asr", ["conformer_speaker"]),
        ("f0", ["xvector"]),
    ],
)
def test_shipped_model_was_trained_with_the_shipped_speaker_models(name, speaker_models):
    fields = dataclasses.asdict(read_checkpoint(name).metadata)

    stored_digests = fields.get("speaker_models") or [fields["speaker_model"]]

    assert list(stored_digests) == [exports.compute_model_sha256(model) for model in speaker_models]
