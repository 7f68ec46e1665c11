//! Gives one name to views and extents that are equal, and drops the checks that earlier ones imply.
//!
//! Loops then need not test at run time whether their arrays are broadcast, and the other steps can
//! compare arrays by their words.
//!
//! ```text
//! a[2:].shape[0], a[:-2].shape[0]     =>    max(len(a) - 2, 0), once
//! Broadcast(Broadcast(m, n), m)       =>    Broadcast(m, n)
//! ```

use hotloop_ir::CompareOp;
use hotloop_lower::Arithmetic;
use rustc_hash::FxHashMap;

use crate::typed::{
    Block, Function, Header, Local, Op, Operand, Pure, Stmt, Substitution, Value, Word, walk,
};
use crate::{Type, with_room};

/// A slice's bounds are not added up beyond this size, so that their sum cannot overflow.
const MAX_BOUND: u64 = 1 << 31;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Get(Local),
    /// A subscript, by its result's type and its operands.
    View(Type, Vec<(Type, Vec<Word>)>),
    /// An extent less a constant, or zero if that is more.
    Shortened(Word, u64),
    /// What these extents broadcast to. They are sorted.
    Broadcast(Vec<Word>),
    Stretch([Word; 2]),
}

pub fn run(function: &mut Function) {
    let mut body = std::mem::take(&mut function.body.body);
    let (known, in_scope, names, broadcasts, shortened) = Default::default();
    Numbering { function, known, in_scope, names, broadcasts, shortened }.block(&mut body);
    function.body.body = body;
}

struct Numbering<'a> {
    function: &'a mut Function,
    /// The words of what has been computed and is visible, and its keys in order.
    known: FxHashMap<Key, Vec<Word>>,
    in_scope: Vec<Key>,
    names: Substitution,
    /// For the result of each [`Key::Broadcast`] and [`Key::Shortened`], what it was made from.
    broadcasts: FxHashMap<Word, Vec<Word>>,
    shortened: FxHashMap<Word, (Word, u64)>,
}

impl Numbering<'_> {
    fn block(&mut self, block: &mut Block) {
        for mut statement in std::mem::take(block) {
            // A loop's body, a handler or a cleanup may start after any assignment in here.
            if !matches!(statement, Stmt::Nested(Header::Temporaries { .. }, _) | Stmt::If { .. }) {
                walk(std::slice::from_ref(&statement), &mut |inner| {
                    if let Stmt::Set(local, _) | Stmt::Declare(local, _) = inner {
                        self.known.remove(&Key::Get(*local));
                    }
                });
            }
            let is_scope = !matches!(statement, Stmt::Nested(Header::Temporaries { .. }, _));
            statement.blocks_mut(|inner| {
                let outer = self.in_scope.len();
                with_room(|| self.block(inner));
                for key in self.in_scope.drain(if is_scope { outer } else { self.in_scope.len() }..)
                {
                    self.known.remove(&key);
                }
            });
            self.names.apply_to(&mut statement);
            let is_needed = match &statement {
                Stmt::Let { value, op, operands, .. } => {
                    self.operation(*value, op, operands, block)
                }
                _ => true,
            };
            block.extend(is_needed.then_some(statement));
        }
    }

    /// Makes the words that are known for `key` stand for `value`, and says whether there are any.
    fn reuse(&mut self, key: &Key, value: Value) -> bool {
        self.known.get(key).inspect(|words| self.names.define(value, words)).is_some()
    }

    fn learn(&mut self, key: Key, words: Vec<Word>) {
        self.in_scope.push(key.clone());
        self.known.insert(key, words);
    }

    /// Says whether the operation is still needed. What it needs first goes to `block`.
    fn operation(
        &mut self,
        value: Value,
        op: &Op,
        operands: &[Operand],
        block: &mut Block,
    ) -> bool {
        let ty = self.function.type_of(value);
        let key = match op {
            Op::Get(local) if matches!(ty, Type::Array(_)) => Key::Get(*local),
            Op::Subscript if operands[0].ty == *ty && operands[1..].iter().all(is_whole) => {
                self.names.define(value, &operands[0].words);
                return false;
            }
            Op::Subscript if matches!(ty, Type::Array(array) if array.ndim > 0) => {
                let each = operands.iter().map(|it| (it.ty.clone(), it.words.clone()));
                Key::View(ty.clone(), each.collect())
            }
            Op::Broadcast => return self.broadcast(value, [0, 1].map(|at| operands[at].words[0])),
            Op::CheckStretch(_) => {
                let [extent, wanted] = [0, 1].map(|at| operands[at].words[0]);
                if self.includes(wanted, extent) {
                    return false;
                }
                Key::Stretch([extent, wanted])
            }
            _ => return true,
        };
        if self.reuse(&key, value) {
            return false;
        }
        let mut words = self.function.operand(value).words;
        if let Op::Subscript = op {
            self.name_extents(operands, &mut words[2..], block);
            self.names.define(value, &words);
        }
        self.learn(key, words);
        true
    }

    /// The extents that have been broadcast to give this one.
    fn members(&self, extent: Word) -> Vec<Word> {
        let own = || Vec::from_iter((extent != Word::ONE).then_some(extent));
        self.broadcasts.get(&extent).cloned().unwrap_or_else(own)
    }

    fn includes(&self, whole: Word, part: Word) -> bool {
        let members = self.members(whole);
        self.members(part).iter().all(|member| members.contains(member))
    }

    fn broadcast(&mut self, value: Value, [a, b]: [Word; 2]) -> bool {
        if let Some((whole, _)) = [(a, b), (b, a)].into_iter().find(|it| self.includes(it.0, it.1))
        {
            self.names.define(value, &[whole]);
            return false;
        }
        let mut members = [self.members(a), self.members(b)].concat();
        members.sort_unstable();
        members.dedup();
        let key = Key::Broadcast(members.clone());
        if self.reuse(&key, value) {
            return false;
        }
        // A constant other than 1 is the result, if the check passes.
        let result = [a, b].into_iter().find(|it| it.bits().is_some());
        let result = result.unwrap_or_else(|| {
            self.broadcasts.insert(Word::Of(value, 0), members);
            Word::Of(value, 0)
        });
        self.names.define(value, &[result]);
        self.learn(key, vec![result]);
        true
    }

    /// Replaces those extents of a subscript's result that follow from its array's by a constant.
    fn name_extents(&mut self, operands: &[Operand], extents: &mut [Word], block: &mut Block) {
        let (mut theirs, mut own) = (operands[0].shape().iter(), extents.iter_mut());
        for index in &operands[1..] {
            let extent = if index.ty == Type::None { None } else { theirs.next() };
            let result = if index.ty == Type::INT { None } else { own.next() };
            if let (Some(extent), Some(result), Some(count)) = (extent, result, dropped_by(index)) {
                *result = self.shorten(*extent, count, block);
            }
        }
    }

    fn shorten(&mut self, extent: Word, count: u64, block: &mut Block) -> Word {
        let (whole, earlier) = self.shortened.get(&extent).copied().unwrap_or((extent, 0));
        let key = Key::Shortened(whole, earlier + count);
        match (extent, self.known.get(&key)) {
            _ if count == 0 => return extent,
            (Word::Constant(extent), _) => return Word::Constant(extent.saturating_sub(count)),
            (_, Some(known)) => return known[0],
            _ => {}
        }
        let mut push = |op, operands, ty| self.function.push(block, Op::Pure(op), operands, ty);
        let operands = vec![Operand::int(whole), Operand::int(Word::Constant(earlier + count))];
        let rest = push(Pure::Arithmetic(Arithmetic::Subtract), operands, Type::INT);
        let is_any = push(Pure::Compare(CompareOp::Gt), vec![rest.clone(), 0.into()], Type::BOOL);
        let result = push(Pure::Select, vec![is_any, rest, 0.into()], Type::INT).words[0];
        self.shortened.insert(result, (whole, earlier + count));
        self.learn(key, vec![result]);
        result
    }
}

fn is_whole(index: &Operand) -> bool {
    dropped_by(index) == Some(0)
}

/// How many items a slice leaves out, if it drops a constant number from each end.
fn dropped_by(index: &Operand) -> Option<u64> {
    let Type::Slice(_) = index.ty else { return None };
    let [start, stop, Operand { ty: Type::None, .. }] = &index.members()[..] else { return None };
    let count = |bound: &Operand, sign: i128, least: u64| match bound.ty {
        Type::None => Some(0),
        _ => u64::try_from(sign * bound.constant_int()?)
            .ok()
            .filter(|it| (least..MAX_BOUND).contains(it)),
    };
    Some(count(start, 1, 0)? + count(stop, -1, 1)?)
}
