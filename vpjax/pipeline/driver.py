"""The one driver of every system: it prefetches, batches, isolates failing recordings, mixes and resamples."""

import contextlib
import dataclasses
import itertools
from collections.abc import Generator, Iterable, Iterator

import numpy as np

from vpjax.data.recording import Recording
from vpjax.diarization.types import Diarizer
from vpjax.errors import AudioError, UsageError
from vpjax.pipeline.diarization import diarize_recordings
from vpjax.pipeline.mixing import mix_segments
from vpjax.pipeline.types import AnonymizationResult, RecordingPlan, Segment, SpeechTransform, SynthesizedSegment
from vpjax.pseudo_speakers.key import Key
from vpjax.utils.iterators import prefetch_batches, prefetch_items

_MARKER_SECONDS = 0.1  # bounds the number of recordings without segments in a batch


@dataclasses.dataclass(eq=False, repr=False)
class _WorkItem:
    """A segment and its synthesis result. An item without one marks a recording's start, its end, or an error."""

    recording_index: int
    plan: RecordingPlan | AudioError
    segment: Segment | None = None
    result: SynthesizedSegment | AudioError | None = None
    is_last: bool = False

    @property
    def seconds(self) -> float:
        if self.is_last:
            return 0.0
        return _MARKER_SECONDS if self.segment is None else self.segment.seconds


@dataclasses.dataclass(frozen=True)
class Pipeline:
    """Runs a transform over recordings at constant memory. Analysis and synthesis each run ahead in a thread.

    Attributes:
        transform: The anonymization method.
        level: Whether each "utterance" or each "speaker" gets a new pseudo-speaker.
        diarizer: Finds the turns of a recording whose speakers are not known.
    """

    transform: SpeechTransform
    level: str
    diarizer: Diarizer | None = None

    def __call__(
        self, recordings: Iterable[Recording], key: Key
    ) -> Generator[AnonymizationResult | AudioError, None, None]:
        """Yields a result, or the reason for refusal, for each of the `recordings`, in order.

        A result's stream must be read before the next result is requested or this generator is closed. Closing it
        waits for the threads, so that the transform is idle afterwards.
        """
        with contextlib.closing(self._iter_finished_items(recordings, key)) as finished_items:
            for _, items in itertools.groupby(finished_items, key=lambda item: item.recording_index):
                yield self._assemble_output(items)

    def _iter_finished_items(self, recordings: Iterable[Recording], key: Key) -> Generator[_WorkItem, None, None]:
        plans = self.transform.analyze_recordings(diarize_recordings(recordings, self.diarizer), key, self.level)
        items = itertools.chain.from_iterable(itertools.starmap(_iter_work_items, enumerate(plans)))
        batches = prefetch_batches(items, lambda item: item.seconds, self.transform.batch_seconds)
        yield from prefetch_items(map(self._synthesize_batch, batches))

    def _synthesize_batch(self, items: list[_WorkItem]) -> list[_WorkItem]:
        pending = [item for item in items if item.segment is not None]
        if not pending:
            return items
        try:
            results = self.transform.synthesize_segments([item.segment for item in pending])
        except AudioError as error:
            if len(pending) == 1:
                pending[0].result = error
            else:  # One at a time, so that only the recording that raised the error fails.
                for item in pending:
                    self._synthesize_batch([item])
            return items
        if len(results) != len(pending):
            raise UsageError(f"synthesize_segments returned {len(results)} results for {len(pending)} segments.")
        for item, result in zip(pending, results, strict=True):
            item.segment = None  # It may hold the source's samples.
            item.result = result
        return items

    def _assemble_output(self, items: Iterator[_WorkItem]) -> AnonymizationResult | AudioError:
        plan = next(items).plan
        if isinstance(plan, AudioError):
            return plan
        segments = plan.schedule_segments(_iter_valid_results(items))
        try:
            stream = plan.postprocess_mix(mix_segments(segments, plan.channel_count, self.transform.sample_rate))
        except AudioError as error:
            return error
        output_rate = plan.recording.output_rate
        stream = stream.resample(output_rate)
        if plan.output_seconds is not None:
            stream = stream.trim_or_pad(round(plan.output_seconds * output_rate))
        return AnonymizationResult(plan.quality, stream, plan.cues, plan.text_spans)


def _iter_work_items(recording_index: int, plan: RecordingPlan | AudioError) -> Iterator[_WorkItem]:
    yield _WorkItem(recording_index, plan)
    if isinstance(plan, AudioError):
        return
    try:
        for segment in plan.segments:
            yield _WorkItem(recording_index, plan, segment)
    except AudioError as error:
        yield _WorkItem(recording_index, plan, result=error)
    yield _WorkItem(recording_index, plan, is_last=True)


def _iter_valid_results(items: Iterable[_WorkItem]) -> Iterator[SynthesizedSegment]:
    for item in items:
        if item.is_last:
            return
        if isinstance(item.result, AudioError):
            raise item.result
        if item.result is not None:
            if not np.isfinite(item.result.waveform).all():
                raise AudioError("the synthesizer returned NaN")
            yield item.result
    # Without this error, the missing segments would become silence.
    raise RuntimeError("A result's stream must be read before the next result is requested or the results are closed.")
