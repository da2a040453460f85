//! The `lockgate` binary.

mod address_space;
mod admin;
mod agents;
mod approvals;
mod audit;
mod backup;
mod bundle;
mod check;
mod client;
mod confine;
mod connections;
mod console;
mod data;
mod demo;
mod engine_warnings;
mod facts;
mod hook;
mod init;
mod judge;
mod mcp;
mod offline;
mod policy;
mod remembered;
mod replace;
mod runs;
mod serve;
mod settings;
mod status;
mod suggest;
mod terminal;
mod time;
mod warnings;

use std::{io, path::PathBuf, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};
use lockgate_authoring::{build::ToolchainFailed, registry::RegistryFailed};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXIT_FAILED: u8 = 1;
const EXIT_BAD_INPUT: u8 = 2;
/// What a shell reports for a program whose reader went away.
const EXIT_BROKEN_PIPE: u8 = 141;

/// Answers an AI agent's tool calls: allow, deny or require approval.
#[derive(Parser)]
#[command(name = "lockgate", version)]
enum Command {
    /// Show the gate at work. Needs no files or set-up.
    Demo(demo::Args),
    /// Decide the calls in a file, with no server.
    Check(check::Args),
    /// Show what a shell command touches, as policies see it.
    Facts(facts::Args),
    /// Protect a coding agent: wire its pre-tool hook to Lockgate, or undo that.
    Init(init::Args),
    /// Show, and try, what is hooked, confined and in force for coding agents in this directory.
    Status(status::Args),
    Hook(hook::Args),
    /// Print what `lockgate-hook` must print too.
    #[command(hide = true, name = lockgate_hook::partner::BUILD_ID_SUBCOMMAND)]
    BuildId,
    /// Run a command that the hook has let through.
    #[command(hide = true, name = lockgate_hook::confinement::RUN_SUBCOMMAND)]
    Confine(confine::Args),
    /// Hold open what a workspace's confined commands share.
    #[command(hide = true, name = lockgate_hook::confinement::KEEPER_SUBCOMMAND)]
    ConfinementKeeper {
        state: PathBuf,
    },
    /// Put the gate in front of MCP servers, for any MCP client.
    Mcp(Box<mcp::Args>),
    /// The private server that `hook` and `mcp` start.
    #[command(hide = true, name = lockgate_client::private_server::SUBCOMMAND)]
    LocalServer {
        dir: PathBuf,
    },
    /// Serve the HTTP API and the console.
    Serve(serve::Args),
    /// See and decide the calls that wait for a person.
    Approvals(Remote<approvals::Command>),
    /// Propose rules from the asks that were approved, and remember the ones that you accept.
    Suggest(suggest::Args),
    /// List and remove the rules that answer asks for you.
    Remembered(Remote<remembered::Command>),
    /// Print a link that signs the admin in to the console, once.
    Console(client::Args),
    /// Create, follow and end runs.
    Runs(Remote<runs::Command>),
    /// Find out whether a model is fit to judge calls.
    #[command(subcommand)]
    Judge(judge::Command),
    /// Hold a loop against the Rule of Two, with no server.
    Lint(agents::LintArgs),
    /// Publish loops: workflows of agents, under a ceiling.
    Loops(Remote<agents::Loops>),
    /// Manage the agents of console runs.
    Agents(Remote<agents::Agents>),
    /// Manage agents' roles.
    Roles(Remote<agents::Roles>),
    /// Mark document indexes as trusted or public.
    Indexes(Remote<agents::Indexes>),
    /// Pack, sign, try out, roll out and roll back bundles.
    Bundle(Box<Remote<bundle::Command>>),
    /// Load, patch and read the tables that policies look keys up in.
    Data(Remote<data::Command>),
    /// Manage tenants and their settings.
    Tenants(Remote<admin::Tenants>),
    /// Manage members, their roles and their groups.
    Members(Remote<admin::Members>),
    /// Manage members' tokens.
    Tokens(Remote<admin::Tokens>),
    /// Manage the run profiles that client tokens can be bound to.
    Profiles(Remote<admin::Profiles>),
    /// Manage connections: remote MCP servers, model APIs and repositories, with their credentials.
    Connections(Remote<connections::Connections>),
    /// Register sandbox MCP servers for runs to attach.
    Capabilities(Remote<connections::Capabilities>),
    /// Manage webhooks for approvals and checkpoints.
    Webhooks(Remote<admin::Webhooks>),
    /// Stop and restart the clock on evidence.
    Holds(Remote<admin::Holds>),
    /// Export the ledger, and verify and replay it offline.
    Audit(Box<Remote<audit::Command>>),
    /// Copy a SQLite database, while its server runs.
    Backup(backup::Args),
    /// Start, build, test and measure a policy.
    #[command(subcommand)]
    Policy(policy::Command),
    /// Print the HTTP API's OpenAPI document.
    Openapi,
    /// Print a script that completes these commands in a shell.
    Completions {
        /// The shell to write it for.
        shell: clap_complete::Shell,
    },
}

/// A command that talks to a server.
#[derive(clap::Args)]
struct Remote<C: Subcommand> {
    #[command(flatten)]
    server: client::Args,
    #[command(subcommand)]
    command: C,
}

/// The input was good, but the work could not be done. Any other error is the input's.
#[derive(Debug)]
struct Failed(String);

impl std::fmt::Display for Failed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Failed {}

fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|name| name == hook::SUBCOMMAND) {
        return hook::main();
    }
    let command = match Command::parse() {
        // The hook has its own exit codes, and starting threads would slow every call.
        Command::Hook(args) => return hook::run(&args),
        // A process with threads cannot join a user namespace.
        Command::Confine(args) => return confine::run(&args),
        Command::ConfinementKeeper { state } => return confine::keep(state),
        command => command,
    };
    address_space::conserve_if_limited();
    let result = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(run(command));
        // Nobody waits for the remaining tasks, such as a compilation, so they are abandoned.
        runtime.shutdown_background();
        result
    });
    let Err(error) = result else { return ExitCode::SUCCESS };
    if error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return EXIT_BROKEN_PIPE.into();
    }
    terminal::report_lines("error", &format!("{error:#}"));
    if let Some(unreplayed) = error.downcast_ref::<audit::Unreplayed>() {
        return unreplayed.exit_code.into();
    }
    let is_authoring_failure = error.is::<ToolchainFailed>() || error.is::<RegistryFailed>();
    let unavailable = matches!(error.downcast_ref(), Some(lockgate_api::Error::Unavailable(_)));
    let request_failed = error.downcast_ref().is_some_and(lockgate_client::Error::is_failure);
    if unavailable
        || is_authoring_failure
        || error.is::<Failed>()
        || error.is::<lockgate_broker::sandbox::ServerFailed>()
        || request_failed
    {
        EXIT_FAILED
    } else {
        EXIT_BAD_INPUT
    }
    .into()
}

async fn run(command: Command) -> anyhow::Result<()> {
    if !matches!(command, Command::Serve(_) | Command::LocalServer { .. }) {
        engine_warnings::show();
    }
    match command {
        Command::Demo(args) => demo::run(args).await,
        Command::Check(args) => check::run(args).await,
        Command::Facts(args) => facts::run(args),
        Command::Init(args) => init::run(&args),
        Command::Status(args) => status::run(&args).await,
        Command::Hook(_) | Command::Confine(_) | Command::ConfinementKeeper { .. } => {
            anyhow::bail!("this command runs without the runtime")
        }
        Command::LocalServer { dir } => serve::private::run(&dir).await,
        Command::Mcp(args) => mcp::run(*args).await,
        Command::Connections(remote) => remote.command.run(&remote.server.connect()?).await,
        Command::Capabilities(remote) => remote.command.run(&remote.server.connect()?).await,
        Command::Serve(args) => serve::run(args).await,
        Command::Approvals(Remote { server, command }) => {
            approvals::run(&server.connect_or_local()?, command).await
        }
        Command::Suggest(args) => suggest::run(args).await,
        Command::Remembered(Remote { server, command }) => {
            remembered::run(&server.connect_or_local()?, command).await
        }
        Command::Console(server) => console::run(&server.connect_or_local()?).await,
        Command::Runs(Remote { server, command }) => {
            runs::run(&server.connect_or_local()?, command).await
        }
        Command::Judge(command) => judge::run(command).await,
        Command::Lint(args) => agents::lint(&args),
        Command::Loops(remote) => remote.command.run(&remote.server.connect()?).await,
        Command::Agents(remote) => remote.command.run(&remote.server.connect()?).await,
        Command::Roles(remote) => remote.command.run(&remote.server.connect()?).await,
        Command::Indexes(remote) => remote.command.run(&remote.server.connect()?).await,
        Command::Bundle(remote) => remote.command.run(remote.server).await,
        Command::Data(Remote { server, command }) => {
            data::run(&server.connect_or_local()?, command).await
        }
        Command::Tenants(remote) => remote.command.run(&remote.server.connect()?).await,
        Command::Members(remote) => remote.command.run(&remote.server.connect()?).await,
        Command::Tokens(remote) => remote.command.run(&remote.server.connect()?).await,
        Command::Profiles(remote) => remote.command.run(&remote.server.connect()?).await,
        Command::Webhooks(remote) => remote.command.run(&remote.server.connect()?).await,
        Command::Holds(remote) => remote.command.run(&remote.server.connect()?).await,
        Command::Audit(remote) => remote.command.run(remote.server).await,
        Command::Backup(args) => backup::run(args).await,
        Command::Policy(command) => policy::run(command).await,
        Command::BuildId => terminal::line(lockgate_hook::partner::BUILD_ID),
        Command::Openapi => lockgate_server::openapi()?.lines().try_for_each(terminal::line),
        Command::Completions { shell } => print_completions(shell),
    }
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // Into memory first: the generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "lockgate", &mut script);
    Ok(io::Write::write_all(&mut io::stdout(), &script)?)
}
