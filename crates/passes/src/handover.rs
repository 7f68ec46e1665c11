//! Lets a call that is running baseline code go on in optimised code.
//!
//! Each outermost loop that may run for long gets a *continuation*: a function that runs the rest
//! of that loop, given what it uses in a frame. The baseline loop looks at a slot before each
//! iteration, and hands over once the driver has put the continuation's address there. A recursive
//! function does the same with its whole body, as it starts.
//!
//! ```text
//! for i in 0..n {          for i in 0..n {                    func continuation(frame) {
//!   total += f(i)    =>      if slot != null {                  i, n, total = load frame
//! }                            store frame, i, n, total         for i in i..n { total += f(i) }
//!                              call slot(frame)                 store frame, total
//!                              total = load frame             }
//!                              break
//!                            }
//!                            total += f(i)
//!                          }
//! ```
//!
//! No iteration runs twice, so the loop may have any effects. Both halves are made from the output
//! of [`crate::pipeline::lower`], so they give the same bits.

use hotloop_ir::visit::{any, walk};
use hotloop_ir::{
    Builder, CallGraph, Callee, CompareOp, Expr, Function, FunctionId, Label, Linkage, Local,
    Module, Routine, Scalar, Stmt, Value,
};
use rustc_hash::FxHashSet;

use crate::captures::{Captures, Constants, store_all, word};
use crate::control::rewrite_block;
use crate::copy::Renaming;
use crate::inline;

/// The code that one continuation stands for.
///
/// Its frame has a word for the way that it ended, and then its values, its locals and its results.
struct Region<'a> {
    function: FunctionId,
    /// One loop, or the function's body.
    code: &'a [Stmt],
    /// The loop's label.
    label: Option<Label>,
    /// The first is a counted loop's index.
    values: Vec<Value>,
    /// The captures that the continuation computes again, each after its operands.
    constants: Vec<(Value, Expr)>,
    locals: Vec<Local>,
    /// The locals that it sets and later code may read, when it ends and when it fails.
    live: [Vec<Local>; 2],
    /// Its jumps to labels outside, and a `Return` without values if it has any. They are numbered
    /// from 1.
    exits: Vec<Stmt>,
}

/// The regions of a lowered module.
pub struct Regions<'a> {
    module: &'a Module,
    all: Vec<Region<'a>>,
}

impl<'a> Regions<'a> {
    /// A function that is called only inside regions needs none, since their continuations call an
    /// optimised copy of it.
    pub fn of(module: &'a Module) -> Self {
        let (recursive, mut all) = (CallGraph::new(module).recursive(), Vec::new());
        let (mut waiting, mut seen) = (vec![FunctionId::new(0)], FxHashSet::default());
        while let Some(id) = waiting.pop() {
            if !seen.insert(id) {
                continue;
            }
            let (function, constants, handlers) = (id, Constants::default(), Vec::new());
            let body = &module.function(id).body;
            let mut search = Search { function, body, constants, handlers, callees: &mut waiting };
            match recursive[id.index()] {
                true => all.push(search.region(body, None)),
                false => search.block(body, &mut all),
            }
        }
        Self { module, all }
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// The name under which a region's continuation is exported.
    pub fn export(number: usize) -> String {
        format!("continuation{number}")
    }

    /// A module whose exports are the continuations.
    pub fn continuations(&self) -> Module {
        let mut module = self.module.clone();
        let added = self.all.iter().enumerate().map(|(number, region)| {
            module.add_function(region.continuation(self.module, Self::export(number)))
        });
        let mut kept = Vec::from_iter(added);
        let mut next = 0;
        while let Some(id) = kept.get(next) {
            walk(&module.function(*id).body, &mut |stmt| {
                kept.extend(named_function(stmt).filter(|id| !kept.contains(id)));
            });
            next += 1;
        }
        inline::reorder(&mut module, &kept);
        module
    }

    /// The module with the tests that hand over. `slots` is the address of a pointer for each region.
    pub fn baseline(&self, slots: usize) -> Module {
        let mut module = self.module.clone();
        for (number, function) in module.functions.iter_mut().enumerate() {
            let own = self.all.iter().zip((slots..).step_by(size_of::<usize>()));
            let own = Vec::from_iter(own.filter(|it| it.0.function.index() == number));
            if own.is_empty() {
                continue;
            }
            let (mut builder, body) = Builder::resume(std::mem::take(function));
            if let [(region @ Region { label: None, .. }, slot)] = own[..] {
                region.hand_over(&mut builder, slot);
            }
            rewrite_block(&mut builder, body, &mut |builder, mut stmt| {
                let label = stmt.label();
                if let Some((region, slot)) =
                    own.iter().find(|it| label.is_some() && it.0.label == label)
                    && let Some(body) = stmt.blocks_mut().next()
                {
                    body.splice(0..0, builder.block(|builder| region.hand_over(builder, *slot)));
                }
                builder.push(stmt);
            });
            *function = builder.finish();
        }
        module
    }
}

fn named_function(stmt: &Stmt) -> Option<FunctionId> {
    match stmt {
        Stmt::Call { callee: Callee::Function(id), .. }
        | Stmt::Let(_, Expr::FunctionAddress(id)) => Some(*id),
        _ => None,
    }
}

/// Finds the regions of one function.
struct Search<'a, 'b> {
    function: FunctionId,
    body: &'a [Stmt],
    constants: Constants,
    /// The `Try` and `Finally` statements around the current statement.
    handlers: Vec<&'a Stmt>,
    /// The functions that are used outside regions.
    callees: &'b mut Vec<FunctionId>,
}

impl<'a> Search<'a, '_> {
    fn block(&mut self, block: &'a [Stmt], found: &mut Vec<Region<'a>>) {
        for stmt in block {
            self.constants.note(stmt);
            self.callees.extend(named_function(stmt));
            let alone = std::slice::from_ref(stmt);
            match stmt {
                // A loop that does not poll is bounded by the size of memory, and soon over.
                _ if stmt.is_loop() => {
                    if any(alone, &mut |inner| matches!(inner, Stmt::Poll(_))) {
                        found.push(self.region(alone, stmt.label()));
                    } else {
                        walk(alone, &mut |inner| self.callees.extend(named_function(inner)));
                    }
                }
                // A handler's loops stay as they are, since they may use what it has caught.
                Stmt::Try { body, handler } | Stmt::Finally { body, cleanup: handler } => {
                    self.handlers.push(stmt);
                    self.block(body, found);
                    self.handlers.pop();
                    walk(handler, &mut |inner| self.callees.extend(named_function(inner)));
                }
                _ => stmt.blocks().for_each(|inner| self.block(inner, found)),
            }
        }
    }

    fn region(&self, code: &'a [Stmt], label: Option<Label>) -> Region<'a> {
        let captures = Captures::of(code, None);
        let (mut values, mut constants) = (Vec::new(), Vec::new());
        if let ([Stmt::For(counted)], Some(_)) = (code, label) {
            values.push(counted.index);
        }
        for value in captures.values {
            match self.constants.get(value) {
                Some(_) => self.add_constant(value, &mut constants),
                None => values.push(value),
            }
        }
        let (mut labels, mut exits, mut set) = (Vec::new(), Vec::new(), Vec::new());
        walk(code, &mut |stmt| {
            labels.extend(stmt.label());
            let exit = match stmt {
                Stmt::Break(to) | Stmt::Continue(to) if !labels.contains(to) => stmt.clone(),
                Stmt::Return(_) => Stmt::Return(Vec::new()),
                Stmt::Set(local, _) => return set.push(*local),
                _ => return,
            };
            exits.extend((!exits.contains(&exit)).then_some(exit));
        });
        let later = self.read_after(code);
        let on_failure = self.read_on_failure().unwrap_or_else(|| later.clone());
        let live = [later, on_failure].map(|read| {
            let is_live = |local: &&Local| set.contains(local) && read.contains(local);
            captures.locals.iter().filter(is_live).copied().collect()
        });
        let (function, locals) = (self.function, captures.locals);
        Region { function, code, label, values, constants, locals, live, exits }
    }

    fn add_constant(&self, value: Value, constants: &mut Vec<(Value, Expr)>) {
        if let Some(expr) = self.constants.get(value)
            && constants.iter().all(|known| known.0 != value)
        {
            expr.operands(|operand| self.add_constant(*operand, constants));
            constants.push((value, expr.clone()));
        }
    }

    /// No loop is around a region, so control goes on only to statements that stand after it.
    fn read_after(&self, code: &[Stmt]) -> FxHashSet<Local> {
        let (mut last, mut is_past, mut read) = (None, false, FxHashSet::default());
        walk(code, &mut |stmt| last = Some(stmt));
        walk(self.body, &mut |stmt| {
            read.extend(local_read_by(stmt).filter(|_| is_past));
            is_past |= last.is_some_and(|last| std::ptr::eq(last, stmt));
        });
        read
    }

    /// What the handlers and cleanups read, or `None` if a handler may end the failure.
    fn read_on_failure(&self) -> Option<FxHashSet<Local>> {
        let mut read = FxHashSet::default();
        for stmt in &self.handlers {
            let block = stmt.blocks().last()?;
            let has_jump = any(block, &mut |it| matches!(it, Stmt::Break(_) | Stmt::Continue(_)));
            if matches!(stmt, Stmt::Try { .. })
                && (has_jump || block.last() != Some(&Stmt::Reraise))
            {
                return None;
            }
            walk(block, &mut |inner| read.extend(local_read_by(inner)));
        }
        Some(read)
    }
}

fn local_read_by(stmt: &Stmt) -> Option<Local> {
    match stmt {
        Stmt::Let(_, Expr::Get(local)) => Some(*local),
        _ => None,
    }
}

impl Region<'_> {
    fn word_of(&self, local: Local) -> usize {
        1 + self.values.len() + self.locals.iter().take_while(|it| **it != local).count()
    }

    fn first_result(&self) -> usize {
        1 + self.values.len() + self.locals.len()
    }

    /// Emits the baseline code's test of the slot at this address.
    fn hand_over(&self, builder: &mut Builder, slot: usize) {
        let slot = builder.constant(Scalar::Ptr, slot as u64);
        let address = builder.load(Scalar::U64, slot);
        let is_ready = builder.compare_with(CompareOp::Ne, address, 0);
        builder.when(is_ready, |builder| {
            builder.push(Stmt::Rare);
            let results = builder.function.results.clone();
            let frame = builder.slot(8 * (self.first_result() + results.len()) as u32);
            let locals = Vec::from_iter(self.locals.iter().map(|local| builder.get(*local)));
            store_all(builder, frame, 1, &[&self.values[..], &locals].concat());
            let body = builder.block(|builder| {
                let context = builder.emit(Scalar::Ptr, Expr::Context);
                let entry = builder.convert(address, Scalar::Ptr);
                builder.call_routine(Routine::HandOver, &[context, entry, frame]);
            });
            let cleanup = builder.block(|builder| {
                for local in &self.live[0] {
                    let address = word(builder, frame, self.word_of(*local));
                    let value = builder.load(builder.function.local_type(*local), address);
                    builder.set(*local, value);
                }
            });
            builder.push(Stmt::Finally { body, cleanup });
            let taken = builder.load(Scalar::I64, frame);
            for (number, exit) in (1..).zip(&self.exits) {
                let is_taken = builder.compare_with(CompareOp::Eq, taken, number);
                builder.when(is_taken, |builder| {
                    let exit = match exit {
                        Stmt::Return(_) => {
                            Stmt::Return(load_all(builder, frame, self.first_result(), &results))
                        }
                        jump => jump.clone(),
                    };
                    builder.push(exit);
                });
            }
            match self.label {
                Some(label) => builder.push(Stmt::Break(label)),
                None => {
                    let results = load_all(builder, frame, self.first_result(), &results);
                    builder.push(Stmt::Return(results));
                }
            }
        });
    }

    fn continuation(&self, module: &Module, name: String) -> Function {
        let (source, mut builder) = (module.function(self.function), Builder::new(name));
        builder.function.linkage = Linkage::Entry;
        let frame = builder.parameter(Scalar::Ptr);
        let mut renaming = Renaming::default();
        for (value, expr) in &self.constants {
            let mut expr = expr.clone();
            expr.operands_mut(|operand| *operand = renaming.values[operand]);
            renaming.values.insert(*value, builder.emit(source.type_of(*value), expr));
        }
        // Each fits one word, since a lowered module has no vectors.
        let types = self.values.iter().map(|value| source.type_of(*value).scalar);
        let types = types.chain(self.locals.iter().map(|local| source.local_type(*local).scalar));
        let passed = load_all(&mut builder, frame, 1, &Vec::from_iter(types));
        renaming.values.extend(self.values.iter().copied().zip(passed.iter().copied()));
        for (local, value) in self.locals.iter().zip(&passed[self.values.len()..]) {
            renaming.locals.insert(*local, builder.var(*value));
        }
        // The exits get labels here, so that they cannot be taken for those that the copy defines.
        let mut exits = self.exits.clone();
        for label in exits.iter_mut().filter_map(Stmt::label_mut) {
            *label = *renaming.labels.entry(*label).or_insert_with(|| builder.label());
        }
        let mut code = renaming.copy(self.code, Some(source), &mut builder.function);
        if let ([Stmt::For(counted)], Some(_)) = (&mut code[..], self.label) {
            counted.start = passed[0];
        }
        let (label, zero) = (builder.label(), builder.index(0));
        builder.store(frame, zero);
        let body = builder.block(|builder| {
            rewrite_block(builder, code, &mut |builder, stmt| {
                let is_same = |exit: &Stmt| {
                    *exit == stmt || matches!((exit, &stmt), (Stmt::Return(_), Stmt::Return(_)))
                };
                let Some(position) = exits.iter().position(is_same) else {
                    return builder.push(stmt);
                };
                if let Stmt::Return(results) = &stmt {
                    store_all(builder, frame, self.first_result(), results);
                }
                let number = builder.index(position as i64 + 1);
                builder.store(frame, number);
                builder.push(Stmt::Break(label));
            });
        });
        let [ending, mut handler] = self.live.each_ref().map(|live| {
            builder.block(|builder| {
                for local in live {
                    let value = builder.get(renaming.locals[local]);
                    store_all(builder, frame, self.word_of(*local), &[value]);
                }
            })
        });
        handler.push(Stmt::Reraise);
        builder.push(Stmt::Try { body: vec![Stmt::Block { label, body }], handler });
        builder.extend(ending);
        builder.finish()
    }
}

fn load_all(builder: &mut Builder, frame: Value, first: usize, types: &[Scalar]) -> Vec<Value> {
    let load = |(number, scalar): (usize, &Scalar)| {
        let address = word(builder, frame, number);
        builder.load(*scalar, address)
    };
    (first..).zip(types).map(load).collect()
}
