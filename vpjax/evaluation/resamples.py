"""Stores each headline metric's value in every bootstrap resample of the speakers.

Evaluations of the same data draw the same resamples, so the difference of two systems' values gives a paired interval.
"""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from vpjax.errors import UsageError, check_format_version
from vpjax.evaluation.workdir import RESULTS_FILE
from vpjax.metrics.bootstrap import RESAMPLE_COUNT
from vpjax.utils import files, path_checks

FILE_NAME = "resamples.json"
FORMAT_VERSION = 1
_DECIMALS = 4

Resamples = dict[str, np.ndarray]  # the values of each metric of one split, [resamples], with NaN where undefined


def write_resamples(results_directory: Path, resamples_by_split: Mapping[str, Resamples]) -> None:
    """Writes `resamples_by_split` beside the `results.json` in `results_directory`, to which they belong."""
    splits = {
        split: {metric: _to_json_list(values) for metric, values in resamples.items()}
        for split, resamples in resamples_by_split.items()
    }
    results_sha256 = files.compute_sha256(results_directory / RESULTS_FILE)
    content = {"format": FORMAT_VERSION, "results_sha256": results_sha256, "splits": splits}
    files.write_atomically(results_directory / FILE_NAME, json.dumps(content).encode())


def load_resamples(results_directory: Path) -> dict[str, Resamples]:
    """Loads each split's resamples from `results_directory`. There are none if they are of other results."""
    path = results_directory / FILE_NAME
    if not path_checks.is_file(path):
        return {}
    try:
        content = json.loads(path.read_bytes())
        check_format_version(path, content["format"], FORMAT_VERSION)
        if content["results_sha256"] != files.compute_sha256(results_directory / RESULTS_FILE):
            return {}
        return {
            split: {metric: np.array(values, float).reshape(RESAMPLE_COUNT) for metric, values in resamples.items()}
            for split, resamples in content["splits"].items()
        }
    except UsageError:
        raise
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise UsageError(f"{path} is damaged ({error}). Delete it, or evaluate that system again.") from None


def _to_json_list(values: np.ndarray) -> list[float | None]:
    return [round(value, _DECIMALS) if np.isfinite(value) else None for value in values.tolist()]
