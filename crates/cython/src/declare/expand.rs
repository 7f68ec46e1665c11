//! What happens before anything is declared: `include`, `DEF` and `IF`.

use std::sync::Arc;

use hotloop_ir::limits::{MAX_CHAIN, MAX_NESTING, MAX_OPEN_FILES};
use hotloop_ir::{Diagnostic, Span};

use super::{Declarer, File, Result, readable};
use crate::SourceFile;
use crate::model::limits::check_constant;
use crate::model::symbols::{ScopeId, Symbol};
use hotloop_syntax::Dialect;
use hotloop_syntax::ast::{Stmt, StmtKind};

impl Declarer<'_> {
    pub(super) fn expand(&mut self, file: File, body: &mut Vec<Stmt>) -> Result {
        // The parser sees one file, and an included one nests in the blocks around its `include`.
        if self.height > MAX_CHAIN + MAX_NESTING {
            return Err(Diagnostic::new(
                "the code is nested too deeply",
                body.first().map(|it| it.span),
            ));
        }
        self.height += 1;
        let outcome = self.expand_block(file, body);
        self.height -= 1;
        outcome
    }

    fn expand_block(&mut self, file: File, body: &mut Vec<Stmt>) -> Result {
        let emptied = body.first().map(|first| Stmt::new(StmtKind::Pass, first.span));
        for mut statement in std::mem::take(body) {
            match statement.kind {
                StmtKind::Include(name) => {
                    body.extend(self.include(file, &name, statement.span)?)
                }
                StmtKind::CompileTimeDef { name, value } => {
                    let value = self.declarations.evaluate(file.scope.into(), &value)?;
                    check_constant(&value, statement.span)?;
                    self.bind(file.scope, &name, Symbol::Constant(value, None));
                }
                StmtKind::CompileTimeIf { test, body: then, orelse } => {
                    let holds = self.declarations.evaluate(file.scope.into(), &test)?.is_true();
                    let mut taken = if holds { then } else { orelse };
                    self.expand(file, &mut taken)?;
                    body.extend(taken);
                }
                _ => {
                    let mut outcome = Ok(());
                    let mut expand = |block: &mut Vec<Stmt>| {
                        if outcome.is_ok() {
                            outcome = self.expand(file, block);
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
    pub(super) fn define_constants(&mut self, file: File) -> Result {
        if self.request.constants.is_empty() {
            return Ok(());
        }
        let (path, text) = ("<compile_time_env>".as_ref(), &self.request.constants);
        let (_, mut body) = self.parse(path, text, Dialect::Cython)?;
        self.expand(file, &mut body)
    }

    fn include(&mut self, file: File, name: &str, span: Span) -> Result<Vec<Stmt>> {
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
            self.declarations.headers.inquiry.survey().add_own_file(source);
        }
        self.depth += 1;
        let outcome = self.expand(File { path: &path, ..file }, &mut body);
        self.depth -= 1;
        outcome.map(|()| body)
    }
}
