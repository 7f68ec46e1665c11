//! The typed tree as text, for snapshots and for debugging. Nothing reads it back.

use std::fmt::{self, Display, Formatter};

use hotloop_ir::{DTypeKind, Schedule};

use super::*;

impl Display for Program {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let reached = self.reached();
        for id in &reached {
            let function = &self.functions[id.0];
            let printer = Printer { program: self, reached: &reached, function };
            let parameters = function.parameters.iter();
            let parameters = parameters.map(|it| format!("{}: {}", it.0, function.type_of(it.1)));
            let (name, result) = (printer.function_name(*id), &function.result);
            writeln!(f, "def {name}({}) -> {result}:", list(parameters))?;
            printer.block(f, &function.body.body, 1)?;
        }
        Ok(())
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

struct Printer<'a> {
    program: &'a Program,
    reached: &'a [FunctionId],
    function: &'a Function,
}

impl Printer<'_> {
    /// Variants of one function are told apart by primes.
    fn function_name(&self, id: FunctionId) -> String {
        let name = |id: &FunctionId| &self.program.functions[id.0].name;
        let earlier = self.reached.iter().take_while(|other| **other != id);
        name(&id).clone() + &"'".repeat(earlier.filter(|other| name(other) == name(&id)).count())
    }

    /// A variable with several types has a local for each.
    fn local(&self, local: Local) -> String {
        let (name, ty) = &self.function.locals[local.0];
        let is_rival = |other: &(Rc<str>, Type)| other.0 == *name && other.1 != *ty;
        if self.function.locals.iter().any(is_rival) {
            format!("{name}<{ty}>")
        } else {
            name.to_string()
        }
    }

    fn value(&self, value: Value) -> String {
        let parameter = self.function.parameters.iter().find(|parameter| parameter.1 == value);
        parameter.map_or(format!("v{}", value.0), |parameter| format!("%{}", parameter.0))
    }

    /// What goes before the expression that defines a value.
    fn definition(&self, value: Value) -> String {
        match self.function.type_of(value) {
            Type::None => String::new(),
            ty => format!("{}: {ty} = ", self.value(value)),
        }
    }

    fn operands(&self, operands: &[Operand]) -> String {
        list(operands.iter().map(|operand| self.operand(operand)))
    }

    fn condition(&self, condition: Word) -> String {
        self.operand(&Operand::bool(condition))
    }

    fn operand(&self, operand: &Operand) -> String {
        let Operand { ty, words, .. } = operand;
        // A view shares its owner with its base, so it goes by its address.
        let key = usize::from(matches!(ty, Type::Array(_) | Type::Record(..)) || ty.is_text());
        let is_whole = |value| {
            self.function.type_of(value) == ty
                && (0..).zip(words).all(|(at, word)| *word == Word::Of(value, at))
        };
        match (ty, words.get(key).copied()) {
            (_, Some(Word::Of(value, _))) if is_whole(value) => self.value(value),
            (Type::Range, _) => format!("range{}", self.operand(&Operand::ints(words))),
            (Type::Slice(_), _) => format!("slice({})", self.operands(&operand.members())),
            (Type::Optional(_), Some(Word::ZERO)) => "None".into(),
            (Type::Optional(_), Some(Word::ONE)) => {
                format!("some {}", self.operand(&operand.payload()))
            }
            (Type::Text(template, _), _) => {
                format!("{:?}.format({})", template.to_string(), self.operands(&operand.members()))
            }
            (Type::Tuple(..) | Type::Internal(..), _) => {
                format!("({})", self.operands(&operand.members()))
            }
            (_, None) => format!("<{ty}>"),
            (_, Some(Word::Of(value, at))) => {
                self.value(value) + &path(self.function.type_of(value), at as usize - key, ty)
            }
            _ if let Some(text) = operand.constant_text() => format!("{text:?}"),
            (Type::Number(dtype), Some(Word::Constant(_))) => {
                let text = list(words.iter().map(|word| match (word.bits(), dtype.kind()) {
                    (None, _) => "_".into(),
                    (Some(bits), DTypeKind::Bool) => (bits != 0).to_string(),
                    (Some(bits), _) if dtype.part().is_float() => {
                        format!("{:?}", dtype.part().to_float(bits))
                    }
                    (Some(bits), _) => dtype.part().to_integer(bits).to_string(),
                }));
                let is_plain = [Type::BOOL, Type::INT, Type::FLOAT].contains(ty);
                if is_plain { text } else { format!("{ty}({text})") }
            }
            _ => format!("<constant {ty}>"),
        }
    }

    fn op(&self, op: &Op) -> String {
        match op {
            Op::Call(id) => format!("call {}", self.function_name(*id)),
            Op::Start(it) => format!("start {}", self.function_name(it.function)),
            Op::Resume(it) => format!("resume {}", self.function_name(it.function)),
            Op::CallPython { function, .. } => format!("call Python's {function}"),
            Op::CallForeign(_) | Op::CallFortran(_) | Op::Sort(_) => "call C".into(),
            Op::Check(kind, message) => format!("raise {kind}({message:?}) if "),
            Op::Position { wraps, message } => {
                let checked = if message.is_some() { "Checked" } else { "" };
                format!("{checked}{}Position", if *wraps { "Wrapped" } else { "" })
            }
            Op::CheckStretch(_) => "CheckStretch".into(),
            Op::Pure(Pure::Arithmetic(op)) => format!("{op:?}"),
            Op::Pure(Pure::Compare(op)) => format!("{op:?}"),
            Op::Pure(op) => format!("{op:?}"),
            op => format!("{op:?}"),
        }
    }

    fn header(&self, header: &Header) -> String {
        let suffix = |schedule: &Schedule| match schedule {
            Schedule::Serial => String::new(),
            other => format!(", {other:?}").to_lowercase(),
        };
        match header {
            Header::Block(label) => format!("block L{}", label.0),
            Header::Loop(label, _) => format!("loop L{}", label.0),
            Header::For { label, range, item, schedule, .. } => {
                let (item, range) = (self.value(*item), self.operand(range));
                format!("for L{} {item} in {range}{}", label.0, suffix(schedule))
            }
            Header::Elements(Elements { label, shape, arrays, views, schedule, .. }) => format!(
                "for L{} {} in elements({}) of shape {}{}",
                label.0,
                self.value(*views),
                self.operands(arrays),
                self.operand(shape),
                suffix(schedule)
            ),
            Header::Yields(Yields { label, generator, arguments, item, .. }) => {
                let (name, item) = (self.function_name(generator.function), self.value(*item));
                format!(
                    "for L{} {item} in {name}({})",
                    label.0,
                    self.operands(&arguments.members())
                )
            }
            Header::InOrderIf(condition) => format!("in order if {}", self.condition(*condition)),
            Header::Temporaries { .. } => "with temporaries".into(),
        }
    }

    /// A statement's own line, or the line before each of its blocks.
    fn lines(&self, statement: &Stmt) -> Vec<String> {
        vec![match statement {
            Stmt::Let { value, op: Op::Get(local), .. } => {
                self.definition(*value) + &self.local(*local)
            }
            Stmt::Let { value, op, operands, .. } => {
                format!("{}{}({})", self.definition(*value), self.op(op), self.operands(operands))
            }
            Stmt::Declare(local, value) | Stmt::Set(local, value) => {
                format!("{} = {}", self.local(*local), self.operand(value))
            }
            Stmt::Reduce(Update { op, is_inverted }, local, value) => {
                let inverse = if *is_inverted { "the inverse of " } else { "" };
                format!(
                    "reduce {} by {op:?} with {inverse}{}",
                    self.local(*local),
                    self.operand(value)
                )
            }
            Stmt::Own { name, value, .. } => format!("{name} owns {}", self.operand(value)),
            Stmt::If { condition, value, .. } => {
                let test = format!("{}if {}", self.definition(*value), self.condition(*condition));
                return vec![test, "else".into()];
            }
            Stmt::Nested(header, _) => self.header(header),
            Stmt::Region(_) => "region".into(),
            Stmt::Try { handlers, .. } => {
                let class = |class: &Static| Type::Static(class.clone()).to_string();
                let clause =
                    |it: &Handler| format!("except {}", list(it.classes.iter().map(class)));
                return ["try".into()].into_iter().chain(handlers.iter().map(clause)).collect();
            }
            Stmt::Finally { .. } => return vec!["try".into(), "finally".into()],
            Stmt::Break(label) => format!("break L{}", label.0),
            Stmt::Continue(label) => format!("continue L{}", label.0),
            Stmt::Return(value) => format!("return {}", self.operand(value)),
            Stmt::Yield(item) => format!("yield {}", self.operand(item)),
            Stmt::Raise { raise, arguments, .. } => {
                format!("raise {}{}", Type::Static(raise.class.clone()), self.operand(arguments))
            }
            Stmt::Reraise => "raise".into(),
        }]
    }

    fn block(&self, f: &mut Formatter, block: &Block, depth: usize) -> fmt::Result {
        let indent = "    ".repeat(depth);
        for statement in block {
            let mut blocks = Vec::new();
            statement.blocks(|block| blocks.push(block));
            for (at, line) in self.lines(statement).into_iter().enumerate() {
                let result = match statement {
                    Stmt::If { arms, .. } => {
                        Some(&arms[at].result).filter(|it| it.ty != Type::None)
                    }
                    _ => None,
                };
                match blocks.get(at) {
                    None => writeln!(f, "{indent}{line}")?,
                    Some(block) if at > 0 && block.is_empty() && result.is_none() => {}
                    Some(block) => {
                        writeln!(f, "{indent}{line}:")?;
                        with_room(|| self.block(f, block, depth + 1))?;
                    }
                }
                if let Some(result) = result {
                    writeln!(f, "{indent}    give {}", self.operand(result))?;
                }
            }
        }
        Ok(())
    }
}

/// The way from a value of type `whole` to the `part` that starts at its word `at`.
fn path(whole: &Type, mut at: usize, part: &Type) -> String {
    match whole {
        _ if at == 0 && whole.word_count() == part.word_count() && whole.members().is_empty() => {
            return String::new();
        }
        Type::Array(array) if at >= 2 + array.ndim => {
            return format!(".strides[{}]", at - 2 - array.ndim);
        }
        Type::Array(_) if at >= 2 => return format!(".shape[{}]", at - 2),
        Type::Optional(_) if at == 0 => return ".is_some".into(),
        Type::Optional(inner) => return format!(".value{}", path(inner, at - 1, part)),
        _ => {}
    }
    for (position, member) in whole.members().iter().enumerate() {
        match at.checked_sub(member.word_count()) {
            Some(rest) => at = rest,
            None => return format!(".{position}{}", path(member, at, part)),
        }
    }
    format!(".{at}")
}
