"""The metadata that an export stores beside its arrays: everything that is needed to rebuild its network.

`KIND` and the field names are part of the export format.
"""

import dataclasses
from typing import Annotated, ClassVar

import jax
import numpy as np
from jax.typing import DTypeLike

from vpjax.config.field_types import Bounds, NonNegativeInt
from vpjax.config.system import HubWeights
from vpjax.features.filterbanks import FeatureConfig
from vpjax.features.mel import MelConfig, compute_conformer_features
from vpjax.models.acoustic import AcousticConfig, AcousticModel
from vpjax.models.cbhg import Cbhg, CbhgConfig
from vpjax.models.ctc_attention import CtcAttentionConfig, CtcAttentionModel
from vpjax.models.distilled_generator import DistilledGenerator, DistilledGeneratorConfig
from vpjax.models.f0 import F0Config, F0Regressor
from vpjax.models.fastspeech2 import FastSpeech, FastSpeechConfig
from vpjax.models.hifigan import Hifigan, HifiganConfig
from vpjax.models.source_filter import SourceFilter, SourceFilterConfig
from vpjax.models.tdnn import Tdnn, TdnnConfig
from vpjax.text.tokenization import Units


@dataclasses.dataclass(frozen=True)
class FrozenEncoderConfig:
    """The frozen wav2vec 2.0 layers whose outputs a network takes as input features.

    Attributes:
        weights: The wav2vec 2.0 checkpoint.
        layers: The indices of the layers. Layer 0 is the input of the first Transformer block.
    """

    weights: HubWeights
    layers: Annotated[tuple[NonNegativeInt, ...], Bounds(min_length=1)]


@dataclasses.dataclass(frozen=True)
class SpeakerMetadata:
    """Describes a speaker encoder.

    Attributes:
        network: The architecture.
        features: The filter bank features that the network takes, or None if `frozen` is set.
        frozen: The wav2vec 2.0 layers that the network takes, or None if `features` is set.
    """

    KIND: ClassVar[str] = "speaker model"
    network: TdnnConfig
    features: FeatureConfig | None
    frozen: FrozenEncoderConfig | None = None

    def build_module(self, dtype: DTypeLike) -> Tdnn:
        """Returns the Flax module, with matrix products in `dtype`."""
        return Tdnn(self.network, dtype)


@dataclasses.dataclass(frozen=True)
class RecognizerMetadata:
    """Describes a CTC/attention conformer.

    Attributes:
        network: The architecture.
        units: Whether the tokens are letters or phones.
        alphabet: The characters of tokens 1 and up. Token 0 is the CTC blank.
        speakers: The training speakers that have a decoder token, if any.
        mel: The log-mel features that the network takes, or None if `frozen` is set.
        frozen: The wav2vec 2.0 layers that the network takes, or None if `mel` is set.
    """

    KIND: ClassVar[str] = "recognizer"
    network: CtcAttentionConfig
    units: Units
    alphabet: str
    speakers: tuple[str, ...]
    mel: MelConfig | None
    frozen: FrozenEncoderConfig | None

    def build_module(self, dtype: DTypeLike) -> CtcAttentionModel:
        """Returns the Flax module, with matrix products in `dtype`."""
        return CtcAttentionModel(self.network, len(self.alphabet) + 1, len(self.speakers), dtype)

    def compute_features(self, inputs: jax.Array, lengths: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Computes the network's input features.

        Args:
            inputs: 16 kHz waveforms `[B, S]` if `mel` is set. Otherwise wav2vec 2.0 features, returned unchanged.
            lengths: The valid length of each row of `inputs`, shape `[B]`.

        Returns:
            The features `[B, T, C]`, and the valid frame counts `[B]`.
        """
        if self.mel:
            return compute_conformer_features(inputs, lengths, self.mel)
        return inputs, lengths

    def decode_tokens(self, tokens: np.ndarray) -> str:
        """Decodes the token ids `tokens`, shape `[L]`, without blanks or repeated spaces."""
        characters = "".join(self.alphabet[token - 1] for token in tokens if token)
        return " ".join(characters.split())


@dataclasses.dataclass(frozen=True)
class F0Metadata:
    """Describes an F0 regressor.

    Attributes:
        network: The architecture.
        frozen: The wav2vec 2.0 layers that the network takes.
        speaker_model: The SHA-256 of the speaker model whose embeddings the network takes.
        speaker_size: The size of those embeddings.
    """

    KIND: ClassVar[str] = "F0 regressor"
    network: F0Config
    frozen: FrozenEncoderConfig
    speaker_model: str
    speaker_size: int

    def build_module(self, dtype: DTypeLike) -> F0Regressor:
        """Returns the Flax module, with matrix products in `dtype`."""
        return F0Regressor(self.network, dtype)


@dataclasses.dataclass(frozen=True)
class TTSMetadata:
    """Describes a FastSpeech 2 model.

    Attributes:
        network: The architecture.
        voice_size: The size of the speaker embedding.
        speaker_models: The SHA-256 of each speaker model whose embeddings are concatenated to form it.
    """

    KIND: ClassVar[str] = "text-to-speech model"
    network: FastSpeechConfig
    voice_size: int
    speaker_models: tuple[str, ...]

    def build_module(self, dtype: DTypeLike) -> FastSpeech:
        """Returns the Flax module, with matrix products in `dtype`."""
        return FastSpeech(self.network, dtype)


@dataclasses.dataclass(frozen=True)
class ConverterMetadata:
    """Describes a voice converter, `acoustic` or `cbhg`.

    Attributes:
        network: The architecture.
        frozen: The wav2vec 2.0 layers that the network takes, or None if `recognizer` is set.
        recognizer: The SHA-256 of the ASR model whose posteriors the network takes, or None if `frozen` is set.
        voice_size: The size of the speaker embedding.
        speaker_models: For `acoustic`, the SHA-256 of each speaker model whose embeddings are concatenated.
        speakers: For `cbhg`, the speaker of each row of the look-up table.
    """

    KIND: ClassVar[str] = "voice converter"
    network: AcousticConfig | CbhgConfig
    frozen: FrozenEncoderConfig | None
    recognizer: str | None
    voice_size: int
    speaker_models: tuple[str, ...] = ()
    speakers: tuple[str, ...] = ()

    @property
    def codebooks(self) -> tuple[int, ...]:
        """The sizes of the network's codebooks."""
        return self.network.codebooks if isinstance(self.network, AcousticConfig) else ()

    def build_module(self, dtype: DTypeLike) -> AcousticModel | Cbhg:
        """Returns the Flax module, with matrix products in `dtype`."""
        if isinstance(self.network, AcousticConfig):
            return AcousticModel(self.network, dtype)
        return Cbhg(self.network, len(self.speakers), dtype)


@dataclasses.dataclass(frozen=True)
class VocoderMetadata:
    """Describes a vocoder. Exactly one attribute is set.

    Attributes:
        source_filter: The architecture of a source-filter generator.
        hifigan: The architecture of a HiFi-GAN generator.
    """

    KIND: ClassVar[str] = "vocoder"
    source_filter: SourceFilterConfig | None
    hifigan: HifiganConfig | None

    def build_module(self, dtype: DTypeLike) -> SourceFilter | Hifigan:
        """Returns the Flax module, with matrix products in `dtype`."""
        if self.source_filter and self.hifigan:
            raise ValueError("source_filter and hifigan are both set; set one of them to null")
        if self.source_filter:
            return SourceFilter(self.source_filter, dtype)
        if self.hifigan:
            return Hifigan(self.hifigan, dtype)
        raise ValueError("source_filter and hifigan are both null; set one of them")


@dataclasses.dataclass(frozen=True)
class GeneratorMetadata:
    """Describes a waveform generator that was distilled from Kokoro's.

    Attributes:
        network: The architecture.
        teacher: The SHA-256 of the Kokoro weights whose frame decoder it reads.
    """

    KIND: ClassVar[str] = "distilled generator"
    network: DistilledGeneratorConfig
    teacher: str

    def build_module(self, dtype: DTypeLike) -> DistilledGenerator:
        """Returns the Flax module, with matrix products in `dtype`."""
        return DistilledGenerator(self.network, dtype)
