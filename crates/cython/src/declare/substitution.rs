//! The `DEF` constants that are replaced by their values, as Cython's parser replaces them all.
//!
//! A name's first value is a symbol like any other constant. A later one holds only from where it is
//! given, so it is written into the code that follows. So is one that no [`Value`] can hold.
//!
//! [`Value`]: crate::model::symbols::Value

use std::collections::HashMap;
use std::sync::Arc;

use hotloop_syntax::ast::{CType, CTypeKind, Expr, ExprKind, FunctionDef, Stmt, StmtKind};
use hotloop_syntax::deeper;

use crate::model::query::any_part;

#[derive(Default)]
pub(super) struct Substitutions(HashMap<String, Expr>);

/// Whether it is made only of literals and of arithmetic on them, as `2 - 1j` is.
pub(super) fn is_literal(value: &Expr) -> bool {
    use ExprKind::{BinOp, Constant, UnaryOp};
    !any_part(value, |part| !matches!(part.kind, BinOp { .. } | Constant(_) | UnaryOp { .. }))
}

impl Substitutions {
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn insert(&mut self, name: String, value: Expr) {
        self.0.insert(name, value);
    }

    /// Rewrites a statement, but not the blocks in it.
    pub fn apply(&self, statement: &mut Stmt) {
        if self.0.is_empty() {
            return;
        }
        match &mut statement.kind {
            StmtKind::CVariables(all) => all.iter_mut().for_each(|it| self.in_type(&mut it.c_type)),
            StmtKind::CStruct(record) => {
                record.fields.iter_mut().flatten().for_each(|it| self.in_type(&mut it.c_type))
            }
            StmtKind::CEnum(written) => {
                let values = written.items.iter_mut().flat_map(|item| &mut item.value);
                values.for_each(|value| self.in_expression(value))
            }
            StmtKind::CTypedef { target, .. } => self.in_type(target),
            StmtKind::FunctionDef(function) => self.in_signature(Arc::make_mut(function)),
            StmtKind::CompileTimeDef { value, .. }
            | StmtKind::CompileTimeIf { test: value, .. } => {
                return self.in_expression(value);
            }
            _ => {}
        }
        statement.expressions_mut(|it| self.in_expression(it));
    }

    fn in_signature(&self, function: &mut FunctionDef) {
        use hotloop_syntax::ast::ExceptionSpec::{MaybeValue, Value};
        let types = function.parameters.iter_mut().flat_map(|it| &mut it.c_type);
        types.for_each(|written| self.in_type(written));
        if let Some(Value(value) | MaybeValue(value)) =
            function.c.as_mut().map(|c| &mut c.signature.exception)
        {
            self.in_expression(value);
        }
    }

    fn in_expression(&self, expression: &mut Expr) {
        match &mut expression.kind {
            ExprKind::Name(name) if let Some(value) = self.0.get(name) => {
                expression.kind = value.kind.clone();
                return;
            }
            ExprKind::Cast { target: written, .. } | ExprKind::Type(written) => {
                self.in_type(written)
            }
            ExprKind::Lambda(function) => {
                Arc::make_mut(function).body.iter_mut().for_each(|only| self.apply(only))
            }
            _ => {}
        }
        expression.children_mut(|child| deeper(|| self.in_expression(child)));
    }

    fn in_type(&self, written: &mut CType) {
        match &mut written.kind {
            CTypeKind::Const(inner) | CTypeKind::Pointer(inner) => self.in_type(inner),
            CTypeKind::Array { element, size } => {
                self.in_type(element);
                size.iter_mut().for_each(|size| self.in_expression(size));
            }
            CTypeKind::Indexed { base, args, keywords } => {
                self.in_type(base);
                let options = keywords.iter_mut().map(|keyword| &mut keyword.value);
                args.iter_mut().chain(options).for_each(|it| self.in_expression(it));
            }
            _ => {}
        }
    }
}
