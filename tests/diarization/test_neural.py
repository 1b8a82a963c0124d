"""Tests of `NeuralDiarizer`. Most use a fake network, for which each speaker is a tone of another frequency."""

import numpy as np
import pytest
import soxr
from helpers import build_recording

from vpjax.config.system import HubWeights
from vpjax.data.rttm import Turn
from vpjax.diarization import neural
from vpjax.diarization.sortformer import FRAME_SAMPLES
from vpjax.diarization.speaker_cache import StreamingClassifier, WindowConfig
from vpjax.errors import AudioError
from vpjax.runtime.mesh import InferenceRuntime

SAMPLE_RATE = 16000
TONE_BINS = 40 * np.arange(1, 9)  # in a frame's spectrum


class ToneRunner:
    """Like the network, it numbers the speakers by their first appearance in each window."""

    def __init__(self):
        self.load_count = 0
        self.window_lengths = []

    def load_weights(self, *_):
        self.load_count += 1
        return self

    def embed_waveform(self, waveform):
        frames = waveform[: len(waveform) // FRAME_SAMPLES * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
        return (np.abs(np.fft.rfft(frames)[:, TONE_BINS]) > 1).astype(np.float32)

    def create_classifier(self):
        return StreamingClassifier(self.classify_window, np.zeros(len(TONE_BINS), np.float32), WindowConfig())

    def classify_window(self, embeddings):
        self.window_lengths.append(len(embeddings))
        first_frames = np.where(embeddings.any(axis=0), embeddings.argmax(axis=0), len(embeddings))
        return embeddings[:, None, first_frames.argsort()].repeat(8, axis=1)


@pytest.fixture
def runner(monkeypatch):
    runner = ToneRunner()
    monkeypatch.setattr(neural, "SortformerRunner", runner.load_weights)
    return runner


@pytest.fixture
def diarize(runner):
    diarizer = neural.NeuralDiarizer(HubWeights.from_name("diarizer"), InferenceRuntime("float32"))
    return lambda *channels: diarizer.diarize_recording(build_recording(np.stack(channels, axis=1)))


def build_tones(seconds, *spans):
    """Returns a waveform with a tone for each `(start, end, tone index)`. Times must be multiples of 80 ms."""
    waveform = np.zeros(round(seconds * SAMPLE_RATE), np.float32)
    for start, end, tone_index in spans:
        indices = np.arange(round(start * SAMPLE_RATE), round(end * SAMPLE_RATE))
        waveform[indices] += 0.1 * np.sin(2 * np.pi * TONE_BINS[tone_index] / FRAME_SAMPLES * indices)
    return waveform


DIALOGUE = build_tones(12, (0, 4, 5), (6, 8, 2), (10, 12, 5))
DIALOGUE_TURNS = [Turn(0, 4, "speaker1"), Turn(6, 8, "speaker2"), Turn(10, 12, "speaker1")]


@pytest.mark.parametrize("gain", [1, 3e-3, 100])
def test_speakers_are_labelled_by_first_appearance_at_any_level(diarize, gain):
    assert diarize(gain * DIALOGUE) == DIALOGUE_TURNS


def test_overlapped_speech_gives_overlapping_turns(diarize):
    assert diarize(build_tones(6, (0, 4, 0), (2, 6, 1))) == [Turn(0, 4, "speaker1"), Turn(2, 6, "speaker2")]


@pytest.mark.parametrize("extra_samples", [0, 1, FRAME_SAMPLES - 1, FRAME_SAMPLES])
@pytest.mark.parametrize("seconds", [10.16, 10.24, 20.32, 56.32])
def test_last_whole_frame_is_classified_at_window_boundaries(diarize, seconds, extra_samples):
    waveform = np.pad(build_tones(seconds, (0, 2, 0), (2, seconds, 1)), (0, extra_samples))

    assert diarize(waveform) == [Turn(0, 2, "speaker1"), Turn(2, seconds, "speaker2")]


@pytest.mark.parametrize("seed", range(3))
def test_eight_speakers_keep_their_labels_across_bounded_windows(diarize, runner, seed):
    # Six of them are silent for minutes before they speak again.
    rng = np.random.default_rng(seed)
    tones = [*rng.permutation(8), *rng.integers(2, size=50), *rng.permutation(8)]
    starts = 2 * np.cumsum(rng.integers(2, 4, len(tones)))

    turns = diarize(build_tones(starts[-1] + 2, *zip(starts, starts + 2, tones, strict=True)))

    expected_labels = [f"speaker{tones.index(tone) + 1}" for tone in tones]
    assert turns == list(map(Turn, starts, starts + 2, expected_labels))
    assert len(runner.window_lengths) > 5
    assert max(runner.window_lengths) == WindowConfig.total


def test_long_silence_is_skipped_without_shifting_later_turns(diarize, runner):
    turns = diarize(build_tones(204, (0, 2, 0), (202, 204, 1)))

    assert turns == [Turn(0, 2, "speaker1"), Turn(202, 204, "speaker2")]
    assert sum(runner.window_lengths) < 80


def test_monologue_has_no_turns(diarize):
    assert diarize(build_tones(12, (0, 4, 3), (6, 12, 3))) == []


def test_one_speaker_per_channel_has_no_turns(diarize):
    assert diarize(build_tones(8, (0, 4, 0)), build_tones(8, (4, 8, 1))) == []


def test_single_speaker_channel_gets_turns_beside_a_dialogue(diarize):
    turns = diarize(DIALOGUE, build_tones(12, (4, 6, 7)))

    assert turns == [
        Turn(0, 4, "speaker1"),
        Turn(4, 6, "speaker2", 1),
        Turn(6, 8, "speaker3"),
        Turn(10, 12, "speaker1"),
    ]


def test_duplicate_and_dead_channels_are_not_classified(diarize, runner):
    turns = diarize(0 * DIALOGUE, DIALOGUE, -0.5 * DIALOGUE)

    assert turns == [Turn(turn.start, turn.end, turn.speaker, channel) for turn in DIALOGUE_TURNS for channel in (1, 2)]
    assert len(runner.window_lengths) == 1


@pytest.mark.parametrize(
    "channels",
    [[np.zeros(0)], [np.zeros(80000)], [np.zeros(80000)] * 2, [build_tones(2.96, (0, 0.8, 0), (2, 2.8, 1))]],
    ids=["empty", "silent", "silent_stereo", "short"],
)
def test_short_or_silent_recording_does_not_load_the_model(diarize, runner, channels):
    assert diarize(*channels) == []
    assert runner.load_count == 0


def test_model_is_loaded_once(diarize, runner):
    assert diarize(DIALOGUE) == diarize(DIALOGUE)
    assert runner.load_count == 1


def test_nan_sample_is_rejected(diarize):
    with pytest.raises(AudioError, match="NaN"):
        diarize(np.append(DIALOGUE, np.nan))


@pytest.mark.weights
def test_public_model_separates_two_voices_and_keeps_a_monologue_whole(example):
    diarizer = neural.NeuralDiarizer(HubWeights.from_name("diarizer"), InferenceRuntime())
    deeper_voice = soxr.resample(example, 11000, SAMPLE_RATE)

    turns = diarizer.diarize_recording(build_recording(np.concatenate([example, deeper_voice])))

    change_seconds = len(example) / SAMPLE_RATE
    labels = {(turn.speaker, (turn.start + turn.end) / 2 > change_seconds) for turn in turns}
    assert labels == {("speaker1", False), ("speaker2", True)}
    assert diarizer.diarize_recording(build_recording(np.concatenate([example, example]))) == []
    assert diarizer.max_speakers == 8
