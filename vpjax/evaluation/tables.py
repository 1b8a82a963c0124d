"""Formats the results as tables and sentences, for the terminal and the report alike."""

import dataclasses
from collections.abc import Sequence

from vpjax.evaluation.results import (
    SCENARIOS,
    AttackId,
    AttackResult,
    PooledResult,
    QualityResult,
    Results,
    SampleSizes,
    SpeakerResult,
    SplitResult,
    UtilityResult,
    select_best_attacks,
)

_MISSING_VALUE = "-"
TAR_COLUMN = "TAR %"


@dataclasses.dataclass(frozen=True)
class Table:
    """Holds a table of text.

    Attributes:
        title: The title.
        header: The name of each column.
        rows: The cells of each row.
        label_column_count: The number of leading columns that hold names, and are aligned left.
    """

    title: str
    header: Sequence[str]
    rows: list[list[str]]
    label_column_count: int

    def format_text(self) -> str:
        """Returns the title and the aligned rows as lines of plain text."""
        rows = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [self.title]
        for row in rows:
            cells = [
                cell.ljust(widths[index]) if index < self.label_column_count else cell.rjust(widths[index])
                for index, cell in enumerate(row)
            ]
            lines.append("  ".join(cells).rstrip())
        return "\n".join(lines)


def format_number(value: float | None, decimals: int = 2) -> str:
    """Formats `value` with `decimals` decimal places, or as a dash if it is None."""
    return _MISSING_VALUE if value is None else f"{value:z.{decimals}f}"


def format_attack_name(attack: AttackId) -> str:
    """Returns the scenario, attacker and back end of `attack`, such as `lazy-informed, ecapa, plda`."""
    return f"{_format_scenario(attack)}, {attack.attacker}, {attack.scoring}"


def format_headline(split: str, result: SplitResult) -> str:
    """States the lowest EER, the WER and the sample sizes in the `result` of `split`."""
    if result.is_rough:
        split += " (rough)"
    if headline := result.headline:
        sentences = [f"{split}: lowest EER {_describe_attack(headline)}."]
    else:
        sentences = [f"{split}: no privacy figure, since no attacker works."]
    if result.pooled and result.pooled.headline:
        pool_size = format_number(result.pooled.utterances_per_pool, 0)
        sentences.append(f"With {pool_size} utterances pooled, {_describe_attack(result.pooled.headline)}.")
    utility = result.utility
    if utility.wer_percent is not None:
        original_wer = format_number(utility.original_wer_percent)
        sentences.append(f"WER {utility.wer_percent:.2f}%, against {original_wer}% on original speech.")
    if result.sample_sizes:
        sentences.append(f"From {format_sample_sizes(result.sample_sizes)}.")
    if result.is_doubtful:
        sentences.append("The result is doubtful: see the warnings.")
    return " ".join(sentences)


def format_sample_sizes(sizes: SampleSizes) -> str:
    """Lists `sizes` as a phrase."""
    return (
        f"{sizes.speakers} speakers, {sizes.targets} target and {sizes.non_targets} non-target trials, "
        f"{sizes.utterances} utterances and {sizes.words} words"
    )


def build_data_tables(results: Results) -> list[Table]:
    """Tabulates the sample sizes of each trial list and each anonymized set in `results`."""
    list_rows = []
    for name, trial_list in results.data.lists.items():
        speaker_counts = (trial_list.speakers, trial_list.target_speakers)
        counts = (*speaker_counts, trial_list.targets, trial_list.non_targets, trial_list.utterances)
        list_rows.append([name, *(format_number(count, 0) for count in counts)])
    list_header = ["list", "speakers", "with target trials", "target trials", "non-target trials", "utterances"]
    set_rows = [
        [name, str(dataset.speakers), str(dataset.utterances), str(dataset.refused_utterances)]
        for name, dataset in results.data.sets.items()
    ]
    return [
        Table("Anonymized sets", ["set", "speakers", "utterances", "refused"], set_rows, label_column_count=1),
        Table("Trial lists", list_header, list_rows, label_column_count=1),
    ]


def build_split_tables(split: str, result: SplitResult) -> list[Table]:
    """Tabulates the privacy and utility metrics in the `result` of `split`."""
    tables = [_build_privacy_table(split, result.attacks)]
    if result.streams:
        tables.append(_build_stream_table(split, result.streams))
    if result.pooled:
        tables.append(_build_pooled_table(split, result.pooled))
    if result.headline and result.headline.worst_speakers:
        tables.append(_build_speaker_table(split, result.headline.worst_speakers))
    tables.append(_build_utility_table(split, result.utility))
    if result.utility.quality:
        tables.append(_build_quality_table(split, result.utility.quality))
    return tables


def build_emotion_tables(results: Results) -> list[Table]:
    """Tabulates the recalls of each emotion set in `results`."""
    tables = []
    for name, result in results.emotion.items():
        rows = []
        for version, recalls in (("original", result.original), ("anonymized", result.anonymized)):
            values = [recalls.uar_percent, *recalls.recall_percent.values()]
            rows.append([version, *(format_number(value, 1) for value in values)])
        header = ["speech", "UAR %", *result.original.recall_percent]
        tables.append(Table(f"Emotion ({name}, {result.utterances} utterances)", header, rows, label_column_count=1))
    return tables


def build_table(title: str, rows: Sequence[dict[str, str]], label_column_count: int) -> Table:
    """Builds a table from one or more `rows`, each of which maps the column names to its cells."""
    return Table(title, list(rows[0]), [list(row.values()) for row in rows], label_column_count)


def _build_privacy_table(split: str, attacks: Sequence[AttackResult]) -> Table:
    rows = [
        {
            **_format_attack_cells(attack),
            "on original": format_number(attack.original_eer_percent, 1),
            "ROCCH": format_number(attack.rocch_eer_percent, 1),
            "Cllr": format_number(attack.cllr),
            "min Cllr": format_number(attack.min_cllr),
            "link.": format_number(attack.linkability),
            "ZEBRA": format_number(attack.zebra_population_bits),
            "worst": format_number(attack.zebra_worst_case),
        }
        for attack in sorted(attacks, key=lambda attack: SCENARIOS.index(attack.scenario))
    ]
    return build_table(f"Privacy ({split})", rows, label_column_count=3)


def _build_stream_table(split: str, attacks: Sequence[AttackResult]) -> Table:
    original_attacks = {attack.attacker: attack for attack in attacks if attack.scenario == "original"}
    rows = [
        [attack.attacker, *_format_estimate(original_attacks[attack.attacker]), *_format_estimate(attack)]
        for attack in attacks
        if attack.scenario != "original"
    ]
    header = ["stream", "original", "95% interval", TAR_COLUMN, "anonymized", "95% interval", TAR_COLUMN]
    return Table(f"Where identity leaks ({split}): EER % from each stream alone", header, rows, label_column_count=1)


def _build_pooled_table(split: str, pooled: PooledResult) -> Table:
    anonymized_streams = [attack for attack in pooled.streams if attack.scenario != "original"]
    best_attacks = select_best_attacks(pooled.attacks).values()
    rows = [_format_attack_cells(attack) for attack in (*best_attacks, *anonymized_streams)]
    sizes = f"{pooled.utterances_per_pool:.1f} utterances a pool, {pooled.targets} target trials"
    return build_table(f"Privacy with pooled utterances ({split}, {sizes})", rows, label_column_count=3)


def _build_speaker_table(split: str, speakers: Sequence[SpeakerResult]) -> Table:
    rows = [
        {
            "speaker": result.speaker,
            "list": result.list,
            "attack": format_attack_name(result),
            "EER %": format_number(result.eer_percent, 1),
            "target trials": str(result.targets),
        }
        for result in speakers
    ]
    return build_table(f"Worst-protected speakers ({split})", rows, label_column_count=3)


def _build_utility_table(split: str, utility: UtilityResult) -> Table:
    row = {
        "WER %": format_number(utility.wer_percent),
        "original WER %": format_number(utility.original_wer_percent),
        "pitch correlation": format_number(utility.pitch_correlation),
        "voiced frames only": format_number(utility.voiced_pitch_correlation),
        "G_VD dB": format_number(utility.gvd_db),
        "DeID": format_number(utility.deid),
        "words": format_number(utility.words, 0),
    }
    return build_table(f"Utility ({split})", [row], label_column_count=0)


def _build_quality_table(split: str, quality: QualityResult) -> Table:
    rows = [
        {
            "speech": version,
            "DNSMOS P.835": format_number(scores.overall),
            "worst utterance": format_number(scores.worst_overall),
            "DNSMOS P.808": format_number(scores.p808),
        }
        for version, scores in (("original", quality.original), ("anonymized", quality.anonymized))
    ]
    return build_table(f"Predicted quality ({split}, {quality.utterances} utterances)", rows, label_column_count=1)


def _format_attack_cells(attack: AttackResult) -> dict[str, str]:
    return {
        "scenario": _format_scenario(attack),
        "attacker": f"{attack.attacker} (!)" if attack.problem else attack.attacker,
        "scoring": attack.scoring,
        **dict(zip(("EER %", "95% interval", TAR_COLUMN), _format_estimate(attack), strict=True)),
    }


def _describe_attack(attack: AttackResult) -> str:
    """Returns the EER of `attack` with its interval, its true-accept rate if it has one, and its name."""
    text = f"{attack.eer_percent:.1f}% ({_format_interval(attack)})"
    if attack.tar_percent is not None:
        text += f" and {attack.tar_percent:.1f}% true accepts at 1% false accepts"
    return f"{text}, by {format_attack_name(attack)}"


def _format_scenario(attack: AttackId) -> str:
    return attack.scenario.replace("_", "-")


def _format_interval(attack: AttackResult) -> str:
    if attack.eer_interval is None:
        return _MISSING_VALUE
    lower_bound, upper_bound = attack.eer_interval
    decimals = 1 if upper_bound - lower_bound >= 0.2 else 3  # rounding must not collapse a narrow interval
    return f"{lower_bound:.{decimals}f} to {upper_bound:.{decimals}f}"


def _format_estimate(attack: AttackResult) -> list[str]:
    return [format_number(attack.eer_percent, 1), _format_interval(attack), format_number(attack.tar_percent, 1)]
