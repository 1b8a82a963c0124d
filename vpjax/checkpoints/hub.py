"""Finds a public model's files, in a directory that the user names or on Hugging Face, and verifies them."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import huggingface_hub
from absl import logging
from huggingface_hub import constants as hub_constants

from vpjax.checkpoints import conversion_cache
from vpjax.checkpoints.strict_importer import Variables
from vpjax.config.system import HubWeights
from vpjax.errors import WeightsError
from vpjax.utils import files, path_checks

_MAX_TIMEOUT_SECONDS = 86_400


@dataclasses.dataclass(frozen=True)
class ModelFiles:
    """The files of one public model.

    Attributes:
        weights: The model's repository and revision, and each file's SHA-256.
        weights_dir: A directory that holds each file at `<model name>/<file name>`. If None, the files come from the
            Hugging Face cache, and are downloaded when first needed.
    """

    weights: HubWeights
    weights_dir: Path | None

    def get_verified_path(self, file_name: str) -> Path:
        """Returns the local path of the model's file `file_name`, after verifying its SHA-256."""
        path = self._find_file(file_name)
        self._verify_file(file_name, path)
        return path

    def load_variables(self, file_name: str, read: Callable[[Path], Variables], variant: str) -> Variables:
        """Returns the variables in a weight file, which is converted once and then read from the cache.

        Args:
            file_name: The file's path in the repository.
            read: Imports the file at a local path.
            variant: Distinguishes the results of different `read` functions for one model, such as by their dtype.
        """
        path = self._find_file(file_name)

        def verify_and_read() -> Variables:
            self._verify_file(file_name, path)
            return read(path)

        sha256 = self.weights.sha256.get(file_name)
        return conversion_cache.load_or_convert(f"{self._model_name}-{variant}", path, sha256, verify_and_read)

    @property
    def _model_name(self) -> str:
        return self.weights.repo.rpartition("/")[2]

    def _format_download_command(self, file_name: str, weights_dir: Path | None) -> str:
        command = f"hf download {self.weights.repo} {file_name} --revision {self.weights.revision}"
        return f"{command} --local-dir {weights_dir / self._model_name}" if weights_dir else command

    def _find_file(self, file_name: str) -> Path:
        if self.weights_dir:
            weights_dir = files.parse_local_path(self.weights_dir)
            path = weights_dir / self._model_name / file_name
            if not path_checks.is_file(path):
                command = self._format_download_command(file_name, weights_dir)
                raise WeightsError(f"{path} is missing. Get it with `{command}`.")
            return path
        try:
            return _download_unless_cached(self.weights.repo, file_name, self.weights.revision)
        except Exception as error:  # the hub lets its HTTP library's errors through, and that library has changed
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            command = self._format_download_command(file_name, Path("DIR"))
            raise WeightsError(
                f"{file_name} of {self.weights.repo} is not in the cache and could not be downloaded ({cause}). "
                f"Connect to the internet and run again, or run `{command}` elsewhere and pass --weights_dir=DIR."
            ) from None

    def _verify_file(self, file_name: str, path: Path) -> None:
        if files.compute_sha256(path) != self.weights.sha256.get(file_name):
            command = f"{self._format_download_command(file_name, self.weights_dir)} --force-download"
            raise WeightsError(f"{path} is damaged: its SHA-256 is not the config's. Get it again with `{command}`.")


def _download_unless_cached(repo: str, file_name: str, revision: str) -> Path:
    # Even for a cached file, `hf_hub_download` may call the hub, to fill in its user agent.
    cached_path = huggingface_hub.try_to_load_from_cache(repo, file_name, revision=revision)
    if isinstance(cached_path, str):
        return Path(cached_path)
    logging.info("Downloading %s of %s from Hugging Face. Later runs reuse it.", file_name, repo)
    # Some environments mean "no limit" by a huge HF_HUB_ETAG_TIMEOUT, which overrides the `etag_timeout` argument.
    # httpcore2 2.19 can't connect with a timeout above 24 days.
    hub_constants.HF_HUB_ETAG_TIMEOUT = min(hub_constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    return Path(huggingface_hub.hf_hub_download(repo, file_name, revision=revision))
