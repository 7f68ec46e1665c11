//! Fuses array statements, and keeps their temporaries off the heap.
//!
//! Inference fuses the operators of one expression. What is assigned to a variable, returned or passed
//! on becomes an array, which a loop over elements fills. If later code only reads such an array, and
//! its operands stay as they are until then, this pass computes each element where it is read. The
//! element has the same operations in the same order, so its bits are the same. The checks of shapes
//! stay where they were and the loop cannot fail, so exceptions and earlier stores are the same too.
//!
//! ```text
//! d = x[:, None] - y                  the shapes of d and s are checked
//! s = d * d                    =>     np.sum gets x, y and a function of their elements,
//! return np.sum(s, axis=1)            and computes a few rows at a time
//! ```
//!
//! Callees are finished before their callers. Each function goes through these steps.
//!
//! | Module | Job |
//! |---|---|
//! | `helpers` | Inlines the straight functions that return arrays. |
//! | `extents` | Gives equal views and extents one name, and drops repeated checks. |
//! | `producers` | Finds the arrays to remove, by what `readers` says of their uses. |
//! | `recipe`, `inlay` | Make a function of such an array's loop, and call it where the array was read. |
//! | `masks` | Turns `a[m] = f(b[m])` into one loop. |
//! | `storage` | Moves small arrays to the stack, and drops needless tests and references. |
//!
//! They draw on `memory` for what may alias and who writes it, and on `lifetimes` for who owns it.

mod extents;
mod helpers;
mod inlay;
mod lifetimes;
mod masks;
mod memory;
mod producers;
mod readers;
mod recipe;
mod sequence;
mod storage;
mod summary;

use crate::typed::{Function, FunctionId, Header, Op, Program, Stmt, any, walk};
use crate::with_room;
use summary::Summary;

/// The program's functions, and what is known of those that are finished.
struct Functions<'a> {
    all: &'a mut Vec<Function>,
    summaries: Vec<Option<Summary>>,
}

impl Functions<'_> {
    fn summary(&self, id: FunctionId) -> Option<&Summary> {
        self.summaries[id.0].as_ref()
    }

    /// `None` for a function that is being rewritten, or that leads to one.
    fn finished(&self, id: FunctionId) -> Option<&Function> {
        self.summary(id).filter(|summary| !summary.is_recursive).map(|_| &self.all[id.0])
    }

    fn add(&mut self, function: Function) -> FunctionId {
        self.summaries.push(Some(Summary::of(&function, self)));
        self.all.push(function);
        FunctionId(self.all.len() - 1)
    }

    fn take(&mut self, id: FunctionId) -> Function {
        std::mem::replace(&mut self.all[id.0], Function::empty())
    }

    fn finish(&mut self, id: FunctionId, is_begun: &mut [bool]) {
        if std::mem::replace(&mut is_begun[id.0], true) {
            return;
        }
        let mut function = self.take(id);
        walk(&function.body.body, &mut |statement| {
            statement.callee().inspect(|callee| with_room(|| self.finish(*callee, is_begun)));
        });
        helpers::inline(&mut function, self);
        if any(&function.body.body, makes_array) {
            extents::run(&mut function);
            producers::run(&mut function, self);
            if masks::run(&mut function, self) {
                producers::run(&mut function, self);
            }
        }
        self.summaries[id.0] = Some(Summary::of(&function, self));
        self.all[id.0] = function;
    }
}

/// Whether it allocates an array, or gives one its elements.
fn makes_array(statement: &Stmt) -> bool {
    match statement {
        Stmt::Nested(Header::Elements(elements), _) => elements.role.stores(),
        _ => matches!(statement, Stmt::Let { op: Op::Allocate, .. }),
    }
}

pub fn run(program: &mut Program) {
    let has_arrays = |function: &Function| any(&function.body.body, makes_array);
    let reached = program.reached();
    if !reached.iter().any(|id| has_arrays(&program.functions[id.0])) {
        return;
    }
    let count = program.functions.len();
    let mut functions = Functions { all: &mut program.functions, summaries: vec![None; count] };
    let mut is_begun = vec![false; count];
    reached.into_iter().for_each(|id| functions.finish(id, &mut is_begun));
    let summaries = functions.summaries;
    let reached = program.reached();
    let mut functions = Functions { all: &mut program.functions, summaries };
    for id in reached {
        let mut function = functions.take(id);
        storage::run(&mut function, &functions);
        functions.all[id.0] = function;
    }
}
