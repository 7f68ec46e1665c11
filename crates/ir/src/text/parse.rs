//! Reads the text form. It checks syntax and names; the verifier checks the rest.

use std::collections::HashMap;
use std::str::FromStr;

use super::tokens::{ParseError, Result, Tokens};
use crate::*;

const PARENTHESES: [&str; 2] = ["(", ")"];
const BRACKETS: [&str; 2] = ["[", "]"];

impl FromStr for Module {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self> {
        let tokens = &mut Tokens::new(text);
        let mut module = Self::default();
        while !tokens.peek(0).is_empty() {
            if tokens.eat("site") {
                tokens.expect(&module.sites.len().to_string())?;
                let kind = tokens.read("an exception", ErrorKind::from_name)?;
                let message = tokens.name('"')?.trim_end_matches('"').into();
                module.sites.push(Site { kind, message, span: None });
            } else if tokens.eat("table") {
                tokens.expect(&module.tables.len().to_string())?;
                let scalar = scalar(tokens)?;
                let entries = tokens.list(BRACKETS, |tokens| constant(tokens, scalar))?;
                module.tables.push(Table { scalar, entries });
            } else if tokens.eat("extern") {
                let name = tokens.name('@')?.into();
                let parameters = tokens.list(PARENTHESES, scalar)?;
                let result = results(tokens)?.pop();
                module.externals.push(External { name, parameters, result });
            } else {
                tokens.expect("func")?;
                module.functions.push(FunctionParser::parse(tokens)?);
            }
        }
        Ok(module)
    }
}

fn scalar(tokens: &mut Tokens) -> Result<Scalar> {
    tokens.read("a scalar type", Scalar::from_name)
}

fn results(tokens: &mut Tokens) -> Result<Vec<Scalar>> {
    tokens.expect("->")?;
    tokens.list(PARENTHESES, scalar)
}

/// Reads a name, and returns its position among those that `keyword` declares.
fn declared(tokens: &mut Tokens, keyword: &str) -> Result<usize> {
    let names = tokens.declared(keyword);
    tokens.read("a declared name", |token| names.iter().position(|name| *name == token))
}

fn constant(tokens: &mut Tokens, scalar: Scalar) -> Result<u64> {
    tokens.read("a constant", |token| match token.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None if scalar == Scalar::F32 => token.parse().ok().map(|x: f32| x.to_bits().into()),
        None if scalar == Scalar::F64 => token.parse().ok().map(f64::to_bits),
        None => token.parse().ok().map(|x: i128| scalar.truncate(x as u64)),
    })
}

struct FunctionParser<'t, 'a> {
    tokens: &'t mut Tokens<'a>,
    function: Function,
    values: HashMap<&'a str, Value>,
    locals: HashMap<&'a str, Local>,
    labels: HashMap<&'a str, Label>,
}

impl<'t, 'a> FunctionParser<'t, 'a> {
    fn parse(tokens: &'t mut Tokens<'a>) -> Result<Function> {
        let linkage = Linkage::ALL.iter().copied().find(|linkage| tokens.eat(linkage.name()));
        let mut function = Function::new(tokens.name('@')?);
        function.linkage = linkage.unwrap_or_default();
        let (values, locals, labels) = Default::default();
        let mut parser = Self { tokens, function, values, locals, labels };
        parser.tokens.expect("(")?;
        parser.function.parameters = parser.definitions()?;
        parser.tokens.expect(")")?;
        parser.function.results = results(parser.tokens)?;
        parser.function.body = parser.block()?;
        Ok(parser.function)
    }

    fn define(&mut self, name: &'a str, ty: Type) -> Value {
        let value = self.function.new_value(ty);
        self.values.insert(name, value);
        value
    }

    /// `%a: i32, %b: f32x8`, or nothing.
    fn definitions(&mut self) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        while self.tokens.peek(1) == ":" {
            let name = self.tokens.name('%')?;
            self.tokens.expect(":")?;
            let ty = self.tokens.read("a type", |token| {
                let (scalar, lanes) = token.split_once('x').unwrap_or((token, "1"));
                Some(Type::new(Scalar::from_name(scalar)?, lanes.parse().ok()?))
            })?;
            values.push(self.define(name, ty));
            self.tokens.eat(",");
        }
        Ok(values)
    }

    fn value(&mut self) -> Result<Value> {
        let values = &self.values;
        self.tokens.read("a defined value", |token| values.get(token.strip_prefix('%')?).copied())
    }

    /// `%a, %b`, or nothing. A colon marks the start of the next statement.
    fn operands(&mut self) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        while self.tokens.peek(0).starts_with('%') && self.tokens.peek(1) != ":" {
            values.push(self.value()?);
            self.tokens.eat(",");
        }
        Ok(values)
    }

    fn exactly<const N: usize>(&mut self) -> Result<[Value; N]> {
        self.operands()?.try_into().map_err(|_| self.tokens.error(&format!("{N} operands before")))
    }

    fn local(&mut self) -> Result<Local> {
        let locals = &self.locals;
        self.tokens.read("a declared local", |token| locals.get(token.strip_prefix('$')?).copied())
    }

    fn label(&mut self) -> Result<Label> {
        let name = self.tokens.name('\'')?;
        Ok(*self.labels.entry(name).or_insert_with(|| self.function.new_label(None)))
    }

    fn block(&mut self) -> Result<Block> {
        self.tokens.expect("{")?;
        let mut block = Vec::new();
        while !self.tokens.eat("}") {
            block.push(self.statement()?);
        }
        Ok(block)
    }

    fn statement(&mut self) -> Result<Stmt> {
        let results = self.definitions()?;
        if !results.is_empty() {
            self.tokens.expect("=")?;
        }
        let is_fast = self.tokens.eat("fast");
        results.iter().for_each(|result| self.function.mark_fast_if(*result, is_fast));
        let unknown = self.tokens.error("a statement");
        let keyword = self.tokens.read("a statement", Some)?;
        Ok(match (keyword, results.as_slice()) {
            ("call", _) => self.call(results)?,
            ("atomic", &[result]) => {
                let op = self.tokens.read("an atomic operation", AtomicOp::from_name)?;
                let address = self.value()?;
                self.tokens.expect(",")?;
                Stmt::Atomic { result, op, address, operands: self.operands()? }
            }
            (_, &[result]) => Stmt::Let(result, self.expr(keyword, result)?.ok_or(unknown)?),
            (_, [_, ..]) => return Err(unknown),
            ("var", _) => {
                let name = self.tokens.name('$')?;
                self.tokens.expect("=")?;
                let value = self.value()?;
                let local = self.function.new_local(self.function.type_of(value));
                self.locals.insert(name, local);
                Stmt::Var(local, value)
            }
            ("set", _) => {
                let local = self.local()?;
                self.tokens.expect(",")?;
                Stmt::Set(local, self.value()?)
            }
            ("reduce", _) => {
                let op = self.tokens.read("a reduction", ReduceOp::from_name)?;
                let local = self.local()?;
                self.function.mark_fast_total_if(local, is_fast);
                self.tokens.expect(",")?;
                Stmt::Reduce(op, local, self.value()?)
            }
            ("store", _) => match self.operands()?[..] {
                [address, value] => {
                    Stmt::Store { address, value, mask: None, origin: Default::default() }
                }
                [address, value, mask] => {
                    Stmt::Store { address, value, mask: Some(mask), origin: Default::default() }
                }
                _ => return Err(unknown),
            },
            ("if", _) => {
                let (condition, then) = (self.value()?, self.block()?);
                let otherwise = if self.tokens.eat("else") { self.block()? } else { Vec::new() };
                Stmt::If { condition, then, otherwise }
            }
            ("block", _) => Stmt::Block { label: self.label()?, body: self.block()? },
            ("loop", _) => Stmt::Loop { label: self.label()?, body: self.block()? },
            ("for", _) => self.counted()?,
            ("break", _) => Stmt::Break(self.label()?),
            ("continue", _) => Stmt::Continue(self.label()?),
            ("return", _) => Stmt::Return(self.operands()?),
            ("fail", _) => {
                Stmt::Fail { site: SiteId::new(self.tokens.number()?), values: self.operands()? }
            }
            ("try", _) => {
                let body = self.block()?;
                if self.tokens.eat("catch") {
                    Stmt::Try { body, handler: self.block()? }
                } else {
                    self.tokens.expect("finally")?;
                    Stmt::Finally { body, cleanup: self.block()? }
                }
            }
            ("poll", _) => Stmt::Poll(self.value()?),
            ("prefetch", _) => Stmt::Prefetch(self.value()?),
            ("rare", _) => Stmt::Rare,
            ("reraise", _) => Stmt::Reraise,
            _ => return Err(unknown),
        })
    }

    fn counted(&mut self) -> Result<Stmt> {
        let (label, name) = (self.label()?, self.tokens.name('%')?);
        self.tokens.expect("in")?;
        let [start, end] = self.exactly()?;
        self.tokens.expect("step")?;
        let step = self.tokens.number()?;
        let schedule = self.tokens.read("a schedule", Schedule::from_name)?;
        let index = self.define(name, Scalar::I64.into());
        Ok(Stmt::For(For { label, index, start, end, step, schedule, body: self.block()? }))
    }

    fn call(&mut self, results: Vec<Value>) -> Result<Stmt> {
        let callee = if self.tokens.peek(0).starts_with('%') {
            Callee::Indirect(self.value()?)
        } else {
            let [functions, externals] = ["func", "extern"].map(|word| self.tokens.declared(word));
            self.tokens.read("a declared function", |token| {
                let find = |names: &[&str]| names.iter().position(|name| *name == token);
                let function = find(&functions).map(FunctionId::new).map(Callee::Function);
                let foreign = find(&externals).map(ExternalId::new).map(Callee::Foreign);
                let routine =
                    || Routine::from_symbol(token.strip_prefix('@')?).map(Callee::Routine);
                function.or(foreign).or_else(routine)
            })?
        };
        self.tokens.expect("(")?;
        let arguments = self.operands()?;
        self.tokens.expect(")")?;
        Ok(Stmt::Call { results, callee, arguments, origin: Default::default() })
    }

    /// Returns `None` for an unknown operation or a wrong number of operands.
    fn expr(&mut self, operation: &str, result: Value) -> Result<Option<Expr>> {
        let tokens = &mut *self.tokens;
        Ok(Some(match operation {
            "const" => Expr::Const(constant(tokens, self.function.type_of(result).scalar)?),
            "get" => Expr::Get(self.local()?),
            "slot" => Expr::Slot(tokens.number()?),
            "table_address" => Expr::TableAddress(TableId::new(tokens.number()?)),
            "symbol" => Expr::Symbol(ExternalId::new(declared(tokens, "extern")?)),
            "function_address" => Expr::FunctionAddress(FunctionId::new(declared(tokens, "func")?)),
            "lookup" => Expr::Lookup(TableId::new(tokens.number()?), self.value()?),
            "widen" => Expr::Widen(tokens.read("a format", ShortFloat::from_name)?, self.value()?),
            "narrow" => {
                Expr::Narrow(tokens.read("a format", ShortFloat::from_name)?, self.value()?)
            }
            "math" => Expr::Math(tokens.read("a function", MathFn::from_name)?, self.operands()?),
            "library" => {
                let function = tokens.read("a function", MathFn::from_name)?;
                let [a, b] = self.exactly()?;
                Expr::Library(function, a, b)
            }
            "shuffle" => {
                let lanes = tokens.list(BRACKETS, Tokens::number)?;
                let [a, b] = self.exactly()?;
                Expr::Shuffle(a, b, lanes)
            }
            _ => return Ok(plain_expr(operation, &self.operands()?)),
        }))
    }
}

/// An operation that has nothing but values for operands.
fn plain_expr(operation: &str, operands: &[Value]) -> Option<Expr> {
    Some(match (operation, operands) {
        ("context", []) => Expr::Context,
        ("caught_site", []) => Expr::CaughtSite,
        ("caught_value", []) => Expr::CaughtValue,
        ("iota", []) => Expr::Iota,
        ("convert", &[a]) => Expr::Convert(a),
        ("convert_or_least", &[a]) => Expr::ConvertOrLeast(a),
        ("bitcast", &[a]) => Expr::Bitcast(a),
        ("splat", &[a]) => Expr::Splat(a),
        ("any", &[a]) => Expr::Any(a),
        ("load", &[address]) => Expr::Load { address, mask: None },
        ("load", &[address, mask]) => Expr::Load { address, mask: Some(mask) },
        ("offset", &[a, b]) => Expr::Offset(a, b),
        ("select", &[a, b, c]) => Expr::Select(a, b, c),
        ("fma", &[a, b, c]) => Expr::Fma(a, b, c),
        (_, &[a]) => Expr::Unary(UnaryOp::from_name(operation)?, a),
        (_, &[a, b]) => match BinaryOp::from_name(operation) {
            Some(op) => Expr::Binary(op, a, b),
            None => Expr::Compare(CompareOp::from_name(operation)?, a, b),
        },
        _ => return None,
    })
}
