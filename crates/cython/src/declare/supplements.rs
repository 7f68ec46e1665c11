//! The names that our own `.pxd` files lack, from the files that Cython and NumPy install.
//!
//! Ours have what is commonly used, and need no compiler. When a module mentions another name of
//! such a module, the installed file is read as any user's would be, through its headers, and adds
//! what ours does not declare. It is stored with the module's other sources.

use hotloop_ir::Span;
use hotloop_syntax::Dialect;
use hotloop_syntax::ast::{Stmt, StmtKind};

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
        Some("cpython" | "libc" | "posix") => vec![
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
        let Some(ours) =
            library::find(module).filter(|_| !file.is_library).map(|it| self.scope_of(it.0))
        else {
            return Ok(());
        };
        let is_missing = |word: &str| !self.declarations[ours].symbols.contains_key(word);
        let mentions = |text: &str| match prefix {
            None => words(text).any(|word| is_api_name(word) && is_missing(word)),
            Some(prefix) => {
                text.split(&format!("{prefix}.")).skip(1).filter_map(|rest| words(rest).next()).any(
                    |word| {
                        // NumPy's Python names are mentioned in the same way.
                        (is_api_name(word) || word.ends_with("_t") || module != "numpy")
                            && is_missing(word)
                    },
                )
            }
        };
        let mut texts =
            self.sources_of[&file.scope].iter().map(|source| self.sources.text(*source));
        // A package's file gathers the names of its modules by `*`.
        let is_gathering =
            prefix.is_none() && self.supplements.values().any(|scope| *scope == file.scope);
        if is_gathering || texts.any(mentions) { self.supplement(module, span) } else { Ok(()) }
    }

    /// Adds to our file for `module` what only the installed one declares.
    pub(super) fn supplement(&mut self, module: &str, span: Span) -> Result {
        let Some((name, _)) =
            library::find(module).filter(|_| !self.supplements.contains_key(module))
        else {
            return Ok(());
        };
        let ours = self.scope_of(name);
        let scope = Scope { name: module.into(), ..self.declarations[ours].clone() }
            .add_to(&mut self.declarations);
        self.supplements.insert(module.into(), scope);
        let Some(SourceFile { path, text }) =
            readable(self.build.search(&installed_paths(module)), Some(span))?
        else {
            return Ok(());
        };
        let file = File { scope, path: &path, is_pxd: true, is_library: false };
        let (_, mut body) = self.parse(&path, &text, Dialect::Cython)?;
        self.expand(file, &mut body)?;
        self.drop_known(ours, &mut body);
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
