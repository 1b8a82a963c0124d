"""Locates a job's private directory, so that it is outside every directory that may be handed over."""

import contextlib
import hashlib
import itertools
import os
import tempfile
from pathlib import Path

import platformdirs

from vpjax.audio.encode import OUTPUT_SUFFIXES
from vpjax.batch.journal import Journal
from vpjax.utils import files, path_checks

JOB_FILE = "job.json"
KEY_FILE = "key"
VIDEO_SUFFIX = ".mp4"
OUTPUT_FILE_SUFFIXES = (*OUTPUT_SUFFIXES, VIDEO_SUFFIX)
# The time of every output file and directory: 2020-01-01 12:00 UTC. Zip can't store a date before 1980.
OUTPUT_TIMESTAMP = 1_577_880_000

_MAX_SCANNED_ENTRIES = 1000


def locate_private_directory(output: Path, *, is_file: bool, input_directory: Path) -> Path:
    """Returns the default private directory of `output`.

    That is the one that already exists, if any. Otherwise it is `<output>.private` where that is safe, and a
    directory in the user's state directory where it is not.

    Args:
        output: The job's output file or directory.
        is_file: Whether `output` is a single audio file.
        input_directory: The resolved directory that holds the job's input.
    """
    sibling_path = _get_sibling_path(output)
    state_path = _get_state_path(output.resolve())
    for path in (sibling_path, state_path):
        # An unreadable directory is another user's job, which `JobState` reports.
        try:
            if path_checks.exists(path / JOB_FILE) or path_checks.exists(path / KEY_FILE):
                return path
        except PermissionError:
            if path == sibling_path:
                return path
    if is_file or find_enclosing_output(sibling_path) or find_output_file_directory(sibling_path, input_directory):
        return state_path
    return sibling_path if _supports_private_directory(sibling_path) else state_path


def find_enclosing_output(path: Path) -> Path | None:
    """Returns the output directory of any job that contains the resolved `path`, at any depth."""
    return next(filter(_is_output_directory, path.parents), None)


def find_output_file_directory(path: Path, input_directory: Path) -> Path | None:
    """Returns a directory above the resolved `path` that holds output, even moved output, and may be handed over whole.

    A directory that contains `input_directory`, or lies above the working directory, is a workspace and doesn't count.
    """
    for directory in path.parents:
        if input_directory.is_relative_to(directory) or directory in Path.cwd().parents:
            break
        if _has_output_timestamp(directory):
            return directory
        with contextlib.suppress(OSError):
            if any(path_checks.is_file(directory / job.name) for job in _get_jobs_directory(directory).iterdir()):
                return directory
    return None


def register_output_directory(output: Path, private_directory: Path) -> None:
    """Records in the state directory where the private directory of the directory `output` is."""
    pointer_path = _get_pointer_path(output.resolve())
    with contextlib.suppress(OSError):  # A directory job must work without a writable home directory.
        if path_checks.exists(pointer_path) and _read_pointer(pointer_path) == private_directory:
            return
        create_private_directory(pointer_path.parent)
        files.write_private(pointer_path, os.fsencode(private_directory))


def list_private_directories(directory: Path) -> list[Path]:
    """Returns the private directories of any jobs below the resolved `directory`, without walking its tree."""
    candidates = set(directory.glob("*.private"))
    with contextlib.suppress(OSError):
        candidates.update(map(_read_pointer, (get_state_directory() / "outputs").glob("[!.]*")))
    return sorted(path for path in candidates if path.is_relative_to(directory) and os.path.lexists(path / JOB_FILE))


def create_private_directory(path: Path) -> None:
    """Creates the directory `path` if it is missing. Missing parents in the state directory are private too."""
    state_directory = get_state_directory()
    if path.is_relative_to(state_directory):
        state_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.mkdir(mode=0o700, parents=True, exist_ok=True)


def restrict_to_owner(directory: Path) -> bool:
    """Sets the mode of `directory` to 0700, and returns whether that took effect."""
    with contextlib.suppress(OSError):  # FAT refuses `chmod`, and bucket mounts ignore it.
        directory.chmod(0o700)
    return path_checks.is_owner_only(directory)


def get_state_directory() -> Path:
    """Returns vpjax's directory in the user's state directory, such as `~/.local/state/vpjax`."""
    return platformdirs.user_state_path("vpjax", appauthor=False).resolve()


def _get_sibling_path(output: Path) -> Path:
    return Path(f"{os.path.abspath(output)}.private").resolve()  # noqa: PTH100 - beside a symlink, not its target


def _get_state_path(resolved_output: Path) -> Path:
    return _get_jobs_directory(resolved_output.parent) / resolved_output.name


def _get_jobs_directory(output_parent: Path) -> Path:
    """Returns the directory that holds a private directory for each output in `output_parent`, under its name."""
    return get_state_directory() / "jobs" / _hash_path(output_parent)


def _get_pointer_path(resolved_output: Path) -> Path:
    return get_state_directory() / "outputs" / _hash_path(resolved_output)


def _read_pointer(path: Path) -> Path:
    return Path(os.fsdecode(path.read_bytes()))


def _hash_path(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]


def _has_output_timestamp(directory: Path) -> bool:
    """Returns whether `directory`, its `wav` directory or an audio file in it has the time that every output has."""
    try:
        with os.scandir(directory) as entries:
            names = [entry.name for entry in itertools.islice(entries, _MAX_SCANNED_ENTRIES)]
        paths = [directory / name for name in names if name == "wav" or name.lower().endswith(OUTPUT_FILE_SUFFIXES)]
        return any(path.lstat().st_mtime == OUTPUT_TIMESTAMP for path in [directory, *paths])
    except OSError:
        return False


def _is_output_directory(directory: Path) -> bool:
    """Returns whether a job has written audio into the resolved `directory`, and some of it is still there."""
    candidates = [_get_sibling_path(directory), _get_state_path(directory)]
    with contextlib.suppress(OSError):
        candidates.append(_read_pointer(_get_pointer_path(directory)))
    for private_directory in dict.fromkeys(candidates):
        if os.path.lexists(private_directory) and not os.access(private_directory, os.R_OK):
            return True  # It is another user's job.
        if os.path.lexists(private_directory / JOB_FILE):
            journal = Journal(private_directory)
            journal.reload()
            if any(path_checks.exists(directory / output) for output in journal.list_audio_outputs()):
                return True
    return False


def _supports_private_directory(path: Path) -> bool:
    """Returns whether a directory that only its owner can read can be created at `path`."""
    if len(os.fsencode(path.name)) > files.MAX_NAME_BYTES:
        return False
    if os.path.lexists(path) and (not path_checks.is_dir(path) or path_checks.is_owner_only(path)):
        return True  # `JobState` refuses it if it holds something else.
    # Concurrent shards must reach the same answer, so each tests a directory of its own.
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".vpjax-", dir=path.parent) as name:
            return restrict_to_owner(Path(name))
    except OSError:
        return False
