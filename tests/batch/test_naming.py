"""Output names and Kaldi lists."""

import unicodedata
from pathlib import Path

import pytest
import soundfile
from batch.job_support import read_kaldi_table, read_name_map, run_job
from helpers import read_directory_tree, write_noise

from vpjax import UsageError

pytestmark = pytest.mark.usefixtures("workspace")

NFC_NAME = unicodedata.normalize("NFC", "café.wav")
NFD_NAME = unicodedata.normalize("NFD", "café.wav")


def test_files_are_converted_in_the_order_of_their_output_names(fake_pipeline):
    report = run_job()
    assert fake_pipeline.recording_names == [row.name for row in sorted(report.rows, key=lambda row: row.output)]


def test_keep_names_keeps_the_relative_paths():
    run_job(keep_names=True)
    assert list(read_directory_tree(Path("out"))) == ["ann/first.wav", "ann/second.wav", "bob/third.wav"]


def test_the_key_and_scope_determine_the_output():
    run_job(output="first", key_file="key")
    run_job(output="repeated", key_file="key")
    run_job(output="other_scope", key_file="key", scope="trial")
    run_job(output="other_key")
    expected = read_directory_tree(Path("first"))
    assert read_directory_tree(Path("repeated")) == expected
    assert not expected.keys() & read_directory_tree(Path("other_scope")).keys()
    assert not expected.keys() & read_directory_tree(Path("other_key")).keys()
    assert not Path("first.private/key").exists()


@pytest.mark.parametrize(
    ("first", "second", "keep_names"),
    [
        (NFC_NAME, NFD_NAME, False),
        (NFD_NAME, NFC_NAME, False),
        (NFD_NAME, NFC_NAME, True),
        ("a.flac", "a.wav", True),
        ("a.wav", "a.flac", True),
        ("a.wav", "A.wav", True),
    ],
)
def test_colliding_names_all_convert_and_keep_their_outputs(first, second, keep_names):
    write_noise(Path("in", first), seconds=0.1)
    [first_row] = run_job("in", keep_names=keep_names).rows
    write_noise(Path("in", second), seconds=0.2)
    report = run_job("in", keep_names=keep_names)
    assert report.counts == {"ok": 2}
    outputs = {row.name: row.output for row in report.rows}
    assert outputs[first] == first_row.output
    assert soundfile.info(Path("out", outputs[first])).duration == 0.1
    assert soundfile.info(Path("out", outputs[second])).duration == 0.2

    Path("in", first).unlink()
    Path("out", outputs[first]).unlink()
    assert [row.output for row in run_job("in", keep_names=keep_names).rows] == [outputs[second]]


def test_nfc_and_nfd_names_get_different_pseudo_speakers():
    write_noise(Path("in", NFC_NAME))
    write_noise(Path("in", NFD_NAME))
    run_job("in")
    assert len(set(read_directory_tree(Path("out")).values())) == 2


def test_a_file_does_not_take_the_path_of_a_directory():
    write_noise(Path("in/a.flac"))
    write_noise(Path("in/a.wav/b.wav"))
    assert run_job("in", keep_names=True).counts == {"ok": 2}


def test_an_overlong_name_fails_alone():
    write_noise(Path("clinic", "x" * 252 + ".au"))
    for _ in range(2):
        report = run_job(keep_names=True)
        assert report.counts == {"ok": 3, "failed": 1}
        assert "File name too long" in report.failed[0].cause
    assert len(read_name_map()) == 3


@pytest.mark.parametrize(("level", "speaker_count"), [("utterance", 3), ("speaker", 2)])
def test_a_kaldi_directory_gets_new_ids(level, speaker_count):
    run_job("kaldi", level=level)
    assert sorted(path.name for path in Path("out").iterdir()) == ["spk2utt", "text", "utt2spk", "wav", "wav.scp"]
    lists = "".join(path.read_text() for path in Path("out").iterdir() if path.is_file())
    assert not any(secret in lists for secret in ("ann", "bob", "clinic", "kaldi", "u0"))
    paths = read_kaldi_table("out/wav.scp")
    sample_counts = {text: soundfile.info(paths[key]).frames for key, text in read_kaldi_table("out/text").items()}
    assert sample_counts == {"ONE": 1600, "TWO": 3200, "THREE": 4800}
    assert len(read_kaldi_table("out/spk2utt")) == speaker_count
    speakers = list(read_kaldi_table("out/utt2spk").values())
    assert speakers == sorted(speakers)


def test_keep_names_copies_the_kaldi_lists():
    run_job("kaldi", keep_names=True)
    for name in ("utt2spk", "text", "spk2gender", "trials"):
        assert Path("out", name).read_text() == Path("kaldi", name).read_text()
    assert read_kaldi_table("out/wav.scp") == {f"u{index}": f"out/wav/u{index}.wav" for index in range(3)}
    assert not Path("out/feats.scp").exists()


def test_a_kaldi_id_with_a_slash_is_refused():
    Path("escape").mkdir()
    Path("escape/wav.scp").write_text("../../escape clinic/ann/first.wav\n")
    with pytest.raises(UsageError, match="slash"):
        run_job("escape", keep_names=True)


def test_speaker_level_needs_speakers():
    with pytest.raises(UsageError, match=r"speaker of first\.wav"):
        run_job("clinic/ann", level="speaker")
