"""Computes the privacy metrics of the attacks on one split, and selects the headline."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from vpjax.evaluation.attacks import Attack
from vpjax.evaluation.protocol import EvaluationProtocol
from vpjax.evaluation.redaction import SpeakerIdRedactor
from vpjax.evaluation.results import (
    AttackResult,
    Headline,
    ScoreMetrics,
    SpeakerResult,
    select_best_attacks,
    select_lowest_eer,
)
from vpjax.evaluation.scoring import Scores
from vpjax.evaluation.trials import TrialList, get_list_weights
from vpjax.metrics import bootstrap
from vpjax.metrics.privacy import compute_equal_error_rate, compute_kaldi_eer, compute_privacy_metrics

_WORST_SPEAKER_COUNT = 5
_MIN_TARGETS_PER_RANKED_SPEAKER = 3
_MAX_CONTROL_EER_PER_LIST = 40  # above it an attacker guesses on that list, which a low mean over lists would hide
_INTERVAL_TAIL_PROBABILITY = 0.025


class PrivacyMetrics:
    """Computes privacy metrics as weighted means over the trial lists of one split.

    Args:
        trial_lists: The lists of the split.
        protocol: Selects the EER's definition, the lists' weights and the limit for a working attacker.
        seed: Determines the bootstrap's draws of speakers.
    """

    def __init__(
        self, trial_lists: Sequence[TrialList], protocol: EvaluationProtocol, seed: int = bootstrap.SEED
    ) -> None:
        self.trial_lists = trial_lists
        self._protocol = protocol
        self._list_weights = get_list_weights(trial_lists, protocol)
        self._speaker_pairs, speaker_count = _index_speaker_pairs(trial_lists)
        self._draw_counts = bootstrap.resample_speaker_counts(speaker_count, seed)
        self._resampled_eers: dict[Attack, np.ndarray] = {}

    def compute_eer(self, scores: Scores) -> float:
        """Returns the EER of `scores` in percent."""
        list_eers = [self._compute_list_eer(scores, trial_list) for trial_list in self.trial_lists]
        return float(self._list_weights @ list_eers)

    def resample_eer(self, scores: Scores) -> np.ndarray:
        """Returns the EER of `scores` for each bootstrap draw, [draws]. All scores share the draws, so they pair."""
        list_eers = [
            bootstrap.compute_resampled_eers(scores[trial_list], trial_list.is_target, speaker_pairs, self._draw_counts)
            for trial_list, speaker_pairs in zip(self.trial_lists, self._speaker_pairs, strict=True)
        ]
        return self._list_weights @ list_eers

    def resample_lowest_eer(self) -> np.ndarray:
        """Returns each draw's lowest EER on anonymized speech, [draws], among the attacks that were summarized."""
        return np.min([eers for attack, eers in self._resampled_eers.items() if _is_candidate(attack)], axis=0)

    def summarize_attack(self, attack: Attack) -> AttackResult:
        """Computes the metrics of `attack`, and whether its attacker works."""
        result = AttackResult(
            scenario=attack.scenario, attacker=attack.attacker, scoring=attack.scoring, problem=attack.problem
        )
        if attack.scores is None:
            return result
        metrics_by_list = {}
        for trial_list in self.trial_lists:
            target_scores, non_target_scores = trial_list.split_scores(attack.scores[trial_list])
            metrics = compute_privacy_metrics(target_scores, non_target_scores, self._protocol.eer == "kaldi")
            metrics_by_list[trial_list.name] = ScoreMetrics(**metrics)

        eer = self.compute_eer(attack.scores)
        self._resampled_eers[attack] = self.resample_eer(attack.scores)
        # An attacker that works on anonymized speech counts, whatever it does on other speech.
        works_here = eer <= self._protocol.attackers.working_eer
        return dataclasses.replace(
            result,
            **dataclasses.asdict(self._average_metrics(list(metrics_by_list.values()))),
            eer_interval=self._compute_interval(eer, self._resampled_eers[attack]),
            original_eer_percent=self.compute_eer(attack.control_scores) if attack.control_scores else None,
            problem="" if works_here else attack.problem or self._find_control_problem(attack.control_scores),
            lists=metrics_by_list,
        )

    def select_lowest_attack(self, results: Mapping[Attack, AttackResult]) -> AttackResult | None:
        """Selects the one of `results` with the lowest EER on anonymized speech, with an interval for that minimum.

        Returns:
            The attack, or None if no speaker model works. An attacker with a problem can still lower the EER.
        """
        candidates = {attack: result for attack, result in results.items() if _is_candidate(attack)}
        lowest = select_lowest_eer(candidates.values())
        if lowest is None or all(result.problem for attack, result in candidates.items() if not attack.is_stream):
            return None
        intervals = [result.eer_interval for result in candidates.values() if result.eer_interval]
        lower_bound, upper_bound = np.min(intervals, axis=0).tolist()
        return dataclasses.replace(lowest, eer_interval=(lower_bound, upper_bound))

    def select_headline(self, results: Mapping[Attack, AttackResult], redactor: SpeakerIdRedactor) -> Headline | None:
        """Adds the worst-protected speakers, labelled by `redactor`, to the attack that is lowest among `results`."""
        lowest = self.select_lowest_attack(results)
        if lowest is None:
            return None
        candidates = {attack: result for attack, result in results.items() if _is_candidate(attack)}
        model_results = [result for attack, result in candidates.items() if not attack.is_stream]
        # One exposed speaker hardly moves an EER, so the attacker that identifies them need not have the lowest EER.
        best_results = [select_lowest_eer(candidates.values()), *select_best_attacks(model_results).values()]
        best_attacks = [attack for attack, result in candidates.items() if result in best_results]
        return Headline(**vars(lowest), worst_speakers=self._find_worst_speakers(best_attacks, redactor))

    def _compute_list_eer(self, scores: Scores, trial_list: TrialList) -> float:
        compute_eer = compute_kaldi_eer if self._protocol.eer == "kaldi" else compute_equal_error_rate
        return compute_eer(*trial_list.split_scores(scores[trial_list]))

    def _average_metrics(self, list_metrics: Sequence[ScoreMetrics]) -> ScoreMetrics:
        means = {}
        for field in dataclasses.fields(ScoreMetrics):
            values = [getattr(metrics, field.name) for metrics in list_metrics]
            means[field.name] = None if None in values else float(self._list_weights @ values)
        means["zebra_worst_case"] = max(metrics.zebra_worst_case or 0 for metrics in list_metrics)
        return ScoreMetrics(**means)

    def _compute_interval(self, eer: float, resampled_eers: np.ndarray) -> tuple[float, float]:
        """Returns the bootstrap's 95% interval for `eer`, widened to the resolution of the trials.

        The bootstrap collapses to a point if every draw has the same EER: with no errors, with constant scores, or with
        two speakers. So the interval always spans the error rate that N trials without an error can't exclude, which
        is the Clopper-Pearson bound 1 - 0.025 ** (1 / N).
        """
        lower_bound, upper_bound = bootstrap.compute_confidence_interval(eer, resampled_eers)
        is_target = np.concatenate([trial_list.is_target for trial_list in self.trial_lists])
        trial_count = int(min(is_target.sum(), (~is_target).sum()))
        margin = 100 * (1 - _INTERVAL_TAIL_PROBABILITY ** (1 / trial_count))
        return max(min(lower_bound, eer - margin), 0.0), min(max(upper_bound, eer + margin), 100.0)

    def _find_control_problem(self, control_scores: Scores | None) -> str:
        if control_scores is None:
            return ""
        if self.compute_eer(control_scores) > self._protocol.attackers.working_eer:
            return "it fails on original speech"
        for trial_list in self.trial_lists:
            if self._compute_list_eer(control_scores, trial_list) > _MAX_CONTROL_EER_PER_LIST:
                return f"it fails on the original speech of {trial_list.name}"
        return ""

    def _find_worst_speakers(self, attacks: Sequence[Attack], redactor: SpeakerIdRedactor) -> list[SpeakerResult]:
        corpora = {trial_list.name: trial_list.corpus for trial_list in self.trial_lists}
        speaker_results = [
            result
            for attack in attacks
            for trial_list in self.trial_lists
            for result in _score_speakers(attack, trial_list)
        ]
        lowest_results: dict[tuple[str, str], SpeakerResult] = {}
        for result in sorted(speaker_results, key=lambda result: result.eer_percent):
            lowest_results.setdefault((result.list, result.speaker), result)
        return [
            dataclasses.replace(result, speaker=redactor.assign_label(corpora[result.list], result.speaker))
            for result in list(lowest_results.values())[:_WORST_SPEAKER_COUNT]
        ]


def select_condition(eer_percent: float, pitch_correlation: float, protocol: EvaluationProtocol) -> float | None:
    """Returns the highest minimum EER of `protocol` that `eer_percent` reaches, if `pitch_correlation` qualifies."""
    min_correlation = protocol.least_pitch_correlation
    if min_correlation is not None and pitch_correlation <= min_correlation:
        return None
    return max((min_eer for min_eer in protocol.conditions if eer_percent >= min_eer), default=None)


def _is_candidate(attack: Attack) -> bool:
    """Returns whether `attack` has scores on anonymized speech, and so can be the headline."""
    return attack.scenario != "original" and bool(attack.scores)


def _index_speaker_pairs(trial_lists: Sequence[TrialList]) -> tuple[list[np.ndarray], int]:
    """Returns each list's claimed and true speaker indices, [trials, 2], and the number of speakers in all lists."""
    indices: dict[tuple[str, str], int] = {}

    def index_speakers(corpus: str, speakers: Sequence[str]) -> np.ndarray:
        return np.array([indices.setdefault((corpus, speaker), len(indices)) for speaker in speakers])

    speaker_pairs = []
    for trial_list in trial_lists:
        enrolled_speakers = index_speakers(trial_list.corpus, list(trial_list.enrolments))
        true_speakers = index_speakers(trial_list.corpus, [utterance.speaker for utterance in trial_list.utterances])
        columns = [enrolled_speakers[trial_list.speaker_indices], true_speakers[trial_list.utterance_indices]]
        speaker_pairs.append(np.stack(columns, axis=1))
    return speaker_pairs, len(indices)


def _score_speakers(attack: Attack, trial_list: TrialList) -> Iterator[SpeakerResult]:
    """Yields the EER of the trials that claim each enrolled speaker, under the real speaker id."""
    if attack.scores is None:
        return
    scores = attack.scores[trial_list]
    for speaker_index, speaker in enumerate(trial_list.enrolments):
        claims_speaker = trial_list.speaker_indices == speaker_index
        target_scores = scores[claims_speaker & trial_list.is_target]
        non_target_scores = scores[claims_speaker & ~trial_list.is_target]
        if len(target_scores) >= _MIN_TARGETS_PER_RANKED_SPEAKER and len(non_target_scores):
            yield SpeakerResult(
                scenario=attack.scenario,
                attacker=attack.attacker,
                scoring=attack.scoring,
                speaker=speaker,
                list=trial_list.name,
                eer_percent=compute_equal_error_rate(target_scores, non_target_scores),
                targets=len(target_scores),
            )
