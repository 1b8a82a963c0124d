"""A run's Orbax checkpoints. Each holds its format version, the config, the data's fingerprints and the state."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import orbax.checkpoint as ocp

from vpjax.errors import WeightsError, check_format_version
from vpjax.runtime import distributed
from vpjax.training.optimization import Tree
from vpjax.utils import files, object_store, path_checks
from vpjax.utils.object_store import StoragePath

FORMAT_VERSION = 1
_MAX_CHECKPOINTS = 2
_MAX_CAUSE_LENGTH = 300
# A file marks a checkpoint as complete. Orbax's default renames a directory, which a mounted bucket can't do.
_ATOMICITY = ocp.options.AtomicityOptions(mode=ocp.options.AtomicityMode.COMMIT_FILE)
_COMMIT_FILE = "commit_success.txt"
_RENAME_STAGING_NAME = re.compile(r"[0-9]+\.orbax-checkpoint-tmp.*")  # as vpjax 0.1.0 left them
_CORRUPTION_PATTERN = re.compile("DATA_LOSS|NOT_FOUND|OUT_OF_RANGE|FileNotFoundError|JSONDecodeError")


class CheckpointStore:
    """Saves and restores the checkpoints in one directory.

    Attributes:
        latest_step: The step of the newest checkpoint, or 0 if there is none.
    """

    def __init__(self, directory: StoragePath) -> None:
        """Opens `directory`, and deletes any incomplete checkpoint in it. Every host must call this."""
        self._directory = directory
        distributed.run_on_primary_host("deleting incomplete checkpoints", lambda: _delete_incomplete(directory))
        options = ocp.CheckpointManagerOptions(max_to_keep=_MAX_CHECKPOINTS, atomicity_options=_ATOMICITY)
        absolute_directory = directory if object_store.is_url(directory) else directory.resolve()
        self._manager = ocp.CheckpointManager(absolute_directory, options=options, item_names=("run", "state"))
        self.latest_step: int = self._manager.latest_step() or 0

    def restore_metadata(self) -> dict[str, Any]:
        """Returns the run metadata of the newest checkpoint."""
        metadata = self._restore_items(run=ocp.args.JsonRestore())["run"]
        check_format_version(self._directory, metadata.get("format"), FORMAT_VERSION)
        return metadata

    def restore_state(self, abstract_state: Tree) -> Tree:
        """Returns the newest state with the shardings of `abstract_state`, whichever devices saved it."""
        return self._restore_items(state=ocp.args.StandardRestore(abstract_state))["state"]

    def save_checkpoint(self, step: int, state: Tree, metadata: dict[str, Any]) -> None:
        """Copies the `state` after `step` to the host. It and `metadata` are written atomically, in the background."""
        items = ocp.args.Composite(
            run=ocp.args.JsonSave({"format": FORMAT_VERSION} | metadata), state=ocp.args.StandardSave(state)
        )
        with self._translate_write_errors():
            self._manager.save(step, args=items, force=True)
        self.latest_step = step

    def close(self) -> None:
        """Waits until the last checkpoint is on disk."""
        with self._translate_write_errors():
            self._manager.close()

    @contextlib.contextmanager
    def _translate_write_errors(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:  # TensorStore reports a full disk as a ValueError
            raise OSError(f"A checkpoint can't be written in {self._directory} ({_format_root_cause(error)})") from None

    def _restore_items(self, **items: Any) -> Any:
        try:
            return self._manager.restore(self.latest_step, args=ocp.args.Composite(**items))
        except Exception as error:  # Orbax wraps TensorStore's errors in a plain Exception
            cause = _format_root_cause(error)
            message = f"{self._directory / str(self.latest_step)} can't be read ({cause})."
            if _CORRUPTION_PATTERN.search(cause):
                message += " Move it away to resume from the one before."
            raise WeightsError(message) from None


def _delete_incomplete(directory: StoragePath) -> None:
    """Orbax's own cleanup would delete every subdirectory that has no commit file, whatever its name."""
    for path in list(directory.glob("[0-9]*")):
        is_uncommitted = path.name.isdecimal() and not path_checks.exists(path / _COMMIT_FILE)
        if (is_uncommitted or _RENAME_STAGING_NAME.fullmatch(path.name)) and path_checks.is_dir(path):
            files.delete_directory(path)


def _format_root_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    first_line = f"{type(error).__name__}: {error}".splitlines()[0]
    return first_line[:_MAX_CAUSE_LENGTH]
