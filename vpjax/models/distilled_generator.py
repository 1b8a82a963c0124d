"""A frame-rate replacement for StyleTTS 2's waveform generator, which is trained to imitate it.

ConvNeXt blocks read the frame decoder's output, and predict two filters that shape a pulse train and white noise in
the STFT domain. No layer runs at the sample rate. `F` is the number of F0 frames, each of 12.5 ms.
"""

import dataclasses
import functools
from typing import NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from vpjax import ops
from vpjax.config.field_types import PositiveInt
from vpjax.features import excitation, stft
from vpjax.models.istftnet import IstftNetConfig, compute_source_phases
from vpjax.models.layers import Dense
from vpjax.models.validation import check_odd

SAMPLE_RATE = IstftNetConfig().sample_rate
SAMPLES_PER_FRAME = IstftNetConfig().samples_per_f0

_FILTERS_PER_FRAME = 2
_HOP_SIZE = SAMPLES_PER_FRAME // _FILTERS_PER_FRAME
_FFT_SIZE = 4 * _HOP_SIZE
_CEPSTRUM_SIZE = 48  # in samples
_BAND_KNEE_BINS = 50  # Bands are spaced linearly below this bin, and logarithmically above it.
_ENVELOPE_VALUES_PER_FRAME = 10
_MAX_LOG_ENVELOPE = 3.0
_VOICED_RANGE_HZ = (30.0, 2400.0)
_GAIN_SCALE = 5.0  # A head output of 1 changes a log gain by this much.
_INITIAL_HARMONIC_LOG_GAIN = -5.0
_INITIAL_NOISE_LOG_GAIN = -7.0


@dataclasses.dataclass(frozen=True)
class DistilledGeneratorConfig:
    """The distilled generator's architecture.

    Attributes:
        width: The number of channels between blocks.
        hidden: The number of channels within a block.
        blocks: The number of ConvNeXt blocks.
        kernel_size: The taps of each block's depthwise convolution, an odd number.
        context_size: The size of the vector that modulates every block.
        bands: The number of frequency bands in each filter.
    """

    width: PositiveInt = 384
    hidden: PositiveInt = 1024
    blocks: PositiveInt = 8
    kernel_size: PositiveInt = 7
    context_size: PositiveInt = 128
    bands: PositiveInt = 128

    def __post_init__(self) -> None:
        check_odd("kernel_size", self.kernel_size)


class Controls(NamedTuple):
    """Everything that determines a waveform except its noise. The filters have two frames per F0 frame.

    Attributes:
        harmonic_spectrum: `[B, 2 * F, bins]`, the STFT of the filtered pulse train.
        noise_envelope: `[B, S]`, the amplitude of the noise before its filter.
        noise_filter: `[B, 2 * F, bins]` real gains.
    """

    harmonic_spectrum: Array
    noise_envelope: Array
    noise_filter: Array


def normalize_features(features: Array, style: Array, lengths: Array) -> tuple[Array, Array]:
    """Separates the frame decoder's output from its statistics over the utterance, as the teacher's AdaIN layers do.

    Args:
        features: `[B, F, C]`.
        style: `[B, D]`, the timbre half of the style vector.
        lengths: `[B]` valid frames.

    Returns:
        The standardized features `[B, F, C]`, and the utterance's summary `[B, D + 2 * C + 1]`.
    """
    features = nn.leaky_relu(features, 0.1)  # the teacher's first operation
    mean, variance = ops.masked_moments(features, lengths)
    inverse_std = lax.rsqrt(variance + 1e-6)
    log_seconds = jnp.log(jnp.maximum(lengths, 1) * (SAMPLES_PER_FRAME / SAMPLE_RATE))
    statistics = jnp.concatenate([jnp.arcsinh(mean * inverse_std), jnp.log(inverse_std) / 2], axis=-1)[:, 0]
    summary = jnp.concatenate([5 * style, statistics, log_seconds[:, None]], axis=-1)
    return ops.mask_padding((features - mean) * inverse_std, lengths), summary


def render_waveform(controls: Controls, noise: Array, lengths: Array) -> Array:
    """Returns `[B, S]` samples from `controls`, white `noise` of unit variance (`[B, S]`), and `[B]` valid frames."""
    noise_spectrum = stft.compute_stft(noise * controls.noise_envelope, _FFT_SIZE, _HOP_SIZE)
    spectrum = controls.harmonic_spectrum + noise_spectrum * controls.noise_filter
    return stft.compute_inverse_stft(spectrum, _FILTERS_PER_FRAME * lengths, _HOP_SIZE)


class ConvNextBlock(nn.Module):
    """A depthwise convolution, a normalization that `context` modulates, and a two-layer perceptron."""

    config: DistilledGeneratorConfig
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array, context: Array, lengths: Array) -> Array:
        """Transforms `x`, `[B, F, width]` with `lengths` (`[B]`) valid frames, given `context`, `[B, context_size]`."""
        config = self.config
        kernel = self.param("depthwise", nn.initializers.normal(0.3), (config.kernel_size, config.width))
        padded = ops.pad_same(x, lengths, config.kernel_size)
        # Unlike a grouped convolution, a sum of shifted products fuses with the normalization.
        y = sum(padded[:, tap : tap + x.shape[1]] * kernel[tap] for tap in range(config.kernel_size))
        modulation = nn.Dense(2 * config.width, kernel_init=nn.initializers.zeros, name="modulation")(context)
        gain, shift = jnp.split(modulation[:, None], 2, axis=-1)
        y = nn.LayerNorm(use_scale=False, use_bias=False)(y) * (1 + gain) + shift
        y = nn.gelu(Dense(config.hidden, self.dtype, name="expand")(y))
        return x + 0.5 * Dense(config.width, self.dtype, name="project")(y)


class DistilledGenerator(nn.Module):
    """Synthesizes a 24 kHz waveform from the output of `StyleTTS2`'s frame decoder."""

    config: DistilledGeneratorConfig = DistilledGeneratorConfig()
    dtype: DTypeLike = jnp.float32

    def __call__(self, features: Array, f0_hz: Array, style: Array, lengths: Array) -> Array:
        """Synthesizes whole utterances. The noise is fixed, so an output depends on its own inputs alone.

        Args:
            features: `[B, F, 512]`, the frame decoder's output.
            f0_hz: `[B, F]`.
            style: `[B, 128]`, the timbre half of the style vector.
            lengths: `[B]` valid frames.

        Returns:
            `[B, F * 300]` samples.
        """
        chex.assert_rank([features, f0_hz, style, lengths], [3, 2, 2, 1])
        normalized, summary = normalize_features(features, style, lengths)
        controls = self.predict_controls(normalized, summary, f0_hz, jnp.zeros_like(lengths), lengths)
        noise = excitation.generate_noise(controls.noise_envelope.shape[1:])
        return render_waveform(controls, noise, lengths)

    @nn.compact
    def predict_controls(
        self, normalized: Array, summary: Array, f0_hz: Array, start_phases: Array, lengths: Array
    ) -> Controls:
        """Predicts the filters of whole utterances or of crops, and applies the harmonic one.

        Args:
            normalized: `[B, F, C]`, from `normalize_features`.
            summary: `[B, D]`, from `normalize_features`.
            f0_hz: `[B, F]`.
            start_phases: `[B]`, the phase that the fundamental reached before a crop, where a cycle is 2**32.
            lengths: `[B]` valid frames.
        """
        config = self.config
        batch_size, frame_count = f0_hz.shape
        f0_hz = ops.mask_padding(f0_hz[..., None], lengths)[..., 0]
        # The pulses have the phase of the teacher's excitation, so that the loss can compare phases.
        phases, frequencies = compute_source_phases(f0_hz[..., None] / SAMPLE_RATE, SAMPLES_PER_FRAME)
        cycles = (phases[..., 0] + start_phases[:, None, None]) * 2.0**-32
        pulses, is_voiced = _generate_pulses(cycles, frequencies[..., 0])

        context = nn.gelu(nn.Dense(config.context_size, name="context")(summary))
        x = Dense(config.width, self.dtype, name="features")(normalized)
        x += nn.Dense(config.width, name="pitch_embedding")(_encode_pitch(f0_hz, cycles[..., SAMPLES_PER_FRAME // 2]))
        for index in range(config.blocks):
            x = ConvNextBlock(config, self.dtype, name=f"block_{index}")(x, context, lengths)
        x = nn.LayerNorm(name="norm")(x)

        make_head = functools.partial(nn.Dense, kernel_init=nn.initializers.zeros)
        bands = make_head(_FILTERS_PER_FRAME * 4 * config.bands, name="filter_head")(x)
        harmonic_filter, noise_filter = _build_filters(bands.reshape(batch_size, -1, 4, config.bands))

        # The filters' window lasts 25 ms, so bursts and pitch-synchronous noise need envelopes in the time domain.
        envelopes = make_head(2 * _ENVELOPE_VALUES_PER_FRAME, name="envelope_head")(x)
        envelopes = ops.mask_padding(envelopes, lengths).reshape(batch_size, -1, 2)
        pulse_level, noise_level = (_interpolate_envelope(envelopes[..., index], cycles.shape) for index in range(2))
        sine_depth, cosine_depth = jnp.split(make_head(2, name="modulation_head")(x), 2, axis=-1)
        angles = 2 * np.pi * cycles
        noise_level += is_voiced * (sine_depth * ops.sin(angles) + cosine_depth * ops.sin(angles + np.pi / 2))

        def convert_to_amplitude(level: Array) -> Array:
            amplitude = jnp.exp(_MAX_LOG_ENVELOPE * jnp.tanh(level / _MAX_LOG_ENVELOPE))
            return ops.mask_padding(amplitude, lengths).reshape(batch_size, frame_count * SAMPLES_PER_FRAME)

        pulses = pulses.reshape(batch_size, -1) * convert_to_amplitude(pulse_level)
        harmonic_spectrum = stft.compute_stft(pulses, _FFT_SIZE, _HOP_SIZE) * harmonic_filter
        return Controls(harmonic_spectrum, convert_to_amplitude(noise_level), noise_filter)


def _generate_pulses(cycles: Array, frequencies: Array) -> tuple[Array, Array]:
    """Returns the pulse train and where it sounds, given each sample's phase in cycles and its cycles per sample."""
    min_frequency, max_frequency = (hz / SAMPLE_RATE for hz in _VOICED_RANGE_HZ)
    is_voiced = (frequencies > min_frequency) & (frequencies < max_frequency)
    return is_voiced * excitation.sum_harmonics(cycles, jnp.where(is_voiced, frequencies, max_frequency)), is_voiced


def _encode_pitch(f0_hz: Array, centre_cycles: Array) -> Array:
    """Returns features `[B, F, 12]` of `f0_hz` and of the phase `centre_cycles` at each frame's centre, `[B, F]`."""
    min_hz = _VOICED_RANGE_HZ[0]
    log_f0 = jnp.log(jnp.maximum(f0_hz, min_hz) / stft.REFERENCE_F0_HZ)[..., None]
    is_voiced = f0_hz[..., None] > min_hz
    angles = 2 * np.pi * centre_cycles[..., None] + np.array([0, np.pi / 2], np.float32)
    periodic = jnp.sin(log_f0 * np.arange(2, 16, 2, dtype=np.float32))
    return jnp.dstack([2 * log_f0, f0_hz[..., None] / 200, is_voiced, periodic, is_voiced * jnp.sin(angles)])


def _interpolate_envelope(values: Array, shape: tuple[int, ...]) -> Array:
    """Interpolates `values`, `[B, N]`, linearly to the samples of `shape`, `[B, F, samples_per_frame]`."""
    step_count = SAMPLES_PER_FRAME // _ENVELOPE_VALUES_PER_FRAME
    slopes = jnp.diff(values, append=jnp.zeros_like(values[:, :1]))
    fractions = np.arange(step_count, dtype=np.float32) / step_count
    return (values[..., None] + slopes[..., None] * fractions).reshape(shape)


def _build_filters(bands: Array) -> tuple[Array, Array]:
    """Converts the head's output, `[B, T, 4, bands]`, to the complex harmonic filter and the real noise filter."""
    interpolation = _build_band_interpolation(bands.shape[-1])
    with jax.default_matmul_precision("highest"):
        harmonic_gain, real, imaginary, noise_gain = jnp.unstack(bands @ interpolation, axis=2)
        phase = bands[:, :, 0] @ excitation.compute_minimum_phase(_GAIN_SCALE * interpolation, _CEPSTRUM_SIZE)
    minimum_phase_filter = lax.complex(ops.sin(phase + np.pi / 2), ops.sin(phase))
    minimum_phase_filter *= jnp.exp(_GAIN_SCALE * harmonic_gain + _INITIAL_HARMONIC_LOG_GAIN)
    # The correction is Cartesian, since a predicted angle would have a local minimum in every turn.
    harmonic_filter = minimum_phase_filter * lax.complex(1 + real, imaginary)
    return harmonic_filter, jnp.exp(_GAIN_SCALE * noise_gain + _INITIAL_NOISE_LOG_GAIN)


@functools.cache
def _build_band_interpolation(band_count: int) -> np.ndarray:
    """Returns the `[band_count, bins]` matrix that interpolates linearly from mel-like bands to STFT bins."""
    warped_bins = np.log1p(np.arange(_FFT_SIZE // 2 + 1) / _BAND_KNEE_BINS)
    band_positions = warped_bins / warped_bins[-1] * (band_count - 1)
    return np.maximum(0, 1 - np.abs(band_positions - np.arange(band_count)[:, None])).astype(np.float32)
