//! Notes the names that Cython's C has for what a file declares, for [`crate::model::cython_c`].

use hotloop_syntax::ast::{Stmt, StmtKind, Visibility};

use super::File;
use super::header_types::tagged;
use crate::model::cython_c::{CName, Meaning, SCOPED_ENUM, mangled};
use crate::model::symbols::Declarations;

pub(super) fn note(declarations: &mut Declarations, file: File, body: &[Stmt]) {
    let scope = &mut declarations[file.scope];
    let mut found = Vec::new();
    Namer { module: &scope.name, is_library: file.is_library, is_extern: false, found: &mut found }
        .statements(body);
    let named = |(name, meaning): (&String, _)| (name.clone(), CName { home: file.scope, meaning });
    scope.names_in_cython_c.extend(found.into_iter().map(named));
}

struct Namer<'a, 'body> {
    module: &'a str,
    is_library: bool,
    /// Whether the statements lie in a `cdef extern` block.
    is_extern: bool,
    found: &'a mut Vec<(&'body String, Meaning)>,
}

impl<'body> Namer<'_, 'body> {
    fn statements(&mut self, body: &'body [Stmt]) {
        for statement in body {
            match &statement.kind {
                StmtKind::CTypedef { name, c_name, is_public, .. } => {
                    let text = self.name("__pyx_t_", name, c_name, *is_public);
                    self.found.push((name, Meaning::Text(text)));
                }
                StmtKind::CStruct(it) => {
                    let name = self.name("__pyx_t_", &it.name, &it.c_name, it.is_public);
                    let keyword = if it.is_union { "union" } else { "struct" };
                    self.found
                        .push((&it.name, Meaning::Text(tagged(keyword, it.is_typedef, &name))));
                }
                StmtKind::CEnum(it) => {
                    if let Some(own) = &it.name {
                        let name = self.name("__pyx_t_", own, &it.c_name, it.is_public);
                        let keyword = if it.is_scoped { SCOPED_ENUM } else { "enum" };
                        self.found
                            .push((own, Meaning::Text(tagged(keyword, it.is_typedef, &name))));
                    }
                    for item in it.items.iter().filter(|_| !self.is_library) {
                        let name = self.name("__pyx_e_", &item.name, &item.c_name, it.is_public);
                        self.found.push((&item.name, Meaning::Text(name)));
                    }
                }
                StmtKind::CppClass(it) => {
                    let name = self.name("__pyx_t_", &it.name, &it.c_name, it.is_extern);
                    self.found.push((&it.name, Meaning::Text(name)));
                }
                StmtKind::CFused { name, types } => {
                    self.found.push((name, Meaning::Fused(types.as_slice().into())))
                }
                StmtKind::ClassDef(class)
                    if let Some(c) = class.c.as_ref().filter(|c| c.module.is_none())
                        && c.visibility != Visibility::Extern
                        && !self.is_library =>
                {
                    let generated = || mangled("__pyx_obj_", self.module, &class.name);
                    let record = c.object.clone().unwrap_or_else(generated);
                    let record = tagged("struct", c.is_typedef, &record);
                    self.found.push((&class.name, Meaning::Class(record)));
                }
                StmtKind::CExtern { body, .. } => {
                    Namer { is_extern: true, found: self.found, ..*self }.statements(body)
                }
                _ => {}
            }
        }
    }

    /// Our own files declare the types of headers outside `cdef extern` blocks too. Only NumPy's
    /// has types that no header has.
    fn name(&self, prefix: &str, name: &str, c_name: &Option<String>, is_public: bool) -> String {
        let is_generated = match self.is_library {
            true => self.module == "numpy" && name.ends_with("_t"),
            false => !is_public && !self.is_extern,
        };
        let own = || if is_generated { mangled(prefix, self.module, name) } else { name.into() };
        c_name.clone().unwrap_or_else(own)
    }
}
