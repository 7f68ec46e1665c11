//! How the item types of a container are inferred from what is put in it.

use std::sync::Arc;

use hotloop_ir::{DType, DTypeKind};
use hotloop_syntax::ast::NodeId;
use rustc_hash::FxHashMap;

use crate::infer::context::Context;
use crate::infer::error::{Error, Result, refuse};
use crate::infer::operations::containers::new_container;
use crate::infer::operations::iteration::{as_iterable, item_at, sample_item};
use crate::rules::{distance, is_integral, unify};
use crate::typed::{Operand, Word};
use crate::{Container, Type};

/// What gave the containers of one pass their item types.
#[derive(Default)]
pub struct Provenance {
    /// By a container's word, the allocation site whose types can still widen. `None` if the
    /// caller, a callee or a call such as `Dict.empty` has declared them.
    sites: FxHashMap<Word, Option<NodeId>>,
    /// The types of the values that may hold a container whose types are declared.
    declared: Vec<Type>,
    /// By allocation site, the item types that Numba would have by here.
    first_items: FxHashMap<NodeId, Arc<[Type]>>,
}

impl Provenance {
    /// Notes what a display or a comprehension puts in its container.
    pub fn note_first_items(&mut self, site: NodeId, items: Arc<[Type]>) {
        self.first_items.insert(site, items);
    }

    /// Notes that the containers in `operand` have item types that this function did not infer.
    pub fn note_declared(&mut self, operand: &Operand) {
        if let Type::Container(..) = operand.ty {
            self.sites.insert(operand.words[0], None);
        }
        if !operand.ty.inner().is_empty() && !self.declared.contains(&operand.ty) {
            self.declared.push(operand.ty.clone());
        }
    }

    /// Notes that `result` has its types from `container`, as `[0] * n` has.
    pub fn inherit(&mut self, result: &Operand, container: &Operand) {
        self.sites.extend(
            result.words.first().copied().zip(self.sites.get(&container.words[0]).copied()),
        );
    }
}

/// The methods by which Numba widens the items of a list or a set from integers to floats.
const WIDEN_TO_FLOATS: &[&str] =
    &["__add__", "__iadd__", "add", "append", "extend", "insert", "update"];

/// The methods, and the functions of `heapq` and `bisect`, that store their first argument.
const ADD_AN_ITEM: &[&str] =
    &["add", "append", "heappush", "heappushpop", "heapreplace", "insort_left", "insort_right"];

/// Those that store the items of their arguments, in the container or in a new one of its type.
const ADD_ITEMS: &[&str] = &[
    "__add__",
    "__iadd__",
    "__ior__",
    "__ixor__",
    "__or__",
    "__xor__",
    "extend",
    "symmetric_difference",
    "symmetric_difference_update",
    "union",
    "update",
];

fn loses_fraction(from: &Type, to: &Type) -> bool {
    match (from, to) {
        _ if to.is_either_sign() => loses_fraction(from, &Type::INT),
        (Type::Number(from), Type::Number(to)) => from.kind() > to.kind().max(DTypeKind::Signed),
        _ => from.members().iter().zip(to.members()).any(|(from, to)| loses_fraction(from, to)),
    }
}

/// `ty` with what has been inferred since of the containers in it.
fn refreshed(cx: &mut Context, ty: &Type) -> Type {
    match ty {
        Type::Container(container, items) => {
            let mut known = None;
            if let [Type::Unknown(site), ..] = items[..] {
                known = cx
                    .solution()
                    .allocation(site.node)
                    .filter(|known| !known.iter().any(|item| item.contains(&|inner| inner == ty)));
            }
            Type::Container(
                *container,
                known.as_ref().unwrap_or(items).iter().map(|item| refreshed(cx, item)).collect(),
            )
        }
        Type::Tuple(class, items) => {
            Type::Tuple(class.clone(), items.iter().map(|item| refreshed(cx, item)).collect())
        }
        other => other.clone(),
    }
}

/// A container for items of these types, or of wider ones if the last pass saw those put in it.
pub fn empty_container(
    cx: &mut Context,
    container: Container,
    items: Option<Vec<Type>>,
) -> Result<Operand> {
    let site = cx.location;
    let unknown = Type::Container(
        container,
        vec![Type::Unknown(site); 1 + usize::from(container == Container::Dict)].into(),
    );
    cx.solution().allocation(site.node);
    if container == Container::List {
        cx.solution().lists.push(site.node);
    }
    let Type::Container(_, mut known) = refreshed(cx, &unknown) else {
        return Err(Error::Consequent);
    };
    if let Some(items) = items {
        cx.provenance.note_first_items(site.node, items[..].into());
        let wider = known.iter().zip(&items).map(|(known, item)| unify(known, item));
        known = wider.collect::<Option<_>>().unwrap_or_else(|| items.into());
        cx.solution().record_items(site.node, &known);
    }
    let made = new_container(cx, container, known);
    cx.provenance.sites.insert(made.words[0], Some(site.node));
    Ok(made)
}

/// Infers the item types that are unknown in `open` from the same places in `known`.
pub fn constrain_from(cx: &mut Context, open: &Type, known: &Type) {
    match (open, known) {
        (Type::Container(_, open), Type::Container(_, known)) => match (&open[0], &known[0]) {
            (Type::Unknown(_), Type::Unknown(_)) => {}
            (Type::Unknown(site), _) => _ = cx.variants.constrain(site.node, known),
            _ => {
                open.iter().zip(&**known).for_each(|(open, known)| constrain_from(cx, open, known))
            }
        },
        _ => open
            .members()
            .iter()
            .zip(known.members())
            .for_each(|(open, known)| constrain_from(cx, open, known)),
    }
}

/// Fails for now unless a container's item types are known.
pub fn require_item_types(cx: &Context, container: &Operand) -> Result<()> {
    let Type::Container(kind, items) = &container.ty else { return Ok(()) };
    let Type::Unknown(site) = items[0] else { return Ok(()) };
    let error = cx.error(format!("nothing says what this {} holds", kind.name()));
    Err(error.edit(|diagnostic| diagnostic.span = Some(site.span)).help(Type::HINT).undetermined())
}

/// Infers from a call of a container's method what it must be able to hold.
pub fn constrain_by_method(
    cx: &mut Context,
    container: &Operand,
    method: &str,
    arguments: &[Operand],
) -> Result<()> {
    let Type::Container(kind, items) = &container.ty else { return Ok(()) };
    let is_dict = *kind == Container::Dict;
    let added = match (method, arguments) {
        (_, [item, ..]) if ADD_AN_ITEM.contains(&method) => vec![item.clone()],
        ("insert", [_, item]) => vec![item.clone()],
        ("__setitem__" | "setdefault", [key, value]) if is_dict => {
            vec![key.clone(), value.clone()]
        }
        ("get", [key, value]) if value.ty != Type::None && container.ty.is_open() => {
            vec![key.clone(), value.clone()]
        }
        ("__setitem__", [Operand { ty: Type::Slice(_), .. }, other]) => {
            sample_of(cx, other, false)?
        }
        ("__setitem__", [index, item]) if index.ty.is_number() => vec![item.clone()],
        (_, [other, more @ ..]) if ADD_ITEMS.contains(&method) => {
            if !more.is_empty() {
                constrain_by_method(cx, container, method, more)?;
            }
            sample_of(cx, other, is_dict)?
        }
        _ => return require_item_types(cx, container),
    };
    let types: Arc<[Type]> = added.iter().map(Operand::computed_type).collect();
    if let Type::Unknown(site) = items[0] {
        cx.variants.constrain(site.node, &types);
        return require_item_types(cx, container);
    }
    check_items(cx, &container.ty, &types)?;
    check_integers_stay(cx, container, method, &types)?;
    let is_lossy = types.iter().zip(&**items).any(|(ty, held)| loses_fraction(ty, held));
    let wider: Option<Arc<[Type]>> =
        items.iter().zip(&*types).map(|(held, ty)| unify(held, ty)).collect();
    let fits = |(item, held): (&Operand, &Type)| match (item.constant_int(), held) {
        (Some(value), Type::Number(dtype)) if is_integral(*dtype) => {
            let bits = if *dtype == DType::Bool { 1 } else { 8 * dtype.bytes() };
            let least = if dtype.part().is_signed() { -1 << (bits - 1) } else { 0 };
            item.is_literal() && (least..least + (1 << bits)).contains(&value)
        }
        _ => item.is_literal(),
    };
    // In Numba a literal widens the items of a list or a set as any 64-bit number would.
    let is_refined = |held: &Type| {
        matches!(kind, Container::List | Container::Set) && *held != Type::Number(DType::UInt64)
    };
    let is_held = added.iter().zip(&**items).all(|pair| fits(pair) && !is_refined(pair.1));
    let may_widen = !cx.is_library() && (is_lossy || !is_held);

    match (
        wider.filter(|wider| wider != items && may_widen),
        cx.provenance.sites.get(&container.words[0]).copied(),
    ) {
        (Some(wider), Some(Some(site))) => _ = cx.variants.constrain(site, &wider),
        // This makes a new list, which holds the items of both.
        _ if method == "__add__" => {}
        (Some(_), site) if is_lossy && may_be_inferred(cx, &container.ty, site) => {
            return Err(cannot_hold(cx, *kind, items, &types));
        }
        _ => {}
    }
    Ok(())
}

/// Some item of `iterable`, or with `as_pairs` a key and a value, for its type alone.
fn sample_of(cx: &mut Context, iterable: &Operand, as_pairs: bool) -> Result<Vec<Operand>> {
    if let (Type::Container(Container::Dict, items), true) = (&iterable.ty, as_pairs) {
        return Ok(items.iter().map(|item| cx.builder.placeholder(item)).collect());
    }
    let sample = |cx: &mut Context| {
        let item = sample_item(cx, iterable.clone())?;
        if !as_pairs {
            return Ok(vec![item]);
        }
        let (pair, positions) = (as_iterable(cx, item)?, [0, 1].map(Word::int));
        positions.into_iter().map(|at| item_at(cx, &pair, at)).collect()
    };
    Ok(cx.block(sample)?.1)
}

/// Refuses items that have nothing in common with those that the container has.
fn check_items(cx: &Context, container: &Type, added: &[Type]) -> Result<()> {
    let is_foreign = |(ty, held): &(&Type, &Type)| {
        let is_certain = !ty.is_open()
            && !held.is_open()
            && !matches!(ty, Type::Array(array) if array.ndim == 0);
        is_certain && unify(held, ty).is_none() && distance(ty, held).is_none()
    };
    match added.iter().zip(container.inner()).find(is_foreign) {
        Some((ty, _)) if !cx.is_library() => refuse!(cx,
            "{container} cannot hold {ty}";
            "give all its items one type, or use a tuple"
        ),
        _ => Ok(()),
    }
}

/// Only a container whose item types were declared converts what is put in it, as Numba's do. One
/// whose allocation site is not known, as where paths meet, is judged by the others of its type.
fn may_be_inferred(cx: &Context, ty: &Type, site: Option<Option<NodeId>>) -> bool {
    let Provenance { sites, declared, .. } = &cx.provenance;
    let is_its_site = |site: &NodeId| cx.variants.items_at(*site) == Some(ty.inner());
    let has_declaration = declared.iter().any(|it| it.contains(&|inner| inner == ty));
    match ty {
        Type::Container(Container::List, _) => true,
        _ if let Some(site) = site => site.is_some(),
        _ if sites.values().flatten().any(is_its_site) => true,
        Type::Container(Container::TypedList, _) => false,
        _ => !has_declaration,
    }
}

/// Whether `held` has an integer where `wider` has a float.
fn turns_integer(held: &Type, wider: &Type) -> bool {
    match wider.dtype() {
        Some(dtype) => {
            !is_integral(dtype) && (held.is_either_sign() || held.dtype().is_some_and(is_integral))
        }
        None => held.members().iter().zip(wider.members()).any(|(a, b)| turns_integer(a, b)),
    }
}

/// Refuses a float for a container whose first items are integers, unless Numba would widen those.
/// It would cut the float down instead, and widening would round the integers.
fn check_integers_stay(
    cx: &mut Context,
    container: &Operand,
    method: &str,
    added: &Arc<[Type]>,
) -> Result<()> {
    let site = cx.provenance.sites.get(&container.words[0]).copied().flatten();
    let (Type::Container(kind, _), Some(site), false) =
        (&container.ty, site, method == "get" || cx.is_library())
    else {
        return Ok(());
    };
    let first = cx.provenance.first_items.entry(site).or_insert(added.clone());
    if matches!(kind, Container::List | Container::Set) && WIDEN_TO_FLOATS.contains(&method) {
        *first = [unify(&first[0], &added[0]).unwrap_or(added[0].clone())].into();
    } else if first.iter().zip(&**added).any(|(held, added)| turns_integer(held, added)) {
        let first = first.clone();
        return Err(cannot_hold(cx, *kind, &first, added));
    }
    Ok(())
}

fn cannot_hold(cx: &Context, kind: Container, held: &Arc<[Type]>, added: &[Type]) -> Error {
    let found = if let [item] = added { item.clone() } else { Type::tuple(added.to_vec()) };
    let error = cx.error(format!("{} cannot hold {found}", Type::Container(kind, held.clone())));
    let is_complex = found.contains(
        &|ty| matches!(ty, Type::Number(dtype) if dtype.kind() == hotloop_ir::DTypeKind::Complex),
    );
    let wider = if is_complex { "complex number" } else { "float" };
    error.help(format!("start the {} with a {wider}", kind.name()))
}
