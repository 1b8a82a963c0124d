"""The default system's pseudo-speakers: Kokoro style vectors that follow from the key alone."""

import itertools

import numpy as np

from vpjax.checkpoints import bundled
from vpjax.pseudo_speakers.key import Key
from vpjax.pseudo_speakers.types import KOKORO_STYLE_SIZE, GetSource, KeyedRandom, PseudoSpeaker, PseudoSpeakerSampler


class GaussianSampler(PseudoSpeakerSampler):
    """Samples from one Gaussian for each sex, fitted to Kokoro's voices by `train/voices.py`.

    Samples lie on the shell where the fitted voices lie, since the mean sounds bland and the tails sound bad, and at a
    distance from each of those voices.
    """

    candidate_count = 8
    distance_norm = 2

    def __init__(self) -> None:
        config, variables = bundled.load_checkpoint(bundled.get_bundled_path("voices"))
        self._max_cosine = config["max_cosine"]
        self._components = [variables["female"], variables["male"]]

    def sample(self, count: int, random: np.random.Generator | None = None) -> np.ndarray:
        """Returns `[count, 256]` voices for `TextToSpeech("kokoro")`, from a seed that `random` draws."""
        key = Key.from_seed(int(np.random.default_rng(random).integers(2**63)))
        embeddings = np.empty((count, KOKORO_STYLE_SIZE), np.float32)
        for index in range(count):
            embeddings[index] = self.sample_speaker(KeyedRandom(key, (str(index),))).embedding
        return embeddings

    def sample_speaker(self, rng: KeyedRandom, get_source: GetSource | None = None) -> PseudoSpeaker:
        """Returns the style vector, `[256]`, that `rng` selects. It never calls `get_source`."""
        [component_draw] = rng.sample_uniform(1, "sex")
        component = self._components[int(component_draw * len(self._components))]
        for attempt in itertools.count():
            direction = rng.sample_normal(len(component["axes"]), "voice", str(attempt))
            direction /= np.linalg.norm(direction)
            if (component["fitted_directions"] @ direction).max() < self._max_cosine:
                break
        return PseudoSpeaker((component["mean"] + direction @ component["axes"]).astype(np.float32))
