"""Draws systems side by side. A system's colour and marker depend only on its index in the workdir."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vpjax.evaluation.comparison import EER, POOLED_EER, WER, ComparedSystem, Comparison, Estimate
from vpjax.evaluation.plots import COLORS, MAX_FIGURE_WIDTH_INCHES
from vpjax.evaluation.results import select_best_attacks

_MARKERS = "osD^vP"
_CHANCE_EER_PERCENT = 50
_ROW_HEIGHT_INCHES = 0.3
_AXIS_HEIGHT_INCHES = 0.9
_MAX_LABEL_CHARACTERS = 48


def get_system_style(index: int) -> dict[str, Any]:
    """Returns the `color` and `marker` of the system with `index`. The markers shift each time the colours repeat."""
    cycle_index, color_index = divmod(index, len(COLORS))
    return {"color": COLORS[color_index], "marker": _MARKERS[(color_index + cycle_index) % len(_MARKERS)]}


def plot_trade_off(comparison: Comparison) -> Figure | None:
    """Draws EER against WER for original speech and each system of `comparison`, or returns None if none has both."""
    figure = Figure((8, 4))
    panel = figure.subplots()
    wers = []
    for system in comparison.systems:
        wer = WER.get_estimate(system.result)
        eer = EER.get_estimate(system.result)
        if wer and eer:
            label = f" {_shorten_label(system.label)}"  # Matplotlib hides a label that starts with an underscore
            style = get_system_style(system.index)
            panel.errorbar(wer.value, eer.value, _get_error_bar(eer), linestyle="", capsize=3, label=label, **style)
            wers.append(wer.value)
    if not wers:
        return None

    result = comparison.systems[0].result
    original_wer = result.utility.original_wer_percent or 0
    original_eer = select_best_attacks(result.attacks)["original"].eer_percent or 0
    panel.plot(original_wer, original_eer, "kX", label=" original speech", clip_on=False)
    panel.axhline(_CHANCE_EER_PERCENT, color="grey", linestyle=":", label=" chance")
    panel.set(xlabel="word error rate % (lower is better)", ylabel="lowest EER % (higher is better)")
    panel.set_xlim(0, 1.1 * max(original_wer, *wers) + 0.1)
    panel.set_ylim(bottom=0)
    panel.grid(alpha=0.25)
    figure.legend(loc="outside right upper")
    return figure


def plot_metrics(comparison: Comparison) -> Figure:
    """Draws a panel for each metric of `comparison`, with a row for each system."""
    figure, panels = _create_rows([system.label for system in comparison.systems], len(comparison.metrics))
    for panel, metric in zip(panels, comparison.metrics, strict=True):
        for row_index, system in enumerate(comparison.systems):
            _draw_estimate(panel, row_index, system.estimate_metric(metric), system)
        if metric in (EER, POOLED_EER):
            panel.axvline(_CHANCE_EER_PERCENT, color="grey", linestyle=":")
        panel.set_xlabel(f"{metric.title}\n({'lower' if metric is WER else 'higher'} is better)")
    return figure


def plot_differences(comparison: Comparison, pairs: Sequence[tuple[ComparedSystem, ComparedSystem]]) -> Figure:
    """Draws a panel for each metric of `comparison`, with the first system minus the second for each of `pairs`."""
    figure, panels = _create_rows([f"{system.name} − {other.name}" for system, other in pairs], len(comparison.metrics))
    for panel, metric in zip(panels, comparison.metrics, strict=True):
        for row_index, (system, other) in enumerate(pairs):
            _draw_estimate(panel, row_index, system.estimate_difference(other, metric), system)
        panel.axvline(0, color="grey", linestyle=":")
        panel.set_xlabel(f"difference in\n{metric.title}")
    return figure


def _create_rows(labels: Sequence[str], panel_count: int) -> tuple[Figure, Sequence[Axes]]:
    figure = Figure((MAX_FIGURE_WIDTH_INCHES, _AXIS_HEIGHT_INCHES + _ROW_HEIGHT_INCHES * len(labels)))
    [panels] = figure.subplots(1, panel_count, sharey=True, squeeze=False)
    panels[0].set_yticks(range(len(labels)), [_shorten_label(label) for label in labels])
    panels[0].set_ylim(len(labels) - 0.5, -0.5)
    for panel in panels:
        panel.grid(alpha=0.25)
    return figure, panels


def _draw_estimate(panel: Axes, row_index: int, estimate: Estimate | None, system: ComparedSystem) -> None:
    if estimate:
        panel.errorbar(
            estimate.value, row_index, xerr=_get_error_bar(estimate), capsize=3, **get_system_style(system.index)
        )


def _get_error_bar(estimate: Estimate) -> list[list[float]] | None:
    if estimate.interval is None:
        return None
    lower_bound, upper_bound = estimate.interval
    return [[estimate.value - lower_bound], [upper_bound - estimate.value]]


def _shorten_label(label: str) -> str:
    """Cuts the middle out of a `label` that would leave no room for the panels."""
    if len(label) <= _MAX_LABEL_CHARACTERS:
        return label
    end_length = _MAX_LABEL_CHARACTERS // 2
    return f"{label[:end_length]}…{label[-end_length:]}"
