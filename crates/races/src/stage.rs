//! The addresses that the iterations of a stage have touched so far.
//!
//! They are kept for each statement. A new region beyond the hull of a statement's earlier ones, as
//! in a packed triangle, costs two comparisons. A few earlier regions go to the solver, and many are
//! written out as intervals.

use std::collections::BTreeMap;

use crate::form::Bounds;
use crate::paths::Exhausted;
use crate::region::{Mode, Region};
use crate::solver;

/// More regions than this are not tested one by one.
const MAX_PAIRWISE: usize = 8;
/// What a test by the solver costs, and what one interval does, in steps of the interpreter.
pub(crate) const SOLVER_STEPS: usize = 8;
const INTERVAL_STEPS: usize = 3;

pub(crate) fn spend(steps_left: &mut usize, steps: usize) -> Result<(), Exhausted> {
    *steps_left = steps_left.checked_sub(steps).ok_or(Exhausted)?;
    Ok(())
}

/// What one statement has touched.
struct Trail {
    site: usize,
    mode: Mode,
    hull: Bounds,
    regions: Vec<Region>,
    /// The start and the end of each run of the regions that are not in `regions`. No two touch.
    intervals: BTreeMap<i64, i64>,
}

impl Trail {
    fn meets(&mut self, region: &Region, steps_left: &mut usize) -> Result<bool, Exhausted> {
        if !self.hull.overlaps(region.hull) {
            return Ok(false);
        }
        if self.regions.len() > MAX_PAIRWISE {
            self.convert_to_intervals(steps_left)?;
        }
        spend(steps_left, self.regions.len() * SOLVER_STEPS)?;
        if self.regions.iter().any(|it| solver::test(it, region, 0).is_err()) {
            return Ok(true);
        }
        if self.intervals.is_empty() {
            return Ok(false);
        }
        let runs = region.runs();
        spend(steps_left, (runs.count() as usize).saturating_mul(INTERVAL_STEPS))?;
        let meets = |start: i64| {
            self.intervals.range(..start + runs.length).next_back().is_some_and(|it| *it.1 > start)
        };
        Ok(runs.starts().any(meets))
    }

    fn convert_to_intervals(&mut self, steps_left: &mut usize) -> Result<(), Exhausted> {
        while let Some(runs) = self.regions.last().map(Region::runs) {
            spend(steps_left, (runs.count() as usize).saturating_mul(INTERVAL_STEPS))?;
            for mut start in runs.starts() {
                let mut end = start + runs.length;
                while let Some((&low, &high)) =
                    self.intervals.range(..=end).next_back().filter(|it| *it.1 >= start)
                {
                    self.intervals.remove(&low);
                    (start, end) = (start.min(low), end.max(high));
                }
                self.intervals.insert(start, end);
            }
            self.regions.pop();
        }
        Ok(())
    }
}

#[derive(Default)]
pub(crate) struct Stage {
    trails: Vec<Trail>,
}

impl Stage {
    /// Whether `region` shares a byte with an access of a mode that `matters`.
    pub fn meets(
        &mut self,
        region: &Region,
        matters: impl Fn(Mode) -> bool,
        steps_left: &mut usize,
    ) -> Result<bool, Exhausted> {
        spend(steps_left, 1 + self.trails.len() / 16)?;
        for trail in self.trails.iter_mut().filter(|it| matters(it.mode)) {
            if trail.meets(region, steps_left)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn add(&mut self, region: Region) {
        let Region { site, mode, hull, .. } = region;
        match self.trails.iter_mut().find(|it| (it.site, it.mode) == (site, mode)) {
            Some(trail) if trail.regions.last() == Some(&region) => {}
            Some(trail) => {
                trail.hull = trail.hull.hull(hull);
                trail.regions.push(region);
            }
            None => self.trails.push(Trail {
                site,
                mode,
                hull,
                regions: vec![region],
                intervals: BTreeMap::new(),
            }),
        }
    }
}
