"""Imports SpeechT5HifiGan, the HiFi-GAN of `transformers`, into `Hifigan`."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy

from vpjax.checkpoints import bundled
from vpjax.checkpoints.strict_importer import StrictImporter, Variables
from vpjax.checkpoints.torch_checkpoint import read_tensors
from vpjax.config import loader
from vpjax.errors import WeightsError
from vpjax.models.hifigan import Hifigan, HifiganConfig
from vpjax.utils import files, object_store, path_checks

_SOURCE_KEYS_BY_FIELD = {
    "width": "upsample_initial_channel",
    "upsampling": "upsample_rates",
    "upsampling_sizes": "upsample_kernel_sizes",
    "block_sizes": "resblock_kernel_sizes",
    "block_dilations": "resblock_dilation_sizes",
    "slope": "leaky_relu_slope",
}
# The permutations from PyTorch's kernel layouts to [size, in, out].
_CONV_AXES = (2, 1, 0)
_TRANSPOSED_CONV_AXES = (2, 0, 1)


def locate_checkpoint(name_or_path: str | os.PathLike[str]) -> Path | None:
    """Returns `name_or_path` if it is the directory of a `transformers` model, or else None."""
    if name_or_path in bundled.list_bundled_models() or object_store.is_url(name_or_path):
        return None
    directory = files.parse_local_path(name_or_path)
    return directory if path_checks.is_file(directory / "config.json") else None


def read_checkpoint(directory: Path) -> tuple[HifiganConfig, int, Variables]:
    """Imports the model in `directory`, and returns the network's config, its sample rate in Hz and its variables."""
    config_path = directory / "config.json"
    weights_path = directory / "model.safetensors"
    if not path_checks.is_file(weights_path) and path_checks.is_file(directory / "pytorch_model.bin"):
        weights_path = directory / "pytorch_model.bin"
    try:
        source_config = json.loads(config_path.read_bytes())
        values = {field: source_config[key] for field, key in _SOURCE_KEYS_BY_FIELD.items()}
        band_count = int(source_config["model_in_dim"])
        sample_rate = int(source_config["sampling_rate"])
        normalizes_input = source_config["normalize_before"]
        read_file = read_tensors if weights_path.suffix == ".bin" else safetensors.numpy.load_file
        tensors = read_file(weights_path)
    except (OSError, KeyError, TypeError, ValueError, RecursionError, safetensors.SafetensorError) as error:
        raise WeightsError(f"{directory} is not a whole SpeechT5HifiGan ({type(error).__name__}: {error}).") from None
    config = loader.validate_config(HifiganConfig, values, config_path)
    if not normalizes_input:
        tensors |= {"mean": np.zeros(band_count), "scale": np.ones(band_count)}
    variables = import_generator(
        weights_path, tensors, lambda name: tensors[name].astype(np.float32), config, band_count
    )
    return config, sample_rate, variables


def import_generator(
    path: Path,
    tensor_names: Iterable[str],
    read_tensor: Callable[[str], np.ndarray],
    config: HifiganConfig,
    band_count: int,
) -> Variables:
    """Imports a generator whose tensors have the names that `transformers` gives them, with weight norm folded in.

    Args:
        path: The checkpoint's path, for error messages.
        tensor_names: The names of all its tensors.
        read_tensor: Reads a tensor by name.
        config: The generator's architecture.
        band_count: The number of mel bands in its input.
    """
    mel = np.zeros((1, 1, band_count), np.float32)
    f0_hz = np.zeros((1, 1), np.float32)
    lengths = np.ones(1, np.int32)
    shapes = jax.eval_shape(Hifigan(config).init, jax.random.key(0), mel, f0_hz, lengths)
    importer = StrictImporter(path, tensor_names, read_tensor, shapes)

    def import_conv(target: str, source: str, axes: tuple[int, ...] = _CONV_AXES) -> None:
        kernel = importer.take_tensor(f"{source}.weight").transpose(axes)
        importer.fill_variable(f"params/{target}/direction", kernel)
        importer.fill_variable(f"params/{target}/scale", np.sqrt(np.square(kernel).sum((0, 1))))
        importer.fill_variable(f"params/{target}/bias", importer.take_tensor(f"{source}.bias"))

    importer.fill_variable("batch_stats/mel/mean", importer.take_tensor("mean"))
    importer.fill_variable("batch_stats/mel/deviation", importer.take_tensor("scale"))
    import_conv("enter", "conv_pre")
    for stage in range(len(config.upsampling)):
        import_conv(f"up_{stage}", f"upsampler.{stage}", _TRANSPOSED_CONV_AXES)
        for block, dilations in enumerate(config.block_dilations):
            source = f"resblocks.{stage * len(config.block_sizes) + block}"
            for index in range(len(dilations)):
                import_conv(f"block_{stage}_{block}_dilated_{index}", f"{source}.convs1.{index}")
                if config.block == 1:
                    import_conv(f"block_{stage}_{block}_plain_{index}", f"{source}.convs2.{index}")
    import_conv("leave", "conv_post")
    return importer.collect_variables()
