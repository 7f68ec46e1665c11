//! Places other than variables: how each is read, assigned to and deleted.

use crate::check::cpp::{self, Invoke, OptionalPlace};
use hotloop_ir::{CompareOp, ErrorKind, Routine, Scalar};

use super::{
    HeaderPlace, assign_view, call_function, call_object, check_byte, coerce, held, iterate,
    length_of, number_as, string_from, to_object, to_pointer,
};
use crate::check::{Context, Result, Steps};
use crate::model::builtins::Builtin;
use crate::model::symbols::{FunctionId, Value as Literal};
use crate::model::types::{Integer, Type};
use crate::typed::{
    Candidate, Expr, Kind, MemoryOp, NO_SLICE, NumberOp, ObjectOp, Op, Repr, StmtKind, Text, ViewOp,
};

#[derive(Clone, Debug)]
pub enum Place {
    /// A C global, a field or an element.
    Memory {
        ty: Type,
        address: Expr,
        is_const: bool,
    },
    Header(Box<HeaderPlace>),
    /// What a C++ operation gives, where that is a new value or a proxy.
    Cpp(Box<Invoke>),
    Optional(Box<OptionalPlace>),
    /// A C property of an object, which may lack its setter.
    Property {
        object: Expr,
        getter: FunctionId,
        setter: Option<FunctionId>,
    },
    /// A name in the module's dictionary.
    Global(String),
    Attribute(Expr, String),
    /// In a container such as `list[T]`, reading it converts it to `ty`.
    Item {
        object: Expr,
        key: Expr,
        ty: Option<Type>,
    },
    Character {
        text: Text,
        object: Expr,
        index: Expr,
    },
    /// Part of a memoryview or of a C array. Assigning to it assigns to its elements.
    Slice(Expr),
    /// It cannot be assigned to.
    Value(Expr),
}

impl Place {
    pub fn memory(ty: &Type, address: Expr) -> Self {
        Self::Memory { ty: ty.clone(), address, is_const: false }
    }

    /// Evaluates its operands as further steps, so that it can be used more than once.
    pub fn pin(&mut self, steps: &mut Steps) {
        match self {
            Self::Global(_) => {}
            Self::Cpp(invoke) => invoke.pin(steps),
            Self::Optional(place) => steps.pin(&mut place.address),
            Self::Header(place) => place.operand.iter_mut().for_each(|it| steps.pin(it)),
            Self::Memory { address: only, .. }
            | Self::Property { object: only, .. }
            | Self::Attribute(only, _)
            | Self::Slice(only)
            | Self::Value(only) => steps.pin(only),
            Self::Item { object, key, .. } | Self::Character { object, index: key, .. } => {
                [object, key].into_iter().for_each(|it| steps.pin(it))
            }
        }
    }

    /// The type that values assigned to it are converted to, if there is one.
    pub fn ty(&self) -> Option<Type> {
        match self {
            Self::Memory { ty, .. } => Some(ty.clone()),
            Self::Cpp(invoke) => Some(invoke.ty()),
            Self::Optional(place) => Some(place.ty.clone()),
            Self::Header(place) => Some(place.ty.clone()),
            Self::Global(_) | Self::Attribute(..) | Self::Item { .. } => Some(Type::OBJECT),
            Self::Character { .. } | Self::Property { .. } | Self::Slice(_) | Self::Value(_) => {
                None
            }
        }
    }
}

impl Text {
    pub fn of(ty: &Type) -> Option<Self> {
        [Self::Bytes, Self::ByteArray, Self::Str]
            .into_iter()
            .find(|it| ty.builtin_class() == Some(it.class()))
    }

    pub fn class(self) -> Builtin {
        match self {
            Self::Bytes => Builtin::Bytes,
            Self::ByteArray => Builtin::ByteArray,
            Self::Str => Builtin::Str,
        }
    }
}

pub fn read_place(cx: &Context, place: Place) -> Result<Expr> {
    // Any Python code could assign to the field, and so free what it held.
    let is_borrowed = matches!(place, Place::Memory { ty: Type::Object { .. }, .. });
    peek_place(cx, place).map(|value| if is_borrowed { held(cx, value) } else { value })
}

/// As [`read_place`], for a value that is done with before any other code runs.
pub fn peek_place(cx: &Context, place: Place) -> Result<Expr> {
    Ok(match place {
        // A buffer of objects may hold null pointers, which stand for `None`.
        Place::Memory { ty, address, .. }
            if ty.is_object() && matches!(address.kind, Kind::Apply(Op::View(_), _)) =>
        {
            let mut steps = Steps::default();
            let held = steps.bind(cx.load(&ty, address));
            let is_null = cx.test(CompareOp::Eq, [held.clone(), cx.null()]);
            let none = to_object(cx, cx.literal(Literal::None))?;
            cx.apply(NumberOp::Select, ty, [is_null, none, held]).after(steps.0)
        }
        Place::Memory { ty, address, is_const } => cpp::read(cx, &ty, address, is_const),
        Place::Cpp(invoke) => invoke.read(cx)?,
        Place::Optional(place) => place.read(cx)?,
        Place::Header(place) => place.read(cx)?,
        Place::Property { object, getter: function, .. } => {
            call_function(cx, Candidate { function, dispatch: None }, vec![object], false)?
        }
        Place::Global(name) => cx.apply(ObjectOp::LoadGlobal(name), Type::OBJECT, []),
        Place::Attribute(object, name) => {
            cx.apply(ObjectOp::GetAttribute(name), Type::OBJECT, [object])
        }
        Place::Item { object, key, ty } => {
            let (key, routine) = item_key(cx, key, [Routine::GetItem, Routine::GetItemAt])?;
            let item = cx.apply(routine, Type::OBJECT, [object, key]);
            return match ty {
                Some(ty) => coerce(cx, item, &ty),
                None => Ok(item),
            };
        }
        Place::Character { text, object, index } => {
            let item = if text == Text::Str { Integer::Ucs4 } else { Integer::UnsignedChar };
            cx.apply(ObjectOp::Character(text), Type::Int(item), [object, index])
        }
        Place::Slice(value) | Place::Value(value) => value,
    })
}

/// A key as an object or as an index, and the routine that takes it so.
fn item_key(
    cx: &Context,
    key: Expr,
    [by_object, by_index]: [Routine; 2],
) -> Result<(Expr, Routine)> {
    let fits = key.ty.is_integer() && key.ty.scalar().is_some_and(|it| it != Scalar::U64);
    if fits && !key.ty.boxes_specially() && key.as_literal().is_none() {
        return Ok((coerce(cx, key, &Type::SSIZE_T)?, by_index));
    }
    Ok((to_object(cx, key)?, by_object))
}

/// The value is evaluated before the operands of the place.
pub fn write_place(cx: &Context, place: Place, value: Expr) -> Result<Expr> {
    let mut steps = Steps::default();
    let (routine, container, key) = match place {
        Place::Memory { is_const: true, .. } => {
            return Err(cx.error("this is `const`, and cannot be assigned to"));
        }
        Place::Memory { ty: ty @ Type::Cpp(_), address, .. } => {
            return cpp::assign(cx, &ty, address, value);
        }
        Place::Cpp(invoke) => return invoke.write(cx, value),
        Place::Memory { ty, address, .. } => {
            let value = coerce(cx, value, &ty)?;
            cx.size_of(&ty)?;
            return Ok(cx.perform(MemoryOp::Store, [value, address]));
        }
        Place::Optional(place) => return place.write(cx, value),
        Place::Header(place) => return place.write(cx, value),
        Place::Character { text: Text::ByteArray, object, index } => {
            let byte = Type::Int(Integer::UnsignedChar);
            let value = if value.is_reference() { coerce(cx, value, &byte)? } else { value };
            let is_char = value.ty.scalar().is_some_and(|scalar| scalar.bytes() == 1);
            let number = coerce(cx, value, &Type::LONG)?;
            let number = if is_char {
                number
            } else {
                check_byte(cx, number, ErrorKind::Value, "byte must be in range(0, 256)")?
            };
            let byte = number_as(cx, number, &byte)?;
            return Ok(cx.perform(ObjectOp::SetByte, [byte, object, index]));
        }
        Place::Character { text, .. } => {
            return Err(
                cx.error(format!("`{}` does not support item assignment", text.class().name()))
            );
        }
        Place::Slice(run) if run.is_run() => return assign_run(cx, run, value),
        Place::Slice(mut view) => {
            if let Kind::Apply(_, operands) = &mut view.kind
                && let Some(Kind::Apply(Op::Check(check), _)) =
                    operands.first_mut().map(|it| &mut it.kind)
                && check.message == NO_SLICE
            {
                check.message = "Cannot assign to None memoryview slice".into();
            }
            return assign_view(cx, view, value);
        }
        Place::Property { object, setter: Some(function), .. } => {
            let values = vec![object, steps.bind(value)];
            let call = call_function(cx, Candidate { function, dispatch: None }, values, false)?;
            steps.push(call);
            return Ok(cx.sequence(steps));
        }
        Place::Value(_) | Place::Property { .. } => {
            return Err(cx.error("this cannot be assigned to"));
        }
        Place::Attribute(object, name) => {
            return Ok(cx.perform(ObjectOp::SetAttribute(name), [to_object(cx, value)?, object]));
        }
        Place::Global(name) => (Routine::PyDictSetItem, cx.globals(), cx.string(&name)),
        Place::Item { object, key, .. } => {
            let (key, routine) = item_key(cx, key, [Routine::SetItem, Routine::SetItemAt])?;
            (routine, object, key)
        }
    };
    let value = steps.bind(to_object(cx, value)?);
    Ok(cx.perform(routine, [container, key, value]).after(steps.0))
}

pub fn delete_place(cx: &Context, place: Place) -> Result<Expr> {
    let (routine, operands) = match place {
        Place::Global(name) => (Routine::DeleteGlobal, vec![cx.globals(), cx.string(&name)]),
        Place::Attribute(object, name) => {
            (Routine::PyObjectSetAttr, vec![object, cx.string(&name), cx.null()])
        }
        Place::Item { object, key, .. } | Place::Character { object, index: key, .. } => {
            (Routine::PyObjectDelItem, vec![object, to_object(cx, key)?])
        }
        Place::Memory { ty: Type::Object { .. }, .. } => {
            return write_place(cx, place, cx.literal(Literal::None));
        }
        _ => return Err(cx.error("a C value cannot be deleted")),
    };
    Ok(cx.perform(routine, operands))
}

/// `run[...] = value`.
fn assign_run(cx: &Context, run: Expr, value: Expr) -> Result<Expr> {
    let (pointer, element) = (run.ty.clone(), run.ty.pointee().cloned().unwrap_or(Type::Void));
    let array = |length: usize| Type::Array(element.clone().into(), length as u32);
    if let Repr::Run(Some(length @ ..=0xFFFF_FFFF)) = run.repr {
        let whole = Place::memory(&array(length as usize), to_pointer(cx, run)?);
        return write_place(cx, whole, value);
    }
    let value = match &value.kind {
        Kind::Display(items) => {
            let ty = array(items.len());
            coerce(cx, value, &ty)?
        }
        _ => value,
    };
    let mut steps = Steps::default();
    let (value, run) = (steps.bind(value), steps.bind(run));
    if let Type::Array(_, length) = value.ty {
        let given = steps.bind(length_of(cx, run.clone())?);
        let raise = cx.with_gil(|cx| {
            let format = format!("Assignment to slice of wrong length, expected {length}, got %d");
            let operands = [cx.string(&format), to_object(cx, given.clone())?];
            let message = cx.apply(Routine::PyNumberRemainder, Type::OBJECT, operands);
            let error = call_object(cx, cx.builtin("ValueError"), [message], Vec::new())?;
            let fail = cx.statement(StmtKind::Fail(ErrorKind::Raised, String::new()));
            Ok(cx.block(vec![fail]).after(vec![cx.perform(Routine::Raise, [error, cx.null()])]))
        })?;
        let differs = cx.test(CompareOp::Ne, [given, cx.index(length.into())]);
        steps.push(
            cx.block(vec![cx.when(differs, vec![cx.statement(StmtKind::Rare(vec![raise]))])]),
        );
    }
    Ok(cx
        .perform(MemoryOp::CopyToRun(cx.size_of(&element)?), [coerce(cx, value, &pointer)?, run])
        .after(steps.0))
}

/// A slice of a pointer as `bytes`, or as a list.
pub fn run_object(cx: &Context, run: Expr) -> Result<Expr> {
    if run.ty.is_string() {
        return string_from(cx, cx.directives.c_string_type, run);
    }
    let mut steps = Steps::default();
    let iteration = iterate(cx, run, &mut steps)?;
    let list = steps.bind(cx.new_list());
    let append = |item| {
        let operands = [list.clone(), to_object(cx, item)?];
        Ok(vec![cx.evaluate(cx.perform(Routine::PyListAppend, operands))])
    };
    steps.push(cx.block(vec![cx.statement(iteration.repeat(cx, append)?)]));
    Ok(cx.retype(list, &Type::OBJECT).after(steps.0))
}

/// A copy of a struct, a C tuple or an array.
pub fn copied(cx: &Context, value: Expr) -> Result<Expr> {
    cx.size_of(&value.ty)?;
    Ok(cx.apply(MemoryOp::Copy, value.ty.clone(), [value]))
}

/// The value as it is now, whatever is assigned in the rest of the statement. An array stands
/// for its address.
pub fn snapshot(cx: &Context, value: Expr) -> Result<Expr> {
    Ok(match value.ty {
        _ if let Kind::Display(items) = value.kind => {
            let items = items.into_iter().map(|item| snapshot(cx, item)).collect::<Result<_>>()?;
            Expr { kind: Kind::Display(items), ..value }
        }
        _ if value.is_reference() => cx.apply(ObjectOp::Hold, value.ty.clone(), [value]),
        Type::View(_) => cx.apply(ViewOp::Hold, value.ty.clone(), [value]),
        Type::Struct(_) | Type::Tuple(_) => copied(cx, value)?,
        Type::Cpp(_) => cpp::snapshot(cx, value)?,
        _ => value,
    })
}
