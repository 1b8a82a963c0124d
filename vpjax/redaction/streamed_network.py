"""Runs `PrivacyFilter` on a CPU straight from its memory-mapped file, reading only the chosen experts.

Given a whole block's experts, JAX would copy all of them, since the file doesn't align its tensors.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from jax.typing import DTypeLike

from vpjax.checkpoints.mapped_file import MappedFile
from vpjax.checkpoints.strict_importer import Variables
from vpjax.models.privacy_filter import Block, PrivacyFilter, apply_expert
from vpjax.runtime.bucketing import BatchItem, Buckets

_TILE_ROWS = (2, 4, 8, 16, 24, 32, 48, 64)  # the numbers of tokens for which an expert is compiled
_SEQUENCES_PER_PASS = 4
_ALIGNMENT_BYTES = 64


class StreamedNetwork:
    """Computes what the module's `apply` does, with at most one block's experts in resident memory.

    Args:
        model: The network.
        variables: Its variables, which are views of `file`.
        file: The mapped checkpoint.
        buckets: The lengths that token sequences are padded to.
        device: The CPU device.
    """

    def __init__(
        self, model: PrivacyFilter, variables: Variables, file: MappedFile, buckets: Buckets, device: jax.Device
    ) -> None:
        self._file = file
        self._buckets = buckets
        self._device = device
        params = dict(variables["params"])
        blocks = [dict(params.pop(f"block_{index}")) for index in range(model.config.layers)]
        self._embedding = params.pop("embed")["embedding"]
        self._experts = [block.pop("experts") for block in blocks]
        self._blocks = jax.device_put(blocks, device)
        self._head = jax.device_put(params, device)
        self._route_tokens = jax.jit(functools.partial(Block(model.config, model.dtype).apply, method="route_tokens"))
        expert_shapes = {name: stack.shape[1:] for name, stack in self._experts[0].items()}
        self._apply_expert = jax.jit(functools.partial(_apply_viewed_expert, expert_shapes, model.dtype))
        self._classify_tokens = jax.jit(functools.partial(model.apply, method="classify_tokens"))

    def __call__(self, items: Sequence[BatchItem]) -> list[np.ndarray]:
        """Returns the padded logits, `[N, labels]`, of each of `items`, whose one sequence is its token ids."""
        logits = []
        with jax.default_device(self._device):
            for group in itertools.batched(items, _SEQUENCES_PER_PASS):
                logits += self._compute_logits([item.sequences[0] for item in group])
        return logits

    def _compute_logits(self, sequences: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Runs the `sequences` of token ids together, so that each expert is read once for all of them."""
        lengths = [len(token_ids) for token_ids in sequences]
        x = self._embedding[np.concatenate(sequences)].astype(np.float32)
        for block, experts in zip(self._blocks, self._experts, strict=True):
            outputs = []
            for length, padded in zip(lengths, self._split_and_pad(x, lengths), strict=True):
                arrays = self._route_tokens({"params": block}, padded, np.array([length]))
                outputs.append([np.asarray(array)[0, :length] for array in arrays])
            residual, *routing = map(np.concatenate, zip(*outputs, strict=True))
            x = residual + self._mix_experts(experts, *routing)
            self._file.release_pages()
        variables = {"params": self._head}
        return [np.asarray(self._classify_tokens(variables, padded))[0] for padded in self._split_and_pad(x, lengths)]

    def _split_and_pad(self, x: np.ndarray, lengths: Sequence[int]) -> Iterator[np.ndarray]:
        """Yields the parts of `x`, `[sum(lengths), C]`, each as `[1, padded length, C]`."""
        for part in np.split(x, np.cumsum(lengths)[:-1]):
            padding = self._buckets.get_padded_length(len(part), is_cpu=True) - len(part)
            yield np.pad(part, ((0, padding), (0, 0)))[None]

    def _mix_experts(
        self, experts: Variables, x: np.ndarray, expert_indices: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Returns the sum of the outputs of `expert_indices` for `x`, `[N, C]`, times `weights`, both `[N, K]`."""
        mixture = np.zeros_like(x)
        for expert_index in np.unique(expert_indices):
            expert = {name: _get_aligned_view(stack, expert_index) for name, stack in experts.items()}
            choices = np.argwhere(expert_indices == expert_index)
            for start in range(0, len(choices), _TILE_ROWS[-1]):
                token_indices, ranks = choices[start : start + _TILE_ROWS[-1]].T
                row_count = next(count for count in _TILE_ROWS if count >= len(token_indices))
                tile = x[token_indices.take(np.arange(row_count), mode="clip")]
                output = np.asarray(self._apply_expert(expert, tile))
                mixture[token_indices] += weights[token_indices, ranks, None] * output[: len(token_indices)]
        return mixture


def _get_aligned_view(stack: np.ndarray, index: int) -> np.ndarray:
    """Returns a flat array that ends with `stack[index]` and whose start is aligned, so JAX doesn't copy it."""
    values = stack[index].reshape(-1)
    margin = values.ctypes.data % _ALIGNMENT_BYTES // values.itemsize
    start = index * values.size - margin
    return stack.reshape(-1)[start : start + margin + values.size] if start >= 0 else np.pad(values, (margin, 0))


def _apply_viewed_expert(
    shapes: dict[str, tuple[int, ...]], dtype: DTypeLike, views: Variables, x: jax.Array
) -> jax.Array:
    """Applies to `x`, `[rows, C]`, the expert whose parameters of `shapes` are at the ends of `views`."""
    expert = {name: views[name][-math.prod(shape) :].reshape(shape) for name, shape in shapes.items()}
    return apply_expert(expert, x, dtype)
