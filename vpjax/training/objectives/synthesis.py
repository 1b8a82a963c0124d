"""Losses of the models that predict mel frames.

Every batch has a `length` [B] in 20 ms frames, of at most T, and the targets `mel` [B, 2 T, bands] and `hz` [B, 2 T].
A voice conversion batch also has content features as `inputs` [B, T, C], and the whole utterance's `voiced_sum` [B, C]
and `voiced_count` [B, 1].
"""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jax import Array

from vpjax.features import stft
from vpjax.models.acoustic import AcousticModel
from vpjax.models.cbhg import Cbhg
from vpjax.models.conditioning import VoicedStatistics
from vpjax.models.fastspeech2 import FastSpeech
from vpjax.training.objectives.f0 import compute_f0_losses, compute_masked_mean, make_mel_frame_mask
from vpjax.training.optimization import Tree

_PITCH_LOSS_WEIGHT = 10


@dataclasses.dataclass(frozen=True)
class AcousticObjective:
    """The L1 mel loss of an acoustic `network`.

    A batch also has a `speaker` embedding [B, E], and `codes` [B]: the size of each row's codebook, or 0 for none.
    """

    network: AcousticModel

    def init_variables(self, key: Array, batch: Tree) -> Tree:
        """Returns random variables, from `key` and the shapes of `batch`."""
        return dict(self.network.init(key, *_get_conversion_inputs(batch), batch["speaker"], batch["codes"]))

    def compute_loss(self, variables: Tree, batch: Tree, key: Array, step: Array) -> tuple[dict[str, Array], Tree]:
        """Returns each row's `loss`, and the new batch statistics."""
        inputs = (*_get_conversion_inputs(batch), batch["speaker"], batch["codes"], _get_voiced_summary(batch))
        mel, batch_stats = _apply_in_training_mode(self.network, variables, key, *inputs)
        return {"loss": _compute_mel_error(mel, batch)}, batch_stats

    def compute_errors(self, variables: Tree, batch: Tree, key: Array) -> dict[str, Array]:
        """Returns the mel error in dB of each row of `batch`, without quantization and with each codebook."""

        def compute_error_db(codebook_size: int) -> Array:
            return stft.DB_PER_LOG_POWER * _compute_mel_error(self._predict_mel(variables, batch, codebook_size), batch)

        errors = {"mel_error_db": compute_error_db(0)}
        for codebook_size in self.network.config.codebooks:
            errors[f"mel_error_db_{codebook_size}_codes"] = compute_error_db(codebook_size)
        return errors

    def predict_frames(self, variables: Tree, batch: Tree, key: Array) -> dict[str, Array]:
        """Returns the rows that `vocode_samples` takes for `batch`, without quantization."""
        return _pair_with_targets(self._predict_mel(variables, batch, 0), batch)

    def _predict_mel(self, variables: Tree, batch: Tree, codebook_size: int) -> Array:
        codes = jnp.full_like(batch["codes"], codebook_size)
        inputs = (*_get_conversion_inputs(batch), batch["speaker"], codes, _get_voiced_summary(batch))
        return self.network.bind(variables)(*inputs)


@dataclasses.dataclass(frozen=True)
class CbhgObjective:
    """The L1 mel loss of a CBHG `network`, before and after its postnet.

    A batch also has `speaker` [B]: an index into the look-up table, or -1 for a speaker who is not in it.
    """

    network: Cbhg

    def init_variables(self, key: Array, batch: Tree) -> Tree:
        """Returns random variables, from `key` and the shapes of `batch`."""
        return dict(self.network.init(key, *_get_conversion_inputs(batch), batch["speaker"], batch["mel"]))

    def compute_loss(self, variables: Tree, batch: Tree, key: Array, step: Array) -> tuple[dict[str, Array], Tree]:
        """Returns each row's teacher-forced `loss` and `mel_loss`, and the new batch statistics."""
        inputs = (*_get_conversion_inputs(batch), batch["speaker"], batch["mel"], _get_voiced_summary(batch))
        (decoder_mel, postnet_mel), batch_stats = _apply_in_training_mode(self.network, variables, key, *inputs)
        decoder_loss = _compute_mel_error(decoder_mel, batch)
        postnet_loss = _compute_mel_error(postnet_mel, batch)
        return {"loss": decoder_loss + postnet_loss, "mel_loss": postnet_loss}, batch_stats

    def compute_errors(self, variables: Tree, batch: Tree, key: Array) -> dict[str, Array]:
        """Returns the mel error in dB of each row of `batch`, decoded without teacher forcing."""
        mel = self.predict_frames(variables, batch, key)["mel"]
        return {"mel_error_db": stft.DB_PER_LOG_POWER * _compute_mel_error(mel, batch)}

    def predict_frames(self, variables: Tree, batch: Tree, key: Array) -> dict[str, Array]:
        """Returns the rows that `vocode_samples` takes for `batch`, decoded without teacher forcing."""
        network = self.network.bind(variables)
        # An embedding is the speaker's row of the table, then the shared row. An unknown speaker gets only the latter.
        row_size = self.network.config.voice_size
        is_known_speaker = batch["speaker"][:, None] >= 0
        is_shared_channel = jnp.arange(2 * row_size) >= row_size
        speaker_embeddings = (is_known_speaker | is_shared_channel) * network.get_speaker_embeddings(batch["speaker"])
        mel = network.generate(*_get_conversion_inputs(batch), speaker_embeddings, _get_voiced_summary(batch))
        return _pair_with_targets(mel, batch)


@dataclasses.dataclass(frozen=True)
class FastSpeechObjective:
    """The mel loss of a FastSpeech 2 `network`, plus its variance predictors' losses times `variance_weight`.

    A batch also has a `speaker` embedding [B, E], and the tokens' `count` [B], articulatory `features` [B, N, F],
    `duration` [B, N] in mel frames and `energy` [B, N]. `is_whole` [B, N] is false for a token that the crop cuts.
    """

    network: FastSpeech
    variance_weight: float

    def init_variables(self, key: Array, batch: Tree) -> Tree:
        """Returns random variables, from `key` and the shapes of `batch`."""
        return dict(self.network.init(key, *_get_tts_inputs(batch)))

    def compute_loss(self, variables: Tree, batch: Tree, key: Array, step: Array) -> tuple[dict[str, Array], Tree]:
        """Returns each row's `loss` and its terms, and the new batch statistics."""
        outputs, batch_stats = _apply_in_training_mode(self.network, variables, key, *_get_tts_inputs(batch))
        mel_loss = _compute_mel_error(outputs["mel"], batch)
        variance_losses = _compute_variance_losses(outputs, batch)
        loss = mel_loss + self.variance_weight * sum(variance_losses.values())
        return variance_losses | {"mel_loss": mel_loss, "loss": loss}, batch_stats

    def compute_errors(self, variables: Tree, batch: Tree, key: Array) -> dict[str, Array]:
        """Returns the mel error in dB and the variance predictors' losses of each row of `batch`."""
        outputs = self.network.bind(variables)(*_get_tts_inputs(batch))
        mel_error_db = stft.DB_PER_LOG_POWER * _compute_mel_error(outputs["mel"], batch)
        return {"mel_error_db": mel_error_db} | _compute_variance_losses(outputs, batch)

    def predict_frames(self, variables: Tree, batch: Tree, key: Array) -> dict[str, Array]:
        """Returns the rows that `vocode_samples` takes for `batch`, with its own durations, energies and F0."""
        return _pair_with_targets(self.network.bind(variables)(*_get_tts_inputs(batch))["mel"], batch)


def _pair_with_targets(mel: Array, batch: Tree) -> dict[str, Array]:
    return {"mel": mel, "target_mel": batch["mel"], "hz": batch["hz"], "frame_count": make_mel_frame_mask(batch).sum(1)}


def _compute_variance_losses(outputs: dict[str, Array], batch: Tree) -> dict[str, Array]:
    is_valid_frame = make_mel_frame_mask(batch)
    pitch_loss, voicing_loss = compute_f0_losses(outputs["log_f0"], outputs["voicing"], batch["hz"], is_valid_frame)
    # The gamma deviance is minimal at the mean duration. The squared log error is minimal below it, which would make
    # the speech too fast.
    duration_ratio = jnp.maximum(batch["duration"], 1) / outputs["duration"]
    gamma_deviance = 2 * (duration_ratio - 1 - jnp.log(duration_ratio))
    return {
        "duration_loss": compute_masked_mean(gamma_deviance, batch["is_whole"]),
        "energy_loss": compute_masked_mean(jnp.square(outputs["energy"] - batch["energy"]), batch["is_whole"]),
        "pitch_loss": _PITCH_LOSS_WEIGHT * pitch_loss,
        "voicing_loss": voicing_loss,
    }


def _compute_mel_error(mel: Array, batch: Tree) -> Array:
    return compute_masked_mean(jnp.abs(mel - batch["mel"]).mean(-1), make_mel_frame_mask(batch))


def _apply_in_training_mode(network: Any, variables: Tree, key: Array, *inputs: Any) -> tuple[Any, Tree]:
    outputs, mutated = network.apply(variables, *inputs, train=True, mutable=["batch_stats"], rngs={"dropout": key})
    return outputs, mutated["batch_stats"]


def _get_conversion_inputs(batch: Tree) -> tuple[Array, Array, Array]:
    return batch["inputs"], batch["hz"], batch["length"]


def _get_voiced_summary(batch: Tree) -> VoicedStatistics:
    return batch["voiced_sum"], batch["voiced_count"]


def _get_tts_inputs(batch: Tree) -> tuple[Array, Array, Array, Tree]:
    """The last input provides the target durations, energies and F0 for teacher forcing."""
    return batch["features"], batch["count"], batch["speaker"], batch
