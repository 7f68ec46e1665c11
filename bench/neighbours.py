"""How fast other code runs right after a parallel kernel, as a share of its speed alone."""

from __future__ import annotations

import statistics

from bench.measure import duration, in_process, table

_KERNELS = {
    "hotloop": """
import hotloop as hl
kernel = hl.ElementwiseKernel("T x", "T y", "y = sin(x) * exp(-x)").optimize()
""",
    "Numba, parallel": """
import math, numba
kernel = numba.vectorize(["f8(f8)"], target="parallel")(lambda x: math.sin(x) * math.exp(-x))
""",
}

_START = """
import os, statistics, time
import numpy as np
{kernel}
x, y = np.linspace(0, 5, 1 << 18), np.empty(1 << 18)

def timed(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start
"""

# Alone, the other library follows a serial pass over the same arrays: that disturbs the caches as
# the kernel does, so what is left is the effect of the pool.
_PIPELINE = """
{other}
def serial():
    np.multiply(x, x, y)

def turn(before):
    time.sleep(0.1)
    return statistics.median((before(), timed(other))[1] for _ in range(30))

kernel(x, y), other()
turns = [(turn(serial), turn(lambda: kernel(x, y))) for _ in range(15)]
print(statistics.median(alone / beside for alone, beside in turns))
"""

_OTHERS = {
    "OpenCV resize, alternating with the kernel": """
import cv2
image = np.random.default_rng(0).random((1024, 1024), "f4")
larger = np.empty((2048, 2048), "f4")
other = lambda: cv2.resize(image, larger.shape, larger, interpolation=cv2.INTER_CUBIC)
""",
    "NumPy matmul, alternating with the kernel": """
a = np.random.default_rng(0).random((500, 500))
product = np.empty_like(a)
other = lambda: np.matmul(a, a, product)
""",
}

_FORKED = """
def workers():
    children = []
    for _ in os.sched_getaffinity(0):
        if (child := os.fork()) == 0:
            sum(k * k for k in range(2_000_000))
            os._exit(0)
        children.append(child)
    for child in children:
        os.waitpid(child, 0)

if {call}:
    kernel(x, y)
print(min(timed(workers) for _ in range(5)))
"""

# The first two steps are timed apart, and then in turns.
_IN_TURNS = """
import time
import numpy as np
import hotloop as hl
a, x = np.random.default_rng(0).random((300, 300)), np.linspace(0, 5, 300_000)
product = hl.njit(lambda a: a @ a).optimize()
statement = hl.njit(lambda x: np.exp(-x) * np.sin(x)).optimize()

def mean_time(*steps):
    time.sleep(0.15)
    start = time.perf_counter()
    for step in steps * 100:
        step()
    return time.perf_counter() - start

steps = (lambda: {first}), (lambda: {second})
rounds = [[mean_time(steps[0]), mean_time(steps[1]), mean_time(*steps)] for _ in range(6)]
first, second, both = np.median(rounds[1:], axis=0)
print((first + second) / both)
"""

_TURNS = {
    "NumPy's `@` and a compiled `@`": ("a @ a", "product(a)"),
    "NumPy's `@` and an array statement on threads": ("a @ a", "statement(x)"),
}

# Each process counts its calls in one second, first on one thread and then with the default.
_CROWDED = """
import os, time
import numpy as np
import hotloop as hl
from bench.array_programs import heat
step, plate = hl.njit(heat).optimize(), np.random.default_rng(0).random((400, 400))
step(plate, 1)

def calls(threads):
    reader, writer = os.pipe()
    cores, end = os.sched_getaffinity(0), time.monotonic() + 1
    for _ in cores:
        if os.fork() == 0:
            count = 0
            with hl.num_threads(threads):
                while time.monotonic() < end:
                    step(plate, 4)
                    count += 1
            os.write(writer, count.to_bytes(8, "little"))
            os._exit(0)
    return sum((os.wait(), int.from_bytes(os.read(reader, 8), "little"))[1] for _ in cores)

print(np.median([calls(hl.get_num_threads()) / calls(1) for _ in range(3)]))
"""

_INTERRUPTED = """
import signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
endless = hl.ElementwiseKernel("T x", "T y", "y = x; for (;;) y = sin(y)").optimize()
def interrupt():
    global sent
    sent = time.perf_counter()
    os.kill(os.getpid(), signal.SIGINT)
for count in [1, len(x)] * 3:
    threading.Timer(0.5, interrupt).start()
    try:
        endless(x[:count])
    except KeyboardInterrupt:
        print(time.perf_counter() - sent)
"""


def _pipeline(kernel: str, other: str) -> float:
    return in_process(_START.format(kernel=kernel) + _PIPELINE.format(other=other))[0]


def _forked(kernel: str) -> float:
    scripts = [_START.format(kernel=kernel) + _FORKED.format(call=call) for call in (False, True)]
    rounds = [
        [in_process(script, PYTHONWARNINGS="ignore")[0] for script in scripts] for _ in range(7)
    ]
    return statistics.median(without / after for without, after in rounds)


def run() -> None:
    kernels = _KERNELS.values()
    rows = [
        [name, *(f"{_pipeline(k, other):.0%}" for k in kernels)] for name, other in _OTHERS.items()
    ]
    rows.append(["Forked workers, after a parallel call", *(f"{_forked(k):.0%}" for k in kernels)])
    table("Speed of other code, as a share of its speed alone", ["Other code", *_KERNELS], rows)
    scripts = {name: _IN_TURNS.format(first=a, second=b) for name, (a, b) in _TURNS.items()}
    table(
        "Speed of two steps in turns, as a share of their speed apart",
        ["Steps", "Share"],
        ([name, f"{in_process(script)[0]:.0%}"] for name, script in scripts.items()),
    )
    table(
        "One process for each core, with threads that nobody asked for",
        ["Share of the speed on one thread each"],
        [[f"{in_process(_CROWDED, PYTHONWARNINGS='ignore')[0]:.0%}"]],
    )
    slowest = max(in_process(_START.format(kernel=_KERNELS["hotloop"]) + _INTERRUPTED))
    table(
        "From Ctrl-C in an endless loop to the exception", ["Slowest of 6"], [[duration(slowest)]]
    )
