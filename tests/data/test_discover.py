import unicodedata

import pytest
from helpers import write_noise

from vpjax.data.discovery import find_corpus


def test_audio_is_recognized_by_content_and_other_files_are_skipped(tmp_path):
    for name in ("Zoë/day 1/A.WAV", "no suffix", "wrong.txt"):
        write_noise(tmp_path / name, format="WAV")
    (tmp_path / "notes.txt").write_text("notes\n" * 500)
    (tmp_path / "._A.wav").write_bytes(b"\0\5\x16\7")
    corpus = find_corpus(tmp_path)
    speakers = {utterance.id: utterance.speaker for utterance in corpus.utterances}
    assert speakers == {"Zoë/day 1/A.WAV": "Zoë", "no suffix": "", "wrong.txt": ""}
    assert sorted(path.name for path in corpus.skipped) == ["._A.wav", "notes.txt"]


def test_symbolic_link_loop_is_not_followed(tmp_path):
    write_noise(tmp_path / "ann" / "a.wav")
    (tmp_path / "ann" / "loop").symlink_to(tmp_path)
    assert [utterance.id for utterance in find_corpus(tmp_path).utterances] == ["ann/a.wav"]


@pytest.mark.parametrize("name", ["a.ul", "a.AL", "a.ulaw", "a.g722", "a.gsm"])
def test_empty_file_with_a_headerless_suffix_is_an_input_and_not_skipped(tmp_path, name):
    (tmp_path / name).touch()
    assert [utterance.id for utterance in find_corpus(tmp_path).utterances] == [name]


def test_names_that_differ_only_in_unicode_form_stay_distinct(tmp_path):
    names = {unicodedata.normalize(form, "café.wav") for form in ("NFC", "NFD")}
    for name in names:
        write_noise(tmp_path / name)
    if len(list(tmp_path.iterdir())) == 1:
        pytest.skip("the file system normalizes names")
    assert {utterance.id for utterance in find_corpus(tmp_path).utterances} == names


def test_audio_track_applies_to_every_utterance(tmp_path):
    for name in ("a.wav", "b.wav"):
        write_noise(tmp_path / name)
    assert [utterance.audio.track for utterance in find_corpus(tmp_path, audio_track=1).utterances] == [1, 1]
