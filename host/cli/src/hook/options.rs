//! What a hook's runs are made from. `init` takes the same flags, and passes them on.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use lockgate_engine::Bundle;
use lockgate_gate::{Limits, ToolSet};
use serde_json::{json, value::RawValue};

use crate::{files, settings::Settings};

const BUILTIN: &str = "builtin:coding";

#[derive(clap::Args)]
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
}

impl Options {
    /// Whether they say what a shared server's profile would overrule.
    pub fn choose_policy(&self) -> bool {
        self.bundle.is_some() || self.tools.is_some() || !self.admit.is_empty()
    }

    pub fn bundle(&self) -> Result<Bundle> {
        files::read_bundle(self.bundle.as_deref().unwrap_or(BUILTIN.as_ref()), &Settings::default())
    }

    /// The array, with the admitted tools.
    pub fn tools(&self) -> Result<Box<RawValue>> {
        let beside = self.bundle.as_ref().map(|dir| dir.join("tools.json")).filter(|f| f.exists());
        let file = self.tools.clone().or(beside).unwrap_or(BUILTIN.into());
        let mut tools: Vec<Box<RawValue>> =
            serde_json::from_str(files::read_tools(&file)?.get())
                .map_err(|_| anyhow!("{}: expected an array of tools", file.display()))?;
        for name in &self.admit {
            let kind = if name.starts_with("mcp__") { "mcp" } else { "builtin" };
            let declaration = json!({"pattern": name.contains('*'), "kind": kind});
            let tool = json!({"name": name, "inputSchema": {}, "declaration": declaration});
            tools.push(serde_json::value::to_raw_value(&tool)?);
        }
        Ok(serde_json::value::to_raw_value(&tools)?)
    }

    pub fn check_tools(&self) -> Result<()> {
        Ok(ToolSet::parse(self.tools()?.get(), &Limits::default()).map(drop)?)
    }

    /// The files that the policy comes from.
    pub fn sources(&self) -> impl Iterator<Item = &Path> {
        let named = self.bundle.iter().chain(&self.tools).map(PathBuf::as_path);
        named.filter(|path| files::builtin_name(path).is_none())
    }

    /// As flags that mean the same from any directory.
    pub fn words(&self) -> Result<Vec<String>> {
        let mut words = Vec::new();
        let paths =
            [("workspace", &self.workspace), ("bundle", &self.bundle), ("tools", &self.tools)];
        for (flag, path) in paths {
            if let Some(path) = path.as_deref().filter(|path| files::builtin_name(path).is_none()) {
                words.push(format!("--{flag}={}", files::absolute_text(path)?));
            }
        }
        words.extend(self.admit.iter().map(|name| format!("--admit={name}")));
        words.extend(self.secrets.iter().map(|pattern| format!("--secret={pattern}")));
        Ok(words)
    }

    /// Takes from `earlier` what these leave out.
    pub fn on_top_of(&self, earlier: Self) -> Self {
        let both = |mut all: Vec<String>, more: &[String]| {
            all.retain(|entry| !more.contains(entry));
            [&all, more].concat()
        };
        Self {
            workspace: self.workspace.clone().or(earlier.workspace),
            bundle: self.bundle.clone().or(earlier.bundle),
            tools: self.tools.clone().or(earlier.tools),
            admit: both(earlier.admit, &self.admit),
            secrets: both(earlier.secrets, &self.secrets),
        }
    }
}

/// One word for a POSIX shell.
pub fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-=:,+@".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}
