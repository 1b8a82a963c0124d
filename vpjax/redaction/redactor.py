"""The default redactor, which combines the tagger, the rules and the user's lists."""

import itertools
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from vpjax.asr.types import Word
from vpjax.errors import UsageError, format_suggestion
from vpjax.redaction.addresses import complete_addresses, find_addresses
from vpjax.redaction.birth_dates import find_birth_dates
from vpjax.redaction.dialogue import Dialogue, Finding
from vpjax.redaction.digit_runs import find_digit_runs
from vpjax.redaction.emails import find_emails
from vpjax.redaction.matching import PhraseMatcher
from vpjax.redaction.mentions import find_mentions
from vpjax.redaction.names import extend_names, find_introduced_names, find_listed_names, find_organizations
from vpjax.redaction.numbers import find_numbers
from vpjax.redaction.spelling import find_spelled_words
from vpjax.redaction.tagger import Tagger
from vpjax.redaction.tagging import compute_kind_probabilities, find_tagged_tokens
from vpjax.redaction.types import KINDS, Redactor, Span
from vpjax.redaction.vocabulary import FILLERS


class PiiRedactor(Redactor):
    """Finds names, addresses, phone and account numbers, e-mail addresses, dates of birth and the user's terms.

    Args:
        tagger: The model, such as a `PiiTagger`. If None, only the rules apply, which miss most names.
        kinds: Which of `KINDS` to find.
        terms: Phrases to remove, whatever `kinds` and `allowed` hold.
        allowed: Phrases to keep.

    Raises:
        UsageError: One of `kinds` is unknown.
    """

    def __init__(
        self,
        tagger: Tagger | None,
        kinds: Collection[str] = KINDS,
        terms: Iterable[str] = (),
        allowed: Iterable[str] = (),
    ) -> None:
        for kind in kinds:
            if kind not in KINDS:
                raise UsageError(
                    f"kinds must be among {', '.join(KINDS)}, got {kind!r}.{format_suggestion(kind, KINDS)}"
                )
        self._tagger = tagger
        self._kinds = frozenset(kinds) - {"term"}
        self._terms = PhraseMatcher(terms)
        self._allowed = PhraseMatcher(allowed)

    def find_spans(self, words: Sequence[Word], speakers: Sequence[int]) -> list[Span]:
        """Returns the spans of `words` to remove: in order, disjoint, and each of one of the `speakers`."""
        if len(words) != len(speakers):
            raise ValueError(f"speakers must have one entry for each of {len(words)} words, got {len(speakers)}")
        dialogue = Dialogue(words, speakers)
        allowed_indices = set(itertools.chain.from_iterable(self._allowed.find_exact(dialogue)))
        findings = [Finding(indices, "term") for indices in self._terms.find_exact(dialogue)]
        other_findings = [Finding(indices, "term") for indices in self._terms.find_near(dialogue)]
        if self._kinds and dialogue.tokens:
            personal_data = self._find_personal_data(dialogue, allowed_indices)
            other_findings += [finding for finding in personal_data if finding.kind in self._kinds]
        for indices, kind in other_findings:
            findings.append(Finding([index for index in indices if index not in allowed_indices], kind))
        return _convert_to_spans(dialogue, findings, speakers)

    def _find_personal_data(self, dialogue: Dialogue, allowed_indices: set[int]) -> list[Finding]:
        """Returns the findings of every kind. Those of the more specific rules come first."""
        runs = find_digit_runs(dialogue)
        tagged: list[Finding] = []
        person_probabilities = np.zeros(len(dialogue.tokens))
        if self._tagger:
            probabilities = compute_kind_probabilities(self._tagger, dialogue, runs)
            probabilities["person"][list(find_organizations(dialogue))] = 0
            person_probabilities = probabilities["person"]
            tagged += find_tagged_tokens(dialogue, runs, probabilities)
        findings = [*find_emails(dialogue), *find_birth_dates(dialogue), *find_addresses(dialogue, runs)]
        findings += find_numbers(dialogue, runs, findings + tagged)
        # A number that may be of several kinds is no evidence of an address.
        ambiguous_indices = {index for indices, kind in findings if kind != "address" for index in indices}
        address_parts = [finding for finding in findings if ambiguous_indices.isdisjoint(finding.indices)]
        findings += [*complete_addresses(dialogue, address_parts), *tagged]
        return findings + _find_names(dialogue, findings, person_probabilities, allowed_indices)


def _find_names(
    dialogue: Dialogue, findings: Sequence[Finding], person_probabilities: np.ndarray, allowed_indices: set[int]
) -> list[Finding]:
    """Returns the names among `findings` and those that the rules find, with their spellings and other mentions."""
    name_indices: set[int] = set()

    def add_names(new_findings: Iterable[Finding]) -> None:
        indices = {index for finding in new_findings if finding.kind == "person" for index in finding.indices}
        name_indices.update(indices - allowed_indices)

    add_names(findings)
    add_names(find_introduced_names(dialogue, person_probabilities))
    add_names(find_listed_names(dialogue, person_probabilities))
    add_names(extend_names(dialogue, name_indices, person_probabilities))
    spelled_words = [
        word for word in find_spelled_words(dialogue, name_indices) if not allowed_indices.issuperset(word.indices)
    ]
    names = {dialogue.texts[index] for index in name_indices} | {word.letters for word in spelled_words}
    add_names(find_mentions(dialogue, names, person_probabilities))
    add_names(extend_names(dialogue, name_indices, person_probabilities))
    return [Finding(sorted(name_indices), "person"), *(Finding(word.indices, "person") for word in spelled_words)]


def _convert_to_spans(dialogue: Dialogue, findings: Iterable[Finding], speakers: Sequence[int]) -> list[Span]:
    """Joins the words of one speaker and kind, across a filler too. A word has the kind of its first finding."""
    kinds: list[str | None] = [None] * len(speakers)
    for indices, kind in findings:
        for index in indices:
            word_index = dialogue.tokens[index].word_index
            kinds[word_index] = kinds[word_index] or kind
    for before, token, after in zip(dialogue.tokens, dialogue.tokens[1:], dialogue.tokens[2:], strict=False):
        is_own_filler = token.text in FILLERS and before.speaker == token.speaker == after.speaker
        if is_own_filler and kinds[before.word_index] == kinds[after.word_index]:
            kinds[token.word_index] = kinds[token.word_index] or kinds[before.word_index]
    spans = []
    first_index = 0
    for (span_kind, _), group in itertools.groupby(zip(kinds, speakers, strict=True)):
        end_index = first_index + len(list(group))
        if span_kind:
            spans.append(Span(first_index, end_index, span_kind))
        first_index = end_index
    return spans
