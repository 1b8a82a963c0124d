"""Times the default system on conversations, with and without diarization and redaction, and at two lengths.

python evaluate/benchmarks/stage_cost.py --input=calls
"""

import itertools
import shutil
import tempfile
from pathlib import Path

import soundfile
from absl import app, flags
from process_stats import measure_process

_INPUT = flags.DEFINE_string("input", None, "A directory of FLAC files with one rate and channel count.", required=True)
_MINUTES = flags.DEFINE_float("minutes", 10, "How much of it to time.", lower_bound=0)
_ROUNDS = flags.DEFINE_integer("rounds", 2, "How often to time each. The first round also compiles.", lower_bound=0)
_JOINED_MINUTES = flags.DEFINE_list("joined_minutes", ["6", "60"], "The lengths of single recordings to run too.")

_COMMAND = ["-m", "vpjax", "anonymize"]


def join_recordings(paths: list[Path], minutes: float, output_path: Path) -> None:
    """Writes `paths` one after another, repeated as needed, until the recording lasts `minutes`."""
    info = soundfile.info(paths[0])
    remaining_count = round(60 * minutes * info.samplerate)
    with soundfile.SoundFile(output_path, "w", info.samplerate, info.channels) as file:
        for path in itertools.cycle(paths):
            samples, _ = soundfile.read(path, frames=remaining_count)
            file.write(samples)
            remaining_count -= len(samples)
            if not remaining_count:
                break


def main(_: list[str]) -> None:
    """Prints the time and the peak memory of each run."""
    paths = sorted(Path(_INPUT.value).glob("*.flac"))
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        input_directory = directory / "input"
        input_directory.mkdir()
        total_seconds = 0.0
        for path in paths:
            if total_seconds < 60 * _MINUTES.value:
                shutil.copy(path, input_directory)
                total_seconds += soundfile.info(path).duration

        print(f"{total_seconds:.0f} s of separate recordings")
        arguments = [*_COMMAND, f"--input={input_directory}"]
        for _round in range(_ROUNDS.value):
            measure_process("with both stages", arguments, directory / "output")
            measure_process("without them", [*arguments, "--diarize=none", "--redact=none"], directory / "output")
        for minutes in _JOINED_MINUTES.value:
            joined_path = directory / "joined.flac"
            join_recordings(paths, float(minutes), joined_path)
            measure_process(f"one of {minutes} minutes", [*_COMMAND, f"--input={joined_path}"], directory / "output")


if __name__ == "__main__":
    app.run(main)
