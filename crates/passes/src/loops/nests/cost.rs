//! The cost model of nests: how long a loop takes, for each way to run it.
//!
//! An iteration takes as long as its operations, or as the recurrence that it waits for if that is
//! longer. A walk down a column also pays for the cache lines that it fetches. The times of single
//! operations are those of [`profit`], and all weights come from the target's
//! [`Costs`](hotloop_ir::target::Costs).

use hotloop_ir::visit::walk;
use hotloop_ir::{BinaryOp, Builder, Expr, For, Stmt, Target, UnaryOp, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::arrays::Location;
use super::lanes::Width;
use super::model::Nest;
use crate::cost;
use crate::loops::accesses::Stride;
use crate::loops::carried::assigned;
use crate::loops::indices::Range;
use crate::loops::profit;
use crate::polynomial::Polynomial;

/// The trip count by which plans are compared, where a loop's own is not constant.
const TYPICAL_COUNT: f32 = 100.0;
/// The assumed trip count of a loop whose own is unknown even as the nest starts.
const ASSUMED_COUNT: i64 = 16;
/// The operations that start and end a loop.
const LOOP_ENTRY: f32 = 12.0;

/// A way to run the iterations of one loop, and all inside them.
#[derive(Clone, Copy)]
pub(super) enum Way {
    Scalar,
    Lanes(Width),
    /// In lanes, in blocks that use each cache line whole.
    Blocks(Width),
    /// So many iterations go through the inner loops together.
    Jammed(u32),
    /// One in each lane of a wavefront. The time leaves out loads and stores.
    Wavefront(Width),
    /// In lanes, on packed data, for so many rows together.
    Product(Width, u32),
}

pub(super) struct Model<'a> {
    pub builder: &'a Builder,
    pub nest: &'a Nest,
    pub target: &'a Target,
}

struct Estimate<'a> {
    model: &'a Model<'a>,
    way: Way,
    index: Value,
    varying: FxHashSet<Value>,
    from_data: FxHashSet<Value>,
    /// The times of the inner loops that have plans of their own.
    planned: &'a FxHashMap<Value, f32>,
    /// How many iterations one operation serves, and how many are under way at once.
    lanes: f32,
    together: f32,
}

impl Model<'_> {
    pub fn count(&self, counted: &For) -> f32 {
        let count = self
            .nest
            .limits(counted)
            .and_then(|[first, last]| (last.clone() - first + 1).as_constant());
        count.map_or(TYPICAL_COUNT, |count| count.max(1) as f32)
    }

    /// The time of a whole loop. `planned` has that of any inner loop which runs in its own way.
    pub fn time(&self, counted: &For, way: Way, planned: &FxHashMap<Value, f32>) -> f32 {
        let (lanes, together) = match way {
            Way::Scalar => (1, 1),
            Way::Jammed(rows) => (1, rows),
            Way::Lanes(width) | Way::Blocks(width) | Way::Wavefront(width) => {
                (width.lanes, width.whole())
            }
            Way::Product(width, rows) => (width.lanes, width.whole() * rows),
        };
        let mut from_data = FxHashSet::default();
        walk(&counted.body, &mut |stmt| {
            let mut is_data = matches!(stmt, Stmt::Let(_, Expr::Load { .. } | Expr::Get(_)));
            stmt.operands(|operand| is_data |= from_data.contains(operand));
            stmt.definitions(|value| from_data.extend(is_data.then_some(*value)));
        });
        let (index, varying) = (counted.index, profit::varying(counted.index, &counted.body));
        let (lanes, together) = (lanes as f32, together as f32);
        let estimate =
            Estimate { model: self, way, index, varying, from_data, planned, lanes, together };
        // A loop that is shorter than a register leaves lanes idle.
        estimate.whole(counted) * (lanes / self.count(counted)).max(1.0)
    }

    /// The longest chain of operations by which an iteration waits for the one before.
    fn recurrence(&self, counted: &For) -> f32 {
        let (carried, costs) = (assigned(&counted.body), &self.target.costs);
        let (mut stored, before) = (Vec::new(), Polynomial::from(counted.index) - 1);
        walk(&counted.body, &mut |stmt| {
            let location = self
                .nest
                .location(self.builder, stmt)
                .filter(|_| matches!(stmt, Stmt::Store { .. }));
            stored.extend(location.map(|location| location.at(counted.index, &before)));
        });
        let (mut delays, mut longest) = (FxHashMap::<Value, f32>::default(), 0.0_f32);
        walk(&counted.body, &mut |stmt| {
            let mut delay = None::<f32>;
            stmt.operands(|it| {
                delay = delays.get(it).map(|own| own.max(delay.unwrap_or(0.0))).or(delay)
            });
            let location = self.nest.location(self.builder, stmt);
            match stmt {
                Stmt::Let(value, Expr::Get(local)) if carried.contains(local) => {
                    _ = delays.insert(*value, 0.0)
                }
                Stmt::Let(value, _) if location.is_some() => {
                    delays.extend(location.filter(|it| stored.contains(it)).map(|_| (*value, 0.0)));
                }
                Stmt::Let(value, expr) => {
                    let own = match expr {
                        Expr::Binary(BinaryOp::Div | BinaryOp::Rem, ..)
                        | Expr::Unary(UnaryOp::Sqrt, _) => costs.division_latency,
                        Expr::Select(..) | Expr::Compare(..) => costs.integer_latency,
                        _ if self.builder.scalar_of(*value).is_float() => {
                            costs.float_latency * (cost::of_expr(expr) as f32).min(8.0)
                        }
                        _ => costs.integer_latency,
                    };
                    delays.extend(delay.map(|delay| (*value, delay + own)));
                }
                Stmt::Set(..) | Stmt::Store { .. } => longest = longest.max(delay.unwrap_or(0.0)),
                _ => {}
            }
        });
        longest
    }
}

impl Estimate<'_> {
    fn whole(&self, counted: &For) -> f32 {
        let operations = self.block(&counted.body, counted.index) + 1.0 / self.together;
        let each = operations.max(self.model.recurrence(counted) / self.together);
        self.model.count(counted) * each + LOOP_ENTRY / self.together
    }

    /// `innermost` is the index of the nearest loop around the block.
    fn block(&self, block: &[Stmt], innermost: Value) -> f32 {
        block.iter().map(|stmt| self.statement(stmt, innermost)).sum()
    }

    fn statement(&self, stmt: &Stmt, innermost: Value) -> f32 {
        let Model { builder, nest, target } = *self.model;
        let inside = || stmt.blocks().map(|inner| self.block(inner, innermost)).sum::<f32>();
        match stmt {
            _ if let Some(location) = nest.location(builder, stmt) => {
                self.access(location, matches!(stmt, Stmt::Store { .. }), innermost)
            }
            Stmt::Let(value, _) if nest.is_affine(*value) => 0.0,
            Stmt::Let(value, expr) => {
                let (scalar, vector) = profit::times(builder, target, *value, expr, self.lanes);
                match self.varying.contains(value) {
                    false => scalar / self.together,
                    true if self.lanes > 1.0 => vector / self.lanes,
                    true => scalar,
                }
            }
            Stmt::If { condition, .. } if self.lanes > 1.0 && self.varying.contains(condition) => {
                3.0 / self.lanes + inside()
            }
            // Many branches on data mostly go one way.
            Stmt::If { condition, .. } if self.from_data.contains(condition) => {
                0.5 * (target.costs.unpredictable_branch + inside())
            }
            Stmt::If { .. } => 1.0 / self.lanes + 0.5 * inside(),
            Stmt::For(inner) => {
                self.planned.get(&inner.index).copied().unwrap_or_else(|| self.whole(inner))
            }
            _ => inside(),
        }
    }

    fn access(&self, location: &Location, is_store: bool, innermost: Value) -> f32 {
        let (arrays, costs) = (&self.model.nest.arrays, &self.model.target.costs);
        let (size, stride) = (location.size(), arrays.stride(location, self.index));
        let is_adjacent = matches!(stride, Stride::Fixed(bytes) if bytes.abs() == size);
        let weight = if is_store { 2.0 } else { 1.0 };
        let own = match (self.way, stride) {
            (Way::Wavefront(_), _) => return 0.0,
            (Way::Product(width, _), Stride::Fixed(0)) => return 1.0 / width.whole() as f32,
            (Way::Product(width, rows), _) => return 1.0 / (width.lanes * rows) as f32,
            (_, Stride::Fixed(0)) => 1.0 / self.together,
            (Way::Scalar | Way::Jammed(_), _) => 1.0,
            _ if is_adjacent => 1.5 / self.lanes,
            _ => costs.strided_lane * weight,
        };
        let of_line = size as f32 / costs.cache_line_bytes as f32;
        let lines = match self.way {
            _ if arrays.stride(location, innermost) != Stride::Across => 0.0,
            Way::Blocks(_) => of_line,
            _ if is_adjacent => of_line.max(1.0 / self.together),
            _ if stride == Stride::Fixed(0) => 1.0 / self.together,
            _ => 1.0,
        };
        own + lines * costs.distant_line * weight
    }
}

/// About how many operations a block takes, apart from index arithmetic and checks. Unlike the
/// times above, it is computed as the nest starts.
pub(super) fn work<'a>(
    builder: &Builder,
    range_of: &impl Fn(Value) -> Option<&'a Range>,
    block: &[Stmt],
) -> Polynomial {
    let mut total = Polynomial::from(0);
    for stmt in block {
        let count = match stmt {
            Stmt::For(inner) if let Some(range) = range_of(inner.index) => {
                range.last.clone() - &range.first + 1
            }
            _ => if stmt.is_loop() { ASSUMED_COUNT } else { 1 }.into(),
        };
        let own = match stmt {
            Stmt::Let(value, expr)
                if builder.scalar_of(*value).is_float() || matches!(expr, Expr::Load { .. }) =>
            {
                cost::of_expr(expr)
            }
            Stmt::Store { .. } | Stmt::Set(..) => 1,
            _ => 0,
        };
        total = total + i64::from(own);
        for inner in stmt.blocks() {
            total = total + work(builder, range_of, inner) * &count;
        }
    }
    total
}
