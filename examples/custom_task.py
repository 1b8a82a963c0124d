"""A custom training task: a linear predictor of each waveform sample from the samples before it.

From this directory:

    vpjax train --config=custom_task.yaml --data_dir=DATA --workdir=runs/lpc
"""

import dataclasses
from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp

from vpjax.training import api


@dataclasses.dataclass(frozen=True, kw_only=True)
class LinearPredictionConfig(api.CropTrainConfig):
    """Adds `order`, the number of past samples, to the settings that every crop-based task has."""

    order: int = 16


@dataclasses.dataclass(frozen=True)
class LinearPredictorMetadata:
    """Stored in the export, so that the network can be built again."""

    KIND: ClassVar[str] = "linear predictor"
    order: int


class LinearPredictionTask:
    """Trains on random crops of the waveforms."""

    config_class = LinearPredictionConfig

    def __init__(self, config, data, mesh, progress):
        self._config = config
        self._mesh = mesh
        self._metadata = LinearPredictorMetadata(config.order)
        self._network = nn.Conv(1, (config.order,), padding="CAUSAL", use_bias=False)
        self._reader = api.WaveformReader()
        self._dataset = api.CropDataset(config, data.training, data.validation, self._load_crop)
        self.update = api.GradientUpdate(self._compute_loss, api.make_optimizer(config.optimizer, config.steps))

    def get_batch(self, step):
        """Returns the crops of `step`."""
        return self._dataset.get_batch(step)

    def init_variables(self, key, batch):
        """Returns random variables."""
        return self._network.init(key, batch["inputs"][..., None])

    def load_init_variables(self):
        """Returns the variables of the export that `init` names, if it is set."""
        return api.load_matching_variables(self._config.init, self._metadata)

    def compute_validation_metrics(self, variables):
        """Returns the mean loss on the held-out utterances."""
        return self._dataset.compute_mean_metrics(self._compute_errors, variables, self._mesh)

    def export_model(self, variables):
        """Returns the contents of `model.safetensors`."""
        return self._metadata, self._mesh.gather_to_host(variables)

    def _load_crop(self, seconds, crop):
        sample_count = round(seconds * self._reader.frame_rate)
        example, start = api.locate_crop(self._reader, crop, sample_count)
        return api.read_padded_input(self._reader, example, start, sample_count)

    def _compute_errors(self, variables, batch, key):
        """Returns each row's residual energy as a fraction of its signal energy, [B]."""
        waveforms = batch["inputs"]
        predictions = self._network.apply(variables, waveforms[:, :-1, None])[..., 0]
        residual_energy = jnp.square(waveforms[:, 1:] - predictions).sum(1)
        return {"loss": residual_energy / (jnp.square(waveforms).sum(1) + 1e-6)}

    def _compute_loss(self, variables, batch, key, step):
        batch_stats = {}  # the network has no batch norm
        return self._compute_errors(variables, batch, key), batch_stats
