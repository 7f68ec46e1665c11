//! Operations on Python objects: calls of the runtime, and what code reads of an object by itself.

use hotloop_ir::{CompareOp, DType, ErrorKind, Routine, Scalar, Value};
use hotloop_lower::View;

use super::{Code, Operand, Val};
use crate::emit::value::words;
use crate::model::object_layout::{self, Member};
use crate::model::types::ObjectClass;
use crate::typed::{Expr, ObjectOp, Text};
use crate::unit::tables::{Constant, Slot, state};

/// The size of the record in which a lookup of a name remembers its result.
const LOOKUP_BYTES: u32 = 24;

impl Member {
    pub(crate) fn address(self, code: &mut Code, object: Value) -> Value {
        code.builder.offset_by(object, self.offset(code.unit.declarations.object_header).into())
    }

    pub(crate) fn load(self, code: &mut Code, scalar: Scalar, object: Value) -> Value {
        let address = self.address(code, object);
        code.builder.load(scalar, address)
    }
}

/// See [`crate::typed::Op::Python`].
pub fn routine(code: &mut Code, routine: Routine, node: &Expr, operands: &[Operand]) -> Val {
    let arguments = words(operands);
    match routine.result() {
        None => {
            code.api_void(routine, &arguments);
            Val::Void
        }
        Some(Scalar::Ptr) => code.api_object(routine, &arguments).into(),
        Some(_) if node.dtype() == Some(DType::Bool) => code.api_test(routine, &arguments).into(),
        Some(_) => code.api_status(routine, &arguments).into(),
    }
}

pub fn emit(code: &mut Code, op: &ObjectOp, operands: &[Operand]) -> Val {
    let all = words(operands);
    Val::Word(match op {
        ObjectOp::Static(slot) => code.loaded(slot.clone()),
        ObjectOp::Class(class) => class_object(code, *class),
        ObjectOp::Globals => code.state_word(state::GLOBALS),
        ObjectOp::IsNone => is_none(code, &operands[0].value),
        ObjectOp::Length => object_layout::LENGTH.load(code, Scalar::I64, all[0]),
        ObjectOp::HasItems(count) => {
            let is_none = is_none(code, &operands[0].value);
            let is_present = code.builder.not(is_none);
            let truth = code.builder.var(is_present);
            code.when(is_present, |code| {
                let length = count.load(code, Scalar::I64, all[0]);
                let has_items = code.builder.convert(length, Scalar::Bool);
                code.builder.set(truth, has_items);
            });
            code.builder.get(truth)
        }
        ObjectOp::Character(Text::Str) => {
            let position = position(code, Text::Str, all[0], all[1]);
            code.builder.routine_result(Routine::PyUnicodeReadChar, &[all[0], position])
        }
        ObjectOp::Character(text) => {
            let address = byte_address(code, *text, all[0], all[1]);
            code.builder.load(Scalar::U8, address)
        }
        ObjectOp::TextData => code.builder.routine_result(Routine::TextData, &all),
        ObjectOp::TextWidth => code.builder.routine_result(Routine::TextWidth, &all),
        ObjectOp::SetByte => {
            let address = byte_address(code, Text::ByteArray, all[1], all[2]);
            code.builder.store(address, all[0]);
            return Val::Void;
        }
        ObjectOp::IsFloat => {
            let class = object_layout::TYPE.load(code, Scalar::Ptr, all[0]);
            let float = code.symbol_address("PyFloat_Type");
            code.builder.eq(class, float)
        }
        ObjectOp::FloatValue => object_layout::FLOAT_VALUE.load(code, Scalar::F64, all[0]),
        ObjectOp::Hold => {
            code.hold(all[0]);
            all[0]
        }
        ObjectOp::FindOverride => {
            let method = code.builder.routine_result(Routine::FindOverride, &all);
            code.adopt(method);
            method
        }
        ObjectOp::SmallInteger => {
            code.use_objects();
            code.builder.routine_result(Routine::SmallInteger, &all)
        }
        ObjectOp::Hash => {
            code.use_objects();
            let hash = code.builder.routine_result(Routine::PyObjectHash, &all);
            let failed = code.builder.compare_with(CompareOp::Eq, hash, -1);
            code.propagate_if(failed);
            hash
        }
        ObjectOp::LoadGlobal(name) => {
            let arguments =
                [code.state_address(state::GLOBALS), code.string_object(name), lookup_record(code)];
            code.api_object(Routine::LoadGlobal, &arguments)
        }
        ObjectOp::GetAttribute(name) => {
            let arguments = [all[0], code.string_object(name), lookup_record(code)];
            code.api_object(Routine::GetAttribute, &arguments)
        }
        ObjectOp::SetAttribute(name) => {
            let arguments = [all[1], code.string_object(name), all[0], lookup_record(code)];
            code.api_status(Routine::SetAttribute, &arguments)
        }
        ObjectOp::Call(names) => {
            let arguments = vector_arguments(code, all[0], &all[1..], names);
            code.api_object(Routine::Call, &arguments)
        }
        ObjectOp::CallMethod(name, names) => {
            let (method, record) = (code.string_object(name), lookup_record(code));
            let arguments = vector_arguments(code, method, &all, names);
            code.api_object(Routine::CallMethod, &[&arguments[..], &[record]].concat())
        }
        ObjectOp::Gather(routine) => {
            let arguments = [code.word_array(0, &all), code.builder.index(all.len() as i64)];
            code.api_object(*routine, &arguments)
        }
        ObjectOp::Unpack { count, starred } => {
            let first = code.frame.reserve(*count);
            let starred = code.builder.index(starred.map_or(-1, |position| position as i64));
            let arguments =
                [all[0], code.slot_address(first), code.builder.index((*count).into()), starred];
            code.api_status(Routine::Unpack, &arguments);
            arguments[1]
        }
        ObjectOp::InnerFunction(function) => {
            let offset = code.unit.inner_function((**function).clone());
            code.state_word(offset)
        }
        ObjectOp::Closure(closure) => {
            let offset = code.unit.closure((**closure).clone());
            code.state_word(offset)
        }
    })
}

/// Of an object or a memoryview.
pub fn is_none(code: &mut Code, value: &Val) -> Value {
    // Unlike a load from the module's state, an address is seen not to change in a loop.
    let none =
        if let Val::View(_) = value { code.null() } else { code.symbol_address("_Py_NoneStruct") };
    code.builder.eq(value.word(), none)
}

pub fn class_object(code: &mut Code, class: ObjectClass) -> Value {
    let slot = match class {
        ObjectClass::Any => Slot::Builtin("object".into()),
        ObjectClass::Builtin(class) => Slot::Builtin(class.name().into()),
        ObjectClass::Class(id) => {
            Slot::Class(code.unit.types.class_row(code.unit.declarations, id))
        }
    };
    code.loaded(slot)
}

/// Zeroed memory in which one lookup of a global or an attribute remembers what it found.
fn lookup_record(code: &mut Code) -> Value {
    let offset = code.unit.state.scratch(LOOKUP_BYTES);
    code.state_address(offset)
}

/// The four arguments of a `vectorcall`, with a spare word before the values.
fn vector_arguments(
    code: &mut Code,
    target: Value,
    values: &[Value],
    names: &[String],
) -> [Value; 4] {
    let count = code.builder.constant(Scalar::U64, (values.len() - names.len()) as u64);
    let names = if names.is_empty() {
        code.null()
    } else {
        code.constant_object(Constant::Tuple(names.iter().cloned().map(Constant::Str).collect()))
    };
    [target, code.word_array(1, values), count, names]
}

/// `complaint` is the `TypeError` for `None`.
pub fn sequence_length(code: &mut Code, sequence: Value, complaint: &str) -> Value {
    let is_none = is_none(code, &sequence.into());
    code.fail_if(is_none, ErrorKind::Type, complaint);
    object_layout::LENGTH.load(code, Scalar::I64, sequence)
}

/// An index into a string, wrapped and checked.
fn position(code: &mut Code, text: Text, object: Value, index: Value) -> Value {
    let length = sequence_length(code, object, "'NoneType' object is not subscriptable");
    let position = View::wrap(&mut code.builder, index, length);
    let is_outside = View::is_outside(&mut code.builder, position, length);
    let name = if text == Text::ByteArray { "bytearray" } else { "string" };
    code.fail_if(is_outside, ErrorKind::Index, &format!("{name} index out of range"));
    position
}

fn byte_address(code: &mut Code, text: Text, object: Value, index: Value) -> Value {
    let position = position(code, text, object, index);
    let first = if text == Text::Bytes {
        object_layout::BYTES.address(code, object)
    } else {
        object_layout::BYTEARRAY_START.load(code, Scalar::Ptr, object)
    };
    code.builder.offset(first, position)
}
