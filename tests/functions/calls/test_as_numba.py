"""`hotloop run` and `as_numba.install()`. What an alias does is checked against Numba itself."""

import importlib
import os
import pickle
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import hotloop as hl
from hotloop.as_numba import _launch, _table
from support import python


def run(*arguments, cwd=None, **variables):
    command = [sys.executable, "-m", "hotloop", "run", *map(str, arguments)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | variables
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment)


def aliased(script, **variables):
    prelude = "import hotloop as hl, pytest\nhl.as_numba.install()\nimport numba\n"
    return python(script, prelude, **variables)


def test_a_script_and_its_children_get_hotloop(tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text("import builtins; builtins.customised = True")
    script = """
        import importlib.metadata, importlib.util, multiprocessing, subprocess, sys, sysconfig

        def whose(_=None):
            sys.path.insert(0, sysconfig.get_path("purelib"))
            assert customised and importlib.util.find_spec("numba")
            import numba.core.registry
            assert importlib.metadata.version("numba") == numba.__version__
            return numba.core.registry.CPUDispatcher.__module__.partition(".")[0]

        if __name__ == "__main__":
            print(sys.argv, whose(), flush=True)
            for method in "spawn", "forkserver":
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.apply(whose), flush=True)
            subprocess.run([sys.executable, "-c", "from job import whose; print(whose())"])
            sys.exit(7)
    """
    (tmp_path / "job.py").write_text(textwrap.dedent(script))
    done = run("-u", "job.py", "-I", "--help", cwd=tmp_path, PYTHONPATH=str(site))
    assert (done.returncode, done.stderr) == (7, "")
    assert done.stdout.splitlines() == ["['job.py', '-I', '--help'] hotloop", *["hotloop"] * 3]


def test_a_python_without_hotloop_keeps_its_own_numba(tmp_path):
    (tmp_path / "numba.py").write_text("whose = 'its own'")
    code = "import numba; print(numba.whose)"
    code = f"import sys; sys.path[:] = {[str(tmp_path), os.path.dirname(os.__file__)]}; {code}"
    done = run("-c", code)
    assert done.stdout == "its own\n", done.stderr


@pytest.mark.parametrize("arguments", [[], ["-I", "x.py"], ["-W", "error", "-uE", "-m", "x"]])
def test_a_command_line_that_would_not_get_hotloop_is_refused(arguments, capsys, monkeypatch):
    monkeypatch.delattr(os, "execve")
    assert _launch.run(arguments) == 2
    assert "hotloop" in capsys.readouterr().err


def test_it_is_too_late_once_numba_is_imported():
    importlib.import_module("numba")
    with pytest.raises(RuntimeError, match="imported already"):
        hl.as_numba.install()


def test_each_row_names_what_both_have():
    for name, rows in _table.MODULES.items():
        for row in rows:
            assert all(row.find(member) for member in row.members())
            # Numba has a module for TBB only where TBB is installed.
            if row.names not in (_table.ALL, _table.ITSELF) and not name.endswith("tbbpool"):
                theirs = importlib.import_module(name)
                if not name.endswith("workqueue"):
                    assert [it for it in row.members() if not hasattr(theirs, it)] == [], name


def test_the_aliases():
    script = """
        import importlib.util, pickle, threading, numpy as np
        import numba.core.config, numba.typed.typedlist
        from numba import *
        from numba import cuda
        from numba.core.types import float32 as single

        hl.as_numba.install()
        assert njit is hl.njit and single is hl.float32 and numba.config is hl.config
        assert numba.core.config is hl.config and numba.typed.typedlist.List is hl.typed.List
        assert numba.version_info.short >= (0, 60) and "njit" in dir(numba)
        assert pickle.loads(b"cnumba.core.errors\\nTypingError\\n.") is hl.CompileError
        assert njit(lambda: numba.types.int8(len(numba.prange(3))))() == 3

        context, row = numba.core.registry.cpu_target.typing_context, (single[:],)
        asked = numba.typeof(njit(lambda a, k=1: a[0] * k)), row, {"k": numba.complex64}
        assert context.resolve_function_type(*asked).return_type == numba.complex64
        assert context.resolve_function_type(len, row, {}) == numba.intp(*row)

        gesv = numba.np.linalg._LAPACK().numba_xgesv(numba.float64)
        solve = njit(lambda a, b, p: gesv(100, 2, 1, a.ctypes, 2, p.ctypes, b.ctypes, 2))
        sides, pivots = np.array([1.0, 2.0]), np.empty(2, "i4")
        assert solve(np.diag([2.0, 8.0]), sides, pivots) == 0 and sides.tolist() == [0.5, 0.25]
        assert solve(np.ones((2, 2)), sides, pivots) == 2

        assert importlib.util.find_spec("numba.targets") is None
        for statement in "import numba.core.ir", "from numba.core import compiler_machinery":
            with pytest.raises(ImportError, match="not the internals of its compiler"):
                exec(statement)
        assert not hasattr(numba.core, "ir")

        kernel = cuda.jit(device=True)(lambda a: cuda.atomic.add(a, 0, 1))
        assert not cuda.is_available()
        for use in lambda: kernel[1, 1](0), lambda: cuda.to_device([]), lambda: list(cuda.gpus):
            with pytest.raises(cuda.CudaSupportError):
                use()

        numba.set_num_threads(2)
        (other := threading.Thread(target=lambda: print(numba.get_num_threads()))).start()
        other.join()
        print(numba.get_num_threads(), numba.config.NUMBA_NUM_THREADS)
        with pytest.raises(ValueError, match="between 1 and 3"):
            numba.set_num_threads(4)
        with numba.parallel_chunksize(8):
            assert numba.get_parallel_chunksize() == 8
        assert numba.set_parallel_chunksize(1) == 0

        from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

        def inside(n):
            numba.set_num_threads(1)
            plane = numba.np.extensions.cross2d((1, 2), np.array([[3, 4], [0, 1]]))
            zeros = leading_zeros(n), trailing_zeros(n)
            return numba.get_num_threads(), numba.set_parallel_chunksize(2), zeros, list(plane)

        assert njit(inside)(np.uint8(8)) == (1, 1, (4, 3), [-2, 1])
        declared = njit(numba.int64(numba.types.npy_rng))(lambda random: random.integers(5, 6))
        assert declared(np.random.default_rng()) == 5
    """
    assert aliased(script, NUMBA_NUM_THREADS=3, HOTLOOP_NUM_THREADS=None) == "3\n2 3"


def test_the_extension_of_a_package_loads_when_its_class_is_met(tmp_path):
    package = """
        class Twice:
            pass

        def init():
            from numba.extending import overload
            overload(Twice)(lambda x: lambda x: 2 * x)
    """
    (tmp_path / "doubling.py").write_text(textwrap.dedent(package))
    (record := tmp_path / "doubling-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: doubling\nVersion: 1")
    (record / "entry_points.txt").write_text("[numba_extensions]\ninit = doubling:init")
    script = "from doubling import Twice; print(numba.njit(lambda x: Twice(x))(4))"
    assert aliased(script, PYTHONPATH=tmp_path) == "8"


def test_what_numba_pickled_loads(tmp_path):
    import numba

    ufunc = numba.vectorize(lambda a, b: a - b)
    ufunc(0.5, 0.5)
    kinds = numba.types.Tuple([numba.float32[:, ::1], numba.types.UniTuple(numba.int8, 2)])
    saved = numba.njit("f4(f4)", locals={"x": numba.f4})(lambda x: x / 3), ufunc, kinds
    (path := tmp_path / "saved").write_bytes(pickle.dumps(saved))
    script = f"""
        import pickle
        third, ufunc, kinds = pickle.load(open({str(path)!r}, "rb"))
        assert kinds == hl.types.Tuple([hl.float32[:, ::1], hl.types.UniTuple(hl.int8, 2)])
        assert isinstance(ufunc, numba.np.ufunc.dufunc.DUFunc)
        print(third(1), ufunc(5, 3))
    """
    assert aliased(script) == f"{saved[0](1)} {ufunc(5, 3)}"


@pytest.mark.parametrize("variable", ["HOTLOOP_DISABLE_JIT", "NUMBA_DISABLE_JIT"])
def test_the_compiler_can_be_disabled(variable):
    script = "f = lambda: 0; print(hl.njit(f) is f, hl.jit('i8()')(f) is f)"
    assert python(script, "import hotloop as hl\n", **{variable: 1}) == "True True"


@pytest.mark.parametrize(("setting", "expected"), [(0, "2 2"), (1, "IndexError IndexError")])
def test_the_environment_overrides_boundscheck(setting, expected):
    script = """
        for option in True, False:
            try:
                print(hl.njit(lambda a: a[2], boundscheck=option)(np.arange(4)[:2]), end=" ")
            except IndexError:
                print("IndexError", end=" ")
    """
    assert python(script, NUMBA_BOUNDSCHECK=setting) == expected


def test_a_ufunc_still_calls_a_function_that_is_not_compiled(monkeypatch):
    monkeypatch.setattr(hl.config, "DISABLE_JIT", True)
    double = hl.njit(lambda x: 2 * x)
    assert double("a") == "aa"
    assert hl.vectorize(lambda x: double(x) + 1)(3) == 7


def test_the_variants_of_a_function(capsys):
    scale = hl.njit(lambda x, k: x * k)
    key = hl.float32, hl.float32
    assert scale.overloads.get(key) is None
    scale.compile(key)
    variant = scale.overloads[key]
    assert variant.signature == hl.float32(*key)
    assert variant.entry_point(0.1, 3) == float(np.float32(0.1) * np.float32(3)) != scale(0.1, 3)
    assert list(scale.overloads) == scale.signatures == [key, (hl.float64, hl.int64)]
    assert "fmul float" in scale.inspect_llvm()[key]
    assert "mulss" in scale.inspect_asm(key)
    scale.inspect_types(signature=key)
    assert "x: float32" in capsys.readouterr().out


def test_changed_options_apply_after_recompiling():
    decorate = hl.njit(error_model="python")
    invert, other = decorate(lambda x: 1 / x), decorate(lambda x: 2 / x)
    assert invert(2) == 0.5
    invert.targetoptions["error_model"] = "numpy"
    invert.recompile()
    assert invert(0) == np.inf
    with pytest.raises(ZeroDivisionError):
        other(0)


def test_a_ufunc_can_be_limited_to_its_loops():
    add = hl.vectorize(lambda a, b: a + b)
    add._compile_for_argtys((hl.int32, hl.int32))
    assert add(0.5, 1.0) == 1.5
    add._frozen = True
    assert add.types == ["ii->l", "dd->d"]
    assert add(np.float32(1), np.float32(2)).dtype == np.float64
    with pytest.raises(TypeError):
        add(1j, 1j)


def test_forceobj_runs_in_the_interpreter():
    assert hl.jit(forceobj=True)(lambda x, **named: (x**70, named))(2, a=1) == (2**70, {"a": 1})


def test_an_index_of_cached_data_holds_its_entries_until_the_stamp_changes(tmp_path):
    from hotloop.as_numba._caching import IndexDataCacheFile

    cache = IndexDataCacheFile(tmp_path, "f", 1)
    for key, data in ("a", 1), ("b", 2), ("a", 3):
        cache.save(key, data)
    assert list(map(IndexDataCacheFile(tmp_path, "f", 1).load, "abc")) == [3, 2, None]
    assert IndexDataCacheFile(tmp_path, "f", 2).load("a") is None
    cache.flush()
    assert cache.load("a") is None
