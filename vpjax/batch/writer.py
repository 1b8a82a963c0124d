"""Writes a system's results into a job's output, and shows the progress."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import tqdm
from absl import logging

from vpjax.audio import encode
from vpjax.audio.decode import DecodeDiagnostics
from vpjax.batch.destination import CAPTION_SUFFIXES, get_caption_paths
from vpjax.batch.journal import JournalEntry
from vpjax.batch.naming import OutputFile
from vpjax.batch.private_directory import VIDEO_SUFFIX
from vpjax.batch.report import join_causes
from vpjax.batch.state import JobState
from vpjax.data.cue_writer import format_captions
from vpjax.data.cues import Cue
from vpjax.errors import AudioError
from vpjax.pipeline.types import AnonymizationResult
from vpjax.utils.iterators import parallel_map

type Result = AnonymizationResult | AudioError

_MIN_SHORTENING_SECONDS = 0.5
_MAX_BUFFERED_SAMPLES = 1 << 21
_MIN_PROGRESS_SECONDS = 0.01  # An input whose header gives no duration still advances the bar.
_BAR_FORMAT = "{percentage:3.0f}%|{bar}| {n:,.1f}/{total:,.1f} audio seconds{postfix} [{elapsed}, {remaining} left]"


@dataclasses.dataclass(frozen=True)
class WorkItem:
    """One input to convert.

    Attributes:
        file: The input and its output names.
        entry: The journal entry to complete with the outcome.
        replaced_entry: The entry of an earlier run's output that the new one would replace.
        cues: The reviewed transcript to speak, if any.
        has_captions: Whether to write captions beside the output.
        diagnostics: Filled in while the system decodes the input.
    """

    file: OutputFile
    entry: JournalEntry
    replaced_entry: JournalEntry | None = None
    cues: tuple[Cue, ...] | None = None
    has_captions: bool = False
    diagnostics: DecodeDiagnostics = dataclasses.field(default_factory=DecodeDiagnostics)


def write_results(state: JobState, items: list[WorkItem], results: Iterable[Result], show_progress: bool) -> None:
    """Publishes each result, or records its failure.

    Short results are buffered in memory, so that several can wait for the disk at once. Long ones are streamed.

    Args:
        state: The job that publishes the files.
        items: The inputs.
        results: The system's result for each of `items`, in their order.
        show_progress: Whether to show a progress bar on stderr.
    """
    durations = [_estimate_seconds(item) if show_progress else 0.0 for item in items]

    def iter_buffered_results(bar: tqdm.tqdm) -> Iterator[tuple[WorkItem, Result]]:
        end_position = 0.0
        for count, (item, seconds, result) in enumerate(zip(items, durations, results, strict=True), 1):
            end_position = min(end_position + seconds, bar.total or 0.0)
            if isinstance(result, AudioError):
                yield item, result
            elif (
                result.quality.seconds * result.stream.sample_rate * result.stream.channel_count
                <= _MAX_BUFFERED_SAMPLES
            ):
                yield item, _buffer_result(result)
            else:
                _publish_result(state, item, _replace_blocks(result, _track_progress(result, bar, end_position)))
            bar.set_postfix_str(f"{count}/{len(items)} files", refresh=False)
            bar.update(end_position - bar.n)

    with tqdm.tqdm(
        total=sum(durations),
        bar_format=_BAR_FORMAT,
        postfix=f"0/{len(items)} files",
        smoothing=0,
        mininterval=1,
        disable=not show_progress,
    ) as bar:
        list(parallel_map(lambda pair: _publish_result(state, *pair), iter_buffered_results(bar)))


def _publish_result(state: JobState, item: WorkItem, result: Result) -> None:
    try:
        if isinstance(result, AudioError):
            raise result
        state.publish(item.file.path, functools.partial(_write_audio, state, item, result))
        if item.has_captions:
            _publish_captions(state, item.file.path, result.cues)
    except AudioError as error:
        cause = join_causes(str(error), item.diagnostics.track)
        state.journal.append(dataclasses.replace(item.entry, status="failed", cause=cause))


def _publish_captions(state: JobState, audio_output: str, cues: Sequence[Cue]) -> None:
    contents = format_captions(Path(audio_output).stem, cues)
    for suffix, output in zip(CAPTION_SUFFIXES, get_caption_paths(audio_output), strict=True):
        state.publish_content(JournalEntry(output, audio_output=audio_output), contents[suffix])


def _encode_result(item: WorkItem, result: AnonymizationResult, path: Path) -> float:
    """Writes the audio, or the video with it, to `path`, and returns the audio's duration in seconds."""
    suffix = Path(item.file.path).suffix
    if suffix.lower() != VIDEO_SUFFIX:
        return encode.write_audio(path, result.stream, suffix, result.quality.seconds)
    from vpjax.audio.video import replace_soundtrack

    source = item.file.utterance.audio
    return replace_soundtrack(source.path, result.stream, path, source.track)


def _write_audio(state: JobState, item: WorkItem, result: AnonymizationResult, path: Path) -> JournalEntry:
    quality = result.quality
    output_seconds = _encode_result(item, result, path)
    diagnostics = item.diagnostics  # It is complete only now, since a system may decode while it synthesizes.
    entry = dataclasses.replace(
        item.entry,
        status="doubtful" if diagnostics.damage else quality.status,
        seconds=quality.seconds,
        output_seconds=output_seconds,
        confidence=quality.confidence,
        muted_seconds=quality.muted_seconds,
        lost_seconds=diagnostics.lost_seconds if diagnostics.damage else None,
        cause=join_causes(diagnostics.damage, quality.cause, diagnostics.track),
        redacted_spans=None if item.entry.redacted_spans is None else quality.redacted_spans,
        text_spans=[[span.first_index, span.end_index] for span in result.text_spans],
    )
    if item.replaced_entry and _would_lose_speech(item.replaced_entry, entry):
        change = diagnostics.damage or "it now holds no speech"
        raise AudioError(f"{change}; to convert it nonetheless, first move or delete its output")
    if item.replaced_entry and (item.replaced_entry.seconds or 0) - quality.seconds > _MIN_SHORTENING_SECONDS:
        # A format that declares no length doesn't show whether the file was edited or truncated.
        backup_path = state.back_up_output(item.replaced_entry)
        note = f"it was {item.replaced_entry.seconds:.1f} s long before; the earlier output is now {backup_path}"
        entry = dataclasses.replace(entry, cause=join_causes(entry.cause, note))
        logging.warning("%s is shorter than in the last run. Its earlier output is now %s.", entry.source, backup_path)
    state.remove_captions(item.file.path)  # So no crash leaves captions of other audio.
    return entry


def _would_lose_speech(old: JournalEntry, new: JournalEntry) -> bool:
    """Returns whether the input has degraded since `old`, whose output may be the only good copy."""
    if new.lost_seconds is not None:
        return old.lost_seconds is None or new.lost_seconds > old.lost_seconds
    return _has_speech(old) and not _has_speech(new)


def _has_speech(entry: JournalEntry) -> bool:
    if entry.status == "doubtful":
        return entry.confidence is not None or entry.lost_seconds is not None
    return entry.status == "ok"


def _replace_blocks(result: AnonymizationResult, blocks: Iterable[np.ndarray]) -> AnonymizationResult:
    return dataclasses.replace(result, stream=dataclasses.replace(result.stream, blocks=blocks))


def _buffer_result(result: AnonymizationResult) -> Result:
    try:
        return _replace_blocks(result, [result.stream.to_array()])
    except AudioError as error:
        return error


def _track_progress(result: AnonymizationResult, bar: tqdm.tqdm, end_position: float) -> Iterator[np.ndarray]:
    for block in result.stream.blocks:
        block_seconds = len(block) / result.stream.sample_rate
        bar.update(max(min(block_seconds, end_position - bar.n), 0))
        yield block


def _estimate_seconds(item: WorkItem) -> float:
    try:
        return max(item.file.utterance.audio.read_duration(), _MIN_PROGRESS_SECONDS)
    except AudioError:
        return _MIN_PROGRESS_SECONDS
