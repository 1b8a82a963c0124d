"""A config's training step on prepared data, without the training loop, for benchmarks."""

from pathlib import Path

import jax

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.runtime import compilation
from vpjax.training import dataset
from vpjax.training.loop import TrainingLoop
from vpjax.training.sharding import TrainingMesh
from vpjax.training.tasks import build_task, load_config


class TrainStep:
    """Repeats the first training step each time it is called, so that it compiles once.

    Attributes:
        config: The training config.
        dtype: The name of the dtype of matrix products.
        variable_shapes: The shape of each of the model's variables.
        load_batch: Returns the NumPy arrays of a given step.
        batch: The arrays of step 1.
    """

    def __init__(self, config_name: str, data_dir: str, overrides: list[str]) -> None:
        """Builds the task of `config_name` with `overrides`, on the prepared data in `data_dir`."""
        compilation.enable_compilation_cache()
        self.config = load_config(config_name, ["data.validation_speakers=0", *overrides])
        mesh = TrainingMesh(self.config.precision, self.config.shard_state)
        data = dataset.select_examples(Path(data_dir), self.config.data, self.config.can_validate_on)
        task = build_task(self.config, data, mesh, progress=False)
        loop = TrainingLoop(task, self.config, mesh)
        self.dtype = mesh.dtype.name
        self.variable_shapes = loop.abstract_state["variables"]
        self.load_batch = loop.load_batch
        self.batch = loop.load_batch(1)
        if batch_seconds := getattr(self.config, "batch_seconds", None):
            # An ASR batch has each utterance at most once, so a small corpus wouldn't fill it.
            copy_count = max(int(batch_seconds * SAMPLE_RATE / self.batch["inputs"].size), 1)
            self.batch = {name: array.repeat(copy_count, axis=1) for name, array in self.batch.items()}
        self._state = loop.create_initial_state()
        self._train_step = mesh.make_train_step(task.update, loop.abstract_state, seed=0)

    def count_parameters(self) -> int:
        """Returns the number of trainable values."""
        leaves = jax.tree.leaves_with_path(self.variable_shapes)
        return sum(leaf.size for path, leaf in leaves if "params" in jax.tree_util.keystr(path))

    def __call__(self) -> float:
        """Takes a step, waits until the state is updated, and returns the loss."""
        self._state, metrics = jax.block_until_ready(self._train_step(self._state, self.batch, 1, 0))
        return float(metrics["loss"])
