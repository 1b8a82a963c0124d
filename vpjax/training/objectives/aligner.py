"""The forced aligner's loss: the cross-entropy of each frame's token, on synthetic and on real speech."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array, lax

from vpjax.features.mel import compute_log_mel
from vpjax.models.aligner import ALIGNER_MEL_CONFIG, Aligner
from vpjax.ops.alignment import viterbi_align
from vpjax.ops.masking import make_length_mask, masked_moments
from vpjax.training.objectives.f0 import compute_masked_mean
from vpjax.training.optimization import Tree


@dataclasses.dataclass(frozen=True)
class AlignerObjective:
    """The loss of an aligner.

    A row has one `synthetic` and one `real` utterance. For each there are `<kind>_inputs` [B, samples], their
    `<kind>_length` [B], `<kind>_tokens` [B, N] and `<kind>_token_count` [B]. `labels` [B, T] holds each synthetic
    frame's index into its tokens. Real speech is labelled by the network's Viterbi alignment before augmentation.

    Attributes:
        network: The model.
        real_weight: The weight of the loss on real speech.
        real_after: The number of steps before real speech is used.
    """

    network: Aligner
    real_weight: float
    real_after: int

    def init_variables(self, key: Array, batch: Tree) -> Tree:
        """Returns random variables, from `key` and the shapes of `batch`."""
        return dict(self.network.init(key, *_get_inputs(batch, "synthetic")))

    def compute_loss(self, variables: Tree, batch: Tree, key: Array, step: Array) -> tuple[dict[str, Array], Tree]:
        """Returns each row's `loss`, `synthetic_loss` and `real_loss`. There are no batch statistics."""
        network = self.network.bind(variables)

        def compute_cross_entropy(inputs: tuple[Array, ...], labels: Array, key: Array) -> Array:
            mel, frame_counts, *text = inputs
            scores = network(augment_mel(key, mel, 2 * frame_counts), frame_counts, *text)
            label_scores = jnp.take_along_axis(scores, labels[..., None], -1)
            sums = -label_scores.sum((1, 2), where=make_length_mask(frame_counts, scores.shape[1]))
            return sums * batch["is_valid"].sum() / jnp.maximum(frame_counts.sum(), 1)  # all frames weigh the same

        synthetic_key, real_key = jax.random.split(key)
        synthetic_loss = compute_cross_entropy(_get_inputs(batch, "synthetic"), batch["labels"], synthetic_key)
        real_inputs = _get_inputs(batch, "real")
        _, frame_counts, _, token_counts = real_inputs
        pseudo_labels = viterbi_align(lax.stop_gradient(network(*real_inputs)), frame_counts, token_counts)
        real_loss = compute_cross_entropy(real_inputs, pseudo_labels, real_key)
        loss = synthetic_loss + self.real_weight * (step > self.real_after) * real_loss
        return {"loss": loss, "synthetic_loss": synthetic_loss, "real_loss": real_loss}, {}

    def compute_accuracy(self, variables: Tree, batch: Tree, key: Array) -> Array:
        """Returns the fraction [B] of each row's synthetic frames that Viterbi alignment gives their true token."""
        inputs = _get_inputs(batch, "synthetic")
        _, frame_counts, _, token_counts = inputs
        paths = viterbi_align(self.network.bind(variables)(*inputs), frame_counts, token_counts)
        return compute_masked_mean(paths == batch["labels"], make_length_mask(frame_counts, paths.shape[1])[..., 0])


def _get_inputs(batch: Tree, kind: str) -> tuple[Array, Array, Array, Array]:
    mel, mel_frame_counts = compute_log_mel(batch[f"{kind}_inputs"], batch[f"{kind}_length"], ALIGNER_MEL_CONFIG)
    return mel, mel_frame_counts // 2, batch[f"{kind}_tokens"], batch[f"{kind}_token_count"]


def augment_mel(key: Array, mel: Array, frame_counts: Array) -> Array:
    """Applies vocal tract length perturbation, reverberation, noise and band masking.

    Args:
        key: A PRNG key.
        mel: Log-mel frames, [B, T, bands].
        frame_counts: The number of valid frames, [B].

    Returns:
        The augmented frames, [B, T, bands].
    """
    batch_size, frame_count, band_count = mel.shape
    keys = iter(jax.random.split(key, 16))

    def sample_per_row(low: float, high: float) -> Array:
        return jax.random.uniform(next(keys), (batch_size, 1, 1), minval=low, maxval=high)

    bands = jnp.arange(band_count)
    warped_bands = jnp.clip(bands * sample_per_row(0.9, 1.1), 0, band_count - 1)
    interpolation = jnp.maximum(1 - jnp.abs(bands[:, None] - warped_bands), 0)
    power = jnp.exp(mel @ interpolation)

    lags = jnp.arange(frame_count)[:, None] - jnp.arange(frame_count)
    decay = sample_per_row(0.3, 0.8)
    reverberation = jnp.where(lags > 0, (1 - decay) * decay ** jnp.abs(lags), 0) * jnp.exp(sample_per_row(-7, 0))
    power += reverberation @ power

    mean_power, _ = masked_moments(power, frame_counts)
    speech_shaping = sample_per_row(0, 1)  # 0 for white noise, 1 for the speech's spectrum
    noise_spectrum = mean_power**speech_shaping * mean_power.mean(-1, keepdims=True) ** (1 - speech_shaping)
    power += noise_spectrum * jnp.exp(sample_per_row(-12, -2) + 0.6 * jax.random.normal(next(keys), mel.shape))

    is_in_notch = jnp.abs(bands - sample_per_row(0, band_count)) < sample_per_row(0, 4)
    is_above_cutoff = bands > sample_per_row(28, 80)
    return jnp.where(is_in_notch | is_above_cutoff, jax.random.normal(next(keys), mel.shape), jnp.log(power + 1e-10))
