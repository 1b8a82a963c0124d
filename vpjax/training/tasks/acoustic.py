"""Trains the acoustic model, which is conditioned on speaker embeddings."""

import dataclasses
import warnings
from typing import Any

import numpy as np
from scipy.cluster import vq

from vpjax.checkpoints import exports
from vpjax.checkpoints.metadata import ConverterMetadata
from vpjax.config.field_types import Fraction
from vpjax.models.acoustic import AcousticConfig, AcousticModel
from vpjax.models.conditioning import ContentNormalizer
from vpjax.training import targets
from vpjax.training.config_types import SpeakerModels
from vpjax.training.crops import Crop
from vpjax.training.dataset import DataSplit, Example
from vpjax.training.embeddings import compute_concatenated_embeddings
from vpjax.training.initialization import load_matching_variables
from vpjax.training.objectives.synthesis import AcousticObjective
from vpjax.training.optimization import Tree
from vpjax.training.sharding import TrainingMesh
from vpjax.training.tasks.conversion import ConversionTask, ConversionTrainConfig


@dataclasses.dataclass(frozen=True, kw_only=True)
class AcousticTrainConfig(ConversionTrainConfig):
    """The settings of the `acoustic` task.

    Attributes:
        network: The architecture.
        speaker_models: The speaker models whose concatenated embeddings condition the network.
        quantized_share: The fraction of rows whose content is quantized, divided equally among the codebooks.
    """

    network: AcousticConfig
    speaker_models: SpeakerModels
    quantized_share: Fraction = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.quantized_share) != bool(self.network.codebooks):
            raise ValueError(
                "set both network.codebooks and quantized_share, or neither; "
                f"got {list(self.network.codebooks)} and {self.quantized_share}"
            )

    def compute_model_digests(self) -> dict[str, str]:
        """Returns the SHA-256 of `recognizer` and of each of `speaker_models`."""
        return super().compute_model_digests() | exports.compute_model_sha256s(self.speaker_models)


class AcousticTask(ConversionTask[AcousticTrainConfig]):
    """The `acoustic` task."""

    config_class = AcousticTrainConfig

    def __init__(self, config: AcousticTrainConfig, data: DataSplit, mesh: TrainingMesh, progress: bool) -> None:
        """Caches the features and the speaker embeddings of `data`."""
        super().__init__(config, data, mesh, progress)
        self._speaker_inputs = compute_concatenated_embeddings(self._examples, config.speaker_models, config, progress)
        embedding_size = len(self._speaker_inputs[self._examples[0]])
        speaker_model_digests = tuple(map(exports.compute_model_sha256, config.speaker_models))
        self._metadata = ConverterMetadata(
            config.network, config.frozen, self._recognizer_digest, embedding_size, speaker_model_digests
        )
        self._objective = AcousticObjective(AcousticModel(config.network, mesh.dtype))

    def load_init_variables(self) -> Tree:
        """Returns the variables of `init`, or else the statistics and the codebooks of the training data."""
        if self._config.init:
            return load_matching_variables(self._config.init, self._metadata)
        rng = np.random.default_rng(self._config.seed)
        examples, frames = self._sample_content(rng)
        embeddings = np.stack([self._speaker_inputs[example] for example in self._training])
        batch_stats: Tree = {
            "content": self._compute_content_statistics(examples, frames),
            "voice": {"embeddings": targets.compute_standardization(embeddings)},
        }
        if self._config.network.codebooks:
            batch_stats["codebooks"] = self._fit_codebooks(examples, frames, batch_stats["content"], rng)
        return {"batch_stats": batch_stats}

    def _fit_codebooks(
        self, examples: list[Example], frames: np.ndarray, content_statistics: Tree, rng: np.random.Generator
    ) -> np.ndarray:
        """Returns the k-means centroids of the normalized frames for all codebooks, [total size, channels]."""
        summaries = self._stack_voiced_summaries(examples)
        unused = np.zeros(0)  # the summaries replace the F0 and the lengths
        normalized: Any = ContentNormalizer().apply(
            {"batch_stats": content_statistics}, frames, unused, unused, summaries
        )
        points = np.concatenate(normalized)
        codebooks = []
        for size in self._config.network.codebooks:
            with warnings.catch_warnings(action="ignore"):  # an empty cluster is only an unused code
                centroids, _ = vq.kmeans2(points, rng.choice(points, size), minit="matrix")
            codebooks.append(centroids)
        return np.concatenate(codebooks)

    def _choose_codebook_size(self, crop: Crop) -> int:
        if crop.uniform_sample >= self._config.quantized_share:
            return 0
        sizes = self._config.network.codebooks
        return sizes[int(crop.uniform_sample / self._config.quantized_share * len(sizes))]
