"""Defines the schema of `results.json`, and loads it.

The field names are a stored format. A field that is added must have a default, so that older files still load.
"""

import dataclasses
import json
import os
from collections.abc import Iterable
from typing import Any, Literal, get_args

import pydantic

from vpjax.errors import UsageError, check_format_version
from vpjax.utils import files

FORMAT_VERSION = 1

Scenario = Literal["original", "ignorant", "lazy_informed", "semi_informed"]
SCENARIOS: tuple[Scenario, ...] = get_args(Scenario)
DatasetRole = Literal["asv", "training", "emotion"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScoreMetrics:
    """Holds the privacy metrics that `docs/metrics.md` defines. A metric that is undefined is None."""

    eer_percent: float | None = None
    tar_percent: float | None = None
    rocch_eer_percent: float | None = None
    cllr: float | None = None
    min_cllr: float | None = None
    linkability: float | None = None
    zebra_population_bits: float | None = None
    zebra_worst_case: float | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class AttackId:
    """Identifies an attack by its scenario, and the names of its attacker and its back end."""

    scenario: Scenario
    attacker: str
    scoring: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class AttackResult(ScoreMetrics, AttackId):
    """Holds one attack's metrics, averaged over the trial lists of a split. They are None if its training diverged.

    Attributes:
        eer_interval: The bounds of the EER's 95% interval, in percent.
        original_eer_percent: The same attacker's EER on original speech. A stream attacker has none.
        problem: Why a high EER from this attack shows no privacy, or empty.
        lists: The metrics of each trial list.
    """

    eer_interval: tuple[float, float] | None = None
    original_eer_percent: float | None = None
    problem: str = ""
    lists: dict[str, ScoreMetrics] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SpeakerResult(AttackId):
    """Holds the EER of the trials that claim one speaker's identity.

    Attributes:
        speaker: A label, whose speaker id is in `private.json`. Release 0.1.0 stored the id itself.
        list: The name of the trial list.
        eer_percent: The EER.
        targets: The number of target trials.
    """

    speaker: str
    list: str
    eer_percent: float
    targets: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Headline(AttackResult):
    """Holds the attack with the lowest EER on anonymized speech, and the speakers with the lowest EERs."""

    eer_percent: float
    eer_interval: tuple[float, float]
    worst_speakers: list[SpeakerResult]


@dataclasses.dataclass(frozen=True, kw_only=True)
class PooledResult:
    """Holds the attacks' metrics when each trial has a pool of one speaker's utterances.

    Attributes:
        headline: The attack with the lowest EER, or None if no attacker works.
        attacks: The speaker models' attacks.
        streams: The attacks on single feature streams.
        utterances_per_pool: The mean size of a pool.
        targets: The number of target trials.
        non_targets: The number of non-target trials.
    """

    headline: AttackResult | None
    attacks: list[AttackResult]
    streams: list[AttackResult]
    utterances_per_pool: float
    targets: int
    non_targets: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class WordErrorRates:
    """Holds the WER on anonymized and on original speech over `words` reference words. Without those, it is None."""

    wer_percent: float | None = None
    original_wer_percent: float | None = None
    words: int | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class VoiceMetrics:
    """Holds pitch correlations, and G_VD and DeID, which are None without two speakers of two utterances each."""

    pitch_correlation: float
    voiced_pitch_correlation: float
    gvd_db: float | None = None
    deid: float | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListVoiceMetrics(VoiceMetrics):
    """Holds the voice metrics of one trial list, with the pitch correlation's standard deviation over utterances."""

    pitch_correlation_std: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class QualityScores:
    """Holds DNSMOS's predictions from 1 to 5: the mean and the lowest P.835 overall score, and the mean P.808 score."""

    overall: float
    worst_overall: float
    p808: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class QualityResult:
    """Holds the predicted quality of the original and the anonymized version of `utterances` trial utterances."""

    utterances: int
    original: QualityScores
    anonymized: QualityScores


@dataclasses.dataclass(frozen=True, kw_only=True)
class UtilityResult(VoiceMetrics, WordErrorRates):
    """Holds the utility metrics of a split.

    Attributes:
        corpora: The WER of each corpus.
        lists: The voice metrics of each trial list.
        quality: The predicted quality, or None if it was not measured.
    """

    corpora: dict[str, WordErrorRates]
    lists: dict[str, ListVoiceMetrics]
    quality: QualityResult | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class SampleSizes:
    """Counts what the metrics of a split rest on.

    Attributes:
        speakers: The speakers on either side of a trial.
        target_speakers: The speakers that have a target trial.
        targets: The target trials.
        non_targets: The non-target trials.
        utterances: The trial utterances.
        words: The reference words of the WER.
        refused_utterances: The trial and enrolment utterances that the system refused.
    """

    speakers: int
    target_speakers: int
    targets: int
    non_targets: int
    utterances: int
    words: int
    refused_utterances: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class SplitResult:
    """Holds the results of one split, such as `dev`.

    Attributes:
        headline: The attack with the lowest EER, or None if no attacker works.
        attacks: The speaker models' attacks.
        streams: The attacks on single feature streams.
        utility: The utility metrics.
        is_doubtful: Whether a warning undermines the headline.
        condition: The highest of the challenge's minimum EERs that the system reaches, in percent, or None.
        sample_sizes: The sample sizes, or None in a file of release 0.1.0.
        pooled: The attacks on pooled utterances, or None if they did not run.
        is_rough: Whether only a sample of the data was evaluated, as by the quick protocol.
    """

    headline: Headline | None
    attacks: list[AttackResult]
    streams: list[AttackResult]
    utility: UtilityResult
    is_doubtful: bool
    condition: float | None
    sample_sizes: SampleSizes | None = None
    pooled: PooledResult | None = None
    is_rough: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class EmotionRecalls:
    """Holds the unweighted average recall and the recall of each emotion, in percent."""

    uar_percent: float
    recall_percent: dict[str, float]


@dataclasses.dataclass(frozen=True, kw_only=True)
class EmotionResult:
    """Holds the recalls on the original and the anonymized version of `utterances` utterances."""

    utterances: int
    original: EmotionRecalls
    anonymized: EmotionRecalls


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrialListInfo:
    """Describes a trial list. The counts are those of `SampleSizes`."""

    corpus: str
    split: str
    subset: str
    targets: int
    non_targets: int
    speakers: int | None = None
    target_speakers: int | None = None
    utterances: int | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class DatasetInfo:
    """Counts the speakers and utterances of an anonymized set. The role `asv` means enrolment or trials."""

    role: DatasetRole
    speakers: int
    utterances: int
    refused_utterances: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class DataInfo:
    """Describes the data: a hash of the original audio and the trials, each trial list, and each anonymized set."""

    fingerprint: str
    lists: dict[str, TrialListInfo]
    sets: dict[str, DatasetInfo] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SystemInfo:
    """Describes the system under test. The fields of other kinds of system are None.

    Attributes:
        name: What the report calls the system.
        folder: The system's directory, relative to the workdir.
        config: A built-in system's resolved config.
        seed: The seed of a built-in system's key.
        shipped_weights: The SHA-256 of each of a built-in system's trained models.
        code: The fingerprint of the vpjax package that ran a built-in system.
        anonymized: The directory of another tool's outputs.
        suffix: The suffix of that tool's set names.
        function: The qualified name of a Python function.
    """

    name: str
    folder: str
    config: dict[str, Any] | None = None
    seed: int | None = None
    shipped_weights: dict[str, str] | None = None
    code: str | None = None
    anonymized: str | None = None
    suffix: str | None = None
    function: str | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hardware:
    """Names JAX's platform and the floating-point type that the evaluation's models ran in."""

    platform: str
    precision: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class Results:
    """Holds the contents of `results.json`.

    Attributes:
        format: The format version.
        system: The system under test.
        protocol: The protocol's `name` and settings. It is a record of that release's config, so it stays a mapping.
        seed: The evaluation's seed.
        versions: The version of each main library.
        hardware: Where the evaluation's models ran.
        folder: The directory of these results, relative to the workdir.
        weights: The SHA-256 of each of the evaluation's models.
        data: The data that was evaluated.
        comparable_with_official: Whether the metrics are comparable with the challenge's published ones.
        differences_from_official: Why they are not.
        warnings: What a reader must know before trusting the metrics.
        splits: The results of each split.
        emotion: The results of each emotion set.
    """

    format: int = FORMAT_VERSION
    system: SystemInfo
    protocol: dict[str, Any]
    seed: int
    versions: dict[str, str]
    hardware: Hardware
    folder: str
    weights: dict[str, str]
    data: DataInfo
    comparable_with_official: bool = False
    differences_from_official: list[str]
    warnings: list[str]
    splits: dict[str, SplitResult]
    emotion: dict[str, EmotionResult]


def load_results(path: str | os.PathLike[str]) -> Results:
    """Loads the `results.json` at `path`, or raises a `UsageError` if it is damaged or of a newer format."""
    try:
        values = json.loads(files.parse_local_path(path).read_bytes())
    except OSError as error:
        raise UsageError(f"{path} can't be read: {error.strerror}.") from None
    except UsageError:
        raise
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is damaged: it is not valid JSON ({error}).") from None
    return parse_results(values, path)


def parse_results(values: object, source: object = "The result") -> Results:
    """Converts `values`, as `vpjax.evaluate` returns them, to `Results`. An error's message names `source`."""
    check_format_version(source, values.get("format") if isinstance(values, dict) else None, FORMAT_VERSION)
    try:
        return pydantic.TypeAdapter(Results).validate_python(values)
    except pydantic.ValidationError as error:
        first_error = error.errors()[0]
        key = ".".join(map(str, first_error["loc"]))
        raise UsageError(f"{source} is damaged at {key}: {first_error['msg']}.") from None


def serialize_results(results: Results) -> str:
    """Returns the text of `results.json` for `results`."""
    return json.dumps(dataclasses.asdict(results), indent=1, allow_nan=False) + "\n"


def select_lowest_eer(attacks: Iterable[AttackResult]) -> AttackResult | None:
    """Returns the first of `attacks` with the lowest EER, or None if none has an EER."""
    scored_attacks = [attack for attack in attacks if attack.eer_percent is not None]
    return min(scored_attacks, key=lambda attack: attack.eer_percent or 0, default=None)


def select_best_attacks(attacks: list[AttackResult]) -> dict[Scenario, AttackResult]:
    """Returns the one of `attacks` with the lowest EER in each scenario that has one."""
    best_attacks = {}
    for scenario in SCENARIOS:
        if best_attack := select_lowest_eer(attack for attack in attacks if attack.scenario == scenario):
            best_attacks[scenario] = best_attack
    return best_attacks


def has_working_semi_informed_attack(attacks: Iterable[AttackResult]) -> bool:
    """Returns whether one of `attacks` is semi-informed and has no problem."""
    return any(attack.scenario == "semi_informed" and not attack.problem for attack in attacks)
