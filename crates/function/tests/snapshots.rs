//! Each fixture is a function `f`, whose annotations give the types of its arguments. Its snapshot
//! is its typed tree or its diagnostic. With no interpreter there is no prelude.

use hotloop_function::{
    Answer, ArrayType, Constant, Definition, Element, Handle, Host, Layout, Options, Static, Type,
    compile, typed_tree,
};
use hotloop_ir::{DType, verify};

const FUNCTION: Handle = Handle(0);

/// Each module's global name and its own. Its handle is its position, counting from 1.
const MODULES: [(&str, &str); 3] = [("np", "numpy"), ("math", "math"), ("hl", "hotloop")];

struct Standalone<'a> {
    text: &'a str,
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
            None if name == "f" => Static::Function(FUNCTION),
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

/// `"int32"` is a number, and `"int32[:]"` a dense array of one dimension.
fn argument_types(text: &str) -> Vec<Type> {
    let annotations = text.lines().next().unwrap().split('"').skip(1).step_by(2);
    let dtype = |name| DType::from_name(name).unwrap();
    let ty = |annotation| match str::strip_suffix(annotation, "[:]") {
        Some(name) => Type::Array(ArrayType::new(Element::Number(dtype(name)), 1, Layout::C)),
        None => Type::Number(dtype(annotation)),
    };
    annotations.map(ty).collect()
}

#[test]
fn fixtures() {
    insta::glob!("fixtures/*/*.py", |path| {
        let (text, folder) = (std::fs::read_to_string(path).unwrap(), path.parent().unwrap());
        let (host, arguments) = (&mut Standalone { text: &text }, argument_types(&text));
        let outcome = typed_tree(host, FUNCTION, &arguments);
        assert_eq!(outcome.is_err(), folder.ends_with("diagnostics"), "{outcome:?}");
        if outcome.is_ok() {
            verify(&compile(host, FUNCTION, &arguments, None).unwrap().module).unwrap();
        }
        let name = path.file_stem().unwrap().to_str().unwrap();
        insta::with_settings!({
            snapshot_path => folder,
            snapshot_suffix => "",
            prepend_module_to_snapshot => false,
            omit_expression => true,
        }, {
            insta::assert_snapshot!(name, outcome.unwrap_or_else(|error| error));
        });
    });
}
