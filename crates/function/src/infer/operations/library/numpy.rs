//! The NumPy functions that the prelude is built on: allocation, iterators and dtypes.

use hotloop_ir::{CompareOp, DType, ErrorKind};

use crate::formula::Operation;
use crate::infer::context::Context;
use crate::infer::error::{Result, refuse};
use crate::infer::operations::arrays::expression::{array_like, elementwise};
use crate::infer::operations::arrays::views::{allocate, transposed};
use crate::infer::operations::calls::Arguments;
use crate::infer::operations::convert::{as_element, as_index, force, try_type, weaken_literals};
use crate::infer::operations::library::ufuncs::numpy_ufunc;
use crate::infer::operations::library::{call_library, take_arguments};
use crate::rules::is_integral;
use crate::typed::{Op, Operand, Word};
use crate::{Constant, Element, Internal, Layout, Type};

pub fn numpy_function(
    cx: &mut Context,
    name: &str,
    arguments: &mut Arguments,
) -> Result<Option<Operand>> {
    Ok(Some(match name {
        "empty" => {
            let [shape, dtype, order] =
                take_arguments(cx, arguments, ["shape", "dtype", "order"], 1)?;
            let element = if dtype.ty == Type::None {
                Element::Number(DType::Float64)
            } else {
                as_element(cx, &dtype)?
            };
            let layout = match order.constant_text().as_deref() {
                Some("F") => Layout::F,
                Some("C") => Layout::C,
                _ if order.ty == Type::None => Layout::C,
                _ => refuse!(cx, "order must be the constant \"C\" or \"F\""),
            };
            let shape = as_shape(cx, shape)?;
            allocate(cx, Op::Allocate, element, &shape, layout)
        }
        "where" if arguments.positional.len() == 1 => {
            call_library(cx, "numpy.nonzero", std::mem::take(arguments))?
        }
        "clip" => return convert_clipped(cx, arguments).map(|()| None),
        "ndindex" => {
            let extents = std::mem::take(&mut arguments.positional);
            let shape =
                if extents.len() == 1 { extents[0].clone() } else { Operand::tuple(&extents) };
            let shape = Operand::ints(&as_shape(cx, shape)?);
            Operand::internal(Internal::NdIndex, &shape.members())
        }
        "ndenumerate" => {
            let [array] = take_arguments(cx, arguments, ["arr"], 1)?;
            let array = force(cx, array)?;
            if array.array().is_none() {
                refuse!(cx, "ndenumerate takes an array, not {}", array.ty);
            }
            Operand::internal(Internal::NdEnumerate, &[array])
        }
        // The prelude's would give the same views, but each would count a reference.
        "nditer"
            if let ([array], []) = (&arguments.positional[..], &arguments.keywords[..])
                && let Type::Array(ty) = &array.ty =>
        {
            let order: Vec<_> = ty.layout.axes(ty.ndim).rev().collect();
            Operand::internal(Internal::NdIter, &[transposed(cx, array, &order)])
        }
        "result_type" if let Some(dtypes) = logical_dtypes(cx, &arguments.positional) => {
            Operand::from(&cx.ask(|host| host.evaluate("numpy.result_type", &dtypes))?)
        }
        "result_type" => {
            let mut operands = std::mem::take(&mut arguments.positional);
            weaken_literals(cx, &mut operands, |_| true);
            let mut dtype = |operand: &Operand| match operand.element_dtype() {
                None if operand.ty.is_either_sign() => Some(DType::Int64),
                Some(dtype) => Some(dtype),
                None => try_type(cx, operand)?.as_element()?.dtype(),
            };
            let dtypes: Option<Vec<_>> = operands.iter().map(&mut dtype).collect();
            match dtypes.and_then(|dtypes| dtypes.into_iter().reduce(DType::promote)) {
                Some(dtype) => Operand::class(Type::Number(dtype)),
                None => refuse!(cx, "result_type takes numbers, arrays and dtypes"),
            }
        }
        "dtype" if let Some(number) = arguments.each().find_map(|operand| operand.dtype()) => {
            refuse!(
                cx, "expected a dtype, not a value of {number}";
                "a shape is one tuple, as in np.zeros((n, m))"
            )
        }
        "dtype" | "finfo" | "iinfo" | "promote_types" | "can_cast" | "issubdtype" => {
            let constant = |operand: &Operand| match operand.ty {
                Type::Number(_) | Type::IntEnum(_) => {
                    Operand::class(operand.ty.without_enum().clone()).as_constant()
                }
                _ => operand.as_constant(),
            };
            let Some(constants) =
                arguments.each().map(|operand| constant(operand)).collect::<Option<Vec<_>>>()
            else {
                refuse!(cx, "the arguments of numpy.{name} must be dtypes or constants");
            };
            Operand::from(&cx.ask(|host| host.evaluate(&format!("numpy.{name}"), &constants))?)
        }
        _ => return numpy_ufunc(cx, name, arguments),
    }))
}

/// The dtype of each of some values, arrays and dtypes, if one is a time or a string.
fn logical_dtypes(cx: &mut Context, operands: &[Operand]) -> Option<Vec<Constant>> {
    let element = |operand: &Operand| match operand.array() {
        Some(array) => Some(array.element.clone()),
        None => operand.ty.as_element().or_else(|| try_type(cx, operand)?.as_element()),
    };
    let elements = operands.iter().map(element).collect::<Option<Vec<_>>>()?;
    elements.iter().find(|element| matches!(element, Element::Time(_) | Element::Chars(_)))?;
    elements.iter().map(|element| Operand::class(element.ty()).as_constant()).collect()
}

/// Readies the arguments of `clip`, whose result has the dtype of its first. That is widened, as
/// in NumPy, for bounds that are arrays, and for floats if it is an integer.
fn convert_clipped(cx: &mut Context, arguments: &mut Arguments) -> Result<()> {
    for (name, _) in &mut arguments.keywords {
        if matches!(&**name, "min" | "max") {
            name.insert_str(0, "a_");
        }
    }
    let [a, low, high, out] = take_arguments(cx, arguments, ["a", "a_min", "a_max", "out"], 1)?;
    let mut a = array_like(cx, a)?;
    let bounds = [array_like(cx, low)?, array_like(cx, high)?];
    if let Some(own) = a.element_dtype() {
        let widening = |bound: &Operand| {
            let is_fraction = |dtype| is_integral(own) && !is_integral(dtype);
            bound.element_dtype().filter(|dtype| bound.array().is_some() || is_fraction(*dtype))
        };
        let dtype = bounds.iter().filter_map(widening).fold(own, DType::promote);
        if dtype != own {
            a = elementwise(cx, Operation::Cast(dtype), vec![a])?;
        }
    }
    let [low, high] = bounds;
    arguments.positional = vec![a, low, high, out];
    Ok(())
}

/// Extents that are not negative, from one integer or a tuple of them.
fn as_shape(cx: &mut Context, shape: Operand) -> Result<Vec<Word>> {
    if matches!(shape.ty, Type::Container(..)) || !shape.shape().is_empty() {
        refuse!(cx, "a shape must be a tuple, whose length is known, not {}", shape.ty);
    }
    let extent = |extent: Operand| {
        let extent = as_index(cx, extent, "an extent")?;
        let is_negative = cx.builder.compare(CompareOp::Lt, extent, Word::ZERO);
        cx.fail_if(is_negative, ErrorKind::Value, "negative dimensions are not allowed", &[]);
        Ok(extent)
    };
    shape.one_or_many().into_iter().map(extent).collect()
}
