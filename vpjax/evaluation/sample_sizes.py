"""Counts the speakers, trials, utterances and words that the metrics rest on."""

from collections.abc import Sequence

from vpjax.data.corpus import Utterance
from vpjax.evaluation.datasets import group_by_speaker
from vpjax.evaluation.results import DatasetInfo, DatasetRole, SampleSizes, TrialListInfo
from vpjax.evaluation.systems_under_test import AnonymizedSpeech
from vpjax.evaluation.trials import TrialList


def describe_trial_list(trial_list: TrialList) -> TrialListInfo:
    """Counts the trials, speakers and utterances of `trial_list`."""
    return TrialListInfo(
        corpus=trial_list.corpus,
        split=trial_list.split,
        subset=trial_list.subset,
        targets=int(trial_list.is_target.sum()),
        non_targets=int((~trial_list.is_target).sum()),
        speakers=len(trial_list.speakers),
        target_speakers=len(trial_list.target_speakers),
        utterances=len(trial_list.utterances),
    )


def describe_dataset(role: DatasetRole, speech: AnonymizedSpeech) -> DatasetInfo:
    """Counts the speakers, utterances and refusals of the anonymized set `speech`, which has `role`."""
    return DatasetInfo(
        role=role,
        speakers=len(group_by_speaker(speech.audio)),
        utterances=len(speech.audio),
        refused_utterances=len(speech.refusals),
    )


def count_split(trial_lists: Sequence[TrialList], speech: AnonymizedSpeech, word_count: int) -> SampleSizes:
    """Counts the sample of a split. A speaker or utterance that is in several lists counts once.

    Args:
        trial_lists: The lists of the split.
        speech: The anonymized enrolment and trial utterances.
        word_count: The number of reference words of the WER.
    """
    speakers = set()
    target_speakers = set()
    trial_utterances = set()
    enrolment_utterances: set[Utterance] = set()
    for trial_list in trial_lists:
        speakers |= {(trial_list.corpus, speaker) for speaker in trial_list.speakers}
        target_speakers |= {(trial_list.corpus, speaker) for speaker in trial_list.target_speakers}
        trial_utterances.update(trial_list.utterances)
        enrolment_utterances.update(*trial_list.enrolments.values())
    list_infos = [describe_trial_list(trial_list) for trial_list in trial_lists]
    return SampleSizes(
        speakers=len(speakers),
        target_speakers=len(target_speakers),
        targets=sum(info.targets for info in list_infos),
        non_targets=sum(info.non_targets for info in list_infos),
        utterances=len(trial_utterances),
        words=word_count,
        refused_utterances=len((trial_utterances | enrolment_utterances) & speech.refusals.keys()),
    )
