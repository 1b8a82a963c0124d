"""Builds a speaker pool from a corpus."""

import dataclasses
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vpjax.checkpoints import exports
from vpjax.checkpoints.strict_importer import Variables
from vpjax.data.prepare import prepare
from vpjax.errors import UsageError
from vpjax.prosody.f0_extraction import build_yin_extractor
from vpjax.pseudo_speakers.pool import F0_QUANTILES, PoolMetadata
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.training.dataset import DataConfig, Example, group_by_speaker, select_examples
from vpjax.training.embeddings import compute_embeddings
from vpjax.utils import files, messages

SECONDS_PER_SPEAKER = 120
_MIN_SPEAKERS = 10  # the average of fewer is too close to a real speaker


@dataclasses.dataclass(frozen=True)
class BuildPoolResult:
    """The number of `speakers` in a new pool, and a message for each file that `failed` and was left out."""

    speakers: int
    failed: list[str]


def build_pool(
    corpus: str,
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    splits: Sequence[str] = (),
    speaker_models: Sequence[str] = ("xvector", "ecapa"),
    weights_dir: str | os.PathLike[str] | None = None,
    progress: bool = False,
) -> BuildPoolResult:
    """Builds a speaker pool, as `vpjax pool` does. An unreadable audio file is reported in the result, not raised.

    Args:
        corpus: The corpus layout, as for `vpjax.prepare`.
        source: The directory of the corpus, or of one split.
        output: The pool file to write. It must not exist.
        splits: The splits to use, by default all.
        speaker_models: The name or path of each speaker model whose embeddings the pool holds.
        weights_dir: A directory to read public weights from, instead of Hugging Face.
        progress: Whether to show progress bars, status messages and warnings on stderr.
    """
    output_path = files.parse_local_path(output)
    weights_directory = files.parse_local_path(weights_dir) if weights_dir else None
    for location in (source, *speaker_models):
        files.parse_local_path(location)
    if os.path.lexists(output_path):
        raise UsageError(f"{output_path} exists, and outputs may depend on it. Choose another file.")
    if not exports.compute_model_sha256s(speaker_models):  # which also checks that each model exists
        raise UsageError("speaker_models is empty, and a pool needs at least one speaker model.")

    output_path.parent.mkdir(parents=True, exist_ok=True)
    # The system's temporary directory may be too small for a corpus.
    with (
        messages.show_log_messages(progress),
        tempfile.TemporaryDirectory(dir=output_path.parent, prefix=f".{output_path.name}.") as data_directory,
    ):
        prepared_splits = prepare(corpus, source, data_directory, splits=splits, progress=progress)
        data = select_examples(Path(data_directory), DataConfig("*", seconds_a_speaker=SECONDS_PER_SPEAKER))
        speaker_count = len(group_by_speaker(data.training))
        if speaker_count < _MIN_SPEAKERS:
            raise UsageError(f"{source} has {speaker_count} speaker(s), and a pool needs {_MIN_SPEAKERS}.")
        metadata, arrays = compute_pool(data.training, speaker_models, weights_directory, progress)
        exports.save_export(output_path, metadata, arrays, {"data": data.fingerprints})
    return BuildPoolResult(speaker_count, [message for split in prepared_splits for message in split.failed])


def compute_pool(
    examples: Sequence[Example], models: Sequence[str], weights_dir: Path | None = None, progress: bool = False
) -> tuple[PoolMetadata, Variables]:
    """Computes each speaker's mean embeddings and F0 distribution.

    Args:
        examples: The speakers' utterances.
        models: The name or path of each speaker model.
        weights_dir: A directory to read public weights from, instead of Hugging Face.
        progress: Whether to show a progress bar.

    Returns:
        The speakers' ids and sexes, and the arrays: `embeddings`, which maps each model's SHA-256 to
        [speakers, embedding size], and `pitch_hz`, [speakers, quantiles].
    """
    examples_by_speaker = group_by_speaker(examples)
    groups = list(examples_by_speaker.values())
    ordered_examples = [example for group in groups for example in group]
    group_boundaries = np.cumsum([len(group) for group in groups])[:-1]
    mean_embeddings = {}
    for name, embeddings in zip(
        models, compute_embeddings(ordered_examples, models, None, weights_dir, progress), strict=True
    ):
        speaker_means = [rows.mean(0) for rows in np.split(embeddings, group_boundaries)]
        mean_embeddings[exports.compute_model_sha256(name)] = np.stack(speaker_means)

    track_f0 = build_yin_extractor(InferenceRuntime("float32"), strict_voicing=True)
    f0_quantiles = []
    for speaker, group in examples_by_speaker.items():
        f0_hz = np.concatenate(track_f0([example.read_waveform() for example in group]))
        if not f0_hz.any():
            raise UsageError(f"The recordings of {speaker} hold no voiced speech.")
        f0_quantiles.append(np.quantile(f0_hz[f0_hz > 0], F0_QUANTILES).astype(np.float32))

    metadata = PoolMetadata(tuple(examples_by_speaker), tuple(group[0].entry.sex for group in groups))
    return metadata, {"embeddings": mean_embeddings, "pitch_hz": np.stack(f0_quantiles)}
