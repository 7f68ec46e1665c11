//! The arrays that an innermost loop walks.

use hotloop_ir::visit::{any, walk};
use hotloop_ir::{BinaryOp, Builder, Expr, For, Stmt, Value};
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) type Definitions = FxHashMap<Value, Expr>;

/// The elements at `base + index * stride`.
pub(super) struct Stream {
    /// The value that is that address.
    pub address: Value,
    pub base: Value,
    pub stride: Stride,
    /// How many bytes of each element the loop touches.
    pub bytes: i64,
    pub is_loaded: bool,
    pub is_stored: bool,
    /// Whether nothing is known of its stride, as for a transposed array.
    pub may_be_far: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Stride {
    Constant(i64),
    /// Known only at run time. It is `usual` unless the array is strided or broadcast.
    Variable {
        value: Value,
        usual: i64,
    },
}

impl Stride {
    pub fn usual(self) -> i64 {
        let (Self::Constant(usual) | Self::Variable { usual, .. }) = self;
        usual
    }
}

/// Invariant expressions must have been hoisted out of the loop.
pub(super) fn of(builder: &Builder, definitions: &Definitions, counted: &For) -> Vec<Stream> {
    let mut inside = FxHashSet::from_iter([counted.index]);
    walk(&counted.body, &mut |stmt| stmt.definitions(|value| _ = inside.insert(*value)));
    let constant = |value| match definitions.get(&value) {
        Some(Expr::Const(bits)) => Some(*bits as i64),
        _ => None,
    };
    let mut streams: Vec<Stream> = Vec::new();
    walk(&counted.body, &mut |stmt| {
        let (&Stmt::Store { address, value, .. } | &Stmt::Let(value, Expr::Load { address, .. })) =
            stmt
        else {
            return;
        };
        // The imaginary part of a number lies a few bytes on.
        let (address, offset) = match definitions.get(&address) {
            Some(&Expr::Offset(first, bytes)) if let Some(bytes) = constant(bytes) => {
                (first, bytes)
            }
            _ => (address, 0),
        };
        let Some(&Expr::Offset(base, distance)) = definitions.get(&address) else { return };
        let stride = match definitions.get(&distance) {
            _ if inside.contains(&base) => return,
            _ if distance == counted.index => Stride::Constant(1),
            Some(&Expr::Binary(BinaryOp::Mul, index, value))
                if index == counted.index && !inside.contains(&value) =>
            {
                // Broadcasting chooses between an array's own stride and zero.
                let usual = match definitions.get(&value) {
                    Some(&Expr::Select(_, own, _)) => constant(own).unwrap_or(0),
                    _ => 0,
                };
                constant(value).map_or(Stride::Variable { value, usual }, Stride::Constant)
            }
            _ => return,
        };
        let known = streams.iter().position(|stream| stream.address == address);
        let position = known.unwrap_or_else(|| {
            let (bytes, is_loaded, is_stored) = Default::default();
            let may_be_far = matches!(stride, Stride::Variable { usual: 0, .. });
            streams.push(Stream { address, base, stride, bytes, is_loaded, is_stored, may_be_far });
            streams.len() - 1
        });
        let stream = &mut streams[position];
        stream.bytes = stream.bytes.max(offset + i64::from(builder.scalar_of(value).bytes()));
        match stmt {
            Stmt::Store { .. } => stream.is_stored = true,
            _ => stream.is_loaded = true,
        }
    });
    for Stream { stride, bytes, .. } in &mut streams {
        if let Stride::Variable { usual: usual @ 0, .. } = stride {
            *usual = *bytes;
        }
    }
    streams
}

/// Whether the loop stores to one of its streams, and uses its index for nothing but their addresses.
/// Only then can it read from buffers, and take some elements twice.
pub(super) fn cover(streams: &[Stream], definitions: &Definitions, counted: &For) -> bool {
    let mut distances = FxHashSet::from_iter([counted.index]);
    for stream in streams {
        if let Some(Expr::Offset(_, distance)) = definitions.get(&stream.address) {
            distances.insert(*distance);
        }
    }
    let is_other_use = |stmt: &Stmt| match stmt {
        Stmt::Let(value, _) if distances.contains(value) => false,
        Stmt::Let(value, _) if streams.iter().any(|stream| stream.address == *value) => false,
        _ => {
            let mut found = false;
            stmt.operands(|operand| found |= distances.contains(operand));
            found
        }
    };
    streams.iter().any(|it| it.is_stored) && !any(&counted.body, &mut |stmt| is_other_use(stmt))
}
