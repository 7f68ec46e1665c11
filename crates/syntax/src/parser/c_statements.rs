//! The statements that start with `cdef`, `cpdef`, `ctypedef` or `IF`.

use std::sync::Arc;

use super::super::ast::*;
use super::super::lexer::Token;
use super::{Parsed, Parser, fail};

/// What a `cdef` block and the words before a declaration say about it.
#[derive(Clone, Copy, Default)]
pub(super) struct Context {
    /// Inside a block where declarations need no `cdef`.
    pub in_block: bool,
    pub visibility: Visibility,
    pub nogil: bool,
    pub overridable: bool,
    pub inline: bool,
    pub is_api: bool,
}

impl Context {
    /// Whether a type that is declared here goes into the module's header.
    fn publishes_types(self) -> bool {
        self.is_api || self.visibility == Visibility::Public
    }
}

impl Parser<'_> {
    pub(super) fn at_c_statement(&self) -> bool {
        matches!(self.lexer.text, "cdef" | "cpdef" | "ctypedef" | "IF")
    }

    pub(super) fn c_statement(
        &mut self,
        mut context: Context,
        decorators: Vec<Expr>,
        body: &mut Vec<Stmt>,
    ) -> Parsed<()> {
        let start = self.lexer.start;
        if self.at("IF") {
            let make = |test, body, orelse| StmtKind::CompileTimeIf { test, body, orelse };
            let kind =
                self.conditional(["ELIF", "ELSE"], make, |parser| match context.in_block {
                    true => parser.c_block(context),
                    false => parser.block(),
                })?;
            body.push(self.stmt(start, kind));
            return Ok(());
        }
        let is_typedef = self.eat("ctypedef");
        context.overridable |= !is_typedef && !self.eat("cdef") && self.eat("cpdef");
        self.modifiers(&mut context);
        // Most of these words can also name a variable.
        let names_something = self.lexer.following().token == Token::Name;
        let decorator = decorators.first().map(|first| first.span);
        let kind = match self.lexer.text {
            ":" => {
                body.extend(self.c_block(context)?);
                return Ok(());
            }
            "from" if context.visibility == Visibility::Extern => self.extern_block(context)?,
            "class" => {
                let Context { visibility, is_api, .. } = context;
                let c = CClass { visibility, is_api, is_typedef, ..CClass::default() };
                self.class(start, Some(c), decorators)?
            }
            "cppclass" if names_something => self.cpp_class(context)?,
            "struct" | "union" | "packed" if names_something => {
                self.structure(context, is_typedef)?
            }
            "enum" => self.enumeration(context, is_typedef)?,
            "fused" if names_something => self.fused()?,
            _ if is_typedef => self.typedef(context)?,
            _ => self.function_or_variables(start, context, decorators)?,
        };
        if let Some(span) = decorator
            && !matches!(kind, StmtKind::FunctionDef(_) | StmtKind::ClassDef(_))
        {
            return fail("only a function or a class can have a decorator", span);
        }
        body.push(self.stmt(start, kind));
        Ok(())
    }

    fn modifiers(&mut self, context: &mut Context) {
        loop {
            match self.lexer.text {
                "extern" => context.visibility = Visibility::Extern,
                // The attributes of an external class are `public` or `readonly` in name only.
                "public" | "readonly" if context.visibility == Visibility::Extern => {}
                "public" => context.visibility = Visibility::Public,
                "readonly" => context.visibility = Visibility::Readonly,
                "inline" => context.inline = true,
                "nogil" => context.nogil = true,
                "api" => context.is_api = true,
                _ => return,
            }
            self.advance();
        }
    }

    pub(super) fn c_block(&mut self, context: Context) -> Parsed<Vec<Stmt>> {
        let context = Context { in_block: true, ..context };
        let mut body = Vec::new();
        self.suite(|parser| {
            let is_simple = matches!(parser.lexer.text, "pass" | "DEF" | "from" | "cimport")
                || (parser.at("include") && parser.lexer.following().token == Token::String);
            if is_simple || parser.at_string() {
                return parser.simple_statements(&mut body);
            }
            let decorators = parser.decorators()?;
            parser.c_statement(context, decorators, &mut body)
        })?;
        Ok(body)
    }

    fn extern_block(&mut self, mut context: Context) -> Parsed<StmtKind> {
        self.advance();
        let header = if self.eat("*") { None } else { Some(self.plain_string()?) };
        let namespace = self.after("namespace", Self::plain_string)?;
        context.nogil |= self.eat("nogil");
        let mut body = self.c_block(context)?;
        let verbatim = docstring(&body).map(str::to_owned);
        body.drain(..usize::from(verbatim.is_some()));
        namespace
            .iter()
            .filter(|it| !it.is_empty())
            .for_each(|it| super::cpp::qualify(&mut body, it));
        Ok(StmtKind::CExtern { header, verbatim, body })
    }

    /// A block of `line`s among which `pass` and strings mean nothing. Gives the first string.
    fn members(&mut self, mut line: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<Option<String>> {
        let mut doc = None;
        self.suite(|parser| {
            if parser.at_string() {
                let text = parser.strings()?;
                doc = doc.take().or_else(|| text.as_str().map(str::to_owned));
            } else if !parser.eat("pass") {
                line(parser)?;
            }
            parser.end_line()
        })?;
        Ok(doc)
    }

    fn structure(&mut self, context: Context, is_typedef: bool) -> Parsed<StmtKind> {
        let packed = self.eat("packed");
        let is_union = self.eat("union");
        if !is_union {
            self.expect("struct")?;
        }
        let (name, c_name) = (self.name()?, self.c_name()?);
        self.eat("nogil");
        let mut fields = None;
        if self.at(":") {
            let fields = fields.insert(Vec::new());
            self.members(|parser| {
                parser.eat("cdef");
                let base = parser.optional_base_type()?;
                let first = parser.variable(&base, context)?;
                fields.extend(parser.more_variables(first, &base, context)?);
                Ok(())
            })?;
        } else {
            self.end_line()?;
        }
        let is_public = context.publishes_types();
        Ok(StmtKind::CStruct(CStruct {
            name,
            c_name,
            is_union,
            is_typedef,
            packed,
            is_public,
            fields,
        }))
    }

    fn enumeration(&mut self, context: Context, is_typedef: bool) -> Parsed<StmtKind> {
        self.advance();
        let is_scoped = self.eat("class") || self.eat("struct");
        let name = self.at_name().then(|| self.name()).transpose()?;
        let c_name = self.c_name()?;
        let underlying = self.after("(", |parser| {
            let ty = parser.base_type()?;
            parser.expect(")").map(|()| ty)
        })?;
        let (mut items, mut doc) = (Vec::new(), None);
        if self.at(":") {
            doc = self.members(|parser| {
                loop {
                    let start = parser.lexer.start;
                    let (name, c_name) = (parser.name()?, parser.c_name()?);
                    let value = parser.after("=", Self::expression)?;
                    items.push(CEnumItem { name, c_name, value, span: parser.since(start) });
                    if !parser.eat(",") || parser.at_newline() {
                        return Ok(());
                    }
                }
            })?;
        } else {
            self.end_line()?;
        }
        Ok(StmtKind::CEnum(CEnum {
            name,
            c_name,
            is_typedef,
            overridable: context.overridable,
            is_public: context.publishes_types(),
            doc,
            items,
            is_scoped,
            underlying,
        }))
    }

    fn fused(&mut self) -> Parsed<StmtKind> {
        self.advance();
        let (span, name, mut types) = (self.here(), self.name()?, Vec::new());
        self.members(|parser| parser.type_name().map(|member| types.push(member)))?;
        if types.is_empty() {
            return fail("a fused type needs at least one member", span);
        }
        Ok(StmtKind::CFused { name, types })
    }

    fn typedef(&mut self, context: Context) -> Parsed<StmtKind> {
        let base = Some(self.base_type()?);
        let CVariable { name, c_name, c_type, .. } = self.variable(&base, Context::default())?;
        self.end_line()?;
        Ok(StmtKind::CTypedef {
            name,
            c_name,
            target: c_type,
            is_public: context.publishes_types(),
        })
    }

    fn variable(&mut self, base: &Option<CType>, context: Context) -> Parsed<CVariable> {
        let start = self.lexer.start;
        let mut declarator = self.declarator()?;
        if declarator.name.is_empty() {
            return self.expected("a name");
        }
        let mut c_type = self.declared_type(base.clone(), &mut declarator, start);
        // A block's `nogil` reaches pointers to functions too.
        let mut pointee = &mut c_type.kind;
        while let CTypeKind::Pointer(inner) = pointee {
            pointee = &mut inner.kind;
        }
        if let CTypeKind::Function { signature, .. } = pointee {
            signature.nogil |= context.nogil;
        }
        Ok(CVariable {
            name: declarator.name,
            c_name: declarator.c_name,
            c_type,
            span: self.since(start),
            value: self.after("=", Self::expression)?,
            visibility: context.visibility,
            is_api: context.is_api,
        })
    }

    fn more_variables(
        &mut self,
        first: CVariable,
        base: &Option<CType>,
        context: Context,
    ) -> Parsed<Vec<CVariable>> {
        let mut variables = vec![first];
        while self.eat(",") && !self.at_newline() {
            variables.push(self.variable(base, context)?);
        }
        Ok(variables)
    }

    fn function_or_variables(
        &mut self,
        start: usize,
        context: Context,
        decorator_list: Vec<Expr>,
    ) -> Parsed<StmtKind> {
        let base = self.optional_base_type()?;
        let first = self.variable(&base, context)?;
        let CTypeKind::Function { parameters, signature } = first.c_type.kind else {
            if context.overridable {
                return fail("a variable cannot be `cpdef`", first.span);
            }
            let variables = self.more_variables(first, &base, context)?;
            self.end_line()?;
            return Ok(StmtKind::CVariables(variables));
        };
        let returns = self.after("->", Self::type_or_expression)?;
        let body =
            if self.at(":") { self.block()? } else { self.end_line().map(|()| Vec::new())? };
        let Context { overridable, inline, visibility, is_api, .. } = context;
        let c_name = first.c_name;
        Ok(StmtKind::FunctionDef(Arc::new(FunctionDef {
            result_type: None,
            name: first.name,
            parameters,
            body,
            decorator_list,
            returns,
            type_params: Vec::new(),
            is_async: false,
            c: Some(CFunction {
                signature: *signature,
                overridable,
                inline,
                visibility,
                is_api,
                c_name,
            }),
            span: self.since(start),
        })))
    }
}
