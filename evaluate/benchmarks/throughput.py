"""Times the default system on hours of speech, from files to files. It is meant for a GPU or TPU.

python evaluate/benchmarks/throughput.py --input=DIR --hours=10

On a machine without the weights, pass --replay=FILE, after a run elsewhere on the same input with --record=FILE.
With --replay and --host_only, any machine measures the host's part of an accelerator's run: ASR and TTS don't run.
"""

import contextlib
import functools
import itertools
import tempfile
import time
from pathlib import Path

import jax
import replay
import soundfile
from absl import app, flags, logging
from run_profile import measure_gil_fraction, measure_networks
from timing import measure_seconds

import vpjax
from vpjax.data.discovery import find_corpus
from vpjax.runtime.precision import get_compute_dtype

_INPUT = flags.DEFINE_string("input", None, "A directory of speech files, repeated as needed.", required=True)
_HOURS = flags.DEFINE_float("hours", 10, "The duration of the timed run's input.")
_RECORD = flags.DEFINE_string("record", None, "Only process --input once, and write this file for --replay.")
_REPLAY = flags.DEFINE_string("replay", None, "Use random weights, and this file's words and durations.")
_HOST_ONLY = flags.DEFINE_bool("host_only", False, "With --replay: skip the networks, and batch as on an accelerator.")
_OVERRIDES = flags.DEFINE_multi_string("set", [], "A change to the config, like a.b=c.")

_ASR_AND_TTS_ONLY = ("redact=none", "diarize=none")  # A replay has only those two models.


def link_input_files(directory: Path, min_seconds: float) -> float:
    """Fills `directory` with `min_seconds` of links to the files of `--input`, and returns their total seconds."""
    directory.mkdir()
    utterances = find_corpus(Path(_INPUT.value)).utterances
    durations = {utterance.audio.path: utterance.audio.read_duration() for utterance in utterances}
    total_seconds = 0.0
    for index, (path, seconds) in enumerate(itertools.cycle(durations.items())):
        if total_seconds >= min_seconds:
            break
        (directory / f"{index}{path.suffix}").symlink_to(path.resolve())
        total_seconds += seconds
    return total_seconds


def measure_throughput(directory: Path, precision: str) -> None:
    """Prints the speed of a second run in `precision`, with `directory` for temporary files."""
    input_directory = directory / "input"
    input_seconds = link_input_files(input_directory, _HOURS.value * 3600)
    overrides = [*_ASR_AND_TTS_ONLY, f"precision={precision}", *_OVERRIDES.value]
    anonymizer = vpjax.Anonymizer(key_file=directory / "key", overrides=overrides)
    with measure_networks() as costs:
        cold_seconds = measure_seconds(functools.partial(anonymizer.files, _INPUT.value, directory / "cold"))
    network_times = ", ".join(f"{name} {cost.seconds:.0f} s" for name, cost in costs.items())
    print(f"Loading, compiling and one pass over --input: {cold_seconds:.0f} s ({network_times})", flush=True)

    costs.clear()
    start_time = time.perf_counter()
    start_cpu_time = time.process_time()
    gil_fraction = measure_gil_fraction(functools.partial(anonymizer.files, input_directory, directory / "warm"))
    cpu_seconds = time.process_time() - start_cpu_time
    warm_seconds = time.perf_counter() - start_time

    output_paths = list((directory / "warm").glob("*.wav"))
    if failure_count := len(list(input_directory.iterdir())) - len(output_paths):
        raise RuntimeError(f"{failure_count} file(s) failed, so the time is not valid.")
    output_seconds = sum(soundfile.info(path).duration for path in output_paths)
    print(
        f"{len(output_paths)} files, {input_seconds:.0f} s in and {output_seconds:.0f} s out, in {warm_seconds:.1f} s: "
        f"{input_seconds / warm_seconds:.1f}x real time"
    )
    times = {"wall clock": warm_seconds, "CPU": cpu_seconds, "GIL held": gil_fraction * warm_seconds}
    times |= {
        f"{name} ({cost.item_count} items, {cost.call_count} calls)": cost.seconds for name, cost in costs.items()
    }
    print("Milliseconds per second of input. The stages overlap.")
    for label, seconds in times.items():
        print(f"  {1000 * seconds / input_seconds:8.3f}  {label}")
    for device in jax.local_devices():
        if memory_statistics := device.memory_stats():
            print(f"Peak memory of {device}: {memory_statistics['peak_bytes_in_use'] / 2**30:.1f} GiB")


def main(_: list[str]) -> None:
    """Records the networks' outputs, or measures the throughput."""
    if _HOST_ONLY.value and not _REPLAY.value:
        raise app.UsageError("--host_only needs --replay.")
    logging.set_verbosity(logging.WARNING)
    print("JAX", jax.__version__, [device.device_kind for device in jax.local_devices()])
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if _RECORD.value:
            stack.enter_context(replay.record_networks(Path(_RECORD.value)))
            vpjax.Anonymizer(overrides=[*_ASR_AND_TTS_ONLY, "precision=float32"]).files(
                _INPUT.value, directory / "output"
            )
        elif _REPLAY.value:
            stack.enter_context(replay.replay_networks(Path(_REPLAY.value), directory))
            if _HOST_ONLY.value:
                stack.enter_context(replay.skip_networks())
            measure_throughput(directory, get_compute_dtype("auto").name)  # Random weights have no int8 form.
        else:
            measure_throughput(directory, "auto")


if __name__ == "__main__":
    app.run(main)
