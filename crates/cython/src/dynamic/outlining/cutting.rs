//! Makes a function of a statement or an expression, and the call that takes its place.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hotloop_ir::Span;

use super::super::scopes::Local;
use super::analysis::{Surroundings, each_name};
use super::frames::use_frames;
use super::{held, outlined_name};
use crate::model::symbols::{self, Function, FunctionKind, Origin, ScopeId};
use crate::model::types::{Integer, Signature, Type};
use hotloop_syntax::ast::*;
use hotloop_syntax::scoping::bound_names;

#[derive(Default)]
pub(super) struct Cutter {
    /// The outlined functions so far.
    pub functions: Vec<Function>,
}

impl Cutter {
    pub fn cut_expression(
        &mut self,
        around: &mut Surroundings,
        mut value: Expr,
        is_test: bool,
    ) -> Expr {
        let span = value.span;
        if is_test {
            let [body, orelse] =
                [true, false].map(|it| Box::new(Expr::constant(Constant::Bool(it), span)));
            value = Expr::new(ExprKind::IfExp { test: Box::new(value), body, orelse }, span);
        }
        // A loop over the result must still know the type of its items.
        let result = around.names.declared_type_of(&value).filter(|ty| ty.contents().is_some());
        self.cut(
            around,
            vec![value.into_return()],
            &BTreeSet::new(),
            result.unwrap_or(Type::OBJECT),
            span,
        )
    }

    pub fn cut_statement(&mut self, around: &mut Surroundings, statement: Stmt) -> Stmt {
        let (span, mut body) = (statement.span, vec![statement]);
        let mut mentions = BTreeMap::<&str, usize>::new();
        each_name(&body, false, &mut |name, _| *mentions.entry(name).or_default() += 1);
        let (mut results, mut globals, mut own) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        let starts_afresh =
            !around.outer_function.is_in_loop || matches!(body[0].kind, StmtKind::Gil { .. });
        bound_names(&body, &mut |name| {
            let is_only_here = around.outer_function.mentions.get(name) == mentions.get(name)
                && around.names.scopes.last().is_some_and(|scope| scope.names.contains_key(name));
            match around.names.local(name) {
                Some(Local::Framed { .. }) => false,
                // As a variable of the outlined function alone, it can have its type inferred.
                Some(Local::Plain) if is_only_here && starts_afresh => own.insert(name.to_owned()),
                Some(_) => results.insert(name.to_owned()),
                None => globals.insert(name.to_owned()),
            };
        });
        if !globals.is_empty() {
            body.insert(0, Stmt::new(StmtKind::Global(globals.into_iter().collect()), span));
        }
        let mut results: Vec<_> = results.into_iter().map(|name| Expr::name(name, span)).collect();
        let results = match results.len() {
            0 | 1 => results.pop(),
            _ => Some(Expr::new(ExprKind::Tuple(results), span)),
        };
        body.extend(results.clone().map(Expr::into_return));
        let call = self.cut(around, body, &own, Type::OBJECT, span);
        match results {
            Some(results) => results.assign(call),
            None => call.into_statement(),
        }
    }

    /// Declares an outlined function that takes the variables of `body` other than its `own`.
    fn cut(
        &mut self,
        around: &mut Surroundings,
        mut body: Vec<Stmt>,
        own: &BTreeSet<String>,
        result: Type,
        span: Span,
    ) -> Expr {
        let (waiting, mut taken) = (held(span), BTreeMap::new());
        each_name(&body, false, &mut |name, _| {
            let (name, ty) = match around.names.local(name) {
                _ if own.contains(name) => return,
                Some(Local::Framed { frame, .. }) => (&**frame, Type::Int(Integer::Char).pointer()),
                Some(Local::Typed(ty)) => (name, ty.clone()),
                None if waiting.as_name() != Some(name) => return,
                _ => (name, Type::OBJECT),
            };
            taken.insert(name.to_owned(), ty);
        });
        around.outer_function.passed.extend(taken.keys().cloned());
        use_frames(around, &mut body);

        let call = Expr::name(
            outlined_name(around.declarations.functions.len() + self.functions.len()),
            span,
        )
        .call(taken.keys().map(|name| Expr::name(name, span)).collect::<Vec<_>>());
        let written = taken.keys().map(|name| Parameter::new(name, None, span)).collect();
        let parameters = taken.keys().map(|name| symbols::Parameter {
            name: name.clone(),
            kind: ParameterKind::PositionalOrKeyword,
            default: None,
            accepts_none: true,
            decides: Vec::new(),
            span,
        });
        self.functions.push(Function {
            name: around.outer_function.name.clone(),
            span,
            kind: FunctionKind::Cdef,
            scope: ScopeId::MAIN,
            class: None,
            enclosing: around.classes.clone(),
            enclosure: None,
            parameters: parameters.collect(),
            signature: Arc::new(Signature {
                result,
                ..Signature::plain(taken.into_values().collect())
            }),
            origin: Origin::Defined(Arc::new(FunctionDef::new(
                &around.outer_function.name,
                written,
                body,
                span,
            ))),
            specialisation: around.specialisation.clone(),
            directives: around.directives,
        });
        call
    }
}
