"""Tests of how recordings share the batches of ASR and alignment, with a fake ASR model."""

import numpy as np
import pytest
from helpers import build_recording

from vpjax.asr.alignment import _measure_levels
from vpjax.asr.long_form import LongFormTranscriber
from vpjax.asr.types import ASR, Transcript, Word

SAMPLE_RATE = 16000
NAN_SAMPLE_COUNT = 12345


class LengthASR(ASR):
    """Recognizes one word, which is the waveform's length. It fails on `NAN_SAMPLE_COUNT` samples."""

    def transcribe_waveforms(self, waveforms):
        return [
            Transcript("", np.nan)
            if len(waveform) == NAN_SAMPLE_COUNT
            else Transcript.from_words([Word(str(len(waveform)), 0.0, len(waveform) / SAMPLE_RATE)])
            for waveform in waveforms
        ]


class IdentityAligner:
    def align_transcripts(self, waveforms, transcripts):
        return transcripts


@pytest.mark.parametrize("batch_seconds", [1, 5, 1000])
def test_failing_and_silent_recordings_leave_the_others_their_own_words(batch_seconds):
    rng = np.random.default_rng(0)
    clips = [rng.normal(0, 0.1, (count, 2)).astype(np.float32) for count in (8000, NAN_SAMPLE_COUNT, 9000, 7000, 6000)]
    clips[2][:, 0] = 0
    clips[3][100] = np.inf
    transcriber = LongFormTranscriber(LengthASR(), IdentityAligner(), batch_seconds)

    transcripts = list(transcriber.transcribe_recordings(build_recording(clip) for clip in clips))

    assert [transcript.error is not None for transcript in transcripts] == [False, True, False, True, False]
    texts = [[[word.text for word in words] for words in transcripts[index].channel_words] for index in (0, 2, 4)]
    assert texts == [[["8000"], ["8000"]], [[], ["9000"]], [["6000"], ["6000"]]]


@pytest.mark.parametrize("seed", range(3))
def test_word_levels_match_their_definition_for_overlapping_empty_and_late_intervals(seed):
    rng = np.random.default_rng(seed)
    waveform = rng.normal(0, 0.1, SAMPLE_RATE).astype(np.float32)
    intervals = [*np.sort(rng.uniform(0, 1.2, (20, 2))).tolist(), (0.5, 0.5), (0.9, 1.0), (1.1, 1.2)]
    parts = [waveform[int(start * SAMPLE_RATE) : int(end * SAMPLE_RATE)] for start, end in intervals]
    expected = [10 * np.log10(np.square(part).sum() / max(len(part), 1) + 1e-20) for part in parts]
    np.testing.assert_allclose(_measure_levels(waveform, intervals), expected, atol=1e-3)
