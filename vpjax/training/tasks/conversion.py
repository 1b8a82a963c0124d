"""The base of the voice conversion tasks, which reconstruct mel frames from content features, F0 and a speaker."""

import abc
import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from vpjax.checkpoints import exports
from vpjax.checkpoints.metadata import ConverterMetadata, FrozenEncoderConfig
from vpjax.models.conditioning import compute_voiced_statistics
from vpjax.models.f0 import MEL_FRAMES_PER_FRAME
from vpjax.training import inputs, targets
from vpjax.training.config_types import ModelNameOrPath
from vpjax.training.crops import Crop, CropDataset, CropTrainConfig, locate_crop
from vpjax.training.dataset import DataSplit, Example, select_synthesis_validation
from vpjax.training.objectives.synthesis import AcousticObjective, CbhgObjective
from vpjax.training.optimization import GradientUpdate, Tree, make_optimizer
from vpjax.training.samples import SynthesisSample, vocode_samples
from vpjax.training.sharding import Batch, TrainingMesh

# The sample from which the input's statistics and codebooks are estimated.
_SAMPLED_UTTERANCES = 500
_SAMPLED_FRAMES_PER_UTTERANCE = 100
_MAX_CACHED_SUMMARIES = 1 << 16


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConversionTrainConfig(CropTrainConfig):
    """The content features of a voice conversion model. Exactly one attribute is set.

    Attributes:
        frozen: The wav2vec 2.0 layers.
        recognizer: The name or path of an ASR model, for its phone posteriors.
    """

    frozen: FrozenEncoderConfig | None = None
    recognizer: ModelNameOrPath | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.frozen) == bool(self.recognizer):
            state = "both are set" if self.frozen else "both are null"
            raise ValueError(f"set either frozen or recognizer, and the other to null; {state}")

    def compute_model_digests(self) -> dict[str, str]:
        """Returns the SHA-256 of `recognizer`, if it is set."""
        return {self.recognizer: exports.compute_model_sha256(self.recognizer)} if self.recognizer else {}


class ConversionTask[Config: ConversionTrainConfig](abc.ABC):
    """A `Task` without its network. A subclass sets `_metadata`, `_objective` and each example's `_speaker_inputs`."""

    _metadata: ConverterMetadata
    _objective: AcousticObjective | CbhgObjective
    _speaker_inputs: dict[Example, np.ndarray]

    def __init__(self, config: Config, data: DataSplit, mesh: TrainingMesh, progress: bool) -> None:
        """Caches the content features, F0 and mel frames of `data`."""
        self._config = config
        self._mesh = mesh
        self._training = data.training
        validation = select_synthesis_validation(data)
        self._examples = data.training + validation
        if config.recognizer:
            self._content_reader = inputs.build_posterior_reader(config.recognizer, self._examples, config, progress)
        else:
            self._content_reader = inputs.build_input_reader(config.frozen, self._examples, config, progress)
        self._recognizer_digest = exports.compute_model_sha256(config.recognizer) if config.recognizer else None
        self._f0_cache = targets.build_f0_cache(self._examples, config, progress)
        self._mel_cache = targets.build_mel_cache(self._examples, config, progress)
        self._get_voiced_summary = functools.lru_cache(_MAX_CACHED_SUMMARIES)(self._compute_voiced_summary)
        self._dataset = CropDataset(config, data.training, validation, self._load_crop)

    @functools.cached_property
    def update(self) -> GradientUpdate:
        """The gradient step on the objective's loss."""
        return GradientUpdate(self._objective.compute_loss, make_optimizer(self._config.optimizer, self._config.steps))

    def get_batch(self, step: int) -> Batch:
        """Returns the random crops of `step`."""
        return self._dataset.get_batch(step)

    def init_variables(self, key: jax.Array, batch: Tree) -> Tree:
        """Returns the network's random variables, from `key` and the shapes of `batch`."""
        return self._objective.init_variables(key, batch)

    @abc.abstractmethod
    def load_init_variables(self) -> Tree:
        """Returns the variables of `init`, or else the statistics of the training data."""

    def compute_validation_metrics(self, variables: Tree) -> dict[str, float]:
        """Returns the mel errors of `variables`, in dB."""
        return self._dataset.compute_mean_metrics(self._objective.compute_errors, variables, self._mesh)

    def synthesize_samples(self, variables: Tree, count: int) -> list[SynthesisSample]:
        """Returns the first `count` held-out utterances as `variables` and the bundled vocoder reconstruct them."""
        rows = self._dataset.predict_validation(self._objective.predict_frames, variables, self._mesh, count)
        return vocode_samples(rows)

    def export_model(self, variables: Tree) -> tuple[ConverterMetadata, Tree]:
        """Returns the model's metadata and all of `variables`."""
        return self._metadata, self._mesh.gather_to_host(variables)

    def _sample_content(self, rng: np.random.Generator) -> tuple[list[Example], np.ndarray]:
        """Returns random training examples, and random content frames of each, [examples, frames, channels]."""
        indices = rng.permutation(len(self._training))[:_SAMPLED_UTTERANCES]
        examples = [self._training[index] for index in indices]
        frames = [rng.choice(self._read_content(example), _SAMPLED_FRAMES_PER_UTTERANCE) for example in examples]
        return examples, np.stack(frames)

    def _stack_voiced_summaries(self, examples: list[Example]) -> tuple[np.ndarray, np.ndarray]:
        """Returns each example's sum of voiced frames, [examples, channels], and their count, [examples, 1]."""
        sums, counts = zip(*map(self._get_voiced_summary, examples), strict=True)
        return np.stack(sums), np.stack(counts)

    def _compute_content_statistics(self, examples: list[Example], frames: np.ndarray) -> Tree:
        """Takes the result of `_sample_content`. The mean is that of the voiced frames."""
        sums, counts = self._stack_voiced_summaries(examples)
        voiced_mean = sums.sum(0) / np.maximum(counts.sum(0), 1)
        return {"scale": targets.compute_standardization(np.concatenate(frames)) | {"mean": voiced_mean}}

    def _choose_codebook_size(self, crop: Crop) -> int:
        """Returns the size of the codebook that quantizes `crop`, or 0 for none."""
        return 0

    def _read_content(self, example: Example) -> np.ndarray:
        return inputs.read_all_frames(self._content_reader, example).astype(np.float32)

    def _compute_voiced_summary(self, example: Example) -> tuple[np.ndarray, np.ndarray]:
        content = self._read_content(example)
        f0_hz = targets.read_padded_f0(self._f0_cache, example, 0, MEL_FRAMES_PER_FRAME * len(content))
        return compute_voiced_statistics(content, f0_hz)

    def _load_crop(self, seconds: float, crop: Crop | None) -> dict[str, Any]:
        frame_count = round(seconds * self._content_reader.frame_rate)
        example, start = locate_crop(self._content_reader, crop, frame_count)
        if crop:
            voiced_sum, voiced_count = self._get_voiced_summary(crop.example)
            speaker_input = self._speaker_inputs[crop.example]
            codebook_size = self._choose_codebook_size(crop)
        else:
            voiced_sum, voiced_count = compute_voiced_statistics(self._content_reader.empty_frames, np.zeros(0))
            speaker_input = np.zeros_like(self._speaker_inputs[self._training[0]])
            codebook_size = 0
        mel_start = MEL_FRAMES_PER_FRAME * start
        mel_frame_count = MEL_FRAMES_PER_FRAME * frame_count
        return inputs.read_padded_input(self._content_reader, example, start, frame_count) | {
            "voiced_sum": voiced_sum.astype(np.float32),
            "voiced_count": voiced_count.astype(np.int32),
            "speaker": speaker_input,
            "codes": np.int32(codebook_size),
            "hz": targets.read_padded_f0(self._f0_cache, example, mel_start, mel_frame_count),
            "mel": targets.read_padded_mel(self._mel_cache, example, mel_start, mel_frame_count),
        }
