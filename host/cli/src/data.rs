//! `lockgate data`: the tables that policies look keys up in.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use lockgate_api::{Named, Table, TableLoad, TablePatch};
use lockgate_gate::Name;
use lockgate_tables::{FILE_BYTES_MAX, Format, Keying};
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use crate::{Failed, client::CommandClient, terminal, time};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Subcommand)]
pub enum Command {
    /// List the tables, each with its version, digest and number of rows.
    List,
    /// Create or replace a table from CSV, JSON or JSON Lines. A bad file changes nothing.
    Put {
        name: Name,
        /// The file, or `-` for standard input.
        file: PathBuf,
        /// The column that holds the keys [default: the table's present one, or for a new table the first].
        #[arg(long, value_name = "COLUMN")]
        key: Option<String>,
        /// csv, json or jsonl [default: by the file's extension].
        #[arg(long, required_if_eq("file", "-"))]
        format: Option<Format>,
        /// Accept a file with no rows.
        #[arg(long)]
        allow_empty: bool,
        /// Accept a list of keys or a JSON object, though the table came from a file of another shape.
        #[arg(long)]
        any_shape: bool,
        #[command(flatten)]
        age: MaxAge,
    },
    /// Set and delete some rows of a table, all at once.
    Patch {
        name: Name,
        /// Rows to add or replace, in a file as for `put`.
        file: Option<PathBuf>,
        /// The file's column that holds the keys [default: the table's].
        #[arg(long, value_name = "COLUMN", requires = "file")]
        key: Option<String>,
        /// Accept a list of keys or a JSON object, though the table came from a file of another shape.
        #[arg(long, requires = "file")]
        any_shape: bool,
        /// A row to add or replace, such as `--set 007 true`. May be given several times, like the next.
        #[arg(long, num_args = 2, value_names = ["KEY", "JSON"], allow_hyphen_values = true)]
        set: Vec<String>,
        /// A key to remove.
        #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
        delete: Vec<String>,
        #[command(flatten)]
        age: MaxAge,
    },
    /// Show a table's version, or the rows of some keys. It fails if one of them has no row.
    Get { name: Name, keys: Vec<String> },
    /// Remove a table. Each call that then looks a key up in it is denied.
    Delete {
        name: Name,
        /// Remove it even if an active bundle declares it.
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Args)]
pub struct MaxAge {
    /// Deny lookups once no rows have been written for this long, such as 90m or 2d. It stays until changed.
    #[arg(long, value_name = "LENGTH", value_parser = time::seconds)]
    max_age: Option<u64>,
    /// Lift that limit.
    #[arg(long, conflicts_with = "max_age")]
    no_max_age: bool,
}

#[derive(Deserialize)]
struct Listed {
    items: Vec<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Age {
    name: Name,
    is_too_old: bool,
}

/// Counts the bytes that have been read.
struct Counted<R>(R, Arc<AtomicU64>);

pub async fn run(client: &CommandClient, command: Command) -> Result<()> {
    match command {
        Command::List => {
            let listed: Listed = client.get(&["tables"], &[]).await?;
            listed.items.iter().try_for_each(|table| print_table(table))
        }
        Command::Put { name, file, key, format, allow_empty, any_shape, age } => {
            let mut load = TableLoad::default();
            (load.key, load.allow_empty, load.any_shape) = (key, allow_empty, any_shape);
            (load.max_age_seconds, load.no_max_age) = (age.max_age, age.no_max_age);
            let format = format.map_or_else(|| Format::of(&file), Ok)?;
            let table = put(client, &name, &file, format, &load).await?;
            if let (None, Some(column)) = (&load.key, &table.key) {
                let note = format!("the keys are from the column `{column}`; --key names another");
                terminal::report("note", note);
            }
            terminal::json(&Named::new(name, table))
        }
        Command::Patch { name, file, key, any_shape, set, delete, age } => {
            let mut patch = TablePatch::default();
            if let Some(file) = file {
                let table = match client.table(&name).await {
                    // The patch itself is then refused, with the remedy.
                    Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => None,
                    table => Some(table?),
                };
                patch.set.0 = rows_of(&file, &Keying { column: key, table, any_shape })?;
            }
            for [key, json] in set.as_chunks().0 {
                let value = RawValue::from_string(json.clone())
                    .with_context(|| format!("--set {key}: not JSON; text needs double quotes"))?;
                ensure!(patch.set.0.insert(key.clone(), value).is_none(), "{key} is set twice");
            }
            patch.delete = delete;
            (patch.max_age_seconds, patch.no_max_age) = (age.max_age, age.no_max_age);
            let table = client.patch_table(&name, &patch).await?;
            terminal::json(&Named::new(name, table))
        }
        Command::Get { name, keys } if keys.is_empty() => {
            print_table(&client.get::<Box<RawValue>>(&["tables", name.as_str()], &[]).await?)
        }
        Command::Get { name, keys } => print_rows(client, &name, keys).await,
        Command::Delete { name, force } => {
            let table = client.delete_table(&name, force).await?;
            let note =
                format!("`{name}` is deleted: each call that looks a key up in it is denied");
            terminal::report("note", note);
            terminal::json(&Named::new(name, table))
        }
    }
}

async fn put(
    client: &CommandClient,
    name: &Name,
    path: &Path,
    format: Format,
    load: &TableLoad,
) -> Result<Table> {
    let shown = path.display().to_string();
    let (file, length): (Box<dyn Read + Send>, _) = if path == Path::new("-") {
        (Box::new(io::stdin()), 0)
    } else {
        let file = File::open(path).context(shown.clone())?;
        let metadata = file.metadata().context(shown.clone())?;
        ensure!(!metadata.is_dir(), "{shown}: it is a directory");
        (Box::new(file), metadata.len())
    };
    ensure!(length <= FILE_BYTES_MAX, "{shown}: past the size limit of {FILE_BYTES_MAX} bytes");
    let sent = Arc::new(AtomicU64::new(0));
    let file = Counted(file, Arc::clone(&sent));
    let mut loaded = std::pin::pin!(client.put_table(name, file, format.media_type(), load));
    let loaded = loop {
        tokio::select! {
            loaded = &mut loaded => break loaded,
            () = show_progress(client, name, &sent, length) => {}
        }
    };
    match loaded {
        Err(error) if error.status() == Some(StatusCode::BAD_REQUEST) => Err(error).context(shown),
        loaded => Ok(loaded?),
    }
}

/// Waits a while, and then says how far the load has got.
async fn show_progress(client: &CommandClient, name: &Name, sent: &AtomicU64, length: u64) {
    tokio::time::sleep(PROGRESS_INTERVAL).await;
    // If the server cannot be asked, the load's own request reports why.
    let progress = match (client.load_progress(name).await, sent.load(Ordering::Relaxed)) {
        (Ok(Some(load)), _) => format!("stored {} of {} rows", load.rows_stored, load.rows),
        (_, sent) if length > 0 => format!("sent {sent} of {length} bytes"),
        (_, sent) => format!("sent {sent} bytes"),
    };
    terminal::report(name.as_str(), progress);
}

fn print_table(table: &RawValue) -> Result<()> {
    let Age { name, is_too_old } = serde_json::from_str(table.get())?;
    if is_too_old {
        terminal::report("warning", format!("`{name}` is past its max_age, so a lookup denies"));
    }
    terminal::line(table)
}

fn rows_of(file: &Path, keying: &Keying) -> Result<BTreeMap<String, Box<RawValue>>> {
    let (rows, _) = lockgate_tables::read_file_for(file, keying)?;
    rows.into_iter().map(|(key, json)| Ok((key, RawValue::from_string(json)?))).collect()
}

async fn print_rows(client: &CommandClient, name: &Name, keys: Vec<String>) -> Result<()> {
    let found = client.table_rows(name, keys.clone()).await?;
    if found.is_too_old {
        terminal::report("warning", "the table is past its max_age, so a lookup denies");
    }
    let mut absent = Vec::new();
    for key in &keys {
        match found.rows.get(key) {
            Some(value) => {
                terminal::line(format_args!(r#"{{"key":{},"value":{value}}}"#, json!(key)))?
            }
            None => absent.push(key.as_str()),
        }
    }
    ensure!(absent.is_empty(), Failed(format!("`{name}` has no row for {}", absent.join(", "))));
    Ok(())
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.fetch_add(length as u64, Ordering::Relaxed);
        Ok(length)
    }
}
