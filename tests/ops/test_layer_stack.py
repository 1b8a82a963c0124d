"""A stack of layers, scanned or unrolled."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from vpjax import ops
from vpjax.models.layers import BatchNorm, apply_blocks

KERNELS = list(np.random.default_rng(0).normal(size=(3, 4, 4)).astype("f"))
X = np.random.default_rng(1).normal(size=(2, 50, 4)).astype("f")
LENGTHS = np.array([50, 30])


@pytest.fixture(params=["cpu", "default"])
def form(request, monkeypatch):
    """Runs the form of one platform on this one."""
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *args, **forms: forms[request.param](*args))


class Block(nn.Module):
    dropout: float

    @nn.compact
    def __call__(self, x, lengths):
        x = BatchNorm(train=True, name="norm")(nn.Dense(4)(x), lengths)
        return nn.Dropout(self.dropout, deterministic=False)(x)


class Stack(nn.Module):
    dropout: float = 0.0

    @nn.compact
    def __call__(self, x, lengths):
        return apply_blocks(self, Block(self.dropout, parent=None), 3, x, lengths)


def apply_layer(kernel, x):
    return jnp.tanh(x @ kernel), x.sum()


@pytest.mark.usefixtures("form")
def test_outputs_and_gradients_equal_those_of_a_loop():
    def apply_loop(function, kernels, x):
        results = [function(kernels[0], x)]
        for kernel in kernels[1:]:
            results.append(function(kernel, results[-1][0]))
        return results

    def compute_outputs_and_gradients(apply_stack):
        outputs, backward = jax.vjp(lambda kernels, x: apply_stack(apply_layer, kernels, x), KERNELS, X)
        return jax.tree.leaves((outputs, backward(jax.tree.map(jnp.ones_like, outputs))))

    results, expected_results = map(compute_outputs_and_gradients, (ops.apply_layers, apply_loop))
    for result, expected in zip(results, expected_results, strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("platform", "has_loop"), [("cpu", False), ("cuda", True), ("tpu", True)])
def test_only_accelerators_scan(platform, has_loop):
    traced = jax.jit(lambda kernels, x: ops.apply_layers(apply_layer, kernels, x)).trace(KERNELS, X)
    assert ("stablehlo.while" in traced.lower(lowering_platforms=(platform,)).as_text()) == has_loop


@pytest.mark.usefixtures("form")
def test_blocks_keep_their_own_variables_and_update_their_statistics():
    variables = Stack().init(jax.random.key(0), X, LENGTHS)
    assert list(variables["params"]) == ["block_0", "block_1", "block_2"]
    outputs, updates = Stack().apply(variables, X, LENGTHS, mutable=["batch_stats"])
    x = X
    for name, output in zip(variables["params"], outputs, strict=True):
        block_variables = {collection: values[name] for collection, values in variables.items()}
        x, expected_updates = Block(0.0).apply(block_variables, x, LENGTHS, mutable=["batch_stats"])
        np.testing.assert_allclose(output, x, atol=1e-4)
        for statistic, expected in expected_updates["batch_stats"]["norm"].items():
            np.testing.assert_allclose(updates["batch_stats"][name]["norm"][statistic], expected, atol=1e-5)


@pytest.mark.usefixtures("form")
def test_each_block_has_its_own_dropout_mask():
    variables = Stack().init(jax.random.key(0), X, LENGTHS)
    outputs, _ = Stack(0.5).apply(variables, X, LENGTHS, mutable=["batch_stats"], rngs={"dropout": jax.random.key(1)})
    assert len({np.asarray(output == 0).tobytes() for output in outputs}) == 3
