"""Writes `comparison.html`: the systems of a workdir side by side."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from vpjax.errors import UsageError
from vpjax.evaluation import comparison_plots, comparison_tables, outputs, pages, plots
from vpjax.evaluation.comparison import Comparison
from vpjax.utils import path_checks

FILE_NAME = "comparison.html"
_SIGNATURE = b"<title>vpjax comparison</title>"
_SIGNATURE_SEARCH_BYTES = 1024


def write_comparison_page(path: Path, comparisons: Sequence[Comparison], baseline: str | None) -> None:
    """Writes the page to `path`, unless that would replace a file other than an earlier comparison.

    Args:
        path: The HTML file.
        comparisons: The sections of the page.
        baseline: The name of the system to subtract from the others, or None to subtract each pair.
    """
    if path_checks.exists(path) and not _is_comparison_page(path):
        raise UsageError(f"{path} is not a comparison that vpjax wrote, and would be lost. Pass another --output.")
    with plots.use_style():
        sections = [
            {
                "notes": list(comparison_tables.list_notes(comparison)),
                "tables": comparison_tables.build_comparison_tables(comparison, baseline),
                "images": list(_render_images(comparison, baseline)),
            }
            for comparison in comparisons
        ]
    outputs.write_text(path, pages.render_page("comparison.html", sections=sections))


def _is_comparison_page(path: Path) -> bool:
    if not path_checks.is_file(path):
        return False
    with path.open("rb") as file:
        return _SIGNATURE in file.read(_SIGNATURE_SEARCH_BYTES)


def _render_images(comparison: Comparison, baseline: str | None) -> Iterator[pages.Image]:
    if not comparison.metrics:
        return
    caption = "Bars are 95% intervals over speakers. The dotted line is chance."
    yield pages.encode_image("Side by side", caption, comparison_plots.plot_metrics(comparison))
    if pairs := comparison.list_pairs(baseline):
        caption = "Bars are paired 95% intervals. Where one crosses the dotted line, the data can't order the two."
        yield pages.encode_image("Differences", caption, comparison_plots.plot_differences(comparison, pairs))
    if figure := comparison_plots.plot_trade_off(comparison):
        yield pages.encode_image("Privacy against word errors", "The top left is best.", figure)
