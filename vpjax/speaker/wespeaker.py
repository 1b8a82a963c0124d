"""Speaker encoders in WeSpeaker's ONNX format, run by ONNX Runtime."""

import os
from collections.abc import Iterable

import jax
import numpy as np

from vpjax.audio.chunking import SAMPLE_RATE, AudioInput
from vpjax.errors import WeightsError, import_extra
from vpjax.features.filterbanks import compute_kaldi_fbank
from vpjax.ops.masking import masked_moments
from vpjax.runtime.bucketing import BatchItem, Buckets
from vpjax.runtime.chunked_inference import map_over_chunks
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.utils.files import parse_local_path

_WINDOW = np.hamming(400)  # 25 ms
_BUCKETS = Buckets(min_length=4 * SAMPLE_RATE, accelerator_batch_length=256 * SAMPLE_RATE)


class OnnxSpeakerModel:
    """Computes speaker embeddings with an ONNX model, on the CPU.

    Args:
        path: An ONNX file whose only input is mean-normalized Kaldi filter banks, shape `[batch, frames, bands]`, and
            whose last output is the embedding.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        onnxruntime = import_extra("onnxruntime", "onnx")
        self._path = parse_local_path(path)
        self._devices = InferenceRuntime("float32")
        try:
            self._session = onnxruntime.InferenceSession(self._path, providers=["CPUExecutionProvider"])
            [self._input] = self._session.get_inputs()
            _, _, band_dimension = self._input.shape
            band_count = int(band_dimension)
        except Exception as error:  # ONNX Runtime's errors have no other common base class.
            raise WeightsError(f"{path} is no ONNX model with one [batch, frames, bands] input ({error}).") from None

        def extract_features(_: None, lengths: jax.Array, waveforms: jax.Array) -> tuple[jax.Array, jax.Array]:
            features, frame_counts = compute_kaldi_fbank(waveforms, lengths, band_count, _WINDOW)
            mean, _variance = masked_moments(features, frame_counts)
            return features - mean, frame_counts

        self._extract_features = self._devices.build_batched_function(extract_features, None, _BUCKETS, band_count)

    def embed(self, recordings: Iterable[AudioInput], rate: int = SAMPLE_RATE) -> np.ndarray:
        """Returns embeddings `[len(recordings), D]` for `recordings`: paths, or arrays sampled at `rate` Hz."""
        results = map_over_chunks(self._embed_waveforms, recordings, rate, self._devices)
        return np.array([weights @ chunk_embeddings for chunk_embeddings, weights in results], np.float32)

    def _embed_waveforms(self, waveforms: list[np.ndarray]) -> list[np.ndarray]:
        embeddings = []
        for features, frame_count in self._extract_features([BatchItem((waveform,)) for waveform in waveforms]):
            try:
                outputs = self._session.run(None, {self._input.name: features[None, :frame_count]})
            except Exception as error:
                raise WeightsError(f"{self._path} failed on an utterance of {frame_count} frames ({error}).") from None
            embeddings.append(outputs[-1].ravel())
        return embeddings
