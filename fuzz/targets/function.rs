//! A Python function, through the parser, typing and the passes. With no interpreter there is no
//! prelude, so only what the compiler itself implements can be called.

#![no_main]

use hotloop_function::{
    Answer, ArrayType, Constant, Definition, Element, Handle, Host, Layout, Options, Static, Type,
    compile,
};
use hotloop_ir::{DType, Sources};
use hotloop_passes::pipeline::{self, Kind};
use hotloop_syntax::{self as syntax, Dialect};

const FUNCTION: Handle = Handle(0);

/// Each module's global name and its own. Its handle is its position, counting from 1.
const MODULES: [(&str, &str); 3] = [("np", "numpy"), ("math", "math"), ("hl", "hotloop")];

struct Standalone<'a> {
    text: &'a str,
    name: &'a str,
}

fn known(value: Static) -> Answer<Option<Constant>> {
    Ok(Some(Constant { ty: Type::Static(value), words: Vec::new(), is_literal: false }))
}

impl Host for Standalone<'_> {
    fn definition(&mut self, _: Handle) -> Answer<Definition> {
        let options = Options {
            boundscheck: true,
            wraparound: true,
            checks_division: None,
            fastmath: None,
            parallel: true,
            elementwise: false,
            stencil: None,
            literals: Vec::new(),
            prefers_literals: false,
            added_signatures: Vec::new(),
            is_library: false,
            locals: Vec::new(),
        };
        let (file, text, defaults, signatures) = ("f.py".into(), self.text.into(), vec![], vec![]);
        Ok(Definition { file, text, offset: 0, has_asserts: true, defaults, signatures, options })
    }

    fn globals(&mut self, function: Handle, _: &[Type], _: Option<Handle>) -> Answer<Handle> {
        Ok(function)
    }

    fn keep_globals(&mut self) -> Answer<()> {
        Ok(())
    }

    fn global(&mut self, _: Handle, name: &str) -> Answer<Option<Constant>> {
        known(match MODULES.iter().position(|module| module.0 == name) {
            Some(position) => Static::Opaque(Handle(position as u64 + 1)),
            None if name == self.name => Static::Function(FUNCTION),
            None => Static::Library(format!("builtins.{name}").into()),
        })
    }

    fn attribute(&mut self, _: Handle, owner: &Static, name: &str) -> Answer<Option<Constant>> {
        let Static::Opaque(Handle(number)) = owner else { return Ok(None) };
        known(match DType::from_name(name) {
            Some(dtype) => Static::Type(Type::Number(dtype).into()),
            None => Static::Library(format!("{}.{name}", MODULES[*number as usize - 1].1).into()),
        })
    }

    fn evaluate(&mut self, function: &str, _: &[Constant]) -> Answer<Constant> {
        Err(format!("{function} needs the interpreter"))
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
        class == base || matches!(base, Static::Library(name) if name.ends_with("Exception"))
    }

    fn exported(&mut self, _: &str, name: &str) -> Answer<usize> {
        Err(format!("{name} needs the interpreter"))
    }

    fn callback(&mut self, _: &str, _: &[Type], _: &[String], _: &Type) -> Answer<usize> {
        Ok(8)
    }
}

/// A parameter's first letter decides its type.
fn type_of(parameter: &str) -> Type {
    let array = |dtype, ndim| {
        let element = Element::Number(dtype);
        Type::Array(ArrayType { element, ndim, layout: Layout::C, writable: true })
    };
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
