"""The interface of a TTS model. A request has no waveform field, so no source sample can reach the output."""

import dataclasses
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from vpjax.errors import UsageError
from vpjax.pseudo_speakers.types import KOKORO_STYLE_SPACE, PseudoSpeaker
from vpjax.text.lexicon import PHONES

# "We were away a year ago, and now we all live near the river." It is voiced throughout.
F0_CALIBRATION_PHONES = "wi wɜɹ əwˈA ɐ jˈɪɹ əɡˈO, ænd nˈW wi ˈɔl lˈɪv nˈɪɹ ðə ɹˈɪvəɹ."


@dataclasses.dataclass(eq=False, repr=False)
class TTSRequest:
    """One phrase to synthesize. Its tokens are a silence, each character of `phones`, and another silence.

    Attributes:
        phones: The phones, with a space between words, a comma at each pause, and a final comma or full stop.
        speaker: The voice to speak in.
        text: The same words as text, for a model with its own G2P. It lacks the choice between heteronyms.
        durations: The whole frames of each token, `[len(phones) + 2]`; None leaves them to the model.
        f0_hz: The F0 contour over those frames, at the model's `f0_rate`; None leaves it to the model.
        state: Whatever the model wants to keep between its calls on this request.
    """

    phones: str
    speaker: PseudoSpeaker
    text: str = ""
    durations: np.ndarray | None = None
    f0_hz: np.ndarray | None = None
    state: Any = None


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SynthesizedSpeech:
    """The result of one request.

    Attributes:
        waveform: `[samples]` at the model's `sample_rate`, at any level.
        speech_interval: The seconds in `waveform` at which the words start and end; None if they fill it.
        token_starts: The second at which each token of the request sounds, `[len(phones) + 2]`. Without them, captions
            spread the words evenly over `speech_interval`.
    """

    waveform: np.ndarray
    speech_interval: tuple[float, float] | None = None
    token_starts: np.ndarray | None = None


class TTS(Protocol):
    """A TTS model for a cascade. Subclass it to inherit the defaults.

    `--keep=words` needs only `synthesize_speech`. `timing` also needs `predict_durations`, and `prosody` `predict_f0`.

    Attributes:
        sample_rate: The waveforms' rate in Hz.
        frame_rate: Frames per second, the unit of durations.
        f0_rate: F0 values per second.
        lead_seconds: How long before the frames of its token a phone sounds.
        max_phones: The longest `phones` of a request.
        phone_inventory: The phones that it can speak.
        embedding_space: The space of the speaker embeddings that it takes, as a sampler declares it.
    """

    sample_rate: int = 16000
    frame_rate: int = 100
    f0_rate: int = 100
    lead_seconds: float = 0.0
    max_phones: int = 510
    phone_inventory: frozenset[str] = PHONES
    embedding_space: tuple[str, ...] = KOKORO_STYLE_SPACE

    @abstractmethod
    def synthesize_speech(self, requests: Sequence[TTSRequest]) -> list[SynthesizedSpeech]:
        """Returns the speech of each of the `requests`, with its `durations` and `f0_hz` where those are set."""

    def predict_durations(self, requests: Sequence[TTSRequest]) -> list[np.ndarray]:
        """Returns the natural frames of each token, `[len(phones) + 2]` floats, for each of the `requests`."""
        raise UsageError("The TTS model has no predict_durations, which keep=timing and keep=prosody need.")

    def predict_f0(self, requests: Sequence[TTSRequest]) -> list[np.ndarray]:
        """Returns the F0 in Hz, at `f0_rate` and 0 where unvoiced, for each of the `requests` at its `durations`."""
        raise UsageError("The TTS model has no predict_f0, which keep=prosody needs.")

    def predict_calibration_f0(self, speakers: Sequence[PseudoSpeaker]) -> list[np.ndarray]:
        """Returns the F0 of one fixed sentence for each of the `speakers`, which gives each a constant F0 range."""
        return self.predict_f0([TTSRequest(F0_CALIBRATION_PHONES, speaker) for speaker in speakers])
