"""The feature extractors and vocabularies of the networks that `load_model` returns."""

import functools
import os
from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from vpjax.checkpoints import kokoro, parakeet, sortformer, wav2vec2
from vpjax.checkpoints.hub import ModelFiles
from vpjax.checkpoints.metadata import (
    ConverterMetadata,
    F0Metadata,
    FrozenEncoderConfig,
    RecognizerMetadata,
    SpeakerMetadata,
    VocoderMetadata,
)
from vpjax.checkpoints.strict_importer import Variables
from vpjax.errors import UsageError
from vpjax.features import filterbanks, stft
from vpjax.features.mel import compute_conformer_features, compute_log_mel
from vpjax.model_loading import find_public_model, read_checkpoint, read_wav2vec2
from vpjax.models import aligner
from vpjax.ops.masking import mask_padding
from vpjax.runtime.argument_validation import validate_phones
from vpjax.text import articulation
from vpjax.utils.files import parse_local_path

type FeatureExtractor = Callable[[jax.Array, jax.Array], tuple[jax.Array, jax.Array]]


def load_feature_extractor(
    name: str | os.PathLike[str], *, weights_dir: str | os.PathLike[str] | None = None
) -> FeatureExtractor:
    """Loads the pure, differentiable function that computes a network's input features from waveforms.

    Args:
        name: A model name or path, as for `load_model`.
        weights_dir: A directory to read public models from, instead of Hugging Face.

    Returns:
        A function from 16 kHz waveforms `[B, S]` and their valid sample counts `[B]` to features `[B, T, C]` and the
        lengths `[B]` that the network takes. It is a pytree whose leaves are the weights of wav2vec 2.0, if it uses
        them, so pass it to a jitted function as an argument to keep those out of the compiled program.

    Raises:
        UsageError: `name` is unknown, or the network takes no features that vpjax computes from waveforms.
    """
    if files := find_public_model(name, weights_dir):
        if name == "parakeet":
            _, mel_config = parakeet.read_config(files.get_verified_path("config.json"))
            return Partial(functools.partial(compute_conformer_features, config=mel_config))
        if name == "diarizer":
            _, mel_config = sortformer.read_config(files.get_verified_path("config.json"))
            return Partial(functools.partial(compute_log_mel, config=mel_config))
    else:
        module, _, metadata = read_checkpoint(name)
        if isinstance(module, aligner.Aligner):
            return Partial(_extract_aligner_features)
        if isinstance(metadata, VocoderMetadata):
            return Partial(_extract_vocoder_features)
        if isinstance(metadata, SpeakerMetadata) and metadata.features:
            return Partial(functools.partial(filterbanks.compute_speaker_features, config=metadata.features))
        if isinstance(metadata, RecognizerMetadata) and metadata.mel:
            return Partial(metadata.compute_features)
        if isinstance(metadata, SpeakerMetadata | RecognizerMetadata | F0Metadata | ConverterMetadata):
            if metadata.frozen:
                return _load_frozen_encoder(metadata.frozen, weights_dir)
            raise UsageError(f"{name} takes phone posteriors. Compute them with `VoiceConverter.hear`.")
    raise UsageError(f"{name} has no feature extractor: it takes no features that vpjax computes from waveforms.")


def load_vocabulary(name: str | os.PathLike[str], *, weights_dir: str | os.PathLike[str] | None = None) -> list[str]:
    """Loads the tokens that a network reads or writes.

    Args:
        name: The name or path of an ASR model, of the aligner, or `kokoro`.
        weights_dir: A directory to read public models from, instead of Hugging Face.

    Returns:
        The text of each token id. It is empty for the CTC blank, for silence and for unused ids.

    Raises:
        UsageError: `name` is unknown, or the network has no tokens.
    """
    if files := find_public_model(name, weights_dir):
        if name == "parakeet":
            return [*parakeet.read_tokens(files.get_verified_path("tokenizer.json")), ""]
        if name == "wav2vec2":
            return wav2vec2.read_tokens(files.get_verified_path("vocab.json"))
        if name == "kokoro":
            phone_ids = kokoro.read_phone_ids(files.get_verified_path("tokenizer.json"))
            phones_by_id = {phone_id: phone for phone, phone_id in phone_ids.items()}
            return ["", *(phones_by_id.get(phone_id, "") for phone_id in range(1, max(phones_by_id) + 1))]
    else:
        module, _, metadata = read_checkpoint(name)
        if isinstance(module, aligner.Aligner):
            return ["", *module.config.symbols]
        if isinstance(metadata, RecognizerMetadata):
            return ["", *metadata.alphabet]
    raise UsageError(f"{name} has no vocabulary: it neither reads nor writes token ids.")


def compute_phone_features(phones: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
    """Computes the articulatory features that FastSpeech 2 takes.

    Args:
        phones: One phone string per utterance, as `TextToSpeech.phones` returns it.

    Returns:
        Zero-padded features `[B, N, 37]`, and the token counts `[B]`.
    """
    phones = validate_phones(phones)
    token_counts = np.array([len(tokens) for tokens in phones], np.int32)
    features = np.zeros((len(phones), token_counts.max(initial=0), articulation.FEATURE_COUNT), np.float32)
    for index, tokens in enumerate(phones):
        features[index, : len(tokens)] = articulation.compute_articulatory_features(tokens)
    return features, token_counts


def _extract_aligner_features(waveforms: jax.Array, lengths: jax.Array) -> tuple[jax.Array, jax.Array]:
    mel, mel_frame_counts = compute_log_mel(waveforms, lengths, aligner.ALIGNER_MEL_CONFIG)
    return mel, mel_frame_counts // 2  # The aligner counts its output frames, of two mel frames each.


def _extract_vocoder_features(waveforms: jax.Array, lengths: jax.Array) -> tuple[jax.Array, jax.Array]:
    waveforms = mask_padding(waveforms[..., None], lengths)[..., 0]
    return stft.convert_to_log_mel(stft.compute_stft(waveforms)), lengths // stft.MEL_CONFIG.hop_size


def _load_frozen_encoder(config: FrozenEncoderConfig, weights_dir: str | os.PathLike[str] | None) -> FeatureExtractor:
    module, variables = read_wav2vec2(
        ModelFiles(config.weights, parse_local_path(weights_dir) if weights_dir else None)
    )

    def extract_features(variables: Variables, waveforms: jax.Array, lengths: jax.Array) -> tuple[jax.Array, jax.Array]:
        layer_outputs, frame_counts = module.bind(variables)(waveforms, lengths, config.layers)
        return jax.lax.collapse(layer_outputs, 2), frame_counts

    return Partial(extract_features, jax.tree.map(jnp.asarray, variables))
