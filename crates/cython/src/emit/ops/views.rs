//! Typed memoryviews. Indexing, slicing and passing one on are arithmetic on its words, and need
//! no GIL.

use hotloop_ir::{CompareOp, ErrorKind, Routine, Scalar, Schedule, Value};
use hotloop_lower::{self as lower, Slice};

use super::{Code, Operand, Val};
use crate::emit::loops::over;
use crate::emit::value::{ViewValue, registers, words};
use crate::model::types::{Type, View};
use crate::typed::{Axis, Expr, Indexing, ViewOp};

fn described(ty: &Type) -> &View {
    if let Type::View(view) = ty {
        view
    } else {
        unreachable!("the checker has made it a memoryview")
    }
}

/// Tells the inspector of parallel loops what a routine is about to touch. With more than two axes, that
/// is all between the lowest element and the highest.
fn declare_access(code: &mut Code, routine: Routine, axes: &lower::View, item_bytes: usize) {
    let builder = &mut code.builder;
    let mut arguments = if axes.shape.len() > 2 {
        let (low, high) = axes.hull(builder, item_bytes);
        vec![low, builder.sub(high, low)]
    } else {
        let first = [builder.convert(axes.data, Scalar::I64), builder.index(item_bytes as i64)];
        let each = axes.shape.iter().zip(&axes.strides).flat_map(|axis| [*axis.0, *axis.1]);
        first.into_iter().chain(each).collect()
    };
    arguments.resize(routine.parameters().len(), builder.index(1));
    builder.call_routine(routine, &arguments);
}

pub fn emit(code: &mut Code, op: &ViewOp, node: &Expr, operands: &[Operand]) -> Val {
    let subject = match op {
        ViewOp::None => return none(code, &node.ty),
        ViewOp::Wrap => return wrap(code, &node.ty, &words(operands)),
        ViewOp::Assign | ViewOp::Fill => &operands[1],
        _ => &operands[0],
    };
    let Val::View(ViewValue { owner, axes, .. }) = &subject.value else {
        unreachable!("the checker has made it a memoryview")
    };
    let (view, with_axes) = (described(&subject.expr.ty), |axes| {
        Val::View(ViewValue { owner: *owner, axes, home: None })
    });
    match op {
        ViewOp::Element(indexing) => {
            let position = |axis: usize| {
                let complaint = ("Out of bounds on buffer access", axis);
                let index = operands[1 + axis].word();
                position(code, indexing[axis], index, axes.shape[axis], complaint)
            };
            let positions: Vec<_> = (0..indexing.len()).map(position).collect();
            axes.address(&mut code.builder, &positions).into()
        }
        ViewOp::Slice(items) => match slice(code, axes.clone(), items, &words(&operands[1..])) {
            part if part.shape.is_empty() => part.data.into(),
            part => with_axes(part),
        },
        ViewOp::Transpose => with_axes(axes.permuted((0..view.ndim.into()).rev())),
        ViewOp::Extent(axis) => axes.shape[*axis].into(),
        ViewOp::Stride(axis) => axes.strides[*axis].into(),
        ViewOp::Size => lower::View::count(&mut code.builder, &axes.shape).into(),
        ViewOp::IsDense(layout) => {
            let item_bytes = code.size_of(&view.element) as usize;
            // As in Cython, the stride of an axis counts however short that is.
            let builder = &mut code.builder;
            let dense =
                lower::View::dense(builder, axes.data, &axes.shape, (*layout).into(), item_bytes);
            let mut holds = builder.bool(true);
            for (given, wanted) in axes.strides.iter().zip(&dense.strides) {
                let agrees = builder.eq(*given, *wanted);
                holds = builder.and(holds, agrees);
            }
            holds.into()
        }
        ViewOp::Copy => {
            let arguments =
                [code.shape(&node.ty), subject.spill(code), code.memory(code.size_of(&node.ty))];
            code.api_status(Routine::ViewCopy, &arguments);
            adopt(code, &node.ty, arguments[2])
        }
        ViewOp::Assign => {
            let item_bytes = code.size_of(&view.element) as usize;
            declare_access(code, Routine::WillWrite, axes, item_bytes);
            if let Val::View(source) = &operands[0].value {
                declare_access(code, Routine::WillRead, &source.axes, item_bytes);
            }
            let ndim = code.builder.int(Scalar::I32, described(&operands[0].expr.ty).ndim.into());
            let arguments =
                [code.shape(&subject.expr.ty), subject.spill(code), operands[0].spill(code), ndim];
            let status = code.builder.routine_result(Routine::ViewAssign, &arguments);
            let failed = code.builder.compare_with(CompareOp::Lt, status, 0);
            code.propagate_if(failed);
            Val::Void
        }
        ViewOp::Fill => {
            let order = lower::Layout::from(view.layout).axes(view.ndim.into()).rev();
            fill(code, axes.permuted(order), &operands[0]);
            Val::Void
        }
        ViewOp::Hold => {
            code.builder.call_routine(Routine::ViewRetain, &[*owner]);
            code.adopt_owner(*owner);
            with_axes(axes.clone())
        }
        ViewOp::None | ViewOp::Wrap => unreachable!("these take no memoryview"),
    }
}

pub fn none(code: &mut Code, ty: &Type) -> Val {
    let zeros: Vec<_> =
        registers(ty).into_iter().map(|scalar| code.builder.constant(scalar, 0)).collect();
    Val::from_parts(code, ty, &zeros)
}

/// `parts` are the address and the extents.
fn wrap(code: &mut Code, ty: &Type, parts: &[Value]) -> Val {
    let (view, item_bytes) = (described(ty), code.size_of(&described(ty).element) as usize);
    let layout = view.layout.into();
    let axes = lower::View::dense(&mut code.builder, parts[0], &parts[1..], layout, item_bytes);
    let unowned = Val::View(ViewValue { owner: code.null(), axes, home: None });
    let arguments = [code.shape(ty), unowned.spill(code, ty), code.null()];
    code.api_status(Routine::ViewWrap, &arguments);
    adopt(code, ty, arguments[1])
}

/// The value at `address`. If it is a view, its reference goes to a new temporary.
pub fn adopt(code: &mut Code, ty: &Type, address: Value) -> Val {
    let value = Val::load(code, ty, address);
    if let Val::View(view) = &value {
        code.adopt_owner(view.owner);
    }
    value
}

/// An index, wrapped and checked. The error has this complaint, about this axis.
fn position(
    code: &mut Code,
    indexing: Indexing,
    mut index: Value,
    extent: Value,
    (complaint, axis): (&str, usize),
) -> Value {
    if indexing.wraps && !code.indices.is_non_negative(index) {
        index = lower::View::wrap(&mut code.builder, index, extent);
    }
    if indexing.is_checked {
        let is_outside = lower::View::is_outside(&mut code.builder, index, extent);
        code.fail_if(is_outside, ErrorKind::Index, &format!("{complaint} (axis {axis})"));
    }
    index
}

fn slice(
    code: &mut Code,
    mut axes: lower::View,
    items: &[Axis],
    mut operands: &[Value],
) -> lower::View {
    let mut next = || *operands.split_off_first().expect("each index and bound has an operand");
    // The axis of the original view, and that of the result.
    let (mut source, mut axis) = (0, 0);
    for item in items {
        let (taken, made) = match *item {
            Axis::Skip(count) => (count, count),
            Axis::New => {
                axes.new_axis(&mut code.builder, axis);
                (0, 1)
            }
            Axis::Slice(parts) => {
                let [start, stop, step] = parts.map(|is_given| is_given.then(&mut next));
                if let Some(step) = step {
                    let is_zero = code.builder.compare_with(CompareOp::Eq, step, 0);
                    let message = format!("Step may not be zero (axis {source})");
                    code.fail_if(is_zero, ErrorKind::Value, &message);
                }
                axes.slice(&mut code.builder, axis, Slice { start, stop, step });
                (1, 1)
            }
            Axis::Index(indexing) => {
                let complaint = ("Index out of bounds", source);
                let position = position(code, indexing, next(), axes.shape[axis], complaint);
                axes.index(&mut code.builder, axis, position);
                (1, 0)
            }
        };
        (source, axis) = (source + taken, axis + made);
    }
    axes
}

fn fill(code: &mut Code, mut axes: lower::View, value: &Operand) {
    let Some(&end) = axes.shape.first() else {
        return value.value.store(code, &value.expr.ty, axes.data);
    };
    let ((label, index), start) = (code.loop_header(), code.builder.index(0));
    let body = code.block(|code| {
        axes.index(&mut code.builder, 0, index);
        fill(code, axes, value)
    });
    code.builder.push(over(label, index, (start, end), Schedule::Serial, body));
}
