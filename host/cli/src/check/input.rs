//! Reads calls one line at a time, so that a pipe gets each answer as it goes.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use lockgate_api::CallRequest;
use lockgate_gate::{
    Limits,
    json::{self, UniqueMap},
    text,
};
use serde_json::value::RawValue;

use crate::terminal;

/// The bytes that a line may use for everything except the arguments.
const ENVELOPE_BYTES: usize = 64 << 10;
const IGNORED_FIELDS_REPORTED: usize = 16;

pub struct CallLine {
    pub run: Option<String>,
    pub request: CallRequest,
}

pub struct CallLines {
    name: String,
    reader: Box<dyn BufRead + Send>,
    line: usize,
    argument_bytes: usize,
    ignored_fields: HashSet<String>,
}

impl CallLines {
    pub fn open(path: &Path, limits: &Limits) -> Result<Self> {
        let (name, reader): (_, Box<dyn Read + Send>) = if path == Path::new("-") {
            ("standard input".to_owned(), Box::new(io::stdin()))
        } else {
            let name = path.display().to_string();
            let file = File::open(path).context(name.clone())?;
            (name, Box::new(file))
        };
        // This is `text::decode` for a stream. Bad UTF-8 passes through, to fail on its own line.
        let reader = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(reader);
        Ok(Self {
            name,
            reader: Box::new(BufReader::new(reader)),
            line: 0,
            argument_bytes: limits.argument_bytes,
            ignored_fields: HashSet::new(),
        })
    }

    /// The file, and the line read last.
    pub fn location(&self) -> String {
        format!("{}:{}", self.name, self.line)
    }

    /// The next line that is not blank: its number, and its call or what is wrong with it.
    pub fn next(&mut self) -> Result<Option<(usize, Result<CallLine, String>)>> {
        let bytes_max = self.argument_bytes.saturating_add(ENVELOPE_BYTES);
        loop {
            self.line += 1;
            let mut bytes = Vec::new();
            let read = self.reader.by_ref().take(bytes_max as u64).read_until(b'\n', &mut bytes);
            if read.with_context(|| self.name.clone())? == 0 {
                return Ok(None);
            }
            let call = if bytes.len() == bytes_max && !bytes.ends_with(b"\n") {
                self.reader.skip_until(b'\n').with_context(|| self.name.clone())?;
                Err(format!("the line is past the size limit of {} bytes", self.argument_bytes))
            } else {
                // Files joined with `cat` have a byte-order mark on later lines too.
                match text::decode_utf8(&bytes) {
                    Ok(text) if text.trim().is_empty() => continue,
                    Ok(text) => self.parse(text.trim_end()),
                    Err(_) => Err("not UTF-8 text".into()),
                }
            };
            return Ok(Some((self.line, call)));
        }
    }

    fn parse(&mut self, text: &str) -> Result<CallLine, String> {
        let UniqueMap::<&RawValue>(mut fields) =
            serde_json::from_str(text).map_err(|error| lockgate_files::cause(&error))?;
        let mut string = |name: &str| match fields.remove(name) {
            None => Ok(None),
            Some(raw) => serde_json::from_str::<Option<String>>(raw.get())
                .map_err(|_| format!("{name}: expected a string")),
        };
        let tool = string("tool")?.ok_or("tool: is missing")?;
        let id = string("tool_call_id")?.unwrap_or_else(|| format!("line:{}", self.line));
        let run = string("run")?;
        let arguments = fields.remove("arguments").map_or("null", RawValue::get);
        let site = fields.remove("site").map_or("null", RawValue::get);
        let site = json::optional_object(&mut serde_json::Deserializer::from_str(site))
            .map_err(|error| format!("site: {}", lockgate_files::cause(&error)))?;

        // A recorded call often carries notes. But a misspelt `arguments` must not pass unseen.
        for name in fields.into_keys() {
            if self.ignored_fields.len() < IGNORED_FIELDS_REPORTED
                && self.ignored_fields.insert(name.clone())
            {
                terminal::report(
                    "warning",
                    format_args!("{}: the field `{name:.64}` is ignored", self.location()),
                );
            }
        }
        let mut request =
            CallRequest::new(&id, &tool, arguments).map_err(|error| error.to_string())?;
        request.site = site;
        Ok(CallLine { run, request })
    }
}
