"""The ASR loss: a weighted sum of the CTC loss and the attention decoder's cross-entropy."""

import dataclasses

import jax
import jax.numpy as jnp
import optax
from jax import Array

from vpjax.config.field_types import Fraction, NonNegativeFloat
from vpjax.features.mel import MelConfig, compute_conformer_features
from vpjax.models.ctc_attention import CtcAttentionModel
from vpjax.training import augment
from vpjax.training.augment import AugmentConfig
from vpjax.training.optimization import Tree

_MAX_FEASIBLE_CTC_LOSS = 5e4  # optax returns about 1e5 for a transcript with more tokens than its frames can hold


@dataclasses.dataclass(frozen=True)
class HybridLossConfig:
    """The `loss` section of an ASR config.

    Attributes:
        ctc_weight: The weight of the CTC loss. The decoder's cross-entropy has the remainder.
        label_smoothing: The smoothing of the decoder's targets.
        speaker_weight: The weight of the speaker token, relative to a weight of 1 for the whole transcript.
    """

    ctc_weight: Fraction = 0.3
    label_smoothing: Fraction = 0.1
    speaker_weight: NonNegativeFloat = 0.2


@dataclasses.dataclass(frozen=True)
class AsrObjective:
    """The loss of a hybrid CTC and attention model.

    A batch has `inputs`, their `length` [B], `tokens` [B, N] padded with at least one zero, a `speaker` index [B] and
    an index into the augmentation's speeds, `speed` [B].

    Attributes:
        network: The model.
        mel: The features to extract from waveforms [B, samples]. With None, `inputs` are a frozen encoder's frames
            [B, T, C], which are already speed-perturbed.
        augmentation: The data augmentation.
        config: The weights of the losses.
    """

    network: CtcAttentionModel
    mel: MelConfig | None
    augmentation: AugmentConfig
    config: HybridLossConfig

    def init_variables(self, key: Array, batch: Tree) -> Tree:
        """Returns random variables, from `key` and the shapes of `batch`."""
        features, lengths = self._extract_features(batch["inputs"], batch["length"])
        return dict(self.network.init(key, features, lengths, batch["tokens"]))

    def compute_loss(self, variables: Tree, batch: Tree, key: Array, step: Array) -> tuple[dict[str, Array], Tree]:
        """Returns each row's `loss`, its terms and its diagnostics, and the new batch statistics."""
        acoustic_key, mask_key, dropout_key = jax.random.split(key, 3)
        features, lengths = self._extract_augmented_features(batch, acoustic_key)
        features = augment.apply_spec_augment(mask_key, features, lengths, self.augmentation)

        tokens = batch["tokens"]
        has_speaker_token = self.network.speaker_count > 0
        decoder_targets = tokens
        if has_speaker_token:
            speaker_tokens = self.network.token_count + batch["speaker"][:, None]
            decoder_targets = jnp.hstack([speaker_tokens, tokens])
        (ctc_log_probs, ctc_lengths, decoder_log_probs), mutated = self.network.apply(
            variables,
            features,
            lengths,
            decoder_targets,
            train=True,
            mutable=["batch_stats"],
            rngs={"dropout": dropout_key},
        )

        token_counts = (tokens > 0).sum(-1) + 1  # with the end token
        frame_paddings = 1.0 * (jnp.arange(ctc_log_probs.shape[1]) >= ctc_lengths[:, None])
        token_paddings = 1.0 * (tokens == 0)
        ctc_sums = optax.ctc_loss(ctc_log_probs, frame_paddings, tokens, token_paddings)
        is_too_short = ctc_sums > _MAX_FEASIBLE_CTC_LOSS
        ctc_loss = jnp.where(is_too_short, 0, ctc_sums) / token_counts

        one_hot_targets = jax.nn.one_hot(decoder_targets, decoder_log_probs.shape[-1])
        smoothed_targets = optax.smooth_labels(one_hot_targets, self.config.label_smoothing)
        cross_entropy = -(smoothed_targets * decoder_log_probs).sum(-1)
        text_cross_entropy = cross_entropy[:, 1:] if has_speaker_token else cross_entropy
        is_valid_token = jnp.arange(tokens.shape[1]) < token_counts[:, None]
        decoder_loss = jnp.where(is_valid_token, text_cross_entropy, 0).sum(-1) / token_counts

        metrics = {"ctc_loss": ctc_loss, "decoder_loss": decoder_loss, "too_short_for_ctc": is_too_short}
        loss = self.config.ctc_weight * ctc_loss + (1 - self.config.ctc_weight) * decoder_loss
        if has_speaker_token:
            loss += self.config.speaker_weight * cross_entropy[:, 0]
            metrics["speaker_accuracy"] = decoder_log_probs[:, 0].argmax(-1) == decoder_targets[:, 0]
        return metrics | {"loss": loss}, mutated["batch_stats"]

    def decode_batch(self, variables: Tree, batch: Tree, key: Array) -> dict[str, Array]:
        """Returns the decoding of `batch` with `variables`, which includes `tokens` [B, N] and `speaker` [B]."""
        features, lengths = self._extract_features(batch["inputs"], batch["length"])
        return self.network.bind(variables).recognize(features, lengths)

    def _extract_features(self, inputs: Array, lengths: Array) -> tuple[Array, Array]:
        return compute_conformer_features(inputs, lengths, self.mel) if self.mel else (inputs, lengths)

    def _extract_augmented_features(self, batch: Tree, key: Array) -> tuple[Array, Array]:
        inputs = batch["inputs"]
        lengths = batch["length"]
        if self.mel:
            speeds = self.augmentation.speeds
            inputs, lengths = augment.perturb_speed(inputs, lengths, batch["speed"], speeds, inputs.shape[1])
            inputs = augment.apply_acoustic_augmentation(key, inputs, lengths, self.augmentation)
        return self._extract_features(inputs, lengths)
