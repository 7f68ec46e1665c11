//! A Python function, through the parser, typing and the passes. With no interpreter there is no
//! prelude, so only what the compiler itself implements can be called.

#![no_main]

#[path = "../../crates/function/tests/standalone/mod.rs"]
mod standalone;

use hotloop_function::{ArrayType, Element, Layout, Type, compile};
use hotloop_ir::{DType, Sources};
use hotloop_passes::pipeline::{self, Kind};
use hotloop_syntax::{self as syntax, Dialect};
use standalone::{FUNCTION, Standalone};

/// A parameter's first letter decides its type.
fn type_of(parameter: &str) -> Type {
    let array = |dtype, ndim| Type::Array(ArrayType::new(Element::Number(dtype), ndim, Layout::C));
    match parameter.chars().next() {
        Some('a'..='c' | 'u' | 'v') => array(DType::Float64, 1),
        Some('g' | 'm') => array(DType::Float32, 2),
        Some('k') => array(DType::Int32, 1),
        Some('x' | 'y') => Type::Number(DType::Float64),
        Some('z') => Type::Number(DType::Complex128),
        _ => Type::Number(DType::Int64),
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut sources = Sources::default();
    let source = sources.add("f.py", text);
    if let Err(error) = syntax::parse_module(&sources, source, Dialect::Python) {
        error.render(&sources);
    }
    let Ok(tree) = syntax::parse_callable(&sources, source, 0) else { return };
    let arguments = Vec::from_iter(tree.parameters.iter().map(|it| type_of(&it.name)));
    let mut host = Standalone { text: sources.text(source), name: &tree.name };
    if let Ok(mut compiled) = compile(&mut host, FUNCTION, &arguments, None) {
        pipeline::set_entry(&mut compiled.module, compiled.function);
        hotloop_fuzz::check_passes(compiled.module, Kind::Function);
    }
});
