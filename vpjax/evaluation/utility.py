"""Measures what anonymization keeps of the words, the intonation, the quality and the distinctness of voices."""

import collections
from collections.abc import Sequence

import numpy as np

from vpjax.audio.decode import AudioSource
from vpjax.data.corpus import Utterance
from vpjax.evaluation.datasets import group_by_speaker, select_evenly, sort_by_id
from vpjax.evaluation.embedders import Embedder
from vpjax.evaluation.extractors import FeatureExtractors
from vpjax.evaluation.protocol import EvaluationProtocol
from vpjax.evaluation.recognizers import ScoringAsr
from vpjax.evaluation.resamples import Resamples
from vpjax.evaluation.results import ListVoiceMetrics, QualityResult, QualityScores, UtilityResult, WordErrorRates
from vpjax.evaluation.scoring import score_cosine
from vpjax.evaluation.systems_under_test import AnonymizedSpeech
from vpjax.evaluation.trials import TrialList, get_list_weights
from vpjax.metrics.bootstrap import RESAMPLE_COUNT, compute_resampled_ratios
from vpjax.metrics.similarity import compute_distinctiveness, compute_similarity_matrices
from vpjax.metrics.utility import build_text_normalizer, compute_pitch_correlations, compute_wer, count_word_errors
from vpjax.utils.iterators import group_by

# Speaker-by-speaker similarity under the keys `oo`, `oa` and `aa`, where `o` is original and `a` is anonymized.
SimilarityMatrices = dict[str, np.ndarray]

_MAX_SIMILARITY_UTTERANCES = 6000  # per list; the challenge's largest list has fewer


class UtilityMetrics:
    """Computes the utility metrics of a system's trial utterances.

    Args:
        protocol: Selects the text normalization and the lists' weights.
        anonymized: The anonymized trial utterances.
        asr: Transcribes for the WER.
        extractors: Track pitch and predict quality.
        embedder: Embeds for the voice similarity matrices.

    Attributes:
        similarity_matrices: The matrices of each list that was measured, by list name.
        hypotheses: The transcripts of the anonymized speech, by `<corpus>_<split>` and utterance id.
        resamples: The bootstrap resamples of the WER and the predicted quality, by split.
    """

    def __init__(
        self,
        protocol: EvaluationProtocol,
        anonymized: AnonymizedSpeech,
        asr: ScoringAsr,
        extractors: FeatureExtractors,
        embedder: Embedder,
    ) -> None:
        self._protocol = protocol
        self._anonymized = anonymized
        self._asr = asr
        self._f0_extractor = extractors.f0
        self._quality_extractor = extractors.quality
        self._embedder = embedder
        self.similarity_matrices: dict[str, SimilarityMatrices] = {}
        self.hypotheses: dict[str, dict[str, str]] = {}
        self.resamples: dict[str, Resamples] = collections.defaultdict(dict)

    def measure_split(self, trial_lists: Sequence[TrialList]) -> UtilityResult:
        """Computes the metrics of the split that has `trial_lists`."""
        lists_by_corpus = group_by(trial_lists, lambda trial_list: trial_list.corpus)
        corpus_wers = {}
        resampled_wers = []
        for corpus, corpus_lists in lists_by_corpus.items():
            corpus_wers[corpus], corpus_resamples = self._measure_wer(corpus_lists)
            resampled_wers.append(corpus_resamples)
        self.resamples[trial_lists[0].split]["wer_percent"] = np.mean(resampled_wers, axis=0)
        list_metrics = {trial_list.name: self._measure_voices(trial_list) for trial_list in trial_lists}
        wers = list(corpus_wers.values())
        voices = list(list_metrics.values())
        weights = get_list_weights(trial_lists, self._protocol)
        return UtilityResult(
            wer_percent=_average_if_defined([wer.wer_percent for wer in wers]),
            original_wer_percent=_average_if_defined([wer.original_wer_percent for wer in wers]),
            words=sum(wer.words or 0 for wer in wers),
            pitch_correlation=float(weights @ [voice.pitch_correlation for voice in voices]),
            voiced_pitch_correlation=float(weights @ [voice.voiced_pitch_correlation for voice in voices]),
            gvd_db=_average_if_defined([voice.gvd_db for voice in voices], weights),
            deid=_average_if_defined([voice.deid for voice in voices], weights),
            corpora=corpus_wers,
            lists=list_metrics,
            quality=self._measure_quality(trial_lists),
        )

    def _measure_wer(self, trial_lists: Sequence[TrialList]) -> tuple[WordErrorRates, np.ndarray]:
        """Returns the WERs of one corpus, and the WER on anonymized speech in each resample, [resamples]."""
        normalize = build_text_normalizer(self._protocol.recognizer.normalization)
        utterances = [utterance for utterance in _list_utterances(trial_lists) if normalize(utterance.text).strip()]
        if not utterances:
            return WordErrorRates(words=0), np.full(RESAMPLE_COUNT, np.nan)
        references = [utterance.text for utterance in utterances]
        original_hypotheses = self._asr.transcribe([utterance.audio for utterance in utterances])
        hypotheses = transcribe_anonymized(self._asr, self._anonymized, utterances)
        utterance_ids = [utterance.id for utterance in utterances]
        name = f"{trial_lists[0].corpus}_{trial_lists[0].split}"
        self.hypotheses[name] = dict(zip(utterance_ids, hypotheses, strict=True))
        word_counts = np.array([len(normalize(reference).split()) for reference in references])
        error_counts = np.array(list(map(count_word_errors, map(normalize, references), map(normalize, hypotheses))))
        rates = WordErrorRates(
            wer_percent=compute_wer(references, hypotheses, normalize),
            original_wer_percent=compute_wer(references, original_hypotheses, normalize),
            words=int(word_counts.sum()),
        )
        return rates, 100 * compute_resampled_ratios(error_counts, word_counts, _get_speakers(utterances))

    def _measure_quality(self, trial_lists: Sequence[TrialList]) -> QualityResult | None:
        if self._quality_extractor is None:
            return None
        utterances = select_evenly(sort_by_id(_list_utterances(trial_lists)), self._protocol.quality.utterances)
        original_scores = self._quality_extractor.extract_scores([utterance.audio for utterance in utterances])
        anonymized_scores = self._quality_extractor.extract_scores(self._get_anonymized_audio(utterances))
        self.resamples[trial_lists[0].split]["dnsmos"] = compute_resampled_ratios(
            anonymized_scores[:, 0], np.ones(len(utterances)), _get_speakers(utterances)
        )
        return QualityResult(
            utterances=len(utterances),
            original=_summarize_quality(original_scores),
            anonymized=_summarize_quality(anonymized_scores),
        )

    def _measure_voices(self, trial_list: TrialList) -> ListVoiceMetrics:
        original_f0 = self._f0_extractor.extract_f0([utterance.audio for utterance in trial_list.utterances])
        anonymized_f0 = self._f0_extractor.extract_f0(self._get_anonymized_audio(trial_list.utterances))
        correlations = [
            compute_pitch_correlations(*contours) for contours in zip(original_f0, anonymized_f0, strict=True)
        ]
        all_frame_correlations, voiced_frame_correlations = np.array(correlations).T
        return ListVoiceMetrics(
            pitch_correlation=float(all_frame_correlations.mean()),
            pitch_correlation_std=float(all_frame_correlations.std()),
            voiced_pitch_correlation=float(voiced_frame_correlations.mean()),
            **self._measure_distinctiveness(trial_list),
        )

    def _measure_distinctiveness(self, trial_list: TrialList) -> dict[str, float]:
        utterances = select_similarity_utterances(trial_list)
        if not utterances:
            return {}
        matrices = measure_voice_similarity(self._embedder, self._anonymized, utterances)
        self.similarity_matrices[trial_list.name] = matrices
        return compute_distinctiveness(matrices)

    def _get_anonymized_audio(self, utterances: Sequence[Utterance]) -> list[AudioSource]:
        return [self._anonymized.audio[utterance] for utterance in utterances]


def transcribe_anonymized(asr: ScoringAsr, anonymized: AnonymizedSpeech, utterances: Sequence[Utterance]) -> list[str]:
    """Transcribes the `anonymized` version of `utterances` with `asr`. A refused utterance has no words."""
    hypotheses = asr.transcribe([anonymized.audio[utterance] for utterance in utterances])
    return [
        "" if utterance in anonymized.refusals else hypothesis
        for utterance, hypothesis in zip(utterances, hypotheses, strict=True)
    ]


def select_similarity_utterances(trial_list: TrialList) -> list[Utterance]:
    """Selects up to 6,000 utterances of `trial_list`, two or more per speaker; or none, if one speaker would remain."""
    groups = [group for group in group_by_speaker(trial_list.utterances).values() if len(group) > 1]
    groups = groups[: _MAX_SIMILARITY_UTTERANCES // 2]
    if len(groups) < 2:
        return []
    if sum(map(len, groups)) > _MAX_SIMILARITY_UTTERANCES:
        groups = [group[: _MAX_SIMILARITY_UTTERANCES // len(groups)] for group in groups]
    return sort_by_id(utterance for group in groups for utterance in group)


def measure_voice_similarity(
    embedder: Embedder, anonymized: AnonymizedSpeech, utterances: Sequence[Utterance]
) -> SimilarityMatrices:
    """Compares the speakers of `utterances`, original and `anonymized`, with the best back end of `embedder`."""
    original_embeddings = embedder.embed([utterance.audio for utterance in utterances])
    anonymized_embeddings = embedder.embed([anonymized.audio[utterance] for utterance in utterances])
    score = embedder.plda.score if embedder.plda else score_cosine
    speakers = [utterance.speaker for utterance in utterances]
    return compute_similarity_matrices(score, original_embeddings, anonymized_embeddings, speakers)


def _list_utterances(trial_lists: Sequence[TrialList]) -> list[Utterance]:
    """Returns each trial utterance of `trial_lists` once."""
    return list(dict.fromkeys(utterance for trial_list in trial_lists for utterance in trial_list.utterances))


def _get_speakers(utterances: Sequence[Utterance]) -> np.ndarray:
    return np.array([utterance.speaker for utterance in utterances])


def _summarize_quality(scores: np.ndarray) -> QualityScores:
    """Summarizes the P.835 overall score and the P.808 score of each utterance, [utterances, 2]."""
    overall_scores, p808_scores = scores.T
    return QualityScores(
        overall=float(overall_scores.mean()), worst_overall=float(overall_scores.min()), p808=float(p808_scores.mean())
    )


def _average_if_defined(values: Sequence[float | None], weights: np.ndarray | None = None) -> float | None:
    return None if None in values else float(np.average(np.array(values), weights=weights))
