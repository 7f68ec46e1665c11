//! Calls of C++ wrappers, and the lifetimes of C++ values.
//!
//! A value with a destructor is owned by a slot of the [frame](super::frame), as an object is. The
//! slot points to a record with the destructor and the value's address. So whatever releases slots
//! destroys it, exactly once: the end of a statement, an exit, a handler, or a generator's end.

use hotloop_ir::{self as ir, BinaryOp, CompareOp, Scalar, Value};

use super::code::Code;
use super::value::{Operand, Val};
use crate::headers::cpp::{Handler, Invocation, Mode};
use crate::model::cpp::layout::{
    assigner_of, cell_maker, cell_opener, constructor_of, destructor_of, known_traits,
};
use crate::model::types::Type;
use crate::typed::{Category, Expr, Repr};
use crate::unit::tables::DESTRUCTOR_BIT;

/// Calls a wrapper that leaves its result at `out`.
fn invoke(code: &mut Code, invocation: &Invocation, out: Value, operands: &[Value]) {
    let symbol = code.unit.cpp_wrapper(invocation);
    let arguments = [&[out], operands].concat();
    let scalars: Vec<_> = arguments.iter().map(|value| code.builder.scalar_of(*value)).collect();
    let wrapper = code.unit.module.add_foreign(&symbol, &scalars, Some(Scalar::I32));
    let status = code.builder.call(ir::Callee::Foreign(wrapper), arguments, &[Scalar::I32])[0];
    if invocation.handler != Handler::Terminate {
        let failed = code.builder.compare_with(CompareOp::Lt, status, 0);
        code.propagate_if(failed);
    }
}

/// Calls a wrapper whose result has the type `result`.
pub fn call(code: &mut Code, invocation: &Invocation, result: &Type, operands: &[Value]) -> Val {
    let out = match result {
        Type::Void => code.null(),
        _ if result.is_aggregate() => code.memory(code.size_of(result)),
        _ => code.scratch(1),
    };
    invoke(code, invocation, out, operands);
    own(code, result, out);
    if *result == Type::Void { Val::Void } else { Val::load(code, result, out) }
}

/// Makes the frame own the new value at `address`, if it has a destructor.
pub fn own(code: &mut Code, ty: &Type, address: Value) {
    let declarations = code.unit.declarations;
    if !ty.holds_class() || !known_traits(declarations, ty).has_destructor {
        return;
    }
    let symbol = code.unit.cpp_wrapper(&destructor_of(declarations, ty, code.span));
    let (record, destructor) = (code.memory(16), code.symbol_address(&symbol));
    code.store_words(record, &[destructor, address]);
    let bits = code.builder.convert(record, Scalar::I64);
    let marked = code.builder.binary_with(BinaryOp::Or, bits, DESTRUCTOR_BIT as i64);
    let marked = code.builder.convert(marked, Scalar::Ptr);
    code.adopt(marked);
}

fn construct(code: &mut Code, ty: &Type, address: Value, handler: Handler) {
    let declarations = code.unit.declarations;
    if ty.holds_class() && !known_traits(declarations, ty).starts_plainly {
        invoke(
            code,
            &Invocation { handler, ..constructor_of(declarations, ty, None, code.span) },
            address,
            &[],
        );
    }
}

/// Starts a variable, which the frame then owns.
pub fn start_variable(code: &mut Code, ty: &Type, address: Value) {
    construct(code, ty, address, Handler::Standard);
    own(code, ty, address);
}

/// Starts a function's result. The caller destroys it even if the function raises, as C++ does.
pub fn start_result(code: &mut Code, ty: &Type, address: Value) {
    construct(code, ty, address, Handler::Terminate);
}

/// Assigns the value at `from`, unless that is a copy of its bytes. The result says which.
pub fn assign(code: &mut Code, ty: &Type, [to, from]: [Value; 2], source: Mode) -> bool {
    let declarations = code.unit.declarations;
    let is_needed = ty.holds_class() && !known_traits(declarations, ty).assigns_plainly;
    if is_needed {
        let null = code.null();
        invoke(code, &assigner_of(declarations, ty, source, code.span), null, &[to, from]);
    }
    is_needed
}

/// How the value of an expression is given to an assignment.
pub fn source_of(value: &Expr) -> Mode {
    match value.repr {
        Repr::Class(Category::Temporary | Category::Expiring) => Mode::Temporary,
        _ => Mode::Lvalue,
    }
}

/// A copy that the frame owns, unless a copy of the bytes will do.
pub fn copy(code: &mut Code, Operand { expr, value }: &Operand) -> Option<Value> {
    let (declarations, ty) = (code.unit.declarations, &expr.ty);
    (ty.holds_class() && !known_traits(declarations, ty).copies_plainly).then(|| {
        call(
            code,
            &constructor_of(declarations, ty, Some(Mode::Lvalue), code.span),
            ty,
            &[value.word()],
        )
        .word()
    })
}

/// A new reference to a capsule that owns a new value, for closures to share.
pub fn new_cell(code: &mut Code, ty: &Type) -> Value {
    let maker = cell_maker(code.unit.declarations, ty, code.span);
    let cell = call(code, &maker, &Type::Void.pointer(), &[]).word();
    let failed = code.is_null(cell);
    code.propagate_if(failed);
    code.adopt(cell);
    cell
}

/// The address of the value in such a capsule.
pub fn open_cell(code: &mut Code, cell: Value) -> Value {
    let (opener, null) = (cell_opener(code.span), code.null());
    call(code, &opener, &Type::Void.pointer(), &[cell, null]).word()
}
