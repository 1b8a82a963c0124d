"""Measures the speed of training between two rows of metrics."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Iterator


@dataclasses.dataclass(frozen=True)
class StepWork:
    """The `audio_seconds` and the `flops` of one step over all hosts. Each is NaN if it is unknown."""

    audio_seconds: float = math.nan
    flops: float = math.nan


class ThroughputMeter:
    """Averages over the steps that completed since the last call of `pop_metrics`."""

    def __init__(self, peak_flop_rate: float | None, clock: Callable[[], float] = time.perf_counter) -> None:
        """Starts timing with `clock`, in seconds. `peak_flop_rate` is the FLOP/s of all devices, if it is known."""
        self._peak_flop_rate = peak_flop_rate or math.nan
        self._clock = clock
        self._last_step_time = clock()
        self._start_interval()

    @contextlib.contextmanager
    def measure_input_wait(self) -> Iterator[None]:
        """Counts the time of a `with` block as waiting for input."""
        start_time = self._clock()
        yield
        self._input_wait_seconds += self._clock() - start_time

    @contextlib.contextmanager
    def pause(self) -> Iterator[None]:
        """Leaves out the time of a `with` block, during which the devices must have no step to run."""
        start_time = self._clock()
        yield
        self._last_step_time += self._clock() - start_time

    def record_step(self, work: StepWork) -> None:
        """Counts a step that has just completed, and its `work`."""
        end_time = self._clock()
        self._seconds += end_time - self._last_step_time
        self._last_step_time = end_time
        self._works.append(work)

    def pop_metrics(self) -> dict[str, float]:
        """Returns the known metrics of the recorded steps, and starts a new interval."""
        seconds = self._seconds
        metrics = {
            "step_seconds": seconds / len(self._works),
            "input_wait_seconds": self._input_wait_seconds / len(self._works),
            "audio_seconds_per_second": sum(work.audio_seconds for work in self._works) / seconds,
            "peak_flops_fraction": sum(work.flops for work in self._works) / seconds / self._peak_flop_rate,
        }
        self._start_interval()
        return {name: value for name, value in metrics.items() if not math.isnan(value)}

    def _start_interval(self) -> None:
        self._seconds = 0.0
        self._input_wait_seconds = 0.0
        self._works: list[StepWork] = []
