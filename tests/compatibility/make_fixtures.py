"""Writes one small instance of each stored format into `version_1/`, from synthetic speech.

The fixtures are what release 0.1.0 (commit 84b0f10) wrote, so this script runs only on a checkout of that commit:

    PYTHONPATH=RELEASE:RELEASE/tests:tests python tests/compatibility/make_fixtures.py jobs training pool evaluation

Never regenerate a fixture to make a test pass. A new format version gets a new directory.

The fixtures differ from what the release wrote in three ways. The working directory's path is replaced by
`ROOT_PLACEHOLDER`. `output.private` is stored as `private`, since git ignores the former. Lock files and TensorBoard
logs are left out.

`version_1/transcript` is not from this script, since that release had no transcripts. `format_transcript` wrote it.
`version_2/data` is what `vpjax.prepare` wrote from `write_speaker_directories` when that format was introduced.
"""

import contextlib
import itertools
import json
import sys
import tempfile
from pathlib import Path

import compatibility_inputs as inputs
import numpy as np
from helpers import KeyedNoise

import vpjax

_KEY = f"vpjax-key-v1 {bytes(range(32)).hex()}\n"
_FINISHED_OUTPUT_COUNT = 2


def store_fixture(source, name):
    """Copies the file or directory `source` to `version_1/<name>`, without the working directory's path."""
    paths = sorted(source.rglob("*")) if source.is_dir() else [source]
    for path in paths:
        if path.is_dir() or path.name.endswith(".lock") or "tensorboard" in path.parts:
            continue
        target = inputs.FIXTURE_DIRECTORY / name / path.relative_to(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        content = path.read_bytes()
        if path.suffix in (".csv", ".json", ".jsonl", ".txt"):
            content = content.replace(bytes(Path.cwd()), inputs.ROOT_PLACEHOLDER.encode())
        assert bytes(Path.cwd()) not in content, path
        target.write_bytes(content)


def make_job(name, config, input_path, output_name="output", level=None, key_file=None):
    """Runs a job that is interrupted after two outputs, and stores its output and private directory."""
    output = Path(name, output_name)
    private_directory = Path(f"{output}.private")
    private_directory.mkdir(parents=True)
    if key_file is None:
        (private_directory / "key").write_text(_KEY)
    anonymizer = vpjax.Anonymizer(config, level=level, key_file=key_file)
    # The cascade's job state doesn't depend on its networks, so keyed noise replaces them.
    system = KeyedNoise() if config == "cascade" else anonymizer._system

    def run_until_interrupted(recordings, key):
        recordings = list(recordings)
        yield from itertools.islice(system(recordings, key), _FINISHED_OUTPUT_COUNT)
        if len(recordings) > _FINISHED_OUTPUT_COUNT:
            raise KeyboardInterrupt

    anonymizer._system = run_until_interrupted
    with contextlib.suppress(KeyboardInterrupt):
        anonymizer.files(input_path, output)
    store_fixture(output, f"jobs/{name}/{output_name}")
    store_fixture(private_directory, f"jobs/{name}/private")


def make_jobs():
    """Stores the key file, and a job for each input layout."""
    Path("key").write_text(_KEY)
    store_fixture(Path("key"), "key")
    inputs.write_speaker_directories(Path("interviews"))
    inputs.write_kaldi_directory(Path("calls"))
    make_job("mcadams_directory", "mcadams", "interviews")
    make_job("mcadams_kaldi", "mcadams", "calls", level="speaker", key_file="key")
    make_job("mcadams_file", "mcadams", "interviews/ann/0.wav", "output.wav")
    make_job("cascade_directory", "cascade", "interviews")


def make_training():
    """Stores a prepared split, a run after two steps with its export, and what that run and export give next."""
    inputs.write_speaker_directories(Path("interviews"))
    vpjax.prepare("folder", "interviews", "data")
    store_fixture(Path("data"), "data")
    vpjax.train("xvector", "data", "run", steps=2, overrides=inputs.TRAINING_OVERRIDES)
    store_fixture(Path("run"), "run")
    [embedding] = vpjax.SpeakerModel("run", precision="float32").embed(["interviews/ann/0.wav"])
    vpjax.train("xvector", "data", "run", steps=4, overrides=inputs.TRAINING_OVERRIDES)
    losses = [json.loads(line)["loss"] for line in Path("run/metrics.jsonl").read_text().splitlines()]
    print("embedding:", embedding.tolist(), "losses:", losses)


def make_pool():
    """Stores a pool of ten speakers."""
    for index in range(10):
        inputs.write_utterance(Path(f"speakers/speaker{index}/0.wav"), 12000 + 1000 * index, index, 16000)
    vpjax.build_pool("folder", "speakers", "pool.safetensors", speaker_models=["xvector"])
    store_fixture(Path("pool.safetensors"), "pool.safetensors")
    pool = vpjax.SpeakerPool("pool.safetensors")
    print("embeddings:", pool.embeddings("xvector")[:, 0].tolist(), "pitch:", np.median(pool.pitch_hz, 1).tolist())


def make_evaluation():
    """Stores the `results.json` of one system, at its path in the workdir."""
    inputs.write_evaluation_data(Path("sets"))
    results = vpjax.evaluate(
        "sets/libri_dev", "workdir", config="mcadams", name="released system", overrides=inputs.EVALUATION_OVERRIDES
    )
    store_fixture(Path("workdir/results.json"), f"workdir/{results['folder']}/results.json")


def main():
    """Makes the fixtures that the command line names."""
    makers = {"jobs": make_jobs, "training": make_training, "pool": make_pool, "evaluation": make_evaluation}
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            makers[name]()


if __name__ == "__main__":
    main()
