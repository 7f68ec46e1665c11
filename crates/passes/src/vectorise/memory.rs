//! Loads, stores and calls in vector code. Inactive lanes never touch memory.

use hotloop_ir::{BinaryOp, Builder, Expr, Scalar, Schedule, Stmt, Type, Value};

use super::values::{Shape, Widener};

/// Elements up to this far apart are loaded in whole vectors and shuffled, not gathered.
const MAX_SHUFFLED_STEP: i64 = 4;

impl Widener<'_> {
    /// The first lane's address and the distance between lanes in elements, if that is constant.
    fn step(&self, address: Value, scalar: Scalar) -> Option<(Value, i64)> {
        let Shape::Linear { first, stride } = self.shape(address) else { return None };
        let (stride, size) = (self.builder.constant_of(stride)? as i64, i64::from(scalar.bytes()));
        (stride % size == 0).then_some((first, stride / size))
    }

    fn shuffle(&mut self, a: Value, b: Value, pick: impl Fn(u32) -> u32) -> Value {
        let expr = Expr::Shuffle(a, b, (0..self.lanes).map(pick).collect());
        self.builder.emit(self.builder.type_of(a), expr)
    }

    fn reverse(&mut self, vector: Value) -> Value {
        let last = self.lanes - 1;
        self.shuffle(vector, vector, |lane| last - lane)
    }

    fn elements_on(&mut self, address: Value, scalar: Scalar, elements: i64) -> Value {
        self.builder.offset_by(address, elements * i64::from(scalar.bytes()))
    }

    pub(super) fn load(&mut self, scalar: Scalar, address: Value) -> Value {
        let mask = self.mask();
        let is_strided = matches!(self.shape(address), Shape::Linear { .. })
            && !matches!(self.step(address, scalar), Some((_, -1 | 1)));
        let Some(lanes) = mask.filter(|_| is_strided && self.expects_full_masks) else {
            return self.load_under(mask, scalar, address);
        };
        let zeros = self.builder.constant(self.wide(scalar), 0);
        let (loaded, inactive) = (self.builder.var(zeros), self.builder.not(lanes));
        let condition = self.any_lane(inactive);
        let [then, otherwise] = [mask, None].map(|mask| {
            self.builder.open();
            let value = self.load_under(mask, scalar, address);
            self.builder.set(loaded, value);
            self.builder.close()
        });
        self.builder.push(Stmt::If { condition, then, otherwise });
        self.builder.get(loaded)
    }

    fn load_under(&mut self, mask: Option<Value>, scalar: Scalar, address: Value) -> Value {
        let ty = self.wide(scalar);
        match self.step(address, scalar) {
            Some((first, 1)) => self.builder.emit(ty, Expr::Load { address: first, mask }),
            Some((first, -1)) => {
                let address = self.elements_on(first, scalar, 1 - i64::from(self.lanes));
                let mask = mask.map(|mask| self.reverse(mask));
                let backward = self.builder.emit(ty, Expr::Load { address, mask });
                self.reverse(backward)
            }
            Some((first, step @ 2..=MAX_SHUFFLED_STEP)) if mask.is_none() => {
                self.load_spaced(scalar, first, step as u32)
            }
            _ => {
                let zeros = self.builder.constant(ty, 0);
                let loaded = self.builder.var(zeros);
                self.scattered(address, scalar, |this, address| {
                    let value = this.builder.emit(ty, Expr::Load { address, mask });
                    this.builder.set(loaded, value);
                });
                self.builder.get(loaded)
            }
        }
    }

    /// Emits a gather or a scatter, by calling `access` with the vector of addresses.
    ///
    /// Index arithmetic in `int`, or with `/` and `%`, is not linear but mostly yields consecutive
    /// addresses. There the code tests for that at run time, and `access` is called again with
    /// just the first address, to emit a contiguous access.
    fn scattered(&mut self, address: Value, scalar: Scalar, access: impl Fn(&mut Self, Value)) {
        let may_be_contiguous =
            matches!(self.shape(address), Shape::Vector(_)) && !self.from_memory.contains(&address);
        let each = self.vector(address);
        if !may_be_contiguous {
            return access(self, each);
        }
        let first = self.shuffle(each, each, |_| 0);
        let lane = self.builder.emit(self.wide(Scalar::I64), Expr::Iota);
        let distance = self.builder.binary_with(BinaryOp::Mul, lane, scalar.bytes().into());
        let expected = self.builder.offset(first, distance);
        let differs = self.builder.ne(each, expected);
        let condition = self.any_lane(differs);
        self.builder.open();
        access(self, each);
        let then = self.builder.close();
        self.builder.open();
        let spilled = self.spill(each);
        let first = self.builder.load(Scalar::Ptr, spilled);
        access(self, first);
        let otherwise = self.builder.close();
        self.builder.push(Stmt::If { condition, then, otherwise });
    }

    /// Reads every `step`th element. The last vector is moved back to end at the last one wanted.
    fn load_spaced(&mut self, scalar: Scalar, first: Value, step: u32) -> Value {
        let (ty, lanes) = (self.wide(scalar), self.lanes);
        let mut picked = self.builder.constant(ty, 0);
        for part in 0..step {
            let start = (part * lanes).min((lanes - 1) * step + 1 - lanes);
            let address = self.elements_on(first, scalar, start.into());
            let loaded = self.builder.load(ty, address);
            picked = self.shuffle(picked, loaded, |lane| match (lane * step).checked_sub(start) {
                Some(within) if within < lanes => lanes + within,
                _ => lane,
            });
        }
        picked
    }

    /// Prefetches each cache line that the lanes cover. A hint for scattered lanes, or for a tail,
    /// would cost more than it saves.
    pub(super) fn prefetch(&mut self, address: Value) {
        let Some((first, stride @ 1..=16)) = self.step(address, Scalar::U8) else { return };
        let bytes = if self.all_active { stride * i64::from(self.lanes) } else { 0 };
        for offset in (0..bytes).step_by(self.target.costs.cache_line_bytes as usize) {
            let line = self.builder.offset_by(first, offset);
            self.builder.push(Stmt::Prefetch(line));
        }
    }

    pub(super) fn store(&mut self, address: Value, value: Value) {
        if let (Shape::Uniform(address), Shape::Uniform(value)) =
            (self.shape(address), self.shape(value))
        {
            return self.builder.store(address, value);
        }
        let (scalar, mask) = (self.builder.scalar_of(value), self.mask());
        let value = self.vector(value);
        match self.step(address, scalar) {
            Some((first, 1)) => self.store_contiguous(first, value, mask),
            Some((first, -1)) => {
                let address = self.elements_on(first, scalar, 1 - i64::from(self.lanes));
                let (value, mask) = (self.reverse(value), mask.map(|mask| self.reverse(mask)));
                self.store_contiguous(address, value, mask);
            }
            _ => self.scattered(address, scalar, |this, address| {
                if this.builder.type_of(address).is_vector() {
                    let origin = this.builder.function.current_origin();
                    this.builder.push(Stmt::Store { address, value, mask, origin });
                } else {
                    this.store_contiguous(address, value, mask);
                }
            }),
        }
    }

    fn store_contiguous(&mut self, address: Value, value: Value, mask: Option<Value>) {
        let origin = self.builder.function.current_origin();
        let masked = Stmt::Store { address, value, mask, origin };
        match mask {
            // The mask is usually full.
            Some(mask) if self.target.costs.has_slow_masked_stores => {
                let inactive = self.builder.not(mask);
                let condition = self.any_lane(inactive);
                let otherwise = vec![Stmt::Store { address, value, mask: None, origin }];
                self.builder.push(Stmt::If { condition, then: vec![masked], otherwise });
            }
            _ => self.builder.push(masked),
        }
    }

    /// The first address, if accesses of `even` and `odd` at these two cover alternate elements, as
    /// the parts of complex numbers do.
    fn alternate(&self, addresses: [Value; 2], [even, odd]: [Value; 2]) -> Option<Value> {
        let scalar = self.builder.scalar_of(even);
        let follows =
            self.displacements.get(&addresses[1]) == Some(&(addresses[0], scalar.bytes().into()));
        let (first, step) = self.step(addresses[0], scalar)?;
        (follows && step == 2 && self.builder.scalar_of(odd) == scalar).then_some(first)
    }

    /// If two statements load or store alternate elements, does both with whole vectors.
    pub(super) fn pair(&mut self, first: &Stmt, second: &Stmt) -> Option<()> {
        match (first, second) {
            (
                &Stmt::Let(even, Expr::Load { address: a, .. }),
                &Stmt::Let(odd, Expr::Load { address: b, .. }),
            ) if self.all_active => {
                self.load_pair(self.alternate([a, b], [even, odd])?, even, odd);
            }
            (
                &Stmt::Store { address: a, value: even, .. },
                &Stmt::Store { address: b, value: odd, .. },
            ) => {
                self.store_pair(self.alternate([a, b], [even, odd])?, even, odd);
            }
            _ => return None,
        }
        Some(())
    }

    /// How many elements fill one segment of a register, if pairs should be loaded segment by
    /// segment because shuffling between segments is slow.
    fn segment_lanes(&self, scalar: Scalar) -> Option<u32> {
        let lanes = self.target.costs.shuffle_segment_bytes? / scalar.bytes();
        (self.lanes >= 2 * lanes && self.all_active).then_some(lanes)
    }

    /// Lays a power of two of vectors end to end.
    fn join(&mut self, pieces: &[Value]) -> Value {
        if let [whole] = pieces {
            return *whole;
        }
        let (low, high) = pieces.split_at(pieces.len() / 2);
        let [low, high] = [low, high].map(|half| self.join(half));
        let Type { scalar, lanes } = self.builder.type_of(low);
        let expr = Expr::Shuffle(low, high, (0..2 * lanes).collect());
        self.builder.emit(Type::new(scalar, 2 * lanes), expr)
    }

    fn load_pair(&mut self, first: Value, even: Value, odd: Value) {
        let scalar = self.builder.scalar_of(even);
        let (lanes, piece) = (self.lanes, self.segment_lanes(scalar).unwrap_or(self.lanes));
        // The pieces of memory go to two vectors in turn.
        let [low, high] = [0, piece].map(|start| {
            let starts = (start..2 * lanes).step_by(2 * piece as usize);
            let pieces = Vec::from_iter(starts.map(|start| {
                let address = self.elements_on(first, scalar, start.into());
                self.builder.load(Type::new(scalar, piece), address)
            }));
            self.join(&pieces)
        });
        for (value, parity) in [(even, 0), (odd, 1)] {
            let picked = self.shuffle(low, high, |lane| {
                let element = 2 * lane + parity;
                element / piece % 2 * lanes + element / (2 * piece) * piece + element % piece
            });
            self.define(value, Shape::Vector(picked));
            self.from_memory.insert(value);
        }
    }

    fn store_pair(&mut self, first: Value, even: Value, odd: Value) {
        let scalar = self.builder.scalar_of(even);
        let (even, odd, mask, lanes) =
            (self.vector(even), self.vector(odd), self.mask(), self.lanes);
        for half in 0..2 {
            let pick = |lane: u32| (half * lanes + lane) / 2 + lane % 2 * lanes;
            let value = self.shuffle(even, odd, pick);
            let mask = mask.map(|mask| self.shuffle(mask, mask, pick));
            let address = self.elements_on(first, scalar, (half * lanes).into());
            self.store_contiguous(address, value, mask);
        }
    }

    /// Runs a scalar statement once for each active lane, in order, with vectors on the stack.
    pub(super) fn lane_by_lane(&mut self, stmt: &Stmt) {
        let (mut operands, mut results) = (Vec::new(), Vec::new());
        stmt.operands(|operand| {
            operands.push(match self.shape(*operand) {
                Shape::Uniform(_) => None,
                _ => Some(self.vector(*operand)).map(|vector| self.spill(vector)),
            });
        });
        stmt.definitions(|result| {
            let zeros = self.builder.constant(self.wide(self.builder.scalar_of(*result)), 0);
            results.push((*result, self.spill(zeros)));
        });
        let mask = self.mask().map(|mask| self.spill(mask));
        let mut stmt = stmt.clone();
        stmt.operands_mut(|operand| *operand = self.scalar(*operand));
        let range = (self.builder.index(0), self.builder.index(self.lanes.into()));
        self.builder.counted(Schedule::Serial, range, 1, |builder, lane| {
            let at_lane = |builder: &mut Builder, slot: Value, scalar: Scalar| {
                let bytes = builder.binary_with(BinaryOp::Mul, lane, scalar.bytes().into());
                builder.offset(slot, bytes)
            };
            let read = |builder: &mut Builder, slot: Value, scalar: Scalar| {
                let address = at_lane(builder, slot, scalar);
                builder.load(scalar, address)
            };
            let is_active = match mask {
                Some(mask) => read(builder, mask, Scalar::Bool),
                None => builder.bool(true),
            };
            builder.when(is_active, |builder| {
                let mut spilled = operands.iter();
                stmt.operands_mut(|operand| {
                    if let Some(Some(slot)) = spilled.next() {
                        *operand = read(builder, *slot, builder.scalar_of(*operand));
                    }
                });
                let mut fresh = Vec::new();
                stmt.definitions_mut(|result| {
                    *result = builder.function.new_value(builder.scalar_of(*result));
                    fresh.push(*result);
                });
                builder.push(stmt);
                for (value, (_, slot)) in fresh.into_iter().zip(&results) {
                    let address = at_lane(builder, *slot, builder.scalar_of(value));
                    builder.store(address, value);
                }
            });
        });
        for (result, slot) in results {
            let vector = self.builder.load(self.wide(self.builder.scalar_of(result)), slot);
            self.define(result, Shape::Vector(vector));
        }
    }

    fn spill(&mut self, vector: Value) -> Value {
        let slot = self.builder.slot(self.builder.scalar_of(vector).bytes() * self.lanes);
        self.builder.store(slot, vector);
        slot
    }
}
