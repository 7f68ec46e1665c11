//! What can be iterated over: its length, its items and the loop that visits them.
//!
//! Most iterables give their item at any position, so a loop over one only counts. A *cursor* is an
//! iterable with a cell that remembers how far it has got, as the result of `iter` must.

use hotloop_ir::limits::MAX_UNROLLED_RANGE;
use hotloop_ir::{CompareOp, DType, Schedule};

use crate::infer::context::Context;
use crate::infer::error::{Result, refuse};
use crate::infer::operations::arrays::assignment::begin_elements;
use crate::infer::operations::arrays::expression::{Expression, element_at};
use crate::infer::operations::arrays::views::{
    first_axis_item, flat_element, load, unravel, view_at,
};
use crate::infer::operations::branches::choose;
use crate::infer::operations::calls::call_method;
use crate::infer::operations::containers::items::require_item_types;
use crate::infer::operations::containers::{new_cells, read_cell, read_field, write_cell};
use crate::infer::operations::convert::{force, present};
use crate::infer::operations::subscripts::tuple_item;
use crate::infer::operations::text::{call_python, strings_from};
use crate::typed::{Header, Label, Local, Number, Operand, Pure, Stmt, Strength, Word};
use crate::{Container, Internal, Layout, Raise, Static, Type};

pub const KEYS: std::ops::Range<usize> = 1..2;

/// The members of an entry that a dict's method gives.
pub fn dict_view(method: &str) -> Option<std::ops::Range<usize>> {
    match method {
        "keys" => Some(KEYS),
        "values" => Some(2..3),
        "items" => Some(1..3),
        _ => None,
    }
}

/// What the user's loop runs over, if `whole` is a dict. The library's loops take a snapshot.
pub fn dict_entries(
    cx: &mut Context,
    whole: &Operand,
    members: std::ops::Range<usize>,
) -> Result<Option<Operand>> {
    if !matches!(whole.ty, Type::Container(Container::Dict, _)) || cx.is_library() {
        return Ok(None);
    }
    require_item_types(cx, whole)?;
    Ok(Some(Operand::internal(Internal::Entries(members), std::slice::from_ref(whole))))
}

/// `iter(operand)`.
pub fn new_cursor(cx: &mut Context, operand: Operand) -> Result<Operand> {
    let operand = as_iterable(cx, operand)?;
    if let Type::Internal(Internal::Cursor, _) = operand.ty {
        return Ok(operand);
    }
    let position = new_cells(cx, &Type::INT, Word::ONE)?;
    Ok(Operand::internal(Internal::Cursor, &[operand, position]))
}

/// What a variable holds for `operand`. An iterator with a name can be used again, and then goes on
/// from where it was left.
pub fn resumable(cx: &mut Context, operand: Operand) -> Result<Operand> {
    use Internal::{Enumerate, NdEnumerate, NdIndex, NdIter, Reversed, Zip};
    let is_used_up = matches!(
        operand.ty,
        Type::Internal(Enumerate | NdEnumerate | NdIndex | NdIter | Reversed | Zip, _)
    );
    if is_used_up && !cx.is_library() && unrolled_items(cx, &operand).is_none() {
        return new_cursor(cx, operand);
    }
    Ok(operand)
}

/// The item at `position`, or a cursor's next. If there is none, this breaks to `end`, or else
/// raises `StopIteration`.
pub fn advance(
    cx: &mut Context,
    operand: &Operand,
    position: Word,
    end: Option<Label>,
) -> Result<Operand> {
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
            let items = members.iter().map(|member| advance(cx, member, position, end));
            Ok(Operand::tuple(&items.collect::<Result<Vec<_>>>()?))
        }
        _ => {
            let length = length_of(cx, operand)?;
            let is_done = cx.builder.is_outside(position, length);
            match end {
                Some(end) => cx.builder.when(is_done, Stmt::Break(end)),
                None => raise_if(cx, is_done, "StopIteration", "there are no more items"),
            }
            item_at(cx, operand, position)
        }
    }
}

/// `next(iterator)` or `next(iterator, default)`.
pub fn next_item(cx: &mut Context, iterator: Operand, default: Option<Operand>) -> Result<Operand> {
    let iterator = present(cx, iterator);
    if !matches!(iterator.ty, Type::Internal(Internal::Cursor, _)) {
        refuse!(cx, "next cannot take {}", iterator.ty; "call iter on it first");
    }
    let take = |cx: &mut Context| {
        let first = Word::ZERO;
        let item = advance(cx, &iterator, first, None)?;
        cx.keep(&item);
        Ok(item)
    };
    let Some(default) = default else { return take(cx) };
    let length = length_of(cx, &iterator)?;
    let has_more = cx.builder.compare(CompareOp::Gt, length, Word::ZERO);
    choose(cx, has_more, take, |cx| force(cx, default))
}

/// Something that the functions here take.
pub fn as_iterable(cx: &mut Context, operand: Operand) -> Result<Operand> {
    let operand = force(cx, operand)?;
    let operand = present(cx, operand);
    match &operand.ty {
        Type::Container(Container::Dict | Container::Set, _) => {
            call_method(cx, operand, "keys", [])
        }
        Type::Str => strings_from(cx, "builtins.list", &[operand]),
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
        Type::Str => match operand.constant_text() {
            Some(text) => Word::int(text.chars().count() as i64),
            None => {
                call_python(cx, "builtins.len", std::slice::from_ref(operand), &Type::INT)?.words[0]
            }
        },
        Type::Internal(Internal::Enumerate | Internal::Reversed, _) => length_of(cx, &members[0])?,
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
        Type::Internal(Internal::Cursor, _) => advance(cx, operand, position, None)?,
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
    fn has_tuple(ty: &Type, test: &impl Fn(&[Type]) -> bool) -> bool {
        match ty {
            Type::Tuple(_, items) => test(items),
            Type::Internal(Internal::Enumerate | Internal::Zip | Internal::Reversed, members) => {
                members.iter().any(|member| has_tuple(member, test))
            }
            _ => false,
        }
    }
    let is_library = cx.is_library();
    let is_mixed = |items: &[Type]| {
        is_library
            || items.is_empty()
            || items.iter().any(|item| *item != items[0] || *item == Type::Str)
    };
    if has_tuple(&operand.ty, &is_mixed) { known_items(cx, operand) } else { None }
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
        Type::Container(..) | Type::Internal(Internal::Cursor, _) => true,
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
        Type::Internal(Internal::Entries(picked), _) => {
            let (entry, label) = begin_entries(cx, &members[0])?;
            (one_or_tuple(entry[picked.clone()].into()), label)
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
        Type::Internal(Internal::Enumerate, types) if is_nest(&types[0]) => {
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
    let item = advance(cx, inner, position, Some(label))?;
    step_counter(cx, counter, position, step);
    Ok((item, label))
}

/// Each entry is read when its turn comes, so the body sees the values that it has changed.
fn begin_entries(cx: &mut Context, dict: &Operand) -> Result<(Vec<Operand>, Label)> {
    let size = length_of(cx, dict)?;
    let (counter, position, label) = begin_open_loop(cx, Word::ZERO);
    let now = length_of(cx, dict)?;
    let has_changed = cx.builder.compare(CompareOp::Ne, now, size);
    raise_if(cx, has_changed, "RuntimeError", "dictionary changed size during iteration");
    let used = read_field(cx, dict, "_used")?.words[0];
    let is_done = cx.builder.is_outside(position, used);
    cx.builder.when(is_done, Stmt::Break(label));
    step_counter(cx, counter, position, 1);
    let entries = read_field(cx, dict, "_entries")?;
    let entry = read_cell(cx, &entries, Some(position)).members();
    let is_removed = cx.builder.compare(CompareOp::Eq, entry[0].words[0], Word::ZERO);
    cx.builder.when(is_removed, Stmt::Continue(label));
    Ok((entry, label))
}

/// Raises an exception of a builtin class, with `message` as its one argument.
fn raise_if(cx: &mut Context, condition: Word, class: &str, message: &str) {
    let (arguments, span) = (Operand::tuple(&[Operand::string(message)]), cx.failure_span());
    let raise =
        Raise::new(Static::Library(format!("builtins.{class}").into()), arguments.ty.clone());
    cx.builder.when(condition, Stmt::Raise { raise, arguments, span });
}
