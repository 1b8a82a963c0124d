"""Collects what a reader must know before trusting or comparing the metrics."""

import dataclasses
from collections.abc import Iterator, Sequence

from vpjax.config.system import Level
from vpjax.evaluation.data import EvaluationData
from vpjax.evaluation.protocol import DEFAULT_PROTOCOL, EvaluationProtocol, load_protocol
from vpjax.evaluation.results import (
    AttackResult,
    DatasetInfo,
    Headline,
    Results,
    SampleSizes,
    UtilityResult,
    has_working_semi_informed_attack,
)
from vpjax.evaluation.sample_sizes import describe_trial_list
from vpjax.evaluation.tables import format_attack_name
from vpjax.evaluation.trials import MIXED_SUBSET, TrialList

_OFFICIAL_CORPORA = ("libri", "vctk")
_CHANCE_EER_PERCENT = 50

# At an EER of 50%, 100 independent trials of each kind give a 95% interval of about 7 points each way.
_MIN_TRIALS_PER_SPLIT = 100
_MIN_SPEAKERS_PER_SPLIT = 10
# A list's weight in the mean doesn't depend on its size, so each list needs a minimum too.
_MIN_TRIALS_PER_LIST = 30
_MIN_SPEAKERS_PER_LIST = 5

# Silence scores at chance, so refusing 2% of the trial utterances can add about one point of EER.
_MAX_REFUSED_FRACTIONS = {"asv": 0.02, "training": 0.5, "emotion": 1.0}
_REFUSAL_EFFECTS = {
    "asv": "Silence stands for them, which counts as word errors in a trial set, and can raise the EER.",
    "training": "Silence stands for them in the anonymized set, and the attackers trained without them.",
    "emotion": "Silence stands for them, and each counts as a wrong emotion.",
}


@dataclasses.dataclass(frozen=True)
class Caveat:
    """Holds one warning.

    Attributes:
        message: The warning, which names no speaker or utterance.
        is_doubtful: Whether it marks the headline as doubtful.
    """

    message: str
    is_doubtful: bool = False


def list_differences_from_official(
    data: EvaluationData, protocol: EvaluationProtocol, level: Level | None
) -> Iterator[str]:
    """Yields how an evaluation of `data` under `protocol`, anonymized at `level`, departs from the challenge's."""
    yield "The speaker models, the recognizer and the emotion model are not the challenge's."
    if protocol.edition == 2026:
        yield "The 2026 challenge's attacker, ECAPA on WavLM-Large, may reach a far lower EER."
    if any(trial_list.is_generated for trial_list in data.trial_lists):
        yield "vpjax drew the trials."
    elif any(trial_list.corpus not in _OFFICIAL_CORPORA for trial_list in data.trial_lists):
        yield "The trial lists are not the challenge's."
    if any(trial_list.is_split_by_gender for trial_list in data.trial_lists):
        yield "A mixed-gender list was split by gender, without its cross-gender trials."
    if has_unexpected_mixed_list(data.trial_lists, protocol):
        yield "The trials may cross genders, unlike the protocol's, so none of its conditions applies."
    if not data.is_training_set_official:
        yield "The attackers didn't train on all of train-clean-360."
    if level not in (None, protocol.level):
        yield f"The speech was anonymized at {level} level, not {protocol.level} level."
    if protocol.pitch_extractor != "praat":
        yield "Pitch comes from vpjax's tracker, not Praat."


def has_unexpected_mixed_list(trial_lists: Sequence[TrialList], protocol: EvaluationProtocol) -> bool:
    """Returns whether `protocol` separates genders, but one of `trial_lists` was generated without that."""
    return protocol.trials == "same_gender" and any(trial_list.subset == MIXED_SUBSET for trial_list in trial_lists)


def check_enabled_attackers(protocol: EvaluationProtocol, extra_attackers: Sequence[str]) -> Iterator[Caveat]:
    """Yields a caveat if neither `protocol` nor `extra_attackers` has one of the default protocol's attackers."""
    config = protocol.attackers
    default_models = load_protocol(DEFAULT_PROTOCOL).attackers.pretrained
    disabled = [model for model in default_models if model not in (*config.pretrained, *extra_attackers)]
    if not config.trained:
        disabled.append("the retrained attacker")
    if not config.streams:
        disabled.append("the stream attackers")
    elif not config.text_encoder:
        disabled.append("the text attacker")
    if disabled:
        message = f"Attackers were switched off ({', '.join(disabled)}), and one may do far better than the headline."
        yield Caveat(message, is_doubtful=True)


def check_sampling(protocol: EvaluationProtocol) -> Iterator[Caveat]:
    """Yields a caveat if `protocol` evaluates only a sample of the data."""
    if protocol.sampling:
        message = "This result is rough: it is from a sample, on which attackers are weaker. Don't report it."
        yield Caveat(message, is_doubtful=True)


def check_refusals(name: str, info: DatasetInfo) -> Iterator[Caveat]:
    """Yields a caveat if the system refused utterances of the set `name`, which `info` describes."""
    if info.refused_utterances:
        message = f"{name}: the system refused {info.refused_utterances} of the {info.utterances} utterances."
        is_doubtful = info.refused_utterances > _MAX_REFUSED_FRACTIONS[info.role] * info.utterances
        yield Caveat(f"{message} {_REFUSAL_EFFECTS[info.role]}", is_doubtful)


def check_sample_sizes(split: str, sizes: SampleSizes, trial_lists: Sequence[TrialList]) -> list[Caveat]:
    """Returns caveats if the `sizes` of `split`, or else one of its `trial_lists`, are too small for an EER."""
    split_counts = (sizes.targets, sizes.non_targets, sizes.target_speakers)
    if caveats := _check_counts(split, *split_counts, _MIN_TRIALS_PER_SPLIT, _MIN_SPEAKERS_PER_SPLIT):
        return caveats
    for trial_list in trial_lists:
        info = describe_trial_list(trial_list)
        list_counts = (info.targets, info.non_targets, len(trial_list.target_speakers))
        caveats += _check_counts(trial_list.name, *list_counts, _MIN_TRIALS_PER_LIST, _MIN_SPEAKERS_PER_LIST)
    return caveats


def has_too_few_speakers(results: Results, split: str) -> bool:
    """Returns whether `split` of `results`, or one of its lists, is known to have too few speakers to resample."""
    sizes = results.splits[split].sample_sizes
    if sizes and sizes.target_speakers < _MIN_SPEAKERS_PER_SPLIT:
        return True
    speaker_counts = [info.target_speakers for info in results.data.lists.values() if info.split == split]
    return any(count is not None and count < _MIN_SPEAKERS_PER_LIST for count in speaker_counts)


def check_transcripts(split: str, utility: UtilityResult) -> Iterator[Caveat]:
    """Yields a caveat if `utility` has no WER for `split`. Without transcripts, its language is unknown too."""
    if utility.wer_percent is None:
        yield Caveat(
            f"{split}: without transcripts there is no WER, and the language is unchecked. "
            "The other metrics hold only for English."
        )


def check_attacks(split: str, attacks: Sequence[AttackResult], headline: Headline | None) -> Iterator[Caveat]:
    """Yields caveats about the speaker models' `attacks` on `split`, from which `headline` was selected."""
    attacks = [attack for attack in attacks if attack.scenario != "original"]
    problems = dict.fromkeys((attack.attacker, attack.problem) for attack in attacks if attack.problem)
    for attacker, problem in problems:
        yield Caveat(f"{split}: a high EER from {attacker} shows no privacy, since {problem}.")

    if headline is None:
        yield Caveat(f"{split}: no attacker works, so there is no privacy figure.", is_doubtful=True)
    elif not has_working_semi_informed_attack(attacks):
        message = f"{split}: no semi-informed attacker ran soundly, and one may do far better than the headline."
        yield Caveat(message, is_doubtful=True)

    eers = [attack.eer_percent for attack in attacks if attack.eer_percent is not None]
    lowest_eer = min([_CHANCE_EER_PERCENT, *eers])
    for attack in attacks:
        if attack.eer_interval and 100 - attack.eer_interval[0] < lowest_eer:
            name = format_attack_name(attack)
            yield Caveat(f"{split}: {name} is so often wrong that reversing its scores beats the other attackers.")


def _check_counts(
    name: str, target_count: int, non_target_count: int, speaker_count: int, min_trials: int, min_speakers: int
) -> list[Caveat]:
    if min(target_count, non_target_count) >= min_trials and speaker_count >= min_speakers:
        return []
    message = (
        f"{name}: the sample is too small, with {target_count} target and {non_target_count} non-target trials, and "
        f"{speaker_count} speakers with target trials. An EER needs {min_trials} trials of each kind and "
        f"{min_speakers} such speakers."
    )
    return [Caveat(message, is_doubtful=True)]
