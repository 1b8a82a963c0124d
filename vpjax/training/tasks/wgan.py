"""Trains a WGAN-QC on each utterance's concatenated speaker embeddings."""

import dataclasses
from typing import Any

import jax
import numpy as np

from vpjax.checkpoints import exports
from vpjax.config.field_types import Fraction, NonNegativeFloat, PositiveInt
from vpjax.errors import UsageError
from vpjax.metrics.diversity import compute_diversity_metrics
from vpjax.models.wgan import WganConfig, WganCritic, WganGenerator
from vpjax.pseudo_speakers.gan import GanMetadata
from vpjax.training.config_types import SpeakerModels
from vpjax.training.dataset import DataSplit
from vpjax.training.embeddings import compute_embeddings
from vpjax.training.objectives.wgan_qc import WganQcUpdate
from vpjax.training.optimization import Tree, make_optimizer
from vpjax.training.samplers import BalancedSampler
from vpjax.training.sharding import Batch, TrainingMesh
from vpjax.training.task import TrainConfig

_VALIDATION_SAMPLE_COUNT = 1024


@dataclasses.dataclass(frozen=True, kw_only=True)
class WganTrainConfig(TrainConfig):
    """The settings of the `wgan` task.

    Attributes:
        network: The architecture of the generator and the critic.
        speaker_models: The speaker models whose concatenated embeddings are learned.
        batch_size: The number of real, and of generated, embeddings in a step.
        regularization: The weight of the critic's optimal transport penalty.
        balance: At 1, every speaker is sampled equally often. At 0, every utterance is.
        standardize: Whether to train on centred embeddings, with each model's part scaled to unit variance.
        match_spread: Whether the export is rescaled to the real embeddings' mean and total variance. A transport plan
            between small batches in many dimensions pulls the samples towards the mean.
    """

    network: WganConfig
    speaker_models: SpeakerModels
    batch_size: PositiveInt
    regularization: NonNegativeFloat = 1.0
    balance: Fraction = 1.0
    standardize: bool = True
    match_spread: bool = True

    def __post_init__(self) -> None:
        if self.init:
            raise ValueError(f"init must be null, since a WGAN-QC can't be fine-tuned; got {self.init}")
        if self.optimizer.accumulation > 1:
            raise ValueError(f"optimizer.accumulation must be 1 for a WGAN-QC, got {self.optimizer.accumulation}")
        if self.batch_size < 2:
            raise ValueError(f"batch_size must be at least 2 for a WGAN-QC, got {self.batch_size}")

    def compute_model_digests(self) -> dict[str, str]:
        """Returns the SHA-256 of each of `speaker_models`."""
        return exports.compute_model_sha256s(self.speaker_models)


class WganTask:
    """The `wgan` task. It implements `Task`."""

    config_class = WganTrainConfig

    def __init__(self, config: WganTrainConfig, data: DataSplit, mesh: TrainingMesh, progress: bool) -> None:
        """Computes and caches the speaker embeddings of `data`."""
        speakers = [example.speaker for example in data.training]
        if len(set(speakers)) < 2:
            raise UsageError(f"A WGAN-QC needs at least two speakers to train on, got {len(set(speakers))}.")
        self._config = config
        self._mesh = mesh
        self._speakers = np.array(speakers)
        self._sampler = BalancedSampler(speakers, [1.0] * len(speakers), 1 - config.balance, config.seed)

        parts = compute_embeddings(
            data.training, config.speaker_models, config.data.cache_dir, config.weights_dir, progress
        )
        self._embeddings = np.hstack(parts)
        embedding_size = self._embeddings.shape[1]
        if config.standardize:
            self._mean = self._embeddings.mean(0)
            self._scale = np.concatenate([np.full(part.shape[1], part.std(0).mean()) for part in parts])
        else:
            self._mean = np.zeros(embedding_size, np.float32)
            self._scale = np.ones(embedding_size, np.float32)

        speaker_model_digests = tuple(map(exports.compute_model_sha256, config.speaker_models))
        self._metadata = GanMetadata(config.network, embedding_size, speaker_model_digests)
        generator = WganGenerator(config.network, embedding_size)
        self._apply_generator = jax.jit(generator.apply)
        self.update = WganQcUpdate(
            generator=generator,
            critic=WganCritic(config.network),
            optimizer=make_optimizer(config.optimizer, config.steps),
            regularization=config.regularization,
            batch_size=config.batch_size,
            mesh=mesh.jax_mesh,
        )

    def get_batch(self, step: int) -> Batch:
        """Returns the real embeddings of `step`, standardized."""
        indices, _ = self._sampler.sample_indices(step, self._config.batch_size)
        return Batch(indices.tolist(), self._load_row)

    def init_variables(self, key: jax.Array, batch: Tree) -> Tree:
        """Returns the random variables of the generator and the critic, from `key`."""
        return self.update.init_variables(key)

    def load_init_variables(self) -> Tree:
        """Returns `{}`: every variable starts at random."""
        return {}

    def compute_validation_metrics(self, variables: Tree) -> dict[str, float]:
        """Compares samples from the generator of `variables` with real embeddings, without `match_spread`."""
        indices, generated = self._sample_embeddings(self._mesh.gather_to_host(variables["generator"]))
        return compute_diversity_metrics(
            generated * self._scale + self._mean, self._embeddings[indices], self._speakers[indices]
        )

    def export_model(self, variables: Tree) -> tuple[GanMetadata, Tree]:
        """Returns the model's metadata and the generator of `variables`, whose last layer undoes standardization."""
        generator_variables = self._mesh.gather_to_host(variables["generator"])
        scale = self._scale
        shift = self._mean
        if self._config.match_spread:
            indices, generated = self._sample_embeddings(generator_variables)
            real = self._embeddings[indices]
            scale = scale * np.sqrt(real.var(0).sum() / (generated * scale).var(0).sum())
            shift = real.mean(0) - generated.mean(0) * scale
        output_layer = generator_variables["params"]["leave"]
        output_layer["kernel"] = output_layer["kernel"] * scale[:, None]
        output_layer["bias"] = output_layer["bias"] * scale + shift
        return self._metadata, generator_variables

    def _load_row(self, index: int | None) -> dict[str, Any]:
        return {"embedding": (self._embeddings[index or 0] - self._mean) / self._scale}

    def _sample_embeddings(self, generator_variables: Tree) -> tuple[np.ndarray, np.ndarray]:
        """Returns the indices of some real embeddings, and as many generated embeddings, which are standardized."""
        indices, rng = self._sampler.sample_indices(0, _VALIDATION_SAMPLE_COUNT)
        noise = rng.standard_normal((_VALIDATION_SAMPLE_COUNT, self._config.network.noise_size), np.float32)
        return indices, np.asarray(self._apply_generator(generator_variables, noise))
