"""A published text loses what its audio loses."""

import pytest

from vpjax.asr.types import Word
from vpjax.diarization.types import SpeakerTrack
from vpjax.pipeline.text_redaction import build_text_passage, find_text_spans, mark_text_passages
from vpjax.redaction.redactor import PiiRedactor


def redact_text(text, spoken_text="", is_reviewed=False):
    """Returns `text` with `_` for each removed word. In `spoken_text`, a `*` marks a removed word."""
    words = [
        Word(word.strip("*"), index, index + 1, redaction="account" if "*" in word else "")
        for index, word in enumerate(spoken_text.split())
    ]
    [kinds] = mark_text_passages([build_text_passage(text, 4.0, 0.0, "")], [PiiRedactor(tagger=None)])
    texts = text.split()
    for span in find_text_spans(text, kinds, [SpeakerTrack((), (0,), words)], is_reviewed):
        texts[span.first_index : span.end_index] = "_" * (span.end_index - span.first_index)
    return " ".join(texts)


@pytest.mark.parametrize("is_reviewed", [False, True])
@pytest.mark.parametrize(
    ("text", "spoken_text", "expected"),
    [
        ("IT SAYS FORTY TWO ELEVEN", "it says *forty *two *eleven", "IT SAYS _ _ _"),
        ("Blue-Sky in Area 51.", "*blue *sky in *area *fifty *one", "_ in _ _"),
        ("AT THE MILL AND THE DOG", "at *the *mill and the dog", "AT _ _ AND THE DOG"),
        ("ask quorrel about it", "ask *coral about it", "ask _ about it"),
        ("ask vex quorrel about it", "ask *vex about it", "ask _ _ about it"),
    ],
)
def test_words_that_align_with_removed_ones_are_removed(text, spoken_text, expected, is_reviewed):
    assert redact_text(text, spoken_text, is_reviewed) == expected


@pytest.mark.parametrize(("is_reviewed", "expected"), [(True, "YES _ _ _"), (False, "YES I WAS ILL")])
def test_words_that_a_reviewer_deleted_are_removed(is_reviewed, expected):
    assert redact_text("YES I WAS ILL", "yes", is_reviewed) == expected


@pytest.mark.parametrize("tag", ["[noise]", "<unk>", "[vocalized-noise]", "{breath}"])
def test_a_tag_does_not_divide_a_number(tag):
    assert redact_text(f"it is four two {tag} one one {tag} thanks") == f"it is _ _ _ _ _ {tag} thanks"
