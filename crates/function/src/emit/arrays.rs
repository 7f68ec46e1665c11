//! The memory of arrays: allocation, views and broadcasting.

use hotloop_ir::{Builder, CompareOp, ErrorKind, Routine, Scalar, UnaryOp, Value};
use hotloop_lower::View;

use super::code::Code;
use crate::typed::{Parts, slice_of};
use crate::{ArrayType, BLOCK_HEADER, Type};

/// No allocation is larger, and the product of extents cannot have overflowed below it.
const MAX_BYTES: f64 = (1u64 << 60) as f64;

pub fn array_type(ty: &Type) -> &ArrayType {
    let Type::Array(array) = ty else {
        unreachable!("inference has checked that {ty} is an array")
    };
    array
}

pub fn view_of(builder: &mut Builder, (ty, parts): &Parts) -> View {
    let ArrayType { element, layout, .. } = array_type(ty);
    View::new(builder, &parts[1..], *layout, element.bytes())
}

pub fn with_owner(owner: Value, view: &View) -> Vec<Value> {
    [vec![owner], view.parts()].concat()
}

/// Whether two values are equal whatever happens when the code runs.
pub fn is_same(builder: &Builder, a: Value, b: Value) -> bool {
    a == b || builder.constant_of(a).is_some_and(|bits| builder.constant_of(b) == Some(bits))
}

pub fn allocate(code: &mut Code, array: &ArrayType, shape: &[Value]) -> Vec<Value> {
    let (builder, item_bytes) = (&mut code.builder, array.element.bytes());
    let factors = [&[builder.index(item_bytes as i64)], shape].concat();
    let sizes: Vec<_> = factors.iter().map(|it| builder.convert(*it, Scalar::F64)).collect();
    let (size, limit) = (View::count(builder, &sizes), builder.float(Scalar::F64, MAX_BYTES));
    let is_too_big = builder.gt(size, limit);
    code.fail_if(is_too_big, ErrorKind::Value, "the array is too big", &[]);
    let (bytes, zeroed) = (View::count(&mut code.builder, &factors), code.builder.bool(false));
    let block = code.builder.routine_result(Routine::Allocate, &[bytes, zeroed]);
    code.check_allocation(block, bytes);
    let data = code.builder.offset_by(block, BLOCK_HEADER);
    with_owner(block, &View::dense(&mut code.builder, data, shape, array.layout, item_bytes))
}

/// `room` has constants, whose product is no less than the array's size.
pub fn on_stack(
    builder: &mut Builder,
    array: &ArrayType,
    shape: &[Value],
    room: &[Value],
) -> Vec<Value> {
    let size: u64 = room.iter().filter_map(|extent| builder.constant_of(*extent)).product();
    let data = builder.slot(size.max(1) as u32 * array.element.bytes() as u32);
    ownerless(builder, array, data, shape)
}

/// A dense array at an address.
pub fn ownerless(
    builder: &mut Builder,
    array: &ArrayType,
    data: Value,
    shape: &[Value],
) -> Vec<Value> {
    let view = View::dense(builder, data, shape, array.layout, array.element.bytes());
    with_owner(builder.constant(Scalar::Ptr, 0), &view)
}

pub fn subscript(builder: &mut Builder, array: &Parts, indices: &[Parts]) -> Vec<Value> {
    let (mut view, mut axis) = (view_of(builder, array), 0);
    for index in indices {
        match index.0 {
            Type::None => view.new_axis(builder, axis),
            Type::Slice(_) => view.slice(builder, axis, slice_of(builder, index)),
            _ => view.index(builder, axis, index.1[0]),
        }
        axis += usize::from(*index.0 != Type::INT);
    }
    with_owner(array.1[0], &view)
}

/// Fails unless an axis of `extent` elements can be broadcast to `wanted`.
pub fn check_stretch(code: &mut Code, extent: Value, wanted: Value, message: &str) {
    if extent != wanted {
        let agrees = code.builder.eq(extent, wanted);
        let is_single = code.builder.compare_with(CompareOp::Eq, extent, 1);
        let fits = code.builder.or(agrees, is_single);
        let differs = code.builder.not(fits);
        code.fail_if(differs, ErrorKind::Value, message, &[extent, wanted]);
    }
}

/// The memory of an array, stretched to `shape`.
pub fn stretched(builder: &mut Builder, array: &Parts, shape: &[Value]) -> View {
    let (own, zero) = (view_of(builder, array), builder.index(0));
    let missing = shape.len() - own.shape.len();
    let stride = |axis: usize| match axis.checked_sub(missing) {
        None => zero,
        Some(at) if is_same(builder, own.shape[at], shape[axis]) => own.strides[at],
        Some(at) => {
            let is_whole = builder.eq(own.shape[at], shape[axis]);
            builder.select(is_whole, own.strides[at], zero)
        }
    };
    View { data: own.data, shape: shape.into(), strides: (0..shape.len()).map(stride).collect() }
}

/// Whether writing `target` in order could change what is still to be read of `source`.
pub fn may_overlap(builder: &mut Builder, target: &Parts, source: &Parts) -> Value {
    let (a, b) = (view_of(builder, target), view_of(builder, source));
    let sizes = [target, source].map(|array| array_type(array.0).element.bytes());
    let mut overlaps = View::may_overlap(builder, [(&a, sizes[0]), (&b, sizes[1])]);
    if a.shape.len() != b.shape.len() || sizes[0] != sizes[1] {
        return overlaps;
    }
    if let ([stride], [other]) = (&a.strides[..], &b.strides[..]) {
        // Two columns of a matrix take turns in one span of memory.
        let [first, second] = [a.data, b.data].map(|it| builder.convert(it, Scalar::I64));
        let gap = builder.sub(first, second);
        let [gap, period] = [gap, *stride].map(|it| builder.unary(UnaryOp::Abs, it));
        let rest = builder.sub(period, gap);
        let (room, differs) = (builder.min(gap, rest), builder.ne(*stride, *other));
        let meets = builder.compare_with(CompareOp::Lt, room, sizes[0] as i64);
        let meets = builder.or(meets, differs);
        overlaps = builder.and(overlaps, meets);
    }
    let differences: Vec<_> =
        a.parts().into_iter().zip(b.parts()).map(|(a, b)| builder.ne(a, b)).collect();
    let differs = differences.into_iter().reduce(|a, b| builder.or(a, b));
    builder.and(overlaps, differs.unwrap_or(overlaps))
}

/// The addresses at which the contents of a block start and end. The block may be null.
pub fn allocation(builder: &mut Builder, block: Value) -> Vec<Value> {
    let (zero, exists) = (builder.index(0), builder.compare_with(CompareOp::Ne, block, 0));
    let bytes = builder.var(zero);
    builder.when(exists, |builder| {
        let address = builder.offset_by(block, hotloop_ir::context::BLOCK_SIZE_OFFSET);
        let size = builder.load(Scalar::I64, address);
        builder.set(bytes, size);
    });
    let (start, bytes) = (builder.offset_by(block, BLOCK_HEADER), builder.get(bytes));
    let start = builder.convert(start, Scalar::I64);
    vec![start, builder.add(start, bytes)]
}
