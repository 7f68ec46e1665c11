"""How many threads a call may use.

Requests for a count are kept apart, and the latest decides. So one that ends takes nothing else
with it, in whatever order threads, generators and tasks begin and end theirs.
"""

from __future__ import annotations

import itertools
import operator
from _thread import _local, get_ident
from collections.abc import Iterator
from contextlib import contextmanager

from hotloop import _hotloop

#: When a count was asked for, and that count. None stands for the default.
Request = tuple[int, int | None]

_CLOCK = itertools.count(1)
#: The requests for the whole process: threadpoolctl's, by the thread that made each, and that of
#: `set_num_threads`, under None.
PROCESS_REQUESTS: dict[int | None, Request] = {None: (0, None)}


class _ThisThread(_local):
    def __init__(self) -> None:
        #: The count of each open `num_threads` block, oldest first, after the thread's own.
        self.counts: dict[int, int | None] = {0: None}


_THIS_THREAD = _ThisThread()


def get_num_threads() -> int:
    """Return how many threads a call from this thread may use, itself included."""
    return _hotloop.get_num_threads()


def set_num_threads(n: int) -> None:
    """Let calls use up to `n` threads.

    On the main thread that holds for the process, and on any other for that thread. Inside a
    `num_threads` or `threadpool_limits` block it holds until the block ends.
    """
    count, counts = _checked(n), _THIS_THREAD.counts
    default, _ = _hotloop.default_num_threads()
    # Setting the count that would apply anyway, as code does to restore it, leaves none set.
    if len(counts) > 1:
        counts[next(reversed(counts))] = count
    elif get_ident() in PROCESS_REQUESTS:
        request_for_process(get_ident(), new_request(count))
    elif _hotloop.is_main_thread():
        counts[0] = None
        request_for_process(None, new_request(None if count == default else count))
    else:
        set_for_this_thread(count)
    _apply(counts)


def set_for_this_thread(n: int) -> None:
    """Like `set_num_threads` on a thread that is not the main one."""
    count, counts = _checked(n), _THIS_THREAD.counts
    default, _ = _hotloop.default_num_threads()
    is_usual = len(counts) == 1 and count == (_process_count() or default)
    counts[next(reversed(counts))] = None if is_usual else count
    _apply(counts)


@contextmanager
def num_threads(n: int) -> Iterator[None]:
    """Let calls from this thread use up to `n` threads inside a ``with`` block."""
    count, counts, key = _checked(n), _THIS_THREAD.counts, next(_CLOCK)
    # A Cython module may have set the count that this replaces.
    counts[next(reversed(counts))] = _hotloop.override_num_threads(count)
    counts[key] = count
    try:
        yield
    finally:
        del counts[key]
        _apply(_THIS_THREAD.counts)


def new_request(count: int | None) -> Request:
    return next(_CLOCK), count


def request_for_process(thread: int | None, request: Request | None) -> None:
    """Replace or withdraw the request of one thread. None stands for `set_num_threads`."""
    if request is None:
        PROCESS_REQUESTS.pop(thread, None)
    else:
        PROCESS_REQUESTS[thread] = request
    # Another thread may make a request between these two steps. A lock would not survive `fork`.
    while True:
        _hotloop.set_num_threads(count := _process_count())
        if count == _process_count():
            break


def _process_count() -> int | None:
    return max(PROCESS_REQUESTS.copy().values())[1]


def _apply(counts: dict[int, int | None]) -> None:
    _hotloop.override_num_threads(counts[next(reversed(counts))])


def _checked(n: int) -> int:
    count = operator.index(n)
    if not 1 <= count <= _hotloop.MAX_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {_hotloop.MAX_THREADS}, not {n}")
    return count
