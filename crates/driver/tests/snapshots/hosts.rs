//! Compiles Python functions and Cython modules that need nothing from an interpreter.

use std::path::Path;

use hotloop_cython::{self as cython, Found, Instances, Request, SourceFile};
use hotloop_function::{
    self as function, Answer, Constant, Definition, Handle, Options, Static, Type,
};
use hotloop_ir::{DType, FunctionId, Module, Sources};

/// A source text that uses no globals and no other files.
struct Standalone<'a>(&'a str);

pub fn compile_function(text: &str, parameters: &[DType]) -> (Module, FunctionId) {
    let types = Vec::from_iter(parameters.iter().copied().map(Type::Number));
    let compiled = function::compile(&mut Standalone(text), Handle(0), &types, None);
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

fn unavailable<T>() -> Answer<T> {
    Err("this needs an interpreter".into())
}

impl function::Host for Standalone<'_> {
    fn definition(&mut self, _: Handle) -> Answer<Definition> {
        let options = Options {
            boundscheck: true,
            wraparound: true,
            checks_division: None,
            fastmath: None,
            parallel: false,
            elementwise: false,
            stencil: None,
            literals: Vec::new(),
            prefers_literals: false,
            added_signatures: Vec::new(),
            is_library: false,
            locals: Vec::new(),
        };
        let (file, text, defaults, signatures) = ("f.py".into(), self.0.into(), vec![], vec![]);
        Ok(Definition { file, text, offset: 0, has_asserts: true, defaults, signatures, options })
    }

    fn globals(&mut self, function: Handle, _: &[Type], _: Option<Handle>) -> Answer<Handle> {
        Ok(function)
    }

    fn keep_globals(&mut self) -> Answer<()> {
        Ok(())
    }

    fn global(&mut self, _: Handle, _: &str) -> Answer<Option<Constant>> {
        Ok(None)
    }

    fn attribute(&mut self, _: Handle, _: &Static, _: &str) -> Answer<Option<Constant>> {
        Ok(None)
    }

    fn evaluate(&mut self, _: &str, _: &[Constant]) -> Answer<Constant> {
        unavailable()
    }

    fn implementation(
        &mut self,
        _: &Static,
        _: &[Type],
        _: &[(String, Type)],
        _: &[Option<Constant>],
        _: usize,
    ) -> Answer<Option<Handle>> {
        Ok(None)
    }

    fn describe(&mut self, _: Handle) -> String {
        "an object".into()
    }

    fn is_subclass(&mut self, class: &Static, base: &Static) -> bool {
        class == base
    }

    fn exported(&mut self, _: &str, _: &str) -> Answer<usize> {
        unavailable()
    }

    fn callback(&mut self, _: &str, _: &[Type], _: &[String], _: &Type) -> Answer<usize> {
        unavailable()
    }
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
