//! Inner functions, and the variables that they capture.
//!
//! A closure copies the variables that it uses each time that its name is read, which costs nothing
//! and lets them change their types. That is right unless the closure is stored, and is used after
//! an original has been assigned again. A pass that finds such a use [shares](share) the variable:
//! from the next pass on it lies in a cell on the heap, and has one type throughout. So does a
//! variable that an inner function declares `nonlocal`.

use std::sync::Arc;

use hotloop_ir::ErrorKind;
use hotloop_syntax::ast::{Expr, ExprKind, NodeId};

use crate::infer::context::Context;
use crate::infer::effects::note_replaced;
use crate::infer::error::{Error, Result, refuse};
use crate::infer::loader::Source;
use crate::infer::operations::calls::call;
use crate::infer::operations::containers::{new_cells, read_cell, write_cell};
use crate::infer::operations::convert::convert;
use crate::infer::walk::Walker;
use crate::infer::walk::states::{State, States};
use crate::resolve::Location;
use crate::resolve::Symbol;
use crate::rules::unify;
use crate::typed::{Operand, Origin, Word};
use crate::types::Closure;
use crate::{Internal, Type};

/// This function's own variables of which closures and generators in a value have copies.
pub fn copied_variables(cx: &Context, ty: &Type) -> Vec<Symbol> {
    let (closure, members) = match ty {
        Type::Internal(Internal::Closure(closure), members) => (Some(closure), &members[..]),
        Type::Internal(Internal::Unstarted(id), arguments) | Type::Generator(id, arguments) => {
            (cx.variants.generators.get(*id).1.closure.as_ref(), &arguments[..])
        }
        _ => (None, ty.inner()),
    };
    let Source { resolution, scope, .. } = &**cx.source();
    let captured = closure.filter(|it| resolution.function(it.function).is_some());
    let is_copy = |(symbol, ty): &(&Symbol, &Type)| {
        resolution.variable(**symbol).function == scope.id
            && !matches!(ty, Type::Internal(Internal::Nonlocal(_), _))
    };
    let own = captured.iter().flat_map(|it| it.captured.iter().rev().zip(members.iter().rev()));
    let inner = members.iter().flat_map(|member| copied_variables(cx, member));
    own.filter(is_copy).map(|(symbol, _)| *symbol).chain(inner).collect()
}

/// Marks the variables whose closures would miss an assignment to `assigned`.
pub fn invalidate_closures(cx: &mut Context, states: &mut States, assigned: Symbol) {
    if !cx.source().resolution.variable(assigned).is_captured || states.binding(assigned).is_none()
    {
        return;
    }
    for (symbol, binding) in states.bindings() {
        let Operand { ty, origin, .. } = &binding.value;
        if !copied_variables(cx, ty).contains(&assigned) {
            continue;
        } else if *origin == Origin::Shared
            || matches!(ty, Type::Internal(Internal::Nonlocal(_), _))
        {
            // Other functions can reach this closure, so it may be used with no read here.
            share(cx, assigned);
        } else {
            states.set(symbol, State::Stale(assigned));
        }
    }
}

/// Puts a variable in a cell from the next pass on. Gives the error for what this pass cannot type.
pub fn share(cx: &mut Context, symbol: Symbol) -> Error {
    let span = cx.location.span;
    cx.solution().share(symbol, span);
    Error::Consequent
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
            cx, "'{name}', which an inner function shares, is both {held} and {}", value.ty;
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

pub fn clear_cell(cx: &mut Context, name: &str, cell: &Operand) -> Result<()> {
    check_unshared(cx, name, cell)?;
    let cells = &cell.members()[0];
    note_replaced(cx, &cells.ty);
    write_cell(cx, cells, None, Operand::zero(&cells.ty.inner()[0]));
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
    /// Makes the cells of the function's own variables, apart from those of its comprehensions.
    pub(super) fn declare_cells(&mut self) -> Result<()> {
        let Source { scope, resolution, .. } = self.source;
        let declared =
            scope.cells.iter().filter_map(|it| Some((*it, resolution.variable(*it).cell?)));
        let shared = self.cx.solution().shared().clone().into_iter();
        let is_named =
            |it: &Symbol| scope.symbol_named(&resolution.variable(*it).name) == Some(*it);
        declared.chain(shared.filter(|it| is_named(&it.0))).try_for_each(|(symbol, site)| {
            self.scoped(|this| this.declare_cell(symbol, site, true))
        })
    }

    /// A cell holds whether its variable has a value, and then that value. `is_final` says that the
    /// variable never gets another cell.
    pub(super) fn declare_cell(
        &mut self,
        symbol: Symbol,
        site: Location,
        is_final: bool,
    ) -> Result<()> {
        let known = self.cx.solution().allocation(site.node);
        let held = known.map_or(Type::Unknown(site), |held| held[0].clone());
        let cells = new_cells(self.cx, &Type::tuple([Type::BOOL, held]), Word::ONE)?;
        let cell = Operand::internal(Internal::Nonlocal(site), &[cells]);
        self.variables.bind(
            self.cx,
            symbol,
            Operand { origin: Origin::Fresh, ..cell },
            is_final,
            true,
        )
    }

    pub(super) fn name(&mut self, expr: &Expr, name: &str) -> Result<Operand> {
        let Some(symbol) = self.source.resolution.symbol(expr) else {
            let globals = self.cx.globals();
            return match self.cx.ask(|host| host.global(globals, name))? {
                Some(constant) => Ok(Operand::from(&constant)),
                None => refuse!(self.cx, "the name '{name}' is not defined"),
            };
        };
        self.variable(symbol)
    }

    pub(super) fn variable(&mut self, symbol: Symbol) -> Result<Operand> {
        let (variable, mut value) =
            (self.source.resolution.variable(symbol), self.variables.read(self.cx, symbol)?);
        if self.variables.cell(symbol).is_some() {
            value = read_nonlocal(self.cx, &variable.name, &value)?;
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
        if let Some(site) = self.variables.cell(symbol) {
            let value = self.close(value, &mut Vec::new())?;
            let cell = self.variables.read(self.cx, symbol)?;
            return assign_nonlocal(self.cx, &variable.name, site.node, &cell, value);
        }
        // Where paths meet it may become one of several, which its name's readers cannot close.
        if let Type::Internal(Internal::Closure(closure), _) = &value.ty
            && (!variable.has_one_binding && self.cx.builder.depth() > 0)
            && let Some(scope) = self.source.resolution.function(closure.function)
            && !scope.captures.contains(&symbol)
        {
            value = self.close(value, &mut Vec::new())?;
        }
        self.variables.path.iter_mut().for_each(|path| invalidate_closures(self.cx, path, symbol));
        let is_final =
            variable.has_one_binding && self.loops.loop_depth() == 0 && !self.cx.is_parallel;
        self.variables.bind(self.cx, symbol, value, is_final, may_move)
    }

    /// An inner function under its decorators. Only `stencil` has a meaning there.
    pub(super) fn decorated(&mut self, closure: Operand, decorators: &[Expr]) -> Result<Operand> {
        let Some((decorator, others)) = decorators.split_first() else { return Ok(closure) };
        let called =
            if let ExprKind::Call { func, .. } = &decorator.kind { func } else { decorator };
        if !others.is_empty()
            || self.expression(called)?.ty != Operand::library("hotloop.stencil").ty
        {
            refuse!(self.cx, "an inner function cannot be decorated"; "it is compiled as it is");
        }
        let (decorator, kernel) =
            (self.expression(decorator)?, self.close(closure, &mut Vec::new())?);
        call(self.cx, decorator, [kernel].into())
    }

    /// An inner function with its defaults. It captures nothing until it is read.
    pub(super) fn open_closure(&mut self, function: NodeId) -> Result<Operand> {
        let scope = self.source.resolution.function(function).ok_or(Error::Consequent)?;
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
            if self.variables.state(symbol).is_none() {
                // It can get a value only later, so a copy would never have one.
                if resolution.variable(symbol).function == self.source.scope.id {
                    return Err(share(self.cx, symbol));
                }
                continue;
            }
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
