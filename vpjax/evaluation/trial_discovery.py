"""Finds and reads enrolment sets, trial sets and trial lists in the challenge's directory layout."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from vpjax.data.corpus import Utterance
from vpjax.data.text_io import read_lines
from vpjax.data.trials import read_trials
from vpjax.errors import UsageError
from vpjax.evaluation import language
from vpjax.evaluation.datasets import Dataset, get_corpus_name, group_by_speaker, read_kaldi_dataset
from vpjax.evaluation.hints import append_hint
from vpjax.evaluation.protocol import EvaluationProtocol
from vpjax.evaluation.trial_generation import generate_trials, mix_genders, separate_genders
from vpjax.evaluation.trials import MIXED_SUBSET, TrialList, Trials
from vpjax.utils import path_checks

_OUTDATED_LIST_HINT = "The challenge corrected its lists on 1 September 2026. If yours are older, download them again."


def find_trials(
    data_paths: Sequence[Path], protocol: EvaluationProtocol, seed: int
) -> tuple[list[Dataset], list[TrialList]]:
    """Reads or generates the trials of an evaluation.

    Args:
        data_paths: Each is a prefix such as `data/libri_dev`, a directory of such sets, or a corpus.
        protocol: Selects the corpora in a directory, and whether trials cross genders.
        seed: Determines the trials that are generated.

    Returns:
        The enrolment and trial sets to anonymize, and the trial lists to score.
    """
    groups = []
    for data_path in data_paths:
        prefixes = _find_prefixes(data_path, protocol)
        for prefix in prefixes:
            corpus, _ = _parse_prefix(prefix)
            language.check_name(corpus, prefix)
        groups += [_read_challenge_sets(prefix, protocol) for prefix in prefixes]
        if not prefixes:
            language.check_name(get_corpus_name(data_path), data_path)
            groups.append(generate_trials(data_path, seed))

    all_datasets = []
    all_trial_lists = []
    for datasets, trial_lists in groups:
        all_datasets += datasets
        if protocol.trials == "mixed" and len(trial_lists) > 1:
            all_trial_lists.append(mix_genders(trial_lists, seed))
        else:
            all_trial_lists += trial_lists
    return all_datasets, all_trial_lists


def _find_prefixes(data_path: Path, protocol: EvaluationProtocol) -> list[Path]:
    if path_checks.is_dir(Path(f"{data_path}_enrolls")):
        return [data_path]
    if not path_checks.is_dir(data_path):
        raise UsageError(f"There is neither a set {data_path}_enrolls nor a corpus {data_path}.")
    prefixes = [Path(str(directory).removesuffix("_enrolls")) for directory in sorted(data_path.glob("*_enrolls"))]
    protocol_prefixes = [prefix for prefix in prefixes if _parse_prefix(prefix)[0] in protocol.corpora]
    return protocol_prefixes or prefixes


def _parse_prefix(prefix: Path) -> tuple[str, str]:
    """Returns the corpus name and the split name of `prefix`."""
    match = re.fullmatch(r"(?:(.+)_)?(dev|test)", prefix.name)
    if not match:
        return prefix.name, "all"
    corpus, split = match.groups()
    return corpus or prefix.absolute().parent.name, split


def _read_challenge_sets(prefix: Path, protocol: EvaluationProtocol) -> tuple[list[Dataset], list[TrialList]]:
    corpus, split = _parse_prefix(prefix)
    directories = _find_trial_directories(prefix)
    subsets = _select_subsets(list(directories), corpus, protocol)
    if not subsets:
        raise UsageError(f"{prefix}_enrolls has no {prefix.name}_trials_* beside it.")

    enrolment_set = read_kaldi_dataset(Path(f"{prefix}_enrolls"))
    enrolments = group_by_speaker(_read_enrolments(enrolment_set, Path(f"{prefix}_enrolls/enrolls")))
    read_dataset = functools.cache(read_kaldi_dataset)
    datasets = [enrolment_set]
    trial_lists = []
    for subset in subsets:
        directory = directories[subset]
        # VCTK's lists are cut from one `_all` set, which is anonymized once so that they share their pseudo-speakers.
        superset = read_dataset(directories.get(f"{subset.removesuffix('_common')}_all", directory))
        if superset not in datasets:
            datasets.append(superset)
        trial_set = read_dataset(directory)
        if unexpected_ids := trial_set.utterances_by_id.keys() - superset.utterances_by_id.keys():
            raise UsageError(f"{min(unexpected_ids)} is in {directory}, but not in {superset.kaldi_directory}.")

        utterances = [superset.utterances_by_id[utterance.id] for utterance in trial_set.utterances]
        with append_hint(_OUTDATED_LIST_HINT if corpus == "libri" and subset == MIXED_SUBSET else ""):
            trials = _read_consistent_trials(directory / "trials", trial_set, set(enrolments))
        trial_list = TrialList(corpus, split, subset, enrolments, utterances, trials, directory.name)
        trial_lists += separate_genders(trial_list) if protocol.trials == "same_gender" else [trial_list]
    return datasets, trial_lists


def _find_trial_directories(prefix: Path) -> dict[str, Path]:
    """Returns the original trial directories of `prefix`, by subset."""
    # The challenge keeps anonymized sets beside the originals, each with its system's suffix.
    system_suffixes = tuple(suffix for suffix in _find_siblings(prefix, "enrolls") if suffix)
    directories = _find_siblings(prefix, "trials_")
    return {subset: directory for subset, directory in directories.items() if not subset.endswith(system_suffixes)}


def _find_siblings(prefix: Path, set_kind: str) -> dict[str, Path]:
    """Returns the directories whose names start with `<prefix>_<set_kind>`, by the rest of their names."""
    name_start = f"{prefix.name}_{set_kind}"
    return {
        path.name.removeprefix(name_start): path
        for path in sorted(prefix.parent.iterdir())
        if path.name.startswith(name_start) and path_checks.is_dir(path)
    }


def _select_subsets(subsets: list[str], corpus: str, protocol: EvaluationProtocol) -> list[str]:
    candidates = [subset for subset in subsets if not subset.endswith("_all")]
    official_subsets = set(protocol.weights.get(corpus, {}))
    if protocol.trials == "mixed" and MIXED_SUBSET in candidates:
        return [MIXED_SUBSET]
    if official_subsets and official_subsets <= set(candidates):
        return sorted(official_subsets)
    # `all` and `mixed` repeat the trials of the other lists.
    return [subset for subset in candidates if subset not in ("all", MIXED_SUBSET)] or candidates


def _read_enrolments(enrolment_set: Dataset, path: Path) -> list[Utterance]:
    if not path_checks.exists(path):
        return enrolment_set.utterances
    utterance_ids = set()
    for location, utterance_id in read_lines(path):
        if utterance_id not in enrolment_set.utterances_by_id:
            raise UsageError(f"{location}: {utterance_id} is not in the wav.scp beside it.")
        utterance_ids.add(utterance_id)
    return [enrolment_set.utterances_by_id[utterance_id] for utterance_id in sorted(utterance_ids)]


def _read_consistent_trials(path: Path, trial_set: Dataset, enrolled_speakers: set[str]) -> Trials:
    trials = read_trials(path)
    for (speaker, utterance_id), is_target in trials.items():
        if speaker not in enrolled_speakers:
            raise UsageError(f"{path} has the trial {speaker} {utterance_id}, but {speaker} is not enrolled.")
        utterance = trial_set.utterances_by_id.get(utterance_id)
        if utterance is None:
            raise UsageError(
                f"{path} has the trial {speaker} {utterance_id}, but {utterance_id} is not in its wav.scp."
            )
        if is_target != (utterance.speaker == speaker):
            raise UsageError(f"{path} and the utt2spk beside it disagree on whether {speaker} said {utterance_id}.")
    return trials
