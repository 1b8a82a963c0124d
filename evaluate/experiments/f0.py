"""Measures how closely an F0 regressor follows the true contour, and whether its range follows the speaker embedding.

python evaluate/experiments/f0.py --data=data/dev_trials_f,data/dev_trials_m --plot=f0.png
python evaluate/experiments/f0.py --data=data/dev_trials_m --speed
"""

import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
from absl import app, flags
from matplotlib.figure import Figure

import vpjax
from vpjax.audio.chunking import SAMPLE_RATE, split_into_chunks
from vpjax.evaluation.datasets import read_kaldi_dataset
from vpjax.metrics.utility import compute_pitch_agreement
from vpjax.prosody.f0_extraction import F0_FRAME_RATE, F0_RANGE_HZ, build_f0_extractor
from vpjax.prosody.f0_predictor import build_f0_predictor
from vpjax.runtime.mesh import InferenceRuntime

_DATA = flags.DEFINE_list("data", None, "Kaldi directories with spk2gender, of both sexes in all.", required=True)
_MODEL = flags.DEFINE_string("model", "f0", "A name or a path.")
_PLOT = flags.DEFINE_string("plot", None, "The image file for a few contours.")
_SPEED = flags.DEFINE_bool("speed", False, "Only time it against YAAPT, on ten utterances. Needs the peers extra.")

_TIMED_UTTERANCE_COUNT = 10
_PLOTTED_UTTERANCE_COUNT = 4

Contours = dict[str, list[np.ndarray]]  # each utterance's F0 in Hz, by condition


def compare_speed(waveforms: list[np.ndarray]) -> None:
    """Prints each method's speed on `waveforms`. The regressor starts from content features, which its system has."""
    from amfm_decompy import basic_tools, pYAAPT

    content_features = [chunk.content for [chunk] in vpjax.VoiceConverter().hear(waveforms)]
    embeddings = vpjax.SpeakerModel("xvector").embed(waveforms)
    frame_counts = [len(waveform) * F0_FRAME_RATE // SAMPLE_RATE for waveform in waveforms]
    predict_f0 = build_f0_predictor(_MODEL.value, InferenceRuntime())
    extract_f0 = build_f0_extractor(InferenceRuntime("float32"), *F0_RANGE_HZ)

    def run_yaapt() -> None:
        for waveform in waveforms:
            pYAAPT.yaapt(basic_tools.SignalObj(waveform.astype(float), SAMPLE_RATE), f0_max=600)

    methods: dict[str, Callable[[], object]] = {
        "YAAPT": run_yaapt,
        "vpjax's tracker": lambda: extract_f0(waveforms),
        "the regressor": lambda: predict_f0(content_features, embeddings, frame_counts),
    }
    audio_seconds = sum(frame_counts) / F0_FRAME_RATE
    for name, method in methods.items():
        method()  # compiles
        print(f"{name}: {audio_seconds / timeit.timeit(method, number=1):.0f}x real time")


def print_f0_ranges(contours: Contours, sexes: np.ndarray) -> None:
    """Prints the distribution of the utterances' median F0 in `contours`, for each condition and each of `sexes`."""
    for condition, f0_contours in contours.items():
        medians = np.array([np.median(f0_hz[f0_hz > 0]) for f0_hz in f0_contours])
        for sex in "fm":
            low, median, high = np.percentile(medians[sexes == sex], [5, 50, 95])
            print(f"{sex} speech, {condition}: median F0 {median:.0f} Hz (90% of utterances {low:.0f} to {high:.0f})")


def plot_contours(contours: Contours, utterance_ids: list[str], path: str) -> None:
    """Draws the `contours` of a few of `utterance_ids`, and saves the figure at `path`."""
    figure = Figure((11, 9), layout="constrained")
    indices = np.linspace(0, len(utterance_ids) - 1, _PLOTTED_UTTERANCE_COUNT, dtype=int)
    for axes, index in zip(figure.subplots(len(indices)), indices, strict=True):
        for condition, f0_contours in contours.items():
            f0_hz = f0_contours[index]
            axes.plot(np.arange(len(f0_hz)) / F0_FRAME_RATE, np.where(f0_hz > 0, f0_hz, np.nan), label=condition)
        axes.set(title=utterance_ids[index], ylabel="Hz")
    axes.legend()
    figure.savefig(path)


def main(_: list[str]) -> None:
    """Prints the regressor's accuracy and F0 ranges, or its speed."""
    utterances = [utterance for path in _DATA.value for utterance in read_kaldi_dataset(Path(path)).utterances]
    waveforms = [next(split_into_chunks(utterance.audio)) for utterance in utterances]
    if _SPEED.value:
        compare_speed(waveforms[:_TIMED_UTTERANCE_COUNT])
        return
    sexes = np.array([utterance.sex for utterance in utterances])
    rng = np.random.default_rng(0)
    other_sex_indices = [rng.choice(np.flatnonzero(sexes != sex)) for sex in sexes]
    embeddings = vpjax.SpeakerModel("xvector").embed(waveforms)
    model = vpjax.F0Predictor(_MODEL.value)
    contours = {
        "true": build_f0_extractor(InferenceRuntime("float32"), *F0_RANGE_HZ)(waveforms),
        "source speaker": model.predict(waveforms, embeddings),
        "speaker of the other sex": model.predict(waveforms, embeddings[other_sex_indices]),
    }
    agreement = compute_pitch_agreement(list(zip(contours["true"], contours["source speaker"], strict=True)))
    print(", ".join(f"{name} {value:.3f}" for name, value in agreement.items()))
    print_f0_ranges(contours, sexes)
    if _PLOT.value:
        plot_contours(contours, [utterance.id for utterance in utterances], _PLOT.value)


if __name__ == "__main__":
    app.run(main)
