//! Cython's types and C's declarators.

use hotloop_ir::limits::MAX_DECLARATOR_LAYERS;

use super::super::ast::*;
use super::super::lexer::Token;
use super::definitions::Owner;
use super::{Parsed, Parser, fail};

/// The part of a declaration that follows the base type.
#[derive(Default)]
pub(super) struct Declarator {
    /// Empty in a cast or an unnamed parameter.
    pub name: String,
    pub c_name: Option<String>,
    /// In the order in which they wrap the base type.
    layers: Vec<Layer>,
}

enum Layer {
    Pointer,
    Const,
    Reference,
    Array(Option<Box<Expr>>),
    Function(Vec<Parameter>, Box<CSignature>),
}

fn is_modifier(word: &str) -> bool {
    matches!(word, "signed" | "unsigned" | "short" | "long")
}

fn is_basic(word: &str) -> bool {
    matches!(word, "void" | "char" | "int" | "float" | "double")
}

/// Whether `word` alone can only be a type.
fn is_builtin(word: &str) -> bool {
    is_modifier(word)
        || is_basic(word)
        || matches!(word, "bint" | "size_t" | "ssize_t" | "Py_ssize_t" | "ptrdiff_t" | "Py_UCS4")
}

fn is_calling_convention(word: &str) -> bool {
    matches!(word, "__stdcall" | "__cdecl" | "__fastcall")
}

impl Parser<'_> {
    /// Whether a type comes next that could not be read as an expression.
    pub(super) fn at_type(&self) -> bool {
        if !self.is_cython() || !self.at_name() {
            return false;
        }
        let mut ahead = self.lexer.following();
        while ahead.text == "." {
            ahead = ahead.following().following();
        }
        let level = self.lexer.brackets;
        while ahead.text == "[" {
            if ahead.following().text == "]" {
                return true;
            }
            while ahead.brackets > level {
                if matches!(ahead.token, Token::End | Token::FormatStart) {
                    return false;
                }
                ahead.advance();
            }
            ahead.advance();
        }
        match ahead.text {
            "*" | "**" | "&" => {
                while matches!(ahead.text, "*" | "**" | "&") {
                    ahead.advance();
                }
                matches!(ahead.text, "," | "]" | ")" | "=" | ":" | "\n" | "")
            }
            "(" => ahead.following().text == "*" && ahead.following().following().text == ")",
            _ => ahead.token == Token::Name,
        }
    }

    pub(super) fn type_or_expression(&mut self) -> Parsed<Expr> {
        if !self.at_type() {
            return self.expression();
        }
        let written = self.type_name()?;
        let span = written.span;
        Ok(Expr::new(ExprKind::Type(Box::new(written)), span))
    }

    /// A type that declares no name, as in a cast.
    pub(super) fn type_name(&mut self) -> Parsed<CType> {
        let start = self.lexer.start;
        let base = self.base_type()?;
        let mut declarator = self.declarator()?;
        if !declarator.name.is_empty() {
            return fail(
                format!("`{}` cannot follow a type here", declarator.name),
                self.since(start),
            );
        }
        Ok(self.declared_type(Some(base), &mut declarator, start))
    }

    /// The base type of a declaration, unless it starts with the name that it declares.
    pub(super) fn optional_base_type(&mut self) -> Parsed<Option<CType>> {
        let next = self.lexer.following();
        let has_type = !self.at_name()
            || is_builtin(self.lexer.text)
            || next.token == Token::Name
            || next.text == "as"
            || matches!(next.text, "*" | "**" | "&" | "[" | ".")
            || (next.text == "(" && {
                let first = next.following().text;
                matches!(first, "*" | "**" | "&") || is_calling_convention(first)
            });
        // A constructor may be a template too, as in `vector[Iterator](Iterator, Iterator)`.
        let is_template = next.text == "[" && {
            let before = std::mem::replace(&mut self.lexer, next);
            let found = self.at_template_parameters();
            self.lexer = before;
            found && !is_builtin(self.lexer.text)
        };
        (has_type && !is_template && !self.at_operator()).then(|| self.base_type()).transpose()
    }

    pub(super) fn typed_parameter(&mut self, owner: Owner) -> Parsed<(String, Option<CType>)> {
        let start = self.lexer.start;
        let is_alone = matches!(self.lexer.following().text, "," | ")" | "=" | ":" | "not" | "or");
        if is_alone && (owner != Owner::CFunction || !is_builtin(self.lexer.text)) {
            return Ok((self.name()?, None));
        }
        let base = self.base_type()?;
        let mut declarator = self.declarator()?;
        if owner != Owner::CFunction && declarator.name.is_empty() {
            return self.expected("a name");
        }
        let declared = self.declared_type(Some(base), &mut declarator, start);
        Ok((declarator.name, Some(declared)))
    }

    pub(super) fn base_type(&mut self) -> Parsed<CType> {
        self.nested(|parser| {
            let start = parser.lexer.start;
            let is_const = parser.qualifiers();
            let mut base = if parser.eat("(") {
                let first = parser.type_name()?;
                if parser.eat(",") {
                    let mut elements = parser.until(")", Self::type_name)?;
                    elements.insert(0, first);
                    CType { kind: CTypeKind::Tuple(elements), span: parser.since(start) }
                } else {
                    parser.expect(")")?;
                    first
                }
            } else {
                CType { kind: CTypeKind::Named(parser.type_words()?), span: parser.since(start) }
            };
            let mut is_const = parser.qualifiers() || is_const;
            while parser.eat("[") {
                parser.lengthen_chain()?;
                let is_array = matches!(&base.kind, CTypeKind::Named(path) if is_c_type(path));
                let (args, keywords) = parser.type_arguments(is_array)?;
                let is_view =
                    matches!(args.first(), Some(Expr { kind: ExprKind::Slice { .. }, .. }));
                if (is_view || is_array) && std::mem::take(&mut is_const) {
                    base = CType { span: base.span, kind: CTypeKind::Const(Box::new(base)) };
                }
                base = base.indexed(args, keywords, parser.since(start));
                if let CTypeKind::Indexed { base: element, args, .. } = &mut base.kind
                    && is_array
                    && args.len() == 1
                {
                    let size = args.pop().map(Box::new);
                    base.kind = CTypeKind::Array { element: element.clone(), size };
                }
                while parser.eat(".") {
                    parser.lengthen_chain()?;
                    let kind = CTypeKind::Nested { outer: Box::new(base), name: parser.name()? };
                    base = CType { kind, span: parser.since(start) };
                }
            }
            is_const |= parser.qualifiers();
            if is_const {
                base = CType { span: base.span, kind: CTypeKind::Const(Box::new(base)) };
            }
            Ok(base)
        })
    }

    /// These words are not reserved, and one that ends a declaration is its name.
    fn at_qualifier(&self) -> bool {
        matches!(self.lexer.text, "const" | "volatile" | "restrict")
            && !matches!(self.lexer.following().text, "," | "=" | "\n" | "")
    }

    /// Skips `const` and `volatile`, and says whether the first was there.
    fn qualifiers(&mut self) -> bool {
        let mut is_const = false;
        while self.at_qualifier() {
            is_const |= self.at("const");
            self.advance();
        }
        is_const
    }

    fn type_words(&mut self) -> Parsed<Vec<String>> {
        if !self.at_name() {
            return self.expected("a type");
        }
        if !is_modifier(self.lexer.text) && !is_basic(self.lexer.text) {
            return self.dotted_name();
        }
        let mut words = Vec::new();
        while is_modifier(self.lexer.text) {
            words.push(self.lexer.text);
            self.advance();
        }
        let mut basic = "int";
        if is_basic(self.lexer.text) {
            basic = self.lexer.text;
            self.advance();
        }
        words.retain(|&word| word != "signed" || basic == "char");
        words.sort_by_key(|&word| word != "unsigned");
        if basic != "int" || matches!(words[..], [] | ["unsigned"]) {
            words.push(basic);
        }
        if self.eat("complex") {
            words.push("complex");
        }
        Ok(vec![words.join(" ")])
    }

    /// With `is_array`, no argument is a type.
    fn type_arguments(&mut self, is_array: bool) -> Parsed<(Vec<Expr>, Vec<Keyword>)> {
        let (mut args, mut keywords) = (Vec::new(), Vec::new());
        self.until("]", |parser| {
            let start = parser.lexer.start;
            if parser.at_name() && parser.lexer.following().text == "=" {
                let arg = Some(parser.name()?);
                parser.advance();
                let value = parser.type_or_expression()?;
                keywords.push(Keyword { arg, value, span: parser.since(start) });
            } else if !is_array && parser.at_function_type() {
                let written = Box::new(parser.type_name()?);
                args.push(parser.expr(start, ExprKind::Type(written)));
            } else {
                args.push(parser.index()?);
            }
            Ok(())
        })?;
        Ok((args, keywords))
    }

    pub(super) fn declarator(&mut self) -> Parsed<Declarator> {
        self.nested(|parser| {
            let mut layers = Vec::new();
            loop {
                match parser.lexer.text {
                    "*" => layers.push(Layer::Pointer),
                    "**" => layers.extend([Layer::Pointer, Layer::Pointer]),
                    "&" => layers.push(Layer::Reference),
                    "const" if parser.at_qualifier() => layers.push(Layer::Const),
                    word if parser.at_qualifier() || is_calling_convention(word) => {}
                    _ => break,
                }
                parser.advance();
            }
            let mut inner = Declarator::default();
            if parser.at_due_name() {
                inner.name =
                    if parser.at_operator() { parser.operator_name()? } else { parser.name()? };
                inner.c_name = parser.c_name()?;
            } else if parser.at("(") && parser.opens_declarator() {
                parser.advance();
                inner = parser.declarator()?;
                parser.expect(")")?;
            }
            let mut suffixes = Vec::new();
            loop {
                if parser.at_template_parameters() {
                    parser.advance();
                    let template_parameters = parser.template_parameters()?;
                    parser.expect("(")?;
                    suffixes.push(parser.function_layer(template_parameters)?);
                } else if parser.eat("[") {
                    let size = parser.optional(Self::expression)?.map(Box::new);
                    parser.expect("]")?;
                    suffixes.push(Layer::Array(size));
                } else if parser.eat("(") {
                    suffixes.push(parser.function_layer(Vec::new())?);
                } else {
                    break;
                }
            }
            layers.extend(suffixes.into_iter().rev().chain(inner.layers));
            if layers.len() > MAX_DECLARATOR_LAYERS {
                return fail("this type is nested too deeply", parser.here());
            }
            Ok(Declarator { layers, ..inner })
        })
    }

    /// Whether this `(` groups a declarator, and does not start the parameters of an unnamed one.
    fn opens_declarator(&self) -> bool {
        let first = self.lexer.following();
        matches!(first.text, "*" | "**" | "&" | "(")
            || is_calling_convention(first.text)
            || (first.following().text == ")" && first.following().following().text == "(")
    }

    pub(super) fn c_name(&mut self) -> Parsed<Option<String>> {
        self.at_string().then(|| self.plain_string()).transpose()
    }

    fn function_layer(&mut self, template_parameters: Vec<TemplateParameter>) -> Parsed<Layer> {
        if self.at("void") && self.lexer.following().text == ")" {
            self.advance();
        }
        let (parameters, variadic) = self.parameters(Owner::CFunction)?;
        let mut signature = CSignature { variadic, template_parameters, ..CSignature::default() };
        loop {
            if self.eat("nogil") {
                signature.nogil = true;
            } else if self.eat("with") {
                self.expect("gil")?;
                signature.with_gil = true;
            } else if self.eat("const") {
                signature.is_const = true;
            } else if self.eat("noexcept") {
                signature.exception = ExceptionSpec::Never;
            } else if self.eat("except") {
                signature.exception = self.exception_value()?;
            } else {
                return Ok(Layer::Function(parameters, Box::new(signature)));
            }
        }
    }

    fn exception_value(&mut self) -> Parsed<ExceptionSpec> {
        Ok(if self.eat("*") {
            ExceptionSpec::Check
        } else if self.eat("+") {
            ExceptionSpec::Cpp(match self.lexer.text {
                "*" => {
                    self.advance();
                    CppHandler::AlsoPython
                }
                "const" | "nogil" => CppHandler::Standard,
                _ if self.at_name() => CppHandler::Named(self.name()?),
                _ => CppHandler::Standard,
            })
        } else if self.eat("?") {
            ExceptionSpec::MaybeValue(Box::new(self.operand()?))
        } else {
            ExceptionSpec::Value(Box::new(self.operand()?))
        })
    }

    /// Wraps `base` in the declarator's layers, which it takes. No base type means `object`.
    pub(super) fn declared_type(
        &self,
        base: Option<CType>,
        declarator: &mut Declarator,
        start: usize,
    ) -> CType {
        let span = self.since(start);
        let or_object =
            |inner: Option<CType>| inner.unwrap_or_else(|| CType::named("object", span));
        let wrapped = declarator.layers.drain(..).fold(base, |inner, layer| {
            let kind = match layer {
                Layer::Pointer => CTypeKind::Pointer(Box::new(or_object(inner))),
                Layer::Const => CTypeKind::Const(Box::new(or_object(inner))),
                Layer::Reference => CTypeKind::Reference(Box::new(or_object(inner))),
                Layer::Array(size) => {
                    CTypeKind::Array { element: Box::new(or_object(inner)), size }
                }
                Layer::Function(parameters, mut signature) => {
                    signature.result = inner;
                    CTypeKind::Function { parameters, signature }
                }
            };
            Some(CType { kind, span })
        });
        or_object(wrapped)
    }
}

fn is_c_type(path: &[String]) -> bool {
    matches!(path, [only] if only.contains(' ') || is_builtin(only))
}
