"""Writes a formula of the catalogue for each library, as a careful user of that library would."""

from __future__ import annotations

import ast
import ctypes
import math
import os
import subprocess
import tempfile
from collections.abc import Callable
from typing import Any

import jax
import numba
import numexpr
import numpy as np
import scipy.special

import hotloop as hl
from bench.catalogue import Formula

Function = Callable[..., Any]

_SCALAR_NAMES = {"arcsin": "asin", "arctan2": "atan2", "abs": "fabs"}
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Lt: "<", ast.Gt: ">"}


def _assignments(code: str) -> list[tuple[str, ast.expr]]:
    nodes = (node for node in ast.parse(code).body if isinstance(node, ast.Assign))
    return [(ast.unparse(node.targets[0]), node.value) for node in nodes]


def _scalar(node: ast.expr, in_c: bool) -> str:
    """Return an expression on one element, in C or in Python, with constants of the type ``T``."""
    match node:
        case ast.Constant(value=value):
            return f"T({value!r})"
        case ast.UnaryOp(operand=operand):
            return f"(-{_scalar(operand, in_c)})"
        case ast.BinOp(left=left, op=ast.Pow(), right=ast.Constant(value=int(power))):
            return f"({' * '.join([_scalar(left, in_c)] * power)})"
        case ast.BinOp(left=left, op=ast.Pow(), right=right):
            return f"pow({_scalar(left, in_c)}, {_scalar(right, in_c)})"
        case (
            ast.BinOp(left=left, op=op, right=right)
            | ast.Compare(left=left, ops=[op], comparators=[right])
        ):
            return f"({_scalar(left, in_c)} {_OPERATORS[type(op)]} {_scalar(right, in_c)})"
        case ast.Call(func=ast.Name(id=name), args=arguments):
            texts = [_scalar(argument, in_c) for argument in arguments]
            if name == "where":
                return ("({0} ? {1} : {2})" if in_c else "({1} if {0} else {2})").format(*texts)
            return f"{_SCALAR_NAMES.get(name, name)}({', '.join(texts)})"
    return ast.unparse(node)


def _statements(code: str, in_c: bool) -> list[str]:
    return [f"{name} = {_scalar(value, in_c)}" for name, value in _assignments(code)]


def c_body(formula: Formula) -> str:
    names = {
        name
        for code in (formula.start, formula.step, formula.code)
        for name, _ in _assignments(code)
    }
    lines = [*(f"T {name}" for name in sorted(names - {"y"})), *_statements(formula.start, True)]
    if formula.repeats:
        proceed = (
            f" && {_statements('_ = ' + formula.proceed, True)[0][4:]}" if formula.proceed else ""
        )
        step = "; ".join(_statements(formula.step, True))
        lines.append(f"for (int turn = 0; turn < {formula.repeats}{proceed}; turn++) {{ {step}; }}")
    return ";\n".join([*lines, *_statements(formula.code, True)]) + ";"


def for_hotloop(formula: Formula, fast: bool = False) -> Function:
    inputs = ", ".join(f"T {name}" for name in formula.inputs)
    options = ("--use_fast_math",) if fast else ()
    return hl.ElementwiseKernel(inputs, "T y", c_body(formula), options=options).optimize()


def gcc_function(source: str) -> Any:
    """Return the function ``run`` of some C++."""
    target = "haswell" if os.environ.get("HOTLOOP_ISA") == "avx2" else "native"
    with tempfile.TemporaryDirectory() as folder:
        # Linked without -ffast-math, which would flush subnormals in the whole process.
        compile_ = f"g++ -O3 -march={target} -ffast-math -fopenmp -fPIC -c -xc++ - -o loop.o"
        link = "g++ -shared -fopenmp loop.o -lm -o loop.so"
        subprocess.run(
            f"{compile_} && {link}", shell=True, input=source, text=True, cwd=folder, check=True
        )
        return ctypes.CDLL(f"{folder}/loop.so").run


def for_gcc(formula: Formula, dtype: Any) -> Function:
    """Return the same loop from ``g++ -O3 -march=native -ffast-math -fopenmp``, with libmvec."""
    arrays = "".join(f", const T* __restrict {name}_" for name in formula.inputs)
    loads = "".join(f"const T {name} = {name}_[i];" for name in formula.inputs)
    source = f"""
        #include <math.h>
        typedef {"float" if dtype is np.float32 else "double"} T;
        extern "C" void run(long count, T* __restrict out{arrays}) {{
            #pragma omp parallel for simd if(parallel: count > 20000)
            for (long i = 0; i < count; i++) {{ {loads} T y; {c_body(formula)} out[i] = y; }}
        }}"""
    run = gcc_function(source)
    run.argtypes = [ctypes.c_long, *[ctypes.c_void_p] * (1 + len(formula.inputs))]

    def call(*inputs: Any) -> Any:
        out = np.empty_like(inputs[0])
        run(out.size, *(array.ctypes.data for array in (out, *inputs)))
        return out

    return call


def jax_call(traced: Function, arrays: list[Any]) -> Callable[[], Any]:
    """Return a call on inputs that are JAX's own already."""
    jax.config.update("jax_enable_x64", True)
    function = jax.jit(traced)
    inputs = [jax.numpy.asarray(array) for array in arrays]
    return lambda: function(*inputs).block_until_ready()


def for_jax(formula: Formula, arrays: list[Any]) -> Callable[[], Any]:
    return jax_call(for_arrays(formula, jax.numpy, jax.scipy.special), arrays)


def for_numba(formula: Formula, dtype: Any, parallel: bool) -> Function:
    """Return an ``njit`` loop over ``prange``, which is faster than ``vectorize`` in parallel."""
    lines = [f"def element({', '.join(formula.inputs)}):", *_statements(formula.start, False)]
    if formula.repeats:
        lines.append(f"for _ in range({formula.repeats}):")
        if formula.proceed:
            lines.append(f"    if not {_statements('_ = ' + formula.proceed, False)[0][4:]}: break")
        lines += (f"    {line}" for line in _statements(formula.step, False))
    lines += [*_statements(formula.code, False), "return y"]
    first, elements = next(iter(formula.inputs)), ", ".join(f"{name}[i]" for name in formula.inputs)
    loop = [
        f"def whole({', '.join(formula.inputs)}):",
        f"out = np.empty_like({first})",
        f"for i in prange(out.size): out[i] = element({elements})",
        "return out",
    ]
    names = vars(math) | {"T": dtype, "np": np, "prange": numba.prange}
    exec("\n".join("\n    ".join(function) for function in (lines, loop)), names)
    names["element"] = numba.njit(names["element"], error_model="numpy")
    compiled: Function = numba.njit(names["whole"], error_model="numpy", parallel=parallel)
    return compiled


def _array_steps(formula: Formula) -> list[tuple[str, str]]:
    """Return the formula as assignments of whole arrays. Finished elements keep their values."""

    def texts(code: str) -> list[tuple[str, str]]:
        return [(name, ast.unparse(value)) for name, value in _assignments(code)]

    step = texts(formula.step)
    if formula.proceed:
        carried = dict(texts(formula.start))
        step = [
            (name, f"where(live, {value}, {name})" if name in carried else value)
            for name, value in step
        ]
        step.insert(0, ("live", formula.proceed))
    return texts(formula.start) + step * formula.repeats + texts(formula.code)


def for_arrays(formula: Formula, library: Any = np, special: Any = scipy.special) -> Function:
    """Return it for NumPy, or for a library with NumPy's names."""
    lines = [f"{name} = {value}" for name, value in _array_steps(formula)]
    names = vars(library) | {"erf": special.erf}
    exec("\n    ".join([f"def whole({', '.join(formula.inputs)}):", *lines, "return y"]), names)
    return names["whole"]  # type: ignore[no-any-return]


def for_numexpr(formula: Formula, dtype: Any) -> Function | None:
    """Return `None` where numexpr lacks a function."""
    if "erf" in formula.code:
        return None
    constants: dict[str, Any] = {}
    inlined: dict[str, ast.expr] = {}

    class Rewrite(ast.NodeTransformer):
        """Fuses a formula without a loop, and keeps constants from widening float32."""

        def visit_Name(self, node: ast.Name) -> ast.expr:
            return inlined.get(node.id, node)

        def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
            if isinstance(node.op, ast.Pow) and isinstance(getattr(node.right, "value", None), int):
                return ast.BinOp(self.visit(node.left), node.op, node.right)
            return self.generic_visit(node)

        def visit_Constant(self, node: ast.Constant) -> ast.expr:
            name = f"k{abs(hash(node.value))}"
            constants[name] = dtype(node.value)
            return ast.Name(name)

    steps = []
    for name, text in _array_steps(formula):
        value = Rewrite().visit(ast.parse(text, mode="eval").body)
        if formula.repeats or name == "y":
            steps.append((name, ast.unparse(value)))
        else:
            inlined[name] = value

    def evaluate(*arrays: Any) -> Any:
        names = constants | dict(zip(formula.inputs, arrays, strict=True))
        for name, text in steps:
            names[name] = numexpr.evaluate(text, names)
        return names["y"]

    return evaluate
