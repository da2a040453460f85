//! Creates a conversation's run, on the private server or on a shared one.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use lockgate_api::{Run, RunCreated, TokenCreated};
use lockgate_engine::{Bundle, builtin};
use lockgate_facts::Place;
use lockgate_files::real_text;
use lockgate_gate::Declaration;
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    Options,
    confinement::{self, Bounds},
    conversation::{Progress, Record},
    event::Session,
    store::{Entry, file_name},
};
use crate::{
    bundle,
    client::{Client, status},
    local::Local,
};

const MEMBER: &str = "hook";
const TOKEN_SECONDS: u64 = 3_650 * 86_400;

#[derive(Deserialize)]
struct Declared {
    name: String,
    declaration: Option<Declaration>,
}

/// `project` is the workspace, unless the options name one.
pub fn place(options: &Options, project: &Path, local: &Local) -> Result<Place> {
    let own_files = options.sources().map(PathBuf::from).chain([std::env::current_exe()?]);
    Ok(Place {
        workspace: Some(real_text(options.workspace.as_deref().unwrap_or(project))?),
        home: lockgate_files::home_dir().as_deref().map(real_text).transpose()?,
        secrets: [&options.secrets[..], &[real_text(&local.dir)?]].concat(),
        protected: own_files.map(|path| real_text(&path)).collect::<Result<_>>()?,
    })
}

pub async fn create(
    session: &Session,
    options: &Options,
    local: &Local,
    shared: Option<&str>,
) -> Result<Record> {
    let project = options.project.clone().or(session.project.clone());
    let mut place =
        place(options, &project.unwrap_or_else(|| repository_of(&session.directory)), local)?;
    let bounds = Bounds::of(options, &place);
    let layout = bounds.layout(place.clone(), local);
    place.secrets.extend(layout.linked_secrets()?);
    let obstacle =
        confinement::check(session.agent, options, session.start(), &layout, local).err();
    let mut run = serde_json::to_value(&place)?;
    (run["hand_over"], run["confined"]) = (true.into(), obstacle.is_none().into());

    let url = shared.map_or_else(|| local.url(), |url| Ok(url.into()))?;
    let (created, tools) = if shared.is_some() {
        ensure!(
            !options.choose_policy(),
            "with LOCKGATE_URL set, the server's profile chooses the bundle and the tools"
        );
        let token = lockgate_files::variable("LOCKGATE_TOKEN")?;
        let token = token.context("LOCKGATE_URL is set, but LOCKGATE_TOKEN is not")?;
        (post_run(&url, &token, &run).await?, builtin::tools("builtin:coding")?.to_owned())
    } else {
        let (bundle, tools) = (options.bundle()?, options.tools()?);
        (create_private(&url, local, bundle, &tools, &run).await?, tools.get().to_owned())
    };
    // The server and the profile may have added secrets and protected paths.
    let frozen: Run =
        Client::new(&url, &created.token)?.get(&["runs", created.id.as_str()], &[]).await?;
    let declared = serde_json::from_str::<Vec<Declared>>(&tools)?.into_iter();
    let doubt =
        (!created.confined).then(|| "the server's profile does not count runs as confined".into());
    Ok(Record {
        run: created.id,
        token: created.token,
        place: Place { secrets: frozen.secrets, protected: frozen.protected, ..place },
        touches: declared
            .filter_map(|tool| Some((tool.name, tool.declaration?.touches?)))
            .collect(),
        confined: created.confined,
        unconfined_because: obstacle.map(|why| format!("{why:#}")).or(doubt),
        bounds,
        progress: Progress::default(),
    })
}

async fn post_run(url: &str, token: &str, run: &Value) -> Result<RunCreated> {
    let created = Client::new(url, token)?.post_while_busy(&["runs"], run, Duration::ZERO).await;
    // Only a profile could have filled in the bundle and the tools.
    created.map_err(|error| match status(&error) {
        Some(StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN) => error.context(
            "a hook's token must be bound to a run profile with `open_workspace`, since the agent can read it",
        ),
        _ => error,
    })
}

/// With a token for this workspace and policy. Setting that up, once, is all that the admin token
/// is used for.
async fn create_private(
    url: &str,
    local: &Local,
    bundle: Bundle,
    tools: &RawValue,
    run: &Value,
) -> Result<RunCreated> {
    let digest = bundle.reference().digest;
    let profile = json!({
        "bundle": digest,
        "tools": tools,
        "workspace": run["workspace"],
        "home": run["home"],
        "confined": run["confined"],
    });
    let mut token = Entry::open(local, "tokens", &profile)?;
    if !token.text.is_empty() {
        match post_run(url, &token.text, run).await {
            // The database has been deleted since.
            Err(error) if status(&error) == Some(StatusCode::UNAUTHORIZED) => {}
            created => return created,
        }
    }
    let (admin, name) = (local.admin()?, format!("hook-{:.16}", file_name(&profile)));
    bundle::upload(&admin, &bundle.into()).await?;
    admin.put::<Value>(&["profiles", &name], &profile).await?;
    admin.put::<Value>(&["members", MEMBER], &json!({"roles": ["client"]})).await?;
    let wanted = json!({"member": MEMBER, "profile": name, "ttl_seconds": TOKEN_SECONDS});
    token.write(admin.post::<TokenCreated>(&["tokens"], &wanted).await?.token)?;
    post_run(url, &token.text, run).await
}

/// Never the home directory, which some people keep in git.
fn repository_of(directory: &Path) -> PathBuf {
    let home = lockgate_files::home_dir();
    let mut candidates = directory.ancestors().take_while(|dir| Some(*dir) != home.as_deref());
    candidates.find(|dir| dir.join(".git").exists()).unwrap_or(directory).into()
}
