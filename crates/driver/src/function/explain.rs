//! What a call of a function would do, for `explain`.

use hotloop_rt::system::stack;
use hotloop_rt::threads;

use super::{Specialisation, Type};
use crate::{Report, Result, Tier};

impl Specialisation {
    /// Compiles what a call on `frame` would run, and describes it.
    pub fn report(
        &self,
        names: &[String],
        frame: &[u64],
        always_optimised: bool,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<Report> {
        stack::with_vast_room(|| {
            let tier = self.code(frame, always_optimised, should_stop)?.1;
            Ok(self.report_of_tier(names, tier))
        })
    }

    /// Describes the code of one tier, whether or not a call has needed it.
    pub fn report_of_tier(&self, names: &[String], tier: Tier) -> Report {
        stack::with_vast_room(|| {
            let types = names.iter().cloned().zip(self.parameters.iter().map(Type::to_string));
            let mut report = Report::new(&self.program, &self.sources, types.collect(), tier);
            if self.effects.is_parallel || report.shares_loops() {
                report.threads = threads::refresh();
            }
            report
        })
    }
}
