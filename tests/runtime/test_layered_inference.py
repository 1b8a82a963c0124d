"""A network that runs as one program for each layer, or as one program in all."""

import numpy as np
import pytest

from vpjax.runtime.bucketing import BatchItem, Buckets
from vpjax.runtime.layered_inference import LayeredNetwork, build_layered_function
from vpjax.runtime.mesh import InferenceRuntime

VARIABLES = {
    "params": {"gain": np.float32(2), "stack": {f"layer_{i}": {"gain": np.float32(i + 3)} for i in range(3)}},
    "derived": {"stack": {f"layer_{i}": {"offset": np.float32(i + 1)} for i in range(3)}},
}


def embed(variables, lengths, x):
    return variables["params"]["gain"] * x[..., None], lengths


def apply_layer(variables, x, _frame_counts):
    return variables["params"]["gain"] * x + variables["derived"]["offset"]


def compute_outputs(_variables, states, frame_counts):
    return states, frame_counts


@pytest.mark.parametrize("on_cpu", [True, False])
@pytest.mark.parametrize("state_indices", [(3,), (2, 0), (0,)])
def test_outputs_are_the_requested_hidden_states(on_cpu, state_indices):
    runtime = InferenceRuntime("float32")
    runtime.on_cpu = on_cpu
    layer_paths = [f"stack/layer_{i}" for i in range(3)]
    network = LayeredNetwork(embed, apply_layer, compute_outputs, state_indices, layer_paths)
    function = build_layered_function(runtime, network, runtime.replicate_variables(VARIABLES), Buckets(8, 32), "test")
    inputs = [np.arange(length, dtype="f") for length in (11, 3, 9)]
    for x, (states, frame_count) in zip(inputs, function([BatchItem((x,)) for x in inputs]), strict=True):
        expected = [2 * x, 6 * x + 1, 24 * x + 6, 120 * x + 33]
        assert frame_count == len(x)
        np.testing.assert_array_equal(np.array(states)[:, : len(x), 0], [expected[i] for i in state_indices])
