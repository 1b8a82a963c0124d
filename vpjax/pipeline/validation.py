"""Checks that the components of a system can work together, before any large network loads."""

from collections.abc import Mapping
from typing import Any

from vpjax.asr.types import ASR
from vpjax.checkpoints import bundled, exports, speecht5
from vpjax.checkpoints.metadata import ConverterMetadata, F0Metadata, RecognizerMetadata, TTSMetadata, VocoderMetadata
from vpjax.config.system import CascadeConfig, HubWeights, PartsConfig
from vpjax.errors import UsageError
from vpjax.pseudo_speakers.types import KOKORO_STYLE_SIZE, KOKORO_STYLE_SPACE, PseudoSpeakerSampler
from vpjax.text.lexicon import PHONES
from vpjax.text.types import G2P
from vpjax.tts.types import TTS
from vpjax.vc.converter import check_codebook_size, check_recognizer


def validate_config_choices(config: CascadeConfig | PartsConfig, user_components: Mapping[str, Any]) -> None:
    """Raises `UsageError` unless the models that `config` names fit each other and the `user_components`."""
    _validate_optional_stages(config, user_components)
    if isinstance(config.recognizer, str) and "recognizer" not in user_components:
        exports.load_export(config.recognizer, RecognizerMetadata)
    if "synthesizer" in user_components:
        _check_prosody_methods(config, user_components["synthesizer"])

    if isinstance(config, PartsConfig):
        _validate_parts(config, user_components)
    elif not isinstance(config.synthesizer, HubWeights) and "synthesizer" not in user_components:
        raise UsageError(
            f"The cascade's synthesizer must be `!weights kokoro` or package.module:Name, not {config.synthesizer!r}. "
            "For a trained model, use --config=ims or --config=pool."
        )


def check_embedding_space(config: CascadeConfig | PartsConfig, sampler: PseudoSpeakerSampler, tts: TTS | None) -> None:
    """Raises `UsageError` unless `sampler` draws the embeddings that the user's `tts`, or else the config's, takes."""
    if tts is not None:
        expected_space = tuple(tts.embedding_space)
    else:
        expected_space = config.speaker_models if isinstance(config, PartsConfig) else KOKORO_STYLE_SPACE
    if tuple(sampler.embedding_space) != expected_space:
        raise UsageError(
            f"The sampler {config.voice} has embedding_space={sampler.embedding_space}, "
            f"and the synthesizer needs embedding_space={expected_space}."
        )


def read_embedding_size(config: CascadeConfig | PartsConfig) -> int:
    """Returns the size of the speaker embeddings that the bundled or trained synthesizer of `config` takes."""
    if isinstance(config, CascadeConfig):
        return KOKORO_STYLE_SIZE
    if exports.read_model_kind(config.synthesizer) == TTSMetadata.KIND:
        return exports.load_export(config.synthesizer, TTSMetadata)[0].voice_size
    return exports.load_export(config.synthesizer, ConverterMetadata)[0].voice_size


def check_language(asr: ASR, g2p: G2P, tts: TTS) -> None:
    """Raises `UsageError` unless `asr` recognizes the language of `g2p`, and the aligner and `tts` know its phones."""
    if g2p.language not in asr.languages:
        raise UsageError(f"The G2P has language={g2p.language!r}, and the ASR model has languages={asr.languages}.")
    for consumer, inventory in (("aligner", PHONES), ("TTS model", tts.phone_inventory)):
        if unknown_phones := sorted(g2p.phone_inventory - inventory):
            raise UsageError(f"The G2P's phone_inventory has {unknown_phones}, which the {consumer} does not know.")


def check_speaker_models(model: str, trained_digests: tuple[str, ...], config: PartsConfig) -> None:
    """Raises `UsageError` unless `model` was trained on `config.speaker_models`, given their `trained_digests`."""
    if trained_digests == tuple(map(exports.compute_model_sha256, config.speaker_models)):
        return
    names_by_digest = {
        digest: name for name, digest in exports.compute_model_sha256s(bundled.list_bundled_models()).items()
    }
    trained_names = [names_by_digest.get(digest, f"the model with SHA-256 {digest}") for digest in trained_digests]
    raise UsageError(
        f"{model} was trained on the speaker vectors of [{', '.join(trained_names)}], so it can't take those of "
        f"[{', '.join(config.speaker_models)}]. Change speaker_models, or train it on these."
    )


def _check_prosody_methods(config: CascadeConfig | PartsConfig, tts: TTS) -> None:
    required_methods = {"timing": ["predict_durations"], "prosody": ["predict_durations", "predict_f0"]}
    for method in required_methods.get(str(config.keep), []):
        if getattr(getattr(tts, method), "__func__", None) is getattr(TTS, method):
            raise UsageError(
                f"keep={config.keep} needs {method}, which {config.synthesizer} does not implement. Use keep=words."
            )


def _validate_optional_stages(config: CascadeConfig | PartsConfig, user_components: Mapping[str, Any]) -> None:
    for key, switch in (("diarizer", "diarize"), ("redactor", "redact")):
        choice = getattr(config, key)
        if key in user_components and getattr(config, switch) == "none":
            raise UsageError(f"With {switch}=none, the {key} {choice} would not be used. Set {switch}=auto.")
        if key not in user_components and not isinstance(choice, HubWeights):
            raise UsageError(f"{key} must be public weights or package.module:Name, not {choice!r}.")
    if "diarizer" in user_components and config.level == "speaker":
        raise UsageError("A diarizer's labels hold within one recording, so it needs level=utterance, not speaker.")
    if config.redact == "auto" and not config.has_words:
        raise UsageError("redact=auto needs words, and this system recognizes none. Use --config=cascade.")
    if config.redaction.terms and config.redact == "none":
        raise UsageError(
            "With redact=none, the terms to redact would be spoken. "
            "To remove only those, set redact=auto and redaction.kinds=[]."
        )


def _validate_parts(config: PartsConfig, user_components: Mapping[str, Any]) -> None:
    synthesizer = config.synthesizer
    if "vocoder" not in user_components:
        if speecht5.locate_checkpoint(config.vocoder):
            raise UsageError(f"The vocoder {config.vocoder} takes other mel frames than {synthesizer} writes.")
        exports.load_export(config.vocoder, VocoderMetadata)

    trained_digests = None
    has_speaker_table = False
    if "synthesizer" in user_components:
        _validate_tts_settings(config, user_components)
        if "vocoder" in user_components:
            raise UsageError(f"{synthesizer} returns waveforms, so the vocoder {config.vocoder} would not be used.")
    elif exports.read_model_kind(synthesizer) == TTSMetadata.KIND:
        _validate_tts_settings(config, user_components)
        trained_digests = exports.load_export(synthesizer, TTSMetadata)[0].speaker_models
    else:
        converter, _ = exports.load_export(synthesizer, ConverterMetadata)
        _validate_converter_settings(config, converter, user_components)
        has_speaker_table = bool(converter.speakers)
        trained_digests = converter.speaker_models

    if has_speaker_table:
        if config.speaker_models or not (config.voice == "table" or "voice" in user_components):
            raise UsageError(
                f"{synthesizer} speaks only in the voices of its own table, but voice={config.voice} and "
                f"speaker_models={list(config.speaker_models)}. Set voice=table and speaker_models=[]."
            )
    elif config.voice == "table":
        raise UsageError(f"{synthesizer} has no table of voices. Choose another voice, or the synthesizer cbhg.")
    elif trained_digests is not None:
        check_speaker_models(synthesizer, trained_digests, config)


def _validate_tts_settings(config: PartsConfig, user_components: Mapping[str, Any]) -> None:
    if config.keep is None:
        raise UsageError(f"{config.synthesizer} speaks from text, so it needs a --keep: words, timing or prosody.")
    for key, neutral_value in (("codes", None), ("pitch", "tracker"), ("pitch_mapping", "none")):
        if (value := getattr(config, key)) != neutral_value:
            raise UsageError(
                f"{config.synthesizer} speaks from text, so it takes no {key}={value}. "
                f"Set {key}={neutral_value or 'null'}, and see --keep."
            )
    if config.through == "phones":
        if "recognizer" in user_components:
            raise UsageError(f"With through=phones, the recognizer {config.recognizer} would not be used.")
        if exports.load_export(config.phone_recognizer, RecognizerMetadata)[0].units != "phones":
            raise UsageError(f"{config.phone_recognizer} writes letters, and `through: phones` needs phones.")


def _validate_converter_settings(
    config: PartsConfig, converter: ConverterMetadata, user_components: Mapping[str, Any]
) -> None:
    name = config.synthesizer
    if config.keep:
        raise UsageError(f"{name} converts frame by frame, so it keeps timing and has no choice of keep={config.keep}.")
    for key in ("recognizer", "g2p"):
        if key in user_components:
            raise UsageError(f"{name} converts frame by frame, so the {key} {getattr(config, key)} would not be used.")
    check_codebook_size(name, converter, config.codes)
    check_recognizer(name, converter, config.phone_recognizer)
    if config.pitch == "regressor":
        regressor, _ = exports.load_export(config.pitch_regressor, F0Metadata)
        check_speaker_models(config.pitch_regressor, (regressor.speaker_model,), config)
        if regressor.frozen != converter.frozen:
            raise UsageError(f"{config.pitch_regressor} and {name} were trained on different bottleneck features.")
