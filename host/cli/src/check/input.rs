//! Reads calls and intent one line at a time, so that a pipe gets each answer as it goes.

use std::{
    collections::{BTreeMap, HashSet},
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use lockgate_api::CallRequest;
use lockgate_authoring::simulation::ToolOutput;
use lockgate_gate::{
    Limits,
    json::{self, UniqueMap},
    text,
};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::terminal;

/// The bytes that a line may use for everything except the arguments and the result.
const ENVELOPE_BYTES: usize = 64 << 10;
/// This is more than can be screened, so that a result past that limit is withheld as on a server.
const RESULT_BYTES_MAX: usize = 32 << 20;
const IGNORED_FIELDS_REPORTED: usize = 16;

pub struct Line {
    pub run: Option<String>,
    pub content: Content,
}

pub enum Content {
    /// The user's own words.
    Intent(String),
    Call(Box<CallLine>),
}

pub struct CallLine {
    pub request: CallRequest,
    /// Whether its card is approved, if it asks.
    pub is_approved: bool,
    /// What the tool returned, if the call runs.
    pub output: Option<ToolOutput>,
}

pub struct CallLines {
    name: String,
    reader: Box<dyn BufRead + Send>,
    line: usize,
    argument_bytes: usize,
    ignored_fields: HashSet<String>,
    /// The first line of intent in each run, until a call of that run follows it.
    unused_intent: BTreeMap<Option<String>, usize>,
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
            unused_intent: BTreeMap::new(),
        })
    }

    /// The file, and the line read last.
    pub fn location(&self) -> String {
        format!("{}:{}", self.name, self.line)
    }

    /// The next line that is not blank: its number, and what it holds or what is wrong with it.
    pub fn next(&mut self) -> Result<Option<(usize, Result<Line, String>)>> {
        let bytes_max = self.argument_bytes.saturating_add(ENVELOPE_BYTES + RESULT_BYTES_MAX);
        loop {
            self.line += 1;
            let mut bytes = Vec::new();
            let read = self.reader.by_ref().take(bytes_max as u64).read_until(b'\n', &mut bytes);
            if read.with_context(|| self.name.clone())? == 0 {
                self.report_unused_intent();
                return Ok(None);
            }
            let call = if bytes.len() == bytes_max && !bytes.ends_with(b"\n") {
                self.reader.skip_until(b'\n').with_context(|| self.name.clone())?;
                Err(self.too_long())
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

    fn parse(&mut self, text: &str) -> Result<Line, String> {
        let parsed = serde_json::from_str::<UniqueMap<&RawValue>>(text);
        let result = parsed.as_ref().ok().and_then(|fields| fields.0.get("result"));
        let own_bytes = text.len() - result.map_or(0, |result| result.get().len());
        if own_bytes >= self.argument_bytes.saturating_add(ENVELOPE_BYTES) {
            return Err(self.too_long());
        }
        let UniqueMap(mut fields) = parsed.map_err(|error| lockgate_files::cause(&error))?;
        let run = take(&mut fields, "run", "a string")?;
        let content = match take::<String>(&mut fields, "tool", "a string")? {
            Some(tool) => Content::Call(Box::new(self.call(&tool, &mut fields)?)),
            // A line with a call's fields has lost its `tool`, and must not pass for intent.
            None if fields.contains_key("arguments") => return Err("tool: is missing".into()),
            None => {
                Content::Intent(take(&mut fields, "intent", "a string")?.ok_or("tool: is missing")?)
            }
        };

        // A recorded call often carries notes. But a misspelt `arguments` must not pass unseen.
        for name in fields.into_keys() {
            if self.ignored_fields.len() < IGNORED_FIELDS_REPORTED
                && self.ignored_fields.insert(name.clone())
            {
                let help = if name == "intent" { ": give it a line of its own" } else { "" };
                terminal::report(
                    "warning",
                    format_args!("{}: the field `{name:.64}` is ignored{help}", self.location()),
                );
            }
        }
        if matches!(content, Content::Intent(_)) {
            self.unused_intent.entry(run.clone()).or_insert(self.line);
        } else {
            self.unused_intent.remove(&run);
        }
        Ok(Line { run, content })
    }

    fn report_unused_intent(&mut self) {
        for (run, line) in std::mem::take(&mut self.unused_intent) {
            let why = match run {
                Some(run) => format!("no later call is in the run `{run:.64}`"),
                None => "it has no `run`, and no later call is without one".into(),
            };
            let place = format!("{}:{line}", self.name);
            terminal::report("warning", format_args!("{place}: this intent is unused: {why}"));
        }
    }

    fn call(&self, tool: &str, fields: &mut Fields<'_>) -> Result<CallLine, String> {
        let id = take(fields, "tool_call_id", "a string")?;
        let id = id.unwrap_or_else(|| format!("line:{}", self.line));
        let arguments = fields.remove("arguments").map_or("null", RawValue::get);
        let site = fields.remove("site").map_or("null", RawValue::get);
        let site = json::optional_object(&mut serde_json::Deserializer::from_str(site))
            .map_err(|error| format!("site: {}", lockgate_files::cause(&error)))?;
        let mut request =
            CallRequest::new(&id, tool, arguments).map_err(|error| error.to_string())?;
        request.site = site;
        let is_approved = take(fields, "approved", "true or false")?.unwrap_or(false);
        let failed = take(fields, "failed", "true or false")?.unwrap_or(false);
        let output = ToolOutput::of_json(fields.remove("result"), failed);
        Ok(CallLine { request, is_approved, output })
    }

    fn too_long(&self) -> String {
        format!(
            "the line is past the size limit of {} bytes, and {RESULT_BYTES_MAX} for a result",
            self.argument_bytes
        )
    }
}

type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// Removes a field. One that is null counts as absent.
fn take<T: DeserializeOwned>(
    fields: &mut Fields<'_>,
    name: &str,
    expected: &str,
) -> Result<Option<T>, String> {
    let json = fields.remove(name).map_or("null", RawValue::get);
    serde_json::from_str(json).map_err(|_| format!("{name}: expected {expected}"))
}
