"""Matches the files in a directory of transcripts with the recordings of a corpus."""

import collections
import os
import re
import unicodedata
from pathlib import Path, PurePosixPath

from absl import logging

from vpjax.data.corpus import Corpus, Utterance
from vpjax.data.discovery import walk_files
from vpjax.data.text_io import format_ids
from vpjax.errors import UsageError
from vpjax.utils import path_checks

# An editor may save a transcript as SubRip, or add a suffix.
_TRANSCRIPT_NAME = re.compile(r"(.+?)(?:\.vtt|\.srt|\.vtt\.srt|\.vtt\.txt)", re.IGNORECASE | re.DOTALL)


class TranscriptDirectory:
    """The transcripts of `corpus` in `directory`, as they were when this was created.

    Attributes:
        directory: The directory, as the user spelled it.
    """

    def __init__(self, directory: Path, corpus: Corpus) -> None:
        self.directory = directory
        self._corpus = corpus
        self._names = _choose_names(corpus)
        self._paths_by_name: dict[str, list[Path]] = collections.defaultdict(list)
        for path in self._list_files():
            match = _TRANSCRIPT_NAME.fullmatch(path.relative_to(directory).as_posix())
            if match and not path.name.startswith("._"):  # macOS stores metadata under the file's suffix
                self._paths_by_name[unicodedata.normalize("NFC", match[1])].append(path)

    def get_new_path(self, utterance: Utterance, suffix: str) -> Path:
        """Returns where `vpjax transcribe` writes the file of `utterance` that has this `suffix`."""
        return self.directory / f"{self._names[utterance.id]}{suffix}"

    def find_transcript(self, utterance: Utterance) -> Path | None:
        """Returns the transcript of `utterance`, or None if it has none.

        Raises:
            UsageError: It has several, of which only one may hold the edits.
        """
        paths = [path for name in self._list_names(utterance) for path in self._paths_by_name.get(name, [])]
        if len(paths) > 1:
            raise UsageError(f"it has two transcripts, {paths[0]} and {paths[1]}; keep only the edited one")
        return paths[0] if paths else None

    def warn_of_unmatched_files(self, ignored_directory: Path | None = None) -> None:
        """Names the transcripts that belong to no recording, except for any captions in `ignored_directory`."""
        if self._corpus.layout == "file":
            return  # Runs on single files may share one directory.
        used_names = {name for utterance in self._corpus.utterances for name in self._list_names(utterance)}
        unmatched_paths = [
            str(path)
            for name in self._paths_by_name.keys() - used_names
            for path in self._paths_by_name[name]
            if not (ignored_directory and path.resolve().is_relative_to(ignored_directory.resolve()))
        ]
        if unmatched_paths:
            logging.warning("These transcripts match no recording, and are not used: %s.", format_ids(unmatched_paths))

    def _list_files(self) -> list[Path]:
        if not path_checks.is_dir(self.directory):
            return []
        if self._corpus.layout == "folder":
            return list(walk_files(self.directory))
        return sorted(self.directory.iterdir())

    def _list_names(self, utterance: Utterance) -> list[str]:
        """A transcript keeps the audio file's suffix in its name after the file that it collided with is gone."""
        names = [self._names[utterance.id]]
        if self._corpus.layout != "kaldi":
            names.append(utterance.id)
        return list(dict.fromkeys(unicodedata.normalize("NFC", name) for name in names))


def _choose_names(corpus: Corpus) -> dict[str, str]:
    """Returns, by utterance id, the relative path of each transcript without its suffix. It is a stored format."""
    ids = [utterance.id for utterance in corpus.utterances]
    if corpus.layout == "kaldi":
        return {name: re.sub(r"[/\\%\0]", lambda match: f"%{os.fsencode(match[0]).hex()}", name) for name in ids}
    stems = {name: str(PurePosixPath(name).with_suffix("")) for name in ids}
    counts = collections.Counter(_fold_name(name) for pair in stems.items() for name in set(pair))
    return {name: stem if counts[_fold_name(stem)] == 1 else name for name, stem in stems.items()}


def _fold_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
