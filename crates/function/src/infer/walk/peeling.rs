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
use crate::infer::walk::flow::Flow;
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
    symbol: Symbol,
    /// The one that it entered with.
    ty: Type,
}

impl FirstIteration {
    /// Hides from the current loop's head the variables whose types it changes, if it has any.
    pub fn new(flow: &mut Flow) -> Option<Self> {
        let (statement, mut variables) = (flow.cx.location.node, Vec::new());
        for (symbol, ty) in flow.cx.solution().peeled_at(statement) {
            let Some(binding) = flow.variables.binding(symbol).filter(|it| it.value.ty == ty)
            else {
                continue;
            };
            let is_bound =
                binding.bound_flag.map_or(Operand::bool(true), |it| flow.cx.builder.get(it));
            hide(flow, symbol);
            variables.push((symbol, binding, is_bound));
        }
        variables.first()?;
        Some(Self { is_first: flow.cx.builder.declare("is_first", Operand::bool(true)), variables })
    }
}

/// Takes away a variable's value, and leaves what it owns alive.
fn hide(flow: &mut Flow, symbol: Symbol) {
    flow.variables.set_bound(flow.cx, symbol, Operand::bool(false));
    flow.variables.set_state(symbol, None);
}

/// Appends a loop's body by `walk`, which leads its paths to the head that it is given.
pub fn iterations(
    flow: &mut Flow,
    first: Option<FirstIteration>,
    head: Join,
    mut walk: impl FnMut(&mut Flow, Join, &[Peeled]) -> Result<Join>,
) -> Result<Join> {
    let Some(FirstIteration { is_first, variables }) = first else { return walk(flow, head, &[]) };
    let entry = flow.variables.path.clone();
    let (later, head) = flow.block(|flow| walk(flow, head, &[]))?;
    flow.variables.path = entry;
    let outer_copy = flow.variables.copy;
    flow.variables.copy = flow.cx.solution().copy(outer_copy, usize::MAX);
    let outcome = flow.block(|flow| {
        flow.cx.builder.set(is_first, Operand::bool(false));
        let mut peeled = Vec::new();
        for (symbol, binding, is_bound) in variables {
            peeled.push(Peeled { symbol, ty: binding.value.ty.clone() });
            flow.variables.set_bound(flow.cx, symbol, is_bound);
            flow.variables.set_state(symbol, State::Bound(binding));
        }
        walk(flow, head, &peeled)
    });
    flow.variables.copy = outer_copy;
    let (first, head) = outcome?;
    let arms = Box::new([first, later].map(|body| Arm { body, result: Operand::none() }));
    let condition = flow.cx.builder.get(is_first).words[0];
    let value = flow.cx.builder.new_value(Type::None).0;
    flow.cx.builder.push(Stmt::If { condition, arms, value });
    Ok(head)
}

/// Comes before a way out of a loop, and hides the variables that still have their old type.
pub fn leave_first_iteration(flow: &mut Flow, peeled: &[Peeled]) {
    for Peeled { symbol, ty } in peeled {
        if flow.variables.binding(*symbol).is_some_and(|now| now.value.ty == *ty) {
            hide(flow, *symbol);
        }
    }
}
