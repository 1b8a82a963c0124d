"""Changes to the input or the output between runs lose nothing and leak nothing."""

import shutil
from pathlib import Path

import pytest
from batch.job_support import run_job
from helpers import write_noise

pytestmark = pytest.mark.usefixtures("workspace")


def test_the_output_of_an_input_that_became_shorter_is_backed_up():
    write_noise(Path("interviews/a.wav"), seconds=3)
    run_job("interviews", keep_names=True)
    first_output = Path("out/a.wav").read_bytes()
    write_noise(Path("interviews/a.wav"), seconds=1)
    [row] = run_job("interviews", keep_names=True).rows
    [backup_path] = Path("out.private/replaced").iterdir()
    assert backup_path.read_bytes() == first_output
    assert row.seconds == 1
    assert backup_path.name in row.cause


@pytest.mark.parametrize("suffix", [".ac3", ".ts", ".flv", ".wv"])
def test_an_empty_file_with_an_audio_suffix_fails(suffix):
    Path(f"clinic/empty{suffix}").touch()
    assert [row.name for row in run_job().failed] == [f"empty{suffix}"]


@pytest.mark.parametrize("source", ["clinic", "kaldi"])
def test_a_job_inside_a_moved_output_keeps_its_key_elsewhere(source):
    run_job(source)
    Path("out").rename("release")
    Path("release/readme.txt").touch()
    report = run_job(output="release/more")
    assert not report.private_dir.is_relative_to(Path("release").resolve())


def test_a_job_inside_an_output_whose_private_directory_was_deleted_keeps_its_key_elsewhere():
    run_job(keep_names=True)
    shutil.rmtree("out.private")
    assert not run_job(output="out/more").private_dir.is_relative_to(Path("out").resolve())


def test_a_job_started_beside_a_single_file_output_keeps_its_key_elsewhere(monkeypatch):
    run_job("clinic/ann/first.wav", "share/a.wav")
    monkeypatch.chdir("share")
    assert not run_job("../clinic", "more").private_dir.is_relative_to(Path.cwd())


def test_trials_no_longer_name_a_withdrawn_utterance():
    Path("kaldi/trials").write_text("ann u1 target\nann u2 nontarget\n")
    run_job("kaldi", keep_names=True)
    for name in ("wav.scp", "utt2spk", "text"):
        path = Path("kaldi", name)
        path.write_text("".join(line for line in path.read_text().splitlines(True) if not line.startswith("u2")))
    Path("out/wav/u2.wav").unlink()
    assert not run_job("kaldi", keep_names=True).unexpected
    assert Path("out/trials").read_text() == "ann u1 target\n"
