"""Evaluates systems on one protocol, and writes the comparison's table and plot. A second run resumes.

python evaluate/experiments/systems.py --data=data/dev --workdir=eval --page=docs/comparison.md

The metrics are stored beside the page, in a .json of its name, so systems can run separately. The plot is the .svg.
"""

import json
import re
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

import vpjax
from vpjax import memory
from vpjax.evaluation import plots
from vpjax.evaluation.data import find_data
from vpjax.evaluation.datasets import get_original_audio, read_duration, sample_utterances
from vpjax.evaluation.kaldi_export import write_kaldi_directory
from vpjax.evaluation.protocol import load_protocol, split_overrides
from vpjax.evaluation.results import Results, parse_results, select_best_attacks
from vpjax.utils import files

# Each system, with its paper's semi-informed EER and LibriSpeech WER on the 2022 challenge's test sets.
PUBLISHED_RESULTS = {
    "cascade:words": "",
    "cascade:timing": "",
    "cascade:prosody": "",
    "ims": "",
    "pool": "11.8, 4.75",
    "noise": "19.5, 4.90",
    "asr_embedding": "14.1, 5.60",
    "f0_regressor": "22.1, 4.45",
    "lookup": "24.3, 3.98",
    "mcadams": "",
}
_ORIGINAL_ROW = "original speech"
_DECIMALS_BY_COLUMN = {
    "ignorant": 1,
    "lazy-informed": 1,
    "semi-informed": 1,
    "WER": 2,
    "pitch": 2,
    "G_VD": 1,
    "UAR": 1,
    "speed": 1,
}
_TABLE_OR_END_PATTERN = re.compile(r"^\| system \|.*\n(\|.*\n)*|\Z", re.MULTILINE)

_DATA = flags.DEFINE_string("data", None, "As for `vpjax evaluate`, with one split.", required=True)
_WORKDIR = flags.DEFINE_string("workdir", None, "One for all systems, which share its cache.", required=True)
_PAGE = flags.DEFINE_string("page", None, "The Markdown file whose table to replace or add.", required=True)
_SYSTEMS = flags.DEFINE_list("systems", list(PUBLISHED_RESULTS), "The systems to evaluate: CONFIG or CONFIG:KEEP.")
_TIMED = flags.DEFINE_list("timed", None, "The systems to time. The default is --systems.")
_TIMED_UTTERANCES = flags.DEFINE_integer("timed_utterances", 16, "The utterances to time each on.", lower_bound=1)
_CONFIGS = flags.DEFINE_string("configs", None, "A directory with custom pool.yaml, noise.yaml and so on.")
_PROTOCOL = flags.DEFINE_string("protocol", "2024", "As for `vpjax evaluate`.")
_TRAIN = flags.DEFINE_string("train", None, "As for `vpjax evaluate`.")
_SET = flags.DEFINE_multi_string("set", [], "Changes to the protocol, each like protocol.a.b=c.")

Row = dict[str, Any]  # by column
Rows = dict[str, Row]  # by system


def parse_system(system: str) -> dict[str, Any]:
    """Converts `system`, which is CONFIG or CONFIG:KEEP, to the `config` and `keep` arguments of the Python API."""
    name, _, keep = system.partition(":")
    custom_path = Path(_CONFIGS.value or "", f"{name}.yaml")
    return {"config": custom_path if _CONFIGS.value and custom_path.exists() else name, "keep": keep or None}


def evaluate_system(system: str) -> Rows:
    """Evaluates `system`, and returns its row and that of the original speech."""
    values = vpjax.evaluate(
        _DATA.value,
        _WORKDIR.value,
        protocol=_PROTOCOL.value,
        train=_TRAIN.value,
        overrides=_SET.value,
        progress=True,
        **parse_system(system),
    )
    return build_rows(system, parse_results(values))


def build_rows(system: str, results: Results) -> Rows:
    """Returns the rows of `system` and of the original speech, from `results` with one split."""
    [split] = results.splits.values()
    if split.headline is None:
        raise app.UsageError(f"No working attacker ran on {system}: {' '.join(results.warnings)}")
    best_attacks = select_best_attacks(split.attacks)
    original_attack = best_attacks.pop("original")
    emotion_results = results.emotion.values()
    # A retrained recognizer learned from this system's output, so its WER on the originals is no baseline.
    is_asr_retrained = bool(results.protocol["recognizer"]["train"])
    original_row = {
        "protocol": results.protocol["name"],
        "trials": results.data.fingerprint,
        "EER": original_attack.eer_percent,
        "interval": original_attack.eer_interval,
        "WER": None if is_asr_retrained else split.utility.original_wer_percent,
        "UAR": np.mean([result.original.uar_percent for result in emotion_results]) if emotion_results else None,
    }
    system_row = {
        "EER": split.headline.eer_percent,
        "interval": split.headline.eer_interval,
        "WER": split.utility.wer_percent,
        "UAR": np.mean([result.anonymized.uar_percent for result in emotion_results]) if emotion_results else None,
        **{scenario.replace("_", "-"): attack.eer_percent for scenario, attack in best_attacks.items()},
        "pitch": split.utility.pitch_correlation,
        "G_VD": split.utility.gvd_db,
        "doubtful": split.is_doubtful,
    }
    return {_ORIGINAL_ROW: original_row, system: system_row}


def time_system(system: str) -> Rows:
    """Measures the speed of `system` in multiples of real time, from files to files, after a warm-up run."""
    protocol_overrides, _ = split_overrides(_SET.value)
    protocol = load_protocol(_PROTOCOL.value, protocol_overrides)
    dataset = find_data([files.parse_local_path(_DATA.value)], None, protocol, seed=0).asv_sets[0]
    utterances = sample_utterances(dataset.utterances, seconds_per_speaker=1)[: _TIMED_UTTERANCES.value]
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="ignore", category=vpjax.WeakSystem):
        directory = Path(name)
        write_kaldi_directory(directory / "lists", get_original_audio(utterances))
        anonymizer = vpjax.Anonymizer(**parse_system(system), key_file=directory / "key")
        anonymizer.files(directory / "lists", directory / "warm_up")
        start_time = time.perf_counter()
        anonymizer.files(directory / "lists", directory / "timed")
        elapsed_seconds = time.perf_counter() - start_time
    return {system: {"speed": sum(map(read_duration, utterances)) / elapsed_seconds}}


def format_label(name: str, row: Row) -> str:
    """Returns `name`, with a mark if its `row` is doubtful."""
    return f"{name} (doubtful)" if row.get("doubtful") else name


def format_table(rows: Rows) -> str:
    """Formats `rows` as a Markdown table."""
    header = ["system", "lowest EER (95% interval)", *_DECIMALS_BY_COLUMN, "the paper's EER, WER"]
    lines = [header, ["---"] * len(header)]
    for system, row in rows.items():
        label = format_label(system if system == _ORIGINAL_ROW else f"`{system}`", row)
        lowest_eer = "**{:.1f}** ({:.1f} to {:.1f})".format(row["EER"], *row["interval"]) if "EER" in row else ""
        cells = [
            "" if row.get(column) is None else f"{row[column]:.{decimals}f}"
            for column, decimals in _DECIMALS_BY_COLUMN.items()
        ]
        lines.append([label, lowest_eer, *cells, PUBLISHED_RESULTS.get(system, "")])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def merge_rows(store_path: Path, new_rows: Rows) -> Rows:
    """Returns the rows in the JSON file `store_path`, updated with `new_rows` of the same protocol and trials."""
    stored_rows = json.loads(store_path.read_bytes()) if store_path.exists() else {}
    if _ORIGINAL_ROW in stored_rows and _ORIGINAL_ROW in new_rows:
        for key in ("protocol", "trials"):
            stored_value = stored_rows[_ORIGINAL_ROW][key]
            new_value = new_rows[_ORIGINAL_ROW][key]
            if stored_value != new_value:
                raise app.UsageError(f"{store_path} has {key}={stored_value}, not {new_value}. Choose another page.")
    rows = {}
    for system in [_ORIGINAL_ROW, *PUBLISHED_RESULTS, *stored_rows, *new_rows]:
        if row := stored_rows.get(system, {}) | new_rows.get(system, {}):
            rows[system] = row
    return rows


def update_page(page_path: Path, new_rows: Rows) -> None:
    """Stores `new_rows`, and rewrites the table in `page_path` and the plot beside it."""
    store_path = page_path.with_suffix(".json")
    rows = merge_rows(store_path, new_rows)
    store_path.write_text(json.dumps(rows, indent=1) + "\n")
    text = page_path.read_text("utf-8") if page_path.exists() else ""
    page_path.write_text(_TABLE_OR_END_PATTERN.sub(lambda _: format_table(rows), text, count=1), "utf-8")
    points = [
        plots.TradeOffPoint(format_label(system, row), row["WER"], row["EER"], row["interval"])
        for system, row in rows.items()
        if row.get("WER") is not None
    ]
    if points:
        with plots.use_style():
            page_path.with_suffix(".svg").write_bytes(plots.render_svg(plots.plot_trade_off(points)))


def main(_: list[str]) -> None:
    """Evaluates and times the systems that the flags select."""
    memory.reuse_freed_blocks()
    if _CONFIGS.value and not Path(_CONFIGS.value).is_dir():
        raise app.UsageError(f"--configs={_CONFIGS.value} is not a directory.")
    page_path = files.parse_local_path(_PAGE.value)
    for system in _SYSTEMS.value:
        update_page(page_path, evaluate_system(system))
    for system in _SYSTEMS.value if _TIMED.value is None else _TIMED.value:
        update_page(page_path, time_system(system))


if __name__ == "__main__":
    app.run(main)
