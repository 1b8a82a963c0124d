"""The `ims` system's TTS model: FastSpeech 2, then a vocoder."""

import re
from collections.abc import Sequence

import numpy as np

from vpjax.features.stft import MEL_FRAME_RATE
from vpjax.text.articulation import SILENCE
from vpjax.tts.fastspeech2 import MAX_FRAMES_PER_TOKEN, FastSpeech2Synthesizer
from vpjax.tts.types import TTS, SynthesizedSpeech, TTSRequest
from vpjax.vocoder.types import VocoderBackend
from vpjax.vocoder.vocoder import Frames, render_propagating_nan


class FastSpeech2TTS(TTS):
    """Adapts FastSpeech 2, whose tokens merge each punctuation mark with what follows it, to a request's tokens.

    Args:
        acoustic_model: FastSpeech 2.
        vocoder: Turns its frames into waveforms.
        embedding_space: The speaker models that it was trained on.
    """

    frame_rate = MEL_FRAME_RATE
    f0_rate = MEL_FRAME_RATE

    def __init__(
        self, acoustic_model: FastSpeech2Synthesizer, vocoder: VocoderBackend, embedding_space: tuple[str, ...]
    ) -> None:
        self._acoustic_model = acoustic_model
        self._vocoder = vocoder
        self.sample_rate = vocoder.rate
        self.embedding_space = embedding_space

    def predict_durations(self, requests: Sequence[TTSRequest]) -> list[np.ndarray]:
        """Returns the natural 10 ms frames of each token, for each of the `requests`."""
        split_durations = []
        for request, durations in zip(requests, self._predict_merged_durations(requests), strict=True):
            _, group_sizes = _find_token_groups(request.phones)
            split_durations.append(np.repeat(durations / group_sizes, group_sizes))
        return split_durations

    def predict_f0(self, requests: Sequence[TTSRequest]) -> list[np.ndarray]:
        """Returns the F0 in Hz of each 10 ms frame, for each of the `requests` at its `durations`."""
        return [frames.hz for frames in self._predict_frames(requests, self._get_merged_durations(requests), None)]

    def synthesize_speech(self, requests: Sequence[TTSRequest]) -> list[SynthesizedSpeech]:
        """Returns the speech of each of the `requests`, of which all or none must have `f0_hz`."""
        durations = self._get_merged_durations(requests)
        f0_contours = [np.nan_to_num(request.f0_hz) for request in requests if request.f0_hz is not None]
        waveforms = render_propagating_nan(
            self._vocoder, self._predict_frames(requests, durations, f0_contours or None)
        )
        results = []
        for request, waveform, frame_counts in zip(requests, waveforms, durations, strict=True):
            interval = (frame_counts[0] / MEL_FRAME_RATE, frame_counts[:-1].sum() / MEL_FRAME_RATE)
            _, group_sizes = _find_token_groups(request.phones)
            token_starts = np.repeat(np.cumsum(frame_counts) - frame_counts, group_sizes) / MEL_FRAME_RATE
            results.append(SynthesizedSpeech(waveform, interval, token_starts))
        return results

    def _predict_merged_durations(self, requests: Sequence[TTSRequest]) -> list[np.ndarray]:
        return self._acoustic_model.durations(*_collate_requests(requests)) if requests else []

    def _get_merged_durations(self, requests: Sequence[TTSRequest]) -> list[np.ndarray]:
        """Returns the frames of each of FastSpeech 2's tokens: those of the request, or else the predicted ones."""
        predicted = iter(self._predict_merged_durations([item for item in requests if item.durations is None]))
        merged_durations = []
        for request in requests:
            if request.durations is None:
                merged_durations.append(next(predicted))
            else:
                group_starts, _ = _find_token_groups(request.phones)
                merged_durations.append(
                    np.minimum(np.add.reduceat(request.durations, group_starts), MAX_FRAMES_PER_TOKEN)
                )
        return merged_durations

    def _predict_frames(
        self, requests: Sequence[TTSRequest], durations: list[np.ndarray], f0_contours: list[np.ndarray] | None
    ) -> list[Frames]:
        if not requests:
            return []
        return self._acoustic_model.speak_phones(*_collate_requests(requests), durations=durations, tracks=f0_contours)


def _collate_requests(requests: Sequence[TTSRequest]) -> tuple[list[str], np.ndarray]:
    """Returns each request's tokens for FastSpeech 2, and the speaker embeddings, `[requests, size]`."""
    # A comma and its space are one pause, and the last mark is part of the closing silence.
    tokens = [SILENCE + request.phones[:-1].replace(", ", ",") + SILENCE for request in requests]
    return tokens, np.stack([request.speaker.embedding for request in requests])


def _find_token_groups(phones: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns the first index and the count of the request's tokens that make each of FastSpeech 2's."""
    groups = list(re.finditer(r", |\.\.$|,\.$|.", f".{phones}."))
    return np.array([group.start() for group in groups]), np.array([len(group[0]) for group in groups])
