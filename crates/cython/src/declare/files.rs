//! Turns files into statements, with `include`, `DEF` and `IF` expanded.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use hotloop_ir::limits::{MAX_CHAIN, MAX_NESTING, MAX_OPEN_FILES, MAX_SOURCE_BYTES, in_units};
use hotloop_ir::{Diagnostic, SourceId, Sources, Span};
use hotloop_syntax::ast::{Stmt, StmtKind};
use hotloop_syntax::{self as syntax, Dialect};

use super::substitution::{Substitutions, is_literal};
use super::{File, Result, readable};
use crate::directives::Directives;
use crate::model::constants::evaluate_constant;
use crate::model::limits::check_constant;
use crate::model::symbols::{Declarations, ScopeId, Symbol};
use crate::{BuildContext, Request, SourceFile};

/// What reading a file counts as, so that tiny ones cannot include each other for long.
const LEAST_FILE_BYTES: usize = 1 << 10;

/// Reads the files of one module, within the limits on their size and depth.
pub(super) struct Files<'a> {
    pub request: &'a Request,
    pub build: &'a mut dyn BuildContext,
    pub sources: &'a mut Sources,
    /// How many files are being read, one from within another.
    pub depth: usize,
    /// A comment in one of the files makes the module C++.
    pub asks_for_cpp: bool,
    /// How many blocks lie around what is being expanded, in all those files.
    height: usize,
    bytes_read: usize,
    substitutions: HashMap<ScopeId, Substitutions>,
}

impl<'a> Files<'a> {
    pub fn new(
        request: &'a Request,
        build: &'a mut dyn BuildContext,
        sources: &'a mut Sources,
    ) -> Self {
        Self {
            request,
            build,
            sources,
            depth: 0,
            asks_for_cpp: false,
            height: 0,
            bytes_read: 0,
            substitutions: HashMap::new(),
        }
    }

    pub fn parse(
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
        self.asks_for_cpp |= super::cpp::asks_for_cpp(text);
        let source = self.sources.add(path.to_string_lossy(), text);
        Ok((source, syntax::parse_module(self.sources, source, dialect)?))
    }

    /// A file's comments outrank the command line.
    pub fn directives(&mut self, source: SourceId) -> Result<Directives> {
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

    pub fn expand(
        &mut self,
        declarations: &mut Declarations,
        file: File,
        body: &mut Vec<Stmt>,
    ) -> Result {
        // The parser sees one file, and an included one nests in the blocks around its `include`.
        if self.height > MAX_CHAIN + MAX_NESTING {
            return Err(Diagnostic::new(
                "the code is nested too deeply",
                body.first().map(|it| it.span),
            ));
        }
        self.height += 1;
        let outcome = self.expand_block(declarations, file, body);
        self.height -= 1;
        outcome
    }

    fn expand_block(
        &mut self,
        declarations: &mut Declarations,
        file: File,
        body: &mut Vec<Stmt>,
    ) -> Result {
        let emptied = body.first().map(|first| Stmt::new(StmtKind::Pass, first.span));
        for mut statement in std::mem::take(body) {
            let substitutions = self.substitutions.entry(file.scope).or_default();
            substitutions.apply(&mut statement);
            match statement.kind {
                StmtKind::Include(name) => {
                    body.extend(self.include(declarations, file, &name, statement.span)?)
                }
                StmtKind::CompileTimeDef { name, value: written } => {
                    let value = match evaluate_constant(declarations, file.scope.into(), &written) {
                        Err(_) if is_literal(&written) => {
                            substitutions.insert(name, written);
                            continue;
                        }
                        value => value?,
                    };
                    check_constant(&value, statement.span)?;
                    let earlier = declarations.lookup(file.scope, &name);
                    if substitutions.has(&name)
                        || matches!(earlier, Some(Symbol::Constant(_, None)))
                    {
                        substitutions.insert(name, value.written(written.span));
                    } else {
                        declarations.bind(file.scope, &name, Symbol::Constant(value, None));
                    }
                }
                StmtKind::CompileTimeIf { test, body: then, orelse } => {
                    let holds =
                        evaluate_constant(declarations, file.scope.into(), &test)?.is_true();
                    let mut taken = if holds { then } else { orelse };
                    self.expand(declarations, file, &mut taken)?;
                    body.extend(taken);
                }
                _ => {
                    let mut outcome = Ok(());
                    let mut expand = |block: &mut Vec<Stmt>| {
                        if outcome.is_ok() {
                            outcome = self.expand(declarations, file, block);
                        }
                    };
                    match &mut statement.kind {
                        StmtKind::FunctionDef(definition) => {
                            expand(&mut Arc::make_mut(definition).body)
                        }
                        StmtKind::ClassDef(definition) => {
                            expand(&mut Arc::make_mut(definition).body)
                        }
                        _ => statement.blocks_mut(expand),
                    }
                    outcome?;
                    body.push(statement);
                }
            }
        }
        // A definition with an empty body would read as a mere declaration.
        if body.is_empty() {
            body.extend(emptied);
        }
        Ok(())
    }

    /// Binds the constants that the build defines for every file.
    pub fn define_constants(&mut self, declarations: &mut Declarations, file: File) -> Result {
        if self.request.constants.is_empty() {
            return Ok(());
        }
        let (path, text) = ("<compile_time_env>".as_ref(), &self.request.constants);
        let (_, mut body) = self.parse(path, text, Dialect::Cython)?;
        self.expand(declarations, file, &mut body)
    }

    fn include(
        &mut self,
        declarations: &mut Declarations,
        file: File,
        name: &str,
        span: Span,
    ) -> Result<Vec<Stmt>> {
        let found = match self.build.read_beside(file.path, name.as_ref()) {
            Ok(None) => self.build.search(&[name.into()]),
            beside => beside,
        };
        let SourceFile { path, text } = readable(found, Some(span))?.ok_or_else(|| {
            Diagnostic::new(format!("cannot find `{name}`"), span)
                .with_help("add its folder with -I")
        })?;
        // Paths that differ may name one file, so depth is what shows a cycle.
        if self.depth >= MAX_OPEN_FILES {
            return Err(Diagnostic::new(format!("`{name}` includes itself"), span));
        }
        let (source, mut body) = self.parse(&path, &text, Dialect::Cython)?;
        if file.scope == ScopeId::MAIN {
            declarations.headers.inquiry.mentions().add_own_file(source);
        }
        self.depth += 1;
        let outcome = self.expand(declarations, File { path: &path, ..file }, &mut body);
        self.depth -= 1;
        outcome.map(|()| body)
    }
}
