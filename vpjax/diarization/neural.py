"""The default diarizer, which runs Nemotron 3 Diarization on each channel."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.audio.loudness import MIN_AMPLITUDE
from vpjax.audio.windows import iter_windows
from vpjax.config.system import HubWeights
from vpjax.data.recording import AudioValidator, Recording
from vpjax.data.rttm import Turn
from vpjax.diarization.activity import detect_speech_activity
from vpjax.diarization.sortformer import EMBEDDED_SAMPLES, FRAME_SAMPLES, SortformerRunner
from vpjax.diarization.speaker_selection import ChannelProbabilities, build_turns
from vpjax.diarization.types import Diarizer
from vpjax.models.sortformer import SortformerConfig
from vpjax.runtime.mesh import InferenceRuntime

MIN_DIARIZED_SECONDS = 3.0

_FLOOR_DB = 20 * np.log10(MIN_AMPLITUDE)
_SPEECH_QUANTILE = 0.95  # of the frame levels above the floor
_TARGET_SPEECH_DB = -26.0  # The network's features are not normalized, and it confuses speakers in quiet audio.
# A frame is silent if it is below this level, and also this far below the speech.
_MAX_SILENCE_DB = -60.0
_MIN_SILENCE_ATTENUATION_DB = 35.0
_SILENCE_MARGIN_FRAMES = 12  # About 1 s is kept on each side of a sound, since pauses help to tell speakers apart.


class NeuralDiarizer(Diarizer):
    """Finds the speakers of each channel. The model is loaded when a recording first needs it.

    Args:
        weights: The model on Hugging Face.
        runtime: The devices and the precision.
        weights_dir: A directory to read the weights from, instead of Hugging Face.

    Attributes:
        max_speakers: The number of speakers that the model can tell apart in one channel.
    """

    max_speakers = SortformerConfig.max_speakers

    def __init__(self, weights: HubWeights, runtime: InferenceRuntime, weights_dir: Path | None = None) -> None:
        self._load_runner = functools.cache(functools.partial(SortformerRunner, weights, runtime, weights_dir))

    def diarize_recording(self, recording: Recording) -> list[Turn]:
        """Returns the sorted turns of `recording`, which may overlap.

        Returns:
            No turns if the recording is shorter than `MIN_DIARIZED_SECONDS`, or no channel has several speakers.
            Otherwise, turns for every channel that may hold speech. The labels are `speaker1`, `speaker2` and so on,
            in order of first appearance. A person on several channels has one label.

        Raises:
            AudioError: The recording can't be read.
        """
        validator = AudioValidator()
        levels_db = _measure_frame_levels(recording, validator)
        if validator.seconds < MIN_DIARIZED_SECONDS:
            return []
        channel_groups = _find_channel_groups(recording, levels_db)
        return build_turns(self._classify_channels(recording, channel_groups, levels_db)) if channel_groups else []

    def _classify_channels(
        self, recording: Recording, channel_groups: list[tuple[int, ...]], levels_db: np.ndarray
    ) -> list[ChannelProbabilities]:
        """Reads `recording` once, and runs the network on the first channel of each group."""
        runner = self._load_runner()
        states = [_ChannelState(runner, channels, levels_db[:, channels[0]]) for channels in channel_groups]
        for first_frame, samples in _iter_frame_windows(recording, AudioValidator(), context_frames=1):
            for state in states:
                state.push_window(first_frame, samples)
        return [state.collect_probabilities() for state in states]


class _ChannelState:
    """Feeds one channel to the network, at a standard level and without its long silences."""

    def __init__(self, runner: SortformerRunner, channels: tuple[int, ...], levels_db: np.ndarray) -> None:
        self._runner = runner
        self._channels = channels
        self._levels_db = levels_db
        speech_db = np.quantile(levels_db[levels_db > _FLOOR_DB], _SPEECH_QUANTILE)
        self._gain = np.float32(10 ** ((_TARGET_SPEECH_DB - speech_db) / 20))
        silence_db = np.clip(speech_db - _MIN_SILENCE_ATTENUATION_DB, _FLOOR_DB, _MAX_SILENCE_DB)
        self._is_kept = ndimage.binary_dilation(levels_db > silence_db, iterations=_SILENCE_MARGIN_FRAMES)
        self._next_frame = 0
        self._classifier = runner.create_classifier()
        self._results: list[np.ndarray] = []

    def push_window(self, first_frame: int, samples: np.ndarray) -> None:
        """Takes the next window, `[samples, channels]`. A frame at its edge is only context, unless it is outermost."""
        end_frame = first_frame + len(samples) // FRAME_SAMPLES
        is_last = end_frame == len(self._is_kept)
        frames = np.arange(self._next_frame, end_frame if is_last else end_frame - 1)
        self._next_frame += len(frames)
        frames = frames[self._is_kept[frames]]
        if len(frames):
            embeddings = self._runner.embed_waveform(self._gain * samples[:, self._channels[0]])
            self._store_results(self._classifier.push_embeddings(embeddings[frames - first_frame]))

    def collect_probabilities(self) -> ChannelProbabilities:
        """Classifies the remaining frames, and returns the whole channel's result, in which silence has no speaker."""
        self._store_results(self._classifier.flush_embeddings())
        kept_probabilities = np.concatenate(self._results)
        _, subframe_count, speaker_count = kept_probabilities.shape
        probabilities = np.zeros((len(self._is_kept), subframe_count, speaker_count), np.float16)
        probabilities[self._is_kept] = kept_probabilities
        levels_db = self._levels_db.repeat(subframe_count)
        return ChannelProbabilities(self._channels, probabilities.reshape(-1, speaker_count), levels_db)

    def _store_results(self, results: list[np.ndarray]) -> None:
        self._results += [probabilities.astype(np.float16) for probabilities in results]


def _iter_frame_windows(
    recording: Recording, validator: AudioValidator, context_frames: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Yields each window's first 80 ms frame and its `[samples, channels]` at 16 kHz."""
    with recording.open() as stream:
        resampled = validator.validate_stream(stream).resample(SAMPLE_RATE)
        for start_seconds, samples in iter_windows(resampled, EMBEDDED_SAMPLES, 2 * context_frames * FRAME_SAMPLES):
            yield round(start_seconds * SAMPLE_RATE / FRAME_SAMPLES), samples


def _measure_frame_levels(recording: Recording, validator: AudioValidator) -> np.ndarray:
    """Returns the level in dB of each whole 80 ms frame, `[frames, channels]`."""
    powers = []
    for _, samples in _iter_frame_windows(recording, validator, context_frames=0):
        frame_count = len(samples) // FRAME_SAMPLES
        frames = samples[: frame_count * FRAME_SAMPLES].reshape(frame_count, FRAME_SAMPLES, samples.shape[1])
        powers.append(frames.var(axis=1))
    return 10 * np.log10(np.concatenate(powers) + 1e-20)


def _find_channel_groups(recording: Recording, levels_db: np.ndarray) -> list[tuple[int, ...]]:
    """Returns the groups of channels that carry the same speech, each with its loudest first. Dead ones are omitted."""
    groups: list[tuple[int, ...]] = [(0,)]
    if levels_db.shape[1] > 1:
        groups = [track.channels for track in detect_speech_activity(dataclasses.replace(recording, turns=())).tracks]
    return [channels for channels in groups if levels_db[:, channels[0]].max() > _FLOOR_DB]
