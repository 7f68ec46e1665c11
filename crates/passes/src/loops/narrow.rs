//! Computes on small integers in narrow types, so that a register holds more lanes.
//!
//! Python's arithmetic on bytes has 64 bits. Each value gets an interval, from the types that it was
//! loaded as and the operations since. An operation whose operands and result all fit a narrower
//! type gives the same number in that type. The simplifier then cancels the conversions between two
//! such operations.
//!
//! ```text
//! sum: i64 = i64(a[i]) + i64(b[i])    =>    sum: i64 = i64(i16(a[i]) + i16(b[i]))
//! ```

use hotloop_ir::{BinaryOp, Block, Builder, Expr, Local, Scalar, Stmt, UnaryOp, Value};
use rustc_hash::FxHashMap;

use super::carried::assigned;
use super::unchecked::prune;

/// The least and the greatest value of an integer.
pub(super) type Interval = (i128, i128);

/// The narrowest type that is worth computing in and that holds an interval.
fn narrowest((low, high): Interval) -> Option<Scalar> {
    [Scalar::I16, Scalar::I32].into_iter().find(|it| it.range().0 <= low && high <= it.range().1)
}

fn union(a: Interval, b: Interval) -> Interval {
    (a.0.min(b.0), a.1.max(b.1))
}

/// Rewrites a block, and knows the intervals at its end.
#[derive(Default)]
pub(super) struct Narrower {
    values: FxHashMap<Value, Interval>,
    /// For each local, an interval that covers all that it has been set to.
    locals: FxHashMap<Local, Interval>,
    /// The narrow values that others were widened from.
    sources: FxHashMap<Value, Value>,
}

impl Narrower {
    /// Says what `local` holds as the block starts.
    pub fn start_at(&mut self, local: Local, number: i128) {
        self.locals.insert(local, (number, number));
    }

    pub fn interval_of(&self, local: Local) -> Option<Interval> {
        self.locals.get(&local).copied()
    }

    pub fn rewrite(&mut self, builder: &mut Builder, block: Block) -> Block {
        let mut block = self.block(builder, block);
        prune(&mut block, &mut Default::default());
        block
    }

    fn block(&mut self, builder: &mut Builder, block: Block) -> Block {
        builder.block(|builder| block.into_iter().for_each(|stmt| self.statement(builder, stmt)))
    }

    fn statement(&mut self, builder: &mut Builder, mut stmt: Stmt) {
        match stmt {
            Stmt::Let(value, ref mut expr) => {
                let interval = self.evaluate(builder, builder.scalar_of(value), expr);
                self.values.extend(interval.map(|interval| (value, interval)));
                if let Some(narrow) = self.narrowed(builder, value, expr) {
                    *expr = narrow;
                }
            }
            Stmt::Var(local, value) => {
                self.locals.extend(self.interval(builder, value).map(|known| (local, known)));
            }
            Stmt::Set(local, value) => {
                let both = self.locals.remove(&local).zip(self.interval(builder, value));
                self.locals.extend(both.map(|(before, new)| (local, union(before, new))));
            }
            _ if stmt.is_loop() => {
                let carried = assigned(std::slice::from_ref(&stmt));
                self.locals.retain(|local, _| !carried.contains(local));
            }
            _ => {}
        }
        for inner in stmt.blocks_mut() {
            *inner = self.block(builder, std::mem::take(inner));
        }
        builder.push(stmt);
    }

    fn interval(&self, builder: &Builder, value: Value) -> Option<Interval> {
        let scalar = builder.scalar_of(value);
        match builder.constant_of(value) {
            _ if scalar == Scalar::Bool => Some((0, 1)),
            _ if !scalar.is_integer() => None,
            Some(bits) => Some((scalar.to_integer(bits), scalar.to_integer(bits))),
            None => Some(self.values.get(&value).copied().unwrap_or(scalar.range())),
        }
    }

    /// The interval of an integer expression, if it is known not to wrap.
    fn evaluate(&self, builder: &Builder, scalar: Scalar, expr: &Expr) -> Option<Interval> {
        let of = |value| self.interval(builder, value);
        let (low, high) = match *expr {
            _ if !scalar.is_integer() => return None,
            Expr::Get(local) => self.interval_of(local)?,
            Expr::Convert(a) => of(a)?,
            Expr::Select(_, a, b) => union(of(a)?, of(b)?),
            Expr::Unary(UnaryOp::Neg, a) => (-of(a)?.1, -of(a)?.0),
            Expr::Unary(UnaryOp::Abs, a) => (0, of(a)?.1.max(-of(a)?.0)),
            Expr::Binary(op, a, b) => binary(op, of(a)?, of(b)?)?,
            _ => return None,
        };
        (scalar.range().0 <= low && high <= scalar.range().1).then_some((low, high))
    }

    /// Emits the operation in a narrow type, and returns what `value` then is.
    fn narrowed(&mut self, builder: &mut Builder, value: Value, expr: &Expr) -> Option<Expr> {
        let (mut operands, mut needed) = (Vec::new(), self.interval(builder, value)?);
        match *expr {
            Expr::Convert(a) => {
                let source = self.source(a);
                if self.values.contains_key(&value) {
                    self.sources.insert(value, source);
                }
                let is_same = builder.scalar_of(source) == builder.scalar_of(value);
                return Some(if is_same { Expr::Bitcast(source) } else { Expr::Convert(source) });
            }
            Expr::Unary(_, a) if self.values.contains_key(&value) => operands.push(a),
            Expr::Binary(_, a, b) | Expr::Select(_, a, b) if self.values.contains_key(&value) => {
                operands.extend([a, b])
            }
            Expr::Compare(_, a, b) => operands.extend([a, b]),
            _ => return None,
        }
        for operand in &operands {
            needed = union(needed, self.interval(builder, *operand)?);
        }
        let to =
            narrowest(needed).filter(|it| it.bytes() < builder.scalar_of(operands[0]).bytes())?;
        let mut narrow = expr.clone();
        narrow.operands_mut(|operand| {
            if operands.contains(operand) {
                *operand = builder.convert(self.source(*operand), to);
            }
        });
        if matches!(expr, Expr::Compare(..)) {
            return Some(narrow);
        }
        let result = builder.emit(to, narrow);
        self.sources.insert(value, result);
        Some(Expr::Convert(result))
    }

    /// The narrowest value that is known to be the same number.
    fn source(&self, value: Value) -> Value {
        self.sources.get(&value).copied().unwrap_or(value)
    }
}

fn binary(op: BinaryOp, a: Interval, b: Interval) -> Option<Interval> {
    let corners = |apply: fn(i128, i128) -> Option<i128>| {
        let all = [apply(a.0, b.0)?, apply(a.0, b.1)?, apply(a.1, b.0)?, apply(a.1, b.1)?];
        all.into_iter().min().zip(all.into_iter().max())
    };
    let is_short_shift = 0 <= b.0 && b.1 < 15;
    match op {
        BinaryOp::Add => corners(i128::checked_add),
        BinaryOp::Sub => corners(i128::checked_sub),
        BinaryOp::Mul => corners(i128::checked_mul),
        BinaryOp::Div if b.0 > 0 => corners(i128::checked_div),
        BinaryOp::Rem if b.0 > 0 => Some((a.0.clamp(1 - b.1, 0), a.1.clamp(0, b.1 - 1))),
        BinaryOp::Shl if is_short_shift => corners(|a, b| Some(a << b)),
        BinaryOp::Shr if is_short_shift => corners(|a, b| Some(a >> b)),
        BinaryOp::And if b.0 >= 0 => Some((0, b.1)),
        BinaryOp::And | BinaryOp::Or | BinaryOp::Xor => {
            let most = union(a, b).1.max(-1 - union(a, b).0);
            let ones = (most.unsigned_abs() + 1).next_power_of_two() as i128 - 1;
            Some((if a.0.min(b.0) < 0 { -1 - ones } else { 0 }, ones))
        }
        _ => None,
    }
}
