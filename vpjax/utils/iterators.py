"""Iterator utilities for lazy pipelines, whose memory use doesn't grow with the amount of audio."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

_MAX_THREADS = 16


def prefetch_batches[Item](
    items: Iterable[Item], get_size: Callable[[Item], float], target_size: float
) -> Iterator[list[Item]]:
    """Yields consecutive items in batches. A thread collects the next batch while the caller uses the current one.

    Args:
        items: The items, which that thread consumes.
        get_size: Returns an item's size, such as its duration in seconds.
        target_size: A batch ends with the item that brings its total size to this value or above.
    """
    remaining_items = iter(items)

    def collect_batch() -> list[Item]:
        batch = []
        total_size = 0.0
        for item in remaining_items:
            batch.append(item)
            total_size += get_size(item)
            if total_size >= target_size:
                break
        return batch

    with ThreadPoolExecutor(1) as executor:
        next_batch = executor.submit(collect_batch)
        while batch := next_batch.result():
            next_batch = executor.submit(collect_batch)
            yield batch


def prefetch_items[Item](batches: Iterable[Iterable[Item]]) -> Iterator[Item]:
    """Yields the items of `batches`. A thread produces the next batch while the caller uses the current one."""
    for [batch] in prefetch_batches(batches, get_size=lambda _: 1, target_size=1):
        yield from batch


def parallel_map[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yields `function(item)` for each of `items` in order, from threads that work at most one item each ahead."""
    thread_count = min(count_usable_cpus(), _MAX_THREADS)
    with ThreadPoolExecutor(thread_count) as executor:
        pending: collections.deque[Future[Result]] = collections.deque()
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) > thread_count:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()


def group_by[Item](items: Iterable[Item], key: Callable[[Item], str]) -> dict[str, list[Item]]:
    """Groups `items` by `key(item)`. The groups are sorted by key, and each keeps its items' order."""
    groups = collections.defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(sorted(groups.items()))


def count_usable_cpus() -> int:
    """Unlike `os.cpu_count`, respects the CPU affinity that Slurm sets. Python 3.12 has no `os.process_cpu_count`."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
