//! Proves that a function fills a range of memory before it reads any of it, so that the memory
//! need not be cleared first. It is an analysis, and changes no program.
//!
//! Addresses are polynomials in the function's parameters and loop indices. A forward walk keeps
//! the ranges of bytes that every path so far has written. Ranges that meet are merged, and a loop
//! in which each iteration starts where the one before ended gives one range. The walk errs only
//! towards [`Coverage::Unproven`]. A path that fails counts as having written everything, since its
//! results are dropped. An array statement that stores to a stand-in and copies that back counts as
//! storing to its target.
//!
//! ```text
//! for k in 0..n { store p + 8*k, x }             writes p .. p + 8*n
//! for k in 0..n { if c { store p + 8*k, x } }    writes nothing for sure
//! ```

use std::collections::{HashMap, HashSet};

use hotloop_ir::{
    BinaryOp, CompareOp, Expr, For, Function, Label, Module, Scalar, Stmt, Value, visit,
};

use crate::polynomial::Polynomial;
use crate::{inline, simplify};

/// A value whose polynomial would be larger stands for itself.
const MAX_POLYNOMIAL_SIZE: usize = 32;
/// Further ranges are forgotten, which keeps the walk linear.
const MAX_RANGES: usize = 32;

/// How much of a range of memory a function writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coverage {
    /// No statement can write to it.
    Nothing,
    /// Some of it may be left as it was, or be read before it is written.
    Unproven,
    /// All of it, and afterwards anything behind the same pointer may be read.
    WholeBeforeReads,
    /// All of it, and nothing is read that it has not written.
    Whole,
}

/// As [`of_returned_ranges`], for a module's first function with all that it calls.
pub fn of_entry(mut module: Module) -> Vec<Coverage> {
    for function in &mut module.functions {
        visit::walk_mut(&mut function.body, &mut |stmt| {
            if stmt.is_about_stand_in() {
                stmt.blocks_mut().for_each(Vec::clear);
            }
        });
    }
    inline::run(&mut module, inline::Inlining::Everything);
    simplify::run(&mut module);
    of_returned_ranges(&module.functions[0])
}

/// `function` ends by returning pairs of addresses: the start and the end of each range in
/// question, as sums of products of its parameters, none of them negative. Each range lies in memory
/// that the function can reach only through the one pointer in that sum.
///
/// A function that never gets to its end has no entries.
pub fn of_returned_ranges(function: &Function) -> Vec<Coverage> {
    let Some(Stmt::Return(ends)) = function.body.last() else { return Vec::new() };
    let polynomials = Polynomials::new(function);
    let cover = |[start, end]: &[Value; 2]| {
        let goal = Range { start: polynomials.of(*start), end: polynomials.of(*end) };
        let is_pointer = |value: &Value| function.type_of(*value).scalar == Scalar::Ptr;
        let mut pointers = function.parameters.iter().copied().filter(is_pointer);
        let Some(base) = pointers.find(|pointer| goal.start.mentions(*pointer)) else {
            return Coverage::Unproven;
        };
        let (exits, found) = (HashMap::new(), Coverage::Whole);
        let mut walk = Walk {
            function,
            polynomials: &polynomials,
            base,
            goal,
            exits,
            may_write: false,
            found,
        };
        walk.block(&function.body, Some(Vec::new()));
        match walk.found {
            Coverage::Unproven if !walk.may_write => Coverage::Nothing,
            found => found,
        }
    };
    ends.as_chunks().0.iter().map(cover).collect()
}

/// The polynomial of each 64-bit integer and address.
#[derive(Default)]
struct Polynomials {
    known: HashMap<Value, Polynomial>,
    /// The indices of loops that start at zero or above.
    non_negative: HashSet<Value>,
    /// Tests of whether such an index is negative, which is how an index wraps around.
    false_tests: HashSet<Value>,
}

impl Polynomials {
    fn new(function: &Function) -> Self {
        let mut polynomials = Self::default();
        visit::walk(&function.body, &mut |stmt| match stmt {
            Stmt::For(each) if polynomials.is_non_negative(each.start) => {
                polynomials.non_negative.insert(each.index);
            }
            Stmt::Let(value, Expr::Compare(CompareOp::Lt, a, b))
                if polynomials.of(*b).as_constant() == Some(0)
                    && polynomials.is_non_negative(*a) =>
            {
                polynomials.false_tests.insert(*value);
            }
            Stmt::Let(value, expr) => {
                let sum = polynomials.evaluate(function, *value, expr);
                let sum = sum.filter(|sum| sum.size() <= MAX_POLYNOMIAL_SIZE);
                polynomials.known.extend(sum.map(|sum| (*value, sum)));
            }
            _ => {}
        });
        polynomials
    }

    fn of(&self, value: Value) -> Polynomial {
        self.known.get(&value).cloned().unwrap_or_else(|| value.into())
    }

    fn is_non_negative(&self, value: Value) -> bool {
        is_non_negative(&self.of(value), |factor| self.non_negative.contains(&factor))
    }

    fn evaluate(&self, function: &Function, value: Value, expr: &Expr) -> Option<Polynomial> {
        let is_word = |value: Value| {
            matches!(function.type_of(value).scalar, Scalar::I64 | Scalar::U64 | Scalar::Ptr)
        };
        Some(match *expr {
            _ if !is_word(value) => return None,
            Expr::Const(bits) => (bits as i64).into(),
            Expr::Convert(a) if is_word(a) => self.of(a),
            Expr::Offset(a, b) | Expr::Binary(BinaryOp::Add, a, b) => self.of(a) + self.of(b),
            Expr::Binary(BinaryOp::Sub, a, b) => self.of(a) - self.of(b),
            Expr::Binary(BinaryOp::Mul, a, b) => self.of(a) * self.of(b),
            Expr::Binary(BinaryOp::Shl, a, b) => {
                let count = self.of(b).as_constant().filter(|count| (0..63).contains(count))?;
                self.of(a) * (1i64 << count)
            }
            Expr::Select(test, _, b) if self.false_tests.contains(&test) => self.of(b),
            _ => return None,
        })
    }
}

fn is_non_negative(sum: &Polynomial, is_known: impl Fn(Value) -> bool) -> bool {
    sum.terms().all(|(factors, scale)| scale > 0 && factors.iter().copied().all(&is_known))
}

/// The bytes from `start` up to `end`.
#[derive(Clone, PartialEq)]
struct Range {
    start: Polynomial,
    end: Polynomial,
}

impl Range {
    fn contains(&self, other: &Self) -> bool {
        let is_ordered = |low: &Polynomial, high: &Polynomial| {
            (high.clone() - low).as_constant().is_some_and(|gap| gap >= 0)
        };
        is_ordered(&self.start, &other.start) && is_ordered(&other.end, &self.end)
    }
}

/// What every path to a point has written; `None` where no path leads.
type Written = Option<Vec<Range>>;

fn holds(written: &[Range], range: &Range) -> bool {
    written.iter().any(|own| own.contains(range))
}

fn add(written: &mut Vec<Range>, mut new: Range) {
    if holds(written, &new) {
        return;
    }
    if let Some(before) = written.iter().position(|own| own.end == new.start) {
        new.start = written.swap_remove(before).start;
    }
    if let Some(after) = written.iter().position(|own| own.start == new.end) {
        new.end = written.swap_remove(after).end;
    }
    written.truncate(MAX_RANGES);
    written.push(new);
}

/// What holds where two paths meet.
fn join(a: Written, b: Written) -> Written {
    let (Some(a), Some(b)) = (&a, &b) else { return a.or(b) };
    let mut both: Vec<_> = a.iter().filter(|range| holds(b, range)).cloned().collect();
    both.extend(b.iter().filter(|range| holds(a, range) && !a.contains(range)).cloned());
    Some(both)
}

#[derive(PartialEq, Eq, Hash)]
enum Exit {
    Break(Label),
    Continue(Label),
}

/// The walk for one range, the `goal`, which lies behind the pointer `base`.
struct Walk<'f> {
    function: &'f Function,
    polynomials: &'f Polynomials,
    base: Value,
    goal: Range,
    /// What has been written on the paths that take each exit.
    exits: HashMap<Exit, Vec<Range>>,
    may_write: bool,
    /// The best result that is still possible.
    found: Coverage,
}

impl Walk<'_> {
    fn block(&mut self, block: &[Stmt], written: Written) -> Written {
        block.iter().try_fold(written?, |written, stmt| self.statement(stmt, written))
    }

    fn statement(&mut self, stmt: &Stmt, mut written: Vec<Range>) -> Written {
        self.check_reads(stmt, &written);
        match stmt {
            Stmt::Store { address, value, mask, .. } if self.points_inside(*address) => {
                self.may_write = true;
                if mask.is_none() {
                    add(&mut written, self.accessed(*address, *value));
                }
                Some(written)
            }
            Stmt::If { then: a, otherwise: b, .. } | Stmt::Try { body: a, handler: b } => {
                let first = self.block(a, Some(written.clone()));
                join(first, self.block(b, Some(written)))
            }
            Stmt::Block { label, body } => {
                let at_end = self.block(body, Some(written));
                join(at_end, self.exits.remove(&Exit::Break(*label)))
            }
            Stmt::Loop { label, body } => {
                self.block(body, Some(written));
                self.exits.remove(&Exit::Break(*label))
            }
            Stmt::For(each) => Some(self.counted(each, written)),
            Stmt::Finally { body, cleanup } => {
                self.block(cleanup, Some(written.clone()));
                self.block(body, Some(written))
            }
            Stmt::Break(label) => self.leave(Exit::Break(*label), written),
            Stmt::Continue(label) => self.leave(Exit::Continue(*label), written),
            Stmt::Return(_) => {
                if !holds(&written, &self.goal) {
                    self.found = Coverage::Unproven;
                }
                None
            }
            Stmt::Fail { .. } | Stmt::Reraise => None,
            _ => Some(written),
        }
    }

    fn leave(&mut self, exit: Exit, written: Vec<Range>) -> Written {
        let all = join(self.exits.remove(&exit), Some(written))?;
        self.exits.insert(exit, all);
        None
    }

    fn counted(&mut self, each: &For, mut written: Vec<Range>) -> Vec<Range> {
        let at_end = self.block(&each.body, Some(written.clone()));
        let by_iteration = join(at_end, self.exits.remove(&Exit::Continue(each.label)));
        if self.exits.remove(&Exit::Break(each.label)).is_some() || each.step != 1 {
            return written;
        }
        for Range { start, end } in by_iteration.unwrap_or_default() {
            // With a negative stride, a loop that never ran would seem to have written something.
            let stride = start.coefficient_of(each.index);
            if start.mentions(each.index)
                && is_non_negative(&stride, |factor| self.goal.end.mentions(factor))
                && end - &start == stride
            {
                let [start, end] = [each.start, each.end]
                    .map(|index| start.at(each.index, &self.polynomials.of(index)));
                add(&mut written, Range { start, end });
            }
        }
        written
    }

    /// A pointer that goes where the walk cannot follow, such as into a call or a local, may be used
    /// to read or write anything.
    fn check_reads(&mut self, stmt: &Stmt, written: &[Range]) {
        let (mut escapes, mut reads) = (false, false);
        match stmt {
            Stmt::Let(value, Expr::Load { address, .. }) if self.points_inside(*address) => {
                reads = !holds(written, &self.accessed(*address, *value))
            }
            Stmt::Let(value, _) if self.points_inside(*value) => {}
            Stmt::Let(_, Expr::Compare(..)) | Stmt::Prefetch(_) | Stmt::Return(_) => {}
            Stmt::Store { value, .. } => escapes = self.points_inside(*value),
            _ => stmt.operands(|operand| escapes |= self.points_inside(*operand)),
        }
        self.may_write |= escapes;
        if escapes || reads {
            let is_filled = holds(written, &self.goal);
            let most = if is_filled { Coverage::WholeBeforeReads } else { Coverage::Unproven };
            self.found = self.found.min(most);
        }
    }

    fn points_inside(&self, value: Value) -> bool {
        value == self.base
            || self.polynomials.known.get(&value).is_some_and(|sum| sum.mentions(self.base))
    }

    /// The bytes that `value` takes at `address`.
    fn accessed(&self, address: Value, value: Value) -> Range {
        let (start, bytes) =
            (self.polynomials.of(address), self.function.type_of(value).scalar.bytes());
        Range { end: start.clone() + i64::from(bytes), start }
    }
}
