//! A module's functions as CUDA C: signatures, control flow, calls and atomics.
//!
//! Blocks become braces, and exits become `goto`s to just after them, which C++ allows because such
//! a jump passes no declaration that is still in scope.

use std::fmt::{Display, Write};

use hotloop_ir::{AtomicOp, Callee, Expr, Function, Label, Module, Scalar, Stmt, Value, visit};

use super::expr::{self, Name};
use crate::Error;

pub(super) fn list(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Indented lines of C.
#[derive(Default)]
pub(super) struct Text {
    pub text: String,
    depth: usize,
}

impl Text {
    /// A line that ends with `{` opens a level, and one that starts with `}` closes one.
    pub fn line(&mut self, line: impl AsRef<str>) {
        for line in line.as_ref().lines().map(str::trim) {
            self.depth -= usize::from(line.starts_with('}'));
            let _ = writeln!(self.text, "{:1$}{line}", "", 2 * self.depth);
            self.depth += usize::from(line.ends_with('{'));
        }
    }
}

/// The name of the struct that holds these results, as `r0`, `r1` and so on.
pub(super) fn tuple(scalars: &[Scalar]) -> String {
    scalars.iter().fold("Values".into(), |name, scalar| format!("{name}_{scalar}"))
}

/// Writes modules, each in a namespace whose `f0` is its function 0.
pub(super) fn modules(out: &mut Text, modules: &[(&str, &Module)]) -> Result<(), Error> {
    let mut tuples: Vec<&[Scalar]> = Vec::new();
    for function in modules.iter().flat_map(|(_, module)| &module.functions) {
        if !tuples.contains(&&function.results[..]) {
            tuples.push(&function.results);
            let fields = function.results.iter().enumerate().map(|(n, ty)| format!("{ty} r{n}; "));
            out.line(format!(
                "struct {} {{ {}}};",
                tuple(&function.results),
                String::from_iter(fields)
            ));
        }
    }
    for (name, module) in modules {
        if module.functions.is_empty() {
            return Err(Error::NoEntry);
        }
        out.line(format!("\nnamespace {name} {{"));
        for (number, table) in module.tables.iter().enumerate() {
            let ty = table.scalar.unsigned();
            let entries = list(table.entries.iter().map(|bits| format!("{bits:#x}")));
            out.line(format!(
                "alignas(16) static __device__ const {ty} table{number}[] = {{{entries}}};"
            ));
        }
        for (number, function) in module.functions.iter().enumerate().skip(1) {
            out.line(heading(number, function) + ";");
        }
        for (number, function) in module.functions.iter().enumerate() {
            out.line(heading(number, function) + " {");
            Printer { module, function, out }.block(&function.body)?;
            if function.results.is_empty() && visit::falls_through(&function.body) {
                out.line("return {};");
            }
            out.line("}");
        }
        out.line("}");
    }
    Ok(())
}

fn heading(number: usize, function: &Function) -> String {
    let parameter = |value: &Value| format!(", {} {}", function.type_of(*value), Name(*value));
    let parameters: String = function.parameters.iter().map(parameter).collect();
    let storage = match number {
        0 => "INLINE",
        _ if function.is_cold => "static __device__ __attribute__((noinline))",
        _ => "static __device__",
    };
    format!("{storage} {} {}(ptr context{parameters})", tuple(&function.results), name_of(number))
}

/// `f32` and `f64` are types, so only the first function has so short a name.
fn name_of(number: usize) -> String {
    if number == 0 { "f0".into() } else { format!("function{number}") }
}

struct Printer<'a> {
    module: &'a Module,
    function: &'a Function,
    out: &'a mut Text,
}

impl Printer<'_> {
    fn not_lowered(&self, what: &'static str) -> Error {
        Error::NotLowered { function: self.function.name.clone(), what }
    }

    fn define(&mut self, value: Value, text: impl Display) {
        self.out.line(format!("const {} {} = {text};", self.function.type_of(value), Name(value)));
    }

    fn block(&mut self, block: &[Stmt]) -> Result<(), Error> {
        block.iter().try_for_each(|stmt| self.statement(stmt))
    }

    fn statement(&mut self, stmt: &Stmt) -> Result<(), Error> {
        let function = self.function;
        let ty = |value: &Value| function.type_of(*value);
        let line = match stmt {
            Stmt::Let(value, _) if ty(value).is_vector() => {
                return Err(self.not_lowered("a vector"));
            }
            Stmt::Let(value, Expr::Slot(bytes)) => {
                format!("alignas(16) char {}[{}];", Name(*value), bytes.max(&1))
            }
            Stmt::Let(value, expr) => {
                let text = expr::text(self.module, function, expr, ty(value).scalar);
                self.define(*value, text.map_err(|what| self.not_lowered(what))?);
                return Ok(());
            }
            Stmt::Var(local, value) => {
                format!("{} l{} = {};", ty(value), local.index(), Name(*value))
            }
            Stmt::Set(local, value) => format!("l{} = {};", local.index(), Name(*value)),
            Stmt::Store { address, value, .. } => {
                format!("*({}*){} = {};", ty(value), Name(*address), Name(*value))
            }
            Stmt::Atomic { result, op, address, operands } => {
                self.define(*result, atomic(*op, ty(result).scalar, Name(*address), operands));
                return Ok(());
            }
            Stmt::Call { results, callee, arguments, .. } => {
                return self.call(results, *callee, arguments);
            }
            Stmt::If { condition, then, otherwise } => {
                self.out.line(format!("if ({}) {{", Name(*condition)));
                self.block(then)?;
                if !otherwise.is_empty() {
                    self.out.line("} else {");
                    self.block(otherwise)?;
                }
                "}".into()
            }
            Stmt::Block { label, body } => return self.labelled("{", *label, body),
            Stmt::Loop { label, body } => return self.labelled("for (;;) {", *label, body),
            Stmt::For(counted) => {
                let [index, start, end] = [counted.index, counted.start, counted.end].map(Name);
                let step = counted.step;
                let heading =
                    format!("for (i64 {index} = {start}; {index} < {end}; {index} += {step}) {{");
                return self.labelled(&heading, counted.label, &counted.body);
            }
            Stmt::Poll(_) => return Err(self.not_lowered("a poll")),
            Stmt::Reduce(..) => return Err(self.not_lowered("a reduction")),
            Stmt::Rare | Stmt::Prefetch(_) => return Ok(()),
            Stmt::Break(label) => format!("goto end{};", label.index()),
            Stmt::Continue(label) => format!("goto next{};", label.index()),
            Stmt::Return(values) => {
                format!("return {{{}}};", list(values.iter().copied().map(Name)))
            }
            Stmt::Fail { .. } | Stmt::Try { .. } | Stmt::Reraise => {
                return Err(self.not_lowered("a failure"));
            }
            Stmt::Finally { .. } => {
                return Err(self.not_lowered("a cleanup scope"));
            }
        };
        self.out.line(line);
        Ok(())
    }

    fn labelled(&mut self, heading: &str, label: Label, body: &[Stmt]) -> Result<(), Error> {
        let holds = |exit: Stmt| visit::any(body, &mut |stmt| *stmt == exit);
        self.out.line(heading);
        if holds(Stmt::Continue(label)) {
            self.out.line("{");
            self.block(body)?;
            self.out.line(format!("}} next{}:;", label.index()));
        } else {
            self.block(body)?;
        }
        let is_left = holds(Stmt::Break(label));
        self.out.line(if is_left { format!("}} end{}:;", label.index()) } else { "}".into() });
        Ok(())
    }

    fn call(
        &mut self,
        results: &[Value],
        callee: Callee,
        arguments: &[Value],
    ) -> Result<(), Error> {
        let number = match callee {
            Callee::Function(id) => id.index(),
            Callee::Routine(routine) => return Err(Error::HostCall(routine.symbol().into())),
            Callee::Foreign(id) => {
                return Err(Error::HostCall(self.module.externals[id.index()].name.clone()));
            }
            Callee::Indirect(_) => return Err(Error::HostCall("a function pointer".into())),
        };
        let arguments: String =
            arguments.iter().map(|value| format!(", {}", Name(*value))).collect();
        let call = format!("{}(context{arguments});", name_of(number));
        let Some(first) = results.first().copied().map(Name) else {
            self.out.line(call);
            return Ok(());
        };
        self.out.line(format!("const auto {first}s = {call}"));
        for (position, result) in results.iter().enumerate() {
            self.define(*result, format_args!("{first}s.r{position}"));
        }
        Ok(())
    }
}

/// CUDA has atomics for 32 and 64 bits. Narrower ones update the word around them.
fn atomic(op: AtomicOp, ty: Scalar, address: Name, operands: &[Value]) -> String {
    let (first, last) = (Name(operands[0]), Name(operands[operands.len() - 1]));
    let (function, update) = match op {
        AtomicOp::Add => ("atomicAdd", format!("old + {first}")),
        AtomicOp::Min => ("atomicMin", format!("{first} < old ? {first} : old")),
        AtomicOp::Max => ("atomicMax", format!("{first} > old ? {first} : old")),
        AtomicOp::And => ("atomicAnd", format!("old & {first}")),
        AtomicOp::Or => ("atomicOr", format!("old | {first}")),
        AtomicOp::Xor => ("atomicXor", format!("old ^ {first}")),
        AtomicOp::Exchange => ("atomicExch", first.to_string()),
        AtomicOp::CompareExchange => ("atomicCAS", format!("old == {first} ? {last} : old")),
    };
    if ty.bits() < 32 {
        return format!(
            "update_atomically<u32>(({ty}*){address}, [=]({ty} old) {{ return {update}; }})"
        );
    }
    let keeps_type = ty.is_float() || matches!(op, AtomicOp::Min | AtomicOp::Max);
    let word = if keeps_type { ty } else { ty.unsigned() };
    let operands = list(operands.iter().map(|value| format!("({word}){}", Name(*value))));
    format!("({ty}){function}(({word}*){address}, {operands})")
}
