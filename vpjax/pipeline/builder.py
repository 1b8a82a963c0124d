"""Builds the pipeline that a config describes, from bundled components and the user's own."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from vpjax.asr.alignment import WordAligner
from vpjax.asr.long_form import LongFormTranscriber
from vpjax.asr.types import ASR
from vpjax.config.system import CascadeConfig, PartsConfig
from vpjax.data.recording import Recording
from vpjax.diarization.types import Diarizer
from vpjax.errors import AudioError
from vpjax.pipeline import checked_components, registry, validation
from vpjax.pipeline.captions import build_review_cues
from vpjax.pipeline.cascade import CascadeTransform
from vpjax.pipeline.diarization import diarize_recordings
from vpjax.pipeline.driver import Pipeline
from vpjax.pipeline.phrase_synthesis import PhraseSynthesizer
from vpjax.pipeline.speech_analysis import SpeechAnalyzer
from vpjax.pipeline.types import TranscribeRecordings, TranscriptionResult
from vpjax.pipeline.voice_conversion import VoiceConversionTransform
from vpjax.prosody.f0_extraction import build_yin_extractor
from vpjax.prosody.f0_predictor import build_f0_predictor
from vpjax.pseudo_speakers.assignment import EmbedWaveforms
from vpjax.pseudo_speakers.types import PseudoSpeakerSampler
from vpjax.redaction.redactor import PiiRedactor
from vpjax.redaction.types import Redactor
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.speaker.encoder import SpeakerModel
from vpjax.tts.types import TTS
from vpjax.vc.converter import VoiceConverter


class PipelineBuilder:
    """Validates a cascade or a system of parts at once, and loads its large networks on request.

    Args:
        config: The system's config.
        user_components: The user's own components, by config key. They replace the bundled ones.

    Raises:
        UsageError: The components can't work together.
    """

    def __init__(self, config: CascadeConfig | PartsConfig, user_components: Mapping[str, Any]) -> None:
        validation.validate_config_choices(config, user_components)
        self._config = config
        self._user_components = _add_checks(config, user_components)
        self._g2p = self._user_components.get("g2p") or registry.load_g2p(config)
        self._sampler = self._user_components.get("voice") or registry.load_sampler(config)
        validation.check_embedding_space(config, self._sampler, user_components.get("synthesizer"))

    def build_pipeline(self) -> Pipeline:
        """Loads the networks, and returns the driver around their transform."""
        config = self._config
        runtime = self._create_runtime()
        transform: CascadeTransform | VoiceConversionTransform
        if isinstance(config, PartsConfig) and config.keep is None:
            transform = self._build_voice_conversion(config, runtime)
        else:
            transform = self._build_cascade(runtime)
        return Pipeline(transform, config.level, self._load_diarizer(runtime))

    def build_transcriber(self) -> TranscribeRecordings:
        """Loads the networks of a cascade's first half, and returns a function that transcribes for review."""
        runtime = self._create_runtime()
        analyzer = self._build_analyzer(self._load_asr(runtime), self._load_redactor(runtime), runtime, with_f0=False)
        diarizer = self._load_diarizer(runtime)

        def transcribe_recordings(
            recordings: Iterable[Recording],
        ) -> Generator[TranscriptionResult | AudioError, None, None]:
            for speech in analyzer.analyze_recordings(diarize_recordings(recordings, diarizer)):
                if isinstance(speech, AudioError):
                    yield speech
                else:
                    yield TranscriptionResult(speech.quality, build_review_cues(speech))

        return transcribe_recordings

    def _create_runtime(self) -> InferenceRuntime:
        if isinstance(self._config, CascadeConfig):
            return InferenceRuntime(self._config.precision, batch_seconds=self._config.batch_seconds)
        return InferenceRuntime(self._config.precision)

    def _build_cascade(self, runtime: InferenceRuntime) -> CascadeTransform:
        config = self._config
        assert config.keep is not None
        with ThreadPoolExecutor(3) as executor:  # The large models load side by side.
            asr_future = executor.submit(self._load_asr, runtime)
            tts_future = executor.submit(self._load_tts, runtime)
            redactor_future = executor.submit(self._load_redactor, runtime)
            asr = asr_future.result()
            tts = tts_future.result()
            redactor = redactor_future.result()
        validation.check_language(asr, self._g2p, tts)
        replacement = config.redaction.replacement
        return CascadeTransform(
            analyzer=self._build_analyzer(asr, redactor, runtime, with_f0=config.keep == "prosody"),
            g2p=self._g2p,
            synthesizer=PhraseSynthesizer(tts, config.keep, uses_tone=replacement == "tone"),
            sampler=self._sampler,
            embed_waveforms=_load_speaker_models(config) if isinstance(config, PartsConfig) else None,
            phrase_config=config.phrases,
            uses_pseudonyms=replacement == "pseudonym",
            batch_seconds=runtime.prefetch_seconds,
        )

    def _build_analyzer(
        self, asr: ASR, redactor: Redactor | None, runtime: InferenceRuntime, with_f0: bool
    ) -> SpeechAnalyzer:
        config = self._config
        transcriber = LongFormTranscriber(asr, WordAligner(self._g2p, runtime, with_f0), runtime.prefetch_seconds)
        terms = config.redaction.terms
        term_redactor = (
            PiiRedactor(tagger=None, kinds=(), terms=terms, allowed=config.redaction.allow) if terms else None
        )
        return SpeechAnalyzer(transcriber, asr.thresholds, redactor, term_redactor)

    def _load_asr(self, runtime: InferenceRuntime) -> ASR:
        return self._user_components.get("recognizer") or registry.load_asr(self._config, runtime)

    def _load_redactor(self, runtime: InferenceRuntime) -> Redactor | None:
        if self._config.redact == "none":
            return None
        return self._user_components.get("redactor") or registry.load_redactor(self._config, runtime)

    def _load_diarizer(self, runtime: InferenceRuntime) -> Diarizer | None:
        if self._config.diarize == "none" or self._config.level == "speaker":  # There, each speaker is known.
            return None
        return self._user_components.get("diarizer") or registry.load_diarizer(self._config, runtime)

    def _load_tts(self, runtime: InferenceRuntime) -> TTS:
        if "synthesizer" in self._user_components:
            return self._user_components["synthesizer"]
        tts = registry.load_tts(self._config, runtime, self._user_components.get("vocoder"))
        # A user's ASR model or G2P may write a word that is too long for the bundled model.
        return checked_components.CheckedTTS(tts) if self._user_components.keys() & {"recognizer", "g2p"} else tts

    def _build_voice_conversion(self, config: PartsConfig, runtime: InferenceRuntime) -> VoiceConversionTransform:
        converter = VoiceConverter(
            config.synthesizer,
            recognizer=config.phone_recognizer,
            weights_dir=config.weights_dir,
            **registry.get_synthesizer_options(config),
        )
        return VoiceConversionTransform(
            config=config,
            converter=converter,
            vocoder=self._user_components.get("vocoder") or registry.load_vocoder(config),
            sampler=self._sampler,
            embed_waveforms=_load_speaker_models(config),
            extract_f0=build_yin_extractor(runtime) if config.pitch == "yin" else None,
            predict_f0=build_f0_predictor(config.pitch_regressor, runtime) if config.pitch == "regressor" else None,
            batch_seconds=runtime.prefetch_seconds,
        )


def _add_checks(config: CascadeConfig | PartsConfig, user_components: Mapping[str, Any]) -> dict[str, Any]:
    """Returns each of the `user_components` inside the wrapper that checks its results."""

    def wrap_sampler(sampler: PseudoSpeakerSampler) -> PseudoSpeakerSampler:
        embedding_size = None if "synthesizer" in user_components else validation.read_embedding_size(config)
        return checked_components.CheckedSampler(sampler, embedding_size)

    wrappers: dict[str, Callable[[Any], Any]] = {
        "diarizer": checked_components.CheckedDiarizer,
        "recognizer": checked_components.CheckedASR,
        "redactor": checked_components.CheckedRedactor,
        "g2p": checked_components.CheckedG2P,
        "voice": wrap_sampler,
        "synthesizer": checked_components.CheckedTTS,
        "vocoder": checked_components.CheckedVocoder,
    }
    return {key: wrappers[key](component) for key, component in user_components.items()}


def _load_speaker_models(config: PartsConfig) -> EmbedWaveforms | None:
    models = [
        SpeakerModel(name, precision=config.precision, weights_dir=config.weights_dir) for name in config.speaker_models
    ]

    def embed_waveforms(waveforms: Sequence[np.ndarray]) -> np.ndarray:
        return np.hstack([model.embed(waveforms) for model in models])

    return embed_waveforms if models else None
