//! What the prelude cannot say in Python. `hotloop/_prelude/intrinsics.py` documents each.

use hotloop_ir::{CompareOp, DType, DTypeKind, Routine, Scalar, Schedule};

use crate::infer::context::Context;
use crate::infer::effects::note_write;
use crate::infer::error::{Result, refuse};
use crate::infer::operations::arrays::assignment::piece;
use crate::infer::operations::arrays::views::{Strided, allocate};
use crate::infer::operations::branches::select_either;
use crate::infer::operations::calls::{Arguments, compute_all};
use crate::infer::operations::containers::{new_cells, new_container};
use crate::infer::operations::convert::{as_element, as_index, as_number, as_type, convert, force};
use crate::infer::operations::generators::has_frame;
use crate::infer::operations::interpreter::call_python;
use crate::infer::operations::iteration::sample_item;
use crate::infer::operations::library::machine::machine_intrinsic;
use crate::infer::operations::library::take_arguments;
use crate::infer::operations::structs;
use crate::infer::operations::text::as_byte_array;
use crate::rules::unify_all;
use crate::typed::{Number, Op, Operand, Pure, Word};
use crate::{ArrayType, Container, Element, Internal, Layout, Static, TimeKind, Type};

const LAYOUTS: [(Layout, &str); 3] = [(Layout::C, "C"), (Layout::F, "F"), (Layout::Any, "A")];

fn kind(ty: &Type) -> &'static str {
    match ty {
        Type::None => "none",
        Type::Number(dtype) => match dtype.kind() {
            DTypeKind::Bool => "bool",
            DTypeKind::Signed => "int",
            DTypeKind::Unsigned => "uint",
            DTypeKind::Float => "float",
            DTypeKind::Complex => "complex",
        },
        Type::IntEnum(_) | Type::Internal(Internal::EitherSign, _) => "int",
        Type::Time(time) if time.kind == TimeKind::Datetime => "datetime",
        Type::Time(_) => "timedelta",
        Type::Str | Type::Text(..) => "str",
        Type::Bytes => "bytes",
        Type::Chars(chars) => kind(&chars.text_type()),
        Type::Array(_) => "array",
        Type::Record(..) => "record",
        Type::Tuple(..) => "tuple",
        Type::Container(container, _) => container.name(),
        Type::Struct(_) => "struct",
        Type::Range => "range",
        Type::Slice(_) => "slice",
        Type::Optional(_) => "optional",
        Type::Static(Static::Type(_)) => "type",
        _ if has_frame(ty) => "iterator",
        Type::Function(_) => "function",
        Type::Static(_) | Type::Internal(Internal::Closure(..) | Internal::Choice, _) => "function",
        Type::Cells(_) | Type::Generator(..) | Type::Internal(..) | Type::Unknown(_) => "iterator",
    }
}

pub fn intrinsic(cx: &mut Context, name: &str, arguments: &mut Arguments) -> Result<Operand> {
    if name == "view" {
        return unchecked_view(cx, arguments);
    }
    let given: Vec<_> = arguments.each().map(|operand| operand.clone()).collect();
    if let Some(result) = structs::intrinsic(cx, name, &given)? {
        return Ok(result);
    }
    if let Some(result) = machine_intrinsic(cx, name, &given)? {
        return Ok(result);
    }
    Ok(match (name, &given[..]) {
        ("kind", [value]) => Operand::string(kind(&value.computed_type())),
        ("layout", [value]) if let Some(array) = value.array() => {
            Operand::string(LAYOUTS[array.layout as usize].1)
        }
        ("is_expression", [value]) => {
            Operand::bool(matches!(value.ty, Type::Internal(Internal::Fused(_), _)))
        }
        ("piece", [array, start, count, most @ ..])
            if most.iter().all(|it| it.constant_int() > Some(0)) =>
        {
            let window =
                [as_index(cx, start.clone(), "a start")?, as_index(cx, count.clone(), "a count")?];
            let is_flat = matches!(array.ty, Type::Internal(Internal::Flat, _));
            let whole = if is_flat { array.members().remove(0) } else { array.clone() };
            piece(cx, &whole, window, most)?
        }
        ("in_lanes", []) if cx.builder.reschedule(Schedule::Elementwise) => Operand::none(),
        ("on_threads", []) if cx.builder.reschedule(Schedule::Shareable) => Operand::none(),
        ("element_views", arrays @ [_, ..]) => Operand::internal(Internal::NdIter, arrays),
        ("on_stack", [shape, class]) => {
            let extent =
                |extent: &Operand| u64::try_from(extent.constant_int()?).ok().map(Word::Constant);
            let Some(shape) = shape.members().iter().map(extent).collect::<Option<Vec<_>>>() else {
                refuse!(cx, "an array on the stack needs a constant shape");
            };
            let element = as_element(cx, class)?;
            Operand { is_stable: true, ..allocate(cx, Op::OnStack, element, &shape, Layout::C) }
        }
        ("out_of_line", []) => cx.op(Op::Rare, [], Type::None),
        ("is_typed_list", [value]) => {
            Operand::bool(matches!(value.ty, Type::Container(Container::TypedList, _)))
        }
        ("is_constant", [value]) => Operand::bool(value.as_constant().is_some()),
        ("evaluate", _) => {
            let constants: Option<Vec<_>> = given.iter().map(Operand::as_constant).collect();
            let Some(constants) = constants else { refuse!(cx, "an argument must be a constant") };
            Operand::from(&cx.ask(|host| host.evaluate("intrinsic.evaluate", &constants))?)
        }
        ("type_of", [value]) => Operand::class(value.computed_type().without_enum().clone()),
        ("item_type", [iterable]) => Operand::class(sample_item(cx, iterable.clone())?.ty),
        ("item_types", [value]) => Operand::tuple(&match &value.ty {
            Type::Container(_, items) => items.iter().cloned().map(Operand::class).collect(),
            Type::Cells(item) => vec![Operand::class((**item).clone())],
            other => other.members().iter().cloned().map(Operand::class).collect(),
        }),
        ("common_type", classes) => {
            let types = as_types(cx, classes)?;
            match unify_all(types.iter()) {
                Some(ty) => Operand::class(ty),
                None => refuse!(cx, "no type holds all of {}", Type::tuple(types)),
            }
        }
        ("cast", [value, class]) => {
            let ty = as_type(cx, class)?;
            let value = convert(cx, value.clone(), &ty)?;
            value.converted(ty, value.words.clone())
        }
        ("zero", [class]) => {
            let ty = as_type(cx, class)?;
            Operand::zero(&ty)
        }
        ("cells", [class, count]) => {
            let (item, count) = (as_type(cx, class)?, as_index(cx, count.clone(), "a count")?);
            new_cells(cx, &item, count)?
        }
        ("new_like", [Operand { ty: Type::Container(container, items), .. }, classes @ ..]) => {
            let items =
                if classes.is_empty() { items.clone() } else { as_types(cx, classes)?.into() };
            new_container(cx, *container, items)
        }
        ("new_list" | "new_typed_list" | "new_set", [_]) | ("new_dict", [_, _]) => {
            let container = match name {
                "new_list" => Container::List,
                "new_typed_list" => Container::TypedList,
                "new_set" => Container::Set,
                _ => Container::Dict,
            };
            let items = as_types(cx, &given)?;
            new_container(cx, container, items.into())
        }
        ("tuple_set", [tuple, position, value]) => tuple_set(cx, tuple, position, value)?,
        ("bitcast", [value, class]) => {
            let (ty, bytes) = (as_type(cx, class)?, as_element(cx, class)?.bytes());
            let value = force(cx, value.clone())?;
            if value.words.len() != 1
                || ty.word_count() != 1
                || value.ty.scalars()[0].bytes() as usize != bytes
            {
                refuse!(cx, "{} does not have the size of {ty}", value.ty);
            }
            cx.builder.pure(Pure::Bitcast, vec![value], ty)
        }
        ("address", [array]) => {
            let array = force(cx, array.clone())?;
            cx.op(Op::Address, [array], Type::UINT)
        }
        ("allocation", [array]) => {
            cx.op(Op::Allocation, [array.clone()], Type::tuple([Type::INT, Type::INT]))
        }
        ("text_width", [text]) => Operand::int(force(cx, text.clone())?.text_width()),
        ("byte_array", [data]) => as_byte_array(force(cx, data.clone())?),
        ("borrowed_bytes", [array]) if array.shape().len() == 1 => {
            Operand { ty: Type::Bytes, ..force(cx, array.clone())? }
        }
        ("call_python", [function, result, rest @ ..]) => {
            let (function, result) = (required_text(cx, function)?, as_type(cx, result)?);
            call_python(cx, &function, rest, &result)?
        }
        ("call_routine", [symbol, result, rest @ ..]) => call_routine(cx, symbol, result, rest)?,
        ("thread_state", []) => {
            let ty = Type::Array(ArrayType::new(Element::Number(DType::UInt64), 1, Layout::C));
            Operand { is_stable: true, ..cx.op(Op::ThreadState, [], ty) }
        }
        ("call_exported", [module, function, result, rest @ ..]) => {
            call_exported(cx, [module, function], result, rest)?
        }
        ("sort_with", [Operand { ty: Type::Static(Static::Foreign(function)), .. }, rest @ ..]) => {
            note_write(cx, Operand::tuple(rest).origin);
            cx.op(Op::Sort(function.address), rest, Type::None)
        }
        ("unsupported", [message, help @ ..]) => {
            let error = cx.error(&*required_text(cx, message)?);
            let help =
                help.first().and_then(|help| help.constant_text()).filter(|help| !help.is_empty());
            return Err(
                error.edit(|diagnostic| diagnostic.help = help.map(|help| help.to_string()))
            );
        }
        _ => refuse!(cx, "{name} does not take {}", Operand::tuple(&given).ty),
    })
}

fn as_types(cx: &mut Context, classes: &[Operand]) -> Result<Vec<Type>> {
    classes.iter().map(|class| as_type(cx, class)).collect()
}

fn required_text(cx: &Context, operand: &Operand) -> Result<std::sync::Arc<str>> {
    operand.constant_text().ok_or_else(|| cx.error("expected a constant string"))
}

fn as_indices(cx: &mut Context, tuple: Operand) -> Result<Vec<Word>> {
    tuple
        .one_or_many()
        .into_iter()
        .map(|item| as_index(cx, item, "an extent or a stride"))
        .collect()
}

fn unchecked_view(cx: &mut Context, arguments: &mut Arguments) -> Result<Operand> {
    compute_all(cx, arguments)?;
    let names = ["base", "byte_offset", "shape", "strides", "layout", "dtype", "writable"];
    let [base, offset, shape, strides, layout, dtype, writable] =
        take_arguments(cx, arguments, names, 5)?;
    let (offset, layout) = (as_index(cx, offset, "an offset")?, required_text(cx, &layout)?);
    let (shape, strides) = (as_indices(cx, shape)?, as_indices(cx, strides)?);
    let layout =
        LAYOUTS.iter().find(|entry| *entry.1 == *layout).map_or(Layout::Any, |entry| entry.0);
    let Some(array) = base.array().filter(|_| shape.len() == strides.len()) else {
        refuse!(cx, "a view needs an array, and as many strides as extents");
    };
    let element =
        if dtype.ty == Type::None { array.element.clone() } else { as_element(cx, &dtype)? };
    let mut result = Strided { offset, shape, strides }.over(cx, &base, element, layout);
    if let (Type::Array(ty), Some(writable)) = (&mut result.ty, writable.constant_int()) {
        ty.writable = writable != 0;
    }
    Ok(result)
}

fn tuple_set(
    cx: &mut Context,
    tuple: &Operand,
    position: &Operand,
    value: &Operand,
) -> Result<Operand> {
    let (position, mut items) = (as_index(cx, position.clone(), "an index")?, tuple.members());
    let length = Word::int(items.len() as i64);
    let is_negative = cx.builder.compare(CompareOp::Lt, position, Word::ZERO);
    let from_end = cx.builder.add(position, length);
    let position = cx.builder.select(is_negative, from_end, position);
    for (number, item) in (0..).zip(&mut items) {
        let is_this = cx.builder.compare(CompareOp::Eq, position, Word::int(number));
        match is_this.bits() {
            Some(0) => {}
            Some(_) => *item = value.clone(),
            None => *item = select_either(cx, is_this, value.clone(), item.clone())?,
        }
    }
    Ok(Operand::tuple(&items))
}

/// Converts each number to the type of its parameter.
fn call_routine(
    cx: &mut Context,
    symbol: &Operand,
    result: &Operand,
    arguments: &[Operand],
) -> Result<Operand> {
    let symbol = required_text(cx, symbol)?;
    let Some(routine) = Routine::from_symbol(&symbol) else {
        refuse!(cx, "{symbol} is no routine")
    };
    let mut operands = Vec::new();
    for (argument, parameter) in arguments.iter().rev().zip(routine.parameters().iter().rev()) {
        let argument = force(cx, argument.clone())?;
        operands.insert(
            0,
            match DType::ALL.iter().find(|dtype| dtype.part() == *parameter) {
                Some(dtype) => convert(cx, argument, &Type::Number(*dtype))?,
                None if *parameter == Scalar::Ptr && argument.ty.is_text() => argument,
                None => refuse!(cx, "expected a string or bytes, not {}", argument.ty),
            },
        );
    }
    let ty = if result.ty == Type::None { Type::None } else { as_type(cx, result)? };
    Ok(cx.op(Op::CallRoutine(routine), operands, ty))
}

/// Calls a function that takes every argument by address, as Fortran's do.
fn call_exported(
    cx: &mut Context,
    names: [&Operand; 2],
    result: &Operand,
    arguments: &[Operand],
) -> Result<Operand> {
    let (module, function) = (required_text(cx, names[0])?, required_text(cx, names[1])?);
    let address = cx.ask(|host| host.exported(&module, &function))?;
    note_write(cx, Operand::tuple(arguments).origin);
    let mut operands = Vec::new();
    for argument in arguments {
        let argument = force(cx, argument.clone())?;
        if argument.array().is_some() {
            operands.push(argument);
            continue;
        }
        let number = match argument.constant_text().and_then(|text| text.bytes().next()) {
            Some(letter) => Number::real(DType::UInt8, Word::Constant(letter.into())),
            None => as_number(cx, argument, "an argument")?,
        };
        operands.push(number.into());
    }
    let ty = if result.ty == Type::None { Type::None } else { as_type(cx, result)? };
    if ty.parts().len() > 1 {
        refuse!(cx, "a C function cannot return {ty}");
    }
    Ok(cx.op(Op::CallFortran(address), operands, ty))
}
