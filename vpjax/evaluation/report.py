"""Renders `report.html`, which shows one evaluation."""

import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence

from vpjax.evaluation import comparison_plots, pages, plots, tables
from vpjax.evaluation.attacks import Attack, find_scores
from vpjax.evaluation.comparison import Comparison, build_comparison, get_setting
from vpjax.evaluation.results import AttackResult, Results, select_best_attacks
from vpjax.evaluation.scoring import Scores
from vpjax.evaluation.utility import SimilarityMatrices

_PROVENANCE_KEYS = ("system", "protocol", "seed", "versions", "hardware", "weights", "data")


def render_report(
    results: Results,
    attacks: Sequence[Attack],
    matrices_by_list: Mapping[str, SimilarityMatrices],
    other_results: Sequence[Results],
    system_indices: Mapping[str, int],
) -> str:
    """Renders the report.

    Args:
        results: The results of the system under test.
        attacks: The scores behind `results`.
        matrices_by_list: The voice similarity matrices, by trial list name.
        other_results: Other systems' results. Those on the same trials and recognizer are plotted for comparison.
        system_indices: Each system's index in the workdir, by its directory relative to the workdir.
    """
    comparable_results = [other for other in other_results if get_setting(other) == get_setting(results)]
    comparisons = [
        build_comparison(split, [results, *comparable_results], system_indices, {}) for split in results.splits
    ]
    with plots.use_style():
        splits = [
            {
                "headline": tables.format_headline(comparison.split, results.splits[comparison.split]),
                "tables": tables.build_split_tables(comparison.split, results.splits[comparison.split]),
                "images": list(_render_images(comparison, results, attacks, matrices_by_list)),
            }
            for comparison in comparisons
        ]
    values = dataclasses.asdict(results)
    provenance = {key: values[key] for key in _PROVENANCE_KEYS}
    return pages.render_page(
        "report.html",
        results=results,
        splits=splits,
        data_tables=tables.build_data_tables(results),
        emotion_tables=tables.build_emotion_tables(results),
        provenance=json.dumps(provenance, indent=1, ensure_ascii=False),
    )


def _render_images(
    comparison: Comparison,
    results: Results,
    attacks: Sequence[Attack],
    matrices_by_list: Mapping[str, SimilarityMatrices],
) -> Iterator[pages.Image]:
    if figure := comparison_plots.plot_trade_off(comparison):
        caption = "Every system evaluated in this workdir on the same trials. Bars are 95% intervals over speakers."
        yield pages.encode_image("Privacy against word errors", caption, figure)

    split = comparison.split
    result = results.splits[split]
    best_attacks = select_best_attacks(result.attacks)
    best_scores = _select_scores(attacks, best_attacks.values())
    scored_lists = next(iter(best_scores.values()))
    trial_lists = [trial_list for trial_list in scored_lists if trial_list.split == split and not trial_list.pools]

    contrasted_attacks = [best_attacks["original"], result.headline or best_attacks["lazy_informed"]]
    figure = plots.plot_score_distributions(trial_lists, _select_scores(attacks, contrasted_attacks))
    caption = "The strongest attacker before and after. The more the two overlap, the less a score tells."
    yield pages.encode_image("Score distributions", caption, figure)

    caption = "The strongest speaker model in each scenario. Nearer the dotted line is more private."
    yield pages.encode_image("DET curves", caption, plots.plot_det_curves(trial_lists, best_scores))

    split_matrices = {name: matrices for name, matrices in matrices_by_list.items() if name in result.utility.lists}
    if split_matrices:
        caption = (
            "A diagonal in the middle links new voices to old ones (DeID), and orders the speakers. A diagonal on the "
            "right means that each speaker keeps one distinct voice (G_VD), which is the aim only at speaker level."
        )
        yield pages.encode_image("Voice similarity", caption, plots.plot_similarity_matrices(split_matrices))


def _select_scores(attacks: Sequence[Attack], results: Iterable[AttackResult]) -> dict[str, Scores]:
    """Returns the scores in `attacks` behind each of `results`, by the attack's display name."""
    return {tables.format_attack_name(result): find_scores(attacks, result) for result in results}
