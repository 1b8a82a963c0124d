"""Tests the papers' claims, with 95% intervals over speakers and keys. A second run resumes.

python evaluate/experiments/hypothesis_tests.py --data=data/dev --workdir=eval --claims=plda,dense --keys=3

A claim holds if every interval is above its bar, fails if one is below, and is else inconclusive. G_VD is measured at
speaker level. The other metrics are at utterance level, so that the first key reuses the runs of systems.py.
"""

import dataclasses
import functools
import itertools
from pathlib import Path
from typing import Literal

import numpy as np
from absl import app, flags

from vpjax import memory
from vpjax.evaluation import utility
from vpjax.evaluation.attacks import AttackRunner
from vpjax.evaluation.builtin_system import BuiltinSystem
from vpjax.evaluation.data import find_data
from vpjax.evaluation.datasets import Dataset, get_original_audio, group_by_speaker
from vpjax.evaluation.embedders import load_embedder
from vpjax.evaluation.extractors import FeatureExtractors
from vpjax.evaluation.privacy import PrivacyMetrics
from vpjax.evaluation.protocol import load_protocol, split_overrides
from vpjax.evaluation.recognizers import load_scoring_asr
from vpjax.evaluation.retraining import Retrainer
from vpjax.evaluation.scoring import Scores, make_plda_scorer, score_trial_lists
from vpjax.evaluation.systems_under_test import AnonymizedSpeech, get_system_directory, merge_speech
from vpjax.evaluation.trials import get_list_weights
from vpjax.evaluation.workdir import get_cache_directory, lock_workdir
from vpjax.metrics import bootstrap
from vpjax.metrics.similarity import compute_resampled_gvd
from vpjax.metrics.utility import build_text_normalizer, compute_wer
from vpjax.utils import files

Metric = Literal["lazy_informed", "semi_informed", "gvd", "wer"]


@dataclasses.dataclass(frozen=True)
class Hypothesis:
    """States that a system's metric, minus a baseline, is above a bar.

    Attributes:
        metric: The metric.
        system: A config's name and its overrides, separated by spaces.
        baseline: Another such system, or a constant.
        bar: The value that the difference must exceed.
    """

    metric: Metric
    system: str
    baseline: str | float
    bar: float = 0


_EER_EQUIVALENCE_BAR = -3  # EERs are accurate to about three points
_FAR_POOL = "pool pool.gender=same pool.proximity=far"
_DENSE_POOL = "pool pool.gender=same pool.clusters=4"  # ten clusters would be most of the bundled pool's
_UNMAPPED_POOL = "pool pitch_mapping=none"  # the regressor's baseline copies the source's F0
_LOOKUP_PRESETS = ["lookup table.preset=1", "lookup", "lookup table.preset=3", "lookup table.preset=4"]
CLAIMS = {
    "plda": [Hypothesis("lazy_informed", _FAR_POOL, f"{_FAR_POOL} pool.distance=cosine")],
    "dense": [Hypothesis("lazy_informed", _DENSE_POOL, _FAR_POOL)],
    "gender": [Hypothesis("lazy_informed", "pool pool.clusters=4", _DENSE_POOL)],
    "noise": [Hypothesis("semi_informed", "noise", "pool")],
    "asr_embedding": [Hypothesis("semi_informed", "asr_embedding", "pool", _EER_EQUIVALENCE_BAR)],
    "lookup_privacy": [Hypothesis("semi_informed", _LOOKUP_PRESETS[-1], _LOOKUP_PRESETS[0])],
    "lookup_voices": [Hypothesis("gvd", *pair) for pair in itertools.pairwise(_LOOKUP_PRESETS)],
    "regressor": [
        Hypothesis("semi_informed", "f0_regressor", _UNMAPPED_POOL),
        Hypothesis("wer", _UNMAPPED_POOL, "f0_regressor", -1),
    ],
    "cascade_privacy": [Hypothesis("semi_informed", "ims", 50, -10)],
    "cascade_voices": [Hypothesis("gvd", "ims", 0, -1)],
}

_DATA = flags.DEFINE_string("data", None, "As for `vpjax evaluate`, with one split.", required=True)
_WORKDIR = flags.DEFINE_string("workdir", None, "Pass that of systems.py, to reuse its attackers.", required=True)
_CLAIMS = flags.DEFINE_list("claims", list(CLAIMS), "The claims to test.")
_KEYS = flags.DEFINE_integer("keys", 3, "The number of keys to run each system with.", lower_bound=2)
_CONFIGS = flags.DEFINE_string("configs", None, "A directory with custom pool.yaml, noise.yaml and so on.")
_ATTACKER = flags.DEFINE_string("attacker", "ecapa", "The lazy-informed attacker, which also gives G_VD.")
_TRAIN = flags.DEFINE_string("train", None, "As for `vpjax evaluate`.")
_SET = flags.DEFINE_multi_string("set", [], "Changes to the protocol, each like protocol.a.b=c.")


class Experiment:
    """Measures systems with several keys, on bootstrap draws of speakers that all systems share.

    Args:
        workdir: The directory for the anonymized sets and the caches.
    """

    def __init__(self, workdir: Path) -> None:
        protocol_overrides, other_overrides = split_overrides(_SET.value)
        if other_overrides:
            raise app.UsageError(f"--set must start with `protocol.`, got {other_overrides[0]!r}.")
        training_path = files.parse_local_path(_TRAIN.value) if _TRAIN.value else None
        self._workdir = workdir
        self._protocol = load_protocol("2024", protocol_overrides)
        self._data = find_data([files.parse_local_path(_DATA.value)], training_path, self._protocol, seed=0)
        self._extractors = FeatureExtractors(get_cache_directory(workdir), self._protocol, None, progress=True)
        self._privacy = PrivacyMetrics(self._data.trial_lists, self._protocol, seed=0)
        self._embedder = load_embedder(_ATTACKER.value, self._extractors)
        if not self._embedder.plda:
            raise app.UsageError(f"{_ATTACKER.value} has no PLDA back end. Pass a model that `vpjax train` made.")
        self._get_speech = functools.cache(self._anonymize_speech)

    def measure_system(self, metric: Metric, system: str) -> np.ndarray:
        """Returns the `metric` of `system`, [keys, 1 + draws]: each key's estimate, then its value in each draw."""
        measure_functions = {
            "lazy_informed": self._measure_lazy_informed_eer,
            "semi_informed": self._measure_semi_informed_eer,
            "gvd": self._measure_gvd,
            "wer": self._measure_wer,
        }
        return measure_functions[metric](system)

    def _measure_lazy_informed_eer(self, system: str) -> np.ndarray:
        scorer = make_plda_scorer(self._embedder.embed, self._embedder.plda)
        eers = []
        for speech in self._anonymize_with_each_key(system):
            scores = score_trial_lists(scorer, self._data.trial_lists, speech.audio, speech.audio)
            eers.append(self._compute_eers(scores))
        return np.array(eers)

    def _measure_semi_informed_eer(self, system: str) -> np.ndarray:
        """Takes the best attacker. Each trains once for all keys, so the interval omits the variance of training."""
        if self._data.training_set is None:
            raise app.UsageError("The semi-informed attackers need --train.")
        config = self._protocol.attackers
        training_audio = self._anonymize_speech(system, 0, "utterance", self._data.training_set).accepted_audio
        retrainer = Retrainer(training_audio, self._extractors, get_cache_directory(self._workdir), 0, progress=True)
        eers_by_key = []
        for speech in self._anonymize_with_each_key(system):
            runner = AttackRunner(self._data.trial_lists, get_original_audio(speech.audio), speech.audio)
            attacks = []
            for model in config.pretrained:
                attacks += runner.run_adapted_attacks(load_embedder(model, self._extractors), training_audio)
            for train_config in config.trained:
                attacks += runner.run_retrained_attacks(train_config, retrainer, config.epochs)
            eers_by_key.append([self._compute_eers(attack.scores) for attack in attacks if not attack.problem])
        eers = np.array(eers_by_key)  # [keys, attacks, 1 + draws]
        if not eers.size:
            raise app.UsageError(f"No semi-informed attacker could learn ({system}).")
        best_attack_index = eers[..., 0].mean(0).argmin()
        return eers[:, best_attack_index]

    def _measure_gvd(self, system: str) -> np.ndarray:
        list_weights = get_list_weights(self._data.trial_lists, self._protocol)
        gvds = []
        for speech in self._anonymize_with_each_key(system, "speaker"):
            list_gvds = []
            for list_index, trial_list in enumerate(self._data.trial_lists):
                utterances = utility.select_similarity_utterances(trial_list)
                matrices = utility.measure_voice_similarity(self._embedder, speech, utterances)
                list_gvds.append(
                    compute_resampled_gvd(matrices, _draw_speaker_counts(len(matrices["oo"]), seed=list_index))
                )
            gvds.append(list_weights @ list_gvds)
        return np.array(gvds)

    def _measure_wer(self, system: str) -> np.ndarray:
        """Measures with one key, which stands for all, since each utterance has its own pseudo-speaker."""
        speech = self._get_speech(system, 0, "utterance")
        asr = load_scoring_asr(None, self._extractors)
        normalize = build_text_normalizer(self._protocol.recognizer.normalization)
        utterances = [utterance for trial_list in self._data.trial_lists for utterance in trial_list.utterances]
        speaker_wers = []
        word_counts = []
        for group in group_by_speaker(utterance for utterance in utterances if normalize(utterance.text)).values():
            references = [utterance.text for utterance in group]
            hypotheses = utility.transcribe_anonymized(asr, speech, group)
            speaker_wers.append(compute_wer(references, hypotheses, normalize))
            word_counts.append(sum(len(normalize(reference).split()) for reference in references))
        weights = _draw_speaker_counts(len(word_counts), seed=0) * np.array(word_counts)[:, None]
        return np.tile(speaker_wers @ weights / weights.sum(0), (_KEYS.value, 1))

    def _compute_eers(self, scores: Scores) -> np.ndarray:
        return np.append(self._privacy.compute_eer(scores), self._privacy.resample_eer(scores))

    def _anonymize_with_each_key(self, system: str, level: str = "utterance") -> list[AnonymizedSpeech]:
        return [self._get_speech(system, seed, level) for seed in range(_KEYS.value)]

    def _anonymize_speech(
        self, system: str, seed: int, level: str, training_set: Dataset | None = None
    ) -> AnonymizedSpeech:
        """Anonymizes `training_set`, or the enrolment and trial sets if it is None."""
        config_name, *overrides = system.split()
        config = Path(_CONFIGS.value, f"{config_name}.yaml") if _CONFIGS.value else config_name
        options = {"overrides": [f"level={level}", *overrides]}
        builtin_system = BuiltinSystem(config, options, seed, suffix=None, progress=True)
        directory = get_system_directory(self._workdir, builtin_system.name, builtin_system.description)
        if training_set:
            return builtin_system.anonymize_dataset(training_set, directory, is_training=True)
        return merge_speech(
            builtin_system.anonymize_dataset(dataset, directory, is_training=False) for dataset in self._data.asv_sets
        )


def _draw_speaker_counts(speaker_count: int, seed: int) -> np.ndarray:
    """Returns how often each speaker is drawn, [speakers, 1 + draws]. The first column has each speaker once."""
    return np.column_stack([np.ones(speaker_count), bootstrap.resample_speaker_counts(speaker_count, seed)])


def estimate_difference(experiment: Experiment, hypothesis: Hypothesis) -> tuple[str, np.ndarray]:
    """Returns a line that describes the test of `hypothesis` in `experiment`, and its interval minus the bar, [2]."""
    key_count = _KEYS.value
    system_values = experiment.measure_system(hypothesis.metric, hypothesis.system)
    if isinstance(hypothesis.baseline, str):
        baseline_values = experiment.measure_system(hypothesis.metric, hypothesis.baseline)
    else:
        baseline_values = np.full_like(system_values, hypothesis.baseline)
    differences = system_values - baseline_values
    mean = differences[:, 0].mean()

    # A bootstrap over so few keys would be too narrow, so the variation between keys comes from Student's t.
    standard_error = differences[:, 0].std(ddof=1) / key_count**0.5
    key_errors = standard_error * np.random.default_rng(0).standard_t(key_count - 1, bootstrap.RESAMPLE_COUNT)
    lower_bound, upper_bound = bootstrap.compute_confidence_interval(mean, differences[:, 1:].mean(0) + key_errors)
    line = (
        f"  {hypothesis.metric}: {system_values[:, 0].mean():.1f} ({hypothesis.system}) "
        f"less {baseline_values[:, 0].mean():.1f} ({hypothesis.baseline}) "
        f"is {mean:+.1f} ({lower_bound:+.1f} to {upper_bound:+.1f}), against a bar of {hypothesis.bar}"
    )
    return line, np.subtract([lower_bound, upper_bound], hypothesis.bar)


def report_claim(experiment: Experiment, name: str) -> str:
    """Tests the claim `name` in `experiment`, and returns its verdict followed by a line for each hypothesis."""
    lines, intervals = zip(*(estimate_difference(experiment, hypothesis) for hypothesis in CLAIMS[name]), strict=True)
    lower_bounds, upper_bounds = np.transpose(intervals)
    if (lower_bounds > 0).all():
        verdict = "holds"
    elif (upper_bounds < 0).any():
        verdict = "fails"
    else:
        verdict = "inconclusive"
    return "\n".join([f"{name}: {verdict}", *lines])


def main(_: list[str]) -> None:
    """Tests and prints the claims that the flags select."""
    memory.reuse_freed_blocks()
    if unknown_claims := set(_CLAIMS.value) - CLAIMS.keys():
        raise app.UsageError(f"No claim is called {min(unknown_claims)}. There are {', '.join(CLAIMS)}.")
    if _CONFIGS.value and not Path(_CONFIGS.value).is_dir():
        raise app.UsageError(f"--configs={_CONFIGS.value} is not a directory.")
    workdir = files.parse_local_path(_WORKDIR.value)
    with lock_workdir(workdir):
        experiment = Experiment(workdir)
        for name in _CLAIMS.value:
            print(report_claim(experiment, name), flush=True)


if __name__ == "__main__":
    app.run(main)
