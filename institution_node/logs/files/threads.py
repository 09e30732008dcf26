"""Working on a few blocks of a file at once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import polars as pl

Block = TypeVar("Block")
Result = TypeVar("Result")

_MAX_THREADS = 4


def in_order(work: Callable[[Block], Result], blocks: Iterable[Block]) -> Iterator[Result]:
    """Like `map`, with only a few blocks in memory at once."""
    threads = min(pl.thread_pool_size(), _MAX_THREADS)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for block in blocks:
            pending.append(pool.submit(work, block))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def one_ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    """Make each block while the caller works on the one before."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(lambda: list(islice(blocks, 1)))
        while ready := coming.result():
            coming = pool.submit(lambda: list(islice(blocks, 1)))
            yield ready.pop()
