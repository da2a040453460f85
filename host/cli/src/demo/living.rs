//! `demo --serve`.

use std::{
    io::IsTerminal,
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use lockgate_gate::Digest;
use lockgate_runtime::{Clock, identity::Caller, secrets::Keyring};
use lockgate_server::Config;

use super::{company, traffic::Traffic};
use crate::{
    serve::{self, Listener},
    terminal,
};

const HISTORY_MS: u64 = 3_600_000;
const PAUSE: Duration = Duration::from_secs(4);
const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

pub async fn serve(address: &str) -> Result<()> {
    let (stop, listener) = (serve::stop_signal()?, Listener::on_loopback(address).await?);
    let (token, behind_ms) = (Keyring::new_key(), Arc::new(AtomicU64::new(HISTORY_MS)));
    let mut config = Config::new(lockgate_runtime::Config::in_memory());
    config.public_url = listener.url;
    config.runtime.admin_token = Some(Digest::of(&token));
    // This keeps the demo's made-up hosts from being looked up.
    config.connections_to_private_addresses = true;
    let (real, behind) = (Clock::default(), Arc::clone(&behind_ms));
    config.runtime.clock =
        Clock::new(move || real.now_ms().saturating_sub(behind.load(Ordering::Relaxed)));
    let gate = serve::open_gate(config).await?;

    terminal::line("Setting up a company, and playing its last hour…")?;
    company::set_up(&gate).await?;
    let mut traffic = Traffic::new(&gate).await?;
    while let Some(left) =
        behind_ms.load(Ordering::Relaxed).checked_sub(rand::random_range(1..8_000))
    {
        behind_ms.store(left, Ordering::Relaxed);
        traffic.make_history().await?;
    }
    behind_ms.store(0, Ordering::Relaxed);
    traffic.open_cards().await?;
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(PAUSE).await;
            // The visitor may have ended a run or revoked a bundle. The next call recovers from that.
            drop(traffic.make_call().await);
        }
    });

    let link = serve::link_url(&gate, &gate.sign_in.one_time_link(&Caller::admin()).await?);
    terminal::line(format_args!("The console: {link}"))?;
    terminal::line(format_args!("That link works once. To sign in again, the token is {token}"))?;
    terminal::line("Ctrl-C stops it. Nothing is kept.")?;
    if std::io::stdout().is_terminal() {
        // Without a browser, the link above will do.
        drop(
            Command::new(OPENER)
                .arg(&link)
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn(),
        );
    }
    lockgate_server::serve(gate, listener.socket, None, stop).await;
    Ok(())
}
