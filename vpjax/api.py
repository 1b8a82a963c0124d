"""The Python interface for anonymizing arrays and files."""

import contextlib
import copy
import dataclasses
import functools
import os
import secrets
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from absl import logging
from numpy.typing import ArrayLike

from vpjax.audio.stream import AudioStream, convert_to_float_samples
from vpjax.batch.destination import choose_destination
from vpjax.batch.job import Job, System
from vpjax.batch.report import Report
from vpjax.batch.shards import Shard
from vpjax.batch.transcript_directory import TranscriptDirectory
from vpjax.batch.transcription import TranscriptionJob
from vpjax.config import loader
from vpjax.config.system import Keep, Level, load_config
from vpjax.data.corpus import Corpus
from vpjax.data.discovery import find_corpus
from vpjax.data.recording import Recording, group_references_by_speaker
from vpjax.errors import AudioError, DoubtfulResult, UsageError, WeakSystem
from vpjax.pipeline.systems import prepare_pipeline, prepare_transcriber
from vpjax.pipeline.user_components import describe_component, list_unidentified_components, load_user_components
from vpjax.pseudo_speakers.key import Key
from vpjax.redaction.terms import read_terms
from vpjax.utils import messages, path_checks
from vpjax.utils.files import parse_local_path
from vpjax.utils.plugins import is_component_reference

if TYPE_CHECKING:  # Some of these import JAX, which is slow and not needed to refuse bad input.
    from vpjax.asr.types import ASR
    from vpjax.diarization.types import Diarizer
    from vpjax.pipeline.types import SpeechTransform, TranscribeRecordings
    from vpjax.pseudo_speakers.types import PseudoSpeakerSampler
    from vpjax.redaction.types import Redactor
    from vpjax.text.types import G2P
    from vpjax.tts.types import TTS
    from vpjax.vocoder.types import VocoderBackend

PathLike = str | os.PathLike[str]


class Anonymizer:
    """Anonymizes arrays and files. The networks load on first use, so keep one instance for many calls.

    With one of your own objects, `files` resumes another instance's job only if the object has the same `fingerprint`
    attribute: a string that identifies its arguments and weights.

    Args:
        config: A bundled config's name, the path of a YAML file, or a transform as `package.module:Name`.
        keep: What passes from the source: `words`, `timing` or `prosody`.
        level: Whether each `utterance` or each `speaker` gets a pseudo-speaker.
        diarize: `auto` finds the speakers of a recording whose speakers are not given; `none` takes each channel as
            one person. The default system has `auto`.
        redact: `auto` removes names, addresses and identifying numbers; `none` keeps every word. The default system
            has `auto`.
        redact_terms: Further words and phrases to remove: a list of them, or the path of a text file.
        key_file: Holds the key that determines the pseudo-speakers, and is created if missing. Without it, the key
            is random.
        weights_dir: A directory to read the public weights from, instead of Hugging Face.
        overrides: Changes to the config, each like `a.b=c`.
        transform: Your own anonymization method, in place of `config`.
        diarizer: Your own diarizer, for recordings without speaker turns.
        asr: Your own ASR model, in place of the config's `recognizer`.
        redactor: Your own redactor, in place of the config's `redactor`.
        g2p: Your own G2P, in place of the config's `g2p`.
        sampler: Your own pseudo-speaker sampler, in place of the config's `voice`.
        tts: Your own TTS model, in place of the config's `synthesizer`.
        vocoder: Your own vocoder, in place of the config's `vocoder`.
    """

    def __init__(
        self,
        config: PathLike = "cascade",
        *,
        keep: Keep | None = None,
        level: Level | None = None,
        diarize: Literal["auto", "none"] | None = None,
        redact: Literal["auto", "none"] | None = None,
        redact_terms: PathLike | Iterable[str] | None = None,
        key_file: PathLike | None = None,
        weights_dir: PathLike | None = None,
        overrides: Iterable[str] = (),
        transform: "SpeechTransform | None" = None,
        diarizer: "Diarizer | None" = None,
        asr: "ASR | None" = None,
        redactor: "Redactor | None" = None,
        g2p: "G2P | None" = None,
        sampler: "PseudoSpeakerSampler | None" = None,
        tts: "TTS | None" = None,
        vocoder: "VocoderBackend | None" = None,
    ) -> None:
        if transform is not None:
            if config != "cascade":
                raise UsageError(f"`transform` replaces the whole system, so it takes no config={config}.")
            config = describe_component(transform)
        overrides = list(overrides)
        load_system = functools.partial(
            load_config, config, overrides, _parse_path(weights_dir), keep=keep, level=level
        )
        system_config = load_system()
        # A system that lacks a stage takes `none` for it, so that one command line serves every system.
        switches = {"diarize": diarize, "redact": redact}
        if switches := {
            key: value for key, value in switches.items() if value and (value != "none" or hasattr(system_config, key))
        }:
            system_config = load_system(**switches)
        self._terms_file = _parse_path(redact_terms) if isinstance(redact_terms, str | os.PathLike) else None
        if redact_terms is not None:
            system_config = _add_terms(
                system_config, read_terms(self._terms_file) if self._terms_file else redact_terms
            )
        self._is_keep_given = keep is not None or _sets_keep(config, overrides)
        objects = {
            "transform": transform,
            "diarizer": diarizer,
            "asr": asr,
            "redactor": redactor,
            "g2p": g2p,
            "sampler": sampler,
            "tts": tts,
            "vocoder": vocoder,
        }
        self.config, self._user_components = load_user_components(system_config, objects)
        self._key_file = _parse_path(key_file)
        self._build_pipeline = prepare_pipeline(self.config, self._user_components)
        if self.config.privacy_warning:
            warnings.warn(self.config.privacy_warning, WeakSystem, stacklevel=2)

    def __call__(
        self, samples: ArrayLike, rate: int, *, name: str | None = None, speaker: str | None = None, scope: str = ""
    ) -> np.ndarray:
        """Anonymizes one waveform. The default system removes names and numbers, and logs how many.

        Args:
            samples: [sample_count] or [sample_count, channels], as floating point, int16 or int32.
            rate: The sample rate in Hz.
            name: With the key and `scope`, determines the pseudo-speaker. Without a name, it is new on each call.
            speaker: Replaces `name` in that role at speaker level.
            scope: One key gives other pseudo-speakers in another scope.

        Returns:
            A float32 waveform with the same sample rate and channels.

        Raises:
            AudioError: The waveform can't be converted.
        """
        names = None if name is None else [name]
        speakers = None if speaker is None else [speaker]
        return self.arrays([samples], rate, names=names, speakers=speakers, scope=scope)[0]

    def arrays(
        self,
        clips: Sequence[ArrayLike],
        rate: int,
        *,
        names: Sequence[str] | None = None,
        speakers: Sequence[str] | None = None,
        scope: str = "",
    ) -> list[np.ndarray]:
        """Anonymizes several waveforms in batches.

        A system whose pseudo-speaker depends on the source's embedding computes that from a speaker's clips in
        this call.

        Args:
            clips: Waveforms, each [sample_count] or [sample_count, channels].
            rate: The sample rate of all clips in Hz.
            names: A name for each clip, as in `__call__`.
            speakers: A speaker for each clip. Required at speaker level.
            scope: One key gives other pseudo-speakers in another scope.

        Returns:
            A float32 waveform for each clip, with the same sample rate and channels.

        Raises:
            AudioError: A clip can't be converted.
        """
        if self.config.level == "speaker" and speakers is None:
            raise UsageError("At speaker level, pass each clip's speaker; got speakers=None.")
        for parameter, values in (("names", names), ("speakers", speakers)):
            if values is not None and len(values) != len(clips):
                raise UsageError(f"{parameter} has {len(values)} items; pass one for each of the {len(clips)} clips.")
        if rate != int(rate):
            raise UsageError(f"The sample rate {rate} is not a whole number.")

        arrays = [np.asarray(clip) for clip in clips]
        labels = [f"Clip {name}" for name in (range(len(arrays)) if names is None else names)]
        waveforms = [convert_to_float_samples(array, label) for array, label in zip(arrays, labels, strict=True)]
        recordings = _build_recordings(waveforms, int(rate), names, speakers, scope)
        outputs = []
        with contextlib.closing(self._system(recordings, self._array_key)) as results:
            for label, array, result in zip(labels, arrays, results, strict=True):
                try:
                    if isinstance(result, AudioError):
                        raise result
                    output = np.clip(result.stream.to_array(), -1, 1)
                except AudioError as error:
                    raise AudioError(f"{label}: {error}.") from None
                if result.quality.status == "doubtful":
                    warnings.warn(f"{label}: {result.quality.cause}.", DoubtfulResult, stacklevel=2)
                if span_count := result.quality.redacted_spans:
                    logging.warning('%s: removed %d span(s). Pass redact="none" to keep every word.', label, span_count)
                outputs.append(output[:, 0] if array.ndim == 1 else output)
        return outputs

    def files(
        self,
        input: PathLike,
        output: PathLike,
        *,
        scope: str | None = None,
        keep_names: bool = False,
        rttm: PathLike | None = None,
        shard: str = "0/1",
        private_dir: PathLike | None = None,
        progress: bool = False,
        audio_track: int | None = None,
        accept_new_weights: bool = False,
        transcripts: PathLike | None = None,
        captions: bool = False,
    ) -> Report:
        """Anonymizes files as `vpjax anonymize` does, resuming an earlier run with the same `output`.

        Args:
            input: An audio file, a directory of them, or a Kaldi directory.
            output: A directory or, for one input file, a name ending in .wav or .flac. For one video, .mp4 gives its
                picture with the new sound, at `keep="timing"` unless `keep` is `prosody`.
            scope: One key gives other names and pseudo-speakers in another scope. The default is the input
                directory's name.
            keep_names: Whether to keep file names and Kaldi ids, which may identify people.
            rttm: An RTTM file of speaker turns, to give each speaker in a conversation a pseudo-speaker.
            shard: `I/N` converts part I of N, counting from 0.
            private_dir: The directory for the key, the name map, the job state and the report.
            progress: Whether to show a progress bar and status messages on stderr.
            audio_track: The 0-based audio track of each input. The default is the container's default track.
            accept_new_weights: Whether to resume a job although a checkpoint has changed since it began.
            transcripts: A directory of corrected transcripts from `transcribe`, whose words, speakers and redactions
                are used as they are.
            captions: Whether to write a WebVTT and an RTTM file beside each output.

        Returns:
            The report. An input that fails doesn't raise: check `failed` and `unexpected` before sharing `output`.

        Raises:
            UsageError: A path, list or setting is invalid, or differs from that of the job being resumed.
        """
        if transcripts is not None or captions:
            self._check_has_words("--captions" if captions else "--transcripts")
        parsed_shard = Shard.parse(shard)
        output_path = parse_local_path(output)
        private_directory = _parse_path(private_dir)
        corpus = _find_inputs(input, rttm, audio_track)
        transcripts_path = _parse_path(transcripts)
        if transcripts_path and not path_checks.is_dir(transcripts_path):
            raise UsageError(
                f"--transcripts must be the directory that `vpjax transcribe` wrote, got {transcripts_path}."
            )
        name_sources = {"transcript directory": transcripts_path, "list of terms": self._terms_file}
        destination = choose_destination(corpus, output_path, private_directory, self._key_file, name_sources)
        anonymizer = self._video_anonymizer if destination.is_video else self
        transcript_directory = TranscriptDirectory(transcripts_path, corpus) if transcripts_path else None
        job = Job(
            anonymizer.config, corpus, destination, scope, keep_names, parsed_shard, transcript_directory, captions
        )
        key = parsed_shard.read_key(self._key_file)

        def run_system(recordings: Iterable[Recording], job_key: Key) -> Any:
            return anonymizer._system(recordings, job_key)  # The networks load only if there is something to convert.

        with messages.show_log_messages(progress):
            for reference in list_unidentified_components(self.config):
                logging.warning(
                    "%s has no `fingerprint` attribute, so only this Anonymizer can resume the job in %s. "
                    "Set it to a string that identifies the object's arguments and weights.",
                    reference,
                    output_path,
                )
            if transcript_directory:
                transcript_directory.warn_of_unmatched_files(ignored_directory=output_path)
            if destination.is_video:
                logging.warning("%s keeps the picture: faces and all else that is visible remain.", output_path)
            return job.run(run_system, key, progress, accept_new_weights)

    def transcribe(
        self,
        input: PathLike,
        output: PathLike,
        *,
        rttm: PathLike | None = None,
        progress: bool = False,
        audio_track: int | None = None,
    ) -> Report:
        """Writes transcripts to correct and pass to `files`, as `vpjax transcribe` does. None is ever replaced.

        Args:
            input: An audio file, a directory of them, or a Kaldi directory.
            output: The directory for each recording's WebVTT and RTTM file. They hold the spoken names.
            rttm: An RTTM file of speaker turns, in place of diarization.
            progress: Whether to show a progress bar and status messages on stderr.
            audio_track: The 0-based audio track of each input. The default is the container's default track.

        Returns:
            The report, which is not stored. An input that fails doesn't raise: check `failed`.

        Raises:
            UsageError: A path or list is invalid, or `output` is inside a job's output.
        """
        self._check_has_words("transcribe")
        with messages.show_log_messages(progress):
            job = TranscriptionJob(self.config, _find_inputs(input, rttm, audio_track), parse_local_path(output))
            # The networks load only if there is something to transcribe.
            return job.run(lambda recordings: self._transcriber(recordings), progress)

    def _check_has_words(self, feature: str) -> None:
        if not self.config.has_words:
            raise UsageError(f"{feature} needs a system that recognizes words, such as the default one.")

    @functools.cached_property
    def _transcriber(self) -> "TranscribeRecordings":
        return prepare_transcriber(self.config, self._user_components)()

    @functools.cached_property
    def _video_anonymizer(self) -> "Anonymizer":
        """An instance whose output follows the source's timing: this one, or a copy with `keep="timing"`."""
        if getattr(self.config, "keep", None) != "words":
            return self
        if self._is_keep_given:
            raise UsageError("A video needs the source's timing, so keep must be timing or prosody, got words.")
        anonymizer = copy.copy(self)
        vars(anonymizer).pop("_system", None)
        config = dataclasses.replace(self.config, keep="timing")
        anonymizer.config = config.with_source_digests(self.config.source_digests)
        anonymizer._build_pipeline = prepare_pipeline(anonymizer.config, self._user_components)
        return anonymizer

    @functools.cached_property
    def _system(self) -> System:
        return self._build_pipeline()

    @functools.cached_property
    def _array_key(self) -> Key:
        return Key.from_file(self._key_file) if self._key_file else Key.generate_random()


def _parse_path(path: PathLike | None) -> Path | None:
    return None if path is None else parse_local_path(path)


def _find_inputs(path: PathLike, rttm: PathLike | None, audio_track: int | None) -> Corpus:
    if audio_track is not None and (not isinstance(audio_track, int) or audio_track < 0):
        raise UsageError(f"audio_track must be an integer from 0 upwards, got {audio_track!r}.")
    return find_corpus(parse_local_path(path), _parse_path(rttm), audio_track=audio_track)


def _add_terms(config: Any, terms: Any) -> Any:
    """Returns `config` with `terms` added to its own. No message quotes them, since they are people's names."""
    if not config.has_words:
        raise UsageError("--redact_terms needs a system that recognizes words, such as the default one.")
    terms = tuple(terms)
    if not all(isinstance(term, str) for term in terms):
        raise UsageError("redact_terms must be a path or a list of strings.")
    redaction = dataclasses.replace(config.redaction, terms=(*config.redaction.terms, *terms))
    return dataclasses.replace(config, redaction=redaction)


def _sets_keep(config: PathLike, overrides: list[str]) -> bool:
    """Returns whether the user's own `config` file or `overrides` choose `keep`."""
    if is_component_reference(config) or os.fspath(config) in loader.list_bundled_configs("."):
        return "keep" in loader.apply_overrides({}, overrides)
    return "keep" in loader.read_config(config, ".", overrides)


def _build_recordings(
    waveforms: list[np.ndarray],
    sample_rate: int,
    names: Sequence[str] | None,
    speakers: Sequence[str] | None,
    scope: str,
) -> list[Recording]:
    openers = [functools.partial(_open_waveform, waveform, sample_rate) for waveform in waveforms]
    references = {} if speakers is None else group_references_by_speaker(zip(speakers, openers, strict=True))
    recordings = []
    for index, opener in enumerate(openers):
        speaker = None if speakers is None else str(speakers[index])
        recording = Recording(
            open=opener,
            scope=scope,
            name=secrets.token_hex() if names is None else str(names[index]),
            speaker=speaker,
            output_rate=sample_rate,
            reference_recordings=() if speaker is None else references[speaker],
        )
        recordings.append(recording)
    return recordings


def _open_waveform(waveform: np.ndarray, sample_rate: int) -> contextlib.AbstractContextManager[AudioStream]:
    return contextlib.nullcontext(AudioStream.from_array(waveform, sample_rate))
