"""Trains FastSpeech 2 on random crops, with phone durations from the bundled aligner."""

import dataclasses
from typing import Any

import jax
import numpy as np

from vpjax.checkpoints import exports
from vpjax.checkpoints.metadata import TTSMetadata
from vpjax.config.field_types import NonNegativeFloat
from vpjax.errors import UsageError
from vpjax.features import stft
from vpjax.models.f0 import MEL_FRAMES_PER_FRAME
from vpjax.models.fastspeech2 import FastSpeech, FastSpeechConfig
from vpjax.text import articulation, tokenization
from vpjax.training import targets
from vpjax.training.config_types import SpeakerModels
from vpjax.training.crops import Crop, CropDataset, CropTrainConfig
from vpjax.training.dataset import DataSplit, Example, select_synthesis_validation
from vpjax.training.embeddings import compute_concatenated_embeddings
from vpjax.training.initialization import load_matching_variables
from vpjax.training.objectives.synthesis import FastSpeechObjective
from vpjax.training.optimization import GradientUpdate, Tree, make_optimizer
from vpjax.training.padding import pad_to_length
from vpjax.training.pseudo_labels import PseudoLabelConfig, compute_pseudo_labels
from vpjax.training.samples import SynthesisSample, vocode_samples
from vpjax.training.sharding import Batch, TrainingMesh

_MAX_TOKENS_PER_SECOND = 19  # a crop of faster speech is truncated
# Every synthesized utterance has a start and an end, which a uniformly random crop would rarely contain. So this
# fraction of the crops is moved to the start, and the same fraction to the end.
_EDGE_CROP_FRACTION = 0.1


@dataclasses.dataclass(frozen=True, kw_only=True)
class FastSpeechTrainConfig(CropTrainConfig):
    """The settings of the `fastspeech2` task.

    Attributes:
        network: The architecture.
        speaker_models: The speaker models whose concatenated embeddings condition the network.
        variance_weight: The weight of the duration, energy, pitch and voicing losses.
        pseudo_labels: The ASR model that transcribes the untranscribed utterances.
    """

    network: FastSpeechConfig
    speaker_models: SpeakerModels
    variance_weight: NonNegativeFloat = 1.0
    pseudo_labels: PseudoLabelConfig = dataclasses.field(default_factory=PseudoLabelConfig)

    def can_validate_on(self, example: Example) -> bool:
        """Returns whether `example` has a transcript."""
        return bool(example.entry.text)

    def compute_model_digests(self) -> dict[str, str]:
        """Returns the SHA-256 of the teacher and of each of `speaker_models`."""
        return self.pseudo_labels.compute_model_digests() | exports.compute_model_sha256s(self.speaker_models)


@dataclasses.dataclass(frozen=True)
class _CroppedTokens:
    """The tokens that overlap a crop.

    Attributes:
        start: The crop's first mel frame in the utterance.
        tokens: One character for each token.
        boundaries: The tokens' boundaries in mel frames from `start`, clipped to the crop, [tokens + 1].
        is_whole: Whether each token lies entirely in the crop, [tokens].
    """

    start: int
    tokens: str
    boundaries: np.ndarray
    is_whole: np.ndarray


_NO_TOKENS = _CroppedTokens(0, "", np.zeros(1, int), np.zeros(0, bool))


class FastSpeechTask:
    """The `fastspeech2` task. It implements `Task`."""

    config_class = FastSpeechTrainConfig

    def __init__(self, config: FastSpeechTrainConfig, data: DataSplit, mesh: TrainingMesh, progress: bool) -> None:
        """Aligns the transcripts of `data`, and caches its F0, mel frames and speaker embeddings."""
        self._config = config
        self._mesh = mesh
        validation = select_synthesis_validation(data)
        phones = {
            example: tokenization.tokenize_text(example.entry.text, "phones", False)
            for example in data.training + validation
        }
        phones |= compute_pseudo_labels(
            data.training, config.pseudo_labels, config, units="phones", punctuation=False, progress=progress
        )
        phones = {example: transcript for example, transcript in phones.items() if transcript}
        self._alignment_cache = targets.build_alignment_cache(phones, config, progress)
        aligned_examples = {example for example in phones if self._alignment_cache.get_length(example)}
        self._training = [example for example in data.training if example in aligned_examples]
        validation = [example for example in validation if example in aligned_examples]
        if not self._training:
            raise UsageError(
                "No training utterance has a transcript that fits it. Add some, or set pseudo_labels.teacher."
            )

        examples = self._training + validation
        self._f0_cache = targets.build_f0_cache(examples, config, progress)
        self._mel_cache = targets.build_mel_cache(examples, config, progress)
        self._embeddings = compute_concatenated_embeddings(examples, config.speaker_models, config, progress)
        self._embedding_size = len(self._embeddings[examples[0]])
        speaker_model_digests = tuple(map(exports.compute_model_sha256, config.speaker_models))
        self._metadata = TTSMetadata(config.network, self._embedding_size, speaker_model_digests)
        self._objective = FastSpeechObjective(FastSpeech(config.network, mesh.dtype), config.variance_weight)
        self._dataset = CropDataset(config, self._training, validation, self._load_crop)
        self.update = GradientUpdate(self._objective.compute_loss, make_optimizer(config.optimizer, config.steps))

    def get_batch(self, step: int) -> Batch:
        """Returns the random crops of `step`."""
        return self._dataset.get_batch(step)

    def init_variables(self, key: jax.Array, batch: Tree) -> Tree:
        """Returns the network's random variables, from `key` and the shapes of `batch`."""
        return self._objective.init_variables(key, batch)

    def load_init_variables(self) -> Tree:
        """Returns the variables of `init`, or else the statistics of the training data's speaker embeddings."""
        if self._config.init:
            return load_matching_variables(self._config.init, self._metadata)
        embeddings = np.stack([self._embeddings[example] for example in self._training])
        return {"batch_stats": {"voice": {"embeddings": targets.compute_standardization(embeddings)}}}

    def compute_validation_metrics(self, variables: Tree) -> dict[str, float]:
        """Returns the mel error in dB, and the variance predictors' losses, of `variables`."""
        return self._dataset.compute_mean_metrics(self._objective.compute_errors, variables, self._mesh)

    def synthesize_samples(self, variables: Tree, count: int) -> list[SynthesisSample]:
        """Returns the first `count` held-out utterances as `variables` and the bundled vocoder reconstruct them."""
        rows = self._dataset.predict_validation(self._objective.predict_frames, variables, self._mesh, count)
        return vocode_samples(rows)

    def export_model(self, variables: Tree) -> tuple[TTSMetadata, Tree]:
        """Returns the model's metadata and all of `variables`."""
        return self._metadata, self._mesh.gather_to_host(variables)

    def _load_crop(self, seconds: float, crop: Crop | None) -> dict[str, Any]:
        mel_frame_count = MEL_FRAMES_PER_FRAME * round(seconds * stft.MEL_FRAME_RATE / MEL_FRAMES_PER_FRAME)
        max_tokens = int(seconds * _MAX_TOKENS_PER_SECOND) + 2
        example = crop.example if crop else None
        cropped = self._crop_tokens(crop, mel_frame_count, max_tokens) if crop else _NO_TOKENS
        mel = targets.read_padded_mel(self._mel_cache, example, cropped.start, mel_frame_count)
        return {
            "features": pad_to_length(
                articulation.compute_articulatory_features(cropped.tokens), max_tokens, np.float32
            ),
            "count": np.int32(len(cropped.tokens)),
            "duration": pad_to_length(np.diff(cropped.boundaries), max_tokens, np.int32),
            "energy": pad_to_length(_compute_token_energies(mel, cropped.boundaries), max_tokens, np.float32),
            "is_whole": pad_to_length(cropped.is_whole, max_tokens),
            "speaker": self._embeddings[example] if example else np.zeros(self._embedding_size, np.float32),
            "length": np.int32(cropped.boundaries[-1] // MEL_FRAMES_PER_FRAME),
            "hz": targets.read_padded_f0(self._f0_cache, example, cropped.start, mel_frame_count),
            "mel": mel,
        }

    def _crop_tokens(self, crop: Crop, mel_frame_count: int, max_tokens: int) -> _CroppedTokens:
        code_points, end_frames = self._alignment_cache.read_frames(crop.example).T
        if crop.uniform_sample < _EDGE_CROP_FRACTION:
            crop = dataclasses.replace(crop, position=0)
        elif crop.uniform_sample > 1 - _EDGE_CROP_FRACTION:
            crop = dataclasses.replace(crop, position=1 - 1e-9)
        start = crop.compute_start(end_frames[-1], mel_frame_count)
        first_token = int(np.searchsorted(end_frames, start, "right"))
        last_token = int(np.searchsorted(end_frames, start + mel_frame_count))
        end_token = min(last_token + 1, first_token + max_tokens, len(end_frames))
        boundaries = np.pad(end_frames, (1, 0))[first_token : end_token + 1]
        clipped_boundaries = np.clip(boundaries - start, 0, mel_frame_count)
        tokens = "".join(map(chr, code_points[first_token:end_token]))
        return _CroppedTokens(start, tokens, clipped_boundaries, np.diff(clipped_boundaries) == np.diff(boundaries))


def _compute_token_energies(mel: np.ndarray, boundaries: np.ndarray) -> np.ndarray:
    """Returns each token's mean log energy, scaled to about unit variance, from log-mel frames [frames, bands]."""
    log_energies = np.log(np.exp(mel).sum(1))
    cumulative_energies = np.pad(np.cumsum(log_energies), (1, 0)).astype(float)
    mean_energies = np.diff(cumulative_energies[boundaries]) / np.maximum(np.diff(boundaries), 1)
    return mean_energies / stft.MEL_STD + 0.5
