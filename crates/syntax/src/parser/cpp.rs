//! What Cython has for C++: classes, templates, operators and namespaces.

use super::super::ast::*;
use super::super::lexer::Token;
use super::c_statements::Context;
use super::{Parsed, Parser, fail};

impl Parser<'_> {
    /// `cppclass name "c_name" [parameters] (bases) nogil:`, and its members.
    pub(super) fn cpp_class(&mut self, mut context: Context) -> Parsed<StmtKind> {
        self.advance();
        let (name, c_name) = (self.name()?, self.c_name()?);
        let parameters = self.after("[", Self::template_parameters)?.unwrap_or_default();
        let bases =
            self.after("(", |parser| parser.until(")", Self::base_type))?.unwrap_or_default();
        context.nogil |= self.eat("nogil");
        let mut body = None;
        if self.at(":") {
            let members = body.insert(self.c_block(Context { overridable: false, ..context })?);
            members.iter_mut().for_each(|member| name_constructor(member, &name));
        } else {
            self.end_line()?;
        }
        let is_extern = context.visibility == Visibility::Extern;
        Ok(StmtKind::CppClass(CppClass { name, c_name, parameters, bases, body, is_extern }.into()))
    }

    /// `T, U=*]`.
    pub(super) fn template_parameters(&mut self) -> Parsed<Vec<TemplateParameter>> {
        self.until("]", |parser| {
            let (name, is_optional) = (parser.name()?, parser.eat("="));
            if is_optional {
                parser.expect("*")?;
            }
            Ok(TemplateParameter { name, is_optional })
        })
    }

    /// Whether the `[` here opens the parameters of a function template.
    pub(super) fn at_template_parameters(&self) -> bool {
        let mut ahead = self.lexer.following();
        let has_name = ahead.token == Token::Name;
        while ahead.token == Token::Name || matches!(ahead.text, "," | "=" | "*") {
            ahead.advance();
        }
        self.at("[") && has_name && ahead.text == "]" && ahead.following().text == "("
    }

    /// Whether the name of an operator comes next, and not a variable that is called `operator`.
    pub(super) fn at_operator(&self) -> bool {
        let mut ahead = self.lexer.following();
        match (self.lexer.text, ahead.text) {
            ("operator", "(") => {
                ahead.following().text == ")"
                    && matches!(ahead.following().following().text, "(" | "[")
            }
            ("operator", "bool") => ahead.following().text == "(",
            ("operator", "[") => {
                ahead.following().text == "]" && ahead.following().following().text != "="
            }
            ("operator", _) => {
                let (mut length, mut symbol) = (0, "");
                while ahead.token == Token::Symbol && !matches!(ahead.text, "(" | "[" | ")") {
                    (length, symbol) = (length + 1, ahead.text);
                    ahead.advance();
                }
                // `operator = (1, 2)` gives a variable its value, and a parameter list has no literal.
                let is_value = symbol == "="
                    && !matches!(ahead.following().token, Token::Name)
                    && !matches!(ahead.following().text, ")" | "...");
                length > 0 && matches!(ahead.text, "(" | "[") && !is_value
            }
            _ => false,
        }
    }

    /// The name of an operator, such as `operator+=` or `operator bool`.
    pub(super) fn operator_name(&mut self) -> Parsed<String> {
        let (start, mut name) = (self.lexer.start, self.name()?);
        if self.eat("bool") {
            return Ok(name + " bool");
        }
        let count = if matches!(self.lexer.text, "(" | "[") { 2 } else { 0 };
        for taken in 0.. {
            if taken >= count
                && (self.lexer.token != Token::Symbol || matches!(self.lexer.text, "(" | "["))
            {
                break;
            }
            name += self.lexer.text;
            self.advance();
        }
        if name == "operator->" {
            return fail(
                "Cython has no `->`, so this operator cannot be declared",
                self.since(start),
            );
        }
        Ok(name)
    }

    /// Whether a function's type comes next, as in `function[int(double)]`.
    pub(super) fn at_function_type(&self) -> bool {
        let (mut ahead, level) = (self.lexer, self.lexer.brackets);
        while ahead.token == Token::Name || matches!(ahead.text, "." | "*" | "**" | "&" | "[") {
            while ahead.brackets > level && !matches!(ahead.token, Token::End | Token::FormatStart)
            {
                ahead.advance();
            }
            ahead.advance();
        }
        self.at_name()
            && !matches!(self.lexer.text, "len" | "max" | "min" | "sizeof")
            && ahead.text == "("
    }
}

/// A method with the name of its class is a constructor, which is also written `__init__`.
fn name_constructor(member: &mut Stmt, class: &str) {
    if let StmtKind::FunctionDef(method) = &mut member.kind
        && method.name == class
    {
        std::sync::Arc::make_mut(method).name = "__init__".into();
    }
}

/// Gives the declarations of a block the names that they have outside its namespace.
pub(super) fn qualify(body: &mut [Stmt], namespace: &str) {
    let complete = |c_name: &mut Option<String>, name: &str| {
        c_name.get_or_insert_with(|| format!("{namespace}::{name}"));
    };
    for statement in body {
        match &mut statement.kind {
            StmtKind::CTypedef { name, c_name, .. }
            | StmtKind::CStruct(CStruct { name, c_name, .. }) => complete(c_name, name),
            StmtKind::CppClass(class) => complete(&mut class.c_name, &class.name),
            StmtKind::CEnum(written) => written.qualify(Some(namespace)),
            StmtKind::CVariables(all) => {
                all.iter_mut().for_each(|it| complete(&mut it.c_name, &it.name))
            }
            StmtKind::FunctionDef(function) => {
                let FunctionDef { name, c, .. } = std::sync::Arc::make_mut(function);
                c.iter_mut().for_each(|c| complete(&mut c.c_name, name));
            }
            StmtKind::CompileTimeIf { body, orelse, .. } => {
                qualify(body, namespace);
                qualify(orelse, namespace);
            }
            _ => {}
        }
    }
}
