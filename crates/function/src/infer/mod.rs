//! Type inference: from a resolved function and the types of its arguments to a typed tree.
//!
//! A variable can change its type from one assignment to the next, and a branch on a constant is
//! dropped before it is typed. So inference is an abstract interpretation: a *pass* walks the
//! statements in order, with a type and any known constants for each variable. The types at the
//! head of a loop, the items of `xs = []` and the result of a recursive call depend on statements
//! that the pass has not reached. Those are kept in a [`solution::Solution`], which only grows.
//! Passes are made until one leaves it as it was, and the tree of that pass is the result. An error
//! counts only if it is still there at that fixed point.
//!
//! ```text
//! s = 0                  pass 1: s is int64 at the head, and comes back as float64
//! for x in floats:       pass 2: s is float64 at the head, and comes back as float64
//!     s += x
//! ```
//!
//! | Module | Job |
//! |---|---|
//! | `loader` | Parses and resolves each function once. |
//! | `variants` | Finds or infers the variant of a function for some arguments. |
//! | `literals` | Finds the parameters whose values a function needs, and the overloads that need them. |
//! | `boundary` | Finds what the entry can hand to the interpreter. |
//! | `context`, `effects` | Hold the tree, the effects and the error of one pass. |
//! | `operations` | Types operators, conversions and calls. It sees no syntax and no variables. |
//! | `walk` | Types expressions and statements, and tracks the variables on each path. |

mod boundary;
mod context;
mod effects;
mod error;
mod literals;
mod loader;
mod operations;
mod solution;
mod variants;
mod walk;

use hotloop_ir::Diagnostic;

use crate::infer::boundary::{Boundary, Obstacle, starter};
use crate::infer::error::{Error, Result};
use crate::infer::literals::require_literals;
use crate::infer::variants::{Mode, Variant, Variants};
use crate::typed::FunctionId;
use crate::typed::{Program, Strength};
use crate::{Answer, Handle, Host, Type};

/// Infers `function` and all that it calls. An error is ready to show.
pub fn infer(
    host: &mut dyn Host,
    function: Handle,
    arguments: &[Type],
    result: Option<&Type>,
) -> Answer<Program> {
    let mut variants = Variants::new(host);
    match infer_entry(&mut variants, function, arguments, result) {
        Ok((id, Boundary { escaping, frees_in_containers, frees_in_structs })) => Ok(Program {
            functions: variants.functions,
            entry: id,
            escaping,
            sources: variants.loader.sources,
            frees_in_containers,
            frees_in_structs,
        }),
        Err(Error::Invalid(diagnostic) | Error::Undetermined(diagnostic)) => {
            Err(diagnostic.render(&variants.loader.sources))
        }
        Err(Error::Consequent) => Err("a variable's type cannot be worked out".into()),
    }
}

fn infer_entry(
    variants: &mut Variants,
    function: Handle,
    arguments: &[Type],
    result: Option<&Type>,
) -> Result<(FunctionId, Boundary)> {
    let source = variants.loader.load(variants.host, function, None)?;
    let variant = Variant {
        function: source.scope.id,
        globals: source.globals(variants.host, arguments, None)?,
        mode: Mode::PYTHON.of_callee(&source.definition),
        closure: None,
        arguments: arguments.into(),
        strengths: vec![Strength::Plain; arguments.len()],
        constants: vec![None; arguments.iter().map(Type::word_count).sum()],
        result: result.cloned(),
        call_site: None,
    };
    let instance = match source.scope.is_generator {
        true => starter(variants, &source, variant),
        false => variants.entry(&source, &variant),
    };
    let Obstacle { problem, help } = match instance {
        _ if variants.is_exhausted() => Obstacle {
            problem:
                "is too large once its loops over tuples are unrolled and its callees are typed"
                    .into(),
            help: "loop over arrays or lists, and pass fewer combinations of types",
        },
        Ok(instance) => match Boundary::of(variants, arguments, &instance)? {
            Ok(boundary) => return Ok((instance.id, boundary)),
            Err(obstacle) => obstacle,
        },
        Err(error) => return Err(require_literals(variants, &source).err().unwrap_or(error)),
    };
    let tree = &source.scope.tree;
    Err(Diagnostic::new(format!("{} {problem}", tree.name), tree.span).with_help(help).into())
}
