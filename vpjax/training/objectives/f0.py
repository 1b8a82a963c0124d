"""The F0 regressor's loss: a robust squared error on voiced frames, plus cross-entropy on voicing."""

import dataclasses

import jax.numpy as jnp
import optax
from jax import Array

from vpjax.features.stft import REFERENCE_F0_HZ
from vpjax.models.f0 import MEL_FRAMES_PER_FRAME, F0Regressor, decode_f0_hz
from vpjax.ops.masking import make_length_mask
from vpjax.training.optimization import Tree

_HUBER_DELTA = 0.35  # half an octave of log F0: a larger error is more often the tracker's than the model's


@dataclasses.dataclass(frozen=True)
class F0Objective:
    """The loss of an F0 regressor `network`, with its voicing term weighted by `voicing_weight`.

    A batch has `inputs` [B, T, C], their `length` [B], a `speaker` embedding [B, E] and the target `hz` [B, 2 T].
    """

    network: F0Regressor
    voicing_weight: float

    def init_variables(self, key: Array, batch: Tree) -> Tree:
        """Returns random variables, from `key` and the shapes of `batch`."""
        return dict(self.network.init(key, *_get_inputs(batch)))

    def compute_loss(self, variables: Tree, batch: Tree, key: Array, step: Array) -> tuple[dict[str, Array], Tree]:
        """Returns each row's `loss`, `pitch_loss` and `voicing_loss`, and the new batch statistics."""
        (log_f0, voicing_logits), mutated = self.network.apply(
            variables, *_get_inputs(batch), train=True, mutable=["batch_stats"], rngs={"dropout": key}
        )
        pitch_loss, voicing_loss = compute_f0_losses(log_f0, voicing_logits, batch["hz"], make_mel_frame_mask(batch))
        loss = pitch_loss + self.voicing_weight * voicing_loss
        return {"loss": loss, "pitch_loss": pitch_loss, "voicing_loss": voicing_loss}, mutated["batch_stats"]

    def predict_f0(self, variables: Tree, batch: Tree, key: Array) -> Array:
        """Returns the F0 that `variables` predict for `batch`: [B, 2 T] in Hz, and 0 if unvoiced."""
        log_f0, voicing_logits = self.network.bind(variables)(*_get_inputs(batch))
        return decode_f0_hz(log_f0, voicing_logits)


def _get_inputs(batch: Tree) -> tuple[Array, Array, Array]:
    return batch["inputs"], batch["length"], batch["speaker"]


def make_mel_frame_mask(batch: Tree) -> Array:
    """Returns which 10 ms frames of `batch["hz"]` are valid, [B, 2 T], from `batch["length"]` in 20 ms frames."""
    return make_length_mask(MEL_FRAMES_PER_FRAME * batch["length"], batch["hz"].shape[1])[..., 0]


def compute_f0_losses(log_f0: Array, voicing_logits: Array, target_hz: Array, is_valid: Array) -> tuple[Array, Array]:
    """Compares a predicted F0 contour with the target.

    Args:
        log_f0: The predicted log F0, relative to the middle of the F0 range, [B, frames].
        voicing_logits: The predicted voicing, [B, frames].
        target_hz: The target F0, which is 0 if unvoiced, [B, frames].
        is_valid: False in the padding, [B, frames].

    Returns:
        The mean Huber loss on the voiced frames, and the mean voicing cross-entropy, each [B].
    """
    is_voiced = target_hz > 0
    target_log_f0 = jnp.log(jnp.maximum(target_hz, 1) / REFERENCE_F0_HZ)
    f0_errors = 2 * optax.huber_loss(log_f0, target_log_f0, delta=_HUBER_DELTA)
    cross_entropy = optax.sigmoid_binary_cross_entropy(voicing_logits, is_voiced)
    return compute_masked_mean(f0_errors, is_valid & is_voiced), compute_masked_mean(cross_entropy, is_valid)


def compute_masked_mean(values: Array, mask: Array) -> Array:
    """Returns each row's mean of `values` [B, N] where `mask` [B, N] is true, or 0 if it never is."""
    return jnp.where(mask, values, 0).sum(1) / jnp.maximum(mask.sum(1), 1)
