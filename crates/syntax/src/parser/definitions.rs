//! Functions, lambdas, classes and their parameters.

use std::sync::Arc;

use super::super::ast::*;
use super::super::lexer::Token;
use super::{Parsed, Parser, fail};

/// What a list of parameters belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    Lambda,
    Def,
    CFunction,
}

impl Parser<'_> {
    pub fn callable(mut self) -> Parsed<Arc<FunctionDef>> {
        if self.at("lambda") {
            let before = self.lexer;
            let is_enclosed = self.reaches_closing_bracket();
            self.lexer = before;
            self.lexer.brackets = is_enclosed.into();
            return self.lambda();
        }
        self.indent = self.lexer.indent;
        let decorators = self.decorators()?;
        let start = self.lexer.start;
        let is_async = self.eat("async");
        self.function(start, is_async, decorators)
    }

    /// Whether the current token is inside brackets. Reads on until a bracket closes that did not
    /// open, or until something comes that only a new statement can explain.
    fn reaches_closing_bracket(&mut self) -> bool {
        self.lexer.brackets = 1;
        let mut follows_operand = false;
        while self.lexer.brackets > 0 {
            let (token, text) = (self.lexer.token, self.lexer.text);
            match token {
                Token::End | Token::Invalid(_) => return false,
                Token::Name if follows_operand => return false,
                Token::Keyword if matches!(text, "def" | "class" | "return" | "import") => {
                    return false;
                }
                Token::FormatStart if self.strings().is_err() => return false,
                Token::FormatStart => {}
                _ => self.advance(),
            }
            follows_operand =
                !matches!(token, Token::Keyword | Token::Symbol) || matches!(text, ")" | "]" | "}");
        }
        true
    }

    pub(super) fn decorators(&mut self) -> Parsed<Vec<Expr>> {
        let mut decorators = Vec::new();
        while self.eat("@") {
            decorators.push(self.named_expression()?);
            self.end_line()?;
            if !self.continues_block()? {
                return self.expected("a function or a class");
            }
        }
        Ok(decorators)
    }

    pub(super) fn function(
        &mut self,
        start: usize,
        is_async: bool,
        decorator_list: Vec<Expr>,
    ) -> Parsed<Arc<FunctionDef>> {
        self.expect("def")?;
        let (name, type_params) = (self.name()?, self.type_parameters()?);
        self.expect("(")?;
        let (parameters, _) = self.parameters(Owner::Def)?;
        let (returns, body) = (self.after("->", Self::type_or_expression)?, self.block()?);
        Ok(Arc::new(FunctionDef {
            name,
            parameters,
            body,
            decorator_list,
            returns,
            result_type: None,
            type_params,
            is_async,
            c: None,
            span: self.since(start),
        }))
    }

    pub(super) fn lambda(&mut self) -> Parsed<Arc<FunctionDef>> {
        let start = self.lexer.start;
        self.advance();
        let (parameters, _) = self.parameters(Owner::Lambda)?;
        let value = self.expression()?;
        let body = vec![value.into_return()];
        Ok(Arc::new(FunctionDef::new("<lambda>", parameters, body, self.since(start))))
    }

    /// The parameters with the token that closes them, and whether they end in C's `...`.
    pub(super) fn parameters(&mut self, owner: Owner) -> Parsed<(Vec<Parameter>, bool)> {
        use ParameterKind::*;
        let mut all = Vec::<Parameter>::new();
        let (mut kind, mut is_finished, mut is_variadic) = (PositionalOrKeyword, false, false);
        self.until(if owner == Owner::Lambda { ":" } else { ")" }, |parser| {
            if is_finished {
                return fail("no parameter can follow `**` or `...`", parser.here());
            }
            let mut own_kind = kind;
            if owner == Owner::CFunction && parser.eat("...") {
                (is_finished, is_variadic) = (true, true);
                return Ok(());
            } else if kind != KeywordOnly && !all.is_empty() && parser.eat("/") {
                all.iter_mut().for_each(|earlier| earlier.kind = PositionalOnly);
                return Ok(());
            } else if kind != KeywordOnly && parser.eat("*") {
                (kind, own_kind) = (KeywordOnly, VarPositional);
                if parser.at(",") {
                    return Ok(());
                }
            } else if parser.eat("**") {
                (is_finished, own_kind) = (true, VarKeyword);
            }
            let new = parser.parameter(owner, own_kind)?;
            if owner != Owner::CFunction && all.iter().any(|earlier| earlier.name == new.name) {
                return fail(format!("the parameter `{}` appears twice", new.name), new.span);
            }
            let follows_default = all.last().is_some_and(|last| last.default.is_some());
            if own_kind == PositionalOrKeyword && follows_default && new.default.is_none() {
                return fail("this parameter needs a default, as the one before has one", new.span);
            }
            all.push(new);
            Ok(())
        })?;
        Ok((all, is_variadic))
    }

    fn parameter(&mut self, owner: Owner, kind: ParameterKind) -> Parsed<Parameter> {
        let start = self.lexer.start;
        let is_starred = matches!(kind, ParameterKind::VarPositional | ParameterKind::VarKeyword);
        let (name, c_type, accepts_none) = if self.is_cython() && !is_starred {
            let (name, c_type) = self.typed_parameter(owner)?;
            let accepts_none =
                [("not", false), ("or", true)].into_iter().find(|(word, _)| self.eat(word));
            if accepts_none.is_some() {
                self.expect("None")?;
            }
            (name, c_type, accepts_none.map(|(_, accepts)| accepts))
        } else {
            (self.name()?, None, None)
        };
        let annotation = match owner {
            Owner::Lambda => None,
            _ => self.after(":", |parser| parser.starred_or(Self::type_or_expression))?,
        };
        let span = self.since(start);
        let mut default = None;
        if !is_starred && self.eat("=") {
            default = Some(if owner == Owner::CFunction && (self.eat("*") || self.eat("?")) {
                self.expr(start, ExprKind::Constant(Constant::Ellipsis))
            } else {
                self.expression()?
            });
        }
        Ok(Parameter { name, kind, annotation, default, c_type, accepts_none, span })
    }

    pub(super) fn type_parameters(&mut self) -> Parsed<Vec<TypeParam>> {
        if !self.eat("[") {
            return Ok(Vec::new());
        }
        self.until("]", |parser| {
            let start = parser.lexer.start;
            let kind = if parser.eat("*") {
                TypeParamKind::TypeVarTuple
            } else if parser.eat("**") {
                TypeParamKind::ParamSpec
            } else {
                TypeParamKind::TypeVar
            };
            let (name, bound) = (parser.name()?, parser.after(":", Self::expression)?);
            let default = parser.after("=", |parser| parser.starred_or(Self::expression))?;
            Ok(TypeParam { name, kind, bound, default, span: parser.since(start) })
        })
    }

    pub(super) fn class(
        &mut self,
        start: usize,
        mut c: Option<CClass>,
        decorator_list: Vec<Expr>,
    ) -> Parsed<StmtKind> {
        self.advance();
        let mut name = self.name()?;
        let mut type_params = Vec::new();
        if let Some(c) = &mut c {
            while let Some(next) = self.after(".", Self::name)? {
                let outer = c.module.take().map_or(String::new(), |outer| outer + ".");
                c.module = Some(outer + &std::mem::replace(&mut name, next));
            }
            c.name_in_module =
                self.after("as", Self::name)?.map(|own| std::mem::replace(&mut name, own));
        } else {
            type_params = self.type_parameters()?;
        }
        let (bases, keywords) =
            self.after("(", |parser| parser.arguments(false))?.unwrap_or_default();
        if let Some(c) = &mut c
            && self.eat("[")
        {
            let options = self.until("]", |parser| Ok((parser.name()?, parser.name()?)))?;
            let option = |key| options.iter().find(|it| it.0 == key).map(|it| it.1.clone());
            (c.object, c.type_object) = (option("object"), option("type"));
        }
        let body = if c.is_some() && !self.at(":") {
            self.end_line()?;
            Vec::new()
        } else {
            self.block()?
        };
        let span = self.since(start);
        let class = ClassDef { name, bases, keywords, body, decorator_list, type_params, c, span };
        Ok(StmtKind::ClassDef(Arc::new(class)))
    }
}
