//! Rewrites what `language_level=2` gives another meaning, as the Python 3 that has that meaning.
//!
//! | Python 2 | Becomes |
//! |---|---|
//! | `print(a, b)` | `print((a, b))` |
//! | `print >>f, a,` | `print(a, file=f, end=" ")` |
//! | `except E as e: ...` | `except E as t: e = t; ...`, so that `e` keeps its value |
//! | `class C: __metaclass__ = M` | `class C(metaclass=M): __metaclass__ = M` |
//! | `ur"\u00e9\n"` | `r"é\n"` |
//! | `len(a) / 2` | `len(a) // 2` |
//! | `[f(x) for x in xs]`, where the scope uses `x` | `[f(x) for t in xs if (x := t,)]` |
//!
//! `/` on objects is a true division at any level, and typed functions see to that on C integers.

use std::collections::BTreeSet;
use std::sync::Arc;

use hotloop_ir::{Diagnostic, Sources};

use super::Result;
use crate::pure::spelling;
use hotloop_syntax::ast::{
    ClassDef, Comprehension, Constant, ExceptHandler, Expr, ExprKind, Keyword, Operator, Stmt,
    StmtKind, UnaryOp,
};
use hotloop_syntax::scoping::Mentions;
use hotloop_syntax::visit::try_each;

/// Whether the module has `from __future__ import feature`.
pub(super) fn has_future(body: &[Stmt], feature: &str) -> bool {
    body.iter().any(|statement| match &statement.kind {
        StmtKind::ImportFrom { module: Some(module), names, .. } => {
            module == "__future__" && names.iter().any(|alias| alias.name == feature)
        }
        _ => false,
    })
}

pub(super) fn rewrite(body: &mut [Stmt], sources: &Sources) -> Result {
    let modernizer = Modernizer {
        sources,
        has_print_statement: !has_future(body, "print_function"),
        has_classic_division: !has_future(body, "division"),
        has_unicode_literals: has_future(body, "unicode_literals"),
    };
    modernizer.scope(body, false)
}

struct Modernizer<'a> {
    sources: &'a Sources,
    has_print_statement: bool,
    has_classic_division: bool,
    has_unicode_literals: bool,
}

/// The module, function or class that is being rewritten.
struct Scope {
    /// The names that it uses other than as the variables of comprehensions.
    names: BTreeSet<String>,
    is_class: bool,
}

/// Whether Cython takes it for a C integer even in a function that declares no types.
fn is_c_integer(expression: &Expr) -> bool {
    match &expression.kind {
        ExprKind::Constant(constant) => matches!(constant, Constant::Int(_)),
        ExprKind::Call { func, .. } => matches!(func.as_name(), Some("len" | "ord" | "hash")),
        ExprKind::UnaryOp { op, operand } => *op != UnaryOp::Not && is_c_integer(operand),
        ExprKind::BinOp { left, op, right } => {
            let is_whole = *op != Operator::Pow || matches!(right.kind, ExprKind::Constant(_));
            is_whole && is_c_integer(right) && is_c_integer(left)
        }
        _ => false,
    }
}

impl Modernizer<'_> {
    fn scope(&self, body: &mut [Stmt], is_class: bool) -> Result {
        let names = Mentions::of(body).names.into_iter().map(Into::into).collect();
        self.block(body, &Scope { names, is_class })
    }

    fn block(&self, body: &mut [Stmt], scope: &Scope) -> Result {
        body.iter_mut().try_for_each(|statement| {
            match &mut statement.kind {
                StmtKind::FunctionDef(function) => {
                    self.scope(&mut Arc::make_mut(function).body, false)?
                }
                StmtKind::ClassDef(class) => {
                    let class = Arc::make_mut(class);
                    name_metaclass(class);
                    self.scope(&mut class.body, true)?
                }
                StmtKind::Try { handlers, .. } => handlers.iter_mut().for_each(keep_exception),
                StmtKind::Expr(expression) if self.has_print_statement => {
                    print(self.sources, expression)?
                }
                _ => {}
            }
            try_each(|visit| statement.expressions_mut(visit), |it| self.expression(it, scope))?;
            try_each(
                |visit| statement.blocks_mut(visit),
                |block: &mut Vec<_>| self.block(block, scope),
            )
        })
    }

    fn expression(&self, expression: &mut Expr, scope: &Scope) -> Result {
        match &mut expression.kind {
            ExprKind::BinOp { left, op: op @ Operator::Div, right }
                if self.has_classic_division && is_c_integer(right) && is_c_integer(left) =>
            {
                *op = Operator::FloorDiv;
            }
            ExprKind::Constant(Constant::Str(text)) if text.contains('\\') => {
                let written = spelling::text(self.sources, expression.span).to_ascii_lowercase();
                let prefix = written.split(['"', '\'']).next().unwrap_or_default();
                if matches!(prefix, "ur" | "ru") || prefix == "r" && self.has_unicode_literals {
                    *text = with_code_points(text);
                }
            }
            ExprKind::ListComp { generators, .. } => {
                generators.iter_mut().try_for_each(|each| leak(each, scope))?;
            }
            ExprKind::Lambda(function) => self.scope(&mut Arc::make_mut(function).body, false)?,
            _ => {}
        }
        try_each(|visit| expression.children_mut(visit), |child| self.expression(child, scope))
    }
}

/// The text of a raw Unicode literal, in which Python 2 still reads `\u` and `\U`.
fn with_code_points(mut raw: &str) -> String {
    let mut text = String::new();
    while let Some((before, after)) = raw.split_once('\\') {
        text += before;
        let end = if after.starts_with('u') {
            5
        } else if after.starts_with('U') {
            9
        } else {
            0
        };
        let code = after.get(1..end).and_then(|digits| u32::from_str_radix(digits, 16).ok());
        let (read, skipped) = match code.and_then(char::from_u32) {
            Some(character) => (character.to_string(), end),
            None if after.starts_with('\\') => (r"\\".into(), 1),
            None => (r"\".into(), 0),
        };
        text += &read;
        raw = &after[skipped..];
    }
    text + raw
}

fn keep_exception(handler: &mut ExceptHandler) {
    const CAUGHT: &str = "__hotloop_caught__";
    if let Some(name) = &mut handler.name {
        let own = Expr::name(std::mem::replace(name, CAUGHT.into()), handler.span);
        handler.body.insert(0, own.assign(Expr::name(CAUGHT, handler.span)));
    }
}

fn name_metaclass(class: &mut ClassDef) {
    let assigned = class.body.iter().find_map(|statement| match &statement.kind {
        StmtKind::Assign { targets, value } if targets[0].as_name() == Some("__metaclass__") => {
            Some(value.clone())
        }
        _ => None,
    });
    if let Some(value) = assigned.filter(|_| class.c.is_none() && class.keywords.is_empty()) {
        class.keywords.push(Keyword { arg: Some("metaclass".into()), span: value.span, value });
    }
}

/// The parser has read `print a, b` as a call already. What goes on with a parenthesis or
/// `>>`, it has read as Python 3 would.
fn print(sources: &Sources, statement: &mut Expr) -> Result {
    let (span, text) = (statement.span, spelling::source(sources, statement.span));
    let rest = text.strip_prefix("print").map(str::trim_start);
    let Some(rest) =
        rest.filter(|rest| rest.is_empty() || rest.starts_with(['(', '[', '-', '+', '>']))
    else {
        return Ok(());
    };
    if matches!(&statement.kind, ExprKind::Call { func, keywords, .. } if !keywords.is_empty() || func.as_name() == Some("print") && !rest.starts_with('('))
    {
        return Ok(());
    }
    let mut args = match &statement.kind {
        ExprKind::Name(_) => Vec::new(),
        _ => statement.as_elements().to_vec(),
    };
    let keyword = |name: &str, value| Keyword { arg: Some(name.into()), value, span };
    let mut keywords = Vec::new();
    match args.first_mut() {
        None => {}
        Some(Expr { kind: ExprKind::BinOp { left, op: Operator::RShift, right }, .. })
            if left.as_name() == Some("print") =>
        {
            keywords.push(keyword("file", right.take()));
            args.remove(0);
        }
        Some(first) if rest.starts_with('(') => remove_call(sources, first),
        Some(_) => {
            return Err(Diagnostic::new("this form of Python 2's `print` is not supported", span)
                .with_help("put what it prints in brackets"));
        }
    }
    keywords.extend(rest.ends_with(',').then(|| keyword("end", Expr::string(" ", span))));
    statement.kind = ExprKind::Call { func: Expr::name("print", span).into(), args, keywords };
    Ok(())
}

/// Replaces the `print(...)` that `expression` starts with by what is in its brackets.
fn remove_call(sources: &Sources, expression: &mut Expr) {
    let (start, text) = (expression.span.start, spelling::source(sources, expression.span));
    match &mut expression.kind {
        ExprKind::Call { func, args, .. } if func.as_name() == Some("print") => {
            let has_comma = text.trim_end_matches(')').trim_end().ends_with(',');
            match &mut args[..] {
                [only] if !has_comma || only.span.end + 1 == expression.span.end => {
                    *expression = only.take()
                }
                _ => expression.kind = ExprKind::Tuple(std::mem::take(args)),
            }
        }
        _ => expression.children_mut(|child| {
            if child.span.start == start {
                remove_call(sources, child);
            }
        }),
    }
}

/// Makes the variables of a list comprehension the scope's own, where the scope uses their names.
fn leak(each: &mut Comprehension, scope: &Scope) -> Result {
    let (span, mut assignments) = (each.target.span, Vec::new());
    let mut pending = vec![&mut each.target];
    while let Some(target) = pending.pop() {
        match &mut target.kind {
            ExprKind::Name(name) => {
                if !scope.names.contains(name) {
                    continue;
                }
                let own = std::mem::replace(name, format!(".{name}"));
                let [target, value] = [own, name.clone()].map(|it| Expr::name(it, span).into());
                assignments.push(Expr::new(ExprKind::NamedExpr { target, value }, span));
            }
            ExprKind::Tuple(items) | ExprKind::List(items) => pending.extend(items),
            ExprKind::Starred(inner) => pending.push(inner),
            _ => {}
        }
    }
    if assignments.is_empty() {
        return Ok(());
    }
    if scope.is_class {
        let message = "with `language_level=2`, this variable would replace the class's own";
        return Err(Diagnostic::new(message, span).with_help("give it another name"));
    }
    each.ifs.insert(0, Expr::new(ExprKind::Tuple(assignments), span));
    Ok(())
}
