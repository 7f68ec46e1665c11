//! Identities that hold for every operand, bit for bit (NaN payloads aside).

use hotloop_ir::{BinaryOp, Expr, Scalar, Type, UnaryOp, Value, evaluate};

use super::forward::Simplifier;

impl Simplifier {
    /// A value that equals `expr` and costs less, if there is one.
    pub(super) fn reduce(&mut self, ty: Type, expr: &Expr) -> Option<Value> {
        match *expr {
            // C promotes the operands of `(x > 0) & (y > 0)` to `int`.
            Expr::Binary(op @ (BinaryOp::And | BinaryOp::Or | BinaryOp::Xor), a, b)
                if let (Some(a), Some(b)) = (self.as_truth(a), self.as_truth(b)) =>
            {
                let truth = self.emit(ty.with_scalar(Scalar::Bool), Expr::Binary(op, a, b));
                Some(self.emit(ty, Expr::Convert(truth)))
            }
            Expr::Binary(op, a, b) => self.binary(ty, op, a, b),
            Expr::Unary(op @ (UnaryOp::Not | UnaryOp::Neg), a) => match *self.definition(a)? {
                Expr::Unary(inner, original) if inner == op => Some(original),
                _ => None,
            },
            Expr::Select(_, a, b) if a == b => Some(a),
            Expr::Select(condition, a, b) => self.select(ty, condition, a, b),
            Expr::Offset(address, bytes) => (self.bits(bytes)? == 0).then_some(address),
            Expr::Bitcast(a) => match self.definition(a) {
                _ if self.builder.type_of(a) == ty => Some(a),
                Some(&Expr::Bitcast(original)) => Some(self.emit(ty, Expr::Bitcast(original))),
                _ => None,
            },
            Expr::Narrow(format, a) => match *self.definition(a)? {
                Expr::Widen(inner, original) if inner == format => Some(original),
                _ => None,
            },
            Expr::Convert(a) => self.convert(ty, a),
            Expr::Compare(op, a, b) if a == b && self.builder.scalar_of(a).is_integer() => {
                let holds = evaluate::compare(op, Scalar::I64, 0, 0);
                Some(self.emit(ty, Expr::Const(holds.into())))
            }
            Expr::Compare(op, a, b) if self.builder.scalar_of(a) == Scalar::F64 => {
                let (a, b) = (self.as_single(a)?, self.as_single(b)?);
                Some(self.emit(ty, Expr::Compare(op, a, b)))
            }
            Expr::Splat(a) => Some(self.emit(ty, Expr::Const(self.bits(a)?))),
            Expr::Any(mask) => Some(self.emit(ty, Expr::Const(self.bits(mask)?))),
            _ => None,
        }
    }

    fn bits(&self, value: Value) -> Option<u64> {
        self.builder.constant_of(value)
    }

    fn binary(&mut self, ty: Type, op: BinaryOp, a: Value, b: Value) -> Option<Value> {
        use BinaryOp::*;
        let commutes = matches!(op, Add | Mul | And | Or | Xor);
        let (a, b) = if commutes && self.bits(a).is_some() { (b, a) } else { (a, b) };
        let (scalar, bits) = (ty.scalar, self.bits(b)?);
        if scalar.is_float() {
            let constant = scalar.to_float(bits);
            let reciprocal = scalar.float_bits(1.0 / constant);
            let is_power_of_two = |x: f64| x.is_normal() && x.to_bits() << 12 == 0;
            return match op {
                Mul | Div if constant == 1.0 => Some(a),
                Add if bits == scalar.float_bits(-0.0) => Some(a),
                Div if is_power_of_two(constant)
                    && is_power_of_two(scalar.to_float(reciprocal)) =>
                {
                    let reciprocal = self.emit(ty, Expr::Const(reciprocal));
                    Some(self.emit(ty, Expr::Binary(Mul, a, reciprocal)))
                }
                _ => None,
            };
        }
        let ones = scalar.truncate(u64::MAX);
        match (op, bits) {
            (Add | Sub | Or | Xor | Shl | Shr, 0) | (Mul | Div, 1) => Some(a),
            (Mul | And, 0) => Some(b),
            (And, _) if bits == ones => Some(a),
            (Or, _) if bits == ones => Some(b),
            _ => None,
        }
    }

    fn select(&mut self, ty: Type, condition: Value, a: Value, b: Value) -> Option<Value> {
        if let Some(bits) = self.bits(condition) {
            return Some(if bits != 0 { a } else { b });
        }
        let (op, other) = match ty.scalar {
            Scalar::Bool if b == condition || self.bits(b) == Some(0) => (BinaryOp::And, a),
            Scalar::Bool if a == condition || self.bits(a) == Some(1) => (BinaryOp::Or, b),
            _ => return None,
        };
        Some(self.emit(ty, Expr::Binary(op, condition, other)))
    }

    fn convert(&mut self, ty: Type, a: Value) -> Option<Value> {
        let middle = self.builder.scalar_of(a);
        match *self.definition(a)? {
            Expr::Convert(original) => {
                let first = self.builder.scalar_of(original);
                let is_exact = match first {
                    Scalar::Bool => middle.is_integer() || middle.is_float(),
                    Scalar::F32 => middle == Scalar::F64,
                    _ if first.is_integer() && middle.is_integer() => {
                        let (inner, outer) = (first.range(), middle.range());
                        outer.0 <= inner.0 && inner.1 <= outer.1
                    }
                    _ => false,
                };
                match ty.scalar {
                    last if !is_exact || last == Scalar::Ptr => None,
                    last if last == first => Some(original),
                    _ => Some(self.emit(ty, Expr::Convert(original))),
                }
            }
            // C promotes `x * 0.5` to double. One operation on singles, rounded to a double and
            // then to a single, gives what the operation on singles gives.
            Expr::Binary(op, a, b) if (middle, ty.scalar) == (Scalar::F64, Scalar::F32) => {
                let (a, b) = (self.as_single(a)?, self.as_single(b)?);
                Some(self.emit(ty, Expr::Binary(op, a, b)))
            }
            _ => None,
        }
    }

    /// The `bool` that this integer was made from.
    fn as_truth(&self, value: Value) -> Option<Value> {
        let &Expr::Convert(original) = self.definition(value)? else { return None };
        let scalars = [original, value].map(|value| self.builder.scalar_of(value));
        (scalars[0] == Scalar::Bool && scalars[1].is_integer()).then_some(original)
    }

    /// An `f32` that equals this `f64`, if that is evident.
    fn as_single(&mut self, value: Value) -> Option<Value> {
        let single = self.builder.type_of(value).with_scalar(Scalar::F32);
        match *self.definition(value)? {
            Expr::Convert(original) if self.builder.type_of(original) == single => Some(original),
            Expr::Const(bits) => {
                let rounded = Scalar::F32.float_bits(f64::from_bits(bits));
                let is_exact = Scalar::F32.to_float(rounded).to_bits() == bits;
                is_exact.then(|| self.emit(single, Expr::Const(rounded)))
            }
            _ => None,
        }
    }
}
