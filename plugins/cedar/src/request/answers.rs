//! The answers to request.yaml's questions, as parts of the context.

use std::collections::{BTreeMap, BTreeSet};

use cedar_policy_core::ast::Value;
use lockgate_policy::{EarlierCalls, Origin, Provenance, Result};
use smol_str::SmolStr;

use super::{
    Builder,
    arguments::{self, Converter, Position},
    parts::texts,
};
use crate::{
    access::Wanted,
    questions::{Expected, Kind, Query, Question},
    source::listed,
};

impl Builder<'_, '_> {
    /// Asks only the questions that some policy reads for this tool.
    pub(super) fn answers(&mut self, part: &'static str, wanted: &Wanted) -> Result<Value> {
        let (project, json, mut record) = (self.project, self.call.arguments_json(), Vec::new());
        for question in project.mapping.questions_under(part) {
            let Some(wanted) = wanted.get(&question.name) else { continue };
            let keys: Vec<SmolStr> = vec![part.into(), question.name.as_str().into()];
            let answer = match question.fits(|path| arguments::find_all(json, path).is_some()) {
                true => self.answer(question, wanted, &keys)?,
                false => None,
            };
            match answer {
                Some(answer) => record.push((question.name.as_str(), answer)),
                None => self.gaps.absent.push((keys, unanswered(question))),
            }
        }
        Ok(Value::record(record, None))
    }

    /// What a result holds, of which only the wanted parts are fetched.
    pub(super) fn result(&mut self, wanted: &Wanted) -> Value {
        let (context, mut record) = (&*self.context, BTreeMap::new());
        record.insert("failed", context.result_failed().into());
        if let Some(wanted) = wanted.get("value") {
            let at = &mut Position::under(&["result".into()], "value");
            let converter = Converter::untyped(context, "the result's field");
            let value = converter.convert(context.result_json().trim(), wanted, at, &mut self.gaps);
            record.extend(value.map(|value| ("value", value)));
        }
        if let Some(wanted) = wanted.get("found") {
            let named = self.project.mapping.selectors.iter();
            let counts = named.filter(|own| wanted.get(&own.name).is_some()).map(|own| {
                let counts = own.selectors.iter().map(|one| context.count_in_result(one));
                (own.name.as_str(), Value::from(counts.map(i64::from).sum::<i64>()))
            });
            record.insert("found", Value::record(counts, None));
        }
        Value::record(record, None)
    }

    /// None if the run lacks the attribute that it is about.
    fn answer(
        &mut self,
        question: &Question,
        wanted: &Wanted,
        keys: &[SmolStr],
    ) -> Result<Option<Value>> {
        let json = self.call.arguments_json();
        let found = question.arguments.iter().filter_map(|path| arguments::find_all(json, path));
        let found: Vec<&str> = found.flatten().collect();
        let scalars = || found.iter().flat_map(|json| arguments::scalars(json));
        Ok(Some(match &question.kind {
            Kind::Lookup { table, attribute: Some(name) } => {
                let Some(key) = self.context.attribute(name) else { return Ok(None) };
                self.lookup(table, [key].into(), true, wanted, keys)
            }
            Kind::Lookup { table, .. } => {
                let is_single = matches!(&question.arguments[..], [path] if !path.contains(&"*".into()))
                    && !found.iter().any(|json| json.starts_with(['[', '{']));
                self.lookup(table, scalars().collect(), is_single, wanted, keys)
            }
            Kind::History(query) => {
                let answer = self.context.history_json(&query_json(query, json));
                i64::try_from(serde_json::from_str::<EarlierCalls>(&answer)?.count)?.into()
            }
            Kind::Origins { is_within, from } => {
                let all = match is_within {
                    true => self.context.origins_in(&scalars().collect::<Vec<_>>().join("\n"))?,
                    false => {
                        let values: BTreeSet<_> = scalars().collect();
                        values.iter().map(|one| self.context.origin(one)).collect::<Result<_>>()?
                    }
                };
                texts(all.iter().map(|one| origin_word(one, from)))
            }
            Kind::Private => {
                let all = format!("[{}]", found.join(","));
                (!self.context.private_values(&all)?.is_empty()).into()
            }
        }))
    }

    fn lookup(
        &mut self,
        table: &str,
        values: BTreeSet<String>,
        is_single: bool,
        wanted: &Wanted,
        keys: &[SmolStr],
    ) -> Value {
        let rows = values.iter().map(|key| (key, self.context.lookup_json(table, key)));
        let (listed, unlisted): (Vec<_>, Vec<_>) = rows.partition(|(_, row)| row.is_some());
        let mut record = BTreeMap::from([
            ("listed", texts(listed.iter().map(|(key, _)| key))),
            ("unlisted", texts(unlisted.iter().map(|(key, _)| key))),
        ]);
        if !is_single {
            // `found` would have to mean either any or all, and a policy could need each.
            for name in ["found", "row"] {
                let why = format!(
                    "`{name}` is for one key, and this lookup has a list; use `listed` or `unlisted`"
                );
                record.insert(name, self.gaps.unreadable(&Position::under(keys, name).keys, why));
            }
            return Value::record(record, None);
        }
        record.insert("found", (!listed.is_empty()).into());
        let mut at = Position::under(keys, "row");
        match (listed.first(), wanted.get("row")) {
            (Some((_, Some(row))), Some(wanted)) => {
                let converter = Converter::untyped(self.context, "the row's field");
                let row = converter.convert(row, wanted, &mut at, &mut self.gaps);
                record.extend(row.map(|row| ("row", row)));
            }
            (None, _) => {
                let why = format!("the table `{table}` has no such row; test `found` first");
                self.gaps.absent.push((at.keys, why));
            }
            _ => {}
        }
        Value::record(record, None)
    }
}

fn unanswered(question: &Question) -> String {
    let paths: Vec<_> = question.arguments.iter().map(|path| path.join(".")).collect();
    let needed = match &question.kind {
        Kind::Lookup { attribute: Some(name), .. } => format!("the run's attribute `{name}`"),
        _ => format!("the argument {}", listed(&paths)),
    };
    let (path, Question { part, name, .. }) = (question.path(), question);
    format!(
        "`{path}` needs {needed}; if that may be missing, test `context.{part} has {name}` first"
    )
}

/// Put together as text, so that a number among the call's arguments stays exact.
fn query_json(query: &Query, call: &str) -> String {
    let object = |expected: &BTreeMap<String, Expected>| {
        let members = expected.iter().map(|(path, value)| {
            let value = match value {
                Expected::Json(json) => json,
                Expected::Argument(path) => arguments::find(call, path).unwrap_or("null"),
            };
            format!("{}:{value}", serde_json::json!(path))
        });
        format!("{{{}}}", members.collect::<Vec<_>>().join(","))
    };
    let members = [
        (!query.tools.is_empty()).then(|| ("tools", serde_json::json!(query.tools).to_string())),
        (!query.outcomes.is_empty())
            .then(|| ("outcomes", serde_json::json!(query.outcomes).to_string())),
        query.within_seconds.map(|seconds| ("within_seconds", seconds.to_string())),
        (!query.arguments.is_empty()).then(|| ("arguments", object(&query.arguments))),
        (!query.result.is_empty()).then(|| ("result", object(&query.result))),
        query.or_without_fields.then(|| ("or_without_fields", "true".into())),
        Some(("limit", "0".into())),
    ];
    let members = members.into_iter().flatten().map(|(key, json)| format!("\"{key}\":{json}"));
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}

fn origin_word(provenance: &Provenance, from: &[String]) -> &'static str {
    let is_named = provenance.sources.iter().any(|source| {
        from.contains(&source.tool) || from.contains(&format!("{}.{}", source.tool, source.field))
    });
    match provenance.origin {
        Origin::Intent => "intent",
        Origin::Trusted if from.is_empty() || is_named => "trusted",
        Origin::Trusted | Origin::Untrusted => "untrusted",
        Origin::Nowhere => "nowhere",
    }
}
