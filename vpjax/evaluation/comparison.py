"""Compares the systems of a workdir: groups those that were evaluated alike, and estimates their differences."""

import dataclasses
import itertools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from vpjax.errors import UsageError, format_suggestion
from vpjax.evaluation.reliability import has_too_few_speakers
from vpjax.evaluation.resamples import Resamples, load_resamples
from vpjax.evaluation.results import AttackResult, Results, SplitResult, has_working_semi_informed_attack, load_results
from vpjax.evaluation.system_order import get_system_indices
from vpjax.evaluation.workdir import find_results
from vpjax.metrics.bootstrap import compute_confidence_interval
from vpjax.utils.iterators import group_by


@dataclasses.dataclass(frozen=True)
class Estimate:
    """Holds a value, and the bounds of its 95% interval if they are known."""

    value: float
    interval: tuple[float, float] | None

    @property
    def excludes_zero(self) -> bool:
        """Whether the interval is known, and lies on one side of 0."""
        return self.interval is not None and (self.interval[0] > 0 or self.interval[1] < 0)


@dataclasses.dataclass(frozen=True)
class Metric:
    """Describes a metric that systems are compared by.

    Attributes:
        key: Its name in the stored resamples.
        title: Its name in tables and plots.
        decimals: The decimal places to show.
        get_estimate: Returns its value in a split's result, with the interval that the result states, or None.
        get_sample: Returns the setting that two results must share for their values to be subtracted.
    """

    key: str
    title: str
    decimals: int
    get_estimate: Callable[[SplitResult], Estimate | None]
    get_sample: Callable[[SplitResult], object] = lambda _: None


def _get_eer(attack: AttackResult | None) -> Estimate | None:
    return None if attack is None or attack.eer_percent is None else Estimate(attack.eer_percent, attack.eer_interval)


def _get_wer(result: SplitResult) -> Estimate | None:
    return None if result.utility.wer_percent is None else Estimate(result.utility.wer_percent, None)


def _get_quality(result: SplitResult) -> Estimate | None:
    return Estimate(result.utility.quality.anonymized.overall, None) if result.utility.quality else None


EER = Metric("eer_percent", "EER %", 1, lambda result: _get_eer(result.headline))
POOLED_EER = Metric(
    "pooled_eer_percent",
    "pooled EER %",
    1,
    lambda result: _get_eer(result.pooled.headline) if result.pooled else None,
    lambda result: result.pooled and result.pooled.targets,
)
WER = Metric("wer_percent", "WER %", 2, _get_wer)
QUALITY = Metric(
    "dnsmos", "DNSMOS", 2, _get_quality, lambda result: result.utility.quality and result.utility.quality.utterances
)
METRICS = (EER, POOLED_EER, WER, QUALITY)


@dataclasses.dataclass(frozen=True)
class ComparedSystem:
    """Holds one system's results on one split.

    Attributes:
        name: Its name, which is unique in the comparison.
        index: Its index in the workdir, which determines its colour.
        results: The results of its whole evaluation.
        result: Those of the split.
        resamples: The split's metrics in each bootstrap resample. There are none if the speakers are too few, or
            the results are of release 0.1.0.
    """

    name: str
    index: int
    results: Results
    result: SplitResult
    resamples: Resamples

    @property
    def label(self) -> str:
        """The name, with a remark if the headline can't be trusted."""
        if self.result.is_rough:
            return f"{self.name} (rough)"
        if not has_working_semi_informed_attack(self.result.attacks):
            return f"{self.name} (no semi-informed attack)"
        return f"{self.name} (doubtful)" if self.result.is_doubtful else self.name

    def estimate_metric(self, metric: Metric) -> Estimate | None:
        """Returns the value and the interval of `metric`, or None if it was not measured."""
        estimate = metric.get_estimate(self.result)
        if estimate is None or estimate.interval or metric.key not in self.resamples:
            return estimate
        return _add_interval(estimate.value, self.resamples[metric.key])

    def estimate_difference(self, other: "ComparedSystem", metric: Metric) -> Estimate | None:
        """Returns this system's `metric` minus that of `other`, with a paired interval if both have resamples."""
        estimate = metric.get_estimate(self.result)
        other_estimate = metric.get_estimate(other.result)
        if not (estimate and other_estimate) or metric.get_sample(self.result) != metric.get_sample(other.result):
            return None
        difference = estimate.value - other_estimate.value
        if metric.key not in self.resamples or metric.key not in other.resamples:
            return Estimate(difference, None)
        return _add_interval(difference, self.resamples[metric.key] - other.resamples[metric.key])


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Holds the `systems` that were evaluated on `split` of the same trials, with one protocol and recognizer."""

    split: str
    systems: Sequence[ComparedSystem]

    @property
    def title(self) -> str:
        """Names the split, the protocol, the data's fingerprint and a recognizer other than the default."""
        results = self.systems[0].results
        parts = [self.split, f"protocol {results.protocol.get('name')}", f"data {results.data.fingerprint[:8]}"]
        recognizer = results.protocol.get("recognizer") or {}
        if model := recognizer.get("model") or recognizer.get("train"):
            parts.append(f"recognizer {model}")
        return ", ".join(parts)

    @property
    def metrics(self) -> list[Metric]:
        """The metrics that one or more of the systems have."""
        return [metric for metric in METRICS if any(metric.get_estimate(system.result) for system in self.systems)]

    def list_pairs(self, baseline: str | None) -> list[tuple[ComparedSystem, ComparedSystem]]:
        """Pairs each system with the one called `baseline` or, if that is None, with each earlier system."""
        if baseline is None:
            return [(later, earlier) for earlier, later in itertools.combinations(self.systems, 2)]
        pairs = itertools.permutations(self.systems, 2)
        return [(system, other) for system, other in pairs if other.name == baseline]


def get_setting(results: Results) -> str:
    """Returns what the `results` of two systems must share to be compared: the protocol, trials and recognizer."""
    setting = [Path(results.folder).name, results.protocol.get("recognizer"), list(results.splits)]
    return json.dumps(setting, sort_keys=True)


def build_comparison(
    split: str,
    all_results: Sequence[Results],
    system_indices: Mapping[str, int],
    resamples_by_directory: Mapping[str, Mapping[str, Resamples]],
) -> Comparison:
    """Compares systems, in the order of their indices.

    Args:
        split: The split to compare them on.
        all_results: The results of each system, all of one setting.
        system_indices: The index of each system, by its directory relative to the workdir.
        resamples_by_directory: The resamples of each split, by the `folder` of the results that have any.
    """
    names = [results.system.name for results in all_results]
    systems: list[ComparedSystem] = []
    for results in all_results:
        name = results.system.name
        if names.count(name) > 1:
            name += f" ({results.system.folder[-8:]})"
        resamples = resamples_by_directory.get(results.folder, {}).get(split, {})
        if has_too_few_speakers(results, split):
            resamples = {}  # so few distinct resamples would make any difference look certain
        index = system_indices.get(results.system.folder, len(system_indices) + len(systems))
        systems.append(ComparedSystem(name, index, results, results.splits[split], resamples))
    return Comparison(split, sorted(systems, key=lambda system: system.index))


def load_comparisons(workdir: Path) -> list[Comparison]:
    """Returns a comparison for each setting and split that `workdir` has results of."""
    results_by_path = {path: load_results(path) for path in find_results(workdir)}
    if not results_by_path:
        raise UsageError(f"{workdir} holds no results. Pass the --workdir of a finished `vpjax evaluate`.")
    resamples_by_directory = {results.folder: load_resamples(path.parent) for path, results in results_by_path.items()}
    system_indices = get_system_indices(workdir)
    return [
        build_comparison(split, all_results, system_indices, resamples_by_directory)
        for all_results in group_by(results_by_path.values(), get_setting).values()
        for split in all_results[0].splits
    ]


def check_baseline(baseline: str | None, comparisons: Iterable[Comparison]) -> None:
    """Raises a `UsageError` unless `baseline` is None, or the name of a system in `comparisons`."""
    names = sorted({system.name for comparison in comparisons for system in comparison.systems})
    if baseline is not None and baseline not in names:
        raise UsageError(
            f"--baseline must name a system of the workdir ({', '.join(names)}), not {baseline!r}."
            + format_suggestion(baseline, names)
        )


def _add_interval(value: float, resampled_values: np.ndarray) -> Estimate:
    if not np.isfinite(resampled_values).any():
        return Estimate(value, None)
    lower_bound, upper_bound = compute_confidence_interval(value, resampled_values)
    return Estimate(value, (lower_bound, upper_bound))
