"""Finds all the original speech of one evaluation: trial, enrolment, training and emotion sets."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path

from vpjax.audio.decode import AudioSource
from vpjax.data import kaldi
from vpjax.data.corpus import Utterance
from vpjax.errors import UsageError
from vpjax.evaluation import language, sampling
from vpjax.evaluation.datasets import (
    Dataset,
    can_train_attacker,
    get_corpus_name,
    group_by_speaker,
    read_corpus,
    read_kaldi_dataset,
    sample_utterances,
)
from vpjax.evaluation.hints import append_hint
from vpjax.evaluation.protocol import EvaluationProtocol
from vpjax.evaluation.trial_discovery import find_trials
from vpjax.evaluation.trials import TrialList
from vpjax.utils import files, path_checks
from vpjax.utils.iterators import group_by

TRAINING_SET_HINT = "It is the attackers' training set; --train names another."
EMOTION_SET_HINT = "It is an emotion set; --set=protocol.emotion.sets=[] leaves those out."


@dataclasses.dataclass(frozen=True, eq=False)
class EmotionSet:
    """Holds utterances with emotion labels.

    Attributes:
        full_set: All utterances. The classifiers train on their originals.
        scored_set: The utterances that are anonymized and scored.
        labels: The emotion of each utterance id.
        folds: The cross-validation fold of each speaker id.
    """

    full_set: Dataset
    scored_set: Dataset
    labels: dict[str, str]
    folds: dict[str, str]


@dataclasses.dataclass(frozen=True)
class EvaluationData:
    """Holds the original speech of one evaluation.

    Attributes:
        asv_sets: The enrolment sets and trial sets.
        trial_lists: The trial lists over `asv_sets`.
        training_set: The attackers' training set, sampled as the protocol says, or None if there is none.
        is_training_set_official: Whether `training_set` is all of the challenge's training set.
        emotion_sets: The sets for emotion recognition.
    """

    asv_sets: list[Dataset]
    trial_lists: list[TrialList]
    training_set: Dataset | None
    is_training_set_official: bool
    emotion_sets: list[EmotionSet]

    @property
    def datasets(self) -> list[Dataset]:
        """Every set, whatever its role."""
        training_sets = [self.training_set] if self.training_set else []
        return [*self.asv_sets, *training_sets, *(emotion_set.full_set for emotion_set in self.emotion_sets)]

    def check_outside_corpora(self, output_path: Path) -> None:
        """Refuses an `output_path` inside a corpus that is searched for audio, where it would count as a speaker."""
        for dataset in self.datasets:
            corpus = dataset.corpus_directory
            if (
                corpus
                and corpus.resolve() in output_path.resolve().parents
                and not path_checks.exists(corpus / "wav.scp")
            ):
                raise UsageError(f"{output_path} is inside the corpus {corpus}. Choose a separate directory.")


def find_data(
    data_paths: Sequence[Path], training_path: Path | None, protocol: EvaluationProtocol, seed: int
) -> EvaluationData:
    """Reads the lists of every set, and checks that they are consistent and in English.

    Args:
        data_paths: Each is a prefix such as `data/libri_dev`, a directory of such sets, or a corpus.
        training_path: The attackers' training corpus, or None to look for one beside the data.
        protocol: Names the training and emotion sets to look for.
        seed: Determines the trials that are generated.
    """
    asv_sets, trial_lists = find_trials(data_paths, protocol, seed)
    # Only the challenge's layout is searched for further sets. A directory beside a user's corpus may be anything.
    roots = list(dict.fromkeys(dataset.kaldi_directory.parent for dataset in asv_sets if dataset.kaldi_directory))
    training_set = _find_training_set(training_path, roots, asv_sets, protocol)
    is_official = training_set is not None and training_set.name in protocol.training.whole and not protocol.sampling
    if protocol.sampling:
        asv_sets, trial_lists = sampling.sample_trials(asv_sets, trial_lists, protocol.sampling)
    data = EvaluationData(asv_sets, trial_lists, training_set, is_official, _find_emotion_sets(roots, protocol))

    for kind, items in (("sets", data.datasets), ("trial lists", data.trial_lists)):
        [(name, count)] = collections.Counter(item.name for item in items).most_common(1)
        if count > 1:
            raise UsageError(f"{count} of the {kind} are called {name}. Rename one, or evaluate them one at a time.")
    for dataset in asv_sets:
        _check_transcript_language(dataset)
    return data


def _check_transcript_language(dataset: Dataset) -> None:
    language.check_transcripts(dataset.name, (utterance.text for utterance in dataset.utterances))


def _find_directories(roots: Sequence[Path], names: Iterable[str]) -> list[Path]:
    return [root / name for name in names for root in roots if path_checks.is_dir(root / name)]


def _find_training_set(
    training_path: Path | None, roots: Sequence[Path], asv_sets: Sequence[Dataset], protocol: EvaluationProtocol
) -> Dataset | None:
    config = protocol.training
    candidates = [training_path] if training_path else _find_directories(roots, config.whole + config.sampled)
    if not candidates:
        return None
    directory = candidates[0]
    with append_hint("" if training_path else f"{directory} was found beside the data. {TRAINING_SET_HINT}"):
        language.check_name(get_corpus_name(directory), directory)
        training_set = read_corpus(directory)
        if not can_train_attacker(training_set.utterances):
            raise UsageError(f"{directory} needs two or more speakers with two or more utterances each, to train on.")
        _check_disjoint(training_set, [utterance for dataset in asv_sets for utterance in dataset.utterances])
        _check_transcript_language(training_set)
        if protocol.sampling:
            training_set = sampling.sample_speakers(training_set, protocol.sampling.training_speakers)
        if training_set.name in config.whole or config.seconds_a_speaker is None:
            return training_set
        utterances = sample_utterances(training_set.utterances, config.seconds_a_speaker)
        return dataclasses.replace(training_set, utterances=utterances)


def _check_disjoint(training_set: Dataset, evaluated_utterances: Sequence[Utterance]) -> None:
    """Refuses a `training_set` that shares a speaker id or audio with `evaluated_utterances`."""

    def identify_audio(utterance: Utterance) -> AudioSource:
        return dataclasses.replace(utterance.audio, path=utterance.audio.path.resolve(), end=None)

    evaluated_speakers = {utterance.speaker for utterance in evaluated_utterances}
    evaluated_audio = {identify_audio(utterance) for utterance in evaluated_utterances}
    for utterance in training_set.utterances:
        if utterance.speaker in evaluated_speakers or identify_audio(utterance) in evaluated_audio:
            raise UsageError(
                f"The attackers would train on {training_set.corpus_directory}, whose speaker {utterance.speaker} is "
                "also evaluated. If two speakers only share an id, rename one."
            )


def _find_emotion_sets(roots: Sequence[Path], protocol: EvaluationProtocol) -> list[EmotionSet]:
    entries = protocol.emotion.sets
    directories = [files.parse_local_path(entry) for entry in entries if "/" in entry]
    directories += _find_directories(roots, [entry for entry in entries if "/" not in entry])
    with append_hint(EMOTION_SET_HINT):
        emotion_sets = [_read_emotion_set(directory, protocol.emotion.speakers_a_fold) for directory in directories]
        _check_folds(emotion_sets)
    return emotion_sets


def _read_emotion_set(directory: Path, speakers_per_fold: int | None) -> EmotionSet:
    language.check_name(directory.name, directory)
    full_set = read_kaldi_dataset(directory)
    _check_transcript_language(full_set)
    listed_labels = kaldi.read_values(directory / "utt2emo")
    listed_folds = kaldi.read_values(directory / "spk2fold")
    labels = {}
    folds = {}
    for utterance in full_set.utterances:
        if utterance.id not in listed_labels:
            raise UsageError(f"{directory / 'utt2emo'} has no line for {utterance.id}.")
        if utterance.speaker not in listed_folds:
            raise UsageError(f"{directory / 'spk2fold'} has no line for {utterance.speaker}.")
        labels[utterance.id] = listed_labels[utterance.id].lower()
        folds[utterance.speaker] = listed_folds[utterance.speaker].lower()
    if speakers_per_fold is None:
        return EmotionSet(full_set, full_set, labels, folds)

    scored_speakers = set()
    for speakers in group_by(group_by_speaker(full_set.utterances), folds.__getitem__).values():
        scored_speakers.update(speakers[:speakers_per_fold])
    utterances = [utterance for utterance in full_set.utterances if utterance.speaker in scored_speakers]
    return EmotionSet(full_set, Dataset(full_set.name, utterances), labels, folds)


def _check_folds(emotion_sets: Sequence[EmotionSet]) -> None:
    """Checks that each fold's classifier has two or more classes to train on in the other folds."""
    labels_by_fold = collections.defaultdict(set)
    for emotion_set in emotion_sets:
        for utterance in emotion_set.full_set.utterances:
            labels_by_fold[emotion_set.folds[utterance.speaker]].add(emotion_set.labels[utterance.id])
    for fold in labels_by_fold:
        directory = emotion_sets[0].full_set.kaldi_directory
        if len(labels_by_fold) < 2:
            raise UsageError(f"{directory}/spk2fold needs two or more folds, and has only {fold}.")
        training_labels = set().union(*(labels for other, labels in labels_by_fold.items() if other != fold))
        if len(training_labels) < 2:
            raise UsageError(
                f"{directory}/utt2emo needs two or more emotions outside fold {fold}, and has only "
                f"{min(training_labels)}."
            )
