//! What a call of a function would do, for `explain`.

use hotloop_rt::system::stack;
use hotloop_rt::threads;

use super::{Specialisation, Type};
use crate::{Report, Result};

impl Specialisation {
    /// Compiles what a call on `frame` would run, and describes it.
    pub fn report(
        &self,
        (names, frame): (&[String], &[u64]),
        insisted: bool,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<Report> {
        stack::with_vast_room(|| {
            let tier = self.code(frame, insisted, should_stop)?.1;
            let types = names.iter().cloned().zip(self.parameters.iter().map(Type::to_string));
            let threads = if self.effects.is_parallel { threads::refresh() } else { 1 };
            let plan = (0, threads, tier);
            Ok(Report::of_program(&self.program, &self.sources, types.collect(), None, plan))
        })
    }
}
