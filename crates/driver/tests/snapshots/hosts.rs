//! Compiles Python functions and Cython modules that need nothing from an interpreter.

#[path = "../../../function/tests/standalone/mod.rs"]
mod standalone;

use std::path::Path;

use hotloop_cython::{self as cython, Found, Instances, Request, SourceFile};
use hotloop_function::{self as function, Type};
use hotloop_ir::{DType, FunctionId, Module, Sources};

/// A module's text, which uses no other files.
struct Standalone<'a>(&'a str);

pub fn compile_function(text: &str, parameters: &[DType]) -> (Module, FunctionId) {
    let types = Vec::from_iter(parameters.iter().copied().map(Type::Number));
    let mut host = standalone::Standalone { text, name: "f" };
    let compiled = function::compile(&mut host, standalone::FUNCTION, &types, None);
    let compiled = compiled.unwrap_or_else(|_| panic!("this does not compile:\n{text}"));
    (compiled.module, compiled.function)
}

pub fn compile_module(text: &str) -> Module {
    let request = Request {
        name: "m".into(),
        path: "/m.pyx".into(),
        directives: Default::default(),
        constants: String::new(),
    };
    let mut sources = Sources::default();
    let compiled = cython::compile(&request, &mut Standalone(text), &mut sources);
    compiled.unwrap_or_else(|error| panic!("{}", error.render(&sources))).module
}

impl cython::BuildContext for Standalone<'_> {
    fn read_beside(&mut self, file: &Path, name: &Path) -> Found {
        let path = file.with_file_name(name);
        Ok((path == Path::new("/m.pyx")).then(|| SourceFile { path, text: self.0.into() }))
    }

    fn search(&mut self, _: &[String]) -> Found {
        Ok(None)
    }

    fn has_symbol(&mut self, _: &str) -> bool {
        false
    }

    fn object_header(&self) -> u32 {
        16
    }

    fn instances(&mut self, _: &str, _: &str) -> Option<Instances> {
        None
    }

    fn warn(&mut self, _: String) {}

    fn phase(&mut self, _: &'static str) {}
}
