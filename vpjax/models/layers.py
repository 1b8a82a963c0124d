"""Layers that several networks share."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from vpjax import ops

# The variable collection for values that are precomputed from frozen weights.
DERIVED_COLLECTION = "derived"

# Initializes a kernel of shape `[C_out, C_in]`.
DENSE_KERNEL_INIT = nn.initializers.lecun_normal(in_axis=-1, out_axis=-2)
# Initializes a stack of such kernels, `[G, C_out, C_in]`.
STACKED_KERNEL_INIT = nn.initializers.lecun_normal(in_axis=-1, out_axis=-2, batch_axis=0)

_BATCH_NORM_MOMENTUM = 0.1  # the weight of each batch in the running statistics


def _multiply_by_kernel(module: nn.Module, x: Array, features: int, dtype: DTypeLike) -> Array:
    """Maps `x` from `[..., C]` to `[..., features]` by the parameter `kernel` of `module`, `[features, C]`.

    An int8 kernel's scales are the derived variable `steps`. Its last columns may be the derived `float_columns`.
    """
    float_columns: Array | None = module.get_variable(DERIVED_COLLECTION, "float_columns")
    column_count = x.shape[-1] - (0 if float_columns is None else float_columns.shape[1])
    kernel = module.param("kernel", DENSE_KERNEL_INIT, (features, column_count))
    scales: Array | None = module.get_variable(DERIVED_COLLECTION, "steps")
    y = ops.linear(x[..., :column_count], kernel, dtype=dtype, kernel_scales=scales)
    if float_columns is not None:
        for index in range(float_columns.shape[1]):
            y += x[..., column_count + index, None] * float_columns[:, index]
    return y


class Dense(nn.Module):
    """A linear layer whose kernel is `[features, C]`, and may be quantized to int8."""

    features: int
    dtype: DTypeLike = jnp.float32
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Array) -> Array:
        """Maps `x` from `[..., C]` to `[..., features]`."""
        y = _multiply_by_kernel(self, x, self.features, self.dtype)
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,))
        return y


class DenseConv(nn.Module):
    """A convolution without padding, whose kernel is `[features, kernel_size * C]`."""

    features: int
    kernel_size: int
    dilation: int = 1
    stride: int = 1
    dtype: DTypeLike = jnp.float32
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Array) -> Array:
        """Maps `x` from `[B, T, C]` to `[B, T', features]`, with one output frame per complete window."""
        kernel = self.param("kernel", DENSE_KERNEL_INIT, (self.features, self.kernel_size * x.shape[-1]))
        y = ops.dense_conv1d(x, kernel, stride=self.stride, dilation=self.dilation, dtype=self.dtype)
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,))
        return y


class Conv(nn.Module):
    """A zero-padded convolution whose kernel is `[kernel_size, C, features]`.

    A quantized kernel is `[kernel_size * features, C]`: each frame is quantized once, and multiplied by all taps.

    Attributes:
        padding: The number of zero frames at each end. By default, the output has `T / stride` frames.
    """

    features: int
    kernel_size: int
    dilation: int = 1
    stride: int = 1
    padding: int | None = None
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Array) -> Array:
        """Maps `x` from `[B, T, C]` to `[B, T', features]`."""
        padding = self.dilation * (self.kernel_size // 2) if self.padding is None else self.padding
        if self.has_variable(DERIVED_COLLECTION, "steps"):
            y = self._convolve_in_int8(jnp.pad(x, ((0, 0), (padding, padding), (0, 0))))
        else:
            kernel_shape = (self.kernel_size, x.shape[-1], self.features)
            kernel = self.param("kernel", nn.initializers.lecun_normal(), kernel_shape)
            y = ops.conv1d(x, kernel, stride=self.stride, dilation=self.dilation, padding=padding, dtype=self.dtype)
        return y + self.param("bias", nn.initializers.zeros, (self.features,))

    def _convolve_in_int8(self, padded: Array) -> Array:
        products = _multiply_by_kernel(self, padded, self.kernel_size * self.features, self.dtype)
        window_count = padded.shape[1] - self.dilation * (self.kernel_size - 1)
        first, *others = (
            products[:, tap * self.dilation :, tap * self.features :][:, : window_count : self.stride, : self.features]
            for tap in range(self.kernel_size)
        )
        return sum(others, first)


class DepthwiseConv(nn.Module):
    """A convolution with one filter per channel, whose kernel is `[kernel_size, C]`."""

    kernel_size: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        """Filters `x`, `[B, T, C]`, keeping its shape."""
        channels = x.shape[-1]
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (self.kernel_size, channels))
        bias = self.param("bias", nn.initializers.zeros, (channels,))
        return ops.depthwise_conv1d(x, kernel, bias)


def project_heads(x: Array, width: int, head_count: int, dtype: DTypeLike, name: str) -> Array:
    """Applies a new `Dense` layer `name` to `x` (`[B, T, C]`), and returns `[B, T, head_count, width / head_count]`."""
    return Dense(width, dtype, name=name)(x).reshape(*x.shape[:2], head_count, -1)


def apply_blocks(parent: nn.Module, block: nn.Module, block_count: int, x: Array, *arguments: Array) -> list[Array]:
    """Applies the submodules `block_0`, `block_1`, ... of `parent` in turn, by `ops.apply_layers`.

    Args:
        parent: The module whose compact method is running.
        block: An unbound module, of which each submodule is a copy.
        block_count: The number of submodules.
        x: The first block's input. Each block's output has its shape.
        arguments: The blocks' other arguments.

    Returns:
        Each block's output.
    """
    names = [f"block_{index}" for index in range(block_count)]
    if parent.is_initializing() or parent.is_mutable_collection("intermediates"):
        outputs = [x]
        for name in names:
            outputs.append(block.clone(parent=parent, name=name)(outputs[-1], *arguments))
        return outputs[1:]

    mutable = ["batch_stats"] if parent.is_mutable_collection("batch_stats") else []

    def collect_variables(name: str) -> tuple[Any, dict[str, Array]]:
        collections = [collection for collection in parent.variables if parent.has_variable(collection, name)]
        rngs = {"dropout": parent.make_rng("dropout")} if parent.has_rng("dropout") else {}
        return {collection: parent.get_variable(collection, name) for collection in collections}, rngs

    def apply_block(variables_and_rngs: tuple[Any, dict[str, Array]], x: Array) -> Any:
        variables, rngs = variables_and_rngs
        return block.apply(variables, x, *arguments, rngs=rngs, mutable=mutable)

    results = ops.apply_layers(apply_block, list(map(collect_variables, names)), x)
    for name, (_, updates) in zip(names, results, strict=True):
        for collection, values in updates.items():
            parent.put_variable(collection, name, values)
    return [output for output, _ in results]


class Attention(nn.Module):
    """Multi-head attention with its input and output projections."""

    head_count: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array, memory: Array, memory_lengths: Array, bias: Array | float = 0.0) -> Array:
        """Attends from each frame of `x` to the valid frames of `memory`.

        Args:
            x: `[B, Q, C]`, the source of the queries.
            memory: `[B, K, C']`, the source of the keys and values.
            memory_lengths: `[B]` valid frames of `memory`.
            bias: Is added to the scaled logits, `[B, head_count, Q, K]`.

        Returns:
            `[B, Q, C]`.
        """
        width = x.shape[-1]
        query = project_heads(x, width, self.head_count, self.dtype, "query")
        key = project_heads(memory, width, self.head_count, self.dtype, "key")
        value = project_heads(memory, width, self.head_count, self.dtype, "value")
        query *= query.shape[-1] ** -0.5
        context = ops.dot_product_attention(query, key, value, memory_lengths, bias, dtype=self.dtype)
        return Dense(width, self.dtype, name="out")(context)


class Standardize(nn.Module):
    """Standardizes each channel by a mean and a standard deviation that are measured before training and stay fixed."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        """Standardizes `x`, `[..., C]`, keeping its shape."""
        mean = self.variable("batch_stats", "mean", jnp.zeros, x.shape[-1]).value
        std = self.variable("batch_stats", "deviation", jnp.ones, x.shape[-1]).value
        return (x - mean) / std


class BatchNorm(nn.Module):
    """Batch normalization that ignores padding. Under `jax.jit`, its statistics span every device.

    Attributes:
        train: Whether to use the batch's statistics and update the running ones in `batch_stats`.
        affine: Whether to learn a scale and a bias.
    """

    train: bool
    affine: bool = True

    @nn.compact
    def __call__(self, x: Array, lengths: Array) -> Array:
        """Normalizes `x`, `[B, T, C]`, which has `lengths` (`[B]`) valid frames."""
        channels = x.shape[-1]
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, channels)
        running_variance = self.variable("batch_stats", "var", jnp.ones, channels)
        if self.train:
            frame_count = lengths.sum()
            weights = ops.make_length_mask(lengths, x.shape[1]) / jnp.maximum(frame_count, 1)
            mean = (weights * x).sum((0, 1))
            variance = (weights * jnp.square(x - mean)).sum((0, 1))
            momentum = _BATCH_NORM_MOMENTUM * (frame_count > 0)
            running_mean.value += momentum * (mean - running_mean.value)
            running_variance.value += momentum * (variance - running_variance.value)
        else:
            mean = running_mean.value
            variance = running_variance.value
        gain = lax.rsqrt(variance + 1e-5)
        if not self.affine:
            return (x - mean) * gain
        gain *= self.param("scale", nn.initializers.ones, channels)
        return (x - mean) * gain + self.param("bias", nn.initializers.zeros, channels)


class BiLSTM(nn.Module):
    """A bidirectional LSTM. Its kernels order the gates as input, output, forget, cell.

    Attributes:
        features: The size of both directions' outputs together.
    """

    features: int

    @nn.compact
    def __call__(self, x: Array, lengths: Array) -> Array:
        """Maps `x`, `[B, T, C]` with `lengths` (`[B]`) valid frames, to `[B, T, features]`."""
        hidden_size = self.features // 2
        input_kernel = self.param("input_kernel", STACKED_KERNEL_INIT, (2, 4 * hidden_size, x.shape[-1]))
        state_kernel = self.param("state_kernel", STACKED_KERNEL_INIT, (2, 4 * hidden_size, hidden_size))
        bias = self.param("bias", nn.initializers.zeros, (2, 4 * hidden_size))
        mask = ops.make_length_mask(lengths, x.shape[1]).swapaxes(0, 1)
        scales: Array | None = self.get_variable(DERIVED_COLLECTION, "steps")  # of an int8 `input_kernel`
        projections = ops.linear(x.swapaxes(0, 1), input_kernel.reshape(bias.size, -1), kernel_scales=scales)
        projections = projections.reshape(*projections.shape[:2], *bias.shape) + bias

        def run_direction(direction: int) -> Array:
            recurrent_kernel = state_kernel[direction].T

            def step(state: tuple[Array, Array], inputs: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
                hidden, cell = state
                input_projection, is_valid = inputs
                gates = input_projection + hidden @ recurrent_kernel
                input_gate, output_gate, forget_gate, candidate = jnp.split(gates, 4, axis=-1)
                cell = nn.sigmoid(forget_gate) * cell + nn.sigmoid(input_gate) * jnp.tanh(candidate)
                # The state stays zero through padding, so the reverse direction starts at the sequence's own end.
                cell = jnp.where(is_valid, cell, 0)
                hidden = nn.sigmoid(output_gate) * jnp.tanh(cell)
                return (hidden, cell), hidden

            input_projections = projections[:, :, direction]
            zeros = jnp.zeros_like(input_projections[0, :, :hidden_size])
            _, outputs = lax.scan(step, (zeros, zeros), (input_projections, mask), reverse=direction == 1)
            return outputs

        return jnp.concatenate([run_direction(0), run_direction(1)], axis=-1).swapaxes(0, 1)
