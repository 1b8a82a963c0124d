"""Tests of choosing when each phrase is spoken."""

import numpy as np
import pytest

from vpjax.asr.types import Word
from vpjax.pipeline.scheduling import SpokenPhrase, schedule_phrases
from vpjax.tts.phrasing import Phrase


def build_spoken_phrase(source_start, source_end, output_seconds):
    words = [Word("a", source_start, source_start + 0.1), Word("b", source_end - 0.3, source_end)]
    phrase = Phrase(words, ["a", "b"], starts_turn=True)
    return SpokenPhrase(
        np.zeros(0), (0,), 0.0, phrase, (0.0, output_seconds), word_intervals=np.zeros((2, 2)), track_index=0
    )


def test_anchored_turns_keep_their_order_and_return_to_the_source_time():
    phrases = [
        build_spoken_phrase(1.1, 3, output_seconds=4),
        build_spoken_phrase(3.2, 5, output_seconds=2),
        build_spoken_phrase(4.0, 4.6, output_seconds=1),
        build_spoken_phrase(600.2, 601, output_seconds=1),
    ]
    scheduled = schedule_phrases(phrases, anchor_turns=True, anchor_all=True)
    assert [phrase.start_seconds for phrase in scheduled] == pytest.approx([1.0, 5.3, 5.3, 600.0])


def test_an_unanchored_phrase_starts_at_zero():
    [phrase] = schedule_phrases([build_spoken_phrase(7, 9, output_seconds=2)], anchor_turns=False, anchor_all=False)
    assert phrase.start_seconds == 0
