"""`transcribe`: its files, its resuming, and where it refuses to write."""

import shutil
import stat
from pathlib import Path

import pytest
from batch.job_support import replace_text, run_job
from helpers import KeyedNoise, read_directory_tree, write_noise

from vpjax import Anonymizer, UsageError, cli
from vpjax.data.transcript_reader import read_transcript

pytestmark = pytest.mark.usefixtures("workspace")


def transcribe(source="clinic", output="review", **options):
    return Anonymizer().transcribe(source, output, **options)


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("clinic", ["ann/first", "ann/second", "bob/third"]),
        ("kaldi", ["u0", "u1", "u2"]),
        ("clinic/bob/third.wav", ["third"]),
    ],
)
def test_each_recording_gets_two_files_that_only_the_owner_can_read(source, names):
    assert transcribe(source).counts == {"ok": len(names)}
    assert list(read_directory_tree(Path("review"))) == [
        f"{name}{suffix}" for name in names for suffix in (".rttm", ".vtt")
    ]
    for path in [Path("review"), *Path("review").rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
    assert read_transcript(Path("review", f"{names[0]}.vtt"))[1] == KeyedNoise.CUES[1]


def test_rerun_keeps_edits_and_writes_only_missing_transcripts(fake_pipeline):
    transcribe()
    replace_text("review/ann/first.vtt", "welcome", "[unfinished")
    Path("review/ann/second.vtt").rename("review/ann/second.srt")
    expected = read_directory_tree(Path("review"))
    Path("review/bob/third.vtt").unlink()
    assert transcribe().counts == {"kept": 2, "ok": 1}
    assert fake_pipeline.recording_names[3:] == ["bob/third.wav"]
    assert read_directory_tree(Path("review")) == expected


def test_users_rttm_file_is_left_alone():
    Path("clinic/ann/first.rttm").write_text("mine")
    [row] = transcribe(output="clinic").failed
    assert "first.rttm, and was left alone" in row.cause
    assert Path("clinic/ann/first.rttm").read_text() == "mine"
    assert not Path("clinic/ann/first.vtt").exists()


def test_transcript_of_another_file_with_the_same_name_is_not_taken_for_this_one():
    transcribe("clinic/ann/first.wav")
    other_path = write_noise(Path("other/first.wav"), seed=9)
    assert "made from other audio" in transcribe(other_path).failed[0].cause
    assert "made from other audio" in run_job(other_path, "anon/a.wav", transcripts="review").failed[0].cause


def test_colliding_names_and_ids_with_slashes_get_their_own_files():
    write_noise(Path("clinic/ann/First.flac"), seed=9)
    transcribe()
    assert {"ann/first.wav.vtt", "ann/First.flac.vtt", "ann/second.vtt"} <= read_directory_tree(Path("review")).keys()
    Path("clinic/ann/First.flac").unlink()
    assert run_job(transcripts="review").counts == {"ok": 3}

    Path("slashes").mkdir()
    Path("slashes/wav.scp").write_text("../a clinic/ann/first.wav\n")
    assert [row.output for row in transcribe("slashes", "review2").rows] == ["..%2fa.vtt"]


@pytest.mark.parametrize("output", ["out", "out/review", "moved", "single"])
def test_transcripts_are_refused_in_an_output(output):
    run_job()
    shutil.copytree("out", "moved")
    run_job("clinic/ann/first.wav", "single/a.wav")
    with pytest.raises(UsageError, match="Transcripts hold the spoken names"):
        transcribe(output=output)
    assert not list(Path().rglob("*.vtt"))


@pytest.mark.parametrize("options", [{}, {"transcripts": "out/review"}])
def test_output_around_transcripts_is_refused(options):
    transcribe(output="out/review")
    with pytest.raises(UsageError, match=r"holds names|already holds review/"):
        run_job(**options)


@pytest.mark.filterwarnings("ignore::vpjax.WeakSystem")
def test_system_without_words_refuses_transcripts_and_captions():
    anonymizer = Anonymizer("mcadams")
    with pytest.raises(UsageError, match="transcribe needs a system that recognizes words"):
        anonymizer.transcribe("clinic", "review")
    for name, value in (("captions", True), ("transcripts", "clinic")):
        with pytest.raises(UsageError, match=f"--{name} needs a system"):
            anonymizer.files("clinic", "out", **{name: value})


def test_command_names_failures_and_warns_of_the_names_without_printing_them(capsys):
    Path("clinic/broken.wav").write_text("text")
    assert cli.run(["transcribe", "--input=clinic", "--output=review"]) == 1
    printed, errors = capsys.readouterr()
    assert "broken.wav: not audio" in errors
    assert printed.splitlines()[:2] == ["3 ok, 1 failed", "Marked 3 spans for removal."]
    assert printed.endswith("never share them): review\n")
    assert "zelda" not in printed + errors
