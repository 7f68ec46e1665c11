//! Python's builtins, and hotloop's own names.

use hotloop_ir::{CompareOp, DType, DTypeKind, ErrorKind, Routine};
use hotloop_syntax::ast::Operator;

use crate::formula::Operation;
use crate::infer::context::Context;
use crate::infer::error::{Result, refuse};
use crate::infer::literals::literally;
use crate::infer::operations::arrays::expression::unfused;
use crate::infer::operations::attributes::attribute;
use crate::infer::operations::calls::{Arguments, call_method, compute_all};
use crate::infer::operations::containers::items::empty_container;
use crate::infer::operations::containers::new_container;
use crate::infer::operations::convert::{
    adapt_literals, as_index, as_number, as_type, convert, force, present, truth, try_type,
    without_enum,
};
use crate::infer::operations::instances;
use crate::infer::operations::interpreter::call_python_with;
use crate::infer::operations::iteration::{
    as_iterable, as_sequence, has_position, is_iterator, known_items, length_of, new_cursor,
    unrolled_items,
};
use crate::infer::operations::library::{call_library, take_arguments};
use crate::infer::operations::numbers::extreme;
use crate::infer::operations::operators::{binary, numeric};
use crate::infer::operations::stencils::new_stencil;
use crate::infer::operations::subscripts::new_slice;
use crate::infer::operations::text::elements::borrow;
use crate::infer::operations::text::formatting::{check_showable, converted};
use crate::infer::operations::text::{is_text, ordinal};
use crate::infer::operations::times::time_as_int;
use crate::rules::{computable, part_dtype};
use crate::typed::{Number, Op, Operand, Strength, Word};
use crate::{Container, Internal, Static, TimeUnit, Type};

pub fn builtin(cx: &mut Context, name: &str, arguments: &mut Arguments) -> Result<Option<Operand>> {
    let count = arguments.positional.len() + arguments.keywords.len();
    let is_tuple = matches!(&arguments.positional[..], [Operand { ty: Type::Tuple(..), .. }]);
    if matches!(name, "print" | "format" | "ascii") {
        arguments.positional.iter().try_for_each(|value| check_showable(cx, value))?;
    }
    Ok(Some(match name {
        "print" => call_python_with(cx, "builtins.print", std::mem::take(arguments), &Type::None)?,
        "range" => new_range(cx, arguments)?,
        "prange" => Operand::internal(Internal::ParallelRange, &[new_range(cx, arguments)?]),
        "pndindex" => {
            let indices = call_library(cx, "numpy.ndindex", std::mem::take(arguments))?;
            Operand::internal(Internal::ParallelIndex, &indices.members())
        }
        "stencil" => new_stencil(cx, arguments)?,
        "get_thread_id" | "get_num_threads" => {
            let [] = take_arguments(cx, arguments, [], 0)?;
            let routine =
                if name == "get_thread_id" { Routine::ThreadNumber } else { Routine::ThreadCount };
            cx.op(Op::CallRoutine(routine), [], Type::INT)
        }
        "slice" => match take_arguments(cx, arguments, ["start", "stop", "step"], 1)? {
            [stop, none, step] if count == 1 => new_slice(cx, [none, stop, step])?,
            bounds => new_slice(cx, bounds)?,
        },
        "enumerate" => {
            let [iterable, start] = take_arguments(cx, arguments, ["iterable", "start"], 1)?;
            let start = if count == 1 { Word::ZERO } else { as_index(cx, start, "start")? };
            Operand::internal(
                Internal::Enumerate,
                &[as_iterable(cx, iterable)?, Operand::int(start)],
            )
        }
        "zip" => new_zip(cx, arguments)?,
        "next" if let [iterator, ..] = &arguments.positional[..] => {
            let iterator = present(cx, iterator.clone());
            // An iterator over a tuple of mixed types has no position to remember.
            if !is_iterator(&iterator.ty) || unrolled_items(cx, &iterator).is_some() {
                refuse!(cx, "next cannot take {}", iterator.ty; "call iter on it first");
            } else if count > 2 {
                refuse!(cx, "next takes an iterator and at most one default");
            }
            return Ok(None);
        }
        "isinstance" => {
            let [value, classes] = take_arguments(cx, arguments, ["object", "classinfo"], 2)?;
            isinstance(cx, &value, classes)?
        }
        "getattr" => {
            let [object, name] = take_arguments(cx, arguments, ["object", "name"], 2)?;
            let Some(name) = name.constant_text() else {
                refuse!(cx, "the name that getattr takes must be a constant string")
            };
            attribute(cx, object, &name)?
        }
        "min" | "max" if arguments.keywords.is_empty() && (count > 1 || is_tuple) => {
            compute_all(cx, arguments)?;
            let items = std::mem::take(&mut arguments.positional);
            extreme(cx, name == "max", if is_tuple { items[0].members() } else { items })?
        }
        "pow" if count == 2 => {
            let [base, exponent] = take_arguments(cx, arguments, ["base", "exp"], 2)?;
            binary(cx, Operator::Pow, base, exponent)?
        }
        "divmod" if matches!(&arguments.positional[..], [a, b] if a.ty.is_number() && b.ty.is_number()) =>
        {
            let [a, b] = take_arguments(cx, arguments, ["x", "y"], 2)?;
            let quotient = binary(cx, Operator::FloorDiv, a.clone(), b.clone())?;
            Operand::tuple(&[quotient, binary(cx, Operator::Mod, a, b)?])
        }
        "complex" if count == 2 => {
            let mut parts = take_arguments(cx, arguments, ["real", "imag"], 2)?;
            adapt_literals(cx, &mut parts);
            new_complex(cx, &parts)?
        }
        "typed.List.empty_list" => {
            let [item, _] = take_arguments(cx, arguments, ["item_type", "allocated"], 1)?;
            let item = as_type(cx, &item)?;
            declared_container(cx, Container::TypedList, &[item])?
        }
        "typed.Dict.empty" => {
            let [key, value, _] =
                take_arguments(cx, arguments, ["key_type", "value_type", "n_keys"], 2)?;
            let items = [as_type(cx, &key)?, as_type(cx, &value)?];
            declared_container(cx, Container::Dict, &items)?
        }
        _ if let Some((class @ ("str" | "bytes"), method)) = name.split_once('.')
            && !arguments.positional.is_empty() =>
        {
            let class = as_type(cx, &Operand::library(&format!("builtins.{class}")))?;
            let receiver = convert(cx, arguments.positional.remove(0), &class)?;
            call_method(cx, receiver, method, std::mem::take(arguments))?
        }
        _ if count == 0 => return builtin_of_nothing(cx, name),
        _ => match &arguments.positional[..] {
            [only] if count == 1 => return builtin_of_one(cx, name, only.clone()),
            _ => return Ok(None),
        },
    }))
}

fn declared_container(cx: &mut Context, container: Container, items: &[Type]) -> Result<Operand> {
    let made = new_container(cx, container, items.into());
    cx.provenance.note_declared(&made);
    Ok(made)
}

fn builtin_of_nothing(cx: &mut Context, name: &str) -> Result<Option<Operand>> {
    let container = match name {
        "list" => Container::List,
        "typed.List" => Container::TypedList,
        "set" => Container::Set,
        "dict" | "typed.Dict" => Container::Dict,
        "tuple" => return Ok(Some(Operand::tuple(&[]))),
        _ => {
            return Ok(try_type(cx, &Operand::library(&format!("builtins.{name}")))
                .map(|ty| Operand::zero(&ty)));
        }
    };
    empty_container(cx, container, None).map(Some)
}

fn builtin_of_one(cx: &mut Context, name: &str, value: Operand) -> Result<Option<Operand>> {
    Ok(Some(match name {
        "len" => {
            let value = if value.array().is_some() { value } else { borrow(cx, value)? };
            let value = present(cx, value);
            Operand::int(length_of(cx, &value)?)
        }
        "abs" => unfused(numeric(cx, Operation::Abs, vec![value])?),
        "bool" => Operand::bool(truth(cx, value)?),
        "float" if let Some(number) = value.constant_text().and_then(|text| text.parse().ok()) => {
            Operand::from(Number::float(number)).literal_if(true)
        }
        "int" | "float" if is_text(&value) => return Ok(None),
        "int" if let Type::Time(time) = value.ty => time_as_int(cx, time, value.words[0])?,
        "int" if value.ty.is_either_sign() || value.strength == Strength::Exact => {
            without_enum(value)
        }
        "float" if value.ty.is_either_sign() => convert(cx, value, &Type::FLOAT)?,
        "int" | "float" => {
            let is_literal = value.is_literal();
            let number = as_number(cx, value, "the argument")?;
            let dtype = match (name, number.dtype) {
                _ if number.imaginary.is_some() => {
                    refuse!(cx, "{name}() takes no complex number"; "use .real or abs()")
                }
                ("int", DType::UInt64) | ("float", DType::Float32) => number.dtype,
                ("int", _) => DType::Int64,
                _ => DType::Float64,
            };
            Operand::from(cx.builder.cast(number, dtype)).literal_if(is_literal)
        }
        "complex" => new_complex(cx, &[value])?,
        "str" => converted(cx, value, 's')?,
        "repr" => converted(cx, value, 'r')?,
        "ascii" => converted(cx, value, 'a')?,
        "ord" => ordinal(cx, value)?,
        "type" | "typeof" => Operand::class(value.computed_type()),
        "literal_unroll" => value,
        "literally" => literally(cx, value)?,
        "iter" => new_cursor(cx, value)?,
        "reversed" if has_position(&value.ty) => {
            refuse!(cx, "an iterator cannot be reversed"; "make a list of it first")
        }
        "reversed" => Operand::internal(Internal::Reversed, &[as_sequence(cx, value)?]),
        "tuple" => {
            let value = as_iterable(cx, value)?;
            match known_items(cx, &value) {
                Some(items) => Operand::tuple(&items),
                None => {
                    refuse!(cx, "a tuple cannot be made of {}, whose length is not known", value.ty)
                }
            }
        }
        _ => return Ok(None),
    }))
}

fn new_range(cx: &mut Context, arguments: &mut Arguments) -> Result<Operand> {
    let count = arguments.positional.len();
    let mut bounds = take_arguments(cx, arguments, ["start", "stop", "step"], 1)?;
    if count == 1 {
        bounds.swap(0, 1);
    }
    let is_unsigned = |bound: &Operand| match bound.dtype() {
        Some(dtype) => dtype.part().is_unsigned() && bound.strength != Strength::Exact,
        None => bound.ty == Type::None,
    };
    let is_unsigned = bounds.iter().all(is_unsigned) && !cx.is_library();
    let mut parts = Vec::new();
    for (bound, default) in
        bounds.into_iter().zip([(count == 1).then_some(0), None, (count < 3).then_some(1)])
    {
        parts.push(match default {
            Some(default) => Word::int(default),
            None if !bound.shape().is_empty() || matches!(bound.ty, Type::Container(..)) => {
                refuse!(
                    cx, "range takes integers, not {}", bound.ty;
                    "pass its len(), or loop over it directly"
                )
            }
            // As in Numba, a float is cut toward zero.
            None if bound.dtype().is_some_and(|dtype| dtype.kind() == DTypeKind::Float) => {
                convert(cx, bound, &Type::INT)?.words[0]
            }
            None => as_index(cx, bound, "an argument of range")?,
        });
    }
    let is_zero = cx.builder.compare(CompareOp::Eq, parts[2], Word::ZERO);
    cx.fail_if(is_zero, ErrorKind::Value, "range() arg 3 must not be zero", &[]);
    if is_unsigned && count > 1 {
        // A loop compares its bounds as `int64`, which misorders two on either side of 2⁶³.
        let distance = cx.builder.sub(parts[1], parts[0]);
        let rises = cx.builder.compare(CompareOp::Gt, distance, Word::ZERO);
        let seems_to_rise = cx.builder.compare(CompareOp::Lt, parts[0], parts[1]);
        let is_misordered = cx.builder.compare(CompareOp::Ne, rises, seems_to_rise);
        cx.fail_if(is_misordered, ErrorKind::Overflow, "a range cannot cross 2**63", &[]);
    }
    let strength = if is_unsigned { Strength::UnsignedRange } else { Strength::Plain };
    Ok(Operand { strength, ..Operand::new(Type::Range, parts) })
}

fn new_zip(cx: &mut Context, arguments: &mut Arguments) -> Result<Operand> {
    let (strict, given) = (arguments.remove("strict"), std::mem::take(&mut arguments.positional));
    take_arguments(cx, arguments, [], 0)?;
    let mut members =
        given.into_iter().map(|member| as_iterable(cx, member)).collect::<Result<Vec<_>>>()?;
    // Only the first can drive a loop. The others are asked for one item at a time.
    for member in members.iter_mut().skip(1) {
        *member = force(cx, member.clone())?;
    }
    if let Some(strict) = strict {
        let is_strict = truth(cx, strict)?;
        for pair in members.windows(2).filter(|_| is_strict != Word::ZERO) {
            let lengths = [length_of(cx, &pair[0])?, length_of(cx, &pair[1])?];
            let differ = cx.builder.compare(CompareOp::Ne, lengths[0], lengths[1]);
            let is_wrong = cx.builder.and(is_strict, differ);
            cx.fail_if(is_wrong, ErrorKind::Value, "zip() got {0} items beside {1}", &lengths);
        }
    }
    Ok(Operand::internal(Internal::Zip, &members))
}

/// `complex(real)` or `complex(real, imaginary)`.
fn new_complex(cx: &mut Context, parts: &[Operand]) -> Result<Operand> {
    let numbers = parts
        .iter()
        .map(|part| as_number(cx, part.clone(), "a part"))
        .collect::<Result<Vec<_>>>()?;
    let is_single = |part: &Number| computable(part.dtype) == DType::Float32;
    let dtype = if numbers.iter().all(is_single) { DType::Complex64 } else { DType::Complex128 };
    let mut number = cx.builder.cast(numbers[0], dtype);
    if let Some(imaginary) = numbers.get(1) {
        if numbers.iter().any(|part| part.imaginary.is_some()) {
            refuse!(cx, "the parts of a complex number must be real");
        }
        number.imaginary = Some(cx.builder.cast(*imaginary, part_dtype(dtype)).real);
    }
    Ok(number.into())
}

/// Whether a value of type `ty` is an instance of the class with this library name.
fn is_instance(ty: &Type, class: &str) -> Option<bool> {
    use DTypeKind::*;
    let kind = ty.as_element().and_then(|element| element.dtype()).map(DType::kind);
    let container = if let Type::Container(container, _) = ty { Some(*container) } else { None };
    let kinds: &[DTypeKind] = match class.rsplit('.').next()? {
        "bool" => &[Bool],
        "int" | "Integral" => &[Bool, Signed, Unsigned],
        "integer" => &[Signed, Unsigned],
        "signedinteger" => &[Signed],
        "unsignedinteger" => &[Unsigned],
        "float" | "floating" => &[Float],
        "complex" | "complexfloating" => &[Complex],
        "inexact" => &[Float, Complex],
        "number" => &[Signed, Unsigned, Float, Complex],
        "generic" | "Number" => &[Bool, Signed, Unsigned, Float, Complex],
        "ndarray" => return Some(matches!(ty, Type::Array(array) if !array.is_buffer())),
        "str" => return Some(*ty == Type::Str),
        "bytes" => return Some(*ty == Type::Bytes),
        "tuple" => return Some(matches!(ty, Type::Tuple(..)) && !ty.is_frozen_list()),
        "range" => return Some(*ty == Type::Range),
        "slice" => return Some(matches!(ty, Type::Slice(_))),
        "list" => return Some(container == Some(Container::List) || ty.is_frozen_list()),
        "List" => return Some(container == Some(Container::TypedList)),
        "dict" | "Dict" => return Some(container == Some(Container::Dict)),
        "set" => return Some(container == Some(Container::Set)),
        _ => return None,
    };
    Some(kind.is_some_and(|kind| kinds.contains(&kind)))
}

fn isinstance(cx: &mut Context, value: &Operand, classes: Operand) -> Result<Operand> {
    let (ty, is_present) = match value.computed_type() {
        Type::Optional(inner) => ((*inner).clone(), value.words[0]),
        ty => (ty, Word::ONE),
    };
    for class in classes.one_or_many() {
        let verdict = match &class.ty {
            Type::Static(Static::Library(name)) => is_instance(&ty, name),
            Type::Static(Static::Type(class)) => Some(match (&**class, &ty) {
                (Type::Time(class), Type::Time(own)) if class.unit == TimeUnit::Generic => {
                    class.kind == own.kind
                }
                (class, ty) => class == ty,
            }),
            Type::Static(Static::Opaque(_)) => instances::is_instance(cx, &ty, &class)?,
            Type::Static(Static::TupleClass(class)) => {
                Some(matches!(&ty, Type::Tuple(Some(own), _) if own == class))
            }
            _ => None,
        };
        match verdict {
            Some(true) => return Ok(Operand::bool(is_present)),
            Some(false) => {}
            None => refuse!(cx, "isinstance cannot test for {} in compiled code", class.ty),
        }
    }
    Ok(Operand::bool(false))
}
