"""Defines a list of speaker verification trials."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

import numpy as np

from vpjax.data.corpus import Utterance
from vpjax.evaluation.protocol import EvaluationProtocol

# Maps (enrolled speaker id, trial utterance id) to whether that speaker said that utterance.
Trials = Mapping[tuple[str, str], bool]
MIXED_SUBSET = "mixed"


@dataclasses.dataclass(frozen=True, eq=False)
class TrialList:
    """Holds the trials over which one EER is computed.

    Attributes:
        corpus: The corpus name, such as `libri`.
        split: `dev`, `test` or `all`.
        subset: The name of the list within the split, such as `f`, `m_common` or `mixed`.
        enrolments: The enrolment utterances of each enrolled speaker.
        utterances: The trial utterances.
        trials: The trials, in the order of their scores.
        name: The full name, such as `libri_dev_trials_f`.
        is_generated: Whether vpjax drew some of the trials.
        is_split_by_gender: Whether the list is one gender's part of a mixed list.
        pools: For a pooled list, the utterances that each of `utterances` stands for. Otherwise it is empty.
    """

    corpus: str
    split: str
    subset: str
    enrolments: dict[str, list[Utterance]]
    utterances: list[Utterance]
    trials: Trials
    name: str
    is_generated: bool = False
    is_split_by_gender: bool = False
    pools: Sequence[Sequence[Utterance]] = ()

    @functools.cached_property
    def speaker_indices(self) -> np.ndarray:
        """Each trial's index in `enrolments`, [trials]."""
        indices = {speaker: index for index, speaker in enumerate(self.enrolments)}
        return np.array([indices[speaker] for speaker, _ in self.trials])

    @functools.cached_property
    def utterance_indices(self) -> np.ndarray:
        """Each trial's index in `utterances`, [trials]."""
        indices = {utterance.id: index for index, utterance in enumerate(self.utterances)}
        return np.array([indices[utterance_id] for _, utterance_id in self.trials])

    @functools.cached_property
    def is_target(self) -> np.ndarray:
        """Whether each trial is a target trial, [trials]."""
        return np.array(list(self.trials.values()))

    @functools.cached_property
    def speakers(self) -> set[str]:
        """The speakers on either side of a trial."""
        claimed_speakers = {speaker for speaker, _ in self.trials}
        return claimed_speakers | {utterance.speaker for utterance in self.utterances}

    @functools.cached_property
    def target_speakers(self) -> set[str]:
        """The speakers that have a target trial."""
        return {speaker for (speaker, _), is_target in self.trials.items() if is_target}

    def split_scores(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Splits `scores` of shape [trials] into the target scores and the non-target scores."""
        return scores[self.is_target], scores[~self.is_target]


def to_kaldi_list(trials: Trials) -> dict[str, str]:
    """Converts `trials` to the entries of a Kaldi `trials` file."""
    return {" ".join(pair): "target" if is_target else "nontarget" for pair, is_target in trials.items()}


def get_list_weights(trial_lists: Sequence[TrialList], protocol: EvaluationProtocol) -> np.ndarray:
    """Returns the weights of `trial_lists`, which sum to 1: those of `protocol` if it has all, and else equal ones."""
    weights = np.array(
        [protocol.weights.get(trial_list.corpus, {}).get(trial_list.subset, 0) for trial_list in trial_lists]
    )
    if not weights.all():
        weights = np.ones(len(trial_lists))
    return weights / weights.sum()
