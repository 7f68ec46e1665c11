//! `cimport`: finding a module's `.pxd` file, and binding what it declares.

use hotloop_ir::limits::MAX_OPEN_FILES;
use hotloop_ir::{Diagnostic, Span};

use super::supplements::installed_paths;
use super::{Declarer, File, Result, readable};
use crate::SourceFile;
use crate::library;
use crate::model::lookup::fundamental;
use crate::model::symbols::{Declared, Scope, ScopeId, Symbol};
use hotloop_syntax::ast::{Alias, Stmt, StmtKind};

/// The symbol of `cython` or of a name inside it.
fn special(module: &str) -> Option<Symbol> {
    let inner = module.strip_prefix("cython")?;
    (inner.is_empty() || inner.starts_with('.'))
        .then(|| Symbol::Special(inner.trim_start_matches('.').into()))
}

impl Declarer<'_> {
    /// `import cython` and its relatives, which mean the same with and without the `c`.
    pub(super) fn import_cython(&mut self, scope: ScopeId, statement: &Stmt) -> bool {
        match &statement.kind {
            StmtKind::Import(names) | StmtKind::CImport(names) => {
                for alias in names {
                    match (special(&alias.name), &alias.asname) {
                        (Some(symbol), Some(name)) => self.declarations.bind(scope, name, symbol),
                        (Some(_), None) => {
                            self.declarations.bind(scope, "cython", Symbol::Special("".into()))
                        }
                        (None, _) => {}
                    }
                }
                false
            }
            StmtKind::ImportFrom { module: Some(module), names, level: 0 }
            | StmtKind::CImportFrom { module: Some(module), names, level: 0 } => {
                let Some(parent) = special(module) else { return false };
                for alias in names {
                    if let Some(symbol) = self.declarations.member(&parent, &alias.name) {
                        self.declarations.bind(
                            scope,
                            alias.asname.as_ref().unwrap_or(&alias.name),
                            symbol,
                        );
                    }
                }
                true
            }
            _ => false,
        }
    }

    pub(super) fn cimport(&mut self, file: File, statement: &Stmt) -> Result {
        // The result of `typeid` is a class of `libcpp`.
        if let StmtKind::CImportFrom { module: Some(module), names, .. } = &statement.kind
            && module == "cython.operator"
            && names.iter().any(|alias| alias.name == "typeid")
        {
            self.load("libcpp.typeinfo", statement.span)?;
        }
        if self.import_cython(file.scope, statement) {
            return Ok(());
        }
        match &statement.kind {
            StmtKind::CImport(names) => {
                let mut modules = names.iter().filter(|alias| special(&alias.name).is_none());
                modules.try_for_each(|alias| self.cimport_module(file, alias))
            }
            StmtKind::CImportFrom { module, names, level } => {
                let module = self.absolute_name(file, module.as_deref(), *level, statement.span)?;
                names.iter().try_for_each(|alias| self.cimport_from(file, &module, alias))
            }
            _ => Ok(()),
        }
    }

    fn cimport_module(&mut self, file: File, alias: &Alias) -> Result {
        let name = self.absolute_name(file, Some(&alias.name), 0, alias.span)?;
        let module = self.load_module_or_package(&name, alias.span)?;
        let module = module.ok_or_else(|| not_found(&name, alias.span))?;
        self.include_headers_of(file, &name, alias.span);
        let prefix = alias.asname.as_ref().unwrap_or(&alias.name);
        self.supplement_if_mentioned(file, &name, Some(prefix), alias.span)?;
        if let Some(name) = &alias.asname {
            self.declarations.bind(file.scope, name, Symbol::Module(module));
            return Ok(());
        }
        let (mut parent, mut part_start) = (file.scope, 0);
        for (end, _) in alias.name.match_indices('.') {
            let package = self.scope_of(&alias.name[..end]);
            self.declarations.bind(parent, &alias.name[part_start..end], Symbol::Module(package));
            (parent, part_start) = (package, end + 1);
        }
        // One of our files may stand for a package and the modules in it.
        if parent != module {
            self.declarations.bind(parent, &alias.name[part_start..], Symbol::Module(module));
        }
        Ok(())
    }

    fn cimport_from(&mut self, file: File, module: &str, alias: &Alias) -> Result {
        let scope = self.load(module, alias.span)?;
        self.include_headers_of(file, module, alias.span);
        if let (Some(scope), "*") = (scope, &*alias.name) {
            self.supplement_if_mentioned(file, module, None, alias.span)?;
            let symbols = self.declarations[scope].symbols.clone();
            let known = &self.declarations[file.scope].symbols;
            let is_bound = |(name, symbol): &(String, Symbol)| {
                !known.contains_key(name)
                    || !matches!(symbol, Symbol::Broken(_))
                        && self.cimported.contains(&(file.scope, name.clone()))
            };
            let new: Vec<_> = symbols.into_iter().filter(is_bound).collect();
            for (name, symbol) in new {
                self.bind_from(scope, &name, file.scope, &name, symbol);
            }
            return Ok(());
        }
        let inner = [module, &alias.name].join(".");
        let local = alias.asname.as_ref().unwrap_or(&alias.name);
        if library::find(&inner).is_some() && !self.is_declared(scope, &alias.name) {
            self.load(&inner, alias.span)?;
            self.supplement_if_mentioned(file, &inner, Some(local), alias.span)?;
        } else if !self.is_declared(scope, &alias.name)
            && fundamental(&alias.name).is_none()
            && alias.name != "abs"
        {
            self.supplement(module, alias.span)?;
        }
        let symbol = match (
            scope.and_then(|scope| self.declarations.lookup(scope, &alias.name)),
            scope,
        ) {
            (Some(symbol), _) if !library::is_module(&inner) => symbol,
            _ if let Some(inner) =
                self.load_module_or_package(inner.trim_start_matches('.'), alias.span)? =>
            {
                self.include_headers_of(file, &[module, &alias.name].join("."), alias.span);
                Symbol::Module(inner)
            }
            (_, None) => return Err(not_found(module, alias.span)),
            // Builtins can be cimported from any module, to no effect.
            _ if let Some(ty) = fundamental(&alias.name) => Symbol::Type(ty),
            _ if alias.name == "abs" && alias.asname.is_none() => return Ok(()),
            // Under another name it is still the builtin, which takes a number of any type.
            _ if alias.name == "abs" => Symbol::Special("abs".into()),
            _ => {
                let message = format!("`{module}` does not declare `{}`", alias.name);
                let error = Diagnostic::new(message, alias.span);
                if library::find(module).is_none() {
                    return Err(error);
                }
                // Cython's own file may have it, and code often cimports more than it uses.
                let help = "install Cython, whose own file is then read too, or declare it in a `cdef extern` block";
                Symbol::Broken(Diagnostic { span: None, ..error.with_help(help) }.into())
            }
        };
        self.bind_from(scope.unwrap_or(file.scope), &alias.name, file.scope, local, symbol);
        Ok(())
    }

    fn is_declared(&self, scope: Option<ScopeId>, name: &str) -> bool {
        scope.is_some_and(|scope| self.declarations[scope].symbols.contains_key(name))
    }

    /// Binds `alias` in `scope` to the symbol that `home` has as `name`.
    pub(super) fn bind_from(
        &mut self,
        home: ScopeId,
        name: &str,
        scope: ScopeId,
        alias: &str,
        symbol: Symbol,
    ) {
        let spelled = self.declarations[home].names_in_c.get(name).cloned();
        let in_c = self.declarations[home].names_in_cython_c.get(name).cloned();
        let names = &mut self.declarations[scope];
        let is_own = names.names_in_cython_c.get(alias).is_some_and(|it| it.home == scope);
        if !self.cimported.insert((scope, alias.into())) {
            names.names_in_c.remove(alias);
        }
        names.names_in_c.extend(spelled.map(|it| (alias.into(), it)));
        names.names_in_cython_c.extend(in_c.filter(|_| !is_own).map(|it| (alias.into(), it)));
        self.declarations.bind(scope, alias, symbol);
    }

    /// A user's header may rely on those that Cython includes for its own `.pxd` files.
    fn include_headers_of(&self, file: File, module: &str, span: Span) {
        for header in library::headers_of(module).into_iter().filter(|_| !file.is_library) {
            self.declarations.headers.inquiry.include(Some(&header), None, span);
        }
    }

    /// A name without dots before it may still mean a neighbour, if it means nothing else.
    fn absolute_name(
        &mut self,
        file: File,
        module: Option<&str>,
        level: u32,
        span: Span,
    ) -> Result<String> {
        let own = self.declarations[file.scope].name.clone();
        let mut package: Vec<_> = own.split('.').collect();
        let is_package = file
            .path
            .file_stem()
            .is_some_and(|stem| stem.as_encoded_bytes().starts_with(b"__init__"));
        let up = level.max(1) as usize - usize::from(is_package);
        if up > package.len() {
            return Err(Diagnostic::new("this cimport reaches above the top-level package", span));
        }
        package.truncate(package.len() - up);
        package.extend(module);
        let relative = package.join(".");
        Ok(match module {
            Some(name)
                if level == 0
                    && (self.load(name, span)?.is_some()
                        || self.load(&relative, span)?.is_none()) =>
            {
                name.into()
            }
            _ => relative,
        })
    }

    pub(super) fn scope_of(&mut self, name: &str) -> ScopeId {
        let new = || {
            (Scope { name: name.into(), ..Scope::default() }.add_to(&mut self.declarations), None)
        };
        self.modules.entry(name.into()).or_insert_with(new).0
    }

    /// The scope of the module, if it has a `.pxd` file. It may still be being read.
    pub(super) fn load(&mut self, name: &str, span: Span) -> Result<Option<ScopeId>> {
        let built_in = library::find(name);
        let name = built_in.map_or(name, |(canonical, _)| canonical);
        let scope = self.scope_of(name);
        if let Some(&(_, Some(exists))) = self.modules.get(name) {
            return Ok(exists.then_some(scope));
        }
        let found = match built_in {
            Some((_, text)) => {
                Some(SourceFile { path: format!("<{name}>").into(), text: text.into() })
            }
            None => self.find_pxd(name, span)?.or_else(|| {
                Some(SourceFile {
                    path: format!("<{name}>").into(),
                    text: library::libcpp::find(name)?.into(),
                })
            }),
        };
        self.modules.insert(name.into(), (scope, Some(found.is_some())));
        let Some(SourceFile { path, text }) = found else { return Ok(None) };
        if self.files.depth >= MAX_OPEN_FILES {
            return Err(Diagnostic::new("cimports are nested too deeply", span));
        }
        self.files.depth += 1;
        let was_in_block = std::mem::take(&mut self.declarations.headers.is_in_block);
        let outcome = self.read_pxd(
            File { scope, path: &path, is_pxd: true, is_library: built_in.is_some() },
            &text,
        );
        self.declarations.headers.is_in_block = was_in_block;
        self.files.depth -= 1;
        self.declarations.cimported.extend(built_in.is_none().then_some(scope));
        outcome.map(|_| Some(scope))
    }

    fn find_pxd(&mut self, name: &str, span: Span) -> Result<Option<SourceFile>> {
        let relative = name.replace('.', "/");
        let names =
            [format!("{relative}.pxd"), format!("{relative}/__init__.pxd"), format!("{name}.pxd")];
        let installed = installed_paths(name).into_iter().filter(|path| !names.contains(path));
        readable(
            self.files.build.search(&names.iter().cloned().chain(installed).collect::<Vec<_>>()),
            Some(span),
        )
    }

    /// As [`Self::load`], but a package needs no `.pxd` file. It then declares nothing.
    fn load_module_or_package(&mut self, name: &str, span: Span) -> Result<Option<ScopeId>> {
        if let Some(scope) = self.load(name, span)? {
            return Ok(Some(scope));
        }
        let marker = [format!("{}/__init__.py", name.replace('.', "/"))];
        let is_package = library::is_package(name)
            || readable(self.files.build.search(&marker), Some(span))?.is_some();
        Ok(is_package.then(|| self.scope_of(name)))
    }
}

fn not_found(module: &str, span: Span) -> Diagnostic {
    let error = Diagnostic::new(format!("cannot find `{}.pxd`", module.replace('.', "/")), span);
    match library::find(&format!("libc.{module}")) {
        Some(_) => error.with_help(format!("C's own is `libc.{module}`")),
        None if !installed_paths(module).is_empty() && !module.starts_with("numpy") => {
            error.with_help("install Cython, whose own file is then read")
        }
        None => error.with_help("add its folder with -I"),
    }
}
