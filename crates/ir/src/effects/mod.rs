//! Finds what a function does beside computing its results.
//!
//! The driver decides by this whether a call needs the GIL, whether it can be abandoned and begun
//! again, and whether the elements of a ufunc can run side by side. What a call of a routine does
//! comes from its row in the table of routines. [`Writes`] says which memory a function may change.

mod writes;

pub use writes::Writes;

use crate::{CallGraph, Callee, Effect, Expr, FunctionId, Module, Schedule, Stmt, visit};

/// What a function and its callees may do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effects {
    /// It reads or changes state that is not in its arguments, as when it draws random numbers,
    /// prints or calls C. So the order of its calls may show.
    pub has_state: bool,
    /// It may make blocks on the runtime's heap. Python does so for its results and exceptions.
    pub uses_heap: bool,
    /// It takes the GIL, on whichever thread it runs.
    pub calls_python: bool,
    /// It calls C functions by their addresses, such as those of BLAS.
    pub calls_by_address: bool,
    /// It takes the address of something outside the module, such as a global array.
    pub uses_symbols: bool,
    pub has_parallel_loops: bool,
}

impl Effects {
    pub fn of(module: &Module, function: FunctionId) -> Self {
        let mut effects = Self::default();
        effects.add_reached(module, vec![function]);
        effects
    }

    /// The same for some statements of the module.
    pub fn of_block(module: &Module, block: &[Stmt]) -> Self {
        let (mut effects, mut callees) = (Self::default(), Vec::new());
        visit::walk(block, &mut |stmt| match stmt {
            Stmt::Call { callee: Callee::Function(id), .. } => callees.push(*id),
            _ => effects.add(stmt),
        });
        effects.add_reached(module, callees);
        effects
    }

    fn add_reached(&mut self, module: &Module, functions: Vec<FunctionId>) {
        for id in CallGraph::new(module).callees_first(functions) {
            visit::walk(&module.function(id).body, &mut |stmt| self.add(stmt));
        }
    }

    fn add(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Call { callee: Callee::Function(_), .. } => {}
            Stmt::Call { callee, .. } => {
                let only_memory = [
                    Effect::Allocates,
                    Effect::Stateless,
                    Effect::CountsReferences,
                    Effect::Copies,
                    Effect::Rearranges,
                ];
                self.has_state |= !only_memory.iter().any(|effect| callee.has(*effect));
                self.calls_python |= callee.has(Effect::CallsPython);
                self.uses_heap |= callee.has(Effect::Allocates) || callee.has(Effect::CallsPython);
                self.calls_by_address |= matches!(callee, Callee::Indirect(_));
            }
            Stmt::Let(_, Expr::Symbol(_)) => self.uses_symbols = true,
            Stmt::For(counted) => self.has_parallel_loops |= counted.schedule == Schedule::Parallel,
            _ => {}
        }
    }
}

impl Callee {
    /// Whether a call is known to have this effect. Of a user's C function, the compiler knows only
    /// that it may block. A function of the module is judged by its body, with [`Effects::of`].
    pub fn has(self, effect: Effect) -> bool {
        match self {
            Self::Routine(routine) => routine.has(effect),
            Self::Foreign(_) | Self::Indirect(_) => effect == Effect::MayBlock,
            Self::Function(_) => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Effects, Writes};
    use crate::{FunctionId, Module};

    /// Function 0 passes its pointers, swapped, to a function with this body. Nothing calls the last.
    fn module(body: &str) -> Module {
        let text = format!(
            "extern @own() -> ()
             func @main(%a: ptr, %b: ptr, %n: i64) -> () {{ call @inner(%b, %a, %n) }}
             func @inner(%p: ptr, %q: ptr, %n: i64) -> () {{ %no: bool = const 0  {body} }}
             func @unused() -> () {{ %token: i64 = call @hotloop_enter_python() }}"
        );
        text.parse().unwrap()
    }

    #[test]
    fn the_effects_of_callees_count() {
        let none = Effects::default();
        let state = Effects { has_state: true, ..none };
        for (body, expected) in [
            ("call @hotloop_release(%p)", none),
            ("%r: ptr = call @hotloop_allocate(%n, %no)", Effects { uses_heap: true, ..none }),
            ("%r: ptr = call @memmove(%p, %q, %n)", none),
            ("%r: ptr = call @hotloop_thread_state()", state),
            ("call @own()", state),
            ("call %p()", Effects { calls_by_address: true, ..state }),
            (
                "%r: bool = call @hotloop_call_python(%p, %p, %q)",
                Effects { calls_python: true, uses_heap: true, ..state },
            ),
        ] {
            assert_eq!(Effects::of(&module(body), FunctionId::new(0)), expected, "{body}");
        }
    }

    #[test]
    fn a_copy_writes_only_its_destination() {
        let writes = Writes::of(&module("%r: ptr = call @memmove(%p, %q, %n)"), FunctionId::new(0));
        assert_eq!([writes.through(0), writes.through(1)], [false, true]);
    }
}
