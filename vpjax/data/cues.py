"""Timed, attributed text: what a transcript for review, an edited transcript and captions all consist of."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class CueWord:
    """One word of a cue.

    Attributes:
        text: The word, in lower case and without punctuation. In an output's captions, a removed span is one word with
            empty text, or the words of its pseudonym.
        confidence: The ASR model's probability that it is right, from 0 to 1.
        redaction: The kind of the removed span that it belongs to; empty if it is kept.
    """

    text: str = dataclasses.field(repr=False)
    confidence: float = 1.0
    redaction: str = ""


@dataclasses.dataclass(frozen=True)
class Cue:
    """A few seconds of one person's speech or, without words, of loud sound that held none.

    Attributes:
        start: Its start in seconds.
        end: Its end in seconds.
        speaker: The person's label within the recording; empty without words.
        words: What the person says.
        channel: The 0-based channel; None if the recording has one, or the person is on several.
    """

    start: float
    end: float
    speaker: str = ""
    words: tuple[CueWord, ...] = ()
    channel: int | None = None
