"""The settings of batch loading, none of which changes a batch."""

import dataclasses

from vpjax.config.field_types import NonNegativeInt, PositiveInt
from vpjax.utils.iterators import count_usable_cpus

_MAX_LOCAL_THREADS = 4  # more would only contend for the GIL
_BUCKET_THREADS = 64  # they mostly wait for the network


@dataclasses.dataclass(frozen=True)
class InputConfig:
    """The `input` section of a training config. It changes no batch, and may change when a run resumes.

    Attributes:
        workers: The number of Grain worker processes that load this process's batches. At 0, its own threads do.
        threads: The number of threads that read rows, in each worker or in this process. By default, 64 for a bucket,
            and otherwise the usable CPUs divided by `workers`, up to 4.
        prefetch: The number of batches to load ahead of the step.
    """

    workers: NonNegativeInt = 0
    threads: PositiveInt | None = None
    prefetch: PositiveInt = 4

    def choose_thread_count(self, reads_from_bucket: bool) -> int:
        """Returns `threads` or its default. `reads_from_bucket` says whether the data or its cache is remote."""
        if self.threads:
            return self.threads
        if reads_from_bucket:
            return _BUCKET_THREADS
        return min(max(count_usable_cpus() // max(self.workers, 1), 1), _MAX_LOCAL_THREADS)
