//! Decides, from a call's arguments, the type that the code sees for each parameter.

mod function;
mod loops;
mod placeholders;
mod promotion;

use std::sync::Arc;

use hotloop_ir::DType;

pub(crate) use loops::Loop;
pub use promotion::Casting;

use crate::ufunc::Function;
use crate::{Argument, Kernel, Options, Result};

pub(crate) enum Resolver {
    /// CuPy's rule: arrays are never cast, and bind one-letter types.
    Placeholders,
    /// NumPy's rule: the first loop that the inputs can safely be cast to.
    Loops(Vec<Loop>),
    /// The same among a Python function's signatures. With none, the types of the call.
    Function(Arc<Function>),
    Tree,
}

pub(crate) struct Resolution {
    /// One for each parameter.
    pub dtypes: Vec<DType>,
    /// The type names that the code may use.
    pub typedefs: Vec<(String, DType)>,
    /// Which of the kernel's snippets or signatures to compile.
    pub snippet: usize,
}

impl Resolution {
    fn of(dtypes: Vec<DType>) -> Self {
        Self { dtypes, typedefs: Vec::new(), snippet: 0 }
    }
}

impl Kernel {
    pub(crate) fn resolve(&self, arguments: &[Argument], options: &Options) -> Result<Resolution> {
        match &self.resolver {
            Resolver::Placeholders => placeholders::resolve(self, arguments),
            Resolver::Loops(loops) => {
                loops::resolve(self, loops, loops::Preference::Exact, arguments, options)
            }
            Resolver::Function(own) => function::resolve(self, own, arguments, options),
            Resolver::Tree => Ok(function::resolve_tree(arguments)),
        }
    }

    /// The type that a call would compute each parameter in.
    pub fn resolve_dtypes(&self, arguments: &[Argument], options: &Options) -> Result<Vec<DType>> {
        Ok(self.resolve(arguments, options)?.dtypes)
    }
}
