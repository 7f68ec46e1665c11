"""The C compiler and its arguments. Each run is a list of arguments, and no shell sees it."""

from __future__ import annotations

import contextlib
import enum
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hotloop._cython.options import Options
from hotloop._cython.shim import cache, messages
from hotloop._cython.shim.messages import ShimError

#: As Python builds its extensions, and with calls that go straight to other libraries.
_FLAGS = ["-O2", "-fwrapv", "-fPIC", "-DNDEBUG", "-fno-plt"]
#: The compiler reads these by itself.
_SEARCH_VARIABLES = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"]
#: Flags that would make errors of the warnings about a shim, or hide the errors that it asks for.
_WARNING_FLAG = re.compile(r"-w|-pedantic.*|-W(?!no-|[lpa],).*")
#: A project's list of exported symbols has its `PyInit` function, and would hide the wrappers.
_EXPORTS_FLAG = re.compile(r"-Wl,--?version-script[,=][^,]*")
#: Only messages in plain text can be read.
_FORMAT_FLAG = re.compile(r"-fdiagnostics-format=.*")
_CPP_SUFFIXES = (".cc", ".cpp", ".cxx", ".C")
#: With this flag the compiler instantiates templates, and makes no code of them.
SYNTAX_ONLY = "-fsyntax-only"


class Purpose(enum.Enum):
    """Why a shim is compiled."""

    #: Its object file is only read.
    PROBES = enum.auto()
    #: Its object file is linked.
    WRAPPERS = enum.auto()
    #: Only its errors count, since a build system will compile it again.
    CHECK = enum.auto()


class Run(NamedTuple):
    #: The file that it made, unless it failed.
    product: bytes | None
    messages: str
    inputs: cache.Inputs


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="hotloop-") as folder:
            yield Path(folder)
    except OSError as error:
        raise ShimError(f"the C compiler's files cannot be written or read: {error}") from None


def _variable(name: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(name, ""))
    except ValueError as error:
        raise ShimError(f"the variable {name} cannot be split into words: {error}") from None


def _find_compiler(given: Sequence[str], names: Sequence[str]) -> list[str]:
    command = given or [next(filter(shutil.which, names), names[0])]
    if (path := shutil.which(command[0])) is None:
        raise messages.no_compiler(command[0], "there is no such program")
    return [os.path.abspath(path), *command[1:]]


def _python_includes() -> list[str]:
    """Python's headers, and NumPy's, which are found without importing it."""
    folders = [sysconfig.get_path("include"), sysconfig.get_path("platinclude")]
    if (numpy := importlib.util.find_spec("numpy")) and numpy.origin:
        folders.append(os.path.join(os.path.dirname(numpy.origin), "_core", "include"))
    return list(dict.fromkeys(folders))


def _absolute(paths: Sequence[Path]) -> list[str]:
    """No such path can be taken for an option."""
    return list(dict.fromkeys(map(os.path.abspath, paths)))


class Toolchain:
    """`home` is the module's folder, and `root` the one that its top-level package lies in."""

    #: That of the shim, as the flag `-x` names it.
    language = "c"
    #: The variables that give the compiler and its flags, and its usual names.
    _VARIABLES = ("CC", "CFLAGS")
    _NAMES = ("cc", "gcc", "clang")

    def __init__(self, options: Options, home: Path, root: Path) -> None:
        compiler, flags = map(_variable, self._VARIABLES)
        self._compiler = _find_compiler(options.compiler or compiler, self._NAMES)
        self._header_folders = _absolute([home, *options.include_dirs])
        self._library_folders = _absolute(options.library_dirs)
        environment = [*_variable("CPPFLAGS"), *(flags or _variable("CFLAGS"))]
        self._compile_flags = [
            *_FLAGS,
            # Cython's C file lies beside its source, so a quoted name is looked for there first.
            *("-iquote", os.path.abspath(home)),
            *(f"-I{folder}" for folder in _absolute(options.include_dirs)),
            # `__FILE__` would otherwise tie what is built to the project's place.
            f"-ffile-prefix-map={os.path.abspath(root)}=.",
            *environment,
            *(f"-D{macro}" for macro in options.define_macros),
            *(f"-U{macro}" for macro in options.undef_macros),
            *options.extra_compile_args,
            *(f"-I{folder}" for folder in _python_includes()),
        ]
        has_cpp_files = any(source.suffix in _CPP_SUFFIXES for source in options.sources)
        self._has_cpp = has_cpp_files or self.language == "c++"
        runtime = ["stdc++"] if has_cpp_files and self.language == "c" else []
        self._link_flags = [
            *_absolute(options.extra_objects),
            *(f"-L{folder}" for folder in self._library_folders),
            *_variable("LDFLAGS"),
            *(f"-l{name}" for name in [*options.libraries, *runtime, "m"]),
            *options.extra_link_args,
        ]
        status = os.stat(self._compiler[0])
        # A flag may hold a relative path.
        has_flags = any([environment, options.extra_compile_args, options.extra_link_args])
        #: All that decides what a C file is compiled to, apart from the files that are read.
        self.key = [
            [self._compiler, status.st_size, status.st_mtime_ns, os.getcwd() if has_flags else ""],
            [os.environ.get(name) for name in _SEARCH_VARIABLES],
            self._compile_flags,
        ]
        self.link_key = [self.key, self._link_flags]

    def compile_source(self, source: str, scratch: Path) -> Run:
        return self._compile(source, self._compile_flags, scratch)

    def compile_shim(self, text: str, scratch: Path, purpose: Purpose) -> Run:
        source = scratch / "hotloop-shim.c"
        source.write_text(text, encoding="utf-8", errors="surrogateescape")
        level = ["-O0"] if purpose is Purpose.PROBES else []
        return self._compile(str(source), [*self.shim_flags(), *level], scratch)

    def shim_flags(self) -> list[str]:
        return [*(it for it in self._compile_flags if not _WARNING_FLAG.fullmatch(it)), "-fno-lto"]

    def preprocess(self, text: str, scratch: Path) -> str | None:
        """A shim's text with its headers and macros expanded, unless that fails."""
        source, output = scratch / "hotloop-shim.c", scratch / "expanded.i"
        source.write_text(text, encoding="utf-8", errors="surrogateescape")
        done = self._run([*self.shim_flags(), "-E", "-x", self.language, source], output)
        return os.fsdecode(output.read_bytes()) if done.returncode == 0 else None

    def search_path(self, scratch: Path) -> list[str]:
        """All the folders in which it looks for a header, in order."""
        arguments = [*self.shim_flags(), "-v", "-E", "-x", self.language, "-"]
        listed = self._run(arguments, scratch / "empty.i").stderr.partition("<...> search")[2]
        return [line.strip() for line in listed.partition("End of search")[0].splitlines()[1:]]

    def _compile(
        self, source: str, flags: Sequence[str], scratch: Path, *, is_read: bool = True
    ) -> Run:
        """Unless it `is_read`, what is made stays in `scratch` as `object.o`."""
        output, rule, start = scratch / "object.o", scratch / "object.d", time.time_ns()
        # These come last, to outrank the user's: messages in colour cannot be read.
        last = [f"-ffile-prefix-map={scratch}=.", "-fdiagnostics-color=never"]
        flags = [*(it for it in flags if not _FORMAT_FLAG.fullmatch(it)), *last]
        done = self._run([*flags, "-MD", "-MT", "made", "-MF", rule, "-c", source], output)
        is_made = done.returncode == 0
        read = _prerequisites(os.fsdecode(rule.read_bytes())) if is_made else []
        written = [path for path in read if Path(path).is_relative_to(scratch)]
        read = [path for path in read if path not in written]
        inputs = cache.observe(read, self._header_folders if is_made else (), start, written)
        product = (output.read_bytes() if is_read else b"") if is_made else None
        return Run(product, done.stderr, inputs)

    def link(self, objects: Sequence[bytes], flags: Sequence[str], scratch: Path) -> Run:
        """The messages name each symbol that no library has."""
        paths = [scratch / f"{number}.o" for number in range(len(objects))]
        for path, contents in zip(paths, objects, strict=True):
            path.write_bytes(contents)
        output, start = scratch / "shim.so", time.time_ns()
        # A name that the module's C defines means that definition, even if libc has one too.
        binding = [] if self._has_cpp else ["-Wl,-Bsymbolic"]
        checks = "-Wl,-z,defs,--warn-unresolved-symbols,--trace"
        given = [it for it in self._link_flags if not _EXPORTS_FLAG.fullmatch(it)]
        done = self._run(["-shared", *paths, *flags, *binding, *given, checks], output)
        # A member of an archive is written `ARCHIVE(MEMBER)`, or `(ARCHIVE)MEMBER`.
        read = {
            part for line in done.stdout.splitlines() for part in [line, *re.split("[()]", line)]
        }
        read = {it for it in read if os.path.isfile(it) and not Path(it).is_relative_to(scratch)}
        inputs = cache.observe(read, self._library_folders, start)
        return Run(output.read_bytes() if done.returncode == 0 else None, done.stderr, inputs)

    def _run(
        self, arguments: Sequence[str | Path], output: Path
    ) -> subprocess.CompletedProcess[str]:
        output.unlink(missing_ok=True)
        try:
            done = subprocess.run(
                [*self._compiler, *arguments, "-o", output],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=os.environ | {"LC_ALL": "C"},
                encoding="utf-8",
                errors="backslashreplace",
                check=False,
            )
        except OSError as error:
            raise messages.no_compiler(self._compiler[0], error.strerror or "") from None
        except ValueError as error:
            raise ShimError(f"the C compiler cannot be given its arguments: {error}") from None
        if done.returncode == 0 and not output.exists() and SYNTAX_ONLY not in arguments:
            raise messages.no_compiler(self._compiler[0], "it writes no output")
        return done


def _prerequisites(rule: str) -> list[str]:
    """The files in a rule for `make`."""
    words = re.findall(r"(?:\\[ #]|\S)+", rule.partition(":")[2].replace("\\\n", " "))
    return [re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words]
