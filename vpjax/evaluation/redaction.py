"""Keeps speaker ids out of the results and reports, which people publish."""

import re
from collections.abc import Iterable
from typing import Any

_MIN_DISTINCTIVE_CHARACTERS = 3


class SpeakerIdRedactor:
    """Replaces speaker ids with labels.

    Labels are numbered in order of use. An order by id would reveal the ids to anyone who has the corpus.

    Args:
        speaker_ids: The id of every speaker in the evaluation's data.

    Attributes:
        speakers_by_label: The corpus and id behind each label that `assign_label` returned.
        texts_by_placeholder: The text behind each placeholder that `redact_text` inserted.
    """

    def __init__(self, speaker_ids: Iterable[str]) -> None:
        self._pattern = _compile_id_pattern(speaker_ids)
        self._labels: dict[tuple[str, str], str] = {}
        self._placeholders: dict[str, str] = {}
        self.speakers_by_label: dict[str, dict[str, str]] = {}
        self.texts_by_placeholder: dict[str, str] = {}

    def assign_label(self, corpus: str, speaker_id: str) -> str:
        """Returns the label, such as `speaker #1`, of the speaker `speaker_id` in `corpus`."""
        label = self._labels.setdefault((corpus, speaker_id), f"speaker #{len(self._labels) + 1}")
        self.speakers_by_label[label] = {"corpus": corpus, "speaker": speaker_id}
        return label

    def redact_text(self, text: str) -> str:
        """Replaces each speaker id in the path or name `text` with a placeholder, such as `redacted1`."""
        return self._pattern.sub(self._assign_placeholder, text)

    def redact_paths(self, value: Any) -> Any:
        """Applies `redact_text` to each key or string in the JSON `value` that has a slash or a dot, as a path does."""
        if isinstance(value, dict):
            return {self.redact_paths(key): self.redact_paths(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.redact_paths(item) for item in value]
        if isinstance(value, str) and re.search(r"[/\\.]", value):
            return self.redact_text(value)
        return value

    def _assign_placeholder(self, match: re.Match[str]) -> str:
        placeholder = self._placeholders.setdefault(match[0], f"redacted{len(self._placeholders) + 1}")
        self.texts_by_placeholder[placeholder] = match[0]
        return placeholder


def _compile_id_pattern(speaker_ids: Iterable[str]) -> re.Pattern[str]:
    """Matches an id as a word, in any letter case.

    A number or a very short id matches only as a whole path component. As a word, it would also match in names such
    as `train-clean-360` and `libri_dev_trials_f`.
    """
    alternatives = []
    for speaker_id in sorted(set(speaker_ids), key=lambda text: (-len(text), text)):
        # A space in a directory name is an underscore in the id.
        id_pattern = r"[\s_-]".join(map(re.escape, re.split(r"[_-]", speaker_id)))
        if len(speaker_id) >= _MIN_DISTINCTIVE_CHARACTERS and not speaker_id.isdecimal():
            alternatives.append(rf"(?<![^\W_]){id_pattern}(?![^\W_])")
        else:
            alternatives.append(rf"(?<=[/\\]){id_pattern}(?![^/\\])|^{id_pattern}(?=[/\\])")
    return re.compile("|".join(alternatives) or "(?!)", re.IGNORECASE)
