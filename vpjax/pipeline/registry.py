"""Maps a config's choice for each stage to a bundled component. A new one adds one line here."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from vpjax.asr.parakeet import ParakeetASR
from vpjax.asr.trained_ctc import TrainedCtcASR
from vpjax.asr.types import ASR
from vpjax.checkpoints import exports
from vpjax.checkpoints.metadata import ConverterMetadata
from vpjax.config.system import CascadeConfig, HubWeights, PartsConfig
from vpjax.diarization.neural import NeuralDiarizer
from vpjax.diarization.types import Diarizer
from vpjax.errors import UsageError, format_suggestion
from vpjax.pipeline.validation import check_speaker_models
from vpjax.pseudo_speakers.gan import EmbeddingGenerator, GanSampler
from vpjax.pseudo_speakers.gaussian import GaussianSampler
from vpjax.pseudo_speakers.lookup_table import LookupTableSampler
from vpjax.pseudo_speakers.noise import NoiseSampler
from vpjax.pseudo_speakers.pool import SpeakerPool
from vpjax.pseudo_speakers.pool_average import PoolAverageSampler
from vpjax.pseudo_speakers.types import PseudoSpeakerSampler
from vpjax.redaction.redactor import PiiRedactor
from vpjax.redaction.tagger import PiiTagger
from vpjax.redaction.types import Redactor
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.speaker.loading import load_plda_scorer
from vpjax.speaker.similarity import compute_cosine_similarity
from vpjax.text.english_g2p import EnglishG2P
from vpjax.text.types import G2P
from vpjax.tts.fastspeech2 import FastSpeech2Synthesizer
from vpjax.tts.kokoro import KokoroTTS
from vpjax.tts.types import TTS
from vpjax.tts.vocoded import FastSpeech2TTS
from vpjax.vocoder.types import VocoderBackend
from vpjax.vocoder.vocoder import Vocoder


def _load_pool_sampler(config: PartsConfig) -> PseudoSpeakerSampler:
    affinity = load_plda_scorer(config.speaker_models) if config.pool.distance == "plda" else compute_cosine_similarity
    return PoolAverageSampler(config.pool, SpeakerPool(config.speaker_pool), config.speaker_models, affinity)


def _load_noise_sampler(config: PartsConfig) -> PseudoSpeakerSampler:
    affinity = load_plda_scorer(config.speaker_models) if config.noise.gradient_steps else None
    return NoiseSampler(config.noise, SpeakerPool(config.speaker_pool), config.speaker_models, affinity)


def _load_table_sampler(config: PartsConfig) -> PseudoSpeakerSampler:
    metadata, variables = exports.load_export(config.synthesizer, ConverterMetadata)
    pool = None if config.pitch_mapping == "none" else SpeakerPool(config.speaker_pool)
    return LookupTableSampler(config.table, variables["params"]["table"], metadata.speakers, pool)


def _load_gan_sampler(config: PartsConfig) -> PseudoSpeakerSampler:
    generator = EmbeddingGenerator(config.gan.model)
    check_speaker_models(config.gan.model, generator.metadata.speaker_models, config)
    if config.keep is None and config.pitch_mapping != "none":
        raise UsageError(
            f"A generated voice has no pitch to map to, which pitch_mapping={config.pitch_mapping} needs. "
            "Set pitch_mapping=none."
        )
    return GanSampler(config.gan, generator, config.speaker_models)


# For each `system`, the values of `voice`.
SAMPLERS: dict[str, dict[str, Callable[[Any], PseudoSpeakerSampler]]] = {
    "cascade": {"gaussian": lambda config: GaussianSampler()},
    "parts": {
        "pool": _load_pool_sampler,
        "noise": _load_noise_sampler,
        "table": _load_table_sampler,
        "gan": _load_gan_sampler,
    },
}
G2P_MODELS: dict[str, Callable[[], G2P]] = {"english": EnglishG2P}
# The class for each repository of public weights. Weights from any other must have the default model's architecture.
ASR_MODELS: dict[str, Callable[[HubWeights, InferenceRuntime, Path | None], ASR]] = {
    "nvidia/parakeet-ctc-0.6b": ParakeetASR,
}
TTS_MODELS: dict[str, Callable[[HubWeights, InferenceRuntime, Path | None, str], TTS]] = {
    "onnx-community/Kokoro-82M-v1.0-ONNX": KokoroTTS,
}


def load_sampler(config: CascadeConfig | PartsConfig) -> PseudoSpeakerSampler:
    """Returns the bundled sampler that `config.voice` names."""
    return _look_up("voice", config.voice, SAMPLERS[config.system])(config)


def load_g2p(config: CascadeConfig | PartsConfig) -> G2P:
    """Returns the bundled G2P that `config.g2p` names."""
    return _look_up("g2p", config.g2p, G2P_MODELS)()


def load_asr(config: CascadeConfig | PartsConfig, runtime: InferenceRuntime) -> ASR:
    """Returns the public or trained ASR model that `config` names, on the devices of `runtime`."""
    if isinstance(config, PartsConfig) and config.through == "phones":
        return TrainedCtcASR(config.phone_recognizer, runtime, config.weights_dir)
    if isinstance(config.recognizer, HubWeights):
        asr_class = ASR_MODELS.get(config.recognizer.repo, ParakeetASR)
        return asr_class(config.recognizer, runtime, config.weights_dir)
    return TrainedCtcASR(config.recognizer, runtime, config.weights_dir)


def load_diarizer(config: CascadeConfig | PartsConfig, runtime: InferenceRuntime) -> Diarizer:
    """Returns the public diarizer that `config` names, which loads on `runtime` when a recording needs it."""
    assert isinstance(config.diarizer, HubWeights)  # `validate_config_choices` has checked it.
    return NeuralDiarizer(config.diarizer, runtime, config.weights_dir)


def load_redactor(config: CascadeConfig | PartsConfig, runtime: InferenceRuntime) -> Redactor:
    """Returns the bundled redactor for the kinds in `config.redaction`, with its tagger on `runtime`."""
    assert isinstance(config.redactor, HubWeights)  # `validate_config_choices` has checked it.
    redaction = config.redaction
    tagger = PiiTagger(config.redactor, runtime, config.weights_dir) if redaction.kinds else None
    return PiiRedactor(tagger, redaction.kinds, allowed=redaction.allow)


def load_tts(config: CascadeConfig | PartsConfig, runtime: InferenceRuntime, vocoder: VocoderBackend | None) -> TTS:
    """Returns the TTS model that `config` names, on `runtime`. FastSpeech 2 gets `vocoder`, or else the config's."""
    if isinstance(config, CascadeConfig):
        assert isinstance(config.synthesizer, HubWeights)  # `validate_config_choices` has checked it.
        tts_class = TTS_MODELS.get(config.synthesizer.repo, KokoroTTS)
        return tts_class(config.synthesizer, runtime, config.weights_dir, config.generator)
    acoustic_model = FastSpeech2Synthesizer(config.synthesizer, **get_synthesizer_options(config))
    return FastSpeech2TTS(acoustic_model, vocoder or load_vocoder(config), config.speaker_models)


def load_vocoder(config: PartsConfig) -> VocoderBackend:
    """Returns the trained vocoder that `config.vocoder` names."""
    if config.postfilters:
        return Vocoder(config.vocoder, precision=config.precision)
    return Vocoder(config.vocoder, precision=config.precision, noise_reduction_db=0, steadied=False)


def get_synthesizer_options(config: PartsConfig) -> dict[str, Any]:
    """Returns the keyword arguments that `config` gives FastSpeech 2 or a voice converter."""
    options: dict[str, Any] = {"precision": config.precision}
    if not config.postfilters:
        options["sharpening"] = 0
    return options


def _look_up[Factory](key: str, name: str, factories: Mapping[str, Factory]) -> Factory:
    if name not in factories:
        raise UsageError(
            f"{key} must be {', '.join(factories)} or package.module:Name, not {name!r}."
            + format_suggestion(name, factories)
        )
    return factories[name]
