//! Our own `.pxd` files for the C library, NumPy and Python's C API, on 64-bit Linux.
//!
//! They state true layouts and values, so that no header need be read. A macro is a constant, an inline
//! function, or another name for a function that a library exports.

pub mod libcpp;

macro_rules! modules {
    ($($name:literal $file:literal [$($header:literal)*])*) => {
        /// Each module's name and text, and the headers that it stands for.
        const MODULES: &[(&str, &str, &[&str])] = &[$(($name, include_str!($file), &[$($header),*]),)*];
    };
}

modules! {
    "libc.math" "math.pxd" ["math.h" "cmath" "numpy/npy_math.h"]
    "libc.complex" "complex.pxd" ["complex.h"]
    "libc.stdlib" "stdlib.pxd" ["stdlib.h" "malloc.h"]
    "libc.string" "string.pxd" ["string.h" "strings.h" "memory.h"]
    "libc.stdint" "stdint.pxd" ["stdint.h" "inttypes.h" "stddef.h"]
    "libc.float" "float.pxd" ["float.h"]
    "libc.limits" "limits.pxd" ["limits.h"]
    "libc.stdio" "stdio.pxd" ["stdio.h"]
    "libc.time" "time.pxd" ["time.h" "sys/time.h"]
    "libc.errno" "system.pxd" ["errno.h" "signal.h" "sys/types.h"]
    "libcpp" "libcpp/root.pxd" []
    "numpy.math" "numpy_math.pxd" ["numpy/npy_math.h"]
    "numpy.random" "numpy_random.pxd" ["numpy/random/"]
    "posix.unistd" "unistd.pxd" ["unistd.h" "fcntl.h"]
    "numpy" "numpy.pxd" ["numpy/"]
    "cpython" "cpython.pxd" ["Python.h" "pythread.h" "pyport.h" "pymath.h"]
    "cpython.array" "array.pxd" []
    "cpython.datetime" "datetime.pxd" ["datetime.h"]
    "cpython.time" "clock.pxd" []
    "cython.view" "view.pxd" []
    "openmp" "openmp.pxd" ["omp.h"]
}

/// The text that declares a module, and the name that it goes by.
pub fn find(name: &str) -> Option<(&'static str, &'static str)> {
    let name = match name {
        "posix.stdlib" => "libc.stdlib",
        "posix.fcntl" => "posix.unistd",
        "posix.stdio" => "libc.stdio",
        "posix.strings" => "libc.string",
        "posix.types" | "libc.setjmp" | "libc.signal" => "libc.errno",
        "posix.time" => "libc.time",
        "libc.stddef" => "libc.stdint",
        // Python's own names, unlike those of these modules, have capitals.
        _ if name.strip_prefix("cpython.").is_some_and(|inner| !inner.contains('.'))
            && !is_module(name)
            && !name.contains(char::is_uppercase) =>
        {
            "cpython"
        }
        _ => name,
    };
    MODULES.iter().find(|(module, ..)| *module == name).map(|&(module, text, _)| (module, text))
}

/// The headers that Cython's C includes for a cimport of this module, beyond `Python.h`.
pub fn headers_of(module: &str) -> Vec<String> {
    let headers: &[&str] = match module.split_once('.').unwrap_or((module, "")) {
        _ if find(module).is_none() => &[],
        ("numpy", "") => &["numpy/arrayobject.h", "numpy/arrayscalars.h", "numpy/ufuncobject.h"],
        ("numpy", "math") => &["numpy/npy_math.h"],
        ("numpy", "random") => &["numpy/random/bitgen.h"],
        ("cpython", "datetime") => &["datetime.h"],
        ("openmp", _) => &["omp.h"],
        ("posix", name @ ("time" | "types")) => return vec![format!("<sys/{name}.h>")],
        ("libc" | "posix", name) => return vec![format!("<{name}.h>")],
        _ => &[],
    };
    headers.iter().map(|header| format!("<{header}>")).collect()
}

pub fn is_module(name: &str) -> bool {
    MODULES.iter().any(|(module, ..)| *module == name)
}

/// Whether modules of ours lie in a package of this name.
pub fn is_package(name: &str) -> bool {
    MODULES.iter().any(|(module, ..)| module.rsplit_once('.').is_some_and(|it| it.0 == name))
}

/// The modules that may know a name in a header. Without one, a block means what Cython's C would
/// have included anyway.
pub fn for_name(header: Option<&str>, name: &str) -> impl Iterator<Item = &'static str> {
    let header = header.map(|header| header.trim_matches(['<', '>']));
    // A project's own header often passes on the names of these.
    let is_integer = name.ends_with("_t") && (name.starts_with("int") || name.starts_with("uint"));
    let passed_on = match name.split('_').next() {
        Some("NPY" | "npy") => &["numpy/", "numpy/npy_math.h"][..],
        _ if is_openmp(name) => &["omp.h"],
        _ if is_integer => &["stdint.h"],
        _ => &[],
    };
    let stands_for = move |known: &&str| {
        passed_on.contains(known)
            || match header {
                Some(header) => header.starts_with(known),
                None => ["math.h", "stdlib.h", "stdint.h", "limits.h", "Python.h"].contains(known),
            }
    };
    MODULES
        .iter()
        .filter(move |(.., headers)| headers.iter().any(stands_for))
        .map(|module| module.0)
}

/// Whether it is a name of OpenMP's. Parallel code runs in hotloop's pool whatever a project's header
/// or macro makes of such a name, so only our own declaration can answer for it.
pub fn is_openmp(name: &str) -> bool {
    name.starts_with("omp_")
}
