"""Jobs that release 0.1.0 left unfinished must resume with their outputs, names and voices."""

import json
from pathlib import Path

import compatibility_inputs as inputs
import numpy as np
import pytest
import soundfile

import vpjax

pytestmark = pytest.mark.filterwarnings("ignore::vpjax.WeakSystem")

OUTPUT_NAMES = {
    "ann/0.wav": "db12d414fd9ffe20b4e1.wav",
    "ann/1.wav": "1c7f82a6a26382109bdc.wav",
    "ann/2.wav": "0302c46b4765e205b19f.wav",
    "bob/0.wav": "3cb7697cfb2cc3f993b5.wav",
    "bob/1.wav": "d68124a825e7a9173ea9.wav",
    "bob/2.wav": "63108ae2420506193cdc.wav",
    "eve/0.wav": "005c8dc558f3a9a86cf7.wav",
    "eve/1.wav": "0c467548de87cbb07524.wav",
    "eve/2.wav": "69bfeb486eafcc4a8616.wav",
}


@pytest.fixture
def restore_job(restore_fixture):
    """Returns a function that restores a job with its inputs and the key file, and returns the output's path."""
    restore_fixture("key")
    inputs.write_speaker_directories(Path("interviews"))
    inputs.write_kaldi_directory(Path("calls"))

    def restore(name, output_name="output"):
        restore_fixture(f"jobs/{name}/{output_name}", f"{name}/{output_name}")
        restore_fixture(f"jobs/{name}/private", f"{name}/{output_name}.private")
        return Path(name, output_name)

    return restore


def read_audio_states(directory):
    """Returns each WAV file's content and inode. An output that is made again gets another inode."""
    return {path: (path.read_bytes(), path.stat().st_ino) for path in directory.rglob("*.wav")}


def read_name_map(private_directory):
    return json.loads(Path(private_directory, "names.json").read_bytes())["names"]


def check_directory_job_resumes(config, output, **options):
    stored_outputs = read_audio_states(output)
    stored_names = read_name_map(f"{output}.private")
    assert len(stored_outputs) == len(stored_names) == 2

    report = vpjax.Anonymizer(config, **options).files("interviews", output)

    assert {row.name: row.output for row in report.rows} == OUTPUT_NAMES
    assert report.counts == {"ok": 9}
    assert stored_outputs.items() <= read_audio_states(output).items()
    names = read_name_map(report.private_dir)
    assert {entry["name"]: output_name for output_name, entry in names.items()} == OUTPUT_NAMES
    assert all(names[output_name]["input"] == entry["input"] for output_name, entry in stored_names.items())


def test_mcadams_job_resumes(restore_job):
    check_directory_job_resumes("mcadams", restore_job("mcadams_directory"))


def test_default_cascade_job_resumes_only_without_redaction_and_diarization(restore_job, fake_pipeline):
    output = restore_job("cascade_directory")
    with pytest.raises(vpjax.UsageError, match="run it again with --redact=none --diarize=none\n"):
        vpjax.Anonymizer().files("interviews", output)
    assert not fake_pipeline.recording_names
    check_directory_job_resumes("cascade", output, redact="none", diarize="none")
    assert len(fake_pipeline.recording_names) == 7


def test_kaldi_job_resumes_at_speaker_level_with_its_key_file(restore_job):
    output = restore_job("mcadams_kaldi")
    stored_outputs = read_audio_states(output)
    stored_lines = {name: (output / name).read_text().splitlines() for name in ("wav.scp", "utt2spk", "text")}

    report = vpjax.Anonymizer("mcadams", level="speaker", key_file="key").files("calls", output)

    assert report.counts == {"ok": 4}
    assert len(stored_outputs) == 2
    assert stored_outputs.items() <= read_audio_states(output).items()
    for name, expected_lines in stored_lines.items():
        lines = (output / name).read_text().splitlines()
        assert len(lines) == 4
        assert set(expected_lines) < set(lines)


def test_single_file_job_is_found_beside_its_output(restore_job):
    output = restore_job("mcadams_file", "output.wav")
    stored_outputs = read_audio_states(output.parent)

    report = vpjax.Anonymizer("mcadams").files("interviews/ann/0.wav", output)

    assert report.counts == {"ok": 1}
    assert read_audio_states(output.parent) == stored_outputs
    assert read_name_map(report.private_dir)["output.wav"]["name"] == "0.wav"
    assert (report.private_dir / "key").read_bytes() == Path("key").read_bytes()


def test_job_refuses_another_key_and_keeps_its_outputs(restore_job):
    output = restore_job("mcadams_kaldi")
    stored_outputs = read_audio_states(output)
    with pytest.raises(vpjax.UsageError, match="key"):
        vpjax.Anonymizer("mcadams", level="speaker", key_file="other_key").files("calls", output)
    assert read_audio_states(output) == stored_outputs


@pytest.mark.parametrize(
    ("name", "input_path", "level"),
    [("mcadams_directory", "interviews", "utterance"), ("mcadams_kaldi", "calls", "speaker")],
)
def test_key_file_reproduces_the_stored_audio(restore_job, name, input_path, level):
    output = restore_job(name)
    vpjax.Anonymizer("mcadams", level=level, key_file="key").files(input_path, "new_output")
    stored_paths = list(output.rglob("*.wav"))
    assert len(stored_paths) == 2
    for path in stored_paths:
        expected, _ = soundfile.read(path)
        actual, _ = soundfile.read("new_output" / path.relative_to(output))
        assert np.linalg.norm(actual - expected) < 0.02 * np.linalg.norm(expected)
