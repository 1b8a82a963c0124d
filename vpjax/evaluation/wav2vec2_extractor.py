"""Runs wav2vec 2.0 once on each utterance, for its words and for the statistics of its layers."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from vpjax.asr.wav2vec2 import Wav2Vec2Model, decode_timed_words
from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.audio.decode import AudioSource
from vpjax.config import loader
from vpjax.config.system import HubWeights
from vpjax.evaluation.feature_cache import FeatureCache
from vpjax.evaluation.waveforms import count_silent_margins, trim_and_normalize
from vpjax.runtime.chunked_inference import map_over_chunks
from vpjax.runtime.feature_store import Features
from vpjax.runtime.mesh import InferenceRuntime

_FRAME_RATE = Wav2Vec2Model.FRAME_RATE
_SAMPLES_PER_FRAME = SAMPLE_RATE // _FRAME_RATE


@dataclasses.dataclass(frozen=True)
class TimedTranscript:
    """Holds the recognized words of one utterance.

    Attributes:
        words: The words, in lower case.
        spans: The start and end of each word in seconds, [words, 2].
        seconds: The duration of the utterance.
    """

    words: list[str]
    spans: np.ndarray
    seconds: float

    @property
    def text(self) -> str:
        """The words, joined by spaces."""
        return " ".join(self.words)


class Wav2Vec2Extractor:
    """Extracts wav2vec 2.0's outputs through a cache.

    Args:
        weights: The model's public weights.
        cache: Stores the outputs.
        devices: Runs the model.
        weights_dir: A directory to read the weights from, instead of Hugging Face.
    """

    def __init__(
        self, weights: HubWeights, cache: FeatureCache, devices: InferenceRuntime, weights_dir: Path | None
    ) -> None:
        self.weights = weights
        self._cache = cache
        self._devices = devices
        self._key_fields = (loader.to_json_dict(weights), devices.platform, devices.dtype.name)
        self._get_model = functools.cache(lambda: Wav2Vec2Model(weights, devices, weights_dir))

    def load_model(self) -> None:
        """Loads the weights now rather than on first use, and downloads them if necessary."""
        self._get_model()

    def extract_layer_statistics(self, audio: Sequence[AudioSource], layers: Sequence[int]) -> Iterator[np.ndarray]:
        """Yields the mean and standard deviation over time of `layers` for each item of `audio`, [layers, 2, width]."""
        for summary in self._get_summaries(audio):
            yield summary["layers"][list(layers)].astype(np.float32)

    def extract_words(self, audio: Sequence[AudioSource]) -> Iterator[TimedTranscript]:
        """Yields the words of each item of `audio`, recognized after trimming and timed in the untrimmed audio."""
        for summary in self._get_summaries(audio):
            words, frame_spans = decode_timed_words(summary["letters"])
            yield TimedTranscript(words, frame_spans / _FRAME_RATE, len(summary["letters"]) / _FRAME_RATE)

    def transcribe_untrimmed(self, audio: Sequence[AudioSource]) -> list[str]:
        """Transcribes each item of `audio` without trimming it.

        On poor speech, trimming a few samples moves the WER by half a point. So the words of `extract_words` are
        reused only for audio that has nothing to trim.
        """
        margins = self._cache.get_features("Finding silence", "margins", audio, _compute_margins)
        padded_audio: list[AudioSource] = []
        unpadded_audio: list[AudioSource] = []
        for audio_source, features in zip(audio, margins, strict=True):
            if features["margins"].any():
                padded_audio.append(audio_source)
            else:
                unpadded_audio.append(audio_source)

        texts = {}
        stored_texts = self._cache.get_features(
            "Transcribing", ("text", self._key_fields), padded_audio, self._compute_texts
        )
        for audio_source, features in zip(padded_audio, stored_texts, strict=True):
            texts[audio_source] = decode_text(features)
        for audio_source, transcript in zip(unpadded_audio, self.extract_words(unpadded_audio), strict=True):
            texts[audio_source] = transcript.text
        return [texts[audio_source] for audio_source in audio]

    def _get_summaries(self, audio: Sequence[AudioSource]) -> Iterator[Features]:
        return self._cache.get_features("Running wav2vec 2.0", self._key_fields, audio, self._compute_summaries)

    def _compute_summaries(self, waveforms: list[np.ndarray]) -> Iterator[Features]:
        trimmed_waveforms = [trim_and_normalize(waveform) for waveform in waveforms]
        outputs = map_over_chunks(self._get_model().summarize_waveforms, trimmed_waveforms, SAMPLE_RATE, self._devices)
        for waveform, (chunk_summaries, chunk_weights) in zip(waveforms, outputs, strict=True):
            chunk_letters, chunk_statistics = zip(*chunk_summaries, strict=True)
            letters = np.concatenate([np.append(code_points, [ord(" ")]) for code_points in chunk_letters])
            margin_frames = count_silent_margins(waveform) // _SAMPLES_PER_FRAME
            yield {
                "letters": np.pad(letters.astype(np.uint16), margin_frames),
                "layers": np.tensordot(chunk_weights, chunk_statistics, 1).astype(np.float16),
            }

    def _compute_texts(self, waveforms: list[np.ndarray]) -> list[Features]:
        outputs = map_over_chunks(self._get_model().transcribe, waveforms, SAMPLE_RATE, self._devices)
        return [encode_text(" ".join(chunk_texts)) for chunk_texts, _ in outputs]


def encode_text(text: str) -> Features:
    """Converts `text` to features that the cache can store."""
    return {"text": np.frombuffer(text.encode(), np.uint8)}


def decode_text(features: Features) -> str:
    """Recovers the text that `encode_text` converted to `features`."""
    return features["text"].tobytes().decode()


def _compute_margins(waveforms: list[np.ndarray]) -> list[Features]:
    return [{"margins": count_silent_margins(waveform)} for waveform in waveforms]
