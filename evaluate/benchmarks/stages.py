"""Times each stage against its baseline, on the same utterances in memory and the same cores.

python evaluate/benchmarks/stages.py --data=data/dev_trials_f --seconds=120

The baseline uses the fastest of its settings, as measured on a few of the utterances.
"""

import functools
import itertools
import multiprocessing
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import baseline_signals
import numpy as np
import threadpoolctl
from absl import app, flags, logging
from timing import CORE_COUNT, compare_times, select_fastest

import vpjax
from vpjax import memory
from vpjax.asr.parakeet import ParakeetASR
from vpjax.asr.wav2vec2 import Wav2Vec2Model
from vpjax.audio import chunking
from vpjax.checkpoints import privacy_filter
from vpjax.checkpoints.mapped_file import MappableModelFiles
from vpjax.config.system import HubWeights
from vpjax.data.corpus import Utterance
from vpjax.diarization.sortformer import EMBEDDED_SAMPLES, SortformerRunner
from vpjax.evaluation.datasets import read_duration, read_kaldi_dataset
from vpjax.prosody.f0_extraction import F0_RANGE_HZ, build_f0_extractor, build_yin_extractor
from vpjax.pseudo_speakers.gaussian import GaussianSampler
from vpjax.pseudo_speakers.key import Key
from vpjax.pseudo_speakers.types import KeyedRandom
from vpjax.redaction import tagger
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.text import tokenization
from vpjax.tts.kokoro import KokoroTTS
from vpjax.tts.types import TTSRequest

Runner = Callable[[list], object]  # takes waveforms, phone strings for TTS, or texts for the tagger
_BASELINE_BATCH_SIZES = (1, 4)
_TRIAL_INPUT_COUNT = 4  # at least; with fewer, a batch would hide the cost of its padding


class Stage(NamedTuple):
    """vpjax's `runner` for one stage, and the `baselines`, by a description of their settings."""

    runner: Runner
    baselines: dict[str, Runner]


def _load_batched_baselines(load: Callable[[str], Callable], with_int8: bool) -> dict[str, Runner]:
    """Returns a baseline for each batch size and precision. `load` maps a precision to a function of a batch size."""
    import baseline_networks

    load_model = functools.lru_cache(maxsize=1)(load)  # Several precisions of a large model don't fit in memory.

    def run_baseline(precision: str, batch_size: int, inputs: list) -> object:
        return load_model(precision)(inputs, batch_size)

    settings = itertools.product(baseline_networks.list_precisions(with_int8), _BASELINE_BATCH_SIZES)
    return {
        f"{precision}, batch {size}": functools.partial(run_baseline, precision, size) for precision, size in settings
    }


def _load_asr_baselines(name: str, with_int8: bool) -> dict[str, Runner]:
    import baseline_networks

    return _load_batched_baselines(functools.partial(baseline_networks.load_asr, name), with_int8)


def _build_process_baselines(*functions: Callable[[np.ndarray], np.ndarray]) -> dict[str, Runner]:
    executor = ProcessPoolExecutor(
        CORE_COUNT, multiprocessing.get_context("spawn"), initializer=threadpoolctl.threadpool_limits, initargs=(1,)
    )

    def map_waveforms(function: Callable, waveforms: list[np.ndarray]) -> list[np.ndarray]:
        return list(executor.map(function, waveforms))

    return {
        f"{function.__name__}, one process per core": functools.partial(map_waveforms, function)
        for function in functions
    }


def build_parakeet_stage() -> Stage:
    """Returns the default ASR model, against `transformers`."""
    asr = ParakeetASR(HubWeights.from_name("parakeet"), InferenceRuntime())
    return Stage(asr.transcribe_waveforms, _load_asr_baselines("parakeet", with_int8=True))


def build_wav2vec2_stage() -> Stage:
    """Returns wav2vec 2.0's transcription, against `transformers`. Neither is quantized, since it measures WER."""
    model = Wav2Vec2Model(HubWeights.from_name("wav2vec2"), InferenceRuntime())
    return Stage(model.transcribe, _load_asr_baselines("wav2vec2", with_int8=False))


def build_kokoro_stage() -> Stage:
    """Returns the default TTS model, against ONNX Runtime."""
    import baseline_networks

    tts = KokoroTTS(HubWeights.from_name("kokoro"), InferenceRuntime())
    speaker = GaussianSampler().sample_speaker(KeyedRandom(Key(bytes(32)), ("",)))

    def run_vpjax(phone_strings: list[str]) -> object:
        return tts.synthesize_speech([TTSRequest(phones, speaker) for phones in phone_strings])

    def run_baseline(synthesize: Callable, phone_strings: list[str]) -> object:
        return synthesize(phone_strings, [tts.compute_style(speaker, len(phones)) for phones in phone_strings])

    baselines: dict[str, Runner] = {
        f"{name}, {count} worker(s)": functools.partial(run_baseline, baseline_networks.load_tts(count, name))
        for name, count in itertools.product(baseline_networks.list_tts_models(), {1, CORE_COUNT})
    }
    return Stage(run_vpjax, baselines)


def build_ecapa_stage() -> Stage:
    """Returns ECAPA-TDNN embedding, against SpeechBrain with the same random weights."""
    import baseline_networks

    with tempfile.TemporaryDirectory() as directory:
        checkpoint_path = Path(directory, "ecapa.ckpt")
        embed = baseline_networks.build_ecapa(checkpoint_path)
        model = vpjax.SpeakerModel(checkpoint_path)
    baselines: dict[str, Runner] = {
        f"{dtype}, batch {batch_size}": functools.partial(embed, batch_size=batch_size, dtype=dtype)
        for dtype, batch_size in itertools.product(
            baseline_networks.list_precisions(with_int8=False), _BASELINE_BATCH_SIZES
        )
    }
    return Stage(model.embed, baselines)


def build_diarizer_stage() -> Stage:
    """Returns the diarizer, against `transformers`. Both take the utterances joined into one recording."""
    import baseline_networks

    runner = SortformerRunner(HubWeights.from_name("diarizer"), InferenceRuntime())

    def run_vpjax(waveforms: list[np.ndarray]) -> object:
        waveform = np.concatenate(waveforms)
        classifier = runner.create_classifier()
        results = []
        for start in range(0, len(waveform), EMBEDDED_SAMPLES):
            results += classifier.push_embeddings(runner.embed_waveform(waveform[start : start + EMBEDDED_SAMPLES]))
        return results + classifier.flush_embeddings()

    def run_baseline(classify: Callable, waveforms: list[np.ndarray]) -> object:
        return classify([np.concatenate(waveforms)])

    baselines: dict[str, Runner] = {
        precision: functools.partial(run_baseline, baseline_networks.load_diarizer(precision))
        for precision in baseline_networks.list_precisions(with_int8=True)
    }
    return Stage(run_vpjax, baselines)


def build_tagger_stage() -> Stage:
    """Returns the PII tagger's network, against `transformers`. Both tag each utterance's text once."""
    import baseline_networks

    files = MappableModelFiles(HubWeights.from_name("pii_tagger"), None)
    config = privacy_filter.read_config(files.get_verified_path("config.json"))
    tokenizer = privacy_filter.load_tokenizer(files)
    network = tagger.build_network(files.map_file("model.safetensors"), config, InferenceRuntime())

    def run_vpjax(texts: list[str]) -> object:
        token_ids = [np.array(tokenizer.encode_ordinary(text), np.int32) for text in texts]
        return tagger.compute_windowed_logits(network, token_ids)

    # Dynamic quantization applies to linear layers, and the experts, which are nearly all of the model, are not.
    return Stage(run_vpjax, _load_batched_baselines(baseline_networks.load_tagger, with_int8=False))


def build_pitch_stage() -> Stage:
    """Returns the autocorrelation F0 tracker, against Praat and librosa's YIN."""
    baselines = _build_process_baselines(baseline_signals.track_yin_f0, baseline_signals.track_praat_f0)
    baselines["Praat's threads"] = lambda waveforms: list(map(baseline_signals.track_praat_f0, waveforms))
    return Stage(build_f0_extractor(InferenceRuntime(), *F0_RANGE_HZ), baselines)


def build_yin_stage() -> Stage:
    """Returns YIN, against Praat and librosa's YIN."""
    baselines = _build_process_baselines(baseline_signals.track_yin_f0, baseline_signals.track_praat_f0)
    return Stage(build_yin_extractor(InferenceRuntime()), baselines)


def build_mcadams_stage() -> Stage:
    """Returns the McAdams transform, against a loop over `librosa.lpc`."""
    with warnings.catch_warnings(action="ignore", category=vpjax.WeakSystem):
        anonymizer = vpjax.Anonymizer("mcadams", overrides=["coefficients=[0.7, 0.7]"])
    baselines = _build_process_baselines(baseline_signals.apply_mcadams)
    return Stage(lambda waveforms: anonymizer.arrays(waveforms, chunking.SAMPLE_RATE), baselines)


STAGE_BUILDERS = {
    "recognizer": build_parakeet_stage,
    "synthesizer": build_kokoro_stage,
    "ecapa": build_ecapa_stage,
    "wav2vec2": build_wav2vec2_stage,
    "diarizer": build_diarizer_stage,
    "tagger": build_tagger_stage,
    "pitch": build_pitch_stage,
    "yin": build_yin_stage,
    "mcadams": build_mcadams_stage,
}

_DATA = flags.DEFINE_string("data", None, "A Kaldi directory of transcribed utterances under 30 s.", required=True)
_SECONDS = flags.DEFINE_float("seconds", 120, "The total duration of the utterances to use.")
_STAGES = flags.DEFINE_list("stages", list(STAGE_BUILDERS), "The stages to time.")
_ROUNDS = flags.DEFINE_integer("rounds", 3, "The number of timed runs of each implementation.")


def sample_utterances(directory: Path, max_seconds: float) -> list[Utterance]:
    """Returns a fixed random sample of the Kaldi `directory`, of at most `max_seconds` in total."""
    utterances = read_kaldi_dataset(directory).utterances
    sample = []
    total_seconds = 0.0
    for index in np.random.default_rng(0).permutation(len(utterances)):
        total_seconds += read_duration(utterances[index])
        if total_seconds > max_seconds:
            break
        sample.append(utterances[index])
    return sample


def main(_: list[str]) -> None:
    """Prints the comparison for each of `--stages`."""
    memory.reuse_freed_blocks()
    logging.set_verbosity(logging.WARNING)
    utterances = sample_utterances(Path(_DATA.value), _SECONDS.value)
    waveforms = [next(chunking.split_into_chunks(utterance.audio)) for utterance in utterances]
    phone_strings = [tokenization.tokenize_text(utterance.text, "phones", False) + "." for utterance in utterances]
    texts = [utterance.text.lower() for utterance in utterances]
    total_seconds = sum(map(len, waveforms)) / chunking.SAMPLE_RATE
    print(f"{len(waveforms)} utterances, {total_seconds:.0f} s, {CORE_COUNT} core(s)")
    for name in _STAGES.value:
        print(name, flush=True)
        stage = STAGE_BUILDERS[name]()
        inputs: list = {"synthesizer": phone_strings, "tagger": texts}.get(name, waveforms)
        trial_inputs = inputs[:: max(1, len(inputs) // _TRIAL_INPUT_COUNT)]
        trial_runs = {setting: functools.partial(run, trial_inputs) for setting, run in stage.baselines.items()}
        baseline = stage.baselines[select_fastest(trial_runs)]
        baseline(inputs[:1])  # It may have to load its model again.
        compare_times(functools.partial(stage.runner, inputs), functools.partial(baseline, inputs), _ROUNDS.value)


if __name__ == "__main__":
    app.run(main)
