"""Tests of the default system, end to end, with the public weights."""

import warnings
from pathlib import Path

import jiwer
import numpy as np
import parselmouth
import pytest
import soxr
from helpers import (
    EXAMPLE_TEXT,
    SPEECH,
    compute_peak_correlation,
    join_words,
    load_real_clips,
    needs_speech,
    parse_intervals,
    read_mono_waveform,
    read_samples,
)

import vpjax
from vpjax.pipeline.cascade import CascadeTransform

pytestmark = pytest.mark.weights

SECONDS = np.arange(32000) / 16000
TONE = np.sin(2765 * SECONDS)


def extract_f0(waveform):
    return parselmouth.Sound(waveform.astype(float), 16000).to_pitch(0.01, 75, 500).selected_array["frequency"]


def compute_f0_correlation(first, second):
    contours = np.stack([extract_f0(first), extract_f0(second)])
    return np.corrcoef(contours[:, (contours > 0).all(axis=0)])[0, 1]


@pytest.mark.parametrize("keep", ["words", "timing", "prosody"])
def test_the_output_has_the_words_but_not_the_waveform_of_the_source(anonymizers, transcribe_channels, example, keep):
    output = anonymizers[keep](example, 16000, name="example")
    [source_words] = transcribe_channels(example)
    [output_words] = transcribe_channels(output)
    assert join_words(source_words) == join_words(output_words) == EXAMPLE_TEXT
    assert compute_peak_correlation(output, example) < 0.3
    if keep != "words":
        assert len(output) == len(example)
        word_pairs = zip(source_words, output_words, strict=True)
        assert np.median([abs(before.start - after.start) for before, after in word_pairs]) < 0.05


@needs_speech
def test_real_speech_keeps_its_words_and_intonation(anonymizers, transcribe_channels):
    clips, texts = zip(*load_real_clips(4), strict=True)
    outputs = anonymizers["prosody"].arrays(clips, 16000, names=list("abcd"))
    assert jiwer.wer(list(texts), [join_words(transcribe_channels(output)[0]) for output in outputs]) < 0.1
    assert np.median(list(map(compute_f0_correlation, clips, outputs))) > 0.8


@pytest.mark.filterwarnings("ignore::vpjax.DoubtfulResult")
def test_the_output_depends_on_the_name_and_not_on_the_batch_or_the_gain(anonymizers, example):
    anonymizer = anonymizers["words"]
    expected = anonymizer(example, 16000, name="a")
    clips = [example[8000:12800], np.zeros(0), example / 4, example]
    short, empty, attenuated, renamed = anonymizer.arrays(clips, 16000, names=["x", "y", "a", "b"])
    assert np.isfinite(short).all()
    assert empty.shape == (0,)
    np.testing.assert_array_equal(attenuated, expected)
    assert not np.array_equal(renamed, expected)


def test_a_speaker_has_one_pseudo_speaker_per_scope(default_asr, key_file, example):
    anonymizer = vpjax.Anonymizer(level="speaker", key_file=key_file, asr=default_asr)
    clip = example[:36000]
    first, second = anonymizer.arrays([clip, clip], 16000, names=["1", "2"], speakers=["ann", "ann"])
    np.testing.assert_array_equal(first, second)
    assert not np.array_equal(first, anonymizer(clip, 16000, speaker="ann", scope="trial"))


def test_an_int16_array_keeps_its_sample_rate_and_length(anonymizers, example):
    samples = (soxr.resample(example, 16000, 44100)[:-7] * 32767).astype(np.int16)
    output = anonymizers["timing"](samples, 44100)
    assert output.shape == samples.shape
    assert output.dtype == np.float32
    assert 0.1 < np.abs(output).max() <= 1


@pytest.mark.parametrize(
    "samples",
    [np.zeros(32000), np.full(32000, 0.5), TONE, TONE[:80], SECONDS * 130 % 1, (SECONDS > 1).astype(float)],
    ids=["silence", "DC", "tone", "5 ms", "buzz", "step"],
)
def test_audio_without_speech_becomes_silence(anonymizers, samples):
    with warnings.catch_warnings(action="ignore", category=vpjax.DoubtfulResult):
        output = anonymizers["timing"](samples, 16000)
    assert output.shape == samples.shape
    assert not output.any()


def test_sound_without_words_is_doubtful(anonymizers):
    with pytest.warns(vpjax.DoubtfulResult, match="no English words"):
        anonymizers["words"](TONE, 16000)


def test_unintelligible_speech_is_refused(anonymizers, example):
    with pytest.raises(vpjax.AudioError, match="not English"):
        anonymizers["words"](example[::-1], 16000)


def test_a_german_sentence_is_reported_with_its_time(anonymizers):
    waveform = read_mono_waveform(Path(__file__).parent / "data" / "code_switch.opus")
    with pytest.warns(vpjax.DoubtfulResult) as caught_warnings:
        anonymizers["words"](waveform[8 * 16000 : 15 * 16000], 16000)
    intervals = parse_intervals(str(caught_warnings[0].message))
    assert any(3.0 < start < 4.0 and 5.0 < end < 6.3 for start, end in intervals)


def test_nan_in_the_input_is_refused(anonymizers, example):
    samples = example.copy()
    samples[9] = np.nan
    with pytest.raises(vpjax.AudioError, match="Clip 0: it holds NaN"):
        anonymizers["words"](samples, 16000)


def test_duplicate_channels_get_the_mono_output_and_a_silent_channel_stays_silent(anonymizers, example):
    mono = anonymizers["words"](example, 16000, name="a")
    output = anonymizers["words"](np.outer(example, [1, -1, 0, 0.5]), 16000, name="a")
    np.testing.assert_allclose(output, np.outer(mono, [1, 1, 0, 1]), atol=1e-6)


def test_each_side_of_a_call_keeps_its_channel_and_its_onset(anonymizers, transcribe_channels, example):
    [words] = transcribe_channels(example)
    split_index = int((words[3].end + words[4].start) / 2 * 16000)
    call = np.zeros((len(example) + 32000, 2))
    call[:split_index, 0] = example[:split_index]
    call[split_index + 32000 :, 1] = example[split_index:]

    left, right = transcribe_channels(anonymizers["words"](call, 16000, name="call"))

    assert join_words(left) == join_words(words[:4])
    assert join_words(right) == join_words(words[4:])
    assert right[0].start == pytest.approx(words[4].start + 2, abs=0.5)


@needs_speech
def test_each_speaker_of_a_meeting_gets_one_pseudo_speaker(anonymizers, transcribe_channels, tmp_path, monkeypatch):
    segments = []
    synthesize_segments = CascadeTransform.synthesize_segments

    def record_segments(transform, batch):
        segments.extend(batch)
        return synthesize_segments(transform, batch)

    def get_speaker_at(seconds):
        for segment in segments:
            if segment.phrase.words[0].start <= seconds <= segment.phrase.words[-1].end:
                return segment.speaker
        pytest.fail(f"No phrase covers {seconds} s.")

    monkeypatch.setattr(CascadeTransform, "synthesize_segments", record_segments)
    source = SPEECH / "meeting" / "dev01.flac"
    report = anonymizers["timing"].files(source, tmp_path / "out.wav", rttm=source.with_name("turns.rttm"))

    assert not report.failed
    assert len({segment.speaker for segment in segments}) == 2
    assert get_speaker_at(9) is get_speaker_at(18.5) is not get_speaker_at(5)
    [source_words] = transcribe_channels(read_samples(source))
    [output_words] = transcribe_channels(read_samples(tmp_path / "out.wav"))
    assert jiwer.wer(join_words(source_words), join_words(output_words)) < 0.25
