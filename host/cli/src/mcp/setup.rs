//! Starts the servers, and creates the run that freezes their tools, or joins one that exists.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::future::try_join_all;
use lockgate_api::{Run, RunCreated, RunTools};
use lockgate_authoring::bundles;
use lockgate_client::{Client, PrivateServer};
use lockgate_engine::CONTRACT_FILE;
use lockgate_gate::{Declaration, Digest, Name, ToolSet};
use lockgate_mcp::{Attached, FrozenTools, Listing, ToolOptions};
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    Args,
    config::Config,
    remote::{Gate, HttpRun},
};
use crate::{bundle, client::tools_of_bundle, settings::Settings, terminal};
use lockgate_broker::sandbox::{Launch, Sandbox, SandboxGateway};

const DEFAULT_BUNDLE: &str = "builtin:ask";

/// The tools go as written, so that their numbers stay exact.
#[derive(Serialize)]
struct NewRun {
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<Box<RawValue>>,
    #[serde(flatten)]
    rest: Value,
}

pub async fn open(args: &Args) -> Result<(SandboxGateway, Arc<HttpRun>)> {
    let (settings, url) = (Settings::load(None)?, lockgate_files::variable("LOCKGATE_URL")?);
    let gate = match url {
        Some(url) => Gate::Shared(url),
        None => Gate::Private(PrivateServer::of_user()?),
    };
    let token = || {
        lockgate_files::variable("LOCKGATE_TOKEN")?
            .context("set LOCKGATE_TOKEN, as well as LOCKGATE_URL")
    };
    if let Some(run) = &args.run {
        ensure!(
            matches!(gate, Gate::Shared(_)),
            "--run needs LOCKGATE_URL, and the run's token in LOCKGATE_TOKEN"
        );
        return join(HttpRun::new(gate, run.clone(), token()?, None), Vec::new(), &settings).await;
    }
    let config = Config::of(args, matches!(gate, Gate::Shared(_)))?;
    let (creator, bundle, contract) = match &gate {
        Gate::Shared(url) => {
            let client = Client::new(url, &token()?)?;
            let contract = match &config.bundle {
                Some(given) => pushed_contract(&client, given).await?,
                None => None,
            };
            (client, json!(config.bundle), contract)
        }
        Gate::Private(local) => {
            let bundle = bundles::read_built_bundle(
                config.bundle.as_deref().unwrap_or(DEFAULT_BUNDLE.as_ref()),
                &settings.registries(),
            )?;
            // A built-in's tools are those of coding agents, and no MCP server's.
            let is_own =
                config.bundle.as_deref().is_some_and(|it| bundles::builtin_name(it).is_none());
            let contract = bundle.contract().filter(|_| is_own).map(ToolSet::array_in).transpose();
            let contract = contract.with_context(|| bundle.show_file(CONTRACT_FILE))?;
            let admin = local.admin()?.with_compile_timeout();
            // Here a tools.json may only declare some of the servers' tools. The run has them all.
            let pushed = bundle::upload(&admin, &bundle.with_contract(None).into()).await?;
            (admin, json!(pushed.digest), contract)
        }
    };
    let declarations = Config::shared_declarations(args, contract)?;
    let (sandboxes, tools) = start_servers(&config, &declarations).await?;
    let own_files = [&args.servers, &args.tools, &args.declarations, &config.bundle]
        .into_iter()
        .flatten()
        .filter(|path| path.exists());
    let rest = json!({
        "bundle": bundle,
        "connections": config.connections,
        "capabilities": config.capabilities,
        "trust_tier": args.tier,
        "autonomous": args.autonomous.then_some(true),
        "workspace": lockgate_files::real_text(args.workspace.as_deref().unwrap_or(Path::new(".")))?,
        "home": lockgate_files::home_dir().as_deref().map(lockgate_files::real_text).transpose()?,
        "secrets": PrivateServer::of_user().iter().map(|local| lockgate_files::real_text(&local.dir)).collect::<Result<Vec<_>, _>>()?,
        "protected": own_files.map(|path| lockgate_files::real_text(path)).collect::<Result<Vec<_>, _>>()?,
    });
    let tools = RawValue::from_string(tools.text())?;
    let tools = bundles::with_declarations(tools, args.declarations.as_deref())?;
    let tools = (!sandboxes.is_empty()).then_some(tools);
    let created: RunCreated = creator.post(&["runs"], &NewRun { tools, rest }).await?;
    for warning in crate::warnings::of_run(&created, None) {
        terminal::report("warning", warning);
    }
    for uncallable in &created.uncallable {
        terminal::report(
            "warning",
            format_args!("`{}` is left out: {}", uncallable.tool, uncallable.reason),
        );
    }
    join(HttpRun::new(gate, created.id, created.token, Some(creator)), sandboxes, &settings).await
}

async fn pushed_contract(client: &Client, given: &Path) -> Result<Option<Box<RawValue>>> {
    let why = "LOCKGATE_URL is set, so --bundle is a name or a digest on that server";
    let bundle = given.to_string_lossy();
    ensure!(
        bundle.parse::<Name>().is_ok() || bundle.parse::<Digest>().is_ok(),
        "{why}, and `{bundle}` is neither: push the bundle, or unset the variable to use a directory"
    );
    let contract = tools_of_bundle(client, &bundle).await;
    if given.is_dir() { contract.context(why) } else { contract }
}

async fn start_servers(
    config: &Config,
    shared: &BTreeMap<String, Declaration>,
) -> Result<(Vec<Sandbox>, FrozenTools)> {
    let launches: Vec<_> = config.servers.values().map(|server| server.launch()).collect();
    let started = try_join_all(launches.iter().map(Launch::list)).await?;
    let (mut sandboxes, mut tools) = (Vec::new(), FrozenTools::default());
    for ((name, server), (listing, process)) in config.servers.iter().zip(started) {
        let prefix = server.prefix.as_deref().unwrap_or_default();
        let own = ToolOptions {
            prefix,
            declarations: &server.declarations,
            trust_read_only_hints: server.trust_read_only_hints,
            permission_policy: server.permission_policy,
        };
        if let Some(why) = own.unmatched(&listing) {
            bail!("mcpServers.{name}.{why}");
        }
        let for_this = shared.iter().filter_map(|(tool, declared)| {
            Some((tool.strip_prefix(prefix)?.into(), declared.clone()))
        });
        let declarations = &for_this.chain(server.declarations.clone()).collect();
        tools.attach(Attached {
            server: name,
            is_brokered: false,
            listing: &listing,
            curation: ToolOptions { declarations, ..own },
        })?;
        sandboxes.push(Sandbox::new(
            name.clone(),
            prefix.into(),
            listing,
            server.launch(),
            Some(process),
        ));
    }
    Ok((sandboxes, tools))
}

/// A capability bundle's server is started by its first call.
async fn join(
    remote: HttpRun,
    mut sandboxes: Vec<Sandbox>,
    settings: &Settings,
) -> Result<(SandboxGateway, Arc<HttpRun>)> {
    let (client, id) = (remote.client()?, remote.id());
    let run: Run = client.get(&["runs", id.as_str()], &[]).await?;
    let frozen: RunTools = client.get(&["runs", id.as_str(), "tools"], &[]).await?;
    for capability in frozen.capabilities {
        let listing = Listing::parse(capability.bundle.tools.get()).map_err(|why| anyhow!(why))?;
        let launch = Launch { command: capability.bundle.command, ..Launch::default() };
        sandboxes.push(Sandbox::new(
            capability.name,
            capability.bundle.prefix,
            listing,
            launch,
            None,
        ));
    }
    let tools = ToolSet::parse(frozen.tools.get(), &run.limits.for_any_count_of_tools())?;
    terminal::report("lockgate", format_args!("{id} has frozen {} tools", tools.iter().count()));
    let remote = Arc::new(remote);
    let gateway = SandboxGateway::new(
        remote.clone(),
        run,
        tools,
        frozen.offered,
        frozen.screened,
        sandboxes,
        settings.broker,
    );
    Ok((gateway, remote))
}
