"""The options of a build, and the ``# distutils:`` comments that add to them."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import tokenize
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_SETTING = re.compile(r"#\s*distutils\s*:\s*(\w+)\s*=(.*)")
_QUOTED_HEADER = re.compile(r"""\s*cdef\s+extern\s+from\s+["']([^</"'][^"']*)["']""")
_CIMPORT = re.compile(r"\s*(?:from\s+([\w.]+)\s+)?cimport\s+([^#]*)")
_SHARED_LIBRARY = re.compile(r".*\.so(\.\d+)*")
_PACKAGE_MARKERS = ["__init__.py", "__init__.pyx", "__init__.pxd"]

_PATHS = ("include_dirs", "library_dirs", "sources", "extra_objects")
_WORDS = (
    "libraries",
    "runtime_library_dirs",
    "define_macros",
    "undef_macros",
    "extra_compile_args",
    "extra_link_args",
)


@dataclass(frozen=True)
class Options:
    """Those about C have the names and the meanings of an `Extension`'s."""

    include_dirs: Sequence[Path] = ()
    directives: Mapping[str, str] = field(default_factory=dict)
    tier: str = "optimized"
    libraries: Sequence[str] = ()
    library_dirs: Sequence[Path] = ()
    #: The folder that the module's top-level package is written to, if it is imported from there.
    output: Path | None = None
    #: A folder may start with ``$ORIGIN``, which is the module's own.
    runtime_library_dirs: Sequence[str] = ()
    #: Further C files.
    sources: Sequence[Path] = ()
    extra_objects: Sequence[Path] = ()
    #: Each is ``NAME`` or ``NAME=VALUE``.
    define_macros: Sequence[str] = ()
    undef_macros: Sequence[str] = ()
    extra_compile_args: Sequence[str] = ()
    extra_link_args: Sequence[str] = ()
    #: The C compiler's command, in place of ``CC``.
    compiler: Sequence[str] = ()
    #: Compile the module as C++, as a `# distutils: language = c++` comment does.
    is_cpp: bool = False
    #: Believe what `cdef extern` blocks declare, and read no header.
    trust_declarations: bool = False
    #: Further ``DEF`` constants.
    compile_time_env: Mapping[str, object] = field(default_factory=dict)
    #: What words in ``# distutils:`` comments stand for.
    aliases: Mapping[str, str | Sequence[str]] = field(default_factory=dict)

    def with_extension(self, extension: Any) -> Options:
        """Add the settings of a setuptools `Extension`, apart from its sources."""
        settings = {name: getattr(extension, name) for name in (*_PATHS, *_WORDS)}
        settings["sources"] = ()
        settings["define_macros"] = [
            name if value is None else f"{name}={value}" for name, value in extension.define_macros
        ]
        options = dataclasses.replace(self, is_cpp=self.is_cpp or extension.language == "c++")
        for name, values in settings.items():
            options = options._with(name, [*map(Path if name in _PATHS else os.fspath, values)])
        return options

    def with_comments(self, source: Path) -> Options:
        """Add what the comments at the top of a file say."""
        options = self
        for line in lines_of(source):
            if line.strip() and not line.lstrip().startswith("#"):
                break
            found = _SETTING.match(line.strip())
            if found and found[1] in (*_PATHS, *_WORDS):
                words = [it for word in _split(found[2]) for it in self._expanded(word)]
                values = [_locate(it, source) for it in words] if found[1] in _PATHS else words
                options = options._with(found[1], values)
        return options

    def _expanded(self, word: str) -> Sequence[str]:
        meaning = self.aliases.get(word, word)
        return [meaning] if isinstance(meaning, str) else meaning

    def _with(self, name: str, values: Sequence[object]) -> Options:
        known = tuple(getattr(self, name))
        # A flag can depend on the one before it, so only a whole repeated list is left out.
        if any(known[at : at + len(values)] == tuple(values) for at in range(len(known))):
            return self
        return dataclasses.replace(self, **{name: (*known, *values)})  # type: ignore[arg-type]


def _split(text: str) -> list[str]:
    """The words of ``a "b c"`` or of ``[a, "b c"]``."""
    text = text.strip()
    is_list = text.startswith("[") and text.endswith("]")
    between = "," if is_list else r"\s"
    words = re.findall(rf"""(?:"[^"]*"|'[^']*'|[^{between}])+""", text[1:-1] if is_list else text)
    # A comma at the end of a word is no part of it, though one within `-Wl,...` is.
    words = [word.strip().removesuffix(",") for word in words]
    return [re.sub(r"""^(["'])(.*)\1$""", r"\2", word) for word in words if word]


def _locate(word: str, source: Path) -> Path:
    """A path starts at the current folder, as in `setup.py`, or else in the file's packages."""
    folders = [Path(), Path(os.path.abspath(source.parent))]
    while is_package(folders[-1]):
        folders.append(folders[-1].parent)
    found = next((it / word for it in folders if os.path.exists(it / word)), Path(word))
    # A relative folder of libraries is one that moves with the module.
    return found if os.path.isabs(word) else Path(os.path.relpath(found))


def is_package(folder: Path) -> bool:
    is_marked = any((folder / marker).is_file() for marker in _PACKAGE_MARKERS)
    return is_marked and folder.name.isidentifier()


def is_shared_library(path: Path) -> bool:
    return _SHARED_LIBRARY.fullmatch(path.name) is not None


def headers_of(source: Path) -> list[str]:
    """The headers that a file's `cdef extern` blocks name by a relative path in quotes."""
    return [found[1] for found in map(_QUOTED_HEADER.match, lines_of(source)) if found]


def declaration_files(source: Path, folders: Sequence[Path]) -> list[Path]:
    """The `.pxd` files in `folders` that a module reads, by the look of its `cimport` lines."""
    found = [source, *filter(Path.is_file, [source.with_suffix(".pxd")])]
    for file in found:
        for line in filter(None, map(_CIMPORT.match, lines_of(file))):
            parent = (line[1] or "").lstrip(".")
            dots = len(line[1] or "") - len(parent)
            starts = Path(os.path.abspath(file)).parents[dots - 1 : dots] if dots else folders
            names = [f"{parent}.{it}" for it in re.findall(r"(?:^|[,(])\s*([\w.]+)", line[2])]
            for stem in (Path(*name.split(".")) for name in [parent, *names]):
                paths = (it / f"{stem}{end}" for it in starts for end in (".pxd", "/__init__.pxd"))
                if (path := next(filter(Path.is_file, paths), None)) and path not in found:
                    found.append(path)
    return found[1:]


def lines_of(source: Path) -> Iterator[str]:
    # If the file is built, the build says why it cannot be decoded.
    with contextlib.suppress(SyntaxError, UnicodeError, LookupError), tokenize.open(source) as file:
        yield from file


def path_from(root: Path, path: Path) -> str | None:
    """The way from `root` to a path, if the path is inside it or was given as a relative one."""
    if path.is_absolute() and not Path(os.path.abspath(path)).is_relative_to(root):
        return None
    relative = os.path.relpath(path, root)
    return "" if relative == os.curdir else relative


def places_of(folder: Path, options: Options, root: Path) -> list[str]:
    """Where a folder of libraries may be when the module is loaded: absolute, or from its root."""
    if (relative := path_from(root, folder)) is None:
        return [os.path.abspath(folder)]
    from_output = [] if options.output is None else [os.path.relpath(folder, options.output)]
    return [relative or os.curdir, *from_output]
