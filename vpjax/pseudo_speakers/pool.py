"""A speaker pool: real speakers' mean embeddings, sexes and F0 distributions, from which pseudo-speakers are mixed."""

import dataclasses
import os
from typing import ClassVar

import numpy as np

from vpjax.checkpoints import exports
from vpjax.errors import UsageError

F0_QUANTILES = np.linspace(0.01, 0.99, 50)
_MIN_FEMALE_F0_HZ = 160


@dataclasses.dataclass(frozen=True)
class PoolMetadata:
    """The header of a pool file: its `speakers` and their `sexes`."""

    KIND: ClassVar[str] = "speaker pool"
    speakers: tuple[str, ...]
    sexes: tuple[str, ...]


class SpeakerPool:
    """Reads a speaker pool.

    Args:
        pool: `pool`, or the path of a file from `vpjax pool`.

    Attributes:
        speakers: The speakers' ids.
        sexes: Each speaker's sex: "f", "m", or empty if unknown.
        pitch_hz: Each speaker's F0 at 50 quantiles from 0.01 to 0.99, `[speakers, 50]`.
    """

    def __init__(self, pool: str | os.PathLike[str] = "pool") -> None:
        metadata, arrays = exports.load_export(pool, PoolMetadata)
        self.name = pool
        self.speakers = metadata.speakers
        self.sexes = metadata.sexes
        self.pitch_hz: np.ndarray = arrays["pitch_hz"]
        self._embeddings_by_digest = arrays["embeddings"]

    def embeddings(self, speaker_model: str | os.PathLike[str]) -> np.ndarray:
        """Returns the `[speakers, size]` embeddings of `speaker_model`, which the pool must have been built with."""
        digest = exports.compute_model_sha256(speaker_model)
        if digest not in self._embeddings_by_digest:
            raise UsageError(f"The pool {self.name} was not built with the speaker model {speaker_model}.")
        return self._embeddings_by_digest[digest]

    def join_embeddings(self, speaker_models: tuple[str, ...]) -> np.ndarray:
        """Returns the embeddings of all `speaker_models` side by side, `[speakers, total size]`."""
        return np.hstack([self.embeddings(speaker_model) for speaker_model in speaker_models])

    def compute_female_mask(self) -> np.ndarray:
        """Returns whether each speaker is female, judged by F0 where the corpus doesn't say."""
        sexes = np.array(self.sexes)
        return np.where(sexes == "", np.median(self.pitch_hz, axis=1) > _MIN_FEMALE_F0_HZ, sexes == "f")

    def average_f0(self, speaker_indices: np.ndarray) -> np.ndarray:
        """Returns the geometric mean of each F0 quantile over `speaker_indices`, in Hz.

        Pooling their frames instead would give a range as wide as all of theirs together.
        """
        return np.exp(np.log(self.pitch_hz[speaker_indices]).mean(axis=0))
