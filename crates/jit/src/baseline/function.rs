//! One function's signature, control flow, stack and calls, in Cranelift's IR.
//!
//! After an exit comes a block that nothing reaches, so that there is always somewhere to write.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{
    self as clif, AbiParam, AtomicRmwOp, ExtFuncData, ExternalName, InstBuilder, MemFlagsData,
    Signature, StackSlot, StackSlotData, StackSlotKind, TrapCode, UserExternalName,
};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::FunctionBuilder;
use hotloop_ir::{
    AtomicOp, Callee, For, Function, FunctionId, Label, Linkage, Module, Scalar, Stmt, Value,
    context,
};

use super::locals::Locals;
use super::{IMPORTED, Imports, WITHIN_IMAGE};
use crate::Error;

pub(super) const UNALIGNED: MemFlagsData = MemFlagsData::new().with_notrap();
const SLOT_ALIGNMENT: u32 = 64;
const MAX_STACK: u32 = 1 << 30;

/// A `bool` is a byte that holds 0 or 1.
pub(super) fn machine_type(scalar: Scalar) -> clif::Type {
    match (scalar, scalar.bytes()) {
        (Scalar::F32, _) => F32,
        (Scalar::F64, _) => F64,
        (_, 1) => I8,
        (_, 2) => I16,
        (_, 4) => I32,
        _ => I64,
    }
}

fn signature(
    call_conv: CallConv,
    parameters: impl IntoIterator<Item = Scalar>,
    results: &[Scalar],
) -> Signature {
    let parameter = |scalar: Scalar| match AbiParam::new(machine_type(scalar)) {
        wide if scalar.bits() >= 32 => wide,
        narrow if scalar.is_signed() => narrow.sext(),
        narrow => narrow.uext(),
    };
    Signature {
        params: parameters.into_iter().map(parameter).collect(),
        returns: results.iter().copied().map(parameter).collect(),
        call_conv,
    }
}

fn own_signature(call_conv: CallConv, function: &Function) -> Signature {
    let parameters = function.parameters.iter().map(|value| function.type_of(*value).scalar);
    let context = (function.linkage != Linkage::C).then_some(Scalar::Ptr);
    signature(call_conv, context.into_iter().chain(parameters), &function.results)
}

pub(super) struct Translator<'a, 'b> {
    pub module: &'a Module,
    pub function: &'a Function,
    id: FunctionId,
    imports: &'a mut Imports,
    pub builder: FunctionBuilder<'b>,
    pub context: clif::Value,
    pub locals: Locals,
    values: Vec<clif::Value>,
    exits: Vec<ExitBlocks>,
    /// One area holds every `Expr::Slot`, so that those of different blocks share it.
    stack: StackSlot,
    stack_in_use: u32,
}

/// Where the exits that name a label go.
struct ExitBlocks {
    label: Label,
    next: clif::Block,
    end: clif::Block,
}

/// The function in `builder` must be empty, but for its calling convention.
pub(super) fn translate<'b>(
    module: &Module,
    id: FunctionId,
    needs_context: bool,
    imports: &mut Imports,
    mut builder: FunctionBuilder<'b>,
) -> Result<FunctionBuilder<'b>, Error> {
    let function = module.function(id);
    builder.func.signature = own_signature(builder.func.signature.call_conv, function);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    builder.seal_block(entry);
    let mut parameters = builder.block_params(entry).to_vec();
    if function.linkage == Linkage::C {
        let context =
            if needs_context { blank_context(&mut builder) } else { builder.ins().iconst(I64, 0) };
        parameters.insert(0, context);
    }
    let empty = StackSlotData::new(StackSlotKind::ExplicitSlot, 0, 4);
    let mut translator = Translator {
        module,
        function,
        id,
        imports,
        stack: builder.create_sized_stack_slot(empty),
        builder,
        context: parameters[0],
        locals: Locals::new(function.local_count()),
        values: vec![parameters[0]; function.value_count()],
        exits: Vec::new(),
        stack_in_use: 0,
    };
    translator.define(&function.parameters, &parameters[1..]);
    translator.block(&function.body)?;
    match function.results[..] {
        [] => translator.builder.ins().return_(&[]),
        _ => translator.builder.ins().trap(TrapCode::STACK_OVERFLOW),
    };
    Ok(translator.builder)
}

/// Allocates the context of a C function, which gets none from its caller.
fn blank_context(builder: &mut FunctionBuilder) -> clif::Value {
    let area = StackSlotData::new(StackSlotKind::ExplicitSlot, context::BYTES, 4);
    let area = builder.create_sized_stack_slot(area);
    let record = builder.ins().stack_addr(I64, area, 0);
    for offset in (0..i64::from(context::BYTES)).step_by(8) {
        let word = if offset == context::POLL_BUDGET { i64::MAX } else { 0 };
        let word = builder.ins().iconst(I64, word);
        builder.ins().store(UNALIGNED, word, record, offset as i32);
    }
    record
}

impl Translator<'_, '_> {
    pub fn value(&self, value: Value) -> clif::Value {
        self.values[value.index()]
    }

    pub fn scalar_of(&self, value: Value) -> Scalar {
        self.function.type_of(value).scalar
    }

    pub fn not_lowered(&self, what: &'static str) -> Error {
        Error::NotLowered { function: self.function.name.clone(), what }
    }

    /// Every function has the C convention of the target.
    fn call_conv(&self) -> CallConv {
        self.builder.func.signature.call_conv
    }

    fn values(&self, values: &[Value]) -> Vec<clif::Value> {
        values.iter().map(|value| self.value(*value)).collect()
    }

    fn define(&mut self, values: &[Value], results: &[clif::Value]) {
        for (value, result) in values.iter().zip(results) {
            self.values[value.index()] = *result;
        }
    }

    /// Switches to a block whose predecessors have all been written, and seals it.
    fn enter(&mut self, block: clif::Block) {
        self.builder.switch_to_block(block);
        self.builder.seal_block(block);
    }

    fn block(&mut self, block: &[Stmt]) -> Result<(), Error> {
        let (stack_in_use, scope) = (self.stack_in_use, self.locals.start_scope());
        block.iter().try_for_each(|stmt| self.statement(stmt))?;
        self.stack_in_use = stack_in_use;
        self.locals.end_scope(scope);
        Ok(())
    }

    /// Cranelift aligns a frame to 16 bytes only, so the area has room to be rounded up.
    pub fn slot(&mut self, bytes: u32) -> Result<clif::Value, Error> {
        if bytes == 0 {
            return Ok(self.builder.ins().get_stack_pointer(I64));
        }
        if bytes > MAX_STACK - self.stack_in_use {
            return Err(Error::Cranelift("a function needs more than 1 GiB of stack".into()));
        }
        let past_start = (self.stack_in_use + SLOT_ALIGNMENT - 1) as i32;
        self.stack_in_use += bytes.next_multiple_of(SLOT_ALIGNMENT);
        let area = &mut self.builder.func.sized_stack_slots[self.stack];
        area.size = area.size.max(self.stack_in_use + SLOT_ALIGNMENT);
        let address = self.builder.ins().stack_addr(I64, self.stack, past_start);
        Ok(self.builder.ins().band_imm_s(address, -i64::from(SLOT_ALIGNMENT)))
    }

    fn statement(&mut self, stmt: &Stmt) -> Result<(), Error> {
        if let Some(map) = &self.module.source_map
            && let Some(position) = map.number(self.id, self.function.origin_of_statement(stmt))
        {
            self.builder.set_srcloc(clif::SourceLoc::new(position));
        }
        match stmt {
            Stmt::Let(value, _) if self.function.type_of(*value).is_vector() => {
                return Err(self.not_lowered("a vector"));
            }
            Stmt::Let(value, expr) => {
                self.values[value.index()] = self.expr(expr, self.scalar_of(*value))?;
            }
            Stmt::Var(local, value) | Stmt::Set(local, value) => {
                if matches!(stmt, Stmt::Var(..)) {
                    let ty = machine_type(self.scalar_of(*value));
                    self.locals.declare(&mut self.builder, *local, ty);
                }
                self.locals.set(&mut self.builder, *local, self.values[value.index()]);
            }
            Stmt::Store { address, value, .. } => {
                let (address, value) = (self.value(*address), self.value(*value));
                self.builder.ins().store(UNALIGNED, value, address, 0);
            }
            Stmt::Atomic { result, op, address, operands } => {
                self.values[result.index()] = self.atomic(*op, *address, operands)?;
            }
            Stmt::Call { results, callee, arguments, .. } => self.call(results, *callee, arguments),
            Stmt::If { condition, then, otherwise } => {
                let [yes, end] = [(); 2].map(|()| self.builder.create_block());
                let no = if otherwise.is_empty() { end } else { self.builder.create_block() };
                let condition = self.value(*condition);
                self.builder.ins().brif(condition, yes, &[], no, &[]);
                for (start, block) in [(yes, then), (no, otherwise)] {
                    if start != end {
                        if block.contains(&Stmt::Rare) {
                            self.builder.set_cold_block(start);
                        }
                        self.enter(start);
                        self.block(block)?;
                        self.builder.ins().jump(end, &[]);
                    }
                }
                self.enter(end);
            }
            Stmt::Block { label, body } => {
                let end = self.builder.create_block();
                self.labelled(ExitBlocks { label: *label, next: end, end }, body)?;
                self.enter(end);
            }
            Stmt::Loop { label, body } => {
                let [next, end] = [(); 2].map(|()| self.builder.create_block());
                self.builder.ins().jump(next, &[]);
                self.builder.switch_to_block(next);
                self.labelled(ExitBlocks { label: *label, next, end }, body)?;
                self.builder.seal_block(next);
                self.enter(end);
            }
            Stmt::For(counted) => self.counted(counted)?,
            Stmt::Break(label) | Stmt::Continue(label) => {
                let exits = self.exits.iter().rfind(|exits| exits.label == *label);
                let exits = exits.ok_or_else(|| self.not_lowered("an exit without a target"))?;
                let target = if matches!(stmt, Stmt::Break(_)) { exits.end } else { exits.next };
                self.builder.ins().jump(target, &[]);
            }
            Stmt::Return(values) => {
                let values = self.values(values);
                self.builder.ins().return_(&values);
            }
            Stmt::Rare | Stmt::Prefetch(_) => {}
            Stmt::Poll(_) => return Err(self.not_lowered("a poll")),
            Stmt::Reduce(..) => return Err(self.not_lowered("a reduction")),
            Stmt::Fail { .. } | Stmt::Try { .. } | Stmt::Reraise => {
                return Err(self.not_lowered("a failure"));
            }
            Stmt::Finally { .. } => {
                return Err(self.not_lowered("a cleanup scope"));
            }
        }
        if stmt.is_exit() {
            let unreached = self.builder.create_block();
            self.enter(unreached);
        }
        Ok(())
    }

    fn labelled(&mut self, exits: ExitBlocks, body: &[Stmt]) -> Result<(), Error> {
        let next = exits.next;
        self.exits.push(exits);
        self.block(body)?;
        self.exits.pop();
        self.builder.ins().jump(next, &[]);
        Ok(())
    }

    fn counted(&mut self, counted: &For) -> Result<(), Error> {
        let [body, next, end] = [(); 3].map(|()| self.builder.create_block());
        let (start, limit) = (self.value(counted.start), self.value(counted.end));
        let index = self.builder.append_block_param(body, I64);
        let go_on = |builder: &mut FunctionBuilder, index: clif::Value| {
            let runs = builder.ins().icmp(IntCC::SignedLessThan, index, limit);
            builder.ins().brif(runs, body, &[index.into()], end, &[]);
        };
        go_on(&mut self.builder, start);
        self.builder.switch_to_block(body);
        self.values[counted.index.index()] = index;
        self.labelled(ExitBlocks { label: counted.label, next, end }, &counted.body)?;
        self.enter(next);
        let following = self.builder.ins().iadd_imm_s(index, i64::from(counted.step));
        go_on(&mut self.builder, following);
        self.builder.seal_block(body);
        self.enter(end);
        Ok(())
    }

    fn atomic(
        &mut self,
        op: AtomicOp,
        address: Value,
        operands: &[Value],
    ) -> Result<clif::Value, Error> {
        let scalar = self.scalar_of(operands[0]);
        let (address, operands) = (self.value(address), self.values(operands));
        let flags = MemFlagsData::trusted();
        let op = match op {
            _ if scalar.is_float() => return Err(self.not_lowered("an atomic on floats")),
            AtomicOp::Min if scalar.is_signed() => AtomicRmwOp::Smin,
            AtomicOp::Max if scalar.is_signed() => AtomicRmwOp::Smax,
            AtomicOp::Min => AtomicRmwOp::Umin,
            AtomicOp::Max => AtomicRmwOp::Umax,
            AtomicOp::Add => AtomicRmwOp::Add,
            AtomicOp::And => AtomicRmwOp::And,
            AtomicOp::Or => AtomicRmwOp::Or,
            AtomicOp::Xor => AtomicRmwOp::Xor,
            AtomicOp::Exchange => AtomicRmwOp::Xchg,
            AtomicOp::CompareExchange => {
                return Ok(self.builder.ins().atomic_cas(flags, address, operands[0], operands[1]));
            }
        };
        Ok(self.builder.ins().atomic_rmw(machine_type(scalar), flags, op, address, operands[0]))
    }

    fn declare(&mut self, namespace: u32, index: usize, signature: Signature) -> clif::FuncRef {
        let name = UserExternalName::new(namespace, index as u32);
        let data = ExtFuncData {
            name: ExternalName::User(self.builder.func.declare_imported_user_function(name)),
            signature: self.builder.import_signature(signature),
            colocated: namespace == WITHIN_IMAGE,
            patchable: false,
        };
        self.builder.import_function(data)
    }

    /// The address of a function, a table or an import. Each is declared to Cranelift as a function.
    pub fn address(&mut self, namespace: u32, index: usize) -> clif::Value {
        let function = self.declare(namespace, index, signature(self.call_conv(), [], &[]));
        self.builder.ins().func_addr(I64, function)
    }

    /// The address of a C function or a datum.
    pub fn external(&mut self, name: &str) -> clif::Value {
        let number = self.imports.number(name);
        self.address(IMPORTED, number)
    }

    fn call(&mut self, results: &[Value], callee: Callee, arguments: &[Value]) {
        let scalars: Vec<_> = results.iter().map(|value| self.scalar_of(*value)).collect();
        let call = match callee {
            Callee::Function(id) => {
                let signature = own_signature(self.call_conv(), self.module.function(id));
                let callee = self.declare(WITHIN_IMAGE, id.index(), signature);
                let arguments = [vec![self.context], self.values(arguments)].concat();
                self.builder.ins().call(callee, &arguments)
            }
            Callee::Routine(routine) => {
                let address = self.external(routine.symbol());
                self.call_c(address, arguments, &scalars)
            }
            Callee::Foreign(id) => {
                let address = self.external(&self.module.externals[id.index()].name);
                self.call_c(address, arguments, &scalars)
            }
            Callee::Indirect(address) => self.call_c(self.value(address), arguments, &scalars),
        };
        let returned = self.builder.inst_results(call).to_vec();
        self.define(results, &returned);
    }

    fn call_c(
        &mut self,
        address: clif::Value,
        arguments: &[Value],
        results: &[Scalar],
    ) -> clif::Inst {
        let parameters = arguments.iter().map(|value| self.scalar_of(*value));
        let signature = signature(self.call_conv(), parameters, results);
        let (signature, arguments) =
            (self.builder.import_signature(signature), self.values(arguments));
        self.builder.ins().call_indirect(signature, address, &arguments)
    }

    /// Calls a C function of this process that has one result.
    pub fn call_routine(&mut self, name: &str, arguments: &[Value], result: Scalar) -> clif::Value {
        let address = self.external(name);
        let call = self.call_c(address, arguments, &[result]);
        self.builder.inst_results(call)[0]
    }
}
