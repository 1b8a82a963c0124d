"""Groups the Kaldi utterances that are cut from one recording, since a name or a number may span several of them."""

import collections
import functools
import hashlib
import json
from collections.abc import Iterable

from vpjax.batch.inputs import AudioHasher, has_one_speaker
from vpjax.data.corpus import Corpus, Utterance
from vpjax.data.recording import ConversationPart
from vpjax.utils.iterators import group_by


class Conversations:
    """The groups of utterances that are redacted together. Every other utterance is a group of its own.

    Args:
        corpus: The input.
        level: The system's level.
        is_redacting: Whether a redactor reads the recognized words. If not, no utterance depends on another.
        hasher: Identifies the utterances' audio.
    """

    def __init__(self, corpus: Corpus, level: str, is_redacting: bool, hasher: AudioHasher) -> None:
        self._corpus = corpus
        self._level = level
        self._hasher = hasher
        # The two sides of a call have separate recording ids, so the groups are by file.
        groups = group_by(
            corpus.utterances if is_redacting and corpus.layout == "kaldi" else (),
            lambda utterance: f"{utterance.audio.path}:{utterance.audio.byte_offset}",
        )
        self._members = {members[0].id: members for members in groups.values() if len(members) > 1}
        self._group_ids = {member.id: group_id for group_id, members in self._members.items() for member in members}
        self._hash_group = functools.cache(self._hash_members)

    def get_group_id(self, utterance: Utterance) -> str:
        """Returns the id of the first utterance in the group of `utterance`."""
        return self._group_ids.get(utterance.id, utterance.id)

    def add_context[Item](self, pairs: Iterable[tuple[Utterance, Item]]) -> list[tuple[Utterance, Item | None]]:
        """Returns `pairs` group by group. Each group ends with its other utterances, which are paired with None."""
        groups: dict[str, dict[str, tuple[Utterance, Item | None]]] = collections.defaultdict(dict)
        for utterance, item in pairs:
            groups[self.get_group_id(utterance)][utterance.id] = utterance, item
        for group_id, group in groups.items():
            for member in self._members.get(group_id, ()):
                group.setdefault(member.id, (member, None))
        return [pair for group in groups.values() for pair in group.values()]

    def build_part(self, utterance: Utterance, is_context: bool) -> ConversationPart | None:
        """Returns the position of `utterance` in its conversation, or None if it is alone."""
        if utterance.id not in self._group_ids:
            return None
        return ConversationPart(
            self._group_ids[utterance.id], utterance.audio.start, self._get_speaker(utterance), is_context
        )

    def compute_digest(self, utterance: Utterance) -> str:
        """Hashes all that the redactor reads beside `utterance`; "" if it is alone. This is a stored format."""
        return self._hash_group(self._group_ids[utterance.id]) if utterance.id in self._group_ids else ""

    def _get_speaker(self, utterance: Utterance) -> str:
        return utterance.speaker if has_one_speaker(utterance, self._corpus, self._level) else utterance.session

    def _hash_members(self, group_id: str) -> str:
        fields = [
            [self._hasher.describe_audio(member.audio), self._get_speaker(member), member.text]
            for member in self._members[group_id]
        ]
        return hashlib.sha256(json.dumps(fields).encode()).hexdigest()
