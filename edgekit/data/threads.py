"""Work done ahead of a loop, on threads, in flat memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from edgekit.runtime.machine import usable_cores

# Sums are divided into this many parts wherever the process is pinned, so that one machine gives one result.
WORKERS = min(8, os.cpu_count() or 1)


def ahead[T](jobs: Iterable[Callable[[], T]]) -> Iterator[T]:
    """Each job's result, in order. At most two results for each thread are held at a time."""
    if (threads := min(WORKERS, usable_cores())) == 1:
        yield from (job() for job in jobs)
        return
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[T]] = deque()
    try:
        for job in jobs:
            pending.append(pool.submit(job))
            if len(pending) >= 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def each_ahead[S, T](function: Callable[[S], T], items: Iterable[S]) -> Iterator[T]:
    """`map`, on threads."""
    return ahead(partial(function, item) for item in items)
