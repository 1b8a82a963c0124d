"""The `vpjax anonymize` command: flags, messages, exit codes and real processes."""

import os
import socket
import subprocess
import sys
import time

import pytest
import soundfile
from helpers import EXAMPLE, EXAMPLE_TEXT, read_directory_tree, read_samples, start_command, write_noise

from vpjax import cli


def test_readme_command_keeps_the_words_and_stores_no_transcript(tmp_path, transcribe_channels, state_home):
    process = start_command(f"--input={EXAMPLE}", "--output=out/anonymized.wav", cwd=tmp_path)
    printed, errors = process.communicate()
    assert process.returncode == 0, errors
    assert str(state_home) in printed.splitlines()[-1]
    assert list(read_directory_tree(tmp_path)) == ["out/anonymized.wav"]
    [words] = transcribe_channels(read_samples(tmp_path / "out" / "anonymized.wav"))
    assert " ".join(word.text for word in words) == EXAMPLE_TEXT
    contents = [
        *read_directory_tree(tmp_path).values(),
        *read_directory_tree(state_home).values(),
        (printed + errors).encode(),
    ]
    assert not any(b"sentence" in content for content in contents)


@pytest.mark.parametrize(
    ("modules", "dependency"), [("vpjax.cli", "jax"), ("vpjax.models.styletts2, vpjax.runtime.mesh", "soundfile")]
)
def test_module_does_not_import_an_unneeded_dependency(modules, dependency):
    program = f"import sys, {modules}; print({dependency!r} in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("anonymise --input=in --output=out", "Expected a command"),
        ("anonymize --input=in", "--output needs a value"),
        ("anonymize in out", "Unexpected argument 'in out'. Usage: vpjax anonymize --input="),
        ("anonymize --input=in --output=out --key_file=", "--key_file needs a value"),
        ("anonymize --input=in --output=out --seed=1", "Unknown command line flag 'seed'"),
        ("anonymize --input=absent --output=out", "absent is not a file or a"),
        ("anonymize --input=in --output=out --config=absent", "absent is neither"),
        ("anonymize --input=in --output=out --shard=2/2", "from 0 to N-1"),
        ("anonymize --input=in/a.wav --output=b.mp3", "must end in .wav or .flac"),
        ("anonymize --input=in --output=gs://bucket/out", "gs://bucket/out is a URL"),
        ("anonymize --input=in --output=out --audio_track=-1", "audio_track must be"),
    ],
)
def test_invalid_arguments_exit_with_2_and_write_nothing(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    write_noise(tmp_path / "in" / "a.wav")
    assert cli.run(arguments.split()) == 2
    assert cause in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_failed_file_is_named_and_sets_the_exit_code(tmp_path, fake_pipeline, capsys):
    write_noise(tmp_path / "in" / "good.wav")
    (tmp_path / "in" / "bad\x1b[2J.wav").write_text("text")
    assert cli.run(["anonymize", f"--input={tmp_path / 'in'}", f"--output={tmp_path / 'out'}"]) == 1
    assert "bad\\x1b[2J.wav: not audio" in capsys.readouterr().err


def test_every_withdrawn_output_and_stray_is_named_and_sets_the_exit_code(tmp_path, fake_pipeline, capsys):
    inputs = [write_noise(tmp_path / "in" / f"{index}.wav") for index in range(13)]
    command = ["anonymize", f"--input={tmp_path / 'in'}", f"--output={tmp_path / 'out'}", "--keep_names"]
    assert cli.run(command) == 0
    for path in inputs[1:]:
        path.unlink()
    (tmp_path / "out" / "speech.ac3").write_text("original")
    assert cli.run(command) == 1
    errors = capsys.readouterr().err
    for name in ["speech.ac3", *(path.name for path in inputs[1:])]:
        assert f"{tmp_path / 'out' / name}: " in errors


def test_progress_counts_seconds_and_files(tmp_path, fake_pipeline, capsys):
    write_noise(tmp_path / "in" / "a.wav", seconds=1.5)
    assert cli.run(["anonymize", f"--input={tmp_path / 'in'}", f"--output={tmp_path / 'out'}"]) == 0
    assert "1.5/1.5 audio seconds, 1/1 files" in capsys.readouterr().err


@pytest.fixture(scope="module")
def job(tmp_path_factory, anonymizers, example, key_file):
    """Flags for a small job, and what an uninterrupted run on one machine writes for it."""
    directory = tmp_path_factory.mktemp("job")
    (directory / "in").mkdir()
    for index in range(4):
        soundfile.write(directory / "in" / f"{index}.wav", example[:36000], 16000)
    anonymizers["words"].files(directory / "in", directory / "out")
    return [f"--input={directory / 'in'}", f"--key_file={key_file}"], read_directory_tree(directory / "out")


def test_killed_job_resumes(job, tmp_path):
    flags, expected = job
    process = start_command(*flags, f"--output={tmp_path / 'out'}")
    while process.poll() is None and not any(tmp_path.glob("out/*.wav")):
        time.sleep(0.001)
    process.kill()
    process.communicate()
    assert read_directory_tree(tmp_path / "out").items() <= expected.items()
    process = start_command(*flags, f"--output={tmp_path / 'out'}")
    assert process.communicate()[0].startswith("4 ok")
    assert read_directory_tree(tmp_path / "out") == expected


@pytest.mark.parametrize("same_key", [True, False])
def test_two_processes_share_a_job_only_with_the_same_key(job, tmp_path, same_key):
    flags, expected = job
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{bound_socket.getsockname()[1]}"
    flags = [*flags, f"--output={tmp_path / 'out'}", "--distributed", f"--coordinator={address}"]
    first_key = [] if same_key else [f"--key_file={tmp_path / 'other'}"]
    environment = os.environ | {"JAX_COORDINATOR_BIND_ADDRESS": address}
    processes = [
        start_command(*flags, "--shard=0/2", *first_key, env=environment),
        start_command(*flags, "--shard=1/2", env=environment),
    ]
    for process in processes:
        printed, errors = process.communicate(timeout=600)
        assert process.returncode == (0 if same_key else 2), errors
        assert "2 ok" in printed if same_key else "differs between machines" in errors
    assert read_directory_tree(tmp_path / "out") == (expected if same_key else {})


def test_edited_transcript_is_spoken_and_captioned(tmp_path, anonymizers, transcribe_channels):
    anonymizer = anonymizers["words"]
    anonymizer.transcribe(EXAMPLE, tmp_path / "review")
    path = tmp_path / "review" / "synthetic.vtt"
    path.write_text(path.read_text().replace("a computer", "2 Computers").replace("sentence", "[sentence]"))
    report = anonymizer.files(EXAMPLE, tmp_path / "out" / "a.wav", transcripts=path.parent, captions=True)
    assert report.redacted_span_count == 1
    [words] = transcribe_channels(read_samples(tmp_path / "out" / "a.wav"))
    spoken_text = " ".join(word.text for word in words)
    assert "because two computers made it" in spoken_text
    assert "sentence" not in spoken_text
    assert "this [redacted: term]" in (tmp_path / "out" / "a.vtt").read_text()
