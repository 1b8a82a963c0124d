"""Trains a speaker model on random crops, validates it by EER, and fits its PLDA back end."""

import dataclasses
import functools
import itertools
import math
from typing import Any

import jax
import numpy as np

from vpjax.checkpoints.metadata import FrozenEncoderConfig, SpeakerMetadata
from vpjax.config.field_types import Fraction, PositiveInt
from vpjax.errors import UsageError
from vpjax.features.filterbanks import FeatureConfig
from vpjax.metrics.privacy import compute_equal_error_rate
from vpjax.models.tdnn import Tdnn, TdnnConfig
from vpjax.speaker.loading import load_speaker_checkpoint
from vpjax.speaker.plda import Plda
from vpjax.speaker.similarity import compute_cosine_similarity
from vpjax.training import inputs
from vpjax.training.augment import AugmentConfig
from vpjax.training.crops import Crop, CropTrainConfig, locate_crop, make_crop_batch, sample_crops
from vpjax.training.dataset import DataSplit, Example, group_by_speaker
from vpjax.training.initialization import check_same_model
from vpjax.training.objectives.speaker import MarginConfig, SpeakerObjective
from vpjax.training.optimization import GradientUpdate, Tree, make_optimizer
from vpjax.training.samplers import BalancedSampler
from vpjax.training.sharding import Batch, TrainingMesh, split_into_batches

_VALIDATION_CROP_SECONDS = 6
_BACKEND_CROP_SECONDS = 4


@dataclasses.dataclass(frozen=True)
class BackendConfig:
    """The LDA and PLDA back end, which is fitted at the end of a run.

    Attributes:
        lda_size: The dimension after LDA.
        smoothing: The shrinkage of the covariances.
        crops_a_class: The mean number of augmented crops per class that it is fitted to.
    """

    lda_size: PositiveInt = 150
    smoothing: Fraction = 0.1
    crops_a_class: PositiveInt = 6


@dataclasses.dataclass(frozen=True, kw_only=True)
class SpeakerTrainConfig(CropTrainConfig):
    """The settings of the `speaker` task.

    Attributes:
        network: The architecture.
        features: The spectral input features. Exactly one of `features` and `frozen` is set.
        frozen: The wav2vec 2.0 layers to use as the input.
        augmentation: The data augmentation.
        loss: The angular margin.
        backend: The PLDA back end.
    """

    network: TdnnConfig
    features: FeatureConfig | None = None
    frozen: FrozenEncoderConfig | None = None
    augmentation: AugmentConfig = dataclasses.field(default_factory=AugmentConfig)
    loss: MarginConfig = dataclasses.field(default_factory=MarginConfig)
    backend: BackendConfig = dataclasses.field(default_factory=BackendConfig)

    def __post_init__(self) -> None:
        super().__post_init__()
        inputs.validate_input_features("features", self.features, self.frozen, self.augmentation)
        min_batch_size = 2 * self.optimizer.accumulation
        if self.batch_size < min_batch_size:
            raise ValueError(
                f"batch_size must be at least {min_batch_size}, since batch norm needs 2 crops in each of the "
                f"optimizer.accumulation microbatches; got {self.batch_size}"
            )


class SpeakerTask:
    """The `speaker` task. It implements `Task`. Speed perturbation changes a voice, so each speed is another class."""

    config_class = SpeakerTrainConfig

    def __init__(self, config: SpeakerTrainConfig, data: DataSplit, mesh: TrainingMesh, progress: bool) -> None:
        """Assigns the class labels of `data`, and caches frozen features."""
        speakers = sorted({example.speaker for example in data.training})
        if len(speakers) < 2:
            raise UsageError(f"A speaker model needs at least two speakers to train on, got {len(speakers)}.")
        self._config = config
        self._mesh = mesh
        self._metadata = SpeakerMetadata(config.network, config.features, config.frozen)
        self._training = inputs.SpeedPerturbedExamples(data.training, config.augmentation)
        self._validation = data.validation
        cached_examples = [*self._training, *self._validation] if config.frozen else []
        self._input_reader = inputs.build_input_reader(config.frozen, cached_examples, config, progress)

        # Every speaker has a class at every speed. The order of their names is the order of the classifier's rows.
        classes = itertools.product(speakers, set(config.augmentation.speeds))
        sorted_classes = sorted(classes, key=lambda pair: f"{pair[0]} {pair[1]}")
        self._labels = {pair: label for label, pair in enumerate(sorted_classes)}
        self._sampler = self._make_sampler(1 - config.balance, config.seed)
        self._objective = SpeakerObjective(
            Tdnn(config.network, mesh.dtype), config.features, config.augmentation, config.loss, len(self._labels)
        )
        self.update = GradientUpdate(self._objective.compute_loss, make_optimizer(config.optimizer, config.steps))

    def get_batch(self, step: int) -> Batch:
        """Returns the random crops of `step`."""
        return self._sample_batch(self._sampler, step, self._config.crop_seconds)

    def init_variables(self, key: jax.Array, batch: Tree) -> Tree:
        """Returns the random variables of the network and the classifier, from `key` and the shapes of `batch`."""
        return self._objective.init_variables(key, batch)

    def load_init_variables(self) -> Tree:
        """Returns the network of `init`, if it is set. The classifier always starts at random."""
        if not self._config.init:
            return {}
        stored_metadata, variables = load_speaker_checkpoint(self._config.init)
        check_same_model(self._config.init, stored_metadata, self._metadata)
        return {"params": {"network": variables["params"]}, "batch_stats": variables["batch_stats"]}

    def compute_validation_metrics(self, variables: Tree) -> dict[str, float]:
        """Returns the cosine EER of `variables` in percent, or `{}` without both target and non-target trials."""
        is_target_trial, is_nontarget_trial = _make_trial_masks(self._validation)
        if not (is_target_trial.any() and is_nontarget_trial.any()):
            return {}
        frame_count = _VALIDATION_CROP_SECONDS * self._input_reader.frame_rate

        def load_row(example: Example | None) -> dict[str, Any]:
            return inputs.read_padded_input(self._input_reader, example, 0, frame_count)

        batches = split_into_batches(self._validation, load_row, self._config.batch_size)
        embeddings = np.stack(list(self._mesh.predict_items(self._objective.embed_batch, variables, batches)))
        scores = compute_cosine_similarity(embeddings, embeddings)
        return {"eer_percent": compute_equal_error_rate(scores[is_target_trial], scores[is_nontarget_trial])}

    def export_model(self, variables: Tree) -> tuple[SpeakerMetadata, Tree]:
        """Returns the model's metadata, and the network of `variables` with a newly fitted `plda`."""
        backend = self._config.backend
        batch_count = math.ceil(backend.crops_a_class * len(self._labels) / self._config.batch_size)
        sampler = self._make_sampler(0, self._config.seed + 1)
        batches = [self._sample_batch(sampler, index, _BACKEND_CROP_SECONDS) for index in range(batch_count)]
        embeddings = np.stack(list(self._mesh.predict_items(self._objective.embed_augmented_batch, variables, batches)))
        labels = np.array([self._get_label(crop.example) for batch in batches for crop in batch.items])

        # The loss ignores an embedding's norm, so the last layer is rescaled to a mean standard deviation of 1.
        scale = embeddings.std(0).mean()
        arrays = self._objective.get_network_variables(self._mesh.gather_to_host(variables))
        arrays["params"]["embedding"] = {name: value / scale for name, value in arrays["params"]["embedding"].items()}
        plda = Plda.fit(embeddings / scale, labels, backend.lda_size, backend.smoothing)
        return self._metadata, arrays | {"plda": jax.tree.map(np.float32, dataclasses.asdict(plda))}

    def _make_sampler(self, power: float, seed: int) -> BalancedSampler:
        """Returns a sampler of the training examples, in which a class's weight is its duration to the `power`."""
        # The label of the original and the speed identify a class as well as its own label does.
        classes = self._training.map_originals(self._get_label, np.int32)
        durations = self._training.map_originals(lambda example: example.seconds, np.float64)
        for speed, span in self._training.iter_copy_spans():
            classes[span] += (1 + self._config.augmentation.speeds.index(speed)) * len(self._labels)
            durations[span] /= speed
        return BalancedSampler(classes, durations, power, seed)

    def _sample_batch(self, sampler: BalancedSampler, step: int, seconds: float) -> Batch:
        frame_count = round(seconds * self._input_reader.frame_rate)
        if not self._config.frozen:
            # Waveforms are read before speed perturbation, so they must be long enough for the fastest speed.
            frame_count = math.ceil(frame_count * max(self._config.augmentation.speeds))
        crops = sample_crops(sampler, self._training, step, self._config.batch_size)
        return make_crop_batch(crops, functools.partial(self._load_crop, frame_count), seconds)

    def _load_crop(self, frame_count: int, crop: Crop | None) -> dict[str, Any]:
        example, start = locate_crop(self._input_reader, crop, frame_count)
        labelled_example = example or self._training[0]
        return inputs.read_padded_input(self._input_reader, example, start, frame_count) | {
            "label": np.int32(self._get_label(labelled_example)),
            "speed": np.int32(self._config.augmentation.speeds.index(labelled_example.speed)),
        }

    def _get_label(self, example: Example) -> int:
        return self._labels[example.speaker, example.speed]


def _make_trial_masks(examples: list[Example]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the masks of the target and the non-target trials, each [examples, examples].

    A trial is a pair of the same sex. If a speaker has several sessions, a target trial must span two of them.
    """

    def compare_pairs(values: list[str]) -> np.ndarray:
        return np.array(values)[:, None] == np.array(values)

    session_counts = {
        speaker: len({example.entry.session for example in speaker_examples})
        for speaker, speaker_examples in group_by_speaker(examples).items()
    }
    has_several_sessions = np.array([session_counts[example.speaker] > 1 for example in examples], bool)
    is_same_speaker = compare_pairs([example.speaker for example in examples])
    is_same_sex = compare_pairs([example.entry.sex for example in examples])
    is_same_session = compare_pairs([example.entry.session for example in examples])
    is_excluded = is_same_speaker & is_same_session & has_several_sessions
    is_trial = np.triu(is_same_sex & ~is_excluded, 1)
    return is_trial & is_same_speaker, is_trial & ~is_same_speaker
