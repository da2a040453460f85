//! The settings' files, and the lines within them.

use std::fmt::Display;

use lockgate_policy::{File, Result, description::Location};
use miette::Diagnostic;
use serde_json::value::RawValue;

pub struct Source<'a> {
    pub path: &'a str,
    pub text: &'a str,
    lines: Lines,
}

/// The offset at which each line of a file ends.
#[derive(Clone)]
pub struct Lines(std::rc::Rc<[usize]>);

/// A policy's settings, by what each file is for.
#[derive(Default)]
pub struct Sources<'a> {
    pub policies: Vec<Source<'a>>,
    pub schemas: Vec<Source<'a>>,
    pub entities: Vec<Source<'a>>,
    pub links: Vec<Source<'a>>,
    pub request: Option<Source<'a>>,
}

impl<'a> Sources<'a> {
    pub fn read(settings: &'a [u8]) -> Result<Self> {
        let mut sources = Self::default();
        for file in File::all_in(settings)? {
            if file.path == ".package" {
                return Err(
                    "`package` is for Rego; Cedar's `namespace` goes in request.yaml".into()
                );
            }
            let text = file.text()?;
            let ends = text.match_indices('\n').map(|(offset, _)| offset).collect();
            let source = Source { path: file.path, text, lines: Lines(ends) };
            match file.path.rsplit('/').next().unwrap_or_default() {
                name if name.is_empty() || name.ends_with(".cedar") => {
                    sources.policies.push(source)
                }
                "entities.json" => sources.entities.push(source),
                "links.json" => sources.links.push(source),
                "request.yaml" => {
                    if let Some(first) = &sources.request {
                        let problem =
                            format!("expected one request.yaml, and {} is another", first.path);
                        return Err(source.error(1, problem).into());
                    }
                    sources.request = Some(source);
                }
                _ => sources.schemas.push(source),
            }
        }
        Ok(sources)
    }
}

impl<'a> Source<'a> {
    pub fn lines(&self) -> Lines {
        self.lines.clone()
    }

    pub fn location(&self, line: usize) -> Location {
        Location { file: self.path.into(), line }
    }

    pub fn error(&self, line: usize, problem: impl Display) -> String {
        error_at(&self.location(line), problem)
    }

    /// One of Cedar's errors about this file.
    pub fn diagnosis(&self, error: &dyn Diagnostic) -> String {
        let label = error.labels().and_then(|mut labels| labels.next());
        let hint = label.as_ref().and_then(|label| label.label()).map(|hint| format!(" ({hint})"));
        let text = explain(error) + &hint.unwrap_or_default();
        // An error in JSON gives its line only in words.
        let in_words = || text.split(" at line ").nth(1)?.split(' ').next()?.parse().ok();
        let line = label.map(|label| self.lines.at(label.offset())).or_else(in_words);
        self.error(line.unwrap_or(1), &text)
    }

    /// The items of a JSON list, each with its location.
    pub fn json_items(&self, what: &str) -> Result<Vec<(&'a str, Location)>, String> {
        let items: Vec<&RawValue> = serde_json::from_str(self.text).map_err(|error| {
            self.error(error.line().max(1), format!("expected a JSON list of {what}: {error}"))
        })?;
        let location = |item: &str| {
            self.location(self.lines.at(item.as_ptr().addr() - self.text.as_ptr().addr()))
        };
        Ok(items.into_iter().map(|item| (item.get(), location(item.get()))).collect())
    }
}

impl Lines {
    pub fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|end| *end < offset) + 1
    }
}

pub fn error_at(location: &Location, problem: impl Display) -> String {
    File { path: &location.file, bytes: &[] }.error(location.line, problem)
}

/// On one line, with its causes and its help.
pub fn explain(error: &dyn Diagnostic) -> String {
    let mut text = error.to_string();
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    for cause in causes.map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    if let Some(help) = error.help() {
        text = format!("{text}; {help}");
    }
    one_line(&text)
}

pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Fails with all of the problems, one to a line.
pub fn refuse(mut problems: Vec<String>) -> Result<(), String> {
    /// More would bury the first, which often causes the rest.
    const SHOWN_MAX: usize = 20;
    let mut seen = std::collections::BTreeSet::new();
    problems.retain(|problem| seen.insert(problem.clone()));
    problems.truncate(SHOWN_MAX);
    if problems.is_empty() { Ok(()) } else { Err(problems.join("\n")) }
}

/// The end of a message about a name that is not among `known`.
pub fn suggestion<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<S> = known.into_iter().collect();
    match lockgate_yaml::nearest(name, known.iter().map(AsRef::as_ref)) {
        Some(nearest) => format!("; did you mean `{nearest}`?"),
        None if known.is_empty() => String::new(),
        None => format!("; expected one of {}", listed(&known)),
    }
}

pub fn listed<S: AsRef<str>>(names: &[S]) -> String {
    const SHOWN_MAX: usize = 10;
    let shown: Vec<_> =
        names.iter().take(SHOWN_MAX).map(|name| format!("`{}`", name.as_ref())).collect();
    match names.len().saturating_sub(SHOWN_MAX) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
