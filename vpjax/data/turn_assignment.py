"""Assigns the speaker turns of an RTTM file to the utterances of a corpus."""

import collections
import dataclasses
import unicodedata
from collections.abc import Sequence, Set
from pathlib import Path

from absl import logging

from vpjax.audio.decode import AudioSource
from vpjax.data.corpus import Corpus, Utterance
from vpjax.data.rttm import UNSPECIFIED_CHANNEL, RttmKey, Turn, read_rttm
from vpjax.data.text_io import format_ids
from vpjax.errors import UsageError


def assign_turns(corpus: Corpus, rttm_path: Path) -> Corpus:
    """Returns `corpus` with the turns of the RTTM file at `rttm_path`. Utterances that it doesn't cover get none.

    Raises:
        UsageError: If the RTTM file covers no utterance, or one of its names fits two audio files.
    """
    channels_by_name = collections.defaultdict(set)
    for utterance in corpus.utterances:
        for candidate in utterance.rttm_keys:
            channels_by_name[candidate.name].add(candidate.channel)
    turns_by_name = _match_unicode_forms(read_rttm(rttm_path), channels_by_name.keys())

    audio_paths: dict[tuple[str, int | None], Path] = {}
    utterances: list[Utterance] = []
    for utterance in corpus.utterances:
        key = next((key for key in utterance.rttm_keys if key.name in turns_by_name), None)
        if key is None:
            utterances.append(utterance)
            continue
        first_path = audio_paths.setdefault((key.name, key.channel), utterance.audio.path)
        if first_path != utterance.audio.path:
            remedy = "the recording id" if corpus.layout == "kaldi" else "the path relative to the input directory"
            raise UsageError(
                f"In {rttm_path}, {key.name} could be {first_path} or {utterance.audio.path}. Use {remedy}."
            )
        is_single_side = key.is_recording_id and len(channels_by_name[key.name]) == 1
        turns = _select_channel_turns(turns_by_name[key.name], key.channel, is_single_side)
        utterances.append(dataclasses.replace(utterance, turns=_shift_turns(turns, key, utterance.audio)))

    uncovered_names = [utterance.id for utterance in utterances if not utterance.turns]
    if len(uncovered_names) == len(utterances):
        first = utterances[0]
        expected_key = first.rttm_keys[0 if corpus.layout == "kaldi" else -1]
        raise UsageError(
            f"{rttm_path} has no turns for any input. It names {format_ids(turns_by_name)}, "
            f"and would call {first.audio.path} {expected_key.name}."
        )
    if unused_names := turns_by_name.keys() - {name for name, _ in audio_paths}:
        logging.warning("%s names recordings that match no input: %s.", rttm_path, format_ids(unused_names))
    if uncovered_names:
        logging.warning(
            "%s has no turns for these inputs, which are handled as without it: %s.",
            rttm_path,
            format_ids(uncovered_names),
        )
    return dataclasses.replace(corpus, utterances=utterances)


def _match_unicode_forms(turns_by_name: dict[str, tuple[Turn, ...]], names: Set[str]) -> dict[str, tuple[Turn, ...]]:
    """Respells each key of `turns_by_name` that is in `names` only in another Unicode form, as macOS stores names."""
    respelled = {}
    for name, turns in turns_by_name.items():
        forms = [name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]
        free_forms = [form for form in forms if form == name or form not in turns_by_name]
        respelled[next((form for form in free_forms if form in names), name)] = turns
    return respelled


def _select_channel_turns(turns: Sequence[Turn], channel: int | None, is_single_side: bool) -> Sequence[Turn]:
    """Returns the `turns` of `channel`.

    If the recording's name stands for a single side of a call (`is_single_side`), one channel number throughout says
    nothing: diarizers write 1 for any mono input.
    """
    listed_channels = {turn.channel for turn in turns}
    if channel is None or (is_single_side and len(listed_channels) == 1):
        return turns
    return [turn for turn in turns if turn.channel in (channel, UNSPECIFIED_CHANNEL)]


def _shift_turns(turns: Sequence[Turn], key: RttmKey, audio: AudioSource) -> tuple[Turn, ...]:
    """Returns the `turns` that overlap `audio`, timed from its start, or all if none does: the nearest then applies."""
    start = audio.start - key.time_offset
    end = float("inf") if audio.end is None else audio.end - key.time_offset
    overlapping = [turn for turn in turns if turn.end > start and turn.start < end]
    return tuple(
        dataclasses.replace(turn, start=turn.start - start, end=turn.end - start) for turn in overlapping or turns
    )
