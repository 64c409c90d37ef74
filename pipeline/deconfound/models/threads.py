"""One thread for all of a process's tensor work.

torch spreads each operation over every core that it is given. A language model and an encoder that
did so at the same time would spin against each other, so they take turns. Loading belongs here too: each
thread that uses torch gets a team of OpenMP threads, and with more of those than cores, OpenMP puts them to
sleep between any two operations.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
_THREAD = ThreadPoolExecutor(1, thread_name_prefix="tensors")


def compute_now(work: Callable[..., T], *arguments: object) -> T:
    return _THREAD.submit(work, *arguments).result()


async def compute(work: Callable[..., T], *arguments: object) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREAD, work, *arguments)
