"""Energy-based voice activity detection (VAD) and speaker tracks, for the systems that have no ASR model."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from vpjax.audio.chunking import SAMPLE_RATE, split_at_pauses
from vpjax.audio.loudness import MIN_AMPLITUDE
from vpjax.audio.windows import AUDIBLE_DB
from vpjax.data.recording import AudioOpener, AudioValidator, Recording
from vpjax.diarization.turns import assign_frames, select_turns
from vpjax.diarization.types import SpeakerTrack, label_channel_speaker, label_turn_speaker
from vpjax.features.stft import MEL_CONFIG, MEL_FRAME_RATE

_SMOOTHING_FRAMES = 10
_MIN_SPEECH_RANGE = 2.5  # 8 dB. Sound with a steadier amplitude is hiss or hum.
_MIN_DUPLICATE_CORRELATION = 0.9  # between the envelopes of two channels that carry the same speech
# A channel has its own speech if it exceeds its usual fraction of another channel by this factor, for this long.
_INDEPENDENT_SPEECH_FACTOR = 2.0
_MIN_INDEPENDENT_SPEECH_FRAMES = 30
_MIN_EXCERPT_SAMPLES = SAMPLE_RATE // 5


@dataclasses.dataclass(frozen=True, eq=False)
class SpeechActivity:
    """Where a recording has speech, and whose it is.

    Attributes:
        seconds: The recording's duration.
        frame_count: Its length in 10 ms frames.
        channel_count: Its number of channels.
        tracks: Its speakers.
        speech_chunks: The first frame and the channel of each chunk that may hold speech.
        muted_seconds: The audible sound outside those chunks.
    """

    seconds: float
    frame_count: int
    channel_count: int
    tracks: list[SpeakerTrack]
    speech_chunks: set[tuple[int, int]]
    muted_seconds: float


def iter_chunks(open_audio: AudioOpener, validator: AudioValidator | None = None) -> Iterator[tuple[int, np.ndarray]]:
    """Yields each chunk's first 10 ms frame and its `[samples, channels]` at 16 kHz, padded to whole frames.

    Chunks are cut at pauses and last at most 40 s. A `validator` that is passed measures the duration.
    """
    first_frame = 0
    with open_audio() as stream:
        for samples in split_at_pauses((validator or AudioValidator()).validate_stream(stream)):
            yield first_frame, np.pad(samples, ((0, -len(samples) % MEL_CONFIG.hop_size), (0, 0)))
            first_frame += len(samples) // MEL_CONFIG.hop_size


def detect_speech_activity(recording: Recording) -> SpeechActivity:
    """Reads `recording` once, and returns where each of its speakers is active."""
    validator = AudioValidator()
    chunk_envelopes = []
    muted_frame_counts = []
    speech_chunks: set[tuple[int, int]] = set()
    for first_frame, samples in iter_chunks(recording.open, validator):
        envelope = _compute_envelope(samples)
        has_speech = _varies_like_speech(envelope)
        chunk_envelopes.append(envelope)
        speech_chunks.update((first_frame, channel) for channel in np.flatnonzero(has_speech).tolist())
        audible_frame_counts = (envelope > 10 ** (AUDIBLE_DB / 20)).sum(axis=0)
        muted_frame_counts.append(np.where(has_speech, 0, audible_frame_counts))

    envelope = np.concatenate(chunk_envelopes)
    frame_count, channel_count = envelope.shape
    active_channels = sorted({channel for _, channel in speech_chunks})
    muted_frame_count = np.sum(muted_frame_counts, axis=0)[active_channels or slice(None)].max()
    sources = _group_duplicate_channels(envelope, active_channels)
    tracks = []
    for channels in sources:
        if recording.turns:
            for speaker, is_active in assign_frames(frame_count, select_turns(recording.turns, channels)).items():
                if is_active.any():
                    tracks.append(SpeakerTrack(label_turn_speaker(speaker), channels, is_active=is_active))
        else:
            tracks.append(SpeakerTrack(label_channel_speaker(channels, len(sources)), channels))
    muted_seconds = float(muted_frame_count / MEL_FRAME_RATE)
    return SpeechActivity(validator.seconds, frame_count, channel_count, tracks, speech_chunks, muted_seconds)


def may_be_speech(waveform: np.ndarray) -> bool:
    """Returns whether a 16 kHz `waveform`, `[samples]` in whole 10 ms frames, varies in level as speech does."""
    return bool(_varies_like_speech(_compute_envelope(waveform[:, None]))[0])


def extract_loudest_speech(
    open_audio: AudioOpener, tracks: Sequence[SpeakerTrack] = ()
) -> dict[tuple[str, ...], np.ndarray]:
    """Returns, by track label, a speaker's samples from the chunk and channel where they have the most energy.

    Without `tracks`, all speech counts as one speaker's, under the empty label.
    """
    activities = [track.compute_activity() for track in tracks] or [None]
    max_energies: dict[tuple[str, ...], float] = {}
    excerpts = {}
    for first_frame, samples in iter_chunks(open_audio):
        chunk_tracks = tracks or [SpeakerTrack((), tuple(range(samples.shape[1])))]
        for track, is_active in zip(chunk_tracks, activities, strict=True):
            for channel in track.channels:
                frames = samples[:, channel].reshape(-1, MEL_CONFIG.hop_size)
                if is_active is not None:
                    frames = frames[np.flatnonzero(is_active[first_frame : first_frame + len(frames)])]
                energy = float(frames.var(axis=1).sum())
                if energy > max_energies.get(track.label, -1):
                    max_energies[track.label] = energy
                    excerpts[track.label] = frames.flatten()
    return {
        label: np.pad(excerpt, (0, max(_MIN_EXCERPT_SAMPLES - len(excerpt), 0))) for label, excerpt in excerpts.items()
    }


def _compute_envelope(samples: np.ndarray) -> np.ndarray:
    """Returns the smoothed amplitude, `[frames, channels]`, of `[samples, channels]`."""
    amplitudes = samples.reshape(-1, MEL_CONFIG.hop_size, samples.shape[1]).std(axis=1)
    return ndimage.uniform_filter1d(amplitudes, _SMOOTHING_FRAMES, axis=0)


def _varies_like_speech(envelope: np.ndarray) -> np.ndarray:
    if len(envelope) < _SMOOTHING_FRAMES:
        return np.zeros(envelope.shape[1], bool)
    noise_floor = np.quantile(envelope, 0.05, axis=0)
    return envelope.max(axis=0) > np.maximum(_MIN_SPEECH_RANGE * noise_floor, MIN_AMPLITUDE)


def _group_duplicate_channels(envelope: np.ndarray, channels: list[int]) -> list[tuple[int, ...]]:
    """Groups the `channels` that carry the same speech, each group with its loudest channel first."""
    groups: list[list[int]] = []
    for channel in sorted(channels, key=lambda channel: -envelope[:, channel].sum()):
        for group in groups:
            if _is_duplicate(envelope[:, channel], envelope[:, group[0]]):
                group.append(channel)
                break
        else:
            groups.append([channel])
    return sorted(map(tuple, groups), key=min)


def _is_duplicate(quieter: np.ndarray, louder: np.ndarray) -> bool:
    """Returns whether the envelope `quieter` only repeats the envelope `louder`."""
    expected = louder * (quieter @ louder) / (louder @ louder)
    is_independent = quieter > np.maximum(_INDEPENDENT_SPEECH_FACTOR * expected, np.quantile(quieter, 0.99) / 10)
    is_correlated = np.corrcoef(quieter, louder)[0, 1] > _MIN_DUPLICATE_CORRELATION
    return bool(is_correlated and is_independent.sum() < _MIN_INDEPENDENT_SPEECH_FRAMES)
