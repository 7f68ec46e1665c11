//! The code of each operation.

use hotloop_ir::{
    Callee, CompareOp, DType, ErrorKind, Expr, Routine, Scalar, Stmt, Table, Value, context,
};
use hotloop_lower::prange::Blocks;
use hotloop_lower::{Number, View};

use super::arrays::{self, array_type, view_of, with_owner};
use super::code::{Code, owners};
use super::routines::call_routine;
use super::structs;
use crate::typed::{Op, Parts};
use crate::{BLOCK_HEADER, Element, Foreign, ForeignKind, Type};

/// A longer tuple of constants is indexed as a table.
const MAX_SELECTED: usize = 4;

/// Gives the parts of the result. The operations on locals and on other functions are left to the
/// caller, which knows those.
pub fn emit_op(code: &mut Code, op: &Op, operands: &[Parts], result: &Type) -> Vec<Value> {
    let words: Vec<_> = operands.iter().flat_map(|operand| &operand.1).copied().collect();
    let builder = &mut code.builder;
    match op {
        Op::Pure(op) => return op.apply(builder, operands, result),
        Op::Get(_) | Op::Call(_) | Op::Start(_) | Op::Resume(_) => {
            unreachable!("the caller emits {op:?}")
        }
        Op::Check(kind, message) => code.fail_if(words[0], *kind, message, &words[1..]),
        Op::Position { wraps, message } => {
            let position = if *wraps { View::wrap(builder, words[0], words[1]) } else { words[0] };
            if let Some(message) = message {
                let is_outside = View::is_outside(builder, position, words[1]);
                code.fail_if(is_outside, ErrorKind::Index, message, &words);
            }
            return vec![position];
        }
        Op::Pick => {
            let column =
                |part: usize| Vec::from_iter(operands[1..].iter().map(|item| item.1[part]));
            return (0..result.word_count()).map(|at| pick(code, words[0], &column(at))).collect();
        }
        Op::Keep => code.keep(&owners(operands[0].0, &words)),
        Op::Rare => builder.push(Stmt::Rare),

        Op::Allocate => return arrays::allocate(code, array_type(result), &words),
        Op::OnStack => {
            let room = &operands[operands.len() - 1].1;
            return arrays::on_stack(builder, array_type(result), &operands[0].1, room);
        }
        Op::Unallocated => {
            let null = builder.constant(Scalar::Ptr, 0);
            return arrays::ownerless(builder, array_type(result), null, &words);
        }
        Op::Piece => {
            let bytes = builder.index(array_type(result).element.bytes() as i64);
            let offset = builder.mul(operands[1].1[0], bytes);
            return vec![words[0], builder.offset(words[1], offset), operands[2].1[0], bytes];
        }
        Op::Picked | Op::Placed => {}
        Op::Subscript => return arrays::subscript(builder, &operands[0], &operands[1..]),
        Op::Strided => {
            let data = match builder.constant_of(operands[1].1[0]) {
                Some(0) => words[1],
                _ => builder.offset(words[1], operands[1].1[0]),
            };
            return [&[words[0], data], &operands[2].1[..], &operands[3].1].concat();
        }
        Op::Stretch => {
            return with_owner(words[0], &arrays::stretched(builder, &operands[0], &operands[1].1));
        }
        Op::Broadcast if words[0] == words[1] => return vec![words[0]],
        Op::Broadcast => {
            let stretches = builder.compare_with(CompareOp::Eq, words[0], 1);
            let wider = builder.select(stretches, words[1], words[0]);
            let message = "operands could not be broadcast together: \
                an axis has size {0} in one and {1} in another";
            arrays::check_stretch(code, words[1], wider, message);
            return vec![wider];
        }
        Op::CheckStretch(message) => arrays::check_stretch(code, words[0], words[1], message),
        Op::Load if let Some(dtype) = result.dtype() => {
            return Number::load(builder, dtype, words[1]).parts();
        }
        Op::Load if let Type::Time(_) = result => return vec![builder.load(Scalar::I64, words[1])],
        Op::Load => return words,
        Op::Store => match &array_type(operands[0].0).element {
            Element::Number(dtype) => Number::new(*dtype, &operands[1].1).store(builder, words[1]),
            Element::Time(_) => builder.store(words[1], operands[1].1[0]),
            Element::Chars(_) => unreachable!("a routine stores a text"),
            Element::Record(record) => {
                let bytes = builder.index(record.bytes as i64);
                builder.call_routine(Routine::Memmove, &[words[1], operands[1].1[1], bytes]);
            }
        },
        Op::IsDense(layout) => {
            let item_bytes = array_type(operands[0].0).element.bytes();
            return vec![view_of(builder, &operands[0]).is_dense(builder, *layout, item_bytes)];
        }
        Op::MayOverlap => return vec![arrays::may_overlap(builder, &operands[0], &operands[1])],
        Op::Address => return vec![builder.convert(words[1], Scalar::U64)],
        Op::AtAddress => {
            // As with a C function, nothing says what it reaches.
            code.output.foreign_calls.plain = true;
            let data = builder.convert(words[0], Scalar::Ptr);
            return vec![code.address(0), data];
        }
        Op::Atomic(op) => {
            let old = builder.function.new_value(result.scalars()[0]);
            let values = operands[1..].iter().map(|it| it.1[0]).collect();
            builder.push(Stmt::Atomic {
                result: old,
                op: *op,
                address: words[1],
                operands: values,
            });
            return vec![old];
        }
        Op::Prefetch => builder.push(Stmt::Prefetch(words[1])),
        Op::Allocation => return arrays::allocation(builder, words[0]),
        Op::ThreadState => {
            let data = builder.routine_result(Routine::ThreadState, &[]);
            let [count, stride] = [context::THREAD_STATE_WORDS, 8].map(|it| builder.index(it));
            return vec![code.address(0), data, count, stride];
        }

        Op::NewContainer => {
            let (fields, one) =
                (Type::tuple(result.fields().into_iter().map(|it| it.1)), builder.index(1));
            return vec![code.allocate_cells(&fields, one)];
        }
        Op::Field(name) => {
            let address = builder.offset_by(words[0], field_offset(operands[0].0, name));
            return code.load_words(result, address);
        }
        Op::SetField(name) => {
            let address = builder.offset_by(words[0], field_offset(operands[0].0, name));
            code.output.changes_lists = true;
            code.replace_words(address, operands[1].0, &operands[1].1);
        }
        Op::NewStruct => return vec![structs::allocate(code, result)],
        Op::ReadField(field, access) => {
            code.output.uses_owning_fields |=
                operands[0].0.is_shared_struct() && result.has_owners();
            return structs::read(code, &operands[0], *field, *access, result);
        }
        Op::WriteField(field) => {
            code.output.uses_owning_fields |=
                operands[0].0.is_shared_struct() && operands[1].0.has_owners();
            structs::write(code, &operands[0], *field, &operands[1])
        }
        Op::Identity => return vec![builder.convert(words[0], Scalar::I64)],
        Op::NewCells => return vec![code.allocate_cells(&result.inner()[0], words[0]), words[0]],
        Op::Item => {
            let address = code.cell_address(words[0], result, operands.get(1).map(|it| it.1[0]));
            return code.load_words(result, address);
        }
        Op::SetItem => {
            let ((ty, value), position) = (&operands[0], operands.get(2).map(|it| it.1[0]));
            let address = code.cell_address(operands[1].1[0], ty, position);
            code.output.changes_lists |= position.is_some();
            code.replace_words(address, ty, value);
        }

        Op::CallPython { function, record, is_block } => {
            code.output.foreign_calls.python |= is_block;
            return code.call_python(function, *record, &words, result);
        }
        Op::CallValue => {
            let arguments = [&[builder.emit(Scalar::Ptr, Expr::Context)], &words[1..]].concat();
            // Like a C function of the user's, it may write to anything.
            (code.output.foreign_calls.plain, code.output.changes_lists) = (true, true);
            code.output.uses_owning_fields = true;
            return code.call_record("a function value", words[0], &arguments, result);
        }
        Op::CallForeign(function) => return call_foreign(code, function, words),
        Op::Sort(address) => {
            let arguments = [operands[0].1[1], operands[1].1[0], code.address(*address)];
            return code.builder.call_routine(Routine::Sort, &arguments).into_iter().collect();
        }
        Op::CallFortran(address) => {
            let by_reference = |(ty, parts): &Parts| {
                let Some(dtype) = ty.dtype() else { return parts[1] };
                let slot = builder.slot(dtype.bytes() as u32);
                Number::new(dtype, parts).store(builder, slot);
                slot
            };
            let pointers = operands.iter().map(by_reference).collect();
            let callee = Callee::Indirect(code.address(*address));
            return code.builder.call(callee, pointers, &result.scalars());
        }
        Op::CallRoutine(routine) => return call_routine(code, *routine, operands, result),

        Op::BlockCount => return vec![Blocks::new(builder, words[0], words[1]).count],
        Op::BlockRange => {
            let (start, stop) = Blocks::new(builder, words[0], words[1]).bounds(builder, words[2]);
            return vec![start, stop, builder.index(1)];
        }
    }
    Vec::new()
}

fn field_offset(container: &Type, name: &str) -> i64 {
    let before = container.fields().into_iter().take_while(|field| field.0 != name);
    BLOCK_HEADER + before.map(|field| 8 * field.1.word_count() as i64).sum::<i64>()
}

fn pick(code: &mut Code, position: Value, choices: &[Value]) -> Value {
    let (builder, module) = (&mut code.builder, &mut code.output.module);
    let scalar = builder.scalar_of(choices[0]);
    let constants: Option<Vec<_>> = choices.iter().map(|it| builder.constant_of(*it)).collect();
    let is_number = scalar.is_float() || scalar.is_integer();
    if let Some(mut entries) = constants.filter(|_| is_number && choices.len() > MAX_SELECTED) {
        entries.resize(entries.len().next_power_of_two(), 0);
        let position = builder.convert(position, Scalar::U64);
        return builder
            .emit(scalar, Expr::Lookup(module.add_table(Table { scalar, entries }), position));
    }
    (1..).zip(&choices[1..]).fold(choices[0], |so_far, (number, choice)| {
        let is_this = builder.compare_with(CompareOp::Eq, position, number);
        builder.select(is_this, *choice, so_far)
    })
}

fn call_foreign(code: &mut Code, function: &Foreign, arguments: Vec<Value>) -> Vec<Value> {
    let result = function.result.map(DType::part);
    // A call that holds a lock goes by a name, since a poll follows each call by address.
    let call_by_name = |code: &mut Code| {
        let types: Vec<_> = arguments.iter().map(|it| code.builder.scalar_of(*it)).collect();
        let name = code.output.name_of(function.address);
        let callee = Callee::Foreign(code.output.module.add_foreign(&name, &types, result));
        code.builder.call(callee, arguments.clone(), result.as_slice())
    };
    match function.kind {
        ForeignKind::Plain => {
            code.output.foreign_calls.plain = true;
            let callee = Callee::Indirect(code.address(function.address));
            code.builder.call(callee, arguments, result.as_slice())
        }
        ForeignKind::Generator => {
            code.output.foreign_calls.generator = true;
            code.builder.call_routine(Routine::LockGenerator, &arguments[..1]);
            let results = call_by_name(code);
            code.builder.call_routine(Routine::UnlockGenerator, &arguments[..1]);
            results
        }
        ForeignKind::Python => {
            code.output.foreign_calls.python = true;
            let token = code.builder.routine_result(Routine::EnterPython, &[]);
            let results = call_by_name(code);
            let exception = code.builder.routine_result(Routine::LeavePython, &[token]);
            let raised = code.builder.compare_with(CompareOp::Ne, exception, 0);
            code.fail_if(raised, ErrorKind::Raised, "a function of Python's C API", &[exception]);
            results
        }
    }
}
