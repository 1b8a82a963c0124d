"""The first half of a cascade: who says which words in a recording, and which of them must be removed."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from vpjax.asr.cue_alignment import align_cues
from vpjax.asr.long_form import LongFormTranscriber, RecordingTranscript
from vpjax.asr.types import ConfidenceThresholds
from vpjax.data.recording import ConversationPart, Recording
from vpjax.diarization.cue_speakers import label_cue_speakers
from vpjax.diarization.types import SpeakerTrack
from vpjax.diarization.word_tracks import find_word_tracks
from vpjax.errors import AudioError
from vpjax.pipeline import quality as quality_checks
from vpjax.pipeline.redaction import Passage, count_spans, mark_passages
from vpjax.pipeline.text_redaction import build_text_passage, find_text_spans, mark_text_passages
from vpjax.pipeline.types import QualityReport
from vpjax.redaction.types import Redactor, Span

type _Source = Recording | RecordingTranscript


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class AnalyzedSpeech:
    """All that a cascade knows of one recording. It holds no audio.

    Attributes:
        recording: The recording.
        quality: Its status.
        channel_count: Its number of channels.
        tracks: Each speaker's words, with the removed ones marked, in order of their first word.
        wordless_intervals: The start and end in seconds of each loud sound that held no words.
        text_spans: The spans to remove from `recording.text`.
    """

    recording: Recording
    quality: QualityReport
    channel_count: int
    tracks: Sequence[SpeakerTrack]
    wordless_intervals: Sequence[tuple[float, float]]
    text_spans: Sequence[Span] = ()


@dataclasses.dataclass(frozen=True)
class SpeechAnalyzer:
    """Transcribes recordings, or aligns their edited transcripts, and marks the words to remove.

    Attributes:
        transcriber: The ASR model and the aligner.
        thresholds: How to read the ASR model's confidences.
        redactor: Finds the words to remove; None keeps every word.
        term_redactor: Finds the user's terms. An edited transcript gets only these beside its own marks, so that its
            editor can restore a word.
    """

    transcriber: LongFormTranscriber
    thresholds: ConfidenceThresholds
    redactor: Redactor | None = None
    term_redactor: Redactor | None = None

    def analyze_recordings(self, recordings: Iterable[Recording]) -> Iterator[AnalyzedSpeech | AudioError]:
        """Yields the speech or the refusal of each of the `recordings`, in order, except those that are context."""
        for is_edited, group in itertools.groupby(recordings, key=lambda recording: recording.cues is not None):
            for conversation, sources in itertools.groupby(self._read_sources(group, is_edited), _get_conversation):
                if conversation is None:
                    for source in sources:
                        yield from self._analyze_conversation([source], is_edited)
                else:
                    yield from self._analyze_conversation(list(sources), is_edited)

    def _analyze_conversation(
        self, sources: Sequence[_Source], is_edited: bool
    ) -> Iterator[AnalyzedSpeech | AudioError]:
        results: list[AnalyzedSpeech | AudioError] = []
        for source in sources:
            try:
                results.append(
                    self._read_cues(source) if isinstance(source, Recording) else self._read_transcript(source)
                )
            except AudioError as error:
                results.append(error)
        try:
            redacted = iter(
                self._redact_speech([item for item in results if isinstance(item, AnalyzedSpeech)], is_edited)
            )
            results = [item if isinstance(item, AudioError) else next(redacted) for item in results]
        except AudioError as error:
            results = [error] * len(sources)
        for source, result in zip(sources, results, strict=True):
            part = _get_recording(source).part
            if not (part and part.is_context):
                yield result

    def _read_sources(self, recordings: Iterable[Recording], is_edited: bool) -> Iterable[_Source]:
        return recordings if is_edited else self.transcriber.transcribe_recordings(recordings)

    def _read_transcript(self, transcript: RecordingTranscript) -> AnalyzedSpeech:
        if transcript.error:
            raise transcript.error
        recording = transcript.recording
        tracks = find_word_tracks(transcript.channel_words, recording.turns)
        levels_db = np.concatenate(transcript.window_levels_db)
        quality = quality_checks.assess_quality(tracks, levels_db, transcript.seconds, self.thresholds)
        quality = quality_checks.add_turn_warnings(quality, recording)
        wordless_intervals = quality_checks.find_wordless_intervals(tracks, levels_db)
        return AnalyzedSpeech(recording, quality, len(transcript.channel_words), tracks, wordless_intervals)

    def _read_cues(self, recording: Recording) -> AnalyzedSpeech:
        aligned = align_cues(recording, self.transcriber.aligner, self.transcriber.batch_seconds)
        labels = label_cue_speakers(recording)
        tracks = []
        for (speaker, channel), words in aligned.speaker_words.items():
            channels = tuple(range(aligned.channel_count)) if channel is None else (channel,)
            tracks.append(SpeakerTrack(labels[speaker], channels, words))
        quality = QualityReport("ok", aligned.seconds)
        if not tracks:
            quality = QualityReport("silent", aligned.seconds, cause="its transcript has no words")
        wordless_intervals = [(cue.start, cue.end) for cue in recording.cues or () if not cue.words]
        return AnalyzedSpeech(recording, quality, aligned.channel_count, tracks, wordless_intervals)

    def _redact_speech(self, parts: Sequence[AnalyzedSpeech], is_edited: bool) -> list[AnalyzedSpeech]:
        """Marks the words to remove in the `parts` of one conversation, and in their published texts."""
        text_redactors = list(filter(None, [self.redactor, self.term_redactor]))
        spoken_redactors = list(filter(None, [self.term_redactor])) if is_edited else text_redactors
        spoken_passages = []
        text_passages = []
        for speech in parts:
            part = speech.recording.part or ConversationPart("", 0.0, "")
            for track in speech.tracks:
                spoken_passages.append(Passage(track.words, part.start_seconds, (part.speaker, track.label)))
            text_passages.append(
                build_text_passage(speech.recording.text, speech.quality.seconds, part.start_seconds, part.speaker)
            )
        marked_words = iter(mark_passages(spoken_passages, spoken_redactors))
        redacted = []
        for speech, text_kinds in zip(parts, mark_text_passages(text_passages, text_redactors), strict=True):
            tracks = [dataclasses.replace(track, words=next(marked_words)) for track in speech.tracks]
            quality = dataclasses.replace(speech.quality, redacted_spans=count_spans(tracks))
            text_spans = find_text_spans(speech.recording.text, text_kinds, tracks, is_edited)
            redacted.append(dataclasses.replace(speech, tracks=tracks, quality=quality, text_spans=text_spans))
        return redacted


def _get_recording(source: _Source) -> Recording:
    return source if isinstance(source, Recording) else source.recording


def _get_conversation(source: _Source) -> str | None:
    part = _get_recording(source).part
    return part.conversation if part else None
