"""Resuming a job after a crash, a changed input, damaged state or changed settings."""

import csv
import errno
import json
import os
import shlex
import shutil
from pathlib import Path

import pytest
import soundfile
from batch.job_support import read_kaldi_table, read_name_map, run_job
from helpers import read_directory_tree, write_noise

from vpjax import UsageError, cli
from vpjax.utils import files, path_checks

pytestmark = pytest.mark.usefixtures("workspace")

JOB_FILE = Path("out.private/job.json")
JOURNAL_FILE = Path("out.private/journal-0-of-1.jsonl")


def edit_stored_settings(edit):
    """Makes the job look as if a release with other defaults had begun it."""
    job = json.loads(JOB_FILE.read_text())
    edit(job["settings"])
    JOB_FILE.write_text(json.dumps(job))


def test_an_invalid_file_fails_alone_and_is_retried():
    Path("clinic/=cmd.wav").write_text("not sound")
    Path("clinic/notes.txt").write_text("notes")
    assert run_job().counts == {"ok": 3, "failed": 1, "skipped": 1}
    with Path("out.private/report.csv").open() as file:
        rows = {row["name"]: row for row in csv.DictReader(file)}
    assert "not audio" in rows["'=cmd.wav"]["cause"]
    assert (rows["bob/third.wav"]["seconds"], rows["bob/third.wav"]["confidence"]) == ("0.3", "0.9")
    write_noise(Path("clinic/=cmd.wav"))
    assert run_job().counts == {"ok": 4, "skipped": 1}


def test_a_rerun_converts_only_changed_inputs_and_missing_outputs(fake_pipeline):
    run_job(keep_names=True)
    fake_pipeline.recording_names.clear()
    write_noise(Path("clinic/ann/first.wav"), seconds=0.5)
    Path("out/bob/third.wav").unlink()
    assert run_job(keep_names=True).counts == {"ok": 3}
    assert fake_pipeline.recording_names == ["ann/first.wav", "bob/third.wav"]
    assert soundfile.info("out/ann/first.wav").duration == 0.5


@pytest.mark.parametrize("content", [b"", b"not sound", None])
def test_an_output_stays_while_its_input_fails(content, fake_pipeline):
    run_job("kaldi", keep_names=True)
    expected = read_directory_tree(Path("out"))
    path = Path("clinic/bob/third.wav")
    path.rename("backup")
    if content is not None:
        path.write_bytes(content)
    for _ in range(2):
        [failure] = run_job("kaldi", keep_names=True).failed
        assert failure.output == "wav/u2.wav"
        assert "was kept" in failure.cause
        assert read_directory_tree(Path("out")) == expected

    Path("backup").replace(path)
    fake_pipeline.recording_names.clear()
    assert run_job("kaldi", keep_names=True).counts == {"ok": 3}
    assert fake_pipeline.recording_names == []


def test_an_edited_output_is_never_overwritten():
    run_job(keep_names=True)
    edited = write_noise(Path("out/ann/first.wav")).read_bytes()
    for _ in range(2):
        [failure] = run_job(keep_names=True).failed
        assert "didn't write" in failure.cause
    assert Path("out/ann/first.wav").read_bytes() == edited


def test_an_edited_kaldi_list_refuses_the_job():
    run_job("kaldi", keep_names=True)
    Path("out/text").write_text("u0 CORRECTED\n")
    with pytest.raises(UsageError, match="didn't write"):
        run_job("kaldi", keep_names=True)
    assert read_kaldi_table("out/text") == {"u0": "CORRECTED"}


def test_an_existing_file_is_never_overwritten_by_a_single_file_output():
    Path("one.wav").write_text("precious")
    for _ in range(2):
        assert "didn't write" in run_job("clinic/ann/first.wav", "one.wav").failed[0].cause
    assert Path("one.wav").read_text() == "precious"


def test_a_single_file_output_of_another_input_is_not_replaced():
    private_directory = run_job("clinic/ann/first.wav", "one.wav").private_dir
    expected = Path("one.wav").read_bytes()
    with pytest.raises(UsageError, match="was made from"):
        run_job("clinic/bob/third.wav", "one.wav")
    assert Path("one.wav").read_bytes() == expected
    assert read_name_map(private_directory)["one.wav"]["name"] == "first.wav"


def test_an_input_that_takes_the_name_of_another_output_fails_alone():
    run_job(keep_names=True)
    expected = read_directory_tree(Path("out")), read_name_map()
    Path("clinic/ann/first.wav").unlink()
    write_noise(Path("clinic/ann/first.flac"))
    assert "was made from" in run_job(keep_names=True).failed[0].cause
    assert (read_directory_tree(Path("out")), read_name_map()) == expected


def test_a_moved_private_directory_must_be_named():
    run_job()
    Path("out.private").rename("vault")
    with pytest.raises(UsageError, match="already holds"):
        run_job()
    assert run_job(private_dir="vault").counts == {"ok": 3}


@pytest.mark.parametrize("output_exists", [False, True])
def test_a_private_directory_serves_one_output(output_exists):
    run_job(private_dir="vault")
    if output_exists:
        Path("second").mkdir()
    with pytest.raises(UsageError, match="belongs to"):
        run_job(output="second", private_dir="vault")


def test_a_directory_with_other_files_cannot_be_the_private_directory():
    with pytest.raises(UsageError, match="holds other files"):
        run_job(private_dir="kaldi")


def test_a_key_file_in_the_private_directory_outlives_the_job():
    run_job(private_dir="vault", key_file="vault/key")
    expected = read_directory_tree(Path("out"))
    for _ in range(2):
        shutil.rmtree("out")
        run_job(private_dir="vault", key_file="vault/key")
        assert read_directory_tree(Path("out")) == expected


def test_the_private_directory_may_be_on_another_disk(monkeypatch):
    replace = Path.replace

    def replace_within_directory(source, target):
        if source.parent != target.parent:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return replace(source, target)

    write_noise(Path("clinic", "x" * 251 + ".wav"))
    monkeypatch.setattr(Path, "replace", replace_within_directory)
    assert run_job(keep_names=True).counts == {"ok": 4}
    assert len(read_directory_tree(Path("out"))) == 4


@pytest.mark.parametrize(("source", "pattern"), [("clinic", "out"), ("clinic", "out/*"), ("kaldi", "out/wav")])
def test_moving_the_audio_away_starts_a_job_with_a_new_key(source, pattern):
    run_job(source)
    old_names = read_name_map()
    old_key = Path("out.private/key").read_text()
    Path("release1").mkdir()
    for path in list(Path().glob(pattern)):
        shutil.move(path, "release1")
    assert run_job(source).counts == {"ok": 3}
    assert not read_name_map().keys() & old_names.keys()
    assert read_name_map("out.private/earlier-1") == old_names
    assert Path("out.private/earlier-1/key").read_text() == old_key


@pytest.mark.parametrize(("source", "output"), [("clinic", "out"), ("clinic/ann/first.wav", "one.wav")])
def test_a_crash_before_the_first_output_keeps_the_key(monkeypatch, source, output):
    def fail_to_move(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(files, "move_file", fail_to_move)
        with pytest.raises(OSError, match="No space"):
            run_job(source, output, private_dir="vault")
    key = Path("vault/key").read_text()
    run_job(source, output, private_dir="vault")
    assert Path("vault/key").read_text() == key


@pytest.mark.parametrize("failing_call", range(1, 18))
def test_a_full_disk_at_any_point_resumes_to_the_uninterrupted_result(monkeypatch, failing_call):
    run_job("kaldi", key_file="key")
    expected = read_directory_tree(Path("out"))
    shutil.rmtree("out")
    shutil.rmtree("out.private")
    call_numbers = iter(range(1, 1000))

    def fail_one_fsync(_):
        if next(call_numbers) == failing_call:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail_one_fsync)
    with pytest.raises(OSError, match="No space"):
        run_job("kaldi", key_file="key")
    assert all(content == expected[f"wav/{name}"] for name, content in read_directory_tree(Path("out/wav")).items())
    with JOURNAL_FILE.open("a") as journal:
        journal.write('\n{"output": "incompl')
    run_job("kaldi", key_file="key")
    assert read_directory_tree(Path("out")) == expected


def test_an_unreachable_output_is_not_treated_as_deleted(monkeypatch):
    run_job(private_dir="private")
    expected = read_directory_tree(Path("private"))
    stat = os.stat

    def stat_with_stale_output(path, **options):
        if Path(path).name == "out":
            raise OSError(errno.ESTALE, "Stale file handle")
        return stat(path, **options)

    monkeypatch.setattr(os, "stat", stat_with_stale_output)
    with pytest.raises(OSError, match="Stale"):
        run_job(private_dir="private")
    assert read_directory_tree(Path("private")) == expected


@pytest.mark.parametrize("content", [b"", b'{"names": {"a', b"[]", b'{"format": 1, "names": 3}', b"\xff\x00"])
def test_a_damaged_name_map_is_kept_and_rebuilt(content, caplog):
    run_job()
    expected_inputs = {output: origin["input"] for output, origin in read_name_map().items()}
    Path("clinic/bob/third.wav").unlink()
    Path("out.private/names.json").write_bytes(content)
    run_job()
    assert "names.json is damaged" in caplog.text
    assert Path("out.private/names-damaged-1.json").read_bytes() == content
    assert {output: origin["input"] for output, origin in read_name_map().items()} == expected_inputs


@pytest.mark.parametrize("content", [b"[1]", b'{"other": 1}', b'{"output": 1}', b"\x00\xff", b"[" * 100_000], ids=len)
def test_a_damaged_journal_is_reported_and_loses_nothing(content, caplog):
    run_job("kaldi")
    expected = read_directory_tree(Path("out")), read_name_map()
    JOURNAL_FILE.write_bytes(content)
    assert run_job("kaldi").counts == {"ok": 3}
    assert "journal-0-of-1.jsonl is damaged at line 1" in caplog.text
    assert (read_directory_tree(Path("out")), read_name_map()) == expected


@pytest.mark.parametrize("content", ["", "[]", '{"format": 1, "output": 2, "settings": []}'])
def test_a_damaged_job_file_is_refused(content):
    run_job()
    JOB_FILE.write_text(content)
    with pytest.raises(UsageError, match=r"job\.json is damaged"):
        run_job()


@pytest.mark.parametrize("name", ["job.json", "names.json"])
def test_state_from_a_later_release_is_refused(name):
    run_job()
    Path("out.private", name).write_text('{"format": 2}')
    with pytest.raises(UsageError, match="format 2"):
        run_job()


@pytest.mark.parametrize("change", [{"keep": "timing"}, {"key_file": "other"}, {"scope": "x"}, {"keep_names": True}])
def test_changed_settings_are_refused(change):
    run_job()
    expected = read_directory_tree(Path("out"))
    [setting] = change
    with pytest.raises(UsageError, match=f"another {setting.removesuffix('_file')}"):
        run_job(**change)
    assert read_directory_tree(Path("out")) == expected


def test_a_changed_default_is_named_with_both_values():
    run_job(overrides=["phrases.comma_seconds=0.5"])
    with pytest.raises(UsageError, match=r"phrases\.comma_seconds is 0\.25, but the job has 0\.5"):
        run_job()


@pytest.mark.parametrize(
    "edit",
    [
        lambda settings: settings.update(keep="timing", sample_rate=8000),
        lambda settings: settings["phrases"].update(comma_seconds=1e-05),
        lambda settings: settings["recognizer"]["sha256"].update({"config.json": "0" * 64}),
        lambda settings: settings["shipped weights"].update(voices="0" * 64),
    ],
)
def test_the_flags_in_the_refusal_finish_an_old_job(edit, capsys):
    run_job()
    edit_stored_settings(edit)
    expected = read_directory_tree(Path("out")), read_name_map()
    command = ["anonymize", "--input=clinic", "--output=out"]
    assert cli.run(command) == 2
    advice = capsys.readouterr().err.partition("run it again with ")[2].splitlines()[0]
    assert cli.run(command + shlex.split(advice.partition("(")[0])) == 0
    assert (read_directory_tree(Path("out")), read_name_map()) == expected


@pytest.mark.parametrize(
    "edit",
    [
        lambda settings: settings.pop("precision"),
        lambda settings: settings["phrases"].pop("turn_seconds"),
        lambda settings: settings["shipped weights"].pop("aligner"),
        lambda settings: settings.update(obsolete=1),
        lambda settings: settings["phrases"].update(obsolete=1),
    ],
)
def test_an_old_job_resumes_after_a_key_was_added_or_removed(edit):
    run_job()
    edit_stored_settings(edit)
    expected = read_directory_tree(Path("out"))
    next(Path("out").iterdir()).unlink()
    assert run_job().counts == {"ok": 3}
    assert read_directory_tree(Path("out")) == expected


def test_a_job_resumes_with_another_batch_size():
    run_job()
    expected = read_directory_tree(Path("out"))
    next(Path("out").iterdir()).unlink()
    assert run_job(overrides=["batch_seconds=64"]).counts == {"ok": 3}
    assert read_directory_tree(Path("out")) == expected


def test_an_old_job_refuses_an_added_key_that_is_not_at_its_default():
    run_job()
    edit_stored_settings(lambda settings: settings.pop("sample_rate"))
    with pytest.raises(UsageError, match="sample_rate at its default"):
        run_job(overrides=["sample_rate=8000"])


def test_shards_produce_the_unsharded_result(fake_pipeline):
    run_job("kaldi", key_file="key")
    expected = read_directory_tree(Path("out"))
    shutil.rmtree("out")
    fake_pipeline.recording_names.clear()
    assert [len(run_job("kaldi", key_file="key", shard=shard).rows) for shard in ("1/2", "0/2")] == [1, 2]
    assert read_directory_tree(Path("out")) == expected
    assert sorted(fake_pipeline.recording_names) == ["u0", "u1", "u2"]


def test_shards_need_a_key_file():
    with pytest.raises(UsageError, match="common key"):
        run_job(shard="0/2")


def test_only_shard_0_creates_the_key_file(monkeypatch):
    monkeypatch.setattr(path_checks, "VISIBILITY_TIMEOUT_SECONDS", 0)
    with pytest.raises(UsageError, match="Shard 0 makes it"):
        run_job(shard="1/2", key_file="key")


def test_a_shard_with_another_key_is_refused():
    run_job(shard="0/2", key_file="key")
    run_job(output="elsewhere", key_file="other")
    with pytest.raises(UsageError, match="another key"):
        run_job(shard="1/2", key_file="other")
