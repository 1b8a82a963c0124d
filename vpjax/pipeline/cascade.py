"""The cascade: ASR recognizes the words, a redactor removes some, and TTS speaks the rest as a pseudo-speaker."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from vpjax.asr.window_merging import WINDOW_SECONDS
from vpjax.config.system import PhraseConfig
from vpjax.data.recording import Recording
from vpjax.diarization.types import SpeakerTrack
from vpjax.errors import AudioError
from vpjax.pipeline.captions import Captions
from vpjax.pipeline.phrase_synthesis import PhraseSegment, PhraseSynthesizer
from vpjax.pipeline.redaction import replace_spans
from vpjax.pipeline.scheduling import SpokenPhrase, find_turn_starts, schedule_phrases
from vpjax.pipeline.speech_analysis import AnalyzedSpeech, SpeechAnalyzer
from vpjax.pipeline.types import RecordingPlan, SpeechTransform, SynthesizedSegment
from vpjax.prosody.f0_transform import F0Range
from vpjax.pseudo_speakers.assignment import EmbedWaveforms, PseudoSpeakerAssigner
from vpjax.pseudo_speakers.key import Key
from vpjax.pseudo_speakers.types import KeyedRandom, PseudoSpeakerSampler
from vpjax.text.types import G2P
from vpjax.tts.phrasing import Phrase, split_into_phrases

_WORDLESS_OUTPUT_SECONDS = 0.5
_TIMED_TURN_SECONDS = 1.0  # With the source's timing, a longer pause is not synthesized.


@dataclasses.dataclass(eq=False, repr=False)
class _CascadePlan(RecordingPlan):
    """Without the source's timing, phrases get their times once their durations are known. Captions follow them."""

    speech: AnalyzedSpeech
    is_timed: bool
    cues: Captions = dataclasses.field(kw_only=True)  # type: ignore[assignment]

    def schedule_segments(self, segments: Iterator[SpokenPhrase]) -> Iterator[SynthesizedSegment]:
        if not self.is_timed:
            is_long = self.quality.seconds > WINDOW_SECONDS
            segments = schedule_phrases(segments, anchor_turns=is_long, anchor_all=len(self.speech.tracks) > 1)
        return self.cues.record_phrases(segments)


@dataclasses.dataclass(eq=False)
class CascadeTransform(SpeechTransform):
    """Anonymizes through words. Synthesis gets words and pseudo-speakers, and never the source's samples.

    Attributes:
        analyzer: Finds who says which words, and which to remove.
        g2p: Gives the words' phones.
        synthesizer: Speaks the phrases.
        sampler: Draws the pseudo-speakers.
        embed_waveforms: The speaker models, if the sampler may embed the source.
        phrase_config: Which pauses end a phrase or a turn.
        uses_pseudonyms: Whether a removed span is spoken as a keyed pseudonym.
        batch_seconds: How much speech to synthesize at a time.
    """

    analyzer: SpeechAnalyzer
    g2p: G2P
    synthesizer: PhraseSynthesizer
    sampler: PseudoSpeakerSampler
    embed_waveforms: EmbedWaveforms | None
    phrase_config: PhraseConfig
    uses_pseudonyms: bool = False
    batch_seconds: float = SpeechTransform.batch_seconds

    def __post_init__(self) -> None:
        self.sample_rate = self.synthesizer.tts.sample_rate
        self._is_timed = self.synthesizer.keep != "words"

    def analyze_recordings(
        self, recordings: Iterable[Recording], key: Key, level: str
    ) -> Iterator[RecordingPlan | AudioError]:
        """Yields the phrases to speak for each of the `recordings`, in the voices that `key` gives at `level`."""
        assigner = PseudoSpeakerAssigner(self.sampler, key, level, self.embed_waveforms)
        for speech in self.analyzer.analyze_recordings(recordings):
            try:
                if isinstance(speech, AudioError):
                    yield speech
                else:
                    yield self._plan_recording(self._replace_spans(speech, key, level), assigner)
            except AudioError as error:
                yield error

    def synthesize_segments(self, segments: Sequence[PhraseSegment]) -> list[SpokenPhrase]:
        """Returns each of the `segments` as spoken."""
        return self.synthesizer.synthesize_phrases(segments)

    def _replace_spans(self, speech: AnalyzedSpeech, key: Key, level: str) -> AnalyzedSpeech:
        """Returns `speech` without the removed words, so that nothing after this step can speak or write them."""
        rng = None
        if self.uses_pseudonyms:
            # A pseudonym that recurs links recordings, so it does so only where the voices do.
            recording = speech.recording
            rng = KeyedRandom(key, (recording.scope,) if level == "speaker" else recording.get_key_labels(level))
        tracks = [dataclasses.replace(track, words=replace_spans(track.words, rng)) for track in speech.tracks]
        return dataclasses.replace(speech, tracks=tracks)

    def _plan_recording(self, speech: AnalyzedSpeech, assigner: PseudoSpeakerAssigner) -> RecordingPlan:
        recording = speech.recording
        seconds = speech.quality.seconds
        speakers = assigner.assign_pseudo_speakers(recording, speech.tracks)
        segments = []
        for track_index, (track, speaker) in enumerate(zip(speech.tracks, speakers, strict=True)):
            f0_range = F0Range.from_contours(word.f0_hz for word in track.words)
            channels = recording.get_output_channels(track.channels)
            for phrase in self._split_track(track, speech.tracks, seconds):
                segments.append(PhraseSegment(phrase, speaker, track_index, channels, seconds, f0_range))
        segments.sort(key=lambda segment: segment.phrase.words[0].start)

        output_seconds: float | None = seconds
        if not self._is_timed:
            output_seconds = None if segments else min(_WORDLESS_OUTPUT_SECONDS, seconds)
        channel_count = 1 if recording.mono else speech.channel_count
        return _CascadePlan(
            recording,
            speech.quality,
            channel_count,
            segments,
            output_seconds,
            speech=speech,
            is_timed=self._is_timed,
            cues=Captions(speech, self._is_timed),
            text_spans=speech.text_spans,
        )

    def _split_track(self, track: SpeakerTrack, tracks: Sequence[SpeakerTrack], seconds: float) -> Iterator[Phrase]:
        """Yields the phrases of `track`. A removed span without a pseudonym is a phrase of its own."""
        if self._is_timed:
            turn_seconds = _TIMED_TURN_SECONDS
        elif len(tracks) > 1 or seconds > WINDOW_SECONDS:
            turn_seconds = self.phrase_config.turn_seconds
        else:
            turn_seconds = np.inf  # A short monologue is one turn, so that the length of its pauses does not pass.
        comma_seconds = self.phrase_config.comma_seconds
        turn_starts = find_turn_starts(track, tracks, turn_seconds, comma_seconds)

        for is_spoken, group in itertools.groupby(enumerate(track.words), key=lambda pair: bool(pair[1].text)):
            indices, words = zip(*group, strict=True)
            run_turn_starts = [turn_starts[index] for index in indices]
            if is_spoken:
                max_phones = self.synthesizer.tts.max_phones
                phrases = list(split_into_phrases(words, run_turn_starts, self.g2p, comma_seconds, max_phones))
                next_index = indices[-1] + 1
                if next_index < len(track.words) and not turn_starts[next_index]:
                    # The sentence continues into a removed span, so its intonation must not end it.
                    phrases[-1].word_phones[-1] = phrases[-1].word_phones[-1].removesuffix(".") + ","
                yield from phrases
            else:
                yield from (Phrase([word], [""], starts) for word, starts in zip(words, run_turn_starts, strict=True))
