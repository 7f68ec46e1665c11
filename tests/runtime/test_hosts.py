"""Unusual hosts: sandboxes, programs that embed Python, and other versions of what is needed."""

import os
import signal

import pytest
from test_processes import marked, optimizers

from support import NO_INTERPRETER, PRELUDE, PRELUDES, finish, on_x86_64, python, start

#: Fails unless a new kernel gets optimised code.
OPTIMIZES = """
def optimizes():
    run_parallel(kernel := wave().optimize())
    assert "tier: optimized" in str(kernel.explain(np.ones(1 << 20)))
"""

#: Makes a system call fail with an error number, if an argument has some bits.
FILTER = """
import ctypes, struct
def refuse(call, argument, bits, error):
    steps = [(0x20, 0, 0, 0), (0x15, 0, 4, call), (0x20, 0, 0, 16 + 8 * argument),
             (0x54, 0, 0, bits), (0x15, 0, 1, bits),
             (6, 0, 0, 0x50000 | error), (6, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))
    prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
    assert prctl(38, word(1), word(0), word(0), word(0)) == 0  # PR_SET_NO_NEW_PRIVS
    assert prctl(22, word(2), program, word(0), word(0)) == 0  # PR_SET_SECCOMP
"""
NO_MADV_REMOVE = FILTER + "refuse(28, 2, 9, 38)\n"
NO_MPROTECT_EXEC = FILTER + "refuse(10, 2, 4, 1)\n"


def test_the_optimizer_works_where_pages_cannot_be_freed():
    assert python("optimizes(); optimizes()", NO_MADV_REMOVE + PRELUDE + OPTIMIZES) == ""


@pytest.mark.parametrize("language", PRELUDES)
def test_both_tiers_run_where_memory_may_not_become_executable(language):
    optimized = 'load_waves("optimized").wave' if language == "cython" else "wave().optimize()"
    script = f"assert wave()(np.zeros(2))[0] == 0; run_parallel({optimized})"
    assert python(script, NO_MPROTECT_EXEC + PRELUDES[language]) == ""


@pytest.mark.parametrize("change", ["sys.executable = {!r}", "sys.executable = None"])
def test_a_program_that_embeds_python_is_not_started_again(tmp_path, change):
    (program := tmp_path / "uwsgi").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o700)
    python("optimizes()", f"import sys; {change.format(str(program))}\n{PRELUDE}{OPTIMIZES}")
    assert not (tmp_path / "ran").exists()


def test_an_optimizer_that_cannot_start_costs_one_warning():
    script = (
        "run_parallel(); run_parallel(wave().optimize()); print(wave().explain(np.ones(1 << 20)))"
    )
    output, errors = finish(start(script, NO_INTERPRETER + PRELUDE))
    assert "tier: baseline" in output
    assert errors.count("RuntimeWarning") == 1


def test_an_optimizer_that_is_killed_is_replaced(tmp_path):
    script = """
        for turn in range(4):
            optimizes()
            print(turn, flush=True)
            while not os.path.exists(f"{sys.path[-1]}/killed {turn}"):
                time.sleep(0.01)
        optimizes()
    """
    process = start(script, marked(tmp_path) + OPTIMIZES)
    for turn in range(4):
        assert process.stdout.readline() == f"{turn}\n"
        for group in set(map(os.getpgid, optimizers(tmp_path))):
            os.killpg(group, signal.SIGKILL)
        (tmp_path / f"killed {turn}").touch()
    assert finish(process) == ("", "")


def test_files_that_reuse_the_optimizers_descriptors_are_left_alone():
    script = """
        import tempfile
        optimizes()
        os.closerange(3, 100)
        files = [tempfile.TemporaryFile() for _ in range(8)]
        optimizes()
        print(sum(os.fstat(file.fileno()).st_size for file in files))
    """
    assert python(script, PRELUDE + OPTIMIZES) == "0"


@on_x86_64
def test_llvm_does_not_grow_with_each_function():
    script = """
        from hotloop._optimizer import _Compiler
        compile = _Compiler().compile
        pages = lambda: int(open("/proc/self/statm").read().split()[1])
        text = b"sse4\\n" + b"".join(b"define void @f%d() { ret void }" % k for k in range(100))
        compile(0, text)
        before = pages()
        for _ in range(10):
            compile(0, text)
        print((pages() - before) * 4096)
    """
    assert int(python(script, "")) < 8e6


def fake_llvmlite(folder, version, binding=""):
    """A prelude that puts another llvmlite first on the path."""
    (folder / "llvmlite/binding").mkdir(parents=True)
    files = {"__init__.py": "", "_version.py": version, "binding/__init__.py": binding}
    for name, text in (files | {"binding/libllvmlite.so": ""}).items():
        (folder / "llvmlite" / name).write_text(text)
    return f"import sys; sys.path.insert(0, {str(folder)!r})\n{PRELUDE}"


def test_an_old_llvmlite_costs_one_warning_that_says_what_to_do(tmp_path):
    prelude = fake_llvmlite(tmp_path, "0.44", "llvm_version_info = 15, 0, 7")
    _, errors = finish(start("run_parallel(wave().optimize())", prelude))
    assert errors.count("RuntimeWarning") == 1
    assert "llvmlite 0.48 or later" in errors


def test_code_from_another_llvm_is_not_taken_from_the_cache(tmp_path):
    script, cache = "print(wave().optimize().explain(np.ones(1 << 20)))", tmp_path / "cache"
    for prelude in PRELUDE, NO_INTERPRETER + PRELUDE:
        assert "tier: optimized" in python(script, prelude, HOTLOOP_CACHE_DIR=cache)
    other = NO_INTERPRETER + fake_llvmlite(tmp_path, "0.99")
    assert "tier: baseline" in finish(start(script, other, HOTLOOP_CACHE_DIR=cache))[0]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("sys.version_info = 3, 99, 0; import hotloop", "not 3.99"),
        ("import numpy; numpy.__version__ = '1.26.4'; import hotloop", "NumPy 2 or later"),
        (
            "import hotloop, numpy; numpy.__version__ = '1.26.4'; hotloop.njit(lambda x: x)(1)",
            "NumPy 2 or later",
        ),
    ],
)
def test_an_unknown_python_and_an_old_numpy_are_refused(script, message):
    attempt = f"import sys\ntry:\n    {script}\nexcept ImportError as error:\n    print(error)"
    assert message in python(attempt, "")
