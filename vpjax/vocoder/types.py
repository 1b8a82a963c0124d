"""The interface of a vocoder, and the frames that it takes."""

import dataclasses
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class Frames:
    """The acoustic features of one utterance, with a frame every 10 ms.

    Attributes:
        mel: The natural logarithm of each mel band's power, shape `[T, 80]`.
        hz: F0 in Hz, with 0 where unvoiced, shape `[T]`.
    """

    mel: np.ndarray
    hz: np.ndarray

    @staticmethod
    def concatenate(parts: Sequence["Frames"]) -> "Frames":
        """Concatenates `parts` in time."""
        return Frames(np.concatenate([part.mel for part in parts]), np.concatenate([part.hz for part in parts]))


class VocoderBackend(Protocol):
    """Turns the frames of FastSpeech 2 or of a voice converter into waveforms. `Vocoder` is the bundled one.

    Attributes:
        rate: The waveforms' sample rate in Hz.
    """

    rate: int = 16000

    @abstractmethod
    def render(self, utterances: Iterable[Frames]) -> list[np.ndarray]:
        """Returns a float32 waveform, `[T * rate / 100]`, for each utterance of `T` frames of 10 ms."""
