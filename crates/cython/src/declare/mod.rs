//! Reads a module and the `.pxd` files that it needs, and collects their [`Declarations`].
//!
//! A file is read in two passes, types and then everything else, so that functions and classes
//! may refer to what comes later. In a cimported file a declaration that cannot be compiled is an
//! error only where it is used.

mod capsules;
mod classes;
mod defaults;
mod expand;
mod externs;
mod functions;
mod globals;
mod header_types;
mod header_values;
mod imports;
mod native;
mod python2;
mod records;
mod supplements;
mod undefined;

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use hotloop_ir::limits::{MAX_SOURCE_BYTES, in_units};
use hotloop_ir::{Diagnostic, SourceId, Sources, Span};

use self::externs::Block;
use super::{BuildContext, Found, Request, SourceFile, pure};
use crate::directives::{Directives, Target};
use crate::headers::Inquiry;
use crate::model::header::Headers;
use crate::model::lookup::shadow_fused;
use crate::model::magic::Magic;
use crate::model::symbols::{Declarations, Declared, Origin, Scope, ScopeId, Symbol, Variable};
use crate::model::types::Type;
use hotloop_syntax::ast::{CTypeKind, CVariable, Expr, Stmt, StmtKind, Visibility};
use hotloop_syntax::{self as syntax, Dialect};

pub(super) use undefined::undefined_names;

type Result<T = ()> = std::result::Result<T, Diagnostic>;

/// What reading a file counts as, so that tiny ones cannot include each other for long.
const LEAST_FILE_BYTES: usize = 1 << 10;

/// The file being declared.
#[derive(Clone, Copy)]
struct File<'a> {
    scope: ScopeId,
    path: &'a Path,
    is_pxd: bool,
    /// One of our own, whose declarations are exact.
    is_library: bool,
}

pub(super) struct Declarer<'a> {
    request: &'a Request,
    build: &'a mut dyn BuildContext,
    sources: &'a mut Sources,
    declarations: Declarations,
    /// The scope of each module and package, and whether its file has been looked for and found.
    modules: HashMap<String, (ScopeId, Option<bool>)>,
    /// The scope of each installed file that has been read to add to one of ours, by its module.
    supplements: HashMap<String, ScopeId>,
    /// The files that each scope's statements come from.
    sources_of: HashMap<ScopeId, HashSet<SourceId>>,
    written_structs: header_types::WrittenStructs,
    /// How many files are being read, one from within another.
    depth: usize,
    /// How many blocks lie around what is being expanded, in all those files.
    height: usize,
    bytes_read: usize,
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
    let modules = HashMap::from([(request.name.clone(), (ScopeId::MAIN, Some(true)))]);
    let mut declarer = Declarer {
        request,
        build,
        sources,
        declarations,
        modules,
        supplements: HashMap::new(),
        sources_of: HashMap::new(),
        written_structs: HashMap::new(),
        depth: 0,
        height: 0,
        bytes_read: 0,
    };
    let (body, source) = declarer.main()?;
    Ok((declarer.declarations, body, source))
}

impl Declarer<'_> {
    fn main(&mut self) -> Result<(Vec<Stmt>, SourceId)> {
        let path = &self.request.path;
        let name = Path::new(path.file_name().unwrap_or_default());
        let missing = || Diagnostic::new(format!("cannot read {}", path.display()), None);
        let text = readable(self.build.read_beside(path, name), None)?.ok_or_else(missing)?.text;
        let is_pure = path.extension().is_some_and(|extension| extension == "py");
        let (source, mut body) =
            self.parse(path, &text, if is_pure { Dialect::Python } else { Dialect::Cython })?;
        self.declarations[ScopeId::MAIN].directives = self.file_directives(source)?;
        let file = File { scope: ScopeId::MAIN, path, is_pxd: false, is_library: false };
        self.declarations.headers.inquiry.survey().add_own_file(source);
        self.define_constants(file)?;
        let pxd = readable(self.build.read_beside(path, &name.with_extension("pxd")), None)?;
        let mut declared = Vec::new();
        if let Some(SourceFile { path: pxd, text }) = pxd {
            declared = self.read_pxd(File { path: &pxd, is_pxd: true, ..file }, &text)?;
            self.declarations.capsules =
                capsules::name_capsules(&self.declarations, &declared).into_iter().collect();
            self.declarations.exported =
                self.declarations[ScopeId::MAIN].symbols.clone().into_iter().collect();
            self.declarations.declared_signatures =
                self.declarations.functions.iter().map(|it| it.signature.clone()).collect();
        }
        self.expand(file, &mut body)?;
        let directives = &mut self.declarations[ScopeId::MAIN].directives;
        directives.future_division = python2::has_future(&body, "division");
        directives.future_generator_stop = python2::has_future(&body, "generator_stop");
        if directives.is_python2() {
            python2::rewrite(&mut body, self.sources)?;
        }
        pure::rewrite(&mut body, &declared, self.sources, &self.declarations)?;
        self.declarations[ScopeId::MAIN].python_names = globals::python_names(&body);

        // Cython lets `dict` stand in where Python has no `frozendict`.
        if !self.declarations[ScopeId::MAIN].python_names.contains("frozendict")
            && !self.build.has_builtin("frozendict")
        {
            self.bind(ScopeId::MAIN, "frozendict", Symbol::Type(Type::DICT));
        }
        // The one part of the `cython` module that is written in Cython.
        self.load("cython.view", Span { source, start: 0, end: 0 })?;
        self.declare_all(file, &body)?;
        self.keep_defaults(&mut body, false);
        let directives = self.declarations[ScopeId::MAIN].directives;
        self.choose_native(&body, &mut native::Context::module(directives))?;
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

    fn parse(
        &mut self,
        path: &Path,
        text: &str,
        dialect: Dialect,
    ) -> Result<(SourceId, Vec<Stmt>)> {
        self.bytes_read += text.len().max(LEAST_FILE_BYTES);
        if self.bytes_read > MAX_SOURCE_BYTES {
            let (path, most) = (path.display(), in_units(MAX_SOURCE_BYTES));
            let message = format!("the module is too large: with {path}, its sources pass {most}");
            return Err(Diagnostic::new(message, None));
        }
        let source = self.sources.add(path.to_string_lossy(), text);
        Ok((source, syntax::parse_module(self.sources, source, dialect)?))
    }

    /// A file's comments outrank the command line.
    fn file_directives(&mut self, source: SourceId) -> Result<Directives> {
        let mut directives = self.request.directives;
        let text = self.sources.text(source);
        for list in syntax::directive_comments(text) {
            let start = text.find(list).unwrap_or(0) as u32;
            let span = Span { source, start, end: start + list.len() as u32 };
            for setting in list.split(',') {
                match setting.split_once('=').map(|(name, _)| name.trim()) {
                    // Cython passes over these, so code that it builds has them.
                    Some(name) if !Directives::is_for_modules(name) => self.build.warn(format!(
                        "{}: there is no directive `{name}`",
                        self.sources.location(span)
                    )),
                    _ => directives
                        .set_all(setting)
                        .map_err(|message| Diagnostic::new(message, span))?,
                }
            }
        }
        Ok(directives)
    }

    fn read_pxd(&mut self, file: File, text: &str) -> Result<Vec<Stmt>> {
        let (source, mut body) = self.parse(file.path, text, Dialect::Cython)?;
        if file.scope != ScopeId::MAIN && !file.is_library {
            self.declarations[file.scope].directives = self.file_directives(source)?;
            self.define_constants(file)?;
        }
        self.expand(file, &mut body)?;
        if !file.is_library {
            pure::rewrite_pxd(&mut body, self.sources, &self.declarations, file.scope)?;
        }
        self.declare_all(file, &body).map(|()| body)
    }

    fn declare_all(&mut self, file: File, body: &[Stmt]) -> Result {
        // The buffer protocol's struct needs no cimport.
        let sources: HashSet<_> = body.iter().map(|statement| statement.span.source).collect();
        if !file.is_library
            && sources.iter().any(|source| self.sources.text(*source).contains("Py_buffer"))
            && let Some(api) = self.load("cpython", body[0].span)?
            && let Some(buffer) = self.declarations.lookup(api, "Py_buffer")
        {
            self.bind(file.scope, "Py_buffer", buffer);
        }
        self.sources_of.entry(file.scope).or_default().extend(sources);
        for statement in body {
            if self.reads_headers(file) {
                self.survey(file, statement);
            }
            self.announce(file, statement);
        }
        self.each(file, body, |this, statement| this.declare_type(file, statement))?;
        capsules::note_types(&mut self.declarations, file.scope, file.is_library, body);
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
            let place = error.span.take().map(|span| self.sources.location(span));
            error.notes.extend(place.map(|place| format!("declared in {place}")));
        }
        let error = Arc::new(error);
        syntax::visit::walk_statements(std::slice::from_ref(statement), &mut |inner| {
            for name in declared_names(inner) {
                self.bind(scope, name, Symbol::Broken(error.clone()));
            }
        });
    }

    fn bind(&mut self, scope: ScopeId, name: &str, symbol: Symbol) {
        self.declarations[scope].symbols.insert(name.into(), symbol);
    }

    fn declare_type(&mut self, file: File, statement: &Stmt) -> Result {
        match &statement.kind {
            StmtKind::CImport(_) | StmtKind::CImportFrom { .. } => self.cimport(file, statement),
            StmtKind::CExtern { header, verbatim, body } => {
                let block = Block { file, header: header.as_deref() };
                self.extern_types(block, verbatim.as_deref(), body, statement.span)
            }
            StmtKind::CTypedef { name, target, .. } => {
                let ty = self.declarations.generic_type(file.scope.into(), target)?;
                if self.reads_headers(file)
                    && let Some(spelled) = self.declarations.spell(file.scope, Some(target), &ty)
                {
                    self.declarations[file.scope].typedefs_in_c.insert(name.clone(), spelled);
                }
                self.bind(file.scope, name, Symbol::Type(ty));
                Ok(())
            }
            StmtKind::CFused { name, types } => self.fused(file, name, types),
            StmtKind::CStruct(record) => self.record(file, record, statement.span),
            StmtKind::CEnum(written) => self.enumeration(file, written, false, statement.span),
            StmtKind::Unsupported(what) => Err(unsupported(what, statement.span)),
            _ => {
                self.import_cython(file.scope, statement);
                Ok(())
            }
        }
    }

    fn declare_value(&mut self, file: File, statement: &Stmt) -> Result {
        match &statement.kind {
            StmtKind::CExtern { header, body, .. } => {
                self.extern_values(Block { file, header: header.as_deref() }, body)
            }
            StmtKind::CVariables(variables) => variables.iter().try_for_each(|variable| {
                match variable.visibility == Visibility::Extern && self.reads_headers(file) {
                    true => self.extern_variable(Block { file, header: None }, variable),
                    false => self.variable(file, variable),
                }
            }),
            StmtKind::FunctionDef(definition) if definition.c.is_some() => {
                self.c_function(file, definition)
            }
            StmtKind::ClassDef(definition) if definition.c.is_some() => {
                self.class(file, definition)
            }
            _ => Ok(()),
        }
    }

    fn variable(&mut self, file: File, written: &CVariable) -> Result {
        let ty = self.declarations.resolve_type(file.scope.into(), &written.c_type)?;
        if let (true, CTypeKind::Const(_), Some(value)) =
            (file.is_pxd, &written.c_type.kind, &written.value)
        {
            let value = self.declarations.evaluate(file.scope.into(), value)?;
            let value = value.converted(&ty).unwrap_or(value);
            self.bind(file.scope, &written.name, Symbol::Constant(value, Some(ty)));
            return Ok(());
        }
        self.check_complete(&ty, written.span)?;
        self.declarations.note_spelling(&written.name, &written.c_type, &ty);
        match self.declarations.lookup(file.scope, &written.name) {
            Some(Symbol::Variable(id)) if self.declarations[id].ty == ty => return Ok(()),
            // Within a `.pxd` the last declaration counts, as in Cython.
            Some(Symbol::Variable(_)) if !file.is_pxd => {
                return Err(redeclared(&written.name, written.span));
            }
            _ => {}
        }
        let symbol = (written.visibility == Visibility::Extern)
            .then(|| written.c_name.as_ref().unwrap_or(&written.name).clone());
        let variable =
            Variable { name: written.name.clone(), ty, scope: file.scope, symbol, accessors: None };
        let id = variable.add_to(&mut self.declarations);
        self.bind(file.scope, &written.name, Symbol::Variable(id));
        Ok(())
    }

    fn check_complete(&self, ty: &Type, span: Span) -> Result {
        match ty {
            Type::Array(element, _) => self.check_complete(element, span),
            Type::Struct(id) if let Some(error) = self.declarations[*id].why_unusable() => {
                Err(crate::used_at(&error, span))
            }
            Type::Struct(id) if self.declarations[*id].is_complete => Ok(()),
            Type::Struct(_) | Type::Void | Type::Function(_) => Err(Diagnostic::new(
                format!("the size of `{}` is not known", self.declarations.type_name(ty)),
                span,
            )
            .with_help("use a pointer to it")),
            _ => Ok(()),
        }
    }
}

impl Declarations {
    /// `directives` after those of `expressions` that are directives: decorators or `with` items.
    /// Of two that disagree, the first counts.
    pub(super) fn apply_directives<'e>(
        &self,
        scope: ScopeId,
        mut directives: Directives,
        expressions: impl IntoIterator<Item = &'e Expr, IntoIter: DoubleEndedIterator>,
        target: Target,
    ) -> Result<Directives> {
        for expression in expressions.into_iter().rev() {
            let name = self.special(scope, expression);
            let Some(name) = name.filter(|name| Magic::named(name) != Some(Magic::Parallel)) else {
                continue;
            };
            self.check_lock(scope, expression)?;
            directives.apply(&name, expression, target, |it| self.evaluate(scope.into(), it))?;
        }
        Ok(directives)
    }

    pub(super) fn is_free_threaded(&self) -> bool {
        self.object_header > 16
    }

    /// Under a GIL a critical section needs no code. Without one, ignoring it would be a race.
    pub(super) fn check_lock(&self, scope: ScopeId, directive: &Expr) -> Result {
        let is_lock = |name: Arc<str>| Magic::named(&name) == Some(Magic::CriticalSection);
        if self.is_free_threaded() && self.special(scope, directive).is_some_and(is_lock) {
            let error = unsupported("`cython.critical_section` without a GIL", directive.span);
            return Err(error.with_help("use a `threading.Lock`"));
        }
        Ok(())
    }
}

/// The C names that a statement introduces.
fn declared_names(statement: &Stmt) -> Vec<&str> {
    match &statement.kind {
        StmtKind::CTypedef { name, .. } | StmtKind::CFused { name, .. } => vec![name],
        StmtKind::CStruct(record) => vec![&record.name],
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
