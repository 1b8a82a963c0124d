"""What the writer and the reader of a transcript for review agree on. It is a stored format."""

import dataclasses
import hashlib
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from vpjax.data.rttm import Turn
from vpjax.errors import check_format_version

FORMAT_VERSION = 1
UNCERTAIN_MARK = "(?)"
WORDLESS_TEXT = "(sound without words)"
MAX_LABEL_CHARACTERS = 64
DIGEST_LENGTH = 12
# The kinds of redaction, each with the other names that people type for it.
KINDS = {
    "person": ("name",),
    "address": (),
    "phone": ("phone number", "telephone"),
    "account": ("account number",),
    "email": ("e-mail", "email address", "e-mail address"),
    "date_of_birth": ("dob", "birth date"),
    "term": ("redact", "other"),
}
DEFAULT_KIND = "term"

_HEADER = re.compile(r"vpjax transcript, format (\d{1,9})", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Header:
    """The first NOTE of a transcript. A digest is empty if an editor has dropped it.

    Attributes:
        audio_digest: Identifies the audio that was transcribed.
        turn_digest: Identifies the times and speakers as they were written, to tell which of the two files was edited.
    """

    audio_digest: str
    turn_digest: str

    @classmethod
    def parse(cls, notes: str, path: Path) -> "Header":
        """Finds the header in the `notes` of the file `path`, and refuses a later format."""
        if version := _HEADER.search(notes):
            check_format_version(path, int(version[1]), FORMAT_VERSION)
        digests = dict(re.findall(rf"\b(audio|turns) ([0-9a-f]{{{DIGEST_LENGTH}}})\b", notes.lower()))
        return cls(digests.get("audio", ""), digests.get("turns", ""))

    def format_note(self) -> str:
        """Returns the text of the NOTE."""
        return f"vpjax transcript, format {FORMAT_VERSION}, audio {self.audio_digest}, turns {self.turn_digest}"


def compute_turn_digest(turns: Iterable[Turn]) -> str:
    """Hashes the times and speakers of `turns`, in any order."""
    lines = sorted({f"{turn.start:.3f} {turn.end:.3f} {fold_label(turn.speaker)}" for turn in turns})
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:DIGEST_LENGTH]


def fold_label(label: str) -> str:
    """Returns the form in which labels are compared, so that `Speaker 1` and `speaker_1` are one person."""
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", label).casefold())


def format_speaker_prefix(label: str, channel: int | None) -> str:
    """Returns the start of a cue's text, for the speaker `label` on the 0-based `channel`."""
    return f"{label}: " if channel is None else f"{label} (channel {channel + 1}): "


def parse_kind(name: str) -> str:
    """Returns the kind of redaction that `name` stands for, or "" if there is none."""
    return _KINDS_BY_NAME.get(fold_label(name), "")


_KINDS_BY_NAME = {fold_label(name): kind for kind, aliases in KINDS.items() for name in (kind, *aliases)}
