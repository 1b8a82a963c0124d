"""Records a JAX trace of a few training steps."""

import contextlib
from pathlib import Path

import jax
from absl import logging

_SKIPPED_STEP_COUNT = 10  # they include compilation, and fill the input's buffer
_TRACED_STEP_COUNT = 5


class StepProfiler:
    """Traces this process and its devices for 5 steps after a run's first 10, or for the last 5 of a shorter run."""

    def __init__(self, directory: Path | None, steps: range) -> None:
        """Takes TensorBoard's log `directory`, or None to trace nothing, and the `steps` of the run."""
        self._directory = directory
        self._traced_steps = steps[: _SKIPPED_STEP_COUNT + _TRACED_STEP_COUNT][-_TRACED_STEP_COUNT:]
        self._trace = contextlib.ExitStack()

    def start_step(self, step: int) -> None:
        """Starts the trace if `step` is its first."""
        if self._directory and step == self._traced_steps[0]:
            options = jax.profiler.ProfileOptions()
            options.python_tracer_level = 0  # tracing every Python call would slow the loading of batches
            self._trace.callback(logging.info, "Wrote a trace from step %d, for xprof or TensorBoard", step)
            self._trace.enter_context(jax.profiler.trace(str(self._directory), profiler_options=options))

    def is_last_step(self, step: int) -> bool:
        """Returns whether the trace ends with `step`. Wait for that step's results, and then call `close`."""
        return bool(self._directory) and step == self._traced_steps[-1]

    def close(self) -> None:
        """Writes the trace, if one is being recorded."""
        self._trace.close()
