//! Holds a document against a schema that has been checked.

mod by_type;

use super::{check, resolve};
use crate::{Number, Value, json};

/// References can lead in a circle, and the stack is small.
const DEPTH_MAX: usize = 200;

pub fn errors(schema: &Value, document: &Value) -> Result<Vec<Value>, String> {
    let start = Place {
        root: schema,
        draft: check::draft(schema),
        schema,
        value: document,
        path: "",
        depth: 0,
    };
    Ok(start.validate()?.errors)
}

#[derive(Default)]
struct Report {
    errors: Vec<Value>,
    /// When every alternative fails, OPA shows the errors of the one that scores highest.
    score: i64,
}

impl Report {
    fn merge(&mut self, other: Self) {
        self.errors.extend(other.errors);
        self.score += other.score;
    }

    fn is_valid(&self) -> bool {
        self.errors.is_empty()
    }
}

/// A part of the document, and a schema for it.
#[derive(Clone, Copy)]
struct Place<'a> {
    root: &'a Value,
    draft: Option<u8>,
    schema: &'a Value,
    value: &'a Value,
    path: &'a str,
    depth: usize,
}

type Validated<T = ()> = Result<T, String>;

impl<'a> Place<'a> {
    fn keyword(&self, name: &str) -> Option<&'a Value> {
        self.schema.field(name).filter(|_| check::is_in_draft(name, self.draft))
    }

    fn list(&self, name: &str) -> &'a [Value] {
        self.keyword(name).and_then(Value::as_array).unwrap_or_default()
    }

    fn entries(&self, name: &str) -> impl Iterator<Item = (&'a Value, &'a Value)> {
        self.keyword(name).and_then(Value::as_object).into_iter().flatten()
    }

    fn field(&self) -> &str {
        self.path.strip_prefix('.').unwrap_or("(Root)")
    }

    fn fail(&self, report: &mut Report, kind: &str, description: &str) {
        let error = format!("{}: {description}", self.field());
        let parts =
            [("type", kind), ("field", self.field()), ("desc", description), ("error", &error)];
        report.merge(Report { errors: vec![Value::object(parts)], score: -2 });
    }

    fn against(&self, schema: &Value) -> Validated<Report> {
        Place { schema, depth: self.depth + 1, ..*self }.validate()
    }

    fn child(&self, key: &str, value: &Value, schema: &Value) -> Validated<Report> {
        Place { value, path: &format!("{}.{key}", self.path), ..*self }.against(schema)
    }

    fn validate(&self) -> Validated<Report> {
        if self.depth > DEPTH_MAX {
            return Err(format!("schemas apply within each other more than {DEPTH_MAX} deep"));
        }
        if let Some(reference) = self.keyword("$ref").and_then(Value::as_str) {
            return self.against(resolve(self.root, reference)?);
        }
        let mut report = Report::default();
        if *self.schema == false.into() {
            self.fail(&mut report, "false", "False always fails validation");
        }
        if self.schema.as_bool().is_some() || !self.has_type(&mut report) {
            return Ok(report);
        }
        self.combinations(&mut report)?;
        match self.value {
            Value::Number(number) => self.number(&mut report, number),
            Value::Array(items) => self.array(&mut report, items)?,
            Value::Object(entries) => self.object(&mut report, entries)?,
            _ => {}
        }
        self.constants(&mut report);
        if let Some(text) = self.value.as_str() {
            self.string(&mut report, text)?;
        }
        for (name, schema) in self.entries("properties") {
            if let Some(value) = self.value.as_object().and_then(|entries| entries.get(name)) {
                report.merge(self.child(text(name), value, schema)?);
            }
        }
        report.score += if matches!(self.value, Value::Null | Value::Bool(_)) { 3 } else { 4 };
        Ok(report)
    }

    fn has_type(&self, report: &mut Report) -> bool {
        let Some(types) = self.keyword("type") else { return true };
        let types: Vec<_> =
            types.as_array().unwrap_or(std::slice::from_ref(types)).iter().map(text).collect();
        let is_integer = self.value.as_number().is_some_and(Number::is_integer);
        let given = if is_integer { "integer" } else { self.value.type_name() };
        let fits =
            types.is_empty() || types.contains(&given) || types.contains(&self.value.type_name());
        if !fits {
            let expected =
                if let [only] = types[..] { only.into() } else { format!("[{}]", types.join(",")) };
            self.fail(
                report,
                "invalid_type",
                &format!("Invalid type. Expected: {expected}, given: {given}"),
            );
        }
        fits
    }

    fn combinations(&self, report: &mut Report) -> Validated {
        let each = |name| {
            self.list(name).iter().map(|schema| self.against(schema)).collect::<Validated<Vec<_>>>()
        };
        let passes = |reports: &[Report]| reports.iter().filter(|report| report.is_valid()).count();
        let (any, one, all) = (each("anyOf")?, each("oneOf")?, each("allOf")?);
        if !any.is_empty() && passes(&any) == 0 {
            self.fail(report, "number_any_of", "Must validate at least one schema (anyOf)");
            report.merge(nearest_miss(any));
        }
        if !one.is_empty() && passes(&one) != 1 {
            self.fail(report, "number_one_of", "Must validate one and only one schema (oneOf)");
            report.merge(if passes(&one) == 0 { nearest_miss(one) } else { Report::default() });
        }
        let misses_one = passes(&all) != all.len();
        all.into_iter().for_each(|part| report.merge(part));
        if misses_one {
            self.fail(report, "number_all_of", "Must validate all the schemas (allOf)");
        }
        if let Some(schema) = self.keyword("not")
            && self.against(schema)?.is_valid()
        {
            self.fail(report, "number_not", "Must not validate the schema (not)");
        }
        self.dependencies(report)?;
        let Some(condition) = self.keyword("if") else { return Ok(()) };
        let (branch, was) =
            if self.against(condition)?.is_valid() { ("then", "was") } else { ("else", "was not") };
        if let Some(outcome) =
            self.keyword(branch).map(|schema| self.against(schema)).transpose()?
            && !outcome.is_valid()
        {
            self.fail(
                report,
                &format!("condition_{branch}"),
                &format!("Must validate \"{branch}\" as \"if\" {was} valid"),
            );
            report.merge(outcome);
        }
        Ok(())
    }

    fn dependencies(&self, report: &mut Report) -> Validated {
        let has = |name: &Value| self.value.field(text(name)).is_some();
        for (_, needed) in self.entries("dependencies").filter(|(name, _)| has(name)) {
            match needed.as_array() {
                Some(names) => names.iter().filter(|name| !has(name)).for_each(|name| {
                    self.fail(
                        report,
                        "missing_dependency",
                        &format!("Has a dependency on {}", text(name)),
                    );
                }),
                None => report.merge(self.against(needed)?),
            }
        }
        Ok(())
    }

    fn constants(&self, report: &mut Report) {
        if let Some(only) = self.keyword("const").filter(|only| *only != self.value) {
            self.fail(
                report,
                "const",
                &format!("{} does not match: {}", self.field(), shown(only)),
            );
        }
        let allowed = self.list("enum");
        if !allowed.is_empty() && !allowed.contains(self.value) {
            let allowed: Vec<_> = allowed.iter().map(shown).collect();
            self.fail(
                report,
                "enum",
                &format!("{} must be one of the following: {}", self.field(), allowed.join(", ")),
            );
        }
    }
}

/// The first of the highest score.
fn nearest_miss(reports: Vec<Report>) -> Report {
    reports.into_iter().min_by_key(|report| -report.score).unwrap_or_default()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn shown(value: &Value) -> String {
    match value.as_number() {
        Some(number) => number.decimal().normalized().to_plain_string(),
        None => json::to_string(value),
    }
}
