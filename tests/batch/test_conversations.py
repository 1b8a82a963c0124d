"""The segments of one audio file are redacted together, in any shard and on any rerun."""

from pathlib import Path

import pytest
from batch.job_support import replace_text, run_job
from helpers import write_noise

from vpjax import Anonymizer


@pytest.fixture(autouse=True)
def _write_segments(workspace):
    Path("calls").mkdir()
    for seed, name in enumerate("ab"):
        write_noise(Path(f"calls/{name}.wav"), seconds=1, seed=seed)
    Path("calls/wav.scp").write_text("a calls/a.wav\nb calls/b.wav\n")
    Path("calls/segments").write_text("u0 a 0 0.3\nu1 b 0 0.3\nu2 a 0.3 0.6\nu3 b 0.3 0.6\nu4 a 0.6 0.9\n")


def list_parts(fake_pipeline):
    parts = [(item.name, item.part.conversation, item.part.is_context) for item in fake_pipeline.recordings]
    fake_pipeline.recordings.clear()
    return parts


def test_a_conversation_stays_in_one_shard(fake_pipeline):
    for shard, expected in [("0/2", ["u0", "u2", "u4"]), ("1/2", ["u1", "u3"])]:
        run_job("calls", keep_names=True, key_file="key", shard=shard)
        assert list_parts(fake_pipeline) == [(name, expected[0], False) for name in expected]


def test_a_missing_output_is_made_with_the_rest_of_its_conversation_as_context(fake_pipeline):
    run_job("calls", keep_names=True)
    list_parts(fake_pipeline)
    next(Path("out").rglob("u2.wav")).unlink()
    assert run_job("calls", keep_names=True).counts == {"ok": 5}
    assert list_parts(fake_pipeline) == [("u2", "u0", False), ("u0", "u0", True), ("u4", "u0", True)]


def test_a_changed_segment_converts_its_conversation_again(fake_pipeline):
    run_job("calls", keep_names=True)
    list_parts(fake_pipeline)
    replace_text("calls/segments", "u3 b 0.3 0.6", "u3 b 0.3 0.8")
    run_job("calls", keep_names=True)
    assert list_parts(fake_pipeline) == [("u1", "u1", False), ("u3", "u1", False)]


def test_transcribing_reads_the_segments_that_have_a_transcript_as_context(fake_pipeline):
    Anonymizer().transcribe("calls", "review")
    list_parts(fake_pipeline)
    for suffix in (".vtt", ".rttm"):
        Path("review/u3").with_suffix(suffix).unlink()
    assert Anonymizer().transcribe("calls", "review").counts == {"kept": 4, "ok": 1}
    assert list_parts(fake_pipeline) == [("u3", "u1", False), ("u1", "u1", True)]


def test_without_redaction_each_segment_is_alone(fake_pipeline):
    run_job("calls", overrides=["redact=none"])
    assert [recording.part for recording in fake_pipeline.recordings] == [None] * 5
