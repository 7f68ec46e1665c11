//! The values of a parallel loop as polynomials. Their variables are *symbols*: the number of the
//! iteration, values from before the loop, and the results of what is not linear.
//!
//! Indices are taken not to be negative, and on request not to be clamped. That removes the selects
//! which Python's negative indices, slices and floor division leave around every subscript.
//! A float stands for its bits.

use std::ops::BitOr;

use hotloop_ir::{BinaryOp, Builder, CompareOp, Expr, Local, Scalar, Value};
use rustc_hash::FxHashMap;

pub(super) use crate::polynomial::Polynomial;

/// A larger polynomial becomes one unknown symbol.
const MAX_SIZE: usize = 96;

/// What a value can change with, as a set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Dependence(u8);

impl Dependence {
    pub const NONE: Self = Self(0);
    /// The iteration of the parallel loop, by arithmetic.
    pub const ITERATION: Self = Self(1);
    /// The iteration, by way of memory or a call. Each iteration's own memory counts as such.
    pub const DATA: Self = Self(2);
    /// The thread's number.
    pub const THREAD: Self = Self(4);
    /// The progress of an inner loop.
    pub const INNER: Self = Self(8);
    /// What memory holds while the loop runs.
    pub const MEMORY: Self = Self(16);
    /// Whatever can tell two iterations apart.
    pub const VARYING: Self = Self(1 | 2 | 4);

    pub fn has(self, any: Self) -> bool {
        self.0 & any.0 != 0
    }
}

impl BitOr for Dependence {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Definition {
    /// The number of the iteration, from zero.
    Iteration,
    /// The number of an inner loop's iteration, from zero up to this count.
    Counter(Polynomial),
    Outer(Value),
    OuterLocal(Local),
    /// Stack memory from before the loop.
    OuterSlot(Value),
    /// The iteration's own memory, numbered as the walk meets it, with the count of conditions
    /// around the allocation.
    Allocation(usize, usize),
    /// The address of the external with this number.
    External(usize),
    Load(Polynomial),
    Binary(BinaryOp, Polynomial, Polynomial),
    /// 1 if the polynomial compares so with zero, and otherwise 0.
    Compare(CompareOp, Polynomial),
    Select(Polynomial, Polynomial, Polynomial),
    Unknown,
}

pub(super) struct Symbol {
    pub definition: Definition,
    pub dependence: Dependence,
    pub is_pointer: bool,
    /// How to compute a symbol whose definition is unknown, if it has a formula.
    operation: Option<Operation>,
}

/// An operation that polynomials cannot express, such as one on floats.
struct Operation {
    expr: Expr,
    operands: Vec<(Scalar, Polynomial)>,
    result: Scalar,
}

/// Whether `min(i, n)` is taken to be `i`.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Clamps {
    #[default]
    Ignored,
    Kept,
}

/// The table of symbols. In a polynomial, each is the [`Value`] whose index is its position here.
#[derive(Default)]
pub(super) struct Symbols {
    all: Vec<Symbol>,
    positions: FxHashMap<Definition, Value>,
    clamps: Clamps,
    has_clamps: bool,
}

impl std::ops::Index<Value> for Symbols {
    type Output = Symbol;

    fn index(&self, symbol: Value) -> &Symbol {
        &self.all[symbol.index()]
    }
}

/// Each symbol of a polynomial, once.
pub(super) fn symbols_of(polynomial: &Polynomial) -> Vec<Value> {
    let mut found = Vec::from_iter(polynomial.terms().flat_map(|term| term.0).copied());
    found.sort_unstable();
    found.dedup();
    found
}

impl Symbols {
    /// The first symbol of every loop.
    pub fn iteration() -> Value {
        Value::new(0)
    }

    pub fn new(clamps: Clamps) -> Self {
        let mut symbols = Self { clamps, ..Self::default() };
        symbols.add(Definition::Iteration, Dependence::ITERATION, Scalar::I64);
        symbols
    }

    /// Equal definitions give one symbol, but for those that do not determine a value.
    pub fn add(
        &mut self,
        definition: Definition,
        dependence: Dependence,
        of: Scalar,
    ) -> Polynomial {
        let new = Value::new(self.all.len());
        let symbol = match definition {
            Definition::Unknown | Definition::Counter(_) => new,
            _ => *self.positions.entry(definition.clone()).or_insert(new),
        };
        if symbol == new {
            let is_pointer = of == Scalar::Ptr;
            self.all.push(Symbol { definition, dependence, is_pointer, operation: None });
        }
        symbol.into()
    }

    pub fn unknown(&mut self, dependence: Dependence, of: Scalar) -> Polynomial {
        self.add(Definition::Unknown, dependence, of)
    }

    pub fn operation(
        &mut self,
        expr: &Expr,
        operands: Vec<(Scalar, Polynomial)>,
        result: Scalar,
    ) -> Polynomial {
        let each = operands.iter().map(|operand| self.dependence(&operand.1));
        let symbol = self.unknown(each.fold(Dependence::NONE, |all, one| all | one), result);
        if let Some(new) = self.all.last_mut() {
            new.operation = Some(Operation { expr: expr.clone(), operands, result });
        }
        symbol
    }

    /// Whether a clamp has been ignored.
    pub fn has_clamps(&self) -> bool {
        self.has_clamps
    }

    pub fn dependence(&self, polynomial: &Polynomial) -> Dependence {
        let factors = polynomial.terms().flat_map(|term| term.0);
        factors.fold(Dependence::NONE, |all, symbol| all | self[*symbol].dependence)
    }

    /// The pointer that an address is an offset from.
    pub fn base(&self, address: &Polynomial) -> Option<Value> {
        address.terms().find_map(|term| match term {
            (&[base], 1) if self[base].is_pointer => Some(base),
            _ => None,
        })
    }

    pub fn bounded(&mut self, polynomial: Polynomial, of: Scalar) -> Polynomial {
        if polynomial.size() <= MAX_SIZE {
            return polynomial;
        }
        self.unknown(self.dependence(&polynomial), of)
    }

    pub fn load(&mut self, address: Polynomial, of: Scalar) -> Polynomial {
        let mut dependence = self.dependence(&address) | Dependence::MEMORY;
        if dependence.has(Dependence::VARYING) {
            dependence = dependence | Dependence::DATA;
        }
        self.add(Definition::Load(address), dependence, of)
    }

    /// On integers or booleans.
    pub fn binary(&mut self, op: BinaryOp, a: Polynomial, b: Polynomial, of: Scalar) -> Polynomial {
        let is_bool = of == Scalar::Bool;
        let result = match (op, b.as_constant()) {
            (BinaryOp::Add, _) => a + b,
            (BinaryOp::Sub, _) => a - b,
            (BinaryOp::Mul, _) => a * b,
            (BinaryOp::Shl, Some(bits @ 0..63)) => a * (1i64 << bits),
            (BinaryOp::Shr, Some(bits @ 0..63)) => {
                return self.binary(BinaryOp::Div, a, (1i64 << bits).into(), of);
            }
            (BinaryOp::And, _) if is_bool => a * b,
            (BinaryOp::Or, _) if is_bool => a.clone() + &b - a * b,
            (BinaryOp::Xor, _) if is_bool => a.clone() + &b - a * b * 2,
            (BinaryOp::And, Some(mask))
                if mask.checked_add(1).is_some_and(|size| size > 1 && mask & size == 0) =>
            {
                return self.binary(BinaryOp::Rem, a, (mask + 1).into(), of);
            }
            _ => {
                let dependence = self.dependence(&a) | self.dependence(&b);
                return self.add(Definition::Binary(op, a, b), dependence, of);
            }
        };
        self.bounded(result, of)
    }

    /// On integers.
    pub fn compare(&mut self, op: CompareOp, a: Polynomial, b: Polynomial) -> Polynomial {
        let is_sign_test = op == CompareOp::Lt && b.as_constant() == Some(0);
        let difference = a - b;
        let holds = match (difference.as_constant(), op) {
            (None, _) if is_sign_test => false,
            (None, _) => {
                let dependence = self.dependence(&difference);
                return self.add(Definition::Compare(op, difference), dependence, Scalar::Bool);
            }
            (Some(x), CompareOp::Eq) => x == 0,
            (Some(x), CompareOp::Ne) => x != 0,
            (Some(x), CompareOp::Lt) => x < 0,
            (Some(x), CompareOp::Le) => x <= 0,
            (Some(x), CompareOp::Gt) => x > 0,
            (Some(x), CompareOp::Ge) => x >= 0,
        };
        i64::from(holds).into()
    }

    pub fn select(
        &mut self,
        condition: &Polynomial,
        [a, b]: [Polynomial; 2],
        of: Scalar,
    ) -> Polynomial {
        let [chooses, first, second] = [condition, &a, &b].map(|part| self.dependence(part));
        let moves = |dependence: Dependence| dependence.has(Dependence::VARYING);
        match condition.as_constant() {
            Some(0) => b,
            Some(_) => a,
            None if a == b => a,
            None if of == Scalar::Bool => self.bounded((a - &b) * condition + b, of),
            // A clamp, or a special case for the first or last iteration.
            None if of.is_integer()
                && self.clamps == Clamps::Ignored
                && moves(chooses)
                && !chooses.has(Dependence::DATA)
                && moves(first) != moves(second) =>
            {
                self.has_clamps = true;
                if moves(first) { a } else { b }
            }
            None => {
                self.add(Definition::Select(condition.clone(), a, b), chooses | first | second, of)
            }
        }
    }

    /// Computes a polynomial before the loop, as `i64`, for the iteration with this number. That is
    /// impossible if it needs an inner loop's progress, or a load.
    pub fn emit(
        &self,
        builder: &mut Builder,
        polynomial: &Polynomial,
        iteration: Value,
    ) -> Option<Value> {
        Point { symbols: self, iteration, counters: None, budget: MAX_SIZE }
            .emit(builder, polynomial)
    }

    /// The same, in the first step of each inner loop.
    pub fn emit_first_step(
        &self,
        builder: &mut Builder,
        polynomial: &Polynomial,
        iteration: Value,
    ) -> Option<Value> {
        let counters = Some(builder.index(0));
        Point { symbols: self, iteration, counters, budget: MAX_SIZE }.emit(builder, polynomial)
    }
}

/// Computes polynomials for one point of a loop.
struct Point<'a> {
    symbols: &'a Symbols,
    iteration: Value,
    /// The value of every inner loop's counter.
    counters: Option<Value>,
    /// How many more factors may be computed.
    budget: usize,
}

impl Point<'_> {
    fn emit(&mut self, builder: &mut Builder, polynomial: &Polynomial) -> Option<Value> {
        let mut sum = builder.index(0);
        for (factors, coefficient) in polynomial.terms() {
            let mut product = builder.index(coefficient);
            for symbol in factors {
                self.budget = self.budget.checked_sub(1)?;
                let mut factor = self.symbol(builder, *symbol)?;
                if builder.scalar_of(factor).is_float() {
                    factor = builder.bitcast(factor, bits_of(builder.scalar_of(factor)));
                }
                let factor = builder.convert(factor, Scalar::I64);
                product = builder.mul(product, factor);
            }
            sum = builder.add(sum, product);
        }
        Some(sum)
    }

    fn symbol(&mut self, builder: &mut Builder, symbol: Value) -> Option<Value> {
        let Symbol { definition, operation, .. } = &self.symbols[symbol];
        Some(match definition {
            Definition::Iteration => self.iteration,
            Definition::Counter(_) => self.counters?,
            Definition::Outer(value) | Definition::OuterSlot(value) => *value,
            Definition::OuterLocal(local) => builder.get(*local),
            Definition::Binary(op, a, b) => {
                let (a, b) = (self.emit(builder, a)?, self.emit(builder, b)?);
                builder.binary(*op, a, b)
            }
            Definition::Compare(op, difference) => {
                let difference = self.emit(builder, difference)?;
                builder.compare_with(*op, difference, 0)
            }
            Definition::Select(condition, a, b) => {
                let condition = self.emit(builder, condition)?;
                let condition = builder.convert(condition, Scalar::Bool);
                let (a, b) = (self.emit(builder, a)?, self.emit(builder, b)?);
                builder.select(condition, a, b)
            }
            _ => {
                let Operation { expr, operands, result } = operation.as_ref()?;
                let mut values = Vec::new();
                for (scalar, operand) in operands {
                    let value = self.emit(builder, operand)?;
                    let value = builder.convert(value, bits_of(*scalar));
                    values.push(if scalar.is_float() {
                        builder.bitcast(value, *scalar)
                    } else {
                        value
                    });
                }
                let (mut expr, mut values) = (expr.clone(), values.into_iter());
                expr.operands_mut(|operand| *operand = values.next().unwrap_or(*operand));
                builder.emit(*result, expr)
            }
        })
    }
}

/// The integer type that holds a float's bits. Any other type stands for itself.
fn bits_of(scalar: Scalar) -> Scalar {
    match scalar {
        Scalar::F32 => Scalar::U32,
        Scalar::F64 => Scalar::U64,
        other => other,
    }
}
