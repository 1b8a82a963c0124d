"""HiFi-GAN's training step, with adversarial, feature-matching and mel losses (Kong et al. 2020)."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from vpjax.config.field_types import Fraction, NonNegativeFloat, NonNegativeInt
from vpjax.features import stft
from vpjax.models.discriminators import Discriminators
from vpjax.models.hifigan import Hifigan
from vpjax.models.source_filter import SourceFilter
from vpjax.training.optimization import GradientUpdate, LossFunction, Tree

# Window and hop sizes. A shorter window would resolve the pitch pulses, whose phase is unpredictable.
_STFT_RESOLUTIONS = ((256, 80), (1024, 320))
# The range of the added noise's log power in a band, relative to typical speech.
_MIN_NOISE_LEVEL = -9.0
_MAX_NOISE_LEVEL = -3.5
_BLUR_WEIGHTS = (1, 4, 6, 4, 1)
_ADVERSARIAL_METRICS = ("adversarial_loss", "feature_loss", "discriminator_loss")


@dataclasses.dataclass(frozen=True)
class VocoderLossConfig:
    """The `loss` section of a vocoder's config.

    Attributes:
        mel_weight: The weight of the L1 mel loss. 22.5 on log power equals the paper's 45 on log magnitude.
        feature_weight: The weight of the feature-matching loss.
        spectral_weight: The weight of the multi-resolution STFT loss.
        adversarial_after: The number of steps before the discriminators are used.
        noisy: The fraction of rows whose input frames get noise, so that the generator tolerates predicted frames.
        blurred: The fraction of rows whose input frames are smoothed over time, for the same reason.
    """

    mel_weight: NonNegativeFloat = 22.5
    feature_weight: NonNegativeFloat = 2.0
    spectral_weight: NonNegativeFloat = 0.0
    adversarial_after: NonNegativeInt = 0
    noisy: Fraction = 0.0
    blurred: Fraction = 0.0


@dataclasses.dataclass(frozen=True)
class AdversarialUpdate:
    """An `Update` that takes one step of the discriminators, then one of the generator.

    Each row has the waveform `samples` [hop size * T], its F0 `hz` [T], and its `length` in mel frames.

    Attributes:
        generator: The vocoder.
        discriminators: The multi-period and multi-scale discriminators.
        config: The weights and the schedule of the losses.
        optimizers: The optimizers of the `generator` and the `discriminators`.
        has_adversarial_steps: Whether the run outlasts `config.adversarial_after`. If not, the discriminators' step is
            not compiled.
    """

    generator: Hifigan | SourceFilter
    discriminators: Discriminators
    config: VocoderLossConfig
    optimizers: dict[str, optax.GradientTransformation]
    has_adversarial_steps: bool

    @property
    def optimizer(self) -> optax.GradientTransformation:
        """The generator's optimizer, whose learning rate is logged."""
        return self.optimizers["generator"]

    def init_variables(self, key: Array, batch: Tree) -> Tree:
        """Returns the random variables of the `generator` and the `discriminators`, from `key` and `batch`."""
        generator_key, discriminator_key = jax.random.split(key)
        mel = _compute_mel(batch["samples"])
        return {
            "generator": self.generator.init(generator_key, mel, batch["hz"], batch["length"]),
            "discriminators": self.discriminators.init(discriminator_key, batch["samples"]),
        }

    def init_state(self, variables: Tree) -> Tree:
        """Returns `variables` together with each network's initial optimizer state."""
        optimizer_states = {name: self.optimizers[name].init(network["params"]) for name, network in variables.items()}
        return {"variables": variables, "optimizer": optimizer_states}

    def __call__(self, state: Tree, batch: Tree, key: Array, step: Array) -> tuple[Tree, dict[str, Array]]:
        """Takes one step, as `Update` describes. `loss` is the generator's."""

        def update_network(state: Tree, name: str, compute_loss: LossFunction) -> tuple[Tree, dict[str, Array]]:
            network_state = {section: state[section][name] for section in state}
            update = GradientUpdate(compute_loss, self.optimizers[name])
            network_state, metrics = update(network_state, batch, key, step)
            return {section: state[section] | {name: network_state[section]} for section in state}, metrics

        def take_reconstruction_step(state: Tree) -> tuple[Tree, dict[str, Array]]:
            state, metrics = update_network(state, "generator", functools.partial(self._compute_generator_loss, None))
            return state, metrics | dict.fromkeys(_ADVERSARIAL_METRICS, jnp.zeros(()))

        def take_adversarial_step(state: Tree) -> tuple[Tree, dict[str, Array]]:
            discriminator_loss = functools.partial(self._compute_discriminator_loss, state["variables"]["generator"])
            state, discriminator_metrics = update_network(state, "discriminators", discriminator_loss)
            generator_loss = functools.partial(self._compute_generator_loss, state["variables"]["discriminators"])
            state, metrics = update_network(state, "generator", generator_loss)
            return state, metrics | {"discriminator_loss": discriminator_metrics["loss"]}

        if not self.has_adversarial_steps:
            return take_reconstruction_step(state)
        if not self.config.adversarial_after:
            return take_adversarial_step(state)
        return lax.cond(step > self.config.adversarial_after, take_adversarial_step, take_reconstruction_step, state)

    def compute_errors(self, variables: Tree, batch: Tree, key: Array) -> dict[str, Array]:
        """Returns the copy-synthesis mel error in dB of each row of `batch`."""
        rows = self.predict_waveforms(variables, batch, key)
        error_sums = jnp.abs(rows["mel"] - rows["target_mel"]).mean(-1).sum(-1)
        return {"mel_error_db": stft.DB_PER_LOG_POWER * error_sums / jnp.maximum(batch["length"], 1)}

    def predict_waveforms(self, variables: Tree, batch: Tree, key: Array) -> dict[str, Array]:
        """Returns the copy synthesis of `batch`, as the rows that `trim_sample` takes."""
        mel = _compute_mel(batch["samples"])
        generated = self.generator.bind(variables["generator"])(mel, batch["hz"], batch["length"])
        frames = {"mel": _compute_mel(generated), "target_mel": mel, "frame_count": batch["length"]}
        return frames | {"waveform": generated}

    def _generate_waveforms(self, variables: Tree, batch: Tree, key: Array) -> Array:
        mel = _augment_mel(_compute_mel(batch["samples"]), key, self.config)
        generator = self.generator.bind(variables, rngs={"noise": jax.random.fold_in(key, 1)})
        return generator(mel, batch["hz"], batch["length"])

    def _compute_discriminator_loss(
        self, generator_variables: Tree, variables: Tree, batch: Tree, key: Array, step: Array
    ) -> Any:
        # One pass scores both waveforms. They are interleaved, so that each pair stays on its device.
        pairs = jnp.stack([batch["samples"], self._generate_waveforms(generator_variables, batch, key)], axis=1)
        batch_size = len(pairs)
        feature_maps = self.discriminators.bind(variables)(pairs.reshape(2 * batch_size, -1))
        targets = np.array([[1], [0]])
        losses = []
        for *_, logits in feature_maps:
            losses.append(jnp.square(logits.reshape(batch_size, 2, -1) - targets).mean(2).sum(1))
        return {"loss": sum(losses)}, {}

    def _compute_generator_loss(
        self, discriminator_variables: Tree | None, variables: Tree, batch: Tree, key: Array, step: Array
    ) -> Any:
        real = batch["samples"]
        generated = self._generate_waveforms(variables, batch, key)
        losses = {"mel_loss": jnp.abs(_compute_mel(generated) - _compute_mel(real)).mean((1, 2))}
        total_loss = self.config.mel_weight * losses["mel_loss"]
        if self.config.spectral_weight:
            losses["spectral_loss"] = _compute_spectral_loss(generated, real)
            total_loss += self.config.spectral_weight * losses["spectral_loss"]
        if discriminator_variables:
            discriminators = self.discriminators.bind(discriminator_variables)
            real_maps = discriminators(real)
            generated_maps = discriminators(generated)
            adversarial_losses = [jnp.square(1 - logits).mean(1) for *_, logits in generated_maps]
            losses["adversarial_loss"] = jnp.stack(adversarial_losses).sum(0)
            map_pairs = zip(jax.tree.leaves(real_maps), jax.tree.leaves(generated_maps), strict=True)
            feature_losses = [jnp.abs(real_map - generated_map).mean(1) for real_map, generated_map in map_pairs]
            losses["feature_loss"] = jnp.stack(feature_losses).sum(0)
            total_loss += losses["adversarial_loss"] + self.config.feature_weight * losses["feature_loss"]
        return losses | {"loss": total_loss}, variables.get("batch_stats", {})


def _compute_mel(waveforms: Array) -> Array:
    return stft.convert_to_log_mel(stft.compute_stft(waveforms))


def _compute_spectral_loss(generated: Array, real: Array) -> Array:
    errors = []
    for window_size, hop_size in _STFT_RESOLUTIONS:
        generated_log_power = _compute_smoothed_log_power(generated, window_size, hop_size)
        real_log_power = _compute_smoothed_log_power(real, window_size, hop_size)
        errors.append(jnp.abs(generated_log_power - real_log_power).mean((1, 2)))
    return jnp.stack(errors).mean(0)


def _compute_smoothed_log_power(waveforms: Array, window_size: int, hop_size: int) -> Array:
    """Sums three adjacent bins, since the depth of a null in a single bin is unpredictable."""
    power = stft.compute_power(stft.compute_stft(waveforms, window_size, hop_size))
    return jnp.log(power[..., :-2] + power[..., 1:-1] + power[..., 2:] + 30 * stft.POWER_FLOOR)


def _augment_mel(mel: Array, key: Array, config: VocoderLossConfig) -> Array:
    """Adds coloured noise to some rows of `mel` [B, T, bands], and smooths some over time."""
    batch_size, frame_count, band_count = mel.shape
    filter_key, level_key, noise_key, noisy_rows_key, blurred_rows_key = jax.random.split(key, 5)
    if config.noisy:
        cosine_basis = np.cos(np.outer(np.arange(1, 5), np.linspace(0, np.pi, band_count)))
        noise_filter = jax.random.normal(filter_key, (batch_size, len(cosine_basis))) @ cosine_basis
        level = jax.random.uniform(level_key, (batch_size, 1), minval=_MIN_NOISE_LEVEL, maxval=_MAX_NOISE_LEVEL)
        white_noise_mel = _compute_mel(jax.random.normal(noise_key, (1, frame_count * stft.MEL_CONFIG.hop_size)))
        noisy_mel = jnp.logaddexp(mel, white_noise_mel + (stft.MEL_MEAN + level + 0.6 * noise_filter)[:, None])
        mel = jnp.where(jax.random.bernoulli(noisy_rows_key, config.noisy, (batch_size, 1, 1)), noisy_mel, mel)
    if config.blurred:
        padded = jnp.pad(mel, ((0, 0), (2, 2), (0, 0)), "edge")
        blurred_mel = sum(
            padded[:, offset : offset + frame_count] * weight / sum(_BLUR_WEIGHTS)
            for offset, weight in enumerate(_BLUR_WEIGHTS)
        )
        mel = jnp.where(jax.random.bernoulli(blurred_rows_key, config.blurred, (batch_size, 1, 1)), blurred_mel, mel)
    return mel
