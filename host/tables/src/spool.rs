//! Holds a replacement's rows, sealed, until its whole file has been checked. They come out in the
//! order of their hashed keys, since the store would otherwise rewrite a page for each row.

use std::{
    io::{self, BufWriter, Read, Seek, SeekFrom, Write},
    sync::Arc,
};

use lockgate_api::{Error, Result};
use lockgate_gate::{Digest, Name};
use lockgate_runtime::{secrets::Keys, tables::TableReader};
use lockgate_store::{RowKey, SealedRow};
use tempfile::SpooledTempFile;

use crate::{
    file::{FileError, FileRow},
    version::{chain, empty_digest, row_hash},
};

/// A larger table goes to a temporary file.
const IN_MEMORY_BYTES_MAX: usize = 16 << 20;
/// On SQLite, decisions wait while one batch is written.
const BATCH_ROWS_MAX: usize = 2_000;
const BATCH_BYTES_MAX: usize = 1 << 20;

pub struct Spool {
    keys: Arc<Keys>,
    reader: Arc<TableReader>,
    tenant: Name,
    table: Name,
    /// Each row's hash, followed by its sealed value.
    file: BufWriter<SpooledTempFile>,
    length: u64,
    entries: Vec<Entry>,
}

pub struct SortedRows {
    file: SpooledTempFile,
    entries: std::vec::IntoIter<Entry>,
    /// Of the rows that have come out so far.
    pub digest: Digest,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    key: RowKey,
    line: u32,
    sealed_bytes: u32,
    offset: u64,
}

impl Spool {
    pub fn new(keys: &Arc<Keys>, reader: &Arc<TableReader>, tenant: &Name, table: &Name) -> Self {
        Self {
            keys: Arc::clone(keys),
            reader: Arc::clone(reader),
            tenant: tenant.clone(),
            table: table.clone(),
            file: BufWriter::new(SpooledTempFile::new(IN_MEMORY_BYTES_MAX)),
            length: 0,
            entries: Vec::new(),
        }
    }

    pub fn add(&mut self, FileRow { line, key, value }: FileRow<'_>) -> Result<()> {
        let row = self.reader.locate(&self.tenant, &self.table, key);
        let hash = row_hash(&self.keys, &self.tenant, key, Some(&value));
        let sealed = self.reader.seal(&row, &value)?;
        self.file.write_all(&hash).and_then(|()| self.file.write_all(&sealed)).map_err(no_room)?;
        // The limits on a file and on a value keep these within 32 bits.
        let (line, sealed_bytes) = (line as u32, sealed.len() as u32);
        self.entries.push(Entry { key: row.key, line, sealed_bytes, offset: self.length });
        self.length += (hash.len() + sealed.len()) as u64;
        Ok(())
    }

    /// Fails at the first line that repeats a key.
    pub fn sort(mut self) -> Result<SortedRows> {
        self.entries.sort_unstable();
        let repeats = self.entries.windows(2).filter(|pair| pair[0].key == pair[1].key);
        if let Some((line, first)) = repeats.map(|pair| (pair[1].line, pair[0].line)).min() {
            return Err(FileError::repeated_key(line.into(), first.into()).into());
        }
        let file = self.file.into_inner().map_err(|error| no_room(error.into_error()))?;
        Ok(SortedRows { file, entries: self.entries.into_iter(), digest: empty_digest() })
    }
}

impl SortedRows {
    pub fn remaining(&self) -> u64 {
        self.entries.len() as u64
    }

    pub fn next_batch(&mut self) -> Result<Vec<SealedRow>> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < BATCH_ROWS_MAX
            && bytes < BATCH_BYTES_MAX
            && let Some(entry) = self.entries.next()
        {
            let mut record = vec![0; size_of::<Digest>() + entry.sealed_bytes as usize];
            self.file.seek(SeekFrom::Start(entry.offset)).map_err(no_room)?;
            self.file.read_exact(&mut record).map_err(no_room)?;
            bytes += record.len();
            let sealed = record.split_off(size_of::<Digest>());
            self.digest = chain(self.digest, &record);
            batch.push((entry.key, sealed));
        }
        Ok(batch)
    }
}

fn no_room(cause: io::Error) -> Error {
    let problem = format!("the server cannot keep the rows in its temporary directory: {cause}");
    Error::Unavailable(problem.into())
}
