//! A bundle: named policies, identified by the digest of their bytes.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use lockgate_gate::{BundleRef, Digest, Name};
use lockgate_policy::description::Location;
use serde::{Deserialize, Serialize};

use crate::{BundleError, origin::Origin};

/// Every policy of a bundle runs on every call, so their number is limited.
pub(crate) const POLICIES_MAX: usize = 64;
const TABLES_MAX: usize = 64;
const MANIFEST_FORMAT: u32 = 1;

pub(crate) type Bytes = Arc<[u8]>;

/// A named list of policies with their modules and settings, identified by a digest.
#[derive(Clone)]
pub struct Bundle {
    manifest: Manifest,
    digest: Digest,
    /// The manifest, the modules and the settings.
    blobs: BTreeMap<Digest, Arc<[u8]>>,
    /// This field and those below change no verdict, so the digest does not cover them.
    contract: Option<Arc<str>>,
    origins: BTreeMap<Name, Origin>,
    /// The directory or archive that it was read from.
    pub(crate) shown: PathBuf,
}

/// Its compact JSON is what a bundle's digest is taken of, so its fields' order is fixed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    format: u32,
    pub name: Name,
    /// In order of name.
    pub policies: Vec<PolicyEntry>,
    /// The tables that its policies may read, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PolicyEntry {
    pub name: Name,
    pub module: Digest,
    pub settings: Digest,
    /// The name that its counters are kept under, if that is not its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counters: Option<Name>,
}

/// One policy's bytes. Without a settings file, `settings` is empty.
pub struct PolicyFiles {
    /// The policy's name within its bundle.
    pub name: Name,
    /// The compiled WebAssembly module.
    pub module: Vec<u8>,
    /// What the module is given when it is configured.
    pub settings: Vec<u8>,
}

/// As [`PolicyFiles`], with bytes that several policies may share.
pub(crate) struct PolicyParts {
    pub name: Name,
    pub module: Bytes,
    pub settings: Bytes,
    pub counters: Option<Name>,
    pub origin: Option<Origin>,
}

impl PolicyEntry {
    pub fn counters_name(&self) -> &Name {
        self.counters.as_ref().unwrap_or(&self.name)
    }
}

impl Bundle {
    /// Builds a bundle from modules and settings that are already in memory.
    pub fn new(name: Name, policies: Vec<PolicyFiles>) -> Result<Self, BundleError> {
        let shared = |files: PolicyFiles| PolicyParts {
            name: files.name,
            module: files.module.into(),
            settings: files.settings.into(),
            counters: None,
            origin: None,
        };
        Self::of_shared(name, policies.into_iter().map(shared).collect(), Vec::new())
    }

    /// Lets its policies read these tables, as `tables` in `bundle.toml` does. The digest changes.
    pub fn with_tables(self, tables: Vec<Name>) -> Result<Self, BundleError> {
        let Self { manifest, blobs, contract, origins, shown, .. } = self;
        let bundle = Self::from_blobs(Manifest { tables, ..manifest }, &blobs)?;
        Ok(Self { contract, origins, shown, ..bundle })
    }

    pub(crate) fn of_shared(
        name: Name,
        mut policies: Vec<PolicyParts>,
        mut tables: Vec<Name>,
    ) -> Result<Self, BundleError> {
        let refuse = |problem: String| Err(BundleError::new(format!("bundle `{name}`"), problem));
        if !(1..=POLICIES_MAX).contains(&policies.len()) {
            return refuse(format!("a bundle has 1 to {POLICIES_MAX} policies"));
        }
        tables.sort();
        tables.dedup();
        if tables.len() > TABLES_MAX {
            return refuse(format!("a bundle declares at most {TABLES_MAX} tables"));
        }
        policies.sort_by(|a, b| a.name.cmp(&b.name));
        if let Some(pair) = policies.windows(2).find(|pair| pair[0].name == pair[1].name) {
            return refuse(format!("two policies are named `{}`", pair[0].name));
        }

        let origin = |policy: &PolicyParts| Some((policy.name.clone(), policy.origin.clone()?));
        let origins = policies.iter().filter_map(origin).collect();
        let mut blobs = BTreeMap::<Digest, Bytes>::new();
        let mut keep = |bytes: Bytes| {
            let known = blobs.iter().find(|(_, earlier)| Arc::ptr_eq(earlier, &bytes));
            let digest = known.map_or_else(|| Digest::of(&bytes), |(digest, _)| *digest);
            blobs.insert(digest, bytes);
            digest
        };
        let entry = |PolicyParts { name, module, settings, counters, .. }| PolicyEntry {
            counters: counters.filter(|counters| *counters != name),
            name,
            module: keep(module),
            settings: keep(settings),
        };
        let policies: Vec<_> = policies.into_iter().map(entry).collect();
        let mut owners = BTreeMap::new();
        for policy in &policies {
            if let Some(other) = owners.insert(policy.counters_name(), &policy.name) {
                let (own, counters) = (&policy.name, policy.counters_name());
                return refuse(format!(
                    "`{other}` and `{own}` would both keep their counters under `{counters}`"
                ));
            }
        }
        let manifest = Manifest { format: MANIFEST_FORMAT, name, policies, tables };
        let text = serde_json::to_vec(&manifest).map_err(|e| BundleError::new("manifest", e))?;
        let digest = keep(text.into());
        Ok(Self { manifest, digest, blobs, contract: None, origins, shown: PathBuf::new() })
    }

    /// Puts a stored bundle together again. A blob that is missing or altered changes the digest.
    #[doc(hidden)]
    pub fn from_blobs(
        manifest: Manifest,
        blobs: &BTreeMap<Digest, Arc<[u8]>>,
    ) -> Result<Self, BundleError> {
        let bytes = |digest| blobs.get(&digest).cloned().unwrap_or_default();
        let files = |entry: PolicyEntry| PolicyParts {
            name: entry.name,
            module: bytes(entry.module),
            settings: bytes(entry.settings),
            counters: entry.counters,
            origin: None,
        };
        let policies = manifest.policies.into_iter().map(files).collect();
        Self::of_shared(manifest.name, policies, manifest.tables)
    }

    #[doc(hidden)]
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The text of its `tools.json`: the tools that its policies are written for.
    pub fn contract(&self) -> Option<&str> {
        self.contract.as_deref()
    }

    /// A push refuses the bundle if a policy names what these tools lack. The digest stays the same.
    pub fn with_contract(self, tools: Option<&str>) -> Self {
        Self { contract: tools.map(Into::into), ..self }
    }

    /// A file of the bundle's directory, as its author knows it.
    #[doc(hidden)]
    pub fn show_file(&self, name: &str) -> String {
        self.shown.join(name).display().to_string()
    }

    /// A location in a policy's source, as its author knows it.
    #[doc(hidden)]
    pub fn show_location(&self, policy: &Name, location: &Location) -> String {
        match (self.origin(policy), location.file.as_str(), location.line) {
            (Some(origin), ..) => origin.show(location),
            (None, "", 0) => format!("policy `{policy}`"),
            (None, "", line) => format!("policy `{policy}`, line {line}"),
            (None, file, line) => format!("policy `{policy}`, {file}:{line}"),
        }
    }

    pub(crate) fn origin(&self, policy: &Name) -> Option<&Origin> {
        self.origins.get(policy)
    }

    /// The name and digest by which a run refers to this version.
    pub fn reference(&self) -> BundleRef {
        BundleRef { name: self.manifest.name.clone(), digest: self.digest }
    }

    /// Everything to store, the manifest included, by digest.
    #[doc(hidden)]
    pub fn blobs(&self) -> impl Iterator<Item = (Digest, &[u8])> {
        self.blobs.iter().map(|(digest, bytes)| (*digest, &**bytes))
    }

    /// Empty if the bundle has no such blob.
    #[doc(hidden)]
    pub fn blob(&self, digest: &Digest) -> Arc<[u8]> {
        self.blobs.get(digest).cloned().unwrap_or_default()
    }
}

impl Manifest {
    pub fn from_blob(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice::<Self>(bytes).ok().filter(|found| found.format == MANIFEST_FORMAT)
    }

    /// The names whose counters `newer` would not go on with: its policies were removed or renamed.
    pub fn counters_dropped_by(&self, newer: &Self) -> Vec<Name> {
        let is_kept = |name: &Name| newer.policies.iter().any(|new| new.counters_name() == name);
        let names = self.policies.iter().map(PolicyEntry::counters_name);
        names.filter(|name| !is_kept(name)).cloned().collect()
    }

    pub fn blob_digests(&self) -> impl Iterator<Item = Digest> {
        self.policies.iter().flat_map(|policy| [policy.module, policy.settings])
    }
}
