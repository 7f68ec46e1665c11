//! A small language for writing math functions as formulas.
//!
//! Arithmetic on a [`Real`], [`Bits`] or [`Mask`] appends IR to the function being built. A
//! `Real` knows its precision, and a Rust number beside it takes that precision, so one formula
//! serves both. Nothing is fused or reordered unless the formula says so.

mod bits;
mod real;
mod wide;

use std::cell::RefCell;

use crate::{BinaryOp, Builder, CompareOp, Expr, Scalar, Stmt, UnaryOp, Value};

pub use bits::{Bits, Integer};
pub use real::{Operand, Real};
pub use wide::Wide;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether formulas may use `Expr::Fma`.
    pub fma: bool,
    /// Whether the user has traded accuracy for speed. Special values are the same either way.
    pub fast: bool,
}

/// A polynomial, lowest power first, or the parts of a constant, largest first.
pub struct Coefficients {
    /// Each is exactly an `f32`.
    pub single: &'static [f64],
    pub double: &'static [f64],
}

impl Coefficients {
    pub fn without_first(&self) -> Self {
        let rest = |terms: &'static [f64]| terms.get(1..).unwrap_or_default();
        Self { single: rest(self.single), double: rest(self.double) }
    }
}

/// Where formulas go.
pub struct Emitter<'a> {
    builder: RefCell<&'a mut Builder>,
    options: Options,
}

impl<'a> Emitter<'a> {
    pub fn new(builder: &'a mut Builder, options: Options) -> Self {
        Self { builder: RefCell::new(builder), options }
    }

    pub fn real(&'a self, value: Value) -> Real<'a> {
        Real(Node { emitter: self, value })
    }

    /// `build` must not compute on formulas, since it holds the builder.
    pub fn with<T>(&self, build: impl FnOnce(&mut Builder) -> T) -> T {
        build(&mut self.builder.borrow_mut())
    }
}

/// A value of any type, with the means to compute on it.
#[derive(Clone, Copy)]
struct Node<'a> {
    emitter: &'a Emitter<'a>,
    value: Value,
}

impl Node<'_> {
    fn with<T>(self, build: impl FnOnce(&mut Builder) -> T) -> T {
        self.emitter.with(build)
    }

    fn derive(self, build: impl FnOnce(&mut Builder) -> Value) -> Self {
        Self { value: self.with(build), ..self }
    }

    fn scalar(self) -> Scalar {
        self.with(|builder| builder.scalar_of(self.value))
    }

    fn known(self) -> Option<u64> {
        self.with(|builder| builder.constant_of(self.value))
    }

    fn emit(self, scalar: Scalar, expr: Expr) -> Self {
        self.derive(|builder| builder.emit(scalar, expr))
    }

    fn unary(self, op: UnaryOp) -> Self {
        self.derive(|builder| builder.unary(op, self.value))
    }

    fn binary(self, op: BinaryOp, other: Self) -> Self {
        self.derive(|builder| builder.binary(op, self.value, other.value))
    }

    fn compare(self, op: CompareOp, other: Self) -> Self {
        self.derive(|builder| builder.compare(op, self.value, other.value))
    }

    fn convert(self, to: Scalar) -> Self {
        self.derive(|builder| builder.convert(self.value, to))
    }

    fn bitcast(self, to: Scalar) -> Self {
        self.derive(|builder| builder.bitcast(self.value, to))
    }
}

/// The result of a comparison.
#[derive(Clone, Copy)]
pub struct Mask<'a>(Node<'a>);

impl<'a> Mask<'a> {
    /// Computes both and keeps one. At least one must be a [`Real`], to give the precision.
    pub fn select<A, B>(self, then: A, otherwise: B) -> Real<'a>
    where
        (A, B): Alternatives<'a>,
    {
        let (then, otherwise) = (then, otherwise).reals();
        match self.0.known() {
            Some(0) => otherwise,
            Some(_) => then,
            None => {
                Real(self.0.derive(|b| b.select(self.0.value, then.0.value, otherwise.0.value)))
            }
        }
    }

    /// Computes only the one that is chosen, in a branch.
    pub fn choose<const N: usize>(
        self,
        then: impl FnOnce() -> [Real<'a>; N],
        otherwise: impl FnOnce() -> [Real<'a>; N],
    ) -> [Real<'a>; N] {
        let node = self.0;
        if let Some(holds) = node.known() {
            return if holds == 0 { otherwise() } else { then() };
        }
        node.with(Builder::open);
        let first = then();
        let mut then = node.with(Builder::close);
        let locals = first.map(|it| it.constant(0.0)).map(|it| node.with(|b| b.var(it.value())));
        then.extend(locals.iter().zip(first).map(|(local, it)| Stmt::Set(*local, it.value())));
        node.with(Builder::open);
        for (local, value) in locals.iter().zip(otherwise()) {
            node.with(|builder| builder.set(*local, value.value()));
        }
        node.with(|builder| {
            let otherwise = builder.close();
            builder.push(Stmt::If { condition: node.value, then, otherwise });
        });
        locals.map(|local| Real(node.derive(|builder| builder.get(local))))
    }

    /// Replaces `values` with what `compute` returns, in an out-of-line branch that vector code
    /// skips when no lane takes it. What `compute` defines is not visible afterwards.
    pub fn replace<const N: usize>(
        self,
        values: [Real<'a>; N],
        compute: impl FnOnce() -> [Real<'a>; N],
    ) -> [Real<'a>; N] {
        let node = self.0;
        if let Some(taken) = node.known() {
            return if taken == 0 { values } else { compute() };
        }
        let locals = values.map(|value| node.with(|builder| builder.var(value.value())));
        node.with(|builder| {
            builder.open();
            builder.push(Stmt::Rare);
        });
        let replacements = compute();
        node.with(|builder| {
            for (local, replacement) in locals.iter().zip(replacements) {
                builder.set(*local, replacement.value());
            }
            let then = builder.close();
            builder.push(Stmt::If { condition: node.value, then, otherwise: Vec::new() });
        });
        locals.map(|local| Real(node.derive(|builder| builder.get(local))))
    }
}

/// The two arms of a [`Mask::select`].
pub trait Alternatives<'a> {
    fn reals(self) -> (Real<'a>, Real<'a>);
}

impl<'a, B: Operand<'a>> Alternatives<'a> for (Real<'a>, B) {
    fn reals(self) -> (Real<'a>, Real<'a>) {
        (self.0, self.1.beside(self.0))
    }
}

impl<'a> Alternatives<'a> for (f64, Real<'a>) {
    fn reals(self) -> (Real<'a>, Real<'a>) {
        (self.1.constant(self.0), self.1)
    }
}

impl std::ops::BitAnd for Mask<'_> {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0.binary(BinaryOp::And, other.0))
    }
}

impl std::ops::BitOr for Mask<'_> {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0.binary(BinaryOp::Or, other.0))
    }
}

impl std::ops::Not for Mask<'_> {
    type Output = Self;

    fn not(self) -> Self {
        Self(self.0.unary(UnaryOp::Not))
    }
}
