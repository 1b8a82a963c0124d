"""StyleTTS 2's waveform generator: a HiFi-GAN driven by harmonics of F0, with an inverse STFT as its last layer.

`F` is the number of F0 frames, each of which lasts `samples_per_f0` samples.
"""

import dataclasses
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from vpjax import ops
from vpjax.models.adain import StyleNorm
from vpjax.models.layers import Conv, Dense

_VOICING_THRESHOLD_HZ = 10.0
_SINE_AMPLITUDE = 0.1
_VOICED_NOISE_STD = 0.003
_UNVOICED_NOISE_STD = _SINE_AMPLITUDE / 3


@dataclasses.dataclass(frozen=True)
class IstftNetConfig:
    """The iSTFTNet generator's architecture. The defaults are Kokoro 82M's.

    Attributes:
        sample_rate: The output's sample rate, in Hz.
        width: The number of input channels. Each upsampling stage halves it.
        upsampling: The two stages' upsampling factors.
        conv_sizes: The kernel size of each of a stage's parallel residual blocks.
        source_conv_sizes: The kernel size of the block that processes the excitation, in each stage.
        dilations: The dilations within every block.
        harmonics: The number of harmonics in the excitation, including F0.
        fft_size: The STFT's window and FFT size, in samples.
        hop_size: The STFT's hop, in samples.
        source_noise: Whether the excitation has the noise that the model was trained with. The ONNX export omits it.
    """

    sample_rate: int = 24000
    width: int = 512
    upsampling: tuple[int, int] = (10, 6)
    conv_sizes: tuple[int, ...] = (3, 7, 11)
    source_conv_sizes: tuple[int, int] = (7, 11)
    dilations: tuple[int, ...] = (1, 3, 5)
    harmonics: int = 9
    fft_size: int = 20
    hop_size: int = 5
    source_noise: bool = True

    @property
    def samples_per_f0(self) -> int:
        """The number of output samples per F0 frame."""
        return math.prod(self.upsampling) * self.hop_size


def compute_phase_increments[Values: (Array, np.ndarray)](cycles_per_sample: Values) -> Values:
    """Returns the int32 phase advance per half sample at each frequency `cycles_per_sample`, where a cycle is 2**32."""
    return (cycles_per_sample * 2.0**31).astype(np.int32) & (2**31 - 1)


def compute_source_phases(cycles_per_sample: Array, frame_size: int) -> tuple[Array, Array]:
    """Computes the phases of sines, by interpolating between frame centres.

    Phases are 32-bit integers that wrap around, so a long utterance loses no precision, and padding has no effect.

    Args:
        cycles_per_sample: `[B, F, sines]`, the frequencies in each frame.
        frame_size: Samples per frame.

    Returns:
        Each sample's phase, where a cycle is 2**32, and its cycles per sample. Both are `[B, F, frame_size, sines]`.
    """
    increments = compute_phase_increments(cycles_per_sample)  # A frame's centre lies between two samples.
    centre_phases = jnp.cumsum(increments * (2 * frame_size), axis=1)
    increments_before = increments.at[:, 0].set(0)
    increments_after = jnp.pad(increments[:, 1:], ((0, 0), (0, 1), (0, 0)))
    offsets = np.arange(1 - frame_size, frame_size, 2, dtype=np.int32)[:, None]  # from the centre, in half samples
    slopes = jnp.where(offsets < 0, increments_before[:, :, None], increments_after[:, :, None])
    return centre_phases[:, :, None] + offsets * slopes, slopes * 2.0**-31


def generate_harmonics(f0_hz: Array, config: IstftNetConfig) -> Array:
    """Returns `[B, F * samples_per_f0, harmonics]` sines of unit amplitude, at the harmonics of `f0_hz` (`[B, F]`)."""
    cycles_per_sample = f0_hz[..., None] * np.arange(1, config.harmonics + 1, dtype=np.float32) / config.sample_rate
    phases, _ = compute_source_phases(cycles_per_sample, config.samples_per_f0)
    return ops.sin(phases * (np.pi / 2**31)).reshape(len(f0_hz), -1, config.harmonics)


def _build_windowed_dft(size: int) -> np.ndarray:
    """Returns the DFT matrix `[size, 2 * bins]` with a periodic Hann window: real parts, then imaginary parts."""
    dft = np.fft.rfft(np.diag(np.hanning(size + 1)[:-1]))
    return np.concatenate([dft.real, dft.imag], axis=1).astype(np.float32)


def compute_polar_stft(samples: Array, lengths: Array, config: IstftNetConfig) -> Array:
    """Computes an STFT, reflecting each waveform at its own ends.

    Args:
        samples: `[B, S]`.
        lengths: `[B]` valid samples.
        config: Sets `fft_size` and `hop_size`.

    Returns:
        `[B, S // hop_size + 1, 2 * bins]`: magnitudes, then phases in radians.
    """
    fft_size = config.fft_size
    hop_size = config.hop_size
    last_indices = jnp.maximum(lengths - 1, 0)[:, None]
    padded_indices = jnp.arange(samples.shape[1] + fft_size) - fft_size // 2
    reflected_indices = last_indices - jnp.abs(last_indices - jnp.abs(padded_indices))
    padded = jnp.take_along_axis(samples, jnp.maximum(reflected_indices, 0), axis=1)
    hops = padded.reshape(len(samples), -1, hop_size)
    frame_count = samples.shape[1] // hop_size + 1
    frames = jnp.concatenate([hops[:, shift : shift + frame_count] for shift in range(fft_size // hop_size)], axis=-1)
    spectrum = jnp.matmul(frames, _build_windowed_dft(fft_size), precision=lax.Precision.HIGHEST)
    real, imaginary = jnp.split(spectrum, 2, axis=-1)
    # The first and last bins are real, and the sign of their zero must not choose between pi and -pi.
    imaginary = jnp.where(imaginary == 0, 0.0, imaginary)
    return jnp.concatenate([jnp.hypot(real, imaginary), jnp.arctan2(imaginary, real)], axis=-1)


def invert_stft(spectrum: Array, config: IstftNetConfig) -> Array:
    """Converts `spectrum`, `[B, T + 1, 2 * bins]` real then imaginary parts, to `[B, T * config.hop_size]` samples."""
    fft_size = config.fft_size
    bin_weights = np.tile([1] + [2] * (fft_size // 2 - 1) + [1], 2)  # Inner bins also stand for their conjugates.
    window_power = np.square(np.hanning(fft_size + 1)).sum() / config.hop_size
    basis = (_build_windowed_dft(fft_size) * bin_weights / (fft_size * window_power)).T.astype(np.float32)
    frames = jnp.matmul(spectrum, basis, precision=lax.Precision.HIGHEST)
    return ops.overlap_add(frames[..., None], config.hop_size)[:, fft_size // 2 : -fft_size // 2, 0]


class HarmonicSource(nn.Module):
    """The excitation: a learned mixture of the harmonics of F0, plus noise."""

    config: IstftNetConfig

    @nn.compact
    def __call__(self, f0_hz: Array, lengths: Array) -> Array:
        """Maps `f0_hz`, `[B, F]` with `lengths` (`[B]`) valid frames, to `[B, F * samples_per_f0]` samples."""
        config = self.config
        f0_hz = ops.mask_padding(f0_hz[..., None], lengths)[..., 0]
        is_voiced = jnp.repeat(f0_hz > _VOICING_THRESHOLD_HZ, config.samples_per_f0, axis=1)[..., None]
        merge = Dense(1, name="merge")
        with jax.default_matmul_precision("highest"):
            excitation = merge(_SINE_AMPLITUDE * generate_harmonics(f0_hz, config) * is_voiced)
        if config.source_noise:
            # One noise stands for the weighted sum of each harmonic's. Its fixed seed keeps the output deterministic.
            noise = jax.random.normal(jax.random.key(0, impl="threefry2x32"), excitation.shape[1:])
            gain = jnp.linalg.norm(merge.variables["params"]["kernel"])
            excitation += noise * gain * jnp.where(is_voiced, _VOICED_NOISE_STD, _UNVOICED_NOISE_STD)
        return jnp.tanh(excitation)[..., 0]


class SnakeConv(nn.Module):
    """AdaIN, the periodic Snake activation, and a convolution."""

    kernel_size: int
    dilation: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array, style: Array, lengths: Array) -> Array:
        """Transforms `x`, `[B, T, C]` with `lengths` (`[B]`) valid frames, conditioned on `style` (`[B, D]`)."""
        channels = x.shape[-1]
        alpha = self.param("alpha", nn.initializers.ones, (channels,))
        x = StyleNorm(name="norm")(x, style, lengths)
        x = ops.mask_padding(x + ops.sin_squared(alpha * x) * (1 / alpha), lengths)
        return Conv(channels, self.kernel_size, self.dilation, dtype=self.dtype, name="conv")(x)


class SnakeBlock(nn.Module):
    """For each of `dilations`, a residual pair of a dilated and an undilated `SnakeConv`."""

    kernel_size: int
    dilations: tuple[int, ...]
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array, style: Array, lengths: Array) -> Array:
        """Transforms `x`, `[B, T, C]` with `lengths` (`[B]`) valid frames, conditioned on `style` (`[B, D]`)."""
        for i, dilation in enumerate(self.dilations):
            y = SnakeConv(self.kernel_size, dilation, self.dtype, name=f"dilated_{i}")(x, style, lengths)
            x += SnakeConv(self.kernel_size, 1, self.dtype, name=f"plain_{i}")(y, style, lengths)
        return x


class Upsample(nn.Module):
    """A transposed convolution whose kernel size is twice its stride, `factor`."""

    features: int
    factor: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array) -> Array:
        """Maps `x` from `[B, T, C]` to `[B, T * factor, features]`."""
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (2 * self.factor, x.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return ops.conv_transpose1d(x, kernel, stride=self.factor, dtype=self.dtype) + bias


class IstftNetGenerator(nn.Module):
    """The iSTFTNet generator."""

    config: IstftNetConfig
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Array, source: Array, style: Array, lengths: Array) -> Array:
        """Synthesizes a waveform.

        Args:
            x: `[B, F, width]` decoder features.
            source: The excitation's spectrum, from `compute_polar_stft`.
            style: `[B, D]`.
            lengths: `[B]` valid frames of `x`.

        Returns:
            `[B, F * samples_per_f0]` samples.
        """
        config = self.config
        source = ops.mask_padding(source, lengths * math.prod(config.upsampling) + 1)
        for stage, factor in enumerate(config.upsampling):
            channels = config.width // 2 ** (stage + 1)
            x = ops.mask_padding(nn.leaky_relu(x, 0.1), lengths)
            x = Upsample(channels, factor, self.dtype, name=f"upsample_{stage}")(x)
            lengths = lengths * factor
            if stage == 0:
                stride = config.upsampling[1]
                source_conv = Conv(channels, 2 * stride, stride=stride, padding=stride // 2, name="source_conv_0")
            else:
                source_conv = Conv(channels, 1, name="source_conv_1")
                # An STFT has one more frame than hops, so one frame is reflected onto the start.
                x = jnp.concatenate([x[:, 1:2], x], axis=1)
                lengths = lengths + 1
            source_size = config.source_conv_sizes[stage]
            source_block = SnakeBlock(source_size, config.dilations, self.dtype, name=f"source_{stage}")
            x += source_block(source_conv(source), style, lengths)
            block_outputs = [
                SnakeBlock(kernel_size, config.dilations, self.dtype, name=f"block_{stage}_{i}")(x, style, lengths)
                for i, kernel_size in enumerate(config.conv_sizes)
            ]
            x = sum(block_outputs[1:], block_outputs[0]) / len(block_outputs)

        x = ops.mask_padding(nn.leaky_relu(x, 0.01), lengths)
        log_magnitude, phase_logits = jnp.split(Conv(config.fft_size + 2, 7, name="head")(x), 2, axis=-1)
        magnitude = jnp.exp(log_magnitude)
        phase = ops.sin(phase_logits)
        real = magnitude * ops.sin(phase + np.pi / 2)
        imaginary = magnitude * ops.sin(phase)
        spectrum = ops.mask_padding(jnp.concatenate([real, imaginary], axis=-1), lengths)
        samples = invert_stft(spectrum, config)
        return ops.mask_padding(samples[..., None], (lengths - 1) * config.hop_size)[..., 0]
