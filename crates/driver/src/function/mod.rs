//! Python functions: from the types of a call's arguments to code for them, and running that code.
//!
//! The host reads a call into a *key* of [`TypeCode`]s and a *frame* of words. The key finds a
//! [`DispatchEntry`], which names the [`Specialisation`] to run and how to convert the frame for
//! it. Entries only accumulate, so a warm call takes no lock.

mod convert;
mod effects;
mod entry;
mod explain;
mod export;
mod forecast;
mod specialisation;
mod type_code;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

pub use convert::{convert, number, number_words};
pub use effects::{Effects, SharedContainer};
pub use export::export;
pub use hotloop_function::*;
use hotloop_rt::fork::Lock;
use hotloop_rt::system::stack;
pub use specialisation::{Specialisation, Stopped};
pub use type_code::TypeCode;

use crate::Result;
use crate::error::bail;
use crate::table::Table;

/// The words of a call: its arguments, and then its result.
pub type CallFrame = smallvec::SmallVec<[u64; 64]>;

#[derive(Default)]
pub struct Function {
    dispatch_table: Table<DispatchEntry>,
    /// In the order in which they were compiled.
    specialisations: Lock<Vec<Arc<Specialisation>>>,
    /// The first word of every key. Incrementing it makes all existing entries unreachable, without
    /// freeing code that may be running.
    epoch: AtomicU32,
    is_always_optimised: AtomicBool,
}

/// The code that serves one list of argument types.
pub struct DispatchEntry {
    pub specialisation: Arc<Specialisation>,
    /// The arguments' types, unless they are those of the parameters.
    given: Option<Vec<Type>>,
    /// The word of each function among them that becomes a value of a `FunctionType`.
    functions: Vec<u64>,
}

/// What it takes to compile a function.
pub struct Compiler<'a> {
    pub host: &'a mut dyn Host,
    pub function: Handle,
}

impl Function {
    /// The first word of a key. The type codes of the arguments follow.
    #[inline]
    pub fn epoch(&self) -> u32 {
        self.epoch.load(Relaxed)
    }

    #[inline]
    pub fn entry(&self, key: &[u32]) -> Option<&DispatchEntry> {
        self.dispatch_table.find(key).map(|entry| &**entry)
    }

    /// Finds or compiles the code for a key that has no entry yet.
    #[cold]
    pub fn add_entry(&self, key: &[u32], compiler: &mut Compiler) -> Result<&DispatchEntry> {
        let given = TypeCode::decode(&key[1..]);
        // Finding the source may run Python's own compiler.
        let definition = stack::with_ample_room(|| compiler.host.definition(compiler.function));
        let signatures = definition.map_err(crate::Error::Compile)?.signatures;
        let signature = match select(&signatures, &given) {
            Some(signature) => signature.taking(&given),
            None if signatures.is_empty() => Signature { parameters: given.clone(), result: None },
            None => {
                let offered = signatures.iter().map(|signature| list(&signature.parameters));
                bail!(
                    Type,
                    "No matching definition for argument type(s) {}. The signatures are: ({})",
                    list(&given),
                    offered.collect::<Vec<_>>().join("), (")
                )
            }
        };
        let mut functions = Vec::new();
        stack::with_ample_room(|| {
            convert::find_functions(&given, &signature.parameters, compiler.host, &mut functions)
        })?;
        let specialisation = self.specialise(&signature, compiler)?;
        let given = (given != signature.parameters).then_some(given);
        let entry = || {
            Ok(DispatchEntry {
                specialisation: specialisation.clone(),
                given: given.clone(),
                functions: functions.clone(),
            })
        };
        Ok(self.dispatch_table.find_or(key, entry)?)
    }

    /// The code for a signature. Racing threads may each compile it; one result is kept.
    pub fn specialise(
        &self,
        signature: &Signature,
        compiler: &mut Compiler,
    ) -> Result<Arc<Specialisation>> {
        let find = |known: &[Arc<Specialisation>]| {
            known.iter().find(|known| known.parameters == signature.parameters).cloned()
        };
        if let Some(known) = self.specialisations.with(|known| find(known)) {
            return Ok(known);
        }
        let fresh = Arc::new(stack::with_ample_room(|| Specialisation::new(signature, compiler))?);
        Ok(self.specialisations.with(|known| {
            find(known).unwrap_or_else(|| {
                known.push(fresh.clone());
                fresh.clone()
            })
        }))
    }

    pub fn specialisations(&self) -> Vec<Arc<Specialisation>> {
        self.specialisations.with(|known| known.clone())
    }

    /// Takes the code that `other` has, which must be the same function, in place of its own.
    pub fn share_code(&self, other: &Self) {
        let shared = other.specialisations();
        drop(self.specialisations.with(|known| std::mem::replace(known, shared)));
        self.is_always_optimised.store(other.is_always_optimised(), Relaxed);
        self.reset_dispatch();
    }

    pub fn specialisation_count(&self) -> usize {
        self.specialisations.with(|known| known.len())
    }

    /// Makes later calls compile again.
    pub fn forget(&self) {
        drop(self.specialisations.with(std::mem::take));
        self.reset_dispatch();
    }

    /// Makes later calls choose among the signatures again.
    pub fn reset_dispatch(&self) {
        self.epoch.fetch_add(1, Relaxed);
    }

    pub fn optimise_always(&self) {
        self.is_always_optimised.store(true, Relaxed);
    }

    #[inline]
    pub fn is_always_optimised(&self) -> bool {
        self.is_always_optimised.load(Relaxed)
    }
}

impl DispatchEntry {
    /// Turns the arguments in `frame` into the specialisation's parameters.
    #[inline]
    pub fn convert(&self, frame: &mut CallFrame) -> Result<()> {
        match &self.given {
            None => Ok(()),
            Some(given) => convert::with_functions(
                given,
                &self.specialisation.parameters,
                &self.functions,
                frame,
            ),
        }
    }
}

fn list(types: &[Type]) -> String {
    types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ")
}

/// How many words hold a value of this type.
#[inline]
pub fn word_count(ty: &Type) -> usize {
    match ty {
        Type::Number(dtype) => dtype.part_count(),
        Type::Array(array) => 2 + 2 * array.ndim,
        _ => ty.parts().len(),
    }
}

/// The positions of the words that hold a counted reference to a heap block, in a value of this
/// type.
pub fn owner_words(ty: &Type) -> Vec<usize> {
    ty.parts().iter().enumerate().filter(|(_, part)| part.is_owner).map(|(at, _)| at).collect()
}
