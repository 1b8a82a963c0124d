"""Trains the forced aligner on synthetic speech with exact durations, and on real speech that it labels itself."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import numpy as np

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.config.field_types import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from vpjax.config.system import HubWeights
from vpjax.errors import UsageError
from vpjax.models.aligner import ALIGNER_FRAME_RATE, Aligner, AlignerConfig
from vpjax.text.lexicon import PHONES
from vpjax.text.tokenization import tokenize_text
from vpjax.training.dataset import DataSplit, Example
from vpjax.training.initialization import load_matching_variables
from vpjax.training.objectives.aligner import AlignerObjective
from vpjax.training.optimization import GradientUpdate, Tree, make_optimizer
from vpjax.training.padding import pad_to_length
from vpjax.training.sharding import Batch, TrainingMesh, split_into_batches
from vpjax.training.synthetic_alignments import AlignedSpeechCache
from vpjax.training.task import TrainConfig

_SYMBOLS = " " + "".join(sorted(PHONES))
_SAMPLES_PER_FRAME = SAMPLE_RATE // ALIGNER_FRAME_RATE
_MAX_TOKENS_PER_SECOND = 20
_MAX_VALIDATION_UTTERANCES = 64

_Pair = tuple[Example, Example | None]  # the source of a synthetic utterance's text, and a real utterance


@dataclasses.dataclass(frozen=True)
class AlignerMetadata:
    """Describes a forced aligner, whose architecture is `network`."""

    KIND: ClassVar[str] = "forced aligner"
    network: AlignerConfig

    def build_module(self, dtype: Any) -> Aligner:
        """Returns the Flax module. It computes in float32, whatever `dtype` is."""
        return Aligner(self.network)


@dataclasses.dataclass(frozen=True, kw_only=True)
class AlignerTrainConfig(TrainConfig):
    """The settings of the `aligner` task.

    Attributes:
        kokoro: The public weights of the TTS model whose durations are the labels.
        synthetic_utterances: The number of transcripts to synthesize.
        batch_size: The number of synthetic, and of real, utterances in a step.
        max_seconds: The duration that rows are padded to. Longer utterances are left out.
        real_weight: The weight of the loss on real speech.
        real_after: The number of steps on synthetic speech alone, after which the aligner can label real speech.
        width: The number of channels in both encoders.
        frame_layers: The number of convolutions in the audio encoder.
        token_layers: The number of convolutions in the phone encoder.
    """

    kokoro: HubWeights
    synthetic_utterances: PositiveInt
    batch_size: PositiveInt
    max_seconds: PositiveFloat
    real_weight: NonNegativeFloat
    real_after: NonNegativeInt
    width: PositiveInt = AlignerConfig.width
    frame_layers: PositiveInt = AlignerConfig.frame_layers
    token_layers: PositiveInt = AlignerConfig.token_layers

    def can_validate_on(self, example: Example) -> bool:
        """Returns whether `example` has a transcript."""
        return bool(example.text)


class AlignerTask:
    """The `aligner` task. It implements `Task`."""

    config_class = AlignerTrainConfig

    def __init__(self, config: AlignerTrainConfig, data: DataSplit, mesh: TrainingMesh, progress: bool) -> None:
        """Converts the transcripts of `data` to phones, and synthesizes and caches some of them."""
        self._config = config
        self._mesh = mesh
        self._network_config = AlignerConfig(_SYMBOLS, config.width, config.frame_layers, config.token_layers)
        self._frame_count = math.ceil(config.max_seconds * ALIGNER_FRAME_RATE)
        self._token_count = math.ceil(config.max_seconds * _MAX_TOKENS_PER_SECOND) + 2
        examples = data.training + data.validation
        self._phones = {example: tokenize_text(example.text, "phones", False).strip() for example in examples}
        transcribed = [example for example in data.training if self._phones[example]]
        self._real = [example for example in transcribed if self._fits_row(example.sample_count, self._phones[example])]
        self._check_not_empty(self._real, "transcribed")

        order = np.random.default_rng(config.seed).permutation(len(transcribed))
        synthetic = [transcribed[index] for index in order[: config.synthetic_utterances]]
        validation = [example for example in data.validation if self._phones[example]][:_MAX_VALIDATION_UTTERANCES]
        self._speech_cache = AlignedSpeechCache(synthetic + validation, config.kokoro, config, progress)
        self._synthetic = self._select_fitting_speech(synthetic)
        self._validation = self._select_fitting_speech(validation)
        self._check_not_empty(self._synthetic, "synthetic")
        self._objective = AlignerObjective(Aligner(self._network_config), config.real_weight, config.real_after)
        self.update = GradientUpdate(self._objective.compute_loss, make_optimizer(config.optimizer, config.steps))

    def get_batch(self, step: int) -> Batch:
        """Returns the random pairs of a synthetic and a real utterance for `step`."""
        rng = np.random.default_rng([self._config.seed, step])
        index_pairs = rng.integers([len(self._synthetic), len(self._real)], size=(self._config.batch_size, 2))
        pairs: list[_Pair] = [(self._synthetic[first], self._real[second]) for first, second in index_pairs]
        return Batch(pairs, self._load_row)

    def init_variables(self, key: jax.Array, batch: Tree) -> Tree:
        """Returns the network's random variables, from `key` and the shapes of `batch`."""
        return self._objective.init_variables(key, batch)

    def load_init_variables(self) -> Tree:
        """Returns the variables of `init`, if it is set."""
        return load_matching_variables(self._config.init, AlignerMetadata(self._network_config))

    def compute_validation_metrics(self, variables: Tree) -> dict[str, float]:
        """Returns the percentage of frames that `variables` align correctly, in speech made from held-out text."""
        pairs: list[_Pair] = [(example, None) for example in self._validation]
        batches = split_into_batches(pairs, self._load_row, self._config.batch_size)
        accuracies = list(self._mesh.predict_items(self._objective.compute_accuracy, variables, batches))
        return {"frame_accuracy_percent": 100 * float(np.mean(accuracies))} if accuracies else {}

    def export_model(self, variables: Tree) -> tuple[AlignerMetadata, Tree]:
        """Returns the model's metadata and all of `variables`."""
        return AlignerMetadata(self._network_config), self._mesh.gather_to_host(variables)

    def _fits_row(self, sample_count: int, phones: str) -> bool:
        """An alignment also needs a frame for each token."""
        max_tokens = min(self._token_count, sample_count // _SAMPLES_PER_FRAME)
        return sample_count <= self._frame_count * _SAMPLES_PER_FRAME and len(phones) + 2 <= max_tokens

    def _select_fitting_speech(self, examples: Sequence[Example]) -> list[Example]:
        pairs = zip(examples, map(self._speech_cache.read_speech, examples), strict=True)
        return [example for example, speech in pairs if self._fits_row(len(speech.waveform), speech.phones)]

    def _check_not_empty(self, examples: Sequence[Example], kind: str) -> None:
        if not examples:
            raise UsageError(f"No {kind} training utterance fits in max_seconds={self._config.max_seconds}.")

    def _load_row(self, pair: _Pair | None) -> dict[str, Any]:
        text_source, real = pair or (None, None)
        speech = self._speech_cache.read_speech(text_source) if text_source else None
        labels = np.repeat(np.arange(len(speech.durations)), speech.durations) if speech else np.zeros(0)
        return (
            self._pad_utterance("synthetic", (speech.waveform, speech.phones) if speech else None)
            | self._pad_utterance("real", (real.read_waveform(), self._phones[real]) if real else None)
            | {"labels": pad_to_length(labels[: self._frame_count], self._frame_count, np.int32)}
        )

    def _pad_utterance(self, kind: str, utterance: tuple[np.ndarray, str] | None) -> dict[str, Any]:
        waveform, phones = utterance or (np.zeros(0), "")
        tokens = np.array(self._network_config.tokenize_phones(phones))
        return {
            f"{kind}_inputs": pad_to_length(waveform, self._frame_count * _SAMPLES_PER_FRAME, np.float32),
            f"{kind}_length": np.int32(len(waveform)),
            f"{kind}_tokens": pad_to_length(tokens, self._token_count, np.int32),
            f"{kind}_token_count": np.int32(len(tokens)),
        }
