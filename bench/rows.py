"""Formulas that reduce each row of a matrix, beside the same rivals as the elementwise ones."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import jax
import numba
import numexpr
import numpy as np

import hotloop as hl
from bench import formulas, rivals
from bench.measure import race, table
from bench.rivals import Function

_COLUMNS = 1000
_ROWS = [1, 1000, 30_000]

#: A library's norm, log-sum-exp and softmax, in the order of `_NAMES`.
_Forms = tuple[Function, Function, Function]
_NAMES = ["norm", "log-sum-exp", "softmax"]


def _for_hotloop(fast: bool) -> _Forms:
    options = ("--use_fast_math",) if fast else ()

    def reduction(inputs: str, each: str, both: str, finish: str, identity: str) -> Any:
        kernel = hl.ReductionKernel(inputs, "T y", each, both, finish, identity, options=options)
        return partial(kernel.optimize(), axis=1, keepdims=True)

    peak = reduction("T x", "x", "max(a, b)", "y = a", "-INFINITY")
    log_sum = reduction("T x, T m", "exp(x - m)", "a + b", "y = log(a)", "0")
    norm = reduction("T x", "x * x", "a + b", "y = sqrt(a)", "0")
    power = hl.ElementwiseKernel("T x, T m", "T y", "y = exp(x - m)", options=options).optimize()

    def log_sum_exp(x: Any) -> Any:
        m = peak(x)
        return m + log_sum(x, m)

    return norm, log_sum_exp, lambda x: power(x, log_sum_exp(x))


def _for_arrays(norm: Function, shifted_exp: Function) -> _Forms:
    """The reductions are NumPy's, which are quicker than numexpr's."""

    def log_sum_exp(x: Any) -> Any:
        m = x.max(1, keepdims=True)
        return m + np.log(shifted_exp(x, m).sum(1, keepdims=True))

    def softmax(x: Any) -> Any:
        powers = shifted_exp(x, x.max(1, keepdims=True))
        return np.divide(powers, powers.sum(1, keepdims=True), out=powers)

    return norm, log_sum_exp, softmax


def _for_numba(dtype: Any, parallel: bool) -> _Forms:
    def norm(x: Any) -> Any:
        out = np.empty(len(x), dtype)
        for i in numba.prange(len(x)):
            total = dtype(0)
            for each in x[i]:
                total += each * each
            out[i] = np.sqrt(total)
        return out

    def log_sum_exp(x: Any) -> Any:
        out = np.empty(len(x), dtype)
        for i in numba.prange(len(x)):
            m, total = x[i].max(), dtype(0)
            for each in x[i]:
                total += np.exp(each - m)
            out[i] = m + np.log(total)
        return out

    def softmax(x: Any) -> Any:
        out = np.empty_like(x)
        for i in numba.prange(len(x)):
            m, total = x[i].max(), dtype(0)
            for j in range(_COLUMNS):
                out[i, j] = np.exp(x[i, j] - m)
                total += out[i, j]
            for j in range(_COLUMNS):
                out[i, j] /= total
        return out

    compiled = numba.njit(error_model="numpy", parallel=parallel)
    return compiled(norm), compiled(log_sum_exp), compiled(softmax)


def _for_gcc(dtype: Any) -> _Forms:
    def loop(body: str, width: int) -> Function:
        run = rivals.gcc_function(f"""
            #include <math.h>
            #define EACH for (long j = 0; j < {_COLUMNS}; j++)
            typedef {"float" if dtype is np.float32 else "double"} T;
            extern "C" void run(long rows, T* out, const T* in) {{
                #pragma omp parallel for if(rows > 20)
                for (long i = 0; i < rows; i++) {{
                    const T* __restrict x = in + i * {_COLUMNS};
                    T* __restrict y = out + i * {width};
                    T s = 0; {body}
                }}
            }}""")
        run.argtypes = [ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]

        def call(x: Any) -> Any:
            out = np.empty((len(x), width), dtype)
            run(len(x), out.ctypes.data, x.ctypes.data)
            return out

        return call

    peak = "T m = x[0]; EACH m = fmax(m, x[j]);"
    return (
        loop("EACH s += x[j] * x[j]; *y = sqrt(s);", 1),
        loop(f"{peak} EACH s += exp(x[j] - m); *y = m + log(s);", 1),
        loop(f"{peak} EACH s += y[j] = exp(x[j] - m); EACH y[j] /= s;", _COLUMNS),
    )


def _libraries(dtype: Any) -> dict[str, _Forms]:
    libraries = {
        "hotloop": _for_hotloop(fast=False),
        "NumPy": _for_arrays(lambda x: np.sqrt(np.vecdot(x, x)), lambda x, m: np.exp(x - m)),
        "numexpr": _for_arrays(
            lambda x: np.sqrt(numexpr.evaluate("x * x", {"x": x}).sum(1)),
            lambda x, m: numexpr.evaluate("exp(x - m)", {"x": x, "m": m}),
        ),
        "Numba": _for_numba(dtype, parallel=False),
        "fast": _for_hotloop(fast=True),
        "gcc": _for_gcc(dtype),
    }
    if hl.get_num_threads() > 1:
        libraries["Numba, parallel"] = _for_numba(dtype, parallel=True)
    return libraries


def _rows(dtype: Any) -> Iterator[list[str]]:
    libraries = _libraries(dtype)
    in_jax = jax.numpy.linalg.norm, jax.nn.logsumexp, jax.nn.softmax
    for count, (index, name) in product(_ROWS, enumerate(_NAMES)):
        x = np.random.default_rng(0).standard_normal((count, _COLUMNS), dtype)
        calls: dict[str, Function] = {
            library: partial(forms[index], x) for library, forms in libraries.items()
        }
        calls["JAX"] = rivals.jax_call(partial(in_jax[index], axis=1), [x])
        expected = calls["NumPy"]().ravel()
        for library, call in calls.items():
            result = np.asarray(call()).ravel()
            message = f"{name} in {library}"
            np.testing.assert_allclose(result, expected, rtol=1e-5, err_msg=message, strict=True)
        took = race(calls, rounds=5, is_warm=True)
        yield [name, f"{x.size:,}", *formulas.cells(took)]


def run() -> None:
    for dtype in (np.float32, np.float64):
        title = f"Rows of {_COLUMNS} {dtype.__name__} elements"
        table(title, ["Formula", "Elements", *formulas.COLUMNS], _rows(dtype))
