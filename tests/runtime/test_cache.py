"""The disk cache, in real processes."""

import os
import stat

import pytest

from support import NO_INTERPRETER, PRELUDE, finish, on_x86_64, python, start

#: Prints the tier of a first small call's program and a result, and then fills the cache.
SCRIPT = """
    preamble = "T f(T x) { return x * " + os.environ.get("FACTOR", "2") + "; }"
    kernel = hl.ElementwiseKernel("T x", "T y", "y = f(x)", preamble=preamble)
    x = np.ones(4)
    state = "warm" if "tier: optimized" in str(kernel.explain(x)) else "cold"
    print(state, kernel.optimize()(x)[0])
"""

#: The same for a function, whose code takes the same way into the cache.
FUNCTION_SCRIPT = """
    FACTOR, x = int(os.environ.get("FACTOR", "2")), np.ones(4)
    function = hl.njit(lambda x: x[0] * FACTOR)
    state = "warm" if "tier: optimized" in str(function.explain(x)) else "cold"
    print(state, function.optimize()(x))
"""

NO_OPTIMIZER = NO_INTERPRETER + PRELUDE


def entries(folder):
    return [path for path in folder.rglob("*") if path.is_file() and len(path.name) >= 32]


def command(folder, *arguments):
    script = f"from hotloop._cli import main; sys.exit(main({arguments!r}))"
    return python(script, HOTLOOP_CACHE_DIR=folder)


def test_a_warm_start_runs_optimized_code_without_the_optimizer(tmp_path):
    folder = tmp_path / "a folder"
    assert python(SCRIPT, HOTLOOP_CACHE_DIR=folder) == "cold 2.0"
    assert python(SCRIPT, NO_OPTIMIZER, HOTLOOP_CACHE_DIR=folder) == "warm 2.0"
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_the_cache_is_on_by_default(tmp_path):
    variables = {"HOTLOOP_CACHE_DIR": None, "XDG_CACHE_HOME": None, "HOME": tmp_path}
    assert [python(SCRIPT, **variables) for _ in range(2)] == ["cold 2.0", "warm 2.0"]
    assert len(entries(tmp_path / ".cache" / "hotloop")) == 1


@on_x86_64
def test_the_key_is_the_content_and_the_instruction_set(tmp_path):
    assert python(SCRIPT, HOTLOOP_CACHE_DIR=tmp_path) == "cold 2.0"
    assert python(SCRIPT, HOTLOOP_CACHE_DIR=tmp_path, FACTOR="3") == "cold 3.0"
    assert python(SCRIPT, HOTLOOP_CACHE_DIR=tmp_path, FACTOR="2 /* same */") == "warm 2.0"
    assert python(SCRIPT, HOTLOOP_CACHE_DIR=tmp_path, HOTLOOP_ISA="sse4") == "cold 2.0"


def test_an_error_in_cached_code_points_at_todays_line(tmp_path):
    script = """
        operation = "\\n" * int(os.environ["BLANK"]) + "y = x[i + 1]"
        try:
            hl.ElementwiseKernel("raw T x", "T y", operation).optimize()(np.ones(2), np.ones(2))
        except IndexError as error:
            print(error)
    """
    for blank in (0, 4):
        assert f"operation:{blank + 1}:" in python(script, HOTLOOP_CACHE_DIR=tmp_path, BLANK=blank)
    assert len(entries(tmp_path)) == 1


def test_32_processes_start_cold_at_once(tmp_path):
    scripts, folder = [SCRIPT, FUNCTION_SCRIPT], tmp_path / "new"
    processes = [start(script, HOTLOOP_CACHE_DIR=folder) for script in scripts * 16]
    assert {finish(process) for process in processes} <= {("cold 2.0", ""), ("warm 2.0", "")}
    assert len(entries(tmp_path)) == 2
    for script in scripts:
        assert python(script, NO_OPTIMIZER, HOTLOOP_CACHE_DIR=folder) == "warm 2.0"


@pytest.mark.parametrize("script", [SCRIPT, FUNCTION_SCRIPT], ids=["snippet", "function"])
def test_a_damaged_or_foreign_entry_is_recompiled_silently(tmp_path, script):
    python(script, HOTLOOP_CACHE_DIR=tmp_path / "other", FACTOR="5")
    python(script, HOTLOOP_CACHE_DIR=tmp_path / "ours")
    (entry,), (foreign,) = entries(tmp_path / "ours"), entries(tmp_path / "other")
    whole = entry.read_bytes()
    for damaged in [whole[: len(whole) // 2], bytes(len(whole)), foreign.read_bytes()]:
        entry.write_bytes(damaged)
        assert python(script, HOTLOOP_CACHE_DIR=tmp_path / "ours") == "cold 2.0"
        assert entry.read_bytes() == whole


@pytest.mark.parametrize(
    ("script", "home"),
    [(SCRIPT, None), (FUNCTION_SCRIPT, "/proc/self"), (SCRIPT, "/dev/null")],
    ids=["none", "read-only", "no folder"],
)
def test_it_works_without_a_home_to_write_to(script, home):
    assert python(script, HOTLOOP_CACHE_DIR=None, XDG_CACHE_HOME=None, HOME=home) == "cold 2.0"


def test_it_works_when_an_entry_cannot_be_written(tmp_path):
    # The limit stands in for a full disk. It starts once the optimiser has replied.
    script = """
        import resource
        kernel, later = wave(), wave()
        for _ in range(2):
            kernel(np.ones(4))
        while "tier: optimized" not in str(later.explain(np.ones(4, "f4"))):
            time.sleep(0.01)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))
        x = np.zeros(4)
        print(kernel.optimize()(x)[0], "tier: optimized" in str(kernel.explain(x)))
    """
    assert python(script, HOTLOOP_CACHE_DIR=tmp_path) == "0.0 True"
    assert len(entries(tmp_path)) == 1


def test_a_folder_that_others_can_write_is_not_used(tmp_path):
    python(SCRIPT, HOTLOOP_CACHE_DIR=tmp_path)
    os.chmod(tmp_path, 0o777)
    output, errors = finish(start(SCRIPT + FUNCTION_SCRIPT, HOTLOOP_CACHE_DIR=tmp_path))
    assert output == "cold 2.0\ncold 2.0"
    assert errors.count("writable by other users") == 1
    assert len(entries(tmp_path)) == 1


def test_the_command_shows_the_cache_and_clears_only_its_own_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    python(SCRIPT, HOTLOOP_CACHE_DIR=tmp_path)
    assert f"{tmp_path}: 1 entries" in command(tmp_path, "cache")
    assert command(tmp_path, "cache", "clear") == "removed 1 entries"
    assert "0 entries" in command(tmp_path, "cache", "show")
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert command("off", "cache").startswith("off")


def test_the_code_of_a_dropped_kernel_is_freed():
    script = """
        def executable_bytes():
            rows = [line.split() for line in open("/proc/self/maps")]
            spans = [row[0].split("-") for row in rows if "x" in row[1] and len(row) == 5]
            return sum(int(end, 16) - int(start, 16) for start, end in spans)
        before = executable_bytes()
        kernels = [wave(), wave().optimize()]
        for kernel in kernels:
            kernel(np.ones(3))
        during = executable_bytes()
        del kernels, kernel
        print(during > before, executable_bytes() == before)
    """
    assert python(script) == "True True"
