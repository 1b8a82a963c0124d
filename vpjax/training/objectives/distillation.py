"""The losses that fit the distilled generator to its teacher's waveforms."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from vpjax.config.field_types import Fraction, NonNegativeFloat
from vpjax.features import excitation, stft
from vpjax.models.distilled_generator import SAMPLE_RATE, SAMPLES_PER_FRAME, DistilledGenerator, render_waveform
from vpjax.training.optimization import Tree

_MAGNITUDE_FFT_SIZES = (64, 128, 256, 512, 1024, 2048)
_PHASE_FFT_SIZES = (512, 1024)
_POWER_FLOOR = 1e-9
_LOUDNESS_EXPONENT = 0.4  # of the magnitude
_LOUDNESS_SCALE = 8.0
# The teacher's harmonics keep their phase relative to its excitation up to about here.
_MAX_COHERENT_HZ = 4000
_MAX_REDUCED_REPULSION_HZ = 1000


@dataclasses.dataclass(frozen=True)
class DistillationLossConfig:
    """The `loss` section of a distillation config.

    Attributes:
        phase_weight: The weight of the phase error below 4 kHz.
        low_repulsion: The weight of the energy distance's repulsive term below 1 kHz. It rises to 1 at 4 kHz. At 1, the
            student covers its errors with noise between the harmonics.
    """

    phase_weight: NonNegativeFloat = 0.5
    low_repulsion: Fraction = 0.6


def compute_distillation_metrics(
    model: DistilledGenerator, config: DistillationLossConfig, variables: Tree, batch: Tree, key: Array
) -> dict[str, Array]:
    """Compares the student's waveforms with the teacher's.

    The magnitude loss is the spectral energy distance (Gritsenko et al. 2020). It renders each row with two noises and
    rewards their difference, without which fricatives would become a buzz.

    Args:
        model: The student.
        config: The losses' weights.
        variables: The student's variables.
        batch: The arguments of `predict_controls` by name, the teacher's `frames` `[B, F, C + 300]` (normalized
            features, then samples), and the `frame_weights` `[B, F]` that fade a crop's cut edges.
        key: Draws the noise.

    Returns:
        `loss`, `magnitude_loss`, `phase_loss` and `log_magnitude_error`, each `[B]`.
    """
    normalized, target = jnp.split(batch["frames"].astype(jnp.float32), [-SAMPLES_PER_FRAME], axis=-1)
    lengths = batch["length"]
    controls = model.bind(variables).predict_controls(
        normalized, batch["summary"], batch["f0_hz"], batch["start_phase"], lengths
    )
    row_count, sample_count = controls.noise_envelope.shape
    # With the rows as the first axis, the padding rows that more devices add don't change another row's noise.
    noises = excitation.generate_noise((row_count, 2, sample_count), key).swapaxes(0, 1)
    outputs = [render_waveform(controls, noise, lengths).reshape(target.shape) for noise in noises]
    waveforms = [(frames * batch["frame_weights"][..., None]).reshape(len(target), -1) for frames in (target, *outputs)]

    magnitude_losses = []
    phase_losses = []
    log_errors = []
    for fft_size in _MAGNITUDE_FFT_SIZES:
        spectra = [stft.compute_stft(waveform, fft_size, fft_size // 2) for waveform in waveforms]
        frequencies_hz = np.fft.rfftfreq(fft_size, 1 / SAMPLE_RATE).astype(np.float32)
        log_magnitudes = [jnp.log(stft.compute_power(spectrum) + _POWER_FLOOR) / 2 for spectrum in spectra]
        loudnesses = [_LOUDNESS_SCALE * jnp.exp(_LOUDNESS_EXPONENT * values) for values in log_magnitudes]
        magnitude_losses.append(
            _compute_energy_distance(log_magnitudes, frequencies_hz, config)
            + _compute_energy_distance(loudnesses, frequencies_hz, config)
        )
        log_errors.append(jnp.abs(log_magnitudes[0] - log_magnitudes[1]).mean((1, 2)))
        if fft_size in _PHASE_FFT_SIZES:
            phase_errors = _compute_phase_errors(spectra[:2], log_magnitudes[:2], loudnesses[:2])
            phase_losses.append(phase_errors[..., : np.searchsorted(frequencies_hz, _MAX_COHERENT_HZ)].mean((1, 2)))

    losses = {"magnitude_loss": magnitude_losses, "phase_loss": phase_losses, "log_magnitude_error": log_errors}
    metrics = {name: jnp.stack(values).mean(0) for name, values in losses.items()}
    return metrics | {"loss": metrics["magnitude_loss"] + config.phase_weight * metrics["phase_loss"]}


def _compute_energy_distance(values: list[Array], frequencies_hz: np.ndarray, config: DistillationLossConfig) -> Array:
    """Returns the `[B]` distances from `values`: the teacher's and the two renderings', each `[B, T, bins]`."""
    target, first, second = values
    repulsion = np.interp(frequencies_hz, [_MAX_REDUCED_REPULSION_HZ, _MAX_COHERENT_HZ], [config.low_repulsion, 1])
    bin_weights = 1 / (1 + frequencies_hz / _MAX_COHERENT_HZ)
    distances = jnp.abs(target - first) + jnp.abs(target - second) - np.float32(repulsion) * jnp.abs(first - second)
    return (distances * (bin_weights / bin_weights.mean())).mean((1, 2))


def _compute_phase_errors(spectra: list[Array], log_magnitudes: list[Array], loudnesses: list[Array]) -> Array:
    """Returns one minus the cosine of the phase difference between two spectra, weighted by the quieter one's loudness.

    The weight has no gradient, so an unpredictable phase does not lower the magnitude.
    """
    target, output = spectra
    cosines = (target.real * output.real + target.imag * output.imag) * jnp.exp(-sum(log_magnitudes))
    return lax.stop_gradient(jnp.minimum(*loudnesses)) * (1 - cosines)
