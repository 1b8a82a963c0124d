"""Trains the distilled generator on Kokoro's own output. Of the prepared data, it reads only the transcripts."""

import dataclasses
import functools
import itertools
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from vpjax.checkpoints.metadata import GeneratorMetadata
from vpjax.config.field_types import PositiveFloat, PositiveInt
from vpjax.config.system import HubWeights
from vpjax.errors import UsageError
from vpjax.models.distilled_generator import SAMPLE_RATE, SAMPLES_PER_FRAME, DistilledGeneratorConfig
from vpjax.models.istftnet import compute_phase_increments
from vpjax.training import teacher
from vpjax.training.crops import average_metrics
from vpjax.training.dataset import DataSplit, Example, select_synthesis_validation
from vpjax.training.feature_cache import FeatureCache, populate_caches
from vpjax.training.initialization import load_matching_variables
from vpjax.training.objectives.distillation import DistillationLossConfig, compute_distillation_metrics
from vpjax.training.optimization import GradientUpdate, Tree, make_optimizer
from vpjax.training.padding import pad_to_length
from vpjax.training.samplers import BalancedSampler
from vpjax.training.sharding import Batch, TrainingMesh, split_into_batches
from vpjax.training.task import TrainConfig

_FRAME_RATE = SAMPLE_RATE // SAMPLES_PER_FRAME
# At a cut edge, the student lacks context and the loss ignores this many frames.
_MARGIN_FRAMES = 8
_MIN_CROP_SECONDS = 0.5
_CACHE_DTYPES = {"frames": "float16", "f0_hz": "float32", "summary": "float32"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class DistillationTrainConfig(TrainConfig):
    """The settings of the `distillation` task.

    Attributes:
        teacher: Kokoro's weights.
        network: The student's architecture.
        phrases_per_text: How many phrases the teacher speaks from each transcript, each in a new voice. A phrase lasts
            7 s on average, and takes 0.9 MB of the cache.
        batch_size: The number of crops in a step, over all devices.
        crop_seconds: The duration of a crop.
        loss: The weights of the losses.
    """

    teacher: HubWeights
    network: DistilledGeneratorConfig = dataclasses.field(default_factory=DistilledGeneratorConfig)
    phrases_per_text: PositiveInt = 1
    batch_size: PositiveInt
    crop_seconds: PositiveFloat
    loss: DistillationLossConfig = dataclasses.field(default_factory=DistillationLossConfig)

    def __post_init__(self) -> None:
        if self.crop_seconds < _MIN_CROP_SECONDS:
            raise ValueError(f"crop_seconds must be at least {_MIN_CROP_SECONDS}, got {self.crop_seconds}")

    def can_validate_on(self, example: Example) -> bool:
        """Returns whether `example` has a transcript."""
        return bool(example.text.strip())


class _PhraseCrop(NamedTuple):
    """A crop of the phrase `phrase_index` of an `example`. Its `position` is from 0 for the first to 1 for the last."""

    example: Example
    phrase_index: int
    position: float = 0.0


class DistillationTask:
    """The `distillation` task. It implements `Task`."""

    config_class = DistillationTrainConfig

    def __init__(self, config: DistillationTrainConfig, data: DataSplit, mesh: TrainingMesh, progress: bool) -> None:
        """Caches the teacher's speech for the transcripts of `data`. An interrupted run keeps what it has cached."""
        self._config = config
        self._mesh = mesh
        self._crop_length = round(config.crop_seconds * _FRAME_RATE)
        training = list(filter(config.can_validate_on, data.training))
        if not training:
            raise UsageError(f"The distillation task needs transcripts, and {', '.join(data.fingerprints)} has none.")
        validation = select_synthesis_validation(data)
        self._caches = _build_teacher_caches([*training, *validation], config, progress)
        self._any_example = training[0]
        self._phrases = [_PhraseCrop(example, i) for example in training for i in range(config.phrases_per_text)]
        self._validation_crops = [_PhraseCrop(example, 0) for example in validation]
        # Sampling in proportion to a power below 1 of the length gives single words more than their share.
        lengths = [self._caches[index]["f0_hz"].get_length(example) for example, index, _ in self._phrases]
        self._sampler = BalancedSampler(np.arange(len(lengths)), lengths, 0.75, config.seed)

        self._metadata = GeneratorMetadata(config.network, config.teacher.sha256["onnx/model.onnx"])
        self._model = self._metadata.build_module(mesh.dtype)
        self._compute_metrics = functools.partial(compute_distillation_metrics, self._model, config.loss)
        self.update = GradientUpdate(self._compute_loss, make_optimizer(config.optimizer, config.steps))

    def get_batch(self, step: int) -> Batch:
        """Returns the random crops of `step`."""
        indices, rng = self._sampler.sample_indices(step, self._config.batch_size)
        positions = rng.random(len(indices))
        crops = [
            self._phrases[index]._replace(position=position) for index, position in zip(indices, positions, strict=True)
        ]
        return Batch(crops, self._load_crop)

    def init_variables(self, key: jax.Array, batch: Tree) -> Tree:
        """Returns the student's random variables, from `key` and `batch`."""
        normalized = batch["frames"][..., :-SAMPLES_PER_FRAME]
        arguments = (normalized, batch["summary"], batch["f0_hz"], batch["start_phase"], batch["length"])
        return dict(self._model.init(key, *arguments, method="predict_controls"))

    def load_init_variables(self) -> Tree:
        """Returns the variables of `init`, if it is set."""
        return load_matching_variables(self._config.init, self._metadata)

    def compute_validation_metrics(self, variables: Tree) -> dict[str, float]:
        """Returns the losses of `variables` on the start of held-out phrases, whose voices are held out too."""
        batches = split_into_batches(self._validation_crops, self._load_crop, self._config.batch_size)
        return average_metrics(self._mesh.predict_items(self._compute_metrics, variables, batches))

    def export_model(self, variables: Tree) -> tuple[GeneratorMetadata, Tree]:
        """Returns the model's metadata and `variables`."""
        return self._metadata, self._mesh.gather_to_host(variables)

    def _compute_loss(self, variables: Tree, batch: Tree, key: jax.Array, step: jax.Array) -> tuple[Tree, Tree]:
        return self._compute_metrics(variables, batch, key), {}

    def _load_crop(self, crop: _PhraseCrop | None) -> dict[str, Any]:
        example, phrase_index, position = crop or _PhraseCrop(self._any_example, 0)
        caches = self._caches[phrase_index]
        f0_hz = caches["f0_hz"].read_frames(example)[:, 0]
        # A uniform start would rarely include the phrase's first or last frames.
        last_start = max(len(f0_hz) - self._crop_length, 0)
        overhang = self._crop_length // 4
        start = min(max(round(position * (last_start + 2 * overhang)) - overhang, 0), last_start)
        frames = caches["frames"].read_frames(example, start, self._crop_length if crop else 0)

        frame_weights = np.ones(self._crop_length, np.float32)
        if start > 0:
            frame_weights[:_MARGIN_FRAMES] = 0
        if start < last_start:
            frame_weights[-_MARGIN_FRAMES:] = 0
        increments = compute_phase_increments(f0_hz[:start] / SAMPLE_RATE)
        return {
            "frames": pad_to_length(frames, self._crop_length),
            "f0_hz": pad_to_length(f0_hz[start : start + len(frames)], self._crop_length),
            "summary": caches["summary"].read_frames(example)[0],
            "start_phase": (increments * (2 * SAMPLES_PER_FRAME)).sum(dtype=np.int32),
            "frame_weights": frame_weights,
            "length": np.int32(len(frames)),
        }


def _build_teacher_caches(
    examples: Sequence[Example], config: DistillationTrainConfig, progress: bool
) -> list[dict[str, FeatureCache]]:
    """Returns, for each phrase index, the populated cache of each field of `TeacherExample`."""
    phrase_indices = range(config.phrases_per_text)
    caches = [
        {
            name: FeatureCache(f"teacher_{name}", [config.teacher.sha256, index], dtype, config.data.cache_dir)
            for name, dtype in _CACHE_DTYPES.items()
        }
        for index in phrase_indices
    ]
    load_teacher = functools.cache(lambda: teacher.Teacher(config.teacher, config.precision, config.weights_dir))

    def sample_prompts(example: Example) -> list[teacher.TeacherPrompt]:
        seed = zlib.crc32(f"{example.split.name} {example.entry.id}".encode())
        return [teacher.sample_prompt(example.text, np.random.default_rng([seed, i])) for i in phrase_indices]

    def generate_arrays(prompts_by_example: list[list[teacher.TeacherPrompt]]) -> list[list[np.ndarray]]:
        outputs = load_teacher().generate_examples(list(itertools.chain.from_iterable(prompts_by_example)))
        groups = itertools.batched(outputs, config.phrases_per_text)
        return [[getattr(output, name) for output in group for name in _CACHE_DTYPES] for group in groups]

    flat_caches = [cache for phrase_caches in caches for cache in phrase_caches.values()]
    populate_caches(flat_caches, examples, generate_arrays, progress, sample_prompts)
    return caches
