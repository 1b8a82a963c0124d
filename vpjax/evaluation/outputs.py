"""Writes an evaluation's results, reports, scores and transcripts to its workdir."""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vpjax.data.kaldi_writer import format_list
from vpjax.evaluation import challenge_summary
from vpjax.evaluation.attacks import Attack
from vpjax.evaluation.results import Results, serialize_results
from vpjax.evaluation.trials import TrialList, to_kaldi_list
from vpjax.evaluation.workdir import REPORT_FILE, RESULTS_FILE
from vpjax.utils import files

PRIVATE_FILE = "private.json"
_MAX_DIRECTORY_NAME_CHARACTERS = 200


def write_scores(results_directory: Path, attacks: Sequence[Attack]) -> None:
    """Writes the scores of `attacks` and their trial lists below `results_directory`, as `vpjax score` reads them."""
    scores_directory = results_directory / "scores"
    shutil.rmtree(scores_directory, ignore_errors=True)  # an earlier run may have had other attackers
    trial_lists = set()
    for attack in attacks:
        attack_name = re.sub(r"\W+", "_", f"{attack.scenario} {attack.attacker} {attack.scoring}")
        attack_directory = scores_directory / attack_name[-_MAX_DIRECTORY_NAME_CHARACTERS:]
        for trial_list, scores in (attack.scores or {}).items():
            trial_lists.add(trial_list)
            write_text(attack_directory / trial_list.name, format_scores(trial_list, scores))
    for trial_list in trial_lists:
        write_text(scores_directory / "trials" / trial_list.name, format_list(to_kaldi_list(trial_list.trials)))


def format_scores(trial_list: TrialList, scores: np.ndarray) -> str:
    """Returns a line of `<speaker> <utterance> <score>` for each trial of `trial_list`, with `scores`, [trials]."""
    scored_trials = zip(trial_list.trials, scores.tolist(), strict=True)
    return "".join(f"{speaker} {utterance_id} {score}\n" for (speaker, utterance_id), score in scored_trials)


def write_transcripts(results_directory: Path, hypotheses: Mapping[str, dict[str, str]]) -> None:
    """Writes `hypotheses`, by file name and utterance id, as Kaldi `text` files below `results_directory`."""
    transcripts_directory = results_directory / "transcripts"
    shutil.rmtree(transcripts_directory, ignore_errors=True)
    for name, texts in hypotheses.items():
        write_text(transcripts_directory / name, format_list(texts))


def write_private_details(results_directory: Path, details: dict[str, Any]) -> None:
    """Writes `details`, which hold the ids that the results omit, to an owner-only file in `results_directory`."""
    results_directory.mkdir(parents=True, exist_ok=True)
    files.write_private(results_directory / PRIVATE_FILE, json.dumps(details, indent=1).encode())


def write_reports(workdir: Path, results: Results, report_html: str) -> None:
    """Writes `results`, `report_html` and the challenge's summaries to the results' directory and to `workdir`."""
    texts = challenge_summary.render_summaries(results)
    texts[REPORT_FILE] = report_html
    texts[RESULTS_FILE] = serialize_results(results)
    for directory in (workdir / results.folder, workdir):
        for name, text in texts.items():
            write_text(directory / name, text)


def write_text(path: Path, text: str) -> None:
    """Writes `text` to `path` atomically, and creates its directory."""
    path.parent.mkdir(parents=True, exist_ok=True)
    files.write_atomically(path, text.encode(errors="backslashreplace"))
