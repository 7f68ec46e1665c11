//! What a call of a function does beside computing its result, which the host must prepare for.

use hotloop_ir::Scalar;
use hotloop_ir::effects::{self, Writes};

use super::{Compiled, Container, ForeignCalls, Type, literals, word_count};

#[derive(Clone, Debug)]
pub struct Effects {
    /// Python lists and sets among the arguments may change.
    pub changes_lists: bool,
    /// An array or a string among the arguments may outlive the call in a container, a generator
    /// or an `objmode` block, so it needs an owner.
    pub keeps_arrays: bool,
    /// It may write to memory that an argument leads to.
    pub writes: bool,
    /// The containers and structs among the arguments that other threads can reach.
    pub containers: Vec<SharedContainer>,
    /// It may resize one of those, or replace an item that has memory of its own.
    pub frees_in_containers: bool,
    /// It may use a field that has memory of its own, in one of the structs among those.
    pub uses_owning_fields: bool,
    /// It may assign such a field, which frees what that held.
    pub frees_in_structs: bool,
    /// Some of those hold random generators.
    pub has_generators_in_containers: bool,
    /// It calls C functions by their addresses, such as those of BLAS. They never poll.
    pub calls_c: bool,
    pub foreign_calls: ForeignCalls,
    /// It takes the GIL, on whichever thread it runs.
    pub calls_python: bool,
    pub is_parallel: bool,
}

#[derive(Clone, Debug)]
pub struct SharedContainer {
    pub ty: Type,
    /// The word of the frame that holds it. One that lies in another container has none.
    pub word: Option<usize>,
}

impl Effects {
    pub(super) fn of(compiled: &Compiled, parameters: &[Type]) -> Self {
        let Compiled { module, result, foreign_calls, .. } = compiled;
        let takes = |test: fn(&Type) -> bool| parameters.iter().any(|ty| ty.reaches(test));
        let keeps_arrays = |ty: &Type| {
            (is_shared(ty) || matches!(ty, Type::Generator(..))) && ty.reaches(is_memory)
        };
        let mut code = effects::Effects::of(module, compiled.function);
        // Nothing can change a constant string.
        code.uses_symbols &=
            module.bindings.iter().any(|it| literals::bytes_from(it.1 as u64).is_none());
        let mut containers = Vec::new();
        find_containers(parameters, Some(0), false, &mut containers);
        Self {
            changes_lists: compiled.changes_lists,
            keeps_arrays: takes(keeps_arrays)
                || result.reaches(keeps_arrays)
                || foreign_calls.python,
            writes: takes(is_mutable) && writes(compiled, parameters),
            uses_owning_fields: compiled.uses_owning_fields
                && containers.iter().any(|it| it.ty.is_shared_struct()),
            frees_in_structs: compiled.frees_in_structs,
            containers,
            frees_in_containers: compiled.frees_in_containers,
            has_generators_in_containers: takes(|ty| {
                is_shared(ty) && ty.reaches(Type::is_generator)
            }),
            calls_c: code.calls_by_address,
            foreign_calls: *foreign_calls,
            calls_python: code.calls_python,
            is_parallel: code.has_parallel_loops,
        }
    }

    /// Whether other threads would notice the call if it gave up the GIL. A container is safe from
    /// them only while it has that.
    #[inline]
    pub fn needs_gil(&self) -> bool {
        let ForeignCalls { plain, generator, python } = self.foreign_calls;
        self.writes | plain | generator | python | !self.containers.is_empty()
    }
}

fn writes(compiled: &Compiled, parameters: &[Type]) -> bool {
    let writes = Writes::of(&compiled.module, compiled.function);
    let pointers = parameters.iter().flat_map(|ty| {
        let count = ty.scalars().into_iter().filter(|scalar| *scalar == Scalar::Ptr).count();
        std::iter::repeat_n(ty.contains(&is_mutable), count)
    });
    pointers.enumerate().any(|(pointer, is_mutable)| is_mutable && writes.through(pointer))
}

/// `types` lie end to end from `word` on, if they are in the frame at all.
fn find_containers(
    types: &[Type],
    mut word: Option<usize>,
    is_in_shared: bool,
    found: &mut Vec<SharedContainer>,
) {
    for ty in types {
        match ty {
            Type::Container(_, items) => {
                let is_shared = is_in_shared || is_shared(ty);
                found.extend(is_shared.then(|| SharedContainer { ty: ty.clone(), word }));
                find_containers(items, None, is_shared, found);
            }
            Type::Generator(_, arguments) => find_containers(arguments, None, is_in_shared, found),
            Type::Struct(inner) if inner.is_mutable() => {
                let own = is_shared(ty).then(|| SharedContainer { ty: ty.clone(), word });
                let is_store = |it: &&Type| {
                    is_shared(it) || (own.is_some() && matches!(it, Type::Container(..)))
                };
                let stores: Vec<_> = ty.reachable().into_iter().filter(is_store).cloned().collect();
                found.extend(own);
                found.extend(stores.into_iter().map(|ty| SharedContainer { ty, word: None }));
            }
            Type::Optional(_) => {
                find_containers(ty.inner(), word.map(|word| word + 1), is_in_shared, found)
            }
            _ => find_containers(ty.members(), word, is_in_shared, found),
        }
        word = word.map(|word| word + word_count(ty));
    }
}

/// Whether Python holds such a value by reference, and not as a copy.
fn is_shared(ty: &Type) -> bool {
    ty.is_shared_struct()
        || matches!(ty, Type::Container(Container::TypedList | Container::Dict, _))
}

fn is_memory(ty: &Type) -> bool {
    matches!(ty, Type::Array(_) | Type::Record(..)) || ty.is_text()
}

fn is_mutable(ty: &Type) -> bool {
    match ty {
        Type::Array(array) => array.writable,
        Type::Struct(inner) => inner.is_mutable(),
        _ => matches!(ty, Type::Record(_, true) | Type::Generator(..) | Type::Container(..)),
    }
}
