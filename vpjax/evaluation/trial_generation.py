"""Generates trial lists: for a corpus that has none, and for a protocol that treats genders differently."""

import dataclasses
import math
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from vpjax.data.corpus import Utterance
from vpjax.errors import UsageError
from vpjax.evaluation.datasets import Dataset, group_by_speaker, read_corpus, sort_by_id
from vpjax.evaluation.trials import MIXED_SUBSET, TrialList, Trials, to_kaldi_list
from vpjax.utils.iterators import group_by

_MAX_SPEAKERS = 500
_MAX_ENROLMENTS_PER_SPEAKER = 10
_MAX_TRIAL_UTTERANCES_PER_SPEAKER = 30
_MAX_NON_TARGETS_PER_UTTERANCE = 50
_MAX_PAIRED_TRIALS = 1_000_000  # the challenge's largest list has 57,362


def generate_trials(directory: Path, seed: int) -> tuple[list[Dataset], list[TrialList]]:
    """Draws enrolment sets, trial sets and trial lists from the corpus in `directory`, as `seed` determines."""
    corpus = read_corpus(directory)
    rng = np.random.default_rng(seed)
    enrolments, trial_utterances = _partition_corpus(corpus, rng)
    if len(enrolments) < 2:
        raise UsageError(
            f"{directory} needs two or more speakers with two or more utterances each, and has {len(enrolments)}."
        )

    enrolment_utterances = sort_by_id(utterance for group in enrolments.values() for utterance in group)
    enrolls = {utterance.id: "" for utterance in enrolment_utterances}
    datasets = [
        Dataset(
            f"{corpus.name}_enrolls", enrolment_utterances, corpus_directory=directory, extra_lists={"enrolls": enrolls}
        )
    ]
    trial_lists = []
    for subset, utterances in _group_into_subsets(trial_utterances, set(enrolments)).items():
        trials = _draw_trials(utterances, set(enrolments), rng)
        name = f"{corpus.name}_trials_{subset}"
        extra_lists = {"trials": to_kaldi_list(trials)}
        datasets.append(Dataset(name, utterances, corpus_directory=directory, extra_lists=extra_lists))
        trial_lists.append(
            TrialList(corpus.name, "all", subset, enrolments, utterances, trials, name, is_generated=True)
        )
    return datasets, trial_lists


def pair_all_speakers(speakers: Collection[str], utterances: Sequence[Utterance], seed: int) -> tuple[Trials, bool]:
    """Tries each of `speakers` against each of `utterances`. Past a million trials, `seed` selects the non-targets.

    Returns:
        The trials, and whether they are only a sample of the pairs.
    """
    sorted_speakers = sorted(speakers)
    non_target_count = max(_MAX_PAIRED_TRIALS // len(utterances), 1)
    rng = np.random.default_rng(seed)
    trials = {}
    for utterance in utterances:
        if utterance.speaker in speakers:
            trials[utterance.speaker, utterance.id] = True
        trials |= _draw_non_targets(sorted_speakers, utterance, non_target_count, rng)
    return trials, len(trials) < len(speakers) * len(utterances)


def mix_genders(trial_lists: Sequence[TrialList], seed: int) -> TrialList:
    """Merges `trial_lists` into the 2026 challenge's list, by `pair_all_speakers` with `seed`."""
    first_list = trial_lists[0]
    utterances = sort_by_id({utterance for trial_list in trial_lists for utterance in trial_list.utterances})
    trials, is_sampled = pair_all_speakers(first_list.enrolments.keys(), utterances, seed)
    return dataclasses.replace(
        first_list,
        subset=MIXED_SUBSET,
        utterances=utterances,
        trials=trials,
        name=first_list.name.removesuffix(first_list.subset) + MIXED_SUBSET,
        is_generated=is_sampled or first_list.is_generated,
    )


def separate_genders(trial_list: TrialList) -> list[TrialList]:
    """Splits a mixed-gender `trial_list` into one list for each gender, without the cross-gender trials.

    This recovers the challenge's 2024 lists from its 2026 list. A list that has one gender is returned unchanged.

    Raises:
        UsageError: The list is mixed, and a speaker's gender is unknown or a gender lacks a kind of trial.
    """
    enrolment_utterances = [utterance for group in trial_list.enrolments.values() for utterance in group]
    genders = {
        utterance.speaker: utterance.sex
        for utterance in [*enrolment_utterances, *trial_list.utterances]
        if utterance.sex and utterance.speaker in trial_list.speakers
    }
    if trial_list.subset != MIXED_SUBSET and len(set(genders.values())) < 2:
        return [trial_list]

    problem = f"{trial_list.name} is a mixed-gender list, but the protocol has trials=same_gender"
    remedy = "To score the list as it is, pass --protocol=2026 or --set=protocol.trials=mixed."
    if unlabelled_speakers := trial_list.speakers - genders.keys():
        raise UsageError(f"{problem}, and spk2gender has no entry for {min(unlabelled_speakers)}. {remedy}")

    gender_lists = []
    for gender, utterances in group_by(trial_list.utterances, lambda utterance: genders[utterance.speaker]).items():
        utterance_ids = {utterance.id for utterance in utterances}
        trials = {
            (speaker, utterance_id): is_target
            for (speaker, utterance_id), is_target in trial_list.trials.items()
            if genders[speaker] == gender and utterance_id in utterance_ids
        }
        if len(set(trials.values())) < 2:
            raise UsageError(f"{problem}, and gender {gender} alone lacks target or non-target trials. {remedy}")
        subset = gender if trial_list.subset == MIXED_SUBSET else f"{trial_list.subset}_{gender}"
        name = trial_list.name.removesuffix(trial_list.subset) + subset
        gender_lists.append(
            dataclasses.replace(
                trial_list, subset=subset, utterances=utterances, trials=trials, name=name, is_split_by_gender=True
            )
        )
    return gender_lists


def _partition_corpus(corpus: Dataset, rng: np.random.Generator) -> tuple[dict[str, list[Utterance]], list[Utterance]]:
    """Returns each enrolled speaker's enrolment utterances, and all trial utterances."""
    speakers = list(group_by_speaker(corpus.utterances).items())
    enrolments = {}
    trial_utterances = []
    for speaker_index in sorted(rng.permutation(len(speakers))[:_MAX_SPEAKERS]):
        speaker, utterances = speakers[speaker_index]
        shuffled_utterances = [utterances[index] for index in rng.permutation(len(utterances))]
        enrolment, remainder = _partition_speaker(shuffled_utterances)
        trial_utterances += remainder[:_MAX_TRIAL_UTTERANCES_PER_SPEAKER]
        if enrolment:
            enrolments[speaker] = sort_by_id(enrolment)
    return enrolments, sort_by_id(trial_utterances)


def _partition_speaker(utterances: list[Utterance]) -> tuple[list[Utterance], list[Utterance]]:
    """Splits one speaker's `utterances` into enrolment utterances and candidates for the trials."""
    sessions = group_by(utterances, lambda utterance: utterance.session)
    if len(sessions) == 1:
        count = min(math.ceil(len(utterances) / 3), _MAX_ENROLMENTS_PER_SPEAKER, len(utterances) - 1)
        return utterances[:count], utterances[count:]
    # The trials come from other sessions than the enrolment, so that an attacker can't match the room.
    enrolment_session = min(sessions, key=lambda session: len(sessions[session]))
    remainder = [utterance for utterance in utterances if utterance.session != enrolment_session]
    return sessions[enrolment_session][:_MAX_ENROLMENTS_PER_SPEAKER], remainder


def _group_into_subsets(utterances: list[Utterance], enrolled_speakers: set[str]) -> dict[str, list[Utterance]]:
    """Groups `utterances` by gender, if every gender is known and each has two enrolled speakers."""
    subsets = group_by(utterances, lambda utterance: utterance.sex)
    speaker_counts = [len(group_by_speaker(subset).keys() & enrolled_speakers) for subset in subsets.values()]
    if "" in subsets or min(speaker_counts) < 2:
        return {MIXED_SUBSET: utterances}
    return subsets


def _draw_trials(utterances: list[Utterance], enrolled_speakers: set[str], rng: np.random.Generator) -> Trials:
    speakers = [speaker for speaker in group_by_speaker(utterances) if speaker in enrolled_speakers]
    trials = {
        (utterance.speaker, utterance.id): True for utterance in utterances if utterance.speaker in enrolled_speakers
    }
    for utterance in utterances:
        trials |= _draw_non_targets(speakers, utterance, _MAX_NON_TARGETS_PER_UTTERANCE, rng)
    return trials


def _draw_non_targets(speakers: list[str], utterance: Utterance, count: int, rng: np.random.Generator) -> Trials:
    """Pairs `utterance` with up to `count` of `speakers`, other than its own speaker."""
    impostors = [speaker for speaker in speakers if speaker != utterance.speaker]
    indices = sorted(rng.permutation(len(impostors))[:count])
    return {(impostors[index], utterance.id): False for index in indices}
