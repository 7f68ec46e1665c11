//! Cuts out of a parallel loop the statements that decide which addresses it touches.
//!
//! The slice is a module of its own. Its first function is one iteration, and the others are what
//! that calls. Every load and store stays, with all that its address and its conditions depend on. A
//! value that nothing of this depends on becomes the result of an unknown call.
//!
//! ```text
//! for i in 0..n parallel {          func iteration(i, x, y) {
//!   t = sin(load x + 8 i)      =>     load x + 8 i
//!   store y + 8 i, t                  store y + 8 i, unknown
//! }                                 }
//! ```

use std::mem::discriminant;

use hotloop_ir::visit::{walk, walk_mut};
use hotloop_ir::{
    AtomicOp, BinaryOp, Block, Builder, CallGraph, Callee, Effect, ErrorKind, Expr, ExternalId,
    For, Function, FunctionId, Linkage, Local, MathFn, Module, Routine, Scalar, Site, SiteId, Stmt,
    UnaryOp, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// Something from outside the loop, whose bits the inspector needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    Value(Value),
    Local(Local),
    /// The address of an external.
    Symbol(ExternalId),
    /// The result of a routine that is the same in every iteration.
    Routine(Routine),
}

pub struct Slice {
    pub module: Module,
    pub inputs: Vec<Input>,
}

impl Slice {
    /// `counted` is a loop in `function`. There is no slice if it stores to no shared memory.
    pub fn of(module: &Module, function: &Function, counted: &For) -> Option<Self> {
        let (iteration, mut inputs) = iteration_of(function, counted);
        let mut outer_variables = Vec::new();
        walk(&function.body, &mut |stmt| {
            if let Stmt::Let(name, Expr::Slot(_)) = stmt {
                outer_variables.extend(iteration.parameters.contains(name).then_some(*name));
            }
        });
        let mut slicer = Slicer::new(module, &iteration, outer_variables);
        slicer.add_callees();
        slicer.mark();
        if !slicer.has_shared_store {
            return None;
        }
        let is_needed = |name: &Value| slicer.marks[0].values[name.index()];
        let mut needed = iteration.parameters[1..].iter().map(is_needed);
        inputs.retain(|_| needed.next() == Some(true));
        let mut writer = Writer { slicer: &slicer, slice: Module::default(), outside: Vec::new() };
        writer.slice.add_site(Site {
            kind: ErrorKind::Runtime,
            message: "check".into(),
            span: None,
        });
        for position in 0..slicer.functions.len() {
            let function = writer.function(position);
            writer.slice.add_function(function);
        }
        let number = iteration.parameters[0];
        writer.slice.functions[0].parameters.retain(|it| *it == number || is_needed(it));
        inputs.extend(writer.outside);
        Some(Self { module: writer.slice, inputs })
    }
}

/// A function of the iteration's number and of what the body takes from around it.
fn iteration_of(function: &Function, counted: &For) -> (Function, Vec<Input>) {
    let (mut builder, whole) = Builder::resume(function.clone());
    builder.function.parameters.clear();
    let mut constants = FxHashMap::default();
    walk(&whole, &mut |stmt| {
        if let Stmt::Let(name, expr @ Expr::Const(_)) = stmt {
            constants.insert(*name, expr.clone());
        }
    });
    let (number, mut inputs) = (builder.parameter(Scalar::I64), Vec::new());
    let distance = builder.function.new_value(Scalar::I64);
    let step = builder.index(counted.step.into());
    let mut body = vec![
        Stmt::Let(distance, Expr::Binary(BinaryOp::Mul, number, step)),
        Stmt::Let(counted.index, Expr::Binary(BinaryOp::Add, counted.start, distance)),
        Stmt::Block { label: counted.label, body: counted.body.clone() },
    ];
    let (mut values, mut locals) = (FxHashSet::from_iter([number, step]), FxHashSet::default());
    walk_mut(&mut body, &mut |stmt| {
        stmt.operands(|name| match constants.get(name) {
            _ if !values.insert(*name) => {}
            Some(constant) => builder.push(Stmt::Let(*name, constant.clone())),
            None => {
                builder.function.parameters.push(*name);
                inputs.push(Input::Value(*name));
            }
        });
        stmt.definitions(|name| _ = values.insert(*name));
        match *stmt {
            Stmt::Continue(label) if label == counted.label => *stmt = Stmt::Break(label),
            Stmt::Var(local, _) => _ = locals.insert(local),
            Stmt::Let(_, Expr::Get(local)) if locals.insert(local) => {
                let value = builder.parameter(builder.function.local_type(local).scalar);
                builder.push(Stmt::Var(local, value));
                inputs.push(Input::Local(local));
            }
            _ => {}
        }
    });
    builder.extend(body);
    (builder.finish(), inputs)
}

/// Where a pointer comes from, by offsets alone.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Root {
    /// A constant, or something from outside the loop.
    Outside,
    /// The memory that this value has allocated, or that every caller gives for this parameter.
    Private(Value),
    Unknown,
}

/// What the slice needs of one function.
struct Marks<'a> {
    definitions: Vec<Option<&'a Expr>>,
    roots: Vec<Root>,
    values: Vec<bool>,
    locals: Vec<bool>,
    /// Whether the statement with this label holds one that is needed, so that its exits matter.
    labels: Vec<bool>,
    results: Vec<bool>,
    is_needed: bool,
}

impl<'a> Marks<'a> {
    /// `given` has the root of each parameter.
    fn new(function: &'a Function, given: &[Root]) -> Self {
        let count = function.value_count();
        let (mut definitions, mut roots) = (vec![None; count], vec![Root::Unknown; count]);
        for (name, root) in function.parameters.iter().zip(given) {
            roots[name.index()] =
                if let Root::Private(_) = root { Root::Private(*name) } else { *root };
        }
        walk(&function.body, &mut |stmt| match stmt {
            Stmt::Let(name, expr) => {
                definitions[name.index()] = Some(expr);
                roots[name.index()] = match expr {
                    Expr::Const(_) | Expr::Symbol(_) => Root::Outside,
                    Expr::Slot(_) => Root::Private(*name),
                    Expr::Offset(base, _) => roots[base.index()],
                    Expr::Convert(a) if function.type_of(*a).scalar == Scalar::Ptr => {
                        Some(roots[a.index()])
                            .filter(|it| *it != Root::Outside)
                            .unwrap_or(Root::Unknown)
                    }
                    _ => Root::Unknown,
                };
            }
            Stmt::Call { results, callee, .. } if is_allocation(*callee) => {
                roots[results[0].index()] = Root::Private(results[0]);
            }
            _ => {}
        });
        let [values, locals, labels, results] =
            [count, function.local_count(), function.label_count(), function.results.len()]
                .map(|it| vec![false; it]);
        Self { definitions, roots, values, locals, labels, results, is_needed: false }
    }

    /// Whether an access through this pointer can matter: to other iterations, or to a later load.
    fn matters(&self, pointer: Value) -> bool {
        !matches!(self.roots[pointer.index()], Root::Private(root) if !self.values[root.index()])
    }

    /// Whether a condition compares something that is needed anyway, and so can bound an index.
    fn bounds_needed_value(&self, mut name: Value) -> bool {
        loop {
            match self.definitions[name.index()] {
                Some(
                    Expr::Compare(_, inner, _)
                    | Expr::Convert(inner)
                    | Expr::Bitcast(inner)
                    | Expr::Unary(UnaryOp::Not, inner),
                ) => name = *inner,
                _ => return false,
            }
            if self.values[name.index()] {
                return true;
            }
        }
    }
}

/// Finds the statements that the slice needs, by walking backwards until nothing changes.
struct Slicer<'a> {
    module: &'a Module,
    functions: Vec<&'a Function>,
    positions: FxHashMap<FunctionId, usize>,
    marks: Vec<Marks<'a>>,
    kept: FxHashSet<*const Stmt>,
    /// The addresses of the stack memory from before the loop.
    outer_variables: Vec<Value>,
    /// Whether a handler may go on after a failure. If none does, a check can only skip accesses.
    failures_matter: bool,
    /// Whether an address may be computed from a float, which may then come from a private container.
    floats_matter: bool,
    has_shared_store: bool,
    has_changed: bool,
}

/// Sets a flag, and notes whether that is new.
fn raise(flag: &mut bool, has_changed: &mut bool) {
    *has_changed |= !std::mem::replace(flag, true);
}

impl<'a> Slicer<'a> {
    fn new(module: &'a Module, iteration: &'a Function, outer_variables: Vec<Value>) -> Self {
        let (functions, (positions, marks, kept)) = (vec![iteration], Default::default());
        Self {
            module,
            functions,
            positions,
            marks,
            kept,
            outer_variables,
            failures_matter: false,
            floats_matter: false,
            has_shared_store: false,
            has_changed: false,
        }
    }

    /// Adds the functions that the iteration reaches, callers first.
    fn add_callees(&mut self) {
        let mut called = Vec::new();
        walk(&self.functions[0].body, &mut |stmt| {
            if let Stmt::Call { callee: Callee::Function(id), .. } = stmt {
                called.push(*id);
            }
        });
        let graph = (!called.is_empty()).then(|| CallGraph::new(self.module));
        let order = graph.as_ref().map_or(Vec::new(), |graph| graph.callees_first(called));
        let recursive = graph.map_or(Vec::new(), |graph| graph.recursive());
        let mut given = vec![Some(vec![Root::Outside; self.functions[0].parameters.len()])];
        for id in order.into_iter().rev() {
            self.positions.insert(id, self.functions.len());
            self.functions.push(self.module.function(id));
            given.push(recursive[id.index()].then(Vec::new));
        }
        // The iteration's number is no constant.
        given[0].iter_mut().for_each(|roots| roots[0] = Root::Unknown);
        for (at, function) in self.functions.iter().enumerate() {
            let marks = Marks::new(function, given[at].as_deref().unwrap_or_default());
            walk(&function.body, &mut |stmt| {
                if let Stmt::Call { callee: Callee::Function(id), arguments, .. } = stmt {
                    let passed = Vec::from_iter(arguments.iter().map(|it| marks.roots[it.index()]));
                    let known = given[self.positions[id]].get_or_insert_with(|| passed.clone());
                    let differs =
                        |(a, b): &(&mut Root, Root)| discriminant(&**a) != discriminant(b);
                    known
                        .iter_mut()
                        .zip(passed)
                        .filter(differs)
                        .for_each(|it| *it.0 = Root::Unknown);
                }
            });
            self.marks.push(marks);
        }
    }

    fn mark(&mut self) {
        self.has_changed = true;
        while std::mem::take(&mut self.has_changed) {
            for at in (0..self.functions.len()).rev() {
                if self.block(at, &self.functions[at].body) {
                    raise(&mut self.marks[at].is_needed, &mut self.has_changed);
                }
            }
        }
    }

    fn need(&mut self, at: usize, name: Value) {
        raise(&mut self.marks[at].values[name.index()], &mut self.has_changed);
    }

    fn is_outer_variable(&self, at: usize, address: Value) -> bool {
        match self.marks[at].definitions[address.index()] {
            Some(Expr::Offset(base, _)) => self.is_outer_variable(at, *base),
            _ => at == 0 && self.outer_variables.contains(&address),
        }
    }

    /// Returns whether any statement is needed. `at` is the position of the function.
    fn block(&mut self, at: usize, block: &'a [Stmt]) -> bool {
        let mut ends_loop = false;
        block.iter().rev().fold(false, |any, stmt| {
            // An iteration ends the whole loop by an exchange. Before that it leaves a result in the
            // caller's variables, and of several such results any may be kept.
            ends_loop |= matches!(stmt, Stmt::Atomic { op: AtomicOp::Exchange, address, .. } if self.is_outer_variable(at, *address));
            let is_result = ends_loop && matches!(stmt, Stmt::Store { address, .. } if self.is_outer_variable(at, *address));
            let is_needed = !is_result && self.statement(at, stmt);
            if is_needed {
                self.kept.insert(stmt);
            }
            any || is_needed
        })
    }

    fn statement(&mut self, at: usize, stmt: &'a Stmt) -> bool {
        if stmt.is_about_stand_in() {
            return false;
        }
        let has_needed = stmt.blocks().filter(|inner| self.block(at, inner)).count() > 0;
        if let Some(label) = stmt.label().filter(|_| has_needed) {
            raise(&mut self.marks[at].labels[label.index()], &mut self.has_changed);
        }
        let marks = &mut self.marks[at];
        let is_needed = match stmt {
            Stmt::Let(name, Expr::Load { address, .. }) => {
                marks.values[name.index()]
                    || !matches!(marks.roots[address.index()], Root::Private(_))
            }
            Stmt::Let(name, Expr::Get(local)) if marks.values[name.index()] => {
                raise(&mut marks.locals[local.index()], &mut self.has_changed);
                true
            }
            Stmt::Let(name, Expr::Convert(from) | Expr::ConvertOrLeast(from))
                if marks.values[name.index()] =>
            {
                let is_float = |it: &Value| self.functions[at].type_of(*it).scalar.is_float();
                if is_float(from) && !is_float(name) {
                    raise(&mut self.floats_matter, &mut self.has_changed);
                }
                true
            }
            Stmt::Let(name, _) => marks.values[name.index()],
            Stmt::Var(local, _) | Stmt::Set(local, _) | Stmt::Reduce(_, local, _) => {
                marks.locals[local.index()]
            }
            Stmt::Store { address, value, .. } => return self.store(at, *address, *value),
            Stmt::Call { results, callee, arguments, .. } => {
                return self.call(at, *callee, arguments, results);
            }
            Stmt::Atomic { result, address, .. } => {
                marks.values[result.index()] || marks.matters(*address)
            }
            Stmt::If { condition, then, otherwise } => {
                let is_check = [then, otherwise]
                    .iter()
                    .any(|arm| matches!(arm.last(), Some(Stmt::Fail { .. })));
                has_needed || (is_check && marks.bounds_needed_value(*condition))
            }
            Stmt::Try { handler, .. } => {
                let fails_again = matches!(handler.last(), Some(Stmt::Reraise | Stmt::Fail { .. }));
                if !fails_again
                    || handler.iter().any(|it| self.kept.contains(&std::ptr::from_ref(it)))
                {
                    raise(&mut self.failures_matter, &mut self.has_changed);
                }
                has_needed
            }
            Stmt::Block { .. } | Stmt::Loop { .. } | Stmt::For(_) | Stmt::Finally { .. } => {
                has_needed
            }
            Stmt::Break(label) | Stmt::Continue(label) => marks.labels[label.index()],
            Stmt::Return(names) => {
                for (name, is_needed) in names.iter().zip(marks.results.clone()) {
                    if is_needed {
                        self.need(at, *name);
                    }
                }
                return self.marks[at].is_needed;
            }
            Stmt::Fail { .. } | Stmt::Reraise => return self.failures_matter,
            Stmt::Rare | Stmt::Prefetch(_) | Stmt::Poll(_) => false,
        };
        if is_needed {
            stmt.operands(|name| self.need(at, *name));
        }
        is_needed
    }

    fn store(&mut self, at: usize, address: Value, value: Value) -> bool {
        let (marks, scalar) = (&self.marks[at], self.functions[at].type_of(value).scalar);
        if !marks.matters(address) && scalar != Scalar::Ptr {
            return false;
        }
        let may_be_read_back = match marks.roots[address.index()] {
            Root::Outside => scalar == Scalar::Ptr,
            Root::Private(_) => true,
            Root::Unknown => self.floats_matter || !scalar.is_float(),
        };
        let may_be_flag = marks.roots[value.index()] == Root::Outside;
        self.has_shared_store |= !matches!(marks.roots[address.index()], Root::Private(_));
        self.need(at, address);
        if may_be_read_back || may_be_flag {
            self.need(at, value);
        }
        true
    }

    fn call(&mut self, at: usize, callee: Callee, arguments: &[Value], results: &[Value]) -> bool {
        let marks = &self.marks[at];
        let needed_results = Vec::from_iter(results.iter().map(|it| marks.values[it.index()]));
        let has_result = needed_results.contains(&true);
        let is_pointer = |it: &Value| self.functions[at].type_of(*it).scalar == Scalar::Ptr;
        let pointers = || arguments.iter().filter(|it| is_pointer(it));
        let mut needed = arguments.to_vec();
        let is_needed = match callee {
            Callee::Function(id) => {
                let position = self.positions[&id];
                // What the callee stores in private memory matters if the caller reads that.
                let is_read = |it: &Value| {
                    matches!(marks.roots[it.index()], Root::Private(_)) && marks.matters(*it)
                };
                let are_read = Vec::from_iter(arguments.iter().map(is_read));
                let inner = &mut self.marks[position];
                for (name, _) in
                    self.functions[position].parameters.iter().zip(are_read).filter(|it| it.1)
                {
                    raise(&mut inner.values[name.index()], &mut self.has_changed);
                }
                for (flag, _) in inner.results.iter_mut().zip(needed_results).filter(|it| it.1) {
                    raise(flag, &mut self.has_changed);
                    raise(&mut inner.is_needed, &mut self.has_changed);
                }
                let mut parameters = self.functions[position].parameters.iter();
                needed.retain(|_| parameters.next().is_some_and(|it| inner.values[it.index()]));
                inner.is_needed
            }
            _ if callee.has(Effect::Copies) => {
                self.has_shared_store |=
                    !matches!(marks.roots[arguments[0].index()], Root::Private(_));
                true
            }
            Callee::Routine(Routine::SetThreadNumber) => true,
            _ if is_allocation(callee) => {
                // Only whether the block is zeroed matters.
                needed.drain(
                    ..if callee == Callee::Routine(Routine::Allocate) { 1 } else { needed.len() },
                );
                has_result
            }
            Callee::Routine(routine @ (Routine::WillRead | Routine::WillWrite)) => {
                let is_write = routine == Routine::WillWrite;
                let may_be_shared = !matches!(marks.roots[arguments[0].index()], Root::Private(_));
                self.has_shared_store |= may_be_shared && is_write;
                may_be_shared || (is_write && marks.matters(arguments[0]))
            }
            // What such a routine makes is data only if an argument is.
            _ if callee.has(Effect::Allocates) || callee.has(Effect::Stateless) => {
                let writes = callee.has(Effect::Allocates) || results.is_empty();
                let fills = |out: &Value| marks.matters(*out) || !callee.has(Effect::Allocates);
                has_result || (writes && arguments.first().is_some_and(fills))
            }
            _ if has_result
                && math_of(self.module, self.functions[at], callee, arguments, results)
                    .is_some() =>
            {
                true
            }
            _ if callee.has(Effect::CountsReferences) => false,
            // The same holds for a C function of numbers and of private memory.
            Callee::Foreign(_) | Callee::Indirect(_)
                if pointers().all(|it| marks.roots[it.index()] != Root::Outside) =>
            {
                let is_private = |it: &&Value| matches!(marks.roots[it.index()], Root::Private(_));
                let mut addresses = pointers().chain(arguments.iter().filter(is_private));
                has_result || addresses.any(|it| marks.matters(*it))
            }
            // Of any other call it only matters that it may write to private memory, or take a lock.
            _ => {
                needed.retain(|it| match marks.roots[it.index()] {
                    Root::Outside => false,
                    Root::Private(_) => marks.matters(*it),
                    Root::Unknown => is_pointer(it),
                });
                has_result
                    || !needed.is_empty()
                    || callee.has(Effect::Locks)
                    || callee.has(Effect::Unlocks)
            }
        };
        if is_needed {
            needed.into_iter().for_each(|name| self.need(at, name));
        }
        is_needed
    }
}

fn is_allocation(callee: Callee) -> bool {
    use Routine::{Allocate, AllocateCells, Calloc, Malloc};
    matches!(callee, Callee::Routine(Allocate | AllocateCells | Calloc | Malloc))
}

/// The operation that a call of the C library's math stands for.
fn math_of(
    module: &Module,
    function: &Function,
    callee: Callee,
    arguments: &[Value],
    results: &[Value],
) -> Option<Expr> {
    let name = match callee {
        Callee::Foreign(id) => &module.externals[id.index()].name,
        Callee::Routine(routine) => routine.symbol(),
        _ => return None,
    };
    let scalar = function.type_of(*results.first()?).scalar;
    let name = if scalar == Scalar::F32 { name.strip_suffix('f')? } else { name };
    let first = *arguments
        .first()
        .filter(|_| arguments.iter().all(|it| function.type_of(*it).scalar == scalar))?;
    let unary = if matches!(name, "fabs" | "labs" | "llabs") {
        Some(UnaryOp::Abs)
    } else {
        UnaryOp::from_name(name)
    };
    match unary.filter(|op| op.accepts(scalar) && arguments.len() == 1) {
        Some(op) => Some(Expr::Unary(op, first)),
        None => Some(Expr::Math(
            MathFn::from_name(name).filter(|_| scalar.is_float())?,
            arguments.into(),
        )),
    }
}

/// Writes the statements that are needed, without what refers to the tables of their module.
struct Writer<'a> {
    slicer: &'a Slicer<'a>,
    slice: Module,
    /// What each external of the slice stands for.
    outside: Vec<Input>,
}

/// The function that is being written.
struct Output {
    at: usize,
    builder: Builder,
    /// The address of an unknown function, and its result for each type that has been asked for.
    unknown_function: Value,
    unknowns: Vec<(Scalar, Value)>,
}

impl Output {
    fn unknown(&mut self, scalar: Scalar) -> Value {
        let known = self.unknowns.iter().find(|it| it.0 == scalar).map(|it| it.1);
        known.unwrap_or_else(|| {
            self.unknowns.push((scalar, self.builder.function.new_value(scalar)));
            self.unknowns[self.unknowns.len() - 1].1
        })
    }

    fn unknown_call(&self, results: Vec<Value>, arguments: Vec<Value>) -> Stmt {
        Stmt::Call {
            results,
            callee: Callee::Indirect(self.unknown_function),
            arguments,
            origin: Default::default(),
        }
    }
}

impl Writer<'_> {
    fn function(&mut self, at: usize) -> Function {
        let original = self.slicer.functions[at];
        let (mut builder, _) = Builder::resume(original.clone());
        (builder.function.name, builder.function.linkage) = (format!("f{at}"), Linkage::Private);
        let unknown_function = builder.constant(Scalar::Ptr, 0);
        let mut output = Output { at, builder, unknown_function, unknowns: Vec::new() };
        let body = self.block(&mut output, &original.body);
        for (_, name) in output.unknowns.clone() {
            output.builder.push(output.unknown_call(vec![name], Vec::new()));
        }
        output.builder.extend(body);
        output.builder.finish()
    }

    fn block(&mut self, output: &mut Output, block: &[Stmt]) -> Block {
        output.builder.open();
        for stmt in block {
            if stmt.is_exit() || self.slicer.kept.contains(&std::ptr::from_ref(stmt)) {
                self.statement(output, stmt);
            }
        }
        output.builder.close()
    }

    fn external(&mut self, input: Input) -> Expr {
        let position = self.outside.iter().position(|it| *it == input).unwrap_or_else(|| {
            self.outside.push(input);
            self.outside.len() - 1
        });
        Expr::Symbol(self.slice.add_symbol(&format!("g{position}")))
    }

    fn statement(&mut self, output: &mut Output, original: &Stmt) {
        let (slicer, at) = (self.slicer, output.at);
        let mut stmt = original.clone();
        for (copy, inner) in stmt.blocks_mut().zip(original.blocks()) {
            *copy = self.block(output, inner);
        }
        stmt.operands_mut(|name| {
            if !slicer.marks[at].values[name.index()] {
                *name = output.unknown(output.builder.scalar_of(*name));
            }
        });
        let stmt = match stmt {
            Stmt::Let(name, Expr::Symbol(id)) => Stmt::Let(name, self.external(Input::Symbol(id))),
            // The context stands for any address that is unknown, but the same in every iteration.
            Stmt::Let(name, Expr::TableAddress(_) | Expr::FunctionAddress(_)) => {
                Stmt::Let(name, Expr::Context)
            }
            Stmt::Let(name, Expr::Lookup(_, index)) => output.unknown_call(vec![name], vec![index]),
            Stmt::Let(name, Expr::CaughtSite | Expr::CaughtValue) => {
                output.unknown_call(vec![name], Vec::new())
            }
            Stmt::Atomic { result, address, .. } => {
                output.unknown_call(vec![result], vec![address])
            }
            Stmt::Reduce(op, local, value) => {
                let total = output.builder.get(local);
                Stmt::Set(local, output.builder.fold(op, total, value))
            }
            Stmt::Fail { .. } => Stmt::Fail { site: SiteId::new(0), values: Vec::new() },
            Stmt::Call { results, callee, arguments, .. } => match callee {
                Callee::Function(id) => Stmt::Call {
                    results,
                    callee: Callee::Function(FunctionId::new(slicer.positions[&id])),
                    arguments,
                    origin: Default::default(),
                },
                Callee::Routine(routine) if routine.has(Effect::LoopInvariant) => {
                    let word = self.external(Input::Routine(routine));
                    let word = output.builder.emit(Scalar::Ptr, word);
                    let word = output.builder.convert(word, Scalar::I64);
                    Stmt::Let(results[0], Expr::Convert(word))
                }
                _ if let Some(expr) = math_of(
                    slicer.module,
                    &output.builder.function,
                    callee,
                    &arguments,
                    &results,
                ) =>
                {
                    Stmt::Let(results[0], expr)
                }
                Callee::Routine(_) => {
                    Stmt::Call { results, callee, arguments, origin: Default::default() }
                }
                Callee::Foreign(_) | Callee::Indirect(_) => output.unknown_call(results, arguments),
            },
            other => other,
        };
        output.builder.push(stmt);
    }
}
