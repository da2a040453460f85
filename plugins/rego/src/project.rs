//! The files of a policy's settings: its modules, its tests and its data.

use std::collections::BTreeSet;

use lockgate_policy::{File, Result, description};
use rego_engine::{Error, Location, Value, ast::Module};

use crate::{data, stand_ins};

/// More would bury the first, which often causes the rest.
const PROBLEMS_SHOWN_MAX: usize = 20;

pub struct Source {
    /// Empty if the settings are this one file.
    pub path: String,
    pub text: String,
}

pub struct Project {
    /// The `file` of a module or a location is an index into these, or past them for Lockgate's own.
    pub sources: Vec<Source>,
    pub modules: Vec<Module>,
    pub data: Value,
    /// The package that bundle.toml names.
    pub package: Option<String>,
}

impl Project {
    pub fn read(settings: &[u8]) -> Result<Self> {
        let data = Value::object::<Value, Value>([]);
        let mut project = Self { sources: Vec::new(), modules: Vec::new(), data, package: None };
        let mut problems = BTreeSet::new();
        for file in File::all_in(settings)? {
            let (text, index) = (file.text()?, project.sources.len());
            if file.path == ".package" {
                project.package = Some(text.trim().into());
                continue;
            }
            project.sources.push(Source { path: file.path.into(), text: text.into() });
            if file.path.is_empty() || file.path.ends_with(".rego") {
                match rego_engine::parse(index, text) {
                    Ok(module) => project.modules.push(module),
                    Err(error) => problems.extend([located(error)]),
                }
            } else if let Err((line, problem)) = data::add(&mut project.data, file.path, text) {
                problems.insert((Location { file: index, line }, problem));
            }
        }
        project.refuse(problems)?;
        stand_ins::replace(&mut project)?;
        Ok(project)
    }

    /// The modules that decide calls.
    pub fn policy_modules(&self) -> impl Iterator<Item = &Module> {
        self.modules.iter().filter(|module| !self.is_test(module.file))
    }

    pub fn is_test(&self, file: usize) -> bool {
        self.sources.get(file).is_some_and(|source| source.path.ends_with("_test.rego"))
    }

    pub fn is_lockgates(&self, file: usize) -> bool {
        file == self.sources.len()
    }

    pub fn location(&self, at: Location) -> description::Location {
        let source = self.sources.get(at.file);
        let location = |source: &Source| description::Location {
            file: source.path.clone(),
            line: at.line as usize,
        };
        source.map(location).unwrap_or_default()
    }

    pub fn message(&self, at: Location, problem: &str) -> String {
        match self.sources.get(at.file) {
            Some(Source { path, .. }) => File { path, bytes: &[] }.error(at.line as usize, problem),
            None => problem.into(),
        }
    }

    /// An error with a line for each problem, if there are any.
    pub fn refuse(&self, problems: BTreeSet<(Location, String)>) -> Result<()> {
        if problems.is_empty() { Ok(()) } else { Err(self.refusal(&problems).into()) }
    }

    pub fn refusal(&self, problems: &BTreeSet<(Location, String)>) -> String {
        let shown = problems.iter().take(PROBLEMS_SHOWN_MAX);
        let mut lines: Vec<_> = shown.map(|(at, problem)| self.message(*at, problem)).collect();
        if problems.len() > lines.len() {
            lines.push(format!("and {} more", problems.len() - lines.len()));
        }
        lines.join("\n")
    }
}

pub fn located(error: Error) -> (Location, String) {
    (Location { file: error.file, line: error.line }, error.message)
}
