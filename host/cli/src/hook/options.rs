//! What a hook's runs are made from. `init` takes the same flags, and passes them on.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use lockgate_engine::{Bundle, CONTRACT_FILE};
use lockgate_gate::{Limits, ToolSet};
use serde_json::{Value, json, value::RawValue};

use crate::{files, settings::Settings};

const BUILTIN: &str = "builtin:coding";

#[derive(Clone, clap::Args)]
pub struct Options {
    /// The workspace [default: the agent's project].
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// A bundle's directory, for the private server [default: builtin:coding].
    #[arg(long, value_name = "DIR")]
    bundle: Option<PathBuf>,
    /// The tool set, for the private server [default: the bundle's tools.json, or builtin:coding].
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// Add a tool to the set, or with a final * each that starts so: 'mcp__github__*'.
    #[arg(long, value_name = "NAME")]
    admit: Vec<String>,
    /// A pattern for more secret paths. May be given several times.
    #[arg(long = "secret", value_name = "PATTERN")]
    pub secrets: Vec<String>,
    /// A directory outside the workspace that confined commands may read. May be given several times.
    #[arg(long, value_name = "DIR")]
    pub readable: Vec<PathBuf>,
    /// A pattern for files that are named like secrets but hold none, such as a test's keys, so that
    /// commands may read them. May be given several times.
    #[arg(long = "unmask", value_name = "PATTERN")]
    pub unmasked: Vec<String>,
    /// Do not confine commands. Running the project's code then asks.
    #[arg(long)]
    pub unconfined: bool,
    /// The directory whose settings hold the hook.
    #[arg(skip)]
    pub project: Option<PathBuf>,
}

impl Options {
    /// Whether they say what a shared server's profile would overrule.
    pub fn choose_policy(&self) -> bool {
        self.bundle.is_some() || self.tools.is_some() || !self.admit.is_empty()
    }

    /// Its contract, if it has one, gains the agents' own tools and those that were given or admitted.
    /// Here a tools.json also chooses the run's tools, and so may leave out some that rules name.
    pub fn bundle(&self) -> Result<Bundle> {
        let path = self.bundle.as_deref().unwrap_or(BUILTIN.as_ref());
        let bundle = files::read_built_bundle(path, &Settings::default())?;
        let Some(contract) = bundle.contract() else { return Ok(bundle) };
        let contract =
            ToolSet::array_in(contract).with_context(|| bundle.show_file(CONTRACT_FILE))?;
        let mut by_name = std::collections::BTreeMap::new();
        for array in [files::read_tools(BUILTIN.as_ref())?, contract, self.tools()?] {
            let tools: Vec<Value> = serde_json::from_str(array.get())?;
            by_name.extend(tools.into_iter().map(|tool| (tool["name"].to_string(), tool)));
        }
        Ok(bundle.with_contract(Some(&by_name.into_values().collect::<Value>().to_string())))
    }

    /// The array, with the admitted tools.
    pub fn tools(&self) -> Result<Box<RawValue>> {
        let beside = self.bundle.as_ref().map(|dir| dir.join("tools.json")).filter(|f| f.exists());
        let file = self.tools.clone().or(beside).unwrap_or(BUILTIN.into());
        let mut tools: Vec<Box<RawValue>> =
            serde_json::from_str(files::read_tools(&file)?.get())
                .map_err(|_| anyhow!("{}: expected an array of tools", file.display()))?;
        let name_of = |tool: &RawValue| {
            serde_json::from_str::<Value>(tool.get()).ok().map(|tool| tool["name"].clone())
        };
        let known: Vec<Value> = tools.iter().filter_map(|tool| name_of(tool)).collect();
        for name in self.admit.iter().filter(|name| !known.iter().any(|other| other == *name)) {
            let kind = if name.starts_with("mcp__") { "mcp" } else { "builtin" };
            let declaration = json!({"pattern": name.contains('*'), "kind": kind});
            let tool = json!({"name": name, "inputSchema": {}, "declaration": declaration});
            tools.push(serde_json::value::to_raw_value(&tool)?);
        }
        Ok(serde_json::value::to_raw_value(&tools)?)
    }

    pub fn check(&self) -> Result<()> {
        for path in self.workspace.iter().chain(&self.readable) {
            path.metadata().with_context(|| path.display().to_string())?;
        }
        Ok(ToolSet::parse(self.tools()?.get(), &Limits::default()).map(drop)?)
    }

    /// The files that the policy comes from.
    pub fn sources(&self) -> impl Iterator<Item = &Path> {
        let named = self.bundle.iter().chain(&self.tools).map(PathBuf::as_path);
        named.filter(|path| files::builtin_name(path).is_none())
    }

    /// With relative paths taken from `project`, which is also the default workspace.
    pub fn in_project(mut self, project: &Path) -> Self {
        let paths = [&mut self.workspace, &mut self.bundle, &mut self.tools].into_iter().flatten();
        for path in
            paths.chain(&mut self.readable).filter(|path| files::builtin_name(path).is_none())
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
                _ if files::builtin_name(path).is_some() => continue,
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
        words.extend(self.admit.iter().map(|name| format!("--admit={name}")));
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
            admit: both(earlier.admit, self.admit),
            secrets: both(earlier.secrets, self.secrets),
            readable: both(earlier.readable, self.readable),
            unmasked: both(earlier.unmasked, self.unmasked),
            ..self
        }
    }
}
