//! A Cython module, through the parser, its declarations, typing and the passes. After a form feed
//! comes the text of every `.pxd` or `.pxi` file that it asks for. A module that starts with
//! `import cython` is in pure Python mode.

#![no_main]

use std::path::Path;

use hotloop_cython::{BuildContext, Found, Instances, Request, SourceFile, compile};
use hotloop_ir::Sources;
use hotloop_passes::pipeline::Kind;

struct Files<'a> {
    main: (&'a Path, &'a str),
    other: Option<&'a str>,
}

impl BuildContext for Files<'_> {
    fn read_beside(&mut self, file: &Path, name: &Path) -> Found {
        let path = file.with_file_name(name);
        let text = if path == self.main.0 { Some(self.main.1) } else { self.other };
        Ok(text.map(|text| SourceFile { path, text: text.into() }))
    }

    fn search(&mut self, names: &[String]) -> Found {
        self.read_beside(self.main.0, names[0].as_ref())
    }

    fn has_symbol(&mut self, _: &str) -> bool {
        true
    }

    fn object_header(&self) -> u32 {
        16
    }

    fn instances(&mut self, _: &str, name: &str) -> Option<Instances> {
        let is_base = ["object", "list", "dict", "int", "Exception"].contains(&name);
        is_base.then_some(Instances { size: 64, have_items: name == "int" })
    }

    fn warn(&mut self, _: String) {}

    fn phase(&mut self, _: &'static str) {}
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (main, other) = text.split_once('\x0c').map_or((text, None), |(a, b)| (a, Some(b)));
    let path = Path::new(if main.starts_with("import cython") { "/m.py" } else { "/m.pyx" });
    let request = Request {
        name: "m".into(),
        path: path.into(),
        directives: Default::default(),
        constants: String::new(),
    };
    let mut sources = Sources::default();
    match compile(&request, &mut Files { main: (path, main), other }, &mut sources) {
        Ok(compiled) => hotloop_fuzz::check_passes(compiled.module, Kind::Library),
        Err(error) => drop(error.render(&sources)),
    }
});
