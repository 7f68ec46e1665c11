//! Where each local lives.
//!
//! Cranelift's SSA builder and its allocator take time and memory for each variable in each block.
//! So a variable is used again once its local is out of scope, and there are only so many at once.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{self as clif, InstBuilder, StackSlot, StackSlotData, StackSlotKind};
use cranelift_frontend::{FunctionBuilder, Variable};
use hotloop_ir::Local;

use super::function::UNALIGNED;

const MAX_VARIABLES_IN_SCOPE: usize = 200;

#[derive(Clone, Copy)]
enum Home {
    Variable(Variable),
    Memory(StackSlot, clif::Type),
}

pub(super) struct Locals {
    homes: Vec<Home>,
    in_scope: Vec<(clif::Type, Variable)>,
    spare: Vec<(clif::Type, Variable)>,
}

impl Locals {
    pub fn new(count: usize) -> Self {
        let homes = vec![Home::Variable(Variable::from_u32(0)); count];
        Self { homes, in_scope: Vec::new(), spare: Vec::new() }
    }

    /// What [`Self::end_scope`] takes.
    pub fn start_scope(&self) -> usize {
        self.in_scope.len()
    }

    pub fn end_scope(&mut self, start: usize) {
        self.spare.extend(self.in_scope.drain(start..));
    }

    pub fn declare(&mut self, builder: &mut FunctionBuilder, local: Local, ty: clif::Type) {
        self.homes[local.index()] = if self.in_scope.len() < MAX_VARIABLES_IN_SCOPE {
            let variable = match self.spare.iter().rposition(|spare| spare.0 == ty) {
                Some(position) => self.spare.swap_remove(position).1,
                None => builder.declare_var(ty),
            };
            self.in_scope.push((ty, variable));
            Home::Variable(variable)
        } else {
            let word = StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 3);
            Home::Memory(builder.create_sized_stack_slot(word), ty)
        };
    }

    pub fn get(&self, builder: &mut FunctionBuilder, local: Local) -> clif::Value {
        match self.homes[local.index()] {
            Home::Variable(variable) => builder.use_var(variable),
            Home::Memory(slot, ty) => {
                let address = builder.ins().stack_addr(I64, slot, 0);
                builder.ins().load(ty, UNALIGNED, address, 0)
            }
        }
    }

    pub fn set(&self, builder: &mut FunctionBuilder, local: Local, value: clif::Value) {
        match self.homes[local.index()] {
            Home::Variable(variable) => builder.def_var(variable, value),
            Home::Memory(slot, _) => {
                let address = builder.ins().stack_addr(I64, slot, 0);
                builder.ins().store(UNALIGNED, value, address, 0);
            }
        }
    }
}
