"""Measures the error of the math functions, and writes the tables in docs/math.md.

Exits with status 1 if a function exceeds its stated bound.
"""

import argparse
import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import accuracy_complex
import numpy as np
from accuracy_reference import (
    FUNCTIONS,
    LGAMMA_FLOOR,
    PRECISIONS,
    Floats,
    Function,
    Precision,
    arguments_for,
    errors,
    exact_values,
    kernel,
)

import hotloop as hl

PAGE = Path(__file__).resolve().parents[1] / "docs/math.md"
MODES = (False, True)
CHUNK = 1 << 16
# mpmath takes much longer over a complex argument, so those get one sample in this many.
COMPLEX_SHARE = 4

# The error of `result` in ULP, as `accuracy_reference.errors` counts it. A wrong sign, a zero that
# is not one and a NaN on one side only are infinitely wrong.
ERROR = """
__device__ double error_of(float x, float result, double reference, double floor_below_minus_two) {
    const double overflow = 3.402823669209385e38;
    double got = fmin(fmax((double)result, -overflow), overflow);
    double want = fmin(fmax(reference, -overflow), overflow);
    double least = x < -2 ? floor_below_minus_two : FLT_MIN;
    long long exponent = __double_as_longlong(fmax(fabs(want), least)) & (0x7ffLL << 52);
    double error = fabs(got - want) * __longlong_as_double((long long)((2069ULL << 52) - exponent));
    bool signs_differ = (__double_as_longlong(got) ^ __double_as_longlong(want)) < 0;
    error = (signs_differ | ((want == 0) & (got != 0))) & (least == FLT_MIN) ? INFINITY : error;
    bool got_nan = result != result, wants_nan = reference != reference;
    return got_nan | wants_nan ? (got_nan == wants_nan ? 0 : INFINITY) : error;
}"""


def float32_inputs(stride: int) -> Iterator[Floats]:
    """Every `stride`th bit pattern, a chunk at a time."""
    offsets = np.arange(0, min(CHUNK * stride, 1 << 32), stride, dtype=np.uint32)
    for start in range(0, 1 << 32, CHUNK * stride):
        count = len(range(start, 1 << 32, stride))
        yield (offsets[:count] + np.uint32(start)).view(np.float32)


def sweep(function: Function, stride: int) -> list[float]:
    """The greatest float32 error in each mode, against hotloop's own float64 function."""
    name = function.name
    widened = hl.ElementwiseKernel("float32 x", "float64 y", f"y = {name}((double)x)").optimize()
    measure = hl.ReductionKernel(
        "float32 x, float32 result, float64 reference, float64 least",
        "float64 error",
        "error_of(x, result, reference, least)",
        "a > b ? a : b",
        "error = a",
        "0",
        preamble=ERROR,
    ).optimize()
    floor = LGAMMA_FLOOR if name == "lgamma" else float(np.finfo(np.float32).tiny)
    buffers = [np.empty(CHUNK, dtype) for dtype in (np.float64, np.float32)]
    worst = [0.0 for _ in MODES]
    for x in float32_inputs(stride):
        reference, result = (buffer[: x.size] for buffer in buffers)
        widened(x, reference)
        for fast in MODES:
            kernel(name, 1, fast)(x, result)
            worst[fast] = max(worst[fast], float(measure(x, result, reference, floor)))
    return worst


def sample(function: Function, precision: Precision, count: int) -> list[float]:
    """The greatest error in each mode, against mpmath."""
    arguments = arguments_for(function, precision, count)
    exact = exact_values(function, arguments)
    results = (kernel(function.name, function.arity, fast)(*arguments) for fast in MODES)
    return [float(errors(function, arguments[0], result, exact).max()) for result in results]


def rounded_up(error: float) -> str:
    return f"{np.ceil(error * 100) / 100:.2f}"


def measure_row(function: Function, stride: int, count: int) -> tuple[str, bool]:
    """A row of the table, and whether it is within the bounds."""
    worst = {precision: sample(function, precision, count) for precision in PRECISIONS}
    if function.arity == 1:
        worst[np.float32] = list(map(max, worst[np.float32], sweep(function, stride)))
    cells, passed = [f"`{function.name}`"], True
    for fast in MODES:
        bounds = [function.bound_for(precision, fast) for precision in PRECISIONS]
        measured = [worst[precision][fast] for precision in PRECISIONS]
        passed &= all(error <= bound for error, bound in zip(measured, bounds, strict=True))
        cells.append(" / ".join(f"{bound:g}" for bound in dict.fromkeys(bounds)))
        cells += map(rounded_up, measured)
    return f"| {' | '.join(cells)} |\n", passed


def describe_method(stride: int, count: int) -> str:
    cpu = Path("/proc/cpuinfo").read_text(encoding="utf-8")
    model = next(line for line in cpu.splitlines() if line.startswith("model name"))
    fma = "fma" in cpu.split() and os.environ.get("HOTLOOP_ISA") != "sse4"
    swept = "every float32 input" if stride == 1 else f"one float32 bit pattern in {stride}"
    return (
        f"Measured by `python tools/accuracy.py --stride {stride} --samples {count}` on\n"
        f"{model.partition(':')[2].strip()}, {'with' if fma else 'without'} FMA. "
        f"Each function is compared with mpmath at {count:,} seeded arguments\n"
        f"in each precision. Those of one argument are also run on {swept} and\n"
        "compared with hotloop's own float64 function. "
        "The figures are the greatest errors seen, rounded up.\n\n"
        "| Function | Bound | float32 | float64 | Fast bound | Fast float32 | Fast float64 |\n"
        "|---|--:|--:|--:|--:|--:|--:|\n"
    )


def complex_heading(count: int) -> str:
    return (
        f"Measured by `python tools/accuracy.py --only complex --samples {count}`, against mpmath\n"
        f"at {count // COMPLEX_SHARE:,} seeded arguments in each precision.\n\n"
        "| Function | Snippets, complex64 | complex128 | Python, complex64 | complex128 |\n"
        "|---|--:|--:|--:|--:|\n"
    )


def complex_row(function: accuracy_complex.Function, count: int) -> tuple[str, bool]:
    worst = accuracy_complex.worst_errors(function, max(count // COMPLEX_SHARE, 1))
    cells = " | ".join(map(rounded_up, worst))
    return f"| `{function.name}` | {cells} |\n", max(worst) <= accuracy_complex.BOUND


def write_table(marker: str, table: str) -> None:
    begin, end = f"<!-- {marker}: begin -->\n", f"<!-- {marker}: end -->\n"
    before, _, rest = PAGE.read_text(encoding="utf-8").partition(begin)
    PAGE.write_text(before + begin + table + end + rest.partition(end)[2], encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="measure only these, and leave the page alone")
    parser.add_argument("--only", choices=["real", "complex"], help="measure one table")
    parser.add_argument("--stride", type=int, default=1, help="take every Nth float32; best odd")
    parser.add_argument("--samples", type=int, default=20_000, help="arguments given to mpmath")
    options = parser.parse_args()
    known = {f.name for f in FUNCTIONS} | {f.name for f in accuracy_complex.FUNCTIONS}
    if unknown := set(options.names) - known:
        parser.error(f"no function named {', '.join(sorted(unknown))}")
    stride, count = options.stride, options.samples
    if min(stride, count) < 1:
        parser.error("--stride and --samples must be positive")

    real_rows = {f.name: partial(measure_row, f, stride, count) for f in FUNCTIONS}
    complex_rows = {f.name: partial(complex_row, f, count) for f in accuracy_complex.FUNCTIONS}
    tables = {
        "real": (describe_method(stride, count), real_rows),
        "complex": (complex_heading(count), complex_rows),
    }
    failed = []
    for kind in [options.only] if options.only else tables:
        table, rows = tables[kind]
        print(table, end="")
        for name, measure in rows.items():
            if name in options.names or not options.names:
                row, passed = measure()
                print(row, end="", flush=True)
                table += row
                failed += [] if passed else [f"{kind} {name}"]
        if not options.names:
            write_table(f"{kind} accuracy", table)
    if failed:
        print(f"beyond their bounds: {', '.join(failed)}", file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
