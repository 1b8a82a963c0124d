"""Checks and locks an evaluation's workdir, and finds the results that it holds."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from absl import logging

from vpjax.errors import UsageError
from vpjax.evaluation import challenge_summary
from vpjax.evaluation.hints import append_hint
from vpjax.evaluation.results import Results, load_results
from vpjax.runtime import distributed
from vpjax.utils import files, path_checks

RESULTS_FILE = "results.json"
REPORT_FILE = "report.html"
_PUBLISHED_FILES = (RESULTS_FILE, REPORT_FILE, *challenge_summary.FILE_NAMES)
_RESULTS_PATTERN = f"systems/*/results/*/{RESULTS_FILE}"


def get_cache_directory(workdir: Path) -> Path:
    """Returns the directory in `workdir` for features and trained attackers."""
    return workdir / "cache"


@contextlib.contextmanager
def lock_workdir(workdir: Path) -> Iterator[None]:
    """Creates `workdir`, checks that an evaluation can write to it, and holds its lock for a `with` block.

    Every host must call this. Process 0 holds the lock for all of them.
    """
    with _lock_on_this_host(workdir) if distributed.is_primary_host() else contextlib.nullcontext():
        if not distributed.is_directory_shared(get_cache_directory(workdir)):
            raise UsageError(f"Not all hosts see the same workdir {workdir}. It must be on a shared disk.")
        yield
        distributed.synchronize_hosts("writing the reports")


@contextlib.contextmanager
def _lock_on_this_host(workdir: Path) -> Iterator[None]:
    if path_checks.exists(workdir) and not path_checks.is_dir(workdir):
        raise UsageError(f"The workdir {workdir} is a file.")
    cache_directory = get_cache_directory(workdir)
    try:
        _check_published_files(workdir)
        cache_directory.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds the originals' embeddings and words
        for directory in (workdir, cache_directory, workdir / "systems"):
            if path_checks.exists(directory):
                tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise UsageError(f"The workdir {workdir} can't be written: {error.strerror}.") from None
    with contextlib.suppress(OSError):  # exFAT and mounted buckets have no permissions, and differ in their errno
        cache_directory.chmod(0o700)
    if not path_checks.is_owner_only(cache_directory):
        logging.warning(
            "Others can read %s, because its permissions can't be set. It holds the original speakers' embeddings and "
            "words, so share only the reports, or use a workdir on another disk.",
            cache_directory,
        )
    with files.claim_lock(cache_directory / "evaluation.lock", f"Another evaluation is using {workdir}."):
        yield


def find_results(workdir: Path) -> list[Path]:
    """Returns the path of each `results.json` below the systems' directories in `workdir`, in order."""
    return sorted(workdir.glob(_RESULTS_PATTERN))


def load_other_results(workdir: Path, system_directory: Path) -> list[Results]:
    """Loads the results in `workdir` of every system other than the one in `system_directory`."""
    paths = [path for path in find_results(workdir) if not path.is_relative_to(system_directory)]
    with append_hint("Delete it, or use another workdir."):
        return [load_results(path) for path in paths]


def _check_published_files(workdir: Path) -> None:
    """Refuses to overwrite another program's files. Where no evaluation has finished, vpjax wrote none of them."""
    has_results = any(workdir.glob(_RESULTS_PATTERN))
    for name in _PUBLISHED_FILES:
        path = workdir / name
        if path_checks.is_dir(path) or (path_checks.exists(path) and not has_results):
            raise UsageError(f"{path} was not written by vpjax, and would be lost. Use another workdir.")
