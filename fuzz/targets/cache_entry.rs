//! A file in the cache, and the machine code in it: one of LLVM's objects, or a baseline image.
//! `HOTLOOP_CACHE_DIR` must name a folder that nothing else uses.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;

use hotloop_driver::cython::link;
use hotloop_rt::cache::{self, Key, Status};

static KEY: LazyLock<Key> = LazyLock::new(|| Key::builder().finish());

/// The entry's file, and what it holds when its payload is empty.
static ENTRY: LazyLock<(PathBuf, Vec<u8>)> = LazyLock::new(|| {
    cache::store(&KEY, &[]);
    let Status::On { folder, .. } = cache::status() else { panic!("the cache is off") };
    let mut paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let path = paths.find(|path| path.to_string_lossy().contains(&KEY.to_string())).unwrap();
    (path.clone(), std::fs::read(path).unwrap())
});

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let (path, sound) = &*ENTRY;
    std::fs::write(path, file).unwrap();
    assert_eq!(cache::load(&KEY).is_some(), file == sound);
    // The checksum has turned that away, so the loader is given the payload directly.
    drop(link(file.get(sound.len()..).unwrap_or_default(), &|_| Some(1)));
});
