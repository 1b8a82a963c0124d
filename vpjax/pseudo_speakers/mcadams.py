"""The McAdams baseline's pseudo-speakers: one coefficient each."""

import numpy as np

from vpjax.pseudo_speakers.types import GetSource, KeyedRandom, PseudoSpeaker, PseudoSpeakerSampler


class McAdamsSampler(PseudoSpeakerSampler):
    """Draws a McAdams coefficient uniformly between the two values of `coefficient_range`."""

    embedding_space = ("mcadams",)

    def __init__(self, coefficient_range: tuple[float, float]) -> None:
        self._coefficient_range = coefficient_range

    def sample_speaker(self, rng: KeyedRandom, get_source: GetSource) -> PseudoSpeaker:
        """Returns the coefficient that `rng` selects, as an embedding of shape `[1]`. It never calls `get_source`."""
        coefficient = np.interp(rng.sample_uniform(1, "mcadams"), [0, 1], self._coefficient_range)
        return PseudoSpeaker(coefficient.astype(np.float32))
