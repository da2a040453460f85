//! Operators, references, calls and collections.

use std::collections::BTreeSet;

use super::{
    lexer::Kind,
    parser::{Parsed, Parser},
};
use crate::{
    Value,
    ast::{Term, TermKind},
};

/// How tightly the comparisons bind. Every other operator but `in` binds more tightly.
const RELATION: u8 = 1;

/// Whether `|` is the union of sets, or ends the head of a comprehension.
#[derive(Clone, Copy, PartialEq)]
enum Bar {
    Union,
    Ends,
}

impl Parser<'_> {
    /// Any term, `key, value in collection` included.
    pub fn expression(&mut self) -> Parsed<Term> {
        let mut left = self.relation()?;
        if self.accept(",") {
            let value = self.relation()?;
            self.expect("in")?;
            left = infix("internal.member_3", vec![left, value, self.relation()?]);
        }
        self.membership(left, Bar::Union)
    }

    /// A term with no `in`.
    pub fn relation(&mut self) -> Parsed<Term> {
        self.binary(RELATION, Bar::Union)
    }

    /// A term that a comma ends.
    fn item(&mut self, bar: Bar) -> Parsed<Term> {
        let left = self.binary(RELATION, bar)?;
        self.membership(left, bar)
    }

    fn membership(&mut self, mut left: Term, bar: Bar) -> Parsed<Term> {
        let nesting = self.nesting;
        while self.accept("in") {
            self.deepen()?;
            left = infix("internal.member_2", vec![left, self.binary(RELATION, bar)?]);
        }
        self.nesting = nesting;
        Ok(left)
    }

    /// The current operator's built-in, and how tightly it binds.
    pub fn operator(&self) -> Option<(&'static str, u8)> {
        Some(match self.token.text {
            "==" => ("equal", RELATION),
            "!=" => ("neq", RELATION),
            "<" => ("lt", RELATION),
            "<=" => ("lte", RELATION),
            ">" => ("gt", RELATION),
            ">=" => ("gte", RELATION),
            "|" => ("or", 2),
            "&" => ("and", 3),
            "+" => ("plus", 4),
            "-" => ("minus", 4),
            "*" => ("mul", 5),
            "/" => ("div", 5),
            "%" => ("rem", 5),
            _ => return None,
        })
    }

    fn binary(&mut self, loosest: u8, bar: Bar) -> Parsed<Term> {
        let nesting = self.nesting;
        let mut left = self.operand()?;
        while let Some((name, tightness)) = self.operator()
            && tightness >= loosest
            && (name != "or" || bar == Bar::Union)
        {
            self.advance();
            self.deepen()?;
            left = infix(name, vec![left, self.binary(tightness + 1, bar)?]);
        }
        self.nesting = nesting;
        Ok(left)
    }

    /// A term with no infix operator.
    pub fn operand(&mut self) -> Parsed<Term> {
        self.deepen()?;
        let line = self.token.line;
        let atom = Term { line, kind: self.atom()? };
        let mut term = self.reference(atom)?;
        if self.token.is_adjacent && self.is_at("(") {
            let Some(name) = term.as_names().map(|names| names.join(".")) else {
                return Err(self.error(line, "expected a function's name before `(`"));
            };
            self.advance();
            let kind = match self.list(")")? {
                none if none.is_empty() && name == "set" => {
                    TermKind::Constant(BTreeSet::new().into())
                }
                arguments => TermKind::Call { name, arguments, is_infix: false },
            };
            term = self.reference(Term { line, kind })?;
        }
        self.nesting -= 1;
        Ok(term)
    }

    fn reference(&mut self, head: Term) -> Parsed<Term> {
        let keys = self.keys()?;
        if keys.is_empty() {
            return Ok(head);
        }
        Ok(Term { line: head.line, kind: TermKind::Ref(Box::new(head), keys) })
    }

    /// Any number of `.name` and `[term]`.
    pub fn keys(&mut self) -> Parsed<Vec<Term>> {
        let (mut keys, nesting) = (Vec::new(), self.nesting);
        while self.token.is_adjacent && (self.is_at("[") || self.is_at(".")) {
            self.deepen()?;
            if self.accept("[") {
                keys.push(self.expression()?);
                self.expect("]")?;
            } else {
                self.advance();
                if self.token.kind != Kind::Word || !self.token.is_adjacent {
                    return Err(self.expected("a name right after `.`"));
                }
                let word = self.advance();
                keys.push(Term { line: word.line, kind: TermKind::Constant(word.text.into()) });
            }
        }
        self.nesting = nesting;
        Ok(keys)
    }

    fn atom(&mut self) -> Parsed<TermKind> {
        let line = self.token.line;
        let kind = self.token.kind;
        Ok(match kind {
            Kind::Number => self.number("")?,
            Kind::String | Kind::RawString => TermKind::Constant(self.string()?),
            Kind::TemplateStart => self.template()?,
            _ if self.accept("null") => TermKind::Constant(Value::Null),
            _ if self.accept("true") => TermKind::Constant(true.into()),
            _ if self.accept("false") => TermKind::Constant(false.into()),
            _ if self.accept("[") => self.array()?,
            _ if self.accept("{") => self.set_or_object()?,
            _ if self.accept("(") => {
                let inner = self.expression()?;
                self.expect(")")?;
                inner.kind
            }
            _ if self.accept("-") => match self.token.kind {
                Kind::Number => self.number("-")?,
                _ => {
                    let zero = Term { line, kind: TermKind::Constant(0.into()) };
                    infix("minus", vec![zero, self.operand()?]).kind
                }
            },
            _ => TermKind::Var(self.name("a value")?),
        })
    }

    fn number(&mut self, sign: &str) -> Parsed<TermKind> {
        let token = self.advance();
        let zero = if token.text.starts_with('.') { "0" } else { "" };
        match [sign, zero, token.text].concat().parse() {
            Ok(number) => Ok(TermKind::Constant(Value::Number(number))),
            Err(_) => Err(self.error(token.line, "this number is too long or too large")),
        }
    }

    /// Terms parted by commas up to `close`, which is consumed.
    pub fn list(&mut self, close: &str) -> Parsed<Vec<Term>> {
        if self.accept(close) {
            return Ok(Vec::new());
        }
        let first = self.item(Bar::Union)?;
        self.rest_of_list(first, close)
    }

    fn rest_of_list(&mut self, first: Term, close: &str) -> Parsed<Vec<Term>> {
        let mut items = vec![first];
        while self.has_more(close)? {
            items.push(self.item(Bar::Union)?);
        }
        Ok(items)
    }

    fn has_more(&mut self, close: &str) -> Parsed<bool> {
        match (self.accept(","), self.accept(close)) {
            (false, false) => Err(self.expected(&format!("`,` or `{close}`"))),
            (_, is_closed) => Ok(!is_closed),
        }
    }

    fn array(&mut self) -> Parsed<TermKind> {
        if self.accept("]") {
            return Ok(array(Vec::new()));
        }
        let start = self.token;
        let first = self.item(Bar::Ends)?;
        if !self.accept("|") {
            return self.rest_of_list(first, "]").map(array);
        }
        match self.attempt(|parser| parser.body("]")) {
            Ok(body) => Ok(TermKind::ArrayComprehension(Box::new(first), body)),
            Err(error) => self.reread(start, error, |parser| parser.list("]").map(array)),
        }
    }

    fn set_or_object(&mut self) -> Parsed<TermKind> {
        if self.accept("}") {
            return Ok(object(Vec::new()));
        }
        let start = self.token;
        let first = self.item(Bar::Ends)?;
        if self.accept(":") {
            return self.object(first);
        }
        if !self.accept("|") {
            return self.rest_of_list(first, "}").map(set);
        }
        match self.attempt(|parser| parser.body("}")) {
            Ok(body) => Ok(TermKind::SetComprehension(Box::new(first), body)),
            Err(error) => self.reread(start, error, |parser| parser.list("}").map(set)),
        }
    }

    fn object(&mut self, key: Term) -> Parsed<TermKind> {
        let start = self.token;
        let value = self.item(Bar::Ends)?;
        if !self.accept("|") {
            return self.rest_of_object((key, value));
        }
        match self.attempt(|parser| parser.body("}")) {
            Ok(body) => Ok(TermKind::ObjectComprehension(Box::new((key, value)), body)),
            Err(error) => self.reread(start, error, |parser| {
                let value = parser.item(Bar::Union)?;
                parser.rest_of_object((key, value))
            }),
        }
    }

    fn rest_of_object(&mut self, first: (Term, Term)) -> Parsed<TermKind> {
        let mut entries = vec![first];
        while self.has_more("}")? {
            let key = self.item(Bar::Union)?;
            self.expect(":")?;
            entries.push((key, self.item(Bar::Union)?));
        }
        Ok(object(entries))
    }
}

fn infix(name: &str, arguments: Vec<Term>) -> Term {
    let line = arguments[0].line;
    Term { line, kind: TermKind::Call { name: name.into(), arguments, is_infix: true } }
}

fn constants(items: &[Term]) -> Option<Vec<Value>> {
    items.iter().map(|item| item.as_constant().cloned()).collect()
}

fn array(items: Vec<Term>) -> TermKind {
    constants(&items).map_or(TermKind::Array(items), |values| TermKind::Constant(values.into()))
}

fn set(items: Vec<Term>) -> TermKind {
    constants(&items).map_or(TermKind::Set(items), |values| TermKind::Constant(Value::set(values)))
}

fn object(entries: Vec<(Term, Term)>) -> TermKind {
    let constant = |(key, value): &(Term, Term)| {
        Some((key.as_constant()?.clone(), value.as_constant()?.clone()))
    };
    match entries.iter().map(constant).collect::<Option<Vec<_>>>() {
        Some(values) => TermKind::Constant(Value::object(values)),
        None => TermKind::Object(entries),
    }
}
