//! A host for one function that needs no interpreter, and so has no prelude.

use hotloop_function::{Answer, Constant, Definition, Handle, Host, Options, Static, Type};
use hotloop_ir::DType;

pub const FUNCTION: Handle = Handle(0);

/// Each module's global name and its own. Its handle is its position, counting from 1.
const MODULES: [(&str, &str); 3] = [("np", "numpy"), ("math", "math"), ("hl", "hotloop")];

pub struct Standalone<'a> {
    pub text: &'a str,
    /// The name by which the function calls itself.
    pub name: &'a str,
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
