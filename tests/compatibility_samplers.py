"""Samples pseudo-speakers from a fixed key, with no network that reads audio.

This is the only compatibility code that calls the package's internals. Adapt it when they change; the values that
`compatibility/test_key_derivation.py` expects of it must stay.
"""

import numpy as np
from compatibility_inputs import FIXTURE_DIRECTORY

import vpjax
from vpjax.config.system import load_config
from vpjax.pipeline.registry import load_sampler
from vpjax.pseudo_speakers.assignment import sample_distinct_speaker
from vpjax.pseudo_speakers.key import Key

_LABELS = ("scope", "utterance", "clip")


def sample_style_vectors():
    """Returns the default system's style vectors for two speakers of one recording."""
    key = Key.from_file(FIXTURE_DIRECTORY / "key")
    sampler = vpjax.GaussianSampler()
    first = sample_distinct_speaker(sampler, vpjax.KeyedRandom(key, (*_LABELS, "channel", "0")), None, [])
    second = sample_distinct_speaker(sampler, vpjax.KeyedRandom(key, (*_LABELS, "channel", "1")), None, [first])
    return first.embedding, second.embedding


def sample_speaker_vector(config_name, overrides):
    """Returns the pseudo-speaker's vector for a source speaker who is the mean of three speakers of the pool."""
    key = Key.from_file(FIXTURE_DIRECTORY / "key")
    config = load_config(config_name, overrides)
    sampler = load_sampler(config)

    def get_source_speaker():
        pool = vpjax.SpeakerPool()
        return vpjax.SourceSpeaker(np.hstack([pool.embeddings(model)[:3].mean(0) for model in config.speaker_models]))

    return sampler.sample_speaker(vpjax.KeyedRandom(key, _LABELS), get_source_speaker).embedding


def summarize_vector(vector):
    """Returns the first, middle and last element, and the Euclidean norm."""
    return [float(value) for value in (vector[0], vector[len(vector) // 2], vector[-1], np.linalg.norm(vector))]
