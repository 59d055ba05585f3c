//! C++ as a flat list of tokens. That is enough to read a launch, and no input is an error.

use logos::Logos;

#[derive(Logos)]
#[logos(skip r"\s+")]
#[logos(skip(r"(//|#)[^\n]*", allow_greedy = true))]
#[logos(skip r"/\*([^*]|\*+[^*/])*\*+/")]
enum Token {
    #[regex(r"[A-Za-z_][A-Za-z_0-9]*")]
    #[regex(r"\.?[0-9][A-Za-z_0-9.']*")]
    #[regex(r#""([^"\\\n]|\\.)*"|'([^'\\\n]|\\.)*'"#)]
    #[regex(r"<<<|>>>|<<|>>|::|->|\+\+|--|&&|\|\||[-+*/%<>=!&|^]=")]
    Any,
}

/// Each is a slice of `text`. Any other character is a token of its own.
pub fn tokens_of(text: &str) -> Vec<&str> {
    Token::lexer(text).spanned().filter_map(|(_, span)| text.get(span)).collect()
}

pub fn is_name(token: &str) -> bool {
    token.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
}

fn depth_change(token: &str) -> i32 {
    i32::from(matches!(token, "(" | "[" | "{")) - i32::from(matches!(token, ")" | "]" | "}"))
}

/// How many tokens come before the first that ends an expression, or that `is_end` accepts.
pub fn length_until(tokens: &[&str], is_end: impl Fn(&str) -> bool) -> usize {
    let mut depth = 0;
    let ends = |token: &&str| {
        depth += depth_change(token);
        depth < 0 || depth == 0 && (*token == ";" || is_end(token))
    };
    tokens.iter().position(ends).unwrap_or(tokens.len())
}

/// The items of the list that starts at `tokens[0]`, just after its opening bracket.
pub fn items<'t, 'a>(tokens: &'t [&'a str]) -> Vec<&'t [&'a str]> {
    let mut rest = &tokens[..length_until(tokens, |token| token == ">>>")];
    let mut items = Vec::new();
    while !rest.is_empty() {
        let (item, after) = rest.split_at(length_until(rest, |token| token == ","));
        items.push(item);
        rest = after.get(1..).unwrap_or_default();
    }
    items
}

/// Where `part`, which is a slice of `all`, starts in it.
pub fn offset_in<T>(all: &[T], part: &[T]) -> usize {
    (part.as_ptr().addr() - all.as_ptr().addr()) / size_of::<T>()
}
