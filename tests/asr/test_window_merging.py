"""Tests of cutting audio into overlapping windows, and of merging the windows' words."""

import dataclasses

import numpy as np
import pytest
from helpers import build_words, generate_random_words

from vpjax.asr.window_merging import OVERLAP_SECONDS, WINDOW_SECONDS, merge_window
from vpjax.audio.stream import AudioStream
from vpjax.audio.windows import iter_windows


def simulate_window(rng, words, start, is_text_correct):
    """Returns the `words` as recognized in the window from `start`. Each word's `level_db` holds its index."""
    end = start + WINDOW_SECONDS
    recognized = []
    for index, word in enumerate(words):
        if word.end <= start or word.start >= end:
            continue
        text = word.text if is_text_correct else f"{word.text}{start}"
        if word.start < start or word.end > end:
            text = "garbled"
        recognized.append(dataclasses.replace(word.shift_time(rng.uniform(-0.03, 0.03)), text=text, level_db=index))
    return recognized


@pytest.mark.parametrize("seconds", [0, 1, 32, 33, 60, 100])
def test_windows_cover_every_sample(seconds):
    samples = np.arange(seconds * 100, dtype=np.float32)[:, None]
    windows = list(iter_windows(AudioStream.from_array(samples, 100), window_size=3200, overlap=400))
    new_samples = [window[400:] if start else window for start, window in windows]
    np.testing.assert_array_equal(np.concatenate(new_samples), samples)
    assert all(len(window) <= 3200 for _, window in windows)


@pytest.mark.parametrize("is_text_correct", [True, False])
@pytest.mark.parametrize("seed", range(5))
def test_ten_minutes_without_a_pause_keep_each_word_once(seed, is_text_correct):
    rng = np.random.default_rng(seed)
    words = generate_random_words(rng, 1500, pause_probability=0)
    hop_seconds = WINDOW_SECONDS - OVERLAP_SECONDS
    merged = simulate_window(rng, words, 0, is_text_correct)
    for start in range(hop_seconds, int(words[-1].end), hop_seconds):
        merge_window(merged, simulate_window(rng, words, start, is_text_correct), start)
    assert [word.level_db for word in merged] == list(range(1500))


def test_words_that_only_one_window_recognized_are_kept():
    words = build_words("one two three four five six seven eight", start=28.4)
    merged = list(words)
    merge_window(merged, [], 28)
    assert merged == words
