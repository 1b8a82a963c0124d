"""Draws the report's figures."""

import contextlib
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from scipy import special

from vpjax.evaluation.scoring import Scores
from vpjax.evaluation.trials import TrialList
from vpjax.metrics.privacy import compute_bin_edges, compute_error_rates

COLORS = ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#6a3d9a", "#8c6d31"]
_STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "vpjax",  # the same figure gives the same bytes
    "text.parse_math": False,  # a name may hold dollar signs
    "figure.constrained_layout.use": True,
    "axes.prop_cycle": cycler(color=COLORS),
}
MAX_FIGURE_WIDTH_INCHES = 9.6
_PANEL_WIDTH_INCHES = 4.8
_HISTOGRAM_BIN_COUNT = 40
_DET_TICKS_PERCENT = np.array([1, 2, 5, 10, 20, 40, 60, 80])
_MIN_DET_RATE = 0.005  # lower rates are drawn at this one, so that a perfect attacker's curve shows
_DET_POINT_COUNT = 400
_SIMILARITY_TITLES = {"oo": "original, original", "oa": "original, anonymized", "aa": "anonymized, anonymized"}


def use_style() -> contextlib.AbstractContextManager[None]:
    """Applies the report's style for a `with` block, in which a figure must be both drawn and saved."""
    return matplotlib.rc_context(_STYLE)


def render_svg(figure: Figure) -> bytes:
    """Renders `figure` as SVG, without a date or a creator."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def plot_score_distributions(trial_lists: Sequence[TrialList], scores_by_attack: Mapping[str, Scores]) -> Figure:
    """Draws histograms, with a row for each of `trial_lists` and a column for each item of `scores_by_attack`."""
    figure, panels = _create_panels(len(trial_lists), len(scores_by_attack), row_height_inches=2.2)
    for row_index, trial_list in enumerate(trial_lists):
        for panel, (attack_name, scores) in zip(panels[row_index], scores_by_attack.items(), strict=True):
            edges = compute_bin_edges(scores[trial_list], _HISTOGRAM_BIN_COUNT)
            target_scores, non_target_scores = trial_list.split_scores(scores[trial_list])
            for label, values in (("other speaker", non_target_scores), ("same speaker", target_scores)):
                densities, _ = np.histogram(values, edges, density=True)
                panel.stairs(densities, edges, fill=True, alpha=0.55, label=label)
            panel.set(xlabel=f"score on {trial_list.name}", yticks=[], title=attack_name if row_index == 0 else "")
    panels[0, 0].legend()
    return figure


def plot_det_curves(trial_lists: Sequence[TrialList], scores_by_attack: Mapping[str, Scores]) -> Figure:
    """Draws a panel for each of `trial_lists`, with a DET curve for each item of `scores_by_attack`."""
    figure, panels = _create_panels(math.ceil(len(trial_lists) / 2), 2, row_height_inches=4.2)
    ticks = special.ndtri(_DET_TICKS_PERCENT / 100)
    limits = special.ndtri([0.8 * _MIN_DET_RATE, 0.9])
    for panel, trial_list in zip(panels.flat, trial_lists, strict=False):
        for attack_name, scores in scores_by_attack.items():
            rates = np.array(compute_error_rates(*trial_list.split_scores(scores[trial_list])))
            stride = 1 + rates.shape[1] // _DET_POINT_COUNT
            clipped_rates = np.clip(rates[:, ::stride], _MIN_DET_RATE, 1 - _MIN_DET_RATE)
            miss_probits, false_alarm_probits = special.ndtri(clipped_rates)
            panel.plot(false_alarm_probits, miss_probits, label=attack_name)
        panel.plot(limits, -limits, ":", color="grey", label="chance")
        panel.set(xlim=limits, ylim=limits, title=trial_list.name, xlabel="false acceptances %", ylabel="misses %")
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_ticks(ticks, _DET_TICKS_PERCENT)
        panel.grid(alpha=0.25)
    for unused_panel in panels.flat[len(trial_lists) :]:
        unused_panel.set_axis_off()
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def plot_similarity_matrices(matrices_by_list: Mapping[str, Mapping[str, np.ndarray]]) -> Figure:
    """Draws a row of voice similarity matrices, each [speakers, speakers], for each item of `matrices_by_list`."""
    figure, panels = _create_panels(len(matrices_by_list), len(_SIMILARITY_TITLES), row_height_inches=2.9)
    for row, (list_name, matrices) in zip(panels, matrices_by_list.items(), strict=True):
        # The matrices are in order of speaker id, which would identify each row to anyone who has the corpus.
        order = np.argsort(-np.diag(matrices["oa"]))
        for panel, (key, title) in zip(row, _SIMILARITY_TITLES.items(), strict=True):
            matrix = matrices[key][np.ix_(order, order)]
            image = panel.imshow(matrix, vmin=0, vmax=1, cmap="Blues", interpolation="none")
            panel.set(title=title, xticks=[], yticks=[])
        row[0].set_ylabel(f"speakers of {list_name}")
    figure.colorbar(image, ax=panels, shrink=0.6, label="similarity")
    return figure


def _create_panels(row_count: int, column_count: int, row_height_inches: float) -> tuple[Figure, np.ndarray]:
    width_inches = min(MAX_FIGURE_WIDTH_INCHES, _PANEL_WIDTH_INCHES * column_count)
    figure = Figure((width_inches, row_height_inches * row_count))
    return figure, figure.subplots(row_count, column_count, squeeze=False)
