"""Trains the CBHG encoder and autoregressive decoder, which are conditioned on a speaker look-up table."""

import dataclasses

import numpy as np

from vpjax.checkpoints import exports
from vpjax.checkpoints.metadata import ConverterMetadata
from vpjax.models.cbhg import Cbhg, CbhgConfig
from vpjax.training.dataset import DataSplit
from vpjax.training.initialization import check_same_model
from vpjax.training.objectives.synthesis import CbhgObjective
from vpjax.training.optimization import Tree
from vpjax.training.sharding import TrainingMesh
from vpjax.training.tasks.conversion import ConversionTask, ConversionTrainConfig

_UNKNOWN_SPEAKER_INDEX = -1


@dataclasses.dataclass(frozen=True, kw_only=True)
class CbhgTrainConfig(ConversionTrainConfig):
    """The settings of the `cbhg` task.

    Attributes:
        network: The architecture.
    """

    network: CbhgConfig


class CbhgTask(ConversionTask[CbhgTrainConfig]):
    """The `cbhg` task."""

    config_class = CbhgTrainConfig

    def __init__(self, config: CbhgTrainConfig, data: DataSplit, mesh: TrainingMesh, progress: bool) -> None:
        """Caches the features of `data`, and gives each training speaker a row of the table."""
        super().__init__(config, data, mesh, progress)
        speakers = tuple(sorted({example.speaker for example in data.training}))
        speaker_indices = {speaker: index for index, speaker in enumerate(speakers)}
        self._speaker_inputs = {
            example: np.array(speaker_indices.get(example.speaker, _UNKNOWN_SPEAKER_INDEX), np.int32)
            for example in self._examples
        }
        self._metadata = ConverterMetadata(
            config.network, config.frozen, self._recognizer_digest, 2 * config.network.voice_size, speakers=speakers
        )
        self._objective = CbhgObjective(Cbhg(config.network, len(speakers), mesh.dtype))

    def load_init_variables(self) -> Tree:
        """Returns the variables of `init` with a table for the current speakers, or else the data's statistics."""
        init = self._config.init
        if not init:
            examples, frames = self._sample_content(np.random.default_rng(self._config.seed))
            return {"batch_stats": {"content": self._compute_content_statistics(examples, frames)}}
        stored_metadata, variables = exports.load_export(init, ConverterMetadata)
        check_same_model(init, stored_metadata, dataclasses.replace(self._metadata, speakers=stored_metadata.speakers))
        # The last row is shared by all speakers, and stays. The row of a new speaker starts at zero.
        *speaker_rows, shared_row = variables["params"]["table"]
        stored_rows = dict(zip(stored_metadata.speakers, speaker_rows, strict=True))
        rows = [stored_rows.get(speaker, np.zeros_like(shared_row)) for speaker in self._metadata.speakers]
        variables["params"]["table"] = np.stack([*rows, shared_row])
        return variables
