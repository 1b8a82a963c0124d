"""Wraps a user's transform in one that checks its results against the protocol."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from vpjax.data.recording import Recording
from vpjax.errors import AudioError, UsageError
from vpjax.pipeline.return_checks import validate_float_vector, validate_list
from vpjax.pipeline.types import RecordingPlan, SpeechTransform, SynthesizedSegment
from vpjax.pseudo_speakers.key import Key


class CheckedTransform(SpeechTransform):
    """Checks the types of the plans and the segments of `transform`."""

    def __init__(self, transform: SpeechTransform) -> None:
        self._transform = transform
        self.sample_rate = transform.sample_rate
        self.batch_seconds = transform.batch_seconds

    def analyze_recordings(
        self, recordings: Iterable[Recording], key: Key, level: str
    ) -> Iterator[RecordingPlan | AudioError]:
        """Yields the checked plan, or the error, of each of the `recordings`, for `key` at `level`."""
        for plan in self._transform.analyze_recordings(recordings, key, level):
            if not isinstance(plan, RecordingPlan | AudioError):
                raise UsageError(
                    f"analyze_recordings must yield a RecordingPlan or an AudioError, not {type(plan).__name__}."
                )
            yield plan

    def synthesize_segments(self, segments: Sequence[Any]) -> list[SynthesizedSegment]:
        """Returns the checked audio of each of the `segments`."""
        results = self._transform.synthesize_segments(segments)
        checked_results = []
        for result in validate_list(results, SynthesizedSegment, len(segments), "synthesize_segments"):
            waveform = validate_float_vector(result.waveform, "A waveform from synthesize_segments")
            checked_results.append(dataclasses.replace(result, waveform=waveform))
        return checked_results
