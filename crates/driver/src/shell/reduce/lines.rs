//! The walks that finish one block before they start the next, with its accumulators in registers.

use hotloop_ir::{BinaryOp, Schedule, Value};

use super::{ACCUMULATORS, BLOCK, LEVELS, Reducer, current};
use crate::shell::Shell;

impl Reducer<'_> {
    pub(super) fn fold(&self, shell: &mut Shell) {
        let row = shell.row();
        shell.counted(Schedule::Independent, row, 1, |shell, position| {
            let total = self.start(shell);
            shell.counted(Schedule::Serial, (self.zero, self.most_items), 1, |shell, item| {
                self.absorb(shell, &total, [position, item, self.zero])
            });
            let total = current(shell, &total);
            self.deliver(shell, [position, self.zero, self.zero], total);
        });
    }

    pub(super) fn along(&self, shell: &mut Shell) {
        let (row, scratch) = (shell.row(), self.scratch(shell, ACCUMULATORS));
        let most = shell.builder.index(BLOCK as i64);
        shell.counted(Schedule::Serial, row, 1, |shell, position| {
            let line = self.items(shell, position);
            shell.counted(Schedule::Serial, (self.zero, line), BLOCK as u32, |shell, start| {
                let block = shell.builder.binary_with(BinaryOp::Shr, start, BLOCK.ilog2().into());
                let remaining = shell.builder.sub(line, start);
                let items = shell.builder.min(remaining, most);
                self.accumulate(shell, &scratch, [position, items, block]);
                // Written out, so that the halves stay in registers.
                for level in (0..LEVELS).rev() {
                    let half = shell.builder.index(1 << level);
                    self.fold_halves(shell, &scratch, half);
                }
                let total = self.take(shell, &scratch, self.zero);
                self.deliver(shell, [position, self.zero, block], total);
            });
        });
    }

    /// Leaves the accumulators of one block in `scratch`.
    fn accumulate(
        &self,
        shell: &mut Shell,
        scratch: &[Value],
        [position, items, block]: [Value; 3],
    ) {
        let whole = shell.builder.binary_with(BinaryOp::And, items, -(ACCUMULATORS as i64));
        let rest = shell.builder.sub(items, whole);
        let has_rest = shell.builder.lt(self.zero, rest);
        let lanes = (self.zero, shell.builder.index(ACCUMULATORS as i64));
        shell.counted(Schedule::Independent, lanes, 1, |shell, lane| {
            let total = self.start(shell);
            let absorb = |shell: &mut Shell, group| {
                let place = [position, shell.builder.add(group, lane), block];
                self.prefetch(shell, place, self.lookahead);
                self.absorb(shell, &total, place);
            };
            shell.counted(Schedule::Serial, (self.zero, whole), ACCUMULATORS as u32, absorb);
            // Most blocks are whole, and this test spares them a mask.
            shell.when(has_rest, |shell| {
                let has_one_more = shell.builder.lt(lane, rest);
                shell.when(has_one_more, |shell| absorb(shell, whole));
            });
            let total = current(shell, &total);
            self.put(shell, scratch, lane, total);
        });
    }
}
