"""Guards a training workdir against a concurrent run, and against resuming with different settings."""

import contextlib
import fnmatch
from collections.abc import Iterator
from typing import Any

from vpjax.checkpoints import exports
from vpjax.config import loader
from vpjax.errors import UsageError
from vpjax.training.metrics_writer import METRICS_FILE
from vpjax.training.task import TrainConfig
from vpjax.utils import files, object_store, path_checks
from vpjax.utils.object_store import StoragePath

CHECKPOINT_DIRECTORY = "checkpoints"
_LOCK_FILE = "checkpoints.lock"
# Config keys that may change when a run resumes: none of them changes the meaning of the stored state.
_RESUME_MUTABLE_KEYS = (
    "steps",
    "precision",
    "shard_state",
    "*_every",
    "*_dir",
    "*.rematerialize",
    "*.beam",
    "*.decoder_weight",
    "backend*",
    "optimizer.rate",
    "optimizer.accumulation",
    "data.splits",
    "stall_seconds",
    "input.*",
    "logged_samples",
)


@contextlib.contextmanager
def lock_workdir(workdir: StoragePath) -> Iterator[None]:
    """Locks `workdir` for a `with` block. Raises `UsageError` if it is in use, or a new run would overwrite results."""
    if path_checks.exists(workdir) and not path_checks.is_dir(workdir):
        raise UsageError(f"The workdir {workdir} is a file.")
    if not path_checks.exists(workdir / CHECKPOINT_DIRECTORY):
        for path in (workdir / exports.FILE_NAME, workdir / METRICS_FILE):
            if path_checks.exists(path):
                raise UsageError(f"{path} has no checkpoints beside it, and would be lost. Use another workdir.")
    workdir.mkdir(parents=True, exist_ok=True)
    with files.claim_lock(workdir / _LOCK_FILE, f"Another run is using {workdir}."):
        if object_store.is_url(workdir):  # a bucket has no empty directories, and the check above needs this one
            files.write_atomically(workdir / CHECKPOINT_DIRECTORY / ".keep", b"vpjax\n")
        yield


def check_can_resume(
    stored: dict[str, Any], current: dict[str, Any], config_class: type[TrainConfig], workdir: StoragePath
) -> None:
    """Raises `UsageError`, naming the difference, unless a checkpoint belongs to the current run.

    The stored task name is only compared, never imported.

    Args:
        stored: The checkpoint's run metadata, with the keys `config`, `data` and `models`.
        current: The same for the current run.
        config_class: The schema of the current config.
        workdir: The run's directory, for error messages.
    """
    stored_config = stored["config"]
    if stored_config["task"] == current["config"]["task"]:
        # The schema gives its default to each setting that was added after the checkpoint was written.
        stored_config = loader.to_json_dict(loader.validate_config(config_class, stored_config, workdir))
    for key, (stored_value, current_value) in loader.diff_configs(stored_config, current["config"]).items():
        if not any(fnmatch.fnmatchcase(key, pattern) for pattern in _RESUME_MUTABLE_KEYS):
            raise UsageError(
                f"{workdir} holds a run with {key} {stored_value}, not {current_value}. "
                "Use its config, or another workdir."
            )
    if changed_splits := loader.diff_configs(stored["data"], current["data"]):
        raise UsageError(
            f"{workdir} holds a run on other data ({', '.join(changed_splits)} differs). "
            f"Pass --set=data.splits={','.join(stored['data'])} with the data that it had, or use another workdir."
        )
    if changed_models := loader.diff_configs(stored["models"], current["models"]):
        raise UsageError(
            f"{', '.join(changed_models)} has changed since the run in {workdir} began. Use another workdir."
        )
