"""Runs each attacker in each scenario."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vpjax.errors import TrainingDiverged
from vpjax.evaluation.datasets import AudioByUtterance, get_original_audio, group_by_speaker
from vpjax.evaluation.embedders import Embedder, load_embedder
from vpjax.evaluation.extractors import FeatureExtractors
from vpjax.evaluation.results import AttackId, Scenario
from vpjax.evaluation.retraining import Retrainer
from vpjax.evaluation.scoring import (
    Scorer,
    Scores,
    fuse_scores,
    make_cosine_scorer,
    make_plda_scorer,
    score_trial_lists,
)
from vpjax.evaluation.stream_attackers import STREAM_COMBINATIONS, train_stream_attackers
from vpjax.evaluation.trials import TrialList
from vpjax.speaker.plda import Plda

# For a model that comes without a back end.
_LDA_SIZE = 150
_PLDA_SMOOTHING = 0.5
# For a back end that is adapted to anonymized speech.
_ADAPTATION_WEIGHT = 0.8
_ADAPTATION_SMOOTHING = 0.6
_MIN_ACCURACY_ABOVE_CHANCE = 0.05


@dataclasses.dataclass(frozen=True, eq=False)
class Attack:
    """Holds the scores of one attacker with one back end in one scenario.

    Attributes:
        scenario: Which speech the attacker enrols on, is tested on and was trained on.
        attacker: The name of the attacker, for display.
        scoring: The name of the back end, for display.
        scores: The scores, or None if the attacker's training diverged.
        control_scores: The same attacker's scores on original speech, if it is meant to work there.
        problem: Why a high EER from this attack shows no privacy, or empty.
        uses_plda: Whether the scores are a speaker model's PLDA log-likelihood ratios.
        is_stream: Whether the attacker uses only some feature streams.
        weights_digest: The SHA-256 of a network that was trained for this attack, or empty.
    """

    scenario: Scenario
    attacker: str
    scoring: str
    scores: Scores | None
    control_scores: Scores | None
    problem: str = ""
    uses_plda: bool = False
    is_stream: bool = False
    weights_digest: str = ""


@dataclasses.dataclass(frozen=True)
class AttackRunner:
    """Runs attacks on a system's output.

    Attributes:
        trial_lists: The lists to score.
        original_audio: The original audio of every enrolment and trial utterance.
        anonymized_audio: The anonymized audio of the same utterances.
    """

    trial_lists: Sequence[TrialList]
    original_audio: AudioByUtterance
    anonymized_audio: AudioByUtterance

    def run_pretrained_attacks(self, embedder: Embedder) -> list[Attack]:
        """Runs `embedder` in the original, ignorant and lazy-informed scenarios, with each of its back ends."""
        attacks = []
        for plda in _list_back_ends(embedder):
            lazy_attack = self._run_informed_attack("lazy_informed", embedder, plda)
            ignorant_scores = score_trial_lists(
                _make_scorer(embedder, plda), self.trial_lists, self.original_audio, self.anonymized_audio
            )
            attacks += [
                dataclasses.replace(lazy_attack, scenario="original", scores=lazy_attack.control_scores),
                dataclasses.replace(lazy_attack, scenario="ignorant", scores=ignorant_scores),
                lazy_attack,
            ]
        return attacks

    def run_adapted_attacks(self, embedder: Embedder, training_audio: AudioByUtterance) -> list[Attack]:
        """Runs `embedder` with its PLDA adapted to the anonymized `training_audio`. Without PLDA, there is none."""
        if embedder.plda is None:
            return []
        embeddings, speakers = _embed_training_set(embedder, training_audio)
        plda = embedder.plda.adapt_to_domain(embeddings, speakers, _ADAPTATION_WEIGHT, _ADAPTATION_SMOOTHING)
        attack = self._run_informed_attack("semi_informed", embedder, plda)
        return [dataclasses.replace(attack, scoring="adapted plda")]

    def run_retrained_attacks(self, config: str, retrainer: Retrainer, epochs: float) -> list[Attack]:
        """Trains the speaker model `config` with `retrainer` for `epochs`, and runs it with each of its back ends."""
        name = f"retrained {Path(config).stem}"
        try:
            export_path, metrics = retrainer.train_model(config, epochs)
        except TrainingDiverged:
            return [Attack("semi_informed", name, "plda", None, None, problem="its training diverged")]
        chance_accuracy = 1 / len(group_by_speaker(retrainer.training_audio))
        has_learned = metrics["accuracy"] > chance_accuracy + _MIN_ACCURACY_ABOVE_CHANCE
        problem = "" if has_learned else "it didn't learn its training speakers"
        embedder = load_embedder(export_path, retrainer.extractors)
        attacks = [self._run_informed_attack("semi_informed", embedder, plda) for plda in _list_back_ends(embedder)]
        return [
            dataclasses.replace(attack, attacker=name, problem=problem, weights_digest=embedder.weights_digest)
            for attack in attacks
        ]

    def run_stream_attacks(
        self, extractors: FeatureExtractors, training_audio: AudioByUtterance, is_training_anonymized: bool
    ) -> list[Attack]:
        """Attacks each feature stream of the original speech, and then of the anonymized speech.

        Args:
            extractors: Computes the features.
            training_audio: The attackers' training utterances.
            is_training_anonymized: Whether `training_audio` is anonymized, which makes the attack semi-informed.
        """
        scorers = train_stream_attackers(extractors, get_original_audio(training_audio))
        attacks = self._score_streams("original", scorers, self.original_audio)
        if not is_training_anonymized:
            return attacks + self._score_streams("lazy_informed", scorers, self.anonymized_audio)
        informed_scorers = train_stream_attackers(extractors, training_audio)
        return attacks + self._score_streams("semi_informed", informed_scorers, self.anonymized_audio)

    def _score_streams(self, scenario: Scenario, scorers: dict[str, Scorer], audio: AudioByUtterance) -> list[Attack]:
        scores = {name: score_trial_lists(scorer, self.trial_lists, audio, audio) for name, scorer in scorers.items()}
        for names in STREAM_COMBINATIONS:
            if scorers.keys() >= set(names):
                scores[" + ".join(names)] = fuse_scores([scores[name] for name in names])
        return [Attack(scenario, name, "stream", scores[name], None, is_stream=True) for name in scores]

    def _run_informed_attack(self, scenario: Scenario, embedder: Embedder, plda: Plda | None) -> Attack:
        scorer = _make_scorer(embedder, plda)
        return Attack(
            scenario,
            embedder.name,
            scoring="plda" if plda else "cosine",
            scores=score_trial_lists(scorer, self.trial_lists, self.anonymized_audio, self.anonymized_audio),
            control_scores=score_trial_lists(scorer, self.trial_lists, self.original_audio, self.original_audio),
            uses_plda=plda is not None,
        )


def fit_missing_plda(embedder: Embedder, training_audio: AudioByUtterance) -> Embedder:
    """Returns `embedder` with a PLDA back end, fitted on the original `training_audio` if it has none."""
    if embedder.plda:
        return embedder
    embeddings, speakers = _embed_training_set(embedder, training_audio)
    return dataclasses.replace(embedder, plda=Plda.fit(embeddings, speakers, _LDA_SIZE, _PLDA_SMOOTHING))


def fuse_attacks(attacks: Sequence[Attack]) -> list[Attack]:
    """Returns the fusion of the working semi-informed PLDA attacks among `attacks`, if there are two or more."""
    members = [
        attack for attack in attacks if attack.scenario == "semi_informed" and attack.uses_plda and not attack.problem
    ]
    if len(members) < 2:
        return []
    scores = fuse_scores([attack.scores for attack in members if attack.scores])
    control_scores = fuse_scores([attack.control_scores for attack in members if attack.control_scores])
    return [Attack("semi_informed", "all together", "fusion", scores, control_scores)]


def find_scores(attacks: Sequence[Attack], attack_id: AttackId) -> Scores:
    """Returns the scores of the one of `attacks` that `attack_id` identifies."""
    scores = {(attack.scenario, attack.attacker, attack.scoring): attack.scores for attack in attacks}
    return scores[attack_id.scenario, attack_id.attacker, attack_id.scoring] or {}


def _list_back_ends(embedder: Embedder) -> list[Plda | None]:
    """Returns None, for cosine scoring, and the PLDA of `embedder` if it has one."""
    return [None, embedder.plda] if embedder.plda else [None]


def _make_scorer(embedder: Embedder, plda: Plda | None) -> Scorer:
    return make_plda_scorer(embedder.embed, plda) if plda else make_cosine_scorer(embedder.embed)


def _embed_training_set(embedder: Embedder, audio: AudioByUtterance) -> tuple[np.ndarray, np.ndarray]:
    """Returns the embeddings of `audio`, [utterances, size], and their speaker ids, [utterances]."""
    return embedder.embed(list(audio.values())), np.array([utterance.speaker for utterance in audio])
