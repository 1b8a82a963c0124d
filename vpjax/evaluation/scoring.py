"""Scores trial lists with an attacker's embeddings."""

from collections.abc import Callable, Sequence

import numpy as np

from vpjax.audio.decode import AudioSource
from vpjax.evaluation.datasets import AudioByUtterance
from vpjax.evaluation.embedders import Embed
from vpjax.evaluation.trials import TrialList
from vpjax.speaker.plda import Plda
from vpjax.speaker.similarity import compute_cosine_similarity

Enrolments = Sequence[Sequence[AudioSource]]  # the enrolment audio of each speaker
# Maps the enrolments and the trial audio to scores of shape [speakers, utterances].
Scorer = Callable[[Enrolments, Sequence[AudioSource]], np.ndarray]
Scores = dict[TrialList, np.ndarray]  # each of shape [trials], in the order of the list's trials


def score_cosine(enrolled: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Maps the embeddings `enrolled`, [N, size], and `trials`, [M, size], to cosines [N, M]. A zero vector scores 0."""
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(compute_cosine_similarity(enrolled, trials))


def make_cosine_scorer(embed: Embed) -> Scorer:
    """Returns a scorer that takes the cosine between a speaker's mean embedding by `embed` and a trial's."""

    def score(enrolments: Enrolments, trial_audio: Sequence[AudioSource]) -> np.ndarray:
        return score_cosine(_compute_mean_embeddings(embed, enrolments), embed(trial_audio))

    return score


def make_plda_scorer(embed: Embed, plda: Plda) -> Scorer:
    """Returns a scorer that takes the log-likelihood ratio of `plda` over the embeddings by `embed`."""

    def score(enrolments: Enrolments, trial_audio: Sequence[AudioSource]) -> np.ndarray:
        enrolment_counts = np.array([len(audio) for audio in enrolments])
        return plda.score(_compute_mean_embeddings(embed, enrolments), embed(trial_audio), enrolment_counts)

    return score


def score_trial_lists(
    scorer: Scorer, trial_lists: Sequence[TrialList], enrolment_audio: AudioByUtterance, trial_audio: AudioByUtterance
) -> Scores:
    """Scores `trial_lists` with `scorer`, enrolling on `enrolment_audio` and testing on `trial_audio`.

    The score of a pool is the mean of its utterances' scores.
    """
    scores = {}
    for trial_list in trial_lists:
        enrolments = [[enrolment_audio[utterance] for utterance in group] for group in trial_list.enrolments.values()]
        pools = trial_list.pools or [[utterance] for utterance in trial_list.utterances]
        pool_sizes = np.array([len(pool) for pool in pools])
        utterance_scores = scorer(enrolments, [trial_audio[utterance] for pool in pools for utterance in pool])
        matrix = np.add.reduceat(utterance_scores, pool_sizes.cumsum() - pool_sizes, axis=1) / pool_sizes
        scores[trial_list] = matrix[trial_list.speaker_indices, trial_list.utterance_indices].astype(float)
    return scores


def fuse_scores(members: Sequence[Scores]) -> Scores:
    """Averages the standardized scores of `members`, which needs no labels."""
    return {
        trial_list: np.mean([_standardize_scores(scores[trial_list]) for scores in members], axis=0)
        for trial_list in members[0]
    }


def _standardize_scores(scores: np.ndarray) -> np.ndarray:
    return (scores - scores.mean()) / (scores.std() + 1e-12)


def _compute_mean_embeddings(embed: Embed, enrolments: Enrolments) -> np.ndarray:
    embeddings = embed([audio_source for audio in enrolments for audio_source in audio])
    boundaries = np.cumsum([len(audio) for audio in enrolments])[:-1]
    return np.stack([speaker_embeddings.mean(0) for speaker_embeddings in np.split(embeddings, boundaries)])
