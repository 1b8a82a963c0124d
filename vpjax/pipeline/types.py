"""The interface between the driver and a transform, and the driver's results."""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, Literal, Protocol

import numpy as np

from vpjax.audio.stream import AudioStream
from vpjax.data.cues import Cue
from vpjax.data.recording import Recording
from vpjax.errors import AudioError
from vpjax.pseudo_speakers.key import Key
from vpjax.redaction.types import Span


@dataclasses.dataclass(frozen=True)
class QualityReport:
    """The status of one anonymized recording. The fields are columns of a job's journal and report.

    Attributes:
        status: "doubtful" means that the output is anonymous, but that words may be wrong or missing.
        seconds: The input's duration.
        confidence: The ASR model's mean word confidence; None without words or without an ASR model.
        muted_seconds: The loud sound that became silence.
        cause: Why the status is not "ok".
        redacted_spans: How many spans of words were removed.
    """

    status: Literal["ok", "silent", "doubtful"]
    seconds: float
    confidence: float | None = None
    muted_seconds: float = 0.0
    cause: str = ""
    redacted_spans: int = 0


@dataclasses.dataclass(frozen=True)
class AnonymizationResult:
    """One anonymized recording.

    Attributes:
        quality: Its status.
        stream: Its audio. Read it before asking for the next result; reading raises `AudioError` if synthesis fails.
        cues: A cascade's captions, on the output's timeline and under pseudonymous labels. The list is complete once
            `stream` has been read.
        text_spans: The spans to remove from the words of `Recording.text`, as `str.split` gives them.
    """

    quality: QualityReport
    stream: AudioStream
    cues: Sequence[Cue] = ()
    text_spans: Sequence[Span] = ()


@dataclasses.dataclass(frozen=True)
class TranscriptionResult:
    """One recording's transcript for review.

    Attributes:
        quality: Its status.
        cues: Its words, with the proposed redactions, in order of time on the source's timeline.
    """

    quality: QualityReport
    cues: Sequence[Cue]


TranscribeRecordings = Callable[[Iterable[Recording]], Generator[TranscriptionResult | AudioError, None, None]]


class Segment(Protocol):
    """A transform's description of an output segment that it has yet to synthesize."""

    @property
    def seconds(self) -> float:
        """Its approximate duration, by which segments are gathered into batches."""


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SynthesizedSegment:
    """A synthesized output segment.

    Attributes:
        waveform: `[samples]` at the transform's `sample_rate`.
        channels: The output channels to add it to.
        start_seconds: Its start in the output: at most 4 s before that of any earlier segment.
    """

    waveform: np.ndarray
    channels: tuple[int, ...]
    start_seconds: float


@dataclasses.dataclass(eq=False, repr=False)
class RecordingPlan:
    """What a transform will synthesize for one recording. A subclass may move the segments or change their mix.

    Attributes:
        recording: The input.
        quality: Its status.
        channel_count: The number of channels to mix into.
        segments: The segments, in order of time. Iterating may read the audio, and may raise `AudioError`.
        output_seconds: The duration to which the output is cut or padded; None leaves it as it is.
        cues: The output's captions, which `schedule_segments` may add to.
        text_spans: The spans to remove from `recording.text`.
    """

    recording: Recording
    quality: QualityReport
    channel_count: int
    segments: Iterable[Segment]
    output_seconds: float | None
    cues: list[Cue] = dataclasses.field(default_factory=list, kw_only=True)
    text_spans: Sequence[Span] = dataclasses.field(default=(), kw_only=True)

    def schedule_segments(self, segments: Iterator[Any]) -> Iterator[SynthesizedSegment]:
        """Returns the synthesized `segments` with their final start times."""
        return segments

    def postprocess_mix(self, stream: AudioStream) -> AudioStream:
        """Returns the output, given the mixed `stream`. It may read the stream and then update this plan."""
        return stream


class SpeechTransform(Protocol):
    """An anonymization method, in the two steps that the driver runs in separate threads.

    For a method that maps one waveform to another, subclass `WaveformTransform` instead.

    Attributes:
        sample_rate: The rate in Hz of the synthesized waveforms.
        batch_seconds: The total duration of the segments in one call of `synthesize_segments`.
    """

    sample_rate: int = 16000
    batch_seconds: float = 32.0

    @abstractmethod
    def analyze_recordings(
        self, recordings: Iterable[Recording], key: Key, level: str
    ) -> Iterator[RecordingPlan | AudioError]:
        """Yields a plan, or the reason for refusal, for each of the `recordings`, in order.

        Args:
            recordings: The inputs.
            key: The secret that chooses the pseudo-speakers.
            level: Whether each "utterance" or each "speaker" gets a new one.
        """

    @abstractmethod
    def synthesize_segments(self, segments: Sequence[Any]) -> Sequence[SynthesizedSegment]:
        """Returns the audio of each of the `segments`, which may belong to several recordings."""
