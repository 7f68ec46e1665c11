//! One function's signature, control flow and calls.
//!
//! Locals are stack allocations, which LLVM turns into registers. After an exit comes a block that
//! nothing reaches, so that there is always somewhere to write.

use std::collections::{HashMap, HashSet};

use hotloop_ir::visit::any;
use hotloop_ir::{
    Callee, Effect, Expr, For, Function, FunctionId, Label, Linkage, Module, Scalar, Stmt, Target,
    Value, context,
};

use super::Declarations;
use super::architecture::Instructions;
use super::lines::{self, Tag};
use super::mask::Masks;
use super::memory::Ramp;
use super::syntax::{Element, Operand, Ty, global, list};
use super::weights::Weights;
use super::writer::{BasicBlock, Writer};
use crate::Error;

pub(super) struct Emitter<'a> {
    pub module: &'a Module,
    pub function: &'a Function,
    pub target: &'a Target,
    pub instructions: &'a dyn Instructions,
    pub out: Writer<'a>,
    pub context: Operand,
    pub masks: Masks,
    /// The address of each local.
    pub locals: Vec<Operand>,
    /// For each `Expr::Splat`, its scalar.
    pub splats: Vec<Option<Operand>>,
    /// The vectors whose lanes are evenly spaced.
    pub ramps: HashMap<Value, Ramp>,
    pub truncations: HashSet<Value>,
    id: FunctionId,
    values: Vec<Operand>,
    weights: Weights,
    exits: Vec<ExitBlocks>,
}

/// Where the exits that name a label go.
struct ExitBlocks {
    label: Label,
    next: BasicBlock,
    end: BasicBlock,
}

pub(super) fn emit(
    module: &Module,
    id: FunctionId,
    needs_context: bool,
    target: &Target,
    instructions: &dyn Instructions,
    declarations: &mut Declarations,
) -> Result<String, Error> {
    let function = module.function(id);
    let mut out = Writer::new(declarations);
    out.tag = module.source_map.as_ref().map(|_| Tag { function: id, position: None });
    let unset = Operand::poison(Ty::PTR);
    let mut emitter = Emitter {
        id,
        module,
        function,
        target,
        instructions,
        context: out.temporary(Ty::PTR),
        out,
        masks: Masks::new(function, target),
        locals: vec![unset; function.local_count()],
        splats: vec![None; function.value_count()],
        ramps: HashMap::new(),
        truncations: super::expr::truncations(function),
        values: vec![unset; function.value_count()],
        weights: Weights::new(function),
        exits: Vec::new(),
    };
    let mut parameters = Vec::new();
    match function.linkage {
        Linkage::C if needs_context => emitter.context = blank_context(&mut emitter.out),
        Linkage::C => emitter.context = unset,
        _ => parameters.push(emitter.context.to_string()),
    }
    for (position, value) in function.parameters.iter().enumerate() {
        let parameter = emitter.out.temporary(function.type_of(*value).into());
        emitter.define(*value, parameter);
        let is_frame = function.has_constant_frame && position == 0;
        let promise = if is_frame { " noalias readonly" } else { "" };
        parameters.push(format!("{}{promise} {}", parameter.ty, parameter.bare()));
    }
    emitter.block(&function.body)?;
    emitter.out.line(if function.results.is_empty() { "ret void" } else { "unreachable" });
    let linkage = match function.results[..] {
        _ if !module.is_exported(id) => "internal fastcc".into(),
        [result] => format!("dso_local{}", extension(result)),
        _ => "dso_local".into(),
    };
    let effort = if function.is_cold { " noinline optnone" } else { "" };
    Ok(format!(
        "define {linkage} {} {}({}) #0{effort} {}{}",
        result_type(&function.results),
        symbol(module, id),
        list(parameters),
        module.source_map.as_ref().map_or(String::new(), |_| lines::of_function(id)),
        emitter.out.finish()
    ))
}

/// The name of a function in the object file. Its number keeps it apart from
/// every other function and from every C name.
pub(super) fn symbol(module: &Module, id: FunctionId) -> String {
    global(&format!("f{}.{}", id.index(), module.function(id).name))
}

/// Allocates the context of a C function, which gets none from its caller.
fn blank_context(out: &mut Writer) -> Operand {
    let record = out.allocate(format_args!("[{} x i8], align 16", context::BYTES));
    out.store(record, Operand::constant(Ty::int(64).with_lanes(context::BYTES / 8), 0));
    let budget = out.offset(record, Operand::constant(Ty::int(64), context::POLL_BUDGET as u64));
    out.store(budget, Operand::constant(Ty::int(64), i64::MAX as u64));
    record
}

/// The attribute for an argument or a result that is narrower than `int`, which C extends.
fn extension(scalar: Scalar) -> &'static str {
    match scalar.bits() {
        32.. => "",
        _ if scalar.is_signed() => " signext",
        _ => " zeroext",
    }
}

fn result_type(results: &[Scalar]) -> String {
    match results {
        [] => "void".into(),
        [one] => Element::from(*one).to_string(),
        many => format!("{{ {} }}", list(many.iter().map(|scalar| Element::from(*scalar)))),
    }
}

impl Emitter<'_> {
    pub fn value(&self, value: Value) -> Operand {
        self.values[value.index()]
    }

    pub fn define(&mut self, value: Value, operand: Operand) {
        self.values[value.index()] = operand;
    }

    pub fn scalar_of(&self, value: Value) -> Scalar {
        self.function.type_of(value).scalar
    }

    pub fn not_lowered(&self, what: &'static str) -> Error {
        Error::NotLowered { function: self.function.name.clone(), what }
    }

    fn block(&mut self, block: &[Stmt]) -> Result<(), Error> {
        block.iter().try_for_each(|stmt| self.statement(stmt))?;
        for stmt in block {
            if let Stmt::Let(slot, Expr::Slot(1..)) = stmt {
                self.lifetime("end", self.value(*slot));
            }
        }
        Ok(())
    }

    fn statement(&mut self, stmt: &Stmt) -> Result<(), Error> {
        if let Some(map) = &self.module.source_map
            && let Some(position) = map.number(self.id, self.function.origin_of_statement(stmt))
        {
            self.out.tag = Some(Tag { function: self.id, position: Some(position) });
        }
        match stmt {
            Stmt::Let(value, expr) => self.define_as(*value, expr)?,
            Stmt::Var(local, value) | Stmt::Set(local, value) => {
                let value = self.value(*value);
                if matches!(stmt, Stmt::Var(..)) {
                    self.locals[local.index()] = self.out.allocate(value.ty);
                }
                self.out.store(self.locals[local.index()], value);
            }
            Stmt::Store { address, value, mask, .. } => self.store(*address, *value, *mask),
            Stmt::Atomic { result, op, address, operands } => {
                let before = self.atomic(*op, *address, operands)?;
                self.define(*result, before);
            }
            Stmt::Call { results, callee, arguments, .. } => self.call(results, *callee, arguments),
            Stmt::If { condition, then, otherwise } => {
                let [yes, no, end] = [(); 3].map(|()| self.out.new_block());
                let weights = self.weights.branch(then, otherwise);
                self.out.branch(self.value(*condition), [yes, no], weights);
                for (start, block) in [(yes, then), (no, otherwise)] {
                    self.out.start(start);
                    self.block(block)?;
                    self.out.jump(end);
                }
                self.out.start(end);
            }
            Stmt::Block { label, body } => {
                let end = self.out.new_block();
                self.labelled(ExitBlocks { label: *label, next: end, end }, body)?;
                self.out.start(end);
            }
            Stmt::Loop { label, body } => {
                let [next, end] = [(); 2].map(|()| self.out.new_block());
                self.out.jump(next);
                self.out.start(next);
                self.labelled(ExitBlocks { label: *label, next, end }, body)?;
                self.out.start(end);
            }
            Stmt::For(counted) => self.counted(counted)?,
            Stmt::Break(label) | Stmt::Continue(label) => {
                let exits = self.exits.iter().rfind(|exits| exits.label == *label);
                let exits = exits.ok_or_else(|| self.not_lowered("an exit without a target"))?;
                let is_break = matches!(stmt, Stmt::Break(_));
                self.out.jump(if is_break { exits.end } else { exits.next });
            }
            Stmt::Return(values) => self.return_values(values),
            Stmt::Rare => {}
            Stmt::Prefetch(address) => self.prefetch(*address),
            Stmt::Poll(_) => return Err(self.not_lowered("a poll")),
            Stmt::Reduce(..) => return Err(self.not_lowered("a reduction")),
            Stmt::Fail { .. } | Stmt::Try { .. } | Stmt::Reraise => {
                return Err(self.not_lowered("a failure"));
            }
            Stmt::Finally { .. } => {
                return Err(self.not_lowered("a cleanup scope"));
            }
        }
        if stmt.is_exit() {
            let unreached = self.out.new_block();
            self.out.start(unreached);
        }
        Ok(())
    }

    fn labelled(&mut self, exits: ExitBlocks, body: &[Stmt]) -> Result<(), Error> {
        let next = exits.next;
        self.exits.push(exits);
        self.block(body)?;
        self.exits.pop();
        self.out.jump(next);
        Ok(())
    }

    /// Emits the loop already rotated: with its test on entry and at the bottom.
    fn counted(&mut self, counted: &For) -> Result<(), Error> {
        let [body, next, end] = [(); 3].map(|()| self.out.new_block());
        let (start, limit) = (self.value(counted.start), self.value(counted.end));
        let runs = self.out.compare("icmp slt", start, limit);
        let entry = self.out.current;
        self.out.branch(runs, [body, end], "");

        self.out.start(body);
        let following = self.out.temporary(start.ty);
        let sources = format!("[{}, {entry}], [{}, {next}]", start.bare(), following.bare());
        let index = self.out.assign(start.ty, format_args!("phi i64 {sources}"));
        let seen = if self.has_inner_gather(counted) { self.opaque(index) } else { index };
        self.define(counted.index, seen);
        self.labelled(ExitBlocks { label: counted.label, next, end }, &counted.body)?;

        self.out.start(next);
        self.out.line(format_args!("{} = add nsw {index}, {}", following.bare(), counted.step));
        let again = self.out.compare("icmp slt", following, limit);
        self.out.branch(again, [body, end], self.weights.back_edge(self.function, &counted.body));
        self.out.start(end);
        Ok(())
    }

    /// Whether a loop within this one has an access whose lanes have addresses of their own. From
    /// this one's index, LLVM would make an induction variable for each lane, and update them all
    /// even in the iterations that skip the vector code.
    fn has_inner_gather(&self, counted: &For) -> bool {
        let is_gather = &mut |stmt: &Stmt| match *stmt {
            Stmt::Let(_, Expr::Load { address, .. }) | Stmt::Store { address, .. } => {
                self.function.type_of(address).lanes > 1
            }
            _ => false,
        };
        any(&counted.body, &mut |inner| {
            inner.is_loop() && inner.blocks().any(|body| any(body, is_gather))
        })
    }

    /// The same integer, of which LLVM knows nothing.
    fn opaque(&mut self, number: Operand) -> Operand {
        let identity = format!("call {} asm \"\", \"=r,0\"({number})", number.ty);
        self.out.assign(number.ty, format_args!("{identity} nounwind willreturn memory(none)"))
    }

    fn return_values(&mut self, values: &[Value]) {
        let ty = result_type(&self.function.results);
        let mut result = String::new();
        if let [one] = values {
            result = self.value(*one).bare().to_string();
        } else {
            for (position, value) in values.iter().enumerate() {
                let so_far = if position == 0 { "poison" } else { &result };
                let insert =
                    format!("insertvalue {ty} {so_far}, {}, {position}", self.value(*value));
                result = self.out.assign(Ty::PTR, insert).bare().to_string();
            }
        }
        self.out.line(format_args!("ret {ty} {result}"));
    }

    fn c_arguments(&self, arguments: &[Value]) -> String {
        list(arguments.iter().map(|value| {
            let operand = self.value(*value);
            format!("{}{} {}", operand.ty, extension(self.scalar_of(*value)), operand.bare())
        }))
    }

    /// Declares a C function, and gives the instruction that calls it.
    fn call_symbol(
        &mut self,
        symbol: &str,
        callee: Callee,
        ty: &str,
        arguments: &[Value],
    ) -> String {
        let name = global(symbol);
        let parameters = list(arguments.iter().map(|value| Element::from(self.scalar_of(*value))));
        let promise = if callee.has(Effect::Speculatable) {
            " willreturn speculatable memory(none)"
        } else if matches!(callee, Callee::Foreign(id) if self.module.externals[id.index()].returns_twice())
        {
            " returns_twice"
        } else {
            ""
        };
        // Whatever its name, LLVM must not take it for a function that it knows.
        self.out.declare(&name, || {
            format!("declare {ty} {name}({parameters}) nounwind nobuiltin{promise}")
        });
        format!("call {ty} {name}({})", self.c_arguments(arguments))
    }

    fn call(&mut self, results: &[Value], callee: Callee, arguments: &[Value]) {
        let scalars: Vec<_> = results.iter().map(|value| self.scalar_of(*value)).collect();
        let ty = result_type(&scalars);
        let call = match callee {
            Callee::Function(id) => {
                let own = arguments.iter().map(|value| self.value(*value));
                let all = list([self.context].into_iter().chain(own));
                let convention = if self.module.is_exported(id) { "" } else { "fastcc " };
                format!("call {convention}{ty} {}({all})", symbol(self.module, id))
            }
            Callee::Indirect(address) => {
                format!("call {ty} {}({})", self.value(address).bare(), self.c_arguments(arguments))
            }
            Callee::Routine(routine) => self.call_symbol(routine.symbol(), callee, &ty, arguments),
            Callee::Foreign(id) => {
                self.call_symbol(&self.module.externals[id.index()].name, callee, &ty, arguments)
            }
        };
        let Some(first) = results.first() else { return self.out.line(call) };
        let returned = self.out.assign(self.function.type_of(*first).into(), call);
        if results.len() == 1 {
            return self.define(*first, returned);
        }
        for (position, result) in results.iter().enumerate() {
            let extract = format!("extractvalue {ty} {}, {position}", returned.bare());
            let part = self.out.assign(self.function.type_of(*result).into(), extract);
            self.define(*result, part);
        }
    }
}
