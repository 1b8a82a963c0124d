"""Defines the schema of an evaluation protocol. The values are in `configs/protocols`."""

import dataclasses
import os
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from vpjax.config import loader
from vpjax.config.field_types import Bounds, NonNegativeInt, PositiveFloat, PositiveInt
from vpjax.config.loader import CASE_INSENSITIVE
from vpjax.config.system import HubWeights, Level, Precision
from vpjax.metrics.utility import Normalization
from vpjax.training.config_types import LocalNameOrPath
from vpjax.utils import files

DEFAULT_PROTOCOL = "2024"
WHISPER_WEIGHTS = {"whisper-base": "whisper_base", "whisper-small": "whisper_small"}  # names in `configs/weights`
_OVERRIDE_PREFIX = "protocol."


@dataclasses.dataclass(frozen=True)
class SamplingConfig:
    """Limits the data of a rough evaluation.

    Attributes:
        enrolment_utterances: The number of enrolment utterances of each speaker.
        trial_utterances: The number of trial utterances of each speaker in each list.
        training_speakers: The number of speakers in the attackers' training set.
    """

    enrolment_utterances: PositiveInt
    trial_utterances: PositiveInt
    training_speakers: Annotated[int, Bounds(ge=2)]


@dataclasses.dataclass(frozen=True)
class TrainingSetConfig:
    """Selects the attackers' training set.

    Attributes:
        whole: The names of the directories that are used in full.
        sampled: The names of the directories that are sampled.
        seconds_a_speaker: The duration of each speaker's sample in seconds, or None for all utterances.
    """

    whole: tuple[LocalNameOrPath, ...]
    sampled: tuple[LocalNameOrPath, ...]
    seconds_a_speaker: PositiveFloat | None


@dataclasses.dataclass(frozen=True)
class AttackersConfig:
    """Selects the attackers.

    Attributes:
        pretrained: Speaker models, each a bundled name, a path or `package.module:Name`.
        trained: Training configs to run on the anonymized training set.
        epochs: The number of passes over the anonymized training set.
        streams: Whether to run the attackers that use a single feature stream.
        text_encoder: The MPNet sentence encoder of the `sentences` stream, or None to leave that stream out.
        pooled_utterances: The number of one speaker's trial utterances that the pooled attack scores together, or None
            to leave that attack out.
        working_eer: The highest EER on original speech, in percent, at which an attacker counts as working.
    """

    pretrained: tuple[LocalNameOrPath, ...]
    trained: tuple[LocalNameOrPath, ...]
    epochs: PositiveFloat
    streams: bool
    text_encoder: HubWeights | None
    pooled_utterances: PositiveInt | None
    working_eer: PositiveFloat

    def __post_init__(self) -> None:
        if not self.pretrained:
            raise ValueError("pretrained must name at least one attacker, got []")


@dataclasses.dataclass(frozen=True)
class RecognizerConfig:
    """Selects the ASR model that the WER is measured with. Without `model` and `train`, it is wav2vec 2.0.

    Attributes:
        model: `wav2vec2`, `whisper-base`, `whisper-small`, or an exported ASR model.
        train: A training config to run on the anonymized training set.
        normalization: The text normalization for references and hypotheses. A file may also give `auto`, which is
            `whisper` for a Whisper model and else `plain`.
    """

    model: LocalNameOrPath | None
    train: LocalNameOrPath | None
    normalization: Annotated[Normalization, CASE_INSENSITIVE]

    def __post_init__(self) -> None:
        if self.model and self.train:
            raise ValueError(f"set model or train, not both; got model={self.model!r} and train={self.train!r}")


@dataclasses.dataclass(frozen=True)
class QualityConfig:
    """Selects the speech whose quality DNSMOS predicts, if the `quality` extra is installed.

    Attributes:
        utterances: The number of evenly spaced trial utterances of each split: 0 for none, or None for all.
    """

    utterances: NonNegativeInt | None


@dataclasses.dataclass(frozen=True)
class EmotionConfig:
    """Selects the emotion sets.

    Attributes:
        sets: Kaldi directories, each a name beside the data or a path.
        speakers_a_fold: The number of speakers to score in each fold, or None for all.
    """

    sets: tuple[LocalNameOrPath, ...]
    speakers_a_fold: PositiveInt | None


@dataclasses.dataclass(frozen=True)
class EvaluationProtocol:
    """Holds the rules of one edition of the challenge.

    Attributes:
        edition: The challenge whose result files are written: 2022, 2024 or 2026. The last two have a submission.
        level: Whether each `utterance` or each `speaker` of the enrolment and trial speech gets a pseudo-speaker. The
            attackers' training set is always at utterance level.
        trials: Whether trials pair speakers of the `same_gender`, or are `mixed`.
        eer: Whose definition of the EER to use: `speechbrain` or `kaldi`.
        corpora: The corpora to take from a directory that holds several.
        weights: For each corpus, the weight of each trial list in the averages. Other data is weighted equally.
        conditions: The minimum EERs in percent. The challenge ranks systems among those that reach each one.
        least_pitch_correlation: The pitch correlation that a system must exceed to meet a condition, or null.
        sampling: The sample of the data to evaluate on, which marks the result as rough, or null for all of it.
        training: The attackers' training set, which is searched for beside the data.
        attackers: The attackers.
        recognizer: The ASR model that the WER is measured with.
        pitch_extractor: The F0 tracker for the pitch correlation: `vpjax` or `praat`.
        quality: The predicted quality.
        emotion: The emotion sets.
        wav2vec2: The wav2vec 2.0 checkpoint, for ASR and for features.
        precision: The type of the evaluation models' matrix products: `auto`, `bfloat16` or `float32`.
    """

    edition: Literal[2022, 2024, 2026]
    level: Annotated[Level, CASE_INSENSITIVE]
    trials: Annotated[Literal["same_gender", "mixed"], CASE_INSENSITIVE]
    eer: Annotated[Literal["speechbrain", "kaldi"], CASE_INSENSITIVE]
    corpora: tuple[str, ...]
    weights: dict[str, dict[str, PositiveFloat]]
    conditions: tuple[PositiveFloat, ...]
    least_pitch_correlation: float | None
    sampling: SamplingConfig | None
    training: TrainingSetConfig
    attackers: AttackersConfig
    recognizer: RecognizerConfig
    pitch_extractor: Annotated[Literal["vpjax", "praat"], CASE_INSENSITIVE]
    quality: QualityConfig
    emotion: EmotionConfig
    wav2vec2: HubWeights
    precision: Precision


def load_protocol(name_or_path: str | os.PathLike[str], overrides: Iterable[str] = ()) -> EvaluationProtocol:
    """Loads the bundled protocol or YAML file `name_or_path`, and applies `overrides` of the form `a.b=c`."""
    files.parse_local_path(name_or_path)
    values = loader.read_config(name_or_path, "protocols", overrides, DEFAULT_PROTOCOL)
    if isinstance(values.get("recognizer"), dict):
        values["recognizer"] = _resolve_recognizer(values["recognizer"])
    return loader.validate_config(EvaluationProtocol, values, name_or_path)


def _resolve_recognizer(values: dict[str, Any]) -> dict[str, Any]:
    """Gives each public model one name and resolves `auto`, since results are compared only if these `values` match."""
    resolved_values = dict(values)
    public_name = str(values.get("model")).lower().removeprefix("openai/")
    is_whisper = public_name in WHISPER_WEIGHTS
    if is_whisper or public_name == "wav2vec2":
        resolved_values["model"] = public_name if is_whisper else None
    if str(values.get("normalization")).lower() == "auto":
        resolved_values["normalization"] = "whisper" if is_whisper else "plain"
    return resolved_values


def split_overrides(overrides: Iterable[str]) -> tuple[list[str], list[str]]:
    """Splits `overrides` into those of the protocol, without their `protocol.` prefix, and those of the system."""
    protocol_overrides = []
    system_overrides = []
    for override in overrides:
        if override.startswith(_OVERRIDE_PREFIX):
            protocol_overrides.append(override.removeprefix(_OVERRIDE_PREFIX))
        else:
            system_overrides.append(override)
    return protocol_overrides, system_overrides
