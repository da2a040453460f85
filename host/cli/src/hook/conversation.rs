//! One conversation is one run. Its first call creates the run, and the rest find it on disk.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{Read, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use lockgate_engine::builtin;
use lockgate_facts::Place;
use lockgate_gate::{Decision, Declaration, Digest, RunId, Touches};
use lockgate_service::{DataDir, RunCreated, TokenCreated};
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Options, agent::Event};
use crate::{
    bundle,
    client::{Client, status},
    files::{self, real_text},
    local::Local,
    settings,
};

const MEMBER: &str = "hook";
const TOKEN_SECONDS: u64 = 3_650 * 86_400;

pub struct Conversation {
    /// With the run's own token.
    client: Client,
    record: Record,
}

#[derive(Serialize, Deserialize)]
struct Record {
    run: RunId,
    token: String,
    workspace: String,
    home: Option<String>,
    /// By tool, to know which links to look for.
    touches: BTreeMap<String, Touches>,
}

#[derive(Deserialize)]
struct Declared {
    name: String,
    declaration: Option<Declaration>,
}

impl Conversation {
    pub async fn join(event: &Event, options: &Options) -> Result<Self> {
        let (local, shared) = (Local::of_user()?, settings::variable("LOCKGATE_URL")?);
        let key = json!([shared, event.agent.to_string(), event.conversation]);
        // Calls that start together take turns here, so that they share one run.
        let (mut file, text) = locked(&local, "conversations", &key)?;
        let url = shared.clone().map_or_else(|| local.url(), Ok)?;
        let record = if text.is_empty() {
            let record = create(event, options, &local, &url, shared.is_some()).await?;
            file.write_all(&serde_json::to_vec(&record)?)?;
            file.sync_all()?;
            record
        } else {
            serde_json::from_str(&text)
                .context("this conversation's record is damaged; start a new one")?
        };
        Ok(Self { client: Client::new(&url, &record.token)?, record })
    }

    pub async fn decide(&self, call: &Value, wait: Duration) -> Result<Decision> {
        let path = ["runs", self.record.run.as_str(), "calls"];
        self.client.post_while_busy(&path, call, wait).await.map_err(|error| match status(&error) {
            Some(StatusCode::UNAUTHORIZED) => {
                error.context("the server no longer has this conversation's run; start a new one")
            }
            _ => error,
        })
    }

    pub fn touches(&self, tool: &str) -> Option<&Touches> {
        let by_pattern = || {
            let admits =
                |name: &str| name.strip_suffix('*').is_some_and(|start| tool.starts_with(start));
            let patterns = self.record.touches.iter().filter(|(name, _)| admits(name));
            patterns.max_by_key(|(name, _)| name.len()).map(|(_, touches)| touches)
        };
        self.record.touches.get(tool).or_else(by_pattern)
    }

    pub fn place(&self) -> Place {
        Place {
            workspace: Some(self.record.workspace.clone()),
            home: self.record.home.clone(),
            ..Place::default()
        }
    }
}

async fn create(
    event: &Event,
    options: &Options,
    local: &Local,
    url: &str,
    is_shared: bool,
) -> Result<Record> {
    let workspace = options.workspace.clone().or(event.project.clone());
    let workspace = real_text(&workspace.unwrap_or_else(|| repository_of(&event.directory)))?;
    let home = files::home_dir().as_deref().map(real_text).transpose()?;
    let own_files = options.sources().map(PathBuf::from).chain([std::env::current_exe()?]);
    let run = json!({
        "workspace": workspace,
        "home": home,
        "secrets": ([&options.secrets[..], &[real_text(&local.dir)?]].concat()),
        "protected": own_files.map(|path| real_text(&path)).collect::<Result<Vec<_>>>()?,
        "hand_over": true,
    });
    let (token, tools) = if is_shared {
        ensure!(
            !options.choose_policy(),
            "with LOCKGATE_URL set, the server's profile chooses the bundle and the tools"
        );
        let token = settings::variable("LOCKGATE_TOKEN")?;
        let tools = builtin::tools("builtin:coding")?.to_owned();
        (token.context("LOCKGATE_URL is set, but LOCKGATE_TOKEN is not")?, tools)
    } else {
        (bound_token(local, options, &run).await?, options.tools()?.get().to_owned())
    };
    let created = Client::new(url, &token)?
        .post_while_busy::<RunCreated>(&["runs"], &run, Duration::ZERO)
        .await;
    // Only a profile could have filled in the bundle and the tools.
    let created = created.map_err(|error| match status(&error) {
        Some(StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN) => error.context(
            "a hook's token must be bound to a run profile with `open_workspace`, since the agent can read it",
        ),
        _ => error,
    })?;
    let declared = serde_json::from_str::<Vec<Declared>>(&tools)?.into_iter();
    let touches =
        declared.filter_map(|tool| Some((tool.name, tool.declaration?.touches?))).collect();
    Ok(Record { run: created.id, token: created.token, workspace, home, touches })
}

/// The private server's token for this workspace and policy. Setting that up, once, is all that
/// the admin token is used for.
async fn bound_token(local: &Local, options: &Options, run: &Value) -> Result<String> {
    let (bundle, tools) = (options.bundle()?, options.tools()?);
    let digest = bundle.reference().digest;
    let key = json!([run["workspace"], run["home"], digest, tools.get()]);
    let (mut file, token) = locked(local, "tokens", &key)?;
    if !token.is_empty() {
        return Ok(token);
    }
    let (admin, name) = (local.admin()?, format!("hook-{:.16}", file_name(&key)));
    bundle::upload(&admin, &bundle.into()).await?;
    let profile = json!({"bundle": digest, "tools": tools, "workspace": run["workspace"], "home": run["home"]});
    admin.put::<Value>(&["profiles", &name], &profile).await?;
    admin.put::<Value>(&["members", MEMBER], &json!({"roles": ["client"]})).await?;
    let wanted = json!({"member": MEMBER, "profile": name, "ttl_seconds": TOKEN_SECONDS});
    let created: TokenCreated = admin.post(&["tokens"], &wanted).await?;
    file.write_all(created.token.as_bytes())?;
    file.sync_all()?;
    Ok(created.token)
}

/// The file for `key`, held against other hooks, and what is in it so far.
fn locked(local: &Local, kind: &str, key: &Value) -> Result<(File, String)> {
    let dir = local.dir.join(kind);
    DataDir::open(&dir)?;
    let (path, mut text) = (dir.join(file_name(key)), String::new());
    let mut file = File::options().create(true).read(true).append(true).open(&path)?;
    file.lock()
        .and_then(|()| file.read_to_string(&mut text))
        .with_context(|| path.display().to_string())?;
    Ok((file, text))
}

fn file_name(key: &Value) -> String {
    Digest::of(key.to_string()).to_string().replace("sha256:", "")
}

/// Never the home directory, which some people keep in git.
fn repository_of(directory: &Path) -> PathBuf {
    let home = files::home_dir();
    let mut candidates = directory.ancestors().take_while(|dir| Some(*dir) != home.as_deref());
    candidates.find(|dir| dir.join(".git").exists()).unwrap_or(directory).into()
}
