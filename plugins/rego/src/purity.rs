//! Refuses a module that uses a function or data which is not there, before any call can reach it.

use std::collections::BTreeSet;

use regorus::{
    Engine, Source,
    unstable::{BUILTINS, Lexer, Rule, RuleHead, Span, Token, TokenKind},
};

use crate::{FILE, functions::FUNCTIONS};

const IMPURE: [&str; 8] = [
    "http.send",
    "rand.intn",
    "uuid.rfc4122",
    "opa.runtime",
    "net.lookup_ip_addr",
    "io.jwt.encode_sign",
    "io.jwt.encode_sign_raw",
    "providers.aws.sign_req",
];
/// Words that a bracket can follow without their being a function.
const KEYWORDS: [&str; 10] =
    ["if", "in", "not", "some", "every", "else", "with", "as", "set", "print"];

pub fn check(engine: &mut Engine, text: &str, package: &str) -> Result<(), String> {
    let mut own = BTreeSet::new();
    for module in engine.get_modules() {
        for rule in &module.policy {
            if let Rule::Spec { head: RuleHead::Func { refr, .. }, .. }
            | Rule::Default { refr, .. } = &**rule
            {
                let name = refr.span().text();
                own.extend([
                    name.to_owned(),
                    format!("data.{}.{name}", module.package.refr.span().text()),
                ]);
            }
        }
    }
    for (name, line, is_called) in names(text).map_err(|error| error.to_string())? {
        let name = name.as_str();
        let (dotted, own_data) = (format!("{name}."), format!("{package}."));
        if name.starts_with("data.")
            && !dotted.starts_with(&own_data)
            && !own_data.starts_with(&dotted)
        {
            return Err(format!(
                "line {line}: `{name}` would always be undefined: there is no data but this module's"
            ));
        }
        if !is_called {
            continue;
        }
        if IMPURE.contains(&name) {
            return Err(format!("line {line}: `{name}` cannot be pure, so no policy may call it"));
        }
        let is_known = own.contains(name)
            || KEYWORDS.contains(&name)
            || BUILTINS.contains_key(name)
            || FUNCTIONS.iter().any(|(known, ..)| *known == name);
        if !is_known {
            return Err(format!("line {line}: there is no function `{name}` here"));
        }
    }
    Ok(())
}

/// Each dotted name that is called or starts with `data`, its line, and whether it is called.
fn names(text: &str) -> anyhow::Result<Vec<(String, u32, bool)>> {
    let source = Source::from_contents(FILE.into(), text.into())?;
    let (mut lexer, mut calls, mut name) = (Lexer::new(&source), Vec::new(), String::new());
    let mut last: Option<Span> = None;
    loop {
        let Token(kind, span) = lexer.next_token()?;
        let on_one_line = last.as_ref().is_some_and(|last| last.line == span.line);
        let after = |symbol| last.as_ref().is_some_and(|last| last.text() == symbol);
        match (kind, span.text()) {
            (TokenKind::Eof, _) => return Ok(calls),
            (TokenKind::Ident, word) if after(".") => {
                name += word;
                calls.extend(name.starts_with("data.").then(|| (name.clone(), span.line, false)));
            }
            (TokenKind::Ident, word) => name = word.into(),
            // `http["send"]` is `http.send`.
            (TokenKind::String | TokenKind::RawString, word) if after("[") => {
                name = format!("{name}.{word}")
            }
            (TokenKind::Symbol, ".") => name += ".",
            (TokenKind::Symbol, "[" | "]") => {}
            (TokenKind::Symbol, "(") if on_one_line && !name.is_empty() && !after("[") => {
                calls.push((std::mem::take(&mut name), span.line, true));
            }
            _ => name.clear(),
        }
        last = Some(span);
    }
}
