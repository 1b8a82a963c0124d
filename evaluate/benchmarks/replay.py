"""Runs the default system without its 2.7 GB of public weights, to time it on a machine that can't download them.

The ASR and TTS networks run in full, on random weights. Recorded tokens and durations then replace their outputs, so
that all later steps do their real work. The resulting audio is noise.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from run_profile import Network, wrap_networks

from vpjax.checkpoints import bundled
from vpjax.checkpoints.hub import ModelFiles
from vpjax.runtime.bucketing import BatchItem
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.utils.iterators import parallel_map

_MAX_PHONE_IDS = 256
_MAX_RANDOM_VALUES = 100_003  # A larger variable repeats them. The count is prime, so its rows differ.
_SKIPPED_OUTPUT = 0.1
_ALIGNER_FUNCTIONS = ("align", "score")


def _get_waveform_key(item: BatchItem) -> str:
    """Identifies an ASR input by its length and the index of its peak, which don't depend on the machine."""
    [waveform] = item.sequences
    return f"{item.length} {np.abs(waveform).argmax()}"


def _sample_variable(name: str, shape: list[int], mean: float, deviation: float, kernel_dtype: str) -> np.ndarray:
    """Returns a normally distributed array of `shape` for the variable at the path `name`."""
    rng = np.random.default_rng(list(name.encode()))
    values = mean + deviation * rng.standard_normal(min(math.prod(shape), _MAX_RANDOM_VALUES), np.float32)
    if name.endswith("/var"):
        values = np.abs(values)
    is_dense_kernel = name.endswith("kernel") and len(shape) == 2
    return np.resize(values.astype(jnp.dtype(kernel_dtype if is_dense_kernel else "float32")), shape)


def _intercept_outputs(**hooks: Callable[[BatchItem, tuple], tuple]) -> contextlib.AbstractContextManager[None]:
    """Passes each output of the batched functions that `hooks` names through its hook."""

    def add_hook(name: str, run_items: Network) -> Network:
        return (lambda items: list(map(hooks[name], items, run_items(items)))) if name in hooks else run_items

    return wrap_networks(add_hook)


@contextlib.contextmanager
def record_networks(path: Path) -> Iterator[None]:
    """Stores at `path` what `replay_networks` needs to repeat the anonymization that runs in this context."""
    header: dict[str, dict] = {"files": {}, "weights": {}, "words": {}}
    frame_totals = np.zeros(_MAX_PHONE_IDS)
    phone_counts = np.zeros(_MAX_PHONE_IDS)
    get_original_path = ModelFiles.get_verified_path
    load_original_variables = ModelFiles.load_variables

    def record_file(files: ModelFiles, file_name: str) -> Path:
        file_path = get_original_path(files, file_name)
        header["files"][f"{files.weights.repo}/{file_name}"] = file_path.read_text("utf-8")
        return file_path

    def record_statistics(files: ModelFiles, *args: Any) -> dict:
        variables = load_original_variables(files, *args)
        header["weights"][files.weights.repo] = {
            name: (array.shape, float(array.mean(dtype=np.float32)), float(array.astype(np.float32).std()))
            for name, array in traverse_util.flatten_dict(variables, sep="/").items()
        }
        return variables

    def record_tokens(item: BatchItem, outputs: tuple) -> tuple:
        tokens, probabilities, frame_count = outputs
        header["words"][_get_waveform_key(item)] = [tokens[:frame_count].tolist(), probabilities[:frame_count].tolist()]
        return outputs

    def record_durations(item: BatchItem, outputs: tuple) -> tuple:
        [phone_ids] = item.sequences
        *_, durations = outputs
        np.add.at(frame_totals, phone_ids, np.maximum(durations[: item.length].round(), 1))
        np.add.at(phone_counts, phone_ids, 1)
        return outputs

    with (
        mock.patch.multiple(ModelFiles, get_verified_path=record_file, load_variables=record_statistics),
        _intercept_outputs(recognize=record_tokens, encode=record_durations),
    ):
        yield
    bundled.save_checkpoint(path, header, {"frames": frame_totals / np.maximum(phone_counts, 1)})


@contextlib.contextmanager
def replay_networks(path: Path, temporary_directory: Path) -> Iterator[None]:
    """Replaces the public models with the recording at `path`, whose text files go to `temporary_directory`."""
    header, arrays = bundled.load_checkpoint(path)
    asr_outputs = {
        key: (np.array(tokens), np.array(probabilities), len(tokens))
        for key, (tokens, probabilities) in header["words"].items()
    }

    def restore_file(files: ModelFiles, file_name: str) -> Path:
        file_path = temporary_directory / f"{Path(files.weights.repo).name}-{file_name}"
        file_path.write_text(header["files"][f"{files.weights.repo}/{file_name}"], "utf-8")
        return file_path

    def sample_variables(files: ModelFiles, _file_name: str, _read: Callable, kernel_dtype: str) -> dict:
        statistics = header["weights"][files.weights.repo]
        arrays = parallel_map(lambda name: _sample_variable(name, *statistics[name], kernel_dtype), statistics)
        return traverse_util.unflatten_dict(dict(zip(statistics, arrays, strict=True)), sep="/")

    def replace_tokens(item: BatchItem, _outputs: tuple) -> tuple:
        return asr_outputs[_get_waveform_key(item)]

    def replace_durations(item: BatchItem, outputs: tuple) -> tuple:
        """Gives each phone its recorded mean duration."""
        [phone_ids] = item.sequences
        *encodings, _ = outputs
        end_frames = arrays["frames"][phone_ids].cumsum().round()
        return *encodings, np.diff(end_frames, prepend=0)

    with (
        mock.patch.multiple(ModelFiles, get_verified_path=restore_file, load_variables=sample_variables),
        _intercept_outputs(recognize=replace_tokens, encode=replace_durations),
    ):
        yield


@contextlib.contextmanager
def skip_networks() -> Iterator[None]:
    """Makes a CPU batch as an accelerator does, and replaces each network with a program of constant outputs.

    The aligner's outputs matter to later steps, so it also runs once on each distinct input.
    """
    build_original = InferenceRuntime.build_batched_function
    initialize_original = InferenceRuntime.__init__
    cpu_runtime = InferenceRuntime("float32")

    def initialize_as_accelerator(runtime: InferenceRuntime, *args: Any, **kwargs: Any) -> None:
        initialize_original(runtime, *args, **kwargs)
        runtime.on_cpu = False

    def build_skipped(runtime: InferenceRuntime, function: Callable, variables: Any, buckets: Any, *key: Any) -> Any:
        @functools.wraps(function)
        def fill_outputs(*arguments: Any) -> Any:
            outputs = jax.eval_shape(function, *arguments)
            return jax.tree.map(lambda output: jnp.full(output.shape, _SKIPPED_OUTPUT, output.dtype), outputs)

        run_skipped = build_original(runtime, fill_outputs, variables, buckets)
        if function.__name__ not in _ALIGNER_FUNCTIONS:
            return run_skipped
        run_real = build_original(cpu_runtime, function, variables, buckets, *key)
        outputs_by_key: dict[tuple[int, bytes], Any] = {}

        def run_memoized(items: Sequence[BatchItem]) -> list:
            run_skipped(items)
            keys = [(item.length, item.constants[0].tobytes()) for item in items]
            new_items = {key: item for key, item in zip(keys, items, strict=True) if key not in outputs_by_key}
            outputs_by_key.update(zip(new_items, run_real(list(new_items.values())), strict=True))
            return [outputs_by_key[key] for key in keys]

        return run_memoized

    with mock.patch.multiple(
        InferenceRuntime, __init__=initialize_as_accelerator, build_batched_function=build_skipped
    ):
        yield
