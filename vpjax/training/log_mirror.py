"""Keeps the logs of a run in a bucket in a local directory, and uploads them. An object can't be appended to."""

import contextlib
import tempfile
import threading
from pathlib import Path
from typing import Self

from absl import logging

from vpjax.runtime import distributed
from vpjax.training.metrics_writer import METRICS_FILE
from vpjax.utils import object_store
from vpjax.utils.object_store import StoragePath

_UPLOAD_INTERVAL_SECONDS = 30


class LogMirror:
    """A context manager that uploads the changed logs periodically, and on exit. For a local workdir it does nothing.

    Args:
        workdir: The run's directory.

    Attributes:
        directory: The local directory to write the logs in. On process 0, it starts with the run's `metrics.jsonl`.
    """

    directory: Path

    def __init__(self, workdir: StoragePath) -> None:
        self._workdir = workdir
        self._cleanup = contextlib.ExitStack()
        self._upload_lock = threading.Lock()
        self._is_closed = threading.Event()
        self._uploaded_versions: dict[Path, tuple[int, int]] = {}

    def __enter__(self) -> Self:
        if not object_store.is_url(self._workdir):
            self.directory = self._workdir
            return self
        self.directory = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="vpjax-logs-")))
        if distributed.is_primary_host() and object_store.read_metadata(self._workdir / METRICS_FILE):
            object_store.download_file(self._workdir / METRICS_FILE, self.directory / METRICS_FILE)
        upload_thread = threading.Thread(target=self._upload_periodically, daemon=True)
        upload_thread.start()
        self._cleanup.callback(self.upload_changes)
        self._cleanup.callback(upload_thread.join)
        self._cleanup.callback(self._is_closed.set)
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def upload_changes(self) -> None:
        """Uploads each log that has changed. Call it before a checkpoint, so that a resumed run misses no row."""
        if not object_store.is_url(self._workdir):
            return
        with self._upload_lock:
            for path in sorted(self.directory.rglob("[!.]*")):
                with contextlib.suppress(FileNotFoundError):  # a temporary file
                    status = path.stat()
                    version = (status.st_size, status.st_mtime_ns)
                    if path.is_file() and self._uploaded_versions.get(path) != version:
                        url = self._workdir / path.relative_to(self.directory).as_posix()
                        object_store.write_object(url, path.read_bytes())  # a snapshot, since the file may grow
                        self._uploaded_versions[path] = version

    def _upload_periodically(self) -> None:
        while not self._is_closed.wait(_UPLOAD_INTERVAL_SECONDS):
            try:
                self.upload_changes()
            except OSError as error:
                logging.warning("The logs were not uploaded, which is tried again: %s", error)
