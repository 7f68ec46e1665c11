"""While the first iteration of a `prange` lasts, the rest goes to the pool and no other thread."""

import ctypes
import signal
from pathlib import Path

import numpy as np

import hotloop as hl

syscall = ctypes.CDLL(None).syscall
syscall.argtypes, syscall.restype = [ctypes.c_long], ctypes.c_long
GETTID = 186


def test_a_long_first_iteration_is_helped_by_a_worker_that_blocks_signals():
    @hl.njit(parallel=True)
    def note_threads(ids):
        for _ in hl.prange(4):
            thread = hl.get_thread_id()
            ids[thread] = syscall(GETTID)
            patience = 10**8
            while thread == 0 and patience > 0 and ids.copy()[1] == 0:
                patience -= 1

    ids = np.zeros(2, np.int64)
    with hl.num_threads(2):
        note_threads(ids)
    lines = Path(f"/proc/self/task/{ids[1]}/status").read_text().splitlines()
    status = dict(line.split(":\t", 1) for line in lines if ":\t" in line)
    assert status["Name"].startswith("hotloop-")
    assert int(status["SigBlk"], 16) >> (signal.SIGINT - 1) & 1
