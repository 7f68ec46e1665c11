//! Inner functions, and the variables that they capture.
//!
//! A closure copies the variables that it uses each time that its name is read. One that has been
//! stored keeps its copies, so using it is refused once an original has been assigned again. A
//! variable that an inner function declares `nonlocal` lies in a cell on the heap instead, and has
//! one type throughout.

use std::sync::Arc;

use hotloop_ir::ErrorKind;
use hotloop_syntax::ast::{Expr, NodeId};

use crate::infer::context::Context;
use crate::infer::effects::note_replaced;
use crate::infer::error::{Error, Result, refuse};
use crate::infer::operations::containers::{new_cells, read_cell, write_cell};
use crate::infer::operations::convert::convert;
use crate::infer::walk::Walker;
use crate::infer::walk::states::{State, States};
use crate::infer::walk::variables::Variables;
use crate::resolve::Symbol;
use crate::rules::unify;
use crate::typed::{Operand, Origin, Word};
use crate::types::Closure;
use crate::{Internal, Type};

/// Whether a value has a closure with a copy of a variable of this function.
pub fn has_copy_of(cx: &Context, ty: &Type, symbol: Symbol) -> bool {
    let is_own = |closure: &Closure| cx.source().resolution.function(closure.function).is_some();
    ty.contains(&|ty| match ty {
        Type::Internal(Internal::Closure(it), _) => it.captured.contains(&symbol) && is_own(it),
        _ => false,
    })
}

/// Marks the variables whose closures would miss an assignment to `assigned`.
pub fn invalidate_closures(cx: &Context, states: &mut States, assigned: Symbol) {
    if cx.source().resolution.variable(assigned).is_captured && states.binding(assigned).is_some() {
        for (symbol, _) in
            states.bindings().into_iter().filter(|it| has_copy_of(cx, &it.1.value.ty, assigned))
        {
            states.set(symbol, State::Stale(assigned));
        }
    }
}

pub fn stale_closure(cx: &Context, captured: Symbol) -> Error {
    let name = &cx.source().resolution.variable(captured).name;
    let message =
        format!("a closure is stored, and then '{name}', which it uses, is assigned again");
    cx.error(message).help(format!(
        "give it the value as a default, as in `{name}={name}`, or declare '{name}' nonlocal in it"
    ))
}

/// A cell holds whether its variable has a value, and then that value.
pub fn declare_cell(cx: &mut Context, variables: &mut Variables, symbol: Symbol) -> Result<()> {
    let site = cx.source().resolution.variable(symbol).cell.ok_or(Error::Consequent)?;
    let held =
        cx.solution().allocation(site.node).map_or(Type::Unknown(site), |held| held[0].clone());
    let cell = Operand::internal(
        Internal::Nonlocal(site),
        &[new_cells(cx, &Type::tuple([Type::BOOL, held]), Word::ONE)?],
    );
    variables.bind(cx, symbol, Operand { origin: Origin::Fresh, ..cell }, true, true)
}

fn held_by(cell: &Operand) -> &Type {
    &cell.ty.members()[0].inner()[0].members()[1]
}

fn read_nonlocal(cx: &mut Context, name: &str, cell: &Operand) -> Result<Operand> {
    if let Type::Unknown(_) = held_by(cell) {
        return Err(cx.error(format!("'{name}' is never given a value")).undetermined());
    }
    let contents = read_cell(cx, &cell.members()[0], None);
    cx.fail_unless(
        contents.words[0],
        ErrorKind::UnboundLocal,
        &format!("the variable '{name}' has no value here"),
        &[],
    );
    let value = contents.members().swap_remove(1);
    // A call later in the statement may assign the variable.
    cx.keep(&value);
    Ok(value)
}

fn assign_nonlocal(
    cx: &mut Context,
    name: &str,
    site: NodeId,
    cell: &Operand,
    value: Operand,
) -> Result<()> {
    check_unshared(cx, name, cell)?;
    let (held, wider) = (held_by(cell), unify(held_by(cell), &value.ty));
    // Of two types that are both unknown, `unify` gives the second.
    if wider.as_ref() != Some(held) && unify(&value.ty, held).as_ref() != Some(held) {
        // What this pass has inferred already must not be overwritten; the next goes on from it.
        let is_outdated = cx.variants.items_at(site).is_some_and(|known| known[0] != *held);
        if is_outdated
            || wider.is_some_and(|wider| cx.variants.constrain(site, &Arc::from([wider])))
        {
            return Err(Error::Consequent);
        }
        refuse!(
            cx, "the nonlocal variable '{name}' is both {held} and {}", value.ty;
            "give it one type, or use two names"
        );
    }
    let (cells, contents) =
        (&cell.members()[0], Operand::tuple(&[Operand::bool(true), convert(cx, value, held)?]));
    if cell.origin != Origin::Fresh {
        note_replaced(cx, &cells.ty);
    }
    write_cell(cx, cells, None, contents);
    Ok(())
}

fn check_unshared(cx: &Context, name: &str, cell: &Operand) -> Result<()> {
    if cell.origin == Origin::Shared && cx.is_parallel {
        refuse!(
            cx, "the iterations of a prange loop would race for the nonlocal '{name}'";
            "pass it as an argument and return its new value, or use range"
        );
    }
    Ok(())
}

impl Walker<'_, '_, '_> {
    pub(super) fn name(&mut self, expr: &Expr, name: &str) -> Result<Operand> {
        let Some(symbol) = self.source.resolution.symbol(expr) else {
            let globals = self.cx.globals();
            return match self.cx.ask(|host| host.global(globals, name))? {
                Some(constant) => Ok(Operand::from(&constant)),
                None => refuse!(self.cx, "the name '{name}' is not defined"),
            };
        };
        let (variable, mut value) =
            (self.source.resolution.variable(symbol), self.variables.read(self.cx, symbol)?);
        if variable.cell.is_some() {
            value = read_nonlocal(self.cx, name, &value)?;
        } else if let Type::Internal(Internal::Relative, _) = value.ty {
            value = value.members().swap_remove(0);
        } else if variable.is_walrus_target {
            self.cx.keep(&value);
        }
        self.close(value, &mut Vec::new())
    }

    /// With `may_move`, the variable may take a temporary's reference for its own.
    pub(super) fn assign_name(
        &mut self,
        symbol: Symbol,
        mut value: Operand,
        may_move: bool,
    ) -> Result<()> {
        let variable = self.source.resolution.variable(symbol);
        if let Some((_, ty)) =
            self.source.definition.options.locals.iter().find(|given| *given.0 == *variable.name)
        {
            value = convert(self.cx, value, ty)?;
        }
        if let Some(site) = variable.cell {
            let cell = self.variables.read(self.cx, symbol)?;
            return assign_nonlocal(self.cx, &variable.name, site.node, &cell, value);
        }
        self.variables.path.iter_mut().for_each(|path| invalidate_closures(self.cx, path, symbol));
        let is_final =
            variable.has_one_binding && self.loops.loop_depth() == 0 && !self.cx.is_parallel;
        self.variables.bind(self.cx, symbol, value, is_final, may_move)
    }

    /// An inner function with its defaults. It captures nothing until it is read.
    pub(super) fn open_closure(&mut self, function: NodeId) -> Result<Operand> {
        let scope = self.source.resolution.function(function).ok_or(Error::Consequent)?;
        if !scope.tree.decorator_list.is_empty() {
            refuse!(self.cx, "an inner function cannot be decorated"; "it is compiled as it is");
        }
        let globals = self.cx.globals();
        self.cx.variants.loader.define_inner(self.source, globals, scope.clone());
        let defaults =
            scope.tree.parameters.iter().filter_map(|parameter| parameter.default.as_ref());
        let defaults =
            defaults.map(|default| self.expression(default)).collect::<Result<Vec<_>>>()?;
        Ok(Operand::internal(
            Internal::Closure(Closure { function, captured: Arc::default(), is_recursive: false }),
            &defaults,
        ))
    }

    /// Adds to one of this function's own closures the variables that it reads. `closing` are the
    /// closures that capture this one.
    pub(super) fn close(&mut self, value: Operand, closing: &mut Vec<NodeId>) -> Result<Operand> {
        let resolution = &self.source.resolution;
        let scope = match &value.ty {
            Type::Internal(Internal::Closure(it), _)
                if it.captured.is_empty() && !it.is_recursive =>
            {
                resolution.function(it.function)
            }
            _ => None,
        };
        let Some(scope) = scope.filter(|scope| scope.parent == Some(self.source.scope.id)) else {
            return Ok(value);
        };
        if closing.contains(&scope.id) {
            refuse!(
                self.cx, "the inner function {} cannot be recursive in this way", scope.tree.name;
                "let it call itself directly and have no defaults, or move it to the top level"
            );
        }
        closing.push(scope.id);
        let (mut members, mut captured, mut is_recursive) = (value.members(), Vec::new(), false);
        for &symbol in &scope.captures {
            let Some(State::Bound(_) | State::Failed | State::Stale(_)) =
                self.variables.state(symbol)
            else {
                continue;
            };
            let (variable, copy) =
                (resolution.variable(symbol), self.variables.read(self.cx, symbol)?);
            if variable.cell.is_some() {
                check_unshared(self.cx, &variable.name, &copy)?;
            }
            if scope.symbol == Some(symbol) && copy.ty == value.ty && value.ty.members().is_empty()
            {
                is_recursive = true;
            } else {
                members.push(self.close(copy, closing)?);
                captured.push(symbol);
            }
        }
        closing.pop();
        Ok(Operand::internal(
            Internal::Closure(Closure {
                function: scope.id,
                captured: captured.into(),
                is_recursive,
            }),
            &members,
        ))
    }
}
