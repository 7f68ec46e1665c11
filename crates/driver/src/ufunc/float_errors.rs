//! Makes a function report the floating-point exceptions of IEEE 754, for `np.errstate`.
//!
//! The processor's status flags cannot serve: inactive lanes and speculated operations would set
//! them, and the formulas of math functions would not. So each operation is judged by its operands and
//! its result. Its exceptions travel with the value, and are reported when a statement uses that. So
//! the side that a select does not choose reports nothing.
//!
//! ```text
//! q = a / b              q = a / b
//! store p, q       =>    raised = (q is NaN, and a and b are not ? INVALID : 0) | ...
//!                        if raised != 0 { atomic or flags, raised }
//!                        store p, q
//! ```

use std::collections::HashMap;

use hotloop_ir::{
    AtomicOp, BinaryOp, Block, Builder, CompareOp, Expr, ExternalId, MathFn, Module, Scalar, Stmt,
    UnaryOp, Value,
};

const FLAGS_SYMBOL: &str = "hotloop_float_errors";

/// NumPy's bit for each exception.
#[derive(Clone, Copy)]
enum Exception {
    DivideByZero = 1,
    Overflow = 2,
    Underflow = 4,
    Invalid = 8,
}

/// Has all the module's functions set their exceptions' bits in the `u32` at the address `flags`.
pub fn report_float_errors(module: &mut Module, flags: usize) {
    let symbol = module.add_symbol(FLAGS_SYMBOL);
    module.bind(FLAGS_SYMBOL, flags);
    module.rewrite_functions(|_, function| {
        let (builder, body) = Builder::resume(function);
        let mut watcher = Watcher { builder, symbol, raised: HashMap::new() };
        watcher.block(body);
        watcher.builder.finish()
    });
}

struct Watcher {
    builder: Builder,
    symbol: ExternalId,
    /// For a value, the bits of the exceptions that its computation has raised.
    raised: HashMap<Value, Value>,
}

impl Watcher {
    fn block(&mut self, block: Block) {
        for mut stmt in block {
            let mut inherited = Vec::new();
            stmt.operands(|operand| inherited.extend(self.raised.get(operand)));
            if let Stmt::Let(result, expr) = stmt.clone() {
                self.builder.push(stmt);
                self.follow(result, &expr, inherited);
                continue;
            }
            if let Some(bits) = inherited.into_iter().reduce(|a, b| self.builder.or(a, b)) {
                self.report(bits);
            }
            for inner in stmt.blocks_mut() {
                self.builder.open();
                self.block(std::mem::take(inner));
                *inner = self.builder.close();
            }
            self.builder.push(stmt);
        }
    }

    fn follow(&mut self, result: Value, expr: &Expr, mut all: Vec<Value>) {
        let builder = &mut self.builder;
        if let Expr::Select(condition, a, b) = *expr
            && !all.is_empty()
        {
            let none = builder.int(Scalar::U32, 0);
            let [own, a, b] =
                [condition, a, b].map(|it| self.raised.get(&it).copied().unwrap_or(none));
            all = vec![own, builder.select(condition, a, b)];
        }
        for (exception, condition) in exceptions(builder, result, expr) {
            let [bit, none] = [exception as i64, 0].map(|it| builder.int(Scalar::U32, it));
            all.push(builder.select(condition, bit, none));
        }
        self.raised
            .extend(all.into_iter().reduce(|a, b| builder.or(a, b)).map(|bits| (result, bits)));
    }

    fn report(&mut self, bits: Value) {
        let (has_any, symbol) = (self.builder.compare_with(CompareOp::Ne, bits, 0), self.symbol);
        self.builder.when(has_any, |builder| {
            builder.push(Stmt::Rare);
            let address = builder.emit(Scalar::Ptr, Expr::Symbol(symbol));
            let result = builder.function.new_value(Scalar::U32);
            builder.push(Stmt::Atomic { result, op: AtomicOp::Or, address, operands: vec![bits] });
        });
    }
}

/// How the size of a float compares with a limit.
fn size_is(builder: &mut Builder, value: Value, op: CompareOp, limit: f64) -> Value {
    let (size, limit) =
        (builder.unary(UnaryOp::Abs, value), builder.float(builder.type_of(value), limit));
    builder.compare(op, size, limit)
}

/// Whether `condition` holds, and the size of each of `values` compares so with a limit.
fn and_each(
    builder: &mut Builder,
    condition: Value,
    values: &[Value],
    op: CompareOp,
    limit: f64,
) -> Value {
    values.iter().fold(condition, |all, value| {
        let holds = size_is(builder, *value, op, limit);
        builder.and(all, holds)
    })
}

/// The exceptions that an operation can raise, each with the condition under which it does.
fn exceptions(builder: &mut Builder, result: Value, expr: &Expr) -> Vec<(Exception, Value)> {
    use BinaryOp::{Add, Div, Mul, Sub};
    let (scalar, mut operands) = (builder.scalar_of(result), Vec::new());
    expr.operands(|it| operands.extend(builder.scalar_of(*it).is_float().then_some(*it)));
    let Some(&first) = operands.first() else { return Vec::new() };
    match expr {
        Expr::ConvertOrLeast(_) => {
            let limit = f64::from(scalar.bits() - 1).exp2();
            let (fits, least) = (
                size_is(builder, first, CompareOp::Lt, limit),
                builder.float(builder.type_of(first), -limit),
            );
            let (overflows, is_other) = (builder.not(fits), builder.ne(first, least));
            return vec![(Exception::Invalid, builder.and(overflows, is_other))];
        }
        Expr::Binary(Add | Sub | Mul | Div, ..)
        | Expr::Unary(UnaryOp::Sqrt, _)
        | Expr::Fma(..)
        | Expr::Math(..)
        | Expr::Library(..) => {}
        Expr::Convert(_) if scalar == Scalar::F32 => {}
        _ => return Vec::new(),
    }
    let is_nan = builder.ne(result, result);
    let mut found = vec![(
        Exception::Invalid,
        and_each(builder, is_nan, &operands, CompareOp::Le, f64::INFINITY),
    )];
    let is_infinite = size_is(builder, result, CompareOp::Eq, f64::INFINITY);
    let mut overflows = and_each(builder, is_infinite, &operands, CompareOp::Lt, f64::INFINITY);
    if let Some(is_pole) = pole(builder, expr, first) {
        found.push((Exception::DivideByZero, builder.and(overflows, is_pole)));
        let is_regular = builder.not(is_pole);
        overflows = builder.and(overflows, is_regular);
    }
    found.push((Exception::Overflow, overflows));
    if let Some(is_inexact) = inexact_if_tiny(builder, expr, result) {
        let least =
            if scalar == Scalar::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
        let is_lost = and_each(builder, is_inexact, &[result], CompareOp::Lt, least);
        let is_lost = and_each(builder, is_lost, &operands, CompareOp::Gt, 0.0);
        found.push((
            Exception::Underflow,
            and_each(builder, is_lost, &operands, CompareOp::Lt, f64::INFINITY),
        ));
    }
    found
}

/// Whether an infinite result of finite operands is exact, if it can be.
fn pole(builder: &mut Builder, expr: &Expr, first: Value) -> Option<Value> {
    use MathFn::*;
    Some(match expr {
        Expr::Binary(BinaryOp::Div, _, divisor) => size_is(builder, *divisor, CompareOp::Eq, 0.0),
        Expr::Math(function, _) | Expr::Library(function, ..) => match function {
            Atanh | BesselY0 | BesselY1 | Log | Log10 | Log1p | Log2 | Logb | Rsqrt => {
                builder.bool(true)
            }
            Pow => size_is(builder, first, CompareOp::Eq, 0.0),
            Lgamma | Tgamma => {
                let zero = builder.float(builder.type_of(first), 0.0);
                builder.le(first, zero)
            }
            _ => return None,
        },
        _ => return None,
    })
}

/// Whether a result that is below the normal numbers has been rounded, if it can have been.
fn inexact_if_tiny(builder: &mut Builder, expr: &Expr, result: Value) -> Option<Value> {
    use MathFn::{Erfc, Exp, Exp2, Exp10, Pow, Tgamma};
    let (undone, original) = match *expr {
        Expr::Binary(BinaryOp::Mul, a, b) => (builder.div(result, b), a),
        Expr::Binary(BinaryOp::Div, a, b) => (builder.mul(result, b), a),
        Expr::Convert(a) => (builder.convert(result, builder.scalar_of(a)), a),
        Expr::Math(Erfc | Exp | Exp2 | Exp10 | Pow | Tgamma, _) => return Some(builder.bool(true)),
        _ => return None,
    };
    Some(builder.ne(undone, original))
}
