"""Selects the prepared utterances to train on, and those to validate on."""

import collections
import dataclasses
import fnmatch
import hashlib
import itertools
import json
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import soxr

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.config.field_types import Fraction, NonNegativeInt, PositiveFloat
from vpjax.data.entry_table import IndexEntry
from vpjax.data.prepared_dataset import PreparedSplit, find_prepared_splits
from vpjax.errors import UsageError
from vpjax.training.config_types import LocalPathOrUrl
from vpjax.utils.iterators import group_by
from vpjax.utils.object_store import StoragePath

_EVALUATION_SPLIT_PATTERN = re.compile(r"(?<![a-z])(dev|test|eval|trials|enrolls)(?![a-z])")
_MAX_VALIDATION_SPEAKER_FRACTION = 0.2  # applies when `validation_speakers` is a count
_MAX_VALIDATION_UTTERANCES = 2000
_SYNTHESIS_VALIDATION_SECONDS_PER_SPEAKER = 30
_MAX_SYNTHESIS_VALIDATION_UTTERANCES = 200


@dataclasses.dataclass(frozen=True)
class DataConfig:
    """The `data` section of a training config.

    Attributes:
        splits: Patterns such as `librispeech/train*`. By default, every split but the evaluation sets is used.
        validation_speakers: The number of speakers to hold out, or their ids.
        validation_share: The fraction of each other speaker's utterances to hold out.
        seconds_a_speaker: The approximate limit on each speaker's training audio.
        cache_dir: The directory or `gs://` URL for cached features. The default is `features` beside each split.
    """

    splits: str | tuple[str, ...] | None = None
    validation_speakers: NonNegativeInt | tuple[int | str, ...] = 0
    validation_share: Fraction = 0.0
    seconds_a_speaker: PositiveFloat | None = None
    cache_dir: LocalPathOrUrl | None = None


@dataclasses.dataclass(frozen=True, slots=True)
class Example:
    """The utterance at index `record` of a prepared `split`, with a `speed` perturbation factor."""

    split: PreparedSplit
    record: int
    speed: float = 1.0

    @property
    def entry(self) -> IndexEntry:
        """The utterance's id, speaker, sex, session, transcript and sample count."""
        return self.split.entries[self.record]

    @property
    def speaker(self) -> str:
        """The speaker id with its corpus as a prefix, since two corpora may use one id for different people."""
        return self.split.speaker_ids[self.split.entries.labels["speaker"].codes.item(self.record)]

    @property
    def text(self) -> str:
        """The transcript, or "" if there is none. It is `entry.text`, without the cost of the other fields."""
        return self.split.entries.labels["text"].get_string(self.record)

    @property
    def sample_count(self) -> int:
        """The number of stored samples at 16 kHz, before speed perturbation."""
        return self.split.entries.sample_counts.item(self.record)

    @property
    def seconds(self) -> float:
        """The duration after speed perturbation."""
        return self.sample_count / SAMPLE_RATE / self.speed

    def read_waveform(self) -> np.ndarray:
        """Returns the waveform after speed perturbation: float32 of shape [samples], at 16 kHz."""
        waveform = self.split.read_audio(self.record)
        return waveform if self.speed == 1 else soxr.resample(waveform, SAMPLE_RATE * self.speed, SAMPLE_RATE)


@dataclasses.dataclass(frozen=True)
class DataSplit:
    """A run's `training` and `validation` examples, and the `fingerprints` of their prepared splits, by name."""

    training: list[Example]
    validation: list[Example]
    fingerprints: dict[str, str]


@dataclasses.dataclass(frozen=True)
class _SpeakerGroup:
    """One speaker's `examples`, with each one's session code and whether the task can score it: [examples]."""

    examples: list[Example]
    session_codes: np.ndarray
    is_scorable: np.ndarray


def select_examples(
    data_dir: StoragePath, config: DataConfig, can_validate_on: Callable[[Example], bool] = bool
) -> DataSplit:
    """Divides prepared data into training and validation examples. The result depends on no seed.

    Args:
        data_dir: The output directory of `vpjax prepare`.
        config: Says which splits to use, and what to hold out.
        can_validate_on: Returns whether the task can score an example. By default, it can score all.
    """
    splits = _match_splits(find_prepared_splits(data_dir), config.splits, data_dir)
    groups = _group_records(splits, can_validate_on)
    if isinstance(config.validation_speakers, int):
        validation_speakers = _choose_validation_speakers(groups, config.validation_speakers)
    else:
        validation_speakers = _find_named_speakers(groups, config.validation_speakers)

    training: list[Example] = []
    validation: list[Example] = []
    for speaker, group in groups.items():
        candidate_indices = np.flatnonzero(group.is_scorable)
        validation_count = len(candidate_indices)
        if speaker not in validation_speakers:
            validation_count = min(round(validation_count * config.validation_share), len(group.examples) - 1)
            is_training = np.ones(len(group.examples), bool)
            is_training[candidate_indices[:validation_count]] = False
            remaining_examples = list(itertools.compress(group.examples, is_training.tolist()))
            training += limit_duration_per_speaker(remaining_examples, config.seconds_a_speaker)
        validation += [group.examples[index] for index in candidate_indices[:validation_count]]
    if not training:
        raise UsageError(f"data.validation_speakers={config.validation_speakers} leaves nothing to train on.")
    fingerprints = {split.name: split.index["fingerprint"] for split in splits}
    validation.sort(key=lambda example: _hash_labels(example.split.name, example.entry.id))
    return DataSplit(training, validation[:_MAX_VALIDATION_UTTERANCES], fingerprints)


def select_synthesis_validation(data: DataSplit) -> list[Example]:
    """Returns a subset of `data.validation`: a synthesizer's targets are costly, and little speech shows its error."""
    examples = limit_duration_per_speaker(data.validation, _SYNTHESIS_VALIDATION_SECONDS_PER_SPEAKER)
    return examples[:_MAX_SYNTHESIS_VALIDATION_UTTERANCES]


def group_by_speaker(examples: Iterable[Example]) -> dict[str, list[Example]]:
    """Returns each speaker's `examples` in their original order, with the speakers sorted."""
    return group_by(examples, lambda example: example.speaker)


def limit_duration_per_speaker(examples: Sequence[Example], max_seconds: float | None) -> list[Example]:
    """Returns each speaker's first `examples`, up to the one that reaches `max_seconds`. None keeps all."""
    if max_seconds is None:
        return list(examples)
    kept_examples = []
    seconds_by_speaker: dict[str, float] = collections.defaultdict(float)
    for example in examples:
        if seconds_by_speaker[example.speaker] < max_seconds:
            kept_examples.append(example)
            seconds_by_speaker[example.speaker] += example.seconds
    return kept_examples


def _match_splits(
    splits: list[PreparedSplit], patterns: str | Sequence[str] | None, data_dir: StoragePath
) -> list[PreparedSplit]:
    if not patterns:
        return [split for split in splits if not _EVALUATION_SPLIT_PATTERN.search(split.name)] or splits
    if isinstance(patterns, str):
        patterns = patterns.split(",")
    selected_splits = []
    for pattern in patterns:
        normalized = pattern.strip().lower().replace("-", "_")
        globs = (normalized, f"{normalized}/*", f"*/{normalized}")
        matches = [split for split in splits if any(fnmatch.fnmatchcase(split.name, glob) for glob in globs)]
        if not matches:
            names = ", ".join(split.name for split in splits)
            raise UsageError(f"data.splits: {data_dir} has no split {pattern}. It has {names}.")
        selected_splits += matches
    return [split for split in splits if split in selected_splits]


def _group_records(splits: list[PreparedSplit], can_validate_on: Callable[[Example], bool]) -> dict[str, _SpeakerGroup]:
    """Groups all records by speaker, with the speakers sorted.

    A group is in the order of `_hash_labels(split name, id)`. No seed changes it, so every run validates on the same
    utterances. Batches are indices into that order, so a checkpoint resumes on the same batches only while it stays.
    """
    speakers, speaker_codes = _merge_columns(splits, "speaker", [split.speaker_ids for split in splits])
    sessions_by_split = [list(split.entries.labels["session"].iter_distinct_strings()) for split in splits]
    _, session_codes = _merge_columns(splits, "session", sessions_by_split)
    order = np.lexsort((np.concatenate([_hash_ids(split) for split in splits]), speaker_codes))
    record_counts = [len(split.entries) for split in splits]
    record_splits = np.array(splits, object).repeat(record_counts)
    record_indices = np.concatenate([np.arange(record_count) for record_count in record_counts])

    groups = {}
    group_ends = np.cumsum(np.bincount(speaker_codes))
    for speaker, indices in zip(speakers, np.split(order, group_ends[:-1]), strict=True):
        examples = list(map(Example, record_splits[indices].tolist(), record_indices[indices].tolist()))
        is_scorable = np.fromiter(map(can_validate_on, examples), bool)
        groups[speaker] = _SpeakerGroup(examples, session_codes[indices], is_scorable)
    return groups


def _merge_columns(
    splits: list[PreparedSplit], label: str, strings_by_split: list[list[str]]
) -> tuple[list[str], np.ndarray]:
    """Returns the sorted union of `strings_by_split`, and the index in it of each record's `label`."""
    merged_strings = sorted(set().union(*strings_by_split))
    merged_codes = {string: code for code, string in enumerate(merged_strings)}
    codes_by_split = [
        np.array([merged_codes[string] for string in strings], np.int32)[split.entries.labels[label].codes]
        for split, strings in zip(splits, strings_by_split, strict=True)
    ]
    return merged_strings, np.concatenate(codes_by_split)


def _hash_ids(split: PreparedSplit) -> np.ndarray:
    """Returns the first 64 bits of `_hash_labels(split.name, id)` for each record: uint64 [records]."""
    # `json.dumps` of a list costs several times as much as the hash, so each list is formatted here.
    quote = json.encoder.encode_basestring_ascii
    quoted_name = quote(split.name)
    column = split.entries.labels["id"]
    digests = bytearray()
    for record_id in column.iter_distinct_strings():
        digests += hashlib.sha256(f"[{quoted_name}, {quote(record_id)}]".encode()).digest()[:8]
    return np.frombuffer(digests, ">u8")[column.codes]


def _choose_validation_speakers(groups: dict[str, _SpeakerGroup], speaker_count: int) -> set[str]:
    """Prefers speakers with at least 2 sessions, so that validation measures cross-session verification."""
    session_counts = {
        speaker: len(set(group.session_codes[group.is_scorable].tolist()))
        for speaker, group in groups.items()
        if group.is_scorable.sum() > 1
    }
    ranked_speakers = sorted(session_counts, key=lambda speaker: (session_counts[speaker] < 2, _hash_labels(speaker)))
    max_count = int(len(ranked_speakers) * _MAX_VALIDATION_SPEAKER_FRACTION)
    return set(ranked_speakers[: min(speaker_count, max_count)])


def _find_named_speakers(groups: dict[str, _SpeakerGroup], names: Sequence[int | str]) -> set[str]:
    """Matches each name with or without its corpus prefix."""
    unprefixed_ids = {speaker: group.examples[0].entry.speaker for speaker, group in groups.items()}
    speakers = set()
    for name in map(str, names):
        matches = {speaker for speaker, unprefixed_id in unprefixed_ids.items() if name in (speaker, unprefixed_id)}
        if not matches:
            raise UsageError(f"data.validation_speakers names {name}, who is not in the data.")
        speakers |= matches
    return speakers


def _hash_labels(*labels: str) -> bytes:
    return hashlib.sha256(json.dumps(labels).encode()).digest()
