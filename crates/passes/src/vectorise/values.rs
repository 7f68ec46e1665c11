//! Widens the statements of one copy of a loop's body, and tracks the shape of each value.

use hotloop_ir::{
    BinaryOp, Block, Builder, CompareOp, Expr, For, Label, Local, Scalar, Stmt, Target, Type, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::masks::ExitTarget;
use super::uniformity::Uniformity;

/// How the lanes of a value of the scalar body are held in vector code.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    Uniform(Value),
    /// Lane `k` holds `first + k * stride`, wrapping. The stride has the type of `first`, or is
    /// an `i64` for a pointer. This is what turns addresses into contiguous accesses.
    Linear {
        first: Value,
        stride: Value,
    },
    Vector(Value),
}

pub(super) struct Widener<'a> {
    pub builder: &'a mut Builder,
    pub uniformity: &'a Uniformity,
    pub target: &'a Target,
    pub lanes: u32,
    pub active: Local,
    pub all_active: bool,
    pub exits: Vec<ExitTarget>,
    /// Where a speculative body goes when any lane would fail.
    pub bail_out: Option<Label>,
    /// Whether a strided load under a mask is worth a copy for when no lane is masked off.
    pub expects_full_masks: bool,
    /// For each local that is reduced out of order, the vector that collects its terms.
    pub accumulators: FxHashMap<Local, Local>,
    /// The factors of the scalar body's products that may be fused into those vectors.
    pub products: FxHashMap<Value, [Value; 2]>,
    /// The addresses of the scalar body that lie a constant number of bytes after another.
    pub displacements: FxHashMap<Value, (Value, u64)>,
    /// The conditions of the scalar body that are `a >= b`.
    pub bounds_checks: FxHashMap<Value, (Value, Value)>,
    /// The varying values of the scalar body that depend on what was loaded.
    pub from_memory: FxHashSet<Value>,
    shapes: FxHashMap<Value, Shape>,
    locals: FxHashMap<Local, Local>,
}

impl<'a> Widener<'a> {
    /// `mask` gives the lanes that run at all, if not every one does.
    pub fn new(
        builder: &'a mut Builder,
        uniformity: &'a Uniformity,
        target: &'a Target,
        lanes: u32,
        mask: Option<Value>,
    ) -> Self {
        let first = mask.unwrap_or_else(|| builder.constant(Type::new(Scalar::Bool, lanes), 1));
        let (active, all_active) = (builder.var(first), mask.is_none());
        Self {
            builder,
            uniformity,
            target,
            lanes,
            active,
            all_active,
            exits: Vec::new(),
            bail_out: None,
            expects_full_masks: false,
            accumulators: FxHashMap::default(),
            products: FxHashMap::default(),
            displacements: FxHashMap::default(),
            bounds_checks: FxHashMap::default(),
            from_memory: FxHashSet::default(),
            shapes: FxHashMap::default(),
            locals: FxHashMap::default(),
        }
    }

    /// Appends the body for the iterations from `first` on.
    pub fn body(mut self, counted: &For, first: Value) {
        let stride = self.builder.index(1);
        self.define(counted.index, Shape::Linear { first, stride });
        self.statements(&counted.body);
    }

    pub fn wide(&self, scalar: Scalar) -> Type {
        Type::new(scalar, self.lanes)
    }

    pub fn define(&mut self, value: Value, shape: Shape) {
        self.shapes.insert(value, shape);
    }

    /// A value from outside the loop is uniform as it is.
    pub fn shape(&self, value: Value) -> Shape {
        self.shapes.get(&value).copied().unwrap_or(Shape::Uniform(value))
    }

    /// A uniform value, or the first lane of a linear one.
    pub fn scalar(&self, value: Value) -> Value {
        let (Shape::Uniform(held) | Shape::Linear { first: held, .. } | Shape::Vector(held)) =
            self.shape(value);
        held
    }

    pub fn vector(&mut self, value: Value) -> Value {
        match self.shape(value) {
            Shape::Uniform(scalar) => self.splat(scalar),
            Shape::Vector(vector) => vector,
            Shape::Linear { first, stride } => {
                let (first, stride) = (self.splat(first), self.splat(stride));
                let lane = self.builder.emit(self.builder.type_of(stride), Expr::Iota);
                let distance = self.builder.mul(lane, stride);
                match self.builder.scalar_of(first) {
                    Scalar::Ptr => self.builder.offset(first, distance),
                    _ => self.builder.add(first, distance),
                }
            }
        }
    }

    fn splat(&mut self, scalar: Value) -> Value {
        let expr = self.builder.constant_of(scalar).map_or(Expr::Splat(scalar), Expr::Const);
        self.builder.emit(self.wide(self.builder.scalar_of(scalar)), expr)
    }

    pub fn block(&mut self, block: &[Stmt]) -> Block {
        self.builder.open();
        self.statements(block);
        self.builder.close()
    }

    fn statements(&mut self, mut block: &[Stmt]) {
        while let [stmt, rest @ ..] = block {
            block = rest;
            self.builder.function.follow_statement(stmt);
            match stmt {
                _ if rest.first().and_then(|next| self.pair(stmt, next)).is_some() => {
                    block = &rest[1..]
                }
                Stmt::Let(_, Expr::Library(..)) if self.defines_varying(stmt) => {
                    self.lane_by_lane(stmt)
                }
                Stmt::Let(value, expr) => {
                    let shape = self.expr(*value, expr);
                    self.define(*value, shape);
                }
                Stmt::Var(local, value) => {
                    let value = self.held_for(*local, *value);
                    self.locals.insert(*local, self.builder.var(value));
                }
                Stmt::Set(local, value) => self.assign(stmt, *local, *value),
                Stmt::Store { address, value, .. } => self.store(*address, *value),
                Stmt::Atomic { .. } | Stmt::Call { .. } => self.lane_by_lane(stmt),
                Stmt::Break(label) => self.exit(*label),
                Stmt::Prefetch(address) => self.prefetch(*address),
                Stmt::Rare => self.builder.push(Stmt::Rare),
                Stmt::Reduce(op, total, value) => self.reduce(*op, *total, *value),
                Stmt::Poll(work) => self.poll(*work),
                Stmt::If { condition, then, otherwise }
                    if otherwise.is_empty()
                        && self.bail_out.is_some_and(|to| *then == [Stmt::Break(to)]) =>
                {
                    let (condition, then) =
                        (self.any_active(*condition), [&[Stmt::Rare], &then[..]].concat());
                    self.builder.push(Stmt::If { condition, then, otherwise: Vec::new() });
                }
                _ => self.compound(stmt),
            }
        }
    }

    fn defines_varying(&self, stmt: &Stmt) -> bool {
        matches!(stmt, Stmt::Let(value, _) if self.uniformity.is_varying(*value))
    }

    fn local(&self, local: Local) -> Local {
        self.locals.get(&local).copied().unwrap_or(local)
    }

    fn held_for(&mut self, local: Local, value: Value) -> Value {
        if self.uniformity.is_varying_local(local) {
            self.vector(value)
        } else {
            self.scalar(value)
        }
    }

    fn assign(&mut self, stmt: &Stmt, local: Local, value: Value) {
        let (mut value, local) = (self.held_for(local, value), self.local(local));
        if self.uniformity.needs_blend(stmt)
            && let Some(mask) = self.mask()
        {
            let old = self.builder.get(local);
            value = self.builder.select(mask, value, old);
        }
        self.builder.set(local, value);
    }

    fn expr(&mut self, value: Value, expr: &Expr) -> Shape {
        let scalar = self.builder.scalar_of(value);
        self.record_origin(value, expr);
        let mut expr = match *expr {
            Expr::Get(local) => Expr::Get(self.local(local)),
            _ => expr.clone(),
        };
        if !self.uniformity.is_varying(value) {
            expr.operands_mut(|operand| *operand = self.scalar(*operand));
            return Shape::Uniform(self.builder.emit(scalar, expr));
        }
        if let Some(stride) = self.stride(scalar, &expr) {
            match &mut expr {
                Expr::Slot(bytes) => *bytes = bytes.next_multiple_of(8) * self.lanes,
                other => other.operands_mut(|operand| *operand = self.scalar(*operand)),
            }
            return Shape::Linear { first: self.builder.emit(scalar, expr), stride };
        }
        if let Expr::Load { address, .. } = expr {
            return Shape::Vector(self.load(scalar, address));
        }
        expr.operands_mut(|operand| *operand = self.vector(*operand));
        Shape::Vector(self.builder.emit(self.wide(scalar), expr))
    }

    /// Records what later statements want to know about how a value came about.
    fn record_origin(&mut self, value: Value, expr: &Expr) {
        match *expr {
            Expr::Offset(address, bytes)
                if let Shape::Uniform(bytes) = self.shape(bytes)
                    && let Some(bytes) = self.builder.constant_of(bytes) =>
            {
                self.displacements.insert(value, (address, bytes));
            }
            Expr::Compare(CompareOp::Ge, a, b) => _ = self.bounds_checks.insert(value, (a, b)),
            _ => {}
        }
        let mut is_from_memory = matches!(expr, Expr::Load { .. });
        expr.operands(|operand| is_from_memory |= self.from_memory.contains(operand));
        if is_from_memory && self.uniformity.is_varying(value) {
            self.from_memory.insert(value);
        }
    }

    /// The stride of a varying expression, if it is linear.
    fn stride(&mut self, scalar: Scalar, expr: &Expr) -> Option<Value> {
        use Shape::{Linear, Uniform};
        let shapes = |a: &Value, b: &Value| (self.shape(*a), self.shape(*b));
        match expr {
            Expr::Slot(bytes) => Some(self.builder.index(bytes.next_multiple_of(8).into())),
            Expr::Offset(a, b) | Expr::Binary(BinaryOp::Add, a, b) => match shapes(a, b) {
                (Linear { stride, .. }, Uniform(_)) | (Uniform(_), Linear { stride, .. }) => {
                    Some(stride)
                }
                (Linear { stride: a, .. }, Linear { stride: b, .. }) => {
                    Some(self.builder.add(a, b))
                }
                _ => None,
            },
            Expr::Binary(op, a, b) => match (op, shapes(a, b)) {
                (BinaryOp::Sub, (Linear { stride, .. }, Uniform(_))) => Some(stride),
                (BinaryOp::Sub, (Uniform(_), Linear { stride, .. })) => {
                    Some(self.builder.unary(hotloop_ir::UnaryOp::Neg, stride))
                }
                (BinaryOp::Sub, (Linear { stride, .. }, Linear { stride: other, .. }))
                | (BinaryOp::Mul | BinaryOp::Shl, (Linear { stride, .. }, Uniform(other)))
                | (BinaryOp::Mul, (Uniform(other), Linear { stride, .. })) => {
                    Some(self.builder.binary(*op, stride, other))
                }
                _ => None,
            },
            // Wrapping survives a change of sign or a truncation, but not an extension.
            Expr::Convert(a)
                if scalar.is_integer() && scalar.bytes() <= self.builder.scalar_of(*a).bytes() =>
            {
                let Linear { stride, .. } = self.shape(*a) else { return None };
                Some(self.builder.convert(stride, scalar))
            }
            _ => None,
        }
    }
}
