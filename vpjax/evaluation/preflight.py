"""Checks an evaluation's inputs before any anonymization, so that a mistake doesn't show only after hours."""

from collections.abc import Iterable, Sequence

import tqdm

from vpjax.audio.decode import AudioSource
from vpjax.errors import AudioError, UsageError, import_extra
from vpjax.evaluation.data import EMOTION_SET_HINT, TRAINING_SET_HINT, EvaluationData
from vpjax.evaluation.datasets import Dataset
from vpjax.evaluation.hints import append_hint
from vpjax.evaluation.protocol import EvaluationProtocol
from vpjax.evaluation.retraining import check_training_config
from vpjax.evaluation.systems_under_test import SystemUnderTest
from vpjax.evaluation.waveforms import load_waveform
from vpjax.metrics.utility import build_text_normalizer
from vpjax.utils.iterators import parallel_map

_MAX_LISTED_ERRORS = 5


def check_dependencies(protocol: EvaluationProtocol, data: EvaluationData, system: SystemUnderTest) -> None:
    """Checks the optional packages and training configs that `protocol` needs to evaluate `system` on `data`."""
    if protocol.pitch_extractor == "praat":
        import_extra("parselmouth", "praat")
    build_text_normalizer(protocol.recognizer.normalization)  # imports its optional package

    training_set = data.training_set
    training_utterances = training_set.utterances if training_set and system.has_dataset(training_set) else []
    if training_utterances:
        for config in protocol.attackers.trained:
            check_training_config(config, "speaker")
    if config_name := protocol.recognizer.train:
        check_training_config(config_name, "recognizer")
        if not any(utterance.text for utterance in training_utterances):
            raise UsageError(
                f"protocol.recognizer.train={config_name} needs an anonymized training set with transcripts. "
                "See --train."
            )


def check_audio(data: EvaluationData, system: SystemUnderTest, progress: bool) -> None:
    """Decodes every file that the evaluation of `system` on `data` will read, with progress bars if `progress`.

    Raises:
        UsageError: A file is missing or damaged. The message counts and lists such files in the first set with any.
    """
    checks = [(dataset, system.check_dataset(dataset), "") for dataset in data.asv_sets]
    if any(system.has_dataset(emotion_set.scored_set) for emotion_set in data.emotion_sets):
        with append_hint(EMOTION_SET_HINT):
            for emotion_set in data.emotion_sets:
                outputs = _check_optional_set(emotion_set.scored_set, system)
                checks.append((emotion_set.full_set, outputs, EMOTION_SET_HINT))
    if data.training_set:  # last, since it is by far the largest
        checks.append((data.training_set, _check_optional_set(data.training_set, system), TRAINING_SET_HINT))

    for dataset, outputs, hint in checks:
        with append_hint(hint):
            _check_decodable(dataset.name, [utterance.audio for utterance in dataset.utterances], progress)
        _check_decodable(f"the anonymized {dataset.name}", outputs, progress)


def _check_optional_set(dataset: Dataset, system: SystemUnderTest) -> list[AudioSource]:
    return system.check_dataset(dataset) if system.has_dataset(dataset) else []


def _check_decodable(name: str, audio: Sequence[AudioSource], progress: bool) -> None:
    outcomes: Iterable[str] = tqdm.tqdm(
        parallel_map(_find_decoding_error, audio),
        total=len(audio),
        desc="Checking audio",
        unit=" files",
        leave=False,
        disable=not (progress and audio),
    )
    errors = [error for error in outcomes if error]
    if errors:
        lines = [f"{len(errors)} of the {len(audio)} utterances of {name} can't be read.", *errors[:_MAX_LISTED_ERRORS]]
        if len(errors) > _MAX_LISTED_ERRORS:
            lines.append(f"There are {len(errors) - _MAX_LISTED_ERRORS} more.")
        raise UsageError("\n".join(lines))


def _find_decoding_error(audio: AudioSource) -> str:
    try:
        load_waveform(audio)
    except AudioError as error:
        return str(error)
    return ""
