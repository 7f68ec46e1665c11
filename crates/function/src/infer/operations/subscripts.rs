//! `whole[index]`, by the type of `whole`.

use hotloop_ir::{CompareOp, DType, ErrorKind};

use crate::infer::context::Context;
use crate::infer::effects::note_replaced;
use crate::infer::error::{Result, refuse};
use crate::infer::operations::arrays::indexing::Selection;
use crate::infer::operations::arrays::views::{
    assign_record_field, flat_element, record_field, require_writable, store,
};
use crate::infer::operations::calls::call_method;
use crate::infer::operations::containers::write_cell;
use crate::infer::operations::convert::{as_index, as_scalar, convert};
use crate::infer::operations::instances;
use crate::infer::operations::iteration::{item_at, known_items, length_of};
use crate::infer::operations::text::{pick_constant, text_subscript};
use crate::infer::solution::Joined;
use crate::typed::{Op, Operand, Pure, Strength, Word};
use crate::{ArrayType, Exporter, Internal, Layout, Static, Type};

/// The name of the field that `index` picks, if `whole` is a record or a structured array.
fn field_name(cx: &Context, whole: &Operand, index: &Operand) -> Result<Option<String>> {
    let Some(record) = whole.record_type() else { return Ok(None) };
    let by_number = index.constant_int().filter(|_| whole.array().is_none());
    let by_number = by_number.and_then(|number| record.fields.get(usize::try_from(number).ok()?));
    match (index.constant_text(), by_number) {
        (Some(name), _) => Ok(Some(name.to_string())),
        (_, Some(field)) => Ok(Some(field.name.clone())),
        _ if index.ty == Type::Str || whole.array().is_none() => {
            refuse!(cx, "a field must be named by a constant string")
        }
        _ => Ok(None),
    }
}

fn position_in(cx: &mut Context, whole: &Operand, index: Operand) -> Result<Word> {
    let length = length_of(cx, whole)?;
    checked_position(cx, index, length, "index {0} is out of range for {1} items")
}

pub fn item_of(cx: &mut Context, whole: Operand, index: Operand) -> Result<Operand> {
    if let Some(name) = field_name(cx, &whole, &index)? {
        return record_field(cx, &whole, &name);
    }
    match &whole.ty {
        Type::Array(array) => {
            let part = Selection::new(cx, &whole, &index)?.read(cx)?;
            if array.exporter == Exporter::Sequence && part.array().is_some() && !cx.is_library() {
                refuse!(cx, "a slice of a bytearray or an array.array cannot be compiled";
                    "slice np.asarray of it for a view, or bytes of it for a copy"
                );
            }
            Ok(part)
        }
        Type::Tuple(..) => tuple_subscript(cx, &whole, index),
        ty if ty.is_nominal() => instances::required_operator(cx, "getitem", &[whole, index]),
        Type::Container(..) => call_method(cx, whole, "__getitem__", [index]),
        Type::Cells(_) => {
            let position = as_index(cx, index, "an index")?;
            item_at(cx, &whole, position)
        }
        Type::Range if let Type::Slice(_) = index.ty => {
            let (length, step) = (length_of(cx, &whole)?, whole.words[2]);
            let picked = slice_positions(cx, &index, length)?;
            let (start, stop) =
                (item_at(cx, &whole, picked.words[0])?, item_at(cx, &whole, picked.words[1])?);
            Ok(Operand::new(
                Type::Range,
                vec![start.words[0], stop.words[0], cx.builder.mul(step, picked.words[2])],
            ))
        }
        Type::Range | Type::Internal(Internal::Flat, _) => {
            let position = position_in(cx, &whole, index)?;
            item_at(cx, &whole, position)
        }
        Type::Str | Type::Bytes => text_subscript(cx, whole, index),
        Type::Static(Static::Type(ty)) if let Some(element) = ty.as_element() => {
            let axes = if let Type::Tuple(..) = index.ty { index.members() } else { vec![index] };
            let is_dense = |axis: Option<&Operand>| {
                axis.is_some_and(|axis| axis.ty.members().last() == Some(&Type::INT))
            };
            let layout = match (is_dense(axes.last()), is_dense(axes.first())) {
                (true, _) => Layout::C,
                (_, true) => Layout::F,
                _ => Layout::Any,
            };
            Ok(Operand::class(Type::Array(ArrayType::new(element, axes.len(), layout))))
        }
        Type::Static(Static::Opaque(object)) => {
            let object = cx.variants.host.describe(*object);
            refuse!(
                cx, "compiled code cannot index {object}";
                "use an array or a tuple; np.concatenate joins arrays"
            )
        }
        other @ Type::Static(Static::Function(_) | Static::Library(_)) => {
            refuse!(cx, "{other} cannot be indexed"; "arguments go in parentheses")
        }
        other => refuse!(cx, "{other} cannot be indexed"),
    }
}

pub fn assign_item_of(
    cx: &mut Context,
    whole: Operand,
    index: Operand,
    value: Operand,
) -> Result<()> {
    if let Some(name) = field_name(cx, &whole, &index)? {
        return assign_record_field(cx, &whole, &name, value);
    }
    match &whole.ty {
        Type::Array(_) => {
            require_writable(cx, &whole)?;
            Selection::new(cx, &whole, &index)?.write(cx, value)
        }
        Type::Container(..) => call_method(cx, whole, "__setitem__", [index, value]).map(drop),
        Type::Cells(item) => {
            let position = as_index(cx, index, "an index")?;
            let value = convert(cx, value, item)?;
            note_replaced(cx, &whole.ty);
            write_cell(cx, &whole, Some(position), value);
            Ok(())
        }
        Type::Internal(Internal::Flat, _) => {
            let (array, position) = (&whole.members()[0], position_in(cx, &whole, index)?);
            require_writable(cx, array)?;
            let element = flat_element(cx, array, position);
            store(cx, &element, value)
        }
        ty if ty.is_nominal() => {
            instances::required_operator(cx, "setitem", &[whole, index, value]).map(drop)
        }
        tuple @ Type::Tuple(..) => {
            refuse!(
                cx, "an item of the tuple {tuple} cannot be assigned to";
                "use a list or an array"
            )
        }
        other => refuse!(cx, "an item of {other} cannot be assigned to"),
    }
}

fn tuple_subscript(cx: &mut Context, tuple: &Operand, index: Operand) -> Result<Operand> {
    let (items, length) = (tuple.members(), length_of(cx, tuple)?);
    if let Type::Slice(_) = index.ty {
        let range = slice_positions(cx, &index, length)?;

        let Some(positions) = known_items(cx, &range) else {
            refuse!(cx, "a slice of a tuple needs constant bounds");
        };
        let picked = positions.iter().map(|position| tuple_item(cx, tuple, position.words[0]));
        return Ok(tuple.with_items(&picked.collect::<Result<Vec<_>>>()?));
    }
    let count = items.len() as i128;
    if let Some(index) = index.constant_int().filter(|index| !(-count..count).contains(index))
        && items.is_empty()
    {
        refuse!(cx, "index {index} is out of range for an empty tuple");
    }
    let position =
        checked_position(cx, index, length, "tuple index {0} is out of range for {1} items")?;
    tuple_item(cx, tuple, position)
}

pub fn new_slice(cx: &mut Context, bounds: [Operand; 3]) -> Result<Operand> {
    let as_bound = |bound: Operand| match bound.ty {
        Type::None => Ok(bound),
        Type::Optional(ref inner) if **inner == Type::INT => Ok(bound),
        _ => as_slice_bound(cx, bound).map(Operand::int),
    };
    let bounds = bounds.into_iter().map(as_bound).collect::<Result<Vec<_>>>()?;
    Ok(Operand::compose(&bounds, Type::Slice))
}

/// A `uint64` beyond the largest `int64` is past the end, and does not count from it.
pub fn as_slice_bound(cx: &mut Context, bound: Operand) -> Result<Word> {
    let bound = as_scalar(cx, bound);
    let may_be_huge = bound.dtype() == Some(DType::UInt64) && bound.strength != Strength::Widened;
    let index = as_index(cx, bound, "a slice's bound")?;
    if !may_be_huge {
        return Ok(index);
    }
    let is_huge = cx.builder.compare(CompareOp::Lt, index, Word::ZERO);
    let largest = Word::int(i64::MAX);
    Ok(cx.builder.select(is_huge, largest, index))
}

/// An index among `length` items, wrapped and checked. `{0}` and `{1}` in `message` are those.
pub fn checked_position(
    cx: &mut Context,
    index: Operand,
    length: Word,
    message: &str,
) -> Result<Word> {
    let index = as_scalar(cx, index);
    let is_signed = index.dtype().is_some_and(|dtype| dtype.part().is_signed());
    let given = as_index(cx, index, "an index")?;
    let wraps = is_signed && given.bits().map_or(cx.options().wraparound, |bits| (bits as i64) < 0);
    if let (Some(index), Some(length)) = (given.bits(), length.bits())
        && let position = if wraps { index.wrapping_add(length) } else { index }
        && position < length
    {
        return Ok(Word::Constant(position));
    }
    let message = cx.options().boundscheck.then(|| message.into());
    if !wraps && message.is_none() {
        return Ok(given);
    }
    Ok(cx.op(Op::Position { wraps, message }, [given, length].map(Operand::int), Type::INT).words
        [0])
}

/// A slice whose bounds are each `None` or an `int64`, and whose step is neither zero nor a
/// constant 1.
pub fn checked_slice(cx: &mut Context, slice: &Operand) -> Result<Operand> {
    let (mut bounds, mut step) = (slice.members(), Word::ONE);
    // What a bound that turns out to be `None` stands for, with a step forward and with one back.
    for (at, forward, backward) in [(2, 1, 1), (0, 0, i64::MAX), (1, i64::MAX, -i64::MAX)] {
        let word = match &bounds[at] {
            Operand { ty: Type::None, .. } => continue,
            Operand { ty: Type::Optional(_), words, .. } => {
                let is_backward = cx.builder.compare(CompareOp::Lt, step, Word::ZERO);
                let default =
                    cx.builder.select(is_backward, Word::int(backward), Word::int(forward));
                cx.builder.select(words[0], words[1], default)
            }
            bound => as_slice_bound(cx, bound.clone())?,
        };
        (bounds[at], step) = (Operand::int(word), if at == 2 { word } else { step });
    }
    if step == Word::ONE {
        bounds[2] = Operand::none();
    } else {
        let is_zero = cx.builder.compare(CompareOp::Eq, step, Word::ZERO);
        cx.fail_if(is_zero, ErrorKind::Value, "slice step cannot be zero", &[]);
    }
    Ok(Operand::compose(&bounds, Type::Slice))
}

/// The range of the positions that a slice picks of `length` items.
pub fn slice_positions(cx: &mut Context, slice: &Operand, length: Word) -> Result<Operand> {
    let slice = checked_slice(cx, slice)?;
    let has_step = slice.ty.members()[2] != Type::None;
    let range = cx.builder.pure(Pure::Indices, vec![slice, Operand::int(length)], Type::Range);
    Ok(if has_step { range } else { Operand::range(range.words[0], range.words[1], Word::ONE) })
}

/// The item of a tuple at a position that is known to be in range.
pub fn tuple_item(cx: &mut Context, tuple: &Operand, position: Word) -> Result<Operand> {
    let mut items = tuple.members();
    if let Some(at) = position.bits().filter(|at| *at < items.len() as u64) {
        return Ok(items.swap_remove(at as usize));
    }
    let Some(ty) = Joined::common_type(&items) else {
        refuse!(cx, "{} needs a constant index, since its items have no common type", tuple.ty);
    };
    if let Some(text) = pick_constant(cx, &items, position) {
        return Ok(text);
    }
    let (mut operands, mut strength) = (vec![Operand::int(position)], Strength::Plain);
    for item in items {
        strength = strength.join(&item.strength);
        operands.push(convert(cx, item, &ty)?);
    }
    Ok(Operand { strength, ..cx.op(Op::Pick, operands, ty).within(tuple) })
}
