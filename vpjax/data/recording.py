"""The input of an anonymization system: audio that can be opened, and the labels that choose its pseudo-speakers."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager

import numpy as np

from vpjax.audio.stream import AudioStream
from vpjax.data.cues import Cue
from vpjax.data.rttm import Turn
from vpjax.errors import AudioError
from vpjax.utils.iterators import group_by

MAX_CHANNELS = 16
MIN_SAMPLE_RATE = 4000
MAX_SAMPLE_RATE = 384000
_MAX_AMPLITUDE = 1e12  # Larger samples overflow in float32 once they are squared and summed.
_MAX_REFERENCE_RECORDINGS = 24

AudioOpener = Callable[[], AbstractContextManager[AudioStream]]


@dataclasses.dataclass(frozen=True)
class ConversationPart:
    """The position of a recording in a conversation that was cut into several. A cascade redacts them together.

    Attributes:
        conversation: Equal for all parts, which must follow each other in the input.
        start_seconds: When this part starts in the conversation.
        speaker: Equal for the parts that one person, or one channel, speaks.
        is_context: Whether the part is only read for the others' sake, and gets no result.
    """

    conversation: str
    start_seconds: float
    speaker: str
    is_context: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Recording:
    """One recording to anonymize.

    Attributes:
        open: Returns a context manager for the audio. It may be called several times.
        scope: Separates the pseudo-speakers that one key gives to different datasets.
        name: The utterance's name within `scope`.
        speaker: The speaker's name. Speaker-level anonymization needs it, unless there are `turns`.
        output_rate: The output's sample rate in Hz.
        turns: Who speaks when, if that is known.
        mono: Whether to mix the output's channels into one.
        sex: The speaker's sex, "f" or "m", or empty if unknown.
        reference_recordings: Up to 24 recordings of this speaker, for the speaker-level embedding. They are
            independent of sharding and of resume state.
        has_one_speaker: Whether each channel is known to hold one person, so that it is not diarized.
        cues: An edited transcript, which a cascade speaks instead of running ASR, with exactly its redactions.
        text: A transcript that is published with the output, such as a Kaldi `text` line, and so is redacted too.
        is_diarized: Whether a diarizer found the `turns`, so that their labels hold only within this recording.
        max_speakers: How many people that diarizer can tell apart on one channel; None without a limit.
        part: Its position in a longer conversation, if it was cut from one and is to be redacted.
    """

    open: AudioOpener
    scope: str
    name: str
    speaker: str | None
    output_rate: int
    turns: tuple[Turn, ...] = ()
    mono: bool = False
    sex: str = ""
    reference_recordings: tuple[AudioOpener, ...] = ()
    has_one_speaker: bool = False
    cues: tuple[Cue, ...] | None = None
    text: str = dataclasses.field(default="", repr=False)
    is_diarized: bool = False
    max_speakers: int | None = None
    part: ConversationPart | None = None

    def has_global_speaker_labels(self, level: str) -> bool:
        """Returns whether, at this `level`, the turns' labels identify speakers across recordings."""
        return level == "speaker" and bool(self.turns) and not self.is_diarized

    def get_key_labels(self, level: str, track_label: tuple[str, ...] = ()) -> tuple[str, ...]:
        """Returns the labels from which the key derives a track's pseudo-speaker. They are a stored format."""
        if self.has_global_speaker_labels(level):
            return self.scope, *track_label
        owner = self.speaker if level == "speaker" else self.name
        return self.scope, level, str(owner), *track_label

    def get_output_channels(self, channels: tuple[int, ...]) -> tuple[int, ...]:
        """Returns the output channels for speech on the input's `channels`."""
        return (0,) if self.mono else channels


def group_references_by_speaker[Item](recordings: Iterable[tuple[object, Item]]) -> dict[str, tuple[Item, ...]]:
    """Returns each speaker's reference recordings, given `(speaker, recording)` pairs in the input's order."""
    groups = group_by(recordings, lambda pair: str(pair[0]))
    return {
        speaker: tuple(recording for _, recording in pairs[:_MAX_REFERENCE_RECORDINGS])
        for speaker, pairs in groups.items()
    }


class AudioValidator:
    """Rejects audio that no system can take, and measures its duration as it is read.

    Attributes:
        seconds: The duration read so far.
    """

    def __init__(self) -> None:
        self.seconds = 0.0

    def validate_stream(self, stream: AudioStream) -> AudioStream:
        """Returns `stream`, whose blocks now raise `AudioError` on samples that are not finite."""
        if not MIN_SAMPLE_RATE <= stream.sample_rate <= MAX_SAMPLE_RATE:
            raise AudioError(
                f"its sample rate, {stream.sample_rate} Hz, is outside {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE}"
            )
        if stream.channel_count > MAX_CHANNELS:
            raise AudioError(f"it has {stream.channel_count} channels, and the limit is {MAX_CHANNELS}")
        return AudioStream(stream.sample_rate, stream.channel_count, self._validate_blocks(stream))

    def _validate_blocks(self, stream: AudioStream) -> Iterator[np.ndarray]:
        sample_count = 0
        for block in stream.blocks:
            if not (np.abs(block) < _MAX_AMPLITUDE).all():
                raise AudioError(f"it holds NaN or infinite samples, after {self.seconds:.0f} s")
            sample_count += len(block)
            self.seconds = sample_count / stream.sample_rate
            yield block
