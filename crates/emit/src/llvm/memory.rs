//! Loads, stores and atomics.
//!
//! For a masked access without an instruction, LLVM writes out a branch for each lane, which is slow
//! to compile and to predict. So a gather or a scatter sends its idle lanes to a spare address
//! instead, and such a consecutive access goes through a buffer and one shared loop.

use hotloop_ir::{AtomicOp, BinaryOp, Expr, Value};

use super::function::Emitter;
use super::syntax::{Element, Operand, Source, Ty};
use crate::Error;

const UNALIGNED: Operand = Operand::constant(Ty::int(32), 1);

/// Copies each lane whose bit is set, for lanes of type `LANE`.
const COPY_LANES: &str = "\
define internal void @.copy.LANE(ptr %to, ptr %from, i64 %lanes) #0 {
entry:
  br label %test
test:
  %left = phi i64 [%lanes, %entry], [%rest, %copy]
  %done = icmp eq i64 %left, 0
  br i1 %done, label %end, label %copy
copy:
  %lane = call i64 @llvm.cttz.i64(i64 %left, i1 true)
  %source = getelementptr LANE, ptr %from, i64 %lane
  %target = getelementptr LANE, ptr %to, i64 %lane
  %value = load LANE, ptr %source, align 1
  store LANE %value, ptr %target, align 1
  %below = add i64 %left, -1
  %rest = and i64 %left, %below
  br label %test
end:
  ret void
}";

/// A vector that rises by the same step from lane to lane.
#[derive(Clone, Copy)]
pub(super) enum Ramp {
    /// 0, 1, 2 and so on.
    Lanes,
    /// From zero.
    Multiples(Operand),
    Addresses {
        first: Operand,
        step: Operand,
    },
}

impl Emitter<'_> {
    pub fn note_ramp(&mut self, value: Value, expr: &Expr) {
        let uniform = |value: Value| match self.value(value) {
            constant @ Operand { source: Source::Constant(_), ty } => {
                Some(Operand { ty: ty.with_lanes(1), ..constant })
            }
            _ => self.splats[value.index()],
        };
        let ramp = match *expr {
            Expr::Iota => Some(Ramp::Lanes),
            Expr::Binary(BinaryOp::Mul, a, b) if let Some(Ramp::Lanes) = self.ramps.get(&a) => {
                uniform(b).map(Ramp::Multiples)
            }
            Expr::Offset(a, b) if let Some(&Ramp::Multiples(step)) = self.ramps.get(&b) => {
                uniform(a).map(|first| Ramp::Addresses { first, step })
            }
            _ => None,
        };
        self.ramps.extend(ramp.map(|ramp| (value, ramp)));
    }

    /// Each lane's address, if scalar arithmetic gives them. LLVM would compute them in a vector
    /// only to take it apart.
    fn lane_addresses(&mut self, ty: Ty, address: Value) -> Option<Vec<Operand>> {
        let ramp = self.ramps.get(&address).filter(|_| ty.element != Element::Int(1));
        let &Ramp::Addresses { first, step } = ramp? else { return None };
        let each =
            std::iter::successors(Some(first), |before| Some(self.out.offset(*before, step)));
        Some(each.take(ty.lanes as usize).collect())
    }

    /// `marker` is `start` or `end`.
    pub fn lifetime(&mut self, marker: &str, slot: Operand) {
        let whole = Operand::ones(Ty::int(64));
        self.out.void_intrinsic(&format!("lifetime.{marker}.p0"), &[whole, slot]);
    }

    pub fn prefetch(&mut self, address: Value) {
        let [read, every_level, data] = [0, 3, 1].map(|code| Operand::constant(Ty::int(32), code));
        self.out.void_intrinsic("prefetch.p0", &[self.value(address), read, every_level, data]);
    }

    fn has_masked_move(&self, ty: Ty) -> bool {
        self.target.narrowest_masked_lane.is_some_and(|bits| ty.element.bits() >= bits)
    }

    pub fn load(&mut self, ty: Ty, address: Value, mask: Option<Value>) -> Operand {
        if mask.is_none()
            && let Some(addresses) = self.lane_addresses(ty, address)
        {
            return (0..).zip(addresses).fold(Operand::poison(ty), |vector, (lane, address)| {
                let item = self.out.load(ty.with_lanes(1), address);
                self.out.assign(ty, format_args!("insertelement {vector}, {item}, i32 {lane}"))
            });
        }
        let (address, mask) = (self.value(address), mask.map(|mask| self.plain(mask)));
        self.load_from(ty, address, mask)
    }

    pub fn load_from(&mut self, ty: Ty, address: Operand, mask: Option<Operand>) -> Operand {
        if ty.element == Element::Int(1) {
            let bytes = self.load_from(ty.with_int(8), address, mask);
            return self.out.compare_with("icmp ne", bytes, 0);
        }
        let zeros = Operand::constant(ty, 0);
        let types = format!("{}.{}", ty.suffix(), address.ty.suffix());
        match mask {
            _ if address.ty.lanes > 1 => {
                let (addresses, mask) = self.divert(ty, address, mask, |emitter| {
                    let zero = emitter.out.allocate("i64");
                    emitter.out.store(zero, Operand::constant(Ty::int(64), 0));
                    zero
                });
                let arguments = [addresses, UNALIGNED, mask, zeros];
                self.out.intrinsic(&format!("masked.gather.{types}"), ty, &arguments)
            }
            None => self.out.load(ty, address),
            Some(mask) if self.has_masked_move(ty) => {
                let arguments = [address, UNALIGNED, mask, zeros];
                self.out.intrinsic(&format!("masked.load.{types}"), ty, &arguments)
            }
            Some(mask) => {
                let [result, buffer] = [ty; 2].map(|ty| self.out.allocate(ty));
                self.all_or_some(mask, |emitter, all| {
                    if !all {
                        emitter.out.store(buffer, zeros);
                        emitter.copy_lanes(ty, buffer, address, mask);
                    }
                    let loaded = emitter.out.load(ty, if all { address } else { buffer });
                    emitter.out.store(result, loaded);
                });
                self.out.load(ty, result)
            }
        }
    }

    pub fn store(&mut self, address: Value, value: Value, mask: Option<Value>) {
        let ty = self.function.type_of(value).into();
        if mask.is_none()
            && let Some(addresses) = self.lane_addresses(ty, address)
        {
            for (lane, address) in (0..).zip(addresses) {
                let item = self.out.shuffle(self.value(value), self.value(value), [lane]);
                self.out.store(address, item);
            }
            return;
        }
        let (address, mask) = (self.value(address), mask.map(|mask| self.plain(mask)));
        let mut value = self.plain(value);
        if value.ty.element == Element::Int(1) {
            value = self.out.resize(value, 8, false);
        }
        let types = format!("{}.{}", value.ty.suffix(), address.ty.suffix());
        match mask {
            _ if address.ty.lanes > 1 => {
                let (addresses, mask) =
                    self.divert(value.ty, address, mask, |emitter| emitter.out.allocate("i64"));
                let arguments = [value, addresses, UNALIGNED, mask];
                self.out.void_intrinsic(&format!("masked.scatter.{types}"), &arguments);
            }
            None => self.out.store_always(address, value),
            Some(mask) if self.has_masked_move(value.ty) => {
                let arguments = [value, address, UNALIGNED, mask];
                self.out.void_intrinsic(&format!("masked.store.{types}"), &arguments);
            }
            Some(mask) => {
                let buffer = self.out.allocate(value.ty);
                self.all_or_some(mask, |emitter, all| {
                    emitter.out.store(if all { address } else { buffer }, value);
                    if !all {
                        emitter.copy_lanes(value.ty, address, buffer, mask);
                    }
                });
            }
        }
    }

    /// The addresses and the mask to give to a gather or a scatter of `ty`. Inactive lanes get the
    /// address that `spare` makes, so that the mask can be full.
    fn divert(
        &mut self,
        ty: Ty,
        addresses: Operand,
        mask: Option<Operand>,
        spare: impl FnOnce(&mut Self) -> Operand,
    ) -> (Operand, Operand) {
        let every_lane = Operand::ones(ty.with_int(1));
        match mask {
            None => (addresses, every_lane),
            Some(mask) => {
                let spare = spare(self);
                let spare = self.out.splat(spare, ty.lanes);
                (self.out.select(mask, addresses, spare), every_lane)
            }
        }
    }

    /// Branches on whether every lane is set. `path` writes each side.
    fn all_or_some(&mut self, mask: Operand, mut path: impl FnMut(&mut Self, bool)) {
        let [all, some, end] = [(); 3].map(|()| self.out.new_block());
        let name = format!("vector.reduce.and.{}", mask.ty.suffix());
        let is_full = self.out.intrinsic(&name, Ty::int(1), &[mask]);
        self.out.branch(is_full, [all, some], "");
        for block in [all, some] {
            self.out.start(block);
            path(self, block == all);
            self.out.jump(end);
        }
        self.out.start(end);
    }

    fn copy_lanes(&mut self, ty: Ty, to: Operand, from: Operand, mask: Operand) {
        let lane = Ty::int(ty.element.bits());
        let name = format!("@.copy.{lane}");
        self.out.declare(&name, || COPY_LANES.replace("LANE", &lane.to_string()));
        self.out.declare("@llvm.cttz.i64", || "declare i64 @llvm.cttz.i64(i64, i1)".into());
        for (number, piece) in (0..).zip(self.out.split(mask, ty.lanes.min(64))) {
            let bits = self.out.cast("bitcast", piece, Ty::int(piece.ty.lanes));
            let bits = self.out.resize(bits, 64, false);
            let skipped = Operand::constant(Ty::int(64), number * 8 * u64::from(lane.bits()));
            let [to, from] = [to, from].map(|address| self.out.offset(address, skipped));
            self.out.line(format_args!("call void {name}({to}, {from}, {bits})"));
        }
    }

    /// Returns what memory held before.
    pub fn atomic(
        &mut self,
        op: AtomicOp,
        address: Value,
        operands: &[Value],
    ) -> Result<Operand, Error> {
        let (scalar, address) = (self.scalar_of(operands[0]), self.value(address));
        let first = self.value(operands[0]);
        let name = match op {
            _ if scalar.is_float() => return Err(self.not_lowered("an atomic on floats")),
            AtomicOp::Min if scalar.is_unsigned() => "umin",
            AtomicOp::Max if scalar.is_unsigned() => "umax",
            AtomicOp::Exchange => "xchg",
            AtomicOp::CompareExchange => {
                let (ty, new) = (first.ty, self.value(operands[1]));
                let exchange = format!("cmpxchg {address}, {first}, {new} seq_cst seq_cst");
                let pair = self.out.assign(ty, exchange).bare();
                return Ok(self.out.assign(ty, format!("extractvalue {{ {ty}, i1 }} {pair}, 0")));
            }
            _ => op.name(),
        };
        Ok(self.out.assign(first.ty, format_args!("atomicrmw {name} {address}, {first} seq_cst")))
    }
}
