"""Prediction of the F0 contour that a recording would have in another voice."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from vpjax.asr.wav2vec2 import Wav2Vec2Model
from vpjax.audio.chunking import SAMPLE_RATE, AudioInput
from vpjax.checkpoints import exports
from vpjax.checkpoints.metadata import F0Metadata
from vpjax.checkpoints.strict_importer import Variables
from vpjax.models.f0 import MEL_FRAMES_PER_FRAME, decode_f0_hz
from vpjax.prosody.f0_extraction import (
    F0_FRAME_RATE,
    F0_HOP_SIZE,
)
from vpjax.runtime.argument_validation import validate_recordings, validate_speaker_embeddings
from vpjax.runtime.bucketing import BatchItem, Buckets
from vpjax.runtime.chunked_inference import map_batched, map_over_chunks
from vpjax.runtime.mesh import InferenceRuntime

# The F0 frames before the regressor's first output. F0 frame t is centred on sample 160 t, whereas wav2vec 2.0's first
# frame is centred on sample 200.
F0_OFFSET_FRAMES = 1


def build_f0_predictor(
    model: str | os.PathLike[str], devices: InferenceRuntime
) -> Callable[[Sequence[np.ndarray], np.ndarray, Sequence[int]], list[np.ndarray]]:
    """Builds a function that predicts F0 contours from wav2vec 2.0 features.

    Args:
        model: The name or path of an F0 regressor.
        devices: The devices to run on.

    Returns:
        A function of three arguments with one entry per chunk: features `[T, C]`, a speaker embedding `[D]`, and the
        number of 10 ms frames to return. It returns each chunk's F0 in Hz, with 0 where unvoiced.
    """
    metadata, variables = exports.load_export(model, F0Metadata)
    module = metadata.build_module(devices.dtype)

    def predict(variables: Variables, lengths: jax.Array, features: jax.Array, embeddings: jax.Array) -> jax.Array:
        log_f0, voicing_logits = module.bind(variables)(features, lengths, embeddings)
        return decode_f0_hz(log_f0, voicing_logits)

    frame_rate = Wav2Vec2Model.FRAME_RATE
    buckets = Buckets(min_length=4 * frame_rate, accelerator_batch_length=1024 * frame_rate)
    run_batched = devices.build_batched_function(predict, devices.replicate_variables(variables), buckets, metadata)

    def predict_contours(
        features: Sequence[np.ndarray], speaker_embeddings: np.ndarray, frame_counts: Sequence[int]
    ) -> list[np.ndarray]:
        rows = [
            BatchItem((frames,), (embedding,)) for frames, embedding in zip(features, speaker_embeddings, strict=True)
        ]
        contours = []
        for row, padded_f0_hz, frame_count in zip(rows, run_batched(rows), frame_counts, strict=True):
            f0_hz = padded_f0_hz[: MEL_FRAMES_PER_FRAME * row.length]
            contours.append(np.pad(f0_hz, (F0_OFFSET_FRAMES, frame_count))[:frame_count])
        return contours

    return predict_contours


class _Chunk(NamedTuple):
    features: np.ndarray
    speaker_embedding: np.ndarray
    f0_frame_count: int

    def get_seconds(self) -> float:
        return self.f0_frame_count / F0_FRAME_RATE


class F0Predictor:
    """Predicts the F0 with which a target speaker would say a recording's words, without running an F0 extractor.

    Args:
        model: `f0`, an export, or a training run's directory.
        precision: `auto`, `bfloat16` or `float32`.
        weights_dir: A directory to read wav2vec 2.0 from, instead of Hugging Face.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "f0",
        *,
        precision: str = "auto",
        weights_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self.metadata, _ = exports.load_export(model, F0Metadata)
        self._devices = InferenceRuntime(precision)
        self._encoder = Wav2Vec2Model(self.metadata.frozen.weights, self._devices, weights_dir)
        self._predict_contours = build_f0_predictor(model, self._devices)

    def predict(
        self, recordings: Iterable[AudioInput], voices: np.ndarray, rate: int = SAMPLE_RATE
    ) -> list[np.ndarray]:
        """Predicts one F0 contour per recording.

        Args:
            recordings: Paths, or arrays of shape `[samples]` or `[samples, channels]`.
            voices: The target speaker embeddings, shape `[len(recordings), D]`. The shipped model takes `xvector`'s.
            rate: The sample rate of the arrays, in Hz.

        Returns:
            For each recording, F0 in Hz every 10 ms, with 0 where unvoiced, shape `[T]`.
        """
        recordings = validate_recordings(recordings)
        embeddings = validate_speaker_embeddings(voices, len(recordings), self.metadata.speaker_size)
        chunks = self._iter_chunks(recordings, embeddings, rate)
        results = map_batched(self._predict_chunks, chunks, _Chunk.get_seconds, self._devices.prefetch_seconds)
        return [np.concatenate([f0_hz for _, f0_hz in pairs]) for pairs in results]

    def _iter_chunks(
        self, recordings: list[AudioInput], embeddings: np.ndarray, sample_rate: int
    ) -> Iterator[list[_Chunk]]:
        results = map_over_chunks(self._encode_waveforms, recordings, sample_rate, self._devices)
        for (encoded_chunks, _), embedding in zip(results, embeddings, strict=True):
            yield [_Chunk(features, embedding, frame_count) for features, frame_count in encoded_chunks]

    def _encode_waveforms(self, waveforms: list[np.ndarray]) -> list[tuple[np.ndarray, int]]:
        features = self._encoder.extract_concatenated_features(waveforms, self.metadata.frozen.layers)
        f0_frame_counts = [len(waveform) // F0_HOP_SIZE for waveform in waveforms]
        return list(zip(features, f0_frame_counts, strict=True))

    def _predict_chunks(self, chunks: list[_Chunk]) -> list[np.ndarray]:
        features, embeddings, f0_frame_counts = zip(*chunks, strict=True)
        return self._predict_contours(features, np.stack(embeddings), f0_frame_counts)
