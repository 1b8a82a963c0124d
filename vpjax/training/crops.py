"""Batches of random crops, for the models that don't need whole utterances."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from vpjax.config.field_types import Fraction, PositiveFloat, PositiveInt
from vpjax.training.dataset import Example
from vpjax.training.inputs import InputReader
from vpjax.training.optimization import Tree
from vpjax.training.samplers import BalancedSampler
from vpjax.training.sharding import Batch, TrainingMesh, split_into_batches
from vpjax.training.task import TrainConfig

_MIN_CROP_SECONDS = 0.1
_VALIDATION_CROP_SECONDS = 8


@dataclasses.dataclass(frozen=True, kw_only=True)
class CropTrainConfig(TrainConfig):
    """The settings of a task that trains on random crops.

    Attributes:
        batch_size: The number of crops in a step, over all devices.
        crop_seconds: The duration of a crop.
        balance: At 1, every speaker is sampled equally often. At 0, every second of speech is.
    """

    batch_size: PositiveInt
    crop_seconds: PositiveFloat
    balance: Fraction = 0.5

    def __post_init__(self) -> None:
        if self.crop_seconds < _MIN_CROP_SECONDS:
            raise ValueError(f"crop_seconds must be at least {_MIN_CROP_SECONDS}, got {self.crop_seconds}")


@dataclasses.dataclass(frozen=True)
class Crop:
    """A position in an example, independent of the frame rate.

    Attributes:
        example: The utterance.
        position: From 0 for the first crop that fits, to just under 1 for the last.
        uniform_sample: A random number in [0, 1) for any other choice that a task makes for this crop.
    """

    example: Example
    position: float = 0.0
    uniform_sample: float = 0.5

    def compute_start(self, example_length: int, crop_length: int) -> int:
        """Returns the index of the crop's first frame, given `example_length` and `crop_length` in frames."""
        return int(self.position * max(example_length - crop_length + 1, 0))


def locate_crop(reader: InputReader, crop: Crop | None, crop_length: int) -> tuple[Example | None, int]:
    """Returns the example of `crop` and the first of its `crop_length` frames in `reader`, or `(None, 0)` for None."""
    if crop is None:
        return None, 0
    return crop.example, crop.compute_start(reader.get_length(crop.example), crop_length)


def sample_crops(sampler: BalancedSampler, examples: Sequence[Example], step: int, count: int) -> list[Crop]:
    """Returns the `count` random crops of `step`. `sampler` provides indices into `examples`."""
    indices, rng = sampler.sample_indices(step, count)
    positions, uniform_samples = rng.random((2, count)).tolist()
    return [
        Crop(examples[index], position, uniform_sample)
        for index, position, uniform_sample in zip(indices.tolist(), positions, uniform_samples, strict=True)
    ]


def make_crop_batch(crops: list[Crop], load_row: Callable[[Crop | None], dict[str, Any]], crop_seconds: float) -> Batch:
    """Returns the batch of `crops`, which `load_row` loads. Each lasts up to `crop_seconds`."""
    return Batch(crops, load_row, audio_seconds=sum(min(crop.example.seconds, crop_seconds) for crop in crops))


class CropDataset:
    """Provides random crops for training, and the first 8 s of each held-out utterance for validation."""

    def __init__(
        self,
        config: CropTrainConfig,
        training: Sequence[Example],
        validation: Sequence[Example],
        load_crop: Callable[[float, Crop | None], dict[str, Any]],
    ) -> None:
        """Prepares to sample.

        Args:
            config: Provides the batch size, crop duration, balance and seed.
            training: The examples to sample from.
            validation: The held-out examples.
            load_crop: Maps a duration in seconds and a crop to one row of a batch. For None, it returns a padding row.
        """
        self._config = config
        self._training = training
        speakers = [example.speaker for example in training]
        durations = [example.seconds for example in training]
        self._sampler = BalancedSampler(speakers, durations, 1 - config.balance, config.seed)
        self._validation_crops = [Crop(example) for example in validation]
        self._load_training_row = functools.partial(load_crop, config.crop_seconds)
        self._load_validation_row = functools.partial(load_crop, _VALIDATION_CROP_SECONDS)

    def get_batch(self, step: int) -> Batch:
        """Returns the training batch of `step`."""
        crops = sample_crops(self._sampler, self._training, step, self._config.batch_size)
        return make_crop_batch(crops, self._load_training_row, self._config.crop_seconds)

    def iter_validation_rows(self) -> Iterator[dict[str, Any]]:
        """Yields the row of each validation utterance."""
        return map(self._load_validation_row, self._validation_crops)

    def predict_validation(
        self, function: Callable[..., Any], variables: Tree, mesh: TrainingMesh, max_count: int | None = None
    ) -> Iterator[Any]:
        """Yields the row of `function(variables, batch, key)` on `mesh` for each of up to `max_count` utterances."""
        seconds_per_batch = self._config.batch_size * self._config.crop_seconds
        batch_size = max(round(seconds_per_batch / _VALIDATION_CROP_SECONDS), 1)
        batch_size = min(batch_size, max_count or batch_size)
        batches = split_into_batches(self._validation_crops[:max_count], self._load_validation_row, batch_size)
        return mesh.predict_items(function, variables, batches)

    def compute_mean_metrics(
        self, function: Callable[..., Any], variables: Tree, mesh: TrainingMesh
    ) -> dict[str, float]:
        """Returns the validation mean of each metric in `function(variables, batch, key)`, a dict of [B] arrays."""
        return average_metrics(self.predict_validation(function, variables, mesh))


def average_metrics(rows: Iterable[dict[str, Any]]) -> dict[str, float]:
    """Returns the mean of each metric over `rows`, or no metrics if there are no rows."""
    rows = list(rows)
    if not rows:
        return {}
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
