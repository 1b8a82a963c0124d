"""The metrics of a run's speed: times, audio and floating-point operations."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax._src.cudnn import fused_attention_stablehlo
from jax.sharding import AbstractMesh, PartitionSpec

from vpjax.training.flops import count_flops, get_peak_flop_rate
from vpjax.training.throughput import StepWork, ThroughputMeter

MATRIX = jax.ShapeDtypeStruct((8, 8), np.float32)
PRODUCT_FLOPS = 2 * 8**3


class Clock:
    seconds = 100.0

    def __call__(self):
        return self.seconds


def square(matrix):
    return matrix @ matrix


def test_meter_averages_since_the_last_row_without_pauses():
    clock = Clock()
    meter = ThroughputMeter(peak_flop_rate=1000, clock=clock)
    clock.seconds += 60  # compilation
    meter.record_step(StepWork(1, 1))
    with meter.pause():
        clock.seconds += 30
    assert meter.pop_metrics()["step_seconds"] == 60

    for wait_seconds, work in ((1, StepWork(10, 1000)), (3, StepWork(30, 3000))):
        with meter.measure_input_wait():
            clock.seconds += wait_seconds
        clock.seconds += 2
        meter.record_step(work)
        with meter.pause():
            clock.seconds += 30
    expected = {"step_seconds": 4, "input_wait_seconds": 2, "audio_seconds_per_second": 5, "peak_flops_fraction": 0.5}
    assert meter.pop_metrics() == expected


@pytest.mark.parametrize(("peak_flop_rate", "work"), [(None, StepWork(flops=5)), (1000, StepWork())])
def test_meter_omits_what_is_unknown(peak_flop_rate, work):
    clock = Clock()
    meter = ThroughputMeter(peak_flop_rate, clock)
    clock.seconds += 2
    meter.record_step(work)
    assert meter.pop_metrics() == {"step_seconds": 2, "input_wait_seconds": 0}


@pytest.mark.parametrize(
    ("function", "product_count"),
    [
        (jax.jit(square), 1),
        (jax.grad(lambda matrix: square(matrix).sum()), 3),
        (lambda matrix: jax.vmap(square)(jnp.stack([matrix] * 5)), 5),
        (lambda matrix: lax.fori_loop(0, 7, lambda _, value: square(square(value)), matrix), 14),
        (lambda matrix: lax.platform_dependent(matrix, cpu=jnp.sin, cuda=square, default=jnp.cos), 1),
        (lambda matrix: lax.platform_dependent(matrix, cpu=jnp.sin, default=square), 1),
        (lambda matrix: lax.cond(matrix[0, 0] > 0, square, lambda value: square(-value), matrix), 1),
        (lambda matrix: lax.cond(matrix[0, 0] > 0, square, jnp.sin, matrix), math.nan),
        (lambda matrix: lax.while_loop(lambda value: value[0, 0] > 0, square, matrix), math.nan),
        (lambda matrix: lax.while_loop(lambda value: value[0, 0] > 0, jnp.sin, square(matrix)), 1),
    ],
)
def test_flops_follow_control_flow(function, product_count):
    np.testing.assert_equal(count_flops(function, MATRIX, platform="cuda"), product_count * PRODUCT_FLOPS)


def test_flops_of_shard_map_are_those_of_all_devices():
    rows = PartitionSpec("data")
    mesh = AbstractMesh((4,), ("data",), axis_types=(jax.sharding.AxisType.Auto,))
    function = jax.shard_map(jnp.matmul, mesh=mesh, in_specs=(rows, PartitionSpec()), out_specs=rows)
    assert count_flops(function, MATRIX, MATRIX, platform="cuda") == PRODUCT_FLOPS


@pytest.mark.parametrize(("stride", "input_dilation", "group_count"), [(1, 1, 1), (4, 1, 1), (1, 4, 1), (2, 1, 3)])
def test_convolution_and_each_of_its_gradients_have_equal_flops(stride, input_dilation, group_count):
    def sum_convolution(inputs, kernel):
        padding = [(4, input_dilation - 1)]
        outputs = lax.conv_general_dilated(
            inputs, kernel, [stride], padding, [input_dilation], None, ("NWC", "WIO", "NWC"), group_count
        )
        return outputs.sum()

    arguments = (np.zeros((2, 400, 6), np.float32), np.zeros((5, 6 // group_count, 12), np.float32))
    expected = 2 * (2 * 400 // stride) * 5 * (6 // group_count) * 12
    assert count_flops(sum_convolution, *arguments, platform="cuda") == expected
    gradient_flops = count_flops(jax.grad(sum_convolution, (0, 1)), *arguments, platform="cuda")
    assert gradient_flops == pytest.approx(3 * expected, rel=0.01)


def test_fused_attention_has_the_flops_of_the_plain_form(monkeypatch):
    monkeypatch.setattr(fused_attention_stablehlo, "check_cudnn_version", lambda: 91000)
    monkeypatch.setattr(fused_attention_stablehlo, "check_is_flash_attention", lambda *_, **__: None)
    query = jax.ShapeDtypeStruct((2, 10, 4, 16), jnp.bfloat16)
    key = jax.ShapeDtypeStruct((2, 20, 4, 16), jnp.bfloat16)

    def count_gradient_flops(implementation):
        def sum_attention(*arrays):
            return jax.nn.dot_product_attention(*arrays, implementation=implementation).sum()

        return count_flops(jax.grad(sum_attention, (0, 1, 2)), query, key, key, platform="cuda")

    assert count_gradient_flops("cudnn") == count_gradient_flops("xla") == 6 * 2 * (2 * 4 * 10 * 20 * 16)


@pytest.mark.parametrize(
    ("device_kinds", "dtype", "expected"),
    [
        (["NVIDIA H100 80GB HBM3"] * 8, jnp.bfloat16, 8 * 989.4e12),
        (["NVIDIA A100-SXM4-80GB"], np.float32, 19.5e12),
        (["NVIDIA A100-SXM4-80GB MIG 1g.10gb"], jnp.bfloat16, None),
        (["TPU v4"], np.float32, None),
        (["NVIDIA H200", "cpu"], np.float32, None),
    ],
)
def test_peak_is_known_only_for_whole_listed_devices(device_kinds, dtype, expected):
    assert get_peak_flop_rate(device_kinds, np.dtype(dtype)) == pytest.approx(expected)
