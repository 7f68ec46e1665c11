//! The values of one call, and what a condition among them implies.

use hotloop_ir::{BinaryOp, CompareOp, Expr, Function, Scalar, Stmt, UnaryOp, Value};

use crate::form::{Facts, Form, Symbols};
use crate::operations::{Operand, assume_comparison, negated};
use crate::value::Abstract;

/// One call of a function.
pub struct Frame<'a> {
    pub function: &'a Function,
    pub values: Vec<Abstract>,
    pub definitions: Vec<Option<&'a Expr>>,
    /// Tells this chain of calls from others.
    pub path: usize,
}

impl<'a> Frame<'a> {
    pub fn new(function: &'a Function, arguments: &[Abstract], path: usize) -> Self {
        let count = function.value_count();
        let mut frame = Self {
            function,
            values: vec![Abstract::data(true); count],
            definitions: vec![None; count],
            path,
        };
        function
            .parameters
            .iter()
            .zip(arguments)
            .for_each(|(name, value)| frame.set(*name, value.clone()));
        frame
    }

    pub fn get(&self, name: Value) -> &Abstract {
        &self.values[name.index()]
    }

    pub fn set(&mut self, name: Value, value: Abstract) {
        self.values[name.index()] = value;
    }

    pub fn scalar(&self, name: Value) -> Scalar {
        self.function.type_of(name).scalar
    }

    pub fn operand(&self, name: Value) -> Operand<'_> {
        Operand { name, scalar: self.scalar(name), value: self.get(name) }
    }

    pub fn site(&self, stmt: &Stmt) -> usize {
        self.path.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ std::ptr::from_ref(stmt).addr()
    }

    /// Learns that a condition has this truth. Returns false if that is impossible.
    pub fn assume(
        &self,
        symbols: &Symbols,
        facts: &mut Facts,
        condition: Value,
        truth: bool,
    ) -> bool {
        let is_possible = |facts: &mut Facts, form: &Form| {
            assume_comparison(
                symbols,
                facts,
                (CompareOp::Eq, Scalar::I64),
                [form, &i64::from(truth).into()],
            )
        };
        if self.get(condition).form().is_some_and(|form| !is_possible(facts, form)) {
            return false;
        }
        let has = |name: Value, truth: bool| self.get(name).as_constant() == Some(truth.into());
        let mut both = |a, first, b| {
            self.assume(symbols, facts, a, first) && self.assume(symbols, facts, b, truth)
        };
        match self.definitions[condition.index()] {
            Some(&Expr::Binary(op, a, b))
                if op == if truth { BinaryOp::And } else { BinaryOp::Or } =>
            {
                both(a, truth, b)
            }
            Some(&Expr::Binary(BinaryOp::And | BinaryOp::Or, a, b)) if has(a, !truth) => {
                self.assume(symbols, facts, b, truth)
            }
            Some(&Expr::Binary(BinaryOp::And | BinaryOp::Or, a, b)) if has(b, !truth) => {
                self.assume(symbols, facts, a, truth)
            }
            Some(&Expr::Select(chooser, a, b)) if has(b, !truth) => both(chooser, true, a),
            Some(&Expr::Select(chooser, a, b)) if has(a, !truth) => both(chooser, false, b),
            Some(&Expr::Unary(UnaryOp::Not, a)) => self.assume(symbols, facts, a, !truth),
            Some(&Expr::Compare(op, a, b))
                if !self.scalar(a).is_float()
                    && let (Some(left), Some(right)) = (self.get(a).form(), self.get(b).form()) =>
            {
                assume_comparison(
                    symbols,
                    facts,
                    (if truth { op } else { negated(op) }, self.scalar(a)),
                    [left, right],
                )
            }
            _ => true,
        }
    }

    /// The facts on the two sides of a condition, from the true one. A side that is impossible has none.
    pub fn sides(&self, symbols: &Symbols, facts: &Facts, condition: Value) -> [Option<Facts>; 2] {
        [true, false].map(|truth| {
            let mut facts = facts.clone();
            self.assume(symbols, &mut facts, condition, truth).then_some(facts)
        })
    }
}
