//! Declares, reads and assigns the variables of a function.

use std::cell::RefCell;

use super::cpp;
use super::rules::{Place, peek_place, write_place};
use hotloop_ir::ReduceOp;

use super::inference::{State, Variables, own_type, safe_type};
use super::rules::coerce;
use super::{Context, Result, Steps};
use crate::model::cpp::held_by;
use crate::model::symbols;
use crate::model::types::Type;
use crate::resolve::{Names, Origin, VariableId};
use crate::typed::{Expr, VariableOp};

#[derive(Clone, Copy)]
pub struct Locals<'a> {
    pub context: Context<'a>,
    pub names: &'a Names<'a>,
    pub variables: &'a RefCell<Variables>,
    /// The variables that the parallel code around this point may only update.
    pub reductions: &'a [(VariableId, ReduceOp)],
}

impl Locals<'_> {
    /// A variable that is still being inferred counts as an object.
    pub fn variable_type(&self, id: VariableId) -> Type {
        self.variables.borrow().get(id).ty.clone()
    }

    pub fn known_type(&self, id: VariableId) -> Option<Type> {
        (self.variables.borrow().state(id) == State::Known).then(|| {
            let ty = self.variable_type(id);
            held_by(self.declarations, &ty).unwrap_or(ty.referent()).clone()
        })
    }

    /// The type that the program gives a variable. That of a comprehension has the declared type
    /// of the one that it hides.
    pub fn declared_type(&self, id: VariableId) -> Option<Type> {
        match self.names[id].origin {
            Origin::Comprehension { hides } => {
                self.declared_type(hides?).filter(|ty| *ty != Type::OBJECT)
            }
            Origin::Local | Origin::CopyOf(_) if self.names[id].written.is_none() => None,
            _ => Some(self.variable_type(id)),
        }
    }

    pub fn is_reduction(&self, id: VariableId) -> bool {
        self.reductions.iter().any(|(it, _)| *it == id)
    }

    pub fn declare(&self, id: VariableId, steps: &mut Steps) -> Result<()> {
        let ty = self.variable_type(id);
        if matches!(ty, Type::Reference { .. })
            && !matches!(self.names.variables.get(id.0), Some(it) if matches!(it.origin, Origin::Parameter(_)))
        {
            return Err(self.error("a variable cannot be a reference").with_help("use a pointer"));
        }
        self.size_of(&ty)?;
        steps.push(self.on_variable(VariableOp::Declare, id, Type::Void, []));
        self.variables.borrow().get(id).buffer.map_or(Ok(()), |buffer| self.declare(buffer, steps))
    }

    pub fn read_variable(&self, id: VariableId) -> Result<Expr> {
        let name = || self.names[id].name;
        if self.is_reduction(id) {
            let error = self
                .error(format!("the reduction variable `{}` cannot be read in its loop", name()));
            let help = format!("assign to `{}` first to give each iteration its own", name());
            return Err(error.with_help(help));
        }
        let state = self.variables.borrow_mut().consult(id);
        let ty = match state {
            State::Known | State::OnlyNone => self.variable_type(id),
            State::Guessed(ty) => safe_type(self, self.names[id].usage, ty),
            State::Open => return Err(self.error(format!("`{}` is used before its loop", name()))),
            State::Unassigned => return Err(self.error(format!("`{}` has no type yet", name()))),
        };
        let value = self.on_variable(VariableOp::Read, id, ty, []);
        if held_by(self.declarations, &value.ty).is_some()
            && let Some(place) = self.cpp_place(id)
        {
            peek_place(self, place)
        } else if value.ty.needs_cpp() {
            peek_place(self, cpp::through_reference(self, value))
        } else {
            Ok(value)
        }
    }

    /// The memory of a variable that is a C++ class or a reference.
    pub fn cpp_place(&self, id: VariableId) -> Option<Place> {
        let ty = self.known_type(id).map(|_| self.variable_type(id))?;
        let value = || self.on_variable(VariableOp::Read, id, ty.clone(), []);
        match ty {
            Type::Cpp(_) => {
                let storage = Place::memory(&ty, self.retype(value(), &ty.clone().pointer()));
                let name = &self.variables.borrow().get(id).name.clone();
                Some(cpp::unwrapped(self, storage, cpp::Holder::Local, name))
            }
            Type::Reference { .. } => Some(cpp::through_reference(self, value())),
            _ => None,
        }
    }

    /// `op` is [`VariableOp::Assign`] or [`VariableOp::Take`].
    pub fn write_variable(&self, id: VariableId, value: Expr, op: VariableOp) -> Result<Expr> {
        let (state, mut steps) = (self.variables.borrow().state(id), Steps::default());
        match state {
            State::Known if self.is_reduction(id) => {
                return Err(
                    self.error(format!("`{}` cannot be assigned to here", self.names[id].name))
                );
            }
            State::Known => {}
            State::Open => {
                let ty = self.declared_type(id).unwrap_or_else(|| {
                    safe_type(self, self.names[id].usage, own_type(self, &value))
                });
                self.variables.borrow_mut().define(self.names, id, ty);
                self.declare(id, &mut steps)?;
            }
            State::Unassigned | State::OnlyNone | State::Guessed(_) => {
                self.variables.borrow_mut().constrain(self, id, &value);
                return Ok(self.sequence(steps));
            }
        }
        if let Some(place) = self.cpp_place(id) {
            return Ok(write_place(self, place, value)?.after(steps.0));
        }
        let (mut value, buffer) =
            (coerce(self, value, &self.variable_type(id))?, self.variables.borrow().get(id).buffer);
        if let Some(buffer) = buffer {
            steps.pin(&mut value);
            steps.push(self.write_variable(buffer, value.clone(), VariableOp::Assign)?);
        }
        Ok(self.on_variable(op, id, Type::Void, [value]).after(steps.0))
    }

    /// Takes away the value of a variable that holds a reference.
    pub fn unbind(&self, id: VariableId) -> Result<Expr> {
        match self.known_type(id) {
            Some(Type::Object { .. } | Type::View(_)) => {
                Ok(self.on_variable(VariableOp::Unbind, id, Type::Void, []))
            }
            Some(_) => {
                Err(self
                    .error("only a variable that holds an object or a memoryview can be deleted"))
            }
            None => self.write_variable(id, self.literal(symbols::Value::None), VariableOp::Assign),
        }
    }

    pub fn has_address(&self, id: VariableId) -> bool {
        match self.variable_type(id) {
            Type::Object { .. } | Type::View(_) => false,
            ty => self.names[id].usage.is_addressed || ty.scalar().is_none() && !ty.is_number(),
        }
    }
}
