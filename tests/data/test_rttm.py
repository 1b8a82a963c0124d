import unicodedata
from pathlib import Path

import pytest
from helpers import write_noise

from vpjax import UsageError
from vpjax.data.discovery import find_corpus
from vpjax.data.rttm import Turn, read_rttm

RTTM = "SPEAKER a 1 0.5 1.0 <NA> <NA> ann <NA> <NA>\nSPEAKER a 1 2.0 1.5 <NA> <NA> bob <NA> <NA>\n"
TURNS = (Turn(0.5, 1.5, "ann"), Turn(2.0, 3.5, "bob"))
CALL_SIDES = "call-A sph2pipe -c 1 call.sph |\ncall-B sph2pipe -c 2 call.sph |"


def write_rttm(directory, text):
    path = directory / "turns.rttm"
    path.write_text(text, encoding="utf-8")
    return path


def format_rttm(*rows):
    """Formats one turn of 1 s for each of `rows`, which hold a recording, a channel and a speaker."""
    return "".join(f"SPEAKER {name} {channel} 0 1 <NA> <NA> {speaker} <NA> <NA>\n" for name, channel, speaker in rows)


def format_labels(*line_ends):
    return "".join(f"SPEAKER a 1 {index} 1 <NA> <NA> {line_end}\n" for index, line_end in enumerate(line_ends))


def find_kaldi_turns(directory, lists, rttm):
    for name, text in lists.items():
        (directory / name).write_text(text)
    return [utterance.turns for utterance in find_corpus(directory, write_rttm(directory, rttm)).utterances]


def find_kaldi_speakers(directory, lists, rttm):
    return [[turn.speaker for turn in turns] for turns in find_kaldi_turns(directory, lists, rttm)]


def test_encoding_and_whitespace_do_not_change_the_turns(tmp_path, encode_variant):
    (tmp_path / "turns.rttm").write_bytes(encode_variant(RTTM))
    assert read_rttm(tmp_path / "turns.rttm") == {"a": TURNS}


def test_comments_and_other_line_types_are_ignored(tmp_path):
    text = ";; note\nSPKR-INFO a 1 <NA> <NA> <NA> unknown ann <NA>\n" + RTTM.replace("SPEAKER", "speaker")
    assert read_rttm(write_rttm(tmp_path, text)) == {"a": TURNS}


@pytest.mark.parametrize(
    ("line_ends", "expected"),
    [
        (["Speaker 009 <NA>", "Speaker 012 <NA>"], ["Speaker 009", "Speaker 012"]),
        (["Speaker 0 <NA>", "Speaker 1 <NA>"], ["Speaker 0", "Speaker 1"]),
        (["Speaker 1", "Speaker 2"], ["Speaker 1", "Speaker 2"]),
        (["Guest 1 <NA> <NA>", "Guest 2 0.9 <NA>"], ["Guest 1", "Guest 2"]),
        (["Dr Ann Lee <NA> <NA>", "Dr Bob <NA>", "Dr B"], ["Dr Ann Lee", "Dr Bob", "Dr B"]),
        (["ann 0.9 <NA>", "ann 1 <NA>", "ann 1e-3", "ann", "7 <NA> <NA>"], ["ann", "ann", "ann", "ann", "7"]),
    ],
)
def test_label_keeps_its_spaces_and_excludes_the_confidence(tmp_path, line_ends, expected):
    turns = read_rttm(write_rttm(tmp_path, format_labels(*line_ends)))["a"]
    assert [turn.speaker for turn in turns] == expected


def test_number_that_could_be_a_confidence_or_part_of_a_label_is_an_error(tmp_path):
    with pytest.raises(UsageError, match=r"line 2: in `Guest 2`"):
        read_rttm(write_rttm(tmp_path, format_labels("Guest 1 <NA>", "Guest 2 <NA>")))


@pytest.mark.parametrize("name", ["my call", "call 1", "call 1 2"])
def test_space_in_a_recording_name_is_an_error(tmp_path, name):
    with pytest.raises(UsageError, match="line 1 must read"):
        read_rttm(write_rttm(tmp_path, format_rttm((name, 1, "ann"))))


def test_tab_separated_fields_may_contain_spaces(tmp_path):
    text = "SPEAKER\tmy call\t1\t0\t1\t<NA>\t<NA>\tGuest 1\t<NA>\n"
    assert read_rttm(write_rttm(tmp_path, text)) == {"my_call": (Turn(0, 1, "Guest 1"),)}


def test_files_without_turns_are_kept_and_named(tmp_path, caplog):
    for name in ("a.wav", "b.wav"):
        write_noise(tmp_path / "in" / name)
    corpus = find_corpus(tmp_path / "in", write_rttm(tmp_path, RTTM))
    assert [utterance.turns for utterance in corpus.utterances] == [TURNS, ()]
    assert "without it: b.wav" in caplog.text


def test_recordings_that_match_no_input_are_named(tmp_path, caplog):
    find_corpus(write_noise(tmp_path / "a.wav"), write_rttm(tmp_path, RTTM + format_rttm(("other", 1, "eve"))))
    assert "match no input: other" in caplog.text


def test_rttm_that_matches_no_input_is_an_error(tmp_path):
    with pytest.raises(UsageError, match=r"no turns for any input\. It names a, and would call .*b\.wav b\."):
        find_corpus(write_noise(tmp_path / "b.wav"), write_rttm(tmp_path, RTTM))


def test_name_that_fits_two_files_is_an_error(tmp_path):
    for name in ("x/a.wav", "y/a.wav"):
        write_noise(tmp_path / "in" / name)
    with pytest.raises(UsageError, match="a could be"):
        find_corpus(tmp_path / "in", write_rttm(tmp_path, RTTM))


def test_name_matches_a_file_in_another_unicode_form(tmp_path):
    path = write_noise(tmp_path / unicodedata.normalize("NFD", "café.wav"))
    rttm = write_rttm(tmp_path, format_rttm((unicodedata.normalize("NFC", "café"), 1, "ann")))
    assert find_corpus(path, rttm).utterances[0].turns == (Turn(0, 1, "ann"),)


@pytest.mark.usefixtures("call_samples")
@pytest.mark.parametrize("channels", [("1", "2"), ("A", "B"), ("0", "1")])
@pytest.mark.parametrize(
    "lists",
    [
        {"wav.scp": CALL_SIDES},
        {"wav.scp": "r1 call.wav\nr2 call.wav", "reco2file_and_channel": "r1 call A\nr2 call B"},
        {"wav.scp": "r1 mono.wav\nr2 mono2.wav", "reco2file_and_channel": "r1 call A\nr2 call B"},
        {"wav.scp": "call call.wav", "segments": "u1 call 0 1 0\nu2 call 0 1 1"},
    ],
)
def test_each_side_of_a_call_gets_the_turns_of_its_channel(tmp_path, lists, channels):
    Path("mono2.wav").write_bytes(Path("mono.wav").read_bytes())
    rttm = format_rttm(("call", channels[0], "ann"), ("call", channels[1], "bob"))
    assert find_kaldi_speakers(tmp_path, lists, rttm) == [["ann"], ["bob"]]


def test_turns_under_the_id_of_one_side_apply_whatever_their_channel(tmp_path):
    rttm = format_rttm(("call-A", 1, "ann"), ("call-B", 1, "bob"))
    assert find_kaldi_speakers(tmp_path, {"wav.scp": CALL_SIDES}, rttm) == [["ann"], ["bob"]]


def test_side_without_turns_does_not_get_those_of_the_other_side(tmp_path):
    assert find_kaldi_speakers(tmp_path, {"wav.scp": CALL_SIDES}, format_rttm(("call", 1, "ann"))) == [["ann"], []]


@pytest.mark.parametrize(("name", "expected_start"), [("r", -0.25), ("call", -0.75)])
def test_times_count_from_the_trimmed_recording_or_the_file_that_is_named(tmp_path, name, expected_start):
    lists = {"wav.scp": "r sox call.wav -t wav - trim 0.5 |", "segments": "u r 0.25 1"}
    [[turn]] = find_kaldi_turns(tmp_path, lists, format_rttm((name, 1, "ann")))
    assert (turn.start, turn.end) == (expected_start, expected_start + 1)
