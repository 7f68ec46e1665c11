"""hotloop beside CuPy on a GPU: the cost of a warm launch, and bandwidth on large arrays.

Run ``python -m bench.cuda``. Without a GPU it times only hotloop's own share of a launch, against
the tests' double of the driver.
"""

from __future__ import annotations

import contextlib
import importlib
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import hotloop as hl
from bench.measure import duration, race, table, times
from hotloop import _hotloop
from hotloop._cuda.explain import describe_gpus, describe_nvrtc

Call = Callable[[], Any]

ADD = "T x, T y", "T z", "z = x + y", "add"
SWISH = "T x, T b", "T y", "y = x > 0 ? x / (1 + exp(-b * x)) : sin(x) * b", "swish"
ADAM = (
    "T grad, T rate",
    "T param, T m, T v",
    "m += (T)0.1 * (grad - m); v += (T)0.001 * (grad * grad - v);"
    "param -= rate * m / (sqrt(v) + (T)1e-8)",
    "adam",
)
TAKE = "raw T x", "T y", "y = x[x.size() - 1 - i]", "reverse"
SUM = "T x", "T y", "x", "a + b", "y = a", "0", "total"
UFUNC = "plus", ("ff->f", "dd->d"), "out0 = in0 + in1"
RAW = (
    """extern "C" __global__ void add(const float* x, const float* y, float* z, int n) {
        if (threadIdx.x < n) z[threadIdx.x] = x[threadIdx.x] + y[threadIdx.x];
    }""",
    "add",
)


def launch_time(call: Call, wait: Call) -> float:
    """Return the host's seconds for a call, in bursts too short to fill the driver's queue."""
    bursts = []
    for _ in range(60):
        wait()
        start = time.perf_counter()
        for _ in range(200):
            call()
        bursts.append((time.perf_counter() - start) / 200)
    return statistics.median(bursts)


def device_time(cp: Any, call: Call) -> float:
    """Return the GPU's seconds for a call, with the queue kept full."""
    events = [cp.cuda.Event() for _ in range(22)]
    for event in events:
        call()
        event.record()
    events[-1].synchronize()
    laps = map(cp.cuda.get_elapsed_time, events[1:], events[2:])
    return float(statistics.median(laps)) / 1e3


def launches(module: Any, arrays: list[Any]) -> dict[str, partial[Any]]:
    """Return the small calls, made with the kernels of hotloop or of CuPy."""
    x, y, z, scalar = arrays
    add, total = module.ElementwiseKernel(*ADD), module.ReductionKernel(*SUM)
    plus = getattr(module, "_core", module).create_ufunc(*UFUNC)
    return {
        "elementwise": partial(add, x, y),
        "elementwise, output given": partial(add, x, y, z),
        "elementwise with a scalar, output given": partial(add, x, 1.5, z),
        "ufunc": partial(plus, x, y),
        "ufunc, output given": partial(plus, x, y, z),
        "reduction": partial(total, x),
        "reduction, output given": partial(total, x, scalar),
        "raw": partial(module.RawKernel(*RAW), (1,), (128,), (x, y, z, np.int32(100))),
    }


def small_arrays(move: Callable[[Any], Any]) -> list[Any]:
    return [move(np.ones(shape, "f4")) for shape in [100, 100, 100, ()]]


def compare_launches(cp: Any) -> None:
    wait, arrays = cp.cuda.Device().synchronize, small_arrays(cp.asarray)
    ours, theirs, on_torch = launches(hl, arrays), launches(cp, arrays), {}
    with contextlib.suppress(ImportError):
        import torch

        on_torch = launches(hl, small_arrays(lambda host: torch.from_numpy(host).cuda()))
    rows = []
    for name in ours:
        own, peer = launch_time(ours[name], wait), launch_time(theirs[name], wait)
        other = launch_time(on_torch[name], wait) if on_torch else None
        rows.append([name, duration(own), duration(peer), times(peer / own), duration(other)])
    empty = partial(hl.RawKernel("__global__ void empty() {}", "empty"), (1,), (1,), (), stream=0)
    rows.append(["raw, without arguments", duration(launch_time(empty, wait)), "-", "-", "-"])
    table("A warm launch", ["Call", "hotloop", "CuPy", "Ratio", "hotloop on PyTorch"], rows)


def large_calls(cp: Any) -> Iterator[tuple[str, int, Callable[[Any], Call], Call | None]]:
    """Yield a name, the bytes moved, the call for a module, and CuPy's built-in way if any."""

    def elementwise(text: tuple[str, ...], *arguments: Any) -> Callable[[Any], Call]:
        return lambda module: partial(module.ElementwiseKernel(*text), *arguments)

    def reduction(array: Any, axis: int | None) -> Callable[[Any], Call]:
        return lambda module: partial(module.ReductionKernel(*SUM), array, axis=axis)

    x, y = (cp.random.standard_normal(1 << 28, "f4") for _ in range(2))
    size, square = x.nbytes, x.reshape(1 << 14, -1)
    for dtype in ["u1", "f2", "f4", "f8"]:
        a, b = ((abs(v[: 1 << 27]) * 9).astype(dtype) for v in (x, y))
        yield f"add {a.dtype}", 3 * a.nbytes, elementwise(ADD, a, b), None
    yield "swish", 2 * size, elementwise(SWISH, x, 1.5), None
    yield "add a row", 2 * size, elementwise(ADD, square, square[0]), None
    yield "add a column", 2 * size, elementwise(ADD, square, square[:, :1].copy()), None
    yield "add, one element off alignment", 3 * size, elementwise(ADD, x[1:], y[:-1]), None
    yield "reverse a raw array", 2 * size, elementwise(TAKE, x, cp.empty_like(x)), None
    state = [cp.zeros_like(x) for _ in range(3)]
    yield "Adam step", 7 * size, elementwise(ADAM, x, 0.01, *state), None
    yield "sum", size, reduction(x, None), x.sum
    for shape in [(1 << 14, -1), (-1, 64), (64, -1), (-1, 4)]:
        matrix = x.reshape(shape)
        for axis in [0, 1]:
            moved = size + size // matrix.shape[axis]
            name = f"sum {matrix.shape} along {axis}"
            yield name, moved, reduction(matrix, axis), partial(matrix.sum, axis)


def compare_bandwidth(cp: Any) -> None:
    source = cp.random.standard_normal(1 << 28, "f4")
    copy = partial(cp.empty_like(source).data.copy_from_device_async, source.data, source.nbytes)
    ceiling = 2 * source.nbytes / device_time(cp, copy) / 1e9
    rows = []
    for name, moved, make, built_in in large_calls(cp):
        ours, theirs = make(hl), make(cp)
        actual, expected = ours(), theirs()
        if not isinstance(actual, tuple):
            error = abs(actual.astype("f8") - expected).max() / abs(expected).max()
            assert error < 1e-3, f"{name}: the results differ by {error}"
        own, peer = (moved / device_time(cp, call) / 1e9 for call in (ours, theirs))
        best = f"{moved / device_time(cp, built_in) / 1e9:.0f}" if built_in else "-"
        rows.append([name, f"{own:.0f}", f"{own / ceiling:.0%}", f"{peer:.0f}", best])
    header = ["Kernel", "hotloop", "Of a copy", "CuPy, same text", "CuPy's own sum"]
    table(f"GB/s read and written; a copy reaches {ceiling:.0f}", header, rows)


def own_share() -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests/cuda"))
    double = importlib.import_module("gpu_double")
    with tempfile.TemporaryDirectory() as folder:
        driver = double.Driver(folder)
        arrays, rows = small_arrays(double.cupy.asarray), []
        for name, call in launches(hl, arrays).items():
            if "given" in name or name == "raw":
                call()
                driver.library.double_idle(True)
                given = call.args[-1] if name == "raw" else call.args
                read, idle = (partial(_hotloop.read_gpu_arrays, some) for some in (given, ()))
                took = race(
                    {"whole": call, "read": read, "idle": idle}, rounds=400, seconds=0.001, settle=0
                )
                driver.library.double_idle(False)
                protocol = took["read"] - took["idle"]
                shares = took["whole"], protocol, took["whole"] - protocol
                rows.append([name, *map(duration, shares)])
    header = ["Call", "In all", "Reading arrays and their stream", "hotloop's own share"]
    table("A warm launch on a driver that does nothing", header, rows)


def run() -> None:
    gpus = describe_gpus()
    print(f"\nGPU: {gpus}")
    if gpus.startswith("none"):
        if "no NVIDIA driver" in gpus:
            own_share()
        return
    try:
        import cupy
    except ImportError:
        print("skipped: the comparison needs CuPy")
        return
    print(f"NVRTC: {describe_nvrtc()}\nCuPy {cupy.__version__}")
    compare_launches(cupy)
    compare_bandwidth(cupy)


if __name__ == "__main__":
    run()
