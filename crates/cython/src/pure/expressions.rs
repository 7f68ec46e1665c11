//! Gives casts, addresses and their like Cython's syntax, and Python 2's builtins today's names.

use std::sync::Arc;

use hotloop_syntax::ast::*;
use hotloop_syntax::deeper;
use hotloop_syntax::visit::try_each;

use super::names::Special;
use super::types::TypeReader;
use super::{Result, is_true};
use crate::dynamic::support;

pub(super) fn rewrite(types: TypeReader, expression: &mut Expr) -> Result<()> {
    if let Some(special) = types.names.special(expression)
        && let Some(kind) = c_expression(types, &special, expression)?
    {
        expression.kind = kind;
    } else if let Some(modern) = expression.as_name().and_then(|name| types.names.modern(name)) {
        let span = expression.span;
        expression.kind = match modern.split_once('.') {
            Some((module, name)) => {
                let module = Expr::name("__import__", span).call([Expr::string(module, span)]);
                if name.is_empty() { module.kind } else { module.attribute(name).kind }
            }
            None => ExprKind::Name(modern.to_owned()),
        };
    }
    unpack_elements(expression);
    let visit = |inner: &mut Expr| deeper(|| rewrite(types, inner));
    try_each(|each| expression.children_mut(each), visit)?;
    if let ExprKind::Lambda(function) = &mut expression.kind {
        for only in &mut Arc::make_mut(function).body {
            try_each(|each| only.expressions_mut(each), visit)?;
        }
    }
    Ok(())
}

/// Rewrites a comprehension whose element is starred, which older Pythons lack.
fn unpack_elements(comprehension: &mut Expr) {
    use ExprKind::*;
    let span = comprehension.span;
    let is_starred = |it: &Expr| matches!(it.kind, Starred(_));
    let (kind, part, generators) = match &mut comprehension.kind {
        ListComp { elt, generators } if is_starred(elt) => {
            ("list", List(vec![elt.take()]), generators)
        }
        SetComp { elt, generators } if is_starred(elt) => {
            ("set", Set(vec![elt.take()]), generators)
        }
        DictComp { key, value, generators } if value.is_none() => {
            let Starred(mapping) = &mut key.kind else { return };
            ("dict", Dict(vec![(None, mapping.take())]), generators)
        }
        GeneratorExp { elt, generators } => {
            let Starred(items) = &mut elt.kind else { return };
            let (target, iter) = (Expr::name(".item", elt.span), items.take());
            **elt = target.clone();
            return generators.push(Comprehension {
                target,
                iter,
                ifs: Vec::new(),
                is_async: false,
            });
        }
        _ => return,
    };
    let parts =
        ListComp { elt: Expr::new(part, span).into(), generators: std::mem::take(generators) };
    comprehension.kind =
        support(&format!("joined_{kind}"), span).call([Expr::new(parts, span)]).kind;
}

/// What a `.pyx` file would write for this use of the `cython` module.
fn c_expression(types: TypeReader, special: &Special, whole: &Expr) -> Result<Option<ExprKind>> {
    let boxed = |operand: &Expr| Box::new(operand.clone());
    Ok(Some(match (&*special.name, special.args) {
        ("NULL", []) => ExprKind::Null,
        _ if !special.is_call => return Ok(None),
        ("cast", [target, operand]) => ExprKind::Cast {
            target: Box::new(types.c_type(target)?),
            operand: boxed(operand),
            checked: special.keyword("typecheck").is_some_and(is_true),
        },
        ("cast", _) => return special.misused("type, value"),
        ("address" | "operator.address", [operand]) => ExprKind::AddressOf(boxed(operand)),
        ("sizeof", [operand]) => ExprKind::SizeOf(boxed(operand)),

        ("address" | "sizeof", _) => return special.misused("operand"),
        ("pointer", _) => ExprKind::Type(Box::new(types.c_type(whole)?)),
        _ => return Ok(None),
    }))
}
