//! A file in the cache, and the machine code in it: one of LLVM's objects, or a baseline image.
//! `HOTLOOP_CACHE_DIR` must name a folder that nothing else uses.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;

use hotloop_driver::cython::load;
use hotloop_rt::cache::{self, Key, Status};

static KEY: LazyLock<Key> = LazyLock::new(|| Key::builder().finish());

/// The entry's file, and the length of its header.
static ENTRY: LazyLock<(PathBuf, usize)> = LazyLock::new(|| {
    cache::store(&KEY, &[]);
    let Status::On { folder, .. } = cache::status() else { panic!("the cache is off") };
    let mut paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let path = paths.find(|path| path.to_string_lossy().contains(&KEY.to_string())).unwrap();
    (path.clone(), std::fs::read(path).unwrap().len())
});

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let (path, header_bytes) = &*ENTRY;
    std::fs::write(path, file).unwrap();
    // The fuzzer watches comparisons, and so it does find checksums.
    if let Some(payload) = cache::load(&KEY) {
        std::fs::remove_file(path).unwrap();
        cache::store(&KEY, &payload);
        assert_eq!(std::fs::read(path).unwrap(), file);
    }
    drop(load("module", file.get(*header_bytes..).unwrap_or_default(), &|_| Some(1)));
});
