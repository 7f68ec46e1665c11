//! `cython.pymutex`, which is a struct of one word that only the runtime looks into.

use hotloop_ir::{Routine, Scalar};

use crate::check::{Nodes, Steps};
use crate::model::symbols::Value as Literal;
use crate::model::types::{Exceptions, Signature, Type};
use crate::typed::{Block, Call, Callee, Expr, Stmt, StmtKind};

fn call(cx: &Nodes, routine: Routine, mutex: Expr) -> Expr {
    let result = if routine.result() == Some(Scalar::I32) { Type::BINT } else { Type::Void };
    let address = cx.field(mutex, &Type::Void, 0);
    let signature = Signature {
        result: result.clone(),
        exceptions: Exceptions::Never,
        nogil: true,
        ..Signature::plain(vec![address.ty.clone()])
    };
    let (callee, signature) = (Callee::Routine(routine), signature.into());
    cx.apply(Call { callee, signature, skips_override: false }, result, [address])
}

/// A method of a mutex, or of a pointer to one.
pub fn mutex_method(cx: &Nodes, mutex: &Expr, name: &str) -> Option<Expr> {
    let routine = match name {
        _ if *mutex.ty.pointee().unwrap_or(&mutex.ty) != Type::MUTEX => return None,
        "acquire" => Routine::LockMutex,
        "release" => Routine::UnlockMutex,
        "locked" => Routine::IsMutexLocked,
        "can_check_locked" => return Some(cx.literal(Literal::Bool(true))),
        _ => return None,
    };
    Some(call(cx, routine, mutex.clone()))
}

/// `with mutex: body`.
pub fn holding(cx: &Nodes, mutex: Expr, body: Block) -> Stmt {
    let mut steps = Steps::default();
    let mutex = steps.bind(mutex);
    steps.push(call(cx, Routine::LockMutex, mutex.clone()));
    let last = vec![cx.evaluate(call(cx, Routine::UnlockMutex, mutex))];
    cx.prepared(steps, StmtKind::Finally { body, last })
}
