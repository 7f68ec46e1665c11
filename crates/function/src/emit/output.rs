//! The module that is being emitted, and what its functions share.

use hotloop_ir::{FunctionId, Module, SiteId, TableId};
use rustc_hash::FxHashMap;

use super::generators::Machine;
use crate::GeneratorId;
use crate::typed::{self, Op, Program, Stmt};
use crate::{ForeignCalls, ForeignKind, Raise, Static};

#[derive(Clone)]
pub struct Emitted {
    pub id: FunctionId,
    /// For each part of the result, its bits if every return agrees on them.
    pub constants: Vec<Option<u64>>,
}

/// What a handler asks about the site of the failure that it has caught.
pub enum SiteTest {
    /// Whether it raises one of these classes.
    IsSubclass(Vec<Static>),
    /// Whether it passes on an exception of the interpreter's.
    IsFromPython,
    /// Whether its first value is a heap block.
    HasBlock,
}

#[derive(Default)]
pub struct Output {
    pub module: Module,
    /// By the position of a typed function.
    pub emitted: Vec<Option<Emitted>>,
    pub machines: FxHashMap<GeneratorId, Machine>,
    pub raises: FxHashMap<SiteId, Raise>,
    /// These tables stay empty until every site is known.
    pub site_tests: Vec<(TableId, SiteTest)>,
    /// Whether some site passes [`SiteTest::IsFromPython`].
    pub raises_from_python: bool,
    /// Whether some site passes [`SiteTest::HasBlock`].
    pub raises_blocks: bool,
    pub changes_lists: bool,
    pub uses_owning_fields: bool,
    pub foreign_calls: ForeignCalls,
}

impl Output {
    pub fn new(program: &Program) -> Self {
        let mut output = Self { emitted: vec![None; program.functions.len()], ..Self::default() };
        for id in program.reached() {
            typed::walk(&program.functions[id.0].body.body, &mut |statement| match statement {
                Stmt::Let { op: Op::CallPython { .. } | Op::CallValue, .. } => {
                    output.raises_from_python = true
                }
                Stmt::Let { op: Op::CallForeign(function), .. } => {
                    output.raises_from_python |= function.kind == ForeignKind::Python
                }
                Stmt::Raise { raise, .. } => output.raises_blocks |= raise.is_in_block,
                _ => {}
            });
        }
        output.raises_blocks |= output.raises_from_python;
        output
    }

    /// The name of an address in this process. Code that has only such names can be cached.
    pub fn name_of(&mut self, address: usize) -> String {
        let known = self.module.bindings.iter().find(|binding| binding.1 == address);
        known.map(|binding| binding.0.clone()).unwrap_or_else(|| {
            let name = format!("hotloop_bound_{}", self.module.bindings.len());
            self.module.bind(&name, address);
            name
        })
    }
}
