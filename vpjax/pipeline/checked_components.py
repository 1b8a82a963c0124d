"""Wraps each of a user's components in one that checks its results against the protocol.

No message quotes a word, since transcripts stay out of logs.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from vpjax.asr.types import ASR, Transcript, Word
from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.data.recording import Recording
from vpjax.data.rttm import Turn
from vpjax.diarization.types import Diarizer
from vpjax.errors import AudioError, UsageError
from vpjax.features.stft import MEL_FRAME_RATE
from vpjax.pipeline.return_checks import validate_float_vector, validate_list
from vpjax.pseudo_speakers.types import GetSource, KeyedRandom, PseudoSpeaker, PseudoSpeakerSampler
from vpjax.redaction.types import KINDS, Redactor, Span
from vpjax.text.tokenization import PUNCTUATION
from vpjax.text.types import G2P, Variant
from vpjax.tts.types import TTS, SynthesizedSpeech, TTSRequest
from vpjax.vocoder.types import Frames, VocoderBackend

_MAX_WORD_OVERRUN_SECONDS = 0.5  # An ASR model's last frame may end after the waveform.
_MAX_VOCODER_ERROR_FRAMES = 4  # Vocoders differ in how they pad the edges.
_F0_QUANTILE_COUNT = 50


class CheckedASR(ASR):
    """Checks the words of `asr` and their times, and strips the spaces and punctuation around each word."""

    def __init__(self, asr: ASR) -> None:
        self._asr = asr
        self.languages = asr.languages
        self.thresholds = asr.thresholds

    def transcribe_waveforms(self, waveforms: Sequence[np.ndarray]) -> list[Transcript]:
        """Returns a checked transcript for each of the `waveforms`."""
        # The aligner reads the waveforms afterwards, so the model gets copies.
        results = self._asr.transcribe_waveforms([waveform.copy() for waveform in waveforms])
        transcripts = validate_list(results, Transcript, len(waveforms), "transcribe_waveforms")
        return list(map(_validate_transcript, transcripts, waveforms))


class CheckedG2P(G2P):
    """Checks that `g2p` returns a string for each word."""

    def __init__(self, g2p: G2P) -> None:
        self._g2p = g2p
        self.language = g2p.language
        self.phone_inventory = frozenset(g2p.phone_inventory)

    def phonemize_words(self, words: Sequence[str], fixed_phones: Sequence[str | None]) -> list[str]:
        """Returns the phones of each of the `words`, or its `fixed_phones` where those are not None."""
        word_phones = validate_list(self._g2p.phonemize_words(words, fixed_phones), str, len(words), "phonemize_words")
        return [fixed or phones for fixed, phones in zip(fixed_phones, word_phones, strict=True)]

    def list_variants(self, words: Sequence[str]) -> dict[int, list[Variant]]:
        """Returns the pronunciations between which the audio may choose, by index in `words`."""
        return self._g2p.list_variants(words)


class CheckedSampler(PseudoSpeakerSampler):
    """Checks that `sampler` is deterministic, and that its embeddings have `embedding_size` values, if that is set."""

    def __init__(self, sampler: PseudoSpeakerSampler, embedding_size: int | None) -> None:
        self._sampler = sampler
        self._embedding_size = embedding_size
        self._is_known_deterministic = False
        self.embedding_space = sampler.embedding_space
        self.candidate_count = sampler.candidate_count
        self.distance_norm = sampler.distance_norm

    def sample_speaker(self, rng: KeyedRandom, get_source: GetSource) -> PseudoSpeaker:
        """Returns the checked pseudo-speaker for `rng` and `get_source`. The first one is sampled twice."""
        speaker = self._validate_speaker(self._sampler.sample_speaker(rng, get_source))
        if not self._is_known_deterministic:
            repeated_speaker = self._validate_speaker(self._sampler.sample_speaker(rng, get_source))
            if not np.allclose(speaker.embedding, repeated_speaker.embedding, atol=1e-4):
                raise UsageError(
                    "sample_speaker returned two embeddings for one rng, so the key would not determine the voices. "
                    "Draw all random numbers from rng."
                )
            self._is_known_deterministic = True
        return speaker

    def _validate_speaker(self, speaker: object) -> PseudoSpeaker:
        if not isinstance(speaker, PseudoSpeaker):
            raise UsageError(f"sample_speaker must return a vpjax.PseudoSpeaker, not {type(speaker).__name__}.")
        embedding = validate_float_vector(speaker.embedding, "The embedding from sample_speaker")
        if self._embedding_size not in (None, len(embedding)):
            raise UsageError(
                f"The embedding from sample_speaker has {len(embedding)} values, and the synthesizer takes "
                f"{self._embedding_size}."
            )
        if not np.isfinite(embedding).all():
            raise UsageError("The embedding from sample_speaker has NaN or infinite values.")
        if speaker.f0_quantiles_hz is None:
            return PseudoSpeaker(embedding)

        quantiles_hz = np.asarray(speaker.f0_quantiles_hz, float)
        if quantiles_hz.shape != (_F0_QUANTILE_COUNT,):
            raise UsageError(f"f0_quantiles_hz must have shape ({_F0_QUANTILE_COUNT},), not {quantiles_hz.shape}.")
        if not (np.isfinite(quantiles_hz) & (quantiles_hz > 0)).all():
            raise UsageError(f"f0_quantiles_hz must be positive and finite, but its minimum is {quantiles_hz.min()}.")
        return PseudoSpeaker(embedding, quantiles_hz)


class CheckedTTS(TTS):
    """Checks that the requests fit `tts`, and that its results fit the requests."""

    def __init__(self, tts: TTS) -> None:
        self._tts = tts
        self.sample_rate = tts.sample_rate
        self.frame_rate = tts.frame_rate
        self.f0_rate = tts.f0_rate
        self.lead_seconds = tts.lead_seconds
        self.max_phones = tts.max_phones
        self.phone_inventory = frozenset(tts.phone_inventory)
        self.embedding_space = tts.embedding_space

    def synthesize_speech(self, requests: Sequence[TTSRequest]) -> list[SynthesizedSpeech]:
        """Returns the checked speech of each of the `requests`."""
        self._check_lengths(requests)
        results = self._tts.synthesize_speech(requests)
        checked_results = []
        results = validate_list(results, SynthesizedSpeech, len(requests), "synthesize_speech")
        for request, speech in zip(requests, results, strict=True):
            waveform = validate_float_vector(speech.waveform, "A waveform from synthesize_speech")
            if not len(waveform):
                raise AudioError("the synthesizer returned no samples")
            seconds = len(waveform) / self.sample_rate
            start, end = speech.speech_interval or (0, seconds)
            if not start <= end <= seconds + 1 / self.frame_rate:
                raise UsageError(
                    f"speech_interval must be a start and an end in seconds, within the waveform's {seconds:.2f} s, "
                    f"not {speech.speech_interval}."
                )
            token_starts = None if speech.token_starts is None else np.asarray(speech.token_starts, float)
            if token_starts is not None and token_starts.shape != (len(request.phones) + 2,):
                raise UsageError(f"token_starts must have shape [len(phones) + 2], not {token_starts.shape}.")
            checked_results.append(SynthesizedSpeech(waveform, speech.speech_interval, token_starts))
        return checked_results

    def predict_durations(self, requests: Sequence[TTSRequest]) -> list[np.ndarray]:
        """Returns the checked frames of each token, for each of the `requests`."""
        self._check_lengths(requests)
        results = validate_list(self._tts.predict_durations(requests), object, len(requests), "predict_durations")
        durations = [np.asarray(result) for result in results]
        for request, frame_counts in zip(requests, durations, strict=True):
            expected_shape = (len(request.phones) + 2,)
            if frame_counts.shape != expected_shape:
                raise UsageError(
                    f"predict_durations must return shape [len(phones) + 2], here {expected_shape}, "
                    f"not {frame_counts.shape}."
                )
        return durations

    def predict_f0(self, requests: Sequence[TTSRequest]) -> list[np.ndarray]:
        """Returns the checked F0 contour of each of the `requests`."""
        return _validate_contours(self._tts.predict_f0(requests), len(requests), "predict_f0")

    def predict_calibration_f0(self, speakers: Sequence[PseudoSpeaker]) -> list[np.ndarray]:
        """Returns the checked F0 contour of the calibration sentence for each of the `speakers`."""
        return _validate_contours(self._tts.predict_calibration_f0(speakers), len(speakers), "predict_f0")

    def _check_lengths(self, requests: Sequence[TTSRequest]) -> None:
        for request in requests:
            if len(request.phones) > self.max_phones:  # Phrases are split between words, so this is one word.
                raise AudioError(
                    f"it has a word of {len(request.phones) - 1} phones, and the TTS model has "
                    f"max_phones={self.max_phones}"
                )


class CheckedVocoder(VocoderBackend):
    """Checks that each waveform of `vocoder` is as long as its frames."""

    def __init__(self, vocoder: VocoderBackend) -> None:
        self._vocoder = vocoder
        self.rate = vocoder.rate

    def render(self, utterances: Iterable[Frames]) -> list[np.ndarray]:
        """Returns a waveform of exactly the duration of each of the `utterances`."""
        utterances = list(utterances)
        results = validate_list(self._vocoder.render(utterances), object, len(utterances), "render")
        samples_per_frame = self.rate / MEL_FRAME_RATE
        waveforms = []
        for frames, result in zip(utterances, results, strict=True):
            waveform = validate_float_vector(result, "A waveform from render")
            sample_count = round(len(frames.hz) * samples_per_frame)
            if abs(len(waveform) - sample_count) > _MAX_VOCODER_ERROR_FRAMES * samples_per_frame:
                raise UsageError(
                    f"render must return {sample_count} samples for {len(frames.hz)} frames at rate={self.rate}, "
                    f"not {len(waveform)}."
                )
            waveforms.append(np.pad(waveform[:sample_count], (0, max(sample_count - len(waveform), 0))))
        return waveforms


class CheckedDiarizer(Diarizer):
    """Checks and sorts the turns of `diarizer`."""

    def __init__(self, diarizer: Diarizer) -> None:
        self._diarizer = diarizer
        self.max_speakers = diarizer.max_speakers

    def diarize_recording(self, recording: Recording) -> list[Turn]:
        """Returns the turns of `recording`, in order of time."""
        turns = validate_list(self._diarizer.diarize_recording(recording), Turn, None, "diarize_recording")
        for turn in turns:
            if not 0 <= turn.start <= turn.end < np.inf:
                raise UsageError(f"A turn needs 0 <= start <= end, but has start={turn.start} and end={turn.end}.")
            if not isinstance(turn.speaker, str):
                raise UsageError(f"A turn's speaker must be a string, not {turn.speaker!r}.")
        return sorted(turns)


class CheckedRedactor(Redactor):
    """Checks that the spans of `redactor` lie within the words, since a wrong index would leave a name in."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor

    def find_spans(self, words: Sequence[Word], speakers: Sequence[int]) -> list[Span]:
        """Returns the checked spans of `words`, which `speakers` said."""
        spans = validate_list(self._redactor.find_spans(words, speakers), Span, None, "find_spans")
        for span in spans:
            if not 0 <= span.first_index < span.end_index <= len(words):
                raise UsageError(f"A span needs 0 <= first_index < end_index <= {len(words)}, but is {span}.")
            if span.kind not in KINDS:
                raise UsageError(f"A span's kind must be among {', '.join(KINDS)}, not {span.kind!r}.")
        return spans


def _validate_transcript(transcript: Transcript, waveform: np.ndarray) -> Transcript:
    if np.isnan(transcript.confidence) or not transcript.words:  # The caller handles both.
        return transcript
    seconds = len(waveform) / SAMPLE_RATE
    words = []
    for index, word in enumerate(validate_list(transcript.words, Word, None, "Transcript.words")):
        label = f"Word {index} from transcribe_waveforms"
        if not 0 <= word.start <= word.end <= seconds + _MAX_WORD_OVERRUN_SECONDS:
            raise UsageError(
                f"{label} has start={word.start} and end={word.end}. They must be in order, and in seconds from the "
                f"start of the waveform, which lasts {seconds:.2f} s."
            )
        if not 0 <= word.confidence <= 1:
            raise UsageError(f"{label} has confidence={word.confidence}, which must be a probability from 0 to 1.")
        if len(word.text.split()) > 1:
            raise UsageError(f"{label} has spaces inside its text. Return a separate Word for each word.")
        if any(character.isalnum() for character in word.text):
            words.append(dataclasses.replace(word, text=word.text.strip().strip(PUNCTUATION + '"')))
    for word, next_word in itertools.pairwise(words):
        if next_word.start < word.start:
            raise UsageError(
                f"The words from transcribe_waveforms must be in order of time, but start={next_word.start} "
                f"follows start={word.start}."
            )
    return Transcript.from_words(words)


def _validate_contours(contours: object, count: int, method: str) -> list[np.ndarray]:
    contour_list = validate_list(contours, object, count, method)
    return [validate_float_vector(contour, f"A contour from {method}") for contour in contour_list]
