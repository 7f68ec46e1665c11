"""A call that is running baseline code goes on in optimised code."""

from support import python


def test_each_way_out_of_a_loop_that_was_handed_over(tmp_path):
    script = tmp_path / "exits.py"
    script.write_text("""
import numpy as np
import hotloop as hl
from hotloop import _hotloop

@hl.njit
def depth(n):
    return 0 if n == 0 else 1 + depth(n - 1)

def walk(a, how):
    total, kept = 0.0, [a[:1].copy()]
    try:
        for i in range(len(a) * 20):
            part = a[i % 4 :] * 2
            a[i % 4] += 1
            total += part.sum()
            if i == 7:
                kept.append(part)
                if how == 1:
                    break
                if how == 2:
                    return total, len(kept), -1
                if how >= 3:
                    total += kept[9][0] if how == 3 else i // (how - 4)
        else:
            total = -total
    except IndexError:
        total += 0.5
    for j in hl.prange(len(a)):
        for k in range(how * 100):
            a[j] += k % 3
    return total, len(kept), depth(how)

def outcome(function, how):
    a = np.arange(5.0)
    try:
        return function(a, how), a.tolist()
    except ZeroDivisionError:
        return a.tolist()

compiled, blocks = hl.njit(parallel=True)(walk), _hotloop.live_blocks()
for how in range(5):
    assert outcome(compiled, how) == outcome(walk, how), how
assert _hotloop.live_blocks() == blocks
""")
    python(f"import runpy; runpy.run_path({str(script)!r})", HOTLOOP_TIER="mixed")


def test_a_long_call_with_effects_changes_tier(tmp_path):
    """The loop runs until the profiler's map shows its continuation, and then a little longer."""
    script = tmp_path / "long.py"
    script.write_text("""
import os, pathlib, threading, time
import numpy as np
import hotloop as hl

@hl.njit(nogil=True)
def count(steps, stop):
    total = 0
    while stop.copy()[0] == 0:
        steps[0] += 1
        total += steps[0] % 7
    return total

def watch():
    listing = pathlib.Path(f"/tmp/perf-{os.getpid()}.map")
    while not listing.exists() or "continuation0 [optimized]" not in listing.read_text():
        time.sleep(0.02)
    listing.unlink()
    time.sleep(0.02)
    stop[0] = 1

steps, stop = np.zeros(1, int), np.zeros(1, int)
threading.Thread(target=watch, daemon=True).start()
total = count(steps, stop)
assert total == steps[0] // 7 * 21 + sum(range(steps[0] % 7 + 1))
""")
    python(f"import runpy; runpy.run_path({str(script)!r})", HOTLOOP_PERF_MAP="1")
