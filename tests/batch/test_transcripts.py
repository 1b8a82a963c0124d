"""Jobs that speak reviewed transcripts."""

import unicodedata
from pathlib import Path

import pytest
from batch.job_support import replace_text, run_job
from helpers import read_directory_tree, write_noise

from vpjax import Anonymizer, UsageError, cli


@pytest.fixture(autouse=True)
def _write_transcripts(workspace, fake_pipeline):
    Anonymizer().transcribe("clinic", "review")
    fake_pipeline.recording_names.clear()


def test_edit_redoes_only_that_recording_with_its_words_speakers_and_redactions(fake_pipeline):
    assert run_job(transcripts="review").counts == {"ok": 3}
    replace_text("review/ann/second.vtt", "speaker2: welcome", "Dr. Who: $2, [Bo]")
    assert run_job(transcripts="review").redacted_span_count == 4
    assert fake_pipeline.recording_names[3:] == ["ann/second.flac"]
    cue = fake_pipeline.recordings[-1].cues[1]
    assert cue.speaker == "dr.who"
    assert [(word.text, word.redaction) for word in cue.words] == [("two", ""), ("dollars", ""), ("bo", "term")]


def test_saving_a_transcript_without_changing_its_meaning_redoes_nothing(fake_pipeline):
    run_job(transcripts="review")
    replace_text("review/ann/first.vtt", "hello(?)", "Hello,")
    replace_text("review/ann/first.vtt", "\n", "\r\n")
    Path("review/ann/second.vtt").rename("review/ann/second.SRT")
    assert run_job(transcripts="review").counts == {"ok": 3}
    assert len(fake_pipeline.recording_names) == 3


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (Path.unlink, "it has no transcript at review/ann/first.vtt"),
        (lambda path: replace_text(path, "zelda]", "zelda"), "review/ann/first.vtt, line 17: a `[` is not closed"),
        (lambda path: path.with_suffix(".srt").write_bytes(path.read_bytes()), "it has two transcripts"),
    ],
)
def test_recording_without_a_usable_transcript_fails_alone(fake_pipeline, damage, cause):
    damage(Path("review/ann/first.vtt"))
    report = run_job(transcripts="review")
    assert report.counts == {"ok": 2, "failed": 1}
    assert cause in report.failed[0].cause
    assert "ann/first.wav" not in fake_pipeline.recording_names
    assert len(read_directory_tree(Path("out"))) == 2


def test_repaired_transcript_restores_its_output_without_work(fake_pipeline):
    run_job(transcripts="review")
    replace_text("review/ann/first.vtt", "zelda]", "zelda")
    assert "the earlier output" in run_job(transcripts="review").failed[0].cause
    replace_text("review/ann/first.vtt", "zelda", "zelda]")
    assert run_job(transcripts="review").counts == {"ok": 3}
    assert len(fake_pipeline.recording_names) == 3


def test_transcript_without_a_recording_is_named(capsys):
    Path("review/ann/frist.vtt").write_text("WEBVTT\n")
    assert cli.run(["anonymize", "--input=clinic", "--output=out", "--transcripts=review"]) == 0
    assert "match no recording, and are not used: review/ann/frist.vtt." in capsys.readouterr().err


def test_transcript_is_found_in_another_unicode_form():
    write_noise(Path("clinic/café.wav"))
    Path("review", unicodedata.normalize("NFD", "café.vtt")).write_text("WEBVTT\n")
    assert run_job(transcripts="review").counts == {"ok": 4}


def test_reviewed_job_is_not_redone_without_its_transcripts():
    run_job(transcripts="review")
    expected = read_directory_tree(Path("out"))
    with pytest.raises(UsageError, match="Pass the same --transcripts"):
        run_job()
    assert read_directory_tree(Path("out")) == expected


def test_transcripts_must_be_a_directory():
    with pytest.raises(UsageError, match="must be the directory"):
        run_job(transcripts="review/ann/first.vtt")


def test_typed_labels_and_removed_words_reach_no_file_of_the_job():
    replace_text("review/ann/first.vtt", "speaker2", "Quentin")
    run_job(transcripts="review", captions=True)
    contents = b"".join(
        [*read_directory_tree(Path("out")).values(), *read_directory_tree(Path("out.private")).values()]
    ).lower()
    assert b"welcome" in contents
    assert b"quentin" not in contents
    assert b"zelda" not in contents


def test_job_without_these_flags_writes_no_recognized_text():
    run_job()
    assert b"welcome" not in b"".join(
        [*read_directory_tree(Path("out")).values(), *read_directory_tree(Path("out.private")).values()]
    )
