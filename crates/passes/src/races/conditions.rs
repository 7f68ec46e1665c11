//! What the conditions around a statement say about the iterations that run it.

use std::rc::Rc;

use hotloop_ir::{CompareOp, Value};

use super::symbols::{Definition, Dependence, Polynomial, Symbols, symbols_of};

/// A condition, and the truth that it has.
pub(super) type Assumption = Rc<(Polynomial, bool)>;

/// A summary of the conditions under which one statement runs.
#[derive(Clone, Default)]
pub(super) struct Conditions {
    /// The conditions that are the same all through the loop, such as an option.
    pub fixed: Vec<Assumption>,
    /// The conditions that follow from the counters of the loops, without data.
    pub computed: Vec<Assumption>,
    /// The counters of the inner loops around the statement, the innermost last.
    pub counters: Vec<Value>,
    /// The statement runs in one iteration only, as under `if i == 0`, or on one thread only.
    pub is_unique: bool,
    /// A lock is held, or the GIL.
    pub is_locked: bool,
    /// Iterations are picked by more than a range, as under `if (i + j) % 2 == 0`.
    pub is_sparse: bool,
    /// How many conditions may make some iterations skip it.
    pub varying: usize,
    /// Whether one of those depends on data.
    pub is_decided_by_data: bool,
    /// How many single iterations do skip it, as under `if i != 0`.
    pub skipped: i64,
    /// How many bounds tie an inner loop's progress to the iteration. An equality counts as two.
    ties: u8,
}

impl Conditions {
    /// Whether the iterations divide an inner loop's steps among themselves, as with
    /// `if j % threads == i`, or `if first <= j < end`.
    pub fn divide_inner_steps(&self) -> bool {
        self.ties >= 2
    }

    /// The conditions in the branch where `condition` is `truth`.
    pub fn assuming(mut self, symbols: &Symbols, condition: &Polynomial, truth: bool) -> Self {
        let dependence = symbols.dependence(condition);
        if !dependence.has(Dependence::VARYING | Dependence::INNER) {
            let is_open = condition.as_constant().is_none();
            self.fixed.extend(is_open.then(|| Rc::new((condition.clone(), truth))));
            return self;
        }
        self.varying += usize::from(dependence.has(Dependence::VARYING));
        if dependence.has(Dependence::DATA | Dependence::MEMORY) {
            self.is_decided_by_data = true;
        } else {
            self.computed.push(Rc::new((condition.clone(), truth)));
        }
        for symbol in symbols_of(condition) {
            let Definition::Compare(op, difference) = &symbols[symbol].definition else { continue };
            for holds in [false, true] {
                let otherwise = condition.at(symbol, &i64::from(!holds).into());
                if otherwise.as_constant() == Some(i64::from(!truth)) {
                    self.note(symbols, (*op, difference), holds);
                }
            }
        }
        self
    }

    fn note(&mut self, symbols: &Symbols, (op, difference): (CompareOp, &Polynomial), holds: bool) {
        let dependence = symbols.dependence(difference);
        if !dependence.has(Dependence::VARYING) {
            return;
        }
        let mut moving = symbols_of(difference);
        moving.retain(|symbol| symbols[*symbol].dependence.has(Dependence::VARYING));
        let is_linear = moving == [Symbols::iteration()];
        let names_owner =
            is_linear || (dependence.has(Dependence::THREAD) && !dependence.has(Dependence::DATA));
        let has_inner = dependence.has(Dependence::INNER);
        let is_equality = matches!(op, CompareOp::Eq | CompareOp::Ne);
        let is_equal = is_equality && holds == (op == CompareOp::Eq);
        self.is_sparse |= !dependence.has(Dependence::DATA) && (is_equal || !is_linear);
        let is_mixed =
            moving.iter().any(|symbol| symbols[*symbol].dependence.has(Dependence::INNER));
        match (is_equal, has_inner) {
            (true, false) if names_owner => self.is_unique = true,
            (true, true) if names_owner => self.ties = 2,
            (false, false) if is_equality && is_linear => self.skipped += 1,
            (false, true) if !is_equality && !is_mixed => self.ties = (self.ties + 1).min(2),
            _ => {}
        }
    }
}
