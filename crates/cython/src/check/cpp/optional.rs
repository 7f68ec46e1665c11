//! The variables and attributes that `cpp_locals` leaves without a value until they are assigned to.

use hotloop_ir::ErrorKind;

use super::invoke::Invoke;
use crate::check::rules::{Place, coerce};
use crate::check::{Context, Result, Steps};
use crate::headers::cpp::Form;
use crate::model::cpp::held_by;
use crate::model::types::{Integer, Type};
use crate::typed::{Expr, Test};

/// What has the storage, which decides the error for reading it too early.
#[derive(Clone, Copy, Debug)]
pub enum Holder {
    Local,
    Global,
    Attribute,
}

#[derive(Clone, Debug)]
pub struct OptionalPlace {
    /// The class that it may hold.
    pub ty: Type,
    storage: Type,
    pub address: Expr,
    holder: Holder,
    name: String,
}

/// The place that the program means by `name`, whose storage is `place`.
pub fn unwrapped(cx: &Context, place: Place, holder: Holder, name: &str) -> Place {
    match place {
        Place::Memory { ty: storage, address, .. }
            if let Some(ty) = held_by(cx.declarations, &storage).cloned() =>
        {
            Place::Optional(
                OptionalPlace { ty, storage, address, holder, name: name.into() }.into(),
            )
        }
        other => other,
    }
}

impl OptionalPlace {
    /// The address of its value, or a failure if it has none.
    pub fn checked_address(self, cx: &Context) -> Result<Expr> {
        let (mut steps, name) = (Steps::default(), self.name);
        let address = steps.bind(self.address);
        if cx.directives.initializedcheck {
            let (kind, message) = match self.holder {
                Holder::Local => (
                    ErrorKind::UnboundLocal,
                    format!("local variable '{name}' referenced before assignment"),
                ),
                Holder::Global => {
                    (ErrorKind::Name, format!("C++ global '{name}' is not initialized"))
                }
                Holder::Attribute => {
                    (ErrorKind::Attribute, format!("C++ attribute '{name}' is not initialized"))
                }
            };
            let flag = Type::Int(Integer::UnsignedChar);
            let is_set = cx.load(&flag, cx.field(address.clone(), &flag, cx.size_of(&self.ty)?));
            steps.push(cx.check(is_set, Test::IS_ZERO, kind, message));
        }
        Ok(cx.retype(address, &self.ty.pointer()).after(steps.0))
    }

    pub fn read(self, cx: &Context) -> Result<Expr> {
        Ok(cx.load(&self.ty.clone(), self.checked_address(cx)?))
    }

    /// Destroys the old value and constructs the new one, so the class needs no `operator=`.
    pub fn write(self, cx: &Context, value: Expr) -> Result<Expr> {
        let mut steps = Steps::default();
        let value = steps.bind(coerce(cx, value, &self.ty)?);
        let operands = [cx.load(&self.storage, self.address), value];
        let assignment = Invoke::new(Form::method("set"), Type::Void).on(cx, operands)?;
        Ok(assignment.perform(cx).after(steps.0))
    }
}
