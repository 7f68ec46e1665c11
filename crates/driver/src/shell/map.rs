//! The loop of an elementwise kernel, a ufunc or a gufunc.
//!
//! Its streams are the arguments and then the element's index. Its own extras are the number of
//! elements and the shape that the code sees.

use hotloop_ir::element::{Arguments, Form, MapBody, Operand};
use hotloop_ir::{Callee, DType, FunctionId, Module, Scalar, Schedule, Value};

use super::{Access, Shell, convert};
use crate::Order;
use crate::specialise::Specialisation;

/// How a program takes the positions of its row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Walk {
    /// One element at a time.
    Scalar,
    /// An element in each lane.
    Lanes,
    /// Each position is a short row of this many elements, which go in lanes with no tail.
    Rows(u32),
}

impl Walk {
    #[inline]
    pub fn key(self) -> u32 {
        match self {
            Self::Lanes => 0,
            Self::Scalar => u32::MAX,
            Self::Rows(width) => width,
        }
    }
}

/// `accesses` has one entry for each stream, in the direction of the lanes.
pub(crate) fn build(
    specialisation: &Specialisation,
    body: &MapBody,
    accesses: &[Access],
    walk: Walk,
) -> (Module, FunctionId) {
    let (signature, storage) = (&specialisation.signature, &specialisation.storage);
    let mut shell = Shell::new(specialisation, accesses.len());
    let (size, shape) = (shell.extra(Scalar::I64), shell.extras(signature.ndim.into()));
    shell.read_operands();
    let (mut firsts, mut row_strides, mut lane_strides) = (Vec::new(), Vec::new(), Vec::new());
    for (stream, access) in accesses.iter().enumerate() {
        let (first, stride) = shell.stream(stream);
        let item_bytes = storage.get(stream).map_or(1, |storage| storage.dtype.bytes());
        firsts.push(first);
        row_strides.push(stride);
        lane_strides.push(shell.assume(stride, *access, item_bytes));
        // An input that is broadcast along the row is read once, and what depends on it hoisted.
        let is_input = |operand: &Operand| operand.form == Form::Element && !operand.is_output;
        if *access == Access::Step(0)
            && walk == Walk::Lanes
            && signature.operands.get(stream).is_some_and(is_input)
        {
            shell.fixed[stream] = Some(shell.operand(stream, Some(first)));
        }
    }
    let schedule = if walk == Walk::Scalar { Schedule::Serial } else { Schedule::Independent };
    let elements = |shell: &mut Shell, firsts: &[Value], range| {
        shell.counted(schedule, range, 1, |shell, position| {
            let addresses = advanced(shell, firsts, &lane_strides, position);
            element(shell, body, addresses, (size, &shape));
        });
    };
    let row = shell.row();
    match walk {
        Walk::Scalar | Walk::Lanes => elements(&mut shell, &firsts, row),
        Walk::Rows(width) => shell.counted(Schedule::Serial, row, 1, |shell, position| {
            let (firsts, mut done) = (advanced(shell, &firsts, &row_strides, position), 0);
            // The vectoriser needs no mask for a count that is a power of two.
            while done < width {
                let end = done + (1 << (width - done).ilog2());
                let range = (shell.builder.index(done.into()), shell.builder.index(end.into()));
                elements(shell, &firsts, range);
                done = end;
            }
        }),
    }
    let mut module = body.module.clone();
    let entry = module.add_function(shell.builder.finish());
    (module, entry)
}

fn advanced(shell: &mut Shell, firsts: &[Value], strides: &[Value], steps: Value) -> Vec<Value> {
    let streams = firsts.iter().zip(strides);
    streams.map(|(first, stride)| shell.advance(*first, *stride, steps)).collect()
}

/// Computes the element whose streams stand at `addresses`.
fn element(
    shell: &mut Shell,
    body: &MapBody,
    mut addresses: Vec<Value>,
    (size, shape): (Value, &[Value]),
) {
    let specialisation = shell.specialisation;
    let (count, storage) = (specialisation.signature.operands.len(), &specialisation.storage);
    let mut load_extra = |stream: usize, dtype: DType| -> Value {
        convert::load(&mut shell.builder, addresses[stream], storage[stream], dtype)[0]
    };
    let wanted = specialisation.masked.then(|| load_extra(count, DType::Bool));
    if specialisation.order == Order::Indexed {
        let offset = load_extra(storage.len() - 1, DType::Int64);
        for displaced in [0, count - 1] {
            addresses[displaced] = shell.builder.offset(addresses[displaced], offset);
        }
    }
    let wanted = wanted.unwrap_or_else(|| shell.builder.bool(true));
    shell.when(wanted, |shell| {
        let index = shell.builder.convert(addresses[storage.len()], Scalar::I64);
        let operands =
            (0..count).map(|number| shell.operand(number, Some(addresses[number]))).collect();
        let (reduced_index, shape) = (shell.builder.index(0), shape.into());
        let arguments =
            Arguments { index, size, reduced_index, output_size: size, shape, operands };
        let results = &body.module.function(body.element).results;
        let results =
            shell.builder.call(Callee::Function(body.element), arguments.flatten(), results);
        shell.store_outputs(&addresses, &results);
    });
}
