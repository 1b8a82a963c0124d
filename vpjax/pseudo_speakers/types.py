"""The interface of a pseudo-speaker sampler: what it is given, and what it returns."""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy import special

from vpjax.pseudo_speakers.key import Key

KOKORO_STYLE_SPACE = ("kokoro",)
KOKORO_STYLE_SIZE = 256


@dataclasses.dataclass(frozen=True, repr=False)
class KeyedRandom:
    """Random numbers that depend only on the key, on one speaker's labels and on a purpose.

    It has no state: the same purpose gives the same numbers, so use one purpose for each independent draw.

    Attributes:
        key: The job's secret key.
        labels: The scope, and the utterance or speaker.
    """

    key: Key
    labels: tuple[str, ...]

    def sample_uniform(self, count: int, *purpose: str) -> np.ndarray:
        """Returns `[count]` float64 numbers in (0, 1) for the `purpose`, which is any strings."""
        return self.key.sample_uniform(count, *purpose, *self.labels)

    def sample_normal(self, count: int, *purpose: str) -> np.ndarray:
        """Returns `[count]` standard normal float64 numbers for the `purpose`, which is any strings."""
        return special.ndtri(self.sample_uniform(count, *purpose))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SourceSpeaker:
    """The real speaker whom a pseudo-speaker replaces.

    Attributes:
        embedding: The speaker's embedding, `[size]`, in the sampler's space.
        sex: "f" or "m", or empty if unknown.
    """

    embedding: np.ndarray
    sex: str = ""


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PseudoSpeaker:
    """The voice in which a system speaks.

    Attributes:
        embedding: The float32 speaker embedding, `[size]`, that conditions the synthesizer.
        f0_quantiles_hz: The voice's F0 at 50 quantiles from 0.01 to 0.99, to which a converter maps the source's F0.
            Without them, a converter needs `pitch_mapping: none`.
    """

    embedding: np.ndarray
    f0_quantiles_hz: np.ndarray | None = None


GetSource = Callable[[], SourceSpeaker]


class PseudoSpeakerSampler(Protocol):
    """Draws pseudo-speakers from a key. Subclass it to inherit the defaults.

    In the bundled samplers the key ranks the choices and the source only excludes some, so a speaker's pseudo-speaker
    hardly depends on which of their recordings were embedded.

    Attributes:
        embedding_space: The speaker models whose joined embeddings it returns, such as `("xvector",)`, or
            `("kokoro",)` for Kokoro's style vectors of 256 values. It must match the synthesizer's.
        candidate_count: For each further speaker of one recording, how many are drawn to keep the most distant.
        distance_norm: The order of the vector norm that measures that distance.
    """

    embedding_space: tuple[str, ...] = KOKORO_STYLE_SPACE
    candidate_count: int = 4
    distance_norm: int = 1

    @abstractmethod
    def sample_speaker(self, rng: KeyedRandom, get_source: GetSource) -> PseudoSpeaker:
        """Returns a pseudo-speaker.

        Args:
            rng: The only source of randomness, so that a key always gives the same result.
            get_source: Embeds the real speaker. It reads the audio, and a result that depends on it can leak identity.
        """


def select_lowest_ranked(indices: np.ndarray, count: float, ranks: np.ndarray) -> np.ndarray:
    """Returns the `count` of `indices` with the lowest `ranks`, and at least two, since one alone is a real person."""
    return indices[np.argsort(ranks[indices])[: max(int(count), 2)]]
