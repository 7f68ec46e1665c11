//! Finds the operations that need the GIL where it may not be held.

use hotloop_ir::{Diagnostic, Span};

use crate::model::types::Signature;
use crate::typed::{
    Body, Coercion, Expr, Gil, Kind, MemoryOp, Node, ObjectOp, Op, Source, Stmt, StmtKind,
    VariableOp, ViewOp,
};

/// At most one error for each statement.
pub fn check(body: &Body, signature: &Signature) -> Vec<Diagnostic> {
    let (mut pass, gil) =
        (Pass { body, errors: Vec::new(), has_reported: false }, Gil::on_entry(signature));
    body.prologue.iter().for_each(|step| pass.node(Node::Expr(step), gil));
    pass.node(Node::Block(&body.statements), gil);
    pass.errors
}

struct Pass<'a> {
    body: &'a Body,
    errors: Vec<Diagnostic>,
    has_reported: bool,
}

impl Pass<'_> {
    fn node(&mut self, node: Node<&Expr, &Vec<Stmt>>, gil: Gil) {
        match node {
            Node::Expr(expression) => {
                expression.children(&mut |child| self.node(child, gil));
                if gil != Gil::Held {
                    self.expression(expression);
                }
            }
            Node::Block(block) => block.iter().for_each(|statement| self.statement(statement, gil)),
        }
    }

    fn statement(&mut self, statement: &Stmt, mut gil: Gil) {
        let outer = std::mem::take(&mut self.has_reported);
        let uses_objects = match &statement.kind {
            StmtKind::Gil { acquire, .. } => {
                gil = Gil::after(*acquire);
                false
            }
            StmtKind::Loop(it) => matches!(it.source, Source::Iterator(_)),
            StmtKind::Return(Some(value)) => value.ty.is_object(),
            kind => matches!(kind, StmtKind::Try(_) | StmtKind::With(_)),
        };
        statement.children(&mut |child| self.node(child, gil));
        if uses_objects && gil != Gil::Held {
            self.refuse_object(statement.span);
        }
        self.has_reported = outer;
    }

    fn expression(&mut self, expression: &Expr) {
        match &expression.kind {
            Kind::Apply(Op::Call(call), _) if !call.signature.nogil && !call.signature.with_gil => {
                self.refuse(
                    "this function needs the GIL, which is not held here",
                    "declare it `nogil`, or call it in a `with gil:` block",
                    expression.span,
                )
            }
            _ if self.uses_objects(expression) => self.refuse_object(expression.span),
            _ => {}
        }
    }

    /// Whether the node itself, apart from its operands, calls Python or counts a reference.
    fn uses_objects(&self, expression: &Expr) -> bool {
        let Kind::Apply(op, operands) = &expression.kind else {
            return matches!(expression.kind, Kind::Conditional(_)) && expression.ty.is_object();
        };
        match op {
            Op::Variable(
                VariableOp::Assign
                | VariableOp::Take
                | VariableOp::Concatenate
                | VariableOp::Unbind,
                id,
            ) => self.body.variables[id.0].ty.is_object(),
            Op::Memory(MemoryOp::Store) | Op::View(ViewOp::Fill) => operands[0].ty.is_object(),
            Op::Call(_) => expression.ty.is_object(),
            Op::Coerce(op) => {
                matches!(op, Coercion::ToObject | Coercion::FromObject | Coercion::Downcast)
            }
            Op::View(op) => matches!(op, ViewOp::Wrap | ViewOp::Copy),
            Op::Object(op) => op.needs_gil(),
            Op::Python(_) => true,
            Op::Variable(..) | Op::Context(_) | Op::Number(_) | Op::Memory(_) | Op::Check(_) => {
                false
            }
        }
    }

    fn refuse_object(&mut self, span: Span) {
        self.refuse(
            "this uses a Python object, which is not allowed without the GIL",
            "give its operands C types, or put it in a `with gil:` block",
            span,
        );
    }

    fn refuse(&mut self, message: &str, help: &str, span: Span) {
        if !std::mem::replace(&mut self.has_reported, true) {
            self.errors.push(Diagnostic::new(message, span).with_help(help));
        }
    }
}

impl ObjectOp {
    /// The others only read what cannot change, or what the program itself must protect.
    pub fn needs_gil(&self) -> bool {
        use ObjectOp::*;
        !matches!(
            self,
            Static(_)
                | Class(_)
                | Globals
                | IsNone
                | Length
                | HasItems(_)
                | Character(_)
                | TextData
                | TextWidth
                | SetByte
                | IsFloat
                | FloatValue
        )
    }
}
