//! The names that our own `.pxd` files lack, from the files that Cython and NumPy install.
//!
//! Ours have what is commonly used, and need no compiler. When a module mentions another name of
//! such a module, the installed file is read as any user's would be, through its headers, and adds
//! what ours does not declare. It is stored with the module's other sources.

use std::collections::HashSet;
use std::path::PathBuf;

use hotloop_ir::Span;
use hotloop_syntax::Dialect;
use hotloop_syntax::ast::{Stmt, StmtKind};
use hotloop_syntax::visit::walk_statements;

use super::{Declarer, File, Result, declared_names, readable};
use crate::headers::words;
use crate::model::lookup::fundamental;
use crate::model::symbols::{Declared, Scope, ScopeId, Symbol};
use crate::{SourceFile, library};

/// Where Cython or NumPy installs the file of a module, from a folder of the search path.
pub(super) fn installed_paths(module: &str) -> Vec<String> {
    let path = module.replace('.', "/");
    match module.split('.').next() {
        Some("numpy") => vec![
            format!("{path}/__init__.cython-30.pxd"),
            format!("{path}/__init__.pxd"),
            format!("{path}.pxd"),
        ],
        Some("cpython" | "libc" | "libcpp" | "posix") => vec![
            format!("Cython/Includes/{path}.pxd"),
            format!("Cython/Includes/{path}/__init__.pxd"),
        ],
        _ => Vec::new(),
    }
}

/// Whether a word is named as those of Python's and NumPy's C APIs are.
fn is_api_name(word: &str) -> bool {
    let rest = word.trim_start_matches('_').strip_prefix("Py");
    rest.is_some_and(|rest| rest.starts_with(|next: char| next == '_' || next.is_ascii_uppercase()))
        || ["PY_", "NPY_", "Npy", "npy_"].iter().any(|prefix| word.starts_with(prefix))
}

impl Declarer<'_> {
    /// Supplements a module that is cimported whole, as `prefix`, or by `*` if there is none.
    pub(super) fn supplement_if_mentioned(
        &mut self,
        file: File,
        module: &str,
        prefix: Option<&str>,
        span: Span,
    ) -> Result {
        let Some((name, _)) = library::find(module).filter(|_| !file.is_library) else {
            return Ok(());
        };
        let ours = self.scope_of(name);
        let is_mentioned = match prefix {
            // A package's file gathers the names of its modules.
            None if self.supplements.values().any(|scope| *scope == file.scope) => true,
            // These files are long, and their names easy to tell.
            None if matches!(name, "cpython" | "numpy") => self
                .texts_of(file)
                .flat_map(words)
                .any(|word| is_api_name(word) && !self.is_known(ours, word)),
            None => {
                let body = self.read_installed(module, span)?;
                let mut further = HashSet::new();
                walk_statements(&body.unwrap_or_default().1, &mut |it| {
                    further.extend(declared_names(it).into_iter().map(str::to_owned));
                });
                self.texts_of(file)
                    .flat_map(words)
                    .any(|word| further.contains(word) && !self.is_known(ours, word))
            }
            Some(prefix) => {
                let prefix = format!("{prefix}.");
                let members = self.texts_of(file).flat_map(|text| text.split(&prefix).skip(1));
                // NumPy's Python names are mentioned in the same way.
                let is_c =
                    |word: &&str| is_api_name(word) || word.ends_with("_t") || module != "numpy";
                members
                    .filter_map(|rest| words(rest).next())
                    .filter(is_c)
                    .any(|word| !self.is_known(ours, word))
            }
        };
        if is_mentioned { self.supplement(module, span) } else { Ok(()) }
    }

    fn texts_of(&self, file: File) -> impl Iterator<Item = &str> {
        self.sources_of[&file.scope].iter().map(|source| self.files.sources.text(*source))
    }

    /// The path and the statements of the installed file, if there is one.
    fn read_installed(&mut self, module: &str, span: Span) -> Result<Option<(PathBuf, Vec<Stmt>)>> {
        let found = readable(self.files.build.search(&installed_paths(module)), Some(span))?;
        let Some(SourceFile { path, text }) = found else { return Ok(None) };
        let (_, body) = self.files.parse(&path, &text, Dialect::Cython)?;
        Ok(Some((path, body)))
    }

    /// Adds to our file for `module` what only the installed one declares.
    pub(super) fn supplement(&mut self, module: &str, span: Span) -> Result {
        let is_new = !self.supplements.contains_key(module);
        let Some((name, _)) = library::find(module).filter(|_| is_new) else { return Ok(()) };
        let ours = self.scope_of(name);
        let scope = Scope { name: module.into(), ..self.declarations[ours].clone() }
            .add_to(&mut self.declarations);
        self.supplements.insert(module.into(), scope);
        let Some((path, mut body)) = self.read_installed(module, span)? else { return Ok(()) };
        let file = File { scope, path: &path, is_pxd: true, is_library: false };
        self.files.expand(&mut self.declarations, file, &mut body)?;
        self.drop_known(ours, &mut body);
        // Before Python 3.15 this is `dict`, as in the module itself.
        if let Some(dict) = self.declarations.lookup(ScopeId::MAIN, "frozendict") {
            self.declarations.bind(scope, "frozendict", dict);
        }
        self.declare_all(file, &body)?;
        for (name, symbol) in self.declarations[scope].symbols.clone() {
            if !self.is_known(ours, &name) && !matches!(symbol, Symbol::Module(_)) {
                self.bind_from(scope, &name, ours, &name, symbol);
            }
        }
        Ok(())
    }

    fn is_known(&self, ours: ScopeId, name: &str) -> bool {
        self.declarations[ours].symbols.contains_key(name) || fundamental(name).is_some()
    }

    /// Ours stay, so that there is one `PyObject` and one `ndarray`.
    fn drop_known(&self, ours: ScopeId, body: &mut Vec<Stmt>) {
        body.retain_mut(|statement| {
            if let StmtKind::CExtern { body, .. } = &mut statement.kind {
                self.drop_known(ours, body);
            }
            let names = declared_names(statement);
            names.is_empty() || !names.iter().all(|name| self.is_known(ours, name))
        });
    }
}
