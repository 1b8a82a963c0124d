"""The lists of an anonymized Kaldi directory."""

import hashlib
from collections.abc import Mapping, Set
from pathlib import Path

from vpjax.audio.decode import AudioSource
from vpjax.batch.journal import JournalEntry
from vpjax.batch.naming import OutputFile
from vpjax.data import kaldi, kaldi_writer
from vpjax.data.corpus import Corpus, Utterance

REDACTION_MARKER = "[redacted]"


def compute_text_digest(text: str) -> str:
    """Returns the digest by which a journal entry refers to the `text` line that its spans index."""
    return hashlib.sha256(text.encode()).hexdigest()


def format_output_lists(
    corpus: Corpus,
    entries: Mapping[OutputFile, JournalEntry],
    output_directory: Path,
    keep_names: bool,
    withdrawn_ids: Set[str],
    is_redacting: bool,
) -> dict[str, bytes]:
    """Returns the contents of each list by its file name. Only a Kaldi `corpus` has any.

    Args:
        corpus: The job's input.
        entries: The journal entry of every audio file that is in the output.
        output_directory: The directory as `wav.scp` should spell it.
        keep_names: Whether the ids are the input's, so that its other lists still apply.
        withdrawn_ids: Utterances that the job once converted and that are no longer inputs. No list names them.
        is_redacting: Whether a `text` line may be published only once its spans are known.
    """
    if corpus.layout != "kaldi":
        return {}
    durations = {file: entry.output_seconds or 0.0 for file, entry in entries.items()}
    utterances = [Utterance(file.id, AudioSource(output_directory / file.path), file.speaker) for file in durations]
    speakers = {file.speaker for file in durations}
    copied_lists = {}
    for name, table in corpus.lists.items():
        if name == "utt2spk" or not (keep_names or name == "text"):
            continue
        if name == "text":
            lines = {
                file.id: _redact_line(table.get(file.utterance.id), entries[file], is_redacting) for file in entries
            }
            table = {key: line for key, line in lines.items() if line is not None}
        elif name in kaldi.UTTERANCE_LISTS:
            table = {file.id: table[file.utterance.id] for file in durations if file.utterance.id in table}
        elif name in kaldi.SPEAKER_LISTS:
            table = {speaker: value for speaker, value in table.items() if speaker in speakers}
        else:
            table = {key: value for key, value in table.items() if withdrawn_ids.isdisjoint(f"{key} {value}".split())}
        copied_lists[name] = table
    durations_by_id = {file.id: seconds for file, seconds in durations.items()} if keep_names else None
    return kaldi_writer.format_directory(utterances, durations_by_id, copied_lists)


def _redact_line(text: str | None, entry: JournalEntry, is_redacting: bool) -> str | None:
    """Returns `text` without the spans of `entry`, or None if those are of another text, or were never found."""
    if not text or not (is_redacting or entry.redacted_spans is not None):
        return text
    if entry.text_digest != compute_text_digest(text):
        return None
    removed_indices = {index for first_index, end_index in entry.text_spans for index in range(first_index, end_index)}
    return " ".join(
        REDACTION_MARKER if index in removed_indices else word
        for index, word in enumerate(text.split())
        if not {index - 1, index} <= removed_indices  # The marker doesn't show how many words it replaces.
    )
