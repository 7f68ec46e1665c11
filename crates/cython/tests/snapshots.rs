//! Snapshots of what the small modules in `fixtures/` give: the typed tree of each function, or
//! its errors. After a deliberate change, run the tests with `INSTA_UPDATE=always` and read the
//! diff.

use std::path::Path;

use hotloop_ir::{Sources, verify};

use hotloop_cython::{BuildContext, Found, Instances, Request, SourceFile, compile, typed_trees};

struct OneFile(String);

impl BuildContext for OneFile {
    fn read_beside(&mut self, _: &Path, name: &Path) -> Found {
        Ok((name == Path::new("m.pyx"))
            .then(|| SourceFile { path: name.into(), text: self.0.clone() }))
    }

    fn search(&mut self, _: &[String]) -> Found {
        Ok(None)
    }

    fn has_symbol(&mut self, _: &str) -> bool {
        true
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

/// The text of the snapshot, and whether the module compiles to valid IR.
fn describe(path: &Path) -> (String, bool) {
    let file = &mut OneFile(std::fs::read_to_string(path).unwrap());
    let request = Request {
        name: "m".into(),
        path: "m.pyx".into(),
        directives: Default::default(),
        constants: String::new(),
    };
    let trees = typed_trees(&request, file, &mut Sources::default()).unwrap();
    let compiled = compile(&request, file, &mut Sources::default());
    (trees.join("\n\n"), compiled.map(|it| verify(&it.module).unwrap()).is_ok())
}

fn check(path: &Path, is_valid: bool) {
    let (text, compiles) = describe(path);
    let (folder, name) = (path.parent().unwrap(), path.file_stem().unwrap().to_str().unwrap());
    insta::with_settings!({ snapshot_path => folder, snapshot_suffix => "", prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, text);
    });
    assert_eq!(compiles, is_valid, "{name}");
}

#[test]
fn trees() {
    insta::glob!("fixtures", "typed/*.pyx", |path| check(path, true));
}

#[test]
fn diagnostics() {
    insta::glob!("fixtures", "errors/*.pyx", |path| check(path, false));
}
