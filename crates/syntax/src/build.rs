//! Shorthand for passes that write new parts of a tree.

use hotloop_ir::Span;

use super::ast::*;

impl Expr {
    pub fn name(name: impl Into<String>, span: Span) -> Self {
        Self::new(ExprKind::Name(name.into()), span)
    }

    pub fn constant(value: Constant, span: Span) -> Self {
        Self::new(ExprKind::Constant(value), span)
    }

    pub fn integer(value: impl Into<i128>, span: Span) -> Self {
        Self::constant(Constant::Int(value.into()), span)
    }

    pub fn string(text: impl Into<String>, span: Span) -> Self {
        Self::constant(Constant::Str(text.into()), span)
    }

    pub fn is_none(&self) -> bool {
        matches!(self.kind, ExprKind::Constant(Constant::None))
    }

    /// Moves the expression out, and leaves `None` in its place.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::constant(Constant::None, self.span))
    }

    pub fn attribute(self, attr: impl Into<String>) -> Self {
        let span = self.span;
        Self::new(ExprKind::Attribute { value: Box::new(self), attr: attr.into() }, span)
    }

    pub fn subscript(self, index: Self) -> Self {
        let span = self.span;
        Self::new(ExprKind::Subscript { value: Box::new(self), slice: Box::new(index) }, span)
    }

    pub fn call(self, args: impl Into<Vec<Self>>) -> Self {
        let (span, args) = (self.span, args.into());
        Self::new(ExprKind::Call { func: Box::new(self), args, keywords: Vec::new() }, span)
    }

    pub fn binary(self, op: Operator, right: Self) -> Self {
        let span = self.span;
        Self::new(ExprKind::BinOp { left: Box::new(self), op, right: Box::new(right) }, span)
    }

    pub fn assign(self, value: Self) -> Stmt {
        let span = self.span;
        Stmt::new(StmtKind::Assign { targets: vec![self], value }, span)
    }

    pub fn delete(self) -> Stmt {
        let span = self.span;
        Stmt::new(StmtKind::Delete(vec![self]), span)
    }

    pub fn into_statement(self) -> Stmt {
        let span = self.span;
        Stmt::new(StmtKind::Expr(self), span)
    }

    pub fn into_return(self) -> Stmt {
        let span = self.span;
        Stmt::new(StmtKind::Return(Some(self)), span)
    }
}

impl Parameter {
    pub fn new(name: impl Into<String>, c_type: Option<CType>, span: Span) -> Self {
        let (name, kind) = (name.into(), ParameterKind::PositionalOrKeyword);
        Self { name, kind, annotation: None, default: None, c_type, accepts_none: None, span }
    }
}

impl FunctionDef {
    pub fn new(
        name: impl Into<String>,
        parameters: Vec<Parameter>,
        body: Vec<Stmt>,
        span: Span,
    ) -> Self {
        Self {
            name: name.into(),
            parameters,
            body,
            decorator_list: Vec::new(),
            returns: None,
            result_type: None,
            type_params: Vec::new(),
            is_async: false,
            c: None,
            span,
        }
    }
}

impl ForFrom {
    /// The call of `range` that counts as this loop does.
    pub fn as_range(&self) -> Expr {
        let span = self.target.span;
        let is_upward = matches!(self.start_op, CmpOp::Lt | CmpOp::LtE);
        let is_strict = |op| matches!(op, CmpOp::Lt | CmpOp::Gt);
        let (one, onward) =
            (Expr::integer(1, span), if is_upward { Operator::Add } else { Operator::Sub });
        let bound = |written: &Expr, is_moved| match is_moved {
            true => written.clone().binary(onward, one.clone()),
            false => written.clone(),
        };
        let step =
            Expr::integer(0, span).binary(onward, self.step.as_ref().unwrap_or(&one).clone());
        let (start, stop) = (
            bound(&self.start, is_strict(self.start_op)),
            bound(&self.stop, !is_strict(self.stop_op)),
        );
        Expr::name("range", span).call([start, stop, step])
    }
}

impl CVariable {
    pub fn new(name: impl Into<String>, c_type: CType, span: Span) -> Self {
        let (name, visibility) = (name.into(), Visibility::Private);
        Self { name, c_name: None, c_type, value: None, visibility, is_api: false, span }
    }
}

/// The empty span where `span` starts, for code that the source does not have.
pub fn start_of(span: Span) -> Span {
    Span { end: span.start, ..span }
}

/// How many statements at the start of a body must stay there: a docstring and future imports.
fn preamble_length(body: &[Stmt]) -> usize {
    let is_future = |statement: &&Stmt| match &statement.kind {
        StmtKind::ImportFrom { module, .. } => module.as_deref() == Some("__future__"),
        _ => false,
    };
    let documented = usize::from(docstring(body).is_some());
    documented + body[documented..].iter().take_while(is_future).count()
}

/// Puts `statements` as early in `body` as they can go.
pub fn prepend(body: &mut Vec<Stmt>, statements: impl IntoIterator<Item = Stmt>) {
    let at = preamble_length(body);
    body.splice(at..at, statements);
}
