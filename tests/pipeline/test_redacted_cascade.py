"""Tests of redaction, captions and edited transcripts in the cascade, with fake models."""

import dataclasses

import numpy as np
import pytest
from helpers import build_recording, build_words

from vpjax.asr.long_form import LongFormTranscriber
from vpjax.asr.types import ASR, Transcript
from vpjax.config.system import PhraseConfig
from vpjax.data.cues import Cue, CueWord
from vpjax.data.recording import ConversationPart
from vpjax.data.rttm import Turn
from vpjax.diarization.types import Diarizer
from vpjax.errors import AudioError
from vpjax.pipeline.captions import build_review_cues
from vpjax.pipeline.cascade import CascadeTransform
from vpjax.pipeline.driver import Pipeline
from vpjax.pipeline.phrase_synthesis import PhraseSynthesizer
from vpjax.pipeline.speech_analysis import SpeechAnalyzer
from vpjax.pseudo_speakers.gaussian import GaussianSampler
from vpjax.pseudo_speakers.key import Key
from vpjax.redaction.redactor import PiiRedactor
from vpjax.redaction.types import Redactor, Span
from vpjax.text.english_g2p import EnglishG2P, phonemize_english
from vpjax.tts.types import TTS, SynthesizedSpeech

TEXT = "my name is zebedee quist and i live here"
NAME_START = 1.7
NAME_END = 2.46
NOISE = np.random.default_rng(0).normal(0, 0.1, 70000)


class FixedASR(ASR):
    def transcribe_waveforms(self, waveforms):
        words = build_words(TEXT, start=0.5, step=0.4, level_db=-10)
        return [Transcript.from_words(words if len(waveform) > 64000 else []) for waveform in waveforms]


class IdentityAligner:
    def align_transcripts(self, waveforms, transcripts, slack_seconds=0):
        return transcripts


class NameRedactor(Redactor):
    def find_spans(self, words, speakers):
        names = ("zebedee", "quist")
        return [Span(index, index + 1, "person") for index, word in enumerate(words) if word.text.lower() in names]


class RecordingTTS(TTS):
    """Speaks a 200 Hz tone for 50 ms a token, between silences, and keeps its requests."""

    def __init__(self):
        self.requests = []

    def predict_durations(self, requests):
        return [np.full(len(request.phones) + 2, 5.0) for request in requests]

    def synthesize_speech(self, requests):
        self.requests += requests
        results = []
        for request, predicted in zip(requests, self.predict_durations(requests), strict=True):
            durations = (predicted if request.durations is None else request.durations).astype(int)
            waveform = np.sin(2 * np.pi * 200 * np.arange(160 * durations.sum()) / 16000)
            waveform[: 160 * durations[0]] = 0
            waveform[160 * durations[:-2].sum() :] = 0
            starts = (np.cumsum(durations) - durations) / 100
            results.append(SynthesizedSpeech(waveform, (starts[1], starts[-2]), starts))
        return results


@dataclasses.dataclass
class FixedDiarizer(Diarizer):
    turns: list[Turn]
    max_speakers: int | None = None

    def diarize_recording(self, recording):
        return self.turns


def build_analyzer():
    return SpeechAnalyzer(LongFormTranscriber(FixedASR(), IdentityAligner(), 32), ASR.thresholds, NameRedactor())


def run_cascade(keep="words", replacement="tone", diarizer=None, seed=0, samples=NOISE, **fields):
    """Returns the result, its samples and the TTS requests."""
    tts = RecordingTTS()
    synthesizer = PhraseSynthesizer(tts, keep, uses_tone=replacement == "tone")
    transform = CascadeTransform(
        build_analyzer(),
        EnglishG2P(),
        synthesizer,
        GaussianSampler(),
        None,
        PhraseConfig(0.25, 1.5),
        uses_pseudonyms=replacement == "pseudonym",
    )
    results = Pipeline(transform, "utterance", diarizer)([build_recording(samples, **fields)], Key.from_seed(seed))
    result = next(results)
    if isinstance(result, AudioError):
        raise result
    return result, result.stream.to_array(), tts.requests


def find_tone_interval(samples):
    """Returns the first and last second at which the 800 Hz tone sounds."""
    frames = samples[: len(samples) // 320 * 320, 0].reshape(-1, 320)
    indices = np.flatnonzero(np.abs(np.fft.rfft(frames))[:, 16] > 6)
    return indices[0] / 50, (indices[-1] + 1) / 50


def build_cue(start, end, speaker, text, **fields):
    words = tuple(CueWord(word.strip("*"), redaction="person" if "*" in word else "") for word in text.split())
    return Cue(start, end, speaker, words, **fields)


def list_caption_texts(result):
    return [word.text for cue in result.cues for word in cue.words]


@pytest.mark.parametrize("replacement", ["tone", "silence", "pseudonym"])
@pytest.mark.parametrize("keep", ["words", "timing"])
def test_a_removed_span_reaches_neither_the_tts_model_nor_the_captions(keep, replacement):
    result, _, requests = run_cascade(keep, replacement)
    spoken = " ".join(f"{request.text} {request.phones}" for request in requests)
    for name in ("zebedee", "quist"):
        assert name not in spoken
        assert phonemize_english([name])[0] not in spoken
        assert name not in list_caption_texts(result)
    assert "live here" in spoken
    assert result.quality.redacted_spans == 1
    assert {word.redaction for cue in result.cues for word in cue.words} == {"", "person"}


def test_with_timing_the_tone_covers_the_removed_words():
    _, samples, _ = run_cascade("timing")
    assert len(samples) == len(NOISE)
    assert find_tone_interval(samples) == pytest.approx((NAME_START, NAME_END), abs=0.04)


def test_without_timing_the_tone_hides_the_length_of_the_removed_words():
    start, end = find_tone_interval(run_cascade("words")[1])
    assert end - start == pytest.approx(0.5, abs=0.04)


def test_silence_replaces_the_removed_words():
    _, samples, _ = run_cascade("timing", "silence")
    assert not samples[round((NAME_START + 0.1) * 16000) : round(NAME_END * 16000)].any()


def test_the_key_chooses_the_pseudonym():
    first, again, other = (list_caption_texts(run_cascade(replacement="pseudonym", seed=seed)[0]) for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize("keep", ["words", "timing"])
def test_a_caption_starts_when_the_output_does(keep):
    result, samples, _ = run_cascade(keep)
    first_cue = next(cue for cue in result.cues if cue.words)
    assert first_cue.start == pytest.approx(np.flatnonzero(samples)[0] / 16000, abs=0.01)


def test_loud_sound_without_words_gets_a_cue():
    result, _, _ = run_cascade("timing", samples=np.tile(NOISE, 2))
    assert (4.2, 8.7) in [(cue.start, cue.end) for cue in result.cues if not cue.words]


def test_a_published_text_loses_the_same_names():
    result, _, _ = run_cascade(text="MY NAME IS ZEBEDEE QUIST'S, HERE")
    assert result.text_spans == [Span(3, 5, "person")]


def test_diarized_speakers_get_distinct_voices_and_neutral_labels():
    diarizer = FixedDiarizer([Turn(0, 2.5, "zoe"), Turn(2.5, 5, "ann")])
    result, _, requests = run_cascade(diarizer=diarizer)
    assert requests[0].speaker is not requests[1].speaker
    assert [cue.speaker for cue in result.cues if cue.words] == ["Speaker 1", "Speaker 2"]


def test_a_recording_with_a_known_speaker_is_not_diarized():
    diarizer = FixedDiarizer([Turn(0, 2.5, "zoe"), Turn(2.5, 5, "ann")])
    _, _, requests = run_cascade(diarizer=diarizer, has_one_speaker=True)
    assert requests[0].speaker is requests[1].speaker


def test_overlapped_speech_is_reported_with_its_time():
    result, _, _ = run_cascade(diarizer=FixedDiarizer([Turn(0, 3, "a"), Turn(2, 4, "b"), Turn(3.9, 4.3, "a")]))
    assert result.quality.status == "doubtful"
    assert "at once on one channel in 2.0 to 3.0 s, where" in result.quality.cause


def test_reaching_the_diarizers_limit_is_reported():
    result, _, _ = run_cascade(diarizer=FixedDiarizer([Turn(0, 2.5, "a"), Turn(2.5, 5, "b")], max_speakers=2))
    assert "found 2 people" in result.quality.cause


def test_a_transcript_for_review_keeps_the_marked_words():
    [speech] = build_analyzer().analyze_recordings([build_recording(NOISE)])
    [cue] = [cue for cue in build_review_cues(speech) if cue.words]
    assert " ".join(word.text for word in cue.words) == TEXT
    assert [word.text for word in cue.words if word.redaction] == ["zebedee", "quist"]


@pytest.mark.parametrize("keep", ["words", "timing"])
def test_an_edited_transcript_decides_the_words_speakers_and_redactions(keep):
    cues = (build_cue(2.5, 4, "Bob Real", "hello *ann*"), build_cue(0.5, 2, "Ann Real", "hello zebedee"))
    result, _, requests = run_cascade(keep, cues=cues)
    assert [request.text for request in requests] == ["hello zebedee.", "hello,"]
    assert requests[0].speaker is not requests[1].speaker
    assert {cue.speaker for cue in result.cues} == {"Speaker 1", "Speaker 2"}
    assert result.quality.redacted_spans == 1


def test_an_edited_transcript_of_one_speaker_keeps_the_voice():
    _, _, [edited_request] = run_cascade(cues=(build_cue(0.5, 2, "Speaker 1", "hello"),))
    _, _, [request, _] = run_cascade()
    np.testing.assert_array_equal(edited_request.speaker.embedding, request.speaker.embedding)


def test_an_edited_cue_is_spoken_on_its_channel():
    cues = (build_cue(0.5, 2, "a", "hello", channel=1),)
    _, samples, _ = run_cascade(samples=np.stack([NOISE, NOISE], axis=1), cues=cues)
    assert samples.any(axis=0).tolist() == [False, True]


@pytest.mark.parametrize("seed", range(3))
def test_long_and_overlapping_cues_keep_every_word_in_order(seed):
    rng = np.random.default_rng(seed)
    starts = np.sort(rng.uniform(0, 90, 6))
    texts = [" ".join(rng.choice(["red", "green", "blue"], rng.integers(1, 40))) for _ in starts]
    ends = [start + rng.uniform(0.1, 80) for start in starts]
    cues = tuple(build_cue(starts[index], min(ends[index], 99), str(index), text) for index, text in enumerate(texts))
    [speech] = build_analyzer().analyze_recordings([build_recording(np.tile(NOISE, 23), cues=cues)])
    assert [" ".join(word.text for word in track.words) for track in speech.tracks] == texts


@pytest.mark.parametrize(
    ("cue", "message"),
    [(build_cue(9, 10, "a", "late"), "a cue at 9.0 s"), (build_cue(1, 2, "a", "hello", channel=1), "channel 2")],
)
def test_a_cue_outside_the_recording_is_an_error(cue, message):
    with pytest.raises(AudioError, match=message):
        run_cascade(cues=(cue,))


class ScriptedASR(ASR):
    """Recognizes the text that `texts` has for a waveform's sample count."""

    def __init__(self, texts):
        self.texts = texts

    def transcribe_waveforms(self, waveforms):
        texts = [self.texts.get(len(waveform), "") for waveform in waveforms]
        return [Transcript.from_words(build_words(text, step=0.3, level_db=-10)) for text in texts]


@pytest.mark.parametrize("context_count", [0, 1])
def test_a_number_that_spans_the_parts_of_a_conversation_is_removed_from_each(context_count):
    texts = {40000: "my phone number is five five five", 9600: "zero one", 9601: "four two"}
    parts = [ConversationPart("call", start, "ann", index < context_count) for index, start in enumerate([0, 2.5, 3.2])]
    recordings = [
        build_recording(NOISE[:sample_count], part=part, text=text.upper())
        for (sample_count, text), part in zip(texts.items(), parts, strict=True)
    ]
    transcriber = LongFormTranscriber(ScriptedASR(texts), IdentityAligner(), 32)
    analyzer = SpeechAnalyzer(transcriber, ASR.thresholds, PiiRedactor(tagger=None))

    results = list(analyzer.analyze_recordings(recordings[::-1]))

    kept_words = [[word.text for word in speech.tracks[0].words if not word.redaction] for speech in results]
    assert kept_words == [[], [], ["my", "phone", "number", "is"]][: 3 - context_count]
    assert [speech.text_spans for speech in results[:2]] == [[Span(0, 2, "phone")]] * 2


@pytest.mark.parametrize(
    ("cue_speakers", "expected"),
    [
        (["annokafor", "bob"], [("speaker", "Ann_Okafor"), ("speaker", "Bob")]),
        (["bob", "annokafor"], [("speaker", "Bob"), ("speaker", "Ann_Okafor")]),
        (["speaker1", "speaker2"], [("speaker", "Ann_Okafor"), ("speaker", "Bob")]),
        (["bob", "carol"], [("speaker", "Bob"), ("cue", "clip", "carol")]),
    ],
)
def test_transcript_labels_stand_for_the_speakers_of_an_rttm_file(cue_speakers, expected):
    cues = (build_cue(0.5, 2, cue_speakers[0], "hello"), build_cue(2.5, 4, cue_speakers[1], "yes"))
    turns = (Turn(0, 2.2, "Ann_Okafor"), Turn(2.4, 4, "Bob"))
    [speech] = build_analyzer().analyze_recordings([build_recording(NOISE, cues=cues, turns=turns)])
    assert [track.label for track in speech.tracks] == expected
