//! What a function does besides computing its result, as far as its callers' trees depend on it.
//!
//! Above all, it tracks the changes to containers that free memory: resizing one, and replacing an
//! item that has owners. Another thread could be using that memory. A container whose origin is
//! unknown goes by its type, and may be any other of that type. Assigning a struct's field that has
//! owners counts as resizing that struct.

use std::rc::Rc;

use hotloop_syntax::ast::NodeId;

use crate::infer::context::Context;
use crate::infer::loader::Source;
use crate::typed::{Operand, Origin, Strength};
use crate::{Container, Internal, Type};

#[derive(Clone, Default)]
pub struct Effects {
    /// For each word of the result, its bits if every return agrees on them. `None` before the
    /// first.
    pub constants: Option<Vec<Option<u64>>>,
    /// That of the result, if it is returned anywhere.
    pub strength: Option<Strength>,
    /// Whether it does nothing but return those, and so need not be called.
    pub is_constant: bool,
    /// Whether the result may be memory that the caller can already reach.
    pub may_alias: bool,
    /// Whether it may write to an array that the caller can reach.
    pub writes: bool,
    pub names_call_site: bool,
    pub resizes_arguments: bool,
    /// The types of the containers that it resizes without knowing where they came from.
    pub resized: Vec<Type>,
    /// The types of the containers and cells in which it replaces an item that has owners, each
    /// with the node that does so. Those that it made itself are left out.
    pub replaced: Vec<(Type, NodeId)>,
    /// The types of the Python lists whose items it assigns, apart from those that it made itself.
    pub assigned_lists: Vec<Type>,
    /// Whether the rest is unknown, because the function is still being inferred.
    pub is_provisional: bool,
}

impl Effects {
    pub fn note_resized(&mut self, ty: &Type) {
        if !self.resized.contains(ty) {
            self.resized.push(ty.clone());
        }
    }

    fn note_assigned(&mut self, ty: &Type) {
        if matches!(ty, Type::Container(Container::List, _)) && !self.assigned_lists.contains(ty) {
            self.assigned_lists.push(ty.clone());
        }
    }

    pub fn frees_in(&self, arguments: &[Type]) -> bool {
        let mut changed = self.resized.iter().chain(self.replaced.iter().map(|it| &it.0));
        self.resizes_arguments
            || changed.any(|changed| arguments.iter().any(|ty| ty.reaches(|ty| ty == changed)))
    }

    /// Whether it may assign a field that has owners, in a shared struct that `arguments` lead to.
    pub fn frees_in_structs(&self, arguments: &[Type]) -> bool {
        let mut changed = self.resized.iter().filter(|ty| ty.is_shared_struct());
        changed.any(|changed| arguments.iter().any(|ty| ty.reaches(|ty| ty == changed)))
    }
}

/// Whether a value of this type can be changed in a way that frees memory.
fn is_store(ty: &Type) -> bool {
    match ty {
        Type::Struct(inner) => inner.is_mutable() && inner.types().iter().any(Type::has_owners),
        _ => matches!(ty, Type::Generator(..) | Type::Container(..) | Type::Cells(_)),
    }
}

/// The stores that a value is or leads to, and that something outside the function or the iteration
/// may reach too.
fn shared_stores(operand: &Operand) -> Vec<&Type> {
    let own = (operand.origin != Origin::Fresh).then_some(&operand.ty);
    own.into_iter().chain(operand.ty.reachable()).filter(|ty| is_store(ty)).collect()
}

/// `container` may also be a tuple that has some.
pub fn note_resize(cx: &mut Context, container: &Operand) {
    cx.effects.resizes_arguments |= container.origin == Origin::Shared;
    // Other iterations of a parallel loop can reach what is shared, so the loop must run in order.
    let is_contended = container.origin == Origin::Shared && cx.is_parallel;
    let origin = if is_contended { Origin::Unknown } else { container.origin };
    match (origin, &container.ty) {
        (Origin::Unknown, Type::Container(..)) => cx.effects.note_resized(&container.ty),
        (Origin::Unknown, _) => {
            shared_stores(container).into_iter().for_each(|ty| cx.effects.note_resized(ty))
        }
        _ => {}
    }
}

/// Says that an item of a container or of cells is replaced here.
pub fn note_replaced(cx: &mut Context, store: &Type) {
    let has_owners = store.inner().iter().flat_map(Type::parts).any(|part| part.is_owner);
    let entry = (store.clone(), cx.location.node);
    if has_owners && !cx.effects.replaced.contains(&entry) {
        cx.effects.replaced.push(entry);
    }
}

/// The library's functions that assign items of their first argument, and leave its size alone.
const ASSIGN_ITEMS: &[&str] = &[
    "heapq.heapify",
    "heapq.heappushpop",
    "heapq.heapreplace",
    "list.__setitem__",
    "list.reverse",
    "list.sort",
];

/// Notes a call of the library's function `name`, if that assigns items of `first`.
pub fn note_library_call(cx: &mut Context, name: &str, first: &Operand) {
    if first.origin != Origin::Fresh && ASSIGN_ITEMS.contains(&name) {
        cx.effects.note_assigned(&first.ty);
    }
}

/// Takes on the changes that a callee makes to what `arguments` lead to.
pub fn note_changes(
    cx: &mut Context,
    callee: &Rc<Source>,
    effects: &Effects,
    arguments: &[Operand],
) {
    // A function's effects on its own arguments cover those of a call of itself.
    let is_unknown =
        effects.is_provisional && (cx.is_parallel || callee.scope.id != cx.source().scope.id);
    for store in arguments.iter().flat_map(shared_stores) {
        if is_unknown || effects.resized.contains(store) {
            cx.effects.note_resized(store);
        }
        if effects.assigned_lists.contains(store) {
            cx.effects.note_assigned(store);
        }
    }
    // The library's methods change only the container that they belong to.
    let count = if callee.definition.options.is_library { 1 } else { usize::MAX };
    let has = |operand: &Operand, test: fn(&Type) -> bool| operand.ty.contains(&test);
    let containers =
        arguments.iter().filter(|operand| has(operand, |ty| matches!(ty, Type::Container(..))));
    let containers: Vec<_> = containers.take(count).collect();
    let holders = arguments.iter().filter(|operand| {
        has(operand, |ty| matches!(ty, Type::Internal(Internal::Closure(_), _) | Type::Struct(_)))
    });
    for store in containers.iter().copied().chain(holders).flat_map(shared_stores) {
        let is_it = |(replaced, _): &(Type, _)| {
            replaced == store || store.fields().iter().any(|field| field.1 == *replaced)
        };
        if effects.replaced.iter().any(is_it) {
            note_replaced(cx, store);
        }
    }
    let resized = containers.into_iter().filter(|_| effects.resizes_arguments);
    resized.for_each(|container| note_resize(cx, container));
}

/// Notes a write to an array, which may change what an earlier operand reads.
pub fn note_write(cx: &mut Context, origin: Origin) {
    cx.effects.writes |= origin != Origin::Fresh;
    let solution = cx.variants.solution();
    cx.waiting.iter().for_each(|operand| solution.has_changed |= solution.eager.insert(*operand));
}
