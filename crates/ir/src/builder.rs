//! Builds a function statement by statement, folding constants on the way.

use crate::{
    BinaryOp, Block, Callee, CompareOp, Expr, For, Function, Label, Local, MathFn, OriginId,
    ReduceOp, Routine, Scalar, Schedule, Stmt, Type, UnaryOp, Value, evaluate,
};

/// Appends statements to the innermost open block of a function.
#[derive(Debug)]
pub struct Builder {
    pub function: Function,
    current: Block,
    outer: Vec<Block>,
    constants: Vec<Option<u64>>,
}

macro_rules! shorthands {
    ($method:ident, $ops:ident: $($name:ident $op:ident),*) => {
        $(pub fn $name(&mut self, a: Value, b: Value) -> Value {
            self.$method($ops::$op, a, b)
        })*
    };
}

impl Builder {
    pub fn new(name: impl Into<String>) -> Self {
        Self::resume(Function::new(name)).0
    }

    /// Takes the body out of a function, for a pass to put back statement by statement.
    pub fn resume(mut function: Function) -> (Self, Block) {
        let body = std::mem::take(&mut function.body);
        function.follow(OriginId::default());
        (Self { function, current: Vec::new(), outer: Vec::new(), constants: Vec::new() }, body)
    }

    pub fn finish(mut self) -> Function {
        debug_assert!(self.outer.is_empty(), "a block was left open");
        self.function.body = self.current;
        self.function
    }

    pub fn parameter(&mut self, scalar: Scalar) -> Value {
        let value = self.function.new_value(scalar);
        self.function.parameters.push(value);
        value
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.function.type_of(value)
    }

    pub fn scalar_of(&self, value: Value) -> Scalar {
        self.type_of(value).scalar
    }

    /// The bits of `value`, if it is a constant.
    pub fn constant_of(&self, value: Value) -> Option<u64> {
        self.constants.get(value.index()).copied().flatten()
    }

    /// Starts a block. Statements go into it until [`Self::close`].
    pub fn open(&mut self) {
        self.outer.push(std::mem::take(&mut self.current));
    }

    pub fn close(&mut self) -> Block {
        std::mem::replace(&mut self.current, self.outer.pop().unwrap_or_default())
    }

    /// The block of the statements that `build` appends.
    pub fn block(&mut self, build: impl FnOnce(&mut Self)) -> Block {
        self.open();
        build(self);
        self.close()
    }

    pub fn push(&mut self, mut stmt: Stmt) {
        if let Stmt::Let(value, expr) = &mut stmt {
            let known = |operand| Some((self.scalar_of(operand), self.constant_of(operand)?));
            if let Some(bits) = evaluate::lane(expr, self.scalar_of(*value), known) {
                *expr = Expr::Const(bits);
                self.constants.resize(self.constants.len().max(value.index() + 1), None);
                self.constants[value.index()] = Some(bits);
            }
        }
        self.current.push(stmt);
    }

    pub fn extend(&mut self, block: Block) {
        block.into_iter().for_each(|stmt| self.push(stmt));
    }

    /// Defines a new value.
    pub fn emit(&mut self, ty: impl Into<Type>, expr: Expr) -> Value {
        let value = self.function.new_value(ty);
        self.push(Stmt::Let(value, expr));
        value
    }

    pub fn constant(&mut self, ty: impl Into<Type>, bits: u64) -> Value {
        let ty = ty.into();
        self.emit(ty, Expr::Const(ty.scalar.truncate(bits)))
    }

    pub fn int(&mut self, ty: impl Into<Type>, value: i64) -> Value {
        self.constant(ty, value as u64)
    }

    /// An `i64` constant: the type of indices, sizes and strides.
    pub fn index(&mut self, value: i64) -> Value {
        self.int(Scalar::I64, value)
    }

    pub fn float(&mut self, ty: impl Into<Type>, value: f64) -> Value {
        let ty = ty.into();
        self.constant(ty, ty.scalar.float_bits(value))
    }

    pub fn bool(&mut self, value: bool) -> Value {
        self.constant(Scalar::Bool, value.into())
    }

    pub fn unary(&mut self, op: UnaryOp, a: Value) -> Value {
        self.emit(self.type_of(a), Expr::Unary(op, a))
    }

    pub fn not(&mut self, a: Value) -> Value {
        self.unary(UnaryOp::Not, a)
    }

    pub fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.emit(self.type_of(a), Expr::Binary(op, a, b))
    }

    /// An integer operation with a constant on its right.
    pub fn binary_with(&mut self, op: BinaryOp, a: Value, constant: i64) -> Value {
        let b = self.int(self.type_of(a), constant);
        self.binary(op, a, b)
    }

    pub fn compare(&mut self, op: CompareOp, a: Value, b: Value) -> Value {
        self.emit(self.type_of(a).with_scalar(Scalar::Bool), Expr::Compare(op, a, b))
    }

    /// An integer comparison with a constant on its right.
    pub fn compare_with(&mut self, op: CompareOp, a: Value, constant: i64) -> Value {
        let b = self.int(self.type_of(a), constant);
        self.compare(op, a, b)
    }

    shorthands!(binary, BinaryOp: add Add, sub Sub, mul Mul, div Div, and And, or Or);
    shorthands!(compare, CompareOp: eq Eq, ne Ne, lt Lt, le Le, gt Gt, ge Ge);

    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        self.emit(self.type_of(a), Expr::Select(condition, a, b))
    }

    /// `a < b ? a : b`.
    pub fn min(&mut self, a: Value, b: Value) -> Value {
        let less = self.lt(a, b);
        self.select(less, a, b)
    }

    /// `a > b ? a : b`.
    pub fn max(&mut self, a: Value, b: Value) -> Value {
        let greater = self.gt(a, b);
        self.select(greater, a, b)
    }

    /// `value` folded into `total`, as `Stmt::Reduce` does.
    pub fn fold(&mut self, op: ReduceOp, total: Value, value: Value) -> Value {
        match op.operation() {
            Ok(op) => self.binary(op, total, value),
            Err(op) => {
                let wins = self.compare(op, value, total);
                self.select(wins, value, total)
            }
        }
    }

    pub fn convert(&mut self, a: Value, to: Scalar) -> Value {
        let ty = self.type_of(a);
        if ty.scalar == to { a } else { self.emit(ty.with_scalar(to), Expr::Convert(a)) }
    }

    pub fn convert_or_least(&mut self, a: Value, to: Scalar) -> Value {
        self.emit(self.type_of(a).with_scalar(to), Expr::ConvertOrLeast(a))
    }

    pub fn bitcast(&mut self, a: Value, to: Scalar) -> Value {
        let ty = self.type_of(a);
        if ty.scalar == to { a } else { self.emit(ty.with_scalar(to), Expr::Bitcast(a)) }
    }

    pub fn math(&mut self, function: MathFn, arguments: &[Value]) -> Value {
        self.emit(self.type_of(arguments[0]), Expr::Math(function, arguments.into()))
    }

    pub fn offset(&mut self, address: Value, bytes: Value) -> Value {
        self.emit(self.type_of(address), Expr::Offset(address, bytes))
    }

    pub fn offset_by(&mut self, address: Value, bytes: i64) -> Value {
        if bytes == 0 {
            return address;
        }
        let bytes = self.int(self.type_of(address).with_scalar(Scalar::I64), bytes);
        self.offset(address, bytes)
    }

    pub fn load(&mut self, ty: impl Into<Type>, address: Value) -> Value {
        self.emit(ty, Expr::Load { address, mask: None })
    }

    pub fn store(&mut self, address: Value, value: Value) {
        let origin = self.function.current_origin();
        self.push(Stmt::Store { address, value, mask: None, origin });
    }

    pub fn slot(&mut self, bytes: u32) -> Value {
        self.emit(Scalar::Ptr, Expr::Slot(bytes))
    }

    /// Declares a local that starts as `value`.
    pub fn var(&mut self, value: Value) -> Local {
        let local = self.function.new_local(self.type_of(value));
        self.push(Stmt::Var(local, value));
        local
    }

    pub fn get(&mut self, local: Local) -> Value {
        self.emit(self.function.local_type(local), Expr::Get(local))
    }

    pub fn set(&mut self, local: Local, value: Value) {
        self.push(Stmt::Set(local, value));
    }

    pub fn call(
        &mut self,
        callee: Callee,
        arguments: Vec<Value>,
        results: &[Scalar],
    ) -> Vec<Value> {
        let results: Vec<_> = results.iter().map(|ty| self.function.new_value(*ty)).collect();
        let origin = self.function.current_origin();
        self.push(Stmt::Call { results: results.clone(), callee, arguments, origin });
        results
    }

    /// Calls a routine, and gives its result if it has one.
    pub fn call_routine(&mut self, routine: Routine, arguments: &[Value]) -> Option<Value> {
        self.call(Callee::Routine(routine), arguments.into(), routine.result().as_slice()).pop()
    }

    /// Calls a routine for its result.
    ///
    /// # Panics
    /// If its row has no result.
    pub fn routine_result(&mut self, routine: Routine, arguments: &[Value]) -> Value {
        self.call_routine(routine, arguments).expect("the routine has a result")
    }

    /// A label that stands for no loop of the user's.
    pub fn label(&mut self) -> Label {
        self.function.new_label(None)
    }

    /// An `if` without an `else`.
    pub fn when(&mut self, condition: Value, build: impl FnOnce(&mut Self)) {
        let then = self.block(build);
        self.push(Stmt::If { condition, then, otherwise: Vec::new() });
    }

    /// A loop over `start..end`; `build` gets its index.
    pub fn counted(
        &mut self,
        schedule: Schedule,
        (start, end): (Value, Value),
        step: u32,
        build: impl FnOnce(&mut Self, Value),
    ) {
        let (label, index) = (self.label(), self.function.new_value(Scalar::I64));
        let body = self.block(|builder| build(builder, index));
        self.push(Stmt::For(For { label, index, start, end, step, schedule, body }));
    }
}
