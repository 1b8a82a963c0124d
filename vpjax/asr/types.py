"""The interface of an ASR model, and its results. Only `Word` objects pass from a cascade's input to its TTS model."""

import dataclasses
from abc import abstractmethod
from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np

WORD_F0_RATE = 80  # values per second in `Word.f0_hz`
SAME_ONSET_SECONDS = 0.15  # Two transcriptions of one word start closer together than this.


@dataclasses.dataclass(frozen=True, slots=True)
class Word:
    """One recognized word. It holds no audio, and its text stays out of logs and tracebacks.

    Attributes:
        text: The word. A cascade strips any spaces and punctuation around it.
        start: Its start in seconds. An ASR model may be off by 0.4 s, since the aligner refines it.
        end: Its end in seconds.
        confidence: The probability that it is right, from 0 to 1.
        level_db: Its level, which tells a speaker's channel from its echo on another.
        f0_hz: With `keep: prosody`, its F0 at 80 values per second from `start`, and 0 where unvoiced.
        phones: Its phones, where the audio decided them; None leaves them to G2P.
        redaction: The kind of the removed span that it belongs to; empty if it is kept.
    """

    text: str = dataclasses.field(repr=False)
    start: float
    end: float
    confidence: float = 1.0
    level_db: float = 0.0
    f0_hz: np.ndarray | None = dataclasses.field(default=None, repr=False, compare=False)
    phones: str | None = dataclasses.field(default=None, repr=False)
    redaction: str = ""

    def shift_time(self, seconds: float) -> Self:
        """Returns this word, `seconds` later."""
        return dataclasses.replace(self, start=self.start + seconds, end=self.end + seconds) if seconds else self


@dataclasses.dataclass(frozen=True, eq=False)
class Transcript:
    """What an ASR model recognized in one waveform.

    Attributes:
        text: The words or phones, separated by spaces.
        confidence: The mean probability, from 0 to 1; NaN if the network's output was not finite.
        speaker: The likeliest training speaker, if the model has speaker tokens.
        embedding: The encoder's mean output, `[width]`, if the model provides it.
        words: The words with their times, if the model provides them. A cascade needs these.
    """

    text: str = dataclasses.field(repr=False)
    confidence: float
    speaker: str | None = None
    embedding: np.ndarray | None = dataclasses.field(default=None, repr=False)
    words: Sequence[Word] = dataclasses.field(default=(), repr=False)

    @classmethod
    def from_words(cls, words: Sequence[Word]) -> Self:
        """Returns the transcript of `words`, which are in order of time."""
        confidence = float(np.mean([word.confidence for word in words])) if words else 0.0
        return cls(" ".join(word.text for word in words), confidence, words=words)


@dataclasses.dataclass(frozen=True)
class ConfidenceThresholds:
    """How to read an ASR model's word confidences. The defaults suit CTC probabilities.

    Attributes:
        certain: From this confidence on, a word counts as right.
        doubtful: 30 consecutive words with a lower mean make a recording `doubtful`.
        unintelligible: A recording of 8 or more words with a lower mean is refused.
        noise: Below this confidence, a word may be made up from noise.
        passage: A word counts towards a lost passage in full at the first confidence, and not at all at the second.
    """

    certain: float = 0.8
    doubtful: float = 0.7
    unintelligible: float = 0.6
    noise: float = 0.4
    passage: tuple[float, float] = (0.4, 0.8)


class ASR(Protocol):
    """A speech recognizer for a cascade. Subclass it to inherit the defaults.

    Attributes:
        languages: The ISO 639-1 codes of the languages that it recognizes.
        thresholds: How to read its confidences.
    """

    languages: tuple[str, ...] = ("en",)
    thresholds: ConfidenceThresholds = ConfidenceThresholds()

    @abstractmethod
    def transcribe_waveforms(self, waveforms: Sequence[np.ndarray]) -> list[Transcript]:
        """Returns a transcript with `words` for each float32 waveform: `[samples]` at 16 kHz, of at most 32 s."""
