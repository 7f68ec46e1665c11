"""Programs in whole-array NumPy, with only a decorator added, beside NumPy and its compilers.

Pythran's builds take several seconds each, so they are kept in `build/pythran`.
"""

from __future__ import annotations

import argparse
import ast
import hashlib
import importlib.util
import inspect
import subprocess
import sys
import sysconfig
import types
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import hotloop as hl
from bench.array_programs import PROGRAMS, Program
from bench.measure import duration, in_process, mean, race, table, times

Function = Callable[..., Any]

_BUILDS = Path(__file__).resolve().parent.parent / "build" / "pythran"
_PYTHRAN_FLAGS = ["-O3", "-march=native", "-DUSE_XSIMD", "-fopenmp", "-ffast-math"]
_PYTHRAN_FLAGS += ["--config", "compiler.blas=scipy-openblas"]

OPTIMISING = """
import time
import numpy as np
import hotloop as hl
from bench.long_program import long_program
function, arguments = hl.njit(long_program()), [np.ones((50, 60)) for _ in range(3)]
hl.njit(lambda a: a + 1).optimize()(arguments[0])
for call in function, lambda *arrays: function.optimize()(*arrays):
    start = time.perf_counter()
    call(*arguments)
    print(time.perf_counter() - start)
"""


def _helpers(function: Function) -> list[Function]:
    found = (function.__globals__.get(name) for name in function.__code__.co_names)
    return [it for it in found if isinstance(it, types.FunctionType)]


def _decorated(decorate: Function, function: Function) -> Any:
    helpers = {helper.__name__: _decorated(decorate, helper) for helper in _helpers(function)}
    return decorate(types.FunctionType(function.__code__, function.__globals__ | helpers))


def _source(function: Function) -> str:
    """The function and its helpers, undecorated."""
    tree = ast.parse(inspect.getsource(function)).body[0]
    assert isinstance(tree, ast.FunctionDef)
    tree.decorator_list = []
    return "\n\n".join([*map(_source, _helpers(function)), ast.unparse(tree)])


def _numba(function: Function, arguments: tuple[Any, ...]) -> Function:
    import numba

    return partial(_decorated(numba.njit, function), *arguments)


def _pythran(function: Function, arguments: tuple[Any, ...]) -> Function:
    def described(it: Any) -> str:
        return f"{it.dtype}{'[]' * it.ndim}" if isinstance(it, np.ndarray) else type(it).__name__

    export = f"#pythran export {function.__name__}({', '.join(map(described, arguments))})"
    source = f"import numpy as np\n{export}\n{_source(function)}\n"
    name = f"{function.__name__}_{hashlib.sha256(source.encode()).hexdigest()[:8]}"
    text, log = _BUILDS / f"{name}.py", _BUILDS / f"{name}.failed"
    library = _BUILDS / f"{name}{sysconfig.get_config_var('EXT_SUFFIX')}"
    if not library.exists() and not log.exists():
        _BUILDS.mkdir(parents=True, exist_ok=True)
        text.write_text(source)
        command = [sys.executable, "-m", "pythran.run", *_PYTHRAN_FLAGS, text.name]
        build = subprocess.run(command, cwd=_BUILDS, capture_output=True, check=False)
        if build.returncode != 0:
            log.write_bytes(build.stdout + build.stderr)
    spec = importlib.util.spec_from_file_location(name, library)
    assert spec is not None
    return partial(getattr(importlib.util.module_from_spec(spec), function.__name__), *arguments)


def _jax(function: Function, arguments: tuple[Any, ...]) -> Function:
    """It takes `jax.numpy` for NumPy, so a program that assigns to an array fails."""
    import jax

    jax.config.update("jax_enable_x64", True)
    # A loop would be traced as a copy of its body for each iteration.
    if any(isinstance(node, ast.For) for node in ast.walk(ast.parse(_source(function)))):
        raise NotImplementedError
    names = {"np": jax.numpy}
    exec(_source(function), names)
    fixed = [at for at, it in enumerate(arguments) if not isinstance(it, np.ndarray)]
    compiled = jax.jit(names[function.__name__], static_argnums=fixed)
    given = [it if at in fixed else jax.device_put(it) for at, it in enumerate(arguments)]
    return lambda: compiled(*given).block_until_ready()


PEERS: dict[str, Callable[[Function, tuple[Any, ...]], Function]] = {
    "NumPy": lambda function, arguments: partial(function, *arguments),
    "Numba": _numba,
    "Pythran": _pythran,
    "JAX": _jax,
}


def _agrees(actual: Any, expected: Any) -> bool:
    tolerance = 1e-3 if expected.dtype == np.float32 else 1e-7
    return np.shape(actual) == expected.shape and np.allclose(
        actual, expected, tolerance, tolerance
    )


def _rivals(program: Program, peers: list[str]) -> dict[str, Function]:
    """Leaves out the peers that cannot compile the program, or that get it wrong."""
    rng = np.random.default_rng(0)
    arguments = program.make(lambda *shape: rng.random(shape))
    rivals = {"hotloop": partial(_decorated(hl.njit, program.function).optimize(), *arguments)}
    expected = program.function(*arguments)
    assert _agrees(rivals["hotloop"](), expected), program.title
    for peer in peers:
        try:
            call = PEERS[peer](program.function, arguments)
            rivals.update({peer: call} if _agrees(call(), expected) else {})  # type: ignore[dict-item]
        except Exception:
            continue
    return dict(rivals)


def _speeds(programs: list[Program], peers: list[str]) -> Iterator[list[str]]:
    ratios: dict[str, list[float]] = {peer: [] for peer in peers}
    for program in programs:
        best = race(_rivals(program, peers), rounds=3, is_warm=True)
        row = {peer: best[peer] / best["hotloop"] for peer in peers if peer in best}
        for peer, ratio in {} if program.is_blas else row.items():
            ratios[peer].append(ratio)
        title = program.title + " (BLAS)" * program.is_blas
        yield [
            title,
            duration(best["hotloop"]),
            *(times(row[it]) if it in row else "-" for it in peers),
        ]
    means = [f"{mean(own)} of {len(own)}" if own else "-" for own in ratios.values()]
    yield ["Mean where BLAS does not dominate", "", *means]


def run(options: argparse.Namespace) -> None:
    peers = [peer for peer in PEERS if peer.lower() in (options.peer or [peer.lower()])]
    peers = [peer for peer in peers if importlib.util.find_spec(peer.lower())]
    programs = [
        it for it in PROGRAMS if it.function.__name__ in (options.program or [it.function.__name__])
    ]
    header = ["Program", "hotloop", *(f"Over {peer}" for peer in peers)]
    table("Whole-array programs", header, _speeds(programs, peers))
    if not options.program:
        seconds = np.min([in_process(OPTIMISING) for _ in range(3)], axis=0)
        header = ["First result", "Optimised code after that"]
        table("A function of 80 array statements (best of 3)", header, [[*map(duration, seconds)]])
