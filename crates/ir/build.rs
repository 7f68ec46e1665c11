//! Stops the build for a system that hotloop does not support. This crate is among the first built.

fn main() {
    let target = |name| std::env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    let (os, architecture) = (target("OS"), target("ARCH"));
    if os != "linux"
        || !matches!(&*architecture, "x86_64" | "aarch64")
        || target("ENDIAN") != "little"
    {
        println!(
            "cargo::error=hotloop runs on Linux, on x86-64 and 64-bit Arm, and this is {os} on \
             {architecture}. On macOS or Windows, use a Linux container or WSL."
        );
    }
    println!("cargo::rerun-if-changed=build.rs");
}
