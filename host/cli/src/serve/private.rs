//! Serves as the private server that `hook` and `mcp` start.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Result;
use lockgate_client::private_server::{BUILT, ENDPOINT, build_time, has_database};

use crate::{
    serve::{self, Listener},
    settings::{LogFormat, Settings},
};

/// This is longer than an approval card stays pending.
const IDLE_MAX: Duration = Duration::from_secs(30 * 60);

/// Serves until no hook has called for a while, or its database or the endpoint's file is removed.
pub async fn run(dir: &Path) -> Result<()> {
    let mut endpoint = File::options().create(true).append(true).open(dir.join(ENDPOINT))?;
    // A hook that looks for a server holds the lock for a moment, and so does a server that is stopping.
    let start = Instant::now();
    while endpoint.try_lock().is_err() {
        if start.elapsed() > Duration::from_secs(5) {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(7)).await;
    }
    endpoint.set_len(0)?;
    fs::write(dir.join(BUILT), build_time().to_string())?;
    serve::start_logging(LogFormat::Text);
    let signal = serve::stop_signal()?;
    let listener = Listener::on_loopback("127.0.0.1:0").await?;
    let settings = Settings { data: dir.into(), ..Settings::default() };
    let gate = serve::open_gate(serve::config(&settings)?).await?;
    endpoint.write_all(format!("{}\n", listener.url).as_bytes())?;

    let is_in_use = || {
        let own = endpoint.metadata().ok().filter(|own| own.nlink() > 0);
        let used = own.and_then(|own| own.modified().ok());
        used.is_some_and(|used| used.elapsed().unwrap_or_default() < IDLE_MAX) && has_database(dir)
    };
    let idle = async {
        while is_in_use() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    let stop = async {
        tokio::select! {
            () = signal => {}
            () = idle => {}
        }
        drop(endpoint.set_len(0));
    };
    lockgate_server::serve(gate, listener.socket, None, stop).await;
    Ok(())
}
