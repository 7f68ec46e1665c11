//! What `cython.typeof` says of the result of a C++ operation: its type as it is declared, with the
//! names of typedefs and with the `&` of a reference.

use hotloop_syntax::ast::{self, CType, CTypeKind, StmtKind};
use hotloop_syntax::visit::walk_statements;

use crate::check::{Context, ExprChecker};
use crate::headers::cpp::Form;
use crate::model::types::{Exceptions, Type};
use crate::typed::{Call, Callee, Coercion, Expr, Kind, MemoryOp, Op};

/// The name of `ty`, which is written like this.
pub(super) fn name_as_written(cx: &Context, written: &CType, ty: &Type) -> String {
    match (&written.kind, ty) {
        (CTypeKind::Named(path), _)
            if let Some(name) = path.last().filter(|it| cx.declarations.typedefs.contains(*it)) =>
        {
            name.clone()
        }
        (CTypeKind::Const(inner), _) => format!("const {}", name_as_written(cx, inner, ty)),
        (CTypeKind::Pointer(inner), Type::Pointer { target, .. }) => {
            let gap = if matches!(inner.kind, CTypeKind::Pointer(_)) { "" } else { " " };
            format!("{}{gap}*", name_as_written(cx, inner, target))
        }
        (CTypeKind::Reference(inner), Type::Reference { target, is_rvalue: false, .. }) => {
            format!("{} &", name_as_written(cx, inner, target))
        }
        _ => cx.declarations.type_name(ty),
    }
}

/// `None` unless `operand` is such a result, or an undeclared variable that is only ever given one.
pub fn result_name(cx: &ExprChecker, operand: &ast::Expr) -> Option<String> {
    cx.declarations.is_cpp().then_some(())?;
    let Some(id) = cx.names.variable(operand) else {
        let value = cx.unevaluated(operand).ok()?;
        let (call, name) = declared_result(&value)?;
        let Callee::Cpp(wrapper) = &call.callee else { return None };
        // Cython keeps a reference in a class of its own while it tests for an exception.
        let is_kept = call.signature.exceptions != Exceptions::Never
            && !matches!(wrapper.invocation.expression.form, Form::Index);
        let kept = name.strip_suffix('&').filter(|_| is_kept);
        return Some(kept.map_or_else(|| name.into(), |target| format!("{target}[&]")));
    };
    let mut source = None;
    walk_statements(cx.names.body, &mut |statement| {
        if let StmtKind::Assign { targets, value } = &statement.kind
            && targets.iter().any(|target| cx.names.variable(target) == Some(id))
        {
            source = Some(value);
        }
    });
    let source =
        source.filter(|_| cx.names[id].is_inferred() && cx.names[id].usage.assignments == 1);
    let value = cx.unevaluated(source?).ok().filter(|it| it.ty == cx.variable_type(id))?;
    let name = declared_result(&value)?.1.trim_end_matches(" &");
    Some(if value.ty.pointee().is_some() { name } else { name.trim_start_matches("const ") }.into())
}

fn declared_result(value: &Expr) -> Option<(&Call, &str)> {
    match &value.kind {
        Kind::Sequence(steps) => declared_result(steps.last()?),
        Kind::Apply(Op::Call(call @ Call { callee: Callee::Cpp(wrapper), .. }), _) => {
            Some((call, wrapper.invocation.result_name.as_deref()?))
        }
        Kind::Apply(Op::Memory(MemoryOp::Load), operands) => {
            declared_result(&operands[0]).filter(|(_, name)| name.ends_with('&'))
        }
        // A cast is a whole expression of the source, and the header's own conversion is not.
        Kind::Apply(Op::Coerce(Coercion::Convert), operands) if !operands[0].is_written => {
            declared_result(&operands[0])
        }
        _ => None,
    }
}
