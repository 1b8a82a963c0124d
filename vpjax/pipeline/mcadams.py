"""The challenge's baseline B2: the McAdams transform, at a coefficient that the key draws."""

import dataclasses
import itertools
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import jax
import numpy as np

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.audio.loudness import MIN_AMPLITUDE
from vpjax.audio.stream import BLOCK_SAMPLES, AudioStream
from vpjax.audio.windows import iter_windows
from vpjax.data.recording import AudioValidator, Recording
from vpjax.diarization.types import SpeakerTrack
from vpjax.errors import AudioError, UsageError
from vpjax.features.mcadams import HOP_SIZE, apply_mcadams
from vpjax.pipeline.types import QualityReport, RecordingPlan, SpeechTransform, SynthesizedSegment
from vpjax.pseudo_speakers.assignment import PseudoSpeakerAssigner
from vpjax.pseudo_speakers.key import Key
from vpjax.pseudo_speakers.types import PseudoSpeaker, PseudoSpeakerSampler
from vpjax.runtime.bucketing import BatchItem, Buckets
from vpjax.runtime.mesh import InferenceRuntime

_WINDOW_SAMPLES = 128 * HOP_SIZE
_OUTPUT_PEAK = 32766 / 32767
_MAX_IN_MEMORY_BYTES = 1 << 25


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class _WindowSegment:
    """One channel of a window. Consecutive windows overlap by one hop, in which their outputs add up."""

    waveform: np.ndarray
    speaker: PseudoSpeaker
    channel: int
    start_seconds: float

    @property
    def seconds(self) -> float:
        return len(self.waveform) / SAMPLE_RATE


@dataclasses.dataclass(eq=False, repr=False)
class _PeakNormalizedPlan(RecordingPlan):
    """A plan that is made in one pass, so its duration and status are known only after the mix."""

    validator: AudioValidator

    def postprocess_mix(self, stream: AudioStream) -> AudioStream:
        # The gain depends on the whole output, which may not fit in memory. `_read_spool` closes the file.
        spool = tempfile.SpooledTemporaryFile(_MAX_IN_MEMORY_BYTES)  # noqa: SIM115
        peak = 0.0
        try:
            for block in stream.blocks:
                block = block.mean(axis=1, keepdims=True) if self.recording.mono else block
                peak = max(peak, float(np.abs(block).max(initial=0)))
                spool.write(block.tobytes())
        except BaseException:
            spool.close()
            raise
        gain = _OUTPUT_PEAK / peak if peak > MIN_AMPLITUDE else 0.0
        self.quality = QualityReport("ok" if gain else "silent", self.validator.seconds)
        self.output_seconds = self.validator.seconds
        channel_count = 1 if self.recording.mono else stream.channel_count
        return AudioStream(SAMPLE_RATE, channel_count, _read_spool(spool, channel_count, gain))


class McAdamsTransform(SpeechTransform):
    """Shifts the formants by raising the angles of the LPC poles to a power. All else of the source passes.

    Args:
        sampler: Draws each pseudo-speaker's coefficient.
    """

    def __init__(self, sampler: PseudoSpeakerSampler) -> None:
        def transform(_: None, lengths: jax.Array, samples: jax.Array, coefficients: jax.Array) -> jax.Array:
            return apply_mcadams(samples, lengths, coefficients[:, 0])

        runtime = InferenceRuntime("float32")
        self._sampler = sampler
        self._transform = runtime.build_batched_function(
            transform, None, Buckets(_WINDOW_SAMPLES, 512 * SAMPLE_RATE), "mcadams"
        )
        self.batch_seconds = runtime.prefetch_seconds

    def analyze_recordings(
        self, recordings: Iterable[Recording], key: Key, level: str
    ) -> Iterator[RecordingPlan | AudioError]:
        """Yields the windows of each of the `recordings`, with the coefficient that `key` gives at `level`."""
        assigner = PseudoSpeakerAssigner(self._sampler, key, level)
        for recording in recordings:
            if recording.turns:
                raise UsageError("mcadams gives a recording one voice, so it takes no --rttm.")
            [speaker] = assigner.assign_pseudo_speakers(recording, [SpeakerTrack(label=(), channels=(0,))])
            try:
                yield _plan_recording(recording, speaker)
            except AudioError as error:
                yield error

    def synthesize_segments(self, segments: Sequence[_WindowSegment]) -> list[SynthesizedSegment]:
        """Returns each of the `segments` with its formants shifted."""
        outputs = self._transform(
            [BatchItem((segment.waveform,), (segment.speaker.embedding,)) for segment in segments]
        )
        return [
            SynthesizedSegment(output[: len(segment.waveform)], (segment.channel,), segment.start_seconds)
            for segment, output in zip(segments, outputs, strict=True)
        ]


def _plan_recording(recording: Recording, speaker: PseudoSpeaker) -> RecordingPlan:
    validator = AudioValidator()
    windows = _read_windows(recording, validator)
    first_start, first_samples = next(windows)
    segments = (
        _WindowSegment(waveform, speaker, channel, start_seconds)
        for start_seconds, samples in itertools.chain([(first_start, first_samples)], windows)
        for channel, waveform in enumerate(samples.T)
    )
    return _PeakNormalizedPlan(recording, QualityReport("ok", 0.0), first_samples.shape[1], segments, None, validator)


def _read_windows(recording: Recording, validator: AudioValidator) -> Iterator[tuple[float, np.ndarray]]:
    with recording.open() as stream:
        yield from iter_windows(validator.validate_stream(stream).resample(SAMPLE_RATE), _WINDOW_SAMPLES, HOP_SIZE)


def _read_spool(spool: IO[bytes], channel_count: int, gain: float) -> Iterator[np.ndarray]:
    with spool:
        spool.seek(0)
        while data := spool.read(BLOCK_SAMPLES * channel_count * np.dtype(np.float32).itemsize):
            yield np.float32(gain) * np.frombuffer(data, np.float32).reshape(-1, channel_count)
