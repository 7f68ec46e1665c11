//! Where each variable keeps its value, and how it is read and assigned.

use super::cpp;
use hotloop_ir::{CompareOp, ErrorKind, Local, Routine, Scalar, Value};

use super::code::{Code, Fact};
use super::frame::{Occupancy, Slot};
use super::ops::{coercions, views};
use super::value::{Operand, Val, registers};
use crate::model::object_layout;
use crate::model::types::Type;
use crate::typed::Body;
use crate::typed::{Gil, Variable, VariableId, VariableOp};

#[derive(Clone, Debug)]
pub enum Storage {
    /// Nothing assigns to it.
    Fixed(Val),
    /// The parts of a number or a pointer.
    Registers(Vec<Local>),
    Memory(Value),
    Object {
        slot: Slot,
        is_result: bool,
    },
    /// The owner and the other parts of a memoryview, and the slot that keeps the owner alive.
    View {
        parts: Vec<Local>,
        slot: Slot,
        is_assigned: Local,
    },
}

/// Where a variable, or the result of a function or of a conditional, lives.
#[derive(Clone, Debug)]
pub struct Home {
    pub ty: Type,
    pub storage: Storage,
    /// The cell or `bytearray` through which closures share it.
    cell: Option<Value>,
    /// In parallel code, the position of the iteration that last assigned to it, or else zero.
    pub stamp: Option<Local>,
}

impl Home {
    pub fn with(ty: &Type, storage: Storage) -> Self {
        Self { ty: ty.clone(), storage, cell: None, stamp: None }
    }

    /// Declares storage, from here to the end of the block. Numbers and pointers start as zero.
    pub fn new(code: &mut Code, ty: &Type, is_addressed: bool) -> Self {
        let zeroed = |code: &mut Code, scalar| {
            let zero = code.builder.constant(scalar, 0);
            code.builder.var(zero)
        };
        let locals = |code: &mut Code| {
            registers(ty).into_iter().map(|scalar| zeroed(code, scalar)).collect()
        };
        Self::with(
            ty,
            match ty {
                Type::Object { .. } => {
                    Storage::Object { slot: code.frame.reserve(1), is_result: false }
                }
                Type::View(_) => Storage::View {
                    parts: locals(code),
                    is_assigned: zeroed(code, Scalar::Bool),
                    slot: code.frame.reserve(1),
                },
                _ if starts_as_zeros(code, ty) => {
                    let address = code.memory(code.size_of(ty));
                    code.zero(address, code.size_of(ty));
                    Storage::Memory(address)
                }
                _ if is_addressed || registers(ty).is_empty() => {
                    let address = code.memory(code.size_of(ty));
                    cpp::start_variable(code, ty, address);
                    Storage::Memory(address)
                }
                _ => Storage::Registers(locals(code)),
            },
        )
    }

    /// Storage in the cell or `bytearray` that `slot` owns, which is made unless it is there. A
    /// memoryview stays in registers, and its cell mirrors it.
    fn in_cell(code: &mut Code, ty: &Type, slot: Slot) -> Self {
        let (size, present) = (code.size_of(ty).next_multiple_of(8), code.slot_value(slot));
        let is_missing = code.is_null(present);
        let make = |code: &mut Code| {
            let (null, size) = (code.null(), code.builder.index(size.into()));
            let cell = match ty {
                Type::Object { .. } | Type::View(_) => code.api_object(Routine::PyCellNew, &[null]),
                _ if ty.holds_class() => cpp::new_cell(code, ty),
                _ => code.api_object(Routine::PyByteArrayFromStringAndSize, &[null, size]),
            };
            let address = code.slot_address(slot);
            code.api_void(Routine::Assign, &[address, cell]);
        };
        code.when(is_missing, |code| code.with_gil(|code| code.scoped(make)));
        let cell = code.slot_value(slot);
        let home = Self::shared(code, ty, cell);
        if let Storage::Memory(address) = home.storage
            && !ty.holds_class()
        {
            code.zero(address, size);
        }
        home
    }

    /// Storage in a cell or a `bytearray` that something else keeps alive.
    fn shared(code: &mut Code, ty: &Type, cell: Value) -> Self {
        let storage = match ty {
            Type::Object { .. } => Storage::Object {
                slot: Slot::at(object_layout::CELL_CONTENTS.address(code, cell)),
                is_result: false,
            },
            Type::View(_) => Self::new(code, ty, false).storage,
            _ if ty.holds_class() => Storage::Memory(cpp::open_cell(code, cell)),
            _ => {
                Storage::Memory(code.builder.routine_result(Routine::PyByteArrayAsString, &[cell]))
            }
        };
        Self { cell: Some(cell), ..Self::with(ty, storage) }
    }

    /// An object that has no value is null.
    pub fn read(&self, code: &mut Code) -> Val {
        match &self.storage {
            Storage::Fixed(value) => value.clone(),
            Storage::Memory(address) => Val::load(code, &self.ty, *address),
            Storage::Object { slot, .. } => code.slot_value(*slot).into(),
            Storage::Registers(parts) | Storage::View { parts, .. } => {
                let parts: Vec<_> = parts.iter().map(|local| code.builder.get(*local)).collect();
                Val::from_parts(code, &self.ty, &parts)
            }
        }
    }

    /// As [`Self::write`], but takes over a temporary at or above `mark` that owns the value.
    pub fn assign(&self, code: &mut Code, value: &Val, mark: u32) {
        match self.storage {
            Storage::Object { slot, is_result } => {
                let before = if is_result { Occupancy::SeldomFull } else { Occupancy::Unknown };
                code.assign_slot(slot, before, value.word(), mark)
            }
            _ => self.write(code, value),
        }
    }

    pub fn write(&self, code: &mut Code, value: &Val) {
        let set_all = |code: &mut Code, locals: &[Local]| {
            locals
                .iter()
                .zip(value.parts())
                .for_each(|(local, part)| code.builder.set(*local, part))
        };
        match &self.storage {
            Storage::Fixed(_) => unreachable!("the checker has found no assignment to it"),
            Storage::Memory(address) => value.store(code, &self.ty, *address),
            Storage::Registers(locals) => set_all(code, locals),
            Storage::Object { slot, .. } => {
                let address = code.slot_address(*slot);
                value.store(code, &self.ty, address);
            }
            Storage::View { parts, slot, is_assigned } => {
                // A slice of the same buffer, as in a loop over rows, changes no count.
                let old = code.builder.get(parts[0]);
                let is_another = code.builder.ne(old, value.word());
                code.when(is_another, |code| {
                    let address = code.slot_address(*slot);
                    code.builder.call_routine(Routine::AssignOwner, &[address, value.word()]);
                });
                set_all(code, parts);
                let yes = code.builder.bool(true);
                code.builder.set(*is_assigned, yes);
                let Some(cell) = self.cell else { return };
                code.with_gil(|code| {
                    code.scoped(|code| {
                        let object = coercions::to_object(code, &self.ty, value);
                        code.api_status(Routine::PyCellSet, &[cell, object]);
                    })
                });
            }
        }
    }

    /// Takes away an object or a memoryview.
    pub fn unbind(&self, code: &mut Code) {
        match self.storage {
            Storage::Object { slot, .. } => {
                let address = code.slot_address(slot);
                code.api_void(Routine::Clear, &[address]);
            }
            Storage::View { is_assigned, .. } => {
                let (none, no) = (views::none(code, &self.ty), code.builder.bool(false));
                self.write(code, &none);
                code.builder.set(is_assigned, no);
            }
            _ => unreachable!("the checker lets nothing else be deleted"),
        }
    }

    /// What is null or false while it has no value, if it can have none.
    fn witness(&self, code: &mut Code) -> Option<Value> {
        match self.storage {
            Storage::Object { slot, .. } => Some(code.slot_value(slot)),
            Storage::View { is_assigned, .. } => Some(code.builder.get(is_assigned)),
            _ => None,
        }
    }
}

/// Whether it is a struct that Cython initialises by itself: a mutex, or a key of thread-local storage.
fn starts_as_zeros(code: &Code, ty: &Type) -> bool {
    *ty == Type::MUTEX
        || matches!(ty, Type::Struct(id) if code.unit.declarations[*id].name == "Py_tss_t")
}

pub struct Variables<'a> {
    variables: &'a [Variable],
    homes: Vec<Option<Home>>,
    /// The slots that comprehensions have set aside for their cells.
    cells: Vec<Option<Slot>>,
    /// Whether the function calls `setjmp`, after which registers may have old values.
    avoids_registers: bool,
    /// For each variable, whether an assignment to it has been emitted.
    was_assigned: Vec<bool>,
    /// The number of loops and teams around the code that is being emitted.
    pub repetitions: u32,
    /// What an assignment sets a [`Home::stamp`] to.
    pub position: Option<Value>,
}

impl<'a> Variables<'a> {
    pub fn new(body: &'a Body) -> Self {
        let variables = &body.variables[..];
        Self {
            variables,
            avoids_registers: body.calls_setjmp(),
            was_assigned: vec![false; variables.len()],
            repetitions: 0,
            homes: vec![None; variables.len()],
            cells: vec![None; variables.len()],
            position: None,
        }
    }

    pub fn home(&self, id: VariableId) -> &Home {
        self.homes[id.0].as_ref().expect("a variable is declared before it is used")
    }

    /// Its home, after that of its buffer if it has one.
    pub fn homes(&self, id: VariableId) -> Vec<Home> {
        self.variables[id.0]
            .buffer
            .into_iter()
            .chain([id])
            .map(|id| self.home(id).clone())
            .collect()
    }

    pub fn replace(&mut self, id: VariableId, home: Home) {
        self.homes[id.0] = Some(home);
    }

    /// Gives the variable new storage, for one task of parallel code.
    pub fn privatise(&mut self, code: &mut Code, id: VariableId, stamp: Option<Local>) {
        let storage =
            Home::new(code, &self.variables[id.0].ty, self.variables[id.0].usage.is_addressed)
                .storage;
        self.replace(id, Home { storage, stamp, ..self.home(id).clone() });
    }

    /// Assigns `value`, and lets reads give that very value. Returns the home to put back.
    pub fn pin(&mut self, code: &mut Code, id: VariableId, value: Val) -> Home {
        let home = self.home(id).clone();
        home.write(code, &value);
        self.note_assignment(code, id);
        if let Storage::Registers(_) = home.storage {
            self.replace(id, Home { storage: Storage::Fixed(value), ..home.clone() });
        }
        home
    }

    fn note_assignment(&self, code: &mut Code, id: VariableId) {
        if let (Some(stamp), Some(position)) = (self.home(id).stamp, self.position) {
            code.builder.set(stamp, position);
        }
        if self.variables[id.0].usage.stays_bound()
            && matches!(self.home(id).storage, Storage::Object { .. } | Storage::View { .. })
        {
            code.learn(Fact::Bound(id));
        }
    }

    fn require_bound(&self, code: &mut Code, id: VariableId) {
        let Variable { name, usage, is_free, .. } = &self.variables[id.0];
        if !code.knows(Fact::Bound(id))
            && let Some(witness) = self.home(id).witness(code)
        {
            let is_unbound = code.is_null(witness);
            let (kind, message) = if *is_free {
                let message = format!("free variable '{name}' referenced before assignment");
                (ErrorKind::Name, message + " in enclosing scope")
            } else {
                let message = format!("local variable '{name}' referenced before assignment");
                (ErrorKind::UnboundLocal, message)
            };
            code.fail_if(is_unbound, kind, &message);
            if usage.stays_bound() {
                code.learn(Fact::Bound(id));
            }
        }
    }

    /// An assignment may take over a temporary at or above `mark`.
    pub fn apply(
        &mut self,
        code: &mut Code,
        (op, id): (VariableOp, VariableId),
        operands: &[Operand],
        mark: u32,
    ) -> Val {
        let Variable { ty, usage, is_in_cell, .. } = &self.variables[id.0];
        match op {
            VariableOp::Declare if *is_in_cell => {
                let slot = self.cells[id.0].unwrap_or_else(|| code.frame.reserve(1));
                self.replace(id, Home::in_cell(code, ty, slot));
            }
            VariableOp::Declare => {
                self.replace(id, Home::new(code, ty, usage.is_addressed || self.avoids_registers))
            }
            VariableOp::Share => self.replace(id, Home::shared(code, ty, operands[0].word())),
            VariableOp::Reserve => self.cells[id.0] = Some(code.frame.reserve(1)),
            VariableOp::Alias if ty.holds_class() => {
                self.replace(id, Home::with(ty, Storage::Memory(operands[0].word())))
            }
            VariableOp::Alias => {
                self.replace(id, Home::with(ty, Storage::Fixed(operands[0].value.clone())))
            }
            VariableOp::Read | VariableOp::ReadAssigned => {
                if op == VariableOp::ReadAssigned || ty.is_object() {
                    self.require_bound(code, id);
                }
                let value = self.home(id).read(code);
                if usage.is_volatile
                    && code.gil == Gil::Held
                    && matches!(self.home(id).storage, Storage::Object { .. })
                {
                    code.hold(value.word());
                }
                return value;
            }
            VariableOp::Assign | VariableOp::Take => {
                let is_first = !std::mem::replace(&mut self.was_assigned[id.0], true)
                    && self.repetitions == 0
                    && !self.avoids_registers;
                match self.home(id) {
                    &Home { storage: Storage::Object { slot, .. }, cell: None, .. } if is_first => {
                        code.assign_slot(slot, Occupancy::Empty, operands[0].word(), mark)
                    }
                    home => home.assign(code, &operands[0].value, mark),
                }
                self.note_assignment(code, id);
            }
            VariableOp::Unbind => self.homes(id).iter().for_each(|home| home.unbind(code)),
            VariableOp::IsBound => {
                let witness =
                    self.home(id).witness(code).unwrap_or_else(|| code.builder.bool(true));
                return code.builder.compare_with(CompareOp::Ne, witness, 0).into();
            }
            VariableOp::Cell => {
                return self.home(id).cell.expect("the checker has given it a cell").into();
            }
            VariableOp::Reduce(_) | VariableOp::Concatenate | VariableOp::Address => {
                match (op, &self.home(id).storage) {
                    (VariableOp::Reduce(update), Storage::Registers(totals)) => {
                        update.contribute(&mut code.builder, totals, operands[0].number())
                    }
                    (VariableOp::Concatenate, Storage::Object { slot, .. }) => {
                        let arguments =
                            [code.slot_address(*slot), operands[0].word(), operands[1].word()];
                        return code.api_object(Routine::AddToVariable, &arguments).into();
                    }
                    // Anything may be assigned through the address.
                    (VariableOp::Address, &Storage::Memory(address)) => {
                        self.note_assignment(code, id);
                        return address.into();
                    }
                    // A closure's copy of a number can be passed by reference.
                    (VariableOp::Address, Storage::Fixed(value)) => {
                        return value.copied(code, ty).into();
                    }
                    _ => unreachable!(
                        "the variable's type and usage have given it the storage for this"
                    ),
                }
            }
        }
        Val::Void
    }
}
