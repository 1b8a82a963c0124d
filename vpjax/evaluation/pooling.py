"""Sets up and measures the attack that pools many trial utterances of a speaker, as one recording offers them."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from vpjax.evaluation.attacks import Attack
from vpjax.evaluation.datasets import group_by_speaker
from vpjax.evaluation.privacy import PrivacyMetrics
from vpjax.evaluation.results import PooledResult
from vpjax.evaluation.trial_generation import pair_all_speakers
from vpjax.evaluation.trials import TrialList


def pool_trial_lists(trial_lists: Sequence[TrialList], pool_size: int | None, seed: int) -> list[TrialList]:
    """Returns a list of pooled trials for each of `trial_lists`, in which each claimed speaker meets every pool.

    Args:
        trial_lists: The lists of single utterances.
        pool_size: The minimum number of consecutive utterances in a pool, unless a speaker has fewer. With None, there
            are no pooled lists.
        seed: Determines the non-target trials of a list that would be too long.
    """
    if pool_size is None:
        return []
    pooled_lists = []
    for trial_list in trial_lists:
        pools = []
        for utterances in group_by_speaker(trial_list.utterances).values():
            index_groups = np.array_split(np.arange(len(utterances)), max(len(utterances) // pool_size, 1))
            pools += [[utterances[index] for index in indices] for indices in index_groups]
        first_utterances = [pool[0] for pool in pools]
        trials, _ = pair_all_speakers({speaker for speaker, _ in trial_list.trials}, first_utterances, seed)
        name = f"{trial_list.name}_pooled"
        pooled_lists.append(
            dataclasses.replace(trial_list, utterances=first_utterances, trials=trials, name=name, pools=pools)
        )
    return pooled_lists


def measure_pooled_attacks(privacy: PrivacyMetrics, attacks: Sequence[Attack]) -> PooledResult:
    """Computes the metrics of `attacks` with `privacy`, whose trial lists are the pooled ones of one split."""
    results = {attack: privacy.summarize_attack(attack) for attack in attacks}
    is_target = np.concatenate([trial_list.is_target for trial_list in privacy.trial_lists])
    pool_sizes = [len(pool) for trial_list in privacy.trial_lists for pool in trial_list.pools]
    return PooledResult(
        headline=privacy.select_lowest_attack(results),
        attacks=[result for attack, result in results.items() if not attack.is_stream],
        streams=[result for attack, result in results.items() if attack.is_stream],
        utterances_per_pool=float(np.mean(pool_sizes)),
        targets=int(is_target.sum()),
        non_targets=int((~is_target).sum()),
    )
