//! Decides whether a loop can run in lanes, and in how many.

use std::fmt;

use hotloop_ir::visit::{any, walk};
use hotloop_ir::{AtomicOp, Expr, For, Function, Scalar, Span, Stmt, Target};

use super::speculation;
use super::uniformity::Uniformity;

/// The stack that the lanes' copies of local arrays may take together.
const MAX_SLOT_BYTES: u64 = 128 << 10;

/// Up to this many operations, four registers are interleaved. That hides the latency of math
/// functions, and measures faster than two even where they spill. A longer body has enough
/// independent work of its own, and more interleaving would mostly slow the compiler.
const FOURFOLD_OPERATIONS: u32 = 600;

/// A body this short has no latency to hide, and four copies of this many loads would spill.
const SHORT_BODY: u32 = 32;
const MANY_LOADS: u32 = 4;

/// LLVM's time grows faster than the length of masked code, and reaches seconds here.
const MAX_OPERATIONS: u32 = 5000;

/// What a bounds check adds, with the masked gather that usually follows it.
const CHECKED_ACCESS_OPERATIONS: u32 = 150;

const MAX_LANES: u32 = 64;

/// Why a loop stays scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Stepped,
    SpinLock,
    LargeLocals,
    LargeBody,
    Uncounted,
    Short,
    InnerLoops,
    EarlyExit,
    Call,
    Cleanup,
    Carried,
    LastValue,
    Dependence,
    IndirectStore,
    IndirectLoad,
    ManyArrays,
    Scattered,
    OrderedSum,
    NoVectorInstructions,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Stepped => "its step is not 1",
            Self::SpinLock => {
                "a loop around an atomic exchange may wait for another lane, which cannot move"
            }
            Self::LargeBody => {
                "with all its calls inlined it is too long to compile as vector code"
            }
            Self::LargeLocals => "its local arrays are too large to keep a copy for each lane",
            Self::Uncounted => "its number of iterations is not known when it starts",
            Self::Short => "it has too few iterations",
            Self::InnerLoops => "the loops inside it do the work",
            Self::EarlyExit => "it can end early",
            Self::Call => "it makes a call that is not inlined, or allocates",
            Self::Cleanup => "it handles an exception, or releases an array",
            Self::Carried => "a variable carries a value from one iteration to the next",
            Self::LastValue => {
                "a variable is read afterwards, and any iteration may be the last to set it"
            }
            Self::Dependence => "an iteration reads or overwrites what an earlier one stored",
            Self::IndirectStore => "it stores at an index that may repeat",
            Self::IndirectLoad => {
                "it loads at a computed index, which may be one that it stores at"
            }
            Self::ManyArrays => "it accesses too many places to test them for overlap",
            Self::Scattered => "its elements are not adjacent, and gathering them would be slower",
            Self::OrderedSum => {
                "it is as slow as its sum of floats, which only fastmath may reorder"
            }
            Self::NoVectorInstructions => "this CPU does its arithmetic no quicker in lanes",
        })
    }
}

/// Returns the lanes of one register, and how many registers to interleave.
pub(super) fn choose(
    function: &Function,
    counted: &For,
    uniformity: &Uniformity,
    target: &Target,
) -> Result<(u32, u32), (Obstacle, Option<Span>)> {
    let refuse = |obstacle, label| Err((obstacle, function.label_span(label)));
    let is_exchange = &mut |stmt: &Stmt| {
        matches!(stmt, Stmt::Atomic { op: AtomicOp::Exchange | AtomicOp::CompareExchange, .. })
    };
    // How many varying numbers there are of 1, 2, 4 and 8 bytes. Floats count for more, since
    // wide integers are mostly addresses that never become vectors.
    let mut votes = [0; 4];
    let (mut operations, mut slot_bytes, mut spin_lock, mut diverges) = (0, 0, None, false);
    let (mut loads, has_loops) = (0, any(&counted.body, &mut Stmt::is_loop));
    walk(&counted.body, &mut |stmt| match stmt {
        Stmt::Let(_, Expr::Slot(bytes)) => slot_bytes += u64::from(*bytes),
        Stmt::Let(value, expr) if uniformity.is_varying(*value) => {
            let scalar = function.type_of(*value).scalar;
            operations += 1;
            loads += u32::from(matches!(expr, Expr::Load { .. }));
            votes[scalar.bytes().ilog2() as usize] += match scalar {
                Scalar::F32 | Scalar::F64 => 8,
                _ if matches!(expr, Expr::Load { .. }) => 4,
                Scalar::Bool | Scalar::Ptr | Scalar::I64 => 0,
                _ => 1,
            };
        }
        Stmt::If { condition, then, .. }
            if uniformity.is_varying(*condition) && speculation::is_failure(then) =>
        {
            operations += CHECKED_ACCESS_OPERATIONS;
        }
        Stmt::Loop { label, body } if any(body, is_exchange) => spin_lock = Some(*label),
        Stmt::Loop { label, .. } => diverges |= uniformity.is_divergent(*label),
        _ => {}
    });
    if counted.step != 1 {
        return refuse(Obstacle::Stepped, counted.label);
    }
    if let Some(label) = spin_lock {
        return refuse(Obstacle::SpinLock, label);
    }
    if operations > MAX_OPERATIONS {
        return refuse(Obstacle::LargeBody, counted.label);
    }
    let commonest = (0..votes.len()).max_by_key(|size| votes[*size]).unwrap_or_default();
    let lanes = target.vector_bytes >> commonest;
    if slot_bytes * u64::from(lanes) > MAX_SLOT_BYTES {
        return refuse(Obstacle::LargeLocals, counted.label);
    }
    // Every lane waits for the slowest, so a divergent loop gains less from more of them.
    // It still needs four registers of floats to hide their latency.
    let most_lanes = if diverges { target.costs.max_divergent_lanes } else { MAX_LANES };
    let interleave = match operations {
        _ if slot_bytes > 0 => 1,
        ..=SHORT_BODY if loads >= MANY_LOADS && !has_loops => 2,
        0..=FOURFOLD_OPERATIONS => 4,
        _ => 1 + u32::from(operations <= 2 * FOURFOLD_OPERATIONS),
    };
    let interleave = interleave.min(most_lanes / lanes).max(1);
    Ok((lanes, interleave))
}
