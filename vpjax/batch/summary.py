"""A one-page account of a job for an ethics board: method, versions, settings, counts and remaining risks.

Nothing that a user wrote reaches the text. Each value is a number, or is looked up among vpjax's own names.
"""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from vpjax import __version__
from vpjax.checkpoints.bundled import list_bundled_models
from vpjax.config import loader
from vpjax.config.system import HubWeights
from vpjax.utils.plugins import is_component_reference

_CUSTOM_MODEL = "your own model"
_CUSTOM_COMPONENT = "your own component"
_BUILT_IN_COMPONENTS = ("english", "gaussian", "pool", "noise", "table", "gan")
_MODEL_ROLES = {
    "diarizer": "Telling speakers apart",
    "recognizer": "Speech recognition",
    "phone_recognizer": "Recognition of speech sounds",
    "redactor": "Finding personal details",
    "g2p": "Pronunciation",
    "speaker_models": "Speaker analysis",
    "voice": "Choice of the new voice",
    "speaker_pool": "Pool of voices",
    "gan.model": "Voice generator",
    "pitch_regressor": "Pitch prediction",
    "synthesizer": "Speech synthesis",
    "vocoder": "Waveform synthesis",
}
# The config keys that are shown. The schemas restrict each to numbers or to fixed choices.
_COMMON_SETTINGS = ("keep", "level", "sample_rate", "precision", "coefficients")
_CASCADE_SETTINGS = ("through", "phrases.comma_seconds", "phrases.turn_seconds")
_CONVERTER_SETTINGS = ("pitch", "pitch_mapping", "codes")
_SAMPLER_SETTINGS = {
    "pool": ("pool.distance", "pool.proximity", "pool.gender", "pool.candidates", "pool.averaged", "pool.clusters"),
    "noise": ("noise.size", "noise.gradient_steps"),
    "table": ("table.rows", "table.preset"),
    "gan": ("gan.max_cosine", "gan.draws"),
}
_REDACTED_KINDS = {
    "person": "people's names",
    "address": "addresses",
    "phone": "phone numbers",
    "account": "account numbers",
    "email": "e-mail addresses",
    "date_of_birth": "dates of birth",
}
_REPLACEMENTS = {"tone": "a tone", "silence": "silence", "pseudonym": "a pseudonym"}
_STATUS_DESCRIPTIONS = {
    "ok": "converted",
    "doubtful": "converted, but words may be wrong or missing",
    "silent": "without speech, and written as silence",
    "earlier": "converted by an earlier run, and no longer in the input",
    "failed": "not converted because of an error",
    "pending": "not yet converted",
    "skipped": "skipped, since they are not audio",
    "stray": "in the output, but not written by this job",
}

type _Method = Literal["cascade", "converter", "mcadams", "custom"]


@dataclasses.dataclass(frozen=True)
class _Job:
    """The facts that decide the method and the risks. See `format_summary`."""

    config: Mapping[str, Any]
    is_reviewed: bool
    has_captions: bool
    keeps_names: bool
    keeps_picture: bool

    def get_value(self, dotted_key: str) -> Any:
        """Returns the config's value at `dotted_key`, or None if it has none."""
        value: Any = self.config
        for key in dotted_key.split("."):
            value = value.get(key) if isinstance(value, Mapping) else None
        return value

    @property
    def method(self) -> _Method:
        """The kind of system. The papers' systems with a TTS model are cascades."""
        if self.config["system"] in ("cascade", "parts"):
            return "cascade" if self.config.get("keep") else "converter"
        return "mcadams" if self.config["system"] == "mcadams" else "custom"

    @property
    def is_diarized(self) -> bool:
        """Whether a diarizer runs. At speaker level, each speaker is known."""
        return self.config.get("diarize") == "auto" and self.config.get("level") != "speaker"

    @property
    def is_redacted(self) -> bool:
        """Whether personal details are detected and removed."""
        return self.config.get("redact") == "auto"

    @property
    def has_custom_voice(self) -> bool:
        """Whether a user's code decides how the output sounds."""
        keys = ("system", "voice", "synthesizer", "vocoder")
        return any(is_component_reference(self.config.get(key)) for key in keys)

    @property
    def has_custom_redactor(self) -> bool:
        """Whether a user's code finds the personal details."""
        return self.is_redacted and is_component_reference(self.config.get("redactor"))

    @property
    def redacted_kinds(self) -> list[str]:
        """The keys of `_REDACTED_KINDS` that are known to be searched for."""
        if not self.is_redacted or self.has_custom_redactor:
            return []
        kinds = self.get_value("redaction.kinds")
        return [kind for kind in _REDACTED_KINDS if kinds is None or kind in kinds]


def format_summary(
    config: Mapping[str, Any],
    *,
    status_counts: Mapping[str, int],
    audio_seconds: float,
    removed_span_count: int = 0,
    is_reviewed: bool = False,
    has_captions: bool = False,
    keeps_names: bool = False,
    keeps_picture: bool = False,
) -> str:
    """Returns the summary of a job as Markdown, with no name, path, key, scope or list of words.

    Args:
        config: The system's config, as `serialize_config` returns it. Unknown keys are ignored.
        status_counts: The number of files with each status of the report.
        audio_seconds: The total duration of the converted recordings.
        removed_span_count: The number of redacted spans in all outputs.
        is_reviewed: Whether the words came from transcripts that were saved for review.
        has_captions: Whether captions were written.
        keeps_names: Whether outputs have their inputs' file names.
        keeps_picture: Whether an output has its input's video.
    """
    job = _Job(config, is_reviewed, has_captions, keeps_names, keeps_picture)
    sections = {
        "Method": " ".join(_describe_method(job)),
        "Software": _format_table(("part", "version"), _list_versions(job)),
        "Settings": ", ".join(f"`{key}: {value}`" for key, value in _list_settings(job)),
        "Counts": _format_table(("what", "count"), _list_counts(job, status_counts, audio_seconds, removed_span_count)),
        "Remaining risks": "\n".join(f"- {risk}" for risk in (*_list_voice_risks(job), *_list_content_risks(job))),
    }
    return "# Anonymization summary\n" + "".join(f"\n## {title}\n\n{text}\n" for title, text in sections.items())


def _format_table(header: tuple[str, str], rows: Iterable[tuple[str, object]]) -> str:
    return "\n".join(f"| {label} | {value} |" for label, value in (header, ("---", "---"), *rows))


def _join_words(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _describe_method(job: _Job) -> Iterable[str]:
    match job.method:
        case "cascade":
            yield "Software recognized what was said, and a synthetic voice spoke it again."
            yield "No part of the original sound was copied, so background noise, laughter and coughs are gone."
        case "converter":
            yield "A voice converter rebuilt the speech in another voice, moment by moment."
        case "mcadams":
            yield "The McAdams method altered the timbre of the original sound by signal processing."
        case "custom":
            yield f"The recordings were transformed by {_CUSTOM_COMPONENT}, whose method vpjax does not know."
    if job.is_diarized and not job.is_reviewed:
        yield "Where speakers were not labelled, software told them apart, and each got a different voice."
    if job.method != "custom":
        unit = "speaker" if job.config.get("level") == "speaker" else "recording"
        yield f"New voices were drawn for each {unit} with a secret key, which is not part of the output."
    removed_details = [_REDACTED_KINDS[kind] for kind in job.redacted_kinds]
    if job.has_custom_redactor:
        removed_details.append(f"the details that {_CUSTOM_COMPONENT} detects")
    if job.is_redacted and job.get_value("redaction.terms"):
        removed_details.append("the words on a list supplied for this job")
    replacement = _REPLACEMENTS.get(job.get_value("redaction.replacement"), _REPLACEMENTS["tone"])
    if job.is_reviewed:  # This job ran no search of its own, and can't know how the transcripts were made.
        yield "The words, speakers and redactions came from transcripts that were saved for a person to correct."
        yield f"The passages marked in them, and any words on a list supplied for this job, became {replacement}."
    elif removed_details:
        yield f"Software searched for {_join_words(removed_details)}, and replaced those it found with {replacement}."
    if job.has_captions:
        yield "Captions give the output's words under pseudonymous speaker labels."
    yield "The files' tags and dates were not copied."


def _list_versions(job: _Job) -> Iterable[tuple[str, str]]:
    yield "vpjax", __version__
    voice = job.config.get("voice")
    uses_phones = job.config.get("through") == "phones"
    uses_pool = voice in ("pool", "noise") or (voice == "table" and job.config.get("pitch_mapping") != "none")
    is_used = {
        "diarizer": job.is_diarized,
        "recognizer": job.method == "cascade" and not uses_phones,
        "phone_recognizer": job.method == "cascade" and uses_phones,
        "redactor": job.is_redacted,
        "g2p": job.method == "cascade" and not uses_phones,
        "speaker_pool": uses_pool,
        "gan.model": voice == "gan",
        "pitch_regressor": job.config.get("pitch") == "regressor",
    }
    for key, role in _MODEL_ROLES.items():
        if is_used.get(key, True) and (value := job.get_value(key)):
            yield role, ", ".join(map(_describe_model, value if isinstance(value, list) else [value]))


def _describe_model(model: Mapping[str, Any] | str) -> str:
    if isinstance(model, Mapping):
        # Another repository's name may be its owner's.
        public_repos = {HubWeights.from_name(name).repo for name in loader.list_bundled_configs("weights")}
        if model["repo"] in public_repos and re.fullmatch(r"[0-9a-f]{40}", model["revision"]):
            return f"`{model['repo']}`, revision `{model['revision'][:12]}`"
    elif is_component_reference(model):
        return _CUSTOM_COMPONENT
    elif model in _BUILT_IN_COMPONENTS or model in list_bundled_models():
        return f"`{model}`, part of vpjax"
    return _CUSTOM_MODEL


def _list_settings(job: _Job) -> Iterable[tuple[str, object]]:
    yield "system", _CUSTOM_COMPONENT if job.method == "custom" else job.config["system"]
    method_keys = _CASCADE_SETTINGS if job.method == "cascade" else _CONVERTER_SETTINGS
    for key in (*_COMMON_SETTINGS, *method_keys, *_SAMPLER_SETTINGS.get(job.get_value("voice"), ())):
        if (value := job.get_value(key)) is not None:
            yield key, value
    yield "diarize", "auto" if job.config.get("diarize") == "auto" else "none"
    yield "redact", "auto" if job.is_redacted else "none"


def _list_counts(
    job: _Job, status_counts: Mapping[str, int], audio_seconds: float, removed_span_count: int
) -> Iterable[tuple[str, object]]:
    for status, description in _STATUS_DESCRIPTIONS.items():
        if status == "ok" or status_counts.get(status):
            yield f"Files: {description}", status_counts.get(status, 0)
    minutes, seconds = divmod(round(audio_seconds), 60)
    yield "Duration of the recordings", f"{minutes // 60} h {minutes % 60} min {seconds} s"
    if job.is_redacted or removed_span_count:
        yield "Passages removed", removed_span_count


def _list_voice_risks(job: _Job) -> Iterable[str]:
    if job.keeps_picture:
        yield "**The picture is unchanged. Faces, places and visible text identify people.**"
    if job.keeps_names:
        yield "**File and directory names are unchanged, and may identify people.**"
    if job.method == "mcadams":
        yield "**This research baseline does not hide who is speaking.** Background sound remains too."
    if job.method == "converter":
        yield "**This research baseline gives the speaker away.** It keeps their timing, intonation and accent."
    if job.has_custom_voice:
        yield f"**It is not known whether {_CUSTOM_COMPONENT} hides who is speaking.** That must be measured."
    if job.method == "cascade":
        if job.config.get("voice") in ("pool", "noise"):
            yield "**The new voice depends on the original one, and can give the speaker away.**"
        yield {
            "words": "Pauses and the times of turns remain, and can match an output to its original.",
            "timing": "Rhythm and exact length remain. They are personal, and can match an output to its original.",
            "prosody": "Rhythm, intonation and exact length remain. They are personal, and can match an output to its "
            "original.",
        }[job.config["keep"]]
    if job.config.get("level") == "speaker":
        yield "A speaker has the same voice in all their recordings, so identifying one identifies them all."
    if job.is_diarized:
        yield "Words can be given to the wrong speaker, and overlapping speech can be lost."
    elif job.method == "cascade":
        yield "People who share a channel get one voice, unless their turns were labelled."


def _list_content_risks(job: _Job) -> Iterable[str]:
    if job.is_reviewed:
        yield "A personal detail that the transcripts left unmarked is spoken again."
    elif job.is_redacted:
        yield "Automatic detection misses some personal details, above all misheard ones. Those are spoken again."
        if job.has_custom_redactor:
            yield f"**It is not known which kinds of detail {_CUSTOM_COMPONENT} detects.**"
        elif kept_kinds := [text for kind, text in _REDACTED_KINDS.items() if kind not in job.redacted_kinds]:
            yield f"**No search was made for {_join_words(kept_kinds)}.**"
        if job.get_value("redaction.allow"):
            yield "The words on a list supplied for this job were exempt from removal."
    else:
        yield "**Spoken names, addresses and numbers were not removed automatically.**"
    yield "What is said remains. Events, places, occupations and a way of putting things can identify someone."
    if job.method == "cascade":
        check = "vpjax cannot tell how well" if job.is_reviewed else "This job has no record that"
        yield f"Misheard words sound as confident as correct ones. {check} the words were checked."
    if job.has_captions:
        yield "Captions make the words searchable, and show who spoke when."
    yield "The originals, the key and the job's private records link outputs to people, and must not be shared."
    yield "Whether the output is anonymous in law depends on its content and context. Check it before publication."
