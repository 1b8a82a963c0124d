"""The McAdams transform (Patino et al. 2021), which shifts formants by raising each LPC pole's angle to a power.

The LPC analysis keeps its `N` frames on the last axis, so that every step is arithmetic on long vectors.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from vpjax.features.mel import frame_signal

HOP_SIZE = 160  # in samples, at 16 kHz

_WINDOW_SIZE = 2 * HOP_SIZE
_LPC_ORDER = 20
_EPSILON = np.finfo(np.float32).eps
_ROOT_ITERATIONS = 20
_FFT_SIZE = 768
_ALIASING_GAIN = 1e-4  # the attenuation of a filter's impulse response where the FFT wraps it around


def apply_mcadams(samples: Array, lengths: Array, coefficients: Array) -> Array:
    """Applies the McAdams transform to the frames that lie wholly within `lengths`.

    Args:
        samples: `[B, S]` at 16 kHz, where `S` is a multiple of the hop of 160 samples.
        lengths: `[B]` valid samples.
        coefficients: `[B]` McAdams coefficients. A coefficient of 1 changes nothing.

    Returns:
        `[B, S]`.
    """
    batch_size = len(samples)
    hann = np.hanning(_WINDOW_SIZE)
    window = np.sqrt(hann * HOP_SIZE / hann.sum()).astype(np.float32)
    frames = frame_signal(samples + _EPSILON, _WINDOW_SIZE, HOP_SIZE, before=0) * window
    frame_count = frames.shape[1]
    frames = frames.reshape(-1, _WINDOW_SIZE)

    poles = _find_roots(_estimate_lpc((frames + _EPSILON).T))
    warped_poles = _warp_poles(poles, jnp.repeat(coefficients, frame_count))
    output_frames = _replace_poles(frames, poles, warped_poles) * window
    output_frames = output_frames.reshape(batch_size, frame_count, _WINDOW_SIZE)

    is_complete = np.arange(frame_count) * HOP_SIZE + _WINDOW_SIZE <= lengths[:, None]
    # A frame whose roots did not converge becomes silence, so that the source's audio never passes through.
    is_finite = jnp.isfinite(output_frames).all(-1, keepdims=True)
    output_frames = jnp.where(is_complete[..., None] & is_finite, output_frames, 0)
    previous_halves = jnp.pad(output_frames[:, :-1, HOP_SIZE:], ((0, 0), (1, 0), (0, 0)))
    return (output_frames[..., :HOP_SIZE] + previous_halves).reshape(batch_size, -1)


def _estimate_lpc(frames: Array) -> Array:
    """Returns the coefficients `[order + 1, N]` of A(z) for `frames` (`[samples, N]`), by Burg's method."""

    def add_order(order: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        forward_error, backward_error, polynomial = state
        is_valid = jnp.arange(len(frames))[:, None] >= order
        forward_error = forward_error * is_valid
        backward_error = jnp.roll(backward_error, 1, 0) * is_valid
        error_energy = (forward_error**2 + backward_error**2).sum(0)
        reflection = -2 * (forward_error * backward_error).sum(0) / (error_energy + 1e-36)
        polynomial += reflection * jnp.roll(polynomial[::-1], order + 1, 0)
        return forward_error + reflection * backward_error, backward_error + reflection * forward_error, polynomial

    initial_polynomial = jnp.zeros((_LPC_ORDER + 1, frames.shape[1])).at[0].set(1)
    _, _, polynomial = lax.fori_loop(1, _LPC_ORDER + 1, add_order, (frames, frames, initial_polynomial))
    return polynomial


def _compute_reciprocal(z: Array) -> Array:
    """Returns `1 / z`, and 0 at 0. It uses real arithmetic, which vectorizes where XLA's complex division does not."""
    scale = 1 / (z.real**2 + z.imag**2 + 1e-36)
    return lax.complex(z.real * scale, -z.imag * scale)


def _find_roots(polynomial: Array) -> Array:
    """Returns the roots `[order, N]` by Aberth's method. Unlike an eigenvalue solver, it runs batched on any device."""

    def refine_roots(_: Array, roots: Array) -> Array:
        value = jnp.ones_like(roots)
        derivative = jnp.zeros_like(roots)
        for coefficient in polynomial[1:]:  # Horner's method
            derivative = derivative * roots + value
            value = value * roots + coefficient
        repulsion = sum(_compute_reciprocal(roots - other_root) for other_root in roots)
        roots -= value * _compute_reciprocal(derivative - value * repulsion)
        # Every pole is inside the unit circle, and far outside it the polynomial overflows.
        return roots * jnp.minimum(1.2 * lax.rsqrt(roots.real**2 + roots.imag**2), 1)

    # The start is not symmetric about the real axis, or a conjugate pair could never split into two real roots.
    circle = (0.9 * np.exp(2j * np.pi * (np.arange(_LPC_ORDER) + 0.3) / _LPC_ORDER)).astype(np.complex64)
    return lax.fori_loop(0, _ROOT_ITERATIONS, refine_roots, jnp.broadcast_to(circle[:, None], polynomial[1:].shape))


def _warp_poles(poles: Array, coefficients: Array) -> Array:
    """Raises the angle of each complex pole in `poles` (`[order, N]`) to the power `coefficients` (`[N]`)."""
    # Rounding moves a real pole off the real axis, but it remains its own nearest conjugate.
    conjugate_distances = (poles.real[:, None] - poles.real) ** 2 + (poles.imag[:, None] + poles.imag) ** 2
    is_real = conjugate_distances.argmin(1) == np.arange(_LPC_ORDER)[:, None]
    angles = jnp.angle(poles)
    angles = jnp.where(is_real, angles, jnp.sign(angles) * jnp.abs(angles) ** coefficients)
    return jnp.minimum(jnp.abs(poles), 1) * jnp.exp(1j * angles)


def _replace_poles(frames: Array, old_poles: Array, new_poles: Array) -> Array:
    """Filters `frames` (`[N, samples]`) from a zero state, with `old_poles` as the zeros and `new_poles` as the poles.

    The frequency response is a product over the poles, since the expanded polynomial would be unstable in float32. It
    is evaluated on a circle just outside the unit circle, which damps the impulse response.
    """
    decay = _ALIASING_GAIN ** (1 / _FFT_SIZE)
    damping = (decay ** np.arange(_WINDOW_SIZE)).astype(np.float32)
    unit_delay = (decay * np.exp(-2j * np.pi * np.fft.rfftfreq(_FFT_SIZE))).astype(np.complex64)
    numerator = jnp.ones((len(frames), len(unit_delay)), np.complex64)
    denominator = numerator
    for zero, pole in zip(old_poles, new_poles, strict=True):
        numerator = numerator * (1 - zero[:, None] * unit_delay)
        denominator = denominator * (1 - pole[:, None] * unit_delay)
    spectrum = jnp.fft.rfft(frames * damping, _FFT_SIZE) * numerator * _compute_reciprocal(denominator)
    return jnp.fft.irfft(spectrum, _FFT_SIZE)[:, :_WINDOW_SIZE] / damping
