"""Tests of assigning pseudo-speakers to the speakers of a recording."""

import numpy as np
import pytest
from helpers import build_recording

import vpjax
from vpjax.data.rttm import Turn
from vpjax.diarization.types import SpeakerTrack, label_turn_speaker
from vpjax.pseudo_speakers.assignment import PseudoSpeakerAssigner, sample_distinct_speaker
from vpjax.pseudo_speakers.key import Key

KEY = Key(bytes(range(32)))


class SourceCopyingSampler(vpjax.PseudoSpeakerSampler):
    """Returns the source's embedding."""

    def sample_speaker(self, rng, get_source):
        return vpjax.PseudoSpeaker(get_source().embedding)


def assign_embeddings(level, name, speakers):
    """Returns the embedding that each of the `speakers` gets in the recording `name`, which has their turns."""
    turns = tuple(Turn(index, index + 1, speaker) for index, speaker in enumerate(speakers))
    tracks = [SpeakerTrack(label_turn_speaker(speaker), (0,)) for speaker in speakers]
    assigner = PseudoSpeakerAssigner(vpjax.GaussianSampler(), KEY, level)
    pseudo_speakers = assigner.assign_pseudo_speakers(build_recording([], name=name, turns=turns), tracks)
    return [pseudo_speaker.embedding.tobytes() for pseudo_speaker in pseudo_speakers]


def test_the_pseudo_speakers_of_one_recording_are_far_apart():
    sampler = vpjax.GaussianSampler()
    for index in range(50):
        first = sample_distinct_speaker(sampler, vpjax.KeyedRandom(KEY, (str(index), "a")), None, [])
        second = sample_distinct_speaker(sampler, vpjax.KeyedRandom(KEY, (str(index), "b")), None, [first])
        assert np.linalg.norm(second.embedding - first.embedding) > 2


def test_at_speaker_level_a_turn_label_has_one_pseudo_speaker_in_every_recording():
    [_, with_ann] = assign_embeddings("speaker", "first", ["ann", "bob"])
    [with_cleo, _] = assign_embeddings("speaker", "second", ["bob", "cleo"])
    assert with_ann == with_cleo


def test_at_utterance_level_a_turn_label_has_a_new_pseudo_speaker_in_each_recording():
    assert assign_embeddings("utterance", "first", ["ann"]) != assign_embeddings("utterance", "second", ["ann"])


def test_a_sampler_that_needs_the_source_is_refused_without_speaker_models(example):
    assigner = PseudoSpeakerAssigner(SourceCopyingSampler(), KEY, "utterance")
    with pytest.raises(vpjax.UsageError, match="no speaker_models"):
        assigner.assign_pseudo_speakers(build_recording(example), [SpeakerTrack((), (0,))])
