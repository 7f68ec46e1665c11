//! Says whether two accesses of a nest can touch the same memory, for a given direction vector.
//!
//! The *source* runs first. The *sink* runs in a second iteration, whose indices have names of their
//! own. They meet if their subscripts are equal on every axis while each index is within its limits.
//! That is a system of [linear inequalities](super::inequalities), to which a transformation adds the
//! order that it would reverse. It is legal if no such system has a solution.
//!
//! ```text
//! for i in 0..n { for j in 0..i { x[i] -= l[i, j] * x[j] } }
//!
//! Does the load of x[j] meet the store to x[i] in one run of the inner loop?
//! j' = i, 0 <= j' <= i - 1: no solution, so x[i] can stay in a register.
//! ```

use hotloop_ir::{Builder, For, Value};

use super::inequalities::may_hold;
use super::model::{Access, Nest};
use crate::polynomial::Polynomial;

/// Where the sink's index lies beside the source's: one entry of a direction vector.
#[derive(Clone, Copy)]
pub(super) enum Direction {
    Later,
    Same,
    Earlier,
}

/// Whether different iterations of a loop touch memory that one of them writes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Carries {
    No,
    /// Only at distances that are not constant, so a test before the loop may well rule it out.
    Perhaps,
    Yes,
}

/// Two accesses to one array, of which at least one is a store, and what is known if they meet.
#[derive(Clone)]
pub(super) struct Pair<'a> {
    nest: &'a Nest,
    pub source: &'a Access,
    pub sink: &'a Access,
    /// Each of these is at least zero.
    conditions: Vec<Polynomial>,
}

impl<'a> Pair<'a> {
    /// Every pair that may meet, in both orders. The loops further out are in the same iteration.
    pub fn all(nest: &'a Nest, accesses: &'a [Access]) -> impl Iterator<Item = Self> {
        let both =
            accesses.iter().flat_map(|source| accesses.iter().map(move |sink| (source, sink)));
        both.filter_map(|(source, sink)| Self::new(nest, source, sink))
    }

    fn new(nest: &'a Nest, source: &'a Access, sink: &'a Access) -> Option<Self> {
        let numbers = [source.location.min(sink.location), source.location.max(sink.location)];
        let [first, second] = [source, sink].map(|it| &nest.arrays.locations[it.location]);
        if first.array != second.array
            || !(source.is_store || sink.is_store)
            || nest.arrays.separated.contains(&numbers)
        {
            return None;
        }
        let mut pair = Self { nest, source, sink, conditions: Vec::new() };
        for (axis, (a, b)) in first.subscripts.iter().zip(&second.subscripts).enumerate() {
            let gap = pair.in_sink(b) - a;
            let [before, after] = if axis == 0 { [second.size(), first.size()] } else { [1, 1] };
            pair.conditions.extend([gap.clone() + (before - 1), gap * -1 + (after - 1)]);
        }
        for (access, is_sink) in [(source, false), (sink, true)] {
            for range in access.loops.iter().filter_map(|index| nest.range(*index)) {
                for room in rooms(range.index, &range.limits) {
                    pair.conditions.push(if is_sink { pair.in_sink(&room) } else { room });
                }
            }
        }
        pair.bound_outer_indices();
        Some(pair)
    }

    fn bound_outer_indices(&mut self) {
        let (mut bounded, mut next) = (self.source.loops.clone(), 0);
        while let Some(condition) = self.conditions.get(next).cloned() {
            for factor in condition.terms().flat_map(|term| term.0) {
                if let Some(range) = self.nest.range(*factor).filter(|_| !bounded.contains(factor))
                {
                    bounded.push(*factor);
                    self.conditions.extend(rooms(range.index, &range.limits));
                }
            }
            next += 1;
        }
    }

    /// An expression in the indices, as the sink's iteration sees it.
    pub fn in_sink(&self, polynomial: &Polynomial) -> Polynomial {
        let twins = self.sink.loops.iter().filter_map(|it| Some((*it, self.nest.twin(*it)?)));
        twins.fold(polynomial.clone(), |renamed, (index, twin)| renamed.at(index, &twin.into()))
    }

    /// How far the sink's `index` lies after the source's.
    pub fn distance(&self, index: Value) -> Polynomial {
        self.in_sink(&index.into()) - index
    }

    /// The pair with one more condition: that `polynomial` is at least zero.
    pub fn given(&self, polynomial: Polynomial) -> Self {
        let mut pair = self.clone();
        pair.conditions.push(polynomial);
        pair
    }

    pub fn directed(&self, distance: Polynomial, direction: Direction) -> Self {
        match direction {
            Direction::Later => self.given(distance - 1),
            Direction::Same => self.given(distance.clone()).given(distance * -1),
            Direction::Earlier => self.given(distance * -1 - 1),
        }
    }

    pub fn along(&self, index: Value, direction: Direction) -> Self {
        self.directed(self.distance(index), direction)
    }

    pub fn may_meet(&self) -> bool {
        may_hold(&self.conditions)
    }
}

fn rooms(index: Value, [first, last]: &[Polynomial; 2]) -> [Polynomial; 2] {
    [Polynomial::from(index) - first, last.clone() - index]
}

pub(super) fn carries(builder: &Builder, nest: &Nest, counted: &For) -> Carries {
    let mut accesses = nest.accesses(builder, counted);
    accesses.sort_by_key(|it| (it.location, it.loops.clone(), !it.is_store));
    accesses.dedup_by(|a, b| (a.location, &a.loops) == (b.location, &b.loops));
    let mut found = Carries::No;
    for pair in Pair::all(nest, &accesses) {
        if pair.along(counted.index, Direction::Later).may_meet() {
            let [a, b] = [pair.source, pair.sink].map(|it| &nest.arrays.locations[it.location]);
            if a.distances(b).all(|distance| distance.is_some()) {
                return Carries::Yes;
            }
            found = Carries::Perhaps;
        }
    }
    found
}
