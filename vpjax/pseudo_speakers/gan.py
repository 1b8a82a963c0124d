"""Meyer et al.'s pseudo-speakers: embeddings from a trained WGAN-QC."""

import dataclasses
import os
from typing import ClassVar

import jax
import numpy as np

from vpjax.checkpoints import exports
from vpjax.config.system import GanSamplerConfig
from vpjax.models.wgan import WganConfig, WganGenerator
from vpjax.pseudo_speakers.types import GetSource, KeyedRandom, PseudoSpeaker, PseudoSpeakerSampler
from vpjax.speaker.similarity import compute_cosine_similarity


@dataclasses.dataclass(frozen=True)
class GanMetadata:
    """The header of a WGAN-QC export.

    Attributes:
        network: The generator's architecture.
        embedding_size: The size of the embeddings that it generates.
        speaker_models: The SHA-256 of each speaker model whose embeddings it joins.
    """

    KIND: ClassVar[str] = "voice GAN"
    network: WganConfig
    embedding_size: int
    speaker_models: tuple[str, ...]


class EmbeddingGenerator:
    """Generates speaker embeddings that belong to no real speaker.

    Args:
        model: `wgan_qc`, an export or a training run's directory.
    """

    def __init__(self, model: str | os.PathLike[str] = "wgan_qc") -> None:
        self.metadata, self._variables = exports.load_export(model, GanMetadata)
        self._generate = jax.jit(WganGenerator(self.metadata.network, self.metadata.embedding_size).apply)

    def sample(self, count: int, random: np.random.Generator | None = None) -> np.ndarray:
        """Returns `[count, embedding_size]` embeddings, from noise that `random` draws."""
        noise_shape = (count, self.metadata.network.noise_size)
        return self.generate_embeddings(np.random.default_rng(random).standard_normal(noise_shape, np.float32))

    def generate_embeddings(self, noise: np.ndarray) -> np.ndarray:
        """Returns the embeddings, `[N, embedding_size]`, of standard normal `noise`, `[N, noise_size]`."""
        return np.asarray(self._generate(self._variables, noise))


class GanSampler(PseudoSpeakerSampler):
    """Takes the first generated embedding that is unlike the source's, or else the least similar.

    Args:
        config: The number of draws and the cosine limit.
        generator: The trained generator.
        embedding_space: The speaker models that it was trained on.
    """

    def __init__(
        self, config: GanSamplerConfig, generator: EmbeddingGenerator, embedding_space: tuple[str, ...]
    ) -> None:
        self._config = config
        self._generator = generator
        self.embedding_space = embedding_space

    def sample_speaker(self, rng: KeyedRandom, get_source: GetSource) -> PseudoSpeaker:
        """Returns the first of the embeddings drawn from `rng` whose cosine to the source's is below the limit."""
        noise_size = self._generator.metadata.network.noise_size
        noise = rng.sample_normal(self._config.draws * noise_size, "gan").reshape(-1, noise_size)
        embeddings = self._generator.generate_embeddings(noise.astype(np.float32))
        [similarities] = compute_cosine_similarity(get_source().embedding[None], embeddings)
        is_acceptable = similarities < self._config.max_cosine
        return PseudoSpeaker(embeddings[np.where(is_acceptable, -1, similarities).argmin()])
