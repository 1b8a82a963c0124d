"""Reads Kaldi data directories."""

import dataclasses
import re
from collections.abc import Set
from pathlib import Path

from absl import logging

from vpjax.audio.decode import AudioSource
from vpjax.data import wav_scp
from vpjax.data.corpus import Corpus, Utterance, parse_sex
from vpjax.data.pipe_stream import is_reduced_to_mono, read_header
from vpjax.data.rttm import RttmKey, normalize_recording_name
from vpjax.data.text_io import format_ids, parse_seconds, read_lines, warn_of_id_differences
from vpjax.errors import UsageError
from vpjax.utils import path_checks

UTTERANCE_LISTS = ("text", "utt2spk", "utt2emo")
SPEAKER_LISTS = ("spk2gender", "spk2fold")
PROTOCOL_LISTS = ("enrolls", "trials")

_MAX_OVERSHOOT_SECONDS = 0.5  # how far Kaldi's extract-segments lets a segment end after its recording
_END_OF_RECORDING = re.compile(r"-1(\.0*)?")


@dataclasses.dataclass(frozen=True, slots=True)
class _Row:
    """The text that follows a key in a list, and its file and line."""

    value: str
    location: str


@dataclasses.dataclass(frozen=True, slots=True)
class _Recording:
    """An entry of `wav.scp`.

    Attributes:
        id: The recording id.
        audio: The audio that the entry yields.
        file_id: The file's name in `reco2file_and_channel`, or None if it isn't listed there.
        side: The 0-based channel that `reco2file_and_channel` gives, or None.
        default_channel: The channel to select for utterances whose `segments` line names none.
    """

    id: str
    audio: AudioSource
    file_id: str | None = None
    side: int | None = None
    default_channel: int | None = None


def read_directory(directory: Path) -> Corpus:
    """Reads a Kaldi data directory.

    Args:
        directory: A directory with `wav.scp` and, optionally, `segments`, `reco2file_and_channel` and the lists in
            `UTTERANCE_LISTS`, `SPEAKER_LISTS` and `PROTOCOL_LISTS`.

    Returns:
        The utterances, sorted by id, and the lists.

    Raises:
        UsageError: If a line is malformed, a pipe can't be reproduced, or the ids of two lists contradict each other.
    """
    lists = _read_lists(directory)
    recordings = _read_recordings(directory)
    if path_checks.exists(directory / "segments"):
        id_source = "segments"
        utterances = [
            _parse_segment(utterance_id, row, recordings)
            for utterance_id, row in _read_rows(directory / "segments").items()
        ]
        if unused_ids := recordings.keys() - {utterance.session for utterance in utterances}:
            logging.warning("%s has no line for these recordings: %s.", directory / "segments", format_ids(unused_ids))
    else:
        id_source = "wav.scp"
        utterances = [_build_utterance(recording.id, recording.audio, recording) for recording in recordings.values()]
    utterances = [_add_labels(utterance, lists) for utterance in utterances]
    utterances.sort(key=lambda utterance: utterance.id)

    utterance_ids = {utterance.id for utterance in utterances}
    speaker_ids = {utterance.speaker for utterance in utterances if utterance.speaker}
    for name, table in lists.items():
        if name in UTTERANCE_LISTS:
            _check_ids(directory / name, table.keys(), utterance_ids, id_source)
        elif name in SPEAKER_LISTS:
            _check_ids(directory / name, table.keys(), speaker_ids, "utt2spk")
    return Corpus("kaldi", directory, utterances, lists=lists)


def read_values(path: Path) -> dict[str, str]:
    """Reads the list at `path`, with one value for each key or, if it is named `text`, any number of words."""
    values = {}
    for key, row in _read_rows(path).items():
        words = row.value.split()
        if path.name != "text" and len(words) != 1:
            raise UsageError(f"{row.location} must hold a key and one value, with a space between them.")
        values[key] = " ".join(words)
    return values


def _read_rows(path: Path) -> dict[str, _Row]:
    rows: dict[str, _Row] = {}
    for location, line in read_lines(path):
        key = line.split(maxsplit=1)[0]
        value = line.removeprefix(key).lstrip()
        if rows.setdefault(key, _Row(value, location)).value != value:
            raise UsageError(f"{location}: {key} is listed twice, with different values.")
    return rows


def _read_lists(directory: Path) -> dict[str, dict[str, str]]:
    lists = {}
    for name in UTTERANCE_LISTS + SPEAKER_LISTS:
        if path_checks.exists(directory / name):
            lists[name] = read_values(directory / name)
    for name in PROTOCOL_LISTS:
        if path_checks.exists(directory / name):
            lists[name] = {" ".join(line.split()): "" for _, line in read_lines(directory / name)}
    return lists


def _add_labels(utterance: Utterance, lists: dict[str, dict[str, str]]) -> Utterance:
    speaker = lists.get("utt2spk", {}).get(utterance.id, "")
    sex = parse_sex(lists.get("spk2gender", {}).get(speaker, ""))
    text = lists.get("text", {}).get(utterance.id, "")
    return dataclasses.replace(utterance, speaker=speaker, sex=sex, text=text)


def _check_ids(path: Path, listed_ids: Set[str], expected_ids: Set[str], id_source: str) -> None:
    """Compares the ids that are listed in `path` with those of the list named `id_source`.

    A list may cover part of a corpus, or a larger corpus, so either difference alone is a warning. Both at once
    indicate ids that are spelled differently, whose lines would be lost.
    """
    unknown_ids = listed_ids - expected_ids
    missing_ids = expected_ids - listed_ids
    if unknown_ids and missing_ids:
        raise UsageError(
            f"{path} lists ids that are not in {id_source} ({format_ids(unknown_ids)}), and has no line for "
            f"{format_ids(missing_ids)}. Correct those ids, or delete their lines."
        )
    warn_of_id_differences(path, listed_ids, expected_ids, id_source)


def _read_recordings(directory: Path) -> dict[str, _Recording]:
    recordings = {
        recording_id: _Recording(recording_id, wav_scp.parse_entry(row.value, row.location))
        for recording_id, row in _read_rows(directory / "wav.scp").items()
    }
    sides_path = directory / "reco2file_and_channel"
    if path_checks.exists(sides_path):
        rows = _read_rows(sides_path)
        _check_ids(sides_path, rows.keys(), recordings.keys(), "wav.scp")
        for recording_id, row in rows.items():
            if recording_id in recordings:
                recordings[recording_id] = _add_side(recordings[recording_id], row)
    return recordings


def _add_side(recording: _Recording, row: _Row) -> _Recording:
    """Applies a `row` of `reco2file_and_channel` to `recording`.

    The side refers to the original call. It selects a channel only if the entry still has several: a pipe may have
    selected the side already, or each side may have its own mono file.
    """
    fields = row.value.split()
    if len(fields) != 2:
        raise UsageError(f"{row.location} must read `<recording> <file> <A|B>`.")
    file_id, label = fields
    side = None
    if re.fullmatch("[A-Za-z]", label):
        side = ord(label.upper()) - ord("A")
    elif re.fullmatch(r"[1-9]\d?", label):
        side = int(label) - 1
    recording = dataclasses.replace(recording, file_id=file_id, side=side)
    if is_reduced_to_mono(recording.audio):
        return recording
    header = read_header(recording.audio)
    if header and header.channel_count == 1:
        return recording
    if header and side is None:
        raise UsageError(f"{row.location}: the channel must be A or B, or count from 1, got {label!r}.")
    return dataclasses.replace(recording, default_channel=side)


def _parse_segment(utterance_id: str, row: _Row, recordings: dict[str, _Recording]) -> Utterance:
    fields = row.value.split()
    if len(fields) not in (3, 4):
        raise UsageError(f"{row.location} must read `<utterance> <recording> <start> <end>`, and may add a channel.")
    recording_id, start_text, end_text = fields[:3]
    start = parse_seconds(start_text, row.location)
    end = None if _END_OF_RECORDING.fullmatch(end_text) else parse_seconds(end_text, row.location)
    if recording_id not in recordings:
        raise UsageError(f"{row.location}: the recording {recording_id} is not in wav.scp.")
    if end is not None and end <= start:
        raise UsageError(f"{row.location}: the segment doesn't end after it starts ({start_text} to {end_text} s).")
    recording = recordings[recording_id]
    audio = _cut_segment(recording.audio, start, end, row.location)
    if len(fields) == 4:
        audio = _select_segment_channel(audio, fields[3], row.location)
    return _build_utterance(utterance_id, audio, recording)


def _cut_segment(audio: AudioSource, start: float, end: float | None, location: str) -> AudioSource:
    """Returns the part of `audio`, which a pipe may have trimmed, from `start` to `end` in seconds."""
    file_start = audio.start + start
    file_end = audio.end if end is None else audio.start + end
    if audio.end is not None and file_end is not None:
        if file_start >= audio.end or file_end > audio.end + _MAX_OVERSHOOT_SECONDS:
            duration = audio.end - audio.start
            raise UsageError(f"{location}: the segment ends after its recording, which wav.scp cuts to {duration:g} s.")
        file_end = min(file_end, audio.end)
    return dataclasses.replace(audio, start=file_start, end=file_end)


def _select_segment_channel(audio: AudioSource, label: str, location: str) -> AudioSource:
    """Applies the fifth field of `segments`, a 0-based index among the channels that the `wav.scp` entry yields."""
    if not re.fullmatch(r"\d{1,3}", label):
        raise UsageError(f"{location}: the channel must be a number that counts from 0, got {label!r}.")
    channel = int(label)
    if not is_reduced_to_mono(audio):
        return dataclasses.replace(audio, channel=channel)
    if channel > 0:
        raise UsageError(f"{location}: the channel is {channel}, but the pipe in wav.scp yields only channel 0.")
    return audio


def _build_utterance(utterance_id: str, audio: AudioSource, recording: _Recording) -> Utterance:
    if recording.default_channel is not None and audio.channel is None:
        audio = dataclasses.replace(audio, channel=recording.default_channel)
    # Times in an RTTM file count from the start of the entry's output, unless it names the file on disk.
    time_offset = recording.audio.start
    rttm_keys = [RttmKey(recording.id, audio.channel, time_offset, is_recording_id=True)]
    if recording.file_id:
        side = recording.side if recording.default_channel is None else audio.channel
        rttm_keys.append(RttmKey(recording.file_id, side, time_offset))
    if not audio.byte_offset:
        for name in (audio.path.name, audio.path.stem):
            rttm_keys.append(RttmKey(normalize_recording_name(name), audio.channel))
    return Utterance(utterance_id, audio, session=recording.id, rttm_keys=tuple(rttm_keys))
