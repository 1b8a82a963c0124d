"""Synthesizes a test set with the trained models, for an external tool to score, and times them.

python evaluate/experiments/synthesis.py --data=data/dev_trials_f,data/dev_trials_m --output=out --plot=spectra.png
python evaluate/experiments/synthesis.py --data=data/dev_trials_f --speed

Each model writes `OUTPUT/MODEL/UTTERANCE.wav`. The vocoder keeps the source's voice. The other models use the voice
and the pitch of a random pool speaker, whom `OUTPUT/targets` names. `acoustic:48` selects that codebook size.
"""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
from absl import app, flags
from matplotlib.figure import Figure

import vpjax
from vpjax import memory
from vpjax.audio.chunking import SAMPLE_RATE, split_into_chunks
from vpjax.checkpoints import bundled, exports
from vpjax.checkpoints.metadata import TTSMetadata, VocoderMetadata
from vpjax.config.system import HubWeights
from vpjax.evaluation.datasets import group_by_speaker, read_kaldi_dataset
from vpjax.pseudo_speakers.gaussian import GaussianSampler
from vpjax.pseudo_speakers.key import Key
from vpjax.pseudo_speakers.types import KeyedRandom
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.text import tokenization
from vpjax.tts.kokoro import KokoroTTS
from vpjax.tts.types import TTSRequest

_DATA = flags.DEFINE_list("data", None, "Kaldi directories with transcripts.", required=True)
_MODELS = flags.DEFINE_list("models", ["hifigan", "acoustic", "cbhg", "fastspeech2"], "Shipped names, or paths.")
_VOCODER = flags.DEFINE_string("vocoder", "hifigan", "The vocoder for the other models' mel frames.")
_UTTERANCES_PER_SPEAKER = flags.DEFINE_integer("utterances_a_speaker", None, "The default is all.")
_OUTPUT = flags.DEFINE_string("output", None, "The directory for the speech.")
_PLOT = flags.DEFINE_string("plot", None, "The image file for each model's spectrogram of the first utterance.")
_SPEED = flags.DEFINE_bool("speed", False, "Whether to time each model against the default system's TTS model.")

_PLOTTED_SECONDS = 4

# Returns the test set's waveforms. The model's inputs are computed beforehand, so that they aren't timed.
Synthesis = Callable[[], list[np.ndarray]]


def prepare_synthesis(model: str, waveforms: list[np.ndarray], texts: list[str], targets: np.ndarray) -> Synthesis:
    """Loads a model and computes its inputs.

    Args:
        model: A name or a path, optionally followed by a colon and a codebook size.
        waveforms: The source utterances, at 16 kHz.
        texts: Their transcripts.
        targets: Each one's target speaker, as an index into the pool.
    """
    name, _, codebook_size = model.partition(":")
    kind = exports.read_model_kind(name)
    if kind == VocoderMetadata.KIND:
        vocoder = vpjax.Vocoder(name)
        frames = vocoder.analyze(waveforms)
        return lambda: vocoder.render(frames)

    vocoder = vpjax.Vocoder(_VOCODER.value)
    pool = vpjax.SpeakerPool()
    if kind == TTSMetadata.KIND:
        tts = vpjax.TextToSpeech(name)
        phones = list(map(tts.phones, texts))
        embeddings = np.hstack([pool.embeddings("xvector"), pool.embeddings("ecapa")])[targets]
        return lambda: vocoder.render(tts.speak_phones(phones, embeddings))

    converter = vpjax.VoiceConverter(name)
    if converter.speakers:
        embeddings = np.stack([converter.table_voice([pool.speakers[target]]) for target in targets])
    else:
        bundled_sha256s = exports.compute_model_sha256s(bundled.list_bundled_models())
        names_by_sha256 = {sha256: bundled_name for bundled_name, sha256 in bundled_sha256s.items()}
        speaker_models = [names_by_sha256[sha256] for sha256 in converter.metadata.speaker_models]
        embeddings = np.hstack([pool.embeddings(speaker_model) for speaker_model in speaker_models])[targets]
    features = converter.hear(waveforms)
    median_hz = np.median(pool.pitch_hz[targets], axis=1)
    codes = int(codebook_size) if codebook_size else None
    return lambda: vocoder.render(converter.convert_heard(features, embeddings, median_hz=median_hz, codes=codes))


def prepare_kokoro_synthesis(texts: list[str]) -> Synthesis:
    """Loads the default system's TTS model, and computes the phones of `texts`."""
    tts = KokoroTTS(HubWeights.from_name("kokoro"), InferenceRuntime())
    speaker = GaussianSampler().sample_speaker(KeyedRandom(Key(bytes(32)), ("",)))
    phone_strings = [tokenization.tokenize_text(text, "phones", False) + "." for text in texts]

    def synthesize_texts() -> list[np.ndarray]:
        requests = [TTSRequest(phones, speaker) for phones in phone_strings]
        return [speech.waveform for speech in tts.synthesize_speech(requests)]

    return synthesize_texts


def measure_speed(synthesize: Synthesis, sample_rate: int) -> float:
    """Returns the speed of a second call of `synthesize`, whose output has `sample_rate`, in multiples of real time."""
    synthesize()  # compiles
    start_time = time.perf_counter()
    audio_seconds = sum(map(len, synthesize())) / sample_rate
    return audio_seconds / (time.perf_counter() - start_time)


def plot_spectrograms(waveforms: dict[str, np.ndarray], path: str) -> None:
    """Draws the start of each of `waveforms` under its key, and saves the figure at `path`."""
    figure = Figure((14, 2.6 * len(waveforms)), layout="constrained")
    for axes, (title, waveform) in zip(figure.subplots(len(waveforms)), waveforms.items(), strict=True):
        excerpt = waveform[: _PLOTTED_SECONDS * SAMPLE_RATE] / np.abs(waveform).max() + 1e-9
        axes.specgram(excerpt, NFFT=512, Fs=SAMPLE_RATE, noverlap=448, vmin=-110, vmax=-35, cmap="magma")
        axes.set(title=title, ylabel="Hz")
    figure.savefig(path)


def main(_: list[str]) -> None:
    """Runs each of `--models` on the test set."""
    memory.reuse_freed_blocks()
    all_utterances = [utterance for path in _DATA.value for utterance in read_kaldi_dataset(Path(path)).utterances]
    utterances = []
    for speaker_utterances in group_by_speaker(all_utterances).values():
        utterances += speaker_utterances[: _UTTERANCES_PER_SPEAKER.value]
    waveforms = [next(split_into_chunks(utterance.audio)) for utterance in utterances]
    texts = [utterance.text for utterance in utterances]
    pool_speakers = vpjax.SpeakerPool().speakers
    targets = np.random.default_rng(0).integers(len(pool_speakers), size=len(utterances))
    if _OUTPUT.value:
        pairs = zip(utterances, targets, strict=True)
        lines = [f"{utterance.id} {pool_speakers[target]}\n" for utterance, target in pairs]
        Path(_OUTPUT.value).mkdir(parents=True, exist_ok=True)
        Path(_OUTPUT.value, "targets").write_text("".join(lines))
    if _SPEED.value:
        print(f"kokoro: {measure_speed(prepare_kokoro_synthesis(texts), KokoroTTS.sample_rate):.1f}x real time")

    first_waveforms = {"original": waveforms[0]}
    for model in _MODELS.value:
        synthesize = prepare_synthesis(model, waveforms, texts, targets)
        if _SPEED.value:
            print(f"{model}: {measure_speed(synthesize, SAMPLE_RATE):.0f}x real time")
        outputs = synthesize()
        first_waveforms[model] = outputs[0]
        if _OUTPUT.value:
            model_directory = Path(_OUTPUT.value, Path(model).name)
            model_directory.mkdir(exist_ok=True)
            for utterance, waveform in zip(utterances, outputs, strict=True):
                soundfile.write(model_directory / f"{utterance.id}.wav", waveform, SAMPLE_RATE)
    if _PLOT.value:
        plot_spectrograms(first_waveforms, _PLOT.value)


if __name__ == "__main__":
    app.run(main)
