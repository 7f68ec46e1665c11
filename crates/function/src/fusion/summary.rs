//! What a caller needs to know of a function.

use hotloop_ir::{DTypeKind, UnaryOp};
use hotloop_lower::Arithmetic;

use super::Functions;
use super::memory::{Memory, Roots};
use crate::typed::{Function, Header, Op, Pure, Stmt, walk};

// Costs are in additions.
pub const DIVISION: u32 = 6;
const MATH: u32 = 24;
const LOOP: u32 = 100;

#[derive(Clone, Default)]
pub struct Summary {
    /// The memory that it may change.
    pub writes: Roots,
    /// The memory that its result may refer to.
    pub result: Roots,
    /// Whether it may leave a reference to an argument's memory anywhere but in its result.
    pub keeps_arguments: bool,
    /// Whether it leads to a function that calls itself.
    pub is_recursive: bool,
    /// About how long it takes, if it does nothing but compute its result, and cannot fail.
    pub cost: Option<u32>,
}

impl Summary {
    pub fn of(function: &Function, functions: &Functions) -> Self {
        let (memory, body) = (Memory::of(function, functions), &function.body.body);
        let (writes, cost) = (memory.writes(body, functions), cost(body, functions));
        let mut summary = Self { writes, cost, ..Self::default() };
        walk(body, &mut |statement| {
            if let Stmt::Return(value) = statement {
                summary.result.add(&memory.roots(value));
            }
            let kept = memory.kept_by(statement, function.is_library, functions);
            summary.keeps_arguments |= kept.has_outside();
            summary.is_recursive |=
                statement.callee().is_some_and(|callee| functions.finished(callee).is_none());
        });
        summary
    }
}

/// As [`Summary::cost`], for some statements. It counts every branch.
pub fn cost(block: &[Stmt], functions: &Functions) -> Option<u32> {
    let mut total = Some(0u32);
    walk(block, &mut |statement| {
        total = total.and_then(|total| Some(total.saturating_add(own_cost(statement, functions)?)));
    });
    total
}

fn own_cost(statement: &Stmt, functions: &Functions) -> Option<u32> {
    let (op, operands) = match statement {
        Stmt::Let { op, operands, .. } => (op, operands),
        Stmt::Nested(Header::Loop(..) | Header::For { .. }, _) => return Some(LOOP),
        Stmt::Nested(Header::Block(_) | Header::Temporaries { .. }, _)
        | Stmt::If { .. }
        | Stmt::Declare(..)
        | Stmt::Set(..)
        | Stmt::Break(_)
        | Stmt::Continue(_)
        | Stmt::Return(_) => return Some(0),
        _ => return None,
    };
    let Op::Pure(pure) = op else {
        return match op {
            Op::Call(callee) => functions.summary(*callee)?.cost,
            Op::Load | Op::Pick | Op::Position { message: None, .. } => Some(1),
            Op::Get(_) | Op::Subscript | Op::Strided | Op::Stretch => Some(0),
            _ => None,
        };
    };
    let is_complex = operands[0].dtype().is_some_and(|dtype| dtype.kind() == DTypeKind::Complex);
    let real = match pure {
        Pure::Math(_) | Pure::Elementary(_) | Pure::ComplexPower => MATH,
        Pure::Abs if is_complex => DIVISION,
        Pure::Unary(UnaryOp::Sqrt) => DIVISION,
        Pure::Arithmetic(op) => match op {
            Arithmetic::Power => MATH,
            Arithmetic::Divide => DIVISION,
            Arithmetic::FloorDivide | Arithmetic::Modulo | Arithmetic::Remainder => 2 * DIVISION,
            _ => 1,
        },
        _ => 1,
    };
    Some(if is_complex { 3 * real } else { real })
}
