//! A bundle: named policies, identified by the digest of their bytes.

use std::{collections::BTreeMap, sync::Arc};

use lockgate_gate::{BundleRef, Digest, Name};
use serde::{Deserialize, Serialize};

use crate::BundleError;

/// Each one runs on every call.
pub(crate) const POLICIES_MAX: usize = 64;
const MANIFEST_FORMAT: u32 = 1;

pub(crate) type Bytes = Arc<[u8]>;

#[derive(Clone)]
pub struct Bundle {
    manifest: Manifest,
    digest: Digest,
    /// The manifest, the modules and the settings.
    blobs: BTreeMap<Digest, Arc<[u8]>>,
}

/// Its compact JSON is what a bundle's digest is taken of, so its fields' order is fixed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    format: u32,
    pub name: Name,
    /// In order of name.
    pub policies: Vec<PolicyEntry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PolicyEntry {
    pub name: Name,
    pub module: Digest,
    pub settings: Digest,
}

/// One policy's bytes. Without a settings file, `settings` is empty.
pub struct PolicyFiles {
    pub name: Name,
    pub module: Vec<u8>,
    pub settings: Vec<u8>,
}

impl Bundle {
    pub fn new(name: Name, policies: Vec<PolicyFiles>) -> Result<Self, BundleError> {
        let shared = |files: PolicyFiles| (files.name, files.module.into(), files.settings.into());
        Self::of_shared(name, policies.into_iter().map(shared).collect())
    }

    /// Each policy's name, module and settings.
    pub(crate) fn of_shared(
        name: Name,
        mut policies: Vec<(Name, Bytes, Bytes)>,
    ) -> Result<Self, BundleError> {
        let refuse = |problem: String| Err(BundleError::new(format!("bundle `{name}`"), problem));
        if !(1..=POLICIES_MAX).contains(&policies.len()) {
            return refuse(format!("a bundle has 1 to {POLICIES_MAX} policies"));
        }
        policies.sort_by(|a, b| a.0.cmp(&b.0));
        if let Some(pair) = policies.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return refuse(format!("two policies are named `{}`", pair[0].0));
        }

        let mut blobs = BTreeMap::<Digest, Bytes>::new();
        let mut keep = |bytes: Bytes| {
            let known = blobs.iter().find(|(_, earlier)| Arc::ptr_eq(earlier, &bytes));
            let digest = known.map_or_else(|| Digest::of(&bytes), |(digest, _)| *digest);
            blobs.insert(digest, bytes);
            digest
        };
        let entry = |(name, module, settings)| PolicyEntry {
            name,
            module: keep(module),
            settings: keep(settings),
        };
        let policies = policies.into_iter().map(entry).collect();
        let manifest = Manifest { format: MANIFEST_FORMAT, name, policies };
        let text = serde_json::to_vec(&manifest).map_err(|e| BundleError::new("manifest", e))?;
        let digest = keep(text.into());
        Ok(Self { manifest, digest, blobs })
    }

    /// Puts a stored bundle together again. A blob that is missing or altered changes the digest.
    pub fn from_blobs(
        manifest: Manifest,
        blobs: &BTreeMap<Digest, Arc<[u8]>>,
    ) -> Result<Self, BundleError> {
        let bytes = |digest| blobs.get(&digest).cloned().unwrap_or_default();
        let files = |entry: PolicyEntry| (entry.name, bytes(entry.module), bytes(entry.settings));
        Self::of_shared(manifest.name, manifest.policies.into_iter().map(files).collect())
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub fn reference(&self) -> BundleRef {
        BundleRef { name: self.manifest.name.clone(), digest: self.digest }
    }

    /// Everything to store, the manifest included, by digest.
    pub fn blobs(&self) -> impl Iterator<Item = (Digest, &[u8])> {
        self.blobs.iter().map(|(digest, bytes)| (*digest, &**bytes))
    }

    /// Empty if the bundle has no such blob.
    pub fn blob(&self, digest: &Digest) -> Arc<[u8]> {
        self.blobs.get(digest).cloned().unwrap_or_default()
    }
}

impl Manifest {
    pub fn from_blob(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice::<Self>(bytes).ok().filter(|found| found.format == MANIFEST_FORMAT)
    }

    pub fn blob_digests(&self) -> impl Iterator<Item = Digest> {
        self.policies.iter().flat_map(|policy| [policy.module, policy.settings])
    }
}
