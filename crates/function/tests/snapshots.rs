//! Each fixture is a function `f`, whose annotations give the types of its arguments. Its snapshot
//! is its typed tree or its diagnostic. With no interpreter there is no prelude.

mod standalone;

use hotloop_function::{ArrayType, Element, Layout, Type, compile, typed_tree};
use hotloop_ir::{DType, verify};
use standalone::{FUNCTION, Standalone};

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
        let (host, arguments) = (&mut Standalone { text: &text, name: "f" }, argument_types(&text));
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
