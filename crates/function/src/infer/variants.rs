//! The variants that one compilation reaches. Each is inferred once, by passes to a fixed point.

use std::rc::Rc;
use std::sync::Arc;

use hotloop_ir::limits::{MAX_CALL_DEPTH, MAX_TYPING_STEPS, MAX_VARIANTS_IN_CHAIN};
use hotloop_ir::{Diagnostic, Span};
use hotloop_syntax::ast::NodeId;
use rustc_hash::FxHashMap;

use crate::infer::effects::Effects;
use crate::infer::error::{Error, Result};
use crate::infer::literals::Demands;
use crate::infer::loader::{Loader, Source};
use crate::infer::operations::generators::Generators;
use crate::infer::solution::Solution;
use crate::infer::walk::infer_pass;
use crate::typed::{Function, FunctionId, Operand, Strength};
use crate::types::Closure;
use crate::{Definition, Handle, Host, Internal, Type};

/// Types only widen, and at worst a pass determines one variable. Passes that go on for this many
/// more mean that a tuple or a list nests itself.
const MAX_PASSES: usize = 50;

/// What starting and finishing a pass costs, in expressions.
const STEPS_IN_A_PASS: usize = 20;

/// The options that a function takes from its caller unless it sets them, as in Numba.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Mode {
    pub checks_division: bool,
    pub fastmath: bool,
}

impl Mode {
    /// That of the interpreter, as a caller.
    pub const PYTHON: Self = Self { checks_division: true, fastmath: false };

    /// The mode of a function that is called in this one.
    pub fn of_callee(self, callee: &Definition) -> Self {
        // Numba compiles a function with signatures before it has any caller.
        let inherited = if callee.signatures.is_empty() { self } else { Self::PYTHON };
        Self {
            checks_division: callee.options.checks_division.unwrap_or(inherited.checks_division),
            fastmath: callee.options.fastmath.unwrap_or(inherited.fastmath),
        }
    }
}

/// What a function is specialised for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Variant {
    pub function: NodeId,
    pub globals: Handle,
    pub mode: Mode,
    /// The variables that a closure has captured, which come after its arguments.
    pub closure: Option<Closure>,
    pub arguments: Vec<Type>,
    pub strengths: Vec<Strength>,
    /// For each of the arguments' words, its bits if the function may rely on them.
    pub constants: Vec<Option<u64>>,
    pub result: Option<Type>,
    /// The user's call that led to a library function, if that function can fail.
    pub call_site: Option<Span>,
}

/// What a caller knows of a function.
#[derive(Clone)]
pub struct Instance {
    pub id: FunctionId,
    pub result: Type,
    pub effects: Effects,
}

fn has_cell(ty: &Type) -> bool {
    ty.contains(&|ty| matches!(ty, Type::Internal(Internal::Nonlocal(_), _)))
}

/// A variant that is being inferred.
struct Pending {
    variant: Variant,
    id: FunctionId,
    solution: Solution,
    /// Whether it has been called from inside itself.
    is_reentered: bool,
}

/// Which items of containers are [`Strength::Widened`]. Any alias can store one, so this goes by
/// the item's type, throughout the program.
#[derive(Default)]
pub struct WidenedItems {
    /// Beside each strength, whether an item has been read with it.
    strengths: FxHashMap<Type, (Strength, bool)>,
    is_stale: bool,
}

impl WidenedItems {
    pub fn read(&mut self, item: &Type) -> Strength {
        if !item.contains(&|ty| *ty == Type::UINT) {
            return Strength::Plain;
        }
        let (strength, is_read) = self.strengths.entry(item.clone()).or_default();
        *is_read = true;
        strength.clone()
    }

    pub fn store(&mut self, item: &Operand) {
        if item.strength.widening() != Strength::Plain {
            let (strength, is_read) = self.strengths.entry(item.ty.clone()).or_default();
            let joined = strength.join(&item.strength);
            self.is_stale |= std::mem::replace(strength, joined.clone()) != joined && *is_read;
        }
    }
}

pub struct Variants<'h> {
    pub host: &'h mut dyn Host,
    pub loader: Loader,
    pub functions: Vec<Function>,
    /// The functions that copy an array of each type.
    pub copiers: FxHashMap<Type, FunctionId>,
    pub widened_items: WidenedItems,
    pub demands: Demands,
    pub generators: Generators,
    /// The variant that is being inferred, after those that wait for it.
    stack: Vec<Pending>,
    instances: FxHashMap<Variant, Result<Instance>>,
    /// The keys of `instances`, oldest first.
    history: Vec<Variant>,
    steps: usize,
    /// Whether a caller has needed the item type of a list that its callee left empty. Callees
    /// then give such lists a type themselves.
    closes_results: bool,
}

impl<'h> Variants<'h> {
    pub fn new(host: &'h mut dyn Host) -> Self {
        let (loader, functions, copiers, widened_items, stack, instances, history, steps) =
            Default::default();
        let generators = Generators::default();
        Self {
            host,
            generators,
            demands: Demands::default(),
            loader,
            functions,
            copiers,
            widened_items,
            stack,
            instances,
            history,
            steps,
            closes_results: false,
        }
    }

    /// That of the variant that is being inferred.
    pub fn solution(&mut self) -> &mut Solution {
        let top = self.stack.len() - 1;
        &mut self.stack[top].solution
    }

    /// Sets the item types of an allocation site. Says whether its function is still being
    /// inferred.
    pub fn constrain(&mut self, site: NodeId, items: &Arc<[Type]>) -> bool {
        self.stack.iter_mut().rev().any(|pending| pending.solution.constrain(site, items))
    }

    pub fn items_at(&self, site: NodeId) -> Option<&[Type]> {
        self.stack.iter().rev().find_map(|pending| pending.solution.items_at(site))
    }

    /// Counts work. Past the limit every step fails.
    pub fn charge(&mut self, steps: usize) -> Result<()> {
        self.steps += steps;
        if self.is_exhausted() { Err(Error::Consequent) } else { Ok(()) }
    }

    pub fn is_exhausted(&self) -> bool {
        self.steps > MAX_TYPING_STEPS
    }

    pub fn add_function(&mut self, function: Function) -> FunctionId {
        self.functions.push(function);
        FunctionId(self.functions.len() - 1)
    }

    /// The variant that the interpreter calls.
    pub fn entry(&mut self, source: &Rc<Source>, variant: &Variant) -> Result<Instance> {
        loop {
            match self.instance(source, variant.clone()) {
                Err(Error::Undetermined(_)) if !self.closes_results => self.closes_results = true,
                Ok(_) if std::mem::take(&mut self.widened_items.is_stale) => {}
                outcome => return outcome,
            }
            self.forget_since(0);
        }
    }

    pub fn instance(&mut self, source: &Rc<Source>, variant: Variant) -> Result<Instance> {
        let anywhere = Variant { call_site: None, ..variant.clone() };
        if let Some(known) = self.instances.get(&anywhere).or_else(|| self.instances.get(&variant))
        {
            return known.clone();
        }
        let name = &source.scope.tree.name;
        let error = |message: String| Error::from(Diagnostic::new(message, source.scope.tree.span));
        if let Some(pending) = self.stack.iter_mut().find(|pending| pending.variant == variant) {
            pending.is_reentered = true;
            let Some(result) = pending.solution.rely_on_result() else {
                let error =
                    error(format!("what {name} returns depends only on what {name} returns"));
                return Err(error
                    .help("give it a case that returns without recursion, or a signature")
                    .undetermined());
            };
            let strength =
                pending.solution.result_strength(Strength::Plain).map(|it| it.widening());
            let effects = Effects {
                strength,
                may_alias: true,
                writes: true,
                is_provisional: true,
                ..Effects::default()
            };
            return Ok(Instance { id: pending.id, result, effects });
        }
        let own = self.stack.iter().filter(|pending| pending.variant.function == variant.function);
        if own.count() >= MAX_VARIANTS_IN_CHAIN {
            return Err(error(format!(
                "{name} is called with new types {MAX_VARIANTS_IN_CHAIN} calls deep"
            )));
        } else if self.stack.len() >= MAX_CALL_DEPTH {
            return Err(error(format!(
                "calls are nested too deeply: {name} is {MAX_CALL_DEPTH} calls down"
            )));
        }
        let (id, solution) =
            (self.add_function(Function::empty()), Solution::new(variant.result.as_ref()));
        self.stack.push(Pending { variant: variant.clone(), id, solution, is_reentered: false });
        let outcome = self.fixed_point(source, &variant, id);
        self.stack.pop();
        // Inferring a call constrains the caller's empty containers and cells, so it is not
        // skipped.
        let constrains = |ty: &Type| ty.is_open() || (outcome.is_err() && has_cell(ty));
        if !variant.arguments.iter().any(constrains) {
            let is_general = outcome.as_ref().is_ok_and(|made| !made.effects.names_call_site);
            let key = if is_general { anywhere } else { variant };
            self.history.push(key.clone());
            self.instances.insert(key, outcome.clone());
        }
        outcome
    }

    /// Makes passes over the variant on top of the stack until one leaves its solution as it was.
    fn fixed_point(
        &mut self,
        source: &Rc<Source>,
        variant: &Variant,
        id: FunctionId,
    ) -> Result<Instance> {
        let (depth, mark) = (self.stack.len() - 1, self.history.len());
        // The error to show if a guess has been made since, and has not helped.
        let mut before_guess = None;
        for _ in 0..MAX_PASSES + source.scope.variable_count() {
            self.charge(STEPS_IN_A_PASS)?;
            let outcome = infer_pass(self, source, variant);
            let is_awaited = self.stack[..depth].iter().any(|it| it.solution.is_result_awaited());
            let result = self.solution().result().cloned();
            if self.solution().end_pass() {
                if self.stack[depth].is_reentered {
                    self.forget_since(mark);
                }
                continue;
            }
            let is_stuck = match &outcome {
                // An empty list that is returned can take its type from what it meets in the caller.
                Ok(_) => {
                    let closes = self.closes_results && !source.definition.options.is_library;
                    (depth == 0 || closes) && result.as_ref().is_some_and(Type::is_open)
                }
                // Do not default a captured variable's type: the enclosing function may constrain
                // it.
                Err(_) if variant.arguments.iter().any(|ty| has_cell(ty) && ty.is_open()) => false,
                Err(error) => matches!(error, Error::Undetermined(_)) && !is_awaited,
            };
            if is_stuck && self.solution().default_empty_lists() {
                before_guess = before_guess.or(outcome.err());
                self.forget_since(mark);
                continue;
            } else if matches!(outcome, Err(Error::Invalid(_))) && self.solution().reconsider() {
                before_guess =
                    before_guess.or(outcome.err().filter(|_| self.solution().has_peeled()));
                if self.stack[depth].is_reentered {
                    self.forget_since(mark);
                }
                continue;
            }
            return match (outcome, result) {
                (Ok((function, effects)), result) => {
                    let is_library = source.definition.options.is_library;
                    self.functions[id.0] = Function { is_library, ..function };
                    Ok(Instance { id, result: result.unwrap_or(Type::None), effects })
                }
                // A caller's own result is needed here, and that caller will come back with it.
                (Err(Error::Undetermined(_)), Some(result)) if is_awaited => {
                    Ok(Instance { id, result, effects: Effects::default() })
                }
                (Err(error), _) => Err(before_guess.unwrap_or(error)),
            };
        }
        let message = format!("the types in {} keep growing", source.scope.tree.name);
        let help = "do not nest a tuple or a list in itself";
        Err(Diagnostic::new(message, source.scope.tree.span).with_help(help).into())
    }

    /// Drops the variants that may have relied on something which has changed since.
    fn forget_since(&mut self, mark: usize) {
        self.history.drain(mark..).for_each(|key| _ = self.instances.remove(&key));
    }
}
