"""With clang, the optimised tier inlines wrappers, and what has an identity stays in the shim."""

import os
import subprocess
import sys
import types

import pytest

from hotloop._cython import module
from hotloop._cython.shim.inlining import find_clang
from support import on_x86_64

HEADER = """
#include <stdint.h>
#include <string.h>
static int counter;
static const short squares[4] = {0, 1, 4, 9};
static __thread int per_thread;
int outside(int);
static inline int bump(void) { return ++counter; }
/* A conversion to an integer keeps this one in the shim. */
static int add(double x) { return counter += (int)x; }
static inline int own_count(void) { static int calls; return ++calls; }
#define OWN_COUNT() own_count()
static inline int thread_count(void) { return ++per_thread; }
static int target(void) { return 1; }
static inline void *address(void) { return (void *)target; }
static inline const short *square(int i) { return &squares[i]; }
static inline uint64_t shifted(uint64_t x, int by) { return x << by; }
static inline double fused(double a, double b, double c) { return a * b + c; }
static inline size_t length(const char *text) { return strlen(text) + outside(1); }
static inline uint64_t wide(uint64_t a, uint64_t b) { return ((unsigned __int128)a << 64) / b; }
static int (*hook)(int) = outside;
static inline int hooked(int x) { return hook(x); }
static int minus(int x) { return -x; }
static inline void rehook(void) { hook = minus; }
static inline const char *name(int i) {
    switch (i) { case 0: return "a"; case 1: return "b"; case 2: return "c"; default: return "d"; }
}
#ifdef __clang__
#define COMPILER(x) (x + 1)
#else
#define COMPILER(x) (x + 2)
#endif
static int digits(int high, int low) { return 100 * high + low; }
static inline int two_bumps(void) { return digits(bump(), bump()); }
#define CALLER() __builtin_return_address(0)
"""
SOURCE = """
cdef extern from "state.h":
    int counter
    int bump()
    int add(double)
    int own_count()
    int OWN_COUNT()
    int thread_count()
    int target()
    int hooked(int)
    int COMPILER(int)
    int two_bumps()
    void *CALLER()
    void *address()
    void rehook()
    const short *square(int)
    const short squares[4]
    unsigned long shifted(unsigned long, int)
    unsigned long wide(unsigned long, unsigned long)
    double fused(double, double, double)
    size_t length(const char *)
    const char *name(int)

def shown(double x, int i):
    counts = [bump(), add(x), bump(), counter, own_count(), OWN_COUNT(), thread_count()]
    hooks = [hooked(i)]
    rehook()
    same = address() == <void *>target, square(2) == &squares[2]
    numbers = shifted(1, i + 63), fused(x, 1 / x, -1), wide(1, i), length("ab"), square(i)[0]
    return counts, hooks + [hooked(i)], same, numbers, name(i), COMPILER(i), two_bumps()

def is_inlined():
    cdef void *first = CALLER()
    return int(first == CALLER())
"""
SHOWN = (
    [1, 50, 51, 51, 1, 2, 1],
    [30, -3],
    (True, True),
    (4, 49 * (1 / 49) - 1, 2**64 // 3, 12, 9),
    b"d",
    5,
    5352,
)

needs_clang = pytest.mark.skipif(find_clang() is None, reason="clang is not installed")


@pytest.fixture
def build(tmp_path, monkeypatch):
    def build():
        (tmp_path / "state.h").write_text(HEADER)
        (outside := tmp_path / "outside.c").write_text("int outside(int x) { return 10 * x; }\n")
        (source := tmp_path / "state.pyx").write_text(SOURCE)
        flags = ["-fvisibility=hidden"]
        built = module.build(
            source, "state", module.Options(sources=[outside], extra_compile_args=flags)
        )
        module.execute(built.data, loaded := types.ModuleType("state"))
        return built, loaded

    monkeypatch.setenv("CC", "gcc")
    return build


@needs_clang
@on_x86_64
def test_inlined_wrappers_share_their_state_and_are_rebuilt_with_no_compiler(build, tmp_path):
    built, loaded = build()
    assert (loaded.is_inlined(), loaded.shown(49, 3)) == (1, SHOWN)
    module.write(built, tmp_path, "state")
    (tmp_path / "state.h").unlink()
    variables = {"PATH": "", "CC": "", "HOTLOOP_ISA": "sse4", "HOTLOOP_CACHE_DIR": "off"}
    command = [
        sys.executable,
        "-c",
        "import state; print((state.is_inlined(), state.shown(49, 3)))",
    ]
    shown = subprocess.check_output(command, cwd=tmp_path, env=os.environ | variables, text=True)
    assert shown == f"{(1, SHOWN)}\n"


def test_wrappers_are_called_if_clang_fails(build, monkeypatch):
    monkeypatch.setenv("HOTLOOP_CLANG", "false")
    _, loaded = build()
    assert (loaded.is_inlined(), loaded.shown(49, 3)) == (0, SHOWN)
