//! Declarations of variables, functions, aliases, templates and namespaces.

use super::types::is_type_keyword;
use super::{NameKind, Parser, is_identifier};
use crate::error::{Fallible, advise, error, unsupported};
use crate::library;
use crate::syntax::ast::{
    Alias, CONSTRUCTOR, Declaration, Function, Initializer, Path, Specifiers, Template,
    TemplateParameter, TypeExpr, TypeOrValue, Variable,
};
use crate::syntax::lex::Kind;
use crate::syntax::literal;

/// Where a declaration stands.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Context<'a> {
    Namespace,
    /// In the struct of this name.
    Record(&'a str),
    Block,
}

type Output<'a> = Vec<Declaration<'a>>;

impl<'a> Parser<'a> {
    /// A text of declarations, such as a preamble.
    pub fn declarations(&mut self) -> Fallible<&'a [Declaration<'a>]> {
        self.declarations_in(Context::Namespace)
    }

    /// Reads to the end of the text or to a closing brace.
    pub(super) fn declarations_in(
        &mut self,
        context: Context<'a>,
    ) -> Fallible<&'a [Declaration<'a>]> {
        let mut output = Vec::new();
        while !self.at_end() && !self.at("}") {
            self.nested(|parser| parser.declaration(context, &mut output))?;
        }
        Ok(self.slice(&output))
    }

    /// Whether a statement that starts here is a declaration.
    pub(super) fn at_declaration(&mut self) -> bool {
        let (first, second) = (self.peek(), self.ahead(1));
        match first.text {
            "using" | "static_assert" | "template" | "namespace" | "typedef" | "struct"
            | "class" | "union" | "enum" | "const" | "constexpr" | "static" | "auto" => {
                return true;
            }
            word if is_type_keyword(word) => {}
            _ if !self.at_path() => return false,
            _ if is_identifier(second) => return true,
            word if self.names.kind(word) == Some(NameKind::Value) => return false,
            _ => {}
        }
        self.foresee(|parser| {
            let is_type = match parser.leading_type()? {
                TypeExpr::Named(path) => is_type_keyword(first.text) || parser.names_type(path),
                _ => true,
            };
            let (next, after) = (parser.peek(), parser.ahead(1));
            Ok(match next.text {
                "(" => is_type && matches!(after.text, "*" | "&") && parser.ahead(4).text != ".",
                "{" | "::" | "." => false,
                // `Unknown* p = ...` is meant as a declaration, and reads better reported as one.
                "*" | "&" if parser.ahead(2).text == "=" => true,
                _ => is_type || is_identifier(next),
            })
        })
    }

    pub(super) fn declaration(
        &mut self,
        context: Context<'a>,
        output: &mut Output<'a>,
    ) -> Fallible<()> {
        let token = self.peek();
        match token.text {
            ";" => self.position += 1,
            "template" | "namespace" if context == Context::Block => {
                let message = format!("a {} cannot be declared inside a function", token.text);
                return Err(advise(message, "move it to `preamble`", token.span));
            }
            "template" => self.template(context, output)?,
            "namespace" => self.namespace(output)?,
            "using" => self.using(None, output)?,
            "static_assert" => output.push(self.static_assertion()?),
            "extern" if self.ahead(2).text == "{" && self.ahead(1).kind == Kind::String => {
                self.position += 3;
                output.extend(self.declarations_in(context)?);
                self.expect("}")?;
            }
            "public" | "private" | "protected" if self.ahead(1).text == ":" => self.position += 2,
            _ => self.plain_declaration(context, None, output)?,
        }
        Ok(())
    }

    fn namespace(&mut self, output: &mut Output<'a>) -> Fallible<()> {
        self.advance();
        if self.eat("{") {
            output.extend(self.declarations()?);
            return self.expect("}");
        }
        let path = self.path()?;
        if self.eat("=") {
            let target = self.path()?;
            output.push(Declaration::Using(path.last.name, self.alloc(target)));
            return self.semicolon();
        }
        self.expect("{")?;
        let members = self.member_scope(|parser| {
            // The namespace may have been opened before.
            parser.import_members();
            parser.declarations()
        })?;
        output.push(Declaration::Namespace(self.alloc(path), members));
        self.expect("}")
    }

    fn using(&mut self, template: Template<'a>, output: &mut Output<'a>) -> Fallible<()> {
        self.advance();
        if self.eat("namespace") {
            let path = self.path()?;
            self.import_members();
            output.push(Declaration::UsingNamespace(self.alloc(path)));
        } else if self.ahead(1).text == "=" {
            let (span, name) = (self.peek().span, self.identifier()?);
            self.advance();
            let ty = self.type_name()?;
            self.names.declare(name, NameKind::Type);
            output.push(Declaration::Alias(self.alloc(Alias { name, span, ty, template })));
        } else {
            self.eat("typename");
            let path = self.path()?;
            if let Some(kind) = self.names.member_kind(path.last.name) {
                self.names.declare(path.last.name, kind);
            }
            output.push(Declaration::Using(path.last.name, self.alloc(path)));
        }
        self.semicolon()
    }

    fn static_assertion(&mut self) -> Fallible<Declaration<'a>> {
        self.advance();
        self.expect("(")?;
        let condition = self.assignment()?;
        let mut message = Vec::new();
        if self.eat(",") {
            while self.peek().kind == Kind::String {
                message.extend(literal::string(self.advance()));
            }
        }
        self.expect(")")?;
        self.semicolon()?;
        let message = self.arena.alloc_str(&String::from_utf8_lossy(&message));
        Ok(Declaration::StaticAssert(condition, message))
    }

    fn template(&mut self, context: Context<'a>, output: &mut Output<'a>) -> Fallible<()> {
        self.advance();
        if !self.eat("<") {
            // An explicit instantiation: instances are made when they are used.
            while !self.at_end() && self.advance().text != ";" {}
            return Ok(());
        }
        let mut declared = Vec::new();
        self.scoped(|parser| {
            let template = Some(parser.list(">", Self::template_parameter)?);
            match parser.peek().text {
                "using" => parser.using(template, &mut declared),
                "struct" | "class" | "union" if parser.at_record_definition() => {
                    let record = parser.record(template)?;
                    declared.push(Declaration::Record(record));
                    parser.semicolon()
                }
                _ => parser.plain_declaration(context, template, &mut declared),
            }
        })?;
        for declaration in &declared {
            let (name, kind) = match declaration {
                Declaration::Record(record) => (record.path.last.name, NameKind::TypeTemplate),
                Declaration::Alias(alias) => (alias.name, NameKind::TypeTemplate),
                Declaration::Function(function) => {
                    (function.path.last.name, NameKind::ValueTemplate)
                }
                Declaration::Variable(variable) => (variable.name, NameKind::ValueTemplate),
                _ => continue,
            };
            self.names.declare(name, kind);
        }
        output.append(&mut declared);
        Ok(())
    }

    fn template_parameter(&mut self) -> Fallible<TemplateParameter<'a>> {
        if self.at("template") {
            let help = "pass the instantiated type instead";
            return Err(unsupported("a template template parameter", help, self.peek().span));
        }
        let ends = |distance| matches!(self.ahead(distance).text, "," | ">" | "=" | "...");
        let (name, ty) = if (self.at("typename") || self.at("class")) && (ends(1) || ends(2)) {
            self.advance();
            (if is_identifier(self.peek()) { self.advance().text } else { "" }, None)
        } else {
            let base = self.leading_type()?;
            let (ty, path) = self.declarator(base, true)?;
            (path.map_or("", |path| path.last.name), Some(ty))
        };
        let default = match ty {
            _ if !self.eat("=") => None,
            None => Some(TypeOrValue::Type(self.type_name()?)),
            Some(_) => Some(TypeOrValue::Value(self.conditional()?)),
        };
        self.names.declare(name, if ty.is_none() { NameKind::Type } else { NameKind::Value });
        Ok(TemplateParameter { name, ty, default })
    }

    /// Specifiers, then declarators of variables, typedefs or a function.
    fn plain_declaration(
        &mut self,
        context: Context<'a>,
        template: Template<'a>,
        output: &mut Output<'a>,
    ) -> Fallible<()> {
        if context != Context::Block && self.special_member(context, template, output)? {
            return Ok(());
        }
        let (specifiers, base) = self.specified_type(Some(output))?;
        if self.at(";") || self.at_end() {
            return self.bare_type(base);
        }
        loop {
            let (ty, path) = self.declarator(base, true)?;
            let path = path.ok_or_else(|| self.expected("a name"))?;
            let (name, span) = (path.last.name, path.span);
            if specifiers.is_typedef {
                self.names.declare(name, NameKind::Type);
                output.push(Declaration::Alias(self.alloc(Alias { name, span, ty, template })));
            } else if self.at_parameters(context) {
                if context == Context::Block {
                    let message = "a function cannot be declared inside another";
                    return Err(advise(message, "move it to `preamble`", span));
                }
                let kind = template.map_or(NameKind::Value, |_| NameKind::ValueTemplate);
                self.names.declare(name, kind);
                return self.function(path, template, specifiers, ty, output);
            } else {
                if path.last.arguments.is_some() {
                    let help = "specialise a struct with a `static const` member";
                    return Err(unsupported("a specialised variable template", help, span));
                }
                self.names.declare(name, NameKind::Value);
                let initializer = self.initializer()?;
                let variable = Variable { name, span, ty, initializer, template, specifiers };
                // `const int A::n;` only repeats a member that `A` has declared.
                if !path.is_qualified() {
                    output.push(Declaration::Variable(self.alloc(variable)));
                } else if !matches!(initializer, Initializer::None) {
                    let help = "initialise it inside its struct, as `static constexpr`";
                    return Err(unsupported("a member initialised outside its struct", help, span));
                }
            }
            if self.at(":") && matches!(context, Context::Record(_)) {
                return Err(unsupported("a bit field", "use shifts and masks", span));
            }
            if !self.eat(",") {
                return self.semicolon();
            }
        }
    }

    pub(super) fn initializer(&mut self) -> Fallible<Initializer<'a>> {
        Ok(if self.eat("=") || self.at("{") {
            Initializer::Value(self.assignment()?)
        } else if self.eat("(") {
            Initializer::Arguments(self.arguments(")")?)
        } else {
            Initializer::None
        })
    }

    /// Tells the `(` of a function's parameters from that of a variable's arguments.
    fn at_parameters(&mut self, context: Context) -> bool {
        self.at("(")
            && match context {
                Context::Record(_) => true,
                Context::Block => self.foresee(|parser| {
                    parser.scoped(Self::parameters)?;
                    Ok(parser.at("{"))
                }),
                Context::Namespace => self.foresee(|parser| {
                    parser.advance();
                    let first = parser.peek().text;
                    let is_unknown_type = matches!(parser.ahead(1).text, "*" | "&")
                        && is_identifier(parser.peek())
                        && parser.names.kind(first).is_none()
                        && library::constant(first).is_none();
                    Ok(matches!(first, ")" | "...") || is_unknown_type || parser.at_declaration())
                }),
            }
    }

    pub(super) fn parameters(&mut self) -> Fallible<&'a [Variable<'a>]> {
        self.expect("(")?;
        if self.at("void") && self.ahead(1).text == ")" {
            self.advance();
        }
        self.list(")", |parser| {
            let start = parser.peek().span;
            let (specifiers, base) = parser.specified_type(None)?;
            let bracketed = parser.at("(") && is_identifier(parser.ahead(1)) && parser.eat("(");
            let (mut ty, path) = parser.declarator(base, true)?;
            if bracketed {
                parser.expect(")")?;
            }
            if parser.at("(") {
                parser.nested(|parser| parser.scoped(Self::parameters))?;
                ty = &TypeExpr::Deduced;
            }
            let (name, span) = path.map_or(("", start), |path| (path.last.name, path.span));
            parser.names.declare(name, NameKind::Value);
            let initializer =
                if parser.at("=") { parser.initializer()? } else { Initializer::None };
            Ok(Variable { name, span, ty, initializer, template: None, specifiers })
        })
    }

    /// The rest of a function, from its parameters on.
    pub(super) fn function(
        &mut self,
        path: Path<'a>,
        template: Template<'a>,
        specifiers: Specifiers,
        result: &'a TypeExpr<'a>,
        output: &mut Output<'a>,
    ) -> Fallible<()> {
        self.scoped(|parser| {
            if path.is_qualified() {
                parser.import_members();
            }
            let parameters = parser.parameters()?;
            let is_const = parser.eat("const");
            let trailing_result = parser.eat("->");
            let result = if trailing_result { parser.type_name()? } else { result };
            let mut member_initializers = Vec::new();
            while parser.eat(if member_initializers.is_empty() { ":" } else { "," }) {
                let member = parser.path()?;
                member_initializers.push((parser.alloc(member), parser.initializer()?));
            }
            let body = if parser.at("{") {
                Some(parser.function_body()?)
            } else if parser.eat("=") {
                let is_default = parser.at("default");
                if !parser.eat("default") && !parser.eat("delete") {
                    return Err(error("expected `default` or `delete`", parser.peek().span));
                }
                parser.semicolon()?;
                // Copying and assignment need no declaration.
                if !(is_default && path.last.name == CONSTRUCTOR && parameters.is_empty()) {
                    return Ok(());
                }
                Some(&[][..])
            } else if parser.eat(";") {
                None
            } else {
                return Err(parser.expected("`{` or `;`"));
            };
            output.push(Declaration::Function(parser.alloc(Function {
                path,
                template,
                specifiers,
                parameters,
                result,
                trailing_result,
                is_const,
                member_initializers: parser.slice(&member_initializers),
                body,
            })));
            Ok(())
        })
    }
}
