"""Answers the front end's probes and links its wrappers, from the cache where it can."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hotloop._cython.options import Options, headers_of, is_shared_library, places_of
from hotloop._cython.shim import cache, cpp, inlining, messages
from hotloop._cython.shim.messages import ShimError
from hotloop._cython.shim.toolchain import Purpose, Run, Toolchain, scratch_folder

#: The name of a C function, and its texts in order of preference.
Piece = tuple[str, list[str]]

#: In an object file, a probe's answer follows its label, which is `=` and its name. The answer is
#: a record, or else another `=` and a C string.
_LABEL_BYTES = 40
_ANSWER_BYTES = 64

#: Room in the library for the folders of other libraries, which is filled in when it is loaded.
_RUN_PATH_ROOM = "/hotloop-run-path".ljust(4096, "/")
_MOST_PIECES = 16
_RUN_PATH_FLAG = re.compile(r"-Wl,(?:-rpath|--rpath|-R)[,=]([^,]*)")


class Library(NamedTuple):
    contents: bytes
    #: Where it finds other libraries. A relative folder starts at the module's root.
    run_path: list[str]
    #: The bytes of `contents` that are to hold those folders.
    room: tuple[int, int]
    #: The wrappers that can be inlined, or nothing.
    bitcode: bytes


class _Wrappers(NamedTuple):
    """A shim's wrappers, compiled."""

    #: The C that follows the preamble.
    texts: list[str]
    objects: list[bytes]
    bitcode: bytes
    inputs: cache.Inputs


class _Compiled(NamedTuple):
    run: Run
    accepted: list[str]
    #: The compiler's reason for each piece that has no text left.
    rejected: dict[int, str]


class Builder:
    """Serves one build of `source`, whose top-level package lies in `root`."""

    def __init__(self, source: Path, root: Path, options: Options) -> None:
        self._source, self._root, self._options = Path(os.path.abspath(source)), root, options
        #: The module's Cython files, as the front end last gave them.
        self._files: list[str] = []
        self._inputs: list[cache.Inputs] = []
        self._is_cpp = False
        self._clang = None if options.tier == "baseline" else inlining.find_clang()

    def answer(
        self, files: list[str], preamble: list[str], probes: list[Piece]
    ) -> dict[str, bytes | str]:
        """Each probe's answer, or the compiler's reason. `files` are the module's Cython files."""
        self._files, self._is_cpp = files, cpp.is_cpp(preamble)
        toolchain = self._toolchain(files, self._options_for(files))
        key = "answers", toolchain.key, preamble
        answers: dict[str, bytes | str]
        answers, inputs = cache.load(key) or ({}, [])
        if new := [probe for probe in probes if probe[0] not in answers]:
            run, _, rejected = _compile(toolchain, preamble, new, Purpose.PROBES)
            for index, (name, _) in enumerate(new):
                answers[name] = rejected.get(index) or _read_answer(run.product or b"", name)
            cache.store(key, answers, inputs := [run.inputs])
        self._inputs += inputs
        return answers

    def link(self, files: list[str], preamble: list[str], wrappers: list[Piece]) -> Library:
        self._files, self._is_cpp = files, cpp.is_cpp(preamble)
        options, run_path = self._split_run_path(self._options_for(files))
        toolchain = self._toolchain(files, options)
        sources = [*map(os.path.abspath, options.sources)]
        settings = toolchain.link_key, self._clang, sources, bool(run_path)
        key = "library", settings, preamble, wrappers
        if (found := cache.load(key)) is None:
            with self._compiled(toolchain, preamble, wrappers) as shim:
                contents, inputs = _link(toolchain, shim, wrappers, sources, bool(run_path))
            cache.store(key, *(found := ((contents, shim.bitcode), inputs)))
        (contents, bitcode), inputs = found
        self._inputs += inputs
        start = contents.find(_RUN_PATH_ROOM.encode())
        room = (start, start + len(_RUN_PATH_ROOM)) if start >= 0 else (0, 0)
        return Library(contents, run_path if start >= 0 else [], room, bitcode)

    @contextlib.contextmanager
    def _compiled(
        self, toolchain: Toolchain, preamble: list[str], wrappers: list[Piece]
    ) -> Iterator[_Wrappers]:
        """A C++ shim starts from the pieces that the module was last linked from."""
        if not self._is_cpp:
            yield _compile_wrappers(toolchain, preamble, wrappers, self._clang)
            return
        types = cpp.definitions_of(texts[0] for _, texts in wrappers)
        key = "pieces", toolchain.link_key, str(self._source), preamble, types
        found: tuple[tuple[set[str], list[bytes]], Any] = cache.load(key) or ((set(), []), [])
        (names, objects), inputs = found
        new = [it for it in wrappers if it[0] not in names]
        if new:
            # Wrappers that are no longer used stay, so after many edits it starts again.
            is_small = len(names) + len(new) < 2 * len(wrappers) and len(objects) < _MOST_PIECES
            added = _piece(toolchain, preamble, wrappers, new) if objects and is_small else None
            if added is None:
                run = _compile(toolchain, preamble, wrappers, Purpose.WRAPPERS).run
                names, new, objects, inputs = set(), wrappers, [run.product or b""], [run.inputs]
            else:
                objects.append(added)
        yield _Wrappers([], objects, b"", inputs[0])
        cache.store(key, (names | {name for name, _ in new}, objects), inputs)

    def as_text(
        self, files: list[str], preamble: list[str], wrappers: list[Piece]
    ) -> tuple[list[str], bytes]:
        """The C to follow the preamble, which the compiler accepts, and its bitcode."""
        self._is_cpp = cpp.is_cpp(preamble)
        toolchain = self._toolchain(files, self._options_for(files))
        key = "texts", toolchain.key, self._clang, preamble, wrappers
        if (found := cache.load(key)) is None:
            if self._is_cpp and not self._clang:
                run, texts, _ = _compile(toolchain, preamble, wrappers, Purpose.CHECK)
                shim = _Wrappers(texts, [], b"", run.inputs)
            else:
                shim = _compile_wrappers(toolchain, preamble, wrappers, self._clang)
            cache.store(key, *(found := ((shim.texts, shim.bitcode), [shim.inputs])))
        (texts, bitcode), inputs = found
        self._inputs += inputs
        return texts, bitcode

    def headers(self) -> list[str]:
        """The files that the compiler has read for this build."""
        return sorted({path for inputs in self._inputs for path in inputs.files})

    def remember(self, data: bytes) -> None:
        """Note what the data file was built from, for `is_current`."""
        with contextlib.suppress(ShimError):
            settings = self._files, self._is_cpp, self._flags(self._files)
            cache.store(self._build_key(data), settings, self._inputs)

    def is_current(self, data: bytes) -> bool:
        """Whether the compiler would make the shim of this data file again."""
        if (found := cache.load(self._build_key(data))) is None:
            return False
        (files, self._is_cpp, flags), _ = found
        try:
            return bool(flags == self._flags(files))
        except (ShimError, OSError):
            return False

    def _build_key(self, data: bytes) -> object:
        return "build", str(self._source), hashlib.sha256(data).hexdigest()

    def _flags(self, files: list[str]) -> str:
        options, run_path = self._split_run_path(self._options_for(files))
        key = self._toolchain(files, options).link_key
        return ascii([key, self._clang, [*map(str, options.sources)], run_path])

    def _options_for(self, files: list[str]) -> Options:
        """As in Cython, the comments of a cimported file count too."""
        options = self._options
        for file in files:
            options = options.with_comments(Path(file))
        return _with_libraries_by_name(options)

    def _toolchain(self, files: list[str], options: Options) -> Toolchain:
        """As in Cython, a folder is searched only if it has a header that a block names."""
        folders = [
            folder
            for file in map(Path, files)
            for header in headers_of(file)
            for folder in (file.parent, self._root)
            if os.path.isfile(folder / header)
        ]
        options = dataclasses.replace(options, include_dirs=[*options.include_dirs, *folders])
        kind = cpp.CppToolchain if self._is_cpp else Toolchain
        return kind(options, self._source.parent, self._root)

    def _split_run_path(self, options: Options) -> tuple[Options, list[str]]:
        """The library is loaded from memory, so the system cannot tell what `$ORIGIN` is."""
        flags = {flag: _RUN_PATH_FLAG.fullmatch(flag) for flag in options.extra_link_args}
        given = [*options.runtime_library_dirs, *(it[1] for it in flags.values() if it)]
        home = os.path.relpath(self._source.parent, self._root)
        folders = []
        for folder in filter(None, ":".join(given).split(":")):
            if origin := re.match(r"\$ORIGIN|\$\{ORIGIN\}", folder):
                folders.append(home + folder[origin.end() :])
            else:
                folders += places_of(Path(folder), options, self._root)
        for it in options.library_dirs:
            folders += places_of(it, options, self._root)
        others = [flag for flag in options.extra_link_args if not flags[flag]]
        return dataclasses.replace(options, extra_link_args=others), list(dict.fromkeys(folders))


def _with_libraries_by_name(options: Options) -> Options:
    """The linker would store the path of a shared library, which then could not move."""
    shared = [*filter(is_shared_library, options.extra_objects)]
    return dataclasses.replace(
        options,
        extra_objects=[it for it in options.extra_objects if it not in shared],
        library_dirs=[*(it.parent for it in shared), *options.library_dirs],
        libraries=[*(f":{it.name}" for it in shared), *options.libraries],
    )


def _text(preamble: Sequence[str], pieces: dict[int, str]) -> str:
    parts = [f"{messages.label('block', at)}\n{text}\n" for at, text in enumerate(preamble)]
    parts += [f"{messages.label('piece', at)}\n{text}\n" for at, text in pieces.items()]
    return "\n".join(parts)


def _compile(
    toolchain: Toolchain, preamble: list[str], pieces: list[Piece], purpose: Purpose
) -> _Compiled:
    """Compile the first text of each piece that the compiler accepts. A wrapper must have one."""
    texts = {index: list(alternatives) for index, (_, alternatives) in enumerate(pieces)}
    reasons: dict[int, str] = {}
    while True:
        with scratch_folder() as scratch:
            chosen = {index: left[0] for index, left in texts.items() if left}
            run = toolchain.compile_shim(_text(preamble, chosen), scratch, purpose)
        if run.product is not None:
            rejected = {index: reasons[index] for index, left in texts.items() if not left}
            return _Compiled(run, list(chosen.values()), rejected)
        complaints = messages.complaints(run.messages)
        if not complaints or complaints[0].culprit("piece") not in chosen:
            raise messages.failure_of(run.messages, "the header or the code of this block")
        for complaint in complaints:
            if (index := complaint.culprit("piece")) is not None and index in chosen:
                del chosen[index]
                reasons.setdefault(index, complaint.text)
                del texts[index][0]
                if purpose is not Purpose.PROBES and not texts[index]:
                    raise messages.contradiction(index, reasons[index])


def _compile_wrappers(
    toolchain: Toolchain, preamble: list[str], wrappers: list[Piece], clang: str | None
) -> _Wrappers:
    run, texts, _ = _compile(toolchain, preamble, wrappers, Purpose.WRAPPERS)
    plain = _Wrappers(texts, [run.product or b""], b"", run.inputs)
    text, names = _text(preamble, dict(enumerate(texts))), {name for name, _ in wrappers}
    if not clang or not (
        extra := inlining.prepare(clang, toolchain, text, plain.objects[0], names)
    ):
        return plain
    with scratch_folder() as scratch:
        source = text + extra.table if extra.names_statics else extra.table
        product = toolchain.compile_shim(source, scratch, Purpose.WRAPPERS).product
    if product is None:
        return plain
    objects = [product] if extra.names_statics else [*plain.objects, product]
    return _Wrappers([*texts, extra.table], objects, extra.bitcode, run.inputs)


def _piece(
    toolchain: Toolchain, preamble: list[str], wrappers: list[Piece], new: list[Piece]
) -> bytes | None:
    """The object file of the `new` ones among the wrappers, if it can stand beside the others'."""
    try:
        product = _compile(toolchain, preamble, new, Purpose.WRAPPERS).run.product or b""
    except ShimError as error:
        error.piece = None if error.piece is None else wrappers.index(new[error.piece])
        raise
    return product if cpp.stands_alone(product) else None


def _read_answer(contents: bytes, name: str) -> bytes:
    start = contents.find(f"={name}".encode())
    if start < 0:
        raise ShimError("the C compiler's output is not an object file that hotloop can read")
    if contents.startswith(b"=", end := start + 1 + len(name)):
        return contents[end + 1 : contents.index(b"\0", end)]
    return contents[start + _LABEL_BYTES : start + _LABEL_BYTES + _ANSWER_BYTES]


def _object_of(toolchain: Toolchain, source: str) -> tuple[bytes, list[cache.Inputs]]:
    """A further C file is compiled by itself, so that a new wrapper does not compile it again."""
    key = "object", toolchain.key, source
    if found := cache.load(key):
        return found
    if not os.path.isfile(source):
        raise ShimError(f"cannot find the C source {source}", setting=os.path.basename(source))
    with scratch_folder() as scratch:
        run = toolchain.compile_source(source, scratch)
    if run.product is None:
        raise messages.failure_of(run.messages, source)
    cache.store(key, run.product, [run.inputs])
    return run.product, [run.inputs]


def _link(
    toolchain: Toolchain,
    shim: _Wrappers,
    wrappers: list[Piece],
    sources: list[str],
    has_run_path: bool,
) -> tuple[bytes, list[cache.Inputs]]:
    objects = [_object_of(toolchain, source) for source in dict.fromkeys(sources)]
    flags = [f"-Wl,-rpath,{_RUN_PATH_ROOM}"] * has_run_path
    with scratch_folder() as scratch:
        run = toolchain.link([*shim.objects, *(it for it, _ in objects)], flags, scratch)
    if run.product is None:
        raise messages.failure_to_link(run.messages)
    if toolchain.language == "c++":
        cpp.check_libraries(run.product, run.inputs.files)
    _check_symbols(run.messages, wrappers)
    return run.product, [shim.inputs, run.inputs, *(it for _, inputs in objects for it in inputs)]


def _check_symbols(output: str, wrappers: list[Piece]) -> None:
    """What no library has must be in the process, as Python's own functions are."""
    import ctypes

    process = ctypes.CDLL(None)
    for symbol, user in messages.undefined_symbols(output):
        with contextlib.suppress(AttributeError):
            process[symbol]
            continue
        word = re.compile(rf"\b{re.escape(symbol)}\b")
        suspects = [at for at, (_, texts) in enumerate(wrappers) if word.search(texts[0])]
        suspects += [at for at, (name, _) in enumerate(wrappers) if name == user]
        remedy = "name its library or its C file in a comment: `# distutils: libraries = NAME`"
        if "cxx11" in symbol or "std::__1" in symbol:
            remedy += ". It must have been built with this compiler's standard library and ABI"
        message = f"no library has the symbol `{symbol}`"
        raise ShimError(message, help=remedy, piece=suspects[0] if suspects else None)
