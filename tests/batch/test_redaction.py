"""What a job tells the system about speakers and text, and what it stores and publishes of redactions."""

import csv
from pathlib import Path

import pytest
from batch.job_support import read_kaldi_table, replace_text, run_job
from helpers import read_directory_tree

from vpjax import Anonymizer, UsageError, cli

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.fixture
def text_with_names():
    Path("kaldi/text").write_text("u0 I AM ZELDA ZELDA OK\nu1 TWO\nu2 Zelda\n")


def test_kaldi_text_is_redacted_and_the_journal_holds_only_indices(text_with_names):
    for _ in range(2):
        run_job("kaldi", keep_names=True)
        assert read_kaldi_table("out/text") == {"u0": "I AM [redacted] OK", "u1": "TWO", "u2": "[redacted]"}
    assert b"zelda" not in b"".join(read_directory_tree(Path("out.private")).values()).lower()


def test_changed_text_line_redoes_its_utterance_only_when_redacting(fake_pipeline):
    verbatim_anonymizer = Anonymizer(redact="none")
    run_job("kaldi", keep_names=True)
    verbatim_anonymizer.files("kaldi", "verbatim", keep_names=True)
    replace_text("kaldi/text", "TWO", "TWO ZELDA")
    run_job("kaldi", keep_names=True)
    verbatim_anonymizer.files("kaldi", "verbatim", keep_names=True)
    assert fake_pipeline.recording_names[6:] == ["u1"]
    assert read_kaldi_table("out/text")["u1"] == "TWO [redacted]"
    assert read_kaldi_table("verbatim/text")["u1"] == "TWO ZELDA"


def test_changed_line_of_a_kept_output_is_not_published():
    run_job("kaldi", keep_names=True)
    replace_text("kaldi/text", "TWO", "TWO ZELDA")
    Path("clinic/ann/second.flac").write_text("damaged")
    assert run_job("kaldi", keep_names=True).failed[0].output == "wav/u1.wav"
    assert read_kaldi_table("out/text") == {"u0": "ONE", "u2": "THREE"}


def test_changed_line_of_another_shard_waits_for_that_shard(key_file):
    run_job("kaldi", keep_names=True, key_file=key_file)
    replace_text("kaldi/text", "TWO", "TWO ZELDA")
    run_job("kaldi", keep_names=True, key_file=key_file, shard="0/2")
    assert "u1" not in read_kaldi_table("out/text")
    run_job("kaldi", keep_names=True, key_file=key_file, shard="1/2")
    assert read_kaldi_table("out/text")["u1"] == "TWO [redacted]"


def test_reviewed_job_redacts_kaldi_text_without_automatic_redaction(text_with_names):
    anonymizer = Anonymizer(redact="none")
    anonymizer.transcribe("kaldi", "review")
    anonymizer.files("kaldi", "out", transcripts="review")
    assert "zelda" not in Path("out/text").read_text().lower()


@pytest.mark.parametrize(
    ("source", "level", "expected"),
    [("kaldi", None, [True, False, False]), ("clinic", None, [False] * 3), ("clinic", "speaker", [True] * 3)],
)
def test_only_a_named_speaker_spares_diarization(fake_pipeline, source, level, expected):
    Path("kaldi/utt2spk").write_text("u0 ann\nu1 u1\n")
    Path("kaldi/spk2gender").unlink()
    run_job(source, level=level, keep_names=True)
    Anonymizer(level=level).transcribe(source, "review")
    assert [recording.has_one_speaker for recording in fake_pipeline.recordings] == expected * 2


def test_terms_join_the_configs_from_a_file_or_a_list():
    Path("terms.txt").write_text("Quentin\nAcme Mills\n")
    for terms in ("terms.txt", Path("terms.txt"), ["Quentin", "Acme Mills"]):
        anonymizer = Anonymizer(redact_terms=terms, overrides=["redaction.terms=[Oslo]"])
        assert anonymizer.config.redaction.terms == ("Oslo", "Quentin", "Acme Mills")
    with pytest.raises(UsageError, match="terms to redact would be spoken"):
        Anonymizer(redact="none", redact_terms="terms.txt")


@pytest.mark.filterwarnings("ignore::vpjax.WeakSystem")
def test_system_without_words_takes_only_none():
    assert Anonymizer("mcadams", redact="none", diarize="none").config == Anonymizer("mcadams").config
    for options in ({"redact": "auto"}, {"diarize": "auto"}, {"redact_terms": ["Oslo"]}):
        with pytest.raises(UsageError, match=next(iter(options))):
            Anonymizer("mcadams", **options)


def test_terms_and_allowed_words_are_in_no_stored_file_or_message(capsys):
    command = ["anonymize", "--input=clinic", "--output=out", "--redact_terms=terms.txt"]
    Path("terms.txt").write_text("Quentin\nOslo\n")
    assert cli.run([*command, "--set=redaction.allow=[Xavier]"]) == 0
    Path("terms.txt").write_text("Oslo\nQuentin\n")
    assert cli.run([*command, "--set=redaction.allow=[Xavier]"]) == 0
    Path("terms.txt").write_text("Quentin\n")
    assert cli.run([*command, "--set=redaction.allow=[Yvonne]"]) == 2
    messages = "".join(capsys.readouterr())
    assert "the --redact_terms that it began with" in messages
    everything = (messages + b"".join(read_directory_tree(Path("out.private")).values()).decode()).lower()
    assert not [name for name in ("quentin", "oslo", "xavier", "yvonne") if name in everything]


def test_run_prints_the_span_count_and_where_the_summary_is(capsys):
    for _ in range(2):
        assert cli.run(["anonymize", "--input=clinic", "--output=out"]) == 0
        lines = capsys.readouterr().out.splitlines()
        assert lines[1].startswith("Removed 3 spans")
        assert lines[-2].endswith(f"may be shared): {Path('out.private/summary.md').resolve()}")
    with Path("out.private/report.csv").open() as file:
        assert [row[-1] for row in csv.reader(file)] == ["redacted_spans", "1", "1", "1"]


def test_summary_counts_the_whole_job_and_names_nothing(key_file, tmp_path):
    for shard in ("0/2", "1/2"):
        report = run_job(key_file=key_file, shard=shard, captions=True)
    summary = report.summary.read_text()
    assert "| Files: converted | 3 |" in summary
    assert "| Passages removed | 3 |" in summary
    assert "Captions" in summary
    assert not [text for text in ("clinic", "bob", "third", "5a5a", tmp_path.name) if text in summary]


def test_job_with_redaction_is_not_finished_without():
    run_job()
    with pytest.raises(UsageError, match="run it again with --redact=auto\n"):
        Anonymizer(redact="none").files("clinic", "out")
