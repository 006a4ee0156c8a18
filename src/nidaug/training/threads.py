"""The number of threads that a process uses."""

import sys

from threadpoolctl import threadpool_info, threadpool_limits

from nidaug.errors import validate_positive


def limit_threads(threads: int | None) -> None:
    """Limit every library that is already loaded to `threads`. `None` changes nothing."""
    if threads is not None:
        validate_positive(threads=threads)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(threads)
        threadpool_limits(threads)


def get_thread_count() -> int:
    """Return OpenMP's limit, as set by `limit_threads`, a launcher or OMP_NUM_THREADS."""
    pools = (pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp")
    return min(pools, default=1)
