//! The baseline tier on a system that refuses it threads.

use std::process::Command;

use hotloop_ir::{Builder, Module, Scalar};
use hotloop_jit::baseline;

const IS_CHILD: &str = "HOTLOOP_TEST_REFUSES_THREADS";

/// Sets the soft limit on the size of this process's address space, and returns the one before.
fn limit_address_space(bytes: u64) -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to a live struct.
    assert_eq!(unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) }, 0);
    let before = std::mem::replace(&mut limit.rlim_cur, bytes);
    // SAFETY: as above.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
    before
}

#[test]
fn a_large_module_compiles_to_the_same_code_without_threads() {
    // The limit would hold for every test in the process, so this one runs alone in a child.
    if std::env::var_os(IS_CHILD).is_none() {
        let mut child = Command::new(std::env::current_exe().unwrap());
        let output = child.arg("threads::").env(IS_CHILD, "1").output().unwrap();
        return assert!(output.status.success(), "{output:?}");
    }
    let mut module = Module::default();
    for number in 0..4 {
        let mut builder = Builder::new(format!("f{number}"));
        (0..10_000).for_each(|_| _ = builder.function.new_value(Scalar::I64));
        module.add_function(builder.finish());
    }
    let compile = || baseline::image(&module, &crate::harness::TARGETS[0]).unwrap().to_bytes();

    let sizes = std::fs::read_to_string("/proc/self/statm").unwrap();
    let pages: u64 = sizes.split(' ').next().unwrap().parse().unwrap();
    let before = limit_address_space(4096 * pages + (16 << 20));
    assert!(std::thread::Builder::new().stack_size(32 << 20).spawn(|| ()).is_err());
    let without_threads = compile();
    limit_address_space(before);
    assert_eq!(without_threads, compile());
}
