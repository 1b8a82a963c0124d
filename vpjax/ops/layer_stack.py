"""Applies a stack of layers that differ only in their variables."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax


def apply_layers(
    apply_layer: Callable[[Any, Array], tuple[Array, Any]], layer_variables: Sequence[Any], x: Array
) -> list[tuple[Array, Any]]:
    """Applies layers in turn: as a scan on an accelerator, which then compiles one layer, and unrolled on a CPU.

    A scan copies each layer's weights out of a stack. On a CPU, that can take longer than multiplying by them.

    Args:
        apply_layer: Maps one layer's variables and its input to an output of the same shape and type, and to a pytree
            of auxiliary results.
        layer_variables: A pytree for each layer, all with the same structure and shapes.
        x: The first layer's input.

    Returns:
        Each layer's output and auxiliary results.
    """
    if not layer_variables:
        return []
    apply_layer = jax.jit(apply_layer)  # It is traced once, for all layers and both forms.

    def apply_unrolled(x: Array) -> list[tuple[Array, Any]]:
        results = []
        for variables in layer_variables:
            x, auxiliary = apply_layer(variables, x)
            results.append((x, auxiliary))
        return results

    def scan_step(x: Array, variables: Any) -> tuple[Array, tuple[Array, Any]]:
        x, auxiliary = apply_layer(variables, x)
        return x, (x, auxiliary)

    def apply_scanned(x: Array) -> list[tuple[Array, Any]]:
        stacked_variables = jax.tree.map(lambda *arrays: jnp.stack(arrays), *layer_variables)
        x, stacked_results = lax.scan(scan_step, x, stacked_variables)
        results = [jax.tree.map(operator.itemgetter(index), stacked_results) for index in range(len(layer_variables))]
        _, last_auxiliary = results[-1]
        return [*results[:-1], (x, last_auxiliary)]  # If only the last output is used, the others are not stored.

    return lax.platform_dependent(x, cpu=apply_unrolled, default=apply_scanned)
