"""Runs a trained network on waveforms, either directly or through the frozen encoder that it was trained on."""

import contextlib
import contextvars
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import xxhash

from vpjax.asr.wav2vec2 import Wav2Vec2Model
from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.checkpoints.metadata import FrozenEncoderConfig
from vpjax.checkpoints.strict_importer import Variables
from vpjax.runtime.bucketing import BatchItem, Buckets
from vpjax.runtime.mesh import InferenceRuntime

_MAX_STORED_BATCHES = 4  # Analysis runs fewer batches than this ahead of conversion.
_COLLECTOR: contextvars.ContextVar["ContentEncoder | None"] = contextvars.ContextVar("collector", default=None)


class ContentEncoder:
    """Extracts the wav2vec 2.0 features that a trained network takes.

    Args:
        config: The checkpoint and its layers.
        devices: The devices to run on.
        weights_dir: A directory to read the checkpoint from, instead of Hugging Face.
    """

    def __init__(
        self, config: FrozenEncoderConfig, devices: InferenceRuntime, weights_dir: str | os.PathLike[str] | None
    ) -> None:
        self._layers = config.layers
        self._network_key = (config.weights, devices.dtype)
        self._model = Wav2Vec2Model(config.weights, devices, weights_dir)
        self._max_stored_frames = _MAX_STORED_BATCHES * devices.prefetch_seconds * Wav2Vec2Model.FRAME_RATE
        self._stored_features: dict[bytes, np.ndarray] = {}
        self._lock = threading.Lock()

    def extract_features(self, waveforms: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Returns the float16 features `[T, layers * width]` of each of the 16 kHz `waveforms`."""
        collector = _COLLECTOR.get()
        if collector and collector._network_key == self._network_key and max(collector._layers) <= max(self._layers):
            centered = [waveform - waveform.mean() for waveform in waveforms]  # The network removes the mean too.
            results = self._model.extract_concatenated_features(centered, self._layers + collector._layers)
            size = len(self._layers) * self._model.config.width
            collector._store_features(centered, [result[:, size:].copy() for result in results])
            return [result[:, :size] for result in results]

        with self._lock:
            stored = [self._stored_features.pop(_hash_waveform(waveform), None) for waveform in waveforms]
        missing = [waveform for waveform, features in zip(waveforms, stored, strict=True) if features is None]
        computed = iter(self._model.extract_concatenated_features(missing, self._layers))
        return [next(computed) if features is None else features for features in stored]

    @contextlib.contextmanager
    def collect_features(self) -> Iterator[None]:
        """Makes other encoders in this thread store this one's features, wherever they compute those layers anyway.

        A later `extract_features` of the same waveform, with its mean subtracted, then doesn't run the network.
        """
        token = _COLLECTOR.set(self)
        try:
            yield
        finally:
            _COLLECTOR.reset(token)

    def _store_features(self, waveforms: Sequence[np.ndarray], features: Sequence[np.ndarray]) -> None:
        with self._lock:
            stored = self._stored_features
            stored.update(zip(map(_hash_waveform, waveforms), features, strict=True))
            frame_count = sum(map(len, stored.values()))
            while frame_count > self._max_stored_frames:
                frame_count -= len(stored.pop(next(iter(stored))))


def _hash_waveform(waveform: np.ndarray) -> bytes:
    return xxhash.xxh3_128_digest(waveform.tobytes())


def build_waveform_runner(
    function: Callable[..., Any],
    variables: Variables,
    cache_key: object,
    frozen_encoder: FrozenEncoderConfig | None,
    devices: InferenceRuntime,
    weights_dir: str | os.PathLike[str] | None,
) -> Callable[[list[np.ndarray]], list[Any]]:
    """Builds a function from a list of 16 kHz waveforms to the padded result of `function` for each.

    Args:
        function: Called as `function(variables, lengths, inputs)` on padded batches. `inputs` is waveforms `[B, S]`
            or, with `frozen_encoder`, its features `[B, T, C]`.
        variables: The variables of the network.
        cache_key: Identifies everything that `function` closes over, for the trace cache.
        frozen_encoder: The wav2vec 2.0 layers that the network takes, if any.
        devices: The devices to run on.
        weights_dir: A directory to read wav2vec 2.0 from, instead of Hugging Face.
    """
    input_rate = Wav2Vec2Model.FRAME_RATE if frozen_encoder else SAMPLE_RATE
    buckets_per_octave = 1 if frozen_encoder else 6
    buckets = Buckets(
        min_length=4 * input_rate, accelerator_batch_length=256 * input_rate, lengths_per_octave=buckets_per_octave
    )
    run_network = devices.build_batched_function(function, devices.replicate_variables(variables), buckets, cache_key)
    if frozen_encoder is None:
        return lambda waveforms: run_network([BatchItem((waveform,)) for waveform in waveforms])
    encoder = ContentEncoder(frozen_encoder, devices, weights_dir)

    def run_through_encoder(waveforms: list[np.ndarray]) -> list[Any]:
        features = encoder.extract_features(waveforms)
        return run_network([BatchItem((frames,)) for frames in features])

    return run_through_encoder
