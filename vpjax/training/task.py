"""The interface between a model and the training loop, and the settings that every model shares."""

import dataclasses
from collections.abc import Callable
from typing import Any, Protocol

import jax

from vpjax.config.field_types import NonNegativeInt, PositiveFloat, PositiveInt
from vpjax.config.system import Precision
from vpjax.training.config_types import LocalPath, ModelNameOrPath
from vpjax.training.dataset import DataConfig, DataSplit, Example
from vpjax.training.input_config import InputConfig
from vpjax.training.optimization import OptimizerConfig, Tree, Update
from vpjax.training.sharding import Batch, TrainingMesh


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """The settings of every training run. A task adds its settings in a subclass.

    Attributes:
        task: The name of a built-in task, or `package.module:Name` for a custom one.
        steps: The length of the run and of its learning rate schedule.
        optimizer: The optimizer and its schedule.
        data: Selects the training and validation utterances.
        input: The threads and processes that load batches.
        init: The model to fine-tune: a bundled model's name, or the path of an export.
        weights_dir: A directory to read public weights from, instead of Hugging Face.
        seed: Determines the initial variables, the batches and the augmentation.
        precision: The dtype of matrix products. Parameters are always float32.
        shard_state: Whether to split the parameters and the optimizer state over the devices.
        log_every: The number of steps between rows of `metrics.jsonl`.
        logged_samples: The number of held-out utterances that a synthesis task generates at each validation.
        validate_every: The number of steps between validations.
        checkpoint_every: The number of steps between checkpoints.
        stall_seconds: On several hosts, the timeout for one step, including compilation.
    """

    task: str
    steps: PositiveInt
    optimizer: OptimizerConfig
    data: DataConfig = dataclasses.field(default_factory=DataConfig)
    input: InputConfig = dataclasses.field(default_factory=InputConfig)
    init: ModelNameOrPath | None = None
    weights_dir: LocalPath | None = None
    seed: NonNegativeInt = 0
    precision: Precision = "auto"
    shard_state: bool = False
    log_every: PositiveInt = 10
    logged_samples: NonNegativeInt = 3
    validate_every: PositiveInt = 500
    checkpoint_every: PositiveInt = 200
    stall_seconds: PositiveFloat = 1800

    def can_validate_on(self, example: Example) -> bool:
        """Returns whether the task can score `example`. Only such examples are held out."""
        return True

    def compute_model_digests(self) -> dict[str, str]:
        """Returns the SHA-256 of each trained model that produces this run's inputs or labels, by name."""
        return {}


class Task(Protocol):
    """A model's batches, update, validation and export.

    A task class is called with `(config, data, mesh, progress)`: its config, a `DataSplit`, the `TrainingMesh`, and
    whether to show progress bars. Its `config_class` attribute is the config's schema, by default `TrainConfig`.
    A task that generates speech may also implement `SampleSynthesizer`.
    """

    @property
    def update(self) -> Update:
        """The training step, usually a `GradientUpdate`."""

    def get_batch(self, step: int) -> Batch:
        """Returns the batch of `step`, which counts from 1. It is called from several threads, in any order."""

    def init_variables(self, key: jax.Array, batch: Tree) -> Tree:
        """Returns random variables from the PRNG `key`. The arrays of `batch` hold one padding row: [1, ...]."""

    def load_init_variables(self) -> Tree:
        """Returns the subset of the variables that doesn't start at random, such as pretrained weights."""

    def compute_validation_metrics(self, variables: Tree) -> dict[str, float]:
        """Returns the metrics of `variables` on held-out data. It is called on every host."""

    def export_model(self, variables: Tree) -> tuple[Any, Tree]:
        """Returns a metadata dataclass with a `KIND` class variable, and the NumPy arrays that inference needs."""


TaskFactory = Callable[[Any, DataSplit, TrainingMesh, bool], Task]
