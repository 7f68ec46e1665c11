//! The loop nests that visit the elements of arrays, and what must surround them.

use hotloop_ir::{
    BinaryOp, Builder, CompareOp, Label, Local, Routine, Scalar, Schedule, Stmt, UnaryOp, Value,
};
use hotloop_lower::View;

use super::arrays::{array_type, is_same, may_overlap, stretched, view_of, with_owner};
use super::code::Code;
use crate::typed::Parts;
use crate::{BLOCK_HEADER, Layout};

/// The loops that visit the elements of some arrays.
pub struct Nest {
    /// The extent and the schedule of each loop, outermost first. There is at least one.
    pub loops: Vec<(Value, Schedule)>,
    /// Each array's strides for those loops.
    pub views: Vec<View>,
}

impl Nest {
    /// If the arrays turn out to be one long row, all loops but the last run once.
    pub fn new(
        builder: &mut Builder,
        shape: &[Value],
        layout: Layout,
        arrays: &[Parts],
        schedule: Schedule,
    ) -> Self {
        let order = layout.axes(shape.len()).rev();
        let stretch = |array| stretched(builder, array, shape).permuted(order.clone());
        let mut views: Vec<_> = arrays.iter().map(stretch).collect();
        let mut extents: Vec<_> = order.map(|axis| shape[axis]).collect();
        if let Some(is_flat) = is_one_row(builder, shape, layout, arrays) {
            if builder.constant_of(is_flat) == Some(1) {
                extents = vec![View::count(builder, shape)];
                views.iter_mut().for_each(|view| _ = view.strides.drain(..shape.len() - 1));
            } else if schedule != Schedule::Parallel {
                extents = merged_if(builder, is_flat, &extents);
            }
        }
        let schedule_of = |(axis, extent): (usize, &Value)| match schedule {
            Schedule::Parallel if axis > 0 => (*extent, Schedule::Serial),
            _ => (*extent, schedule),
        };
        let mut loops: Vec<_> = extents.iter().enumerate().map(schedule_of).collect();
        if loops.is_empty() {
            loops.push((builder.index(1), Schedule::Serial));
        }
        Self { loops, views }
    }
}

/// Whether `arrays` are dense and all have `shape`, if their types allow it. They are then one long
/// row, however short their own rows are.
fn is_one_row(
    builder: &mut Builder,
    shape: &[Value],
    layout: Layout,
    arrays: &[Parts],
) -> Option<Value> {
    let mut types = arrays.iter().map(|array| array_type(array.0));
    let are_dense = types.all(|ty| ty.ndim == shape.len() && ty.layout == layout);
    if shape.len() < 2 || layout == Layout::Any || !are_dense {
        return None;
    }
    let mut all = None;
    for (&a, &b) in arrays.iter().flat_map(|array| array.1[2..].iter().zip(shape)) {
        if !is_same(builder, a, b) {
            // An axis that is known to be broadcast would only make the strides unknown.
            if builder.constant_of(a) == Some(1) {
                return None;
            }
            let agrees = builder.eq(a, b);
            all = Some(all.map_or(agrees, |all| builder.and(all, agrees)));
        }
    }
    Some(all.unwrap_or_else(|| builder.bool(true)))
}

/// `extents`, or if `is_flat` holds, the same number of elements all on the last axis.
fn merged_if(builder: &mut Builder, is_flat: Value, extents: &[Value]) -> Vec<Value> {
    let (size, one) = (View::count(builder, extents), builder.index(1));
    let merged = |(axis, extent): (usize, &Value)| {
        builder.select(is_flat, if axis + 1 == extents.len() { size } else { one }, *extent)
    };
    extents.iter().enumerate().map(merged).collect()
}

/// A loop over the rows that a window cuts through, which has begun.
pub struct Rows {
    label: Label,
    /// Where the next stretch starts on each axis, with the extent of that axis.
    position: Vec<(Local, Value)>,
    /// How many elements have been visited, and how many will have been after this stretch.
    visited: (Local, Value),
}

impl Rows {
    /// Begins the visit of `count` elements of `sources`, from the one at `start` in C order on. Gives
    /// the nest for one stretch of a row, whose first view is of the vector `target`.
    pub fn begin(
        builder: &mut Builder,
        shape: &[Value],
        [start, count]: [Value; 2],
        (target, sources): (&Parts, &[Parts]),
        schedule: Schedule,
    ) -> (Nest, Option<Self>) {
        let Nest { loops, views } = Nest::new(builder, shape, Layout::C, sources, schedule);
        let target = view_of(builder, target);
        let stretch = |builder: &mut Builder, position: &[Value], visited: Value, count: Value| {
            let mut from = |view: &View, position: &[Value]| {
                let strides = vec![view.strides.last().copied().unwrap_or(count)];
                View { data: view.address(builder, position), shape: vec![count], strides }
            };
            let mut all = vec![from(&target, &[visited])];
            all.extend(views.iter().map(|view| from(view, position)));
            Nest { loops: vec![(count, schedule)], views: all }
        };
        let zero = builder.index(0);
        let [outer @ .., (width, _)] = &loops[..] else { unreachable!("a nest has a loop") };
        if outer.is_empty() {
            return (stretch(builder, &[start], zero, count), None);
        }
        let (mut rest, mut position) = (start, Vec::new());
        for (extent, _) in loops[1..].iter().rev() {
            let index = builder.binary(BinaryOp::Rem, rest, *extent);
            position.insert(0, (builder.var(index), *extent));
            rest = builder.div(rest, *extent);
        }
        position.insert(0, (builder.var(rest), loops[0].0));
        let (label, visited) = (builder.label(), builder.var(zero));
        builder.open();
        let before = builder.get(visited);
        let is_done = builder.ge(before, count);
        builder.when(is_done, |builder| builder.push(Stmt::Break(label)));
        let indices = Vec::from_iter(position.iter().map(|it| builder.get(it.0)));
        let (left, in_row) =
            (builder.sub(count, before), builder.sub(*width, indices[outer.len()]));
        let length = builder.min(left, in_row);
        let visited = (visited, builder.add(before, length));
        (stretch(builder, &indices, before, length), Some(Self { label, position, visited }))
    }

    pub fn end(self, builder: &mut Builder) {
        builder.set(self.visited.0, self.visited.1);
        let (zero, mut carry) = (builder.index(0), builder.index(1));
        let mut axes = self.position.into_iter().rev();
        axes.next().inspect(|column| builder.set(column.0, zero));
        for (local, extent) in axes {
            let index = builder.get(local);
            let index = builder.add(index, carry);
            let wraps = builder.eq(index, extent);
            let index = builder.select(wraps, zero, index);
            builder.set(local, index);
            carry = builder.convert(wraps, Scalar::I64);
        }
        let body = builder.close();
        builder.push(Stmt::Loop { label: self.label, body });
    }
}

/// A new array that takes an assignment's elements in place of its target, if storing to that could
/// change what is still to be read.
pub struct StandIn {
    is_needed: Value,
    target: Value,
    /// Where the elements go.
    data: Value,
    /// The target's description, as `hotloop_rt::stand_in` reads it.
    geometry: Value,
}

impl StandIn {
    /// Makes the first of `arrays` refer to the stand-in, if one of the `suspects` turns out to overlap
    /// it. With `is_copy`, the stand-in starts with the target's elements.
    pub fn begin(code: &mut Code, arrays: &mut [Parts], suspects: &[usize], is_copy: bool) -> Self {
        let (builder, ty) = (&mut code.builder, array_type(arrays[0].0));
        let (own, bytes) = (view_of(builder, &arrays[0]), ty.element.bytes());
        let mut is_needed = builder.bool(false);
        for &suspect in suspects {
            let overlaps = match suspect {
                0 => may_repeat(builder, &own, bytes),
                _ => may_overlap(builder, &arrays[0], &arrays[suspect]),
            };
            is_needed = builder.or(is_needed, overlaps);
        }
        for extent in &own.shape {
            let has_elements = builder.compare_with(CompareOp::Ne, *extent, 0);
            is_needed = builder.and(is_needed, has_elements);
        }
        let dense = View::dense(builder, own.data, &own.shape, ty.layout, bytes).strides;
        let strides = own.strides.iter().zip(dense).map(|(own, dense)| {
            let differs = ty.layout == Layout::Any && !is_same(builder, *own, dense);
            differs.then(|| (builder.var(*own), dense))
        });
        let (strides, data) = (Vec::from_iter(strides), builder.var(own.data));
        let ordered = own.permuted(ty.layout.axes(ty.ndim).rev());
        let sizes = [bytes, ty.ndim].map(|size| builder.index(size as i64));
        let words = [&sizes, &ordered.shape[..], &ordered.strides].concat();
        let geometry = builder.slot(8 * words.len() as u32);

        builder.open();
        builder.push(Stmt::Rare);
        code.store_words(geometry, &words);
        let arguments = [own.data, geometry, code.builder.bool(is_copy)];
        let block = code.builder.routine_result(Routine::StandIn, &arguments);
        let size = View::count(&mut code.builder, &[&sizes[..1], &own.shape].concat());
        code.check_allocation(block, size);
        code.adopt(&[block]);
        let builder = &mut code.builder;
        let contents = builder.offset_by(block, BLOCK_HEADER);
        builder.set(data, contents);
        strides.iter().flatten().for_each(|(local, dense)| builder.set(*local, *dense));
        let then = builder.close();
        builder.push(Stmt::If { condition: is_needed, then, otherwise: Vec::new() });

        let strides = strides.iter().zip(&own.strides);
        let strides = strides.map(|(it, own)| it.map_or(*own, |it| builder.get(it.0))).collect();
        let data = builder.get(data);
        arrays[0].1 = with_owner(arrays[0].1[0], &View { data, shape: own.shape, strides });
        Self { is_needed, target: own.data, data, geometry }
    }

    pub fn end(self, builder: &mut Builder) {
        builder.when(self.is_needed, |builder| {
            builder.push(Stmt::Rare);
            builder.call_routine(Routine::CopyBack, &[self.target, self.data, self.geometry]);
        });
    }
}

/// Whether two of an array's elements may share memory. They do not if each axis steps over all those
/// on one side of it.
fn may_repeat(builder: &mut Builder, view: &View, item_bytes: usize) -> Value {
    let mut in_order = |layout: Layout| {
        let (mut span, mut repeats) = (builder.index(item_bytes as i64), builder.bool(false));
        for axis in layout.axes(view.shape.len()) {
            let stride = builder.unary(UnaryOp::Abs, view.strides[axis]);
            let steps = builder.binary_with(BinaryOp::Sub, view.shape[axis], 1);
            let moves = builder.compare_with(CompareOp::Gt, steps, 0);
            let is_short = builder.lt(stride, span);
            let meets = builder.and(moves, is_short);
            let reach = builder.mul(steps, stride);
            (span, repeats) = (builder.add(span, reach), builder.or(repeats, meets));
        }
        repeats
    };
    let [c, fortran] = [Layout::C, Layout::F].map(&mut in_order);
    builder.and(c, fortran)
}
