"""Numbers a workdir's systems in the order of their first evaluation, so that each keeps its colour in every plot."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from vpjax.evaluation.workdir import find_results
from vpjax.utils import files

_FILE_NAME = "index"


def get_system_indices(workdir: Path, new_directories: Iterable[str] = ()) -> dict[str, int]:
    """Returns the index of each system in `workdir`, and of `new_directories`, by its directory relative to `workdir`.

    A system without a stored index, or with the index of another, gets the next one.
    """
    evaluated_directories = [path.parents[2].relative_to(workdir).as_posix() for path in find_results(workdir)]
    directories = dict.fromkeys([*evaluated_directories, *new_directories])
    indices: dict[str, int] = {}
    for directory in directories:
        with contextlib.suppress(OSError, ValueError):
            index = int((workdir / directory / _FILE_NAME).read_bytes())
            if index >= 0 and index not in indices.values():
                indices[directory] = index
    for directory in directories:
        indices.setdefault(directory, max(indices.values(), default=-1) + 1)
    return indices


def register_system(workdir: Path, directory: str) -> dict[str, int]:
    """Stores and returns the indices of `get_system_indices`, with the system in `workdir / directory` among them."""
    indices = get_system_indices(workdir, [directory])
    for system_directory, index in indices.items():
        (workdir / system_directory).mkdir(parents=True, exist_ok=True)
        files.write_atomically(workdir / system_directory / _FILE_NAME, f"{index}\n".encode())
    return indices
