//! What a loop over a value gets. Memoryviews, strings and C arrays are counted, and anything
//! else is iterated by Python.

use crate::check::cpp;
use crate::model::containers::{iterated_type, spanning_type_of_all};
use hotloop_ir::CompareOp;
use hotloop_ir::ErrorKind;

use super::conditional;
use super::{
    Place, cast, coerce, displaced, held, length_of, read_place, snapshot, to_object, to_pointer,
    view_slice,
};
use crate::check::inference::own_type;
use crate::check::{Context, Nodes, Result, Steps};
use crate::model::types::Integer;
use crate::model::types::{Float, Type};
use crate::typed::ObjectOp;
use crate::typed::{
    Axis, Block, Expr, Indexing, Kind, Loop, NOT_ITERABLE, Schedule, Source, StmtKind, Temporary,
    Test, Text,
};

/// A loop that has no body yet.
pub struct Iteration {
    pub source: Source,
    /// The temporary that the source fills.
    pub raw: Expr,
    /// The item, in terms of that.
    pub item: Expr,
    /// The type that the item is then converted to.
    pub conversion: Option<Type>,
    pub ordinal: Option<Temporary>,
}

impl Iteration {
    /// Whether its items are elements that are C's `float`s.
    pub fn has_singles(&self) -> bool {
        self.item.ty == Type::Float(Float::Single)
    }

    pub fn in_double_precision(self) -> Self {
        if self.has_singles() { Self { conversion: Some(Type::DOUBLE), ..self } } else { self }
    }

    fn converted(cx: &Context, item: Expr, conversion: Option<Type>) -> Result<Expr> {
        match conversion {
            Some(ty) => coerce(cx, item, &ty),
            None => Ok(item),
        }
    }

    pub fn enumerated(self, cx: &Context) -> Result<Self> {
        let ordinal = self.ordinal.unwrap_or_else(Temporary::fresh);
        let pair = vec![
            cx.node(Kind::Temporary(ordinal), Type::SSIZE_T),
            Self::converted(cx, self.item, self.conversion)?,
        ];
        Ok(Self { item: cx.tuple(pair), conversion: None, ordinal: Some(ordinal), ..self })
    }

    /// `None` unless it is counted.
    pub fn reversed(mut self, cx: &Context) -> Option<Self> {
        if let Source::Bytes(array) = self.source {
            self.source = positions(cx, cx.sequence_length(array, NOT_ITERABLE));
        }
        let (Source::Range { is_reversed, .. }, None) = (&mut self.source, self.ordinal) else {
            return None;
        };
        *is_reversed = !*is_reversed;
        Some(self)
    }

    /// The loop, whose `body` is given the item.
    pub fn repeat(
        self,
        cx: &Context,
        body: impl FnOnce(Expr) -> Result<Block>,
    ) -> Result<StmtKind> {
        let body = body(Self::converted(cx, self.item, self.conversion)?)?;
        let Self { source, raw, ordinal, .. } = self;
        let (source, body) = cpp::count_if_fixed(cx, source, body);
        Ok(StmtKind::Loop(
            Loop { source, item: Some(raw), ordinal, body, orelse: Vec::new() }.into(),
        ))
    }
}

fn positions(cx: &Nodes, count: Expr) -> Source {
    Source::Range {
        bounds: [cx.index(0), count, cx.index(1)].into(),
        is_reversed: false,
        schedule: Schedule::Serial,
    }
}

/// `item` is given what the source gives, which is of type `ty`.
pub fn iteration_over(
    cx: &Nodes,
    source: Source,
    ty: Type,
    item: impl FnOnce(Expr) -> Result<Expr>,
) -> Result<Iteration> {
    let raw = cx.temporary(ty);
    Ok(Iteration { source, item: item(raw.clone())?, raw, conversion: None, ordinal: None })
}

/// The start, the stop and the step of the range with these arguments, and the type of its
/// items.
pub fn c_range(
    cx: &Context,
    bounds: Vec<Expr>,
    wanted: Option<&Type>,
    steps: &mut Steps,
) -> Result<(Source, Type)> {
    let own = bounds
        .iter()
        .take(2)
        .map(|bound| if bound.ty.is_integer() { bound.ty.clone() } else { Type::SSIZE_T });
    let ty = wanted
        .cloned()
        .or(own.reduce(|a, b| a.widest(&b)))
        .filter(|ty| !ty.is_int128())
        .unwrap_or(Type::LONG);
    let as_long = |bound: Expr| {
        if bound.ty.is_int128() {
            narrowed(cx, bound)
        } else if bound.ty.is_object() {
            coerce(cx, bound, &Type::LONG)
        } else {
            cast(cx, bound, &Type::LONG)
        }
    };
    let bounds: Vec<_> =
        bounds.into_iter().map(|bound| Ok(steps.bind(as_long(bound)?))).collect::<Result<_>>()?;
    let bounds = match &bounds[..] {
        [stop] => [cx.index(0), stop.clone(), cx.index(1)],
        [start, stop] => [start.clone(), stop.clone(), cx.index(1)],
        [start, stop, step] => {
            let message = "range() arg 3 must not be zero";
            steps.push(cx.check(step.clone(), Test::IS_ZERO, ErrorKind::Value, message));
            [start, stop, step].map(Expr::clone)
        }
        _ => return Err(cx.error("a range takes one to three arguments")),
    };
    let schedule = Schedule::Serial;
    Ok((Source::Range { bounds: bounds.into(), is_reversed: false, schedule }, ty))
}

/// A 128-bit bound of a range as a `long`, which it must fit.
fn narrowed(cx: &Context, bound: Expr) -> Result<Expr> {
    let mut steps = Steps::default();
    let bound = steps.bind(bound);
    let narrow = steps.bind(cast(cx, bound.clone(), &Type::LONG)?);
    let fits = cx.test(CompareOp::Eq, [cast(cx, narrow.clone(), &bound.ty)?, bound]);
    steps.push(cx.check(
        cx.bint(fits),
        Test::IS_ZERO,
        ErrorKind::Overflow,
        "value too large to convert to long",
    ));
    Ok(narrow.after(steps.0))
}

/// The items of a string of any kind, as C integers.
pub fn characters(cx: &Context, text: Text, value: Expr, steps: &mut Steps) -> Result<Iteration> {
    let object = steps.bind(held(cx, to_object(cx, value)?));
    let source = match text {
        Text::Str => return code_points(cx, object, steps),
        Text::ByteArray => Source::Bytes(object.clone()),
        _ => positions(cx, cx.sequence_length(object.clone(), NOT_ITERABLE)),
    };
    iteration_over(cx, source, Type::SSIZE_T, |index| {
        read_place(cx, Place::Character { text, object, index })
    })
}

/// The characters of a `str`, which all take one byte, or two, or four.
fn code_points(cx: &Context, text: Expr, steps: &mut Steps) -> Result<Iteration> {
    let source = positions(cx, steps.bind(cx.sequence_length(text.clone(), NOT_ITERABLE)));
    let data = steps.bind(cx.apply(ObjectOp::TextData, Type::Void.pointer(), [text.clone()]));
    let width = steps.bind(cx.apply(ObjectOp::TextWidth, Type::INT, [text]));
    iteration_over(cx, source, Type::SSIZE_T, |index| {
        let character = Type::Int(Integer::Ucs4);
        let read = |unit: Integer| {
            let unit = Type::Int(unit);
            let units = cx.retype(data.clone(), &unit.clone().pointer());
            cast(cx, cx.load(&unit, displaced(cx, units, index.clone(), false)?), &character)
        };
        [Integer::UnsignedShort, Integer::UnsignedChar].into_iter().try_fold(
            read(Integer::Ucs4)?,
            |wider, unit| {
                let bytes = cx.constant(Type::INT, unit.scalar().bytes().into());
                let is_unit = cx.test(CompareOp::Eq, [width.clone(), bytes]);
                conditional(cx, is_unit, [read(unit)?, wider], &character)
            },
        )
    })
}

/// The elements at the positions that `source` gives, from a pointer that can be used again.
pub fn elements(cx: &Context, source: Source, pointer: Expr) -> Result<Iteration> {
    let element = pointer.ty.pointee().cloned().unwrap_or(Type::Void);
    iteration_over(cx, source, Type::SSIZE_T, |index| {
        Ok(cx.load(&element, displaced(cx, pointer, index, false)?))
    })
}

pub fn iterate(cx: &Context, iterable: Expr, steps: &mut Steps) -> Result<Iteration> {
    match (&iterable.kind, iterable.ty.clone()) {
        _ if let Some(iteration) = cpp::iterate(cx, &iterable, false, steps)? => Ok(iteration),
        (_, Type::View(view)) => {
            let whole = steps.bind(snapshot(cx, iterable)?);
            let source = positions(cx, length_of(cx, whole.clone())?);
            let axes = vec![Axis::Index(Indexing { wraps: false, is_checked: false })];
            iteration_over(cx, source, Type::SSIZE_T, |index| {
                read_place(cx, view_slice(cx, &view, axes, vec![whole, index])?)
            })
        }
        (_, Type::Array(_, length)) => {
            elements(cx, positions(cx, cx.index(length.into())), steps.bind(iterable))
        }
        _ if iterable.is_run() => {
            let run = steps.bind(iterable);
            elements(cx, positions(cx, length_of(cx, run.clone())?), to_pointer(cx, run)?)
        }
        (Kind::Display(items), _)
            if let [first, ..] = &items[..]
                && first.ty.is_number()
                && items.iter().all(|item| item.ty == first.ty) =>
        {
            let array = Type::Array(first.ty.clone().into(), items.len() as u32);
            iterate(cx, coerce(cx, iterable, &array)?, steps)
        }
        _ => {
            let conversion = type_of_items(cx, &iterable);
            Ok(Iteration {
                conversion,
                ..iteration_over(cx, Source::Iterator(to_object(cx, iterable)?), Type::OBJECT, Ok)?
            })
        }
    }
}

/// The type of the items of an object, if its declaration or its display gives one.
fn type_of_items(cx: &Context, iterable: &Expr) -> Option<Type> {
    let Kind::Display(items) = &iterable.kind else {
        return iterated_type(cx.declarations, &iterable.ty);
    };
    let types = items.iter().filter(|item| !item.is_none()).map(|item| own_type(cx, item));
    spanning_type_of_all(cx.declarations, types)
        .filter(Type::is_object)
        .map(|ty| ty.as_expectation())
}
