"""Compares a job's stored settings with the current ones, and tells the user how to finish it if they differ."""

import dataclasses
import hashlib
import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vpjax.config import loader as config_files
from vpjax.config.system import SystemConfig, load_config, serialize_config

# The keys of job.json's settings that don't come from the config.
WEIGHTS_KEY = "shipped weights"
LAYOUT_KEY = "input layout"
FINGERPRINT_KEY = "key"

# The lists under `redaction` that hold people's names.
_SECRET_LISTS = ("terms", "allow")
# The config keys of each optional stage, by the key that turns it off.
_STAGE_KEYS = {"redact": ("redactor", "redaction"), "diarize": ("diarizer",)}
_ABSENT = object()


@dataclasses.dataclass(frozen=True)
class SettingChange:
    """A setting whose current value differs from the stored one.

    Attributes:
        keys: The path to the setting through nested mappings.
        stored: The value in job.json, or `_ABSENT`.
        current: The value in this run, or `_ABSENT`.
    """

    keys: tuple[str, ...]
    stored: Any
    current: Any


def serialize_settings(config: SystemConfig) -> dict[str, Any]:
    """Returns the values of `config` as a job stores them, with a digest in place of each list of terms."""
    settings = serialize_config(config)
    for name in _SECRET_LISTS:
        if terms := settings.get("redaction", {}).get(name):
            digest = hashlib.sha256(json.dumps(sorted(set(terms))).encode()).hexdigest()
            settings["redaction"][name] = f"sha256:{digest}"
    return settings


def find_conflicts(stored: dict[str, Any], current: dict[str, Any], accept_new_weights: bool) -> list[SettingChange]:
    """Returns the changes from the `stored` to the `current` settings that forbid resuming a job.

    An upgrade alone must not strand a job, so a key that no longer exists is no conflict, and neither is a new key
    at its default. With `accept_new_weights`, neither is a changed checkpoint.
    """
    if stored.get("system") != current["system"]:
        return [SettingChange(("system",), stored.get("system"), current["system"])]
    # The releases without these two keys removed no words, and had no diarizer but the user's.
    stored = {"redact": "none", "diarize": "auto" if stored.get("diarizer") else "none"} | stored
    # A stage that the job ran without has no settings to compare, and the flag that turns it off is the whole remedy.
    unused_keys = {
        key for switch, keys in _STAGE_KEYS.items() for key in keys if current.get(switch) and stored[switch] == "none"
    }
    conflicts = []
    for change in _diff_settings(stored, current):
        if change.current is _ABSENT or change.keys[0] in unused_keys:
            continue
        if change.keys[0] == WEIGHTS_KEY:
            is_allowed = accept_new_weights or change.stored is _ABSENT
        else:
            is_allowed = change.stored is _ABSENT and change.current in _list_defaults(change.keys, current["system"])
        if not is_allowed:
            conflicts.append(change)
    return conflicts


def describe_conflicts(conflicts: list[SettingChange], output: Path, job_file: Path) -> str:
    """Returns an error message with both values of each of `conflicts`, and the flags that finish the job."""
    names = dict.fromkeys(change.keys[0].replace(WEIGHTS_KEY, "shipped weights digest") for change in conflicts)
    lines = [f"Cannot resume {output}, which was made with another {', '.join(names)} (see {job_file})."]
    for change in conflicts:
        if _is_secret(change):
            lines.append(f"  {'.'.join(change.keys)} differs from the job's list.")
            continue
        stored = "has none" if change.stored is _ABSENT else f"has {json.dumps(change.stored)}"
        lines.append(f"  {'.'.join(change.keys)} is {json.dumps(change.current)}, but the job {stored}.")
    remedies = dict.fromkeys(map(_describe_remedy, conflicts))
    lines.append(f"Nothing was changed. To finish the job, run it again with {' '.join(remedies)}")
    lines.append("To use the new settings instead, choose another --output.")
    return "\n".join(lines)


def _is_secret(change: SettingChange) -> bool:
    return change.keys in [("redaction", name) for name in _SECRET_LISTS]


def _describe_remedy(change: SettingChange) -> str:
    """Returns the flag that restores the stored value, or a description in parentheses where there is none."""
    name = change.keys[0]
    if name == WEIGHTS_KEY:
        return "--accept_new_weights (the remaining files may get other voices; to avoid that, restore the checkpoint)"
    if _is_secret(change):
        return f"(the {'--redact_terms' if change.keys[1] == 'terms' else 'allow list'} that it began with, if any)"
    if change.stored is _ABSENT:
        return f"({'.'.join(change.keys)} at its default)"
    if name == FINGERPRINT_KEY:
        return "(the --key_file that it began with, or none if it had none)"
    if name == "source_digests":
        return "(your component's code, options and fingerprint as they were when the job began)"
    if name == LAYOUT_KEY:
        return "(the --input that it began with)"
    if name == "system":
        is_bundled = change.stored in list(config_files.list_bundled_configs("."))
        return f"--config={change.stored}" if is_bundled else "(the --config that it began with)"
    if name == "keep_names":
        return "--keep_names" if change.stored else "--nokeep_names"
    if name == "scope" and change.stored is None:
        return "(no --scope)"
    if name in ("scope", "keep", "level", "redact", "diarize") and isinstance(change.stored, str):
        return shlex.quote(f"--{name}={change.stored}")
    return _format_override(change.keys, change.stored)


def _format_override(keys: tuple[str, ...], value: Any) -> str:
    """Returns the `--set` flag that assigns `value`. A key that contains a dot must be written inside the value."""
    while any("." in key for key in keys[1:]):
        value = {keys[-1]: value}
        keys = keys[:-1]
    return shlex.quote(f"--set={'.'.join(keys)}={json.dumps(value, ensure_ascii=False)}")


def _diff_settings(stored: Any, current: Any, keys: tuple[str, ...] = ()) -> Iterator[SettingChange]:
    if isinstance(stored, dict) and isinstance(current, dict):
        for key in stored | current:
            yield from _diff_settings(stored.get(key, _ABSENT), current.get(key, _ABSENT), (*keys, key))
    elif stored != current:
        yield SettingChange(keys, stored, current)


def _list_defaults(keys: tuple[str, ...], system: str) -> list[Any]:
    """Returns the value at `keys` in each bundled config of `system`."""
    defaults = []
    for name in config_files.list_bundled_configs("."):
        value: Any = serialize_settings(load_config(name))
        if value["system"] == system:
            for key in keys:
                value = value.get(key, _ABSENT) if isinstance(value, dict) else _ABSENT
            defaults.append(value)
    return defaults
