"""Yao et al.'s pseudo-speakers: α times the mean of some rows of a learned table, joined to β times a reserved row."""

from collections.abc import Sequence

import numpy as np

from vpjax.config.system import TableSamplerConfig
from vpjax.errors import UsageError
from vpjax.models.cbhg import build_table_embedding
from vpjax.pseudo_speakers.pool import SpeakerPool
from vpjax.pseudo_speakers.types import (
    GetSource,
    KeyedRandom,
    PseudoSpeaker,
    PseudoSpeakerSampler,
    select_lowest_ranked,
)


class LookupTableSampler(PseudoSpeakerSampler):
    """Mixes rows of a voice converter's own speaker table, so it needs no speaker model.

    Args:
        config: The number of rows, and α and β.
        table: The converter's table, with a row for each of the `speakers` and the reserved row.
        speakers: The ids of the converter's training speakers.
        pool: Gives each pseudo-speaker the F0 of its rows' speakers; None without F0 mapping.
    """

    embedding_space = ()

    def __init__(
        self, config: TableSamplerConfig, table: np.ndarray, speakers: Sequence[str], pool: SpeakerPool | None
    ) -> None:
        if config.rows > len(speakers):
            raise UsageError(f"table.rows is {config.rows}, and the table has only {len(speakers)} speakers.")
        pool_indices = {speaker: index for index, speaker in enumerate(pool.speakers if pool else speakers)}
        if pool and (missing_speakers := set(speakers) - pool_indices.keys()):
            raise UsageError(
                f"The pool {pool.name} has no pitch for the table's speaker {min(missing_speakers)}. "
                "Build a pool from the converter's data, or set pitch_mapping=none."
            )
        self._config = config
        self._table = table
        self._pool = pool
        self._pool_indices = np.array([pool_indices[speaker] for speaker in speakers])

    def sample_speaker(self, rng: KeyedRandom, get_source: GetSource) -> PseudoSpeaker:
        """Returns the mix of the rows that `rng` ranks first. It never calls `get_source`."""
        speaker_count = len(self._pool_indices)
        ranks = rng.sample_uniform(speaker_count, "rows")
        rows = select_lowest_ranked(np.arange(speaker_count), self._config.rows, ranks)
        alpha, beta = self._config.presets[self._config.preset - 1]
        f0_quantiles_hz = self._pool.average_f0(self._pool_indices[rows]) if self._pool else None
        return PseudoSpeaker(build_table_embedding(self._table, rows, alpha, beta), f0_quantiles_hz)
