//! Strided memory: indexing, slicing and what is known of layouts.

use hotloop_ir::{BinaryOp, Builder, CompareOp, Scalar, Value};

use super::Range;

/// What is known of an array's strides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    /// Without gaps, the last axis moving fastest.
    C,
    /// Without gaps, the first axis moving fastest.
    F,
    Any,
}

impl Layout {
    /// The axes from the one that moves fastest. `Any` counts as C order.
    pub fn axes(self, ndim: usize) -> impl DoubleEndedIterator<Item = usize> + Clone {
        (0..ndim).map(move |rank| if self == Self::F { rank } else { ndim - 1 - rank })
    }
}

/// `start:stop:step`, each `i64`. The step is not zero.
#[derive(Clone, Copy, Debug, Default)]
pub struct Slice {
    pub start: Option<Value>,
    pub stop: Option<Value>,
    pub step: Option<Value>,
}

impl Slice {
    /// The positions that it picks of `extent` items.
    pub fn resolve(self, builder: &mut Builder, extent: Value) -> Range {
        let [zero, one] = [0, 1].map(|value| builder.index(value));
        let step = self.step.unwrap_or(one);
        let falls = builder.compare_with(CompareOp::Lt, step, 0);
        let shift = builder.convert(falls, Scalar::I64);
        let [low, high] = [zero, extent].map(|bound| builder.sub(bound, shift));
        let mut place = |given: Option<Value>, [if_falls, if_rises]: [Value; 2]| match given {
            None if builder.constant_of(falls) == Some(0) => if_rises,
            None => builder.select(falls, if_falls, if_rises),
            Some(given) => {
                let position = View::wrap(builder, given, extent);
                let position = builder.max(position, low);
                builder.min(position, high)
            }
        };
        Range { start: place(self.start, [high, low]), stop: place(self.stop, [low, high]), step }
    }
}

/// All but `data` are `i64`, and strides are in bytes.
#[derive(Clone, Debug)]
pub struct View {
    pub data: Value,
    pub shape: Vec<Value>,
    pub strides: Vec<Value>,
}

impl View {
    /// From the address, the extents and the strides. The stride that `layout` fixes becomes a
    /// constant, which is what lets loops over that axis use whole vectors.
    pub fn new(builder: &mut Builder, parts: &[Value], layout: Layout, item_bytes: usize) -> Self {
        let (shape, strides) = parts[1..].split_at(parts.len() / 2);
        let mut view = Self { data: parts[0], shape: shape.into(), strides: strides.into() };
        if let Some(fastest) = layout.axes(shape.len()).next().filter(|_| layout != Layout::Any) {
            view.strides[fastest] = builder.index(item_bytes as i64);
        }
        view
    }

    /// A view without gaps.
    pub fn dense(
        builder: &mut Builder,
        data: Value,
        shape: &[Value],
        layout: Layout,
        item_bytes: usize,
    ) -> Self {
        let mut stride = builder.index(item_bytes as i64);
        let mut strides = vec![stride; shape.len()];
        for axis in layout.axes(shape.len()) {
            strides[axis] = stride;
            stride = builder.mul(stride, shape[axis]);
        }
        Self { data, shape: shape.into(), strides }
    }

    pub fn parts(&self) -> Vec<Value> {
        [&[self.data], &self.shape[..], &self.strides].concat()
    }

    /// The number of elements of an array of this shape.
    pub fn count(builder: &mut Builder, shape: &[Value]) -> Value {
        let product = shape.iter().copied().reduce(|size, extent| builder.mul(size, extent));
        product.unwrap_or_else(|| builder.index(1))
    }

    /// Counts a negative index from the end.
    pub fn wrap(builder: &mut Builder, index: Value, extent: Value) -> Value {
        let is_negative = builder.compare_with(CompareOp::Lt, index, 0);
        match builder.constant_of(is_negative) {
            Some(0) => index,
            Some(_) => builder.add(index, extent),
            None => {
                let from_end = builder.add(index, extent);
                builder.select(is_negative, from_end, index)
            }
        }
    }

    /// Whether an index that has been wrapped is negative or too large.
    pub fn is_outside(builder: &mut Builder, index: Value, extent: Value) -> Value {
        let [index, extent] = [index, extent].map(|value| builder.convert(value, Scalar::U64));
        builder.ge(index, extent)
    }

    /// The address at these positions on the first axes.
    pub fn address(&self, builder: &mut Builder, positions: &[Value]) -> Value {
        positions.iter().zip(&self.strides).fold(self.data, |address, (position, stride)| {
            let distance = builder.mul(*position, *stride);
            builder.offset(address, distance)
        })
    }

    /// Fixes `axis` at a position, which removes the axis.
    pub fn index(&mut self, builder: &mut Builder, axis: usize, position: Value) {
        self.shape.remove(axis);
        let distance = builder.mul(position, self.strides.remove(axis));
        self.data = builder.offset(self.data, distance);
    }

    pub fn slice(&mut self, builder: &mut Builder, axis: usize, slice: Slice) {
        if let Slice { start: None, stop: None, step: None } = slice {
            return;
        }
        let range = slice.resolve(builder, self.shape[axis]);
        let distance = builder.mul(range.start, self.strides[axis]);
        self.data = builder.offset(self.data, distance);
        self.shape[axis] = range.count(builder);
        self.strides[axis] = builder.mul(self.strides[axis], range.step);
    }

    /// Inserts an axis of one element.
    pub fn new_axis(&mut self, builder: &mut Builder, axis: usize) {
        self.shape.insert(axis, builder.index(1));
        self.strides.insert(axis, builder.index(0));
    }

    /// Axis `k` of the result is axis `order[k]` of this.
    pub fn permuted(&self, order: impl Iterator<Item = usize>) -> Self {
        let (shape, strides) = order.map(|axis| (self.shape[axis], self.strides[axis])).unzip();
        Self { data: self.data, shape, strides }
    }

    /// Whether it turns out to have no gaps in the given order.
    pub fn is_dense(&self, builder: &mut Builder, layout: Layout, item_bytes: usize) -> Value {
        let dense = Self::dense(builder, self.data, &self.shape, layout, item_bytes);
        let mut holds = builder.bool(true);
        for axis in 0..self.shape.len() {
            let agrees = builder.eq(self.strides[axis], dense.strides[axis]);
            let is_single = builder.compare_with(CompareOp::Eq, self.shape[axis], 1);
            let is_fine = builder.or(agrees, is_single);
            holds = builder.and(holds, is_fine);
        }
        let count = Self::count(builder, &self.shape);
        let is_empty = builder.compare_with(CompareOp::Eq, count, 0);
        builder.or(holds, is_empty)
    }

    /// The addresses, as integers, at which its lowest element starts and its highest ends.
    pub fn hull(&self, builder: &mut Builder, item_bytes: usize) -> (Value, Value) {
        let (mut low, zero) = (builder.convert(self.data, Scalar::I64), builder.index(0));
        let mut high = builder.binary_with(BinaryOp::Add, low, item_bytes as i64);
        for (extent, stride) in self.shape.iter().zip(&self.strides) {
            let last = builder.binary_with(BinaryOp::Sub, *extent, 1);
            let reach = builder.mul(last, *stride);
            let (back, forth) = (builder.min(reach, zero), builder.max(reach, zero));
            (low, high) = (builder.add(low, back), builder.add(high, forth));
        }
        (low, high)
    }

    /// Whether the spans of memory that two views reach have a byte in common.
    pub fn may_overlap(builder: &mut Builder, views: [(&Self, usize); 2]) -> Value {
        let [a, b] = views.map(|(view, item_bytes)| view.hull(builder, item_bytes));
        let (first, second) = (builder.lt(a.0, b.1), builder.lt(b.0, a.1));
        builder.and(first, second)
    }
}
