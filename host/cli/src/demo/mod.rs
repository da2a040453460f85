//! `lockgate demo`: the real gate and real Wasm policies, on a store in memory.

mod company;
mod living;
mod tour;
mod traffic;

#[derive(clap::Args)]
pub struct Args {
    /// Open the console on made-up agents that keep working. Nothing is kept, and no tool runs.
    #[arg(long)]
    serve: bool,
    /// The address to listen on [default: a free port on loopback].
    #[arg(long, value_name = "ADDR", requires = "serve")]
    listen: Option<String>,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    if args.serve {
        living::serve(args.listen.as_deref().unwrap_or("127.0.0.1:0")).await
    } else {
        tour::run().await
    }
}
