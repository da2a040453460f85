//! The keywords that apply to one type of value.

use std::{cmp::Ordering, collections::BTreeMap};

use bigdecimal::Zero;

use super::{Place, Report, Validated, nearest_miss, text};
use crate::{
    Number, Value,
    builtins::{regex, schema::formats},
    number::float,
};

impl Place<'_> {
    pub(super) fn number(&self, report: &mut Report, number: &Number) {
        let shown = |bound: &Number| float::general(bound.to_f64(), None);
        if let Some(step) = self.keyword("multipleOf").and_then(Value::as_number)
            && !(number.decimal() % step.decimal()).is_zero()
        {
            self.fail(report, "multiple_of", &format!("Must be a multiple of {}", shown(step)));
        }
        for (inclusive, exclusive, side, kind, words) in [
            ("maximum", "exclusiveMaximum", Ordering::Less, "number_lt", "less than"),
            ("minimum", "exclusiveMinimum", Ordering::Greater, "number_gt", "greater than"),
        ] {
            let (inclusive, exclusive) = match (self.keyword(inclusive), self.keyword(exclusive)) {
                (bound, Some(Value::Bool(true))) => (None, bound),
                bounds => bounds,
            };
            if let Some(bound) = inclusive
                .and_then(Value::as_number)
                .filter(|bound| number.cmp(bound) == side.reverse())
            {
                self.fail(
                    report,
                    &format!("{kind}e"),
                    &format!("Must be {words} or equal to {}", shown(bound)),
                );
            }
            if let Some(bound) =
                exclusive.and_then(Value::as_number).filter(|bound| number.cmp(bound) != side)
            {
                self.fail(report, kind, &format!("Must be {words} {}", shown(bound)));
            }
        }
    }

    /// The bound that `size` breaks, of `minItems` and `maxItems` or their like.
    fn size(&self, of: &str, size: usize) -> impl Iterator<Item = (&'static str, i64)> {
        let bound = |side| Some((side, self.keyword(&format!("{side}{of}"))?.as_i64()?));
        let (least, most) = (bound("min"), bound("max"));
        let size = size as i64;
        least
            .filter(|(_, least)| size < *least)
            .into_iter()
            .chain(most.filter(|(_, most)| size > *most))
    }

    pub(super) fn string(&self, report: &mut Report, string: &str) -> Validated {
        if let Some(format) = self.keyword("format").map(text)
            && !formats::has_format(string, format)
        {
            self.fail(report, "format", &format!("Does not match format '{format}'"));
        }
        for (side, bound) in self.size("Length", string.chars().count()) {
            let (kind, words) =
                if side == "min" { ("string_gte", "greater") } else { ("string_lte", "less") };
            self.fail(
                report,
                kind,
                &format!("String length must be {words} than or equal to {bound}"),
            );
        }
        if let Some(pattern) = self.keyword("pattern").map(text)
            && !regex::compile(pattern)?.is_match(string)
        {
            self.fail(report, "pattern", &format!("Does not match pattern '{pattern}'"));
        }
        Ok(())
    }

    pub(super) fn array(&self, report: &mut Report, items: &[Value]) -> Validated {
        let (tuple, more) = (self.list("items"), self.keyword("additionalItems"));
        for (at, item) in items.iter().enumerate() {
            let schema = match self.keyword("items") {
                Some(Value::Array(_)) if tuple.is_empty() => None,
                Some(Value::Array(_)) => {
                    tuple.get(at).or(more.filter(|more| more.as_bool().is_none()))
                }
                each => each,
            };
            if let Some(schema) = schema {
                report.merge(self.child(&at.to_string(), item, schema)?);
            }
        }
        if (1..items.len()).contains(&tuple.len()) && more == Some(&false.into()) {
            self.fail(report, "array_no_additional_items", "No additional items allowed on array");
        }
        for (side, bound) in self.size("Items", items.len()) {
            self.fail(
                report,
                &format!("array_{side}_items"),
                &format!("Array must have {} {bound} items", at_limit(side)),
            );
        }
        let mut seen = BTreeMap::new();
        for (at, item) in
            items.iter().enumerate().filter(|_| self.keyword("uniqueItems") == Some(&true.into()))
        {
            if let Some(earlier) = seen.insert(item, at) {
                self.fail(report, "unique", &format!("array items[{earlier},{at}] must be unique"));
            }
        }
        if let Some(schema) = self.keyword("contains") {
            let tries = items
                .iter()
                .enumerate()
                .map(|(at, item)| self.child(&at.to_string(), item, schema));
            let tries = tries.collect::<Validated<Vec<_>>>()?;
            if !tries.iter().any(Report::is_valid) {
                self.fail(report, "contains", "At least one of the items must match");
                report.merge(nearest_miss(tries));
            }
        }
        Ok(())
    }

    pub(super) fn object(
        &self,
        report: &mut Report,
        entries: &BTreeMap<Value, Value>,
    ) -> Validated {
        for (side, bound) in self.size("Properties", entries.len()) {
            self.fail(
                report,
                &format!("array_{side}_properties"),
                &format!("Must have {} {bound} properties", at_limit(side)),
            );
        }
        for name in self.list("required") {
            match entries.get(name) {
                Some(_) => report.score += 1,
                None => self.fail(report, "required", &format!("{} is required", text(name))),
            }
        }
        for (name, value) in entries {
            self.unlisted_property(report, text(name), value)?;
        }
        let Some(schema) = self.keyword("propertyNames") else { return Ok(()) };
        for name in entries.keys() {
            let outcome = Place { value: name, ..*self }.against(schema)?;
            if !outcome.is_valid() {
                self.fail(
                    report,
                    "invalid_property_name",
                    &format!("Property name of \"{}\" does not match", text(name)),
                );
                report.merge(outcome);
            }
        }
        Ok(())
    }

    fn unlisted_property(&self, report: &mut Report, name: &str, value: &Value) -> Validated {
        let mut is_known =
            self.keyword("properties").is_some_and(|listed| listed.field(name).is_some());
        for (pattern, schema) in self.entries("patternProperties") {
            if regex::compile(text(pattern))?.is_match(name) {
                is_known = true;
                report.merge(self.child(name, value, schema)?);
                report.score += 1;
            }
        }
        match self.keyword("additionalProperties").filter(|_| !is_known) {
            Some(Value::Bool(false)) => {
                self.fail(
                    report,
                    "additional_property_not_allowed",
                    &format!("Additional property {name} is not allowed"),
                );
            }
            Some(schema) => report.merge(self.child(name, value, schema)?),
            None => {}
        }
        Ok(())
    }
}

fn at_limit(side: &str) -> &'static str {
    if side == "min" { "at least" } else { "at most" }
}
