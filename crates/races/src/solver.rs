//! Decides whether two regions share a byte in different iterations.
//!
//! That is a linear equation in bounded integers. The variables are grouped by the size of their
//! coefficients, and the search tries each value of the largest group that the smaller ones can make
//! up for. In an array each axis outweighs all the inner ones, so there is seldom more than one.
//!
//! ```text
//! z[i, j] and z[j', i'], for j > i     80 (i - j') + 8 (j - i') = 0     so i = j' and j = i'
//! ```
//!
//! A solution does no harm if it puts both accesses in one iteration, or if it contradicts the
//! relations between the symbols, as the one above does.

use smallvec::SmallVec;

use crate::form::{Bounds, gcd};
use crate::region::Region;

/// A search that visits more nodes than this takes the regions to meet.
const MAX_NODES: usize = 128;
/// Relations are not consulted among more variables than this.
const MAX_RELATED: usize = 16;

/// Two iterations may meet.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Conflict {
    /// The value of the highest digit that one of them must have, if that is forced.
    pub pivot: Option<i64>,
}

/// Tests two regions whose first `digits` axes number the same iterations. Without digits, any
/// shared byte is a conflict.
pub(crate) fn test(a: &Region, b: &Region, digits: usize) -> Result<(), Conflict> {
    if !a.hull.overlaps(b.hull) {
        return Ok(());
    }
    let (mut groups, mut gap) =
        (SmallVec::<[Group; 6]>::new(), i128::from(a.start) - i128::from(b.start));
    let axes = a.axes.iter().map(|axis| (axis, 1)).chain(b.axes.iter().map(|axis| (axis, -1)));
    for (variable, (axis, side)) in axes.enumerate().filter(|(_, it)| it.0.stride != 0) {
        let (size, sign) = (i128::from(axis.stride).abs(), side * axis.stride.signum());
        if axis.bounds.is_point() {
            gap += size * i128::from(sign) * axis.bounds.low;
            continue;
        }
        let position = groups.iter().position(|group| group.size <= size).unwrap_or(groups.len());
        if groups.get(position).is_none_or(|group| group.size != size) {
            let (zero, members) = (Bounds::point(0), SmallVec::new());
            groups.insert(position, Group { size, members, bounds: zero, below: zero, divisor: 0 });
        }
        groups[position].bounds = groups[position].bounds.plus(axis.bounds, sign);
        groups[position].members.push((variable, sign));
    }
    let (mut below, mut divisor) = (Bounds::point(0), 0);
    for group in groups.iter_mut().rev() {
        divisor = gcd(group.size as u64, divisor);
        (group.below, group.divisor) = (below, divisor.into());
        below = below.plus(group.bounds, group.size as i64);
    }
    let target = Bounds::new(1 - i128::from(a.bytes) - gap, i128::from(b.bytes) - 1 - gap);
    Search { regions: [a, b], digits, groups: &groups, values: SmallVec::new(), nodes: 0 }
        .descend(target)
}

/// The variables whose coefficients have one size. Those of the first region are numbered first.
struct Group {
    size: i128,
    /// Each variable, with its sign.
    members: SmallVec<[(usize, i64); 2]>,
    /// The bounds of their signed sum.
    bounds: Bounds,
    /// What the smaller groups can add.
    below: Bounds,
    /// The greatest common divisor of this size and the smaller ones.
    divisor: i128,
}

struct Search<'a> {
    regions: [&'a Region; 2],
    digits: usize,
    groups: &'a [Group],
    /// The sums that have been chosen for the first groups.
    values: SmallVec<[i128; 6]>,
    nodes: usize,
}

/// `left - right <= most`, between variables.
type Edge = (usize, usize, i128);

impl Search<'_> {
    /// Tries the ways in which the remaining groups can add up to a number within `target`.
    fn descend(&mut self, target: Bounds) -> Result<(), Conflict> {
        self.nodes += 1;
        if self.digits > 0 && (0..self.digits).all(|digit| self.is_equal(digit)) {
            return Ok(());
        }
        let Some(group) = self.groups.get(self.values.len()) else {
            let is_harmless = !target.contains(Bounds::point(0)) || self.is_ruled_out();
            return if is_harmless { Ok(()) } else { Err(self.conflict()) };
        };
        if target.high.div_euclid(group.divisor) * group.divisor < target.low {
            return Ok(());
        }
        let first = -(group.below.high - target.low).div_euclid(group.size);
        let last = (target.high - group.below.low).div_euclid(group.size);
        for value in first.max(group.bounds.low)..=last.min(group.bounds.high) {
            if self.nodes > MAX_NODES {
                return Err(Conflict::default());
            }
            self.values.push(value);
            self.descend(target.plus(Bounds::point(-value), group.size as i64))?;
            self.values.pop();
        }
        Ok(())
    }

    fn chosen(&self) -> impl Iterator<Item = (&[(usize, i64)], i128)> {
        self.groups.iter().map(|group| &group.members[..]).zip(self.values.iter().copied())
    }

    /// The variables of a digit in the two regions.
    fn pair(&self, digit: usize) -> [usize; 2] {
        [digit, self.regions[0].axes.len() + digit]
    }

    fn is_equal(&self, digit: usize) -> bool {
        let ([a, b], pair) = (self.regions.map(|it| it.axes[digit].bounds), self.pair(digit));
        (a.is_point() && a == b)
            || self
                .chosen()
                .any(|chosen| matches!(chosen, (&[(u, x), (v, y)], 0) if [u, v] == pair && x == -y))
    }

    fn conflict(&self) -> Conflict {
        let top = self.digits.checked_sub(1).map(|digit| self.pair(digit));
        let pivot = self.chosen().find_map(|(members, value)| match members {
            [(variable, sign)] if top?.contains(variable) => Some(value as i64 * sign),
            _ => None,
        });
        Conflict { pivot }
    }

    /// Whether a solution is impossible in two different iterations, by difference constraints.
    fn is_ruled_out(&self) -> bool {
        // One more variable is always zero, so that bounds are differences too.
        let zero = self.regions[0].axes.len() + self.regions[1].axes.len();
        if zero > MAX_RELATED {
            return false;
        }
        let mut edges: Vec<Edge> = Vec::new();
        let mut bound = |left, right, bounds: Bounds| {
            edges.extend([(left, right, bounds.high), (right, left, -bounds.low)])
        };
        for (variable, axis) in self.regions.iter().flat_map(|it| &it.axes).enumerate() {
            bound(variable, zero, axis.bounds);
        }
        for (members, value) in self.chosen() {
            match *members {
                [(u, sign)] => bound(u, zero, Bounds::point(value * i128::from(sign))),
                [(u, x), (v, y)] if x == -y => bound(u, v, Bounds::point(value * i128::from(x))),
                _ => {}
            }
        }
        for (region, first) in self.regions.iter().zip([0, self.regions[0].axes.len()]) {
            let variable =
                |symbol| Some(first + region.axes.iter().position(|it| it.symbol == Some(symbol))?);
            let each = region.relations.iter();
            edges.extend(
                each.filter_map(|it| Some((variable(it.left)?, variable(it.right)?, it.most))),
            );
        }
        let is_impossible =
            |extra: Edge| has_negative_cycle(zero + 1, edges.iter().chain([&extra]));
        if self.digits == 0 {
            return is_impossible((zero, zero, 0));
        }
        let mut pairs = (0..self.digits).map(|digit| self.pair(digit));
        pairs.all(|[u, v]| is_impossible((u, v, -1)) && is_impossible((v, u, -1)))
    }
}

/// Whether no numbers satisfy the constraints, by the Bellman-Ford algorithm.
fn has_negative_cycle<'a>(count: usize, edges: impl Iterator<Item = &'a Edge> + Clone) -> bool {
    let mut numbers = [0; MAX_RELATED + 1];
    (0..=count).all(|_| {
        edges.clone().fold(false, |has_changed, &(left, right, most)| {
            let is_broken = numbers[left] > numbers[right] + most;
            numbers[left] = numbers[left].min(numbers[right] + most);
            has_changed || is_broken
        })
    })
}
