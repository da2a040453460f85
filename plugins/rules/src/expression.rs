//! The regular expression of `matches`.

use std::collections::BTreeSet;

use regex_lite::{Error, Regex};
use regex_syntax::ast::{Ast, RepetitionKind, parse::Parser};

use crate::{
    index::{Kind, Table},
    inserted,
};

pub struct Expression {
    regex: Regex,
    /// Every match holds one of these, in lower case. Looking for them is many times as fast as
    /// running the expression, and most texts have none.
    clues: Option<Box<Table<()>>>,
}

impl Expression {
    pub fn new(pattern: &str) -> Result<Self, Error> {
        let regex = Regex::new(pattern)?;
        let clues = Parser::new().parse(pattern).ok().as_ref().and_then(clues).map(|clues| {
            let (sorted, mut table): (BTreeSet<_>, _) = (inserted(clues), Table::default());
            sorted.iter().for_each(|clue| table.push(clue.as_bytes(), ()));
            Box::new(table)
        });
        Ok(Self { regex, clues })
    }

    pub fn as_str(&self) -> &str {
        self.regex.as_str()
    }

    pub fn is_match(&self, text: &str) -> bool {
        let has_clue = |clues: &Table<()>| {
            let mut found = Vec::new();
            clues.search(Kind::Part, text.to_ascii_lowercase().as_bytes(), &mut found);
            !found.is_empty()
        };
        self.clues.as_deref().is_none_or(has_clue) && self.regex.is_match(text)
    }
}

/// The character, if this part of an expression is a plain one.
pub fn character(part: &Ast) -> Option<char> {
    match part {
        Ast::Literal(literal) => Some(literal.c),
        _ => None,
    }
}

fn clues(ast: &Ast) -> Option<Vec<String>> {
    let of_run = |run: &[Ast]| {
        let text: String = run.iter().filter_map(character).collect();
        (!text.is_empty()).then(|| vec![text.to_ascii_lowercase()])
    };
    match ast {
        Ast::Literal(_) => of_run(std::slice::from_ref(ast)),
        Ast::Group(group) => clues(&group.ast),
        Ast::Repetition(own) if own.op.kind == RepetitionKind::OneOrMore => clues(&own.ast),
        Ast::Alternation(choices) => {
            choices.asts.iter().map(clues).collect::<Option<Vec<_>>>().map(|all| all.concat())
        }
        Ast::Concat(concat) => {
            let runs = concat.asts.split(|part| character(part).is_none()).filter_map(of_run);
            let others = concat.asts.iter().filter(|part| character(part).is_none());
            // The longer the shortest clue, the fewer texts have one.
            runs.chain(others.filter_map(clues)).max_by_key(|own| own.iter().map(String::len).min())
        }
        _ => None,
    }
}
