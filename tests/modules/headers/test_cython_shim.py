"""When the C compiler runs, what is refused, and what a module with a shim needs afterwards."""

import os
import shlex
import shutil
import subprocess
import sys
import textwrap
import types
from pathlib import Path

import pytest

from hotloop import CompileError
from hotloop._cli import main
from hotloop._cython import jobs, module
from support import on_x86_64

STORED = Path(__file__).parents[2] / "stored"
BLOCK = "cdef extern from 'mine.h':\n    "
HEADER = """
#include <setjmp.h>
struct pair { int first; struct { int inner; } nested; };
typedef double real;
int two(int, int);
int nowhere(void);
extern jmp_buf buffer;
#define GUARD() setjmp(buffer)
#define RESET(x) ((x) = 0)
#define QUOTE(x) #x
struct pair *first_pair(void);
double half(void);
"""


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text))
        return tmp_path / name

    return write


@pytest.fixture
def runs(write, monkeypatch):
    """Gives how often the compiler has run since it was last asked."""
    log = write("log", "")
    program = write("counting-cc", f'#!/bin/sh\necho >> {shlex.quote(str(log))}\nexec gcc "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("CC", shlex.quote(str(program)))

    def count():
        lines = log.read_text().count("\n")
        log.write_text("")
        return lines

    return count


def load(source, **options):
    job = jobs.plan(source, module.Options(tier="baseline", **options), None)
    built = module.build(source, job.name, job.options)
    module.execute(built.data, loaded := types.ModuleType(job.name), built.root)
    return loaded


def python(folder, script, **variables):
    environment = os.environ | {"CC": "no-such-compiler", "HOTLOOP_CACHE_DIR": "off"} | variables
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("text", "message", "line"),
    [
        ("\ncdef extern from 'absent.h':\n    int A\nx = A", "find the header `absent.h`", 2),
        ("cdef extern from *:\n    'int a = ;'\n    int a\nx = a", "expected expression", 1),
        (BLOCK + "enum:\n        ABSENT\nx = ABSENT", "'ABSENT' undeclared", 3),
        (BLOCK + "ctypedef int absent_t\ncdef absent_t x", "absent_t", 2),
        (BLOCK + "ctypedef int real\ncdef real x", "has a floating-point number", 2),
        (BLOCK + "struct absent:\n        int a\ncdef absent x", "incomplete", 2),
        (BLOCK + "struct pair:\n        int last\ncdef pair p\np.last = 1", "no member", 3),
        (BLOCK + "struct pair:\n        char *nested\ncdef pair p\nx = p.nested", "a struct", 3),
        (BLOCK + "void absent()\nabsent()", "implicit declaration", 2),
        (BLOCK + "int two(int)\nx = two(1)", "too few arguments", 2),
        (BLOCK + "void two(char *, int)\ntwo('a', 1)", "integer from pointer", 2),
        (BLOCK + "int nowhere()\nx = nowhere()", "no library has the symbol `nowhere`", 2),
        (f"# distutils: libraries = absent\n{BLOCK}void nowhere()\nnowhere()", "libabsent", 1),
        ("\n# distutils: sources = absent.c\nx = 1", "cannot find the C source", 2),
        (BLOCK + "void RESET(int)\ncdef int i\nRESET(i + 1)", "needs a C variable", 2),
        (BLOCK + "char *QUOTE(int)\ncdef int i\nx = QUOTE(i)", "uses the text of its argument", 4),
        (BLOCK + "int *first_pair()\nx = first_pair()[1]", "its header has another pointer", 3),
        (BLOCK + "int half()\nx = half() << 1", "not defined for `double`", 3),
        (BLOCK + "bint GUARD()\nx = GUARD()", "its caller's frame", 2),
    ],
)
def test_a_contradiction_is_reported_at_its_declaration(write, text, message, line):
    write("mine.h", HEADER)
    with pytest.raises(CompileError, match=message) as raised:
        load(write("bad.pyx", text + "\n"))
    assert f"bad.pyx:{line}:" in str(raised.value)
    assert len(str(raised.value).splitlines()) <= 10


def test_only_a_module_that_uses_a_header_needs_a_compiler(write, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    write("other.pxd", BLOCK + "ctypedef int count\n    int toupper(int)\nctypedef char small\n")
    text = """
        from other cimport *
        from libc.math cimport floor
        cdef extern from "<math.h>":
            double cbrt(double)
        def f(small count): return cbrt(floor(count))
    """
    assert load(write("own.pyx", text)).f(8) == 2
    source = write("user.pyx", "from other cimport toupper\nx = toupper(97)\n")
    with pytest.raises(CompileError, match=r"(?s)other\.pxd:3.*install gcc.*--trust-declarations"):
        load(source)
    assert load(source, trust_declarations=True).x == 65


def test_trusted_declarations_are_taken_as_written(write, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    text = BLOCK + "ctypedef struct result:\n        int quotient, rest\n    result div(int, int)\n"
    loaded = load(write("exact.pyx", text + "x = div(7, 2)\n"), trust_declarations=True)
    assert loaded.x == {"quotient": 3, "rest": 1}
    with pytest.raises(CompileError, match="`MACRO` is in no library"):
        load(write("macro.pyx", BLOCK + "int MACRO\nx = MACRO\n"), trust_declarations=True)


def test_a_trusted_declaration_is_found_in_the_library_that_its_file_names(write, tmp_path):
    part = write("part.c", "int seven(void) { return 7; }\n")
    subprocess.run(["gcc", "-shared", part, "-o", tmp_path / "libseven.so"], check=True)
    write("pkg/__init__.py", "")
    write("pkg/inner.pxd", f"# distutils: libraries = seven\n{BLOCK}int seven()\n")
    write("pkg/outer.pxd", "from .inner cimport seven\n")
    source = write("named.pyx", "from pkg cimport outer\nx = outer.seven()\n")
    assert load(source, trust_declarations=True, library_dirs=[tmp_path]).x == 7


def test_a_flag_that_changes_the_types_of_c_is_refused(write):
    with pytest.raises(CompileError, match="-funsigned-char is not supported"):
        load(write("chars.pyx", "cdef char c = 1\n"), extra_compile_args=["-funsigned-char"])


def test_a_c_source_keeps_its_own_function_where_libc_has_one_of_that_name(write):
    write("own.c", "int step(int x) { return x + 1; }\n")
    text = "# distutils: sources = own.c\ncdef extern int step(int)\nx = step(1)\n"
    assert load(write("stepper.pyx", text)).x == 2


def test_a_constructor_runs_though_no_name_of_c_is_used(write, capfd):
    text = '__attribute__((constructor)) static void start(void) { write(1, "%s", 1); }'
    write("own.c", "#include <unistd.h>\n" + text % "a")
    load(write("first.pyx", "# distutils: sources = own.c\n"))
    load(write("second.pyx", f"cdef extern from *:\n    '''{text % 'b'}'''\n"))
    assert capfd.readouterr().out == "ab"


def test_the_compiler_runs_again_only_for_a_changed_header(write, runs, tmp_path):
    def build(body):
        declarations = "cdef extern from 'outer.h':\n    int A\n    int plus(int)\n"
        source = write("edited.pyx", f"{declarations}x = {body}\n")
        command = [
            sys.executable,
            "-m",
            "hotloop",
            "build",
            "--tier=baseline",
            "-Ifirst",
            "-Isecond",
        ]
        environment = os.environ | {"HOTLOOP_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run(
            [*command, source], cwd=tmp_path, env=environment, capture_output=True
        )
        data, loaded = source.with_suffix(".hotloop").read_bytes(), types.ModuleType("edited")
        module.execute(data, loaded)
        return loaded.x, runs() > 0, b"up to date" in done.stdout

    optional = "#if __has_include(<optional.h>)\n#undef A\n#define A 4\n#endif\n"
    write("outer.h", f"#include <inner.h>\n#define plus(x) ((x) + A)\n{optional}")
    inner = write("second/inner.h", "#define A 1\n")
    assert build("plus(A)") == (2, True, False)
    assert build("plus(A)") == (2, False, True)
    assert build("plus(3 * A) + 10") == (14, False, False)
    before = inner.stat()
    inner.write_text("#define A 2\n")
    os.utime(inner, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert build("plus(3 * A) + 10") == (18, True, False)
    write("first/inner.h", "#define A 3\n")
    assert build("plus(3 * A) + 10") == (22, True, False)
    write("second/optional.h", "")
    assert build("plus(3 * A) + 10") == (26, True, False)
    write("first/inner.h", "#error A failed build leaves the previous module.\n")
    assert build("0 + A") == (26, True, False)


def test_sources_archives_macros_and_flags_in_a_folder_with_a_shells_signs(write, tmp_path):
    folder = "a b;$(touch x)#'c"
    write(f"{folder}/mine.h", "int own(void), archived(void);\n#define ALL (ONE + TWO + THREE)\n")
    write(f"{folder}/own.c", "int own(void) { return 10 * TWO; }\n")
    write("part.c", "int archived(void) { return 500; }\n")
    subprocess.run(["gcc", "-c", "-fPIC", "part.c"], cwd=tmp_path, check=True)
    subprocess.run(["ar", "rc", f"{folder}/libpart.a", "part.o"], cwd=tmp_path, check=True)
    write(f"{folder}/parts.pxd", f"# distutils: libraries = part\n{BLOCK}int archived()\n")
    comments = "# distutils: sources = own.c\n# distutils: define_macros = ONE=1 TWO=2\n"
    text = f"{comments}cimport parts\n{BLOCK}int ALL\n    int own()\n"
    source = write(f"{folder}/whole.pyx", text + "x = ALL + own() + parts.archived() + MORE\n")
    options = {"extra_compile_args": ["-DTHREE=3", "-Werror"], "compile_time_env": {"MORE": 7000}}
    assert load(source, library_dirs=[source.parent], **options).x == 7526


def test_flags_for_an_extension_module_do_not_break_its_shim(write):
    write("mine.h", "struct bits { int low : 3; };\n")
    exports = write("exports.map", "{ global: PyInit_*; local: *; };\n")
    text = "struct bits:\n        int low\ncdef bits b\nb.low = 7\nx = b.low\n"
    loaded = load(
        write("flagged.pyx", BLOCK + text),
        extra_compile_args=["-fdiagnostics-color=always", "-fdiagnostics-format=json"],
        extra_link_args=[f"-Wl,--version-script={exports}"],
    )
    assert loaded.x == -1


def test_a_project_builds_from_any_folder_and_can_then_move(write, tmp_path):
    """The system has an `error.h` too, which must not hide the project's."""
    write("first/pkg/__init__.py", "")
    write("first/pkg/error.h", "const char *where(void);\nint shared(void);\n")
    write("first/src/own.c", "const char *where(void) { return __FILE__; }\n")
    part = write("part.c", "int shared(void) { return 7; }\n")
    subprocess.run(["gcc", "-shared", part, "-o", tmp_path / "first/pkg/part.so.1"], check=True)
    text = """\
        # distutils: sources = src/own.c
        # distutils: extra_objects = pkg/part.so.1
        # distutils: extra_compile_args = -g
        cdef extern from "error.h":
            const char *where()
            int shared()
        x = where(), shared()
    """
    source = write("first/pkg/moved.pyx", text)
    assert main(["build", "-q", "--tier", "baseline", str(source)]) == 0
    assert os.fsencode(tmp_path) not in source.with_suffix(".hotloop").read_bytes()
    second = (tmp_path / "first").rename(tmp_path / "second")
    assert python(second, "from pkg.moved import x; print(x)") == "(b'./src/own.c', 7)\n"
    third = second.rename(tmp_path / "a:b")
    assert "is not searched, since it has a colon" in python(third, "import pkg.moved")


def test_a_source_distribution_has_the_c_files_that_a_module_names(write, tmp_path):
    write("pkg/mine.h", ""), write("src/own.c", "")
    write("pkg/fast.pyx", f"# distutils: sources = src/own.c\n{BLOCK}pass\n")
    script = """if True:
        from hotloop.build import cythonize
        from setuptools import setup
        modules = cythonize("pkg/*.pyx")
        setup(name="p", packages=[], ext_modules=modules, script_args=["-q", "egg_info"])
    """
    python(tmp_path, script)
    listed = (tmp_path / "p.egg-info/SOURCES.txt").read_text().split()
    assert {"pkg/fast.pyx", "pkg/mine.h", "src/own.c"} <= set(listed)


@on_x86_64
def test_a_shim_runs_and_is_rebuilt_with_no_compiler_and_no_headers(write, tmp_path):
    header = write(
        "mine.h", "typedef long big;\n#define SHIFT 40\n#define up(x, n) ((big)x << n)\n"
    )
    text = "ctypedef int big\n    int SHIFT\n    big up(int, int)\nx = up(3, SHIFT)\n"
    source = write("moved.pyx", BLOCK + text)
    assert main(["build", "-q", "--tier", "baseline", str(source)]) == 0
    header.unlink(), source.unlink()
    for variables in {}, {"HOTLOOP_ISA": "sse4"}:
        assert python(tmp_path, "import moved; print(moved.x)", **variables) == f"{3 << 40}\n"


@pytest.mark.parametrize("version", ["version_1", "version_2"])
def test_a_stored_module_with_extern_declarations_still_imports(tmp_path, version):
    """Version 1 read no header, and version 2 has a shim. Never replace those files."""
    shutil.copy(STORED / version / "externs.hotloop", tmp_path)
    loader = "from hotloop._hotloop import cython_load as __hotloop__\n\n__hotloop__(globals())\n"
    (tmp_path / "externs.py").write_text(loader)
    shown = python(tmp_path, "import externs; print(externs.shown)")
    if version == "version_2" and (sys.version_info[:2], sys.abiflags) != ((3, 11), ""):
        assert "compiled for Python 3.11" in shown
    else:
        assert (
            shown == {"version_1": "(65, 8, 7)\n", "version_2": "(65, 8, 7, 5, 3, 2.5)\n"}[version]
        )


def test_a_module_is_refused_beside_one_that_was_built_with_another_header(write, tmp_path):
    declarations = "struct pair:\n        int b\ncdef class Holder:\n    cdef pair held\n"
    write("base.pxd", BLOCK + declarations)
    base = write("base.pyx", "cdef class Holder:\n    def __init__(self): self.held.b = 4\n")
    user = write("user.pyx", "from base cimport Holder\ncdef Holder it = Holder()\nx = it.held.b\n")
    for fields, sources, shown in [("a, b", [base, user], "4"), ("b, a", [base], "has changed")]:
        write("mine.h", f"struct pair {{ int {fields}; }};\n")
        assert main(["build", "-q", "--tier", "baseline", *map(str, sources)]) == 0
        assert shown in python(tmp_path, "import user; print(user.x)").splitlines()[-1]


def test_a_build_reports_the_errors_of_all_its_functions(write):
    source = write("two.pyx", "cdef int f(): return 1.5\ncdef int g(int *p): return p\n")
    with pytest.raises(CompileError, match=r"(?s)two\.pyx:1.*two\.pyx:2"):
        load(source)


def test_a_loose_declaration_computes_as_its_header_does(write):
    text = '''
        cdef extern from *:
            """
            #define DIVIDE(a, b) ((a) / (b))
            static long long same(long long x) { return x; }
            static double real(double x) { return x; }
            static int grid[2][3] = {{1, 2, 3}, {4, 5, 6}};
            static void set(int x) { grid[0][0] = x; }
            """
            double DIVIDE(double, double)
            long same(int)
            double real(float)
            int **grid
            int set(int)
        def f(int a, int b):
            set(9)
            return DIVIDE(a, b), same(5000000000), real(16777217), grid[1][2], grid[0][0]
    '''
    assert load(write("loose.pyx", text)).f(7, 2) == (3.0, 5000000000, 16777217.0, 6, 9)


def test_a_loose_declaration_narrows_as_in_cython_but_skips_no_loop(write):
    """Cython's build gives 0 and 12 too. It gives an empty list, and ours is Python's."""
    text = '''
        cdef extern from *:
            """
            typedef unsigned index_t;
            struct bits { unsigned long long wide : 40; };
            static long long large(void) { return 1LL << 40; }
            """
            ctypedef int index_t
            struct bits:
                int wide
            bint large()
        def f(long n):
            cdef bits held
            cdef index_t i
            held.wide = n
            return 1 if large() else 0, held.wide * 2, [i for i in range(2, -1, -1)]
    '''
    assert load(write("accidents.pyx", text)).f(2**39 + 6) == (0, 12, [2, 1, 0])
