"""Formats a comparison of systems as tables, for the terminal and the page alike."""

from collections.abc import Iterator

import numpy as np

from vpjax.evaluation.comparison import ComparedSystem, Comparison, Estimate
from vpjax.evaluation.reliability import has_too_few_speakers
from vpjax.evaluation.tables import TAR_COLUMN, Table, build_table, format_number


def build_comparison_tables(comparison: Comparison, baseline: str | None) -> list[Table]:
    """Tabulates the systems of `comparison`, and their differences from `baseline` or, if None, from each other."""
    system_rows = [_format_system(comparison, system) for system in comparison.systems]
    tables = [build_table(f"Systems ({comparison.title})", system_rows, label_column_count=1)]
    difference_rows = []
    for system, other in comparison.list_pairs(baseline):
        row = {"system": system.name, "minus": other.name}
        for metric in comparison.metrics:
            row[metric.title] = _format_difference(system.estimate_difference(other, metric), metric.decimals)
        difference_rows.append(row)
    if difference_rows:
        title = f"Differences ({comparison.split}), with paired 95% intervals; * marks one that excludes 0"
        tables.append(build_table(title, difference_rows, label_column_count=2))
    return tables


def list_notes(comparison: Comparison) -> Iterator[str]:
    """Yields what a reader must know about the systems of `comparison`."""
    is_too_small = any(has_too_few_speakers(system.results, comparison.split) for system in comparison.systems)
    if is_too_small:
        yield f"{comparison.split}: there are too few speakers for paired intervals."
    for system in comparison.systems:
        if system.result.is_doubtful:
            yield f"{system.name}: the result is doubtful. See the warnings in {system.results.folder}/report.html."
        if not (system.resamples or is_too_small):
            yield f"{system.name}: no resamples are stored, so it has no paired intervals. Evaluate it again."


def _format_system(comparison: Comparison, system: ComparedSystem) -> dict[str, str]:
    row = {"system": system.label}
    for metric in comparison.metrics:
        row[metric.title] = _format_estimate(system.estimate_metric(metric), metric.decimals)
    headline = system.result.headline
    uars = [result.anonymized.uar_percent for result in system.results.emotion.values()]
    row[TAR_COLUMN] = format_number(headline.tar_percent if headline else None, 1)
    row["pitch correlation"] = format_number(system.result.utility.pitch_correlation)
    row["UAR %"] = format_number(float(np.mean(uars)) if uars else None, 1)
    return row


def _format_estimate(estimate: Estimate | None, decimals: int, sign: str = "") -> str:
    if estimate is None:
        return format_number(None)
    number_format = f"{sign}z.{decimals}f"
    text = format(estimate.value, number_format)
    if estimate.interval is None:
        return text
    lower_bound, upper_bound = estimate.interval
    return f"{text} ({lower_bound:{number_format}} to {upper_bound:{number_format}})"


def _format_difference(estimate: Estimate | None, decimals: int) -> str:
    marker = "* " if estimate and estimate.excludes_zero else ""
    return marker + _format_estimate(estimate, decimals, sign="+")
