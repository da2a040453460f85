//! Which servers to wrap: the `mcpServers` file that MCP clients use, with a few keys more.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use lockgate_authoring::bundles;
use lockgate_gate::{Declaration, Limits, Name, PermissionPolicy, ToolSet};
use lockgate_mcp::ToolOptions;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Args;
use lockgate_broker::sandbox::Launch;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub bundle: Option<PathBuf>,
    #[serde(rename = "mcpServers", alias = "servers")]
    pub servers: BTreeMap<Name, Server>,
    /// These two are on the server that LOCKGATE_URL names.
    pub connections: Option<BTreeSet<Name>>,
    pub capabilities: Option<BTreeSet<String>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Server {
    command: String,
    #[serde(default)]
    args: Vec<Word>,
    #[serde(default)]
    env: BTreeMap<String, Word>,
    cwd: Option<PathBuf>,
    /// Only here so that a client's own entry can be pasted in.
    #[serde(rename = "type")]
    _transport: Option<Transport>,
    pub prefix: Option<String>,
    #[serde(default)]
    pub declarations: BTreeMap<String, Declaration>,
    #[serde(default)]
    pub trust_read_only_hints: bool,
    pub permission_policy: Option<PermissionPolicy>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Transport {
    Stdio,
}

/// YAML reads a bare `8080` as a number.
#[derive(Deserialize)]
#[serde(try_from = "serde_json::Value")]
struct Word(String);

#[derive(Deserialize)]
struct Declared {
    name: String,
    declaration: Option<Declaration>,
    permission_policy: Option<PermissionPolicy>,
}

impl TryFrom<serde_json::Value> for Word {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        use serde_json::Value::{Bool, Number, String};
        match value {
            String(text) => Ok(Self(text)),
            Number(_) | Bool(_) => Ok(Self(value.to_string())),
            _ => Err("expected text"),
        }
    }
}

impl Config {
    pub fn of(args: &Args, is_shared: bool) -> Result<Self> {
        let mut config = match (&args.servers, args.command.split_first()) {
            (Some(file), _) => Self::read(file, is_shared)?,
            (None, Some((command, rest))) => {
                let args = rest.iter().cloned().map(Word).collect();
                let server = Server {
                    command: command.clone(),
                    args,
                    prefix: Some(String::new()),
                    ..Server::default()
                };
                Self { servers: [(Name::constant("server"), server)].into(), ..Self::default() }
            }
            (None, None) => Self::default(),
        };
        config.bundle = args.bundle.clone().or(config.bundle);
        let is_alone = config.servers.len() == 1
            && config.connections.is_none()
            && config.capabilities.is_none();
        for (name, server) in &mut config.servers {
            server.trust_read_only_hints |= args.trust_read_only_hints;
            let prefix = server.prefix.get_or_insert_with(|| {
                if is_alone { String::new() } else { ToolOptions::default_prefix(name) }
            });
            ToolOptions::check_prefix(prefix)
                .map_err(|rule| anyhow!("mcpServers.{name}.prefix: {rule}"))?;
        }
        Ok(config)
    }

    fn read(file: &Path, is_shared: bool) -> Result<Self> {
        let mut config: Self = lockgate_files::read_document(file)?;
        let is_empty = config.servers.is_empty()
            && config.connections.is_none()
            && config.capabilities.is_none();
        ensure!(!is_empty, "{}: it names no server under `mcpServers`", file.display());
        for (name, server) in &config.servers {
            if let Some((variable, _)) = server.env.iter().find(|(_, value)| value.0.contains("${"))
            {
                bail!(
                    "{}: mcpServers.{name}.env.{variable}: `${{…}}` is not expanded; a server inherits the environment, so leave this out",
                    file.display()
                );
            }
        }
        // Paths in the file mean the same wherever the client starts this from.
        let base = file.parent().unwrap_or(Path::new(""));
        let bundle = config
            .bundle
            .iter_mut()
            .filter(|bundle| !is_shared && bundles::builtin_name(bundle).is_none());
        for path in
            bundle.chain(config.servers.values_mut().filter_map(|server| server.cwd.as_mut()))
        {
            *path = base.join(&path);
        }
        Ok(config)
    }

    /// From `--tools`, or else the bundle's `contract`, by the names that the run gives its tools.
    pub fn shared_declarations(
        args: &Args,
        contract: Option<Box<RawValue>>,
    ) -> Result<BTreeMap<String, Declaration>> {
        let given = args.tools.as_deref().map(bundles::read_tools).transpose()?;
        let Some(tools) = given.or(contract) else { return Ok(BTreeMap::new()) };
        let shown = || match &args.tools {
            Some(file) => file.display().to_string(),
            None => "the bundle's tools.json".into(),
        };
        ToolSet::parse(tools.get(), &Limits::default().for_any_count_of_tools())
            .with_context(shown)?;
        let tools: Vec<Declared> = serde_json::from_str(tools.get()).with_context(shown)?;
        let declared = |Declared { name, mut declaration, permission_policy }| {
            if let Some(policy) = permission_policy {
                declaration.get_or_insert_default().permission_policy.get_or_insert(policy);
            }
            Some((name, declaration?))
        };
        Ok(tools.into_iter().filter_map(declared).collect())
    }
}

impl Server {
    pub fn launch(&self) -> Launch {
        Launch {
            command: [&self.command]
                .into_iter()
                .chain(self.args.iter().map(|word| &word.0))
                .cloned()
                .collect(),
            env: self.env.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect(),
            cwd: self.cwd.clone(),
        }
    }
}
