//! Generators, as those who call and consume them see them.
//!
//! Calling a generator function runs nothing, and gives an *unstarted* generator: just the
//! arguments. A loop over that needs no frame, so emission can inline it. Whatever could use the
//! generator more than once *starts* it, which gives it a frame on the heap. The function itself is
//! inferred, and has its effects, where the generator is consumed.
//!
//! Python's `map` and `filter` go on to the next item after their function has raised. So their
//! frames hold iterators that keep their own positions, and start again after an exception. A loop
//! over a tuple of mixed types is unrolled, so there the frame counts the items that it has taken.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::infer::context::Context;
use crate::infer::error::{Error, Result};
use crate::infer::loader::Source;
use crate::infer::operations::containers::new_cells;
use crate::infer::operations::invoke::call_instance;
use crate::infer::operations::iteration::{has_mixed_tuple, known_items, new_cursor};
use crate::infer::operations::library::call_library;
use crate::infer::variants::{Instance, Variant};
use crate::typed::{FunctionId, Generator, Header, Label, Op, Operand, Origin, Stmt, Word, Yields};
use crate::{GeneratorId, Internal, Type};

/// The generator functions that one compilation calls, by [`GeneratorId`].
#[derive(Default)]
pub struct Generators {
    all: Vec<(Rc<Source>, Variant)>,
    /// For a `map` or a `filter` that has been started, the variant that its frame runs.
    framed: FxHashMap<GeneratorId, GeneratorId>,
}

/// The prelude's generators that restart. Each takes a function, and then iterables. Beside it is the
/// library name of its form for tuples that must be unrolled.
const RESTARTING: [(&str, &str); 2] =
    [("builtin_map", "iterator._map_rows"), ("builtin_filter", "iterator._filter_rows")];

impl Generators {
    /// Calls of one variant give one type of generator, wherever they are.
    pub fn intern(&mut self, source: &Rc<Source>, variant: Variant) -> GeneratorId {
        let variant = Variant { result: None, call_site: None, ..variant };
        GeneratorId(self.all.iter().position(|known| known.1 == variant).unwrap_or_else(|| {
            self.all.push((source.clone(), variant));
            self.all.len() - 1
        }))
    }

    pub fn get(&self, id: GeneratorId) -> &(Rc<Source>, Variant) {
        &self.all[id.0]
    }

    /// The generator whose code runs in a frame of the type with this `id`.
    pub fn in_frame(&self, id: GeneratorId) -> GeneratorId {
        self.framed.get(&id).copied().unwrap_or(id)
    }

    pub fn typed(&self, id: GeneratorId, function: FunctionId) -> Generator {
        let restarts = self.framed.values().any(|framed| *framed == id);
        Generator { id, function, restarts }
    }

    /// The name of the unrolled form, if this is a `map` or a `filter`.
    fn unrolled_form(&self, id: GeneratorId) -> Option<&'static str> {
        let source = &self.get(id).0;
        let found = RESTARTING.iter().find(|known| known.0 == &*source.scope.tree.name);
        found.filter(|_| source.definition.options.is_library).map(|known| known.1)
    }
}

/// Whether it is an unstarted generator, or an `enumerate` or a `zip` that is led by one.
pub fn is_unstarted(ty: &Type) -> bool {
    match ty {
        Type::Internal(Internal::Enumerate | Internal::Zip, members) => {
            members.first().is_some_and(is_unstarted)
        }
        _ => matches!(ty, Type::Internal(Internal::Unstarted(_), _)),
    }
}

/// Whether it is a generator with a frame, or one of several.
pub fn has_frame(ty: &Type) -> bool {
    matches!(ty.alternatives(), [Type::Generator(..), ..])
}

/// Infers a generator's function, and takes on the effects of running it.
fn consume(
    cx: &mut Context,
    id: GeneratorId,
    generator: &Operand,
) -> Result<(Generator, Instance)> {
    let (source, variant) = cx.variants.generators.get(id).clone();
    let call_site = cx.user_span().filter(|_| source.definition.options.is_library);
    // A frame hides where its arguments came from. So does the library, whose callers expect it to
    // change only its first container unless it says which.
    let arguments = match generator.ty {
        Type::Internal(..) if !cx.is_library() => generator.members(),
        _ => generator.ty.inner().iter().map(|ty| cx.builder.placeholder(ty)).collect(),
    };
    let instance = call_instance(cx, &source, Variant { call_site, ..variant }, &arguments)?;
    Ok((cx.variants.generators.typed(id, instance.id), instance))
}

/// Gives a frame to the generator for which [`is_unstarted`] holds.
pub fn start(cx: &mut Context, operand: Operand) -> Result<Operand> {
    match &operand.ty {
        Type::Internal(Internal::Unstarted(id), _) => {
            let ty = operand.computed_type();
            let (id, operand) = with_cursors(cx, *id, operand.clone())?;
            let generator = consume(cx, id, &operand)?.0;
            Ok(Operand { origin: Origin::Fresh, ..cx.op(Op::Start(generator), [operand], ty) })
        }
        Type::Internal(kind, _) => {
            let mut members = operand.members();
            members[0] = start(cx, members[0].clone())?;
            Ok(Operand::internal(kind.clone(), &members))
        }
        _ => Ok(operand),
    }
}

/// Makes a `map` or a `filter` one that can restart, and leaves any other generator as it is.
fn with_cursors(
    cx: &mut Context,
    id: GeneratorId,
    unstarted: Operand,
) -> Result<(GeneratorId, Operand)> {
    let Some(unrolled_form) = cx.variants.generators.unrolled_form(id) else {
        return Ok((id, unstarted));
    };
    let mut members = unstarted.members();
    let others = members.get(2).map(Operand::members).unwrap_or_default();
    let rows = Operand::internal(Internal::Zip, &[vec![members[1].clone()], others].concat());
    if has_mixed_tuple(&rows.ty)
        && let Some(rows) = known_items(cx, &rows)
    {
        let taken = new_cells(cx, &Type::INT, Word::ONE)?;
        let arguments = [members[0].clone(), Operand::tuple(&rows), taken];
        let unrolled = call_library(cx, unrolled_form, arguments.into())?;
        let Type::Internal(Internal::Unstarted(framed), _) = unrolled.ty else {
            return Err(Error::Consequent);
        };
        cx.variants.generators.framed.insert(id, framed);
        return Ok((framed, unrolled));
    }
    members[1] = new_cursor(cx, members[1].clone())?;
    if let Some(others) = members.get_mut(2) {
        let cursors = others.members().into_iter().map(|other| new_cursor(cx, other));
        *others = Operand::tuple(&cursors.collect::<Result<Vec<_>>>()?);
    }
    let (source, mut variant) = cx.variants.generators.get(id).clone();
    variant.arguments = members.iter().map(|member| member.ty.clone()).collect();
    variant.constants.truncate(members[0].words.len());
    variant.constants.resize(members.iter().map(|member| member.words.len()).sum(), None);
    let framed = cx.variants.generators.intern(&source, variant);
    cx.variants.generators.framed.insert(id, framed);
    Ok((framed, Operand::internal(Internal::Unstarted(framed), &members)))
}

/// The next item of a generator that has a frame. If there is none, this breaks to `end`.
pub fn resume(cx: &mut Context, id: GeneratorId, frame: &Operand, end: Label) -> Result<Operand> {
    let id = cx.variants.generators.in_frame(id);
    let (generator, Instance { result, effects, .. }) = consume(cx, id, frame)?;
    if frame.origin != Origin::Fresh {
        // It frees what the frame held, so iterations of a `prange` that share it must take turns.
        cx.effects.note_resized(&frame.ty);
    }
    let next = cx.op(Op::Resume(generator), [frame.clone()], Type::Optional(result.into()));
    let is_done = cx.builder.not(next.words[0]);
    cx.builder.when(is_done, Stmt::Break(end));
    Ok(Operand { strength: effects.strength.unwrap_or_default(), ..next.payload() })
}

/// Begins a loop over an unstarted generator. Gives the item, and the label by which to go on to the
/// next.
pub fn begin_yields(
    cx: &mut Context,
    id: GeneratorId,
    unstarted: &Operand,
) -> Result<(Operand, Label)> {
    let (generator, Instance { result, effects, .. }) = consume(cx, id, unstarted)?;
    cx.keep(unstarted);
    let (label, (item, operand)) = (cx.builder.new_label(), cx.builder.new_value(result));
    let (span, arguments) = (cx.location.span, unstarted.clone());
    cx.builder.begin(Header::Yields(Yields { label, span, generator, arguments, item }));
    Ok((Operand { strength: effects.strength.unwrap_or_default(), ..operand }, label))
}
