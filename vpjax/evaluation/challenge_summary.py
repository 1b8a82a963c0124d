"""Renders the challenge's summary files, in the sections and columns of its recipes."""

import dataclasses
import datetime
from collections.abc import Iterator, Sequence

from vpjax.evaluation.editions import EDITIONS, Edition
from vpjax.evaluation.results import AttackResult, Results, Scenario, select_best_attacks
from vpjax.evaluation.tables import Table, format_number, format_sample_sizes

FILE_NAMES = ("results_orig.txt", "results_anon.txt", "result_for_rank")
_EMOTION_LABEL_COLUMNS = 4  # the row index, `dataset`, `split` and `ser`
_ENROLMENT_AND_TRIAL_SPEECH = {
    "original": ("original", "original"),
    "ignorant": ("original", "anon"),
    "lazy_informed": ("anon", "anon"),
    "semi_informed": ("anon", "anon"),
}


@dataclasses.dataclass(frozen=True)
class RankedSections:
    """Holds the sections of `result_for_rank`: SER, the pretrained attacker, ASR and the retrained attacker."""

    emotion: Table
    pretrained: Table
    asr: Table
    retrained: Table


def build_ranked_sections(results: Results, edition: Edition) -> RankedSections:
    """Tabulates `results` as the recipe of `edition` does."""
    return RankedSections(
        emotion=_build_emotion_section(results),
        pretrained=_build_asv_section(results, "ASV_eval", [edition.pretrained_scenario]),
        asr=_build_asr_section(results),
        retrained=_build_asv_section(results, "ASV_eval^anon", ["semi_informed"]),
    )


def render_summaries(results: Results) -> dict[str, str]:
    """Returns the text of each summary of `results`, by file name. They add the other scenarios and the voices."""
    sections = build_ranked_sections(results, EDITIONS.get(results.protocol["edition"], EDITIONS[2024]))
    utility_sections = [sections.emotion, sections.asr, _build_voice_section(results)]
    sections_by_file = (
        [*utility_sections, _build_asv_section(results, "ASV_eval", ["original", "ignorant", "lazy_informed"])],
        [sections.retrained],
        [*utility_sections, sections.pretrained, sections.retrained],
    )
    notices = list(_list_notices(results))
    return {
        name: _render_summary(notices, file_sections)
        for name, file_sections in zip(FILE_NAMES, sections_by_file, strict=True)
    }


def render_timed_summaries(results: Results, sections: RankedSections, time: datetime.datetime) -> tuple[str, str]:
    """Returns the two halves of the recipe's `result_for_rank` for the `sections` of `results`, stamped with `time`."""
    time_notice = f"Time: {time:%d-%m-%y_%H:%M}"
    # The recipe's SER table has a second header row, which names the aggregate of each metric.
    metric_count = len(sections.emotion.header) - _EMOTION_LABEL_COLUMNS
    aggregate_row = [""] * _EMOTION_LABEL_COLUMNS + ["mean"] * metric_count
    emotion_rows = [aggregate_row, *sections.emotion.rows] if sections.emotion.rows else []
    pretrained_sections = [dataclasses.replace(sections.emotion, rows=emotion_rows), sections.pretrained, sections.asr]
    return (
        _render_summary([time_notice, *_list_notices(results)], pretrained_sections),
        _render_summary([time_notice], [sections.retrained]),
    )


def select_attacks(results: Results, scenarios: Sequence[Scenario]) -> Iterator[AttackResult]:
    """Yields the speaker model with the lowest EER, for each split of `results` and each of `scenarios` that works."""
    for result in results.splits.values():
        working_scenarios = {attack.scenario for attack in result.attacks if not attack.problem}
        for scenario, attack in select_best_attacks(result.attacks).items():
            if scenario in scenarios and scenario in working_scenarios:
                yield attack


def _render_summary(notices: Sequence[str], sections: Sequence[Table]) -> str:
    # `ascii` escapes control characters, and the slice drops its quotes.
    preamble = "\n".join(f"---- {ascii(notice)[1:-1]} ----" for notice in notices)
    paragraphs = [preamble, *(section.format_text() for section in sections if section.rows)]
    return "\n\n".join(paragraphs) + "\n"


def _list_notices(results: Results) -> Iterator[str]:
    """Yields the headlines and warnings. The files are passed on alone, and their tables have no column for these."""
    yield "Computed by vpjax with its own models: not comparable with the challenge's figures"
    for split, result in results.splits.items():
        if result.headline:
            qualifier = ", and doubtful" if result.is_doubtful else ""
            yield f"{split}: the lowest EER of any attacker is {result.headline.eer_percent:.3f}{qualifier}"
        if result.sample_sizes:
            yield f"{split}: {format_sample_sizes(result.sample_sizes)}"
    for warning in results.warnings:
        yield f"Warning: {warning}"


def _build_section(name: str, header: list[str], rows: list[list[str]]) -> Table:
    numbered_rows = [[str(index), *row] for index, row in enumerate(rows)]
    return Table(f"---- {name} results ----", ["", *header], numbered_rows, label_column_count=1)


def _get_list_columns(results: Results, list_name: str) -> list[str]:
    info = results.data.lists[list_name]
    return [info.corpus, info.split, info.subset]


def _build_asv_section(results: Results, name: str, scenarios: Sequence[Scenario]) -> Table:
    rows = []
    for attack in select_attacks(results, scenarios):
        for list_name, metrics in attack.lists.items():
            eer = format_number(metrics.eer_percent, 3)
            rows.append([*_get_list_columns(results, list_name), *_ENROLMENT_AND_TRIAL_SPEECH[attack.scenario], eer])
    return _build_section(name, ["dataset", "split", "gender", "enrollment", "trial", "EER"], rows)


def _build_asr_section(results: Results) -> Table:
    rows = []
    for split, result in results.splits.items():
        for corpus, rates in result.utility.corpora.items():
            if rates.wer_percent is not None:
                rows.append([corpus, split, "original", format_number(rates.original_wer_percent, 3)])
                rows.append([corpus, split, "anon", format_number(rates.wer_percent, 3)])
    return _build_section("ASR", ["dataset", "split", "asr", "WER"], rows)


def _build_voice_section(results: Results) -> Table:
    rows = []
    for result in results.splits.values():
        for list_name, metrics in result.utility.lists.items():
            values = (metrics.pitch_correlation, metrics.gvd_db, metrics.deid)
            rows.append([*_get_list_columns(results, list_name), *(format_number(value, 3) for value in values)])
    header = ["dataset", "split", "gender", "pitch", "GVD", "DeID"]
    return _build_section("Pitch correlation and voice distinctiveness", header, rows)


def _build_emotion_section(results: Results) -> Table:
    emotions = sorted({emotion for result in results.emotion.values() for emotion in result.original.recall_percent})
    rows = []
    for name, result in results.emotion.items():
        corpus_and_split = name.rsplit("_", 1) if name.endswith(("_dev", "_test")) else [name, "all"]
        for version, recalls in (("anon", result.anonymized), ("original", result.original)):
            values = [recalls.uar_percent, *(recalls.recall_percent.get(emotion) for emotion in emotions)]
            rows.append([*corpus_and_split, version, *(format_number(value, 4) for value in values)])
    header = ["dataset", "split", "ser", "UAR", *(f"ACC_{emotion}" for emotion in emotions)]
    return _build_section("SER", header, rows)
