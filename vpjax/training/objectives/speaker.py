"""Speaker classification with additive angular margin softmax (Deng et al. 2019)."""

import dataclasses

import jax
import jax.numpy as jnp
import optax
from jax import Array

from vpjax.config.field_types import NonNegativeFloat, NonNegativeInt, PositiveFloat
from vpjax.features import filterbanks
from vpjax.features.filterbanks import FeatureConfig
from vpjax.models.tdnn import Tdnn
from vpjax.training import augment
from vpjax.training.augment import AugmentConfig
from vpjax.training.optimization import Tree

_CLASS_WEIGHT_INIT_STD = 0.03


@dataclasses.dataclass(frozen=True)
class MarginConfig:
    """The `loss` section of a speaker model's config.

    Attributes:
        margin: The angle added to the target class, in radians.
        scale: The factor from cosines to logits.
        warmup_steps: The number of steps over which the margin grows from 0.
    """

    margin: NonNegativeFloat = 0.2
    scale: PositiveFloat = 30.0
    warmup_steps: NonNegativeInt = 0


def compute_angular_margin_loss(cosines: Array, labels: Array, margin: Array | float, scale: float) -> Array:
    """Returns the loss [B] of `cosines` [B, classes] and `labels` [B], given `margin` in radians and `scale`."""
    sines = jnp.sqrt(jnp.maximum(1 - jnp.square(cosines), 1e-7))
    margin_cosines = cosines * jnp.cos(margin) - sines * jnp.sin(margin)
    # Beyond an angle of pi, the cosine would increase again.
    margin_cosines = jnp.where(cosines > -jnp.cos(margin), margin_cosines, cosines - margin * jnp.sin(margin))
    is_target = labels[:, None] == jnp.arange(cosines.shape[1])
    logits = scale * jnp.where(is_target, margin_cosines, cosines)
    return optax.softmax_cross_entropy(logits, is_target.astype(jnp.float32))


@dataclasses.dataclass(frozen=True)
class SpeakerObjective:
    """The loss of a speaker model with a classifier on top.

    A batch has `inputs`, their `length` [B], a class `label` [B] and an index into the augmentation's speeds,
    `speed` [B].

    Attributes:
        network: The model.
        features: The features to extract from waveforms [B, samples]. With None, `inputs` are a frozen encoder's
            frames [B, T, C], which are already speed-perturbed.
        augmentation: The data augmentation.
        config: The margin.
        class_count: The number of classes.
    """

    network: Tdnn
    features: FeatureConfig | None
    augmentation: AugmentConfig
    config: MarginConfig
    class_count: int

    def init_variables(self, key: Array, batch: Tree) -> Tree:
        """Returns random variables of the network and the classifier, from `key` and the shapes of `batch`."""
        network_key, class_key = jax.random.split(key)
        variables = self.network.init(network_key, *self._extract_features(batch["inputs"], batch["length"]))
        class_weights = jax.random.normal(class_key, (self.class_count, self.network.config.embedding_size))
        return {
            "params": {"network": variables["params"], "classes": _CLASS_WEIGHT_INIT_STD * class_weights},
            "batch_stats": variables["batch_stats"],
        }

    def compute_loss(self, variables: Tree, batch: Tree, key: Array, step: Array) -> tuple[dict[str, Array], Tree]:
        """Returns each row's `loss` and `accuracy`, and the new batch statistics."""
        acoustic_key, mask_key = jax.random.split(key)
        features, lengths = self._extract_augmented_features(batch, acoustic_key)
        features = augment.apply_spec_augment(mask_key, features, lengths, self.augmentation)
        embeddings, mutated = self.network.apply(
            self.get_network_variables(variables), features, lengths, train=True, mutable=["batch_stats"]
        )
        cosines = _normalize_l2(embeddings) @ _normalize_l2(variables["params"]["classes"]).T
        margin = self.config.margin * jnp.minimum(step / max(self.config.warmup_steps, 1), 1)
        loss = compute_angular_margin_loss(cosines, batch["label"], margin, self.config.scale)
        return {"loss": loss, "accuracy": cosines.argmax(-1) == batch["label"]}, mutated["batch_stats"]

    def embed_batch(self, variables: Tree, batch: Tree, key: Array) -> Array:
        """Returns the embeddings [B, E] of `batch` with `variables`, without augmentation."""
        features, lengths = self._extract_features(batch["inputs"], batch["length"])
        return self.network.bind(self.get_network_variables(variables))(features, lengths)

    def embed_augmented_batch(self, variables: Tree, batch: Tree, key: Array) -> Array:
        """Returns the embeddings [B, E] of `batch` with `variables`, after waveform augmentation from `key`."""
        features, lengths = self._extract_augmented_features(batch, key)
        return self.network.bind(self.get_network_variables(variables))(features, lengths)

    @staticmethod
    def get_network_variables(variables: Tree) -> Tree:
        """Returns `variables` without the classifier."""
        return {"params": variables["params"]["network"], "batch_stats": variables["batch_stats"]}

    def _extract_features(self, inputs: Array, lengths: Array) -> tuple[Array, Array]:
        return (
            filterbanks.compute_speaker_features(inputs, lengths, self.features) if self.features else (inputs, lengths)
        )

    def _extract_augmented_features(self, batch: Tree, key: Array) -> tuple[Array, Array]:
        inputs = batch["inputs"]
        lengths = batch["length"]
        if self.features:
            speeds = self.augmentation.speeds
            output_length = int(inputs.shape[1] / max(speeds))  # the length of a row at the fastest speed
            inputs, lengths = augment.perturb_speed(inputs, lengths, batch["speed"], speeds, output_length)
            inputs = augment.apply_acoustic_augmentation(key, inputs, lengths, self.augmentation)
        return self._extract_features(inputs, lengths)


def _normalize_l2(vectors: Array) -> Array:
    return vectors * jax.lax.rsqrt(jnp.square(vectors).sum(-1, keepdims=True) + 1e-8)
