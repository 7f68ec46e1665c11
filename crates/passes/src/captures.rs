//! What code that moves into a function of its own takes from around it.

use hotloop_ir::visit::walk;
use hotloop_ir::{Builder, Expr, Local, ReduceOp, Stmt, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// The values and locals that a block uses and does not define.
#[derive(Default)]
pub(crate) struct Captures {
    pub values: Vec<Value>,
    /// Those that it reads or sets.
    pub locals: Vec<Local>,
    pub reductions: Vec<(ReduceOp, Local)>,
}

impl Captures {
    /// `index` is that of the loop whose body this is.
    pub fn of(block: &[Stmt], index: Option<Value>) -> Self {
        let mut found = Self::default();
        let (mut values, mut locals) = (FxHashSet::from_iter(index), FxHashSet::default());
        walk(block, &mut |stmt| {
            stmt.operands(|value| found.values.extend(values.insert(*value).then_some(*value)));
            stmt.definitions(|value| _ = values.insert(*value));
            match *stmt {
                Stmt::Var(local, _) => _ = locals.insert(local),
                Stmt::Let(_, Expr::Get(local)) | Stmt::Set(local, _) if locals.insert(local) => {
                    found.locals.push(local)
                }
                Stmt::Reduce(op, local, _) if locals.insert(local) => {
                    found.reductions.push((op, local))
                }
                _ => {}
            }
        });
        found
    }
}

/// The values that need not be passed, since the new function can compute them again: constants,
/// addresses of code and the context.
#[derive(Default)]
pub(crate) struct Constants(FxHashMap<Value, Expr>);

impl Constants {
    pub fn note(&mut self, stmt: &Stmt) {
        if let Stmt::Let(value, expr) = stmt {
            let mut is_constant = expr.is_pure();
            expr.operands(|operand| is_constant &= self.0.contains_key(operand));
            self.0.extend(is_constant.then(|| (*value, expr.clone())));
        }
    }

    pub fn get(&self, value: Value) -> Option<&Expr> {
        self.0.get(&value)
    }
}

/// The address of a word of the frame through which captures are passed.
pub(crate) fn word(builder: &mut Builder, frame: Value, number: usize) -> Value {
    builder.offset_by(frame, 8 * number as i64)
}

/// Stores values in a frame, from its word `first` on.
pub(crate) fn store_all(builder: &mut Builder, frame: Value, first: usize, values: &[Value]) {
    for (number, value) in (first..).zip(values) {
        let address = word(builder, frame, number);
        builder.store(address, *value);
    }
}
