//! Writes the instructions and basic blocks of one LLVM function. It knows nothing of the IR.

use std::collections::HashSet;
use std::fmt::{self, Display, Write};

use super::Declarations;
use super::lines::Tag;
use super::syntax::{Element, Operand, Source, Ty, list, vector};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct BasicBlock(u32);

impl Display for BasicBlock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%b{}", self.0)
    }
}

pub(super) struct Writer<'a> {
    declarations: &'a mut Declarations,
    /// LLVM turns only the entry block's allocations into registers.
    allocations: String,
    body: String,
    names: u32,
    /// The temporaries that are results of `select`.
    selected: HashSet<u32>,
    pub current: BasicBlock,
    /// Where in the source the next instructions come from.
    pub tag: Option<Tag>,
}

impl<'a> Writer<'a> {
    pub fn new(declarations: &'a mut Declarations) -> Self {
        let (allocations, body, selected) = Default::default();
        let current = BasicBlock(0);
        Self { declarations, allocations, body, names: 0, selected, current, tag: None }
    }

    /// The function's body, with its braces.
    pub fn finish(self) -> String {
        format!("{{\nb0:\n{}{}}}\n\n", self.allocations, self.body)
    }

    pub fn declare(&mut self, name: &str, declaration: impl FnOnce() -> String) {
        if !self.declarations.contains_key(name) {
            self.declarations.insert(name.into(), declaration());
        }
    }

    pub fn temporary(&mut self, ty: Ty) -> Operand {
        self.names += 1;
        Operand { ty, source: Source::Temporary(self.names) }
    }

    pub fn new_block(&mut self) -> BasicBlock {
        self.names += 1;
        BasicBlock(self.names)
    }

    pub fn start(&mut self, block: BasicBlock) {
        let _ = writeln!(self.body, "b{}:", block.0);
        self.current = block;
    }

    /// An instruction without a result.
    pub fn line(&mut self, instruction: impl Display) {
        let _ = match self.tag {
            None => writeln!(self.body, "  {instruction}"),
            Some(tag) => writeln!(self.body, "  {instruction}{tag}"),
        };
    }

    pub fn assign(&mut self, ty: Ty, instruction: impl Display) -> Operand {
        let result = self.temporary(ty);
        self.line(format_args!("{} = {instruction}", result.bare()));
        result
    }

    pub fn jump(&mut self, target: BasicBlock) {
        self.line(format_args!("br label {target}"));
    }

    /// `metadata` is empty, or starts with a comma.
    pub fn branch(&mut self, condition: Operand, [yes, no]: [BasicBlock; 2], metadata: &str) {
        self.line(format_args!("br {condition}, label {yes}, label {no}{metadata}"));
    }

    pub fn allocate(&mut self, what: impl Display) -> Operand {
        let address = self.temporary(Ty::PTR);
        let _ = writeln!(self.allocations, "  {} = alloca {what}", address.bare());
        address
    }

    pub fn load(&mut self, ty: Ty, address: Operand) -> Operand {
        self.assign(ty, format_args!("load {ty}, {address}, align 1"))
    }

    pub fn store(&mut self, address: Operand, value: Operand) {
        self.line(format_args!("store {value}, {address}, align 1"));
    }

    /// A store that LLVM does not make conditional. It would turn one to a selected address into a
    /// branch, and one of a selected vector into a masked store, both of which can be much slower.
    pub fn store_always(&mut self, address: Operand, value: Operand) {
        let is_selected = |it: Operand| matches!(it.source, Source::Temporary(name) if self.selected.contains(&name));
        if is_selected(address) || (value.ty.lanes > 1 && is_selected(value)) {
            self.line(format_args!("store volatile {value}, {address}, align 1"));
        } else {
            self.store(address, value);
        }
    }

    /// Either operand may be a vector.
    pub fn offset(&mut self, address: Operand, bytes: Operand) -> Operand {
        let ty = Ty::PTR.with_lanes(address.ty.lanes.max(bytes.ty.lanes));
        self.assign(ty, format_args!("getelementptr i8, {address}, {bytes}"))
    }

    pub fn binary(&mut self, op: &str, a: Operand, b: Operand) -> Operand {
        self.assign(a.ty, format_args!("{op} {a}, {}", b.bare()))
    }

    pub fn binary_with(&mut self, op: &str, a: Operand, constant: u64) -> Operand {
        self.binary(op, a, Operand::constant(a.ty, constant))
    }

    /// `op` is such as `icmp slt`.
    pub fn compare(&mut self, op: &str, a: Operand, b: Operand) -> Operand {
        self.assign(a.ty.with_int(1), format_args!("{op} {a}, {}", b.bare()))
    }

    pub fn compare_with(&mut self, op: &str, a: Operand, constant: u64) -> Operand {
        self.compare(op, a, Operand::constant(a.ty, constant))
    }

    pub fn select(&mut self, condition: Operand, a: Operand, b: Operand) -> Operand {
        let result = self.assign(a.ty, format_args!("select {condition}, {a}, {b}"));
        self.selected.insert(self.names);
        result
    }

    pub fn cast(&mut self, op: &str, a: Operand, to: Ty) -> Operand {
        if a.ty == to { a } else { self.assign(to, format_args!("{op} {a} to {to}")) }
    }

    /// Truncates or extends integer lanes.
    pub fn resize(&mut self, a: Operand, bits: u32, signed: bool) -> Operand {
        let op = match signed {
            _ if bits < a.ty.element.bits() => "trunc",
            true => "sext",
            false => "zext",
        };
        self.cast(op, a, a.ty.with_int(bits))
    }

    /// Declares `llvm.NAME`, and returns the instruction that calls it.
    fn call_text(&mut self, name: &str, result: &dyn Display, arguments: &[Operand]) -> String {
        let name = format!("@llvm.{name}");
        let types = arguments.iter().map(|argument| argument.ty);
        self.declare(&name, || format!("declare {result} {name}({})", list(types)));
        format!("call {result} {name}({})", list(arguments))
    }

    pub fn intrinsic(&mut self, name: &str, result: Ty, arguments: &[Operand]) -> Operand {
        let call = self.call_text(name, &result, arguments);
        self.assign(result, call)
    }

    pub fn void_intrinsic(&mut self, name: &str, arguments: &[Operand]) {
        let call = self.call_text(name, &"void", arguments);
        self.line(call);
    }

    /// An intrinsic that has, and is named for, the type of its first argument.
    pub fn overloaded(&mut self, name: &str, arguments: &[Operand]) -> Operand {
        let ty = arguments[0].ty;
        self.intrinsic(&format!("{name}.{}", ty.suffix()), ty, arguments)
    }

    /// Hides from LLVM where a vector of integers came from, and emits no code.
    pub fn fence(&mut self, vector: Operand) -> Operand {
        let ty = vector.ty;
        let float = if ty.element.bits() == 64 { Element::Double } else { Element::Float };
        let floats =
            self.cast("bitcast", vector, Ty { element: float, lanes: ty.bits() / float.bits() });
        let fenced = self.overloaded("arithmetic.fence", &[floats]);
        self.cast("bitcast", fenced, ty)
    }

    /// A vector of these integers.
    pub fn constants(&mut self, bits: u32, lanes: &[u64]) -> Operand {
        let ty = Ty::int(bits).with_lanes(lanes.len() as u32);
        self.assign(ty, format_args!("bitcast {} to {ty}", vector(bits, lanes.iter().copied())))
    }

    /// Picks lanes from two vectors laid end to end. One lane comes out as a scalar.
    pub fn shuffle(
        &mut self,
        a: Operand,
        b: Operand,
        lanes: impl IntoIterator<Item = u32>,
    ) -> Operand {
        let lanes: Vec<u64> = lanes.into_iter().map(u64::from).collect();
        let ty = a.ty.with_lanes(lanes.len() as u32);
        if let [lane] = lanes[..] {
            let count = u64::from(a.ty.lanes);
            let source = if lane < count { a } else { b };
            return self.assign(ty, format_args!("extractelement {source}, i32 {}", lane % count));
        }
        self.assign(ty, format_args!("shufflevector {a}, {b}, {}", vector(32, lanes)))
    }

    pub fn splat(&mut self, a: Operand, lanes: u32) -> Operand {
        let poison = Operand::poison(a.ty.with_lanes(lanes));
        let first = self.assign(poison.ty, format_args!("insertelement {poison}, {a}, i32 0"));
        let zeros = Operand::constant(poison.ty.with(Element::Int(32)), 0);
        self.assign(poison.ty, format_args!("shufflevector {first}, {poison}, {zeros}"))
    }

    /// Cuts `a` into vectors of `lanes` lanes. A shorter one is repeated to fill one.
    pub fn split(&mut self, a: Operand, lanes: u32) -> Vec<Operand> {
        match a.ty.lanes {
            all if all == lanes => vec![a],
            1 => vec![self.splat(a, lanes)],
            all => (0..all)
                .step_by(lanes as usize)
                .map(|first| self.shuffle(a, a, (first..first + lanes).map(|lane| lane % all)))
                .collect(),
        }
    }

    /// The first `lanes` lanes of `pieces` laid end to end. It undoes [`Self::split`].
    pub fn join(&mut self, pieces: &[Operand], lanes: u32) -> Operand {
        match pieces {
            [whole] if whole.ty.lanes == lanes => *whole,
            [whole] => self.shuffle(*whole, *whole, 0..lanes),
            _ => {
                let (low, high) = pieces.split_at(pieces.len() / 2);
                let [low, high] = [low, high].map(|half| self.join(half, lanes / 2));
                self.shuffle(low, high, 0..lanes)
            }
        }
    }

    /// Applies an operation that exists for one number of lanes to a vector of any.
    pub fn piecewise(
        &mut self,
        a: Operand,
        lanes: u32,
        mut operation: impl FnMut(&mut Self, Operand) -> Operand,
    ) -> Operand {
        let pieces = self.split(a, lanes);
        let results: Vec<_> = pieces.into_iter().map(|piece| operation(self, piece)).collect();
        self.join(&results, a.ty.lanes)
    }
}
