"""The crates depend on each other only as docs/architecture.md says."""

import graphlib
import re
import tomllib
from pathlib import Path

CRATES = Path(__file__).parents[2] / "crates"

ALLOWED = {
    "ir": set(),
    "rt": set(),
    "syntax": {"ir"},
    "lower": {"ir"},
    "snippet": {"ir", "lower"},
    "function": {"ir", "lower", "syntax"},
    "cython": {"ir", "lower", "syntax"},
    "races": {"ir"},
    "passes": {"ir", "races"},
    "emit": {"ir"},
    "jit": {"ir"},
    "driver": {
        "ir",
        "rt",
        "syntax",
        "lower",
        "snippet",
        "function",
        "cython",
        "races",
        "passes",
        "emit",
        "jit",
    },
    "py": {"driver", "rt"},
}


def dependencies(crate):
    return set(tomllib.loads((CRATES / crate / "Cargo.toml").read_text())["dependencies"])


def test_each_crate_imports_only_the_layers_below_it():
    assert {path.name for path in CRATES.iterdir()} == set(ALLOWED)
    for crate, allowed in ALLOWED.items():
        ours = {name[8:] for name in dependencies(crate) if name.startswith("hotloop-")}
        assert ours <= allowed, crate


def test_the_heavy_libraries_stay_in_one_crate_each():
    for library, owner in [("cranelift-codegen", "jit"), ("pyo3", "py")]:
        assert [crate for crate in ALLOWED if library in dependencies(crate)] == [owner]


def code_of(path):
    return re.sub(r"//.*", "", path.read_text())


def first_names(path):
    """The first name of each branch of a path, such as `a` and `c` in `{a::{b, x}, c}`."""
    inside = path.removeprefix("{").removesuffix("}")
    while "{" in inside:
        inside, count = re.subn(r"\{[^{}]*\}", "", inside)
        assert count, path
    return re.findall(r"(?:^|,)\s*(\w+)", inside)


def driver_imports():
    """For each top-level module of the driver, the others that it names."""
    source = CRATES / "driver" / "src"
    root = code_of(source / "lib.rs")
    homes = {module: module for module in re.findall(r"\bmod (\w+);", root)}
    imports = {module: set() for module in homes}
    for module, names in re.findall(r"pub use (\w+)::([^;]+);", root):
        if module in imports:
            homes |= dict.fromkeys(first_names(names), module)
    for path in source.rglob("*.rs"):
        parts = path.relative_to(source).with_suffix("").parts
        if parts == ("lib",):
            continue
        # The number of `super::` that lead from this file to the crate's root.
        climb = "super::" * (len(parts) - (parts[-1] == "mod"))
        for used in re.findall(rf"\b(?:crate::|{climb})(\{{[^;]*|\w+)", code_of(path)):
            imports[parts[0]] |= {homes.get(name) for name in first_names(used)} - {None, parts[0]}
    return imports


def test_the_drivers_modules_import_each_other_in_no_circle():
    imports = driver_imports()
    # One is named by its path, and the other only through names that the crate's root exports.
    assert {"specialise", "argument"} <= imports["launch"]
    graphlib.TopologicalSorter(imports).prepare()


def test_only_the_system_folder_knows_the_platform():
    # ISO C's allocator is the same everywhere.
    platform = re.compile(r"\blibc::(?!malloc|calloc|free)|\bstd::arch\b|\basm!|x86|\"/proc/")
    # Cython's runtime binds the C library for the modules that it loads.
    exempt = [CRATES / "rt/src/system", CRATES / "py/src/cython"]
    paths = [
        path for crate in ["rt", "driver", "py"] for path in CRATES.glob(f"{crate}/src/**/*.rs")
    ]
    portable = [path for path in paths if not any(map(path.is_relative_to, exempt))]
    assert [path for path in portable if platform.search(code_of(path))] == []


def test_no_unit_test_lies_in_a_crate_that_does_not_run_them():
    for crate in CRATES.iterdir():
        library = tomllib.loads((crate / "Cargo.toml").read_text()).get("lib", {})
        has_tests = any("#[test]" in path.read_text() for path in (crate / "src").rglob("*.rs"))
        assert library.get("test", True) == has_tests, crate.name
