//! What a hook's runs are made from. `init` takes the same flags, and passes them on.

use std::path::{Path, PathBuf};

use lockgate_authoring::{bundles, registry::Registries};
use lockgate_engine::{Bundle, CONTRACT_FILE};
use lockgate_gate::{GuestLimits, Limits, ToolSet};
use serde_json::{Value, json, value::RawValue};

use crate::{Error, Result};

const BUILTIN: &str = "builtin:coding";

/// Reads the words of an installed hook's command line, from `hook` on. The program that defines
/// the flags supplies it. `None` means that they are not valid.
pub type FlagParser = fn(&[String]) -> Option<Options>;

#[derive(Clone, Default)]
pub struct Options {
    /// The agent's project by default.
    pub workspace: Option<PathBuf>,
    /// A bundle's directory, for the private server.
    pub bundle: Option<PathBuf>,
    /// The tool set's file, for the private server.
    pub tools: Option<PathBuf>,
    /// Names or patterns to add to the tool set.
    pub extra_tools: Vec<String>,
    /// Patterns for more secret paths.
    pub secrets: Vec<String>,
    /// Directories outside the workspace that confined commands may read.
    pub readable: Vec<PathBuf>,
    /// Patterns for files that are named like secrets but hold none.
    pub unmasked: Vec<String>,
    pub unconfined: bool,
    /// The directory whose settings hold the hook.
    pub project: Option<PathBuf>,
}

impl Options {
    /// Whether these choose a bundle or tools, which on a shared server only the profile may do.
    pub fn chooses_policy(&self) -> bool {
        self.bundle.is_some() || self.tools.is_some() || !self.extra_tools.is_empty()
    }

    /// The bundle. Its contract, if it has one, gains the agents' own tools and those that were given or added.
    /// Here a tools.json also chooses the run's tools, and so may leave out some that rules name.
    pub fn bundle(&self) -> Result<Bundle> {
        let path = self.bundle.as_deref().unwrap_or(BUILTIN.as_ref());
        let registries =
            Registries::new(Vec::new(), lockgate_files::user_cache_dir(), GuestLimits::default());
        let bundle = bundles::read_built_bundle(path, &registries).map_err(Error::policy)?;
        let Some(contract) = bundle.contract() else { return Ok(bundle) };
        let contract = ToolSet::array_in(contract).map_err(|cause| {
            Error::Policy(format!("{}: {cause}", bundle.show_file(CONTRACT_FILE)))
        })?;
        let mut by_name = std::collections::BTreeMap::new();
        for array in
            [bundles::read_tools(BUILTIN.as_ref()).map_err(Error::policy)?, contract, self.tools()?]
        {
            let tools: Vec<Value> = serde_json::from_str(array.get())?;
            by_name.extend(tools.into_iter().map(|tool| (tool["name"].to_string(), tool)));
        }
        Ok(bundle.with_contract(Some(&by_name.into_values().collect::<Value>().to_string())))
    }

    /// The tool set as a JSON array, with the extra tools.
    pub fn tools(&self) -> Result<Box<RawValue>> {
        let beside = self.bundle.as_ref().map(|dir| dir.join("tools.json")).filter(|f| f.exists());
        let file = self.tools.clone().or(beside).unwrap_or(BUILTIN.into());
        let mut tools: Vec<Box<RawValue>> =
            serde_json::from_str(bundles::read_tools(&file).map_err(Error::policy)?.get())
                .map_err(|_| {
                    Error::Policy(format!("{}: expected an array of tools", file.display()))
                })?;
        let name_of = |tool: &RawValue| {
            serde_json::from_str::<Value>(tool.get()).ok().map(|tool| tool["name"].clone())
        };
        let known: Vec<Value> = tools.iter().filter_map(|tool| name_of(tool)).collect();
        for name in self.extra_tools.iter().filter(|name| !known.iter().any(|other| other == *name))
        {
            let kind = if name.starts_with("mcp__") { "mcp" } else { "builtin" };
            let declaration = json!({"pattern": name.contains('*'), "kind": kind});
            let tool = json!({"name": name, "inputSchema": {}, "declaration": declaration});
            tools.push(serde_json::value::to_raw_value(&tool)?);
        }
        Ok(serde_json::value::to_raw_value(&tools)?)
    }

    pub fn check(&self) -> Result<()> {
        for path in self.workspace.iter().chain(&self.readable) {
            path.metadata().map_err(|cause| Error::file(path, cause))?;
        }
        ToolSet::parse(self.tools()?.get(), &Limits::default()).map(drop).map_err(Error::policy)
    }

    /// The files that the policy comes from.
    pub fn sources(&self) -> impl Iterator<Item = &Path> {
        let named = self.bundle.iter().chain(&self.tools).map(PathBuf::as_path);
        named.filter(|path| bundles::builtin_name(path).is_none())
    }

    /// With relative paths taken from `project`, which is also the default workspace.
    pub fn in_project(mut self, project: &Path) -> Self {
        let paths = [&mut self.workspace, &mut self.bundle, &mut self.tools].into_iter().flatten();
        for path in
            paths.chain(&mut self.readable).filter(|path| bundles::builtin_name(path).is_none())
        {
            let in_home = path.strip_prefix("~").ok().zip(lockgate_files::home_dir());
            let whole =
                in_home.map_or_else(|| project.join(&*path), |(rest, home)| home.join(rest));
            *path = whole.components().collect();
        }
        Self { project: Some(project.into()), ..self }
    }

    /// As flags. For a project's hook, a path starts from the project or from `~`, so that it holds in any clone.
    pub fn words(&self, project: Option<&Path>) -> Result<Vec<String>> {
        let mut words = Vec::from_iter(project.map(|_| "--in-project".to_owned()));
        let workspace = self.workspace.as_ref().filter(|dir| Some(dir.as_path()) != project);
        let single = [
            ("workspace", workspace),
            ("bundle", self.bundle.as_ref()),
            ("tools", self.tools.as_ref()),
        ];
        let paths = single.into_iter().filter_map(|(flag, path)| Some((flag, path?)));
        for (flag, path) in paths.chain(self.readable.iter().map(|path| ("readable", path))) {
            let text = match project.and_then(|project| path.strip_prefix(project).ok()) {
                _ if bundles::builtin_name(path).is_some() => continue,
                Some(relative) => Path::new(".").join(relative).display().to_string(),
                None => {
                    match lockgate_files::home_dir().and_then(|home| path.strip_prefix(home).ok()) {
                        Some(rest) if project.is_some() => format!("~/{}", rest.display()),
                        _ => lockgate_files::absolute_text(path)?,
                    }
                }
            };
            words.push(format!("--{flag}={text}"));
        }
        words.extend(self.extra_tools.iter().map(|name| format!("--admit={name}")));
        words.extend(self.secrets.iter().map(|pattern| format!("--secret={pattern}")));
        words.extend(self.unmasked.iter().map(|pattern| format!("--unmask={pattern}")));
        words.extend(self.unconfined.then(|| "--unconfined".into()));
        Ok(words)
    }

    /// Takes from `earlier` what these leave out, except for `--unconfined`.
    pub fn on_top_of(self, earlier: Self) -> Self {
        fn both<T: PartialEq>(mut all: Vec<T>, more: Vec<T>) -> Vec<T> {
            all.retain(|entry| !more.contains(entry));
            all.into_iter().chain(more).collect()
        }
        Self {
            workspace: self.workspace.or(earlier.workspace),
            bundle: self.bundle.or(earlier.bundle),
            tools: self.tools.or(earlier.tools),
            extra_tools: both(earlier.extra_tools, self.extra_tools),
            secrets: both(earlier.secrets, self.secrets),
            readable: both(earlier.readable, self.readable),
            unmasked: both(earlier.unmasked, self.unmasked),
            ..self
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_projects_flags_name_paths_from_the_project() {
        let given = Options {
            bundle: Some("policy".into()),
            extra_tools: vec!["mcp__a__*".into()],
            ..Options::default()
        };
        let project = Path::new("/project");
        let words = given.in_project(project).words(Some(project)).unwrap();
        assert_eq!(words, ["--in-project", "--bundle=./policy", "--admit=mcp__a__*"]);
    }

    #[test]
    fn later_options_add_to_earlier_lists_but_do_not_inherit_unconfined() {
        let with_secrets = |secrets: [&str; 2], unconfined| Options {
            secrets: secrets.map(Into::into).into(),
            unconfined,
            ..Options::default()
        };
        let merged = with_secrets(["b", "c"], false).on_top_of(with_secrets(["a", "b"], true));
        assert_eq!(merged.secrets, ["a", "b", "c"]);
        assert!(!merged.unconfined);
    }
}
