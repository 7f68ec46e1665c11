//! What can be iterated over: its length, its items and the loop that visits them.
//!
//! A *sequence* gives its item at any position, so a loop over one only counts. A *cursor* is a
//! sequence with a cell that remembers how far it has got, as the result of `iter` must. All else is
//! a [generator](super::generators): the prelude has one for dicts, for sets, for `map` and so on.
//! [`advance`] takes one item from any of these.

use hotloop_ir::limits::MAX_UNROLLED_RANGE;
use hotloop_ir::{DType, Schedule};

use crate::infer::context::Context;
use crate::infer::error::{Result, refuse};
use crate::infer::operations::arrays::assignment::begin_elements;
use crate::infer::operations::arrays::expression::{Expression, element_at};
use crate::infer::operations::arrays::views::{
    first_axis_item, flat_element, load, unravel, view_at,
};
use crate::infer::operations::branches::each_alternative;
use crate::infer::operations::containers::items::require_item_types;
use crate::infer::operations::containers::{new_cells, read_cell, read_field, write_cell};
use crate::infer::operations::convert::{force, present};
use crate::infer::operations::generators::{begin_yields, has_frame, is_unstarted, resume};
use crate::infer::operations::instances;
use crate::infer::operations::library::call_library;
use crate::infer::operations::subscripts::tuple_item;
use crate::infer::operations::text::text_item;
use crate::typed::{Header, Label, Local, Number, Operand, Pure, Stmt, Strength, Word};
use crate::{Container, Internal, Layout, Type};

/// What a dict's method gives, if that is a view. It sees later changes of the dict.
pub fn dict_view(whole: &Operand, method: &str) -> Option<Operand> {
    let method = ["keys", "values", "items"].into_iter().find(|known| *known == method)?;
    matches!(whole.ty, Type::Container(Container::Dict, _))
        .then(|| Operand::internal(Internal::View(method), std::slice::from_ref(whole)))
}

/// Whether it is an iterator that starts again each time that it is used, unless it has a cursor.
pub fn is_used_up(ty: &Type) -> bool {
    use Internal::{Enumerate, NdEnumerate, NdIndex, NdIter, Reversed, Zip};
    matches!(ty, Type::Internal(Enumerate | NdEnumerate | NdIndex | NdIter | Reversed | Zip, _))
}

/// Whether it is a cursor or a generator.
pub fn has_position(ty: &Type) -> bool {
    has_frame(ty) || matches!(ty, Type::Internal(Internal::Cursor | Internal::Unstarted(_), _))
}

/// Whether `next` can take it.
pub fn is_iterator(ty: &Type) -> bool {
    has_position(ty) || is_used_up(ty)
}

/// Whether the items of an iterable come from a generator, so that it has no length.
pub fn is_generated(ty: &Type) -> bool {
    use Internal::{Cursor, Enumerate, Unstarted, Zip};
    match ty {
        Type::Internal(Cursor | Enumerate | Zip, members) => members.iter().any(is_generated),
        _ => has_frame(ty) || matches!(ty, Type::Internal(Unstarted(_), _)),
    }
}

/// `iter(operand)`.
pub fn new_cursor(cx: &mut Context, operand: Operand) -> Result<Operand> {
    let operand = as_iterable(cx, operand)?;
    let operand = force(cx, operand)?;
    if has_position(&operand.ty) {
        return Ok(operand);
    }
    let position = new_cells(cx, &Type::INT, Word::ONE)?;
    Ok(Operand::internal(Internal::Cursor, &[operand, position]))
}

/// `operand` as a value that may be used more than once. An iterator then goes on from where it was
/// left.
pub fn resumable(cx: &mut Context, operand: Operand) -> Result<Operand> {
    let operand = force(cx, operand)?;
    if is_used_up(&operand.ty) && !cx.is_library() && unrolled_items(cx, &operand).is_none() {
        return new_cursor(cx, operand);
    }
    Ok(operand)
}

/// The item at `position`, or the next of a cursor or a generator. If there is none, this breaks to
/// `end`.
fn advance(cx: &mut Context, operand: &Operand, position: Word, end: Label) -> Result<Operand> {
    let members = operand.members();
    match &operand.ty {
        Type::Internal(Internal::Cursor, _) => {
            let position = read_cell(cx, &members[1], None).words[0];
            let item = advance(cx, &members[0], position, end)?;
            let next = cx.builder.add(position, Word::ONE);
            write_cell(cx, &members[1], None, Operand::int(next));
            Ok(item)
        }
        Type::Internal(Internal::Enumerate, _) => {
            let number = Operand::int(cx.builder.add(members[1].words[0], position));
            Ok(Operand::tuple(&[number, advance(cx, &members[0], position, end)?]))
        }
        Type::Internal(Internal::Zip, _) if !members.is_empty() => {
            let first = advance(cx, &members[0], position, end)?;
            complete_row(cx, first, &members[1..], position, end)
        }
        Type::Generator(id, _) => resume(cx, *id, operand, end),
        ty if has_frame(ty) => {
            each_alternative(cx, operand, &|cx, one| advance(cx, &one, position, end))
        }
        _ => {
            let length = length_of(cx, operand)?;
            let is_done = cx.builder.is_outside(position, length);
            cx.builder.when(is_done, Stmt::Break(end));
            item_at(cx, operand, position)
        }
    }
}

/// An item of `zip`, from that of its first member.
fn complete_row(
    cx: &mut Context,
    first: Operand,
    others: &[Operand],
    position: Word,
    end: Label,
) -> Result<Operand> {
    let mut row = vec![first];
    for other in others {
        if is_generated(&other.ty) {
            // A generator may change the containers that the items so far have come from.
            cx.keep(&Operand::tuple(&row));
        }
        row.push(advance(cx, other, position, end)?);
    }
    Ok(Operand::tuple(&row))
}

/// Some item of `iterable`, for its type alone.
pub fn sample_item(cx: &mut Context, iterable: Operand) -> Result<Operand> {
    let sample = |cx: &mut Context| {
        let iterable = as_iterable(cx, iterable)?;
        Ok(begin_iteration(cx, &iterable)?.0)
    };
    Ok(cx.block(sample)?.1)
}

/// As [`as_iterable`], with all that a generator gives put in a list.
pub fn as_sequence(cx: &mut Context, operand: Operand) -> Result<Operand> {
    match as_iterable(cx, operand)? {
        it if is_generated(&it.ty) => call_library(cx, "builtins.list", [it].into()),
        sequence => Ok(sequence),
    }
}

/// The generator of the items of a dict's view. It raises if the dict changes its size.
fn over_dict(cx: &mut Context, dict: Operand, method: &str) -> Result<Operand> {
    let size = read_field(cx, &dict, "_size")?;
    call_library(cx, "iterator._over_dict", [dict, size, Operand::string(method)].into())
}

/// Something that the functions here take.
pub fn as_iterable(cx: &mut Context, operand: Operand) -> Result<Operand> {
    if is_unstarted(&operand.ty) {
        return Ok(operand);
    }
    let operand = force(cx, operand)?;
    let operand = present(cx, operand);
    match &operand.ty {
        Type::Container(Container::Dict, _) => over_dict(cx, operand, "keys"),
        Type::Internal(Internal::View(method), _) => {
            over_dict(cx, operand.members().remove(0), method)
        }
        Type::Container(Container::Set, _) => {
            let used = read_field(cx, &operand, "_used")?;
            call_library(cx, "iterator._over_set", [operand, used].into())
        }
        ty if has_frame(ty) => Ok(operand),
        ty if ty.is_nominal() => instances::iterable(cx, operand),
        Type::Str | Type::Bytes => Ok(operand),
        Type::Container(..) => require_item_types(cx, &operand).map(|()| operand),
        Type::Array(array) if array.ndim == 0 => refuse!(cx, "a 0-d array has no items"),
        Type::Array(_) | Type::Tuple(..) | Type::Range | Type::Cells(_) => Ok(operand),
        Type::Internal(kind, _) if kind.is_iterator() => Ok(operand),
        number @ Type::Number(_) => refuse!(cx,
            "{number} cannot be iterated over or unpacked";
            "range(n) counts, and enumerate(items) gives each item with its index"
        ),
        other => refuse!(cx, "{other} cannot be iterated over"),
    }
}

pub fn length_of(cx: &mut Context, operand: &Operand) -> Result<Word> {
    if let Some(range) = range_of(operand) {
        return Ok(cx.builder.pure(Pure::Length, vec![range], Type::INT).words[0]);
    }
    let members = operand.members();
    Ok(match &operand.ty {
        _ if !operand.shape().is_empty() => operand.shape()[0],
        Type::Tuple(_, items) => Word::int(items.len() as i64),
        Type::Container(..) => read_field(cx, operand, "_size")?.words[0],
        Type::Cells(_) => operand.words[1],
        Type::Str | Type::Bytes => operand.text_length(),
        Type::Internal(Internal::Enumerate | Internal::Reversed | Internal::View(_), _) => {
            length_of(cx, &members[0])?
        }
        Type::Internal(Internal::Cursor, _) => {
            let taken = read_cell(cx, &members[1], None).words[0];
            let length = length_of(cx, &members[0])?;
            let taken = cx.builder.min(taken, length);
            cx.builder.sub(length, taken)
        }
        Type::Internal(Internal::NdIndex | Internal::ParallelIndex, _) => {
            cx.builder.product(&operand.words)
        }
        Type::Internal(Internal::Flat | Internal::NdEnumerate | Internal::NdIter, _) => {
            cx.builder.product(members[0].shape())
        }
        Type::Internal(Internal::Zip, _) => {
            let lengths = members.iter().map(|member| length_of(cx, member));
            let lengths = lengths.collect::<Result<Vec<_>>>()?.into_iter();
            let least = lengths.reduce(|a, b| cx.builder.min(a, b));
            least.unwrap_or(Word::ZERO)
        }
        other if is_generated(other) => refuse!(cx, "{other} has no length"; "make a list of it"),
        other => refuse!(cx, "{other} has no length"),
    })
}

/// The item at a position that is known to be in range.
pub fn item_at(cx: &mut Context, operand: &Operand, position: Word) -> Result<Operand> {
    if let Some(range) = range_of(operand) {
        let item = range_at(cx, &range, position);
        return Ok(range_item(cx, operand, item));
    }
    let members = operand.members();
    Ok(match &operand.ty {
        Type::Array(_) => first_axis_item(cx, operand, position),
        Type::Str | Type::Bytes => text_item(cx, operand, position)?,
        Type::Tuple(..) => tuple_item(cx, operand, position)?,
        Type::Container(..) => {
            let items = read_field(cx, operand, "_items")?;
            item_at(cx, &items, position)?
        }
        Type::Cells(_) => read_cell(cx, operand, Some(position)),
        Type::Internal(Internal::Enumerate, _) => {
            let number = Operand::int(cx.builder.add(members[1].words[0], position));
            Operand::tuple(&[number, item_at(cx, &members[0], position)?])
        }
        Type::Internal(Internal::Zip, _) => {
            let items = members.iter().map(|member| item_at(cx, member, position));
            Operand::tuple(&items.collect::<Result<Vec<_>>>()?)
        }
        // A cursor gives its next item, whatever the position.
        Type::Internal(Internal::Cursor, _) => {
            let taken = read_cell(cx, &members[1], None).words[0];
            let next = cx.builder.add(taken, Word::ONE);
            write_cell(cx, &members[1], None, Operand::int(next));
            item_at(cx, &members[0], taken)?
        }
        Type::Internal(Internal::Reversed, _) => {
            let length = length_of(cx, &members[0])?;
            let last = cx.builder.sub(length, Word::ONE);
            let position = cx.builder.sub(last, position);
            item_at(cx, &members[0], position)?
        }
        Type::Internal(Internal::NdIndex | Internal::ParallelIndex, _) => {
            Operand::ints(&unravel(cx, &operand.words, position))
        }
        Type::Internal(Internal::NdIter, _) => {
            one_or_tuple(members.iter().map(|array| flat_element(cx, array, position)).collect())
        }
        Type::Internal(kind @ (Internal::Flat | Internal::NdEnumerate), _) => {
            let element = element_at(cx, &members[0], position)?;
            if *kind == Internal::Flat {
                return Ok(element);
            }
            Operand::tuple(&[Operand::ints(&unravel(cx, members[0].shape(), position)), element])
        }
        other => refuse!(cx, "{other} cannot be iterated over"),
    })
}

/// Each item, if their number is known now.
pub fn known_items(cx: &mut Context, operand: &Operand) -> Option<Vec<Operand>> {
    let is_fixed = |ty: &Type| !matches!(ty, Type::Container(..));
    if let Type::Tuple(..) = operand.ty {
        return Some(operand.members());
    } else if !is_fixed(&operand.ty) {
        return None;
    }
    let length = length_of(cx, operand).ok()?;
    let count = length.bits().filter(|count| *count <= MAX_UNROLLED_RANGE as u64)?;
    let item = |position| {
        let position = Word::int(position);
        item_at(cx, operand, position).ok()
    };
    (0..count as i64).map(item).collect()
}

/// Each item, if a loop over them needs a copy of its body for each. The library's loops over
/// tuples always do, as do loops over strings, which keeps their items constant.
pub fn unrolled_items(cx: &mut Context, operand: &Operand) -> Option<Vec<Operand>> {
    let is_unrolled =
        has_mixed_tuple(&operand.ty) || (cx.is_library() && has_tuple(&operand.ty, |_| true));
    if is_unrolled { known_items(cx, operand) } else { None }
}

/// Whether the items come from a tuple that no loop can run over without being unrolled.
pub fn has_mixed_tuple(ty: &Type) -> bool {
    has_tuple(ty, |items| {
        items.is_empty() || items.iter().any(|item| *item != items[0] || *item == Type::Str)
    })
}

fn has_tuple(ty: &Type, test: fn(&[Type]) -> bool) -> bool {
    match ty {
        Type::Tuple(_, items) => test(items),
        Type::Internal(Internal::Enumerate | Internal::Zip | Internal::Reversed, members) => {
            members.iter().any(|member| has_tuple(member, test))
        }
        _ => false,
    }
}

fn is_nest(ty: &Type) -> bool {
    match ty {
        Type::Internal(Internal::Flat, members) => {
            !matches!(&members[0], Type::Array(array) if array.layout == Layout::C || array.ndim < 2)
        }
        Type::Internal(Internal::NdIndex | Internal::NdEnumerate | Internal::NdIter, _) => true,
        _ => false,
    }
}

fn may_change_length(ty: &Type) -> bool {
    match ty {
        Type::Container(..) | Type::Generator(..) | Type::Internal(Internal::Cursor, _) => true,
        Type::Internal(_, members) => members.iter().any(may_change_length),
        _ => false,
    }
}

/// The bounds of a `range` or a `prange`.
pub fn range_of(operand: &Operand) -> Option<Operand> {
    let is_range = matches!(operand.ty, Type::Range | Type::Internal(Internal::ParallelRange, _));
    is_range.then(|| Operand::new(Type::Range, operand.words.clone()))
}

/// The `int64` at a position of a range.
pub fn range_at(cx: &mut Context, range: &Operand, position: Word) -> Word {
    let distance = cx.builder.mul(position, range.words[2]);
    cx.builder.add(range.words[0], distance)
}

/// An `int64` that `range` has given, in the dtype of its items.
fn range_item(cx: &mut Context, range: &Operand, item: Word) -> Operand {
    let dtype =
        if range.strength == Strength::UnsignedRange { DType::UInt64 } else { DType::Int64 };
    cx.builder.cast(Number::real(DType::Int64, item), dtype).into()
}

fn one_or_tuple(mut items: Vec<Operand>) -> Operand {
    if items.len() == 1 { items.swap_remove(0) } else { Operand::tuple(&items) }
}

/// Begins the loops over an iterable, which [`crate::typed::Builder::end`] ends. Gives the item,
/// and the label by which to go on to the next.
pub fn begin_iteration(cx: &mut Context, iterable: &Operand) -> Result<(Operand, Label)> {
    let members = iterable.members();
    Ok(match &iterable.ty {
        _ if let Some(range) = range_of(iterable) => {
            let (item, label) = cx.begin_for(range, Schedule::Serial);
            (range_item(cx, iterable, item), label)
        }
        Type::Internal(Internal::Unstarted(id), _) => begin_yields(cx, *id, iterable)?,
        ty @ Type::Internal(Internal::Zip, _) if is_unstarted(ty) => {
            let (counter, end) = (cx.builder.declare("position", 0.into()), cx.builder.new_label());
            cx.builder.begin(Header::Block(end));
            let (first, label) = begin_iteration(cx, &members[0])?;
            let position = cx.builder.get(counter).words[0];
            step_counter(cx, counter, position, 1);
            (complete_row(cx, first, &members[1..], position, end)?, label)
        }
        Type::Internal(Internal::Flat, _) => {
            let expression = Expression::of(&members[0]);
            let (views, label) = begin_elements(
                cx,
                members[0].shape(),
                Layout::C,
                expression.arrays(),
                Schedule::Serial,
            );
            (expression.evaluate(cx, &views)?, label)
        }
        Type::Internal(Internal::NdIter, _) => {
            let (views, label) = begin_elements(
                cx,
                members[0].shape(),
                Layout::C,
                members.clone(),
                Schedule::Serial,
            );
            (one_or_tuple(views), label)
        }
        Type::Internal(Internal::NdIndex | Internal::ParallelIndex, _) => {
            let (indices, label) = begin_indices(cx, &iterable.words);
            (Operand::ints(&indices), label)
        }
        Type::Internal(Internal::NdEnumerate, _) => {
            let (indices, label) = begin_indices(cx, members[0].shape());
            let view = view_at(cx, &members[0], &indices);
            (Operand::tuple(&[Operand::ints(&indices), load(cx, &view)]), label)
        }
        Type::Internal(Internal::Enumerate, types)
            if is_nest(&types[0]) || is_unstarted(&types[0]) =>
        {
            let counter = cx.builder.declare("count", members[1].clone());
            let (item, label) = begin_iteration(cx, &members[0])?;
            let number = cx.builder.get(counter);
            step_counter(cx, counter, number.words[0], 1);
            (Operand::tuple(&[number, item]), label)
        }
        ty if may_change_length(ty) => begin_growing(cx, iterable)?,
        _ => {
            let length = length_of(cx, iterable)?;
            let (position, label) = cx.begin_counting(length, Schedule::Serial);
            (item_at(cx, iterable, position)?, label)
        }
    })
}

/// Begins a loop for each axis of `shape`, in C order. With no axes there is one iteration.
pub fn begin_indices(cx: &mut Context, shape: &[Word]) -> (Vec<Word>, Label) {
    let (indices, mut labels): (_, Vec<_>) =
        shape.iter().map(|it| cx.begin_counting(*it, Schedule::Serial)).unzip();
    (indices, labels.pop().unwrap_or_else(|| cx.begin_counting(Word::ONE, Schedule::Serial).1))
}

/// Begins a loop with no end of its own. Gives a counter, its value in this iteration and the
/// label.
fn begin_open_loop(cx: &mut Context, start: Word) -> (Local, Word, Label) {
    let (counter, label) =
        (cx.builder.declare("position", Operand::int(start)), cx.builder.new_label());
    cx.builder.begin(Header::Loop(label, cx.location.span));
    (counter, cx.builder.get(counter).words[0], label)
}

fn step_counter(cx: &mut Context, counter: Local, value: Word, step: i64) {
    let next = cx.builder.add(value, Word::int(step));
    cx.builder.set(counter, Operand::int(next));
}

/// The body may change a list's length or move a cursor, so the end is looked for each time.
fn begin_growing(cx: &mut Context, iterable: &Operand) -> Result<(Operand, Label)> {
    let (inner, start, step) = match iterable.ty {
        Type::Internal(Internal::Reversed, _) => {
            let length = length_of(cx, iterable)?;
            (&iterable.members()[0], cx.builder.sub(length, Word::ONE), -1)
        }
        _ => (iterable, Word::ZERO, 1),
    };
    let (counter, position, label) = begin_open_loop(cx, start);
    let item = advance(cx, inner, position, label)?;
    step_counter(cx, counter, position, step);
    Ok((item, label))
}
