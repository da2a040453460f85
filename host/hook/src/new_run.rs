//! Creates a conversation's run, on the private server or on a shared one.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use lockgate_api::{Run, RunCreated, TokenCreated};
use lockgate_client::{Client, PrivateServer, programs};
use lockgate_engine::{Bundle, Package, builtin};
use lockgate_facts::Place;
use lockgate_files::real_text;
use lockgate_gate::Declaration;
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::{
    Error, Options, Result,
    bounds::{self, Bounds},
    conversation::{Progress, Record},
    event::Session,
    partner,
    state_files::{Entry, file_name},
};

const MEMBER: &str = "hook";
const TOKEN_SECONDS: u64 = 3_650 * 86_400;

#[derive(Deserialize)]
struct Declared {
    name: String,
    declaration: Option<Declaration>,
}

/// `project` is the workspace, unless the options name one.
pub fn place(options: &Options, project: &Path, local: &PrivateServer) -> Result<Place> {
    let own_files =
        options.sources().map(PathBuf::from).chain([programs::main()?, programs::hook()?]);
    Ok(Place {
        workspace: Some(real_text(options.workspace.as_deref().unwrap_or(project))?),
        home: lockgate_files::home_dir().as_deref().map(real_text).transpose()?,
        secrets: [&options.secrets[..], &[real_text(&local.dir)?]].concat(),
        protected: own_files.map(|path| real_text(&path)).collect::<lockgate_files::Result<_>>()?,
    })
}

pub async fn create(
    session: &Session,
    options: &Options,
    local: &PrivateServer,
    shared: Option<&str>,
) -> Result<Record> {
    partner::check_main()?;
    let project = options.project.clone().or(session.project.clone());
    let mut place =
        place(options, &project.unwrap_or_else(|| repository_of(&session.directory)), local)?;
    let bounds = Bounds::of(options, &place);
    let layout = bounds.layout(place.clone(), local);
    place.secrets.extend(layout.linked_secrets()?);
    let obstacle = bounds::check(session.agent, options, session.start(), &layout, local).err();
    let mut run = serde_json::to_value(&place)?;
    (run["hand_over"], run["confined"]) = (true.into(), obstacle.is_none().into());

    let url = shared.map_or_else(|| local.url(), |url| Ok(url.into()))?;
    let (created, tools) = if shared.is_some() {
        if options.chooses_policy() {
            return Err(Error::Settings(
                "with LOCKGATE_URL set, the server's profile chooses the bundle and the tools"
                    .into(),
            ));
        }
        let token = lockgate_files::variable("LOCKGATE_TOKEN")?;
        let token = token.ok_or_else(|| {
            Error::Settings("LOCKGATE_URL is set, but LOCKGATE_TOKEN is not".into())
        })?;
        (
            post_run(&url, &token, &run).await?,
            builtin::tools("builtin:coding").map_err(Error::policy)?.to_owned(),
        )
    } else {
        let (bundle, tools) = (options.bundle()?, options.tools()?);
        (create_private(&url, local, bundle, &tools, &run).await?, tools.get().to_owned())
    };
    // The server and the profile may have added secrets and protected paths.
    let client = Client::new(&url, &created.token)?;
    let frozen: Run = client.get(&["runs", created.id.as_str()], &[]).await?;

    let declared = serde_json::from_str::<Vec<Declared>>(&tools)?.into_iter();
    let profile_obstacle =
        (!created.confined).then(|| "the server's profile does not count runs as confined".into());
    Ok(Record {
        run: created.id,
        token: created.token,
        place: Place { secrets: frozen.secrets, protected: frozen.protected, ..place },
        touches: declared
            .filter_map(|tool| Some((tool.name, tool.declaration?.touches?)))
            .collect(),
        confined: created.confined,
        unconfined_because: obstacle.map(|why| why.to_string()).or(profile_obstacle),
        bounds,
        progress: Progress::default(),
    })
}

async fn post_run(url: &str, token: &str, run: &Value) -> Result<RunCreated> {
    let created = Client::new(url, token)?.post_while_busy(&["runs"], run, Duration::ZERO).await;
    // Only a profile could have filled in the bundle and the tools.
    created.map_err(|error| match error.status() {
        Some(StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN) => Error::UnboundToken(error),
        _ => error.into(),
    })
}

/// With a token for this workspace and policy. Setting that up, once, is all that the admin token
/// is used for.
async fn create_private(
    url: &str,
    local: &PrivateServer,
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
            Err(error) if error.is_unauthorized() => {}
            created => return created,
        }
    }
    let (admin, name) = (local.admin()?, format!("hook-{:.16}", file_name(&profile)));
    admin.upload_bundle(Package::from(bundle).pack().map_err(Error::policy)?).await?;
    admin.put::<Value>(&["profiles", &name], &profile).await?;
    admin.put::<Value>(&["members", MEMBER], &json!({"roles": ["client"]})).await?;
    let wanted = json!({"member": MEMBER, "profile": name, "ttl_seconds": TOKEN_SECONDS});
    token.write(admin.post::<TokenCreated>(&["tokens"], &wanted).await?.token)?;
    post_run(url, &token.text, run).await
}

/// The repository that holds `directory`, or else the directory itself. It is never the home directory,
/// which some people keep in git.
fn repository_of(directory: &Path) -> PathBuf {
    let home = lockgate_files::home_dir();
    let mut candidates = directory.ancestors().take_while(|dir| Some(*dir) != home.as_deref());
    candidates.find(|dir| dir.join(".git").exists()).unwrap_or(directory).into()
}
