//! The defaults of `cdef` and `cpdef` functions. As in Python, each is evaluated once, where its
//! function is defined, so one that is no constant is kept in a C global of its own.

use std::sync::Arc;

use crate::model::constants::evaluate_constant;
use crate::model::symbols::{Declarations, Declared, ScopeId, Symbol, Variable};
use crate::model::types::Type;
use hotloop_syntax::ast::{Expr, ExprKind, FunctionDef, Stmt, StmtKind};

/// Rewrites the top level of the module, or the body of a class.
pub(super) fn keep_defaults(declarations: &mut Declarations, body: &mut Vec<Stmt>, is_class: bool) {
    for mut statement in std::mem::take(body) {
        match &mut statement.kind {
            StmtKind::ClassDef(class) if class.c.is_some() => {
                keep_defaults(declarations, &mut Arc::make_mut(class).body, true);
            }
            StmtKind::FunctionDef(function)
                if function.c.is_some() && !function.body.is_empty() =>
            {
                for position in 0..function.parameters.len() {
                    let Some((name, value)) = keep_default(declarations, function, position) else {
                        continue;
                    };
                    let span = value.span;
                    body.extend(
                        is_class.then(|| Stmt::new(StmtKind::Global(vec![name.clone()]), span)),
                    );
                    body.push(Expr::name(name, span).assign(value));
                }
            }
            _ => {}
        }
        body.push(statement);
    }
}

/// Puts a new global in the place of a default, and returns both.
fn keep_default(
    declarations: &mut Declarations,
    definition: &mut Arc<FunctionDef>,
    position: usize,
) -> Option<(String, Expr)> {
    let default = definition.parameters[position]
        .default
        .as_ref()
        .filter(|it| !is_constant(declarations, it))?;
    let name = format!("__hotloop_default{}__", declarations.variables.len());
    let kept = Expr::name(&name, default.span);
    let functions = declarations.functions.iter_mut().filter(|it| it.span == definition.span);
    let functions: Vec<_> = functions.collect();
    let ty = match functions.first()?.signature.parameters.get(position)? {
        // Each specialisation converts it in its own way.
        ty if functions.iter().any(|it| it.signature.parameters[position] != *ty) => Type::OBJECT,
        Type::Object { .. } | Type::View(_) => Type::OBJECT,
        ty @ (Type::Int(_) | Type::Enum(..) | Type::Float(_) | Type::Complex(_)) => ty.clone(),
        _ => return None,
    };
    if ty.is_object() && functions[0].signature.nogil {
        return None;
    }
    functions.into_iter().for_each(|it| it.parameters[position].default = Some(kept.clone()));
    let variable = Variable {
        name: name.clone(),
        ty,
        scope: ScopeId::MAIN,
        symbol: None,
        accessors: None,
        span: kept.span,
    };
    let id = variable.add_to(declarations);
    declarations.bind(ScopeId::MAIN, &name, Symbol::Variable(id));
    Some((name, Arc::make_mut(definition).parameters[position].default.replace(kept)?))
}

fn is_constant(declarations: &Declarations, value: &Expr) -> bool {
    let mut has_list = false;
    value.walk(&mut |inner| has_list |= matches!(inner.kind, ExprKind::List(_)));
    matches!(value.kind, ExprKind::Constant(_))
        || !has_list && evaluate_constant(declarations, ScopeId::MAIN.into(), value).is_ok()
}
