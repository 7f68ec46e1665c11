//! Gathers what the tier policy needs to know of a function's call: how deeply its loops nest, and
//! how large its arguments are.

#![allow(unsafe_code)]

use hotloop_ir::{Callee, DTypeKind, Expr, Module, Stmt};
use hotloop_passes::is_slow_call;
use hotloop_rt::heap::HEADER_BYTES;

use super::StructType;
use super::{Type, number, word_count};
use crate::NumberValue;
use crate::program::Program;
use crate::tier::Forecast;

/// How far the fields of structs are followed. They may form a long chain, or a cycle.
const MAX_STRUCT_DEPTH: usize = 2;

/// Recursion counts as one loop.
pub(super) fn loop_depth(program: &Program) -> usize {
    let mut depths = vec![None; program.module.functions.len()];
    depth(&program.module, 0, &mut depths).max(program.is_recursive.into())
}

/// `frame` holds a value of each of the `parameters`.
pub(super) fn of_call(loop_depth: usize, parameters: &[Type], mut frame: &[u64]) -> Forecast {
    let mut sizes = Sizes::default();
    if loop_depth > 0 {
        parameters.iter().for_each(|ty| sizes.add(ty, &mut frame));
    }
    Forecast::Arguments { loop_depth, largest: sizes.largest, longest: sizes.longest }
}

/// How deeply loops nest in a function and its callees. `depths` memoises that, and holds zero for
/// a function that is being measured, which ends a recursion.
fn depth(module: &Module, function: usize, depths: &mut [Option<usize>]) -> usize {
    if depths[function].is_none() {
        depths[function] = Some(0);
        depths[function] = Some(depth_of_block(module, &module.functions[function].body, depths));
    }
    depths[function].unwrap_or_default()
}

/// A call that is marked as rare does not count. It is another way to do the same work, such as the
/// pairwise sum of a long array, whose nested loops still visit each element once.
fn depth_of_block(module: &Module, block: &[Stmt], depths: &mut [Option<usize>]) -> usize {
    let of_statement = |stmt: &Stmt| match stmt {
        Stmt::Call { callee: Callee::Function(callee), .. }
        | Stmt::Let(_, Expr::FunctionAddress(callee)) => depth(module, callee.index(), depths),
        _ => {
            let usual = stmt.blocks().filter(|inner| !is_slow_call(inner));
            let inner = usual.map(|inner| depth_of_block(module, inner, depths)).max();
            usize::from(stmt.is_loop()) + inner.unwrap_or_default()
        }
    };
    block.iter().map(of_statement).max().unwrap_or_default()
}

/// An integer counts as an array of that length, since it is often the number of iterations.
#[derive(Default)]
struct Sizes {
    /// The most elements in one argument.
    largest: u64,
    /// The most along one axis.
    longest: u64,
    /// How many structs lie around the value that is being measured.
    depth: usize,
}

impl Sizes {
    fn add(&mut self, ty: &Type, frame: &mut &[u64]) {
        if let (Type::Tuple(..) | Type::Struct(_), items @ [_, ..]) = (ty, ty.members()) {
            return items.iter().for_each(|item| self.add(item, frame));
        }
        let words = frame.split_off(..word_count(ty)).unwrap_or_default();
        match ty {
            Type::Array(array) => self.add_shape(&words[2..][..array.ndim]),
            Type::Str | Type::Bytes => self.add_shape(&words[2..3]),
            Type::Optional(inner) if words[0] & 1 != 0 => self.add(inner, &mut &words[1..]),
            Type::Number(dtype) if dtype.kind() < DTypeKind::Float => {
                match number(*dtype, words).value {
                    NumberValue::Signed(count) => self.add_shape(&[count.max(0) as u64]),
                    NumberValue::Unsigned(count) => self.add_shape(&[count]),
                    _ => {}
                }
            }
            Type::Struct(inner) if inner.is_mutable() && words[0] != 0 => {
                self.add_fields(inner, words[0])
            }
            Type::Container(..) if words[0] != 0 => {
                let size = std::ptr::with_exposed_provenance(words[0] as usize + HEADER_BYTES);
                // SAFETY: a frame's container is a live block, which starts with its size.
                self.add_shape(&[unsafe { *size }])
            }
            _ => {}
        }
    }

    fn add_fields(&mut self, ty: &StructType, block: u64) {
        if self.depth == MAX_STRUCT_DEPTH {
            return;
        }
        self.depth += 1;
        let contents = std::ptr::with_exposed_provenance::<u64>(block as usize + HEADER_BYTES);
        for (field, positions) in ty.types().iter().zip(&ty.layout().positions) {
            // SAFETY: a frame's struct is a live block with this layout, as are those in its fields.
            let words = Vec::from_iter(positions.iter().map(|at| unsafe { *contents.add(*at) }));
            self.add(&ty.stored(field), &mut &words[..]);
        }
        self.depth -= 1;
    }

    fn add_shape(&mut self, shape: &[u64]) {
        self.largest = self.largest.max(shape.iter().fold(1, |size, n| n.saturating_mul(size)));
        self.longest = shape.iter().copied().fold(self.longest, u64::max);
    }
}
