"""A network's input for an example: its waveform, a frozen encoder's cached layers, or phone posteriors."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

from vpjax.asr.transcriber import build_posteriorgram_function
from vpjax.asr.wav2vec2 import Wav2Vec2Model
from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.checkpoints import exports
from vpjax.checkpoints.metadata import FrozenEncoderConfig, RecognizerMetadata
from vpjax.runtime.bucketing import BatchItem, Buckets
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.training.augment import AugmentConfig
from vpjax.training.dataset import Example, limit_duration_per_speaker
from vpjax.training.feature_cache import FeatureCache, populate_caches
from vpjax.training.padding import pad_to_length
from vpjax.training.task import TrainConfig


class InputReader(Protocol):
    """Reads a range of an example's input frames. The frames of a waveform are its samples.

    Attributes:
        frame_rate: The number of frames per second.
        empty_frames: An array of no frames, with the dtype and width of the input.
    """

    frame_rate: int
    empty_frames: np.ndarray

    def get_length(self, example: Example) -> int:
        """Returns the number of frames in `example`."""

    def read_frames(self, example: Example, start: int, count: int) -> np.ndarray:
        """Returns up to `count` frames of `example` from frame `start`, as [frames, ...]."""


class WaveformReader:
    """Reads 16 kHz samples as they were recorded. Speed perturbation happens later, on the device."""

    frame_rate = SAMPLE_RATE
    empty_frames = np.zeros(0, np.float32)

    def get_length(self, example: Example) -> int:
        """Returns the number of samples in `example`."""
        return example.sample_count

    def read_frames(self, example: Example, start: int, count: int) -> np.ndarray:
        """Returns up to `count` float32 samples of `example` from sample `start`."""
        return example.split.read_audio(example.record, slice(start, start + count))


class CachedFeatureReader:
    """Reads the 20 ms frames of one or more feature caches, concatenated along the channel axis."""

    frame_rate = Wav2Vec2Model.FRAME_RATE

    def __init__(self, caches: Sequence[FeatureCache], any_example: Example) -> None:
        """Takes populated `caches`, and `any_example` in them, which gives the width of a frame."""
        self._caches = caches
        self.empty_frames = self.read_frames(any_example, 0, 0)

    def get_length(self, example: Example) -> int:
        """Returns the number of frames in `example`."""
        return self._caches[0].get_length(example)

    def read_frames(self, example: Example, start: int, count: int) -> np.ndarray:
        """Returns up to `count` frames of `example` from frame `start`, as float16 [frames, channels]."""
        return np.concatenate([cache.read_frames(example, start, count) for cache in self._caches], axis=-1)


def build_input_reader(
    frozen: FrozenEncoderConfig | None, examples: Sequence[Example], config: TrainConfig, progress: bool
) -> InputReader:
    """Returns a reader of waveforms, or of wav2vec 2.0 layers, which it first computes and caches.

    Args:
        frozen: The wav2vec 2.0 weights and layers, or None for waveforms.
        examples: All examples that will be read.
        config: Provides the precision and the directories.
        progress: Whether to show a progress bar.
    """
    if not frozen:
        return WaveformReader()
    cache_dir = config.data.cache_dir
    caches = [FeatureCache(f"layer{layer}", frozen.weights.sha256, "float16", cache_dir) for layer in frozen.layers]
    load_model = functools.cache(
        lambda: Wav2Vec2Model(frozen.weights, InferenceRuntime(config.precision), config.weights_dir)
    )

    def compute_layers(waveforms: list[np.ndarray]) -> list[np.ndarray]:
        return [features.swapaxes(0, 1) for features in load_model().extract_features(waveforms, frozen.layers)]

    populate_caches(caches, examples, compute_layers, progress)
    return CachedFeatureReader(caches, examples[0])


def build_posterior_reader(
    recognizer: str, examples: Sequence[Example], config: TrainConfig, progress: bool
) -> InputReader:
    """Returns a reader of phonetic posteriorgrams, which it first computes and caches.

    Args:
        recognizer: The name or path of the ASR model.
        examples: All examples that will be read.
        config: Provides the precision and the directories.
        progress: Whether to show a progress bar.
    """
    metadata, variables = exports.load_export(recognizer, RecognizerMetadata)
    asr_inputs = build_input_reader(metadata.frozen, examples, config, progress)
    devices = InferenceRuntime(config.precision)
    buckets = Buckets(4 * asr_inputs.frame_rate, 256 * asr_inputs.frame_rate)
    run_asr = devices.build_batched_function(
        build_posteriorgram_function(metadata, devices.dtype), devices.replicate_variables(variables), buckets, metadata
    )
    cache = FeatureCache("posteriors", exports.compute_model_sha256(recognizer), "float16", config.data.cache_dir)

    def load_asr_input(example: Example) -> BatchItem:
        return BatchItem((read_all_frames(asr_inputs, example),))

    def compute_posteriors(rows: list[BatchItem]) -> list[list[np.ndarray]]:
        return [[posteriors[:frame_count]] for posteriors, frame_count in run_asr(rows)]

    populate_caches([cache], examples, compute_posteriors, progress, load_asr_input)
    return CachedFeatureReader([cache], examples[0])


def read_all_frames(reader: InputReader, example: Example) -> np.ndarray:
    """Returns the whole input of `example` from `reader`, as [frames, ...]."""
    return reader.read_frames(example, 0, reader.get_length(example))


def read_padded_input(reader: InputReader, example: Example | None, start: int, count: int) -> dict[str, np.ndarray]:
    """Reads a fixed number of frames for one row of a batch.

    Args:
        reader: The source of the frames.
        example: The example, or None for a padding row.
        start: The index of the first frame.
        count: The number of frames.

    Returns:
        `inputs`, zero-padded to [count, ...], and `length`, the number of valid frames.
    """
    frames = reader.read_frames(example, start, count) if example else reader.empty_frames
    return {
        "inputs": frames if len(frames) == count else pad_to_length(frames, count),
        "length": np.array(len(frames), np.int32),
    }


def validate_input_features(
    features_key: str, features: object, frozen: FrozenEncoderConfig | None, augmentation: AugmentConfig
) -> None:
    """Raises `ValueError` unless a config has one kind of input, and its augmentation can apply to that kind.

    Args:
        features_key: The config key of the spectral features, for the error message.
        features: The value of that key.
        frozen: The value of `frozen`.
        augmentation: The value of `augmentation`.
    """
    if bool(features) == bool(frozen):
        state = "both are set" if frozen else "both are null"
        raise ValueError(f"set either {features_key} or frozen, and the other to null; {state}")
    if frozen:
        for key in ("noise", "reverberation", "channel"):
            if value := getattr(augmentation, key):
                raise ValueError(f"augmentation.{key} must be 0, since frozen features are cached; got {value}")


class SpeedPerturbedExamples(Sequence[Example]):
    """Examples followed by their copies at each other speed. A copy is built when it is accessed."""

    def __init__(self, examples: Sequence[Example], config: AugmentConfig) -> None:
        """Takes the `examples` as they were recorded, and the `config` with the speeds."""
        self._examples = examples
        self._originals = limit_duration_per_speaker(examples, config.speed_seconds_a_speaker)
        self._other_speeds = [speed for speed in config.speeds if speed != 1]

    def __len__(self) -> int:
        return len(self._examples) + len(self._other_speeds) * len(self._originals)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each_index] for each_index in range(len(self))[index]]
        index = range(len(self))[index]
        if index < len(self._examples):
            return self._examples[index]
        speed_index, original_index = divmod(index - len(self._examples), len(self._originals))
        original = self._originals[original_index]
        return Example(original.split, original.record, self._other_speeds[speed_index])

    def map_originals(self, function: Callable[[Example], float], dtype: npt.DTypeLike) -> np.ndarray:
        """Returns `function(example)` as `dtype` [examples], where each copy gets the value of its original."""
        values = np.fromiter(map(function, self._examples), dtype)
        is_every_example_copied = len(self._originals) == len(self._examples)
        original_values = values if is_every_example_copied else np.fromiter(map(function, self._originals), dtype)
        return np.concatenate([values, *[original_values] * len(self._other_speeds)])

    def iter_copy_spans(self) -> Iterator[tuple[float, slice]]:
        """Yields each other speed, and the indices of the copies at that speed."""
        for speed_index, speed in enumerate(self._other_speeds):
            start = len(self._examples) + speed_index * len(self._originals)
            yield speed, slice(start, start + len(self._originals))
