//! Loops whose first iteration changes the type of an array or a container.
//!
//! No type holds both an array of integers and one of floats, and a copy in the wider dtype would
//! compute other values. So the first iteration is *peeled*: the body is typed once for the variable
//! as it enters, and once for the later iterations.
//!
//! ```text
//! b = np.zeros(3, np.int64)            for x in floats:
//! for x in floats:              =>         if is_first: b<float64[:]> = b<int64[:]> + x
//!     b = b + x                            else:        b<float64[:]> = b<float64[:]> + x
//! ```
//!
//! After the loop the variable has the new type. If the loop ends before it gets that, it has no
//! value, and reading it raises.

use std::rc::Rc;

use crate::Type;
use crate::infer::error::Result;
use crate::infer::walk::Walker;
use crate::infer::walk::joins::Join;
use crate::infer::walk::states::{Binding, State};
use crate::resolve::Symbol;
use crate::typed::{Arm, Local, Operand, Stmt};

/// What only the first iteration of a loop sees.
pub struct FirstIteration {
    is_first: Local,
    /// Each variable as it was before the loop, and whether it had a value.
    variables: Vec<(Symbol, Rc<Binding>, Operand)>,
}

/// A variable of a first iteration that is being walked.
pub struct Peeled {
    loop_depth: usize,
    symbol: Symbol,
    /// The one that it entered with.
    ty: Type,
}

impl Walker<'_, '_, '_> {
    /// Hides from the current loop's head the variables whose types it changes, if it has any.
    pub(super) fn peel(&mut self) -> Option<FirstIteration> {
        let (statement, mut variables) = (self.cx.location.node, Vec::new());
        for (symbol, ty) in self.cx.solution().peeled_at(statement) {
            let Some(binding) = self.variables.binding(symbol).filter(|it| it.value.ty == ty)
            else {
                continue;
            };
            let is_bound =
                binding.bound_flag.map_or(Operand::bool(true), |it| self.cx.builder.get(it));
            self.hide(symbol);
            variables.push((symbol, binding, is_bound));
        }
        variables.first()?;
        Some(FirstIteration {
            is_first: self.cx.builder.declare("is_first", Operand::bool(true)),
            variables,
        })
    }

    /// Takes away a variable's value, and leaves what it owns alive.
    fn hide(&mut self, symbol: Symbol) {
        self.variables.set_bound(self.cx, symbol, Operand::bool(false));
        self.variables.set_state(symbol, None);
    }

    /// Appends a loop's body by `walk`, which leads its paths to the head that it is given.
    pub(super) fn iterations(
        &mut self,
        first: Option<FirstIteration>,
        head: Join,
        mut walk: impl FnMut(&mut Self, Join) -> Result<Join>,
    ) -> Result<Join> {
        let Some(FirstIteration { is_first, variables }) = first else { return walk(self, head) };
        let entry = self.variables.path.clone();
        let (later, head) = self.block(|this| walk(this, head))?;
        self.variables.path = entry;
        let (outer_copy, outer_count) = (self.variables.copy, self.peeled.len());
        self.variables.copy = self.cx.solution().copy(outer_copy, usize::MAX);
        let outcome = self.block(|this| {
            this.cx.builder.set(is_first, Operand::bool(false));
            for (symbol, binding, is_bound) in variables {
                let (loop_depth, ty) = (this.loops.loop_depth(), binding.value.ty.clone());
                this.peeled.push(Peeled { loop_depth, symbol, ty });
                this.variables.set_bound(this.cx, symbol, is_bound);
                this.variables.set_state(symbol, State::Bound(binding));
            }
            walk(this, head)
        });
        self.variables.copy = outer_copy;
        self.peeled.truncate(outer_count);
        let (first, head) = outcome?;
        let arms = Box::new([first, later].map(|body| Arm { body, result: Operand::none() }));
        let condition = self.cx.builder.get(is_first).words[0];
        let value = self.cx.builder.new_value(Type::None).0;
        self.cx.builder.push(Stmt::If { condition, arms, value });
        Ok(head)
    }

    /// Comes before a way out of the current loop, and hides the variables that have their old type.
    pub(super) fn leave_first_iteration(&mut self) {
        let is_unchanged = |it: &&Peeled| {
            it.loop_depth == self.loops.loop_depth()
                && self.variables.binding(it.symbol).is_some_and(|now| now.value.ty == it.ty)
        };
        for symbol in Vec::from_iter(self.peeled.iter().filter(is_unchanged).map(|it| it.symbol)) {
            self.hide(symbol);
        }
    }
}
