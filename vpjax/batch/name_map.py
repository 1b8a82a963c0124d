"""`names.json`, which maps each output to the input that it came from."""

import itertools
import json
from pathlib import Path

from absl import logging

from vpjax.errors import check_format_version
from vpjax.utils import files, path_checks

FORMAT_VERSION = 1
NAME_MAP_FILE = "names.json"

type NameMap = dict[str, dict[str, str]]  # From an output's relative path to its input's "name" and "input" path.


def load_name_map(private_directory: Path) -> NameMap:
    """Reads the name map in `private_directory`.

    Returns:
        The map, which is empty if the file is missing or damaged. A damaged file is kept under another name.

    Raises:
        UsageError: The file has a later format.
    """
    path = private_directory / NAME_MAP_FILE
    if not path_checks.exists(path):
        return {}
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        document = None
    match document:
        case {"format": int(version)} if version > 0:  # Any other value is damage, which the journal repairs.
            check_format_version(path, version, FORMAT_VERSION)
    match document:
        case {"names": dict(names)} if all(isinstance(origin, dict) for origin in names.values()):
            return names
    backup_paths = (path.with_name(f"names-damaged-{index}.json") for index in itertools.count(1))
    backup_path = next(candidate for candidate in backup_paths if not path_checks.exists(candidate))
    path.rename(backup_path)
    logging.warning("%s is damaged. It is kept as %s, and is rebuilt from the journal.", path, backup_path.name)
    return {}


def save_name_map(private_directory: Path, names: NameMap) -> None:
    """Writes `names` as the name map in `private_directory`."""
    document = {"format": FORMAT_VERSION, "names": names}
    files.write_private(private_directory / NAME_MAP_FILE, json.dumps(document, indent=1).encode())
