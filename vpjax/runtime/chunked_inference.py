"""Batched inference over any number of recordings of any length, with bounded memory."""

import itertools
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from vpjax.audio import chunking
from vpjax.audio.chunking import AudioInput
from vpjax.errors import AudioError
from vpjax.runtime.argument_validation import check_recording_list
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.utils.files import parse_local_path
from vpjax.utils.iterators import prefetch_batches


def map_batched[Item, Result](
    function: Callable[[list[Item]], Sequence[Result]],
    items_by_recording: Iterable[Iterable[Item]],
    get_seconds: Callable[[Item], float],
    batch_seconds: float,
) -> Iterator[list[tuple[Item, Result]]]:
    """Applies `function` to batches that span recordings, and regroups the results by recording.

    A background thread reads the next batch from `items_by_recording` while `function` runs.

    Args:
        function: Maps a list of items to one result per item.
        items_by_recording: The items of each recording, such as its chunks. Every recording needs at least one.
        get_seconds: Returns the duration of an item in seconds.
        batch_seconds: A batch is complete once its items reach this total duration.

    Yields:
        The `(item, result)` pairs of each recording, in input order.
    """
    indexed_items = ((index, item) for index, items in enumerate(items_by_recording) for item in items)

    def iter_results() -> Iterator[tuple[int, Item, Result]]:
        for batch in prefetch_batches(indexed_items, lambda indexed_item: get_seconds(indexed_item[1]), batch_seconds):
            results = function([item for _, item in batch])
            for (index, item), result in zip(batch, results, strict=True):
                yield index, item, result

    for _, group in itertools.groupby(iter_results(), key=operator.itemgetter(0)):
        yield [(item, result) for _, item, result in group]


def map_over_chunks[Result](
    function: Callable[[list[np.ndarray]], Sequence[Result]],
    recordings: Iterable[AudioInput],
    sample_rate: int,
    devices: InferenceRuntime,
) -> Iterator[tuple[list[Result], np.ndarray]]:
    """Splits recordings into chunks of at most 40 s, and applies `function` to batches of chunks.

    Args:
        function: Maps a list of mono 16 kHz waveforms to one result per waveform.
        recordings: Paths or arrays.
        sample_rate: The sample rate of the arrays, in Hz.
        devices: Determines the batch size.

    Yields:
        For each recording, the result of each chunk, and each chunk's fraction of the duration, shape `[chunks]`.

    Raises:
        AudioError: A recording can't be decoded, has non-finite samples or is shorter than 0.1 s.
        UsageError: `recordings` is a single recording, or contains a URL.
    """
    check_recording_list(recordings)
    chunks_by_recording = (_iter_chunks(audio, sample_rate, index) for index, audio in enumerate(recordings))
    for pairs in map_batched(function, chunks_by_recording, _get_waveform_seconds, devices.prefetch_seconds):
        sample_counts = np.array([len(chunk) for chunk, _ in pairs])
        yield [result for _, result in pairs], sample_counts / sample_counts.sum()


def _get_waveform_seconds(waveform: np.ndarray) -> float:
    """Returns the duration of the 16 kHz `waveform` in seconds."""
    return len(waveform) / chunking.SAMPLE_RATE


def _iter_chunks(audio: AudioInput, sample_rate: int, index: int) -> Iterator[np.ndarray]:
    """Yields the 16 kHz chunks of `audio`. An error names its path or, for an array, its `index`."""
    source = parse_local_path(audio) if isinstance(audio, str | os.PathLike) else audio
    try:
        yield from chunking.split_into_chunks(source, sample_rate)
    except AudioError as error:
        label = f"Recording {index}" if isinstance(audio, np.ndarray) else getattr(audio, "path", audio)
        raise AudioError(f"{label}: {str(error).rstrip('.')}.") from None


def split_at_minima(costs: np.ndarray, max_length: int) -> Iterator[slice]:
    """Splits a sequence into consecutive slices, each ending at the cheapest permitted element.

    Args:
        costs: The cost of splitting after each element, shape `[length]`.
        max_length: The maximum length of a slice. A split leaves at least a quarter of it on either side.
    """
    min_length = max_length // 4
    start = 0
    while len(costs) - start > max_length:
        candidate_costs = costs[start + min_length : start + max_length - min_length]
        end = start + min_length + int(candidate_costs.argmin()) + 1
        yield slice(start, end)
        start = end
    yield slice(start, len(costs))
