"""Times the default system's two networks on a GPU or TPU, and compares their outputs with the CPU's.

python evaluate/benchmarks/accelerator.py

The networks have their full size and random weights, so this needs no download, and says nothing about quality.
"""

import functools
import statistics
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from absl import app, flags
from timing import measure_seconds

from vpjax.features.mel import MelConfig, compute_conformer_features
from vpjax.models.conformer import ConformerConfig, ConformerCTC
from vpjax.models.styletts2 import StyleTTS2
from vpjax.runtime.bucketing import BatchItem, Buckets
from vpjax.runtime.mesh import InferenceRuntime

_CLIPS = flags.DEFINE_integer("clips", 128, "The number of clips in a round.", lower_bound=1)
_ROUNDS = flags.DEFINE_integer("rounds", 5, "The number of timed rounds.", lower_bound=1)

_CLIP_SECONDS = 8
_SAMPLE_RATE = MelConfig().sample_rate
_TOKENS_PER_SECOND = 16
_FRAMES_PER_SECOND = 40


def compute_logits(dtype: np.dtype, variables: dict, lengths: jax.Array, waveforms: jax.Array) -> jax.Array:
    """Returns the ASR network's logits [B, T, vocabulary] for `waveforms` [B, samples] with valid `lengths` [B]."""
    features, frame_counts = compute_conformer_features(waveforms, lengths, MelConfig())
    logits, _ = ConformerCTC(ConformerConfig(), dtype).apply(variables, features, frame_counts)
    return logits


def synthesize_waveforms(dtype: np.dtype, variables: dict, lengths: jax.Array, *inputs: jax.Array) -> jax.Array:
    """Returns the TTS network's waveforms [B, samples]. `inputs` are the tokens, durations, styles and F0."""
    tokens, durations, styles, f0_hz = inputs
    frame_count = f0_hz.shape[1] // 2
    waveforms, _ = StyleTTS2(dtype=dtype).apply(variables, tokens, lengths, styles, frame_count, durations, f0_hz)
    return waveforms


def benchmark_network(network: Callable, variables: dict, items: list[BatchItem], buckets: Buckets) -> None:
    """Prints the speed and the error of `network` on `items` in each precision.

    Args:
        network: `compute_logits` or `synthesize_waveforms`.
        variables: Its variables.
        items: One input for each clip.
        buckets: The padded length and the batch size.
    """

    def build_runner(runtime: InferenceRuntime) -> Callable:
        def run_network(*arguments: object) -> jax.Array:
            return network(runtime.dtype, *arguments)

        return runtime.build_batched_function(run_network, runtime.replicate_variables(variables), buckets)

    [expected] = build_runner(InferenceRuntime("float32", jax.devices("cpu")[:1]))(items[:1])
    for precision in ("float32", "bfloat16"):
        run_items = build_runner(InferenceRuntime(precision))
        compile_seconds = measure_seconds(functools.partial(run_items, items[:1]))
        [unbatched] = run_items(items[:1])
        *_, batched = run_items(items[::-1])
        seconds = statistics.median(measure_seconds(functools.partial(run_items, items)) for _ in range(_ROUNDS.value))
        error = np.linalg.norm(unbatched - expected) / np.linalg.norm(expected)
        print(
            f"  {precision}: {len(items) * _CLIP_SECONDS / seconds:.0f}x real time "
            f"after {compile_seconds:.0f} s of compiling; {error:.1e} from the CPU's float32; "
            f"{np.abs(unbatched - batched).max():.1e} between alone and in a batch",
            flush=True,
        )


def benchmark_asr(rng: np.random.Generator) -> None:
    """Runs the benchmark of the conformer, on noise from `rng`."""
    with jax.default_device(jax.devices("cpu")[0]):
        variables = ConformerCTC(ConformerConfig()).init(jax.random.key(0), jnp.zeros((1, 8, 80)), jnp.array([8]))
    sample_count = _CLIP_SECONDS * _SAMPLE_RATE
    items = [BatchItem((rng.normal(size=sample_count).astype(np.float32),)) for _ in range(_CLIPS.value)]
    benchmark_network(compute_logits, variables, items, Buckets(sample_count, 256 * _SAMPLE_RATE))


def benchmark_tts(rng: np.random.Generator) -> None:
    """Runs the benchmark of StyleTTS 2, on tokens and styles from `rng`, with fixed durations and F0."""
    with jax.default_device(jax.devices("cpu")[0]):
        variables = StyleTTS2().init(jax.random.key(0), jnp.zeros((1, 8), int), jnp.array([8]), jnp.zeros((1, 256)), 8)
        # Unscaled, random residual blocks overflow the last layer's exponential.
        variables["params"]["generator"]["head"]["kernel"] *= 0.05
    token_count = _CLIP_SECONDS * _TOKENS_PER_SECOND
    frame_count = _CLIP_SECONDS * _FRAMES_PER_SECOND
    durations = np.diff(np.linspace(0, frame_count, token_count + 1).round()).astype(np.int32)
    f0_hz = np.linspace(220, 140, 2 * frame_count, dtype=np.float32)
    items = []
    for _ in range(_CLIPS.value):
        tokens = rng.integers(1, 178, token_count, np.int32)
        style = rng.normal(0, 0.1, 256).astype(np.float32)
        items.append(BatchItem((tokens, durations), (style, f0_hz)))
    benchmark_network(synthesize_waveforms, variables, items, Buckets(token_count, 128 * _TOKENS_PER_SECOND))


def main(_: list[str]) -> None:
    """Runs both benchmarks."""
    print(jax.__version__, [device.device_kind for device in jax.local_devices()])
    rng = np.random.default_rng(0)
    print("ASR")
    benchmark_asr(rng)
    print("TTS")
    benchmark_tts(rng)


if __name__ == "__main__":
    app.run(main)
