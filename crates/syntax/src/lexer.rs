//! Tokens, made one at a time.
//!
//! The lexer is a small `Copy` value, so the parser looks ahead and backtracks by copying it. To
//! that end it keeps no stacks: it reports each line's indentation and leaves blocks to the
//! parser, which also reads the inside of f-strings. A mistake is a token, and so costs nothing
//! unless the parser gets that far.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    Name,
    Keyword,
    Number,
    /// A whole string with its prefix and quotes.
    String,
    /// The prefix and opening quotes of an f-string or t-string.
    FormatStart,
    Symbol,
    Newline,
    End,
    Invalid(&'static str),
}

/// The indentation of a line, measured twice so that a dependence on the tab size shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Indent {
    pub columns: u32,
    pub characters: u32,
}

impl Indent {
    fn of(line: &[u8]) -> Self {
        let mut indent = Self::default();
        for byte in line {
            let Self { columns, characters } = indent;
            indent = match byte {
                b' ' => Self { columns: columns + 1, characters: characters + 1 },
                b'\t' => {
                    Self { columns: columns.saturating_add(8) & !7, characters: characters + 1 }
                }
                b'\x0c' => Self::default(),
                _ => break,
            };
        }
        indent
    }
}

#[derive(Clone, Copy)]
pub struct Lexer<'text> {
    pub source: &'text str,
    pub token: Token,
    pub text: &'text str,
    pub start: usize,
    /// Where the last token before this one ended, not counting newlines.
    pub previous_end: usize,
    /// Of the logical line that the token is on.
    pub indent: Indent,
    /// Open brackets, this token included. Newlines are tokens only at zero.
    pub brackets: u32,
}

impl<'text> Lexer<'text> {
    /// A lexer on the first token at or after `offset`, which is a character boundary.
    pub fn new(source: &'text str, offset: usize, brackets: u32) -> Self {
        let start = offset;
        let (token, indent) = (Token::Newline, Indent::default());
        let mut lexer =
            Self { source, token, text: "", start, previous_end: start, indent, brackets };
        lexer.advance();
        lexer
    }

    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// A copy that is one token further on.
    pub fn following(mut self) -> Self {
        self.advance();
        self
    }

    /// Goes on from `offset`, as if a token had ended there.
    pub fn resume(&mut self, offset: usize, brackets: u32) {
        *self = Self { token: Token::Symbol, text: "", start: offset, brackets, ..*self };
        self.advance();
    }

    pub fn advance(&mut self) {
        let starts_line = matches!(self.token, Token::Newline | Token::End);
        if !starts_line {
            self.previous_end = self.end();
        }
        let bytes = self.source.as_bytes();
        let mut at = self.end();
        let mut continued_from = None;
        loop {
            match bytes.get(at) {
                Some(b' ' | b'\t' | b'\x0c') => at += 1,
                Some(b'#') => at += self.source[at..].find('\n').unwrap_or(bytes.len() - at),
                Some(b'\n') if starts_line || self.brackets > 0 => {
                    continued_from = None;
                    at += 1;
                }
                Some(b'\\') if bytes.get(at + 1) == Some(&b'\n') => {
                    continued_from.get_or_insert(at);
                    at += 2;
                }
                _ => break,
            }
        }
        if starts_line {
            let before = &bytes[..continued_from.unwrap_or(at)];
            let line = before.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
            self.indent = Indent::of(&before[line..]);
        }
        let rest = &self.source[at..];
        let (token, length) = match rest.as_bytes() {
            [] if starts_line || self.brackets > 0 => (Token::End, 0),
            [] => (Token::Newline, 0),
            [b'\n', ..] => (Token::Newline, 1),
            [b'(' | b'[' | b'{', ..] => {
                self.brackets += 1;
                (Token::Symbol, 1)
            }
            [b')' | b']' | b'}', ..] => {
                self.brackets = self.brackets.saturating_sub(1);
                (Token::Symbol, 1)
            }
            [b'a'..=b'z' | b'A'..=b'Z' | b'_' | 0x80.., ..] => word(rest),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Token::Number, number(rest.as_bytes())),
            [b'"' | b'\'', ..] => string(rest, 0),
            other => symbol(other),
        };
        (self.token, self.start, self.text) = (token, at, &rest[..length]);
    }
}

fn symbol(rest: &[u8]) -> (Token, usize) {
    let length = match rest {
        [b'*', b'*', b'=', ..] | [b'/', b'/', b'=', ..] | [b'.', b'.', b'.', ..] => 3,
        [b'<', b'<', b'=', ..] | [b'>', b'>', b'=', ..] => 3,
        [b'*', b'*', ..] | [b'/', b'/', ..] | [b'<', b'<', ..] | [b'>', b'>', ..] => 2,
        [b'-' | b'<', b'>', ..] => 2,
        [first, b'=', ..] if b"=+-*/%&|^@<>!:".contains(first) => 2,
        [b',' | b'.' | b':' | b'=' | b';' | b'~' | b'!' | b'?' | b'@' | b'<' | b'>', ..] => 1,
        [b'+' | b'-' | b'*' | b'/' | b'%' | b'&' | b'|' | b'^' | b'`', ..] => 1,
        [b'\\', ..] => return (Token::Invalid("a `\\` must be the last character of its line"), 1),
        _ => return (INVALID_CHARACTER, 1),
    };
    (Token::Symbol, length)
}

const INVALID_CHARACTER: Token = Token::Invalid("this character cannot appear outside a string");

fn word(rest: &str) -> (Token, usize) {
    let bytes = rest.as_bytes();
    let mut length = 0;
    while let Some(b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_') = bytes.get(length) {
        length += 1;
    }
    match bytes.get(length) {
        Some(0x80..) => {
            let first = rest.chars().next().unwrap_or_default();
            if first != '_' && !unicode_ident::is_xid_start(first) {
                return (INVALID_CHARACTER, first.len_utf8());
            }
            (Token::Name, rest.find(|c| !unicode_ident::is_xid_continue(c)).unwrap_or(rest.len()))
        }
        Some(b'"' | b'\'') if is_string_prefix(&rest[..length]) => string(rest, length),
        _ if is_keyword(&rest[..length]) => (Token::Keyword, length),
        _ => (Token::Name, length),
    }
}

fn is_string_prefix(word: &str) -> bool {
    let prefixes = ["r", "b", "u", "f", "t", "c", "rb", "br", "rf", "fr", "rt", "tr", "ur", "ru"];
    prefixes.iter().any(|prefix| prefix.eq_ignore_ascii_case(word))
}

#[rustfmt::skip]
fn is_keyword(word: &str) -> bool {
    matches!(
        word,
        "False" | "None" | "True" | "and" | "as" | "assert" | "async" | "await" | "break" | "class"
            | "continue" | "def" | "del" | "elif" | "else" | "except" | "finally" | "for" | "from"
            | "global" | "if" | "import" | "in" | "is" | "lambda" | "nonlocal" | "not" | "or"
            | "pass" | "raise" | "return" | "try" | "while" | "with" | "yield"
    )
}

/// The length of a number, with whatever letters follow it, unless they start a keyword (`1if`).
fn number(rest: &[u8]) -> usize {
    let run = |from: usize, belongs: fn(&u8) -> bool| {
        from + rest[from..].iter().take_while(|byte| belongs(byte) || **byte == b'_').count()
    };
    let mut end;
    if let [b'0', b'x' | b'X' | b'o' | b'O' | b'b' | b'B', ..] = rest {
        end = run(2, u8::is_ascii_hexdigit);
    } else {
        end = run(0, u8::is_ascii_digit);
        if rest.get(end) == Some(&b'.') {
            end = run(end + 1, u8::is_ascii_digit);
        }
        if let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] =
            rest[end..]
        {
            end = run(end + 2, u8::is_ascii_digit);
        }
    }
    let with_letters = run(end, u8::is_ascii_alphanumeric);
    if str::from_utf8(&rest[end..with_letters]).is_ok_and(is_keyword) { end } else { with_letters }
}

/// The one or three quotes that `text` starts with.
pub fn opening_quotes(text: &str) -> &str {
    &text[..if text.starts_with("\"\"\"") || text.starts_with("'''") { 3 } else { 1 }]
}

pub const UNTERMINATED: &str = "this string is never closed";

fn string(rest: &str, prefix: usize) -> (Token, usize) {
    let quotes = opening_quotes(&rest[prefix..]).as_bytes();
    let opening = prefix + quotes.len();
    if rest[..prefix].contains(['f', 'F', 't', 'T']) {
        return (Token::FormatStart, opening);
    }
    let bytes = rest.as_bytes();
    let mut at = opening;
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'\\' => at += 1,
            b'\n' if quotes.len() == 1 => break,
            b'"' | b'\'' if bytes[at..].starts_with(quotes) => {
                return (Token::String, at + quotes.len());
            }
            _ => {}
        }
        at += 1;
    }
    (Token::Invalid(UNTERMINATED), opening)
}
