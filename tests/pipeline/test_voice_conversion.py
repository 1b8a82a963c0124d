"""Tests of how voice conversion divides a recording among pseudo-speakers. The conversion itself is faked."""

import types

import numpy as np
import pytest
import soundfile
from helpers import SPEECH, load_real_clips, needs_speech

import vpjax
from vpjax.config.system import load_config
from vpjax.pipeline.registry import load_sampler
from vpjax.pipeline.types import SynthesizedSegment
from vpjax.pipeline.voice_conversion import VoiceConversionTransform

pytestmark = pytest.mark.filterwarnings("ignore::vpjax.WeakSystem")


@pytest.fixture(autouse=True)
def segments(monkeypatch):
    """The segments that were passed to synthesis, which returns their waveforms unchanged."""
    recorded_segments = []

    def pass_through(transform, batch):
        recorded_segments.extend(batch)
        return [SynthesizedSegment(segment.waveform, segment.channels, segment.start_seconds) for segment in batch]

    monkeypatch.setattr(VoiceConversionTransform, "synthesize_segments", pass_through)
    return recorded_segments


@pytest.fixture(scope="module")
def anonymizer(key_file):
    """The `pool` system without its converter and vocoder."""
    config = load_config("pool")
    transform = VoiceConversionTransform(
        config,
        converter=types.SimpleNamespace(_encoder=None),
        vocoder=types.SimpleNamespace(rate=16000),
        sampler=load_sampler(config),
        embed_waveforms=vpjax.SpeakerModel("xvector").embed,
        extract_f0=None,
        predict_f0=None,
    )
    return vpjax.Anonymizer(transform=transform, key_file=key_file)


@pytest.fixture
def corpus(tmp_path):
    """A directory with two recordings of each of two speakers, and one damaged file."""
    for speaker in ("3663", "1650"):
        (tmp_path / "in" / speaker).mkdir(parents=True)
        for index, (clip, _) in enumerate(load_real_clips(2, speaker=speaker)):
            soundfile.write(tmp_path / "in" / speaker / f"{index}.wav", clip, 16000)
    (tmp_path / "in" / "3663" / "00.wav").write_bytes(b"RIFF")
    return tmp_path / "in"


@pytest.fixture(scope="module")
def speaker_level_anonymizer(key_file):
    return vpjax.Anonymizer("noise", level="speaker", key_file=key_file)


def list_embeddings(segments):
    """Returns the bytes of the pseudo-speaker's embedding for each of the `segments`, which must have one each."""
    assert all(len(segment.masks) == 1 for segment in segments)
    return [segment.masks[0].speaker.embedding.tobytes() for segment in segments]


@pytest.mark.slow
def test_each_side_of_a_long_call_has_one_pseudo_speaker(anonymizer, segments, example):
    turns = np.random.default_rng(0).normal(0, 2e-4, (12, len(example), 2)).astype(np.float32)
    turns[::2, :, 0] += example
    turns[1::2, :, 1] += example
    call = turns.reshape(-1, 2)
    np.testing.assert_allclose(anonymizer(call, 16000, name="call"), call, atol=2e-3)
    assert len(segments) >= 4
    assert len(set(list_embeddings(segments))) == 2


@pytest.mark.slow
def test_a_few_words_on_only_one_of_two_similar_channels_are_kept(anonymizer, example):
    stereo = np.outer(np.concatenate([np.tile(example, 6), np.zeros(32000)]), [1, 0.5])
    stereo[-32000:, 1] = 0.4 * example[8000:40000]
    np.testing.assert_allclose(anonymizer(stereo, 16000)[-32000:], stereo[-32000:], atol=1e-3)


def test_a_channel_of_noise_becomes_silent_and_leaves_the_pseudo_speaker_unchanged(anonymizer, segments, example):
    noise = np.random.default_rng(0).normal(0, 3e-4, len(example))
    anonymizer(example, 16000, name="a")
    output = anonymizer(np.stack([example, noise], axis=1), 16000, name="a")
    assert not output[:, 1].any()
    mono_embedding, stereo_embedding = list_embeddings(segments)
    assert mono_embedding == stereo_embedding


@needs_speech
@pytest.mark.slow
def test_each_speaker_of_a_meeting_gets_one_pseudo_speaker(anonymizer, segments, tmp_path):
    source = SPEECH / "meeting" / "dev01.flac"
    assert not anonymizer.files(source, tmp_path / "out.wav", rttm=source.with_name("turns.rttm")).failed
    [segment] = segments
    is_active = np.stack([mask.is_active for mask in segment.masks])
    assert len(is_active) == 2
    assert (is_active.sum(axis=0) == 1).all()
    speaker_indices = is_active.argmax(axis=0)
    assert speaker_indices[900] == speaker_indices[1850] != speaker_indices[500]


@needs_speech
@pytest.mark.weights
def test_a_speaker_has_one_pseudo_speaker_per_scope_across_shards(speaker_level_anonymizer, segments, corpus, tmp_path):
    reports = [speaker_level_anonymizer.files(corpus, tmp_path / "out", shard=f"{index}/2") for index in range(2)]
    assert [row.name for report in reports for row in report.failed] == ["3663/00.wav"]
    speaker_level_anonymizer.files(corpus, tmp_path / "trial", scope="trial")
    embeddings = list_embeddings(segments)
    assert len(embeddings) == 8
    assert len(set(embeddings[:4])) == 2
    assert len(set(embeddings)) == 4


@needs_speech
@pytest.mark.weights
def test_moving_a_file_between_speakers_converts_both_again(speaker_level_anonymizer, segments, corpus, tmp_path):
    speaker_level_anonymizer.files(corpus, tmp_path / "out")
    (corpus / "3663" / "0.wav").rename(corpus / "1650" / "2.wav")
    segments.clear()
    speaker_level_anonymizer.files(corpus, tmp_path / "out")
    assert len(segments) == 4  # The embeddings of both speakers have changed.
