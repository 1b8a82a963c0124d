"""The schemas of the systems' configs. The default values are in `configs/`."""

import copy
import dataclasses
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic

from vpjax.config import loader
from vpjax.config.loader import CASE_INSENSITIVE
from vpjax.errors import UsageError, format_suggestion
from vpjax.utils.plugins import is_component_reference

KOKORO_GENERATOR = "kokoro"  # the value of `generator` that selects the TTS model's own

Keep = Literal["words", "timing", "prosody"]
Level = Literal["utterance", "speaker"]
Precision = Annotated[Literal["auto", "bfloat16", "float32"], CASE_INSENSITIVE]
_InferencePrecision = Annotated[Literal["auto", "bfloat16", "float32", "int8"], CASE_INSENSITIVE]
_Switch = Annotated[Literal["auto", "none"], CASE_INSENSITIVE]
_RedactedKind = Annotated[Literal["person", "address", "phone", "account", "email", "date_of_birth"], CASE_INSENSITIVE]
# YAML reads a term such as a phone number as a number.
_Phrase = Annotated[str, pydantic.Field(coerce_numbers_to_str=True)]
_PositiveFraction = Annotated[float, pydantic.Field(gt=0, le=1)]
_McAdamsCoefficient = Annotated[float, pydantic.Field(ge=0.3, le=0.95)]
_TableWeight = Annotated[float, pydantic.Field(ge=0, le=10)]
# A bundled component's name, in any letter case, or a reference of the form `package.module:Name`.
_ComponentName = Annotated[str, pydantic.AfterValidator(lambda name: name if ":" in name else name.lower())]


@dataclasses.dataclass(frozen=True)
class HubWeights:
    """Public weights on Hugging Face.

    Attributes:
        repo: The repository.
        revision: The commit.
        sha256: The SHA-256 of each file, by its path.
    """

    repo: str
    revision: str
    sha256: dict[str, str]

    @classmethod
    def from_name(cls, name: str) -> Self:
        """Returns the weights that `configs/weights/<name>.yaml` describes."""
        return loader.validate_config(cls, loader.read_config(name, "weights"), name)


@dataclasses.dataclass(frozen=True)
class PhraseConfig:
    """Which pauses a cascade keeps.

    Attributes:
        comma_seconds: A pause this long is a phrase break.
        turn_seconds: In a conversation or a long recording, speech after a pause this long is a new turn.
    """

    comma_seconds: pydantic.PositiveFloat
    turn_seconds: Annotated[float, pydantic.Field(gt=0, le=5)]


@dataclasses.dataclass(frozen=True)
class RedactionConfig:
    """What a cascade removes with `redact: auto`.

    Attributes:
        kinds: Any of `person`, `address`, `phone`, `account`, `email` and `date_of_birth`.
        terms: Further words and phrases to remove. `--redact_terms` adds to them.
        allow: Words and phrases to keep, unless they are among the `terms`.
        replacement: What a removed span becomes: `tone`, `silence`, or a `pseudonym` that the key chooses.
    """

    kinds: tuple[_RedactedKind, ...]
    terms: tuple[_Phrase, ...] = dataclasses.field(repr=False)
    allow: tuple[_Phrase, ...] = dataclasses.field(repr=False)
    replacement: Annotated[Literal["tone", "silence", "pseudonym"], CASE_INSENSITIVE]


@dataclasses.dataclass(frozen=True, kw_only=True)
class SystemConfig:
    """What every system has. On its own, it is the config of a user's transform.

    Attributes:
        system: `cascade`, `parts`, `mcadams`, or a transform as `package.module:Name`.
        level: Whether each `utterance` or each `speaker` gets a new pseudo-speaker.
        sample_rate: The output files' rate in Hz.
        options: For each config key that names a user's component, the keyword arguments of its constructor.
    """

    system: _ComponentName
    level: Annotated[Level, CASE_INSENSITIVE] = "utterance"
    sample_rate: Annotated[int, pydantic.Field(ge=8000, le=96000)] = 16000
    options: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    # The digest of each user's component, by config key. It is no field, so that no config can set it.
    source_digests: ClassVar[Mapping[str, str]] = {}

    def with_source_digests(self, source_digests: Mapping[str, str]) -> Self:
        """Returns a copy that carries `source_digests`, so that a changed component invalidates stored outputs."""
        config = copy.copy(self)
        object.__setattr__(config, "source_digests", source_digests)
        return config

    @property
    def models(self) -> tuple[str, ...]:
        """The shipped names or paths of the trained models that decide its output."""
        return ()

    @property
    def uses_source_embedding(self) -> bool:
        """Whether a pseudo-speaker may depend on the source speaker's embedding."""
        return False

    @property
    def has_words(self) -> bool:
        """Whether it recognizes words, which redaction, transcripts and captions need."""
        return False

    @property
    def privacy_warning(self) -> str:
        """The `WeakSystem` warning's text; empty if the output is safe to share."""
        return _describe_unmeasured_components(self.system)


@dataclasses.dataclass(frozen=True, kw_only=True)
class McAdamsConfig(SystemConfig):
    """The McAdams baseline.

    Attributes:
        coefficients: The range from which each pseudo-speaker's coefficient is drawn. 1 would change nothing.
    """

    coefficients: tuple[_McAdamsCoefficient, _McAdamsCoefficient]

    @property
    def privacy_warning(self) -> str:
        """Says that it is only a baseline."""
        return (
            "mcadams does not hide who is speaking: an attacker who knows the method has an equal error rate of 12%, "
            "against 6% on original speech and 50% for a coin toss. Use it only as a baseline."
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class CascadeConfig(SystemConfig):
    """The default system: ASR, then TTS in a generated voice.

    Attributes:
        keep: What passes from the source: `words`, `timing` or `prosody`.
        precision: The type of the matrix products: `auto`, `bfloat16`, `float32` or, on a CPU, `int8`.
        batch_seconds: The seconds of audio in an ASR batch on each GPU or TPU core. Other networks' batches are
            proportional. A CPU ignores it, and a job resumes with another value.
        weights_dir: A directory to read the public weights from, instead of Hugging Face.
        phrases: Which pauses are kept.
        diarize: Whether to find the speakers of a recording that has no RTTM and no known speaker: `auto` or `none`.
        diarizer: The diarizer: `!weights diarizer`, or `package.module:Name`.
        redact: Whether to remove names and numbers: `auto` or `none`.
        redactor: The model that finds them: `!weights pii_tagger`, or a redactor as `package.module:Name`.
        redaction: What is removed, and what replaces it.
        recognizer: The ASR model: `!weights parakeet`, a conformer from `vpjax train`, or `package.module:Name`.
        g2p: `english`, or `package.module:Name`.
        synthesizer: The TTS model: `!weights kokoro`, or `package.module:Name`.
        generator: Kokoro's waveform generator: `kokoro` for its own, or a distilled one's name, export or run.
        voice: The pseudo-speaker sampler: `gaussian`, or `package.module:Name`.
    """

    keep: Annotated[Keep, CASE_INSENSITIVE]
    precision: _InferencePrecision
    batch_seconds: Annotated[int, pydantic.Field(ge=1, le=16384)]
    weights_dir: Path | None
    phrases: PhraseConfig
    diarize: _Switch
    diarizer: HubWeights | str
    redact: _Switch
    redactor: HubWeights | str
    redaction: RedactionConfig
    recognizer: HubWeights | str
    g2p: _ComponentName
    synthesizer: HubWeights | str
    generator: str
    voice: _ComponentName

    @property
    def models(self) -> tuple[str, ...]:
        """The shipped names or paths of the trained models that decide its output."""
        is_distilled = isinstance(self.synthesizer, HubWeights) and self.generator != KOKORO_GENERATOR
        generators = [self.generator] if is_distilled else []
        return "aligner", "voices", *_select_trained_models(self.recognizer), *generators

    @property
    def has_words(self) -> bool:
        """Whether it recognizes words, which it always does."""
        return True

    @property
    def privacy_warning(self) -> str:
        """Empty with the bundled sampler and TTS model, which never get the source's samples or embedding."""
        return _describe_unmeasured_components(self.voice, self.synthesizer)


@dataclasses.dataclass(frozen=True)
class PoolSamplerConfig:
    """How `voice: pool` chooses the speakers that it averages.

    Attributes:
        distance: `plda` or `cosine`.
        proximity: `random`, `near`, `far`, `dense` or `sparse`.
        gender: `same`, `opposite`, `random` or `any`.
        candidates: The fraction of that gender's speakers who count as near or far.
        averaged: The fraction of the candidates, or of a cluster, that is averaged.
        clusters: How many clusters count as dense or sparse.
    """

    distance: Annotated[Literal["plda", "cosine"], CASE_INSENSITIVE]
    proximity: Annotated[Literal["random", "near", "far", "dense", "sparse"], CASE_INSENSITIVE]
    gender: Annotated[Literal["same", "opposite", "random", "any"], CASE_INSENSITIVE]
    candidates: _PositiveFraction
    averaged: _PositiveFraction
    clusters: pydantic.PositiveInt


@dataclasses.dataclass(frozen=True)
class NoiseSamplerConfig:
    """How `voice: noise` perturbs the source's embedding.

    Attributes:
        size: The noise's norm, as a multiple of a typical speaker's distance from the pool's mean.
        gradient_steps: How many steps turn the noise down the gradient of the PLDA score against the source.
    """

    size: Annotated[float, pydantic.Field(gt=0, le=1000)]
    gradient_steps: Annotated[int, pydantic.Field(ge=0, le=1000)]


@dataclasses.dataclass(frozen=True)
class TableSamplerConfig:
    """How `voice: table` mixes the rows of a converter's speaker table.

    Attributes:
        rows: How many rows are averaged.
        preset: Which of the `presets` to use, counting from 1.
        presets: Pairs of α, the weight of the rows' mean, and β, the weight of the reserved row.
    """

    rows: Annotated[int, pydantic.Field(ge=2)]
    preset: pydantic.PositiveInt
    presets: tuple[tuple[_TableWeight, _TableWeight], ...]

    def __post_init__(self) -> None:
        if self.preset > len(self.presets):
            raise ValueError(f"preset must be from 1 to {len(self.presets)}, got {self.preset}")


@dataclasses.dataclass(frozen=True)
class GanSamplerConfig:
    """How `voice: gan` draws from a WGAN-QC.

    Attributes:
        model: The generator: a shipped name, an export or a training run's directory.
        max_cosine: The cosine to the source's embedding that a draw must stay below.
        draws: How many are drawn.
    """

    model: str
    max_cosine: _PositiveFraction
    draws: Annotated[int, pydantic.Field(ge=1, le=1000)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class PartsConfig(SystemConfig):
    """The papers' systems, which combine trained models. A model is a shipped name, an export or a run's directory.

    Attributes:
        keep: With a TTS model, `words`, `timing` or `prosody`. A voice converter takes null.
        precision: The type of the matrix products: `auto`, `bfloat16`, `float32` or, on a CPU, `int8`.
        weights_dir: A directory to read the public weights from, instead of Hugging Face.
        diarize: Whether to find the speakers of a recording that has no RTTM and no known speaker: `auto` or `none`.
        diarizer: The diarizer: `!weights diarizer`, or `package.module:Name`.
        redact: Whether to remove names and numbers: `auto` or `none`.
        redactor: The model that finds them: `!weights pii_tagger`, or a redactor as `package.module:Name`.
        redaction: What is removed, and what replaces it.
        synthesizer: A voice converter, FastSpeech 2, or a TTS model as `package.module:Name`.
        vocoder: A vocoder, or `package.module:Name`.
        postfilters: Whether to enhance formants, smooth voiced frames and reduce noise before the vocoder.
        speaker_models: The speaker models whose joined embeddings condition the synthesizer.
        voice: The pseudo-speaker sampler: `pool`, `noise`, `table`, `gan`, or `package.module:Name`.
        speaker_pool: The speaker pool: `pool`, or a file from `vpjax pool`.
        pool: The settings of `voice: pool`.
        noise: The settings of `voice: noise`.
        table: The settings of `voice: table`.
        gan: The settings of `voice: gan`.
        pitch: A converter's F0: `tracker`, `yin` or `regressor`.
        pitch_mapping: How a converter moves F0 to the pseudo-speaker's: `none`, `median` or `quantiles`.
        pitch_regressor: The model of `pitch: regressor`.
        codes: The size of the codebook that quantizes a converter's content features; or null.
        through: Whether a TTS model's input is recognized as `words` or as `phones`.
        recognizer: The ASR model for words: `!weights parakeet`, a trained conformer, or `package.module:Name`.
        g2p: `english`, or `package.module:Name`.
        phrases: Which pauses a TTS model keeps.
        phone_recognizer: The ASR model for `through: phones`, and for a converter that takes phone posteriors.
    """

    keep: Annotated[Keep | None, CASE_INSENSITIVE]
    precision: _InferencePrecision
    weights_dir: Path | None
    diarize: _Switch
    diarizer: HubWeights | str
    redact: _Switch
    redactor: HubWeights | str
    redaction: RedactionConfig
    synthesizer: str
    vocoder: str
    postfilters: bool
    speaker_models: tuple[str, ...]
    voice: _ComponentName
    speaker_pool: str
    pool: PoolSamplerConfig
    noise: NoiseSamplerConfig
    table: TableSamplerConfig
    gan: GanSamplerConfig
    pitch: Annotated[Literal["tracker", "yin", "regressor"], CASE_INSENSITIVE]
    pitch_mapping: Annotated[Literal["none", "median", "quantiles"], CASE_INSENSITIVE]
    pitch_regressor: str
    codes: pydantic.PositiveInt | None
    through: Annotated[Literal["words", "phones"], CASE_INSENSITIVE]
    recognizer: HubWeights | str
    g2p: _ComponentName
    phrases: PhraseConfig
    phone_recognizer: str

    @property
    def models(self) -> tuple[str, ...]:
        """The trained models in use. A converter's own digest covers the recognizer whose posteriors it takes."""
        models = [*_select_trained_models(self.synthesizer, self.vocoder), *self.speaker_models]
        if self.voice == "gan":
            models.append(self.gan.model)
        if self.voice in ("pool", "noise") or (self.voice == "table" and self.pitch_mapping != "none"):
            models.append(self.speaker_pool)
        if self.pitch == "regressor":
            models.append(self.pitch_regressor)
        if self.keep:
            recognizer = self.phone_recognizer if self.through == "phones" else self.recognizer
            models += [*_select_trained_models(recognizer), "aligner"]
        return tuple(models)

    @property
    def uses_source_embedding(self) -> bool:
        """Whether a pseudo-speaker may depend on the source speaker's embedding."""
        return self.voice != "table"

    @property
    def has_words(self) -> bool:
        """Whether it recognizes words, rather than phones or no text at all."""
        return self.keep is not None and self.through == "words"

    @property
    def privacy_warning(self) -> str:
        """Says how the output can identify its speaker; empty for a bundled TTS model with generated voices."""
        if not self.keep:
            return (
                "A voice converter keeps the source's timing, intonation and accent, and gives the speaker away: an "
                "attacker who knows the method has an equal error rate near 25%, against 50% for a coin toss. "
                "Use it only as a baseline."
            )
        if self.voice != "gan" and not is_component_reference(self.voice):
            return f"With voice: {self.voice}, the new voice depends on the source's, and can give the speaker away."
        return _describe_unmeasured_components(self.voice, self.synthesizer, self.vocoder)


# Each system's schema, and the bundled config that a user's file changes.
_SYSTEMS: dict[str, tuple[type[SystemConfig], str]] = {
    "cascade": (CascadeConfig, "cascade"),
    "mcadams": (McAdamsConfig, "mcadams"),
    "parts": (PartsConfig, "pool"),
}


def load_config(
    name_or_path: str | os.PathLike[str] = "cascade",
    overrides: Iterable[str] = (),
    weights_dir: str | os.PathLike[str] | None = None,
    **values: Any,
) -> Any:
    """Reads and validates a system's config.

    Args:
        name_or_path: A bundled config; a YAML file that changes its `system`'s config, by default the cascade's; or a
            transform as `package.module:Name`.
        overrides: Changes of the form `a.b=c`, which apply after the file.
        weights_dir: The config's `weights_dir`, if it has one.
        **values: Top-level values, which apply last. None leaves a value as it is.
    """
    overrides = list(overrides)
    if is_component_reference(name_or_path):
        schema = SystemConfig
        config_values = loader.apply_overrides({"system": name_or_path}, overrides)
    else:
        schema, base = _find_schema(
            loader.read_config(name_or_path, ".", overrides).get("system", "cascade"), name_or_path
        )
        config_values = loader.read_config(name_or_path, ".", overrides, base)

    keys = {field.name for field in dataclasses.fields(schema)}
    if "weights_dir" in keys:
        values["weights_dir"] = weights_dir
    values = {key: value for key, value in values.items() if value is not None}
    if unknown_keys := sorted(values.keys() - keys):
        raise UsageError(f"The {config_values['system']} system has no choice of {', '.join(unknown_keys)}.")
    return loader.validate_config(schema, config_values | values, name_or_path)


def serialize_config(config: SystemConfig) -> dict[str, Any]:
    """Returns, in JSON's types, every value of `config` that decides the output."""
    values = loader.to_json_dict(config)
    for key in ("weights_dir", "batch_seconds"):
        values.pop(key, None)
    return values | {"source_digests": dict(config.source_digests)}


def _find_schema(system: object, origin: object) -> tuple[type[SystemConfig], str | None]:
    if is_component_reference(system):
        return SystemConfig, None
    name = str(system).lower()
    if name not in _SYSTEMS:
        raise UsageError(
            f"Config {origin}: system must be one of {', '.join(_SYSTEMS)} or package.module:Name, not {name}."
            + format_suggestion(name, _SYSTEMS)
        )
    return _SYSTEMS[name]


def _describe_unmeasured_components(*choices: HubWeights | str) -> str:
    """Returns a warning that names those of the `choices` that are a user's code; empty if none is."""
    references = [str(choice) for choice in choices if is_component_reference(choice)]
    if not references:
        return ""
    return (
        f"vpjax does not know whether a system with {' and '.join(references)} hides who is speaking. "
        "Measure it with `vpjax evaluate` before you share its output."
    )


def _select_trained_models(*choices: HubWeights | str) -> list[str]:
    """Returns those of the `choices` that name an export, rather than public weights or a user's code."""
    return [choice for choice in choices if isinstance(choice, str) and not is_component_reference(choice)]
