"""Runs the stages of one evaluation, from checking its inputs to writing its reports."""

import dataclasses
import hashlib
import importlib.metadata
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import logging

from vpjax.config import loader
from vpjax.errors import UsageError
from vpjax.evaluation import outputs, pooling, preflight, reliability, resamples, sample_sizes, system_order
from vpjax.evaluation.attacks import Attack, AttackRunner, fit_missing_plda, fuse_attacks
from vpjax.evaluation.data import EmotionSet, EvaluationData
from vpjax.evaluation.datasets import (
    Dataset,
    can_train_attacker,
    get_original_audio,
    group_by_speaker,
    sample_utterances,
)
from vpjax.evaluation.embedders import Attacker, Embedder, load_embedder
from vpjax.evaluation.emotion import compute_emotion_metrics
from vpjax.evaluation.extractors import FeatureExtractors
from vpjax.evaluation.privacy import PrivacyMetrics, select_condition
from vpjax.evaluation.protocol import WHISPER_WEIGHTS, EvaluationProtocol
from vpjax.evaluation.recognizers import load_scoring_asr
from vpjax.evaluation.redaction import SpeakerIdRedactor
from vpjax.evaluation.reliability import Caveat
from vpjax.evaluation.report import render_report
from vpjax.evaluation.results import DataInfo, DatasetInfo, DatasetRole, Results, SplitResult, SystemInfo
from vpjax.evaluation.retraining import Retrainer
from vpjax.evaluation.sanity_checks import find_integrity_errors
from vpjax.evaluation.submission import SubmissionWriter
from vpjax.evaluation.systems_under_test import AnonymizedSpeech, SystemUnderTest, get_system_directory, merge_speech
from vpjax.evaluation.trials import TrialList
from vpjax.evaluation.utility import UtilityMetrics
from vpjax.evaluation.workdir import get_cache_directory, load_other_results
from vpjax.runtime import distributed
from vpjax.utils.iterators import group_by

_STREAM_TRAINING_SECONDS_PER_SPEAKER = 60
_RECORDED_LIBRARIES = ("vpjax", "jax", "jaxlib", "flax", "optax", "numpy", "scipy", "jiwer", "scikit-learn")
_DATA_FINGERPRINT_VERSION = 1  # stored results are matched by this fingerprint, so it doesn't depend on the code


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluationOptions:
    """Holds the options of `vpjax.evaluate` that select neither the data nor the system.

    Attributes:
        workdir: The directory for the outputs and caches.
        protocol_name: What the results call the protocol.
        system_name: What the results call the system, or None for its default name.
        extra_attackers: Speaker models in addition to the protocol's.
        seed: Determines the attackers' training.
        weights_dir: A directory to read public weights from, instead of Hugging Face.
        progress: Whether to show progress bars.
    """

    workdir: Path
    protocol_name: str
    system_name: str | None
    extra_attackers: Sequence[str | os.PathLike[str] | Attacker]
    seed: int
    weights_dir: Path | None
    progress: bool


class Evaluator:
    """Evaluates one system once. The constructor loads the models and checks every input, and anonymizes nothing.

    Args:
        data: The original speech.
        system: The system under test.
        protocol: The rules of the evaluation.
        options: The remaining options. The caller holds the lock of their workdir.
    """

    def __init__(
        self, data: EvaluationData, system: SystemUnderTest, protocol: EvaluationProtocol, options: EvaluationOptions
    ) -> None:
        self._data = data
        self._system = system
        self._protocol = protocol
        self._options = options
        self._redactor = SpeakerIdRedactor(
            utterance.speaker for dataset in data.datasets for utterance in dataset.utterances
        )
        self._trial_lists = [self._redact_trial_list(trial_list) for trial_list in data.trial_lists]
        pool_size = protocol.attackers.pooled_utterances
        self._pooled_lists = pooling.pool_trial_lists(self._trial_lists, pool_size, options.seed)
        self._default_name = self._redactor.redact_text(system.name)
        self._system_directory = get_system_directory(options.workdir, self._default_name, system.description)
        self._caveats = list(reliability.check_sampling(protocol))
        self._dataset_infos: dict[str, DatasetInfo] = {}
        self._resamples: dict[str, resamples.Resamples] = {}
        self._refusal_causes: dict[str, dict[str, str]] = {}
        self._flagged_utterance_ids: dict[str, list[str]] = {}

        preflight.check_dependencies(protocol, data, system)
        self._other_results = load_other_results(options.workdir, self._system_directory)
        cache_directory = get_cache_directory(options.workdir)
        self._extractors = FeatureExtractors(cache_directory, protocol, options.weights_dir, options.progress)
        self._embedders = self._load_embedders()
        self._asr = load_scoring_asr(protocol.recognizer.model, self._extractors)
        logging.info("Checking the audio files")
        preflight.check_audio(data, system, options.progress)
        self._extractors.load_models(has_training_set=data.training_set is not None)
        probe_audio = [utterance.audio for utterance in data.asv_sets[0].utterances[:2]]
        for embedder in self._embedders:
            embedder.embed(probe_audio)  # a user's model may fail only when it runs

    def run_evaluation(self) -> Results:
        """Anonymizes every set, attacks and measures the outputs, and returns the results. Process 0 writes reports."""
        speech = merge_speech(self._anonymize_dataset(dataset, "asv") for dataset in self._data.asv_sets)
        emotion_speech = self._anonymize_emotion_sets()
        retrainer = self._anonymize_training_set()

        logging.info("Running the attackers")
        if self._data.training_set:
            training_audio = get_original_audio(self._data.training_set.utterances)
            self._embedders = [fit_missing_plda(embedder, training_audio) for embedder in self._embedders]
        attacks = self._run_attacks(speech, retrainer)

        logging.info("Measuring utility")
        self._retrain_asr(retrainer)
        utility = UtilityMetrics(self._protocol, speech, self._asr, self._extractors, self._embedders[0])
        results = self._compute_results(speech, emotion_speech, attacks, utility)

        if not distributed.is_primary_host():
            return results
        logging.info("Writing the reports")
        results_directory = self._options.workdir / results.folder
        outputs.write_scores(results_directory, attacks)
        outputs.write_transcripts(results_directory, utility.hypotheses)
        outputs.write_private_details(results_directory, self._collect_private_details())
        submission = SubmissionWriter(self._options.workdir, results, self._system, attacks, utility.hypotheses)
        submission.write_submission(self._data, speech)
        system_indices = system_order.register_system(self._options.workdir, results.system.folder)
        report_html = render_report(results, attacks, utility.similarity_matrices, self._other_results, system_indices)
        outputs.write_reports(self._options.workdir, results, report_html)
        resamples.write_resamples(results_directory, self._resamples)
        return results

    def _redact_trial_list(self, trial_list: TrialList) -> TrialList:
        redact = self._redactor.redact_text
        return dataclasses.replace(
            trial_list, name=redact(trial_list.name), corpus=redact(trial_list.corpus), subset=redact(trial_list.subset)
        )

    def _load_embedders(self) -> list[Embedder]:
        embedders: dict[str, Embedder] = {}
        for model in (*self._protocol.attackers.pretrained, *self._options.extra_attackers):
            embedder = load_embedder(model, self._extractors)
            if embedder.name in embedders and not isinstance(model, str | os.PathLike):
                raise UsageError(
                    f"Two attackers are called {embedder.name}. Give each object its own `name` attribute."
                )
            embedders[embedder.name] = embedder
        return list(embedders.values())

    def _anonymize_dataset(self, dataset: Dataset, role: DatasetRole) -> AnonymizedSpeech:
        """Anonymizes `dataset`, and records its sample sizes, refusals and defects."""
        speaker_count = len(group_by_speaker(dataset.utterances))
        logging.info("%s: %d utterances by %d speakers", dataset.name, len(dataset.utterances), speaker_count)
        # A sample has the name of its whole set, which it must not replace.
        directory = self._system_directory / "sample" if self._protocol.sampling else self._system_directory
        speech = self._system.anonymize_dataset(dataset, directory, is_training=role == "training")

        name = self._redactor.redact_text(dataset.name)
        self._dataset_infos[name] = sample_sizes.describe_dataset(role, speech)
        self._caveats += reliability.check_refusals(name, self._dataset_infos[name])
        if speech.refusals:
            self._refusal_causes[name] = {utterance.id: cause for utterance, cause in speech.refusals.items()}
        check_words = role != "emotion"  # shouts and sobs lose words in any system
        for error in find_integrity_errors(self._extractors, name, speech.accepted_audio, check_words):
            self._caveats.append(Caveat(error.message, is_doubtful=True))
            self._flagged_utterance_ids[error.message] = [utterance.id for utterance in error.utterances]
        return speech

    def _anonymize_optional_dataset(self, dataset: Dataset, role: DatasetRole, purpose: str) -> AnonymizedSpeech | None:
        if self._system.has_dataset(dataset):
            return self._anonymize_dataset(dataset, role)
        name = self._redactor.redact_text(dataset.name)
        self._caveats.append(Caveat(f"There is no anonymized {name}, so no {purpose}."))
        return None

    def _anonymize_emotion_sets(self) -> dict[EmotionSet, AnonymizedSpeech]:
        emotion_speech = {}
        for emotion_set in self._data.emotion_sets:
            if speech := self._anonymize_optional_dataset(emotion_set.scored_set, "emotion", "UAR"):
                emotion_speech[emotion_set] = speech
        return emotion_speech

    def _anonymize_training_set(self) -> Retrainer | None:
        """Returns what trains on the anonymized training set, or None if there is none to train on."""
        if self._data.training_set is None:
            message = "There is no training set for the semi-informed and the stream attackers. Pass --train."
            self._caveats.append(Caveat(message))
            return None
        speech = self._anonymize_optional_dataset(self._data.training_set, "training", "semi-informed attack")
        if speech is None:
            return None
        # Silence under a speaker's label would only weaken the attackers.
        training_audio = speech.accepted_audio
        if not can_train_attacker(training_audio):
            self._caveats.append(Caveat("Too few training utterances were anonymized for a semi-informed attack."))
            return None
        cache_directory = get_cache_directory(self._options.workdir)
        return Retrainer(training_audio, self._extractors, cache_directory, self._options.seed, self._options.progress)

    def _run_attacks(self, speech: AnonymizedSpeech, retrainer: Retrainer | None) -> list[Attack]:
        config = self._protocol.attackers
        runner = AttackRunner([*self._trial_lists, *self._pooled_lists], get_original_audio(speech.audio), speech.audio)
        attacks = []
        for embedder in self._embedders:
            attacks += runner.run_pretrained_attacks(embedder)
            if retrainer:
                attacks += runner.run_adapted_attacks(embedder, retrainer.training_audio)
        if retrainer:
            for train_config in config.trained:
                attacks += runner.run_retrained_attacks(train_config, retrainer, config.epochs)
        attacks = [
            dataclasses.replace(attack, attacker=self._redactor.redact_text(attack.attacker)) for attack in attacks
        ]

        if config.streams and self._data.training_set:
            audio = retrainer.training_audio if retrainer else get_original_audio(self._data.training_set.utterances)
            utterances = sample_utterances(list(audio), _STREAM_TRAINING_SECONDS_PER_SPEAKER)
            sampled_audio = {utterance: audio[utterance] for utterance in utterances}
            attacks += runner.run_stream_attacks(self._extractors, sampled_audio, retrainer is not None)
        self._caveats += reliability.check_enabled_attackers(
            self._protocol, [embedder.name for embedder in self._embedders]
        )
        return attacks + fuse_attacks(attacks)

    def _retrain_asr(self, retrainer: Retrainer | None) -> None:
        train_config = self._protocol.recognizer.train
        if train_config and retrainer:
            export_path, _ = retrainer.train_model(train_config)
            self._asr = load_scoring_asr(export_path, self._extractors)
        elif train_config:
            self._caveats.append(Caveat("No recognizer could be trained, so the WER is that of wav2vec 2.0."))

    def _compute_results(
        self,
        speech: AnonymizedSpeech,
        emotion_speech: dict[EmotionSet, AnonymizedSpeech],
        attacks: Sequence[Attack],
        utility: UtilityMetrics,
    ) -> Results:
        splits = {}
        caveats = list(self._caveats)
        for split, trial_lists in group_by(self._trial_lists, lambda trial_list: trial_list.split).items():
            splits[split], split_caveats = self._measure_split(split, trial_lists, speech, attacks, utility)
            caveats += split_caveats
        emotion = compute_emotion_metrics(self._extractors.wav2vec2, self._data.emotion_sets, emotion_speech)

        redactor = self._redactor
        data_info = self._describe_data()
        system_path = self._system_directory.relative_to(self._options.workdir).as_posix()
        protocol_name = redactor.redact_text(self._options.protocol_name)
        asr_name = self._protocol.recognizer.model
        asr_suffix = f"-{asr_name}" if asr_name in WHISPER_WEIGHTS else ""
        differences = reliability.list_differences_from_official(self._data, self._protocol, self._system.level)
        return Results(
            system=self._describe_system(system_path),
            protocol={"name": protocol_name} | redactor.redact_paths(loader.to_json_dict(self._protocol)),
            seed=self._options.seed,
            versions={library: importlib.metadata.version(library) for library in _RECORDED_LIBRARIES},
            hardware=self._extractors.hardware,
            folder=f"{system_path}/results/{protocol_name}{asr_suffix}-{data_info.fingerprint[:8]}",
            weights=self._collect_weights_digests(attacks),
            data=data_info,
            differences_from_official=list(differences),
            warnings=[caveat.message for caveat in caveats],
            splits=splits,
            emotion={redactor.redact_text(name): result for name, result in emotion.items()},
        )

    def _measure_split(
        self,
        split: str,
        trial_lists: Sequence[TrialList],
        speech: AnonymizedSpeech,
        attacks: Sequence[Attack],
        utility: UtilityMetrics,
    ) -> tuple[SplitResult, list[Caveat]]:
        """Returns the result of `split`, and the caveats that apply to it alone."""
        privacy = PrivacyMetrics(trial_lists, self._protocol)
        attack_results = {attack: privacy.summarize_attack(attack) for attack in attacks}
        model_results = [result for attack, result in attack_results.items() if not attack.is_stream]
        headline = privacy.select_headline(attack_results, self._redactor)
        self._resamples[split] = {"eer_percent": privacy.resample_lowest_eer()}
        pooled_result = None
        if pooled_lists := [trial_list for trial_list in self._pooled_lists if trial_list.split == split]:
            pooled_privacy = PrivacyMetrics(pooled_lists, self._protocol)
            pooled_result = pooling.measure_pooled_attacks(pooled_privacy, attacks)
            self._resamples[split]["pooled_eer_percent"] = pooled_privacy.resample_lowest_eer()
        utility_result = utility.measure_split(trial_lists)
        self._resamples[split] |= utility.resamples[split]
        sizes = sample_sizes.count_split(trial_lists, speech, utility_result.words or 0)

        caveats = reliability.check_sample_sizes(split, sizes, trial_lists)
        caveats += reliability.check_transcripts(split, utility_result)
        caveats += reliability.check_attacks(split, model_results, headline)
        is_doubtful = any(caveat.is_doubtful for caveat in [*self._caveats, *caveats])
        condition = None
        if headline and not is_doubtful and not reliability.has_unexpected_mixed_list(trial_lists, self._protocol):
            condition = select_condition(headline.eer_percent, utility_result.pitch_correlation, self._protocol)
        result = SplitResult(
            headline=headline,
            attacks=model_results,
            streams=[result for attack, result in attack_results.items() if attack.is_stream],
            utility=utility_result,
            is_doubtful=is_doubtful,
            condition=condition,
            sample_sizes=sizes,
            pooled=pooled_result,
            is_rough=self._protocol.sampling is not None,
        )
        return result, caveats

    def _describe_system(self, system_path: str) -> SystemInfo:
        description = self._redactor.redact_paths(self._system.description)
        for key in ("suffix", "function"):
            if key in description:
                description[key] = self._redactor.redact_text(description[key])
        return SystemInfo(name=self._options.system_name or self._default_name, folder=system_path, **description)

    def _describe_data(self) -> DataInfo:
        utterances = dict.fromkeys(utterance for dataset in self._data.asv_sets for utterance in dataset.utterances)
        audio_keys = [self._extractors.cache.compute_audio_key(utterance.audio) for utterance in utterances]
        trials = [sorted(trial_list.trials) for trial_list in self._trial_lists]
        digest = hashlib.sha256(json.dumps([_DATA_FINGERPRINT_VERSION, audio_keys, trials]).encode()).hexdigest()
        list_infos = {trial_list.name: sample_sizes.describe_trial_list(trial_list) for trial_list in self._trial_lists}
        return DataInfo(fingerprint=digest[:16], lists=list_infos, sets=self._dataset_infos)

    def _collect_weights_digests(self, attacks: Sequence[Attack]) -> dict[str, str]:
        digests = {self._redactor.redact_text(embedder.name): embedder.weights_digest for embedder in self._embedders}
        digests |= self._extractors.weights_digests
        digests |= {attack.attacker: attack.weights_digest for attack in attacks if attack.weights_digest}
        digests["recognizer"] = self._asr.weights_digest
        return {name: digest for name, digest in digests.items() if digest}

    def _collect_private_details(self) -> dict[str, Any]:
        return {
            "speakers": self._redactor.speakers_by_label,
            "redacted": self._redactor.texts_by_placeholder,
            "refused_utterances": self._refusal_causes,
            "flagged_utterances": self._flagged_utterance_ids,
        }
