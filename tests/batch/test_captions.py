"""Captions are outputs like any other: they resume, stay in step with their audio, and are audited."""

from pathlib import Path

import pytest
from batch.job_support import replace_text, run_job
from helpers import read_directory_tree

from vpjax import Anonymizer
from vpjax.batch import writer
from vpjax.batch.private_directory import OUTPUT_TIMESTAMP
from vpjax.data.rttm import Turn, read_rttm

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.mark.parametrize("max_buffered_samples", [0, 1 << 21])
@pytest.mark.parametrize(
    ("source", "output"), [("clinic", "out"), ("kaldi", "out"), ("clinic/ann/first.wav", "out/a.flac")]
)
def test_each_output_gets_captions_under_its_name(monkeypatch, fake_pipeline, source, output, max_buffered_samples):
    monkeypatch.setattr(writer, "_MAX_BUFFERED_SAMPLES", max_buffered_samples)
    run_job(source, output, captions=True)
    report = run_job(source, output, captions=True)
    assert set(report.counts) == {"ok"}
    assert len(fake_pipeline.recording_names) == len(report.rows)
    assert {path.stat().st_mtime for path in Path("out").rglob("*")} == {OUTPUT_TIMESTAMP}
    for row in report.rows:
        path = Path("out", row.output)
        assert "<v speaker1>hello [redacted: person]\n" in path.with_suffix(".vtt").read_text()
        expected_turns = (Turn(0, 0.05, "speaker1"), Turn(0.05, 0.1, "speaker2"))
        assert read_rttm(path.with_suffix(".rttm")) == {path.stem: expected_turns}


def test_flag_adds_captions_to_a_finished_job_and_restores_deleted_ones(fake_pipeline):
    run_job(keep_names=True)
    audio_files = read_directory_tree(Path("out"))
    run_job(keep_names=True, captions=True)
    expected = read_directory_tree(Path("out"))
    assert len(expected) == 9
    assert audio_files.items() <= expected.items()
    Path("out/bob/third.rttm").unlink()
    assert run_job(keep_names=True, captions=True).counts == {"ok": 3}
    assert read_directory_tree(Path("out")) == expected
    assert fake_pipeline.recording_names[6:] == ["bob/third.wav"]


def test_captions_lose_a_newly_redacted_word_without_the_flag():
    Anonymizer().transcribe("clinic", "review")
    run_job(keep_names=True, transcripts="review", captions=True)
    replace_text("review/bob/third.vtt", "welcome", "[welcome]")
    assert run_job(keep_names=True, transcripts="review").counts == {"ok": 3}
    assert "<v speaker2>[redacted: term]" in Path("out/bob/third.vtt").read_text()


def test_crash_after_the_audio_leaves_no_captions_of_the_earlier_audio(monkeypatch):
    Anonymizer().transcribe("clinic", "review")
    run_job(keep_names=True, transcripts="review", captions=True)
    replace_text("review/bob/third.vtt", "welcome", "[welcome]")

    def fail_to_publish(*_):
        raise OSError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(writer, "_publish_captions", fail_to_publish)
        with pytest.raises(OSError, match="full"):
            run_job(keep_names=True, transcripts="review", captions=True)
    assert list(read_directory_tree(Path("out/bob"))) == ["third.wav"]
    run_job(keep_names=True, transcripts="review", captions=True)
    assert "[redacted: term]" in Path("out/bob/third.vtt").read_text()


def test_edited_captions_are_left_alone_and_reported():
    run_job(keep_names=True, captions=True)
    replace_text("out/bob/third.vtt", "welcome", "mine")
    report = run_job(keep_names=True, captions=True)
    assert "third.vtt: a file that this job didn't write" in report.failed[0].cause
    assert [(row.output, row.status) for row in report.unexpected] == [("bob/third.vtt", "stray")]
    assert "mine" in Path("out/bob/third.vtt").read_text()


def test_users_file_beside_a_single_output_is_neither_a_stray_nor_replaced():
    Path("a.vtt").write_text("mine")
    assert run_job("clinic/ann/first.wav", "a.wav").counts == {"ok": 1}
    assert "left alone" in run_job("clinic/ann/first.wav", "a.wav", captions=True).failed[0].cause
    assert Path("a.vtt").read_text() == "mine"


def test_captions_of_a_withdrawn_input_are_named():
    run_job(keep_names=True, captions=True)
    source = Path("clinic/bob/third.wav").resolve()
    source.unlink()
    Path("out/bob/third.wav").unlink()
    rows = run_job(keep_names=True).unexpected
    assert [(row.output, row.status, row.input) for row in rows] == [
        (f"bob/third{suffix}", "earlier", str(source)) for suffix in (".rttm", ".vtt")
    ]


def test_single_files_with_captions_share_an_output_directory():
    run_job("clinic/ann/first.wav", scope="all", captions=True)
    assert not run_job("clinic/bob/third.wav", scope="all", captions=True).unexpected


def test_shards_write_the_captions_of_one_machine(key_file):
    run_job(output="whole", key_file=key_file, captions=True)
    for shard in ("1/2", "0/2"):
        assert not run_job(key_file=key_file, shard=shard, captions=True).unexpected
    assert read_directory_tree(Path("out")) == read_directory_tree(Path("whole"))


def test_captions_that_remain_without_any_audio_are_archived():
    run_job("kaldi", captions=True)
    for path in Path("out").rglob("*.wav"):
        path.unlink()
    assert run_job("kaldi").counts == {"ok": 3}
    assert len(list(Path("out.private/earlier-1/wav").glob("*.vtt"))) == 3
    assert not list(Path("out").rglob("*.vtt"))
