//! The lines of a file that a tracer hears of when they run, which coverage is measured against.

use std::collections::BTreeSet;

use hotloop_ir::{Diagnostic, SourceId, Sources};
use hotloop_syntax::ast::{ExprKind, Stmt, StmtKind};
use hotloop_syntax::{Dialect, parse_module};

pub fn statement_lines(sources: &Sources, source: SourceId) -> Result<BTreeSet<u32>, Diagnostic> {
    let mut starts = Vec::new();
    gather(&parse_module(sources, source, Dialect::Cython)?, &mut starts);
    // A ladder of tests may become one jump, so an `elif` is no statement of its own.
    starts.retain(|start| !sources.text(source)[*start as usize..].starts_with("elif"));
    let lines = sources.line_starts(source);
    Ok(starts.iter().map(|start| lines.partition_point(|it| it.0 <= *start) as u32).collect())
}

fn gather(body: &[Stmt], starts: &mut Vec<u32>) {
    use StmtKind::*;
    for statement in body {
        let runs = match &statement.kind {
            Expr(value) => !matches!(value.kind, ExprKind::Constant(_)),
            AnnAssign { value, .. } => value.is_some(),
            CVariables(variables) => variables.iter().any(|it| it.value.is_some()),
            Assign { .. } | AugAssign { .. } | Assert { .. } | Delete(_) | Raise { .. } => true,
            If { .. } | While { .. } | For { .. } | ForFrom(_) | Return(_) | Break | Continue => {
                true
            }
            CExtern { .. } | CompileTimeIf { .. } => continue,
            _ => false,
        };
        starts.extend(runs.then_some(statement.span.start));
        match &statement.kind {
            FunctionDef(function) => gather(&function.body, starts),
            ClassDef(class) => gather(&class.body, starts),
            _ => statement.blocks(|block| gather(block, starts)),
        }
    }
}
