//! Python's statements, and the forms that Cython adds to them.

use super::super::ast::*;
use super::super::lexer::{Lexer, Token};
use super::c_statements::Context;
use super::expressions::check_target;
use super::{Parsed, Parser, fail};

impl Parser<'_> {
    /// A compound statement, or a line of simple ones.
    pub(super) fn statement(&mut self, body: &mut Vec<Stmt>) -> Parsed<()> {
        let decorators = self.decorators()?;
        if self.is_cython() && self.at_c_statement() {
            return self.c_statement(Context::default(), decorators, body);
        }
        let start = self.lexer.start;
        let is_async = self.eat("async");
        let kind = match self.lexer.text {
            "def" => StmtKind::FunctionDef(self.function(start, is_async, decorators)?),
            "class" if !is_async => self.class(start, None, decorators)?,
            _ if !decorators.is_empty() => return self.expected("a function or a class"),
            "for" => self.for_statement(is_async)?,
            "with" => self.with_statement(start, is_async)?,
            _ if is_async => return self.expected("`def`, `for` or `with`"),
            "if" => {
                let make = |test, body, orelse| StmtKind::If { test, body, orelse };
                self.conditional(["elif", "else"], make, Self::block)?
            }
            "while" => {
                self.advance();
                let (test, body) = (self.named_expression()?, self.block()?);
                StmtKind::While { test, body, orelse: self.clause("else")? }
            }
            "try" => self.try_statement()?,
            "match" => match self.match_statement()? {
                Some(kind) => kind,
                None => return self.simple_statements(body),
            },
            "property" if self.is_cython() && self.lexer.following().token == Token::Name => {
                self.advance();
                StmtKind::Property { name: self.name()?, body: self.block()? }
            }
            _ => return self.simple_statements(body),
        };
        body.push(self.stmt(start, kind));
        Ok(())
    }

    fn clause(&mut self, word: &str) -> Parsed<Vec<Stmt>> {
        if self.eat_clause(word) { self.block() } else { Ok(Vec::new()) }
    }

    /// `if` or `IF` with all its branches. A loop, since chains of `elif` can be long.
    pub(super) fn conditional(
        &mut self,
        [elif, otherwise]: [&str; 2],
        make: fn(Expr, Vec<Stmt>, Vec<Stmt>) -> StmtKind,
        block: impl Fn(&mut Self) -> Parsed<Vec<Stmt>>,
    ) -> Parsed<StmtKind> {
        self.advance();
        let (test, body) = (self.named_expression()?, block(self)?);
        let mut branches = Vec::new();
        while let start = self.lexer.start
            && self.eat_clause(elif)
        {
            branches.push((start, self.named_expression()?, block(self)?));
        }
        let mut orelse = if self.eat_clause(otherwise) { block(self)? } else { Vec::new() };
        for (start, test, body) in branches.into_iter().rev() {
            self.lengthen_chain()?;
            orelse = vec![self.stmt(start, make(test, body, orelse))];
        }
        Ok(make(test, body, orelse))
    }

    fn for_statement(&mut self, is_async: bool) -> Parsed<StmtKind> {
        self.advance();
        let first = self.tuple_of(|parser| parser.starred_or(Self::operand))?;
        if self.is_cython() && !self.at("in") {
            let mut header = self.for_from(first)?;
            (header.body, header.orelse) = (self.block()?, self.clause("else")?);
            return Ok(StmtKind::ForFrom(Box::new(header)));
        }
        check_target(&first)?;
        self.expect("in")?;
        let (iter, body) = (self.expressions()?, self.block()?);
        Ok(StmtKind::For { target: first, iter, body, orelse: self.clause("else")?, is_async })
    }

    /// The rest of `for first from 0 <= i < n` or of `for first <= i < n`, without the blocks.
    pub(super) fn for_from(&mut self, first: Expr) -> Parsed<ForFrom> {
        let start = self.after("from", Self::operand)?.unwrap_or(first);
        let from = self.lexer.start;
        let (start_op, target, stop_op) = (self.comparison()?, self.target()?, self.comparison()?);
        let (start_op, stop_op) = match (start_op, stop_op) {
            (Some(first @ (CmpOp::Lt | CmpOp::LtE)), Some(second @ (CmpOp::Lt | CmpOp::LtE)))
            | (Some(first @ (CmpOp::Gt | CmpOp::GtE)), Some(second @ (CmpOp::Gt | CmpOp::GtE))) => {
                (first, second)
            }
            _ => return fail("expected bounds such as `0 <= i < n`", self.since(from)),
        };
        let (stop, step) = (self.operand()?, self.after("by", Self::operand)?);
        let (body, orelse) = Default::default();
        Ok(ForFrom { target, start, start_op, stop_op, stop, step, body, orelse })
    }

    fn with_statement(&mut self, start: usize, is_async: bool) -> Parsed<StmtKind> {
        self.advance();
        let before = self.lexer;
        let bracketed = self.after("(", |parser| parser.until(")", Self::with_item));
        let items = match bracketed {
            Ok(Some(items)) if self.at(":") && !items.is_empty() => items,
            _ => {
                self.lexer = before;
                self.separated(",", Self::with_item)?
            }
        };
        let mut body = self.block()?;
        // From the inside out: `gil` and `nogil` split the other items into runs.
        let mut run = Vec::new();
        for item in items.into_iter().rev() {
            self.lengthen_chain()?;
            match gil_state(&item).filter(|_| self.is_cython()) {
                None => run.insert(0, item),
                Some((acquire, condition)) => {
                    if !run.is_empty() {
                        let items = std::mem::take(&mut run);
                        body = vec![self.stmt(start, StmtKind::With { items, body, is_async })];
                    }
                    body = vec![self.stmt(start, StmtKind::Gil { acquire, condition, body })];
                }
            }
        }
        if run.is_empty() {
            return Ok(body.remove(0).kind);
        }
        Ok(StmtKind::With { items: run, body, is_async })
    }

    fn with_item(&mut self) -> Parsed<WithItem> {
        let context_expr = self.expression()?;
        Ok(WithItem { context_expr, optional_vars: self.after("as", Self::target)? })
    }

    fn try_statement(&mut self) -> Parsed<StmtKind> {
        self.advance();
        let body = self.block()?;
        let (mut handlers, mut is_star) = (Vec::new(), false);
        while let start = self.lexer.start
            && self.eat_clause("except")
        {
            let has_star = self.eat("*");
            if !handlers.is_empty() && has_star != is_star {
                return fail("`except` and `except*` cannot be mixed", self.since(start));
            }
            is_star = has_star;
            let (class, name, body) = self.except_clause(is_star)?;
            handlers.push(ExceptHandler { class, name, body, span: self.since(start) });
        }
        let orelse = if handlers.is_empty() { Vec::new() } else { self.clause("else")? };
        let finalbody = self.clause("finally")?;
        if handlers.is_empty() && finalbody.is_empty() {
            return self.expected("`except` or `finally`");
        }
        Ok(StmtKind::Try { body, handlers, orelse, finalbody, is_star })
    }

    /// The class, the name and the body. Cython reads `except A, b` as Python 2 does, at any level.
    fn except_clause(
        &mut self,
        is_star: bool,
    ) -> Parsed<(Option<Expr>, Option<String>, Vec<Stmt>)> {
        const CAUGHT: &str = "__hotloop_caught__";
        let is_old = self.is_cython() && !is_star;
        let class = self.optional(if is_old { Self::expression } else { Self::expressions })?;
        let Some(target) = self.after(",", Self::expression)? else {
            return Ok((class, self.after("as", Self::name)?, self.block()?));
        };
        let (caught, mut body) = (Expr::name(CAUGHT, target.span), self.block()?);
        body.insert(0, target.assign(caught));
        Ok((class, Some(CAUGHT.into()), body))
    }

    pub(super) fn simple_statements(&mut self, body: &mut Vec<Stmt>) -> Parsed<()> {
        loop {
            let start = self.lexer.start;
            let kind = self.simple_statement()?;
            body.push(self.stmt(start, kind));
            if !self.eat(";") || self.at_newline() {
                return self.end_line();
            }
        }
    }

    fn simple_statement(&mut self) -> Parsed<StmtKind> {
        let next = || self.lexer.following();
        let rest: fn(&mut Self) -> Parsed<StmtKind> = match self.lexer.text {
            "pass" => |_| Ok(StmtKind::Pass),
            "break" => |_| Ok(StmtKind::Break),
            "continue" => |_| Ok(StmtKind::Continue),
            "return" => |parser| parser.optional(Self::expressions).map(StmtKind::Return),
            "global" => |parser| parser.separated(",", Self::name).map(StmtKind::Global),
            "nonlocal" => |parser| parser.separated(",", Self::name).map(StmtKind::Nonlocal),
            "import" => |parser| parser.separated(",", Self::alias).map(StmtKind::Import),
            "from" => Self::import_from,
            "lazy" if matches!(next().text, "import" | "from") => |parser| {
                let mut kind = parser.simple_statement()?;
                if let StmtKind::Import(names) | StmtKind::ImportFrom { names, .. } = &mut kind {
                    names.iter_mut().for_each(|alias| alias.is_lazy = true);
                }
                Ok(kind)
            },
            "del" => |parser| {
                let mut targets = vec![parser.target()?];
                while parser.eat(",") && parser.at_expression() {
                    targets.push(parser.target()?);
                }
                Ok(StmtKind::Delete(targets))
            },
            "raise" => Self::raise,
            "assert" => |parser| {
                let test = parser.expression()?;
                Ok(StmtKind::Assert { test, msg: parser.after(",", Self::expression)? })
            },
            "type" if next().token == Token::Name => |parser| {
                let (name, type_params) = (parser.name()?, parser.type_parameters()?);
                parser.expect("=")?;
                Ok(StmtKind::TypeAlias { name, type_params, value: parser.expression()? })
            },
            "cimport" if self.is_cython() => {
                |parser| parser.separated(",", Self::alias).map(StmtKind::CImport)
            }
            "include" if self.is_cython() && next().token == Token::String => {
                |parser| parser.plain_string().map(StmtKind::Include)
            }
            "DEF" if self.is_cython() => |parser| {
                let name = parser.name()?;
                parser.expect("=")?;
                Ok(StmtKind::CompileTimeDef { name, value: parser.expressions()? })
            },
            "cdef" | "cpdef" | "ctypedef" | "cimport" if next().token == Token::Name => {
                return fail("a Cython declaration cannot appear here", self.here());
            }
            "exec" if self.is_cython() && starts_operand(next()) => Self::exec,
            "print"
                if starts_operand(next()) || self.is_cython() && self.is_before_spaced_prefix() =>
            {
                if !self.is_cython() {
                    return fail("`print` needs brackets: the language is Python 3", self.here());
                }
                Self::print
            }
            _ => return self.expression_statement(),
        };
        self.advance();
        rest(self)
    }

    /// Whether a space and then a list, a dict or a sign follow, as in `print [a]`.
    fn is_before_spaced_prefix(&self) -> bool {
        let next = self.lexer.following();
        next.start > self.lexer.end() && matches!(next.text, "[" | "{" | "-" | "+" | "~" | "`")
    }

    /// Python 2's `exec code in globals, locals`.
    fn exec(&mut self) -> Parsed<StmtKind> {
        let start = self.lexer.previous_end - "exec".len();
        let func = Box::new(Expr::name("exec", self.since(start)));
        let mut args = vec![self.operand()?];
        if self.eat("in") {
            args.push(self.expression()?);
            args.extend(self.after(",", Self::expression)?);
        }
        Ok(StmtKind::Expr(self.expr(start, ExprKind::Call { func, args, keywords: Vec::new() })))
    }

    /// Python 2's statement, which old Cython modules still have.
    fn print(&mut self) -> Parsed<StmtKind> {
        let start = self.lexer.previous_end - "print".len();
        let (span, mut args, mut keywords) =
            (self.since(start), vec![self.expression()?], Vec::new());
        while self.eat(",") {
            match self.optional(Self::expression)? {
                Some(next) => args.push(next),
                None => {
                    keywords = vec![Keyword {
                        arg: Some("end".into()),
                        value: Expr::string(" ", span),
                        span,
                    }]
                }
            }
        }
        let func = Box::new(Expr::name("print", span));
        Ok(StmtKind::Expr(self.expr(start, ExprKind::Call { func, args, keywords })))
    }

    fn raise(&mut self) -> Parsed<StmtKind> {
        let start = self.lexer.start;
        let Some(mut exc) = self.optional(Self::expression)? else {
            return Ok(StmtKind::Raise { exc: None, cause: None });
        };
        // Cython still reads `raise Class, arguments` and `raise Class, instance, traceback`.
        if self.is_cython() && self.eat(",") {
            let value = self.expression()?;
            let (func, args) = match self.after(",", Self::expression)? {
                None => (exc, value.as_elements().to_vec()),
                Some(traceback) => {
                    let (value, attr) = (Box::new(value), "with_traceback".to_owned());
                    (self.expr(start, ExprKind::Attribute { value, attr }), vec![traceback])
                }
            };
            exc = self.expr(start, ExprKind::Call { func: Box::new(func), args, keywords: vec![] });
        }
        Ok(StmtKind::Raise { exc: Some(exc), cause: self.after("from", Self::expression)? })
    }

    fn expression_statement(&mut self) -> Parsed<StmtKind> {
        let starts_with_name = self.at_name();
        let mut value = self.value()?;
        if self.at("=") {
            let mut targets = Vec::new();
            while self.eat("=") {
                check_target(&value)?;
                targets.push(std::mem::replace(&mut value, self.value()?));
            }
            return Ok(StmtKind::Assign { targets, value });
        }
        let symbol = self.lexer.text.strip_suffix('=');
        let op = symbol.and_then(|symbol| Operator::ALL.iter().find(|op| op.symbol() == symbol));
        if op.is_none() && !self.at(":") {
            return Ok(StmtKind::Expr(value));
        }
        let target = value;
        check_target(&target)?;
        if let ExprKind::Tuple(_) | ExprKind::List(_) | ExprKind::Starred(_) = target.kind {
            return fail("this assignment takes only one target", target.span);
        }
        self.advance();
        if let Some(&op) = op {
            return Ok(StmtKind::AugAssign { target, op, value: self.value()? });
        }
        let simple = starts_with_name && target.as_name().is_some();
        let (annotation, value) = (self.type_or_expression()?, self.after("=", Self::value)?);
        Ok(StmtKind::AnnAssign { target, annotation, value, simple })
    }

    fn alias(&mut self) -> Parsed<Alias> {
        let start = self.lexer.start;
        let (name, asname) = (self.dotted_name()?.join("."), self.after("as", Self::name)?);
        Ok(Alias { name, asname, is_lazy: false, span: self.since(start) })
    }

    fn import_from(&mut self) -> Parsed<StmtKind> {
        let mut level = 0;
        while self.at(".") || self.at("...") {
            level += self.lexer.text.len() as u32;
            self.advance();
        }
        let is_bare = level > 0 && (self.at("import") || (self.is_cython() && self.at("cimport")));
        let module = if is_bare { None } else { Some(self.dotted_name()?.join(".")) };
        let is_cimport = self.is_cython() && self.eat("cimport");
        if !is_cimport {
            self.expect("import")?;
        }
        let span = self.here();
        let names = if self.eat("*") {
            vec![Alias { name: "*".to_owned(), asname: None, is_lazy: false, span }]
        } else if self.at("(") && self.lexer.following().text != ")" {
            self.advance();
            self.until(")", Self::alias)?
        } else {
            let mut names = vec![self.alias()?];
            while self.eat(",") && !(self.is_cython() && self.at_newline()) {
                names.push(self.alias()?);
            }
            names
        };
        Ok(if is_cimport {
            StmtKind::CImportFrom { module, names, level }
        } else {
            StmtKind::ImportFrom { module, names, level }
        })
    }
}

/// For `gil`, `nogil` and their conditional forms: whether it acquires, and the condition.
fn gil_state(item: &WithItem) -> Option<(bool, Option<Expr>)> {
    let (word, condition) = match &item.context_expr.kind {
        ExprKind::Call { func, args, .. } if args.len() == 1 => (func.as_name()?, args.first()),
        _ => (item.context_expr.as_name()?, None),
    };
    let is_state = matches!(word, "gil" | "nogil") && item.optional_vars.is_none();
    is_state.then(|| (word == "gil", condition.cloned()))
}

/// Whether this token cannot follow a name in an expression, and can start one.
fn starts_operand(lexer: Lexer) -> bool {
    !matches!(lexer.token, Token::Symbol | Token::Newline)
        && !matches!(lexer.text, "if" | "is" | "in" | "and" | "or")
}
