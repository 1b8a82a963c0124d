"""Precision, bucketing and data-parallel inference."""

import os
import subprocess
import sys
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from helpers import EXAMPLE

import vpjax
from vpjax import ops
from vpjax.errors import UsageError
from vpjax.runtime import compilation
from vpjax.runtime.bucketing import BatchItem, Buckets
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.runtime.precision import get_compute_dtype, get_matmul_precision_context, resolve_precision


def test_200_lengths_compile_few_shapes_and_keep_their_order():
    traced_shapes = []

    def compute_sum(scale, lengths, values, offset):
        traced_shapes.append(values.shape)
        return scale * ops.mask_padding(values[..., None], lengths).sum((1, 2)) + offset[:, 0]

    lengths = np.random.default_rng(0).permutation(np.arange(1, 1201, 6))
    items = [BatchItem((np.ones(length, "f"),), (np.array([i], "f"),)) for i, length in enumerate(lengths)]
    results = InferenceRuntime().build_batched_function(
        compute_sum, np.float32(2), Buckets(80, 5000, lengths_per_octave=3)
    )(items)
    np.testing.assert_array_equal(results, 2 * lengths + np.arange(200))
    assert len(traced_shapes) <= 13


@pytest.fixture
def traced_factors():
    return []


@pytest.fixture
def run_cached_function(tmp_path, monkeypatch, traced_factors):
    """A function that multiplies 1 by a factor through the trace cache, and records each trace's factor."""
    runtime = InferenceRuntime()
    monkeypatch.setenv("VPJAX_CACHE", str(tmp_path))

    def run(factor):
        def multiply(_, lengths, values):
            traced_factors.append(factor)
            return factor * values

        [output] = runtime.build_batched_function(multiply, None, Buckets(8, 8), cache_key=factor)(
            [BatchItem((np.ones(8, "f"),))]
        )
        return output[0]

    return run


def test_trace_is_reused_only_for_the_same_cache_key(run_cached_function, traced_factors):
    assert [run_cached_function(factor) for factor in (2, 2, 3)] == [2, 2, 3]
    assert traced_factors == [2, 3]


def test_truncated_trace_is_traced_again(run_cached_function, traced_factors, tmp_path):
    run_cached_function(2)
    for path in (tmp_path / "traced").iterdir():
        path.write_bytes(path.read_bytes()[:-9])
    assert run_cached_function(2) == 2
    assert traced_factors == [2, 2]


@pytest.mark.slow
@pytest.mark.weights
def test_output_on_four_devices_matches_one_device(anonymizers, example, key_file, tmp_path):
    program = f"""
import jax, numpy, soundfile, vpjax
assert jax.local_device_count() == 4
clip = soundfile.read({str(EXAMPLE)!r}, dtype="float32")[0][:36000]
outputs = vpjax.Anonymizer(key_file={str(key_file)!r}).arrays([clip] * 3, 16000, names=["a", "b", "a"])
assert numpy.array_equal(outputs[0], outputs[2])
numpy.save({str(tmp_path / "out.npy")!r}, outputs[2])
"""
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"JAX_NUM_CPU_DEVICES": "4"}, check=True)
    expected = anonymizers["words"](example[:36000], 16000, name="a")
    # More devices mean more threads, which sum in another order. bfloat16 magnifies the difference.
    assert np.linalg.norm(np.load(tmp_path / "out.npy") - expected) < 0.05 * np.linalg.norm(expected)


@pytest.mark.slow
@pytest.mark.weights
@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_default_system_exports_for_accelerators(example, monkeypatch, platform):
    """Stored traces allow only some operations, and each platform lowers to different ones."""
    load_or_trace_function = compilation.load_or_trace_function
    modules = []

    def export_and_trace(jitted_function, cache_key, *arguments):
        shapes = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), arguments)
        exported = jax.export.export(jitted_function, platforms=[platform])(*shapes)
        modules.append(jax.export.deserialize(exported.serialize()).mlir_module())
        return load_or_trace_function(jitted_function, cache_key, *arguments)

    monkeypatch.setattr(compilation, "load_or_trace_function", export_and_trace)
    vpjax.Anonymizer()(example[:36000], 16000)
    assert any("stablehlo.convolution" in module for module in modules)


def test_float32_products_are_not_rounded():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(64, 256)).astype("f")
    kernel = rng.normal(size=(256, 256)).astype("f")
    multiply = InferenceRuntime("float32").build_batched_function(
        lambda kernel, _, x: x @ kernel, kernel, Buckets(64, 64)
    )
    [product] = multiply([BatchItem((x,))])
    np.testing.assert_allclose(product, x.astype(float) @ kernel, atol=1e-4)


@pytest.mark.parametrize(("platform", "expected"), [("cpu", "default"), ("gpu", "highest"), ("tpu", "highest")])
def test_float32_matmul_precision_is_highest_only_on_accelerators(platform, expected):
    mesh = SimpleNamespace(devices=np.array([SimpleNamespace(platform=platform)]))
    with get_matmul_precision_context(np.dtype("f"), mesh):
        assert jax.config.jax_default_matmul_precision == expected


@pytest.mark.parametrize(
    ("cpu_features", "precision", "expected"),
    [
        ("avx2", "auto", "int8"),
        ("avx2 avx512f", "auto", "float32"),
        ("GenuineIntel avx2 avx512f avx512_vnni", "auto", "int8"),
        ("GenuineIntel avx2 avx512f avx512_vnni avx512_bf16", "auto", "int8"),
        ("GenuineIntel avx2 avx512f avx512_vnni avx512_bf16 amx_bf16", "auto", "bfloat16"),
        ("AuthenticAMD avx2 avx512f avx512_vnni avx512_bf16", "auto", "bfloat16"),
        ("", "auto", "float32"),
        ("avx2", "float32", "float32"),
        ("avx2", "bfloat16", "bfloat16"),
        ("avx2 avx512f avx512_bf16", "int8", "int8"),
        ("", "int8", "int8"),
    ],
)
def test_precision_on_a_cpu_depends_on_its_features_only_for_auto(monkeypatch, cpu_features, precision, expected):
    monkeypatch.setattr("vpjax.runtime.precision._read_cpu_info", lambda: cpu_features)
    runtime = InferenceRuntime(precision, jax.devices("cpu"))
    assert runtime.precision == expected
    assert runtime.use_int8 == (expected == "int8")
    assert runtime.dtype.name == ("bfloat16" if expected == "bfloat16" else "float32")


@pytest.mark.parametrize(
    ("platform", "compute_capability", "expected"),
    [("tpu", None, "bfloat16"), ("gpu", "10.0", "bfloat16"), ("gpu", "7.5", "float32"), ("gpu", "gfx942", "float32")],
)
def test_auto_precision_is_bfloat16_on_accelerators_that_support_it(platform, compute_capability, expected):
    device = SimpleNamespace(platform=platform, compute_capability=compute_capability)
    assert resolve_precision("auto", device) == expected


@pytest.mark.parametrize("platform", ["gpu", "tpu"])
def test_int8_is_rejected_on_an_accelerator(platform):
    with pytest.raises(UsageError, match=f"precision=int8 requires a CPU, but the device is a {platform.upper()}"):
        resolve_precision("int8", SimpleNamespace(platform=platform))


def test_unknown_precision_is_rejected():
    with pytest.raises(UsageError, match=r"precision must be .*, got 'int4'"):
        get_compute_dtype("int4")
