"""Anonymizes a corpus into an output that can be handed over, resuming wherever an earlier run stopped."""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import json
import os
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import Any

from vpjax.audio.decode import DecodeDiagnostics
from vpjax.batch import job_settings
from vpjax.batch.conversations import Conversations
from vpjax.batch.destination import Destination, get_caption_paths
from vpjax.batch.finalizer import Finalizer
from vpjax.batch.inputs import AudioHasher, get_speaker, has_one_speaker
from vpjax.batch.journal import JournalEntry
from vpjax.batch.kaldi_lists import compute_text_digest
from vpjax.batch.naming import OutputFile, OutputNamer
from vpjax.batch.report import Report
from vpjax.batch.shards import Shard
from vpjax.batch.state import UNTRACKED_CAUSE, JobState
from vpjax.batch.transcript_directory import TranscriptDirectory
from vpjax.batch.writer import WorkItem, write_results
from vpjax.checkpoints import exports
from vpjax.config.system import SystemConfig
from vpjax.data.corpus import Corpus, Utterance
from vpjax.data.cues import Cue
from vpjax.data.recording import Recording, group_references_by_speaker
from vpjax.data.transcript_reader import read_transcript
from vpjax.errors import AudioError, UsageError
from vpjax.pipeline.types import AnonymizationResult
from vpjax.pseudo_speakers.key import Key

System = Callable[[Iterable[Recording], Key], Generator[AnonymizationResult | AudioError, None, None]]


class Job:
    """One shard's run over a corpus.

    Args:
        config: The system's config.
        corpus: The input.
        destination: The output and the private directory.
        scope: Separates the names and voices of jobs that use one key. None stands for the input directory's name.
        keep_names: Whether the output keeps the input's file names and ids.
        shard: The part of the corpus to convert.
        transcripts: The reviewed transcripts to speak, or None to run ASR.
        captions: Whether to write captions beside each output.
    """

    def __init__(
        self,
        config: SystemConfig,
        corpus: Corpus,
        destination: Destination,
        scope: str | None,
        keep_names: bool,
        shard: Shard,
        transcripts: TranscriptDirectory | None = None,
        captions: bool = False,
    ) -> None:
        self._config = config
        self._corpus = corpus
        self._destination = destination
        self._keep_names = keep_names
        self._shard = shard
        self._transcripts = transcripts
        self._captions = captions
        self._is_redacting = transcripts is not None or getattr(config, "redact", "none") != "none"
        self._scope = scope or Path(os.path.abspath(corpus.directory)).name  # noqa: PTH100 - a symlink keeps its name
        # Single files from many directories may share one output directory.
        self._stored_scope = scope if corpus.layout == "file" else self._scope
        self._state = JobState(destination, shard)
        self._hasher = AudioHasher()
        self._conversations = Conversations(corpus, config.level, self._is_redacting and not transcripts, self._hasher)
        self._reference_audio = group_references_by_speaker(
            (get_speaker(utterance, corpus), utterance.audio) for utterance in corpus.utterances
        )
        # Systems cache a speaker's embedding by these openers, so they are created once. Their diagnostics are
        # discarded, because damage in a reference must not fail the recording that is being converted.
        self._reference_openers = {
            speaker: tuple(functools.partial(audio.open, DecodeDiagnostics()) for audio in references)
            for speaker, references in self._reference_audio.items()
        }
        if config.level == "speaker":
            _check_speakers_known(corpus)

    def run(self, system: System, key: Key | None, show_progress: bool, accept_new_weights: bool = False) -> Report:
        """Converts the inputs of this shard that have no up-to-date output.

        Args:
            system: Converts recordings. It is not called if there is nothing to do.
            key: The user's key, or None for the one in the private directory.
            show_progress: Whether to show a progress bar on stderr.
            accept_new_weights: Whether to resume although a checkpoint has changed.

        Returns:
            The report of this shard's inputs, and of the files in the output that belong to no input.
        """
        finalizer = Finalizer(
            self._config, self._corpus, self._destination, self._state, self._keep_names, self._is_redacting
        )
        with self._state.open(self._collect_settings(), key, accept_new_weights) as job_key:
            with self._state.lock_shared_files():
                finalizer.check_lists_unedited()
            output_files = self._assign_output_files(job_key)
            self._check_no_review_is_dropped(output_files)
            shard_files = self._select_shard_files(output_files)
            items = list(filter(None, map(self._plan_work, shard_files)))
            try:
                if items:
                    self._convert_items(self._record_precision(items), system, job_key, show_progress)
            finally:
                with self._state.lock_shared_files():
                    report = finalizer.finalize_run(output_files, shard_files)
        return report

    def _select_shard_files(self, output_files: list[OutputFile]) -> list[OutputFile]:
        """Returns this shard's files. A conversation stays in one shard, which alone transcribes it."""
        group_ids = [self._conversations.get_group_id(file.utterance) for file in output_files]
        shard_group_ids = set(list(dict.fromkeys(group_ids))[self._shard.index :: self._shard.count])
        return [file for file, group_id in zip(output_files, group_ids, strict=True) if group_id in shard_group_ids]

    def _convert_items(self, items: list[WorkItem], system: System, key: Key, show_progress: bool) -> None:
        """Converts `items`. The rest of their conversations is read too, so that resuming changes no result."""
        pairs = self._conversations.add_context((item.file.utterance, item) for item in items)
        with contextlib.closing(system(itertools.starmap(self._build_recording, pairs), key)) as results:
            write_results(self._state, [item for _, item in pairs if item], results, show_progress)

    def _record_precision(self, items: list[WorkItem]) -> list[WorkItem]:
        """Adds to each item's entry what `precision` means on this machine, which may differ between shards."""
        if not hasattr(self._config, "precision"):
            return items
        from vpjax.runtime.precision import resolve_precision  # It imports JAX, which a finished job doesn't need.

        precision = resolve_precision(self._config.precision)
        return [dataclasses.replace(item, entry=dataclasses.replace(item.entry, precision=precision)) for item in items]

    def _collect_settings(self) -> dict[str, Any]:
        """Returns all that must stay the same for outputs to belong to one job."""
        return job_settings.serialize_settings(self._config) | {
            "scope": self._stored_scope,
            "keep_names": self._keep_names,
            job_settings.LAYOUT_KEY: self._corpus.layout,
            job_settings.WEIGHTS_KEY: exports.compute_model_sha256s(self._config.models),
        }

    def _assign_output_files(self, key: Key) -> list[OutputFile]:
        namer = OutputNamer(self._corpus, key, self._scope, self._config.level == "speaker", self._keep_names)
        output_files = namer.assign_output_files(self._state.journal)
        if self._destination.is_file:
            return [dataclasses.replace(output_files[0], path=self._destination.output.name)]
        return output_files

    def _check_no_review_is_dropped(self, output_files: list[OutputFile]) -> None:
        """Refuses to replace a reviewed output with one that may speak the words that the reviewer removed."""
        if self._transcripts:
            return
        for file in output_files:
            entries = self._state.journal.written.get(file.path, {}).values()
            if any(entry.has_transcript for entry in entries):
                raise UsageError(
                    f"{self._destination.output} was made from reviewed transcripts. Pass the same --transcripts, "
                    "or choose another --output."
                )

    def _plan_work(self, file: OutputFile) -> WorkItem | None:
        """Returns the work that `file` needs, or None if its output is up to date or can't be made."""
        journal = self._state.journal
        entry = JournalEntry(file.path, source=str(file.utterance.audio.path.resolve()))
        try:
            item = self._build_work_item(file, entry)
            entry = item.entry
            written_entry = self._find_replaceable_entry(entry)
            if item.has_captions:
                for output in get_caption_paths(file.path):
                    self._check_not_untracked(output)
        except AudioError as error:
            journal.append(dataclasses.replace(entry, status="failed", cause=str(error)))
            return None
        if written_entry is None:
            return item
        lacks_captions = item.has_captions and self._state.list_written_captions(file.path) != get_caption_paths(
            file.path
        )
        if written_entry.input_digest != entry.input_digest or lacks_captions:
            return dataclasses.replace(item, replaced_entry=written_entry)
        if journal.latest[file.path] is not written_entry:
            journal.append(written_entry)  # The input failed in between, and has been restored.
        return None

    def _build_work_item(self, file: OutputFile, entry: JournalEntry) -> WorkItem:
        utterance = file.utterance
        cues = self._read_cues(utterance)
        text_digest = compute_text_digest(utterance.text) if self._is_redacting and utterance.text else ""
        entry = dataclasses.replace(
            entry,
            # The input is hashed before it is decoded, so that the next run notices a change during this one.
            input_digest=self._compute_input_digest(utterance, cues, text_digest),
            redacted_spans=0 if self._is_redacting else None,
            has_transcript=cues is not None,
            text_digest=text_digest,
        )
        # Captions that exist are kept up to date, also by a run that doesn't ask for them.
        has_captions = self._captions or bool(self._state.list_written_captions(file.path))
        return WorkItem(file, entry, cues=cues, has_captions=has_captions)

    def _read_cues(self, utterance: Utterance) -> tuple[Cue, ...] | None:
        if self._transcripts is None:
            return None
        try:
            path = self._transcripts.find_transcript(utterance)
            if path is None:
                expected_path = self._transcripts.get_new_path(utterance, ".vtt")
                raise AudioError(f"it has no transcript at {expected_path}; `vpjax transcribe` writes the missing ones")
            return read_transcript(path, self._hasher.compute_short_digest(utterance.audio))
        except UsageError as error:
            raise AudioError(str(error).removesuffix(".")) from None

    def _find_replaceable_entry(self, entry: JournalEntry) -> JournalEntry | None:
        """Returns the entry of the file at the path of the planned `entry`, or None if there is nothing to compare.

        Raises:
            AudioError: The file there must not be replaced.
        """
        written_entry = self._state.find_written_entry(entry.output)
        if written_entry is None:
            self._check_not_untracked(entry.output)
        elif written_entry.input_digest != entry.input_digest and written_entry.source != entry.source:
            path = self._destination.directory / entry.output
            cause = f"{path} was made from {written_entry.source}, not {entry.source}"
            if self._corpus.layout == "file":
                raise UsageError(f"{cause}. Choose another output.")
            raise AudioError(cause)
        return written_entry

    def _check_not_untracked(self, output: str) -> None:
        if self._state.is_resumed and output not in self._state.journal.written:
            return  # The journal may have lost its entry. An identical result restores it.
        if self._state.is_untracked(output):
            raise AudioError(f"{self._destination.directory / output}: {UNTRACKED_CAUSE}")

    def _compute_input_digest(self, utterance: Utterance, cues: tuple[Cue, ...] | None, text_digest: str) -> str:
        """Hashes all that determines the output of `utterance`, apart from the settings. This is a stored format."""
        turns = [(turn.start, turn.end, turn.speaker, turn.channel) for turn in utterance.turns]
        speaker = get_speaker(utterance, self._corpus) if self._config.level == "speaker" else None
        fields = [*self._hasher.describe_audio(utterance.audio), speaker, turns]
        if self._config.uses_source_embedding:
            # These determine the pseudo-speaker, which must be the same in all of a speaker's outputs.
            references = self._reference_audio[speaker] if speaker and not turns else ()
            fields += [utterance.sex, *map(self._hasher.describe_audio, references)]
        if cues is not None:
            fields.append({"cues": list(map(_describe_cue, cues))})
        elif getattr(self._config, "diarize", "none") != "none":
            fields.append({"one speaker": has_one_speaker(utterance, self._corpus, self._config.level)})
        if text_digest:
            fields.append({"text": text_digest})
        if conversation_digest := self._conversations.compute_digest(utterance):
            fields.append({"conversation": conversation_digest})
        return hashlib.sha256(json.dumps(fields).encode()).hexdigest()

    def _build_recording(self, utterance: Utterance, item: WorkItem | None) -> Recording:
        """Returns the recording of `utterance`, which without an `item` is only context."""
        speaker = get_speaker(utterance, self._corpus)
        return Recording(
            open=functools.partial(utterance.audio.open, item.diagnostics if item else DecodeDiagnostics()),
            scope=self._scope,
            name=item.file.voice_name if item else utterance.id,
            speaker=speaker,
            output_rate=self._config.sample_rate,
            turns=utterance.turns,
            mono=self._corpus.layout == "kaldi",
            sex=utterance.sex,
            reference_recordings=self._reference_openers[str(speaker)],
            has_one_speaker=has_one_speaker(utterance, self._corpus, self._config.level),
            cues=item.cues if item else None,
            text=utterance.text if self._is_redacting else "",
            part=self._conversations.build_part(utterance, is_context=item is None),
        )


def _check_speakers_known(corpus: Corpus) -> None:
    for utterance in corpus.utterances:
        if get_speaker(utterance, corpus) is None and not utterance.turns:
            remedy = "List it in utt2spk" if corpus.layout == "kaldi" else "Give each speaker a subdirectory"
            raise UsageError(f"--level=speaker needs the speaker of {utterance.id} in {corpus.directory}. {remedy}.")


def _describe_cue(cue: Cue) -> list[object]:
    return [cue.start, cue.end, cue.speaker, cue.channel, [(word.text, word.redaction) for word in cue.words]]
