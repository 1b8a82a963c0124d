"""Trains a hybrid CTC and attention ASR model on whole utterances, bucketed by length."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jiwer
import numpy as np

from vpjax.checkpoints import exports, parakeet
from vpjax.checkpoints.hub import ModelFiles
from vpjax.checkpoints.metadata import FrozenEncoderConfig, RecognizerMetadata
from vpjax.config.field_types import PositiveFloat, PositiveInt
from vpjax.config.system import HubWeights
from vpjax.errors import UsageError
from vpjax.features.mel import MelConfig
from vpjax.models.conformer import ConformerEncoderConfig
from vpjax.models.ctc_attention import CtcAttentionConfig
from vpjax.text.lexicon import PHONES
from vpjax.text.tokenization import Units, strip_unscored_symbols, tokenize_text
from vpjax.training import inputs
from vpjax.training.augment import AugmentConfig
from vpjax.training.dataset import DataSplit, Example
from vpjax.training.initialization import check_same_model
from vpjax.training.objectives.asr import AsrObjective, HybridLossConfig
from vpjax.training.optimization import GradientUpdate, Tree, make_optimizer
from vpjax.training.padding import pad_to_length
from vpjax.training.pseudo_labels import PseudoLabelConfig, compute_pseudo_labels
from vpjax.training.samplers import BucketingSampler
from vpjax.training.sharding import Batch, TrainingMesh
from vpjax.training.task import TrainConfig

_VALIDATION_BUCKETS = 2
_LENGTH_MULTIPLE_SECONDS = 0.32


@dataclasses.dataclass(frozen=True, kw_only=True)
class RecognizerTrainConfig(TrainConfig):
    """The settings of the `recognizer` task.

    Attributes:
        network: The architecture.
        units: The output units: `characters` or `phones`.
        punctuation: Whether to keep the transcripts' punctuation.
        speaker_token: Whether the decoder predicts the training speaker before the text.
        mel: The log-mel input features. Exactly one of `mel` and `frozen` is set.
        frozen: The wav2vec 2.0 layers to use as the input.
        parakeet: The public weights of an encoder to fine-tune.
        batch_seconds: The duration of the padded audio in a step.
        buckets: The number of padded lengths, each of which is compiled once.
        augmentation: The data augmentation.
        loss: The weights of the losses.
        pseudo_labels: The ASR model that transcribes the untranscribed utterances.
    """

    network: CtcAttentionConfig
    units: Units
    punctuation: bool = True
    speaker_token: bool = False
    mel: MelConfig | None = None
    frozen: FrozenEncoderConfig | None = None
    parakeet: HubWeights | None = None
    batch_seconds: PositiveFloat
    buckets: PositiveInt = 4
    augmentation: AugmentConfig = dataclasses.field(default_factory=AugmentConfig)
    loss: HybridLossConfig = dataclasses.field(default_factory=HybridLossConfig)
    pseudo_labels: PseudoLabelConfig = dataclasses.field(default_factory=PseudoLabelConfig)

    def __post_init__(self) -> None:
        inputs.validate_input_features("mel", self.mel, self.frozen, self.augmentation)

    def can_validate_on(self, example: Example) -> bool:
        """Returns whether `example` has a transcript."""
        return bool(example.text)

    def compute_model_digests(self) -> dict[str, str]:
        """Returns the SHA-256 of the teacher, if there is one."""
        return self.pseudo_labels.compute_model_digests()


@dataclasses.dataclass(frozen=True)
class _BucketedExamples:
    """Examples with their sampler, and the padded token count of each bucket."""

    examples: Sequence[Example]
    sampler: BucketingSampler
    token_counts: list[int]


class RecognizerTask:
    """The `recognizer` task. It implements `Task`."""

    config_class = RecognizerTrainConfig

    def __init__(self, config: RecognizerTrainConfig, data: DataSplit, mesh: TrainingMesh, progress: bool) -> None:
        """Converts the transcripts of `data` to the output units, builds the alphabet, and caches frozen features."""
        self._config = config
        self._mesh = mesh
        self._transcripts = _load_transcripts(config, data, progress)
        training = [example for example in data.training if self._transcripts[example]]
        if not training:
            raise UsageError("No training utterance has a transcript. Add some, or set pseudo_labels.teacher.")
        self._validation = [example for example in data.validation if self._transcripts[example]]

        symbols = {symbol for example in training for symbol in self._transcripts[example]}
        if config.units == "phones":
            symbols |= PHONES
        alphabet = "".join(sorted(symbols))
        speakers = tuple(sorted({example.speaker for example in training})) if config.speaker_token else ()
        self._token_ids = {symbol: token_id for token_id, symbol in enumerate(alphabet, start=1)}
        self._speaker_indices = {speaker: index for index, speaker in enumerate(speakers)}
        self._metadata = RecognizerMetadata(config.network, config.units, alphabet, speakers, config.mel, config.frozen)

        training = list(inputs.SpeedPerturbedExamples(training, config.augmentation))
        self._input_reader = inputs.build_input_reader(config.frozen, training + self._validation, config, progress)
        self._training = self._bucket_examples(training, config.buckets)
        self._objective = AsrObjective(
            self._metadata.build_module(mesh.dtype), config.mel, config.augmentation, config.loss
        )
        self.update = GradientUpdate(self._objective.compute_loss, make_optimizer(config.optimizer, config.steps))

    def get_batch(self, step: int) -> Batch:
        """Returns the utterances of `step`, which are all from one bucket."""
        bucket, indices = self._training.sampler.sample_batch(step - 1)
        return self._make_batch(self._training, bucket, indices)

    def init_variables(self, key: jax.Array, batch: Tree) -> Tree:
        """Returns the network's random variables, from `key` and the shapes of `batch`."""
        return self._objective.init_variables(key, batch)

    def load_init_variables(self) -> Tree:
        """Returns the variables of `init`, or else the encoder of `parakeet`, if either is set."""
        if self._config.init:
            return self._load_export(self._config.init)
        if self._config.parakeet:
            return self._load_parakeet_encoder(self._config.parakeet)
        return {}

    def compute_validation_metrics(self, variables: Tree) -> dict[str, float]:
        """Returns the error rates of `variables`, and the speaker token's accuracy, in percent."""
        if not self._validation:
            return {}
        validation = self._bucket_examples(self._validation, _VALIDATION_BUCKETS)
        batches = [self._make_batch(validation, *batch) for batch in validation.sampler.sample_epoch(0)]
        examples = [example for batch in batches for example in batch.items]
        results = list(self._mesh.predict_items(self._objective.decode_batch, variables, batches))

        units = self._config.units
        references = [strip_unscored_symbols(self._transcripts[example], units) for example in examples]
        hypotheses = [
            strip_unscored_symbols(self._metadata.decode_tokens(result["tokens"]), units) for result in results
        ]
        symbol_error_percent = 100 * jiwer.cer(references, hypotheses)
        if units == "phones":
            metrics = {"per_percent": symbol_error_percent}
        else:
            metrics = {"cer_percent": symbol_error_percent, "wer_percent": 100 * jiwer.wer(references, hypotheses)}
        is_speaker_correct = [
            self._speaker_indices[example.speaker] == result["speaker"]
            for example, result in zip(examples, results, strict=True)
            if example.speaker in self._speaker_indices
        ]
        if is_speaker_correct:
            metrics["speaker_percent"] = 100 * float(np.mean(is_speaker_correct))
        return metrics

    def export_model(self, variables: Tree) -> tuple[RecognizerMetadata, Tree]:
        """Returns the model's metadata and all of `variables`."""
        return self._metadata, self._mesh.gather_to_host(variables)

    def _load_export(self, init: str) -> Tree:
        """Leaves out the layers whose vocabulary has changed, so that they start at random."""
        current = self._metadata
        stored, variables = exports.load_export(init, RecognizerMetadata)
        with_current_vocabulary = dataclasses.replace(
            stored, units=current.units, alphabet=current.alphabet, speakers=current.speakers
        )
        check_same_model(init, with_current_vocabulary, current)
        params = variables["params"]
        if stored.alphabet != current.alphabet:
            del params["ctc_head"]
        if stored.alphabet != current.alphabet or stored.speakers != current.speakers:
            del params["decoder"]["tokens"]
            del params["decoder"]["head"]
        return variables

    def _load_parakeet_encoder(self, weights: HubWeights) -> Tree:
        model_files = ModelFiles(weights, self._config.weights_dir)
        parakeet_config, mel = parakeet.read_config(model_files.get_verified_path("config.json"))
        field_names = [field.name for field in dataclasses.fields(ConformerEncoderConfig)]
        encoder = ConformerEncoderConfig(**{name: getattr(parakeet_config, name) for name in field_names})
        network = dataclasses.replace(self._config.network, encoder=encoder, input_norm=False, stack=1)
        check_same_model(weights.repo, dataclasses.replace(self._metadata, network=network, mel=mel), self._metadata)
        variables = parakeet.read_variables(model_files.get_verified_path("model.safetensors"), parakeet_config, mel)
        return {collection: {"encoder": arrays["encoder"]} for collection, arrays in variables.items()}

    def _bucket_examples(self, examples: Sequence[Example], max_buckets: int) -> _BucketedExamples:
        if self._config.frozen:
            lengths = [self._input_reader.get_length(example) for example in examples]
        else:
            # A row must hold the waveform both before and after speed perturbation.
            lengths = [int(example.sample_count / min(example.speed, 1)) for example in examples]
        frames_per_batch = round(self._config.batch_seconds * self._input_reader.frame_rate)
        length_multiple = round(_LENGTH_MULTIPLE_SECONDS * self._input_reader.frame_rate)
        sampler = BucketingSampler(lengths, max_buckets, frames_per_batch, length_multiple, self._config.seed)
        # Every transcript is followed by at least one zero, which is the end token.
        token_counts = [
            1 + max(len(self._get_transcript(examples[index])) for index in members) for members in sampler.members
        ]
        return _BucketedExamples(examples, sampler, token_counts)

    def _make_batch(self, bucketed: _BucketedExamples, bucket: int, indices: np.ndarray) -> Batch:
        frame_count = bucketed.sampler.padded_lengths[bucket]
        load_row = functools.partial(self._load_row, frame_count, bucketed.token_counts[bucket])
        examples = [bucketed.examples[index] for index in indices]
        audio_seconds = sum(example.seconds for example in examples)
        return Batch(examples, load_row, bucketed.sampler.batch_sizes[bucket], audio_seconds)

    def _load_row(self, frame_count: int, token_count: int, example: Example | None) -> dict[str, Any]:
        transcript = self._get_transcript(example) if example else ""
        token_ids = np.array([self._token_ids.get(symbol, 0) for symbol in transcript], np.int32)
        return inputs.read_padded_input(self._input_reader, example, 0, frame_count) | {
            "tokens": pad_to_length(token_ids, token_count),
            "speaker": np.int32(self._speaker_indices.get(example.speaker, 0) if example else 0),
            "speed": np.int32(self._config.augmentation.speeds.index(example.speed) if example else 0),
        }

    def _get_transcript(self, example: Example) -> str:
        return self._transcripts[dataclasses.replace(example, speed=1.0)]


def _load_transcripts(config: RecognizerTrainConfig, data: DataSplit, progress: bool) -> dict[Example, str]:
    """Returns each example's transcript or pseudo-label in the output units, or an empty string."""
    convert_to_units = functools.cache(lambda text: tokenize_text(text, config.units, config.punctuation))
    transcripts = {example: convert_to_units(example.text) for example in data.training + data.validation}
    return transcripts | compute_pseudo_labels(
        data.training,
        config.pseudo_labels,
        config,
        units=config.units,
        punctuation=config.punctuation,
        progress=progress,
    )
