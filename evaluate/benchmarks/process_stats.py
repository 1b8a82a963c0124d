"""Measures the time and the peak memory of a Python subprocess."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import soundfile


def measure_process(
    label: str, arguments: list[str], output_directory: Path, environment: dict[str, str] | None = None
) -> None:
    """Runs Python with `arguments`, and prints its cost and the first line of its output.

    Args:
        label: Starts the printed line.
        arguments: The interpreter's arguments, without `--output`.
        output_directory: The value of `--output`. It is deleted afterwards.
        environment: The subprocess's environment. The default is this process's.
    """
    command = [sys.executable, *arguments, f"--output={output_directory}"]
    start_time = time.perf_counter()
    process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    assert process.stdout is not None
    first_line, _, _ = process.stdout.read().partition("\n")
    _, wait_status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start_time
    if wait_status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(wait_status), command)

    cpu_seconds = usage.ru_utime + usage.ru_stime
    peak_gibibytes = usage.ru_maxrss / 2**20
    output_seconds = sum(soundfile.info(path).duration for path in output_directory.glob("*.wav"))
    print(
        f"  {label}: {seconds:.1f} s, {cpu_seconds:.0f} CPU s, {peak_gibibytes:.2f} GiB, "
        f"{output_seconds:.0f} s of output ({first_line})",
        flush=True,
    )
    shutil.rmtree(output_directory)
