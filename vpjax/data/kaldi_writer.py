"""Formats the lists of a Kaldi data directory."""

from collections.abc import Mapping, Sequence

from vpjax.data.corpus import Utterance
from vpjax.utils.iterators import group_by

# `format_directory` omits each of these lists if it has nothing to say.
OPTIONAL_LISTS = ("segments", "spk2gender", "text", "utt2dur")


def format_list(table: Mapping[str, str]) -> str:
    """Formats `table` as a Kaldi list, with the keys in byte order, as Kaldi requires."""
    return "".join(f"{key} {table[key]}".rstrip() + "\n" for key in sorted(table, key=str.encode))


def format_directory(
    utterances: Sequence[Utterance],
    durations: Mapping[str, float] | None = None,
    extra_lists: Mapping[str, Mapping[str, str]] | None = None,
) -> dict[str, bytes]:
    """Returns the contents of `wav.scp`, `utt2spk`, `spk2utt` and the other lists, by file name.

    Args:
        utterances: The utterances. Each needs a speaker, and audio without decoding options. A time span, a sex or a
            transcript adds `segments`, `spk2gender` or `text`.
        durations: The seconds of each utterance by id, for `utt2dur`.
        extra_lists: Further lists, by file name and key.
    """
    tables: dict[str, Mapping[str, str]] = {
        "wav.scp": {utterance.id: str(utterance.audio.path) for utterance in utterances},
        "utt2spk": {utterance.id: utterance.speaker for utterance in utterances},
        "spk2utt": {
            speaker: " ".join(sorted((utterance.id for utterance in group), key=str.encode))
            for speaker, group in group_by(utterances, lambda utterance: utterance.speaker).items()
        },
    }
    if any(utterance.audio.start or utterance.audio.end for utterance in utterances):
        tables["segments"] = {utterance.id: _format_segment(utterance) for utterance in utterances}
    if any(utterance.sex for utterance in utterances):
        tables["spk2gender"] = {utterance.speaker: utterance.sex for utterance in utterances if utterance.sex}
    if any(utterance.text for utterance in utterances):
        tables["text"] = {utterance.id: utterance.text for utterance in utterances}
    if durations is not None:
        tables["utt2dur"] = {utterance_id: f"{seconds:.4f}" for utterance_id, seconds in durations.items()}
    tables.update(extra_lists or {})
    return {name: format_list(table).encode(errors="surrogateescape") for name, table in tables.items()}


def _format_segment(utterance: Utterance) -> str:
    """Returns the recording id, which is the utterance id, and the times. An end of -1 is the recording's end."""
    return f"{utterance.id} {utterance.audio.start} {utterance.audio.end or -1}"
