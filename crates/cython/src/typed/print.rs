//! The typed tree as text. Operands follow their operation in brackets, and a type follows a colon.
//! `[w]` and `[c]` mark an index that wraps around and one that is checked. A temporary is `%1`.

use std::fmt::Write;

use super::*;
use crate::model::containers::describe_type;
use crate::model::symbols::Declarations;
use crate::unit::tables::Slot;

struct Printer<'a> {
    declarations: &'a Declarations,
    body: &'a Body,
    temporaries: Vec<Temporary>,
    text: String,
    depth: usize,
}

impl Body {
    pub fn print(&self, declarations: &Declarations) -> String {
        let mut printer = Printer {
            declarations,
            body: self,
            temporaries: Vec::new(),
            text: String::new(),
            depth: 1,
        };
        self.prologue.iter().for_each(|step| printer.step(step));
        self.statements.iter().for_each(|statement| printer.statement(statement));
        printer.text
    }
}

impl Printer<'_> {
    fn write(&mut self, text: impl std::fmt::Display) {
        _ = write!(self.text, "{text}");
    }

    fn line(&mut self, text: impl std::fmt::Display) {
        self.write(format!("\n{}{text}", "    ".repeat(self.depth)));
    }

    fn indented(&mut self, print: impl FnOnce(&mut Self)) {
        self.depth += 1;
        print(self);
        self.depth -= 1;
    }

    fn temporary(&mut self, name: Temporary) -> String {
        if !self.temporaries.contains(&name) {
            self.temporaries.push(name);
        }
        format!("%{}", self.temporaries.iter().take_while(|it| **it != name).count())
    }

    fn variable(&self, id: VariableId) -> String {
        Some(self.body.variables[id.0].name.clone())
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| "(hidden)".into())
    }

    /// Python's `int` is told from C's.
    fn type_name(&self, ty: &Type) -> String {
        if ty.builtin_class().is_some() {
            describe_type(self.declarations, ty)
        } else {
            self.declarations.type_name(ty)
        }
    }

    fn sharing(&self, sharing: &Sharing) -> String {
        let Sharing { private, last, highest, reductions } = sharing;
        let names = |ids: &Vec<VariableId>| {
            ids.iter().map(|id| self.variable(*id)).collect::<Vec<_>>().join(", ")
        };
        let reductions =
            reductions.iter().map(|(id, op)| format!(" {op:?}({})", self.variable(*id)));
        format!(
            "private({}) last({}) highest({}){}",
            names(private),
            names(last),
            names(highest),
            String::from_iter(reductions)
        )
    }

    fn statement(&mut self, statement: &Stmt) {
        let head = match &statement.kind {
            StmtKind::Evaluate(step) => return self.step(step),
            StmtKind::Loop(it) => {
                let item = if let Some(Expr { kind: Kind::Temporary(name), .. }) = it.item {
                    self.temporary(name)
                } else {
                    String::new()
                };
                match &it.source {
                    Source::While { .. } => "While".into(),
                    Source::Iterator(_) => format!("For {item} in Iterator"),
                    Source::Growing(_) => format!("For {item} in Growing"),
                    Source::Bytes(_) => format!("For {item} in Bytes"),
                    Source::Range { is_reversed, schedule, .. } => format!(
                        "For {item} in {}Range{}",
                        if *is_reversed { "reversed " } else { "" },
                        match schedule {
                            Schedule::Serial => String::new(),
                            Schedule::Shared { .. } => " shared".into(),
                            Schedule::Parallel(it) =>
                                format!(" parallel {}", self.sharing(&it.sharing)),
                        }
                    ),
                }
            }
            StmtKind::Pinned { variable, .. } => format!("Pinned {}", self.variable(*variable)),
            StmtKind::Team { phases, .. } => {
                format!("Team {}", String::from_iter(phases.first().map(|it| self.sharing(&it.0))))
            }
            StmtKind::Gil { acquire, .. } => if *acquire { "WithGil" } else { "WithoutGil" }.into(),
            kind @ (StmtKind::Jump(_) | StmtKind::Fail(..)) => format!("{kind:?}"),
            kind => format!("{kind:?}").chars().take_while(char::is_ascii_alphabetic).collect(),
        };
        self.line(head);
        let mut blocks = 0;
        statement.children(&mut |child| match child {
            Node::Expr(value) => {
                if blocks == 0 {
                    self.write(" ")
                } else {
                    self.line("then ")
                }
                self.expression(value);
            }
            Node::Block(body) => {
                if blocks > 0 && !body.is_empty() {
                    self.line("--");
                }
                blocks +=
                    usize::from(!body.is_empty() || matches!(statement.kind, StmtKind::If { .. }));
                self.indented(|this| body.iter().for_each(|it| this.statement(it)));
            }
        });
    }

    fn step(&mut self, step: &Expr) {
        match &step.kind {
            Kind::Sequence(steps) => steps.iter().for_each(|step| self.step(step)),
            Kind::Block(body) => body.iter().for_each(|it| self.statement(it)),
            _ => {
                self.line("");
                self.expression(step);
            }
        }
    }

    fn operation(&self, op: &Op, node: &Expr) -> String {
        let function = |it: &Candidate| {
            format!(
                "{}{}",
                if it.dispatch.is_some() { "virtual " } else { "" },
                self.declarations[it.function].qualified_name()
            )
        };
        match op {
            Op::Variable(VariableOp::Read, id) => self.variable(*id),
            Op::Variable(VariableOp::Declare, id) => {
                let Variable { ty, is_in_cell, .. } = &self.body.variables[id.0];
                format!(
                    "Declare {}: {}{}",
                    self.variable(*id),
                    self.type_name(ty),
                    if *is_in_cell { " in a cell" } else { "" }
                )
            }
            Op::Variable(op, id) => format!("{op:?} {}", self.variable(*id)),
            Op::Number(NumberOp::Constant(bits)) => match node.dtype().map(DType::part) {
                Some(scalar) if scalar.is_float() => format!("{:?}", scalar.to_float(*bits)),
                Some(scalar) => scalar.to_integer(scalar.truncate(*bits)).to_string(),
                None => "NULL".into(),
            },
            Op::Number(NumberOp::Divide { operation, by_zero: Some(_), .. }) => {
                format!("Checked({operation:?})")
            }
            Op::Number(NumberOp::Arithmetic(op) | NumberOp::Divide { operation: op, .. }) => {
                format!("{op:?}")
            }
            Op::Memory(MemoryOp::Global(id)) => format!("&{}", self.declarations[*id].name),
            Op::Memory(MemoryOp::Function(it)) => format!("&{}", function(it)),
            Op::Call(Call { callee: Callee::Function(it), .. }) => format!("Call {}", function(it)),
            Op::Call(call) => format!("Call {:?}", call.callee),
            Op::Object(ObjectOp::Static(Slot::Constant(constant))) => format!("{constant:?}"),
            Op::Object(ObjectOp::InnerFunction(it)) => {
                format!("InnerFunction({})", it.qualified_name())
            }
            Op::Object(ObjectOp::Closure(it)) => format!(
                "Closure{:?}",
                Vec::from_iter(it.captures.iter().map(|it| (&it.name, it.passing)))
            ),
            Op::View(ViewOp::Element(axes)) => format!(
                "Element{}",
                String::from_iter(axes.iter().map(|it| format!(
                    "[{}{}]",
                    if it.wraps { "w" } else { "" },
                    if it.is_checked { "c" } else { "" }
                )))
            ),
            Op::Check(check) => format!("FailIf {:?}", check.fails_if),
            Op::Context(op) => format!("{op:?}"),
            Op::Coerce(op) => format!("{op:?}"),
            Op::Number(op) => format!("{op:?}"),
            Op::Memory(op) => format!("{op:?}"),
            Op::View(op) => format!("{op:?}"),
            Op::Object(op) => format!("{op:?}"),
            Op::Python(routine) => format!("{routine:?}"),
        }
    }

    fn expression(&mut self, node: &Expr) {
        let head = match &node.kind {
            Kind::Scoped(inner) => return self.expression(inner),
            Kind::Temporary(name) => {
                let name = self.temporary(*name);
                return self.write(name);
            }
            Kind::Let(name, value) => {
                let name = self.temporary(*name);
                self.write(name + " = ");
                return self.expression(value);
            }
            Kind::Sequence(_) | Kind::Block(_) => {
                self.write("{");
                self.indented(|this| this.step(node));
                return self.line("}");
            }
            Kind::Apply(op, _) => self.operation(op, node),
            Kind::Conditional(_) => "Conditional".into(),
            Kind::ShortCircuit(op, _) => format!("{op:?}Lazily"),
            Kind::Search { .. } => "Search".into(),
            Kind::Literal(literal) => format!("<{literal:?}>"),
            Kind::Display(_) | Kind::Functions(_) => "<unused>".into(),
        };
        self.write(head);
        let mut separator = "(";
        node.children(&mut |child| match child {
            Node::Expr(operand) => {
                self.write(std::mem::replace(&mut separator, ", "));
                self.expression(operand);
            }
            Node::Block(body) => {
                self.indented(|this| body.iter().for_each(|it| this.statement(it)))
            }
        });
        self.write(if separator == "(" { "" } else { ")" });
        let ty = self.type_name(&node.ty);
        match node.repr {
            _ if node.ty == Type::Void => {}
            Repr::Plain => self.write(format!(": {ty}")),
            Repr::Class(category) => self.write(format!(": {ty} as {category:?}")),
            Repr::PointsTo(pointee) => self.write(format!(": {ty} to {pointee:?}")),
            Repr::BitField(width) => self.write(format!(": {ty} in {} bits", width.bits)),
            Repr::Promoted(dtype) | Repr::Suffixed(dtype) => {
                self.write(format!(": {ty} as {dtype}"))
            }
            Repr::Unboxed(Bounds { least, most }) => {
                self.write(format!(": {ty} in {least}..={most}"))
            }
            Repr::Run(_) => self.write(format!(": run of {ty}")),
        }
    }
}
