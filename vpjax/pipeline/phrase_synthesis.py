"""The second half of a cascade: it speaks phrases as pseudo-speakers, and never gets the source's samples."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from vpjax.asr.phone_aligner import compute_token_spans
from vpjax.audio.loudness import compute_normalization_gain
from vpjax.config.system import Keep
from vpjax.pipeline.scheduling import SpokenPhrase
from vpjax.prosody.durations import fit_durations
from vpjax.prosody.f0_transform import F0Range, transfer_f0
from vpjax.pseudo_speakers.types import PseudoSpeaker
from vpjax.tts.phrasing import Phrase
from vpjax.tts.types import TTS, SynthesizedSpeech, TTSRequest

_PHONES_PER_SECOND = 15
_LOUDNESS_BLOCK_SAMPLES = 600
_FADE_SAMPLES = 240
_TONE_HZ = 800
_TONE_AMPLITUDE = 0.05
_UNTIMED_GAP_SECONDS = 0.5  # Without the source's timing, the length of a removed span does not pass.
_MIN_GAP_SECONDS = 0.1


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PhraseSegment:
    """A phrase, and how to speak it. It holds no audio, and no removed word.

    Attributes:
        phrase: The words and their phones. A removed span is one word without text or phones.
        speaker: The voice.
        track_index: Which of the recording's speakers says it.
        channels: The output channels.
        recording_seconds: The recording's duration, by which a timed phrase must end.
        source_f0_range: The source speaker's F0 range, with `keep: prosody`.
    """

    phrase: Phrase
    speaker: PseudoSpeaker
    track_index: int
    channels: tuple[int, ...]
    recording_seconds: float
    source_f0_range: F0Range | None

    @property
    def seconds(self) -> float:
        """An estimate of its duration."""
        return 1 + len(self.phrase.phones) / _PHONES_PER_SECOND


@dataclasses.dataclass(frozen=True)
class PhraseSynthesizer:
    """Turns phrases into waveforms.

    Attributes:
        tts: The TTS model.
        keep: What passes from the source: "words", "timing" or "prosody".
        uses_tone: Whether a removed span sounds as a tone, rather than as silence.
    """

    tts: TTS
    keep: Keep
    uses_tone: bool = True

    def synthesize_phrases(self, segments: Sequence[PhraseSegment]) -> list[SpokenPhrase]:
        """Returns each of the `segments` as spoken, with the source's timing and F0 if those are kept."""
        speech_segments = [segment for segment in segments if segment.phrase.phones]
        spoken_phrases = iter(self._speak(speech_segments) if speech_segments else [])
        return [next(spoken_phrases) if segment.phrase.phones else self._fill_gap(segment) for segment in segments]

    def _speak(self, segments: Sequence[PhraseSegment]) -> list[SpokenPhrase]:
        requests = [TTSRequest(segment.phrase.phones, segment.speaker, segment.phrase.text) for segment in segments]
        start_times = [0.0] * len(segments)
        if self.keep != "words":
            start_times = self._transfer_timing(segments, requests)
        if self.keep == "prosody":
            self._transfer_intonation(segments, requests, start_times)

        spoken_phrases = []
        for segment, start, speech in zip(segments, start_times, self.tts.synthesize_speech(requests), strict=True):
            interval = speech.speech_interval or (0.0, len(speech.waveform) / self.tts.sample_rate)
            spoken_phrase = SpokenPhrase(
                waveform=_normalize_loudness(speech.waveform),
                channels=segment.channels,
                start_seconds=start,
                phrase=segment.phrase,
                speech_interval=interval,
                word_intervals=_find_word_intervals(segment.phrase, speech, interval),
                track_index=segment.track_index,
            )
            spoken_phrases.append(spoken_phrase)
        return spoken_phrases

    def _fill_gap(self, segment: PhraseSegment) -> SpokenPhrase:
        """Returns the tone or the silence that stands for a removed span."""
        [word] = segment.phrase.words
        start = 0.0
        seconds = _UNTIMED_GAP_SECONDS
        if self.keep != "words":
            start = word.start
            seconds = max(word.end - word.start, _MIN_GAP_SECONDS)
        times = np.arange(round(seconds * self.tts.sample_rate)) / self.tts.sample_rate
        amplitude = _TONE_AMPLITUDE if self.uses_tone else 0.0
        waveform = _fade_edges((amplitude * np.sin(2 * np.pi * _TONE_HZ * times)).astype(np.float32))
        interval = (0.0, seconds)
        return SpokenPhrase(
            waveform, segment.channels, start, segment.phrase, interval, np.array([interval]), segment.track_index
        )

    def _transfer_timing(self, segments: Sequence[PhraseSegment], requests: Sequence[TTSRequest]) -> list[float]:
        """Sets each request's `durations`, and returns the second at which its waveform starts."""
        start_times = []
        for segment, request, predicted in zip(segments, requests, self.tts.predict_durations(requests), strict=True):
            request.durations, start_frame = fit_durations(
                segment.phrase, predicted, segment.recording_seconds, self.tts.frame_rate, self.tts.lead_seconds
            )
            start_times.append(start_frame / self.tts.frame_rate)
        return start_times

    def _transfer_intonation(
        self, segments: Sequence[PhraseSegment], requests: Sequence[TTSRequest], start_times: Sequence[float]
    ) -> None:
        """Sets each request's `f0_hz`."""
        speakers = list(dict.fromkeys(segment.speaker for segment in segments))
        calibration_contours = self.tts.predict_calibration_f0(speakers)
        target_ranges = {
            speaker: F0Range.from_contours([contour])
            for speaker, contour in zip(speakers, calibration_contours, strict=True)
        }
        predicted_contours = self.tts.predict_f0(requests)
        for segment, request, start, f0_hz in zip(segments, requests, start_times, predicted_contours, strict=True):
            source_range = segment.source_f0_range
            target_range = target_ranges[segment.speaker]
            if source_range and target_range:
                f0_hz = transfer_f0(f0_hz, self.tts.f0_rate, start, segment.phrase.words, source_range, target_range)
            request.f0_hz = f0_hz


def _normalize_loudness(waveform: np.ndarray) -> np.ndarray:
    """Returns `waveform` at the common speech level, faded in and out."""
    if not np.isfinite(waveform).all():
        return waveform  # The driver reports it.
    gain = compute_normalization_gain(waveform, min(_LOUDNESS_BLOCK_SAMPLES, len(waveform)))
    return _fade_edges(np.multiply(waveform, gain, dtype=np.float32))


def _fade_edges(waveform: np.ndarray) -> np.ndarray:
    """Fades `waveform` in and out, in place, so that it does not click."""
    fade = np.arange(min(_FADE_SAMPLES, len(waveform))) / _FADE_SAMPLES
    waveform[: len(fade)] *= fade
    waveform[::-1][: len(fade)] *= fade
    return waveform


def _find_word_intervals(phrase: Phrase, speech: SynthesizedSpeech, interval: tuple[float, float]) -> np.ndarray:
    """Returns the start and end of each word in seconds, `[words, 2]`. Without token times, they fill `interval`."""
    first_tokens, _ = compute_token_spans(phrase.word_phones)
    end_tokens = first_tokens + [len(phones.rstrip(",.")) for phones in phrase.word_phones]
    token_indices = np.stack([first_tokens, end_tokens], axis=1)
    if speech.token_starts is None:
        return np.interp(token_indices, [first_tokens[0], end_tokens[-1]], interval)
    return speech.token_starts[token_indices]
