//! Places other than variables: how each is read, assigned to and deleted.

use hotloop_ir::{CompareOp, ErrorKind, Routine, Scalar};

use super::{Result, Rules, Steps};
use crate::model::builtins::Builtin;
use crate::model::types::{Integer, Type};
use crate::typed::{Expr, Kind, MemoryOp, ObjectOp, Repr, Test, Text, ViewOp};

#[derive(Clone, Debug)]
pub enum Place {
    /// A C global, a field or an element.
    Memory {
        ty: Type,
        address: Expr,
        is_const: bool,
    },
    /// A name in the module's dictionary.
    Global(String),
    Attribute(Expr, String),
    /// In a container such as `list[T]`, reading it converts it to `ty`.
    Item {
        object: Expr,
        key: Expr,
        ty: Option<Type>,
    },
    Character {
        text: Text,
        object: Expr,
        index: Expr,
    },
    /// Part of a memoryview or of a C array. Assigning to it assigns to its elements.
    Slice(Expr),
    /// It cannot be assigned to.
    Value(Expr),
}

impl Place {
    pub fn memory(ty: &Type, address: Expr) -> Self {
        Self::Memory { ty: ty.clone(), address, is_const: false }
    }

    /// Evaluates its operands as further steps, so that it can be used more than once.
    pub fn pin(&mut self, steps: &mut Steps) {
        match self {
            Self::Global(_) => {}
            Self::Memory { address: only, .. }
            | Self::Attribute(only, _)
            | Self::Slice(only)
            | Self::Value(only) => steps.pin(only),
            Self::Item { object, key, .. } | Self::Character { object, index: key, .. } => {
                [object, key].into_iter().for_each(|it| steps.pin(it))
            }
        }
    }

    /// The type that values assigned to it are converted to, if there is one.
    pub fn ty(&self) -> Option<Type> {
        match self {
            Self::Memory { ty, .. } => Some(ty.clone()),
            Self::Global(_) | Self::Attribute(..) | Self::Item { .. } => Some(Type::OBJECT),
            Self::Character { .. } | Self::Slice(_) | Self::Value(_) => None,
        }
    }
}

impl Text {
    pub fn of(ty: &Type) -> Option<Self> {
        [Self::Bytes, Self::ByteArray, Self::Str]
            .into_iter()
            .find(|it| ty.builtin_class() == Some(it.class()))
    }

    pub fn class(self) -> Builtin {
        match self {
            Self::Bytes => Builtin::Bytes,
            Self::ByteArray => Builtin::ByteArray,
            Self::Str => Builtin::Str,
        }
    }
}

impl Rules<'_> {
    /// The address of a member of type `ty`.
    pub fn field(&self, base: Expr, ty: &Type, offset: u32) -> Expr {
        self.apply(MemoryOp::Field(offset), ty.clone().pointer(), [base])
    }

    pub fn load(&self, ty: &Type, address: Expr) -> Expr {
        self.apply(MemoryOp::Load, ty.clone(), [address])
    }

    pub fn read(&self, place: Place) -> Result<Expr> {
        // Any Python code could assign to the field, and so free what it held.
        let is_borrowed = matches!(place, Place::Memory { ty: Type::Object { .. }, .. });
        self.peek(place).map(|value| if is_borrowed { self.held(value) } else { value })
    }

    /// As [`Self::read`], for a value that is done with before any other code runs.
    pub fn peek(&self, place: Place) -> Result<Expr> {
        Ok(match place {
            Place::Memory { ty, address, .. } => self.load(&ty, address),
            Place::Global(name) => self.apply(ObjectOp::LoadGlobal(name), Type::OBJECT, []),
            Place::Attribute(object, name) => {
                self.apply(ObjectOp::GetAttribute(name), Type::OBJECT, [object])
            }
            Place::Item { object, key, ty } => {
                let (key, routine) = self.item_key(key, [Routine::GetItem, Routine::GetItemAt])?;
                let item = self.apply(routine, Type::OBJECT, [object, key]);
                return match ty {
                    Some(ty) => self.coerce(item, &ty),
                    None => Ok(item),
                };
            }
            Place::Character { text, object, index } => {
                let item = if text == Text::Str { Integer::Ucs4 } else { Integer::UnsignedChar };
                self.apply(ObjectOp::Character(text), Type::Int(item), [object, index])
            }
            Place::Slice(value) | Place::Value(value) => value,
        })
    }

    /// A key as an object or as an index, and the routine that takes it so.
    fn item_key(&self, key: Expr, [by_object, by_index]: [Routine; 2]) -> Result<(Expr, Routine)> {
        let fits = key.ty.is_integer() && key.ty.scalar() != Some(Scalar::U64);
        if fits && !key.ty.boxes_specially() && key.as_literal().is_none() {
            return Ok((self.coerce(key, &Type::SSIZE_T)?, by_index));
        }
        Ok((self.object(key)?, by_object))
    }

    /// The value is evaluated before the operands of the place.
    pub fn write(&self, place: Place, value: Expr) -> Result<Expr> {
        let mut steps = Steps::default();
        let (routine, container, key) = match place {
            Place::Memory { is_const: true, .. } => {
                return Err(self.error("this is `const`, and cannot be assigned to"));
            }
            Place::Memory { ty, address, .. } => {
                let value = self.coerce(value, &ty)?;
                self.size_of(&ty)?;
                return Ok(self.apply(MemoryOp::Store, Type::Void, [value, address]));
            }
            Place::Character { text: Text::ByteArray, object, index } => {
                let is_char = value.ty.scalar().is_some_and(|scalar| scalar.bytes() == 1);
                let number = self.coerce(value, &Type::LONG)?;
                let number = if is_char {
                    number
                } else {
                    self.check_byte(number, ErrorKind::Value, "byte must be in range(0, 256)")?
                };
                return Ok(self.apply(
                    ObjectOp::SetByte,
                    Type::Void,
                    [self.number_as(number, &Type::Int(Integer::UnsignedChar))?, object, index],
                ));
            }
            Place::Character { text, .. } => {
                return Err(self
                    .error(format!("`{}` does not support item assignment", text.class().name())));
            }
            Place::Slice(run) if run.is_run() => return self.assign_run(run, value),
            Place::Slice(view) => return self.assign_view(view, value),
            Place::Value(_) => return Err(self.error("this cannot be assigned to")),
            Place::Attribute(object, name) => {
                return Ok(self.apply(
                    ObjectOp::SetAttribute(name),
                    Type::Void,
                    [self.object(value)?, object],
                ));
            }
            Place::Global(name) => (Routine::PyDictSetItem, self.globals(), self.string(&name)),
            Place::Item { object, key, .. } => {
                let (key, routine) = self.item_key(key, [Routine::SetItem, Routine::SetItemAt])?;
                (routine, object, key)
            }
        };
        let value = steps.bind(self.object(value)?);
        Ok(self.apply(routine, Type::Void, [container, key, value]).after(steps.0))
    }

    pub fn globals(&self) -> Expr {
        self.apply(ObjectOp::Globals, Type::OBJECT, [])
    }

    pub fn delete(&self, place: Place) -> Result<Expr> {
        let (routine, operands) = match place {
            Place::Global(name) => {
                (Routine::DeleteGlobal, vec![self.globals(), self.string(&name)])
            }
            Place::Attribute(object, name) => {
                (Routine::PyObjectSetAttr, vec![object, self.string(&name), self.null()])
            }
            Place::Item { object, key, .. } | Place::Character { object, index: key, .. } => {
                (Routine::PyObjectDelItem, vec![object, self.object(key)?])
            }
            _ => return Err(self.error("a C value cannot be deleted")),
        };
        Ok(self.apply(routine, Type::Void, operands))
    }

    /// `run[...] = value`.
    fn assign_run(&self, run: Expr, value: Expr) -> Result<Expr> {
        let (pointer, element) = (run.ty.clone(), run.ty.pointee().cloned().unwrap_or(Type::Void));
        let array = |length: usize| Type::Array(element.clone().into(), length as u32);
        if let Repr::Run(Some(length @ ..=0xFFFF_FFFF)) = run.repr {
            return self.write(Place::memory(&array(length as usize), self.pointer(run)?), value);
        }
        let value = match &value.kind {
            Kind::Display(items) => {
                let ty = array(items.len());
                self.coerce(value, &ty)?
            }
            _ => value,
        };
        let mut steps = Steps::default();
        let (value, run) = (steps.bind(value), steps.bind(run));
        if let Type::Array(_, length) = value.ty {
            let message = format!("Assignment to slice of wrong length, expected {length}");
            steps.push(self.check(
                self.length(run.clone())?,
                Test::Compares(CompareOp::Ne, length.into()),
                ErrorKind::Value,
                message,
            ));
        }
        Ok(self
            .apply(
                MemoryOp::CopyToRun(self.size_of(&element)?),
                Type::Void,
                [self.coerce(value, &pointer)?, run],
            )
            .after(steps.0))
    }

    /// A slice of a pointer as `bytes`, or as a list.
    pub(super) fn run_object(&self, run: Expr) -> Result<Expr> {
        if run.ty.is_string() {
            return self.string_from(self.directives.c_string_type, run);
        }
        let mut steps = Steps::default();
        let iteration = self.iterate(run, &mut steps)?;
        let list = steps.bind(self.new_list());
        let append = |item| {
            Ok(vec![self.evaluate(self.apply(
                Routine::PyListAppend,
                Type::Void,
                [list.clone(), self.object(item)?],
            ))])
        };
        steps.push(self.block(vec![self.statement(iteration.repeat(self, Vec::new(), append)?)]));
        Ok(self.retype(list, &Type::OBJECT).after(steps.0))
    }

    pub fn new_list(&self) -> Expr {
        self.apply(ObjectOp::Gather(Routine::BuildList), Type::LIST, [])
    }

    /// A copy of a struct, a C tuple or an array.
    pub fn copied(&self, value: Expr) -> Result<Expr> {
        self.size_of(&value.ty)?;
        Ok(self.apply(MemoryOp::Copy, value.ty.clone(), [value]))
    }

    /// The value as it is now, whatever is assigned in the rest of the statement. An array stands
    /// for its address.
    pub fn snapshot(&self, value: Expr) -> Result<Expr> {
        Ok(match value.ty {
            _ if let Kind::Display(items) = value.kind => {
                let items =
                    items.into_iter().map(|item| self.snapshot(item)).collect::<Result<_>>()?;
                Expr { kind: Kind::Display(items), ..value }
            }
            _ if value.is_reference() => self.apply(ObjectOp::Hold, value.ty.clone(), [value]),
            Type::View(_) => self.apply(ViewOp::Hold, value.ty.clone(), [value]),
            Type::Struct(_) | Type::Tuple(_) => self.copied(value)?,
            _ => value,
        })
    }
}
