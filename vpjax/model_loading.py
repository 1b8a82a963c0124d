"""Loads any shipped, public or user-trained network as a Flax module and its variables."""

import os
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from vpjax.checkpoints import bundled, exports, kokoro, parakeet, sortformer, speechbrain, speecht5, wav2vec2
from vpjax.checkpoints.hub import ModelFiles
from vpjax.checkpoints.metadata import (
    ConverterMetadata,
    F0Metadata,
    GeneratorMetadata,
    RecognizerMetadata,
    SpeakerMetadata,
    TTSMetadata,
    VocoderMetadata,
)
from vpjax.checkpoints.strict_importer import Variables
from vpjax.config.system import HubWeights
from vpjax.errors import UsageError, format_suggestion
from vpjax.models.aligner import Aligner, AlignerConfig
from vpjax.models.conformer import ConformerCTC
from vpjax.models.hifigan import Hifigan
from vpjax.models.sortformer import Sortformer
from vpjax.models.styletts2 import StyleTTS2, StyleTTS2Config
from vpjax.models.wav2vec2 import Wav2Vec2
from vpjax.models.wgan import WganGenerator
from vpjax.pseudo_speakers.gan import GanMetadata
from vpjax.speaker.loading import load_speaker_checkpoint
from vpjax.utils import path_checks
from vpjax.utils.files import parse_local_path, parse_storage_path

_PUBLIC_MODELS = ("diarizer", "kokoro", "parakeet", "wav2vec2")
_SHIPPED_NON_NETWORKS = {
    "pool": "a table of speaker embeddings. Load it with `vpjax.SpeakerPool`",
    "voices": "a pair of Gaussians, from which the default system samples Kokoro's style vectors",
}
_METADATA_TYPES: dict[str, Any] = {
    metadata_type.KIND: metadata_type
    for metadata_type in (
        ConverterMetadata,
        F0Metadata,
        GanMetadata,
        GeneratorMetadata,
        RecognizerMetadata,
        SpeakerMetadata,
        TTSMetadata,
        VocoderMetadata,
    )
}


class Checkpoint(NamedTuple):
    """A network that was read from a local file.

    Attributes:
        module: The Flax module, which computes in float32.
        variables: Its variables, as NumPy arrays.
        metadata: The stored metadata, or None for an aligner or a `SpeechT5HifiGan`, which have none.
    """

    module: nn.Module
    variables: Variables
    metadata: Any = None


def load_model(
    name: str | os.PathLike[str], *, weights_dir: str | os.PathLike[str] | None = None
) -> tuple[nn.Module, Variables]:
    """Loads a network as a Flax Linen module and its variables.

    `module.apply(variables, ...)` is a pure function, which `jax.jit`, `jax.grad` and `jax.vmap` can transform.

    Args:
        name: A shipped model such as `xvector`; a public model (`parakeet`, `kokoro`, `wav2vec2` or `diarizer`), which
            is downloaded on first use; an export or a training run's directory; or the path of a SpeechBrain speaker
            model or a `SpeechT5HifiGan`. A model name takes precedence over a directory, so write `./xvector` for that.
        weights_dir: A directory to read a public model from, instead of Hugging Face.

    Returns:
        The module, which computes in float32, and its variables as float32 JAX arrays: `params` and, if the network
        has normalization statistics, `batch_stats`.

    Raises:
        UsageError: `name` is unknown, is a URL, or is not a network.
        WeightsError: A weight file is missing or damaged.
    """
    if files := find_public_model(name, weights_dir):
        module, variables = _read_public_model(name, files)
    else:
        module, variables, _ = read_checkpoint(name)
    # NumPy arrays can't be indexed by traced values, as a look-up table is when a jitted function closes over it.
    return module, jax.tree.map(lambda array: jnp.asarray(array, jnp.float32), variables)


def list_models() -> list[str]:
    """Returns the sorted names of the shipped and public models that `load_model` accepts."""
    return sorted({*bundled.list_bundled_models(), *_PUBLIC_MODELS} - _SHIPPED_NON_NETWORKS.keys())


def find_public_model(name: str | os.PathLike[str], weights_dir: str | os.PathLike[str] | None) -> ModelFiles | None:
    """Returns the files of `name`, in `weights_dir` or on Hugging Face, or None if it is not a public model."""
    if not isinstance(name, str) or name not in _PUBLIC_MODELS:
        return None
    return ModelFiles(HubWeights.from_name(name), parse_local_path(weights_dir) if weights_dir else None)


def read_checkpoint(name: str | os.PathLike[str]) -> Checkpoint:
    """Reads the network `name`, which is a shipped name or a path."""
    _check_name(name)
    if directory := speecht5.locate_checkpoint(name):
        config, _, variables = speecht5.read_checkpoint(directory)
        return Checkpoint(Hifigan(config), variables)
    if speechbrain.locate_checkpoint(name):
        metadata, variables = load_speaker_checkpoint(name)
        return Checkpoint(metadata.build_module(jnp.float32), variables, metadata)
    header, variables = bundled.load_checkpoint(exports.locate_export(name))
    if "symbols" in header:  # An aligner's header is its bare config, without a kind.
        return Checkpoint(Aligner(AlignerConfig(**header)), variables)
    kind = header.get("kind")
    if kind not in _METADATA_TYPES:
        raise UsageError(f"{name} is not a network that vpjax defines: its stored kind is {kind!r}.")
    return _read_export(name, _METADATA_TYPES[kind])


def _check_name(name: str | os.PathLike[str]) -> None:
    if isinstance(name, str) and name in _SHIPPED_NON_NETWORKS:
        raise UsageError(f"`{name}` is not a network, but {_SHIPPED_NON_NETWORKS[name]}.")
    model_names = list_models()
    if not name or (name not in model_names and not path_checks.exists(parse_storage_path(name))):
        suggestion = format_suggestion(os.fspath(name), model_names)
        raise UsageError(
            f"`{name}` is neither a model name nor an existing path.{suggestion} "
            f"The model names are {', '.join(model_names)}."
        )


def _read_export(name: str | os.PathLike[str], metadata_type: Any) -> Checkpoint:
    metadata, variables = exports.load_export(name, metadata_type)
    variables.pop("plda", None)  # A speaker model's scoring back end is not a Flax collection.
    if isinstance(metadata, GanMetadata):
        return Checkpoint(WganGenerator(metadata.network, metadata.embedding_size), variables, metadata)
    return Checkpoint(metadata.build_module(jnp.float32), variables, metadata)


def _read_public_model(name: object, files: ModelFiles) -> tuple[nn.Module, Variables]:
    """Imports the original weights. The conversion cache is bypassed, since it holds layouts for inference only."""
    if name == "parakeet":
        conformer_config, mel_config = parakeet.read_config(files.get_verified_path("config.json"))
        variables = parakeet.read_variables(files.get_verified_path("model.safetensors"), conformer_config, mel_config)
        return ConformerCTC(conformer_config), variables
    if name == "diarizer":
        diarizer_config, mel_config = sortformer.read_config(files.get_verified_path("config.json"))
        variables = sortformer.read_variables(files.get_verified_path("model.safetensors"), diarizer_config, mel_config)
        return Sortformer(diarizer_config), variables
    if name == "kokoro":
        tts_config = StyleTTS2Config()
        return StyleTTS2(tts_config), kokoro.read_variables(files.get_verified_path("onnx/model.onnx"), tts_config)
    return read_wav2vec2(files)


def read_wav2vec2(files: ModelFiles) -> tuple[Wav2Vec2, Variables]:
    """Returns the float32 module and variables of the wav2vec 2.0 checkpoint in `files`."""
    config = wav2vec2.read_config(files.get_verified_path("config.json"))
    return Wav2Vec2(config), wav2vec2.read_variables(files.get_verified_path("model.safetensors"), config)
