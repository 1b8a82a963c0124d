"""The shortest way to plug in an anonymization method: one function from a waveform to a waveform."""

import dataclasses
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from absl import logging

from vpjax.audio.loudness import MIN_AMPLITUDE
from vpjax.data.recording import AudioValidator, Recording
from vpjax.errors import AudioError, UsageError
from vpjax.pipeline.return_checks import validate_float_vector
from vpjax.pipeline.types import QualityReport, RecordingPlan, SpeechTransform, SynthesizedSegment
from vpjax.pseudo_speakers.key import Key
from vpjax.pseudo_speakers.types import KeyedRandom


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class _ChannelSegment:
    waveform: np.ndarray
    rng: KeyedRandom
    channels: tuple[int, ...]
    seconds: float


class WaveformTransform(SpeechTransform):
    """A transform that gets each channel of a recording whole, in memory. Implement `transform_waveform`."""

    @abstractmethod
    def transform_waveform(self, waveform: np.ndarray, rng: KeyedRandom) -> np.ndarray:
        """Returns the anonymized `[samples]` at `sample_rate`, of any length. Raise `AudioError` to refuse the input.

        Args:
            waveform: Float32 `[samples]` at `sample_rate`.
            rng: Random numbers from the key. They are the same for every channel and, at speaker level, for all
                recordings of a speaker.
        """

    def analyze_recordings(
        self, recordings: Iterable[Recording], key: Key, level: str
    ) -> Iterator[RecordingPlan | AudioError]:
        """Yields each of the `recordings` as one segment per channel, with its numbers from `key` at `level`."""
        for recording in recordings:
            if recording.turns:
                raise UsageError("A waveform transform gives a recording one voice, so it takes no --rttm.")
            try:
                yield self._plan_recording(recording, KeyedRandom(key, recording.get_key_labels(level)))
            except AudioError as error:
                yield error

    def synthesize_segments(self, segments: Sequence[_ChannelSegment]) -> list[SynthesizedSegment]:
        """Returns each of the `segments` after `transform_waveform`."""
        results = []
        for segment in segments:
            # The method gets a copy, since the driver runs a batch's segments again if one of them is refused.
            result = self.transform_waveform(segment.waveform.copy(), segment.rng)
            waveform = validate_float_vector(result, "The waveform from transform_waveform")
            if not len(waveform):
                raise AudioError("transform_waveform returned no samples")
            if np.array_equal(waveform, segment.waveform):
                logging.warning("transform_waveform returned its input, so that output is not anonymized.")
            results.append(SynthesizedSegment(waveform, segment.channels, start_seconds=0.0))
        return results

    def _plan_recording(self, recording: Recording, rng: KeyedRandom) -> RecordingPlan:
        validator = AudioValidator()
        with recording.open() as stream:
            samples = validator.validate_stream(stream).resample(self.sample_rate).to_array()
        segments = [
            _ChannelSegment(waveform.copy(), rng, recording.get_output_channels((channel,)), validator.seconds)
            for channel, waveform in enumerate(samples.T)
            if np.abs(waveform).max(initial=0) > MIN_AMPLITUDE
        ]
        quality = QualityReport("ok" if segments else "silent", validator.seconds)
        channel_count = 1 if recording.mono else samples.shape[1]
        return RecordingPlan(recording, quality, channel_count, segments, None if segments else validator.seconds)
