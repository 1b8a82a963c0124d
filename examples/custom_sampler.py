"""A pseudo-speaker sampler of your own.

In this directory:

vpjax anonymize --config=ims --set=voice=custom_sampler:RandomMixSampler --input=synthetic.flac --output=mixed.wav
"""

from collections.abc import Callable, Sequence

import numpy as np

import vpjax


class RandomMixSampler(vpjax.PseudoSpeakerSampler):
    """Averages `speaker_count` speakers of the pool, as the config's `speaker_models` embed them."""

    def __init__(self, speaker_count: int = 8, speaker_models: Sequence[str] = ("xvector", "ecapa")) -> None:
        self.speaker_count = speaker_count
        self.embedding_space = tuple(speaker_models)
        self.pool = vpjax.SpeakerPool()
        self.embeddings = np.hstack([self.pool.embeddings(model) for model in speaker_models])

    def sample_speaker(
        self, rng: vpjax.KeyedRandom, get_source: Callable[[], vpjax.SourceSpeaker]
    ) -> vpjax.PseudoSpeaker:
        """Returns the mean of the speakers that `rng` chooses. It ignores `get_source`, so the source has no effect."""
        ranks = rng.sample_uniform(len(self.embeddings), "speakers")
        indices = np.argsort(ranks)[: self.speaker_count]
        return vpjax.PseudoSpeaker(
            embedding=self.embeddings[indices].mean(axis=0),
            f0_quantiles_hz=self.pool.pitch_hz[indices].mean(axis=0),  # only a voice converter reads these
        )
