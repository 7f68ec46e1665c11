//! Conversions between numbers, addresses and objects.

use hotloop_ir::{DType, ErrorKind, Routine, Scalar, Value};

use super::objects::class_object;
use super::{Code, Operand, Val, numbers};
use crate::emit::value::registers;
use crate::model::object_layout;
use crate::model::types::{ObjectClass, Type};
use crate::typed::{Coercion, Expr};

const NOT_REAL: &str = "Cannot convert 'complex' with non-zero imaginary component to 'double' \
    (this most likely comes from the '**' operator; use 'cython.cpow(True)' to return 'nan' \
    instead of a complex number).";

pub fn emit(code: &mut Code, coercion: Coercion, node: &Expr, operand: &Operand) -> Val {
    let word = operand.word();
    match coercion {
        Coercion::Same if operand.expr.is_run() => word.into(),
        Coercion::Same => operand.value.clone(),
        Coercion::Convert if node.ty.is_int128() || operand.expr.ty.is_int128() => {
            super::int128::convert(code, node, operand)
        }
        Coercion::Convert if node.ty.is_extended() || operand.expr.ty.is_extended() => {
            super::extended::convert(code, node, operand)
        }
        Coercion::Convert => match (operand.expr.dtype(), node.dtype()) {
            (Some(_), Some(to)) => {
                code.indices.convert(&mut code.builder, operand.number(), to).into()
            }
            (_, to) => code.builder.convert(word, to.map_or(Scalar::Ptr, DType::part)).into(),
        },
        Coercion::ToBint => {
            let [narrow, truth] =
                [Scalar::I32, Scalar::Bool].map(|to| code.builder.convert(word, to));
            let is_kept = code.builder.convert(narrow, Scalar::Bool);
            let truth = code.builder.convert(truth, Scalar::I32);
            code.builder.select(is_kept, narrow, truth).into()
        }
        Coercion::Harden => {
            let is_complex = numbers::has_imaginary(code, [operand.number()]);
            code.fail_if(is_complex, ErrorKind::Type, NOT_REAL);
            word.into()
        }
        Coercion::ToObject => to_object(code, &operand.expr.ty, &operand.value).into(),
        Coercion::FromObject => from_object(code, word, &node.ty),
        Coercion::Downcast => {
            let class =
                if let Type::Object { class, .. } = node.ty { class } else { ObjectClass::Any };
            let given = object_layout::TYPE.load(code, Scalar::Ptr, word);
            let wanted = class_object(code, class);
            let ty = Type::object(class);
            let is_another = code.builder.ne(given, wanted);
            if ty.is_number_object() {
                return number_object(code, word, is_another, &ty).into();
            }
            code.when(is_another, |code| _ = from_object(code, word, &ty));
            word.into()
        }
    }
}

pub fn to_object(code: &mut Code, ty: &Type, value: &Val) -> Value {
    let arguments = [code.instance(), code.shape(ty), value.spill(code, ty)];
    code.api_object(Routine::ToObject, &arguments)
}

/// A memoryview belongs to a new temporary.
fn from_object(code: &mut Code, object: Value, to: &Type) -> Val {
    let size = code.size_of(to);
    let address =
        if registers(to).is_empty() { code.memory(size) } else { code.scratch(size.div_ceil(8)) };
    let arguments = [code.instance(), code.shape(to), object, address];
    code.api_status(Routine::FromObject, &arguments);
    let mut value = super::views::adopt(code, to, address);
    if let Val::View(view) = &mut value {
        view.home = None;
    }
    value
}

/// `object`, or if it `is_another` kind of number, the `int` or `float` that it converts to.
fn number_object(code: &mut Code, object: Value, is_another: Value, ty: &Type) -> Value {
    let null = code.null();
    let made = code.builder.var(null);
    code.when(is_another, |code| {
        let arguments = [code.instance(), code.shape(ty), object];
        code.use_objects();
        let converted = code.builder.routine_result(Routine::ConvertObject, &arguments);
        let failed = code.is_null(converted);
        code.propagate_if(failed);
        code.builder.set(made, converted);
    });
    let made = code.builder.get(made);
    code.adopt(made);
    code.builder.select(is_another, made, object)
}
