"""Reduces an evaluation's sets and trial lists to a few utterances of each speaker, for a rough result."""

import dataclasses
from collections.abc import Collection, Sequence

from vpjax.data.corpus import Utterance
from vpjax.errors import UsageError
from vpjax.evaluation.datasets import Dataset, group_by_speaker, select_evenly, sort_by_id
from vpjax.evaluation.protocol import SamplingConfig
from vpjax.evaluation.trials import TrialList


def sample_trials(
    datasets: Sequence[Dataset], trial_lists: Sequence[TrialList], config: SamplingConfig
) -> tuple[list[Dataset], list[TrialList]]:
    """Keeps evenly spaced utterances of every speaker in `trial_lists`, as many as `config` says, and cuts `datasets`.

    Returns:
        The sets with only the utterances that the sampled lists use, and those lists.
    """
    sampled_lists = [_sample_trial_list(trial_list, config) for trial_list in trial_lists]
    used_utterances: set[Utterance] = set()
    for trial_list in sampled_lists:
        used_utterances.update(trial_list.utterances, *trial_list.enrolments.values())
    sampled_sets = [_restrict_dataset(dataset, used_utterances) for dataset in datasets]
    return [dataset for dataset in sampled_sets if dataset.utterances], sampled_lists


def sample_speakers(dataset: Dataset, speaker_count: int) -> Dataset:
    """Keeps up to `speaker_count` evenly spaced speakers of `dataset`, among those with several utterances."""
    groups = [group for group in group_by_speaker(dataset.utterances).values() if len(group) > 1]
    return _restrict_dataset(
        dataset, {utterance for group in select_evenly(groups, speaker_count) for utterance in group}
    )


def _sample_trial_list(trial_list: TrialList, config: SamplingConfig) -> TrialList:
    enrolments = {
        speaker: select_evenly(group, config.enrolment_utterances) for speaker, group in trial_list.enrolments.items()
    }
    groups = group_by_speaker(trial_list.utterances).values()
    utterances = sort_by_id(
        utterance for group in groups for utterance in select_evenly(group, config.trial_utterances)
    )
    utterance_ids = {utterance.id for utterance in utterances}
    trials = {
        (speaker, utterance_id): is_target
        for (speaker, utterance_id), is_target in trial_list.trials.items()
        if utterance_id in utterance_ids
    }
    if len(set(trials.values())) < 2:
        raise UsageError(
            f"With protocol.sampling.trial_utterances={config.trial_utterances}, {trial_list.name} lacks target or "
            "non-target trials. Raise it, or use another protocol."
        )
    return dataclasses.replace(trial_list, enrolments=enrolments, utterances=utterances, trials=trials)


def _restrict_dataset(dataset: Dataset, kept_utterances: Collection[Utterance]) -> Dataset:
    """The original's lists no longer describe the set, so its directory becomes the corpus that the set is from."""
    utterances = [utterance for utterance in dataset.utterances if utterance in kept_utterances]
    return Dataset(dataset.name, utterances, corpus_directory=dataset.corpus_directory or dataset.kaldi_directory)
