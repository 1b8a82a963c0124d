"""Trains a vocoder on random crops: with mel and spectral losses, and later also with HiFi-GAN's discriminators."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from vpjax.checkpoints.metadata import VocoderMetadata
from vpjax.features import stft
from vpjax.models.discriminators import DiscriminatorConfig, Discriminators
from vpjax.models.hifigan import HifiganConfig
from vpjax.models.source_filter import SourceFilterConfig
from vpjax.training import targets
from vpjax.training.crops import Crop, CropDataset, CropTrainConfig
from vpjax.training.dataset import DataSplit, select_synthesis_validation
from vpjax.training.initialization import load_matching_variables
from vpjax.training.objectives.vocoder import AdversarialUpdate, VocoderLossConfig
from vpjax.training.optimization import Tree, make_optimizer
from vpjax.training.padding import pad_to_length
from vpjax.training.samples import SynthesisSample, trim_sample
from vpjax.training.sharding import Batch, TrainingMesh
from vpjax.vocoder.mel_analysis import compute_analysis_gain

_HOP_SIZE = stft.MEL_CONFIG.hop_size
_GAIN_RANGE_DB = 12


@dataclasses.dataclass(frozen=True, kw_only=True)
class VocoderTrainConfig(CropTrainConfig):
    """The settings of the `vocoder` task.

    Attributes:
        source_filter: The source-filter generator. Exactly one of `source_filter` and `hifigan` is set.
        hifigan: The HiFi-GAN generator.
        discriminators: The multi-period and multi-scale discriminators.
        loss: The weights and the schedule of the losses.
    """

    source_filter: SourceFilterConfig | None = None
    hifigan: HifiganConfig | None = None
    discriminators: DiscriminatorConfig = dataclasses.field(default_factory=DiscriminatorConfig)
    loss: VocoderLossConfig = dataclasses.field(default_factory=VocoderLossConfig)

    def __post_init__(self) -> None:
        super().__post_init__()
        generator = VocoderMetadata(self.source_filter, self.hifigan).build_module(np.dtype(np.float32))
        if generator.config.hop_size != _HOP_SIZE:
            raise ValueError(
                f"hifigan.upsampling must multiply to the mel hop size {_HOP_SIZE}, got {generator.config.hop_size}"
            )


class VocoderTask:
    """The `vocoder` task. It implements `Task`."""

    config_class = VocoderTrainConfig

    def __init__(self, config: VocoderTrainConfig, data: DataSplit, mesh: TrainingMesh, progress: bool) -> None:
        """Caches the F0 of `data`, if the generator uses it."""
        self._config = config
        self._mesh = mesh
        validation = select_synthesis_validation(data)
        examples = data.training + validation
        self._f0_cache = targets.build_f0_cache(examples, config, progress) if config.source_filter else None
        self._get_normalization_gain = functools.cache(lambda example: compute_analysis_gain(example.read_waveform()))
        self._metadata = VocoderMetadata(config.source_filter, config.hifigan)
        self._dataset = CropDataset(config, data.training, validation, self._load_crop)
        adversarial_steps = config.steps - config.loss.adversarial_after
        self.update = AdversarialUpdate(
            generator=self._metadata.build_module(mesh.dtype),
            discriminators=Discriminators(config.discriminators, mesh.dtype),
            config=config.loss,
            optimizers={
                "generator": make_optimizer(config.optimizer, config.steps),
                "discriminators": make_optimizer(config.optimizer, max(adversarial_steps, 1)),
            },
            has_adversarial_steps=adversarial_steps > 0,
        )

    def get_batch(self, step: int) -> Batch:
        """Returns the random crops of `step`."""
        return self._dataset.get_batch(step)

    def init_variables(self, key: jax.Array, batch: Tree) -> Tree:
        """Returns the random variables of the generator and the discriminators, from `key` and `batch`."""
        return self.update.init_variables(key, batch)

    def load_init_variables(self) -> Tree:
        """Returns the generator of `init`, or else HiFi-GAN's input statistics. The discriminators start at random."""
        if self._config.init:
            return {"generator": load_matching_variables(self._config.init, self._metadata)}
        if self._config.hifigan:
            statistics = {"mean": stft.MEL_MEAN, "deviation": np.full_like(stft.MEL_MEAN, stft.MEL_STD)}
            return {"generator": {"batch_stats": {"mel": statistics}}}
        return {}

    def compute_validation_metrics(self, variables: Tree) -> dict[str, float]:
        """Returns the copy-synthesis mel error of `variables`, in dB."""
        return self._dataset.compute_mean_metrics(self.update.compute_errors, variables, self._mesh)

    def synthesize_samples(self, variables: Tree, count: int) -> list[SynthesisSample]:
        """Returns the first `count` held-out utterances as `variables` reconstruct them from their mel frames."""
        rows = self._dataset.predict_validation(self.update.predict_waveforms, variables, self._mesh, count)
        return [trim_sample(row) for row in rows]

    def export_model(self, variables: Tree) -> tuple[VocoderMetadata, Tree]:
        """Returns the model's metadata and the generator of `variables`."""
        return self._metadata, self._mesh.gather_to_host(variables["generator"])

    def _load_crop(self, seconds: float, crop: Crop | None) -> dict[str, Any]:
        mel_frame_count = round(seconds * stft.MEL_FRAME_RATE)
        waveform = np.zeros(0, np.float32)
        f0_hz = np.zeros(mel_frame_count, np.float32)
        if crop:
            example = crop.example
            utterance_frame_count = example.sample_count // _HOP_SIZE
            start = crop.compute_start(utterance_frame_count, mel_frame_count)
            end = start + min(utterance_frame_count, mel_frame_count)
            waveform = example.split.read_audio(example.record, slice(start * _HOP_SIZE, end * _HOP_SIZE))
            random_gain_db = _GAIN_RANGE_DB * (crop.uniform_sample - 0.5)
            gain = self._get_normalization_gain(example) * 10 ** (random_gain_db / 20)
            clipping_gain = 1 / (np.abs(waveform).max() + 1e-9)
            waveform = waveform * min(gain, clipping_gain)
            if self._f0_cache:
                f0_hz = targets.read_padded_f0(self._f0_cache, example, start, mel_frame_count)
        return {
            "samples": pad_to_length(waveform, mel_frame_count * _HOP_SIZE, np.float32),
            "hz": f0_hz,
            "length": np.int32(len(waveform) // _HOP_SIZE),
        }
