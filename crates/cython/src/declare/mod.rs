//! Reads a module and the `.pxd` files that it needs, and collects their [`Declarations`].
//!
//! A file is read in two passes, types and then everything else, so that functions and classes
//! may refer to what comes later. In a cimported file a declaration that cannot be compiled is an
//! error only where it is used.
//!
//! The [`Declarer`] follows cimports and keeps that order. It hands each statement to the module for
//! its kind, which sees only the declarations so far.

mod c_headers;
mod c_names;
mod classes;
mod cpp;
mod defaults;
mod externs;
mod files;
mod functions;
mod globals;
mod header_types;
mod header_values;
mod imports;
mod interface;
pub mod involvement;
mod native;
pub mod parameters;
mod python2;
mod records;
mod substitution;
mod supplements;
mod undefined;
mod variables;

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use hotloop_ir::{Diagnostic, SourceId, Sources, Span};
use hotloop_syntax::ast::CppClass;

use self::classes::ClassDeclarer;
use self::externs::{Block, ExternDeclarer};
use self::files::Files;
use super::{BuildContext, Found, Request, SourceFile, library, pure};
use crate::headers::Inquiry;
use crate::model::header::{Headers, spell_in_c};
use crate::model::lookup::{generic_type, shadow_fused};
use crate::model::symbols::{Declarations, Declared, Origin, Scope, ScopeId, Symbol};
use crate::model::types::Type;
use hotloop_syntax::ast::{Stmt, StmtKind, Visibility};
use hotloop_syntax::build::prepend;
use hotloop_syntax::{self as syntax, Dialect};

pub(super) use undefined::undefined_names;

type Result<T = ()> = std::result::Result<T, Diagnostic>;

/// The file being declared.
#[derive(Clone, Copy)]
struct File<'a> {
    scope: ScopeId,
    path: &'a Path,
    is_pxd: bool,
    /// One of our own, whose declarations are exact.
    is_library: bool,
}

impl File<'_> {
    /// Whether the C compiler decides what the extern declarations of this file mean.
    fn reads_headers(self, declarations: &Declarations) -> bool {
        !self.is_library && !declarations.headers.inquiry.is_trusting
    }
}

struct Declarer<'a> {
    files: Files<'a>,
    declarations: Declarations,
    /// The scope of each module and package, and whether its file has been looked for and found.
    modules: HashMap<String, (ScopeId, Option<bool>)>,
    /// The scope of each installed file that has been read to add to one of ours, by its module.
    supplements: HashMap<String, ScopeId>,
    /// The names that each scope has from `cimport`, which a later `cimport *` replaces.
    cimported: HashSet<(ScopeId, String)>,
    /// The files that each scope's statements come from.
    sources_of: HashMap<ScopeId, HashSet<SourceId>>,
    written_structs: header_types::WrittenStructs,
}

/// Returns the module's statements too, with `include` and `IF` expanded.
pub(super) fn declare(
    request: &Request,
    build: &mut dyn BuildContext,
    sources: &mut Sources,
    inquiry: Rc<Inquiry>,
) -> Result<(Declarations, Vec<Stmt>, SourceId)> {
    let mut declarations = Declarations {
        fused: shadow_fused().collect(),
        object_header: build.object_header(),
        headers: Headers { inquiry, ..Headers::default() },
        ..Default::default()
    };
    Scope { name: request.name.clone(), ..Scope::default() }.add_to(&mut declarations);
    records::mutex().add_to(&mut declarations);
    let modules = HashMap::from([(request.name.clone(), (ScopeId::MAIN, Some(true)))]);
    let mut declarer = Declarer {
        files: Files::new(request, build, sources),
        declarations,
        modules,
        supplements: HashMap::new(),
        cimported: HashSet::new(),
        sources_of: HashMap::new(),
        written_structs: HashMap::new(),
    };
    let declared = declarer.main();
    declarer.declarations.headers.inquiry.wants_cpp.set(declarer.files.asks_for_cpp);
    let (body, source) = declared?;
    Ok((declarer.declarations, body, source))
}

impl Declarer<'_> {
    fn main(&mut self) -> Result<(Vec<Stmt>, SourceId)> {
        let path = &self.files.request.path;
        let name = Path::new(path.file_name().unwrap_or_default());
        let missing = || Diagnostic::new(format!("cannot read {}", path.display()), None);
        let text =
            readable(self.files.build.read_beside(path, name), None)?.ok_or_else(missing)?.text;
        let is_pure = path.extension().is_some_and(|extension| extension == "py");
        let (source, mut body) = self.files.parse(
            path,
            &text,
            if is_pure { Dialect::Python } else { Dialect::Cython },
        )?;
        self.declarations[ScopeId::MAIN].directives = self.files.directives(source)?;
        let file = File { scope: ScopeId::MAIN, path, is_pxd: false, is_library: false };
        self.declarations.headers.inquiry.mentions().add_own_file(source);
        self.files.define_constants(&mut self.declarations, file)?;
        if self.declarations.is_cpp() {
            cpp::declare_support(&mut self.declarations, Span { source, start: 0, end: 0 });
        } else if self.files.asks_for_cpp {
            // There is no use in going on, since the module is then declared again.
            return Err(Diagnostic::new("the module is C++", None));
        }
        let pxd = readable(self.files.build.read_beside(path, &name.with_extension("pxd")), None)?;
        let mut declared = Vec::new();
        if let Some(SourceFile { path: pxd, text }) = pxd {
            declared = self.read_pxd(File { path: &pxd, is_pxd: true, ..file }, &text)?;
            self.declarations.exported =
                self.declarations[ScopeId::MAIN].symbols.clone().into_iter().collect();
            self.declarations.declared_signatures =
                self.declarations.functions.iter().map(|it| it.signature.clone()).collect();
        }
        self.files.expand(&mut self.declarations, file, &mut body)?;
        let directives = &mut self.declarations[ScopeId::MAIN].directives;
        directives.future_division = python2::has_future(&body, "division");
        directives.future_generator_stop = python2::has_future(&body, "generator_stop");
        if directives.is_python2() {
            python2::rewrite(&mut body, self.files.sources)?;
        }
        pure::rewrite(&mut body, &declared, self.files.sources, &self.declarations)?;
        self.declarations[ScopeId::MAIN].python_names = globals::python_names(&body);

        // Cython lets `dict` stand in where Python has no `frozendict`.
        if !self.declarations[ScopeId::MAIN].python_names.contains("frozendict")
            && !self.files.build.has_builtin("frozendict")
        {
            self.declarations.bind(ScopeId::MAIN, "frozendict", Symbol::Type(Type::DICT));
        }
        // The one part of the `cython` module that is written in Cython.
        self.load("cython.view", Span { source, start: 0, end: 0 })?;
        self.declare_all(file, &body)?;
        interface::describe(&mut self.declarations, &declared, &body);
        // The module's own C may include these, so they are written before any of that is read.
        for header in &self.declarations.interface.headers {
            self.files.build.write_header(header).map_err(|it| Diagnostic::new(it, None))?;
        }
        prepend(&mut body, declared.iter().filter_map(externs::exposed_functions));
        defaults::keep_defaults(&mut self.declarations, &mut body, false);
        if self.declarations.is_cpp() {
            cpp::lift_methods(&mut self.declarations, file, &mut body)?;
            cpp::add_python_entries(&mut self.declarations, &mut body)?;
        }
        native::choose_native(&mut self.declarations, &body)?;
        let mut functions = self.declarations.functions.iter();
        match functions
            .find(|it| it.scope == ScopeId::MAIN && matches!(it.origin, Origin::Imported))
        {
            Some(function) => Err(Diagnostic::new(
                format!("`{}` is declared and not defined", function.qualified_name()),
                function.span,
            )),
            None => Ok((body, source)),
        }
    }

    fn read_pxd(&mut self, file: File, text: &str) -> Result<Vec<Stmt>> {
        let (source, mut body) = self.files.parse(file.path, text, Dialect::Cython)?;
        if file.scope != ScopeId::MAIN && !file.is_library {
            self.declarations[file.scope].directives = self.files.directives(source)?;
            self.files.define_constants(&mut self.declarations, file)?;
        }
        self.files.expand(&mut self.declarations, file, &mut body)?;
        if !file.is_library {
            pure::rewrite_pxd(&mut body, self.files.sources, &self.declarations, file.scope)?;
        }
        self.declare_all(file, &body).map(|()| body)
    }

    fn declare_all(&mut self, file: File, body: &[Stmt]) -> Result {
        // The buffer protocol's struct needs no cimport.
        let sources: HashSet<_> = body.iter().map(|statement| statement.span.source).collect();
        if !file.is_library
            && sources.iter().any(|source| self.files.sources.text(*source).contains("Py_buffer"))
            && let Some(api) = self.load("cpython", body[0].span)?
            && let Some(buffer) = self.declarations.lookup(api, "Py_buffer")
        {
            self.declarations.bind(file.scope, "Py_buffer", buffer);
        }
        self.sources_of.entry(file.scope).or_default().extend(sources);
        for statement in body {
            if file.reads_headers(&self.declarations) {
                externs::note_declared(&self.declarations, file, statement);
            }
            records::announce(&mut self.declarations, file, statement);
        }
        c_names::note(&mut self.declarations, file, body);
        self.each(file, body, |this, statement| this.declare_type(file, statement))?;
        self.each(file, classes::bases_first(body), |this, statement| {
            this.declare_value(file, statement)
        })
    }

    /// Declares each statement. In a cimported file, one that fails leaves its names broken.
    fn each<'s>(
        &mut self,
        file: File,
        body: impl IntoIterator<Item = &'s Stmt>,
        declare: impl Fn(&mut Self, &Stmt) -> Result,
    ) -> Result {
        for statement in body {
            match declare(self, statement) {
                Err(error) if file.scope != ScopeId::MAIN && !file.is_library => {
                    self.break_names(file.scope, statement, error);
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    fn break_names(&mut self, scope: ScopeId, statement: &Stmt, mut error: Diagnostic) {
        if !self.declarations.headers.inquiry.is_blamed(&error) {
            let place = error.span.take().map(|span| self.files.sources.location(span));
            error.notes.extend(place.map(|place| format!("declared in {place}")));
        }
        let error = Arc::new(error);
        syntax::visit::walk_statements(std::slice::from_ref(statement), &mut |inner| {
            for name in declared_names(inner) {
                self.declarations.bind(scope, name, Symbol::Broken(error.clone()));
            }
        });
    }

    fn declare_type(&mut self, file: File, statement: &Stmt) -> Result {
        match &statement.kind {
            StmtKind::CImport(_) | StmtKind::CImportFrom { .. } => self.cimport(file, statement),
            StmtKind::CExtern { header, verbatim, body } => {
                let block = Block { file, header: header.as_deref() };
                if !file.is_library {
                    let inquiry = &self.declarations.headers.inquiry;
                    inquiry.include(block.header, verbatim.as_deref(), statement.span);
                }
                self.within_block(file, body, |this, inner| {
                    let is_declared = this.externs(block, inner)?.declare_type(block, inner)?;
                    if is_declared { Ok(()) } else { this.declare_type(file, inner) }
                })
            }
            StmtKind::CTypedef { name, target, .. } => {
                let ty = generic_type(&self.declarations, file.scope.into(), target)?;
                if file.reads_headers(&self.declarations)
                    && let Some(spelled) =
                        spell_in_c(&self.declarations, file.scope, Some(target), &ty)
                {
                    self.declarations[file.scope].names_in_c.insert(name.clone(), spelled);
                }
                self.declarations.bind(file.scope, name, Symbol::Type(ty));
                Ok(())
            }
            StmtKind::CFused { name, types } => {
                records::fused(&mut self.declarations, file, name, types)
            }
            StmtKind::CStruct(record)
                if cpp::struct_as_class(
                    &mut self.declarations,
                    file,
                    record,
                    false,
                    statement.span,
                ) =>
            {
                Ok(())
            }
            StmtKind::CStruct(record) => {
                records::record(&mut self.declarations, file, record, statement.span)
            }
            StmtKind::CEnum(written) => {
                records::enumeration(&mut self.declarations, file, written, false, statement.span)
            }
            StmtKind::CppClass(class) => self.nested_enums(file, class),
            _ => {
                self.import_cython(file.scope, statement);
                Ok(())
            }
        }
    }

    fn nested_enums(&mut self, file: File, class: &CppClass) -> Result {
        for nested in cpp::nested_enums(&mut self.declarations, file.scope, class) {
            let (file, statement) = (File { scope: nested.scope, ..file }, &nested.statement);
            let block = Block { file, header: None };
            match class.is_extern {
                true => _ = self.externs(block, statement)?.declare_type(block, statement)?,
                false => self.declare_type(file, statement)?,
            }
            nested.finish(&mut self.declarations);
        }
        Ok(())
    }

    fn declare_value(&mut self, file: File, statement: &Stmt) -> Result {
        let bare = Block { file, header: None };
        match &statement.kind {
            StmtKind::CExtern { header, body, .. } => {
                let block = Block { file, header: header.as_deref() };
                self.within_block(file, body, |this, inner| match &inner.kind {
                    StmtKind::FunctionDef(definition) => {
                        this.externs(block, inner)?.function(block, definition)
                    }
                    StmtKind::CVariables(variables) => {
                        let mut externs = this.externs(block, inner)?;
                        variables.iter().try_for_each(|variable| externs.variable(block, variable))
                    }
                    StmtKind::ClassDef(_) => this.declare_value(file, inner),
                    _ => Ok(()),
                })
            }
            StmtKind::CVariables(variables) => variables.iter().try_for_each(|variable| {
                let is_extern = variable.visibility == Visibility::Extern;
                match is_extern && file.reads_headers(&self.declarations) {
                    true => self.externs(bare, statement)?.variable(bare, variable),
                    false => variables::variable(&mut self.declarations, file, variable),
                }
            }),
            StmtKind::FunctionDef(definition) if let Some(c) = &definition.c => {
                match c.visibility {
                    Visibility::Extern => self.externs(bare, statement)?.function(bare, definition),
                    _ => functions::c_function(&mut self.declarations, file, definition),
                }
            }
            StmtKind::ClassDef(definition) if definition.c.is_some() => {
                let Self { declarations, written_structs, files, .. } = self;
                ClassDeclarer { declarations, written_structs, build: files.build }
                    .class(file, definition)
            }
            _ => Ok(()),
        }
    }

    /// In these blocks a function pointer's type is `noexcept` unless it says otherwise, and what
    /// a header contradicts is an error only if it is used.
    fn within_block(
        &mut self,
        file: File,
        body: &[Stmt],
        declare: impl Fn(&mut Self, &Stmt) -> Result,
    ) -> Result {
        let directives = self.declarations[file.scope].directives;
        self.declarations[file.scope].directives.legacy_implicit_noexcept = true;
        let was_in_block = std::mem::replace(&mut self.declarations.headers.is_in_block, true);
        let outcome = self.each(file, body, |this, statement| match declare(this, statement) {
            Err(error)
                if this.declarations.headers.inquiry.is_blamed(&error)
                    && !declared_names(statement).is_empty()
                    && !file.is_library
                    && !externs::is_exposed(statement) =>
            {
                this.break_names(file.scope, statement, error);
                Ok(())
            }
            outcome => outcome,
        });
        self.declarations[file.scope].directives = directives;
        self.declarations.headers.is_in_block = was_in_block;
        outcome
    }

    /// Prepares to declare a statement of a block, by reading our own files for its header.
    fn externs(&mut self, block: Block, statement: &Stmt) -> Result<ExternDeclarer<'_>> {
        let mut known = HashMap::new();
        for c_name in externs::c_names(statement) {
            let is_macro = self.declarations.headers.inquiry.is_verbatim_macro(c_name);
            if block.file.is_library || is_macro && !library::is_openmp(c_name) {
                continue;
            }
            for module in library::for_name(block.header, c_name) {
                let scope = self.load(module, statement.span)?;
                if let Some(symbol) = scope.and_then(|it| self.declarations.lookup(it, c_name)) {
                    known.insert(c_name.clone(), symbol);
                    break;
                }
            }
        }
        let Self { declarations, written_structs, files, .. } = self;
        Ok(ExternDeclarer { declarations, written_structs, build: files.build, known })
    }
}

/// The C names that a statement introduces.
fn declared_names(statement: &Stmt) -> Vec<&str> {
    match &statement.kind {
        StmtKind::CTypedef { name, .. } | StmtKind::CFused { name, .. } => vec![name],
        StmtKind::CStruct(record) => vec![&record.name],
        StmtKind::CppClass(class) => vec![&class.name],
        StmtKind::CEnum(written) if written.is_scoped => Vec::from_iter(written.name.as_deref()),
        StmtKind::CEnum(written) => {
            written.items.iter().map(|item| &*item.name).chain(written.name.as_deref()).collect()
        }
        StmtKind::CVariables(variables) => {
            variables.iter().map(|variable| &*variable.name).collect()
        }
        StmtKind::FunctionDef(definition) => vec![&definition.name],
        StmtKind::ClassDef(definition) => vec![&definition.name],
        StmtKind::CImport(names) | StmtKind::CImportFrom { names, .. } => {
            names.iter().map(|alias| &**alias.asname.as_ref().unwrap_or(&alias.name)).collect()
        }
        _ => Vec::new(),
    }
}

/// The outcome of looking for a file that is asked for at `span`.
fn readable(found: Found, span: Option<Span>) -> Result<Option<SourceFile>> {
    found.map_err(|message| Diagnostic::new(message, span))
}

fn unsupported(what: &str, span: Span) -> Diagnostic {
    Diagnostic::new(format!("{what} is not supported"), span)
}

fn redeclared(name: &str, span: Span) -> Diagnostic {
    Diagnostic::new(format!("`{name}` is declared twice"), span)
}
