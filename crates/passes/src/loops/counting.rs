//! Makes a counted loop of a C loop that counts up by one to a limit which does not change.
//!
//! The loop runs the same iterations, and still sets its counter. If a narrow counter can never reach
//! the limit, it wraps as before, and the loop gets an end that no run will see.
//!
//! ```text
//! loop {                             for index in i..n {
//!   if !(i < n) { break }      =>      use a[i32(index)]
//!   use a[i]; i += 1                   i = i32(index) + 1
//! }                                  }
//! ```

use hotloop_ir::visit::{any, walk, walk_mut};
use hotloop_ir::{
    BinaryOp, Block, Builder, CompareOp, Expr, For, Function, Label, Local, Scalar, Schedule, Stmt,
    UnaryOp, Value,
};

use crate::control::contains;
use crate::hoist;

const NEVER: i64 = i64::MAX / 2;

/// Converts the loops of a kernel that lie outside its loops in lanes.
pub(super) fn convert(function: &mut Function) {
    fn has_any(block: &[Stmt]) -> bool {
        let is_or_has =
            |it: &Stmt| matches!(it, Stmt::Loop { .. }) || it.blocks().any(|it| has_any(it));
        block.iter().any(|stmt| !is_in_lanes(stmt) && is_or_has(stmt))
    }
    if has_any(&function.body) {
        hoist::function(function);
        let (mut builder, body) = Builder::resume(std::mem::take(function));
        block(&mut builder, body);
        *function = builder.finish();
    }
}

fn is_in_lanes(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::For(each) if each.schedule == Schedule::Independent)
}

fn block(builder: &mut Builder, statements: Block) {
    for mut stmt in statements {
        if !is_in_lanes(&stmt) {
            for inner in stmt.blocks_mut() {
                *inner = builder.block(|builder| block(builder, std::mem::take(inner)));
            }
        }
        match stmt {
            Stmt::Loop { label, body }
                if let Some(counter) = Counter::find(builder, label, &body) =>
            {
                counter.emit(builder, label, body)
            }
            _ => builder.push(stmt),
        }
    }
}

struct Counter {
    local: Local,
    limit: Value,
    /// Where in the body the test is.
    position: usize,
}

impl Counter {
    fn find(builder: &Builder, label: Label, body: &Block) -> Option<Self> {
        let definition = |wanted: Value| {
            body.iter().find_map(|stmt| match stmt {
                Stmt::Let(value, expr) if *value == wanted => Some(expr),
                _ => None,
            })
        };
        let position = body.iter().position(|stmt| !matches!(stmt, Stmt::Let(..)))?;
        let (Stmt::If { condition, then, otherwise }, &Stmt::Set(local, next)) =
            (&body[position], body.last()?)
        else {
            return None;
        };
        let &Expr::Unary(UnaryOp::Not, goes_on) = definition(*condition)? else { return None };
        let &Expr::Compare(CompareOp::Lt, compared, limit) = definition(goes_on)? else {
            return None;
        };
        let &Expr::Binary(BinaryOp::Add, current, step) = definition(next)? else { return None };
        let is_widened = builder.scalar_of(compared) == Scalar::I64
            && definition(compared) == Some(&Expr::Convert(current));
        let mut sets = 0;
        walk(body, &mut |stmt| {
            sets += usize::from(matches!(stmt, Stmt::Set(set, _) if *set == local))
        });
        let is_counter = matches!(builder.scalar_of(current), Scalar::I32 | Scalar::I64)
            && (compared == current || is_widened)
            && *definition(current)? == Expr::Get(local)
            && builder.constant_of(step) == Some(1)
            && definition(limit).is_none()
            && (&then[..], &otherwise[..]) == (&[Stmt::Break(label)], &[])
            && sets == 1
            && !contains(body, &Stmt::Continue(label))
            && !any(body, &mut |stmt| matches!(stmt, Stmt::Var(own, _) if *own == local));
        is_counter.then_some(Self { local, limit, position })
    }

    fn emit(self, builder: &mut Builder, label: Label, mut body: Block) {
        let (first, index) = (builder.get(self.local), builder.function.new_value(Scalar::I64));
        let scalar = builder.scalar_of(first);
        let [start, mut end] = [first, self.limit].map(|bound| builder.convert(bound, Scalar::I64));
        if builder.scalar_of(self.limit) != scalar {
            let is_beyond = builder.compare_with(CompareOp::Gt, end, scalar.range().1 as i64);
            let never = builder.index(NEVER);
            end = builder.select(is_beyond, never, end);
        }
        body.remove(self.position);
        walk_mut(&mut body, &mut |stmt| match stmt {
            Stmt::Let(_, expr) if *expr == Expr::Get(self.local) => {
                *expr =
                    if scalar == Scalar::I64 { Expr::Bitcast(index) } else { Expr::Convert(index) };
            }
            _ => {}
        });
        builder.push(Stmt::For(For {
            label,
            index,
            start,
            end,
            step: 1,
            schedule: Schedule::Serial,
            body,
        }));
    }
}
