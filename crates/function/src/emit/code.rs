//! The IR function that is being emitted, with the steps that many operations share: failing,
//! counting references, and moving values to and from heap blocks.

use hotloop_ir::{
    BinaryOp, Builder, CompareOp, ErrorKind, Expr, Routine, Scalar, Site, SiteId, Span, Stmt, Value,
};
use hotloop_lower::references::{Counter, LocalFrame};

use super::output::Output;
use crate::{BLOCK_HEADER, Type};

pub struct Code<'a> {
    pub builder: Builder,
    pub output: &'a mut Output,
    /// Where a failure of the current statement points.
    pub span: Option<Span>,
    /// That of the function's body, and then that of a parallel iteration inside it.
    pub frames: Vec<LocalFrame>,
}

/// The parts of a value that are owners.
pub fn owners(ty: &Type, parts: &[Value]) -> Vec<Value> {
    ty.parts().iter().zip(parts).filter(|(part, _)| part.is_owner).map(|(_, it)| *it).collect()
}

impl Code<'_> {
    /// Goes on to an operation at this place, or to one that has none of its own.
    pub fn move_to(&mut self, span: Option<Span>) {
        self.span = span;
        span.into_iter().for_each(|span| self.builder.function.move_to(span));
    }

    pub fn address(&mut self, address: usize) -> Value {
        if address == 0 {
            return self.builder.constant(Scalar::Ptr, 0);
        }
        let name = self.output.name_of(address);
        self.builder.emit(Scalar::Ptr, Expr::Symbol(self.output.module.add_symbol(&name)))
    }

    pub fn site(&mut self, kind: ErrorKind, message: &str) -> SiteId {
        self.output.module.add_site(Site { kind, message: message.into(), span: self.span })
    }

    pub fn fail_if(&mut self, condition: Value, kind: ErrorKind, message: &str, values: &[Value]) {
        if self.builder.constant_of(condition) != Some(0) {
            let failure = Stmt::Fail { site: self.site(kind, message), values: values.into() };
            self.builder.when(condition, |builder| builder.push(failure));
        }
    }

    /// Fails unless `block`, which the runtime has just allocated, is there.
    pub fn check_allocation(&mut self, block: Value, bytes: Value) {
        let is_missing = self.builder.compare_with(CompareOp::Eq, block, 0);
        self.fail_if(is_missing, ErrorKind::Memory, "cannot allocate {0} bytes", &[bytes]);
    }

    /// What emits the changes of counts, apart from any frame.
    pub fn counter(&mut self) -> Counter<'_> {
        Counter { builder: &mut self.builder, retain: Routine::Retain, release: Routine::Release }
    }

    /// The innermost frame, and what emits the changes of counts in it.
    pub fn counting(&mut self) -> (&mut LocalFrame, Counter<'_>) {
        let (innermost, builder) = (self.frames.len() - 1, &mut self.builder);
        let counter = Counter { builder, retain: Routine::Retain, release: Routine::Release };
        (&mut self.frames[innermost], counter)
    }

    /// Gives new references to temporaries, which last to the end of the statement.
    pub fn adopt(&mut self, owners: &[Value]) {
        let (frame, counter) = self.counting();
        owners.iter().for_each(|owner| frame.adopt(counter.builder, *owner));
    }

    /// Keeps some owners alive to the end of the statement.
    pub fn keep(&mut self, owners: &[Value]) {
        let is_temporary =
            |owner: &Value| self.frames.iter().any(|frame| frame.stack().find(*owner).is_some());
        if !owners.iter().all(is_temporary) {
            owners.iter().for_each(|owner| self.counter().retain(*owner));
            self.adopt(owners);
        }
    }

    /// A new block of `count` values of type `item`, all zero.
    pub fn allocate_cells(&mut self, item: &Type, count: Value) -> Value {
        let (size, mask) = (item.word_count() as i64, item.owner_mask().unwrap_or_default());
        let (words, mask) = (self.builder.index(size), self.builder.constant(Scalar::U64, mask));
        let block = self.builder.routine_result(Routine::AllocateCells, &[count, words, mask]);
        let bytes = self.builder.binary_with(BinaryOp::Mul, count, 8 * size);
        self.check_allocation(block, bytes);
        block
    }

    /// The address of the first cell, or of the one at `position`.
    pub fn cell_address(&mut self, block: Value, item: &Type, position: Option<Value>) -> Value {
        let first = self.builder.offset_by(block, BLOCK_HEADER);
        position.map_or(first, |position| {
            let bytes =
                self.builder.binary_with(BinaryOp::Mul, position, 8 * item.word_count() as i64);
            self.builder.offset(first, bytes)
        })
    }

    /// Reads a value from consecutive words.
    pub fn load_words(&mut self, ty: &Type, address: Value) -> Vec<Value> {
        let load = |(offset, scalar): (i64, Scalar)| {
            let address = self.builder.offset_by(address, offset);
            self.builder.load(scalar, address)
        };
        (0..).step_by(8).zip(ty.scalars()).map(load).collect()
    }

    /// Writes a value to consecutive words, counting no reference.
    pub fn store_words(&mut self, address: Value, parts: &[Value]) {
        for (offset, part) in (0..).step_by(8).zip(parts) {
            let address = self.builder.offset_by(address, offset);
            self.builder.store(address, *part);
        }
    }

    /// Overwrites a value in a heap block.
    pub fn replace_words(&mut self, address: Value, ty: &Type, parts: &[Value]) {
        let old = if ty.has_owners() { self.load_words(ty, address) } else { Vec::new() };
        owners(ty, parts).into_iter().for_each(|owner| self.counter().retain(owner));
        self.store_words(address, parts);
        owners(ty, &old).into_iter().for_each(|owner| self.counter().release(owner));
    }

    /// Calls a function of the interpreter, which takes the GIL.
    pub fn call_python(
        &mut self,
        function: &str,
        record: usize,
        arguments: &[Value],
        result: &Type,
    ) -> Vec<Value> {
        let record = self.address(record);
        self.call_host(function, record, arguments, result, 0)
    }

    /// Calls the record of a function value, which puts its result after its arguments.
    pub fn call_record(
        &mut self,
        function: &str,
        record: Value,
        arguments: &[Value],
        result: &Type,
    ) -> Vec<Value> {
        self.call_host(function, record, arguments, result, arguments.len())
    }

    /// Calls what a record of the host's stands for. Its failures are the interpreter's exceptions.
    /// The result comes back at the word `result_at`.
    fn call_host(
        &mut self,
        function: &str,
        record: Value,
        arguments: &[Value],
        result: &Type,
        result_at: usize,
    ) -> Vec<Value> {
        let count = arguments.len().max(result_at + result.word_count()).max(1);
        let words = self.builder.slot(8 * count as u32);
        self.store_words(words, arguments);
        let context = self.builder.emit(Scalar::Ptr, Expr::Context);
        let succeeded = self.builder.routine_result(Routine::CallPython, &[context, record, words]);
        let (exception, failed) =
            (self.builder.load(Scalar::I64, words), self.builder.not(succeeded));
        self.fail_if(failed, ErrorKind::Raised, function, &[exception]);
        let address = self.builder.offset_by(words, 8 * result_at as i64);
        self.load_words(result, address)
    }
}
