"""Compares each network's output and gradient on a GPU or TPU with the CPU's, in float32 and bfloat16.

python evaluate/parity/accelerator.py

It needs no download: networks that don't ship have their full size and random weights. The inputs are random, and the
second of the two rows is padded. Each figure is a relative L2 error against the CPU's float32 result. The
exit code is 1 if an error exceeds its tolerance.
"""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from absl import app, flags
from jax.sharding import AxisType

import vpjax
from vpjax.models.conformer import ConformerConfig, ConformerCTC
from vpjax.models.discriminators import DiscriminatorConfig, Discriminators
from vpjax.models.hifigan import Hifigan, HifiganConfig
from vpjax.models.styletts2 import StyleTTS2
from vpjax.models.wav2vec2 import Wav2Vec2, Wav2Vec2Config

_FRAME_COUNT = 64
_TOKEN_COUNT = 16
_MAX_VALID_MAGNITUDE = 1e4  # Masked log probabilities are far larger, and would dominate the norm.
# The relative errors of the output and the gradient. In a ReLU network, rounding flips the gradient of some units.
_FLOAT32_TOLERANCES = np.array([1e-3, 2e-2])
_BFLOAT16_TOLERANCE_FACTOR = 4  # times the CPU's own error in bfloat16
_RANDOM_NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "parakeet": lambda: ConformerCTC(ConformerConfig()),
    "kokoro": StyleTTS2,
    "wav2vec2": lambda: Wav2Vec2(Wav2Vec2Config()),
    "hifigan_paper": lambda: Hifigan(HifiganConfig(512, (8, 5, 2, 2), (16, 11, 4, 4), (3, 7, 11), ((1, 3, 5),) * 3)),
    "discriminators": lambda: Discriminators(DiscriminatorConfig()),
}


def build_inputs() -> dict[str, tuple]:
    """Returns the positional arguments of each network's `__call__`."""
    rng = np.random.default_rng(0)

    def sample_rows(*shape: int) -> np.ndarray:
        return rng.standard_normal((2, *shape), np.float32)

    lengths = np.array([_FRAME_COUNT, _FRAME_COUNT - 12])
    token_counts = np.array([_TOKEN_COUNT, _TOKEN_COUNT - 3])
    tokens = rng.integers(1, 28, (2, _TOKEN_COUNT))
    durations = np.full(tokens.shape, _FRAME_COUNT // _TOKEN_COUNT)
    f0_hz = np.tile(np.linspace(220, 140, 2 * _FRAME_COUNT, dtype=np.float32), (2, 1))
    content = sample_rows(_FRAME_COUNT, 768)
    mel = sample_rows(2 * _FRAME_COUNT, 80) - 5
    waveforms = 0.1 * sample_rows(8000)
    tts_targets = {"duration": 2 * durations, "energy": sample_rows(_TOKEN_COUNT), "hz": f0_hz}
    return {
        "parakeet": (sample_rows(8 * _FRAME_COUNT, 80), 8 * lengths),
        "kokoro": (tokens, token_counts, 0.1 * sample_rows(256), _FRAME_COUNT, durations, f0_hz),
        "aligner": (sample_rows(2 * _FRAME_COUNT, 40), lengths, tokens, token_counts),
        "wav2vec2": (waveforms, np.array([8000, 6000])),
        "xvector": (mel, 2 * lengths),
        "ecapa": (mel, 2 * lengths),
        "conformer_phones": (sample_rows(_FRAME_COUNT, 1536), lengths, tokens),
        "f0": (content, lengths, sample_rows(512)),
        "fastspeech2": (sample_rows(_TOKEN_COUNT, 37), token_counts, sample_rows(704), tts_targets),
        "acoustic": (content, f0_hz, lengths, sample_rows(512), np.zeros(2, np.int32)),
        "cbhg": (content, f0_hz, lengths, np.arange(2), mel),
        "hifigan": (mel, f0_hz, 2 * lengths),
        "hifigan_paper": (mel, f0_hz, 2 * lengths),
        "discriminators": (waveforms,),
        "wgan_qc": (sample_rows(32),),
    }


_INPUTS = build_inputs()
_MODELS = flags.DEFINE_list("models", list(_INPUTS), "The networks to compare.")


def load_network(name: str) -> tuple[nn.Module, dict]:
    """Returns the module `name` and its variables, as NumPy arrays."""
    if name not in _RANDOM_NETWORKS:
        module, variables = vpjax.load_model(name)
        return module, jax.device_get(variables)
    module = _RANDOM_NETWORKS[name]()
    variables = jax.device_get(jax.jit(lambda key: module.init(key, *_INPUTS[name]))(jax.random.key(0)))
    if name == "kokoro":
        # Unscaled, random residual blocks overflow the last layer's exponential.
        head = variables["params"]["generator"]["head"]
        head["kernel"] = 0.05 * head["kernel"]
    return module, variables


def run_network(
    module: nn.Module, variables: dict, inputs: tuple, device: Any, dtype: str
) -> tuple[np.ndarray, np.ndarray]:
    """Runs `module` on `device`, with operands of `dtype`.

    Returns:
        Its floating-point outputs as one vector, and the gradient of a fixed random projection of that vector with
        respect to the parameters, as another.
    """
    if dtype != "float32":
        module = module.clone(dtype=jnp.dtype(dtype))

    def project_outputs(params: dict, variables: dict) -> tuple[jax.Array, jax.Array]:
        leaves = jax.tree.leaves(module.apply(variables | {"params": params}, *inputs))
        outputs = jnp.concatenate([leaf.ravel() for leaf in leaves if jnp.issubdtype(leaf.dtype, jnp.floating)])
        outputs = jnp.where(jnp.abs(outputs) > _MAX_VALID_MAGNITUDE, 0, outputs)
        direction = np.random.default_rng(0).standard_normal(len(outputs), np.float32)
        return jnp.sum(outputs * direction), outputs

    variables = jax.device_put(variables, device)
    rounds_float32 = dtype == "float32" and device.platform != "cpu"
    mesh = jax.make_mesh((1,), ("data",), (AxisType.Auto,), devices=[device])  # selects the forms that training uses
    with jax.set_mesh(mesh), jax.default_matmul_precision("highest" if rounds_float32 else "default"):
        gradients, outputs = jax.jit(jax.grad(project_outputs, has_aux=True))(variables["params"], variables)
    return np.asarray(outputs), np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(jax.device_get(gradients))])


def compute_errors(actual: tuple[np.ndarray, ...], expected: tuple[np.ndarray, ...]) -> np.ndarray:
    """Returns the relative errors of an output and a gradient."""
    pairs = zip(actual, expected, strict=True)
    return np.array([np.linalg.norm(vector - reference) / np.linalg.norm(reference) for vector, reference in pairs])


def check_network(name: str) -> bool:
    """Prints the errors of the network `name`, and returns whether they are within the tolerances."""
    cpu = jax.devices("cpu")[0]
    accelerator = jax.local_devices()[0]
    module, variables = load_network(name)
    run_on = functools.partial(run_network, module, variables, _INPUTS[name])
    expected = run_on(cpu, "float32")
    settings = {"float32": (accelerator, "float32")}
    if hasattr(module, "dtype"):
        settings |= {"bfloat16": (accelerator, "bfloat16"), "CPU bfloat16": (cpu, "bfloat16")}
    errors = {}
    for label, setting in settings.items():
        errors[label] = compute_errors(run_on(*setting), expected)
        figures = "; ".join(f"{label} {output:.1e}, {gradient:.1e}" for label, (output, gradient) in errors.items())
        print(f"Result: {figures}" if len(errors) == len(settings) else f"  {figures}", flush=True)
    bfloat16_tolerances = _FLOAT32_TOLERANCES + _BFLOAT16_TOLERANCE_FACTOR * errors.get("CPU bfloat16", 0)
    return all(errors["float32"] <= _FLOAT32_TOLERANCES) and all(errors.get("bfloat16", 0) <= bfloat16_tolerances)


def main(_: list[str]) -> int:
    """Checks each of `--models`, and returns the exit code."""
    print(f"JAX {jax.__version__}, {jax.local_devices()[0].device_kind}")
    results = []
    for name in _MODELS.value:
        print(f"{name}, errors of the output and the gradient:", flush=True)
        results.append(check_network(name))
    return int(not all(results))


if __name__ == "__main__":
    app.run(main)
