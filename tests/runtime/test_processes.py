"""Threads, fork, signals and the optimiser, in real processes."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import hotloop as hl
from support import PRELUDE, PRELUDES, finish, on_x86_64, python, start

needs_two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
in_each_language = pytest.mark.parametrize("prelude", PRELUDES.values(), ids=PRELUDES)


def optimizers(marker):
    """The live optimiser processes that were started with `marker` on their module path."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            words = path.read_bytes().split(b"\0")
        except OSError:
            continue
        if os.fsencode(marker) in words:
            found.append(int(path.parent.name))
    return found


def marked(marker, prelude=PRELUDE):
    """A prelude whose optimiser `optimizers` finds."""
    return f"import sys; sys.path.append({str(marker)!r})\n" + prelude


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@in_each_language
def test_import_and_small_calls_start_nothing_and_import_no_compiler(prelude):
    # A loop that calls C is timed, and among many calls one might be held up.
    calls = 3 if prelude == PRELUDES["cython"] else 2000
    script = f"""
        kernel, x = wave(), np.ones(100)
        for _ in range({calls}):
            kernel(x)
        print(len(os.listdir("/proc/self/task")),
              {{"llvmlite", "threadpoolctl"}} & set(sys.modules))
    """
    assert python(script, prelude) == "1 set()"


def test_a_first_result_imports_little_beyond_what_numpy_has():
    # `pathlib` alone takes twice as long to import as hotloop does.
    script = """
        import sys, numpy as np
        before = set(sys.modules)
        import hotloop as hl
        hl.ElementwiseKernel("T x", "T y", "y = x")(np.ones(3))
        print(*(name for name in set(sys.modules) - before if not name.startswith("hotloop")))
    """
    assert set(python(script, "").split()) <= {"__future__"}


def test_small_calls_move_to_optimized_code_by_themselves():
    script = """
        kernel, x = wave(), np.ones(8)
        first = kernel(x)
        while "tier: optimized" not in str(kernel.explain(x)):
            assert (kernel(x) == first).all()
            time.sleep(0.01)
        print((kernel(x) == first).all())
    """
    assert python(script, PATH="") == "True"


def test_a_large_call_waits_for_optimized_code_and_uses_the_pool():
    script = """
        kernel = wave()
        run_parallel(kernel)
        print(workers(), kernel.explain(np.ones(1 << 20)))
    """
    output = python(script, HOTLOOP_NUM_THREADS=3)
    assert output.startswith("2 wave")
    assert "tier: optimized" in output
    assert "threads: 3" in output


def test_a_few_costly_elements_go_parallel():
    script = """
        operation = "y = x; for (int k = 0; k < n; k++) y = cos(y);"
        spin = hl.ElementwiseKernel("T x, int32 n", "T y", operation)
        print(np.allclose(spin(np.ones(200), 30_000), 0.7390851332), workers())
    """
    assert python(script, HOTLOOP_NUM_THREADS=2) == "True 1"


@needs_two_cpus
@pytest.mark.parametrize(
    ("language", "bind"), [("snippet", "none"), *((language, "cores") for language in PRELUDES)]
)
def test_the_callers_affinity_never_changes(language, bind):
    script = """
        before = os.sched_getaffinity(0)
        def check():
            assert os.sched_getaffinity(0) == before
        run_parallel()
        check()
        in_child(check)
        masks = [os.sched_getaffinity(int(task)) for task in os.listdir("/proc/self/task")]
        print(all(mask <= before for mask in masks), min(map(len, masks)) == 1)
    """
    assert python(script, PRELUDES[language], HOTLOOP_BIND=bind) == f"True {bind == 'cores'}"


@pytest.mark.parametrize("language", ["snippet", "cython"])
def test_parent_child_and_grandchild_are_all_parallel(language):
    script = """
        def generation(remaining):
            assert workers() == 0
            run_parallel()
            run_parallel(wave())
            assert workers() == 1
            if remaining:
                in_child(lambda: generation(remaining - 1))
            run_parallel()
        generation(2)
        print("done")
    """
    assert python(script, PRELUDES[language], HOTLOOP_NUM_THREADS=2) == "done"


#: Compiles with the optimiser. Functions have these tests in test_function_processes.py.
OPTIMIZE = {"snippet": "wave().optimize()(np.ones(3))", "cython": "load_waves('optimized')"}


@pytest.mark.parametrize("language", OPTIMIZE)
def test_fork_while_other_threads_compile_and_run(language):
    script = f"""
        stop = threading.Event()
        def compile_forever():
            while not stop.is_set():
                {OPTIMIZE[language]}
        def run_forever():
            while not stop.is_set():
                run_parallel()
        threads = [threading.Thread(target=f) for f in (compile_forever, run_forever)]
        for thread in threads:
            thread.start()
        for _ in range(5):
            time.sleep(0.013)
            in_child(lambda: (run_parallel(), run_parallel(wave())))
        stop.set()
        print("done")
    """
    assert python(script, PRELUDES[language], HOTLOOP_NUM_THREADS=2) == "done"


@in_each_language
def test_eight_callers_share_one_pool(prelude):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(8) as executor:
            list(executor.map(lambda _: run_parallel(), range(24)))
        print(workers())
    """
    assert python(script, prelude, HOTLOOP_NUM_THREADS=3) == "2"


def test_the_pool_is_sized_by_the_mask_and_by_openmps_variable():
    script = "run_parallel(); print(hl.get_num_threads(), workers())"
    for prelude in PRELUDES.values():
        assert python(script, prelude, OMP_NUM_THREADS=1) == "1 0"
    assert python(script, OMP_NUM_THREADS=1, HOTLOOP_NUM_THREADS=4) == "4 3"
    assert python(script, HOTLOOP_NUM_THREADS=2, HOTLOOP_CALLER_WORKS=0) == "2 2"
    assert python("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); " + script) == "1 0"


@in_each_language
def test_a_call_runs_on_fewer_threads_when_the_system_refuses_one(prelude):
    script = """
        import resource
        kernel, x = wave(), np.linspace(0, 5, 1 << 20)
        with hl.num_threads(1):
            expected = kernel(x)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        limit = used + x.nbytes + (2 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))
        y = kernel(x)
        resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
        print(workers(), (y == expected).all())
    """
    assert python(script, prelude, HOTLOOP_NUM_THREADS=4) == "0 True"


def test_a_thread_with_the_smallest_stack_can_compile_and_run():
    script = """
        chain = "T f0(T x) { return x; }" + "".join(
            f"T f{k + 1}(T x) {{ if (x < 0) return 1; return f{k}(x) + 1; }}" for k in range(60)
        )
        table = "T t[4000]; for (int k = 0; k < 4000; k++) t[k] = x + k; y = t[(int)x]"
        def run():
            for operation in ["y = f60(x)", table, "y = pow(x, x) + tgamma(x)"]:
                kernel = hl.ElementwiseKernel("T x", "T y", operation, preamble=chain)
                print(kernel(np.ones(99, "f4"))[0], kernel.optimize()(np.ones(99, "f4"))[0])
            total = hl.ReductionKernel("T x", "T y", "x", "a + b", "y = a", "0").optimize()
            print(total(np.ones((600, 600)), axis=0)[0], total(np.ones((600, 600))))
        # From 3.14 on, Python keeps 48 KiB in reserve.
        threading.stack_size((64 if sys.version_info < (3, 14) else 112) << 10)
        threading.Thread(target=run).start()
    """
    assert [float(word) for word in python(script).split()] == [61, 61, 2, 2, 2, 2, 600, 360000]


@in_each_language
def test_idle_workers_sleep(prelude):
    script = """
        run_parallel()
        time.sleep(0.2)
        before = time.process_time()
        time.sleep(1)
        print(workers(), time.process_time() - before < 0.005)
    """
    assert python(script, prelude, HOTLOOP_NUM_THREADS=3) == "2 True"


def test_a_long_call_lets_other_threads_run():
    script = """
        wait = hl.ElementwiseKernel("", "raw int32 flag", "while (atomicAdd(&flag[0], 0) == 0) {}")
        flag = np.zeros(1, "i4")
        threading.Timer(0.05, flag.fill, [1]).start()
        print(wait(flag, size=1))
    """
    assert python(script) == "[1]"


#: Each is a kernel's output and operation, and the arguments of a call.
ENDLESS = {
    "one loop": ("T y", "y = x; while (y > 0) y = sqrt(y)", "np.ones(1)"),
    "a loop on each thread": ("T y", "y = x; for (;;) y = sin(y)", "np.ones(1 << 20)"),
    "many elements": (
        "raw T y",
        "if (sin(x + i) > 2) y[0] = 1",
        "np.broadcast_to(1.0, 1 << 50), np.ones(1)",
    ),
    "recursion": ("T y", "y = fibonacci(x)", "np.array([99])"),
}


@pytest.mark.parametrize("caller_works", [1, 0])
@pytest.mark.parametrize(("output", "operation", "arguments"), ENDLESS.values(), ids=ENDLESS)
def test_ctrl_c_ends_a_call_that_would_never_end(output, operation, arguments, caller_works):
    script = f"""
        preamble = "T fibonacci(T n) {{ return n < 2 ? 1 : fibonacci(n - 1) + fibonacci(n - 2); }}"
        kernel = hl.ElementwiseKernel("T x", {output!r}, {operation!r}, preamble=preamble)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        run_parallel()
        try:
            print("calling", flush=True)
            kernel({arguments})
        except KeyboardInterrupt:
            run_parallel()
            print("interrupted")
    """
    process = start(script, HOTLOOP_NUM_THREADS=2, HOTLOOP_CALLER_WORKS=caller_works)
    assert process.stdout.readline() == "calling\n"
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    assert finish(process) == ("interrupted", "")


def test_ctrl_c_reaches_a_cython_module_only_where_it_would_in_cython():
    script = """
        waves, done = load_waves(), np.zeros(40, "u1")
        signal.signal(signal.SIGALRM, lambda *_: os.kill(os.getpid(), signal.SIGINT))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def interrupt_once_begun():
            while not done.any():
                time.sleep(0.001)
            os.kill(os.getpid(), signal.SIGINT)
        try:
            threading.Thread(target=interrupt_once_begun).start()
            waves.nap(done)
            time.sleep(60)
        except KeyboardInterrupt:
            print(done.all())
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            waves.check_signals_forever()
        except KeyboardInterrupt:
            run_parallel()
            print("interrupted")
    """
    assert python(script, PRELUDES["cython"], HOTLOOP_NUM_THREADS=2) == "True\ninterrupted"


def test_a_handler_that_does_not_raise_lets_the_call_go_on():
    script = """
        flag = np.zeros(1, "i4")
        signal.signal(signal.SIGINT, lambda *_: flag.fill(7))
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        wait = hl.ElementwiseKernel("", "raw int32 flag", "while (atomicAdd(&flag[0], 0) == 0) {}")
        print(wait(flag, size=1))
    """
    assert python(script) == "[7]"


@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), signal.SIGKILL)"])
def test_nothing_outlives_the_interpreter(tmp_path, ending):
    script = f"""
        run_parallel()
        kernels = [wave() for _ in range(50)]
        for kernel in kernels * 2:
            kernel(np.ones(3))
        threading.Thread(target=run_parallel, daemon=True).start()
        print("busy", flush=True)
        signal.sigwait([signal.SIGUSR1])
        {ending}
    """
    prelude = "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])\n"
    with start(script, prelude + marked(tmp_path)) as process:
        assert process.stdout.readline() == "busy\n"
        assert len(optimizers(tmp_path)) == 2  # The queue and LLVM.
        process.send_signal(signal.SIGUSR1)
        assert process.communicate(timeout=60) == ("", "")
    assert process.returncode == (0 if ending == "pass" else -signal.SIGKILL)
    wait_until(lambda: not optimizers(tmp_path))


def test_exit_is_clean_while_daemon_threads_build_and_run_cython_modules(tmp_path):
    script = """
        def repeat(action):
            threading.Thread(target=lambda: [action() for _ in iter(int, 1)], daemon=True).start()
        load_waves("optimized")
        repeat(run_parallel)
        repeat(lambda: load_waves("optimized"))
        time.sleep(0.1)
    """
    assert python(script, marked(tmp_path, PRELUDES["cython"]), HOTLOOP_NUM_THREADS=2) == ""
    wait_until(lambda: not optimizers(tmp_path))


def test_the_thread_count_for_the_process_and_for_a_block():
    script = """
        hl.set_num_threads(5)
        seen = [hl.get_num_threads()]
        with hl.num_threads(2):
            run_parallel()
            other = threading.Thread(target=lambda: seen.append(hl.get_num_threads()))
            other.start(), other.join()
            seen += hl.get_num_threads(), workers()
        print(seen, hl.get_num_threads())
    """
    assert python(script) == "[5, 5, 2, 1] 5"
    with pytest.raises(ValueError, match="from 1 to"):
        hl.set_num_threads(0)
    with pytest.raises(TypeError):
        hl.set_num_threads(1.5)


@pytest.mark.parametrize("first", ["", "import threadpoolctl\n"])
def test_threadpoolctl_whichever_is_imported_first(first):
    script = """
        from threadpoolctl import threadpool_info, threadpool_limits
        print([pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "hotloop"])
        with threadpool_limits(1):
            run_parallel()
            print(hl.get_num_threads(), workers())
        print(hl.get_num_threads())
    """
    assert python(script, first + PRELUDE, HOTLOOP_NUM_THREADS=3).split() == ["[3]", "1", "0", "3"]


def test_a_bad_setting_gives_one_warning_and_the_default():
    output, errors = finish(
        start("run_parallel(); run_parallel(); print('ran')", HOTLOOP_TIER="fast")
    )
    assert output == "ran"
    assert errors.count("HOTLOOP_TIER") == 1


@on_x86_64
def test_info_is_the_same_from_both_commands():
    command = shutil.which("hotloop", path=Path(sys.executable).parent)
    environment = os.environ | {"HOTLOOP_NUM_THREADS": "3", "HOTLOOP_ISA": "sse4"}
    first, second = (
        subprocess.check_output([*program, "info"], env=environment, text=True)
        for program in ([command], [sys.executable, "-m", "hotloop"])
    )
    assert first == second
    for expected in [
        "sse4 (128-bit",
        "3, from HOTLOOP_NUM_THREADS",
        "llvmlite",
        "GPU:",
        "HOTLOOP_TIER=auto",
    ]:
        assert expected in first
