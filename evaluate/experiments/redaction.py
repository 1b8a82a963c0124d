"""Measures how many names and digits the default redactor removes from calls, and how many other words.

python evaluate/experiments/redaction.py --calls=data/calls --half=odd --words=out/call_words
python evaluate/experiments/redaction.py --data=data/dev_enrolls,data/dev_trials_f,data/dev_trials_m

The calls are from the Harper Valley corpus: stereo files with the agent on the left, and a `reference.json` with each
call's `turns`, `names` and `task`. A script labels the reference words from the last two, so they are model-labelled.
A sensitive word counts as removed if no kept word says it or anything close.
"""

import collections
import functools
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jiwer
import soundfile
from absl import app, flags
from rapidfuzz import fuzz

from vpjax.asr.parakeet_transcriber import ParakeetTranscriber
from vpjax.asr.types import Word
from vpjax.config.system import HubWeights
from vpjax.data.text_io import read_lines
from vpjax.redaction.dialogue import split_text
from vpjax.redaction.number_words import find_digit_groups
from vpjax.redaction.redactor import PiiRedactor
from vpjax.redaction.tagger import PiiTagger
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.text.english_g2p import phonemize_english

_CALLS = flags.DEFINE_string("calls", None, "The directory of the calls.")
_HALF = flags.DEFINE_enum("half", "odd", ["even", "odd", "all"], "The calls to score. The rules were tuned on `even`.")
_WORDS = flags.DEFINE_string("words", None, "A directory that caches each call's recognized words.")
_DATA = flags.DEFINE_list("data", [], "Kaldi directories, of whose `text` the removed fraction is reported.")
_VERBOSE = flags.DEFINE_bool("show_errors", False, "Print each word that is not covered, or is wrongly removed.")

_SPEAKERS = ("agent", "caller")
_MIN_CLOSE_SIMILARITY = 60  # percent, in letters or in phones
_MIN_LABEL_SIMILARITY = 80


def label_turn(texts: Sequence[str], call: dict[str, Any]) -> list[str]:
    """Returns `name`, `digit`, `address` or `other` for each of the reference `texts` of one turn of `call`."""
    fields = [str(value) for key, value in call["task"].items() if re.search("address|phone|number", key)]
    field_digits = [re.sub(r"\D", "", field) for field in fields]
    address_words = [word for field in fields for word in split_text(field) if word.isalpha()]

    def is_among(text: str, words: Sequence[str]) -> bool:
        return any(fuzz.ratio(text, word) >= _MIN_LABEL_SIMILARITY for word in words)

    labels = ["name" if is_among(text, call["names"]) else "other" for text in texts]
    if "bank" not in texts:  # The bank is named after a town in the addresses.
        labels = ["address" if is_among(text, address_words) else old for text, old in zip(texts, labels, strict=True)]
    runs: list[tuple[list[int], str]] = []
    for group in find_digit_groups(texts):
        if not group.is_ordinal:
            indices, digits = runs.pop() if runs and runs[-1][0][-1] + 1 == group.indices.start else ([], "")
            runs.append(([*indices, *group.indices], digits + group.digits))
    for indices, digits in runs:
        is_amount = digits == str(call["task"].get("money amount"))
        is_alone = len(digits) == 1 and len(texts) > 2  # as in "one moment please"
        is_in_field = any(fuzz.partial_ratio(digits, field) >= _MIN_CLOSE_SIMILARITY for field in field_digits)
        if is_in_field and not is_amount and not is_alone:
            for index in indices:
                labels[index] = "digit"
    return labels


def sounds_close(reference: str, texts: Sequence[str]) -> bool:
    """Returns whether the words `texts`, joined, resemble the word `reference` in letters or in phones."""
    phone_similarity = fuzz.ratio(phonemize_english([reference])[0], "".join(phonemize_english(texts)))
    return max(fuzz.ratio(reference, "".join(texts)), phone_similarity) >= _MIN_CLOSE_SIMILARITY


def score_channel(
    references: Sequence[str], labels: Sequence[str], texts: Sequence[str], is_removed: Sequence[bool]
) -> list[tuple[str, str, str]]:
    """Returns the label, the outcome and a description of each reference word, and of each removed insertion.

    The outcome is `covered` if the aligned word of `texts` is removed, `leaked` if a kept one near it is close to a
    sensitive word, and otherwise `unrecognized` for a sensitive word and `kept` for any other.
    """
    [chunks] = jiwer.process_words(" ".join(references), " ".join(texts)).alignments
    correct_indices = {i for c in chunks if c.type == "equal" for i in range(c.hyp_start_idx, c.hyp_end_idx)}
    results = []
    for chunk in chunks:
        if chunk.type == "insert":
            if set(labels[max(chunk.ref_start_idx - 1, 0) : chunk.ref_start_idx + 1]) <= {"other"}:
                inserted = range(chunk.hyp_start_idx, chunk.hyp_end_idx)
                results += [("insertion", "covered", texts[index]) for index in inserted if is_removed[index]]
            continue
        for offset, reference_index in enumerate(range(chunk.ref_start_idx, chunk.ref_end_idx)):
            is_deleted = chunk.type == "delete"
            index = chunk.hyp_start_idx + (0 if is_deleted else offset)
            reference = references[reference_index]
            label = labels[reference_index]
            nearby = range(max(index - 2, 0), min(index + 3, len(texts)))
            kept = [i for i in nearby if not is_removed[i] and (i == index or i not in correct_indices)]
            candidates = [
                texts[i : i + count] for i in kept for count in (1, 2, 3) if {*range(i, i + count)} <= {*kept}
            ]
            if label != "other" and any(sounds_close(reference, candidate) for candidate in candidates):
                outcome = "leaked"
            elif not is_deleted and is_removed[index]:
                outcome = "covered"
            else:
                outcome = "kept" if label == "other" else "unrecognized"
            context = " ".join(f"[{texts[i]}]" if is_removed[i] else texts[i] for i in nearby)
            results.append((label, outcome, f"{reference}: {context}"))
    return results


def mark_removed_words(redactor: PiiRedactor, words: Sequence[Word], speakers: Sequence[int]) -> list[bool]:
    """Returns whether `redactor` removes each of `words`, which `speakers` said."""
    spans = redactor.find_spans(words, speakers)
    removed_indices = {index for span in spans for index in range(span.first_index, span.end_index)}
    return [index in removed_indices for index in range(len(words))]


def load_channel_words(path: Path, get_transcriber: Callable[[], ParakeetTranscriber]) -> list[list[Word]]:
    """Returns the words of each channel of the call at `path`, from `--words` if they are there."""
    cache_path = Path(_WORDS.value, f"{path.stem}.json") if _WORDS.value else None
    if cache_path and cache_path.exists():
        return [[Word(**fields) for fields in channel] for channel in json.loads(cache_path.read_bytes())]
    samples, sample_rate = soundfile.read(path, dtype="float32")
    transcripts = get_transcriber().transcribe_recordings(list(samples.T), sample_rate)
    channels = [list(transcript.words) for transcript in transcripts]
    if cache_path:
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        names = ("text", "start", "end", "confidence")
        fields = [[{name: getattr(word, name) for name in names} for word in words] for words in channels]
        cache_path.write_text(json.dumps(fields, default=float))
    return channels


def score_call(redactor: PiiRedactor, call: dict[str, Any], channels: list[list[Word]]) -> list[tuple[str, str, str]]:
    """Returns the results of `score_channel` for the recognized words `channels` of `call`."""
    spoken = [(word, channel) for channel, words in enumerate(channels) for word in words]
    spoken.sort(key=lambda pair: pair[0].start)
    is_removed = mark_removed_words(redactor, [word for word, _ in spoken], [channel for _, channel in spoken])
    results = []
    for channel, speaker in enumerate(_SPEAKERS):
        turns = [re.sub(r"\[.*?\]|<.*?>", "", turn["text"]) for turn in call["turns"] if turn["speaker"] == speaker]
        references = [text for turn in turns for text in turn.split()]
        labels = [label for turn in turns for label in label_turn(turn.split(), call)]
        indices = [index for index, (_, word_channel) in enumerate(spoken) if word_channel == channel]
        texts = [spoken[index][0].text for index in indices]
        results += score_channel(references, labels, texts, [is_removed[index] for index in indices])
    return results


def report_calls(redactor: PiiRedactor, runtime: InferenceRuntime, directory: Path) -> None:
    """Prints the fractions that `redactor` removes from the calls in `directory`, which are recognized on `runtime`."""
    get_transcriber = functools.cache(lambda: ParakeetTranscriber(runtime, None))
    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for name, call in json.loads((directory / "reference.json").read_bytes()).items():
        if _HALF.value not in ("all", ("even", "odd")[int(name[-1]) % 2]):
            continue
        channels = load_channel_words(directory / f"{name}.flac", get_transcriber)
        for label, outcome, description in score_call(redactor, call, channels):
            counts[label][outcome] += 1
            if _VERBOSE.value and (outcome == "covered") == (label in ("other", "insertion")):
                print(name, label, outcome, description)
    for label in ("name", "digit", "address"):
        total = counts[label].total()
        removed_count = total - counts[label]["leaked"]
        print(
            f"{label} words: {removed_count} of {total} removed ({removed_count / max(total, 1):.1%}); "
            f"{counts[label]['covered']} covered by a span, {counts[label]['unrecognized']} not recognized"
        )
    total = counts["other"].total()
    removed_count = counts["other"]["covered"] + counts["insertion"]["covered"]
    print(f"other words: {removed_count} of {total} removed ({removed_count / total:.2%})")
    total += counts["address"].total()
    removed_count += counts["address"]["covered"]
    print(f"other words, counting streets and towns: {removed_count} of {total} removed ({removed_count / total:.2%})")


def report_texts(redactor: PiiRedactor, directories: Sequence[Path]) -> None:
    """Prints the fraction of the words that `redactor` removes from the `text` files of Kaldi `directories`."""
    is_removed: list[bool] = []
    for directory in directories:
        for _, line in read_lines(directory / "text"):
            words = [Word(text, 0.0, 0.0) for text in line.split()[1:]]
            marks = mark_removed_words(redactor, words, [0] * len(words))
            is_removed += marks
            if _VERBOSE.value and any(marks):
                print(*(f"[{word.text}]" if mark else word.text for word, mark in zip(words, marks, strict=True)))
    print(f"text: {sum(is_removed)} of {len(is_removed)} words removed ({sum(is_removed) / len(is_removed):.2%})")


def main(_: list[str]) -> None:
    """Prints the results on `--calls` and on `--data`."""
    runtime = InferenceRuntime()
    redactor = PiiRedactor(PiiTagger(HubWeights.from_name("pii_tagger"), runtime))
    if _CALLS.value:
        report_calls(redactor, runtime, Path(_CALLS.value))
    if _DATA.value:
        report_texts(redactor, [Path(path) for path in _DATA.value])


if __name__ == "__main__":
    app.run(main)
