//! Conversions between types, and truth.

use hotloop_ir::{CompareOp, DType, DTypeKind, ErrorKind};

use crate::infer::context::Context;
use crate::infer::error::{Error, Result, refuse};
use crate::infer::operations::arrays::assignment::materialise;
use crate::infer::operations::arrays::views::{element_at_offset, load};
use crate::infer::operations::branches::choose;
use crate::infer::operations::containers::items::constrain_from;
use crate::infer::operations::function_values::as_function_value;
use crate::infer::operations::generators::{is_unstarted, start};
use crate::infer::operations::instances;
use crate::infer::operations::iteration::length_of;
use crate::infer::operations::mixed_signs::{as_either_sign, narrow_either_sign};
use crate::infer::operations::text::elements::copy_stored;
use crate::infer::operations::text::formatting::format_text;
use crate::infer::operations::times::convert_time;
use crate::rules::{distance, is_integral, part_dtype};
use crate::typed::{Number, Op, Operand, Pure, Word};
use crate::{Element, Internal, Static, Type};

/// Computes an array expression, formats an f-string, copies a string out of an array, and gives a
/// generator its frame.
pub fn force(cx: &mut Context, operand: Operand) -> Result<Operand> {
    match &operand.ty {
        ty if is_unstarted(ty) => start(cx, operand),
        Type::Internal(Internal::Fused(_), _) => materialise(cx, &operand),
        Type::Text(template, _) => format_text(cx, template, &operand),
        Type::Internal(Internal::Stored, _) => Ok(copy_stored(cx, &operand)),
        _ => Ok(operand),
    }
}

/// The value of an optional, which fails if it is `None`. Anything else is unchanged.
pub fn present(cx: &mut Context, operand: Operand) -> Operand {
    let Type::Optional(inner) = &operand.ty else { return operand };
    let message = format!("expected {inner}, but the value is None");
    cx.fail_unless(operand.words[0], ErrorKind::Type, &message, &[]);
    operand.payload()
}

/// The value of a member of an `IntEnum`. Anything else is unchanged.
pub fn without_enum(operand: Operand) -> Operand {
    if let Type::IntEnum(_) = operand.ty { Operand { ty: Type::INT, ..operand } } else { operand }
}

/// As `present` and `without_enum`, and a 0-d array gives its element.
pub fn unwrapped(cx: &mut Context, operand: Operand) -> Operand {
    let operand = without_enum(present(cx, operand));
    match &operand.ty {
        Type::Array(array) if array.ndim == 0 => load(cx, &operand),
        _ => operand,
    }
}

/// As `unwrapped`, and an integer of either sign gives an `int64` or fails.
pub fn as_scalar(cx: &mut Context, operand: Operand) -> Operand {
    let operand = unwrapped(cx, operand);
    if operand.ty.is_either_sign() {
        narrow_either_sign(cx, operand, DType::Int64)
    } else {
        operand
    }
}

/// `role` names the value in an error.
pub fn as_number(cx: &mut Context, operand: Operand, role: &str) -> Result<Number> {
    let operand = as_scalar(cx, operand);
    operand.number().ok_or_else(|| cx.error(format!("{role} must be a number, not {}", operand.ty)))
}

/// An integer of any type as `i64`.
pub fn as_index(cx: &mut Context, operand: Operand, role: &str) -> Result<Word> {
    let operand = as_scalar(cx, operand);
    match operand.number() {
        Some(number) if is_integral(number.dtype) => Ok(cx.builder.cast(number, DType::Int64).real),
        Some(_) => refuse!(cx, "{role} must be an integer, not {}", operand.ty;
            "convert it with int(), or divide with //"
        ),
        None => refuse!(cx, "{role} must be an integer, not {}", operand.ty),
    }
}

/// The prelude's literals are weak beside numbers, as NumPy's are. The user's are 64-bit there,
/// as in Numba.
pub fn adapt_literals(cx: &mut Context, operands: &mut [Operand]) {
    if cx.is_library() {
        weaken_literals(cx, operands, |_| true);
    }
}

pub fn truth(cx: &mut Context, operand: Operand) -> Result<Word> {
    let operand = force(cx, operand)?;
    Ok(match &operand.ty {
        Type::None => Word::from(false),
        _ if let Some(number) = operand.number() => cx.builder.cast(number, DType::Bool).real,
        Type::Time(_) => cx.builder.compare(CompareOp::Ne, operand.words[0], Word::ZERO),
        Type::Internal(Internal::EitherSign, _) => {
            cx.builder.cast(Number::real(DType::UInt64, operand.words[0]), DType::Bool).real
        }
        Type::Optional(_) => {
            let value = operand.payload();
            let holds = |cx: &mut Context| Ok(Operand::bool(truth(cx, value.clone())?));
            choose(cx, operand.words[0], holds, |_| Ok(Operand::bool(false)))?.words[0]
        }
        Type::Array(array) if array.is_buffer() && array.ndim > 0 => {
            cx.builder.compare(CompareOp::Ne, operand.shape()[0], Word::ZERO)
        }
        Type::Array(_) => {
            let size = cx.builder.product(operand.shape());
            let is_single = cx.builder.compare(CompareOp::Eq, size, Word::ONE);
            let message = "the truth value of an array of {0} elements is ambiguous: \
                use a.any() or a.all()";
            cx.fail_unless(is_single, ErrorKind::Value, message, &[size]);
            let first = element_at_offset(cx, &operand, Word::ZERO);
            let element = load(cx, &first);
            truth(cx, element)?
        }
        Type::Internal(Internal::View(_), _)
        | Type::Tuple(..)
        | Type::Container(..)
        | Type::Str
        | Type::Bytes
        | Type::Range => {
            let length = length_of(cx, &operand)?;
            cx.builder.compare(CompareOp::Ne, length, Word::ZERO)
        }
        ty if ty.is_nominal() => instances::truth_of(cx, operand)?,
        _ => Word::from(true),
    })
}

/// The type that a value names, as a dtype or a class does.
pub fn try_type(cx: &mut Context, operand: &Operand) -> Option<Type> {
    let dtype = match &operand.ty {
        Type::Static(Static::Type(ty)) => return Some((**ty).clone()),
        Type::Static(Static::Library(name)) => match &**name {
            "builtins.bool" => DType::Bool,
            "builtins.int" => DType::Int64,
            "builtins.float" => DType::Float64,
            "builtins.complex" => DType::Complex128,
            "builtins.str" => return Some(Type::Str),
            "builtins.bytes" => return Some(Type::Bytes),
            _ => return None,
        },
        Type::Str => {
            let dtype = cx.variants.host.evaluate("numpy.dtype", &[operand.as_constant()?]).ok()?;
            return try_type(cx, &Operand::new(dtype.ty, Vec::new()));
        }
        _ => return None,
    };
    Some(Type::Number(dtype))
}

/// The type of the values of a dtype or a class.
pub fn as_type(cx: &mut Context, operand: &Operand) -> Result<Type> {
    match try_type(cx, operand) {
        Some(ty) => Ok(ty.of_values()),
        None => {
            refuse!(cx, "expected a dtype, not {}", operand.ty; "write one as in np.float64")
        }
    }
}

pub fn as_element(cx: &mut Context, dtype: &Operand) -> Result<Element> {
    let ty = try_type(cx, dtype).map_or_else(|| as_type(cx, dtype), Ok)?;
    ty.as_element().ok_or_else(|| cx.error(format!("an array cannot hold {ty}")))
}

/// Converts as an assignment would: numbers are cast, and `None` for a value fails when run.
pub fn convert(cx: &mut Context, operand: Operand, to: &Type) -> Result<Operand> {
    if operand.ty == *to {
        return Ok(operand);
    } else if let Type::Chars(chars) = to {
        return convert(cx, operand, &chars.text_type());
    }
    let mut operand = force(cx, operand)?;
    if (to.is_number() && !matches!(to, Type::IntEnum(_))) || matches!(to, Type::Time(_)) {
        operand = unwrapped(cx, operand);
    }
    if distance(&operand.ty, to).is_none() {
        refuse!(cx, "{} cannot be converted to {to}", operand.ty);
    }
    let words = match (&operand.ty, to) {
        (from, to) if from == to => return Ok(operand),
        (Type::Number(_), Type::Number(_)) => {
            return Ok(cx.builder.pure(Pure::Cast, vec![operand], to.clone()));
        }
        (from, Type::Number(to)) if from.is_either_sign() => {
            return Ok(narrow_either_sign(cx, operand, *to));
        }
        (Type::Number(from), _) if to.is_either_sign() => {
            let whole =
                if is_integral(*from) { operand } else { convert(cx, operand, &Type::INT)? };
            return as_either_sign(cx, &whole).ok_or(Error::Consequent);
        }
        (Type::Number(_) | Type::Time(_), Type::Time(to)) => {
            return convert_time(cx, &operand, *to);
        }
        (Type::None, _) => return Ok(Operand::zero(to)),
        (Type::Optional(_), Type::Optional(to)) => {
            [vec![operand.words[0]], convert(cx, operand.payload(), to)?.words].concat()
        }
        (_, Type::Optional(to)) => {
            [vec![Word::ONE], convert(cx, operand.clone(), to)?.words].concat()
        }
        (Type::Optional(_), _) => {
            let inner = present(cx, operand);
            return convert(cx, inner, to);
        }
        (Type::Tuple(..) | Type::Slice(_), _) => {
            let members = operand.members().into_iter().zip(to.members());
            let members = members.map(|(member, to)| Ok(convert(cx, member, to)?.words));
            members.collect::<Result<Vec<_>>>()?.concat()
        }
        (_, Type::Function(to)) => return as_function_value(cx, &operand, to),
        (_, Type::Internal(Internal::Choice, _)) => {
            let (mut words, own) =
                (vec![position_among(cx, &operand, to)?], operand.alternatives());
            for ty in to.alternatives() {
                let found = own.iter().find(|alternative| alternative.ty == *ty).cloned();
                words.extend(found.unwrap_or_else(|| Operand::zero(ty)).words);
            }
            return Ok(Operand::new(to.clone(), words).within(&operand));
        }
        (Type::Array(_), _) => {
            cx.op(Op::Subscript, [operand.clone()], to.clone()).with_shape(operand.shape()).words
        }
        (from, to) => {
            constrain_from(cx, from, to);
            constrain_from(cx, to, from);
            operand.words.clone()
        }
    };
    Ok(operand.converted(to.clone(), words))
}

/// Where `operand` is among the alternatives of `wider`.
pub fn position_among(cx: &mut Context, operand: &Operand, wider: &Type) -> Result<Word> {
    let mut chosen = Word::ZERO;
    for (own, alternative) in (0..).zip(operand.ty.alternatives()) {
        let position = wider.alternatives().iter().position(|ty| ty == alternative);
        let position = Word::int(position.ok_or(Error::Consequent)? as i64);
        chosen = if own == 0 {
            position
        } else {
            let is_this = cx.builder.compare(CompareOp::Eq, operand.words[0], Word::int(own));
            cx.builder.select(is_this, position, chosen)
        };
    }
    Ok(chosen)
}

/// Gives each literal among `operands` whose dtype `is_weak` the float type of the others.
pub fn weaken_literals(
    cx: &mut Context,
    operands: &mut [Operand],
    is_weak: impl Fn(DType) -> bool,
) {
    let Some(float) = float_among(operands.iter()) else { return };
    for operand in operands.iter_mut().filter(|it| it.dtype().is_some_and(&is_weak)) {
        *operand = weakened(cx, operand.clone(), float);
    }
}

/// The float or complex dtype of those of `operands` that are no literals.
pub fn float_among<'a>(operands: impl Iterator<Item = &'a Operand>) -> Option<DType> {
    let dtypes = operands.filter(|it| !it.is_literal()).filter_map(Operand::element_dtype);
    dtypes.filter(|dtype| !is_integral(*dtype)).reduce(DType::promote)
}

/// A literal in the precision of `float`. Anything else is unchanged.
pub fn weakened(cx: &mut Context, operand: Operand, float: DType) -> Operand {
    let Some(number) = operand.number().filter(|_| operand.is_literal()) else { return operand };
    let to = match number.dtype.kind() {
        DTypeKind::Bool => return operand,
        DTypeKind::Complex => float.promote(DType::Complex64),
        _ => part_dtype(float),
    };
    Operand::from(cx.builder.cast(number, to)).literal_if(true)
}
