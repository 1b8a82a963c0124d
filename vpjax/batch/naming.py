"""Assigns each utterance its output id and path."""

import dataclasses
import hashlib
import os
import unicodedata
from pathlib import PurePosixPath

from vpjax.batch.journal import Journal
from vpjax.data.corpus import Corpus, Utterance
from vpjax.errors import UsageError
from vpjax.pseudo_speakers.key import Key
from vpjax.utils.iterators import group_by


@dataclasses.dataclass(frozen=True)
class OutputFile:
    """An utterance and the names that it has in the output.

    Attributes:
        utterance: The input.
        id: The utterance id in a Kaldi output.
        speaker: The speaker id in a Kaldi output. It equals `id` when nothing may group the utterances.
        path: The POSIX path relative to the output directory.
        voice_name: The name from which the key derives the pseudo-speaker at utterance level.
    """

    utterance: Utterance
    id: str
    speaker: str
    path: str
    voice_name: str


@dataclasses.dataclass(frozen=True)
class OutputNamer:
    """Derives output names. The HMAC labels are a stored format: changing one renames every output.

    Attributes:
        corpus: The job's input.
        key: The key from which the names are derived.
        scope: Separates the names of jobs that use one key.
        by_speaker: Whether a Kaldi output keeps the grouping by speaker.
        keep_names: Whether to keep the input's names instead.
    """

    corpus: Corpus
    key: Key
    scope: str
    by_speaker: bool
    keep_names: bool

    def assign_output_files(self, journal: Journal) -> list[OutputFile]:
        """Returns an output file for each utterance, sorted by path so that creation order reveals nothing.

        Where paths would collide, also on a case-insensitive file system, one utterance gets the plain path and the
        others get a unique one. Each keeps the path that `journal` shows it had before.
        """
        output_files = []
        plain_files = []
        for utterance in self.corpus.utterances:
            unique_file = self._name_utterance(utterance, unique=True)
            if unique_file.path in journal.written:
                output_files.append(unique_file)
            else:
                plain_files.append(self._name_utterance(utterance, unique=False))

        directories = {str(parent).casefold() for file in plain_files for parent in PurePosixPath(file.path).parents}
        for path, candidates in group_by(plain_files, lambda file: file.path.casefold()).items():
            if len(candidates) > 1:
                candidates.sort(key=lambda file: _rank_candidate(file, journal))
            if path not in directories:
                output_files.append(candidates.pop(0))
            output_files += [self._name_utterance(file.utterance, unique=True) for file in candidates]
        return sorted(output_files, key=lambda file: file.path)

    def _name_utterance(self, utterance: Utterance, *, unique: bool) -> OutputFile:
        name = utterance.id
        is_kaldi = self.corpus.layout == "kaldi"
        suffix = f"-{hashlib.sha256(os.fsencode(name)).hexdigest()[:12]}" if unique else ""
        if self.keep_names:
            if is_kaldi and {"/", "\\", "\0"} & set(name):
                raise UsageError(
                    f"In {self.corpus.directory}, the id {name} has a slash or NUL, so it can't name a file."
                )
            voice_name = name
            output_id = name if is_kaldi else str(PurePosixPath(name).with_suffix(""))
            speaker = utterance.speaker or output_id
            stem = output_id + suffix
        else:
            voice_name = name + suffix  # The key treats a name's NFC and NFD forms as one.
            output_id = self.key.derive_token("utterance name", self.scope, voice_name)
            speaker = output_id
            if self.by_speaker and utterance.speaker and is_kaldi:
                speaker = self.key.derive_token("speaker name", self.scope, utterance.speaker)
                output_id = f"{speaker}-{output_id}"  # Kaldi needs ids that sort as their speakers do.
            stem = output_id
        path = f"wav/{stem}.wav" if is_kaldi else f"{stem}.wav"
        return OutputFile(utterance, output_id, speaker, path, voice_name)


def _rank_candidate(file: OutputFile, journal: Journal) -> tuple[bool, bool, bool, str]:
    """Returns a sort key that is lowest for the utterance with the best claim to a contested path."""
    name = file.utterance.id
    source = str(file.utterance.audio.path.resolve())
    has_written_path = any(entry.source == source for entry in journal.written.get(file.path, {}).values())
    return not has_written_path, name != file.path, not unicodedata.is_normalized("NFC", name), name
