"""``cythonize``, and the setuptools command that builds what it returns.

A built module is a `.py` file and a data file, so the wheel stays pure unless one has a shim. To
that end our modules leave `ext_modules` before any command runs, and become a step of `build`.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import glob
import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import setuptools
from setuptools.errors import CompileError

import hotloop
from hotloop import _hotloop
from hotloop._cython import builder, jobs, module
from hotloop._cython.options import headers_of, lines_of

_COMMAND = "build_hotloop"
_OFFERS_TO_C = re.compile(r"c(def|pdef|typedef)\s+(public|api)\b")

#: Options of Cython's function that concern only its C files, its messages or its own cache.
_WITHOUT_EFFECT = """
    annotate annotate_coverage_xml build_dir c_line_in_traceback cache capi_reexport_cincludes
    common_utility_include_dir depfile embedded_metadata emit_linenums errors_to_stderr
    evaluate_tree_assertions formal_grammar gdb_debug generate_pxi output_dir
    relative_path_in_code_position_comments shared_c_file_path shared_utility_features_disabled
    shared_utility_features_enabled shared_utility_qualified_name show_version timestamps
    use_listing_file verbose
"""


@dataclasses.dataclass(frozen=True)
class _Run:
    force: bool
    workers: int | None
    quiet: bool
    excludes_failures: bool


class _Module(setuptools.Extension):  # type: ignore[misc]
    def __init__(self, name: str, source: Path, options: module.Options, run: _Run) -> None:
        super().__init__(name, [])
        self.source, self.options, self.run = source, options, run

    def current_options(self) -> module.Options:
        """A `setup.py` may add to an extension's settings after `cythonize` has returned it."""
        more = tuple(map(Path, self.sources))
        options = self.options.with_extension(self)
        return dataclasses.replace(options, sources=(*options.sources, *more))


def cythonize(
    module_list: Any,
    exclude: str | Iterable[str] | None = None,
    nthreads: int = 0,
    aliases: Mapping[str, str | Sequence[str]] | None = None,
    quiet: bool = False,
    force: bool | None = None,
    language: str | None = None,
    exclude_failures: bool = False,
    show_all_warnings: bool = False,
    *,
    include_path: Iterable[str | os.PathLike[str]] = (),
    compiler_directives: Mapping[str, object] | None = None,
    compile_time_env: Mapping[str, object] | None = None,
    language_level: int | str | None = None,
    legacy_implicit_noexcept: bool | None = None,
    cplus: bool = False,
    tier: Literal["baseline", "optimized"] = "optimized",
    trust_declarations: bool = False,
    **others: object,
) -> list[setuptools.Extension]:
    """Return what to give `setup` as ``ext_modules``.

    `module_list` is a glob pattern, an `Extension`, or a list of them. An extension without a
    ``.pyx`` or ``.py`` source is returned as it is. `show_all_warnings` and the other
    options of Cython's function have no effect.
    """
    for name, value in others.items():
        if value and name.replace("annotate-fullc", "annotate") not in _WITHOUT_EFFECT.split():
            raise TypeError(f"cythonize() does not support the option {name!r}")
    given = {"language_level": language_level, "legacy_implicit_noexcept": legacy_implicit_noexcept}
    given = {name: value for name, value in given.items() if value is not None}
    directives = {
        name: str(value) for name, value in {**(compiler_directives or {}), **given}.items()
    }
    common = module.Options(
        include_dirs=tuple(map(Path, list(include_path) or [os.curdir])),
        tier=tier,
        trust_declarations=trust_declarations,
        compile_time_env=dict(compile_time_env or {}),
        aliases=dict(aliases or {}),
        is_cpp=language == "c++" or cplus,
    )
    excluded = {path.resolve() for it in _listed(exclude or ()) for path in _matches(it)}
    run = _Run(bool(force), nthreads or None, quiet, exclude_failures)
    extensions: list[setuptools.Extension] = []
    for item in _listed(module_list):
        is_pattern = isinstance(item, str | os.PathLike)
        template = setuptools.Extension("*", []) if is_pattern else item
        # Without Cython installed, setuptools has renamed an extension's `.pyx` sources.
        patterns = [item] if is_pattern else [_original(source) for source in item.sources]
        ours = [it for it in patterns if Path(it).suffix in (".pyx", ".py") or is_pattern]
        if not ours:
            extensions.append(item)
            continue
        if len(ours) > 1:
            raise ValueError(f"{item.name} has several Cython sources, and a module can have one")
        if not (sources := _matches(ours[0])):
            raise ValueError(f"{os.fspath(ours[0])!r} matches no file")
        options = dataclasses.replace(
            common.with_extension(template),
            directives=directives | getattr(template, "cython_directives", {}),
            sources=tuple(Path(it) for it in patterns if it not in ours),
        )
        for source in sources:
            if source.resolve() not in excluded:
                excluded.add(source.resolve())
                name = jobs.module_name(source) if "*" in template.name else template.name
                extensions.append(_Module(name, source, options, run))
                extensions[-1].depends = list(template.depends)
    _hook_into_setuptools()
    return extensions


def _listed(items: Any) -> list[Any]:
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]


def _matches(pattern: str | os.PathLike[str]) -> list[Path]:
    found = map(Path, sorted(glob.glob(os.fspath(pattern), recursive=True)))
    # A `.py` file beside a `.pyx` file of its name is an earlier build.
    return [it for it in found if it.suffix == ".pyx" or not it.with_suffix(".pyx").exists()]


def _original(source: str) -> str:
    stem, suffix = os.path.splitext(source)
    return f"{stem}.pyx" if suffix in (".c", ".cpp") and _matches(f"{stem}.pyx") else source


@functools.cache
def _hook_into_setuptools() -> None:
    """`cythonize` returns before there is a distribution, so it must meet it on the way."""
    run_commands = setuptools.Distribution.run_commands

    def adopt_and_run(distribution: Any) -> None:
        ours = [it for it in distribution.ext_modules or () if isinstance(it, _Module)]
        if ours:
            _adopt(distribution, ours)
        run_commands(distribution)

    setuptools.Distribution.run_commands = adopt_and_run


def _adopt(distribution: Any, ours: list[_Module]) -> None:
    # Whether setuptools looks for packages by itself depends on there being extensions.
    distribution.set_defaults()
    distribution.ext_modules = [it for it in distribution.ext_modules if it not in ours]
    distribution.has_pure_modules = lambda: True
    if "editable_wheel" in distribution.commands:
        top_level = [it.name for it in ours if "." not in it.name]
        distribution.py_modules = [*(distribution.py_modules or ()), *top_level]
    build: Any = distribution.get_command_class("build")
    build_ext: Any = distribution.get_command_class("build_ext")

    def run(command: Any) -> None:
        if distribution.ext_modules:
            command.get_finalized_command(_COMMAND).write_headers()
        build_ext.run(command)
        command.run_command(_COMMAND)

    distribution.cmdclass |= {
        "build": type("build", (build,), {"sub_commands": [*build.sub_commands, (_COMMAND, None)]}),
        "build_ext": type("build_ext", (build_ext,), {"run": run}),
        _COMMAND: type(_COMMAND, (_BuildModules,), {"modules": ours}),
    }


class _BuildModules(setuptools.Command):  # type: ignore[misc]
    modules: list[_Module]
    editable_mode = False

    def initialize_options(self) -> None:
        pass

    def finalize_options(self) -> None:
        pass

    def _jobs(self, in_place: bool) -> list[jobs.Job]:
        build_ext: Any = self.get_finalized_command("build_ext")
        output = None if in_place else Path(build_ext.build_lib)
        # What `setup.cfg` or the command line gives to `build_ext` holds for every extension.
        shared = setuptools.Extension("*", [], define_macros=build_ext.define or [])
        shared.undef_macros, shared.runtime_library_dirs = build_ext.undef or [], build_ext.rpath
        shared.libraries, shared.extra_objects = build_ext.libraries, build_ext.link_objects or []
        prefixes = sys.prefix, sys.base_prefix
        # It also adds the folders of this Python, which must not be stored in a module.
        shared.include_dirs = build_ext.include_dirs
        shared.library_dirs = [it for it in build_ext.library_dirs if not it.startswith(prefixes)]
        return [
            jobs.plan(it.source, it.current_options().with_extension(shared), output, it.name)
            for it in self._built()
        ]

    def _is_in_place(self) -> bool:
        build_ext: Any = self.get_finalized_command("build_ext")
        return bool(self.editable_mode or build_ext.inplace)

    def _built(self) -> list[_Module]:
        """In place, a pure-Python source has nowhere to go, and runs as it is."""
        return [it for it in self.modules if it.source.suffix == ".pyx" or not self._is_in_place()]

    def write_headers(self) -> None:
        """Extensions in C may include the headers of our modules, so those are built early too."""
        for job in self._jobs(self._is_in_place()):
            files = filter(Path.exists, [job.source, job.source.with_suffix(".pxd")])
            if any(_OFFERS_TO_C.match(line) for file in files for line in lines_of(file)):
                # What it needs may not be there yet. Any true error is met again.
                with contextlib.suppress(hotloop.CompileError):
                    options = dataclasses.replace(job.options, tier="baseline")
                    module.build(job.source, job.name, options, headers=job.source.with_suffix(""))

    def run(self) -> None:
        planned = self._jobs(self._is_in_place())
        for job in planned:
            # `build_py` has copied a pure-Python source to where its loader goes.
            if job.loader.exists() and job.loader.read_bytes() == job.source.read_bytes():
                job.loader.unlink()
        run = self.modules[0].run
        failures = builder.build_all(planned, force=run.force, workers=run.workers, quiet=run.quiet)
        if failures and not run.excludes_failures:
            raise CompileError(f"{failures} of {len(planned)} Cython modules failed to build")
        for job in planned:
            if job.source.suffix == ".py" and not job.loader.exists():
                job.folder.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(job.source, job.loader)
        built = [job.data.read_bytes() for job in planned if job.data.exists()]
        if any(map(_hotloop.cython_has_shim, built)):
            self._tag_for_this_platform()

    def _tag_for_this_platform(self) -> None:
        """A shim serves only the Python and the machine whose headers it was compiled with."""
        distribution: Any = self.distribution
        distribution.has_ext_modules = lambda: True
        if (wheel := distribution.command_obj.get("bdist_wheel")) is not None:
            wheel.root_is_pure = False

    def get_outputs(self) -> list[str]:
        return [str(path) for job in self._jobs(False) for path in (job.loader, job.data)]

    def get_output_mapping(self) -> dict[str, str]:
        if not self._is_in_place():
            return {}
        in_place = [str(path) for job in self._jobs(True) for path in (job.loader, job.data)]
        return dict(zip(self.get_outputs(), in_place, strict=True))

    def get_source_files(self) -> list[str]:
        folders = {it.source.parent for it in self.modules}
        files = [it.source for it in self.modules]
        files += [path for folder in folders for path in folder.glob("*.px[di]")]
        c_files = [file.parent / header for file in files for header in headers_of(file)]
        c_files += [path for it in files for path in module.Options().with_comments(it).sources]
        c_files += [Path(path) for it in self.modules for path in it.current_options().sources]
        c_files += [Path(path) for it in self.modules for path in it.depends]
        return sorted({os.path.normpath(it) for it in [*files, *filter(os.path.isfile, c_files)]})
