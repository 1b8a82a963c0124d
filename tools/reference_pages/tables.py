"""Formats Markdown tables."""

from collections.abc import Iterable, Sequence


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Returns a table with the cells of `header` and `rows`, each joined into one line."""
    lines = [_format_row(header), "|" + "---|" * len(header), *map(_format_row, rows)]
    return "\n".join(lines)


def _format_row(cells: Sequence[str]) -> str:
    escaped_cells = [" ".join(cell.split()).replace("|", r"\|") for cell in cells]
    return f"| {' | '.join(escaped_cells)} |"
