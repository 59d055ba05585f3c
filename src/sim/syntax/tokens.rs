//! The lexer, and the parser's one-token lookahead.

use logos::{Lexer, Logos};

use super::Operand;
use crate::sim::Error;

/// Real PTX nests scopes and operands a few deep. The limit prevents a stack overflow.
const MAX_NESTING: u64 = 64;

#[derive(Logos, Debug, Clone, Copy, PartialEq)]
#[logos(skip r"[ \t\r\n\f\u{feff}]+")]
#[logos(skip(r"//[^\n]*", allow_greedy = true))]
#[logos(skip r"/\*[^*]*\*+([^/*][^*]*\*+)*/")]
pub enum Token<'a> {
    #[regex(r"[A-Za-z_$%][A-Za-z0-9_$]*")]
    Word(&'a str),
    /// A directive or modifier, without its dot.
    #[regex(r"\.[A-Za-z0-9_]+(::[A-Za-z0-9_]+)*", |lexer| &lexer.slice()[1..])]
    Dotted(&'a str),
    #[regex(r"[0-9][0-9A-Za-z]*|[0-9]+\.[0-9]*([eE][+-]?[0-9]+)?")]
    Number(&'a str),
    #[regex(r#""([^"\\\n]|\\[^\n])*""#, |lexer| &lexer.slice()[1..lexer.slice().len() - 1])]
    Text(&'a str),
    #[regex(r"[-+,;:=@!|<>(){}\[\]]", |lexer| char::from(lexer.slice().as_bytes()[0]))]
    Punct(char),
    End,
}

pub struct Parser<'a> {
    lexer: Lexer<'a, Token<'a>>,
    pub token: Token<'a>,
    pub line: u32,
    depth: u64,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Result<Self, Error> {
        let mut parser = Self { lexer: Token::lexer(text), token: Token::End, line: 1, depth: 0 };
        parser.advance()?;
        Ok(parser)
    }

    pub fn advance(&mut self) -> Result<(), Error> {
        let from = self.lexer.span().end;
        let next = self.lexer.next();
        let passed = &self.lexer.source().as_bytes()[from..self.lexer.span().start.max(from)];
        self.line += passed.iter().filter(|&&byte| byte == b'\n').count() as u32;
        self.token = next.unwrap_or(Ok(Token::End)).map_err(|()| self.expected("PTX"))?;
        Ok(())
    }

    pub fn expected(&self, what: &str) -> Error {
        let found = match self.lexer.slice() {
            "" => "the end of the file".to_owned(),
            text => format!("{:?}", text.chars().take(40).collect::<String>()),
        };
        Error::malformed(self.line, format!("expected {what}, found {found}"))
    }

    pub fn eat(&mut self, punct: char) -> Result<bool, Error> {
        let matches = self.token == Token::Punct(punct);
        if matches {
            self.advance()?;
        }
        Ok(matches)
    }

    pub fn expect(&mut self, punct: char) -> Result<(), Error> {
        if self.eat(punct)? { Ok(()) } else { Err(self.expected(&format!("`{punct}`"))) }
    }

    /// Consumes the current token if `convert` accepts it.
    pub fn take<T>(
        &mut self,
        what: &str,
        convert: impl FnOnce(Token<'a>) -> Option<T>,
    ) -> Result<T, Error> {
        let value = convert(self.token).ok_or_else(|| self.expected(what))?;
        self.advance()?;
        Ok(value)
    }

    pub fn word(&mut self) -> Result<&'a str, Error> {
        self.take("a name", |token| if let Token::Word(word) = token { Some(word) } else { None })
    }

    pub fn count(&mut self) -> Result<u32, Error> {
        self.take("a non-negative integer below 2^32", |token| match number(token)? {
            Operand::Integer(value) => value.try_into().ok(),
            _ => None,
        })
    }

    pub fn literal(&mut self) -> Result<Operand<'a>, Error> {
        let negative = self.eat('-')?;
        Ok(match self.take("a number", number)? {
            Operand::Integer(value) if negative => Operand::Integer(value.wrapping_neg()),
            Operand::F32(bits) if negative => Operand::F32(bits ^ 1 << 31),
            Operand::F64(bits) if negative => Operand::F64(bits ^ 1 << 63),
            literal => literal,
        })
    }

    /// Items with commas between them, up to and including `close`.
    pub fn list<T>(
        &mut self,
        close: char,
        mut item: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut items = Vec::new();
        while !self.eat(close)? {
            if !items.is_empty() && !self.eat(',')? {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            items.push(self.nested(&mut item)?);
        }
        Ok(items)
    }

    pub fn nested<T>(
        &mut self,
        parse: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.depth += 1;
        Error::check_limit(self.depth, "levels of nesting", MAX_NESTING)?;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    pub fn skip_past(&mut self, punct: char) -> Result<(), Error> {
        while self.token != Token::Punct(punct) && self.token != Token::End {
            self.advance()?;
        }
        self.expect(punct)
    }
}

fn number(token: Token<'_>) -> Option<Operand<'static>> {
    let Token::Number(text) = token else { return None };
    let integer =
        |digits: &str, radix| u64::from_str_radix(digits.trim_end_matches('U'), radix).ok();
    Some(match text.split_at_checked(2).unwrap_or(("", text)) {
        ("0f" | "0F", digits) => Operand::F32(integer(digits, 16)?.try_into().ok()?),
        ("0d" | "0D", digits) => Operand::F64(integer(digits, 16)?),
        ("0x" | "0X", digits) => Operand::Integer(integer(digits, 16)?),
        ("0b" | "0B", digits) => Operand::Integer(integer(digits, 2)?),
        _ if text.contains('.') => Operand::F64(text.parse::<f64>().ok()?.to_bits()),
        _ => Operand::Integer(integer(text, if text.starts_with('0') { 8 } else { 10 })?),
    })
}
