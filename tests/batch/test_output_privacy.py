"""A directory that holds output can be handed over."""

import errno
import os
import shutil
import zipfile
from pathlib import Path

import pytest
import soundfile
from batch.job_support import INPUT_NAMES, read_name_map, run_job
from helpers import read_directory_tree, write_noise

from vpjax import Anonymizer, UsageError

pytestmark = pytest.mark.usefixtures("workspace")

SINGLE_INPUT = "clinic/ann/first.wav"


def list_private_files(directory):
    return [name for name in read_directory_tree(Path(directory)) if not name.endswith(".wav")]


def test_the_output_has_no_input_names_or_tags():
    with soundfile.SoundFile("clinic/ann/tagged.flac", "w", 16000, 1) as file:
        file.artist = "Ann Secret"
        file.write([0.0] * 1600)
    assert run_job().counts == {"ok": 4}
    for name, content in read_directory_tree(Path("out")).items():
        assert len(name) == 24
        assert int(name.removesuffix(".wav"), 16)
        assert b"Secret" not in content
    assert {origin["name"] for origin in read_name_map().values()} == {*INPUT_NAMES, "ann/tagged.flac"}


def test_only_the_owner_can_read_the_private_directory():
    run_job()
    for path in [Path("out.private"), *Path("out.private").iterdir()]:
        assert path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("source", ["clinic", "kaldi"])
def test_file_times_are_equal_after_shards_and_added_files(source):
    run_job(source, keep_names=True, key_file="key", shard="0/2")
    run_job(source, keep_names=True, key_file="key", shard="1/2")
    write_noise(Path("clinic/cat/fourth.wav"))
    with Path("kaldi/wav.scp").open("a") as file:
        file.write("u3 clinic/cat/fourth.wav\n")
    with Path("kaldi/utt2spk").open("a") as file:
        file.write("u3 cat\n")
    with Path("kaldi/text").open("a") as file:
        file.write("u3 FOUR\n")
    run_job(source, keep_names=True, key_file="key")
    paths = [Path("out"), *Path("out").rglob("*")]  # Listing updates access times, so the job runs once more.
    run_job(source, keep_names=True, key_file="key")
    assert {time for path in paths for time in (path.stat().st_mtime, path.stat().st_atime)} == {1_577_880_000}
    with zipfile.ZipFile("out.zip", "w") as archive:
        archive.write(paths[-1])
        assert archive.infolist()[0].date_time[0] == 2020


def test_a_single_file_output_is_alone_in_its_directory(state_home):
    report = run_job(SINGLE_INPUT, "share/a.wav")
    assert Path("share/a.wav").stat().st_mtime == 1_577_880_000
    assert os.listdir("share") == ["a.wav"]  # noqa: PTH208
    assert report.private_dir.is_relative_to(state_home)
    assert read_name_map(report.private_dir)["a.wav"]["name"] == "first.wav"


def test_a_single_file_output_resumes_from_the_state_directory(fake_pipeline):
    run_job(SINGLE_INPUT, "share/a.wav")
    assert run_job(SINGLE_INPUT, Path("share/a.wav").absolute()).counts == {"ok": 1}
    assert fake_pipeline.recording_names == ["first.wav"]


def test_an_existing_private_directory_beside_a_file_is_used_with_a_warning(fake_pipeline, caplog):
    run_job(SINGLE_INPUT, "share/a.wav", private_dir="share/a.wav.private")
    caplog.clear()
    assert run_job(SINGLE_INPUT, "share/a.wav").private_dir == Path("share/a.wav.private").absolute()
    assert fake_pipeline.recording_names == ["first.wav"]
    assert "it holds a.wav.private" in caplog.text


@pytest.mark.parametrize("outer_private_directory", [None, "vault"])
@pytest.mark.parametrize("inner_output", ["out/more", "out/a/b/c", "link/more"])
def test_an_output_inside_another_output_leaves_nothing_private(inner_output, outer_private_directory):
    run_job(private_dir=outer_private_directory)
    Path("link").symlink_to("out")
    run_job(output=inner_output)
    assert len(read_directory_tree(Path("out"))) == 6
    assert list_private_files("out") == []


def test_an_output_directory_beside_a_single_file_output_leaves_nothing_private():
    run_job(SINGLE_INPUT, "share/a.wav")
    run_job(output="share/deep/more")
    assert list_private_files("share") == []


def test_a_single_file_output_in_the_working_directory_does_not_move_other_private_directories():
    run_job(SINGLE_INPUT, "a.wav")
    assert run_job().private_dir == Path("out.private").absolute()


def test_an_output_around_another_jobs_private_directory_is_refused():
    run_job(output="share/inner")
    with pytest.raises(UsageError, match="already holds"):
        run_job(output="share")


@pytest.mark.parametrize("option", ["key_file", "private_dir"])
def test_a_secret_inside_another_jobs_output_is_refused(option):
    run_job()
    with pytest.raises(UsageError, match="another job's output"):
        run_job(output="second", **{option: "out/deep/secret"})
    assert list_private_files("out") == []


def test_a_key_or_an_original_beside_a_single_file_output_is_named(caplog):
    run_job(SINGLE_INPUT, "clinic/ann/anonymized.wav", key_file="clinic/ann/secret.key")
    assert "it holds first.wav, secret.key" in caplog.text


def test_a_private_directory_below_a_later_single_file_output_is_named(caplog):
    run_job(output="share/deep/inner")
    run_job(SINGLE_INPUT, "share/a.wav")
    assert "it holds deep/inner.private" in caplog.text


def test_a_key_beside_an_earlier_single_file_output_is_named(caplog):
    run_job(SINGLE_INPUT, "share/a.wav")
    run_job(key_file="share/secret.key")
    assert "it holds secret.key" in caplog.text


@pytest.mark.parametrize("chmod_errno", [None, errno.EPERM])
def test_a_file_system_without_permissions_gets_no_private_files(monkeypatch, state_home, chmod_errno):
    mount = Path("bucket").absolute()
    mount.mkdir()
    real_mkdir, real_chmod = os.mkdir, os.chmod

    def mkdir_ignoring_mode(path, mode=0o777):
        real_mkdir(path, mode)
        if Path(path).absolute().is_relative_to(mount):
            real_chmod(path, 0o755)

    def chmod_outside_mount(path, mode, **options):
        if not Path(path).absolute().is_relative_to(mount):
            real_chmod(path, mode, **options)
        elif chmod_errno:
            raise OSError(chmod_errno, os.strerror(chmod_errno))

    monkeypatch.setattr(os, "mkdir", mkdir_ignoring_mode)
    monkeypatch.setattr(os, "chmod", chmod_outside_mount)
    assert run_job(output="bucket/out").private_dir.is_relative_to(state_home)
    assert [path.name for path in mount.iterdir()] == ["out"]


@pytest.mark.parametrize(
    ("source", "output", "options"),
    [
        ("clinic", "clinic", {}),
        ("clinic", "clinic/out", {}),
        ("clinic/ann", "clinic", {}),
        (SINGLE_INPUT, SINGLE_INPUT, {}),
        ("kaldi", "clinic", {}),
        ("clinic", "link/out", {}),
        ("clinic", "out", {"key_file": "out/key"}),
        ("clinic", "out", {"private_dir": "out/private"}),
        ("clinic", "out", {"private_dir": "clinic/private"}),
    ],
)
def test_overlapping_paths_are_refused(source, output, options):
    Path("link").symlink_to("clinic")
    before = read_directory_tree(Path())
    with pytest.raises(UsageError, match="overlaps"):
        run_job(source, output, **options)
    assert read_directory_tree(Path()) == before


@pytest.mark.parametrize("url", ["gs://bucket/a", Path("s3://bucket/a")])
@pytest.mark.parametrize("parameter", ["source", "output", "key_file", "private_dir", "rttm"])
def test_urls_are_refused(parameter, url):
    with pytest.raises(UsageError, match="is a URL"):
        run_job(**{parameter: url})
    assert sorted(path.name for path in Path().iterdir()) == ["clinic", "kaldi"]


def test_a_url_for_the_weights_is_refused():
    with pytest.raises(UsageError, match="is a URL"):
        Anonymizer(weights_dir="gs://bucket/weights")


STRAY_NAMES = ["original.wav", "speech.ac3", "x.partial", ".x.wav.partial", "notes/.hidden", "text"]


@pytest.mark.parametrize("name", STRAY_NAMES)
def test_a_stray_refuses_a_new_job(name):
    write_noise(Path("out", name), format="WAV")
    with pytest.raises(UsageError, match=f"already holds {name}"):
        run_job()


@pytest.mark.parametrize("name", STRAY_NAMES)
def test_a_stray_in_a_resumed_job_is_reported_and_kept(name):
    run_job()
    write_noise(Path("out", name), format="WAV")
    assert [(row.output, row.status) for row in run_job().unexpected] == [(name, "stray")]
    assert Path("out", name).exists()


def test_a_link_to_a_directory_is_a_stray():
    run_job()
    Path("out/originals").symlink_to("../clinic")
    assert [row.output for row in run_job().unexpected] == ["originals"]


def test_a_copy_that_a_crash_left_incomplete_is_deleted():
    run_job(keep_names=True)
    Path("out/ann/.first.wav.partial").write_bytes(b"RIFF")
    assert run_job(keep_names=True).counts == {"ok": 3}
    assert len(read_directory_tree(Path("out"))) == 3


def test_the_output_of_a_removed_input_is_reported_until_deleted():
    run_job(keep_names=True)
    shutil.rmtree("clinic/bob")
    [row] = run_job(keep_names=True).unexpected
    assert (row.output, row.status) == ("bob/third.wav", "earlier")
    Path("out/bob/third.wav").unlink()
    assert run_job(keep_names=True).unexpected == []
    assert not Path("out/bob").exists()


def test_a_new_job_removes_the_empty_directories_of_the_earlier_one():
    run_job(keep_names=True)
    for path in list(Path("out").rglob("*.wav")):
        path.unlink()
    run_job()
    assert all(path.is_file() for path in Path("out").iterdir())


def test_a_removed_kaldi_list_is_reported():
    run_job("kaldi")
    Path("kaldi/text").unlink()
    assert [row.output for row in run_job("kaldi").unexpected] == ["text"]


def test_single_files_can_share_an_output_directory_while_their_inputs_exist():
    run_job(SINGLE_INPUT)
    assert run_job("clinic/bob/third.wav").unexpected == []
    Path(SINGLE_INPUT).unlink()
    assert len(run_job("clinic/bob/third.wav").unexpected) == 1
