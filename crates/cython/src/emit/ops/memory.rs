//! Addresses, loads and stores.

use hotloop_ir::{Expr as Instruction, Routine, Scalar, Table};

use super::{Code, Operand, Val, calls};
use crate::model::types::view::Form;
use crate::typed::{Expr, MemoryOp};
use crate::unit::tables::Address;

pub fn emit(code: &mut Code, op: &MemoryOp, node: &Expr, operands: &[Operand]) -> Val {
    let word = |at: usize| operands[at].word();
    Val::Word(match *op {
        MemoryOp::Global(id) => match code.unit.variable(id) {
            Address::State(offset) => code.state_address(offset),
            Address::Indirect(offset) => code.state_word(offset),
            // Each thread has its own.
            Address::Symbol(name) if name == "errno" => {
                code.builder.routine_result(Routine::ErrnoLocation, &[])
            }
            Address::Symbol(name) => code.symbol_address(&name),
        },
        MemoryOp::Field(offset) => code.builder.offset_by(word(0), offset.into()),
        MemoryOp::Element(stride) => {
            let stride = code.builder.index(stride);
            let bytes = code.builder.mul(word(1), stride);
            code.builder.offset(word(0), bytes)
        }
        // Only an attribute or a global can be a memoryview that is reached by its address.
        MemoryOp::Load => return Val::load_in(Form::Stored, code, &node.ty, word(0)),
        MemoryOp::Store => {
            operands[0].value.store_in(Form::Stored, code, &operands[0].expr.ty, word(1));
            return Val::Void;
        }
        MemoryOp::Copy if let Some(address) = crate::emit::cpp::copy(code, &operands[0]) => address,
        MemoryOp::Copy => operands[0].value.copied(code, &operands[0].expr.ty),
        MemoryOp::Record { ref offsets, is_static } => {
            let size = code.size_of(&node.ty);
            let address = if is_static {
                let offset = code.unit.state.scratch(size);
                code.state_address(offset)
            } else {
                code.memory(size)
            };
            for (member, offset) in operands.iter().zip(offsets) {
                let address = code.builder.offset_by(address, (*offset).into());
                member.value.store_bits(code, &member.expr.ty, address);
            }
            address
        }
        MemoryOp::Text(ref bytes) => {
            let entries = bytes.iter().chain(&[0]).map(|byte| u64::from(*byte)).collect();
            let table = code.unit.module.add_table(Table { scalar: Scalar::U8, entries });
            code.builder.emit(Scalar::Ptr, Instruction::TableAddress(table))
        }
        MemoryOp::TextLength => {
            let length = code.builder.routine_result(Routine::Strlen, &[word(0)]);
            code.builder.convert(length, Scalar::I64)
        }
        MemoryOp::Run => return Val::Run { address: word(0), count: word(1) },
        MemoryOp::RunLength => operands[0].value.parts()[1],
        MemoryOp::CopyToRun(size) => {
            let size = code.builder.index(size.into());
            let bytes = code.builder.mul(operands[1].value.parts()[1], size);
            let bytes = code.builder.convert(bytes, Scalar::U64);
            code.builder.call_routine(Routine::Memmove, &[word(1), word(0), bytes]);
            return Val::Void;
        }
        MemoryOp::Function(candidate) => calls::pointer(code, candidate, operands.first()),
    })
}
