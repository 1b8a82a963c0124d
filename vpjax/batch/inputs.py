"""What anonymizing and transcribing both need to know about an input: its audio's identity, and its speaker."""

import functools
import hashlib
import json
from pathlib import Path

from vpjax.audio.decode import AudioSource
from vpjax.data.corpus import Corpus, Utterance, get_decoding_options
from vpjax.data.transcript_notation import DIGEST_LENGTH
from vpjax.utils import files, path_checks


class AudioHasher:
    """Identifies audio by its content, and reads each file once. Its results are a stored format."""

    def __init__(self) -> None:
        self._hash_file = functools.cache(_hash_file_if_readable)

    def describe_audio(self, audio: AudioSource) -> list[object]:
        """Returns the file's SHA-256, the time span and any decoding options of `audio`."""
        fields: list[object] = [self._hash_file(audio.path), audio.start, audio.end]
        options = get_decoding_options(audio)
        return [*fields, options] if options else fields

    def compute_short_digest(self, audio: AudioSource) -> str:
        """Returns the digest by which a transcript refers to `audio`, or "" if the file is unreadable."""
        if not self._hash_file(audio.path):
            return ""
        return hashlib.sha256(json.dumps(self.describe_audio(audio)).encode()).hexdigest()[:DIGEST_LENGTH]


def get_speaker(utterance: Utterance, corpus: Corpus) -> str | None:
    """Returns the speaker of `utterance`, or None if it is unknown."""
    if corpus.layout == "file":
        return utterance.speaker  # It is the name of the file's directory, which is "" for the root directory.
    return utterance.speaker or None


def has_one_speaker(utterance: Utterance, corpus: Corpus, level: str) -> bool:
    """Returns whether the user has said that one person speaks `utterance`, by `utt2spk` or by the `level`."""
    if utterance.turns:
        return False
    # Where the speaker is unknown, Kaldi's convention puts the utterance or recording id in `utt2spk`.
    has_kaldi_speaker = corpus.layout == "kaldi" and utterance.speaker not in ("", utterance.id, utterance.session)
    return has_kaldi_speaker or level == "speaker"


def _hash_file_if_readable(path: Path) -> str:
    try:
        return files.compute_sha256(path) if path_checks.is_file(path) else ""
    except OSError:
        return ""  # The decoder reports the cause.
