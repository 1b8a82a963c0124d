"""Transcripts for review and captions: writing them, and reading them back after a person's or an editor's changes."""

import dataclasses
import random
import re

import pytest

from vpjax.data import transcript_notation, webvtt
from vpjax.data.cue_writer import format_captions, format_transcript
from vpjax.data.cues import Cue, CueWord
from vpjax.data.rttm import Turn, read_rttm
from vpjax.data.transcript_reader import read_transcript
from vpjax.errors import UsageError
from vpjax.redaction.types import KINDS

AUDIO_DIGEST = "0123456789ab"


def build_cue(start, end, speaker, text, channel=None):
    """Returns a cue whose words are like `hello` or, if redacted, `ann/person`."""
    words = [word.partition("/") for word in text.split()]
    return Cue(start, end, speaker, tuple(CueWord(word, redaction=kind) for word, _, kind in words), channel)


def describe_words(cues):
    return " ".join(f"{word.text}/{word.redaction}".rstrip("/") for cue in cues for word in cue.words)


def list_attributed_words(cues):
    return [(cue.speaker, cue.channel, word) for cue in cues for word in cue.words]


def write_transcript(directory, cues, edit=lambda text: text):
    files = format_transcript("call", cues, AUDIO_DIGEST)
    (directory / "call.rttm").write_bytes(files[".rttm"])
    content = edit(files[".vtt"].decode())
    (directory / "call.vtt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory / "call.vtt"


def read_text(directory, *cue_texts):
    """Reads a transcript without an RTTM file, whose first cue's text is on line 4."""
    blocks = [f"00:{index:02}.000 --> 00:{index:02}.900\n{text}" for index, text in enumerate(cue_texts)]
    (directory / "typed.vtt").write_text("\n\n".join(["WEBVTT", *blocks]))
    return read_transcript(directory / "typed.vtt")


MONO = (
    build_cue(0.5, 2.25, "speaker1", "hello i am ann/person lee/person"),
    build_cue(2.5, 3.0, "speaker2", "yes"),
    build_cue(3.5, 6.0, "speaker1", "call five/phone five/phone today"),
    Cue(7.0, 8.0),
    build_cue(3661.5, 3662.0, "speaker2", "note that it's fine"),
)
STEREO = tuple(dataclasses.replace(cue, channel=int(cue.speaker[-1]) - 1) if cue.words else cue for cue in MONO)
SINGLE = tuple(dataclasses.replace(cue, speaker="speaker1") if cue.words else cue for cue in MONO)


def split_blocks(text):
    blocks = text.strip().split("\n\n")
    return blocks[:3], blocks[3:]


def number_cues(text):
    header, cues = split_blocks(text)
    return "\n\n".join([*header, *(f"{number}\n{cue}" for number, cue in enumerate(cues, 1))])


def convert_to_subrip(text):
    text = "\n\n".join(split_blocks(number_cues(text))[1])
    return re.sub(r"(\d)\.(\d)", r"\1,\2", strip_tags(text))


def strip_tags(text):
    return re.sub("<[^>]*>", "", text)


def strip_prefixes(text):
    return re.sub(r"speaker\d( \(channel \d\))?: ", "", text)


def reverse_cues(text):
    header, cues = split_blocks(text)
    return "\n\n".join([*header, *cues[::-1]])


REWRITES = {
    "none": lambda text: text,
    "byte order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "cue numbers": number_cues,
    "cue names": lambda text: re.sub(r"(?m)^(?=\d.*-->)", "a cue\n", text),
    "SubRip": convert_to_subrip,
    "no empty lines": lambda text: re.sub("\n+", "\n", number_cues(text)),
    "double spacing": lambda text: number_cues(text).replace("\n", "\n\n"),
    "no hours": lambda text: re.sub(r"(?<![\d:])00:(?=\d\d:)", "", text),
    "cue settings": lambda text: re.sub("(--> .*)", r"\1 align:start position:10%", text),
    "no tags": strip_tags,
    "no prefixes": strip_prefixes,
    "no labels": lambda text: strip_tags(strip_prefixes(text)),
    "closed tags with classes": lambda text: re.sub("<v (.*)", r"<v.loud \1</v>", text),
    "escaped tags": lambda text: re.sub("<(v .*?)>", r"&lt;\1&gt;", text),
    "styling": lambda text: text.replace("hello", r'{\an8}<i>hel<00:00.600>lo</i>&nbsp;<font color="red"></font>'),
    "styling in a mark": lambda text: text.replace("[person: ann lee]", "<b>[</b>person: <c.x>ann</c> lee]"),
    "wrapped lines": lambda text: text.replace("i am [person: ann lee]", "i\nam [person:\nann<br>lee]"),
    "letter case": lambda text: text.replace("speaker1:", "Speaker 1:").replace("[person: ann", "[Name : Ann"),
    "dialogue dashes": lambda text: re.sub("(<v .*?>)", r"\1- ", text),
    "reordered cues": reverse_cues,
    "a note between cues": lambda text: text.replace("yes\n", "yes\n\nNOTE ask bob\nabout this\n"),
    "merged cues": lambda text: re.sub(r"02\.250(\n.*)\n\n.*\n", r"03.000\1\n", text),
    "merged lines": lambda text: re.sub(r"02\.250(\n.*)\n\n.*\n", r"03.000\1 ", text),
}


@pytest.mark.parametrize("cues", [MONO, STEREO, SINGLE], ids=["mono", "stereo", "single"])
@pytest.mark.parametrize("rewrite", REWRITES.values(), ids=REWRITES)
def test_editors_rewrite_gives_the_same_cues(tmp_path, cues, rewrite):
    assert read_transcript(write_transcript(tmp_path, cues, rewrite), AUDIO_DIGEST) == cues


@pytest.mark.parametrize("cues", [MONO, STEREO])
def test_transcript_without_tags_notes_or_rttm_file_keeps_speakers_and_channels(tmp_path, cues):
    path = write_transcript(tmp_path, cues, convert_to_subrip)
    path.with_suffix(".rttm").unlink()
    assert read_transcript(path) == cues


def test_transcript_shows_speakers_redactions_and_uncertain_words(tmp_path):
    words = (CueWord("hi", 0.3), CueWord("ann", 0.5, "person"), CueWord("<b>&"))
    files = format_transcript("a call", [Cue(1, 2, "speaker1", words, 1)], AUDIO_DIGEST)
    expected = "00:00:01.000 --> 00:00:02.000\n<v speaker1>speaker1 (channel 2): hi(?) [person: ann(?)] &lt;b&gt;&amp;"
    assert files[".vtt"].decode().endswith(f"\n\n{expected}\n\n")
    assert files[".rttm"] == b"SPEAKER a_call 2 1.000 1.000 <NA> <NA> speaker1 <NA> <NA>\n"


def test_random_transcripts_survive_a_round_trip(tmp_path):
    rng = random.Random(0)
    vocabulary = ["a", "note", "person", "speaker", "one", "it's", "dr", "may", "style", "channel"]
    for _ in range(60):
        channels = {f"speaker{number}": rng.choice([None, 0, 1]) for number in range(1, rng.randint(2, 4))}
        cues = []
        for index in range(rng.randint(0, 8)):
            speaker = rng.choice(list(channels))
            words = [CueWord(rng.choice(vocabulary), 1.0, rng.choice(["", "", *KINDS])) for _ in range(4)]
            cues.append(Cue(index / 2, index / 2 + rng.randint(1, 8) / 4, speaker, tuple(words), channels[speaker]))
        assert read_transcript(write_transcript(tmp_path, cues)) == tuple(cues)


def test_labels_with_markup_or_similar_spelling_stay_distinct(tmp_path):
    labels = ["Ann <Lee>", "A", "a", "7", "person", "x: y-->", "", "Well"]
    cues = [build_cue(index, index + 1, label, "hello") for index, label in enumerate(labels)]
    read_cues = read_transcript(write_transcript(tmp_path, cues))
    assert len({cue.speaker for cue in read_cues}) == len(labels)
    assert describe_words(read_cues) == describe_words(cues)


@pytest.mark.parametrize("cues", [MONO, STEREO])
@pytest.mark.parametrize("second_half", ["am [person: ann lee]", "lee]"])
def test_split_cue_keeps_its_speaker_channel_and_redaction(tmp_path, cues, second_half):
    def split_cue(text):
        header, [first_cue, *other_cues] = split_blocks(text)
        first_half = first_cue.removesuffix(second_half).replace("02.250", "01.000")
        return "\n\n".join([*header, first_half, f"00:01.000 --> 00:02.250\n{second_half}", *other_cues])

    read_cues = read_transcript(write_transcript(tmp_path, cues, split_cue))
    assert list_attributed_words(read_cues) == list_attributed_words(cues)


def test_retimed_cues_keep_their_words_and_speakers(tmp_path):
    path = write_transcript(tmp_path, STEREO, lambda text: text.replace("00:00:0", "00:00:1"))
    assert list_attributed_words(read_transcript(path)) == list_attributed_words(STEREO)


@pytest.mark.parametrize(
    ("new_start", "expected"),
    [
        ("<v speaker1>speaker2: ", "speaker1"),
        ("<v speaker2>speaker1: ", "speaker1"),
        ("<v speaker2>Dr. Ann Lee: ", "dr.annlee"),
        ("<v Ann &amp; Bo>", "ann&bo"),
        ("ann:", "ann"),
    ],
)
def test_edited_tag_or_prefix_changes_the_speaker(tmp_path, new_start, expected):
    path = write_transcript(tmp_path, MONO, lambda text: text.replace("<v speaker2>speaker2: yes", f"{new_start}yes"))
    assert read_transcript(path) == (MONO[0], dataclasses.replace(MONO[1], speaker=expected), *MONO[2:])


def test_edited_rttm_file_changes_the_speaker_unless_the_transcript_contradicts_it(tmp_path):
    path = write_transcript(tmp_path, MONO, lambda text: text.replace("yes", "no"))
    rttm_path = path.with_suffix(".rttm")
    rttm_path.write_text(rttm_path.read_text().replace("speaker2", "speaker3", 1))
    assert read_transcript(path)[1] == build_cue(2.5, 3.0, "speaker3", "no")
    path.write_text(path.read_text().replace("<v speaker2>speaker2: no", "Bob: no"))
    with pytest.raises(UsageError, match="both files were edited"):
        read_transcript(path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I am [Ann Lee].", "i am ann/term lee/term"),
        (
            "[ann]'s cat(?) (laughs) [Date of birth: 5 May]",
            "ann/term cat fifth/date_of_birth of/date_of_birth may/date_of_birth",
        ),
        ("dial [phone:012]", "dial zero/phone one/phone two/phone"),
        ("at [9:15] or ［ann］", "at nine/term fifteen/term or ann/term"),
        ("[term: account] (mine)", "account/term mine"),
        ("He said: go", "he said go"),
        ("Well: at 3:30", "well at three thirty"),
        ("10:30 is fine", "ten thirty is fine"),
        ("Ann Lee: 2 &lt; 3", "two three"),
    ],
)
def test_typed_text_gives_spoken_words_and_redactions(tmp_path, text, expected):
    assert describe_words(read_text(tmp_path, text)) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("i am [person: zelda", "not closed"),
        ("i am person: zelda]", "outside square brackets"),
        ("i am zelda]", "has no"),
        ("[[zelda]]", "not closed"),
        ("[zelda [lee]", "not closed"),
        ("[person] zelda", "only a kind"),
        ("[person:] zelda", "no words"),
        ("[] zelda", "no words"),
        ("[zelda: lee]", "must be one of"),
        ("[zel]da", "inside a word"),
        ("(person: zelda)", "outside square brackets"),
        ("phone number: zelda", "outside square brackets"),
        ("{zelda}", "only square brackets"),
        ("<zelda>", "angle brackets"),
        ("&lt;zelda&gt;", "only square brackets"),
        ("<v zelda hello", "angle brackets"),
        ("zelda lee: hello", "could be a speaker's label"),
        ("<v zelda>bob: hello", "two speakers"),
        ("00:05.000 -> 00:06.000 zelda", "times must read"),
    ],
)
def test_ambiguous_text_is_an_error_that_names_the_line_and_quotes_nothing(tmp_path, text, cause):
    with pytest.raises(UsageError, match=f"typed.vtt, line 7: .*{cause}") as error:
        read_text(tmp_path, "hello", text, "and more", "[other words]")
    assert "zelda" not in str(error.value)


def test_deleting_any_bracket_is_an_error(tmp_path):
    text = write_transcript(tmp_path, MONO).read_text()
    for bracket in re.compile(r"[][]").finditer(text, text.index("-->")):
        (tmp_path / "call.vtt").write_text(text[: bracket.start()] + text[bracket.end() :])
        with pytest.raises(UsageError, match=r"call\.vtt, line"):
            read_transcript(tmp_path / "call.vtt")


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: text.replace("format 1", "format 2"), "Upgrade vpjax"),
        (lambda text: text.replace(AUDIO_DIGEST, "f" * 12), "made from other audio"),
        (lambda text: text.replace("yes", "yes\n\nand more\n"), "in no cue"),
        (lambda text: text.replace("02.250", "00.250"), "doesn't end after"),
        (lambda text: text.replace("yes", "a " * webvtt.MAX_CUE_CHARACTERS), "Split it"),
        (lambda text: text.replace("yes", "café").encode("latin-1"), "Save it as UTF-8"),
        (lambda text: "", "not a WebVTT file"),
    ],
)
def test_damaged_file_is_refused(tmp_path, edit, cause):
    with pytest.raises(UsageError, match=cause):
        read_transcript(write_transcript(tmp_path, MONO, edit), AUDIO_DIGEST)


def test_notation_has_every_kind_of_redaction():
    assert tuple(transcript_notation.KINDS) == KINDS


def test_captions_number_the_speakers_and_mark_redactions_and_wordless_sound(tmp_path):
    cues = [
        Cue(2, 3, "bob", (CueWord("a-->b<i>", 0.1), CueWord("jo", redaction="person")), 1),
        Cue(0, 1, "zelda", (CueWord("born"), CueWord("", redaction="date_of_birth"))),
        Cue(4, 5),
    ]
    files = format_captions("out", cues)
    assert files[".vtt"].decode().split("\n\n")[2:] == [
        "00:00:00.000 --> 00:00:01.000\n<v speaker1>born [redacted: date of birth]",
        "00:00:02.000 --> 00:00:03.000\n<v speaker2>a--&gt;b&lt;i&gt; [pseudonym: jo]",
        "00:00:04.000 --> 00:00:05.000\n(sound without words)",
        "",
    ]
    (tmp_path / "out.rttm").write_bytes(files[".rttm"])
    assert read_rttm(tmp_path / "out.rttm") == {"out": (Turn(0, 1, "speaker1", 0), Turn(2, 3, "speaker2", 1))}
