"""Trains the F0 regressor on random crops, with the pitch tracker's F0 as the target."""

import dataclasses
from typing import Any

import jax
import numpy as np

from vpjax.checkpoints import exports
from vpjax.checkpoints.metadata import F0Metadata, FrozenEncoderConfig
from vpjax.config.field_types import NonNegativeFloat
from vpjax.metrics.utility import compute_pitch_agreement
from vpjax.models.f0 import MEL_FRAMES_PER_FRAME, F0Config, F0Regressor
from vpjax.prosody.f0_predictor import F0_OFFSET_FRAMES
from vpjax.training import targets
from vpjax.training.config_types import ModelNameOrPath
from vpjax.training.crops import Crop, CropDataset, CropTrainConfig, locate_crop
from vpjax.training.dataset import DataSplit
from vpjax.training.embeddings import compute_concatenated_embeddings
from vpjax.training.initialization import load_matching_variables
from vpjax.training.inputs import build_input_reader, read_padded_input
from vpjax.training.objectives.f0 import F0Objective
from vpjax.training.optimization import GradientUpdate, Tree, make_optimizer
from vpjax.training.sharding import Batch, TrainingMesh


@dataclasses.dataclass(frozen=True, kw_only=True)
class F0TrainConfig(CropTrainConfig):
    """The settings of the `f0` task.

    Attributes:
        network: The architecture.
        frozen: The wav2vec 2.0 layers that are its input.
        speaker_model: The speaker model whose embedding conditions it.
        voicing_weight: The weight of the voicing loss, which the paper calls alpha.
    """

    network: F0Config
    frozen: FrozenEncoderConfig
    speaker_model: ModelNameOrPath
    voicing_weight: NonNegativeFloat

    def compute_model_digests(self) -> dict[str, str]:
        """Returns the SHA-256 of `speaker_model`."""
        return exports.compute_model_sha256s([self.speaker_model])


class F0Task:
    """The `f0` task. It implements `Task`."""

    config_class = F0TrainConfig

    def __init__(self, config: F0TrainConfig, data: DataSplit, mesh: TrainingMesh, progress: bool) -> None:
        """Caches the content features, speaker embeddings and F0 of `data`."""
        self._config = config
        self._mesh = mesh
        examples = data.training + data.validation
        self._content_reader = build_input_reader(config.frozen, examples, config, progress)
        self._embeddings = compute_concatenated_embeddings(examples, [config.speaker_model], config, progress)
        self._f0_cache = targets.build_f0_cache(examples, config, progress)
        self._embedding_size = len(self._embeddings[examples[0]])
        speaker_model_digest = exports.compute_model_sha256(config.speaker_model)
        self._metadata = F0Metadata(config.network, config.frozen, speaker_model_digest, self._embedding_size)
        self._dataset = CropDataset(config, data.training, data.validation, self._load_crop)
        self._objective = F0Objective(F0Regressor(config.network, mesh.dtype), config.voicing_weight)
        self.update = GradientUpdate(self._objective.compute_loss, make_optimizer(config.optimizer, config.steps))

    def get_batch(self, step: int) -> Batch:
        """Returns the random crops of `step`."""
        return self._dataset.get_batch(step)

    def init_variables(self, key: jax.Array, batch: Tree) -> Tree:
        """Returns the network's random variables, from `key` and the shapes of `batch`."""
        return self._objective.init_variables(key, batch)

    def load_init_variables(self) -> Tree:
        """Returns the variables of `init`, if it is set."""
        return load_matching_variables(self._config.init, self._metadata)

    def compute_validation_metrics(self, variables: Tree) -> dict[str, float]:
        """Returns the agreement in F0 and voicing between the predictions of `variables` and the pitch tracker."""
        predictions = self._dataset.predict_validation(self._objective.predict_f0, variables, self._mesh)
        contour_pairs = []
        for row, predicted_hz in zip(self._dataset.iter_validation_rows(), predictions, strict=True):
            mel_frame_count = MEL_FRAMES_PER_FRAME * row["length"]
            contour_pairs.append((row["hz"][:mel_frame_count], predicted_hz[:mel_frame_count]))
        return compute_pitch_agreement(contour_pairs) if contour_pairs else {}

    def export_model(self, variables: Tree) -> tuple[F0Metadata, Tree]:
        """Returns the model's metadata and all of `variables`."""
        return self._metadata, self._mesh.gather_to_host(variables)

    def _load_crop(self, seconds: float, crop: Crop | None) -> dict[str, Any]:
        frame_count = round(seconds * self._content_reader.frame_rate)
        example, start = locate_crop(self._content_reader, crop, frame_count)
        mel_start = MEL_FRAMES_PER_FRAME * start + F0_OFFSET_FRAMES
        return read_padded_input(self._content_reader, example, start, frame_count) | {
            "hz": targets.read_padded_f0(self._f0_cache, example, mel_start, MEL_FRAMES_PER_FRAME * frame_count),
            "speaker": self._embeddings[example] if example else np.zeros(self._embedding_size, np.float32),
        }
