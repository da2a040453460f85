//! What an index is asked about, and which keys that has.

use std::ops::Range;

use lockgate_policy::{Facts, facts::Command};
use serde_json::Value;

use super::{
    key::{Key, Kind, Root, Source, Step},
    table::Table,
    values,
};
use crate::{
    Case,
    logic::{Match, Never},
    patterns,
};

/// A `Match` is how surely an item has to match for it to be of interest.
pub enum Subject<'s> {
    Call(&'s Case<'s, 's>, Match),
    Tool(&'s str),
    /// By its index in the facts, as a path is.
    Command(&'s Facts, usize),
    Path(&'s Case<'s, 's>, usize, Match),
    Host(&'s str),
    Keys(&'s [Key]),
}

impl Subject<'_> {
    /// The positions in `table` of the keys that it has.
    pub(super) fn look_up<V>(&self, source: &Source, kind: Kind, table: &Table<V>) -> Vec<usize> {
        let mut found = Vec::new();
        match self.search(source, kind, table, &mut found) {
            Some(()) => found,
            None => table.positions().collect(),
        }
    }

    /// `None` if no key can be ruled out.
    fn search<V>(
        &self,
        source: &Source,
        kind: Kind,
        table: &Table<V>,
        found: &mut Vec<usize>,
    ) -> Option<()> {
        let mut search = |text: &str| table.search(kind, text.as_bytes(), found);
        match (source, self) {
            (_, Self::Keys(keys)) => {
                let own = keys.iter().filter(|key| (&key.source, key.kind) == (source, kind));
                found.extend(own.filter_map(|key| table.equal(&key.bytes)));
            }
            (Source::Tool, Self::Tool(text)) | (Source::Host, Self::Host(text)) => search(text),
            (Source::Tool, Self::Call(case, _)) => search(case.call.tool()),
            (Source::ArgumentName, Self::Call(case, _)) => {
                case.arguments()?.as_object()?.keys().for_each(|name| search(name));
            }
            (Source::Value(route), _) => {
                self.search_values(&route.0, &route.1, kind, table, found)?
            }
            (Source::Effect, _) => {
                if let Self::Call(case, _) = self {
                    case.facts.effects.iter().for_each(|effect| search(effect));
                }
                self.commands()?.iter().flat_map(|own| &own.effects).for_each(|own| search(own));
            }
            (Source::Program, _) => {
                for Command { name, words, .. } in self.commands()? {
                    let written = words.first().map(String::as_str);
                    name.split(' ').take(1).chain(written).for_each(&mut search);
                }
            }
            (Source::Word, _) => {
                for Command { name, words, operands, flags, .. } in self.commands()? {
                    let rest = [words, operands, flags].into_iter().flatten().map(String::as_str);
                    name.split(' ').skip(1).chain(rest).for_each(&mut search);
                }
            }
            (Source::Host, Self::Call(case, _)) => {
                case.facts.urls.iter().for_each(|url| search(&url.host));
            }
            (Source::Host, Self::Command(facts, index)) => {
                let urls = facts.urls.iter().filter(|url| url.command == Some(*index));
                urls.for_each(|url| search(&url.host));
            }
            (Source::Path, Self::Call(case, enough)) => {
                search_paths(case, 0..case.facts.paths.len(), *enough, kind, table, found);
            }
            (Source::Path, Self::Path(case, index, enough)) => {
                search_paths(case, *index..index + 1, *enough, kind, table, found);
            }
            _ => return None,
        }
        Some(())
    }

    fn search_values<V>(
        &self,
        root: &Root,
        steps: &[Step],
        kind: Kind,
        table: &Table<V>,
        found: &mut Vec<usize>,
    ) -> Option<()> {
        let mut search = |value: &Value| values::search(value, steps, kind, table, found);
        let list = |texts: &[String]| Value::from_iter(texts.iter().cloned());
        match (root, self) {
            (Root::Tool, Self::Call(case, _)) => search(&case.call.tool().into()),
            (Root::Arguments, Self::Call(case, _)) => search(case.arguments()?),
            (Root::Attribute(name), Self::Call(case, _)) => {
                case.context.attribute(name).map_or(Some(()), |text| search(&text.into()))
            }
            (Root::Operands, _) => {
                self.commands()?.iter().try_for_each(|own| search(&list(&own.operands)))
            }
            (Root::Words, _) => {
                self.commands()?.iter().try_for_each(|own| search(&list(&own.words)))
            }
            _ => None,
        }
    }

    fn commands(&self) -> Option<&[Command]> {
        match self {
            Self::Call(case, _) => Some(&case.facts.commands),
            Self::Command(facts, index) => facts.commands.get(*index..=*index),
            _ => None,
        }
    }
}

/// Each pattern is filed twice. One path finds it by its spelling, and one that stands for many
/// finds it by asking the host about ever smaller groups of patterns.
fn search_paths<V>(
    case: &Case<'_, '_>,
    indexes: Range<usize>,
    enough: Match,
    kind: Kind,
    table: &Table<V>,
    found: &mut Vec<usize>,
) {
    let is_by_spelling =
        |index: &usize| patterns::goes_by_spelling(&case.facts.paths[*index], enough);
    if kind != Kind::Pattern {
        for path in indexes.filter(is_by_spelling).map(|index| &case.facts.paths[index]) {
            for text in path.through.iter().chain([&path.path]) {
                table.search(kind, patterns::spelling(text).as_bytes(), found);
            }
        }
        return;
    }
    let wide: Vec<_> = indexes.filter(|index| !is_by_spelling(index)).collect();
    let rules_out = |start: &[u8]| {
        patterns::covering(start)
            .is_some_and(|all| wide.iter().all(|index| case.match_path(&all, *index) == Never))
    };
    if !wide.is_empty() {
        table.narrow(rules_out, found);
    }
}
