//! Functions known by name. The few that types or loops depend on are here, in tables; every other
//! name is looked up in the prelude.

mod builtins;
mod intrinsics;
mod numpy;
mod ufuncs;

use super::Lowering;
use super::calls::Arguments;
use super::values::Term;
use crate::python::functions::error::{Result, refuse};
use crate::python::functions::{Static, Type};

impl Lowering<'_, '_> {
    pub(super) fn call_library(&mut self, name: &str, arguments: Arguments) -> Result<Term> {
        match self.try_library(name, arguments)? {
            Some(result) => Ok(result),
            None => refuse!(
                self, "{} cannot be compiled", name.trim_start_matches("builtins.");
                "call it outside the function, or give it an overload"
            ),
        }
    }

    /// `None` if the name is not known.
    pub(super) fn try_library(
        &mut self,
        name: &str,
        mut arguments: Arguments,
    ) -> Result<Option<Term>> {
        let (module, function) = name.split_once('.').unwrap_or_default();
        if matches!(module, "numpy" | "math" | "cmath" | "ndarray" | "number") {
            arguments.each().for_each(|term| *term = self.present(term.clone()));
        }
        let known = match module {
            "builtins" | "hotloop" => self.builtin(function, &mut arguments)?,
            "intrinsic" => Some(self.intrinsic(function, &mut arguments)?),
            "operator" => self.operator_function(function, &arguments)?,
            "math" => self.math_function(function, &arguments)?,
            "numpy" => self.numpy_function(function, &mut arguments)?,
            "heapq" if let Some((heap, rest)) = arguments.positional.split_first() => {
                self.learn_from(heap, function, rest).map(|()| None)?
            }
            _ => None,
        };
        if known.is_some() {
            return Ok(known);
        }
        let Some(implementation) =
            self.implementation(&Static::Library(name.into()), &arguments)?
        else {
            return Ok(None);
        };
        // A container may be put in another before anything says what it holds.
        let settled = if matches!(module, "list" | "dict") { 1 } else { usize::MAX };
        arguments.positional.iter().take(settled).try_for_each(|term| self.settled(term))?;
        self.call_function(implementation, arguments).map(Some)
    }

    /// Binds the parameters of a function written here. One that is not given is `None`.
    fn take<const N: usize>(
        &mut self,
        arguments: &mut Arguments,
        names: [&str; N],
        required: usize,
    ) -> Result<[Term; N]> {
        let mut positional = std::mem::take(&mut arguments.positional).into_iter();
        let given = names.map(|name| positional.next().or_else(|| arguments.remove(name)));
        if let Some(missing) = given.iter().take(required).position(Option::is_none) {
            refuse!(self, "this function is missing its argument '{}'", names[missing]);
        } else if let Some((keyword, _)) = arguments.keywords.first() {
            refuse!(self, "this function takes no argument '{keyword}' in compiled code");
        } else if positional.next().is_some() {
            refuse!(self, "this function takes at most {N} arguments in compiled code");
        }
        Ok(given.map(|term| term.unwrap_or_else(Term::none)))
    }

    /// The items of a tuple, or else the value alone.
    fn one_or_many(term: Term) -> Vec<Term> {
        if let Type::Tuple(..) = term.ty { term.members() } else { vec![term] }
    }
}
