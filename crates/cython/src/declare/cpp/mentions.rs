//! Finds each place in the code where a type may be named, so that it can be read or rewritten.

use std::sync::Arc;

use hotloop_syntax::ast::{
    CSignature, CType, CTypeKind, Expr, ExprKind, FunctionDef, Parameter, Stmt, StmtKind,
};
use hotloop_syntax::deeper;

/// An expression may be a type too, as `T` is in `sizeof(T)`.
pub enum Mention<'a> {
    Type(&'a mut CType),
    Expression(&'a mut Expr),
}

/// Calls its function on each mention, before those within it. It enters no `cppclass`.
pub struct Walker<'a>(pub &'a mut dyn FnMut(Mention));

impl Walker<'_> {
    pub fn block(&mut self, body: &mut [Stmt]) {
        for statement in body {
            match &mut statement.kind {
                StmtKind::CVariables(all) => all.iter_mut().for_each(|it| self.ty(&mut it.c_type)),
                StmtKind::FunctionDef(function) => self.function(Arc::make_mut(function)),
                StmtKind::ClassDef(class) => deeper(|| self.block(&mut Arc::make_mut(class).body)),
                _ => {}
            }
            statement.expressions_mut(|it| self.expression(it));
            statement.blocks_mut(|block| deeper(|| self.block(block)));
        }
    }

    pub fn function(&mut self, function: &mut FunctionDef) {
        self.signature(&mut function.parameters, function.c.as_mut().map(|c| &mut c.signature));
        deeper(|| self.block(&mut function.body));
    }

    fn signature(&mut self, parameters: &mut [Parameter], signature: Option<&mut CSignature>) {
        let types = parameters.iter_mut().flat_map(|it| &mut it.c_type);
        types.chain(signature.and_then(|it| it.result.as_mut())).for_each(|it| self.ty(it));
    }

    fn expression(&mut self, expression: &mut Expr) {
        self.0(Mention::Expression(expression));
        match &mut expression.kind {
            ExprKind::Cast { target: written, .. }
            | ExprKind::New(written)
            | ExprKind::Type(written) => self.ty(written),
            ExprKind::Lambda(function) => self.function(Arc::make_mut(function)),
            _ => {}
        }
        expression.children_mut(|child| deeper(|| self.expression(child)));
    }

    fn ty(&mut self, written: &mut CType) {
        self.0(Mention::Type(written));
        match &mut written.kind {
            CTypeKind::Named(_) => {}
            CTypeKind::Const(inner)
            | CTypeKind::Pointer(inner)
            | CTypeKind::Reference(inner)
            | CTypeKind::MemoryView { element: inner, .. }
            | CTypeKind::Nested { outer: inner, .. } => self.ty(inner),
            CTypeKind::Array { element, size } => {
                self.ty(element);
                size.iter_mut().for_each(|it| self.expression(it));
            }
            CTypeKind::Indexed { base, args, .. } => {
                self.ty(base);
                args.iter_mut().for_each(|it| self.expression(it));
            }
            CTypeKind::Tuple(items) => items.iter_mut().for_each(|it| self.ty(it)),
            CTypeKind::Function { parameters, signature } => {
                self.signature(parameters, Some(signature))
            }
            CTypeKind::TypeOf(operand) => self.expression(operand),
        }
    }
}
