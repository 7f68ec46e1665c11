//! The loader on damaged objects, and the memory that code lives in.

use hotloop_jit::{Code, loader};
use hotloop_rt::optimiser::Output;

use crate::harness::{TARGETS, optimise};
use crate::programs::kernel;

fn object() -> Vec<u8> {
    let body = "%x: f64 = load %data  %c: f64 = const 1.1  %y: f64 = library pow %x, %c
        %z: f64 = add %y, %c  store %data, %z";
    optimise(&kernel("", body), &TARGETS[0], Output::Object)
}

/// The permissions of the mapping that holds `address`.
fn permissions(address: usize) -> Option<String> {
    std::fs::read_to_string("/proc/self/maps").unwrap().lines().find_map(|line| {
        let fields: Vec<_> = line.splitn(4, ['-', ' ']).collect();
        let [start, end] = [0, 1].map(|field| usize::from_str_radix(fields[field], 16).unwrap());
        (start..end).contains(&address).then(|| line.split(' ').nth(1).unwrap().into())
    })
}

#[test]
fn damage_never_panics() {
    let object = object();
    for at in 0..object.len() {
        assert!(loader::load(&object[..at], &|_| None).is_err());
        for flip in [0x01, 0x80, 0xff] {
            let mut damaged = object.clone();
            damaged[at] ^= flip;
            drop(loader::load(&damaged, &|_| None));
        }
    }
}

#[test]
fn code_cannot_be_written_and_is_freed() {
    fn is_shared(_: &(impl Send + Sync)) {}
    let object = object();
    let load = || loader::load(&object, &|_| None).unwrap();
    let code: Code = load();
    is_shared(&code);
    assert_eq!(permissions(code.entry() as usize).unwrap(), "r-xp");
    // Memory that was not given back could not be handed out again.
    let places: std::collections::HashSet<_> = (0..10_000).map(|_| load().entry()).collect();
    assert!(places.len() < 1000, "{} distinct addresses", places.len());
}
