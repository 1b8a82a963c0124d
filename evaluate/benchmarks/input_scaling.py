"""Times each command and API call on a small input and on one ten times as large, with warm caches.

python evaluate/benchmarks/input_scaling.py --speech=FILE

The inputs are cut from that one 16 kHz recording, at another speed for each speaker. The results are not checked.
"""

import functools
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile
import soxr
from absl import app, flags, logging
from timing import measure_seconds, measure_warm_seconds

import vpjax
from vpjax import memory
from vpjax.audio.chunking import SAMPLE_RATE

_SPEECH = flags.DEFINE_string("speech", None, "A 16 kHz recording of a few seconds.", required=True)
_JOBS = flags.DEFINE_list("jobs", None, "The commands and calls to time. The default is all.")

_SIZE_FACTOR = 10
_UTTERANCE_SECONDS = 2

Options = dict[str, Any]
SizedCall = Callable[[int], object]


class Command(NamedTuple):
    """A command to time.

    Attributes:
        size: The size of the small input.
        unit: The unit of `size`.
        prepare_options: Writes an input of a given size to a directory, and returns the command's flags.
        function: The Python function that takes those flags as arguments.
    """

    size: int
    unit: str
    prepare_options: Callable[[int, Path], Options]
    function: Callable[..., object]


class Call(NamedTuple):
    """An API call to time. `build` loads its model, and returns a function of the input's `size` in `unit`."""

    size: int
    unit: str
    build: Callable[[], SizedCall]


def read_speech(seconds: float) -> np.ndarray:
    """Returns the waveform of `--speech`, repeated or cut to `seconds`."""
    waveform, _ = soundfile.read(_SPEECH.value, dtype="float32")
    return np.resize(waveform, int(seconds * SAMPLE_RATE))


def write_corpus(directory: Path, speaker_count: int, utterances_per_speaker: int) -> Path:
    """Writes a corpus with one subdirectory for each speaker below `directory`, and returns its path."""
    corpus_directory = directory / "corpus"
    for speaker_index, speed in enumerate(np.linspace(0.8, 1.25, speaker_count)):
        waveform = soxr.resample(read_speech(5 + utterances_per_speaker / 5), SAMPLE_RATE * speed, SAMPLE_RATE)
        speaker_directory = corpus_directory / f"s{speaker_index}"
        speaker_directory.mkdir(parents=True)
        for index in range(utterances_per_speaker):
            start = (index + 2) * SAMPLE_RATE // 8
            utterance = waveform[start : start + _UTTERANCE_SECONDS * SAMPLE_RATE]
            soundfile.write(speaker_directory / f"{index}.wav", utterance, SAMPLE_RATE)
            (speaker_directory / f"{index}.txt").write_text("some words")
    return corpus_directory


def _write_anonymize_input(file_count: int, directory: Path) -> Options:
    return {"config": "mcadams", "input": write_corpus(directory, 10, file_count // 10), "output": directory / "out"}


def _write_prepare_input(file_count: int, directory: Path) -> Options:
    return {"corpus": "folder", "source": write_corpus(directory, 10, file_count // 10), "data_dir": directory / "data"}


def _write_pool_input(speaker_count: int, directory: Path) -> Options:
    return {"corpus": "folder", "source": write_corpus(directory, speaker_count, 2), "output": directory / "pool"}


def _write_train_input(file_count: int, directory: Path) -> Options:
    vpjax.prepare(**_write_prepare_input(file_count, directory))
    return {"config": "f0", "data_dir": directory / "data", "workdir": directory / "run", "steps": 2}


def _write_evaluate_input(file_count: int, directory: Path) -> Options:
    return {"config": "mcadams", "data": write_corpus(directory, file_count // 4, 4), "workdir": directory / "work"}


def _write_score_input(trial_count: int, directory: Path) -> Options:
    pairs = [f"s{index % 100} u{index // 100}" for index in range(trial_count)]
    is_target = np.arange(trial_count) % 101 == 0
    columns = {
        "trials": np.where(is_target, "target", "nontarget"),
        "scores": np.random.default_rng(0).normal(is_target),
    }
    for name, column in columns.items():
        (directory / name).write_text("".join(f"{pair} {value}\n" for pair, value in zip(pairs, column, strict=True)))
    return {name: directory / name for name in columns}


def _anonymize_files(config: str, **options: Any) -> object:
    return vpjax.Anonymizer(config).files(**options)


COMMANDS = {
    "anonymize": Command(200, "files", _write_anonymize_input, _anonymize_files),
    "prepare": Command(200, "files", _write_prepare_input, vpjax.prepare),
    "pool": Command(20, "speakers", _write_pool_input, vpjax.build_pool),
    "train": Command(20, "files", _write_train_input, vpjax.train),
    "evaluate": Command(16, "files", _write_evaluate_input, vpjax.evaluate),
    "score": Command(100_000, "trials", _write_score_input, vpjax.score),
}


def _get_embeddings(count: int, *speaker_models: str) -> np.ndarray:
    pool = vpjax.SpeakerPool()
    return np.hstack([pool.embeddings(name)[:count] for name in speaker_models])


def _scale_duration(method: Callable) -> SizedCall:
    return lambda seconds: method([read_speech(seconds)], SAMPLE_RATE)


def _scale_utterance_count(method: Callable, speaker_model: str | None = None) -> SizedCall:
    def call_method(count: int) -> object:
        waveforms = [read_speech(_UTTERANCE_SECONDS)] * count
        return method(waveforms, _get_embeddings(count, speaker_model)) if speaker_model else method(waveforms)

    return call_method


def _build_vocoder_call() -> SizedCall:
    vocoder = vpjax.Vocoder()
    return lambda seconds: vocoder.render(vocoder.analyze([read_speech(seconds)]))


def _build_tts_call() -> SizedCall:
    tts = vpjax.TextToSpeech()
    return lambda count: tts.speak(["Nobody said this at all. " * count], _get_embeddings(1, "xvector", "ecapa"))


CALLS = {
    "Anonymizer.arrays": Call(60, "s", lambda: _scale_duration(vpjax.Anonymizer("mcadams").arrays)),
    "SpeakerModel.embed": Call(60, "s", lambda: _scale_duration(vpjax.SpeakerModel("ecapa").embed)),
    "Vocoder": Call(60, "s", _build_vocoder_call),
    "TextToSpeech.speak": Call(20, "sentences", _build_tts_call),
    "Transcriber.transcribe": Call(3, "clips", lambda: _scale_utterance_count(vpjax.Transcriber().transcribe)),
    "VoiceConverter.convert": Call(
        3, "clips", lambda: _scale_utterance_count(vpjax.VoiceConverter().convert, "xvector")
    ),
    "F0Predictor.predict": Call(3, "clips", lambda: _scale_utterance_count(vpjax.F0Predictor().predict, "xvector")),
    "EmbeddingGenerator.sample": Call(1000, "voices", lambda: vpjax.EmbeddingGenerator().sample),
}


def time_command(name: str) -> str:
    """Returns a line with the times of the command `name`, from Python at both sizes and as a subprocess."""
    command = COMMANDS[name]

    def time_function(function: Callable[..., object], size: int) -> float:
        with tempfile.TemporaryDirectory() as directory:
            options = command.prepare_options(size, Path(directory))
            return measure_seconds(functools.partial(function, **options))

    def run_subprocess(**options: object) -> None:
        arguments = [f"--{flag}={value}" for flag, value in options.items()]
        subprocess.run([sys.executable, "-m", "vpjax", name, *arguments], check=True, capture_output=True)

    time_function(command.function, command.size)  # fills the caches
    small_seconds = time_function(command.function, command.size)
    large_seconds = time_function(command.function, _SIZE_FACTOR * command.size)
    process_seconds = time_function(run_subprocess, command.size)
    scaling = _format_scaling(command, small_seconds, large_seconds)
    return f"{scaling}; the command takes {process_seconds:.2g} s on the small input"


def time_call(name: str) -> str:
    """Returns a line with the times of the API call `name` at both sizes."""
    call = CALLS[name]
    function = call.build()
    small_seconds = measure_warm_seconds(functools.partial(function, call.size))
    large_seconds = measure_warm_seconds(functools.partial(function, _SIZE_FACTOR * call.size))
    return _format_scaling(call, small_seconds, large_seconds)


def _format_scaling(job: Command | Call, small_seconds: float, large_seconds: float) -> str:
    return (
        f"{job.size} {job.unit} take {small_seconds:.2g} s, "
        f"and ten times as many {large_seconds:.3g} s ({large_seconds / small_seconds:.1f}x)"
    )


def main(_: list[str]) -> None:
    """Prints the times of each of `--jobs`."""
    memory.reuse_freed_blocks()
    logging.set_verbosity(logging.ERROR)
    warnings.simplefilter("ignore", vpjax.WeakSystem)
    for name in _JOBS.value or [*COMMANDS, *CALLS]:
        print(f"{name}: {time_command(name) if name in COMMANDS else time_call(name)}", flush=True)


if __name__ == "__main__":
    app.run(main)
