//! The IR's pure operations on abstract values.
//!
//! Constants go through the IR's own evaluator, so they have the compiled code's bits. Linear
//! arithmetic is exact. So are divisions and masks that fall between the digits of a form. A monotonic
//! operation is bounded by its values at the corners of its operands' bounds.

use hotloop_ir::{BinaryOp, CompareOp, Expr, MathFn, Scalar, UnaryOp, Value, evaluate};
use smallvec::SmallVec;

use crate::form::{Bounds, Facts, Form, Hint, Symbols};
use crate::value::{Abstract, Origin, Shape, range_of};

/// Well above the relative error of any math function, in `f32` and in `f64`.
const MATH_ERRORS: [f64; 2] = [1e-5, 1e-13];

#[derive(Clone, Copy)]
pub(crate) struct Operand<'a> {
    pub name: Value,
    pub scalar: Scalar,
    pub value: &'a Abstract,
}

/// Computes at one point of a path.
pub(crate) struct Calculator<'a> {
    pub symbols: &'a mut Symbols,
    pub facts: &'a Facts,
}

impl Calculator<'_> {
    /// Any pure expression but a select.
    pub fn evaluate(&mut self, expr: &Expr, scalar: Scalar, operands: &[Operand]) -> Abstract {
        let varies = operands.iter().any(|it| it.value.varies);
        let constant = |name| {
            let operand = operands.iter().find(|it| it.name == name)?;
            Some((operand.scalar, operand.scalar.truncate(operand.value.as_constant()? as u64)))
        };
        if let Some(bits) = evaluate::lane(expr, scalar, constant) {
            return Abstract::from_bits(scalar, bits, varies);
        }
        let is_data = operands.iter().any(|it| it.value.is_data());
        let private = |operand: &Operand| {
            let sites = operand.value.sites(operand.scalar).filter(|it| !it.is_empty())?;
            Some(Abstract { shape: Shape::Opaque(Origin::Private { sites, is_data }), varies })
        };
        if operands.iter().any(|it| it.value.is_opaque()) {
            let keeps_base = matches!(expr, Expr::Offset(..))
                || (matches!(expr, Expr::Convert(_)) && scalar.bytes() == 8);
            return match private(&operands[0]).filter(|_| keeps_base) {
                Some(pointer) => pointer,
                None if is_data => on_data(expr, scalar, operands, varies),
                None if keeps_base => Abstract { shape: Shape::Opaque(Origin::Stray), varies },
                None => Abstract::any(self.symbols, scalar, varies),
            };
        }
        let has_float = scalar.is_float() || operands.iter().any(|it| it.scalar.is_float());
        let shape = match expr {
            Expr::Math(function, _) => self.math(*function, scalar, operands),
            _ if has_float => self.at_corners(expr, scalar, operands),
            _ => match self.exactly(expr, scalar, operands) {
                Some(form) => {
                    range_of(scalar).contains(self.bounds(&form)).then_some(Shape::Form(form))
                }
                None => self.at_corners(expr, scalar, operands),
            },
        };
        // A form's constant names its block, so a far offset must not carry it into another.
        let stays = |result: &Abstract| {
            let base = operands.first().filter(|_| matches!(expr, Expr::Offset(..)));
            let block = base.and_then(|it| it.value.block(scalar));
            block.is_none() || block == result.block(scalar)
        };
        match shape.map(|shape| Abstract { shape, varies }).filter(stays) {
            Some(result) => result,
            None => operands
                .first()
                .filter(|_| scalar == Scalar::Ptr)
                .and_then(private)
                .unwrap_or_else(|| Abstract::any(self.symbols, scalar, varies)),
        }
    }

    fn bounds(&self, form: &Form) -> Bounds {
        self.facts.bounds(self.symbols, form)
    }

    /// An operation on integers, before it wraps.
    fn exactly(&mut self, expr: &Expr, scalar: Scalar, operands: &[Operand]) -> Option<Form> {
        let (from, a) = (operands.first()?.scalar, operands[0].value.form()?);
        let b = operands.get(1).and_then(|it| it.value.form());
        match (expr, b) {
            (Expr::Offset(..), Some(b)) => a.plus(b, 1),
            (Expr::Binary(op, ..), Some(b)) => self.binary(*op, scalar, a, b),
            (Expr::Compare(op, ..), Some(b)) => Some(self.compare(*op, from, a, b)),
            (Expr::Convert(_), _) if scalar == Scalar::Bool => {
                Some(self.compare(CompareOp::Ne, from, a, &0.into()))
            }
            (Expr::Convert(_) | Expr::Bitcast(_), _) => Some(a.clone()),
            (Expr::Unary(UnaryOp::Neg, _), _) => a.times(-1),
            (Expr::Unary(UnaryOp::Not, _), _) => {
                let ones = Abstract::from_bits(scalar, u64::MAX, false);
                ones.form()?.minus(a)
            }
            (Expr::Unary(UnaryOp::Abs, _), _) if scalar.is_signed() => match self.bounds(a) {
                Bounds { low: 0.., .. } => Some(a.clone()),
                Bounds { high: ..=0, .. } => a.times(-1),
                Bounds { low, high } => self.within(Bounds::new(0, high.max(-low))),
            },
            _ => None,
        }
    }

    fn within(&mut self, bounds: Bounds) -> Option<Form> {
        Bounds::WORD.contains(bounds).then(|| self.symbols.approximate(bounds))
    }

    /// The value of a form that has only one on this path.
    fn only_value(&self, form: &Form) -> Option<i64> {
        form.as_constant().or_else(|| {
            let bounds = self.bounds(form);
            bounds.is_point().then_some(bounds.low as i64)
        })
    }

    fn binary(&mut self, op: BinaryOp, scalar: Scalar, a: &Form, b: &Form) -> Option<Form> {
        use BinaryOp::*;
        match op {
            Add => return a.plus(b, 1),
            Sub => return a.minus(b),
            Mul | And | Or | Xor if a.terms.is_empty() && !b.terms.is_empty() => {
                return self.binary(op, scalar, b, a);
            }
            _ => {}
        }
        let (left, right) = (self.bounds(a), self.bounds(b));
        let is_count = |bits: i64| (0..i64::from(scalar.bits()).min(63)).contains(&bits);
        let exact = match (op, self.only_value(b)) {
            (Mul, Some(factor)) => return a.times(factor),
            (Shl, Some(bits)) if is_count(bits) => return a.times(1 << bits),
            (Shr, Some(bits)) if is_count(bits) && (scalar.is_signed() || left.low >= 0) => {
                self.divide(a, 1 << bits).map(|it| it.0)
            }
            (Div, Some(divisor @ 1..)) if left.low >= 0 => self.divide(a, divisor).map(|it| it.0),
            (Rem, Some(divisor @ 1..)) if left.low >= 0 => self.divide(a, divisor).map(|it| it.1),
            (And, Some(mask)) => self.mask(a, mask),
            (Or | Xor, Some(mask)) if let Some(both) = self.mask(a, mask) => {
                a.shifted(mask)?.plus(&both, if op == Or { -1 } else { -2 })
            }
            (Or | Xor, _) if is_above(a, right) || is_above(b, left) => a.plus(b, 1),
            _ => None,
        };
        let ones = |most: i128| (1 << (128 - most.leading_zeros())) - 1;
        exact.or_else(|| {
            let bounds = match (op, left.low >= 0, right.low >= 0) {
                (Rem, true, true) => Bounds::new(0, left.high.min(right.high - 1).max(0)),
                (Rem, false, true) => {
                    let most = (right.high - 1).max(0);
                    Bounds::new(if scalar.is_signed() { -most } else { 0 }, most)
                }
                (And, true, true) => Bounds::new(0, left.high.min(right.high)),
                (And, true, false) => Bounds::new(0, left.high),
                (And, false, true) => Bounds::new(0, right.high),
                (Or | Xor, true, true) => Bounds::new(0, ones(left.high.max(right.high))),
                _ => return None,
            };
            // A condition is narrowed through its definition, so nothing is lost yet.
            match scalar == Scalar::Bool && !bounds.is_point() {
                true => Some(Form::symbol(self.symbols.add(bounds))),
                false => self.within(bounds),
            }
        })
    }

    /// `a & mask`, if the mask is one run of bits.
    fn mask(&mut self, a: &Form, mask: i64) -> Option<Form> {
        if mask == 0 {
            return Some(0.into());
        }
        let lowest = mask & mask.checked_neg()?;
        let above = match mask.checked_add(lowest)? {
            0 => a.clone(),
            end if end > 0 && end.count_ones() == 1 => self.divide(a, end)?.1,
            _ => return None,
        };
        above.minus(&self.divide(a, lowest)?.1)
    }

    /// The quotient, rounded down, and the remainder, if both are linear. `divisor` is positive.
    pub fn divide(&mut self, form: &Form, divisor: i64) -> Option<(Form, Form)> {
        let (mut quotient, mut rest) = (Form::default(), Form::from(form.constant));
        for &(symbol, coefficient) in &form.terms {
            match coefficient % divisor {
                0 => quotient.terms.push((symbol, coefficient / divisor)),
                _ => rest.terms.push((symbol, coefficient)),
            }
        }
        let bounds = self.bounds(&rest);
        let [low, high] = [bounds.low, bounds.high].map(|end| end.div_euclid(divisor.into()));
        if low != high {
            self.hint_at_digits(&rest, divisor);
            return None;
        }
        quotient.constant = i64::try_from(low).ok()?;
        Some((quotient.clone(), rest.plus(&quotient.constant.into(), -divisor)?))
    }

    /// Suggests how the iterations could be numbered so that `form` divides.
    fn hint_at_digits(&mut self, form: &Form, divisor: i64) {
        let top = self.symbols.digits - 1;
        let found = form.terms.iter().rfind(|term| term.0 <= top && divisor % term.1 == 0);
        let Some(&(digit, coefficient)) = found else { return };
        let (size, values) = (coefficient.abs(), self.symbols.bounds(digit).high as i64 + 1);
        let (radix, phase) = (divisor / size, form.constant.rem_euclid(divisor) / size);
        // The first value of the digit at which a new quotient begins.
        let first = if coefficient > 0 { radix - phase } else { phase + 1 } % radix;
        let hint = match (first, values % radix) {
            (0, 0) if values > radix => Hint::Split { digit, radix },
            (0, left) if digit == top && values > radix => Hint::Cut(values - left),
            (1.., _) if digit == top && first < values => Hint::Cut(first),
            _ => return,
        };
        self.symbols.hint(hint);
    }

    fn compare(&mut self, op: CompareOp, scalar: Scalar, a: &Form, b: &Form) -> Form {
        let truth = a.minus(b).and_then(|difference| {
            let mut bounds = self.bounds(&difference);
            if !scalar.is_signed() && !matches!(op, CompareOp::Eq | CompareOp::Ne) {
                let sign = |it: Bounds| ((it.low < 0) == (it.high < 0)).then_some(it.low < 0);
                match (sign(self.bounds(a))?, sign(self.bounds(b))?) {
                    (true, false) => bounds = Bounds::point(1),
                    (false, true) => bounds = Bounds::point(-1),
                    _ => {}
                }
            }
            let signs = [
                bounds.low.signum(),
                0.clamp(bounds.low, bounds.high).signum(),
                bounds.high.signum(),
            ];
            let truths = signs.map(|sign| evaluate::compare(op, Scalar::I64, sign as u64, 0));
            (truths == [truths[0]; 3]).then_some(truths[0])
        });
        truth.map_or_else(
            || Form::symbol(self.symbols.add(Bounds::new(0, 1))),
            |it| i64::from(it).into(),
        )
    }

    /// The bits of an operand's least and greatest values.
    fn ends(&self, operand: &Operand) -> Option<[u64; 2]> {
        let Operand { scalar, value, .. } = *operand;
        if scalar.is_float() {
            return Some(value.floats(scalar)?.map(|end| scalar.float_bits(end)));
        }
        let Bounds { low, high } = self.bounds(value.form()?);
        let is_ordered =
            (scalar.is_signed() || low >= 0) && range_of(scalar).contains(Bounds { low, high });
        is_ordered.then(|| [low, high].map(|end| scalar.truncate(end as u64)))
    }

    /// Bounds an operation that is monotonic in each operand.
    fn at_corners(&mut self, expr: &Expr, scalar: Scalar, operands: &[Operand]) -> Option<Shape> {
        let (from, first) = (operands.first()?.scalar, self.ends(&operands[0])?);
        let second = operands.get(1).map_or(Some(first), |it| self.ends(it))?;
        let corners = [0, 1, 2, 3].map(|corner| (first[corner / 2], second[corner % 2]));
        let keeps_sign = |ends: [u64; 2]| {
            [CompareOp::Lt, CompareOp::Gt]
                .iter()
                .any(|op| ends.iter().all(|end| evaluate::compare(*op, from, *end, 0)))
        };
        let mut results = SmallVec::<[u64; 4]>::new();
        for (a, b) in corners {
            results.push(match expr {
                Expr::Binary(BinaryOp::Div, ..) if !keeps_sign(second) => return None,
                Expr::Binary(op, ..) if !scalar.is_float() => {
                    let (a, b) = (scalar.to_integer(a), scalar.to_integer(b));
                    let exact = match op {
                        BinaryOp::Mul => a * b,
                        BinaryOp::Div => a / b,
                        BinaryOp::Shl if (0..63).contains(&b) => a << b,
                        BinaryOp::Shr if (0..64).contains(&b) => a >> b,
                        _ => return None,
                    };
                    range_of(scalar)
                        .contains(Bounds::point(exact))
                        .then_some(scalar.truncate(exact as u64))?
                }
                Expr::Binary(BinaryOp::CopySign, ..)
                | Expr::Compare(CompareOp::Eq | CompareOp::Ne, ..) => return None,
                Expr::Binary(op, ..) => evaluate::binary(*op, scalar, a, b),
                Expr::Compare(op, ..) if from.is_float() => {
                    evaluate::compare(*op, from, a, b).into()
                }
                Expr::Unary(UnaryOp::Abs, _) if !keeps_sign(first) => return None,
                Expr::Unary(op, _) if scalar.is_float() => evaluate::unary(*op, scalar, a),
                Expr::Convert(_) | Expr::ConvertOrLeast(_) if scalar != Scalar::Bool => {
                    let fits =
                        || range_of(scalar).contains(Bounds::point(from.to_float(a) as i128));
                    (scalar.is_float()
                        || (from.is_float()
                            && fits()
                            && (scalar.is_signed() || from.to_float(a) >= 0.0)))
                        .then(|| evaluate::convert(from, scalar, a))?
                }
                _ => return None,
            });
        }
        if !scalar.is_float() {
            let each = results.iter().map(|bits| Bounds::point(scalar.to_integer(*bits)));
            return self.within(each.reduce(Bounds::hull)?).map(Shape::Form);
        }
        let floats = results.iter().map(|bits| scalar.to_float(*bits));
        self.symbols.losses.approximations += 1;
        floats.clone().all(f64::is_finite).then(|| {
            Shape::Floats(
                floats.clone().fold(f64::INFINITY, f64::min),
                floats.fold(f64::NEG_INFINITY, f64::max),
            )
        })
    }

    /// The compiled formula may round otherwise than the library's routine, so most results are
    /// narrow bounds.
    fn math(&mut self, function: MathFn, scalar: Scalar, operands: &[Operand]) -> Option<Shape> {
        let mut arguments = [0.0; 2];
        for (argument, operand) in arguments.iter_mut().zip(operands) {
            let bits = operand.value.as_constant().filter(|_| operand.scalar.is_float())?;
            *argument = operand.scalar.to_float(bits as u64);
        }
        let result = function.routine()?(arguments[0], arguments[1]);
        if matches!(function, MathFn::Round | MathFn::Fmin | MathFn::Fmax | MathFn::Fmod) {
            return Some(Shape::Form((scalar.float_bits(result) as i64).into()));
        }
        let error = (result.abs() + 1.0) * MATH_ERRORS[usize::from(scalar == Scalar::F64)];
        self.symbols.losses.approximations += 1;
        scalar.is_float().then_some(Shape::Floats(result - error, result + error))
    }
}

/// Whether all the bits of `form` lie above those of any value within `bounds`.
fn is_above(form: &Form, bounds: Bounds) -> bool {
    let bits = form.terms.iter().fold(form.constant, |all, term| all | term.1);
    bounds.low >= 0 && bounds.high < 1 << bits.trailing_zeros()
}

/// An operation of which some operand is data.
fn on_data(expr: &Expr, scalar: Scalar, operands: &[Operand], varies: bool) -> Abstract {
    let has = |wanted: i64| operands.iter().any(|it| it.value.as_constant() == Some(wanted));
    let origins = || {
        operands.iter().filter_map(|it| {
            if let Shape::Opaque(origin) = it.value.shape { Some(origin) } else { None }
        })
    };
    let one_thread =
        |wanted| origins().find(|it| matches!(it, Origin::OneThread(truth, _) if *truth == wanted));
    let number = operands.iter().find_map(|it| it.value.as_constant().filter(|_| !it.value.varies));
    let is_bool = scalar == Scalar::Bool;
    let origin = match (expr, origins().next()) {
        (Expr::Binary(BinaryOp::And, ..), _) if has(0) => return Abstract::of(0, varies),
        (Expr::Binary(BinaryOp::Or, ..), _) if is_bool && has(1) => return Abstract::of(1, varies),
        (Expr::Binary(op @ (BinaryOp::And | BinaryOp::Or), ..), _) if is_bool => {
            one_thread(*op == BinaryOp::And)
        }
        (Expr::Convert(_), Some(Origin::Thread)) if is_bool => Some(Origin::OneThread(false, 0)),
        (Expr::Convert(_), Some(Origin::Private { .. })) => None,
        (Expr::Convert(_), origin) => origin,
        (Expr::Unary(UnaryOp::Not, _), Some(Origin::OneThread(truth, number))) if is_bool => {
            Some(Origin::OneThread(!truth, number))
        }
        (Expr::Compare(op @ (CompareOp::Eq | CompareOp::Ne), ..), Some(Origin::Thread)) => {
            number.map(|number| Origin::OneThread(*op == CompareOp::Eq, number))
        }
        (Expr::Compare(CompareOp::Ne, ..), origin @ Some(Origin::OneThread(..))) if has(0) => {
            origin
        }
        _ => None,
    };
    Abstract { shape: Shape::Opaque(origin.unwrap_or(Origin::Data)), varies }
}

/// Learns that `a op b`. Returns false if that is impossible.
pub(crate) fn assume_comparison(
    symbols: &Symbols,
    facts: &mut Facts,
    (op, scalar): (CompareOp, Scalar),
    [a, b]: [&Form; 2],
) -> bool {
    let at_least = |facts: &mut Facts, a: &Form, b: &Form, margin: i64| {
        a.minus(b).and_then(|it| it.shifted(-margin)).is_none_or(|it| facts.assume(symbols, &it))
    };
    let (small, large, margin) = match op {
        CompareOp::Eq => return at_least(facts, a, b, 0) && at_least(facts, b, a, 0),
        CompareOp::Ne => {
            return match a.minus(b).map(|difference| facts.bounds(symbols, &difference)) {
                Some(Bounds { low: 0, .. }) => at_least(facts, a, b, 1),
                Some(Bounds { high: 0, .. }) => at_least(facts, b, a, 1),
                _ => true,
            };
        }
        CompareOp::Lt => (a, b, 1),
        CompareOp::Le => (a, b, 0),
        CompareOp::Gt => (b, a, 1),
        CompareOp::Ge => (b, a, 0),
    };
    if scalar.is_signed() {
        return at_least(facts, large, small, margin);
    }
    // An unsigned number with its top bit set is a negative form, and tells nothing as a limit.
    facts.bounds(symbols, large).low < 0
        || (facts.assume(symbols, small) && at_least(facts, large, small, margin))
}

/// The comparison of integers that holds where `op` does not.
pub(crate) fn negated(op: CompareOp) -> CompareOp {
    match op {
        CompareOp::Eq => CompareOp::Ne,
        CompareOp::Ne => CompareOp::Eq,
        CompareOp::Lt => CompareOp::Ge,
        CompareOp::Le => CompareOp::Gt,
        CompareOp::Gt => CompareOp::Le,
        CompareOp::Ge => CompareOp::Lt,
    }
}
