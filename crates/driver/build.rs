//! Gives the compiler fingerprints, so that stored machine code never outlives a change to it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

/// Everything between a lowered module and its object file.
const BACK_END: &[&str] =
    &["../ir/src", "../passes/src", "../emit/src", "../../python/hotloop/_optimizer.py"];

/// What else shapes a built Cython module, and the runtime that its tables and code expect.
const CYTHON: &[&str] = &[
    "../syntax/src",
    "../lower/src",
    "../cython/src",
    "../jit/src",
    "../races/src",
    "../rt/src",
    "src/prange.rs",
    "src/cython",
    "../py/src/cython",
];

fn main() -> io::Result<()> {
    // Each fingerprint also covers the sources of the one before.
    let mut hasher = DefaultHasher::new();
    for (name, sources) in [("FINGERPRINT", BACK_END), ("CYTHON_FINGERPRINT", CYTHON)] {
        for source in sources {
            println!("cargo::rerun-if-changed={source}");
            absorb(Path::new(source), &mut hasher)?;
        }
        println!("cargo::rustc-env=HOTLOOP_{name}={:016x}", hasher.finish());
    }
    Ok(())
}

fn absorb(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if !path.is_dir() {
        return fs::read(path).map(|contents| contents.hash(hasher));
    }
    let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    paths.iter().try_for_each(|path| absorb(path, hasher))
}
