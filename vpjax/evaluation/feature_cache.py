"""Caches the features of each utterance under the hash of its audio, so that no run computes them twice."""

import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import jax
import numpy as np
import tqdm

from vpjax.audio.decode import AudioSource
from vpjax.data.corpus import get_decoding_options
from vpjax.errors import AudioError, UsageError
from vpjax.evaluation.waveforms import iter_waveform_batches
from vpjax.runtime import cache, distributed
from vpjax.runtime.feature_store import Features, FeatureStore, UtteranceKey
from vpjax.utils import files, path_checks

ComputeFeatures = Callable[[list[np.ndarray]], Iterable[Features]]


class FeatureCache:
    """Keeps one `FeatureStore` for each computation. An instance hashes each audio file once, so it serves one run.

    Args:
        directory: The parent directory of the stores.
        batch_seconds: The seconds of audio to decode and process at a time.
        progress: Whether to show progress bars.
    """

    def __init__(self, directory: Path, batch_seconds: float, progress: bool) -> None:
        self._directory = directory
        self._stores: dict[str, FeatureStore] = {}
        self.batch_seconds = batch_seconds
        self._progress = progress
        self._hash_file = functools.cache(files.compute_sha256)

    def compute_audio_key(self, audio: AudioSource) -> str:
        """Returns a key for the content of the file of `audio`, its time span and its decoding options."""
        try:
            file_hash = self._hash_file(audio.path)
        except OSError as error:
            raise UsageError(f"{audio.path} can't be read: {error.strerror}.") from None
        options = "".join(f" {name}={value!r}" for name, value in get_decoding_options(audio).items())
        return f"{file_hash} {audio.start} {audio.end}{options}"

    def get_features(
        self, label: str, key_fields: object, audio: Sequence[AudioSource], compute_features: ComputeFeatures
    ) -> Iterator[Features]:
        """Yields the features of each item of `audio`, after computing those that are not cached.

        Several hosts divide the work, so all of them must make the same calls in the same order.

        Args:
            label: Names the computation in the progress bar and in errors.
            key_fields: All that the features depend on, other than the audio and vpjax's code.
            audio: The utterances.
            compute_features: Maps a batch of 16 kHz waveforms to the features of each.
        """
        stage_key = cache.compute_fingerprint(key_fields)
        store = self._open_store(stage_key)
        audio_keys = [self.compute_audio_key(audio_source) for audio_source in audio]
        audio_by_key = dict(zip(audio_keys, audio, strict=True))
        local_keys = list(audio_by_key)[jax.process_index() :: jax.process_count()]
        if missing_audio := [audio_by_key[key] for key in local_keys if key not in store]:
            self._populate_store(store, label, missing_audio, compute_features)
        if jax.process_count() > 1:
            request_digest = hashlib.sha256(repr((stage_key, audio_keys)).encode()).hexdigest()[:8]
            distributed.synchronize_hosts(f"{label} ({request_digest})")
            self._load_other_hosts_features(store, audio_keys)
        yield from map(store.read_features, audio_keys)

    def _load_other_hosts_features(self, store: FeatureStore, audio_keys: Sequence[str]) -> None:
        def is_complete() -> bool:
            store.load_new_chunks()
            return all(key in store for key in audio_keys)

        if not path_checks.wait_until_visible(is_complete):
            raise UsageError(f"The other hosts' features did not appear in {self._directory}. Use a shared disk.")

    def _open_store(self, stage_key: str) -> FeatureStore:
        if stage_key not in self._stores:
            directory = self._directory / stage_key
            directory.mkdir(parents=True, exist_ok=True)
            self._stores[stage_key] = FeatureStore(directory)
        return self._stores[stage_key]

    def _populate_store(
        self, store: FeatureStore, label: str, audio: Sequence[AudioSource], compute_features: ComputeFeatures
    ) -> None:
        with tqdm.tqdm(total=len(audio), desc=label, unit=" files", disable=not self._progress) as progress_bar:
            for audio_sources, waveforms in iter_waveform_batches(audio, self.batch_seconds):
                features_by_key: dict[UtteranceKey, Features] = {}
                for audio_source, features in zip(audio_sources, compute_features(waveforms), strict=True):
                    if not all(np.isfinite(array).all() for array in features.values()):
                        raise AudioError(f"{audio_source.path}: {label} gave values that are not finite.")
                    features_by_key[self.compute_audio_key(audio_source)] = features
                store.write_chunk(features_by_key)
                progress_bar.update(len(audio_sources))
