//! A bundle as it is shipped: with its test cases and its signatures, neither of which its digest covers.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_gate::{Digest, GuestLimits};
use lockgate_ledger::Signature;
use lockgate_yaml::Node;
use serde::{Deserialize, Serialize};

use crate::{
    Bundle, BundleError, Source, archive, builtin,
    description::{CONTRACT_FILE, DESCRIPTION_FILE, unreadable},
    source::inside,
};

pub const TESTS_FILE: &str = "tests.yaml";
pub const SIGNATURES_FILE: &str = "bundle.sig";
pub const SIGNATURES_MAX: usize = 16;
const SIGNATURES_BYTES_MAX: usize = 64 << 10;
const TESTS_BYTES_MAX: usize = 8 << 20;

/// A bundle with the tests and signatures that travel with it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Package {
    /// The part that is published and that evaluates calls.
    pub bundle: Bundle,
    /// Absent if the bundle has no `tests.yaml`.
    pub tests: Option<Tests>,
    /// The signatures as they were read. Some may be of an earlier version of the bundle.
    pub signatures: Vec<Signature>,
}

/// A bundle's test cases and the files that they name, as unparsed text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tests {
    /// The text of `tests.yaml`.
    pub cases: String,
    /// The tool set that it names: a path in the bundle, or a built-in's name.
    pub tools_name: String,
    /// That file's text. A built-in has none.
    pub tools: Option<String>,
    /// The text of each table and file of declarations that it names, by its path in the bundle.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
}

impl From<Bundle> for Package {
    fn from(bundle: Bundle) -> Self {
        Self { bundle, tests: None, signatures: Vec::new() }
    }
}

impl Package {
    /// The limit on all of a bundle's files together, and on its archive.
    pub fn bytes_max(limits: &GuestLimits) -> usize {
        limits.module_bytes.saturating_mul(2).max(64 << 20)
    }

    /// The signatures that are of this very bundle, one for each key.
    pub fn valid_signatures(&self) -> Vec<Signature> {
        let digest = self.bundle.reference().digest;
        let valid = self.signatures.iter().filter(|signature| signature.is_of(digest));
        valid
            .map(|signature| (signature.key, *signature))
            .collect::<BTreeMap<_, _>>()
            .into_values()
            .collect()
    }

    /// What `bundle.sig` should hold.
    pub fn signatures_text(&self) -> String {
        self.valid_signatures().iter().map(|signature| format!("{signature}\n")).collect()
    }

    /// The same bytes for the same bundle, contract, tests and signatures. Unpacked, it is a bundle's
    /// directory, with every module in it as a file.
    pub fn pack(&self) -> Result<Vec<u8>, BundleError> {
        let manifest = self.bundle.manifest();
        let refuse = |problem| BundleError::new(format!("bundle `{}`", manifest.name), problem);
        let mut description = format!("name = \"{}\"\n", manifest.name);
        let mut names = BTreeMap::<Digest, String>::new();
        if !manifest.tables.is_empty() {
            let names: Vec<_> = manifest.tables.iter().map(|name| format!("\"{name}\"")).collect();
            description += &format!("tables = [{}]\n", names.join(", "));
        }
        for policy in &manifest.policies {
            description += &format!("\n[[policy]]\nname = \"{}\"\n", policy.name);
            if let Some(counters) = &policy.counters {
                description += &format!("counters = \"{counters}\"\n");
            }
            for (key, digest, suffix) in
                [("module", policy.module, "wasm"), ("settings", policy.settings, "settings")]
            {
                let name =
                    names.entry(digest).or_insert(format!("policies/{}.{suffix}", policy.name));
                description += &format!("{key} = \"{name}\"\n");
            }
        }
        let named = |(digest, bytes)| Some((names.remove(&digest)?, bytes));
        let mut files: BTreeMap<_, _> = self.bundle.blobs().filter_map(named).collect();
        files.insert(DESCRIPTION_FILE.into(), description.as_bytes());
        let signatures = self.signatures_text();
        if !signatures.is_empty() {
            files.insert(SIGNATURES_FILE.into(), signatures.as_bytes());
        }
        if let Some(Tests { cases, tools_name, tools, files: named }) = &self.tests {
            files.insert(TESTS_FILE.into(), cases.as_bytes());
            if tools
                .as_ref()
                .is_some_and(|tools| files.insert(tools_name.clone(), tools.as_bytes()).is_some())
            {
                return Err(refuse(format!("the tests' tool set cannot be named `{tools_name}`")));
            }
            for (name, text) in named {
                let other = files.insert(name.clone(), text.as_bytes());
                if other.is_some_and(|other| other != text.as_bytes()) {
                    return Err(refuse(format!("a file of the tests cannot be named `{name}`")));
                }
            }
        }
        files.extend(self.bundle.contract().map(|tools| (CONTRACT_FILE.into(), tools.as_bytes())));
        archive::pack(&files).map_err(|error| refuse(error.to_string()))
    }
}

impl Source<'_> {
    /// Reads the bundle with its tests and signatures. It does not verify the signatures.
    pub fn package(&mut self) -> Result<Package, BundleError> {
        Ok(Package { bundle: self.bundle()?, tests: self.tests()?, signatures: self.signatures()? })
    }

    fn tests(&mut self) -> Result<Option<Tests>, BundleError> {
        let Some(cases) = self.text(TESTS_FILE, TESTS_BYTES_MAX)? else { return Ok(None) };
        let location = self.location(TESTS_FILE);
        let name = Tests::tools_named_in(&cases)
            .map_err(|problem| BundleError::new(&location, problem))?;
        let named = Tests::files_named_in(&cases)
            .map_err(|problem| BundleError::new(&location, problem))?;
        let files = named.into_iter().map(|name| self.file_of_tests(name));
        let files = files.collect::<Result<_, _>>()?;
        if name.starts_with(builtin::PREFIX) {
            return Ok(Some(Tests { cases, tools_name: name, tools: None, files }));
        }
        let (tools_name, tools) = self.file_of_tests(name)?;
        Ok(Some(Tests { cases, tools_name, tools: Some(tools), files }))
    }

    /// The one spelling of the file's path, and its text.
    fn file_of_tests(&mut self, name: String) -> Result<(String, String), BundleError> {
        self.read(&name, TESTS_BYTES_MAX).map_err(|error| {
            BundleError::new(self.location(TESTS_FILE), unreadable(&name, error))
        })?;
        let text = self.text(&name, TESTS_BYTES_MAX)?.unwrap_or_default();
        Ok((inside(&name).unwrap_or(name), text))
    }

    fn signatures(&mut self) -> Result<Vec<Signature>, BundleError> {
        let text = self.text(SIGNATURES_FILE, SIGNATURES_BYTES_MAX)?.unwrap_or_default();
        let location = self.location(SIGNATURES_FILE);
        let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
        let signature = |(number, line): (usize, &str)| {
            line.parse()
                .map_err(|problem| BundleError::new(format!("{location}:{number}"), problem))
        };
        let signatures = lines.map(signature).collect::<Result<Vec<_>, _>>()?;
        if signatures.len() > SIGNATURES_MAX {
            return Err(BundleError::new(
                location,
                format!("past the limit of {SIGNATURES_MAX} signatures"),
            ));
        }
        Ok(signatures)
    }
}

impl Tests {
    /// The tool set that the text of a `tests.yaml` names.
    pub fn tools_named_in(cases: &str) -> lockgate_yaml::Read<String> {
        let root = lockgate_yaml::parse(cases)?;
        root.entries()?;
        Ok(value_of(&root, "tools").map_or(Ok("tools.json"), Node::text)?.into())
    }

    /// The text of a table or a file of declarations, by the name that `tests.yaml` gives it.
    pub fn file(&self, name: &str) -> Option<&str> {
        self.files.get(&inside(name)?).map(String::as_str)
    }

    /// What is malformed is passed over here, since running the tests says what is wrong with it.
    fn files_named_in(cases: &str) -> lockgate_yaml::Read<BTreeSet<String>> {
        let root = lockgate_yaml::parse(cases)?;
        let items = |node, key| value_of(node, key).map_or(&[][..], Node::items);
        let cases = items(&root, "cases");
        let calls = cases.iter().flat_map(|case| items(case, "calls"));
        let holders = [&root].into_iter().chain(cases).chain(calls);
        let tables = holders.filter_map(|node| value_of(node, "tables")?.entries().ok()).flatten();
        let files = tables.map(|(_, table)| value_of(table, "file").unwrap_or(table));
        let named = files.chain(value_of(&root, "declarations"));
        Ok(named.filter_map(|node| node.text().ok()).map(Into::into).collect())
    }
}

fn value_of<'a>(mapping: &'a Node, key: &str) -> Option<&'a Node> {
    let mut entries = mapping.entries().ok()?.iter();
    entries.find(|(own, _)| own.text() == Ok(key)).map(|(_, value)| value)
}
