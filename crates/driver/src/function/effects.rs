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
    /// Whether the call may use memory that another could free. That is not so of a struct, or of
    /// what lies in one, if the call uses no field with memory of its own.
    pub is_at_risk: bool,
    /// Whether the call may resize it, or replace an item or a field that has memory of its own.
    pub may_free: bool,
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
        let written =
            if takes(is_mutable) { written_parameters(compiled, parameters) } else { Vec::new() };
        Self {
            changes_lists: compiled.changes_lists,
            keeps_arrays: takes(keeps_arrays)
                || result.reaches(keeps_arrays)
                || foreign_calls.python,
            writes: written.contains(&true),
            containers: shared_containers(compiled, parameters, &written),
            has_generators_in_containers: takes(|ty| {
                is_shared(ty) && ty.reaches(Type::is_generator)
            }),
            calls_c: code.calls_by_address,
            foreign_calls: *foreign_calls,
            calls_python: code.calls_python,
            is_parallel: code.has_parallel_loops,
        }
    }

    /// Whether it must claim containers even if it does not keep the GIL.
    #[inline]
    pub fn has_containers_at_risk(&self) -> bool {
        self.containers.iter().any(|it| it.is_at_risk)
    }

    /// Whether other threads would notice the call if it gave up the GIL. A container is safe from
    /// them only while it has that.
    #[inline]
    pub fn needs_gil(&self) -> bool {
        let ForeignCalls { plain, generator, python } = self.foreign_calls;
        self.writes | plain | generator | python | !self.containers.is_empty()
    }
}

/// For each parameter, whether the call may write to memory that it leads to.
fn written_parameters(compiled: &Compiled, parameters: &[Type]) -> Vec<bool> {
    let (writes, mut next) = (Writes::of(&compiled.module, compiled.function), 0);
    let is_written = |ty: &Type| {
        let first = next;
        next += ty.scalars().into_iter().filter(|scalar| *scalar == Scalar::Ptr).count();
        ty.contains(&is_mutable) && (first..next).any(|pointer| writes.through(pointer))
    };
    parameters.iter().map(is_written).collect()
}

fn shared_containers(
    compiled: &Compiled,
    parameters: &[Type],
    written: &[bool],
) -> Vec<SharedContainer> {
    let (mut all, mut word) = (Vec::new(), 0);
    for (ty, is_written) in parameters.iter().zip(written) {
        let mut found = Vec::new();
        find_containers(std::slice::from_ref(ty), Some(word), false, &mut found);
        // What a function value does to its arguments is not known.
        let is_unknown = compiled.foreign_calls.plain;
        all.extend(found.into_iter().map(|Found { ty, word, is_in_struct }| {
            let frees = if ty.is_shared_struct() {
                compiled.frees_in_structs
            } else {
                compiled.frees_in_containers
            };
            let is_at_risk = !is_in_struct || compiled.uses_owning_fields;
            SharedContainer { ty, word, is_at_risk, may_free: frees && (*is_written || is_unknown) }
        }));
        word += word_count(ty);
    }
    all
}

struct Found {
    ty: Type,
    word: Option<usize>,
    /// Whether it is a shared struct, or lies in one.
    is_in_struct: bool,
}

/// `types` lie end to end from `word` on, if they are in the frame at all.
fn find_containers(
    types: &[Type],
    mut word: Option<usize>,
    is_in_shared: bool,
    found: &mut Vec<Found>,
) {
    for ty in types {
        match ty {
            Type::Container(_, items) => {
                let is_shared = is_in_shared || is_shared(ty);
                found.extend(is_shared.then(|| Found {
                    ty: ty.clone(),
                    word,
                    is_in_struct: false,
                }));
                find_containers(items, None, is_shared, found);
            }
            Type::Generator(_, arguments) => find_containers(arguments, None, is_in_shared, found),
            Type::Struct(inner) if inner.is_mutable() => {
                let is_own = is_shared(ty);
                let is_store =
                    |it: &&Type| is_shared(it) || (is_own && matches!(it, Type::Container(..)));
                let store = |it: &Type| Found {
                    ty: it.clone(),
                    word: None,
                    is_in_struct: is_own || it.is_shared_struct(),
                };
                found.extend(is_own.then(|| Found { word, ..store(ty) }));
                found.extend(ty.reachable().into_iter().filter(is_store).map(store));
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
